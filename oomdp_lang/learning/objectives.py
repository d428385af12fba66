"""What an episode is worth under a task's objective, and the discounted rewards by which learners pursue it."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.diagnostics import Diagnostic, LocatedError

Log = np.ndarray | np.void | Mapping[str, Any]
"""Of one episode or of many: `return`, `discounted` and `reached_goal`."""

_PROBE_STEPS = 1000
_CHANCE_DISCOUNT = 0.999
_HASTE = 0.01
"""Under `goal_cost`, the share of the largest reward that discounting a bonus adds to the cost of a step."""


class Scoring(NamedTuple):
    """What episodes are compared by: their values, but finite, and under `discounted` without the discount."""

    objective: str = "discounted"
    horizon: int = 1
    penalty: float = 0.0
    """For an episode that misses the goal."""

    def of(self, log: Log) -> np.ndarray:
        """By episode. It is linear, so the means of a log give the mean."""
        match self.objective:
            case "finite":
                return np.asarray(log["discounted"])
            case "average":
                return np.asarray(log["return"] / self.horizon)
            case "goal_chance":
                return np.asarray(log["reached_goal"], np.float64)
            case "goal_cost":
                return np.asarray(log["return"] - self.penalty * (1.0 - log["reached_goal"]))
        return np.asarray(log["return"])

    @property
    def meaning(self) -> str:
        """In words, unless it is the plain return."""
        meanings = {
            "finite": "its total with the discount",
            "average": f"its total over the {self.horizon:,} steps of the horizon, divided by their number",
            "goal_chance": "1 if it reaches the goal, and else 0",
            "goal_cost": f"its total, less {self.penalty:,.4g} if it misses the goal",
        }
        meaning = meanings.get(self.objective)
        return f"Under the objective `{self.objective}`, an episode's return is {meaning}." if meaning else ""


def scoring_of(task: Task, horizon: int | None = None) -> Scoring:
    """For episodes that are cut short at this horizon, or else at the task's."""
    objective = task.model.objective
    return Scoring(objective, horizon or task.horizon, failure_penalty(task) if objective == "goal_cost" else 0.0)


def episode_scores(task: Task, log: Log, horizon: int | None = None) -> np.ndarray:
    """What the task's episodes are compared by."""
    return scoring_of(task, horizon).of(log)


def episode_values(task: Task, log: Log, horizon: int | None = None) -> np.ndarray:
    """Their mean estimates the value, as far as the horizon lets it. Under `goal_cost` a failure has minus infinity."""
    match task.model.objective:
        case "discounted":
            return np.asarray(log["discounted"])
        case "goal_cost":
            return np.where(log["reached_goal"], log["return"], -np.inf)
    return episode_scores(task, log, horizon)


def failure_penalty(task: Task) -> float:
    """The horizon times the largest reward of some random steps, so about the most that a success can cost."""
    return task.horizon * (float(np.abs(_probed_rewards(task)).max(initial=0.0)) or 1.0)


@lru_cache(maxsize=32)
def _probed_rewards(task: Task) -> np.ndarray:
    generator, rewards = np.random.default_rng(0), []
    state = task.reset(generator)
    for _ in range(_PROBE_STEPS):
        if task.is_terminal(state):
            state = task.reset(generator)
            continue
        state, reward = task.step(state, task.action_space.sample(state, generator), generator)
        rewards.append(reward)
    return np.array(rewards)


class Proxy(NamedTuple):
    """The discounted total that a learner maximises in place of the objective."""

    discount: float = 1.0
    weight: float = 1.0
    """Of the task's own rewards."""
    at_goal: float = 0.0
    at_failure: float = 0.0
    """What a step adds that ends the episode, with the goal or without it."""
    ends_at_horizon: bool = False
    """Whether the state at the horizon counts as terminal."""


def proxy_of(task: Task) -> Proxy:
    """It refuses `average`, for which any discount would prefer a large enough single reward to a better rate."""
    match task.model.objective:
        case "discounted":
            return Proxy(task.discount)
        case "finite" if task.model.counts_steps:
            return Proxy(task.discount, ends_at_horizon=True)
        case "finite":
            return Proxy(min(task.discount, 1 - 1 / task.horizon))
        case "goal_chance":
            return Proxy(_CHANCE_DISCOUNT, weight=0.0, at_goal=1.0)
        case "goal_cost" if _probed_rewards(task).max(initial=-1.0) < 0:
            return Proxy(1.0, at_failure=-failure_penalty(task))
        case "goal_cost":
            # Where waiting may be free, only a reward for arriving keeps a learner from it.
            return Proxy(1 - _HASTE / task.horizon, at_goal=failure_penalty(task))
    raise unpursued(task, "no learner pursues")


def unpursued(task: Task, who: str) -> LocatedError:
    """The refusal of a task's objective, at the line that sets it."""
    model = task.model
    advice = "`--set objective=discounted` asks for the discounted total instead; `solve` takes every objective"
    message = f"{who} the objective `{model.objective}`"
    return LocatedError([Diagnostic(model.settings["objective"].span, message, (advice,))])
