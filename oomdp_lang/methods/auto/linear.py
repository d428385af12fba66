"""`auto` on features: the refits of the prior, and the schedules of the step size and of exploration.

    untried weight = max(V₀(s) + linear_optimism · σ_V, floor) + A₀(s, a)

The steps are Q(λ), in q_lambda.py. Features never see a state twice, so there is no empirical model.
"""

import numpy as np

from oomdp_lang.learning.objectives import proxy_of
from oomdp_lang.learning.parameters import TINY, Parameters, wandering_value
from oomdp_lang.learning.traces import VISIT
from oomdp_lang.methods.auto.ensemble import MEAN_LOSS, new_z_values
from oomdp_lang.methods.auto.prior import Prior
from oomdp_lang.methods.auto.q_lambda import PACE, REWARDS, SAMPLES, STRETCH, LinearLearner, LinearSteps, Samples
from oomdp_lang.methods.auto.regression import (
    Fit,
    fit,
    needs_shortlist,
    shortlisted,
    thinned,
    trust_order,
    typical_size,
)
from oomdp_lang.methods.auto.schedule import Schedule
from oomdp_lang.methods.auto.settings import AutoSettings
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.linear.coding import UNSEEN_ROW
from oomdp_lang.values.linear.store import LinearStore, LinearValues
from oomdp_lang.values.weights import ILLEGAL


class LinearAuto:
    """The store that `drive` fills, and the refits between its steps."""

    def __init__(
        self,
        task: Task,
        store: LinearStore,
        prior: Prior,
        schedule: Schedule,
        given: Parameters,
        settings: AutoSettings,
        generator: np.ndarray,
    ) -> None:
        self._task, self._store, self._schedule, self._given, self._settings = task, store, schedule, given, settings
        members, actions = len(prior.agreement), task.action_count
        samples = Samples(new_z_values(SAMPLES, members, actions), np.zeros((SAMPLES, actions)), np.zeros(REWARDS))
        z_values, pace = new_z_values(STRETCH + 1, members, actions), np.zeros(1, PACE)
        self.native = LinearLearner(store.native, prior, z_values, samples, pace, settings.as_record())
        self.method = LinearSteps(proxy_of(task).discount, np.zeros(STRETCH, VISIT), generator)
        pace["floor"], pace["optimism"] = given.get("q0", 0.0), ILLEGAL
        self._has_floor, self._has_varied, self._samples, self._endings = "q0" in given, False, 0, 0
        trust_order(prior, TINY, settings)

    def grow(self) -> None:
        """Makes room for one more state."""
        self._store.grow()
        self.native = self.native._replace(linear=self._store.native)

    def refit(self) -> int:
        """Fits the prior to the latest samples. It gives the steps up to the next refit."""
        self._restart_if_lost()
        self._set_floor()
        self._fit()
        self._only_break_ties()
        self._set_pace()
        return self._schedule.next_period()

    @property
    def _rewards(self) -> np.ndarray:
        return self.native.samples.rewards[: self.native.pace[0]["rewards"]]

    @property
    def _lacks_signal(self) -> bool:
        """All steps have earned alike, and few episodes have ended."""
        return not self._has_varied and self.native.pace[0]["endings"] < self._settings.least_endings

    def _restart_if_lost(self) -> None:
        """Untried actions draw the learner on. If they run out before it knows its way, it forgets its tries."""
        pace = self.native.pace[0]
        is_stale = pace["samples"] - self._samples < self._settings.least_novelty * self._schedule.period
        if is_stale and pace["endings"] == self._endings and self._lacks_signal:
            self.native.linear.weights.visits[:], pace["endings"] = 0, 0
        self._samples, self._endings = int(pace["samples"]), int(pace["endings"])
        self._has_varied |= bool(len(self._rewards) and np.ptp(self._rewards))

    def _set_floor(self) -> None:
        """The first steps only show what rewards are like. Later ones may show that better are to be had."""
        pace, weights = self.native.pace[0], self.native.linear.weights
        if "q0" in self._given or self._schedule.steps < STRETCH:
            return
        floor = wandering_value(self._rewards, self._task)
        pace["floor"] = max(pace["floor"], floor) if self._has_floor else floor
        if not self._has_floor:
            weights.values[:], weights.visits[:] = floor, 0
            pace["samples"], self._has_floor = 0, True

    def _fit(self) -> None:
        learner, pace, settings = self.native, self.native.pace[0], self._settings
        rows = np.flatnonzero((learner.samples.q[: pace["samples"]] > ILLEGAL).any(axis=1))
        if len(rows) < 2 or not self._has_floor:
            return
        found = self._fit_to(rows)
        if needs_shortlist(learner.prior, self._schedule.episodes, settings):
            prior, places = shortlisted(learner.prior, settings)
            samples = learner.samples._replace(z_values=learner.samples.z_values.take(places, axis=1))
            self.native = learner._replace(prior=prior, z_values=learner.z_values.take(places, 1), samples=samples)
            found = self._fit_to(rows)
        is_sure = found.action_deviation and not self._lacks_signal
        pace["aversion"] = settings.aversion / found.action_deviation if is_sure else 0.0
        if pace["endings"] and not self._lacks_signal and "q0" not in self._given:
            pace["optimism"] = settings.linear_optimism * found.state_deviation

    def _fit_to(self, rows: np.ndarray) -> Fit:
        prior, samples = self.native.prior, self.native.samples
        rows = thinned(prior, rows)
        return fit(prior, samples.z_values[rows], samples.q[rows], typical_size(self._rewards), self._settings)

    def _only_break_ties(self) -> None:
        """Without a signal a fit would only echo the sources, so they just order the untried actions.

        They lose even that say as episodes are cut short at the horizon.
        """
        pace, weights = self.native.pace[0], self.native.prior.action_weights
        if len(weights) and self._lacks_signal:
            weights[:] = 0.0
            cut_short = self._schedule.episodes - pace["endings"]
            say = max(0.0, 1 - (cut_short / max(1.0, self._settings.patience)) ** 2)
            weights[MEAN_LOSS] = self._settings.tie_break * say * abs(pace["floor"])

    def _set_pace(self) -> None:
        pace, left, given, settings = self.native.pace, self._schedule.share_left, self._given, self._settings
        pace["most_alpha"] = given.get("alpha", settings.first_alpha)
        pace["least_alpha"] = given.get("alpha", left * settings.least_alpha + (1 - left) * settings.last_alpha)
        pace["epsilon"], pace["quota"] = left * given.get("epsilon", settings.epsilon), left * settings.quota

    @property
    def untried_value(self) -> float:
        """What the final policy takes an unseen feature to be worth."""
        return float(self.native.pace[0]["floor"])

    def frozen(self) -> LinearValues:
        """The values if the run ended now. The run can go on as if nobody had asked."""
        values = self._store.frozen()
        values.q[UNSEEN_ROW] = self.untried_value
        return values

    def finish(self) -> LinearStore:
        """The store, ready to be a policy."""
        self.native.linear.weights.values[UNSEEN_ROW] = self.untried_value
        return self._store
