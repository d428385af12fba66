"""`auto` on a table: it replays its own steps, and tries the actions that its forecast leaves room for.

The native learner stops now and then for a review, which fits the forecast and sets how much to explore. Every amount
is a multiple of a measured spread, so the scale of the rewards does not matter.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.option_learning import trail_length
from oomdp_lang.learning.parameters import TINY, Parameters, wandering_value
from oomdp_lang.learning.replay import (
    Replay,
    enqueue,
    hurry,
    is_round,
    lengthened,
    measure_error,
    new_replay,
    open_row,
    record,
    relearn,
    size_in_bytes,
    take_stock,
    with_room,
    work_off,
)
from oomdp_lang.learning.td import ANY_OPEN
from oomdp_lang.native.intrinsics import random_below, random_unit
from oomdp_lang.native.kernel import helper, kernel, method
from oomdp_lang.runtime.task import Task
from oomdp_lang.transfer.forecast import (
    KEPT_MEMBERS,
    NOBODY,
    Forecast,
    Spread,
    backer,
    credit,
    fit,
    foresee,
    shortlisted,
)
from oomdp_lang.transfer.panel import ask, new_ratings
from oomdp_lang.transfer.reviews import Reviews
from oomdp_lang.values.renaming import NO_ACTION
from oomdp_lang.values.table import Table, TableStore
from oomdp_lang.values.weights import CLOSED, NO_SPOT, best_choice, check_table_size, random_choice, shift, value_of

_SAMPLED_ROWS = 1500
_BOLDNESS = -0.8, 0.5, 3.0
"""The bonus, in spreads, is the first plus the second times the log of the steps to a first try, up to the third."""
_LAST_BOLDNESS = -0.7
_STATE_SHARE = 0.8
"""Much of a state's error is common to its actions and its neighbours, so only this share counts in a spread."""
_CURIOSITY, _FIRST_CURIOSITY, _RETRIES, _DOUBT = 0.55, 0.14, 0.8, 0.3
_BOLD_UNTIL, _CURIOUS_UNTIL, _RETRYING_UNTIL = 0.6, 0.8, 0.55
"""Each fades over this last share of the run."""
_VISITS_A_TRY, _OWED_TO_DOUBT = 60, 20
"""Whatever the forecast, an action gets its nth try after n³ times so many visits to its state; sooner in doubt."""
_TOLERANCE = 0.02
_FORECAST_SHARE = 0.6
"""The forecast's own share of the actions' unexplained variance. The rest is noise in the learned values."""
_CAUTION = 1.5
"""The standard errors that the final policy takes off each value."""
_ROUNDS, _LAST_ROUNDS = 3, 60

_URGES = np.dtype([(name, "f8") for name in ("first_curiosity", "curiosity", "retries", "owed", "epsilon", "variance")])


class _Learner(NamedTuple):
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


class _Steps(NamedTuple):
    trail: np.ndarray

    @method
    def begin(self, store: Any, spot: int, episode: int) -> int:
        return _act(store, spot, episode)

    @method
    def advance(self, store: Any, step: Step) -> int:
        replay, last = store.replay, len(self.trail) - 1
        store.countdown[0] -= 1
        self.trail[np.uint64(step.number & last)] = step.spot
        shift(
            store.table, step.spot, step.action, 0.0, step.episode
        )  # This counts towards the state's update frequency.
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
def _foresee_row(learner: _Learner, row: int) -> None:
    replay = learner.replay
    replay.rows[row].forecast = foresee(learner.forecast, learner.ratings[row], replay.values[row])
    for action in range(replay.pairs.shape[1]):
        replay.pairs[row, action].advantage = learner.forecast.advantages[action]
        if replay.pairs[row, action].tries:
            measure_error(replay, row, action)


@kernel
def _rethink(learner: _Learner, work: int) -> None:
    now = learner.replay.now[0]
    for row in range(now.rows - 1, -1, -1):
        _foresee_row(learner, row)
        enqueue(learner.replay, row)
    saved, now.work = now.work, work
    work_off(learner.replay)
    now.work = saved


@helper
def _act(learner: _Learner, row: int, episode: int) -> int:
    own, epsilon = learner.replay.rows[np.uint64(row)], learner.urges[0].epsilon
    if epsilon and random_unit(learner.generator) < epsilon:
        return random_choice(learner.table, row, learner.replay.pairs.shape[1], ANY_OPEN, learner.generator)
    hurry(learner.replay, row)
    if own.choice == NO_ACTION or is_round(own.visits):
        own.choice = _most_promising(learner, row)
        own.backer = backer(learner.forecast, learner.ratings[row], own.choice) if learner.ratings.shape[1] else NOBODY
    credit(learner.forecast, own.backer, episode)
    return own.choice


@helper
def _drawn_to_forecast(learner: _Learner, row: int, action: int) -> tuple[float, float]:
    """A noisy action's value, weighed against its forecast, and the forecast's weight."""
    replay, pair = learner.replay, learner.replay.pairs[row, action]
    pull = pair.error**2 / (pair.error**2 + learner.urges[0].variance)
    return replay.values[row, action] + pull * (
        replay.rows[row].value + pair.advantage - replay.values[row, action]
    ), pull


@helper
def _most_promising(learner: _Learner, row: int) -> int:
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
        if (pair.tries + 1.0) ** 3 < own.visits * urges.owed * (
            1 + _OWED_TO_DOUBT * learner.replay.actions[action].doubt
        ):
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
def _settle(learner: _Learner, spread: float) -> None:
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


class TableAuto:
    """The store that `drive` fills. Making room in it includes a review, when one is due."""

    def __init__(
        self,
        task: Task,
        store: TableStore,
        forecast: Forecast,
        reviews: Reviews,
        given: Parameters,
        generator: np.ndarray,
    ) -> None:
        self._task, self._store, self._reviews, self._given = task, store, reviews, given
        table, self._spread = store.native, Spread()
        self._recent, self._first_tries = np.zeros(2), 0
        self.native = _Learner(
            table,
            new_replay(table.weights.values, task.action_count, task.discount, given.get("alpha", 1.0)),
            forecast,
            new_ratings(len(table.weights.values), len(forecast.agreement), task.action_count),
            np.zeros(1, _URGES),
            reviews.countdown,
            generator,
        )
        self.method = _Steps(np.zeros(trail_length(task.horizon), np.int32))
        self._set_urges(0.0)

    def grow(self) -> None:
        if self._reviews.is_due:
            self._review()
        learner = self.native
        if self._store.row_count == len(learner.ratings):
            self._store.grow()
            table = self._store.native
            learner = learner._replace(table=table, ratings=lengthened(learner.ratings, 2 * self._store.row_count))
        learner = self.native = learner._replace(replay=with_room(learner.replay, learner.table.weights.values))
        size = size_in_bytes(learner.replay) + learner.ratings.nbytes + learner.table.weights.values.nbytes
        check_table_size(size, self._store.row_count, self._task.action_count + learner.ratings.shape[1])

    def _review(self) -> None:
        first_tries = int(self.native.replay.now[0]["first_tries"])
        self._recent = 0.6 * self._recent + (self._reviews.period, first_tries - self._first_tries)
        self._first_tries = first_tries
        self._reviews.plan_next(self._store.row_count)
        self._fit()
        if len(self.native.forecast.agreement) > KEPT_MEMBERS and self._reviews.can_judge:
            forecast, places = shortlisted(self.native.forecast)
            self.native = self.native._replace(forecast=forecast, ratings=self.native.ratings.take(places, axis=1))
            self._fit()
        first, growth, most = _BOLDNESS
        self._set_urges(min(most, first + growth * math.log(self._recent[0] / max(1.0, self._recent[1]))))
        self._rethink(_ROUNDS)

    def _fit(self) -> None:
        replay, forecast = self.native.replay, self.native.forecast
        rows = np.arange(0, self._store.row_count, 1 + self._store.row_count // _SAMPLED_ROWS)
        rows = rows[replay.rows["best_tried"][rows] != NO_ACTION]
        if not len(rows):
            return
        is_tried = replay.pairs["tries"][rows] > 0
        self._spread = fit(
            forecast, self.native.ratings[rows], np.where(is_tried, replay.values[rows, : is_tried.shape[1]], CLOSED)
        )
        goes_on = replay.outcomes["next_row"][replay.pairs["outcome"][rows][is_tried]] != NO_SPOT
        # A gain may be out of reach, and hoping for one would have every action tried, whatever the sources say.
        replay.now["floor"] = min(TINY, wandering_value(replay.pairs["reward"][rows][is_tried][goes_on], self._task))

    def _set_urges(self, boldness: float) -> None:
        learner, left, (of_states, of_actions) = self.native, self._reviews.share_left, self._spread
        now, urges, early = learner.replay.now, learner.urges, min(1.0, left / _BOLD_UNTIL)
        now["bonus"] = (early * boldness + (1 - early) * _LAST_BOLDNESS) * math.hypot(
            _STATE_SHARE * of_states, of_actions
        )
        now["tolerance"] = _TOLERANCE * max(of_actions, of_states / 10)
        if "q0" in self._given:
            learner.forecast.state_weights[:], now["bonus"], now["floor"] = 0.0, self._given["q0"], CLOSED
        take_stock(learner.replay, _DOUBT * early)
        urges["first_curiosity"] = _FIRST_CURIOSITY * of_actions
        urges["curiosity"] = _CURIOSITY * of_actions * min(1.0, left / _CURIOUS_UNTIL)
        urges["retries"] = _RETRIES * min(1.0, left / _RETRYING_UNTIL)
        urges["owed"], urges["epsilon"] = left / _VISITS_A_TRY, left * self._given.get("epsilon", 0.0)
        urges["variance"] = _FORECAST_SHARE * of_actions**2 if learner.ratings.shape[1] else np.inf

    def _rethink(self, rounds: int) -> None:
        row_cost = self._task.action_count * self._store.row_count + 2 * int(self.native.replay.numbering.size[0])
        _rethink(self.native, min(rounds * row_cost, 20 * self._reviews.steps + 10**7))

    @property
    def untried_value(self) -> float:
        now, forecasts = self.native.replay.now[0], self.native.replay.rows["forecast"][: max(1, self._store.row_count)]
        return float(max(forecasts.mean() + now["bonus"], now["floor"]))

    def finish(self) -> TableStore:
        """Drops every hope, so that the policy keeps to what it has tried and measured well."""
        self._fit()
        replay, used = self.native.replay, self._store.row_count
        now, lowest = replay.now, replay.rows["value"][:used].min(initial=0.0)
        now["floor"] = min(now["floor"][0], lowest) if now["floor"] > CLOSED else lowest
        now["bonus"], now["caution"], now["tolerance"] = CLOSED, _CAUTION, now["tolerance"] / 10
        take_stock(replay, 0.0)
        self._rethink(_LAST_ROUNDS)
        _settle(self.native, self._spread.of_actions)
        return self._store
