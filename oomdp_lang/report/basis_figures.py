"""The figures of methods on a basis: curves over the number of functions, the functions, and the learned values."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oomdp_lang.experiment.jobs import point_text
from oomdp_lang.experiment.measures import MethodResults
from oomdp_lang.experiment.results import Results
from oomdp_lang.report.style import Drawing, looks_of, new_figure, short_label
from oomdp_lang.report.sweep_figures import Quantity, against

_MOST_POINTS, _MOST_METHODS = 6, 5

Grid = dict[str, dict[str, list[MethodResults]]]
"""By point of the other sweeps and by method, the arms in the order of their sizes."""


def basis_figures(results: Results) -> list[Drawing]:
    """The curves over the number of functions where that is swept, the functions, and the values."""
    methods, drawings = list(results.on_bases.values()), []
    grid: Grid = {}
    for own in sorted(methods, key=lambda own: own.arm.job.parameters.get("basis_size", 0)):
        point = point_text({name: text for name, text in own.arm.swept.items() if name != "basis_size"})
        grid.setdefault(point, {}).setdefault(own.arm.job.name, []).append(own)
    grid = {point: dict(list(row.items())[:_MOST_METHODS]) for point, row in list(grid.items())[:_MOST_POINTS]}
    last = list(grid.values())[-1]
    if any(arms[1:] for arms in last.values()):
        quantities = [
            Quantity("success, %", lambda own: (100 * own.series("reached_goal").mean(axis=1), 0, 100)),
            Quantity("steps", lambda own: (own.steps.mean(axis=1), 0, own.steps.max())),
        ]
        drawings.append(against("basis_size", methods, quantities, looks_of(results.plan))._replace(name="basis_size"))
    if not methods[0].outcomes[0].images.size:  # They are kept only for a results folder.
        return drawings
    axes = " and ".join(methods[-1].outcomes[0].fit["axes"]) or "one cell"
    where = f"over {axes}, in the first trial and at the largest size. A cell is the mean of its states; grey has none."
    functions = _functions([arms[-1] for arms in last.values()])
    drawings.append(Drawing("functions", f"The first functions of each basis {where}", functions))
    return [*drawings, Drawing("values", f"The learned value {where}", _values(grid))]


def _functions(methods: Sequence[MethodResults]) -> Figure:
    columns = max(len(own.outcomes[0].images) for own in methods) - 1
    figure = new_figure(0.2 + 1.1 * len(methods))
    for own, row in zip(methods, figure.subplots(len(methods), columns, squeeze=False), strict=True):
        for axes in row:
            axes.set_axis_off()
        for axes, image in zip(row, own.outcomes[0].images[1:], strict=False):
            reach = np.nanmax(np.abs(image)) or 1
            _paint(axes, image, "RdBu_r", vmin=-reach, vmax=reach)
        row[0].set_title(short_label(own.arm.job.name), loc="left", fontsize=9, fontweight="bold")
    return figure


def _values(grid: Grid) -> Figure:
    columns = max(map(len, grid.values()))
    figure = new_figure(len(grid) * (0.5 + min(2, 4.4 / columns)))
    for (point, row), part in zip(grid.items(), figure.subfigures(len(grid), squeeze=False)[:, 0], strict=True):
        images = [arms[-1].outcomes[0].images[0] for arms in row.values()]
        scale = {"vmin": min(map(np.nanmin, images)), "vmax": max(map(np.nanmax, images))}
        panels = part.subplots(1, len(row), squeeze=False)[0]
        for axes, name, image in zip(panels, row, images, strict=True):
            painted = _paint(axes, image, "viridis", **scale)
            axes.set_title(short_label(name), fontsize=8)
        part.colorbar(painted, ax=panels, shrink=0.9)
        part.suptitle(short_label(point), x=0.01, ha="left", fontsize=9, fontweight="bold")
    return figure


def _paint(axes: Axes, image: np.ndarray, colours: str, **scale: Any) -> Any:
    axes.set_axis_off()
    aspect: Any = "equal" if max(image.shape) <= 3 * min(image.shape) else "auto"
    return axes.imshow(image, colormaps[colours].with_extremes(bad="#999999"), origin="lower", aspect=aspect, **scale)
