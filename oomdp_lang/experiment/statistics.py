"""Means over trials with 95% intervals, and tests of their differences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit


class Estimate(NamedTuple):
    mean: float
    margin: float | None
    """Half the width of Student's 95% interval. One trial has none."""

    def __str__(self) -> str:
        size = self.margin or abs(self.mean) / 100
        places = min(12, max(0, 1 - int(np.floor(np.log10(size))))) if size else 0
        return f"{self.mean:,.{places}f}" + ("" if self.margin is None else f" ± {self.margin:,.{places}f}")


def margins(samples: np.ndarray) -> np.ndarray:
    """Over the first axis."""
    count = len(samples)
    if count < 2:
        return np.zeros(samples.shape[1:])
    return stdtrit(count - 1, 0.975) * (samples - samples[0]).std(axis=0, ddof=1) / np.sqrt(count)


def estimate(samples: np.ndarray) -> Estimate:
    return Estimate(float(samples.mean()), float(margins(samples)) if len(samples) > 1 else None)


def welch(first: np.ndarray, second: np.ndarray) -> float:
    """The two-sided p-value of Welch's test that two means are equal."""
    variances = np.array([(sample - sample[0]).var(ddof=1) / len(sample) for sample in (first, second)])
    if not variances.any():
        return float(first[0] == second[0])
    shares = variances / variances.sum()
    freedom = 1 / (shares[0] ** 2 / (len(first) - 1) + shares[1] ** 2 / (len(second) - 1))
    return float(2 * stdtr(freedom, -abs(first.mean() - second.mean()) / np.sqrt(variances.sum())))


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
