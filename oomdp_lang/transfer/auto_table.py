"""The reviews of `auto` on a table, which fit the forecast and set how much to explore.

Every amount is a multiple of a measured spread, so the scale of the rewards does not matter.
"""

import math
from copy import deepcopy

import numpy as np

from oomdp_lang.learning.option_learning import trail_length
from oomdp_lang.learning.parameters import TINY, Parameters, wandering_value
from oomdp_lang.learning.replay import lengthened, new_replay, size_in_bytes, take_stock, with_room
from oomdp_lang.runtime.task import Task
from oomdp_lang.transfer.forecast import KEPT_MEMBERS, Forecast, Spread, convert, fit, shortlisted
from oomdp_lang.transfer.panel import new_ratings
from oomdp_lang.transfer.reviews import Reviews
from oomdp_lang.transfer.table_learner import URGES, TableLearner, TableSteps, rethink, settle
from oomdp_lang.values.renaming import NO_ACTION
from oomdp_lang.values.table import TableStore
from oomdp_lang.values.table_values import TableValues
from oomdp_lang.values.weights import CLOSED, NO_SPOT, check_table_size

_SAMPLED_ROWS = 1500
_BOLDNESS = -0.8, 0.5, 3.0
"""The bonus, in spreads, is the first plus the second times the log of the steps to a first try, up to the third."""
_LAST_BOLDNESS = -0.7
_MEMORY = 0.6
"""What the steps and first tries before a review count at the next."""
_STATE_SHARE = 0.8
"""Much of a state's error is common to its actions and its neighbours, so only this share counts in a spread."""
_CURIOSITY, _FIRST_CURIOSITY = 0.55, 0.14
"""The lead of an untried action, in the actions' spread: for each log of its state's visits, and at first."""
_RETRIES = 0.8
"""The lead of a noisy action, in standard errors."""
_DOUBT = 0.3
"""The tries that an unseen outcome counts as, for an action that always surprises."""
_BOLD_UNTIL, _CURIOUS_UNTIL, _RETRYING_UNTIL = 0.6, 0.8, 0.55
"""Each fades over this last share of the run."""
_VISITS_A_TRY = 60
"""Whatever the forecast, an action gets its nth try after n³ times so many visits to its state; sooner in doubt."""
_TOLERANCE = 0.02
_FORECAST_SHARE = 0.6
"""The forecast's own share of the actions' unexplained variance. The rest is noise in the learned values."""
_CAUTION = 1.5
"""The standard errors that the final policy takes off each value."""
_ROUNDS, _LAST_ROUNDS = 3, 60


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
        self.native = TableLearner(
            table,
            new_replay(table.weights.values, task.action_count, task.discount, given.get("alpha", 1.0)),
            forecast,
            new_ratings(len(table.weights.values), len(forecast.agreement), task.action_count),
            np.zeros(1, URGES),
            reviews.countdown,
            generator,
        )
        self.method = TableSteps(np.zeros(trail_length(task.horizon), np.int32))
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
        self._recent = _MEMORY * self._recent + (self._reviews.period, first_tries - self._first_tries)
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
        goes_on = replay.outcomes["next_row"][replay.pairs["outcome"][rows][is_tried]] != NO_SPOT
        rewards = replay.pairs["reward"][rows][is_tried][goes_on]
        # A gain may be out of reach, and hoping for one would have every action tried, whatever the sources say.
        replay.now["floor"] = min(TINY, wandering_value(rewards, self._task))
        if convert(forecast, rewards):
            self._spread = Spread()
        else:
            self._spread = fit(forecast, self.native.ratings[rows], np.where(is_tried, replay.values[rows], CLOSED))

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
        rethink(self.native, min(rounds * row_cost, 2 * row_cost + 20 * self._reviews.steps + 10**7))

    @property
    def untried_value(self) -> float:
        now, forecasts = self.native.replay.now[0], self.native.replay.rows["forecast"][: max(1, self._store.row_count)]
        return float(max(forecasts.mean() + now["bonus"], now["floor"]))

    def frozen(self) -> TableValues:
        """The values if the run ended now. The run can go on as if nobody had asked."""
        return deepcopy(self, {id(self._task): self._task}).finish().frozen()

    def finish(self) -> TableStore:
        """Drops every hope, so that the policy keeps to what it has tried and measured well."""
        self._fit()
        replay, used = self.native.replay, self._store.row_count
        now, lowest = replay.now, replay.rows["value"][:used].min(initial=0.0)
        now["floor"] = min(now["floor"][0], lowest) if now["floor"] > CLOSED else lowest
        now["bonus"], now["caution"], now["tolerance"] = CLOSED, _CAUTION, now["tolerance"] / 10
        take_stock(replay, 0.0)
        self._rethink(_LAST_ROUNDS)
        settle(self.native, self._spread.of_actions)
        return self._store
