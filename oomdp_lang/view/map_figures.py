"""Draws a sweep with Matplotlib, on the task's board where it varies a position."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from oomdp_lang.model import types
from oomdp_lang.model.view_defaults import actor_of
from oomdp_lang.model.view_styles import SERIES
from oomdp_lang.runtime.actions import Action
from oomdp_lang.view.board import MARGIN
from oomdp_lang.view.canvas import INK
from oomdp_lang.view.pictures import painter_of
from oomdp_lang.view.plots import STYLE
from oomdp_lang.view.scene import shortened
from oomdp_lang.view.sweeps import Axis, Sweep

_PANEL_INCHES = 3.6
_MOST_ARROWS, _REAL_ARROWS = 50, 20
_MOST_TICKS = 12
_EDGE_CONTRAST = 20
_COLOURS = [f"#{colour:06x}" for colour in SERIES]


def draw_maps(sweep: Sweep, panels: Sequence[str]) -> Figure:
    backdrop = _Backdrop.of(sweep)
    height = _PANEL_INCHES * (min(1.2, backdrop.aspect) * 0.82 if backdrop else 0.7) + 0.9
    with rc_context(STYLE):
        figure = Figure(figsize=((_PANEL_INCHES + 0.6) * len(panels), height), layout="compressed")
        for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
            if backdrop:
                axes.imshow(backdrop.pixels, extent=backdrop.extent, aspect="auto")
            (_draw_values if panel == "value" else _draw_actions)(sweep, axes, backdrop)
            axes.set_title(panel, loc="left", fontweight="bold")
            for side, axis in zip((axes.xaxis, axes.yaxis), sweep.axes, strict=False):
                side.set_label_text(shortened(axis.name, 40))
                side.set_major_locator(MaxNLocator(6, integer=not types.is_real(axis.type), steps=[1, 2, 5, 10]))
            if backdrop:
                axes.set(xlim=backdrop.extent[:2], ylim=backdrop.extent[2:], box_aspect=backdrop.aspect)
    return figure


class _Backdrop:
    """The board without the object that moves."""

    def __init__(self, pixels: np.ndarray, extent: tuple[float, float, float, float]) -> None:
        self.pixels, self.extent, self.aspect = pixels, extent, pixels.shape[0] / pixels.shape[1]

    @staticmethod
    def of(sweep: Sweep) -> "_Backdrop | None":
        painter, actor = painter_of(sweep.task), actor_of(sweep.task.model)
        if not (painter.board and painter.scene.view.area and actor and sweep.is_over_position):
            return None
        shapes = [shape for shape in painter.scene.shapes(sweep.state) if shape.owner not in actor.ids]
        frame, image = painter.board.frame(shapes), painter.board.paint(sweep.state, shapes).image
        return _Backdrop(np.asarray(image)[MARGIN:-MARGIN, MARGIN:-MARGIN], (*frame.x, *frame.y))

    def draw_outlines(self, axes: Axes) -> None:
        """Only the edges of what is on the board, so that the colours beneath stay true."""
        shades = self.pixels.astype(int)
        changes = [np.abs(np.gradient(shades, axis=axis)).max(axis=2) for axis in (0, 1) if shades.shape[axis] > 1]
        white = np.full((*shades.shape[:2], 4), 255, np.uint8)
        white[..., 3] = 170 * (np.max(changes or [0], axis=0) > _EDGE_CONTRAST)
        axes.imshow(white, extent=self.extent, aspect="auto")


def _spacing(axis: Axis) -> float:
    return float(axis.points[1] - axis.points[0]) if len(axis.points) > 1 else 1.0


def _edges(axis: Axis, kept: Any = slice(None)) -> tuple[float, float]:
    return axis.points[kept][0] - _spacing(axis) / 2, axis.points[kept][-1] + _spacing(axis) / 2


def _fill(sweep: Sweep, values: np.ndarray, axes: Axes, backdrop: _Backdrop | None, **colours: Any) -> Any:
    (across, up), is_known = sweep.axes, np.isfinite(values)
    extent = (*_edges(across), *_edges(up))
    image = axes.imshow(values.T, origin="lower", extent=extent, aspect="auto", interpolation="nearest", **colours)
    if backdrop:
        backdrop.draw_outlines(axes)
    else:
        axes.set(xlim=_edges(across, is_known.any(axis=1)), ylim=_edges(up, is_known.any(axis=0)))
    return image


def _draw_values(sweep: Sweep, axes: Axes, backdrop: _Backdrop | None) -> None:
    if len(sweep.axes) == 1:
        axes.plot(sweep.axes[0].points, sweep.values, ".-", color=_COLOURS[0], markersize=3, linewidth=1)
    else:
        axes.figure.colorbar(_fill(sweep, sweep.values, axes, backdrop, cmap="viridis"), ax=axes)


def _order(action: Action) -> tuple[object, ...]:
    return action.name, *(value if isinstance(value, int | float) else str(value) for value in action.arguments)


def _draw_actions(sweep: Sweep, axes: Axes, backdrop: _Backdrop | None) -> None:
    is_plain = sweep.task.model.has_plain_actions
    used: list[Action] = sorted(set(sweep.actions.flat) - {None}, key=lambda a: a.index if is_plain else _order(a))
    is_scale = len({action.name for action in used}) == 1 and list(map(type, used[0].arguments)) in ([int], [float])
    if is_scale and is_plain:
        used = [sweep.task.action_space.at(index) for index in range(used[0].index, used[-1].index + 1)]
    numbers = {action: float(number) for number, action in enumerate(used)}
    ranks = np.array([numbers.get(action, np.nan) for action in sweep.actions.flat]).reshape(sweep.actions.shape)
    names, ticks = [shortened(str(action), 24) for action in used], range(0, len(used), len(used) // _MOST_TICKS + 1)
    if len(sweep.axes) == 1:
        axes.plot(sweep.axes[0].points, ranks, ".", color=_COLOURS[0])
        axes.set_yticks(ticks, [names[tick] for tick in ticks])
        return
    has_arrows = sweep.is_over_position and len(used) <= len(_COLOURS)
    headings = [sweep.heading(action) if has_arrows else None for action in used]
    moves = [heading for heading in headings if heading]
    if len(set(moves)) == len(moves) and 2 * len(moves) > len(used):
        _draw_arrows(sweep, ranks, headings, names, axes)
        return
    palette = (
        ListedColormap(_COLOURS[: len(used)])
        if len(used) <= len(_COLOURS) and not is_scale
        else colormaps["coolwarm" if is_scale else "turbo"].resampled(len(used))
    )
    image = _fill(sweep, ranks, axes, backdrop, cmap=palette, vmin=-0.5, vmax=len(used) - 0.5)
    axes.figure.colorbar(image, ax=axes).set_ticks(ticks, labels=[names[tick] for tick in ticks])


def _draw_arrows(
    sweep: Sweep, ranks: np.ndarray, headings: Sequence[complex | None], names: Sequence[str], axes: Axes
) -> None:
    """An arrow for an action that moves, and a dot for any other."""
    across, up = sweep.axes
    stride = -(-max(ranks.shape) // (_REAL_ARROWS if types.is_real(across.type) else _MOST_ARROWS))
    kept = slice(stride // 2 * (min(ranks.shape) >= stride), None, stride)
    xs, ys = np.meshgrid(across.points[kept], up.points[kept], indexing="ij")
    length, dots = 0.66 * stride, list[Line2D]()
    for rank, (heading, name) in enumerate(zip(headings, names, strict=True)):
        here = ranks[kept, kept] == rank
        if heading is None:
            dots += axes.plot(xs[here], ys[here], "o", color=_COLOURS[len(dots)], markeredgecolor="white", label=name)
        elif here.any():
            run, rise = (np.full(here.sum(), length * part) for part in (heading.real, heading.imag))
            style: Any = {"pivot": "middle", "angles": "xy", "scale_units": "xy", "scale": 1, "color": f"#{INK:06x}"}
            width = min(0.012, 0.09 / len(xs))
            axes.quiver(xs[here], ys[here], run * _spacing(across), rise * _spacing(up), width=width, **style)
    if dots:
        axes.legend(dots, [str(dot.get_label()) for dot in dots], loc="center left", bbox_to_anchor=(1, 0.5))
