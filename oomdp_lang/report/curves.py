"""What the figures plot: means over the trials, with bands that stay within what a mean can be."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.experiment.measures import WINDOW, MethodResults, share_of
from oomdp_lang.experiment.results import Results
from oomdp_lang.statistics import margins, moving_mean

POINTS = 500


class Curve(NamedTuple):
    """A mean and its 95% band."""

    x: np.ndarray
    mean: np.ndarray
    low: np.ndarray
    high: np.ndarray


def curve_of(x: np.ndarray, samples: np.ndarray, least: np.ndarray | float, most: np.ndarray | float) -> Curve:
    """Student's interval, cut to the bounds of the expected value. The mean itself may pass them by chance."""
    mean, margin = samples.mean(axis=0), margins(samples)
    low, high = np.maximum(mean - margin, least), np.minimum(mean + margin, most)
    return Curve(x, mean, np.minimum(low, mean), np.maximum(high, mean))


class Curves:
    """The curves of one experiment."""

    def __init__(self, results: Results) -> None:
        self._plan, self._bounds = results.plan, {}
        for point, methods in results.points.items():
            seen = [scores for own in methods for scores in own.by_trial("scores")]
            seen += [own.greedy_returns.ravel() for own in methods if own.greedy_returns.size]
            best = max(map(np.max, seen)) if methods[0].optimum is None else methods[0].optimum
            self._bounds[point] = float(min(map(np.min, seen))), float(best)

    def bounds(self, own: MethodResults) -> tuple[float, float]:
        """Of a mean return: the worst return that any method saw, and the optimum or else the best."""
        return self._bounds[own.arm.point]

    def returns(self, own: MethodResults, share: float = WINDOW) -> Curve:
        """The moving mean of the return, over that share of the budget."""
        window = share_of(len(own.spent), share)
        places = sampled(window - 1, len(own.spent))
        return curve_of(own.spent[places], moving_mean(own.curve, window)[:, places], *self.bounds(own))

    def returns_by_steps(self, own: MethodResults) -> Curve:
        """The same against the steps so far, over the range that all trials have."""
        window = share_of(len(own.spent), WINDOW)
        ends, means = np.maximum(1, own.steps.cumsum(axis=1)), moving_mean(own.curve, window)
        x = np.unique(np.geomspace(min(ends[:, 0].max(), ends[:, -1].min()), ends[:, -1].min(), POINTS))
        samples = np.array([np.interp(x, *trial) for trial in zip(ends, means, strict=True)])
        return curve_of(x, samples, *self.bounds(own))

    def greedy(self, own: MethodResults) -> Curve:
        """The greedy policy's return at each checkpoint."""
        spent = self._plan.checkpoints_of(own.arm.job)
        spent = spent[len(spent) - own.greedy_returns.shape[1] :]
        return curve_of(np.array(spent), own.greedy_returns, *self.bounds(own))

    def cumulative_reward(self, own: MethodResults) -> Curve:
        """By episode, or by step."""
        if own.arm.job.steps:
            return _by_steps(own, own.by_trial("scores"), -np.inf)
        return _cumulative(own, own.curve, *self.bounds(own))

    def cumulative_episodes(self, own: MethodResults) -> Curve:
        """By step."""
        return _by_steps(own, [np.ones(len(outcome.series["steps"])) for outcome in own.outcomes], 0)

    def cumulative_steps(self, own: MethodResults) -> Curve:
        """By episode."""
        return _cumulative(own, own.steps, 0, np.inf)

    def regret(self, own: MethodResults) -> Curve:
        """The sum so far. Under a budget in steps, the mean so far."""
        worst, optimum = self.bounds(own)
        x, *sums = _cumulative(own, optimum - own.curve, 0, optimum - worst)
        return Curve(x, *(part / (np.searchsorted(own.spent, x) + 1 if own.arm.job.steps else 1) for part in sums))


def sampled(first: int, count: int) -> np.ndarray:
    """The places at which a long series is drawn."""
    return np.unique(np.linspace(first, count - 1, POINTS).astype(int))


def _by_steps(own: MethodResults, values: list[np.ndarray], least: float) -> Curve:
    """The sums so far of each trial's values by episode. An episode's is spread evenly over its steps."""
    sums = [
        np.interp(own.spent, np.append(0, outcome.series["steps"].cumsum()), np.append(0, each.cumsum()))
        for outcome, each in zip(own.outcomes, values, strict=True)
    ]
    return curve_of(own.spent, np.array(sums), least, np.inf)


def _cumulative(own: MethodResults, samples: np.ndarray, least: float, most: float) -> Curve:
    places = sampled(0, len(own.spent))
    return curve_of(own.spent[places], samples.cumsum(axis=1)[:, places], least * (places + 1), most * (places + 1))
