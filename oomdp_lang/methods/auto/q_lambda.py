"""The steps of `auto` on features: Peng and Williams's Q(λ) (1996), replayed backwards (Lin 1992).

    G_t = r_t + γ (V(s_t+1) + λ (G_t+1 − V(s_t+1))),    Q(s_t, a_t) ← Q(s_t, a_t) + α (G_t − Q(s_t, a_t))

A weight that was never updated holds the prior. Each action is owed tries by the root of its state's visits.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.traces import remember
from oomdp_lang.methods.auto.empirical_model import record_type
from oomdp_lang.methods.auto.ensemble import read_sources
from oomdp_lang.methods.auto.prior import Prior, credit, credited_source, predict
from oomdp_lang.native.intrinsics import random_below, random_unit
from oomdp_lang.native.kernel import helper, method
from oomdp_lang.values.greedy import ANY_LEGAL, best_choice, random_choice
from oomdp_lang.values.linear.store import Linear
from oomdp_lang.values.options import NO_OPTION
from oomdp_lang.values.weights import ILLEGAL, NO_HANDLE, count_visit, shift, value_of, visits_of

STRETCH = 32
"""So many steps are learned together, the last one first. The store must remember one handle more."""
SAMPLES, REWARDS = 2048, 256
"""The lengths of the rings."""

PACE = record_type("floor optimism most_alpha least_alpha epsilon quota aversion", "samples rewards endings")
"""What the last refit set for the steps up to the next, and what they have counted."""


class Samples(NamedTuple):
    """Rings of the latest states in which an action was rarely tried, and of rewards that did not end an episode."""

    z_values: np.ndarray
    q: np.ndarray
    rewards: np.ndarray


class LinearLearner(NamedTuple):
    """The store that the episode loop fills."""

    linear: Linear
    prior: Prior
    z_values: np.ndarray
    samples: Samples
    pace: np.ndarray
    settings: np.ndarray

    @method
    def has_room(self) -> bool:
        return self.linear.has_room()

    @method
    def observe(self, state: np.ndarray) -> int:
        linear, pace = self.linear, self.pace[0]
        handle = linear.observe(state)
        if handle < 0:
            return handle
        read_sources(self.prior.ensemble, linear, handle, state, linear.twins.rank, self.z_values[handle])
        value = max(
            predict(self.prior, self.z_values[handle], linear.recent.offsets[handle]) + pace.optimism, pace.floor
        )
        for number in range(linear.feature_count(handle)):
            for action in range(len(linear.mask)):
                place = linear.place(handle, number, action)
                if not linear.weights.visits[place]:
                    linear.weights.values[place] = value + min(self.prior.advantages[action], 0.0)
        return handle

    @method
    def q_value(self, handle: int, choice: int) -> float:
        return value_of(self.linear, handle, choice)

    @method
    def ground(self, action: int) -> int:
        return action


class LinearSteps(NamedTuple):
    """The method that the episode loop runs."""

    discount: float
    trajectory: np.ndarray
    generator: np.ndarray

    @method
    def begin(self, store: Any, handle: int, episode: int) -> int:
        return _act(store, handle, episode, self.generator)

    @method
    def advance(self, store: Any, step: Step) -> int:
        pace = store.pace[0]
        remember(self.trajectory, step, NO_OPTION)
        count_visit(store.linear, step.handle, step.action)
        if step.next_handle == NO_HANDLE:
            pace.endings += 1
        else:
            store.samples.rewards[np.uint64(pace.rewards % REWARDS)] = step.reward
            pace.rewards += 1
        _learn_backwards(self, store, step)
        return 0 if step.is_last else _act(store, step.next_handle, step.episode, self.generator)


@helper
def _learn_backwards(steps: LinearSteps, learner: LinearLearner, step: Step) -> None:
    """Learns from the latest step, and at the end of a stretch from those before it too."""
    ends_stretch = step.is_last or (step.number + 1) % STRETCH == 0
    store, pace, actions = learner.linear, learner.pace[0], len(learner.linear.mask)
    settings = learner.settings[0]
    future = 0.0 if step.next_handle == NO_HANDLE else best_choice(store, step.next_handle, actions)[0]
    for age in range(min(STRETCH, step.number + 1)):
        visit = steps.trajectory[np.uint64((step.number - age) & (STRETCH - 1))]
        target, tries = visit.reward + steps.discount * future, visits_of(store, visit.handle, visit.action)
        alpha = settings.alpha_tries / (settings.alpha_tries + max(tries - 1, 0.0))
        alpha = min(max(alpha, pace.least_alpha), pace.most_alpha)
        error = target - value_of(store, visit.handle, visit.action)
        shift(store, visit.handle, visit.action, alpha * error, step.episode)
        if not ends_stretch:
            return
        # A detour does not cut the return short. With such cuts, a huge penalty kept the lander from its goal.
        best = best_choice(store, visit.handle, actions)[0]
        future = best + settings.trace_decay * (target - best)
        if random_unit(steps.generator) * tries < settings.fresh_tries:
            _take_sample(learner, visit.handle)


@helper
def _take_sample(learner: LinearLearner, handle: int) -> None:
    store, samples, place = learner.linear, learner.samples, learner.pace[0].samples % SAMPLES
    learner.pace[0].samples += 1
    least = learner.settings[0].least_tries
    for action in range(len(store.mask)):
        samples.q[place, action] = (
            value_of(store, handle, action) if visits_of(store, handle, action) >= least else ILLEGAL
        )
    for member in range(samples.z_values.shape[1]):
        for column in range(samples.z_values.shape[2]):
            samples.z_values[place, member, column] = learner.z_values[handle, member, column]


@helper
def _exploration_share(learner: LinearLearner, action: int) -> float:
    """The share of its exploring that an action keeps: little, where the prior is sure that it is bad."""
    return 1 / (1 + (learner.pace[0].aversion * learner.prior.advantages[action]) ** 2)


@helper
def _act(learner: LinearLearner, handle: int, episode: int, generator: np.ndarray) -> int:
    """An action that is behind its quota of tries, or else the best. Ties go to the less tried."""
    store, pace, actions, visits = learner.linear, learner.pace[0], len(learner.linear.mask), 0.0
    if random_unit(generator) < pace.epsilon:
        chosen = random_choice(store, handle, actions, ANY_LEGAL, generator)
        if not pace.aversion or random_unit(generator) < _exploration_share(learner, chosen):
            return chosen
    for action in range(actions):
        visits += visits_of(store, handle, action)
    quota = pace.quota * math.sqrt(visits) / actions
    best, chosen, fewest, action = ILLEGAL, 0, np.inf, random_below(generator, actions)
    for _ in range(actions):
        action = action + 1 if action + 1 < actions else 0
        value, tries = value_of(store, handle, action), visits_of(store, handle, action)
        if value != ILLEGAL and tries + 1 < quota * _exploration_share(learner, action):
            chosen = action
            break
        if value > best or (value == best and tries < fewest):
            best, chosen, fewest = value, action, tries
    credit(learner.prior, credited_source(learner.prior, learner.z_values[handle], chosen), episode)
    return chosen
