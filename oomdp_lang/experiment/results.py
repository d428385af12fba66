"""An experiment's results: each method's measures, and how good the sources were."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oomdp_lang.entry_points import entry_point
from oomdp_lang.experiment.basis_results import basis_json
from oomdp_lang.experiment.jobs import Job, Plan
from oomdp_lang.experiment.measures import MethodResults, Reference, default_threshold
from oomdp_lang.experiment.trial import Trial, task_of
from oomdp_lang.runtime.task import Task
from oomdp_lang.statistics import Estimate, estimate, holm, permutation_test

SUMMARY_VERSION = 2
_SHORT_ROWS = 8


@dataclass(frozen=True, repr=False)
class SourceResults:
    """A source policy over all trials, scored in its own task."""

    job: Job
    reference: Reference
    measures: Mapping[str, Estimate]
    used_by: tuple[str, ...]
    """The names of the methods."""

    def to_json(self) -> dict[str, Any]:
        """Its part of a summary."""
        job = self.job
        return {
            "name": job.name,
            "method": "saved" if job.saved else job.method,
            "episodes": job.episodes or None,
            "steps": job.steps or None,
            "learner": job.learner,
            "parameters": dict(job.parameters),
            "from": [source.name for source in job.sources],
            "used_by": list(self.used_by),
            "optimum": self.reference.optimum,
            **{name: measure.to_json() for name, measure in self.measures.items()},
        }

    def __repr__(self) -> str:
        return f"SourceResults({self.job.name:.80}: {self.job.origin:.80})"


class Results:
    """`methods` has each method's results by its label, and `sources` those of the source policies."""

    def __init__(self, plan: Plan, title: str, trials: Sequence[Trial], references: Mapping[str, Reference]) -> None:
        """The references are by the keys of jobs."""
        self.plan, self.title = plan, title
        self.methods = {
            arm.label: MethodResults(arm, [trial.outcomes[number] for trial in trials], references[arm.job.key])
            for number, arm in enumerate(plan.arms)
        }
        self.sources = [
            self._source(job, references[job.key], [t.source_scores[number] for t in trials if t.source_scores])
            for number, job in enumerate(plan.source_policies)
        ]
        for first, *others in self.points.values():
            threshold = default_threshold([first, *others]) if plan.threshold is None else plan.threshold
            for own in (first, *others):
                own.baseline, own.threshold = None if own is first else first, threshold
        pairs = [(own, own.baseline) for own in self.methods.values() if own.baseline and plan.trials > 1]
        tests = [permutation_test(own.curve.mean(axis=1), baseline.curve.mean(axis=1)) for own, baseline in pairs]
        for (own, _), p_value in zip(pairs, holm(tests), strict=True):
            own.p_value = p_value

    def _source(self, job: Job, reference: Reference, scores: Sequence[tuple[float, float]]) -> SourceResults:
        names = ("greedy_return", "goal_share")[: 1 + reference.has_goal]
        measures = dict(zip(names, map(estimate, np.array(scores).T), strict=False))
        users = (arm.job.name for arm in self.plan.arms if job in arm.job.all_sources())
        return SourceResults(job, reference, measures, tuple(dict.fromkeys(users)))

    @property
    def points(self) -> dict[str, list[MethodResults]]:
        """The methods at each point of the sweeps."""
        points: dict[str, list[MethodResults]] = {}
        for own in self.methods.values():
            points.setdefault(own.arm.point, []).append(own)
        return points

    @cached_property
    def gridded_task(self) -> Task | None:
        """The target, if a bundled learner took its real arguments on a grid."""
        job = next((own.arm.job for own in self.methods.values() if own.outcomes[0].learner), None)
        if job is None or not any("real" in text for _, text in self.plan.files):
            return None
        return task if (task := task_of(self.plan, job)).action_space.grid else None

    @property
    def on_bases(self) -> dict[str, MethodResults]:
        """The methods that run LSPI."""
        return {label: own for label, own in self.methods.items() if own.arm.job.is_on_basis}

    @property
    def learns_online(self) -> bool:
        """Whether any method has a learning curve."""
        return len(self.on_bases) < len(self.methods)

    def to_json(self, with_episodes: bool = True) -> dict[str, Any]:
        """The summary. Version 2 has all keys of version 1."""
        plan, job = self.plan, self.plan.arms[0].job
        return {
            "format": "oomdp-summary",
            "version": SUMMARY_VERSION,
            "experiment": plan.name or None,
            "task": job.task,
            "episodes": job.episodes or None,
            "steps": job.steps or None,
            "checkpoints": plan.checkpoints_of(job),
            "trials": plan.trials,
            "seed": plan.seed,
            **({"grid": self.gridded_task.action_space.grid} if self.gridded_task else {}),
            "sources": [source.to_json() for source in self.sources],
            "dropped_sources": [asdict(verdict) for verdict in plan.verdicts],
            "methods": {
                label: own.to_json(with_episodes) | (basis_json(own) if own.arm.job.is_on_basis else {})
                for label, own in self.methods.items()
            },
        }

    def __repr__(self) -> str:
        return entry_point("results_text")(self, _SHORT_ROWS)

    def __str__(self) -> str:
        return entry_point("results_text")(self, len(self.methods))

    def _repr_html_(self) -> str:
        return entry_point("results_html")(self)
