"""The measures of an experiment against each swept value."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from oomdp_lang.experiment.jobs import point_text
from oomdp_lang.experiment.measures import MethodResults
from oomdp_lang.experiment.results import Results
from oomdp_lang.report.curves import Curve, Curves, curve_of
from oomdp_lang.report.style import (
    Drawing,
    Look,
    add_legend,
    evenly,
    looks_of,
    new_figure,
    set_title,
    short_label,
    tidy_ticks,
)

_MOST_ROWS, _MOST_TICKS = 6, 6
_WIDE_RATIO = 10


class Quantity(NamedTuple):
    """What a panel shows of a method: its value in each trial, and the least and most that their mean can be."""

    label: str
    of: Callable[[MethodResults], tuple[np.ndarray, float, float]]
    may_be_logarithmic: bool = False


def sweep_figures(results: Results, curves: Curves) -> list[Drawing]:
    """One for each name that takes several values."""
    methods, job = list(results.methods.values()), results.plan.arms[0].job
    count = job.episodes or 1

    def area(own: MethodResults) -> tuple[np.ndarray, float, float]:
        worst, best = curves.bounds(own)
        return count * own.curve.mean(axis=1), count * worst, count * best

    def regret(own: MethodResults) -> tuple[np.ndarray, float, float]:
        samples, least, optimum = area(own)
        return optimum - samples, 0, optimum - least

    if all(own.optimum is not None for own in methods):
        quantities = [Quantity("mean regret" if job.steps else "regret", regret, may_be_logarithmic=True)]
    else:
        quantities = [Quantity("mean return" if job.steps else "total reward", area)]
    quantities.append(Quantity("final return", lambda own: (own.late, *curves.bounds(own))))
    names = [name for name in methods[0].arm.swept if len({own.arm.swept[name] for own in methods}) > 1]
    return [against(name, methods, quantities, looks_of(results.plan)) for name in names]


def against(
    name: str, methods: Sequence[MethodResults], quantities: Sequence[Quantity], looks: Mapping[str, Look]
) -> Drawing:
    """A column for each quantity, and a row for each point of the other sweeps."""
    rows: dict[str, dict[str, list[MethodResults]]] = {}
    for own in methods:
        others = point_text({key: text for key, text in own.arm.swept.items() if key != name})
        rows.setdefault(others, {}).setdefault(own.arm.job.name, []).append(own)
    shown = evenly(list(rows), _MOST_ROWS)
    places = _places(list(dict.fromkeys(own.arm.swept[name] for own in methods)))
    figure = new_figure(2.4 if len(shown) == 1 else 0.4 + 1.6 * len(shown))
    grid = figure.subplots(len(shown), len(quantities), sharex=True, squeeze=False, gridspec_kw={"wspace": 0.08})
    for others, panels in zip(shown, grid, strict=True):
        set_title(panels[0], others, len(quantities))
        for axes, quantity in zip(panels, quantities, strict=True):
            lines = {
                method: _line([places[own.arm.swept[name]] for own in arms], list(map(quantity.of, arms)))
                for method, arms in rows[others].items()
            }
            _plot(axes, lines, looks, quantity)
            _mark_values(axes, places)
    for axes in grid[-1]:
        axes.set_xlabel(short_label(name))
    add_legend(figure, {method: looks[method] for method in rows[shown[0]]}, has_markers=True)
    caption = f"{' and '.join(q.label for q in quantities).capitalize()} against {name}, with 95% intervals."
    return Drawing(
        f"sweep_{name}", caption + f" It shows {len(shown)} of {len(rows):,} rows." * (rows.keys() > {*shown}), figure
    )


def _places(texts: Sequence[str]) -> dict[str, float]:
    """Numbers stand at their values, and anything else in its order."""
    with suppress(ValueError):
        if np.isfinite(numbers := list(map(float, texts))).all():
            return dict(sorted(zip(texts, numbers, strict=True), key=lambda pair: pair[1]))
    return {text: place for place, text in enumerate(texts)}


def _line(x: Sequence[float], values: Sequence[tuple[np.ndarray, float, float]]) -> Curve:
    order = np.argsort(x)
    samples, least, most = (np.array(part)[order] for part in zip(*values, strict=True))
    return curve_of(np.array(x)[order], samples.T, least, most)


def _plot(axes: Axes, lines: Mapping[str, Curve], looks: Mapping[str, Look], quantity: Quantity) -> None:
    for method, (x, mean, low, high) in lines.items():
        look = looks[method]._asdict()
        axes.errorbar(
            x, mean, (mean - low, high - mean), **look, linewidth=1.1, elinewidth=0.8, capsize=2, markersize=4
        )
    means = np.concatenate([line.mean for line in lines.values()])
    if quantity.may_be_logarithmic and 0 < _WIDE_RATIO * means.min() < means.max():
        axes.set(yscale="log", ylim=(means.min() / 2, 1.5 * max(line.high.max() for line in lines.values())))
    axes.set_ylabel(quantity.label)
    axes.grid(axis="y")
    tidy_ticks(axes.yaxis)


def _mark_values(axes: Axes, places: Mapping[str, float]) -> None:
    """The axis is logarithmic where that spreads the values more evenly. Labels that would touch are left out."""
    x = np.array(list(places.values()), float)
    spread = x
    if x[0] > 0 and len(x) > 2 and np.ptp(x) and _unevenness(np.log(x)) < _unevenness(x):
        axes.set_xscale("log")
        axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
        spread = np.log(x)
    labels = [short_label(text, 14) for text in places]
    is_long = sum(map(len, labels)) > 30 and len(labels) <= _MOST_TICKS
    room, ticks = 0.08 if is_long else (max(map(len, labels)) + 1) / 32, [0]
    for place in range(1, len(x)):
        ticks += [place] * bool(spread[place] - spread[ticks[-1]] >= room * np.ptp(spread))
    slant: Any = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_long else {}
    axes.set_xticks(x[ticks], [labels[place] for place in ticks], **slant)


def _unevenness(x: np.ndarray) -> float:
    return float(np.diff(x).max() / np.ptp(x))
