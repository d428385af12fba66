"""One method's results over all trials, and the measures of transfer that they give (after Taylor and Stone)."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.errors import counted
from oomdp_lang.experiment.jobs import Arm
from oomdp_lang.experiment.methods import USER, planner_of, policy_of
from oomdp_lang.experiment.trial import SERIES, Outcome
from oomdp_lang.learning.driver import EPISODE
from oomdp_lang.learning.objectives import Scoring
from oomdp_lang.learning.run import SourceUse
from oomdp_lang.statistics import Estimate, estimate, moving_mean

EARLY, LATE, WINDOW, SHORTFALL = 0.05, 0.1, 0.02, 0.1
STEP_BINS = 200
NEVER = Estimate(np.inf, None)
_ROUNDING, _NOISE = 1e-6, 1e-12
"""Relative to their size: how far the optimum may be off, and a sum."""


class Reference(NamedTuple):
    """What is known of a task without learning it."""

    optimum: float | None
    """The best expected score within the horizon."""
    why_unsolved: str
    has_goal: bool
    scoring: Scoring = Scoring()
    """What stands for an episode's return in curves and measures."""


def share_of(count: int, share: float) -> int:
    """So many of the points of a curve, but at least one."""
    return max(1, round(count * share))


def binned_by_steps(values: np.ndarray, steps: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The mean over the episodes that end in each stretch of steps, or else the value of the one that spans it.

    The last episode is left out unless it is the only one, as the budget cut it short.
    """
    values, ends = values[: max(1, len(values) - 1)], np.cumsum(steps)[: max(1, len(values) - 1)]
    bins = np.minimum(np.searchsorted(edges, ends), len(edges) - 1)
    counts, totals = np.bincount(bins, minlength=len(edges)), np.bincount(bins, values, len(edges))
    spanning = values[np.minimum(np.searchsorted(ends, edges), len(ends) - 1)]
    return np.where(counts, totals / np.maximum(counts, 1), spanning)


@dataclass(repr=False, eq=False)
class MethodResults:
    """One arm over all trials. Its arrays are by trial and episode; under a budget in steps they are masked."""

    arm: Arm
    outcomes: Sequence[Outcome]
    reference: Reference
    baseline: "MethodResults | None" = None
    threshold: float | None = None
    p_value: float | None = None
    """Of the difference from the baseline in the area under the learning curve."""

    @property
    def optimum(self) -> float | None:
        """The best expected score within the horizon, where the task could be solved."""
        return self.reference.optimum

    def by_trial(self, name: str) -> list[np.ndarray]:
        """A series of each trial. `scores` are the returns as the task's objective counts them."""
        if name != "scores":
            return [outcome.series[name] for outcome in self.outcomes]
        logs = (
            {key: o.series[own] for key, own in zip(EPISODE.names or (), SERIES, strict=True)} for o in self.outcomes
        )
        return list(map(self.reference.scoring.of, logs))

    def series(self, name: str) -> np.ndarray:
        """One of `returns`, `discounted_returns`, `steps`, `reached_goal` and `scores`."""
        rows = self.by_trial(name)
        if not self.arm.job.steps:
            return np.array(rows)
        padded = np.ma.masked_all((len(rows), max(map(len, rows))), rows[0].dtype)
        for number, row in enumerate(rows):
            padded[number, : len(row)] = row
        return padded

    @cached_property
    def returns(self) -> np.ndarray:
        """Not discounted."""
        return self.series("returns")

    @property
    def steps(self) -> np.ndarray:
        """The length of each episode."""
        return self.series("steps")

    @property
    def greedy_returns(self) -> np.ndarray:
        """The greedy policy's mean return in test episodes, by trial and checkpoint."""
        return self._scores[:, :, 0]

    @property
    def goal_shares(self) -> np.ndarray:
        """The share of those episodes that reached the goal, by trial and checkpoint."""
        return self._scores[:, :, 1]

    @cached_property
    def _scores(self) -> np.ndarray:
        """At the last checkpoints, as many as all trials have."""
        count = min(len(outcome.scores) for outcome in self.outcomes)
        rows = [outcome.scores[len(outcome.scores) - count :] for outcome in self.outcomes]
        return np.array(rows, np.float64).reshape(len(rows), count, 2)

    @property
    def steps_played_for_it(self) -> dict[str, int]:
        """Over all trials of a user's method: by `random` actions, and by its final `policy`."""
        return dict(sum((Counter(outcome.steps_played_for_it) for outcome in self.outcomes), Counter()))

    @property
    def extra_steps(self) -> float:
        """In a mean trial, the steps of the target that it took before its first episode."""
        return float(np.mean([outcome.extra_steps for outcome in self.outcomes]))

    @cached_property
    def spent(self) -> np.ndarray:
        """How much of the budget is spent at each point of the curve."""
        budget = self.arm.job.budget
        points = min(budget, STEP_BINS) if self.arm.job.steps else budget
        return np.arange(1, points + 1) * budget // points

    def along_budget(self, name: str) -> np.ndarray:
        """A series by trial and by point of the budget: an episode, or a stretch of steps."""
        if not self.arm.job.steps:
            return self.series(name)
        pairs = zip(self.by_trial(name), self.by_trial("steps"), strict=True)
        return np.array([binned_by_steps(values, steps, self.spent) for values, steps in pairs])

    @cached_property
    def curve(self) -> np.ndarray:
        """The learning curve: the return by trial and by point of the budget."""
        return self.along_budget("scores")

    @property
    def early(self) -> np.ndarray:
        """Each trial's mean return over the first 5% of the budget."""
        return self.curve[:, : share_of(len(self.spent), EARLY)].mean(axis=1)

    @property
    def late(self) -> np.ndarray:
        """Each trial's mean return over the last 10%."""
        return self.curve[:, -share_of(len(self.spent), LATE) :].mean(axis=1)

    @cached_property
    def times_to_threshold(self) -> np.ndarray:
        """By trial, when the moving mean reached the threshold for good; infinite if it never did.

        For good means that the mean from there to the end reaches it too, so that a lucky spell does not count.
        """
        if self.threshold is None:
            return np.full(len(self.outcomes), np.inf)
        window, gains = share_of(len(self.spent), WINDOW), self.curve - self.threshold
        rest = np.cumsum(gains[:, ::-1], axis=1)[:, ::-1]
        is_past = (moving_mean(gains, window)[:, window - 1 :] >= 0) & (rest[:, : len(self.spent) - window + 1] >= 0)
        return np.where(is_past.any(axis=1), self.spent[is_past.argmax(axis=1) + window - 1], np.inf)

    @property
    def trials_short_of_threshold(self) -> int:
        """The number of trials that did not reach it."""
        return int(np.isinf(self.times_to_threshold).sum())

    @cached_property
    def measures(self) -> dict[str, Estimate]:
        """By name, those that apply."""
        job, times, mean = self.arm.job, self.times_to_threshold, self.curve.mean(axis=1)
        total = np.asarray(self.series("scores").sum(axis=1))
        found = {"total": estimate(total), "mean_return": estimate(mean), "final": estimate(self.late)}
        found["time_to_threshold"] = NEVER if np.isinf(times).all() else estimate(np.minimum(times, job.budget))
        if self.optimum is not None:
            # With equal steps, the better method plays more episodes, so a sum over them would count against it.
            regret = self.optimum - mean if job.steps else job.episodes * self.optimum - total
            regret[np.abs(regret) < _NOISE * np.abs(mean if job.steps else total)] = 0
            found["mean_regret" if job.steps else "regret"] = estimate(regret)
        if self.baseline:
            found["jumpstart"] = estimate(self.early - self.baseline.early)
        if all(outcome.scores for outcome in self.outcomes):
            found["greedy_return"] = estimate(self.greedy_returns[:, -1])
            found |= {"goal_share": estimate(self.goal_shares[:, -1])} if self.reference.has_goal else {}
        return found

    @cached_property
    def parameters(self) -> dict[str, tuple[Any, Any]]:
        """The least and greatest value of each over the trials; those that come from the sources vary."""
        values = {
            name: [o.parameters[name] for o in self.outcomes if name in o.parameters]
            for name in self.outcomes[0].parameters
        }
        return {name: (min(each), max(each)) for name, each in values.items()}

    @cached_property
    def sources(self) -> list[SourceUse]:
        """With the mean steps of a trial. Under a budget in steps, the whole run is one period."""

        def steps(use: SourceUse) -> np.ndarray:
            return use.steps.sum(axis=0, keepdims=True) if self.arm.job.steps else use.steps

        uses = zip(*(outcome.sources for outcome in self.outcomes), strict=True)
        return [SourceUse(**{**vars(each[0]), "steps": np.mean(list(map(steps, each)), axis=0)}) for each in uses]

    def share_of_steps(self, steps: np.ndarray) -> float:
        """What part of a trial's steps these are."""
        return float(steps.sum() / max(1.0, self.steps.sum(axis=1).mean()))

    def describe_parameters(self) -> str:
        """The learner and its parameters, on one line."""
        if name := policy_of(self.arm.job.method):
            return f"follows the policy `{name}`, and learns nothing"
        if self.arm.job.method == USER:
            return " ".join(["your own method", *(f"{name}={value}" for name, (value, _) in self.parameters.items())])
        parts = (f"{name}={low:g}" + f"..{high:g}" * (high > low) for name, (low, high) in self.parameters.items())
        carried = dict.fromkeys(name for outcome in self.outcomes for name in outcome.fit.get("extensions", ()))
        kind = "plans at each step, with" if planner_of(self.arm.job.method) else f"learner={self.outcomes[0].learner}"
        return " ".join([kind, *parts, *(f"extension={name}" for name in carried)])

    def to_json(self, with_episodes: bool) -> dict[str, Any]:
        """Its part of a summary."""
        sources = [
            {
                "name": use.name,
                "reason": use.reason,
                "steps": dict(zip(use.mappings, use.steps.sum(axis=0).tolist(), strict=True)),
            }
            for use in self.sources
        ]
        return {
            **{name: [outcome.series[name].tolist() for outcome in self.outcomes] for name in SERIES if with_episodes},
            **{name: measure.to_json() for name, measure in self.measures.items()},
            "greedy_returns": self.greedy_returns.tolist(),
            "goal_shares": self.goal_shares.tolist(),
            "method": self.arm.job.method,
            "swept": dict(self.arm.swept),
            "learner": self.outcomes[0].learner or None,
            "steps_played_for_it": self.steps_played_for_it,
            "extra_steps": self.extra_steps,
            "optimum": self.optimum,
            "threshold": self.threshold,
            "trials_short_of_threshold": self.trials_short_of_threshold,
            "p_value": self.p_value,
            "parameters": [outcome.parameters for outcome in self.outcomes],
            "sources": sources,
        }

    def __repr__(self) -> str:
        size = f"{counted(len(self.outcomes), 'trial')} of {counted(self.arm.job.budget, self.arm.job.unit)}"
        return f"MethodResults({self.arm.label:.80}, {size}, final return {self.measures['final']})"


def default_threshold(rivals: Sequence[MethodResults]) -> float | None:
    """Near the optimum, or else near the best final return. There is none if nothing shows what success earns.

    Near is within a tenth of the way up from the worst start, and within a tenth of the best return's size: a few
    ruinous first episodes must not lower the threshold to where a failing method passes it.
    """
    reference, leader = rivals[0].reference, max(rivals, key=lambda own: own.late.mean())
    best = float(leader.late.mean()) if reference.optimum is None else reference.optimum
    rise = best - min(float(own.early.mean()) for own in rivals)
    if reference.optimum is None:
        goals = leader.along_budget("reached_goal")[:, -share_of(len(leader.spent), LATE) :]
        if rise <= 0 or (reference.has_goal and not goals.any()):
            return None
    return best - max(SHORTFALL * min(rise, abs(best)), _ROUNDING * abs(best))
