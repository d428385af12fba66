"""The value of an untried action. It comes from the run's own first rewards, and falls as the run goes on."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.parameters import GOOD_REWARD_QUANTILE, OPTIMISM
from oomdp_lang.native.kernel import helper

WARM_UP_STEPS = 100
_HOPED_STEPS = 4
_TINY = 1e-30
"""Where steps earn nothing, this still puts an untried action ahead of one that led nowhere."""


class Hope(NamedTuple):
    lifetime: float
    rewards: np.ndarray
    """Those of the first steps that did not end an episode, in ascending order."""
    seen: np.ndarray


def new_hope(lifetime: float) -> Hope:
    return Hope(lifetime, np.zeros(WARM_UP_STEPS), np.zeros(1, np.int64))


@helper
def note_reward(hope: Hope, reward: float) -> None:
    hole = hope.seen[0]
    while hole and hope.rewards[hole - 1] > reward:
        hope.rewards[hole] = hope.rewards[hole - 1]
        hole -= 1
    hope.rewards[hole] = reward
    hope.seen[0] += 1


@helper
def good_reward(hope: Hope) -> float:
    return hope.rewards[int(GOOD_REWARD_QUANTILE * max(0, hope.seen[0] - 1))]


@helper
def untried_value(hope: Hope, level: float) -> float:
    """At level 1 the end is a few cheap steps away. At level 0 an untried action barely beats wandering for ever."""
    good, usual = good_reward(hope), hope.rewards[hope.seen[0] // 2]
    if good > 0:
        return hope.lifetime * (level * (1 + OPTIMISM) * good + (1 - level) * (usual - OPTIMISM * abs(usual)))
    steps = (1 - OPTIMISM) * hope.lifetime
    return good * steps * min(1.0, _HOPED_STEPS / steps) ** level + _TINY
