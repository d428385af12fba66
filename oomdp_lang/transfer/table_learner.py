"""The steps of `auto` on a table: it replays what it has seen, and tries the actions that still look promising."""

import math
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.replay import (
    Replay,
    enqueue,
    hurry,
    is_round,
    measure_error,
    open_row,
    record,
    relearn,
    work_off,
)
from oomdp_lang.learning.td import ANY_OPEN
from oomdp_lang.native.intrinsics import random_below, random_unit
from oomdp_lang.native.kernel import helper, kernel, method
from oomdp_lang.transfer.forecast import Forecast, backer, credit, foresee
from oomdp_lang.transfer.panel import ask
from oomdp_lang.values.renaming import NO_ACTION
from oomdp_lang.values.table import Table
from oomdp_lang.values.weights import CLOSED, best_choice, random_choice, shift, value_of

_OWED_TO_DOUBT = 20

URGES = np.dtype([(name, "f8") for name in ("first_curiosity", "curiosity", "retries", "owed", "epsilon", "variance")])


class TableLearner(NamedTuple):
    """All that grows with the table or changes at a review is part of the store."""

    table: Table
    replay: Replay
    forecast: Forecast
    ratings: np.ndarray
    urges: np.ndarray
    countdown: np.ndarray
    generator: np.ndarray

    @method
    def has_room(self) -> bool:
        has_room = self.table.has_room() & (self.replay.numbering.size[0] < len(self.replay.outcomes))
        return has_room & (self.countdown[0] > 0)

    @method
    def observe(self, state: np.ndarray) -> int:
        row = self.table.observe(state)
        if row == self.replay.now[0].rows:
            open_row(self.replay, row)
            ask(self.forecast.panel, self.table, state, self.table.keyer.order, self.ratings[row])
            _foresee_row(self, row)
            relearn(self.replay, row)
        return row

    @method
    def worth(self, spot: int, choice: int) -> float:
        return value_of(self.table, spot, choice)

    @method
    def ground(self, action: int) -> int:
        return self.table.ground(action)


class TableSteps(NamedTuple):
    trail: np.ndarray

    @method
    def begin(self, store: Any, spot: int, episode: int) -> int:
        return _act(store, spot, episode)

    @method
    def advance(self, store: Any, step: Step) -> int:
        replay, last = store.replay, len(self.trail) - 1
        store.countdown[0] -= 1
        self.trail[np.uint64(step.number & last)] = step.spot
        # It moves no value, but counts towards the state's update frequency.
        shift(store.table, step.spot, step.action, 0.0, step.episode)
        if record(replay, step.spot, step.action, step.reward, step.next_spot):
            relearn(replay, step.spot)
        work_off(replay)
        if not step.is_last:
            return _act(store, step.next_spot, step.episode)
        if replay.now[0].head < replay.now[0].tail:
            for age in range(min(step.number, last) + 1):
                hurry(replay, self.trail[np.uint64((step.number - age) & last)])
        return 0


@helper
def _foresee_row(learner: TableLearner, row: int) -> None:
    replay = learner.replay
    replay.rows[row].forecast = foresee(learner.forecast, learner.ratings[row], replay.values[row])
    for action in range(replay.pairs.shape[1]):
        replay.pairs[row, action].advantage = learner.forecast.advantages[action]
        if replay.pairs[row, action].tries:
            measure_error(replay, row, action)


@kernel
def rethink(learner: TableLearner, work: int) -> None:
    now = learner.replay.now[0]
    for row in range(now.rows - 1, -1, -1):
        _foresee_row(learner, row)
        enqueue(learner.replay, row)
    saved, now.work = now.work, work
    work_off(learner.replay)
    now.work = saved


@helper
def _act(learner: TableLearner, row: int, episode: int) -> int:
    own, epsilon = learner.replay.rows[np.uint64(row)], learner.urges[0].epsilon
    if epsilon and random_unit(learner.generator) < epsilon:
        return random_choice(learner.table, row, learner.replay.pairs.shape[1], ANY_OPEN, learner.generator)
    hurry(learner.replay, row)
    if own.choice == NO_ACTION or is_round(own.visits):
        own.choice = _most_promising(learner, row)
        own.backer = backer(learner.forecast, learner.ratings[row], own.choice)
    credit(learner.forecast, own.backer, episode)
    return own.choice


@helper
def _drawn_to_forecast(learner: TableLearner, row: int, action: int) -> tuple[float, float]:
    """A noisy action's value, weighed against its forecast, and the forecast's weight."""
    replay, pair = learner.replay, learner.replay.pairs[row, action]
    pull = pair.error**2 / (pair.error**2 + learner.urges[0].variance)
    value, forecast = replay.values[row, action], replay.rows[row].value + pair.advantage
    return value + pull * (forecast - value), pull


@helper
def _most_promising(learner: TableLearner, row: int) -> int:
    """An untried action is compared with the best tried one. A noisy one is drawn to its forecast, and retried."""
    own, urges, values, pairs = (
        learner.replay.rows[row],
        learner.urges[0],
        learner.replay.values[row],
        learner.replay.pairs[row],
    )
    familiarity, best, chosen = math.log(own.visits + 1), CLOSED, 0
    action = random_below(learner.generator, len(pairs))  # A random start breaks ties.
    for _ in range(len(pairs)):
        action = action + 1 if action + 1 < len(pairs) else 0
        pair, promise = pairs[action], values[action]
        if promise == CLOSED:
            continue
        doubt = learner.replay.actions[action].doubt
        if (pair.tries + 1.0) ** 3 < own.visits * urges.owed * (1 + _OWED_TO_DOUBT * doubt):
            return action
        if not pair.tries and own.best_tried != NO_ACTION:
            beside = values[own.best_tried] + pair.advantage - pairs[own.best_tried].advantage
            promise = max(promise, beside + urges.first_curiosity + urges.curiosity * familiarity)
        elif pair.error:
            promise, pull = _drawn_to_forecast(learner, row, action)
            promise += urges.retries * pair.error * math.sqrt(familiarity * (1 - pull))
        if promise > best or (promise == best and pair.tries < pairs[chosen].tries):
            best, chosen = promise, action
    return chosen


@kernel
def settle(learner: TableLearner, spread: float) -> None:
    """Later tasks learn from the values of untried actions too, so those go a spread below the best, in order."""
    replay = learner.replay
    for row in range(replay.now[0].rows):
        values, pairs = replay.values[row], replay.pairs[row]
        for action in range(len(pairs)):
            if pairs[action].error:
                values[action] = _drawn_to_forecast(learner, row, action)[0]
        best, best_action, _ = best_choice(learner.table, row, len(pairs))
        for action in range(len(pairs)):
            if not pairs[action].tries and values[action] != CLOSED:
                behind = min(pairs[action].advantage - pairs[best_action].advantage, 0.0) - spread
                values[action] = max(values[action], np.nextafter(best + behind, CLOSED))
