"""The figures of an experiment, sized for one column of a paper."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from oomdp_lang.errors import counted, printable
from oomdp_lang.experiment.measures import WINDOW, MethodResults, share_of
from oomdp_lang.experiment.results import Results
from oomdp_lang.experiment.statistics import margins, moving_mean

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#555555", "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "-", "--", "-.", ":")
_POINTS = 500
_MOST_BANDS = 7
_MOST_PANELS = 12
STYLE: Any = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
}


def render(figure: Figure, form: str) -> bytes:
    buffer = io.BytesIO()
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(buffer, format=form, dpi=200, metadata={"CreationDate": None} if form == "pdf" else None)
    return buffer.getvalue()


def figures(results: Results) -> Iterator[tuple[str, str, Figure]]:
    """Each figure with its file's name and its caption."""
    if not results.learns_online:
        return
    methods = list(results.methods.values())
    window = share_of(methods[0].arm.job.episodes, WINDOW)
    bands = f"Mean of {counted(results.plan.trials, 'trial')}, with 95% bands."
    with rc_context(STYLE):
        caption = f"Return of an episode, averaged over the last {window:,}. {bands}"
        curves = _curves(methods, "return", lambda own: moving_mean(own.returns, window), window - 1)
        drawn = [("returns", caption, _with_optimum(curves, methods))]
        drawn.append(
            (
                "cumulative_reward",
                f"Reward so far. {bands}",
                _curves(methods, "cumulative reward", lambda own: own.returns.cumsum(1)),
            )
        )
        if all(own.optimum is not None for own in methods):
            regret = _curves(methods, "cumulative regret", lambda own: (own.optimum - own.returns).cumsum(1))
            drawn.append(("regret", f"Reward lost so far, against an optimal policy. {bands}", regret))
        drawn.append(
            (
                "cumulative_steps",
                f"Steps so far. {bands}",
                _curves(methods, "cumulative steps", lambda own: own.steps.cumsum(1)),
            )
        )
        if advised := [own for own in methods if own.sources][:_MOST_PANELS]:
            drawn.append(
                ("sources", "The share of steps taken on the advice of each source and mapping.", _sources(advised))
            )
    yield from drawn


def _curves(
    methods: Sequence[MethodResults], quantity: str, series: Callable[[MethodResults], np.ndarray], first: int = 0
) -> Figure:
    figure = Figure(figsize=(5.5, 3.3 + 0.16 * (len(methods) // 3)), layout="constrained")
    axes, lines = figure.subplots(), []
    for number, own in enumerate(methods):
        episodes = np.unique(np.linspace(first, own.arm.job.episodes - 1, _POINTS).astype(int))
        samples, colour = series(own)[:, episodes], COLOURS[number % len(COLOURS)]
        mean, margin = samples.mean(axis=0), margins(samples)
        axes.fill_between(episodes + 1, mean - margin, mean + margin, color=colour, alpha=0.18, linewidth=0)
        marker = "o" if len(episodes) == 1 else ""
        lines += axes.plot(
            episodes + 1, mean, color=colour, linestyle=_DASHES[number % len(_DASHES)], linewidth=1.3, marker=marker
        )
    axes.set(xlabel="episode", ylabel=quantity, xlim=(0, methods[0].arm.job.episodes))
    axes.grid(axis="y")
    _shorten_ticks(axes)
    labels = [short_label(own.arm.label) for own in methods]
    rows = -(-len(labels) * (max(map(len, labels)) + 7) // 80)
    figure.legend(lines, labels, loc="outside upper center", ncols=-(-len(labels) // rows), columnspacing=1.2)
    return figure


def _with_optimum(figure: Figure, methods: Sequence[MethodResults]) -> Figure:
    optima = {own.optimum for own in methods}
    if len(optima) == 1 and (optimum := optima.pop()) is not None:
        axes = figure.axes[0]
        axes.axhline(optimum, color="black", linewidth=0.7, linestyle=(0, (6, 4)))
        axes.margins(y=0.08)
        axes.annotate(
            "optimal",
            (1, optimum),
            (0, 2),
            ha="right",
            xycoords=("axes fraction", "data"),
            textcoords="offset points",
            fontsize=8,
        )
    return figure


def _sources(methods: Sequence[MethodResults]) -> Figure:
    figure = Figure(figsize=(5.5, 0.6 + 1.4 * len(methods)), layout="constrained")
    panels = figure.subplots(len(methods), sharex=True, squeeze=False)[:, 0]
    for axes, own in zip(panels, methods, strict=True):
        starts = np.arange(0, own.arm.job.episodes, own.outcomes[0].period)
        taken = np.maximum(1, np.add.reduceat(own.steps.mean(axis=0), starts))
        bands = [
            (f"{use.name}: {name}" if use.mappings[1:] else use.name, use.steps[:, column] / taken)
            for use in own.sources
            for column, name in enumerate(use.mappings)
        ]
        if len(bands) > _MOST_BANDS:
            bands.sort(key=lambda band: -band[1].sum())
            bands[_MOST_BANDS - 1 :] = [
                (f"{len(bands) - _MOST_BANDS + 1} others", sum(band[1] for band in bands[_MOST_BANDS - 1 :]))
            ]
        shares = [np.append(share, share[-1]) for _, share in bands]
        areas = axes.stackplot(
            np.append(starts, own.arm.job.episodes), shares, colors=COLOURS[1:], step="post", linewidth=0
        )
        axes.set(ylim=(0, 1), xlim=(0, own.arm.job.episodes), ylabel="share of steps")
        axes.set_title(short_label(own.arm.label), loc="left", fontsize=9, fontweight="bold")
        _shorten_ticks(axes)
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.legend(
            areas, [short_label(name) for name, _ in bands], loc="center left", bbox_to_anchor=(1, 0.5), fontsize=7
        )
    panels[-1].set_xlabel("episode")
    return figure


def _shorten_ticks(axes: Axes) -> None:
    for axis in (axes.xaxis, axes.yaxis):
        if np.abs(axis.get_view_interval()).max() >= 10_000:
            axis.set_major_formatter(EngFormatter(sep=""))


def short_label(text: str) -> str:
    return printable(text if len(text) <= 44 else text[:43] + "…")
