"""The figure of how much each source and mapping was followed."""

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.ticker import PercentFormatter

from oomdp_lang.experiment.measures import MethodResults
from oomdp_lang.experiment.results import Results
from oomdp_lang.report.style import Drawing, evenly, looks_of, new_figure, set_title, short_label, tidy_ticks

_MOST_BANDS, _MOST_ROWS, _MOST_COLUMNS = 5, 8, 4


def source_figure(results: Results) -> list[Drawing]:
    """A row for each method that has sources, in shades of its colour, and a column for each of a few points."""
    points = evenly(list(results.points.values()), _MOST_COLUMNS)
    rows = [row for row in zip(*points, strict=True) if all(own.sources for own in row)][:_MOST_ROWS]
    if not rows:
        return []
    figure, looks = new_figure(0.5 + 1.15 * len(rows)), looks_of(results.plan)
    grid = figure.subplots(len(rows), len(points), sharex=True, sharey=True, squeeze=False)
    for row, panels in zip(rows, grid, strict=True):
        name, episodes, shares = row[0].arm.job.name, row[0].arm.job.episodes, list(map(_shares, row))
        # One legend serves the row, so its panels have the same bands.
        everywhere = [band for band in shares[0] if all(band in each for each in shares)]
        kept = sorted(everywhere, key=lambda band: -sum(each[band].sum() for each in shares))
        has_others = any(len(each) > min(len(kept), _MOST_BANDS) for each in shares)
        kept = [band for band in everywhere if band in kept[: _MOST_BANDS - has_others]]
        shades = _shades(looks[name].color, len(kept) + has_others)
        for axes, own, each in zip(panels, row, shares, strict=True):
            edges = np.append(np.arange(0, episodes, own.outcomes[0].period), episodes)
            bands = [each.pop(band) for band in kept]
            bands += [sum(each.values(), np.zeros(len(edges) - 1))] * has_others
            areas = axes.stackplot(edges, [np.append(b, b[-1]) for b in bands], colors=shades, step="post", linewidth=0)
            axes.set(ylim=(0, 1), xlim=(0, episodes), yticks=(0, 0.5, 1))
            set_title(axes, own.arm.point * (row is rows[0]), len(points))
            tidy_ticks(axes.xaxis, 5)
            if len(points) > 1:
                axes.set_xticks((0, episodes))
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        labels = [short_label(band, 30) for band in kept] + ["others"] * has_others
        place = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "alignment": "left", "handlelength": 1}
        panels[-1].legend(areas, labels, title=short_label(name, 20), fontsize=6.5, reverse=True, **place)
    figure.supxlabel("episode", fontsize=9)
    figure.supylabel("share of steps", fontsize=9)
    return [Drawing("sources", "The share of steps taken on the advice of each source and mapping.", figure)]


def _shares(own: MethodResults) -> dict[str, np.ndarray]:
    """By source and mapping, the share of each period's steps."""
    starts = np.arange(0, own.arm.job.episodes, own.outcomes[0].period)
    taken = np.maximum(1, np.add.reduceat(own.steps.mean(axis=0), starts))
    shares: dict[str, np.ndarray] = {}
    for job, use in zip(own.arm.job.sources, own.sources, strict=True):
        source = job.subgoal or job.task or job.name  # A swept constant is in the name, but the column tells it.
        for column, mapping in enumerate(use.mappings):
            band = f"{source}: {mapping}" if use.mappings[1:] else source
            shares[band] = shares.get(band, 0) + use.steps[:, column] / taken
    return shares


def _shades(colour: str, count: int) -> list[tuple[float, ...]]:
    """From a darker one to a pale one."""
    rgb, steps = np.array(to_rgb(colour)), np.linspace(-0.35, 0.75, count) if count > 1 else [0.0]
    return [tuple(rgb + step * (1 - rgb if step > 0 else rgb)) for step in steps]
