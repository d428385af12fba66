"""A learner's parameters, and the defaults that come from the rewards of the task."""

from functools import lru_cache

import numpy as np

from oomdp_lang.learning.objectives import proxy_of
from oomdp_lang.runtime.task import Task

Parameters = dict[str, float]

LEAST_EPSILON = 0.01
_GOOD_REWARD_QUANTILE = 0.9
_OPTIMISM = 0.1
TINY = 1e-30
_PROBE_STEPS = 300


def learning_parameters(given: Parameters, task: Task, learner: str) -> Parameters:
    """Those that every method has."""
    defaults = {"alpha": 0.1, "q0": 0.0, "epsilon": 0.1, "epsilon_decay": 0.95}
    if "q0" not in given:
        defaults["q0"] = _semi_pessimistic_value(task)
    if learner == "sarsa_lambda":
        defaults["trace_decay"] = 0.9
    return with_defaults(given, defaults)


def with_defaults(given: Parameters, defaults: Parameters) -> Parameters:
    """The parameters that have these defaults: as given, or else the default to four digits."""
    return {name: given.get(name, float(f"{value:.4g}")) for name, value in defaults.items()}


@lru_cache(maxsize=32)
def aimless_rewards(task: Task) -> np.ndarray:
    """Those of some random steps that do not end an episode."""
    generator, rewards = np.random.default_rng(0), []
    state = task.reset(generator)
    for _ in range(_PROBE_STEPS):
        legal = task.action_space.legal_indexes(state)
        if not len(legal):
            state = task.reset(generator)
            continue
        state, reward = task.step(state, generator.choice(legal), generator)
        rewards += [] if task.is_terminal(state) else [reward]
    return np.array(rewards)


def _semi_pessimistic_value(task: Task) -> float:
    """A little more than wandering for ever earns: untried actions beat aimless ones, and lose to any that pay."""
    good = proxy_of(task).weight * _good_reward(aimless_rewards(task))
    return (good + _OPTIMISM * abs(good)) * _lifetime(task)


def wandering_value(rewards: np.ndarray, task: Task) -> float:
    """`auto`'s least value for an untried action, from the rewards of steps that did not end an episode.

    It beats going round in circles, even where that costs nothing. Where steps earn, it is nearly their whole value.
    """
    good = _good_reward(rewards)
    if good <= 0:
        return good * (1 - _OPTIMISM) * _lifetime(task) + TINY
    usual = float(np.median(rewards))
    return (usual - _OPTIMISM * abs(usual)) * _lifetime(task) + TINY


def _good_reward(rewards: np.ndarray) -> float:
    return float(np.sort(rewards)[int(_GOOD_REWARD_QUANTILE * (len(rewards) - 1))]) if len(rewards) else 0.0


def _lifetime(task: Task) -> float:
    """What a reward of 1 at every step adds up to."""
    discount = proxy_of(task).discount
    return 1 / (1 - discount) if discount < 1 and task.model.objective != "goal_cost" else float(task.horizon)
