"""One trial: every arm once, each on sources learned anew. Its result depends on the plan and its number alone."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from oomdp_lang import archive
from oomdp_lang.experiment.plan import Job, Plan, read_saved
from oomdp_lang.learning.run import Run, SourceUse
from oomdp_lang.methods.arguments import share_of
from oomdp_lang.runtime.compiled import seed_sequence
from oomdp_lang.runtime.domain import Domain
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.program import Program
from oomdp_lang.syntax.source import Source
from oomdp_lang.transfer.learn import learn
from oomdp_lang.transfer.mappings import mapping
from oomdp_lang.values.policy import Policy
from oomdp_lang.values.storage import policy_bytes

VERSION = 1
SERIES = ("returns", "discounted_returns", "steps", "reached_goal")


@dataclass(frozen=True)
class Outcome:
    """What is kept of one arm's run."""

    series: dict[str, np.ndarray]
    learner: str
    parameters: dict[str, float]
    sources: tuple[SourceUse, ...]
    period: int
    policy: bytes
    fit: dict[str, Any] = field(default_factory=dict)
    """How LSPI went, for a method on a basis."""
    images: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """Where policies are kept: such a method's values, and then its first functions."""


Trial = tuple[Outcome, ...]


@lru_cache(maxsize=4)
def _domain(files: tuple[tuple[str, str], ...]) -> Domain:
    return Domain(Program.of([Source(*file) for file in files]))


@lru_cache(maxsize=64)
def _task(files: tuple[tuple[str, str], ...], task: str, overrides: tuple[Any, ...], subgoal: str | None) -> Task:
    return Job("", task, dict(overrides), subgoal).build_task(_domain(files))


def task_of(plan: Plan, job: Job) -> Task:
    """Trials in one process share their compiled tasks."""
    return _task(plan.files, job.task, tuple(job.overrides.items()), job.subgoal)


_saved = lru_cache(maxsize=64)(read_saved)


def episodes_in_trial(plan: Plan) -> int:
    def below(job: Job) -> dict[str, int]:
        return {
            key: count
            for source in job.sources
            for key, count in {repr(source): source.episodes, **below(source)}.items()
        }

    sources = {key: count for arm in plan.arms for key, count in below(arm.job).items()}
    return sum(sources.values()) + sum(arm.job.episodes for arm in plan.arms)


def run_trial(plan: Plan, number: int, keeps_policies: bool, progress: Callable[[int], None] = lambda _: None) -> Trial:
    """It tells progress of each batch of episodes."""
    policies: dict[str, Policy] = {}
    bases: dict[str, Any] = {}

    def saved(job: Job) -> Any:
        return _saved(plan.saved[str(job.saved)], job.name, job.method)

    def source_policy(job: Job) -> Policy:
        if repr(job) not in policies:
            policies[repr(job)] = saved(job) if job.saved else run(job, True).policy
        return policies[repr(job)]

    def run(job: Job, is_source: bool) -> Run:
        done = 0

        def advance(episodes: int) -> None:
            nonlocal done
            progress(episodes - done)
            done = episodes

        task, sources = task_of(plan, job), [source_policy(source) for source in job.sources]
        given = [mapping(source.task, task, pairs) for source in sources for pairs in job.mappings]
        seed = seed_sequence(plan.seed, number, is_source, _stream(job))
        learner, parameters = share_of(task, job.method, job.learner, job.parameters)
        return learn(
            task,
            sources,
            job.method,
            job.episodes,
            seed,
            learner=learner,
            mappings=given,
            progress=advance,
            **dict[str, Any](parameters),
        )

    def outcome(result: Run) -> Outcome:
        series, policy = (
            {name: getattr(result, name) for name in SERIES},
            policy_bytes(result.policy) if keeps_policies else b"",
        )
        return Outcome(series, result.learner, result.parameters, result.sources, result.period, policy)

    def on_basis(job: Job) -> Outcome:
        from oomdp_lang.experiment import basis_trial  # Only these methods need SciPy's solvers.

        for source in (source for source in job.sources if repr(source) not in bases):
            seed = seed_sequence(plan.seed, number, True, _stream(source))
            bases[repr(source)] = (
                saved(source) if source.saved else basis_trial.source_basis(source, task_of(plan, source), seed)
            )
        seed, sources = seed_sequence(plan.seed, number, False, _stream(job)), [bases[repr(s)] for s in job.sources]
        result = basis_trial.outcome(job, task_of(plan, job), sources, seed, keeps_policies)
        progress(job.episodes)
        return result

    return tuple(on_basis(arm.job) if arm.job.is_on_basis else outcome(run(arm.job, False)) for arm in plan.arms)


def _stream(job: Job) -> int:
    """A run's random stream goes by its name, so adding a method to an experiment changes no other's result."""
    return int.from_bytes(hashlib.sha256(json.dumps([job.name, job.task]).encode()).digest()[:4])


def trial_bytes(trial: Trial) -> bytes:
    arms, arrays = [], dict[str, np.ndarray]()
    for number, outcome in enumerate(trial):
        sources = [{name: value for name, value in vars(use).items() if name != "steps"} for use in outcome.sources]
        arms.append(
            {"learner": outcome.learner, "parameters": outcome.parameters, "period": outcome.period, "sources": sources}
        )
        if outcome.fit:
            arms[-1]["fit"], arrays[f"{number}.images"] = outcome.fit, outcome.images
        arrays |= {f"{number}.{name}": values for name, values in outcome.series.items()}
        arrays |= {f"{number}.source.{position}": use.steps for position, use in enumerate(outcome.sources)}
        arrays[f"{number}.policy"] = np.frombuffer(outcome.policy, np.uint8)
    return archive.pack("trial", VERSION, {"arms": arms}, arrays)


def trial_of_bytes(data: bytes, name: str, plan: Plan) -> Trial:
    outcomes = []
    with archive.unpack(data, "trial", VERSION, name) as (header, arrays):
        for number, (arm, planned) in enumerate(zip(header["arms"], plan.arms, strict=True)):
            series = {key: arrays[f"{number}.{key}"].reshape(planned.job.episodes) for key in SERIES}
            sources = tuple(
                SourceUse(**{**use, "mappings": tuple(use["mappings"])}, steps=arrays[f"{number}.source.{position}"])
                for position, use in enumerate(arm["sources"])
            )
            policy = arrays[f"{number}.policy"].tobytes()
            fit = (arm["fit"], arrays[f"{number}.images"]) if planned.job.is_on_basis else ()
            outcomes.append(Outcome(series, arm["learner"], arm["parameters"], sources, arm["period"], policy, *fit))
    return tuple(outcomes)
