"""What an episode is worth under a task's objective."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np

from oomdp_lang.runtime.task import Task

Log = np.ndarray | Mapping[str, Any]
"""Of one episode or of many: `return`, `discounted` and `reached_goal`."""

_PROBE_STEPS = 1000


def episode_values(task: Task, log: Log, horizon: int | None = None) -> np.ndarray:
    """Their mean estimates the value, as far as the horizon lets it. Under `goal_cost` a failure has minus infinity."""
    match task.model.objective:
        case "average":
            return np.asarray(log["return"] / (horizon or task.horizon))
        case "goal_chance":
            return np.asarray(log["reached_goal"], np.float64)
        case "goal_cost":
            return np.where(log["reached_goal"], log["return"], -np.inf)
    return np.asarray(log["discounted"])


def episode_scores(task: Task, log: Log, horizon: int | None = None) -> np.ndarray:
    """What episodes are compared by: their values, but finite, and under `discounted` without the discount."""
    match task.model.objective:
        case "discounted":
            return np.asarray(log["return"])
        case "goal_cost":
            return np.where(log["reached_goal"], log["return"], log["return"] - failure_penalty(task))
    return episode_values(task, log, horizon)


@lru_cache(maxsize=32)
def failure_penalty(task: Task) -> float:
    """Under `goal_cost`: the horizon times the largest reward of some random steps, so more than a success costs."""
    generator, largest = np.random.default_rng(0), 0.0
    state = task.reset(generator)
    for _ in range(_PROBE_STEPS):
        if len(legal := task.action_space.legal_indexes(state)):
            state, reward = task.step(state, generator.choice(legal), generator)
            largest = max(largest, abs(reward))
        else:
            state = task.reset(generator)
    return task.horizon * (largest or 1.0)
