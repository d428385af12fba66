"""An experiment's results, and the measures of transfer that they give (after Taylor and Stone)."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oomdp_lang.experiment.basis_results import basis_json, basis_notes, basis_table
from oomdp_lang.experiment.plan import Arm, Plan
from oomdp_lang.experiment.statistics import Estimate, estimate, holm, moving_mean, welch
from oomdp_lang.experiment.trial import SERIES, Outcome, Trial
from oomdp_lang.learning.run import SourceUse

MEASURES = {
    "total": "total reward",
    "regret": "regret",
    "jumpstart": "jumpstart",
    "final": "final return",
    "time_to_threshold": "episodes to threshold",
}
EARLY, LATE, WINDOW, THRESHOLD_SHARE = 0.05, 0.1, 0.02, 0.9


def share_of(episodes: int, share: float) -> int:
    return max(1, round(episodes * share))


@dataclass
class MethodResults:
    """One arm over all trials. Its arrays are by trial and episode."""

    arm: Arm
    outcomes: Sequence[Outcome]
    optimum: float | None
    """The best expected undiscounted return within the horizon, where the task could be solved."""
    baseline: "MethodResults | None"
    given_threshold: float | None
    p_value: float | None = None
    """Of the difference from the baseline in total reward."""

    def series(self, name: str) -> np.ndarray:
        return np.array([outcome.series[name] for outcome in self.outcomes])

    @cached_property
    def returns(self) -> np.ndarray:
        return self.series("returns")

    @property
    def steps(self) -> np.ndarray:
        return self.series("steps")

    @property
    def early(self) -> np.ndarray:
        return self.returns[:, : share_of(self.arm.job.episodes, EARLY)].mean(axis=1)

    @property
    def late(self) -> np.ndarray:
        return self.returns[:, -share_of(self.arm.job.episodes, LATE) :].mean(axis=1)

    @property
    def threshold(self) -> float:
        """Unless it is given: nine tenths of the way from the baseline's early return to its final one."""
        baseline = self.baseline or self
        early, late = baseline.early.mean(), baseline.late.mean()
        return float(early + THRESHOLD_SHARE * (late - early)) if self.given_threshold is None else self.given_threshold

    @cached_property
    def _is_past_threshold(self) -> np.ndarray:
        window = share_of(self.arm.job.episodes, WINDOW)
        return (moving_mean(self.returns, window) >= self.threshold) & (np.arange(self.returns.shape[1]) >= window - 1)

    @property
    def trials_short_of_threshold(self) -> int:
        return int((~self._is_past_threshold.any(axis=1)).sum())

    @cached_property
    def measures(self) -> dict[str, Estimate]:
        episodes, total, past = self.arm.job.episodes, self.returns.sum(axis=1), self._is_past_threshold
        times = np.where(past.any(axis=1), past.argmax(axis=1) + 1, episodes)
        found = {"total": estimate(total), "final": estimate(self.late), "time_to_threshold": estimate(times)}
        if self.optimum is not None:
            found["regret"] = estimate(episodes * self.optimum - total)
        if self.baseline:
            found["jumpstart"] = estimate(self.early - self.baseline.early)
        return {name: found[name] for name in MEASURES if name in found}

    @cached_property
    def parameters(self) -> dict[str, tuple[float, float]]:
        """The least and greatest value of each over the trials; those that come from the sources vary."""
        values = {
            name: [o.parameters[name] for o in self.outcomes if name in o.parameters]
            for name in self.outcomes[0].parameters
        }
        return {name: (min(each), max(each)) for name, each in values.items()}

    @cached_property
    def sources(self) -> list[SourceUse]:
        """With the mean steps of a trial."""
        uses = zip(*(outcome.sources for outcome in self.outcomes), strict=True)
        return [SourceUse(**{**vars(each[0]), "steps": np.mean([use.steps for use in each], axis=0)}) for each in uses]

    def share_of_steps(self, steps: np.ndarray) -> float:
        return float(steps.sum() / max(1.0, self.steps.sum(axis=1).mean()))

    def describe_parameters(self) -> str:
        parts = (f"{name}={low:g}" + f"..{high:g}" * (high > low) for name, (low, high) in self.parameters.items())
        carried = dict.fromkeys(name for outcome in self.outcomes for name in outcome.fit.get("extensions", ()))
        return " ".join([f"learner={self.outcomes[0].learner}", *parts, *(f"extension={name}" for name in carried)])

    def to_json(self, with_episodes: bool) -> dict[str, Any]:
        sources = [
            {
                "name": use.name,
                "reason": use.reason,
                "steps": dict(zip(use.mappings, use.steps.sum(axis=0).tolist(), strict=True)),
            }
            for use in self.sources
        ]
        return {
            **{name: self.series(name).tolist() for name in SERIES if with_episodes},
            **{name: measure._asdict() for name, measure in self.measures.items()},
            "method": self.arm.job.method,
            "learner": self.outcomes[0].learner,
            "optimum": self.optimum,
            "threshold": self.threshold,
            "trials_short_of_threshold": self.trials_short_of_threshold,
            "p_value": self.p_value,
            "parameters": [outcome.parameters for outcome in self.outcomes],
            "sources": sources,
            **(basis_json(self) if self.arm.job.is_on_basis else {}),
        }


class Results:
    def __init__(self, plan: Plan, title: str, trials: Sequence[Trial], optima: Mapping[str, float | str]) -> None:
        """The optima are by point of the sweeps; a text says why there is none."""
        self.plan, self.title = plan, title
        self.unsolved = list(dict.fromkeys(reason for reason in optima.values() if isinstance(reason, str)))
        self.methods: dict[str, MethodResults] = {}
        baselines: dict[str, MethodResults] = {}
        for arm, outcomes in zip(plan.arms, zip(*trials, strict=True), strict=True):
            optimum = optima.get(arm.point)
            own = MethodResults(
                arm, outcomes, None if isinstance(optimum, str) else optimum, baselines.get(arm.point), plan.threshold
            )
            self.methods[arm.label] = own
            baselines.setdefault(arm.point, own)
        pairs = [(own, own.baseline) for own in self.methods.values() if own.baseline and plan.trials > 1]
        tests = [welch(own.returns.sum(axis=1), baseline.returns.sum(axis=1)) for own, baseline in pairs]
        for (own, _), p_value in zip(pairs, holm(tests), strict=True):
            own.p_value = p_value

    @property
    def on_bases(self) -> dict[str, MethodResults]:
        return {label: own for label, own in self.methods.items() if own.arm.job.is_on_basis}

    @property
    def learns_online(self) -> bool:
        """Whether any method has a learning curve."""
        return len(self.on_bases) < len(self.methods)

    @property
    def notes(self) -> list[str]:
        return basis_notes(self.on_bases) if self.on_bases else []

    def tables(self) -> list[list[list[str]]]:
        return [self.table()] * self.learns_online + [basis_table(self.on_bases)] * bool(self.on_bases)

    def table(self) -> list[list[str]]:
        """A header, and a row for each method."""
        methods = self.methods.values()
        columns = [name for name in MEASURES if any(name in own.measures for own in methods)]
        has_tests = any(own.p_value is not None for own in methods)
        rows = [["method", *(MEASURES[name] for name in columns), *["p"] * has_tests]]
        for label, own in self.methods.items():
            cells = {name: str(measure) for name, measure in own.measures.items()}
            cells["time_to_threshold"] = "≥ " * bool(own.trials_short_of_threshold) + cells["time_to_threshold"]
            p_value = "" if own.p_value is None else "<0.001" if own.p_value < 0.001 else f"{own.p_value:.3f}"
            rows.append([label, *(cells.get(name, "") for name in columns), *[p_value] * has_tests])
        return rows

    def to_json(self, with_episodes: bool = True) -> dict[str, Any]:
        plan = self.plan
        return {
            "format": "oomdp-summary",
            "version": 1,
            "experiment": plan.name or None,
            "task": plan.arms[0].job.task,
            "episodes": plan.arms[0].job.episodes,
            "trials": plan.trials,
            "seed": plan.seed,
            "dropped_sources": [asdict(verdict) for verdict in plan.verdicts],
            "methods": {label: own.to_json(with_episodes) for label, own in self.methods.items()},
        }

    def __repr__(self) -> str:
        return "\n\n".join(map(_aligned, self.tables()))

    def _repr_html_(self) -> str:
        from oomdp_lang.experiment.report import tables  # The report is built on this file.

        return tables(self)


def _aligned(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows)
    return "\n".join(lines)
