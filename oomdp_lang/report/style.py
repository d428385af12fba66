"""How methods look, and the parts that an experiment's figures share. Figures are as wide as a page's text."""

import warnings
from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from oomdp_lang.errors import printable
from oomdp_lang.experiment.jobs import Plan
from oomdp_lang.methods.registry import NAMES

WIDTH = 5.5
OPTIMAL: Any = {"color": "black", "linewidth": 0.7, "linestyle": (0, (2, 2))}
_LONG_DASH, _DASH_DOT_DOT = (0, (6, 1.5)), (0, (4, 1.2, 1, 1.2, 1, 1.2))


class Look(NamedTuple):
    """A method's lines differ in more than colour, so that they survive a print in grey."""

    color: str
    linestyle: Any
    marker: str


class Drawing(NamedTuple):
    """A figure, with the name of its file and its caption."""

    name: str
    caption: str
    figure: Figure


# Okabe and Ito's colours, and then Paul Tol's: both sets were chosen for readers who are colour-blind.
_PALETTE = (
    Look("#666666", "-", "o"),
    Look("#0072B2", "--", "s"),
    Look("#D55E00", "-", "D"),
    Look("#E69F00", _LONG_DASH, "d"),
    Look("#009E73", "-.", "^"),
    Look("#CC79A7", ":", "v"),
    Look("#56B4E9", _DASH_DOT_DOT, "P"),
    Look("#882255", "-.", "X"),
    Look("#332288", ":", "<"),
    Look("#000000", "-", "o"),
    Look("#999933", "--", "s"),
)
_RARE = 7
_LOOKS = dict(zip(NAMES, _PALETTE, strict=False))


def looks_of(plan: Plan) -> dict[str, Look]:
    """By the method's name. A bundled method always looks the same, and others take the looks that are left."""
    methods = {arm.job.name: arm.job.method for arm in plan.arms}
    looks = {name: _LOOKS[name] for name in methods if name in _LOOKS}
    for name, method in methods.items():
        if name not in looks and method in _LOOKS and _LOOKS[method] not in looks.values():
            looks[name] = _LOOKS[method]
    spare = [look for look in _PALETTE if look not in looks.values() and look is not _PALETTE[0]]
    spare += [look._replace(linestyle=(0, (2, 1)), marker="*") for look in _PALETTE]
    # A user's method takes a look of the rarely used methods, so that it keeps it whichever others are run.
    own = dict(zip(plan.user_methods, (look for look in _PALETTE[_RARE:] if look in spare), strict=False))
    looks, spare = looks | own, [look for look in spare if look not in own.values()]
    looks |= zip([name for name in methods if name not in looks], cycle(spare))
    return {name: looks[name] for name in methods}


def new_figure(height: float) -> Figure:
    """An empty figure of the common width."""
    return Figure(figsize=(WIDTH, height), layout="constrained")


def add_legend(figure: Figure, looks: Mapping[str, Look], has_markers: bool = False, has_optimum: bool = False) -> None:
    """Above the panels, in as few rows as fit. The figure grows by their height."""
    lines = [
        Line2D([], [], color=look.color, linestyle=look.linestyle, marker=look.marker if has_markers else "", ms=4)
        for look in looks.values()
    ]
    lines += [Line2D([], [], **OPTIMAL)] * has_optimum
    labels = [*map(short_label, looks), *["optimal"] * has_optimum]
    renderer = FigureCanvasAgg(figure).get_renderer()
    for columns in sorted({-(-len(lines) // rows) for rows in range(1, len(lines) + 1)}, reverse=True):
        legend = figure.legend(lines, labels, loc="outside upper center", ncols=columns, columnspacing=1.2)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")
            box = legend.get_window_extent(renderer)
        if box.width <= 0.98 * WIDTH * figure.dpi or columns == 1:
            break
        legend.remove()
    figure.set_figheight(figure.get_figheight() + box.height / figure.dpi)


def set_title(axes: Axes, text: str, columns: int = 1) -> None:
    """A panel's title, in lines that fit one of so many columns."""
    room, lines = 66 // columns - 4, list[str]()
    for part in text.split(", ") if text else ():
        is_short = lines and len(lines[-1]) + len(part) + 2 <= room
        lines.append(f"{lines.pop()}, {part}" if is_short else short_label(part, room))
    axes.set_title("\n".join(lines[:3]), loc="left", fontsize=8.5)


def tidy_ticks(axis: Axis, most: int = 6) -> None:
    """Few and short numbers, as in 20k."""
    low, high = sorted(axis.get_view_interval())
    if axis.get_scale() == "log":
        decades = np.log10(high / low)
        few = MaxNLocator(most) if decades < 0.7 else LogLocator(subs=(1, 2, 5) if decades < most / 3 else (1,))
        axis.set_major_locator(few)
        axis.set_major_formatter(lambda value, _: f"{value:g}" if value < 1000 else EngFormatter(sep="")(value))
        axis.set_minor_formatter(NullFormatter())
        return
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10], integer=bool(high - low >= 2)))
    if max(-low, high) >= 10_000 and high - low > max(-low, high) / 1000:
        axis.set_major_formatter(EngFormatter(sep=""))


def evenly(items: Sequence[Any], most: int) -> list[Any]:
    """At most so many, the first and last among them."""
    return [items[place] for place in np.unique(np.linspace(0, len(items) - 1, most).round().astype(int))]


def short_label(text: str, most: int = 44) -> str:
    """Printable, and cut to a length that a figure has room for."""
    return printable(text if len(text) <= most else text[: most - 1] + "…")
