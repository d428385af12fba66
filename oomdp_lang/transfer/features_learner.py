"""The steps of `auto` on features: Q-learning that starts each weight from the forecast, and learns backwards.

Features generalise and never see a state twice, so it takes smaller steps than on a table, and explores by quotas.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.option_learning import NO_OPTION, remember
from oomdp_lang.learning.td import ANY_OPEN
from oomdp_lang.native.intrinsics import random_below, random_unit
from oomdp_lang.native.kernel import helper, method
from oomdp_lang.transfer.forecast import Forecast, backer, credit, foresee
from oomdp_lang.transfer.panel import ask
from oomdp_lang.values.linear import Linear
from oomdp_lang.values.weights import (
    CLOSED,
    NO_SPOT,
    best_choice,
    count_visit,
    random_choice,
    shift,
    value_of,
    visits_of,
)

STRETCH = 32
"""So many steps are learned together, the last one first. The store must remember one spot more."""
SAMPLES, REWARDS = 2048, 256
_FRESH_TRIES, _TRIED = 1.2, 0.5
"""A count of tries is a weighted mean over features, so it need not be whole."""
_PATIENCE = 8.0
"""The tries after which the step size would be halved."""
_TRACE_DECAY, _DETOUR_TRIES = 0.86, 0.6

NOW = np.dtype(
    [(name, "f8") for name in ("floor", "bonus", "most_alpha", "least_alpha", "epsilon", "quota", "wariness")]
    + [(name, "i8") for name in ("samples", "rewards", "endings")]
)


class Samples(NamedTuple):
    """Rings of the latest states in which an action was rarely tried, and of rewards that did not end an episode."""

    ratings: np.ndarray
    q: np.ndarray
    rewards: np.ndarray


class FeaturesLearner(NamedTuple):
    linear: Linear
    forecast: Forecast
    ratings: np.ndarray
    samples: Samples
    now: np.ndarray
    countdown: np.ndarray

    @method
    def has_room(self) -> bool:
        return self.linear.has_room() & (self.countdown[0] > 0)

    @method
    def observe(self, state: np.ndarray) -> int:
        linear, now = self.linear, self.now[0]
        spot = linear.observe(state)
        if spot < 0:
            return spot
        ask(self.forecast.panel, linear, state, linear.twins.rank, self.ratings[spot])
        value = max(foresee(self.forecast, self.ratings[spot], linear.spots.offsets[spot]) + now.bonus, now.floor)
        for number in range(linear.feature_count(spot)):
            for action in range(len(linear.mask)):
                place = np.uint64(linear.feature(spot, number)[0]), np.uint64(linear.column(spot, number, action))
                if not linear.weights.visits[place]:
                    linear.weights.values[place] = value + min(self.forecast.advantages[action], 0.0)
        return spot

    @method
    def worth(self, spot: int, choice: int) -> float:
        return value_of(self.linear, spot, choice)

    @method
    def ground(self, action: int) -> int:
        return action


class FeaturesSteps(NamedTuple):
    discount: float
    trail: np.ndarray
    generator: np.ndarray

    @method
    def begin(self, store: Any, spot: int, episode: int) -> int:
        return _act(store, spot, episode, self.generator)

    @method
    def advance(self, store: Any, step: Step) -> int:
        now = store.now[0]
        store.countdown[0] -= 1
        remember(self.trail, step, NO_OPTION)
        count_visit(store.linear, step.spot, step.action)
        if step.next_spot == NO_SPOT:
            now.endings += 1
        else:
            store.samples.rewards[np.uint64(now.rewards % REWARDS)] = step.reward
            now.rewards += 1
        _learn_backwards(self, store, step)
        return 0 if step.is_last else _act(store, step.next_spot, step.episode, self.generator)


@helper
def _learn_backwards(steps: FeaturesSteps, learner: FeaturesLearner, step: Step) -> None:
    """Learns from the latest step, and at the end of a stretch from those before it too."""
    ends_stretch = step.is_last or (step.number + 1) % STRETCH == 0
    store, now, actions = learner.linear, learner.now[0], len(learner.linear.mask)
    future = 0.0 if step.next_spot == NO_SPOT else best_choice(store, step.next_spot, actions)[0]
    for age in range(min(STRETCH, step.number + 1)):
        visit = steps.trail[np.uint64((step.number - age) & (STRETCH - 1))]
        target, tries = visit.reward + steps.discount * future, visits_of(store, visit.spot, visit.action)
        alpha = min(max(_PATIENCE / (_PATIENCE + max(tries - 1, 0.0)), now.least_alpha), now.most_alpha)
        error = target - value_of(store, visit.spot, visit.action)
        shift(store, visit.spot, visit.action, alpha * error, step.episode)
        if not ends_stretch:
            return
        best, best_action, _ = best_choice(store, visit.spot, actions)
        decay = _TRACE_DECAY
        if best_action != visit.action and target < best:
            # A detour from a well-tried action says little about the steps before it.
            decay *= _DETOUR_TRIES / (_DETOUR_TRIES + visits_of(store, visit.spot, best_action))
        future = best + decay * (target - best)
        if random_unit(steps.generator) * tries < _FRESH_TRIES:
            _take_sample(learner, visit.spot)


@helper
def _take_sample(learner: FeaturesLearner, spot: int) -> None:
    store, samples, place = learner.linear, learner.samples, learner.now[0].samples % SAMPLES
    learner.now[0].samples += 1
    for action in range(len(store.mask)):
        samples.q[place, action] = value_of(store, spot, action) if visits_of(store, spot, action) >= _TRIED else CLOSED
    for member in range(samples.ratings.shape[1]):
        for column in range(samples.ratings.shape[2]):
            samples.ratings[place, member, column] = learner.ratings[spot, member, column]


@helper
def _appeal(learner: FeaturesLearner, action: int) -> float:
    """The share of its exploring that an action keeps: little, where the forecast is sure that it is bad."""
    return 1 / (1 + (learner.now[0].wariness * learner.forecast.advantages[action]) ** 2)


@helper
def _act(learner: FeaturesLearner, spot: int, episode: int, generator: np.ndarray) -> int:
    """An action that is behind its quota of tries, or else the best. Ties go to the less tried."""
    store, now, actions, visits = learner.linear, learner.now[0], len(learner.linear.mask), 0.0
    if random_unit(generator) < now.epsilon:
        chosen = random_choice(store, spot, actions, ANY_OPEN, generator)
        if not now.wariness or random_unit(generator) < _appeal(learner, chosen):
            return chosen
    for action in range(actions):
        visits += visits_of(store, spot, action)
    quota = now.quota * math.sqrt(visits) / actions
    best, chosen, fewest, action = CLOSED, 0, np.inf, random_below(generator, actions)
    for _ in range(actions):
        action = action + 1 if action + 1 < actions else 0
        value, tries = value_of(store, spot, action), visits_of(store, spot, action)
        if value != CLOSED and tries + 1 < quota * _appeal(learner, action):
            chosen = action
            break
        if value > best or (value == best and tries < fewest):
            best, chosen, fewest = value, action, tries
    credit(learner.forecast, backer(learner.forecast, learner.ratings[spot], chosen), episode)
    return chosen
