"""Scores a policy: exactly, or by sampled episodes."""

from dataclasses import dataclass
from typing import overload

import numpy as np

from oomdp_lang import limits
from oomdp_lang.arguments import A_TASK, expect, expect_function, whole
from oomdp_lang.errors import OomdpError, counted
from oomdp_lang.experiment.planned_episodes import planned_episodes
from oomdp_lang.learning.objectives import episode_values
from oomdp_lang.learning.rollouts import play
from oomdp_lang.model.objectives import DISCOUNTING
from oomdp_lang.planning import solution
from oomdp_lang.planning.graph import StateGraph, checked_horizon
from oomdp_lang.planning.objectives import horizon_of
from oomdp_lang.progress import Progress, show_progress
from oomdp_lang.runtime.compiled import seed_sequence
from oomdp_lang.runtime.task import Task
from oomdp_lang.statistics import Estimate, estimate, estimate_of_share
from oomdp_lang.task_mapping.adapting import adapted, bound
from oomdp_lang.values.policy import Policy, TaskPolicy


@dataclass(frozen=True, repr=False)
class Sample:
    """A policy's score over sampled episodes. A margin is half a 95% interval; one episode has none."""

    task: Task
    objective: str
    episodes: int
    value: float
    """Under the objective: by default the mean discounted return."""
    value_margin: float | None
    mean_return: float
    """The mean return without discount."""
    return_margin: float | None
    goal_chance: float
    expected_steps: float
    discount: float
    horizon: int
    returns: np.ndarray
    """Of each episode, without discount."""

    @property
    def counts(self) -> str:
        """Which steps the figures count, in words."""
        return f"the first {counted(self.horizon, 'step')} of {counted(self.episodes, 'sampled episode')}"

    def __repr__(self) -> str:
        episodes = counted(self.episodes, "episode")
        return f"Sample({self.task}, {episodes}, return {estimate(self.returns)}, goal chance {self.goal_chance:.3g})"


@overload
def evaluate(
    policy: Policy,
    task: Task | None = None,
    horizon: int | None = None,
    *,
    episodes: int,
    seed: int | None = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress = ...,
) -> Sample: ...


@overload
def evaluate(
    policy: Policy,
    task: Task | StateGraph | None = None,
    horizon: int | None = None,
    *,
    discount: float | None = None,
    objective: str | None = None,
    max_states: int = ...,
    progress: Progress = ...,
) -> solution.Evaluation: ...


def evaluate(
    policy: Policy,
    task: Task | StateGraph | None = None,
    horizon: int | None = None,
    *,
    episodes: int | None = None,
    seed: int | None = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    discount: float | None = None,
    objective: str | None = None,
    max_states: int = limits.STATES,
    progress: Progress = show_progress,
) -> solution.Evaluation | Sample:
    """The worth of a policy or of any function of a state: exact, or from so many sampled `episodes`.

    A policy that goes by the steps left is scored over its own horizon, unless another is given. A planner's
    episodes run `jobs` at a time, by default on all cores, or on the Dask cluster of a `scheduler`.
    """
    if task is None and not isinstance(policy, TaskPolicy):
        expect_function(policy, "policy")
        raise OomdpError("to evaluate a function, give its task too")
    task = policy.task if task is None and isinstance(policy, TaskPolicy) else task
    target = task.task if isinstance(task, StateGraph) else expect(task, Task, A_TASK)
    assert target and task
    native = adapted(bound(policy, target, seed_sequence(seed, 2)), target)
    horizon = horizon_of(policy, target) if horizon is None else horizon
    if scheduler and (episodes is None or native.kind != "planner"):
        raise OomdpError("only the sampled episodes of a planner run on a cluster")
    if episodes is None:
        exact = native if isinstance(policy, TaskPolicy) else policy
        return solution.evaluate(
            exact, task, horizon, discount=discount, objective=objective, max_states=max_states, progress=progress
        )
    for name in (name for name, given in (("discount", discount), ("objective", objective)) if given is not None):
        raise OomdpError(f"a sampled score has the task's {name}; set another with `domain.task({name}=…)`")
    episodes, progress = whole(episodes, "episodes", 1, limits.EPISODES), expect_function(progress, "progress")
    horizon = target.horizon if horizon is None else checked_horizon(horizon)
    if native.kind == "planner":
        jobs = None if jobs is None else whole(jobs, "jobs", 1, 1024)
        log = planned_episodes(native, episodes, horizon, seed, jobs, scheduler, progress)
    else:
        log = play(native, episodes, horizon, seed, lambda done: progress(f"episode {done:,} of {episodes:,}"))
    means = float(log["reached_goal"].mean()), float(log["steps"].mean())
    objective, values = target.model.objective, episode_values(target, log, horizon)
    mean_of = estimate_of_share if objective == "goal_chance" else estimate
    value = mean_of(values) if np.isfinite(values).all() else Estimate(-np.inf, None)
    scores = *value, *estimate(log["return"])
    discount = target.discount if objective in DISCOUNTING else 1.0
    return Sample(target, objective, episodes, *scores, *means, discount, horizon, log["return"].copy())
