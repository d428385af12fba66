"""One trial: the sources once, then every arm on them. Its result depends on the plan and its number alone."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang import limits
from oomdp_lang.errors import OomdpError
from oomdp_lang.experiment.jobs import Job, Plan, read_saved
from oomdp_lang.experiment.methods import SOLVE, USER, planner_of, policy_of, share_of
from oomdp_lang.experiment.scoring import evaluate
from oomdp_lang.learning.driver import EPISODE
from oomdp_lang.learning.objectives import episode_scores
from oomdp_lang.learning.rollouts import play
from oomdp_lang.learning.run import Run, SourceUse
from oomdp_lang.methods.learn import learn
from oomdp_lang.methods.registry import PARAMETERS
from oomdp_lang.planning.solution import solve
from oomdp_lang.runtime.compiled import seed_sequence, seed_word
from oomdp_lang.runtime.domain import Domain
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.program import Program
from oomdp_lang.syntax.source import Source
from oomdp_lang.task_mapping.mappings import mapping
from oomdp_lang.values.policy import Policy, TaskPolicy
from oomdp_lang.values.rule_policy import RulePolicy
from oomdp_lang.values.storage import policy_bytes

SERIES = ("returns", "discounted_returns", "steps", "reached_goal")
TEST_EPISODES, TEST_HORIZON = 100, 100_000
"""A greedy policy may circle where its learner explored a way out, so tests have a horizon of their own."""
SIMULATIONS = 300
"""For each step of a planner. A budget of seconds would make a trial depend on the machine."""
_SOLVING = Lock()


class Score(NamedTuple):
    """How a greedy policy did in test episodes."""

    mean_return: float
    goal_share: float


@dataclass(frozen=True, repr=False)
class Outcome:
    """What is kept of one arm's run."""

    series: dict[str, np.ndarray]
    learner: str
    parameters: dict[str, Any]
    sources: tuple[SourceUse, ...]
    period: int
    policy: bytes
    scores: tuple[Score, ...]
    """At each checkpoint. Trials of format version 1 have none, and a user's method has those since it had a policy."""
    fit: dict[str, Any] = field(default_factory=dict)
    """How LSPI went, for a method on a basis."""
    images: np.ndarray = field(default_factory=lambda: np.zeros(0))
    """Where policies are kept: such a method's values, and then its first functions."""
    steps_played_for_it: dict[str, int] = field(default_factory=dict)
    """For a user's method: by `random` actions after an early reset, and by its `policy` after an early return."""
    extra_steps: int = 0
    """Those of the target that it took outside its budget."""

    def __repr__(self) -> str:
        return f"Outcome({len(self.series['returns']):,} episodes)"


class Trial(NamedTuple):
    """In the order of the plan's arms, and of its source policies."""

    outcomes: tuple[Outcome, ...]
    source_scores: tuple[Score, ...]


@lru_cache(maxsize=4)
def _domain(files: tuple[tuple[str, str], ...]) -> Domain:
    return Domain(Program.of([Source(*file) for file in files]))


@lru_cache(maxsize=64)
def _task(files: tuple[tuple[str, str], ...], task: str, overrides: tuple[Any, ...], subgoal: str | None) -> Task:
    return Job("", task, dict(overrides), subgoal).build_task(_domain(files))


def task_of(plan: Plan, job: Job) -> Task:
    """Trials in one process share their compiled tasks."""
    if job.saved:
        return _saved(plan.saved[job.saved], job.name, job.method).task
    return _task(plan.files, job.task, tuple(job.overrides.items()), job.subgoal)


_saved = lru_cache(maxsize=64)(read_saved)


@lru_cache(maxsize=16)
def _solved(task: Task) -> TaskPolicy:
    try:
        return solve(task).policy
    except OomdpError as error:
        raise OomdpError(f"the source `{task.label}` cannot be solved, so let it be learned: {error}") from None


def episodes_of_test(job: Job) -> int:
    """A short run gets a short test."""
    return min(TEST_EPISODES, job.episodes or TEST_EPISODES)


def run_trial(
    plan: Plan, number: int, keeps_policies: bool, progress: Callable[[float], None] = lambda _: None
) -> Trial:
    """It tells progress of each part of a job that gets done."""
    runner = _Runner(plan, number, keeps_policies, progress)
    source_scores = tuple(map(runner.add_source, plan.source_policies))
    jobs = {arm.job.key: arm.job for arm in plan.arms}
    outcomes = {key: runner.run(job) for key, job in jobs.items()}
    read = {*PARAMETERS, *(name for outcome in outcomes.values() for name in outcome.parameters)}
    for name in (name for job in jobs.values() for name in job.parameters if name not in read):
        raise OomdpError(f"`{name}` had no effect: it is no constant, and no method read it from `trial.parameters`")
    return Trial(tuple(outcomes[arm.job.key] for arm in plan.arms), source_scores)


def _series(log: np.ndarray) -> dict[str, np.ndarray]:
    return {name: log[column].copy() for name, column in zip(SERIES, EPISODE.names or (), strict=True)}


class _Runner:
    def __init__(self, plan: Plan, number: int, keeps_policies: bool, progress: Callable[[float], None]) -> None:
        self._plan, self._number, self._keeps_policies, self._progress = plan, number, keeps_policies, progress
        self._sources: dict[str, Any] = {}

    def add_source(self, job: Job) -> Score:
        if name := policy_of(job.method):
            policy: TaskPolicy = RulePolicy(name, task_of(self._plan, job))
            self._progress(1)
        elif job.saved or job.method == SOLVE:
            with _SOLVING:
                policy = self._load(job) if job.saved else _solved(task_of(self._plan, job))
            self._progress(1)
        else:
            policy = self._learn(job, True).policy
        self._sources[job.key] = policy
        return self._score(policy, job)

    def run(self, job: Job) -> Outcome:
        if name := policy_of(job.method):
            return self._fixed(RulePolicy(name, task_of(self._plan, job)), job)
        if make := planner_of(job.method):
            return self._planned(make, job)
        return (
            self._of_user(job) if job.method == USER else self._on_basis(job) if job.is_on_basis else self._online(job)
        )

    def _played(self, policy: TaskPolicy, job: Job) -> np.ndarray:
        episodes, seed = job.episodes or min(100 * job.steps, limits.EPISODES), seed_word(self._seed(job, False))
        return play(policy, episodes, None, seed % 2**64, self._progress_of(job), job.steps)

    def _planned(self, make: Callable[..., TaskPolicy], job: Job) -> Outcome:
        """Its episodes are dear, and are all greedy, so they serve as its test too."""
        task, sources = task_of(self._plan, job), [self._sources[source.key] for source in job.sources]
        budget: dict[str, Any] = dict(job.parameters)
        if "simulations" in budget or "seconds" not in budget:
            budget["simulations"] = int(budget.get("simulations", SIMULATIONS))
        seed = seed_word(self._seed(job, True)) % 2**64
        log = self._played(make(task, sources, **budget, seed=seed, progress=lambda _: self._progress(0)), job)
        score = Score(float(episode_scores(task, log).mean()), float(log["reached_goal"].mean()))
        return Outcome(_series(log), "", budget, (), len(log), b"", (score,) * len(self._plan.checkpoints_of(job)))

    def _fixed(self, policy: TaskPolicy, job: Job) -> Outcome:
        log = self._played(policy, job)
        scores = (self._score(policy, job),) * len(self._plan.checkpoints_of(job))
        return Outcome(_series(log), "", {}, (), len(log), policy_bytes(policy) * self._keeps_policies, scores)

    def _of_user(self, job: Job) -> Outcome:
        from oomdp_lang.experiment.user_method import run_user_method  # Only these methods need Gymnasium.

        run = run_user_method(
            self._plan.functions[job.name],
            job,
            task_of(self._plan, job),
            [self._sources[source.key] for source in job.sources],
            self._seed(job, False),
            self._plan.checkpoints_of(job),
            lambda policy: self._score(policy, job),
            self._progress_of(job),
            f"the method `{job.name}` in trial {self._number}",
        )
        log = np.array(run.log, EPISODE)
        policy = b""
        if isinstance(run.policy, TaskPolicy) and self._keeps_policies:
            with suppress(OomdpError):  # Not every kind can be stored.
                policy = policy_bytes(run.policy)
        scores, played = tuple(run.scores), run.steps_played_for_it
        return Outcome(_series(log), "", run.parameters, (), len(log), policy, scores, steps_played_for_it=played)

    def _online(self, job: Job) -> Outcome:
        checkpoints, scores = self._plan.checkpoints_of(job), list[Score]()
        run = self._learn(
            job, False, checkpoints=checkpoints, at_checkpoint=lambda policy: scores.append(self._score(policy, job))
        )
        scores += [self._score(run.policy, job)] * (len(checkpoints) - len(scores))
        series = {name: getattr(run, name) for name in SERIES}
        policy = policy_bytes(run.policy) if self._keeps_policies else b""
        kept = run.learner, run.parameters, run.sources, run.period, policy, tuple(scores)
        return Outcome(series, *kept, extra_steps=run.extra_steps)

    def _on_basis(self, job: Job) -> Outcome:
        from oomdp_lang.experiment import basis_trial  # Only these methods need SciPy's solvers.

        for source in (source for source in job.sources if source.key not in self._sources):
            task, seed = task_of(self._plan, source), self._seed(source, True)
            self._sources[source.key] = (
                self._load(source) if source.saved else basis_trial.source_basis(source, task, seed)
            )
        task, sources = task_of(self._plan, job), [self._sources[source.key] for source in job.sources]
        outcome = basis_trial.outcome(job, task, sources, self._seed(job, False), self._keeps_policies)
        self._progress(1)
        return outcome

    def _progress_of(self, job: Job) -> Callable[[int], None]:
        done = 0

        def advance(spent: int) -> None:
            nonlocal done
            self._progress((spent - done) / job.budget)
            done = spent

        return advance

    def _learn(self, job: Job, is_source: bool, **keywords: Any) -> Run:
        task, sources = task_of(self._plan, job), [self._sources[source.key] for source in job.sources]
        given = [mapping(source.task, task, pairs) for source in sources for pairs in job.mappings]
        # A manifest of version 1 lists all of an experiment's parameters for every method.
        learner, parameters = share_of(task, job.method, job.learner, job.parameters)
        keywords |= {"steps": job.steps or None, "learner": learner, "mappings": given}
        keywords["progress"] = self._progress_of(job)
        seed = self._seed(job, is_source)
        return learn(task, sources, job.method, job.episodes or None, seed, **keywords, **dict[str, Any](parameters))

    def _score(self, policy: Policy, job: Job) -> Score:
        """All tests of a trial have one seed, apart from those of its runs."""
        seed = seed_word(seed_sequence(self._plan.seed, self._number, 2)) % 2**64
        task, episodes = task_of(self._plan, job), episodes_of_test(job)
        horizon = min(task.horizon, TEST_HORIZON)
        sample = evaluate(policy, task, horizon, episodes=episodes, seed=seed, progress=lambda _: None)
        means = {"return": sample.mean_return, "discounted": sample.value, "reached_goal": sample.goal_chance}
        return Score(float(episode_scores(task, means, horizon)), sample.goal_chance)

    def _load(self, job: Job) -> Any:
        return _saved(self._plan.saved[str(job.saved)], job.name, job.method)

    def _seed(self, job: Job, is_source: bool) -> np.random.SeedSequence:
        """A run's random stream goes by its name, so adding a method to an experiment changes no other's result."""
        stream = int.from_bytes(hashlib.sha256(json.dumps([job.name, job.task]).encode()).digest()[:4])
        return seed_sequence(self._plan.seed, self._number, is_source, stream)
