"""`auto` on features: Q-learning that starts each weight from the forecast, and learns its latest steps backwards.

Features generalise and never see a state twice, so it takes smaller steps than on a table, and explores by quotas.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.option_learning import NO_OPTION, VISIT, remember
from oomdp_lang.learning.parameters import Parameters, wandering_value
from oomdp_lang.learning.td import ANY_OPEN
from oomdp_lang.native.intrinsics import random_below, random_unit
from oomdp_lang.native.kernel import helper, method
from oomdp_lang.runtime.task import Task
from oomdp_lang.transfer.forecast import KEPT_MEMBERS, Forecast, backer, credit, fit, foresee, shortlisted
from oomdp_lang.transfer.panel import MEAN_LOSS, ask, new_ratings
from oomdp_lang.transfer.reviews import Reviews
from oomdp_lang.values.coding import UNSEEN_ROW
from oomdp_lang.values.linear import Linear, LinearStore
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
_SAMPLES, _REWARDS = 2048, 256
_FRESH_TRIES, _TRIED = 1.2, 0.5
"""A count of tries is a weighted mean over features, so it need not be whole."""
_PATIENCE = 8.0
"""The tries after which the step size would be halved."""
_FIRST_ALPHA, _LEAST_ALPHA, _LAST_ALPHA = 0.7, 0.3, 0.15
_TRACE_DECAY, _DETOUR_TRIES = 0.86, 0.6
_EPSILON, _QUOTA = 0.008, 0.8
_LEAST_NOVELTY = 0.003
_TELLING_ENDINGS, _NUDGE = 20, 0.15
"""The nudge is a share of the floor, so that an action against the advice still gets its try."""
_BOLDNESS = -0.7

_NOW = np.dtype(
    [(name, "f8") for name in ("floor", "bonus", "most_alpha", "least_alpha", "epsilon", "quota")]
    + [(name, "i8") for name in ("samples", "rewards", "endings")]
)


class _Samples(NamedTuple):
    """Rings of the latest states in which an action was rarely tried, and of rewards that did not end an episode."""

    ratings: np.ndarray
    q: np.ndarray
    rewards: np.ndarray


class _Learner(NamedTuple):
    linear: Linear
    forecast: Forecast
    ratings: np.ndarray
    samples: _Samples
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


class _Steps(NamedTuple):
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
            store.samples.rewards[np.uint64(now.rewards % _REWARDS)] = step.reward
            now.rewards += 1
        ends_stretch = step.is_last or (step.number + 1) % STRETCH == 0
        _learn_backwards(self, store, step, min(STRETCH, step.number + 1) if ends_stretch else 1, ends_stretch)
        return 0 if step.is_last else _act(store, step.next_spot, step.episode, self.generator)


@helper
def _learn_backwards(steps: _Steps, learner: _Learner, step: Step, count: int, takes_samples: bool) -> None:
    store, now, actions = learner.linear, learner.now[0], len(learner.linear.mask)
    future = 0.0 if step.next_spot == NO_SPOT else best_choice(store, step.next_spot, actions)[0]
    for age in range(count):
        visit = steps.trail[np.uint64((step.number - age) & (STRETCH - 1))]
        target, tries = visit.reward + steps.discount * future, visits_of(store, visit.spot, visit.action)
        alpha = min(max(_PATIENCE / (_PATIENCE + max(tries - 1, 0.0)), now.least_alpha), now.most_alpha)
        error = target - value_of(store, visit.spot, visit.action)
        shift(store, visit.spot, visit.action, alpha * error, step.episode)
        if not takes_samples:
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
def _take_sample(learner: _Learner, spot: int) -> None:
    store, samples, place = learner.linear, learner.samples, learner.now[0].samples % _SAMPLES
    learner.now[0].samples += 1
    for action in range(len(store.mask)):
        samples.q[place, action] = value_of(store, spot, action) if visits_of(store, spot, action) >= _TRIED else CLOSED
    for member in range(samples.ratings.shape[1]):
        for column in range(samples.ratings.shape[2]):
            samples.ratings[place, member, column] = learner.ratings[spot, member, column]


@helper
def _act(learner: _Learner, spot: int, episode: int, generator: np.ndarray) -> int:
    """An action that is behind its quota of tries, or else the best. Ties go to the less tried."""
    store, now, actions, visits = learner.linear, learner.now[0], len(learner.linear.mask), 0.0
    if random_unit(generator) < now.epsilon:
        return random_choice(store, spot, actions, ANY_OPEN, generator)
    for action in range(actions):
        visits += visits_of(store, spot, action)
    quota = now.quota * math.sqrt(visits) / actions
    best, chosen, fewest, action = CLOSED, 0, np.inf, random_below(generator, actions)
    for _ in range(actions):
        action = action + 1 if action + 1 < actions else 0
        value, tries = value_of(store, spot, action), visits_of(store, spot, action)
        if value != CLOSED and tries + 1 < quota:
            chosen = action
            break
        if value > best or (value == best and tries < fewest):
            best, chosen, fewest = value, action, tries
    credit(learner.forecast, backer(learner.forecast, learner.ratings[spot], chosen), episode)
    return chosen


class FeaturesAuto:
    """The store that `drive` fills. Making room in it includes a review, when one is due."""

    def __init__(
        self,
        task: Task,
        store: LinearStore,
        forecast: Forecast,
        reviews: Reviews,
        given: Parameters,
        generator: np.ndarray,
    ) -> None:
        self._task, self._store, self._reviews, self._given = task, store, reviews, given
        members, actions = len(forecast.agreement), task.action_count
        samples = _Samples(new_ratings(_SAMPLES, members, actions), np.zeros((_SAMPLES, actions)), np.zeros(_REWARDS))
        ratings, linear = new_ratings(STRETCH + 1, members, actions), store.native
        self.native = _Learner(linear, forecast, ratings, samples, np.zeros(1, _NOW), reviews.countdown)
        self.method = _Steps(task.discount, np.zeros(STRETCH, VISIT), generator)
        self.native.now["floor"], self.native.now["bonus"] = given.get("q0", 0.0), CLOSED
        self._is_warm, self._has_varied, self._samples = "q0" in given, False, 0
        self._set_pace()

    def grow(self) -> None:
        if self._reviews.is_due:
            self._start_again_if_lost()
            self._reviews.plan_next(0)
            self._set_floor()
            self._fit()
            self._only_nudge()
            self._set_pace()
        if not self._store.native.has_room():
            self._store.grow()
            self.native = self.native._replace(linear=self._store.native)

    def _start_again_if_lost(self) -> None:
        """Untried actions draw the learner on. If they run out before anything has happened, it forgets its tries."""
        now, rewards = self.native.now[0], self.native.samples.rewards
        fresh, self._samples = now["samples"] - self._samples, int(now["samples"])
        if fresh < _LEAST_NOVELTY * self._reviews.period and not now["endings"] and not self._has_varied:
            self.native.linear.weights.visits[:] = 0
        self._has_varied |= bool(np.ptp(rewards[: now["rewards"]]) if now["rewards"] else False)

    def _set_floor(self) -> None:
        """The first steps only show what rewards are like. Later ones may show that better are to be had."""
        now, weights = self.native.now[0], self.native.linear.weights
        if "q0" in self._given or self._reviews.steps < STRETCH:
            return
        floor = wandering_value(self.native.samples.rewards[: now["rewards"]], self._task)
        now["floor"] = max(now["floor"], floor) if self._is_warm else floor
        if not self._is_warm:
            weights.values[:], weights.visits[:] = floor, 0
            now["samples"], self._is_warm = 0, True

    def _fit(self) -> None:
        learner, now = self.native, self.native.now[0]
        rows = np.flatnonzero((learner.samples.q[: now["samples"]] > CLOSED).any(axis=1))
        if len(rows) < 2 or not self._is_warm:
            return
        spread = fit(learner.forecast, learner.samples.ratings[rows], learner.samples.q[rows])
        if len(learner.forecast.agreement) > KEPT_MEMBERS and self._reviews.can_judge:
            forecast, places = shortlisted(learner.forecast)
            samples = learner.samples._replace(ratings=learner.samples.ratings.take(places, axis=1))
            self.native = learner._replace(forecast=forecast, ratings=learner.ratings.take(places, 1), samples=samples)
            spread = fit(forecast, samples.ratings[rows], samples.q[rows])
        if now["endings"] and not self._is_in_the_dark and "q0" not in self._given:
            now["bonus"] = _BOLDNESS * spread.of_states

    @property
    def _is_in_the_dark(self) -> bool:
        return not self._has_varied and self.native.now[0]["endings"] < _TELLING_ENDINGS

    def _only_nudge(self) -> None:
        """While all steps earn alike and few episodes have ended, a fit would only echo the sources."""
        now, weights = self.native.now[0], self.native.forecast.action_weights
        if len(weights) and self._is_in_the_dark:
            weights[:] = 0.0
            weights[MEAN_LOSS] = _NUDGE * abs(now["floor"])

    def _set_pace(self) -> None:
        now, left, given = self.native.now, self._reviews.share_left, self._given
        now["most_alpha"] = given.get("alpha", _FIRST_ALPHA)
        now["least_alpha"] = given.get("alpha", left * _LEAST_ALPHA + (1 - left) * _LAST_ALPHA)
        now["epsilon"], now["quota"] = left * given.get("epsilon", _EPSILON), left * _QUOTA

    @property
    def untried_value(self) -> float:
        return float(self.native.now[0]["floor"])

    def finish(self) -> LinearStore:
        self.native.linear.weights.values[UNSEEN_ROW] = self.untried_value
        return self._store
