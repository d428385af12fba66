"""Exploration and the temporal-difference rules, over any store."""

import math
from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.parameters import LEAST_EPSILON, Parameters
from oomdp_lang.native.intrinsics import random_unit
from oomdp_lang.native.kernel import helper
from oomdp_lang.values.weights import Store, best_choice, frequency_of, random_choice, shift, value_of

ANY_OPEN = -np.finfo(np.float64).max


class Rule(NamedTuple):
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
    epsilon, decay = parameters["epsilon"], parameters["epsilon_decay"]
    least = epsilon if decay == 1 else min(epsilon, LEAST_EPSILON)
    settled = 0.0 if least == epsilon else math.log(least / epsilon) / math.log(decay) if decay else 1e-9
    return Rule(generator, choices, discount, parameters["alpha"], epsilon, decay, least, settled)


@helper
def explores(rule: Rule, store: Store, spot: int) -> bool:
    """True with probability max(least, ε · decay^frequency)."""
    point = random_unit(rule.generator)
    if point < rule.least_epsilon:
        return True
    frequency = frequency_of(store, spot)
    return frequency < rule.settled and point < rule.epsilon and point < rule.epsilon * rule.epsilon_decay**frequency


@helper
def pick(rule: Rule, store: Store, spot: int, best: tuple[float, int, bool], is_random: bool) -> int:
    """Any open choice, or else a best one."""
    if is_random | best[2]:
        return random_choice(store, spot, rule.choices, ANY_OPEN if is_random else best[0], rule.generator)
    return best[1]


@helper
def epsilon_greedy(rule: Rule, store: Store, spot: int) -> int:
    return pick(rule, store, spot, best_choice(store, spot, rule.choices), explores(rule, store, spot))


@helper
def update(rule: Rule, store: Store, spot: int, choice: int, target: float, episode: int) -> None:
    """Q ← Q + α (target − Q)."""
    shift(store, spot, choice, rule.alpha * (target - value_of(store, spot, choice)), episode)
