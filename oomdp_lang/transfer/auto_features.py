"""The reviews of `auto` on features, which fit the forecast and slow the pace as the run goes on."""

import numpy as np

from oomdp_lang.learning.option_learning import VISIT
from oomdp_lang.learning.parameters import Parameters, wandering_value
from oomdp_lang.runtime.task import Task
from oomdp_lang.transfer.features_learner import NOW, REWARDS, SAMPLES, STRETCH, FeaturesLearner, FeaturesSteps, Samples
from oomdp_lang.transfer.forecast import KEPT_MEMBERS, Forecast, convert, fit, shortlisted
from oomdp_lang.transfer.panel import MEAN_LOSS, new_ratings
from oomdp_lang.transfer.reviews import Reviews
from oomdp_lang.values.coding import UNSEEN_ROW
from oomdp_lang.values.linear import LinearStore, LinearValues
from oomdp_lang.values.weights import CLOSED

_FIRST_ALPHA, _LEAST_ALPHA, _LAST_ALPHA = 0.7, 0.3, 0.15
_EPSILON, _QUOTA = 0.008, 0.8
_LEAST_NOVELTY = 0.008
_TELLING_ENDINGS, _NUDGE = 20, 0.15
"""The nudge is a small share of the floor, so that all but the worst-rated actions still get their try."""
_BOLDNESS = -0.7
_WARINESS = 4.0
"""An action that is forecast to lose one spread over this much is explored half as often."""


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
        samples = Samples(new_ratings(SAMPLES, members, actions), np.zeros((SAMPLES, actions)), np.zeros(REWARDS))
        ratings, linear = new_ratings(STRETCH + 1, members, actions), store.native
        self.native = FeaturesLearner(linear, forecast, ratings, samples, np.zeros(1, NOW), reviews.countdown)
        self.method = FeaturesSteps(task.discount, np.zeros(STRETCH, VISIT), generator)
        self.native.now["floor"], self.native.now["bonus"] = given.get("q0", 0.0), CLOSED
        self._is_warm, self._has_varied, self._samples, self._endings = "q0" in given, False, 0, 0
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
        """Untried actions draw the learner on. If they run out before it knows its way, it forgets its tries."""
        now, rewards = self.native.now[0], self.native.samples.rewards
        is_stale = now["samples"] - self._samples < _LEAST_NOVELTY * self._reviews.period
        if is_stale and now["endings"] == self._endings and self._is_in_the_dark:
            self.native.linear.weights.visits[:], now["endings"] = 0, 0
        self._samples, self._endings = int(now["samples"]), int(now["endings"])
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
        if convert(learner.forecast, learner.samples.rewards[: now["rewards"]]) or len(rows) < 2 or not self._is_warm:
            return
        spread = fit(learner.forecast, learner.samples.ratings[rows], learner.samples.q[rows])
        if len(learner.forecast.agreement) > KEPT_MEMBERS and self._reviews.can_judge:
            forecast, places = shortlisted(learner.forecast)
            samples = learner.samples._replace(ratings=learner.samples.ratings.take(places, axis=1))
            self.native = learner._replace(forecast=forecast, ratings=learner.ratings.take(places, 1), samples=samples)
            spread = fit(forecast, samples.ratings[rows], samples.q[rows])
        now["wariness"] = _WARINESS / spread.of_actions if spread.of_actions and not self._is_in_the_dark else 0.0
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

    def frozen(self) -> LinearValues:
        """The values if the run ended now. The run can go on as if nobody had asked."""
        values = self._store.frozen()
        values.q[UNSEEN_ROW] = self.untried_value
        return values

    def finish(self) -> LinearStore:
        self.native.linear.weights.values[UNSEEN_ROW] = self.untried_value
        return self._store
