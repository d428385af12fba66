"""The figures of methods on a basis: curves over the number of functions, the functions, and the learned values."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from oomdp_lang.experiment.basis_results import basis_measures
from oomdp_lang.experiment.measures import MethodResults
from oomdp_lang.report.figures import COLOURS, STYLE, short_label

_MOST_POINTS, _MOST_METHODS = 6, 5
_MARKERS = "os^Dv"

Grid = dict[str, dict[str, list[MethodResults]]]
"""By point of the other sweeps and by method, the arms in the order of their sizes."""


def basis_figures(methods: Sequence[MethodResults]) -> list[tuple[str, str, Figure]]:
    """Each figure with its file's name and its caption."""
    with rc_context(STYLE):
        return list(_figures(methods)) if methods else []


def _figures(methods: Sequence[MethodResults]) -> Iterator[tuple[str, str, Figure]]:
    grid: Grid = {}
    for own in sorted(methods, key=_size):
        point = re.sub(r"(, )?basis_size=[^,]*", "", own.arm.point).removeprefix(", ")
        grid.setdefault(point, {}).setdefault(own.arm.job.name, []).append(own)
    grid = {point: dict(list(row.items())[:_MOST_METHODS]) for point, row in list(grid.items())[:_MOST_POINTS]}
    last = list(grid.values())[-1]
    if any(arms[1:] for arms in last.values()):
        yield "basis_size", "Test episodes by the number of functions, with 95% intervals.", _curves(grid)
    axes = " and ".join(methods[-1].outcomes[0].fit["axes"]) or "one cell"
    where = f"over {axes}, in the first trial and at the largest size. A cell is the mean of its states; grey has none."
    yield "functions", f"The first functions of each basis {where}", _functions([arms[-1] for arms in last.values()])
    yield "values", f"The learned value {where}", _values(grid)


def _size(own: MethodResults) -> float:
    return own.arm.job.parameters.get("basis_size", 0)


def _curves(grid: Grid) -> Figure:
    figure = Figure(figsize=(5.5, 0.9 + 1.5 * len(grid)), layout="constrained")
    panels = figure.subplots(len(grid), 2, sharex=True, sharey="col", squeeze=False)
    for (point, row), pair in zip(grid.items(), panels, strict=True):
        for number, (name, arms) in enumerate(row.items()):
            style: Any = {"color": COLOURS[number], "marker": _MARKERS[number], "label": short_label(name)}
            measures = [basis_measures(own) for own in arms]
            for axes, measure in zip(pair, ("success", "mean_steps"), strict=True):
                means, margins = zip(
                    *((each[measure].mean, each[measure].margin or 0) for each in measures), strict=True
                )
                axes.errorbar(list(map(_size, arms)), means, margins, linewidth=1, markersize=5, mfc="none", **style)
        pair[0].set_title(short_label(point), loc="left", fontsize=9, fontweight="bold")
        pair[0].set(ylabel="success", ylim=(-0.05, 1.05))
        pair[0].yaxis.set_major_formatter(PercentFormatter(1))
        pair[1].set(ylabel="steps")
    panels[0, 1].set_ylim(bottom=0)
    for axes in panels.flat:
        axes.grid(axis="y")
    figure.supxlabel("functions", fontsize=9)
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _functions(methods: Sequence[MethodResults]) -> Figure:
    columns = max(len(own.outcomes[0].images) for own in methods) - 1
    figure = Figure(figsize=(5.5, 0.2 + 1.1 * len(methods)), layout="constrained")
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
    figure = Figure(figsize=(5.5, len(grid) * (0.5 + min(2, 4.4 / columns))), layout="constrained")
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
