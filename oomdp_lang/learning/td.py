"""What the temporal-difference rules share, over any store: the update, and ε-greedy exploration.

    Q(s, a) ← Q(s, a) + α [target − Q(s, a)]
    ε(s) = max(0.01, ε · decay^EUF(s))

EUF is MacGlashan's episodic update frequency: over a state's choices, the episodes that updated each.
"""

import math
from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.parameters import LEAST_EPSILON, Parameters
from oomdp_lang.native.intrinsics import random_unit
from oomdp_lang.native.kernel import helper
from oomdp_lang.values.greedy import ANY_LEGAL, best_choice, random_choice
from oomdp_lang.values.weights import Store, frequency_of, shift, value_of


class Rule(NamedTuple):
    """The constants of the update and of exploration."""

    generator: np.ndarray
    choices: int
    """The actions and options to choose among."""
    discount: float
    alpha: float
    epsilon: float
    epsilon_decay: float
    least_epsilon: float
    settled: float
    """The update frequency from which epsilon is at its least."""


def new_rule(parameters: Parameters, discount: float, choices: int, generator: np.ndarray) -> Rule:
    """A decay of 1 keeps ε constant, even below 0.01."""
    epsilon, decay = parameters["epsilon"], parameters["epsilon_decay"]
    least = epsilon if decay == 1 else min(epsilon, LEAST_EPSILON)
    settled = 0.0 if least == epsilon else math.log(least / epsilon) / math.log(decay) if decay else 1e-9
    return Rule(generator, choices, discount, parameters["alpha"], epsilon, decay, least, settled)


@helper
def explores(rule: Rule, store: Store, handle: int) -> bool:
    """True with probability max(least, ε · decay^frequency)."""
    point = random_unit(rule.generator)
    if point < rule.least_epsilon:
        return True
    frequency = frequency_of(store, handle)
    return frequency < rule.settled and point < rule.epsilon and point < rule.epsilon * rule.epsilon_decay**frequency


@helper
def pick(rule: Rule, store: Store, handle: int, best: tuple[float, int, bool], is_random: bool) -> int:
    """Any legal choice, or else a best one."""
    if is_random | best[2]:
        return random_choice(store, handle, rule.choices, ANY_LEGAL if is_random else best[0], rule.generator)
    return best[1]


@helper
def epsilon_greedy(rule: Rule, store: Store, handle: int) -> int:
    """A random legal choice with probability ε(s), and else a greedy one."""
    return pick(rule, store, handle, best_choice(store, handle, rule.choices), explores(rule, store, handle))


@helper
def update(rule: Rule, store: Store, handle: int, choice: int, target: float, episode: int) -> None:
    """Q ← Q + α (target − Q)."""
    shift(store, handle, choice, rule.alpha * (target - value_of(store, handle, choice)), episode)
