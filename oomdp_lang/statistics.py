"""Means over trials with 95% intervals, and tests of their differences."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

_EXACT_TRIALS = 10
_SHUFFLED, _BATCH, _FEWEST_SPLITS = 2_000_000, 100_000, 2_000


class Estimate(NamedTuple):
    """A mean over trials."""

    mean: float
    margin: float | None
    """Half the width of a 95% interval. One trial has none."""

    def __str__(self) -> str:
        if not math.isfinite(self.mean):
            return str(self.mean)
        size = self.margin if self.margin and self.margin > 1e-12 * abs(self.mean) else abs(self.mean) / 100
        places = min(12, max(0, 1 - int(np.floor(np.log10(size))))) if size else 0
        return f"{self.mean:z,.{places}f}" + ("" if self.margin is None else f" ± {self.margin:,.{places}f}")

    def to_json(self) -> dict[str, float | None]:
        """JSON has no infinity, so null stands for it."""
        return {"mean": self.mean if math.isfinite(self.mean) else None, "margin": self.margin}


def margins(samples: np.ndarray) -> np.ndarray:
    """Over the first axis."""
    count = len(samples)
    if count < 2:
        return np.zeros(samples.shape[1:])
    return stdtrit(count - 1, 0.975) * (samples - samples[0]).std(axis=0, ddof=1) / np.sqrt(count)


def estimate(samples: np.ndarray) -> Estimate:
    """The mean, with its interval."""
    return Estimate(float(samples.mean()), float(margins(samples)) if len(samples) > 1 else None)


def estimate_of_share(successes: np.ndarray) -> Estimate:
    """The share of ones, with the longer arm of Wilson's 95% interval. Student's has no width if all are alike."""
    count, share, z = len(successes), float(successes.mean()), float(ndtri(0.975))
    centre = (count * share + z**2 / 2) / (count + z**2)
    half = z * math.sqrt(count * share * (1 - share) + z**2 / 4) / (count + z**2)
    return Estimate(share, abs(centre - share) + half if count > 1 else None)


def permutation_test(first: np.ndarray, second: np.ndarray) -> float:
    """The two-sided p-value that two samples of one size come from one distribution, by the difference of their means.

    It needs no variance, so it holds for two trials and for rare events. With equal sizes it orders the splits as
    Student's t does. All splits of small samples are tried; else the p-value counts the observed split among random
    ones (Phipson and Smyth, 2010), which keeps it valid.
    """
    size, pooled = len(first), np.concatenate([first, second])
    rounding = 1e-12 * np.abs(pooled).sum()
    pooled = pooled - pooled.mean()
    observed = abs(pooled[:size].sum()) - rounding
    if size <= _EXACT_TRIALS:
        sums = [np.zeros(1), *[np.zeros(0)] * size]  # By the number of members so far, the sums of all subsets.
        for value in pooled:
            sums[1:] = [np.concatenate([same, fewer + value]) for fewer, same in pairwise(sums)]
        return float((np.abs(sums[size]) >= observed).mean())
    generator, batch = np.random.default_rng(0), np.tile(pooled, (max(1, _BATCH // len(pooled)), 1))
    batches = -(-max(_FEWEST_SPLITS, _SHUFFLED // len(pooled)) // len(batch))
    sampled = np.concatenate([generator.permuted(batch, axis=1)[:, :size].sum(axis=1) for _ in range(batches)])
    return float((1 + (np.abs(sampled) >= observed).sum()) / (1 + len(sampled)))


def least_p_value(trials: int) -> float:
    """The least that so many trials of each method can give."""
    return 2 / math.comb(2 * trials, trials)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, adjusted for making all these tests."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def moving_mean(series: np.ndarray, window: int) -> np.ndarray:
    """Along the last axis, the mean of each entry and those before it in the window."""
    totals = np.cumsum(series, axis=-1, dtype=np.float64)
    totals[..., window:] = totals[..., window:] - totals[..., :-window]
    return totals / np.minimum(np.arange(1, series.shape[-1] + 1), window)


def richness(counts: np.ndarray) -> float:
    """At least about so many kinds exist, if S were seen, f₁ of them once and f₂ twice (Chao, 1987).

    S + f₁ (f₁ − 1) / (2 (f₂ + 1))
    """
    once, twice = int((counts == 1).sum()), int((counts == 2).sum())
    return len(counts) + once * (once - 1) / (2 * (twice + 1))
