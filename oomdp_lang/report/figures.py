"""An experiment's learning curves. Each point of the sweeps has a panel, and each method one look."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from oomdp_lang.errors import counted
from oomdp_lang.experiment.measures import LATE, WINDOW, MethodResults, share_of
from oomdp_lang.experiment.results import Results
from oomdp_lang.report.basis_figures import basis_figures
from oomdp_lang.report.curves import Curve, Curves
from oomdp_lang.report.source_figure import source_figure
from oomdp_lang.report.style import (
    OPTIMAL,
    Drawing,
    Look,
    add_legend,
    evenly,
    looks_of,
    new_figure,
    set_title,
    tidy_ticks,
)
from oomdp_lang.report.sweep_figures import sweep_figures
from oomdp_lang.view.plots import STYLE

_MOST_PANELS = 12
_CLOSE, _FLAT = 0.1, 1e-6

Panel = list[tuple[MethodResults, Curve]]


def figures(results: Results, only: Sequence[str] = ()) -> list[Drawing]:
    """All that apply, or else those of these names. `sweeps` and `basis` stand for all of their kind."""
    with rc_context(STYLE):
        makers = list(_Figures(results).makers()) if results.learns_online else []
        makers += [("basis", lambda: basis_figures(results))] * bool(results.on_bases)
        return [drawing for name, make in makers if not only or name in only for drawing in make()]


class _Figures:
    def __init__(self, results: Results) -> None:
        self._results, self._curves, self._looks = results, Curves(results), looks_of(results.plan)
        self._points = evenly(list(results.points.values()), _MOST_PANELS)
        self._first = self._points[0][0]
        self._job = self._first.arm.job

    def makers(self) -> Iterator[tuple[str, Callable[[], list[Drawing]]]]:
        """Drawing takes long, so a figure is made only when it is asked for."""
        results, curves, job, methods = self._results, self._curves, self._job, self._results.methods.values()
        smoothed, is_solved = self._smoothed(WINDOW), all(own.optimum is not None for own in methods)
        regret = "mean regret so far" if job.steps else "cumulative regret"

        def maker(name: str, caption: str, *arguments: Any, **keywords: Any) -> Any:
            return name, lambda: [Drawing(name, self._caption(caption), self._draw(*arguments, **keywords))]

        yield maker("returns", smoothed, curves.returns, "return", _with_optimum)
        caption, smoother = f"{self._smoothed(LATE)}, close to the best", partial(curves.returns, share=LATE)
        yield maker("returns_detail", caption, smoother, "return", _near_the_best)
        if is_solved:
            yield maker("regret_log", f"The {regret}, on a logarithmic axis", curves.regret, regret, _logarithmic)
        if results.plan.checkpoints > 1:
            caption = "Return of the greedy policy in test episodes"
            yield maker("greedy", caption, curves.greedy, "greedy return", _with_optimum, has_markers=True)
        yield "sweeps", lambda: sweep_figures(results, curves)
        if job.steps:
            caption = "Reward so far, with each episode's spread evenly over its steps"
            yield maker("cumulative_reward", caption, curves.cumulative_reward, "cumulative reward")
            yield maker("cumulative_episodes", "Episodes so far", curves.cumulative_episodes, "episodes")
            return
        caption = f"{smoothed}, against the steps so far"
        yield maker("returns_by_steps", caption, curves.returns_by_steps, "return", _with_optimum, by_steps=True)
        if is_solved:
            yield maker("regret", "Reward lost so far, against an optimal policy", curves.regret, regret)
        yield maker("cumulative_reward", "Reward so far", curves.cumulative_reward, "cumulative reward")
        yield maker("cumulative_steps", "Steps so far", curves.cumulative_steps, "cumulative steps")
        yield "sources", lambda: source_figure(results)

    def _smoothed(self, share: float) -> str:
        span = int(self._first.spent[share_of(len(self._first.spent), share) - 1])
        return f"Return, averaged over the last {counted(span, self._job.unit)}"

    def _caption(self, text: str) -> str:
        trials, points = self._results.plan.trials, len(self._results.points)
        bands = f" Mean of {trials:,} trials, with 95% bands cut to the possible range." * (trials > 1)
        return f"{text}.{bands}" + f" It shows {_MOST_PANELS} of {points:,} points." * (points > _MOST_PANELS)

    def _draw(
        self,
        curve: Callable[[MethodResults], Curve],
        quantity: str,
        finish: Callable[[Axes, Panel], None] = lambda *_: None,
        has_markers: bool = False,
        by_steps: bool = False,
    ) -> Figure:
        count = len(self._points)
        columns = 1 if count == 1 else 2 if count in (2, 4) else 3
        rows = -(-count // columns)
        figure = new_figure(3.1 if count == 1 else 0.4 + rows * (1.8 if count <= 4 else 1.45))
        # Points that differ in a constant are different tasks, whose returns need not be alike.
        is_one_task = all(methods[0].arm.job.overrides == self._job.overrides for methods in self._points)
        panels = [[(own, curve(own)) for own in methods] for methods in self._points]
        grid = figure.subplots(rows, columns, sharex=True, sharey=is_one_task, squeeze=False).ravel()
        for axes, panel in zip(grid, panels, strict=False):
            _plot(axes, panel, self._looks, has_markers)
            set_title(axes, panel[0][0].arm.point, columns)
            axes.set(**{"xscale": "log"} if by_steps else {"xlim": (0, self._job.budget * (1 + 0.02 * has_markers))})
        for axes, panel in zip(grid, panels, strict=False):
            finish(axes, [pair for each in panels for pair in each] if is_one_task else panel)
            tidy_ticks(axes.xaxis, 6 if columns == 1 else 4 if columns == 2 else 3)
            tidy_ticks(axes.yaxis)
        for number in range(count, len(grid)):
            grid[number].remove()
            grid[number - columns].tick_params(labelbottom=True)
        name = "step" if by_steps else self._job.unit
        if count == 1:
            grid[0].set(xlabel=name, ylabel=quantity)
        else:
            figure.supxlabel(name, fontsize=9)
            figure.supylabel(quantity, fontsize=9)
        has_optimum = finish in (_with_optimum, _near_the_best) and self._first.optimum is not None
        add_legend(figure, self._looks, has_markers, has_optimum)
        return figure


def _plot(axes: Axes, panel: Panel, looks: Mapping[str, Look], has_markers: bool) -> None:
    for own, (x, mean, low, high) in panel:
        look = looks[own.arm.job.name]
        marker = look.marker if (has_markers and len(x) <= 25) or len(x) == 1 else ""
        axes.fill_between(x, low, high, color=look.color, alpha=0.18, linewidth=0)
        axes.plot(x, mean, **look._replace(marker=marker)._asdict(), linewidth=1.2, markersize=3.5)
    axes.grid(axis="y")


def _with_optimum(axes: Axes, panel: Panel) -> None:
    if (optimum := panel[0][0].optimum) is not None:
        axes.axhline(optimum, **OPTIMAL, zorder=1.5)


def _near_the_best(axes: Axes, panel: Panel) -> None:
    """The range in which the better methods end, with room below for their way there."""
    _with_optimum(axes, panel)
    ranked = sorted((curve for _, curve in panel), key=lambda curve: -curve.mean[-1])
    optima = [own.optimum for own, _ in panel if own.optimum is not None]
    top = max([ranked[0].high[-1], *(curve.mean.max() for curve in ranked), *optima])
    rise = top - min(curve.mean.min() for curve in ranked)
    better = [c for place, c in enumerate(ranked) if 2 * place <= len(ranked) or top - c.mean[-1] < _CLOSE * rise]
    if (span := min(1.4 * (top - min(curve.low[-1] for curve in better)), 1.05 * rise)) > _FLAT * abs(top):
        axes.set_ylim(top - span, top + 0.1 * span)


def _logarithmic(axes: Axes, panel: Panel) -> None:
    """Luck can make a regret negative, so the axis starts somewhat below the least that any method ends with."""
    if finals := [curve.mean[-1] for _, curve in panel if curve.mean[-1] > 0]:
        most = max(np.max(curve.high) for _, curve in panel)
        axes.set(yscale="log", ylim=(max(min(finals), most / 1e6) / 4, 1.3 * most))
