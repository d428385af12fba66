"""`auto` on a table."""

import math
from copy import deepcopy

import numpy as np

from oomdp_lang.learning.driver import LARGEST_VALUE
from oomdp_lang.learning.option_learning import trail_length
from oomdp_lang.learning.parameters import TINY, Parameters, wandering_value
from oomdp_lang.methods.auto.empirical_model import lengthened, new_model, with_room
from oomdp_lang.methods.auto.ensemble import new_ratings
from oomdp_lang.methods.auto.exploration import BONUSES, TableLearner, TableSteps, set_priors, take_posterior_means
from oomdp_lang.methods.auto.prior import Prior
from oomdp_lang.methods.auto.regression import Deviations, fit, shortlisted, trust_order, typical_size
from oomdp_lang.methods.auto.schedule import Schedule
from oomdp_lang.methods.auto.settings import AutoSettings
from oomdp_lang.methods.auto.sweeping import ValueFunction, moved_to, new_value_function, sweep_all
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.table import TableStore
from oomdp_lang.values.table_values import TableValues
from oomdp_lang.values.weights import CLOSED, NO_SPOT, check_table_size

_MOST_WORK_A_STEP = 2000
_NEARLY_ONE = 1 - 1e-9


class TableAuto:
    """The store that `drive` fills, and the refits between its steps."""

    def __init__(
        self,
        task: Task,
        store: TableStore,
        prior: Prior,
        schedule: Schedule,
        given: Parameters,
        settings: AutoSettings,
        generator: np.ndarray,
    ) -> None:
        self._task, self._store, self._schedule, self._given, self._settings = task, store, schedule, given, settings
        self._discount = min(task.discount, settings.planning_discount, _NEARLY_ONE)
        self._deviations, self._floor, self._known_rows = Deviations(), TINY, 0
        self._recent, self._tried = np.zeros(2), 0
        known = new_value_function(self._discount, settings.tolerance)
        self._known = known._replace(q=np.zeros((0, task.action_count)))
        self.native = TableLearner(
            store.native,
            new_model(task.action_count),
            new_value_function(self._discount, settings.tolerance, given.get("alpha", 1.0)),
            prior,
            new_ratings(0, len(prior.agreement), task.action_count),
            np.zeros(1, BONUSES),
            settings.as_record(),
            generator,
        )
        self.native.values.rule["work"] = settings.work_reserve
        self.method = TableSteps(np.zeros(trail_length(task.horizon), np.int32))
        trust_order(prior, TINY, settings)
        self.grow()

    def grow(self) -> None:
        """Makes room for one more state and one more outcome."""
        if not self._store.native.has_room():
            self._store.grow()
        learner, table = self.native, self._store.native
        q, rows = table.weights.values, len(table.weights.values)
        model, ratings = with_room(learner.model, rows), lengthened(learner.ratings, rows)
        self.native = learner._replace(table=table, model=model, values=moved_to(learner.values, q), ratings=ratings)
        self._known = moved_to(self._known, lengthened(self._known.q, rows))
        parts = model.states, model.pairs, model.outcomes, *model.numbering[:2], ratings, q, *self._known[1:]
        check_table_size(sum(part.nbytes for part in parts), self._store.row_count, q.shape[1] + ratings.shape[1])

    def refit(self) -> int:
        """Fits the prior to the known values and plans anew. It gives the steps up to the next refit."""
        settings, tried = self._settings, int(self.native.model.totals[0]["tried"])
        self._recent = 0.6 * self._recent + (self._schedule.period, tried - self._tried)
        self._tried = tried
        self._fit(settings.refit_sweeps)
        if len(self.native.prior.agreement) > settings.kept_sources and self._schedule.episodes > 8:
            prior, places = shortlisted(self.native.prior, settings)
            self.native = self.native._replace(prior=prior, ratings=self.native.ratings.take(places, axis=1))
            self._fit(settings.refit_sweeps)
        self._set_optimism()
        self._set_bonuses()
        set_priors(self.native)
        self._sweep(self.native.values, settings.refit_sweeps)
        return self._schedule.next_period(self._store.row_count)

    def _sweep(self, values: ValueFunction, sweeps: float, reserves: float = 1) -> None:
        sweep_all(
            self.native.model, values, int(sweeps * self._sweep_work + reserves * self._settings.work_reserve / 10)
        )

    @property
    def _sweep_work(self) -> int:
        return self._task.action_count * self._store.row_count + 2 * int(self.native.model.numbering.size[0])

    def _fit(self, sweeps: float) -> None:
        model, known, used, settings = self.native.model, self._known, self._store.row_count, self._settings
        rows = np.arange(0, used, 1 + used // int(1 + settings.sampled_states))
        rows = rows[model.states["visits"][rows] > 0]
        if not len(rows):
            return
        pairs = model.pairs[rows]
        is_tried = pairs["tries"] > 0
        outcomes = model.outcomes[pairs["outcome"][is_tried]]
        rewards = outcomes["reward"][outcomes["next_row"] != NO_SPOT]
        self.native.bonuses["reward_size"] = reward_size = typical_size(rewards)
        # A gain may be out of reach, and counting on one would have every action tried, whatever the sources say.
        self._floor = min(TINY, wandering_value(rewards, self._task))
        known.rule["shrink"] = settings.shrink * self._crowding * (not reward_size)
        known.rule["floor"], known.rule["optimism"] = self._floor, CLOSED
        known.states["value"][self._known_rows : used] = np.maximum(
            model.states["prior"][self._known_rows : used], self._floor
        )
        self._known_rows = used
        self._sweep(known, sweeps)
        q = np.where(is_tried, known.q[rows], CLOSED)
        self._deviations = fit(self.native.prior, self.native.ratings[rows], q, reward_size, settings)
        self._pool_variances(model.pairs[rows])

    def _pool_variances(self, pairs: np.ndarray) -> None:
        actions, repeated = self.native.model.actions, pairs["tries"] > 1
        variances = np.where(repeated, pairs["variance"] / np.maximum(1, pairs["tries"] - 1), 0.0)
        variances = np.minimum(variances, self._settings.outlier_limit**2 * typical_size(variances))
        actions["variance"] = (variances.sum(axis=0) + variances.sum() / (repeated.sum() + 1)) / (
            repeated.sum(axis=0) + 1
        )

    @property
    def _crowding(self) -> float:
        return math.log(max(1.0, self._task.action_count / self._settings.few_actions))

    @property
    def _fading(self) -> float:
        return min(1.0, self._schedule.share_left / max(TINY, self._settings.fading_share))

    def _set_optimism(self) -> None:
        settings, model, rule, fading = self._settings, self.native.model, self.native.values.rule, self._fading
        steps_a_first_try = max(1.0, self._recent[0]) / max(1.0, self._recent[1])
        z = min(
            settings.most_optimism, settings.first_optimism + settings.optimism_growth * math.log(steps_a_first_try)
        )
        optimism = (fading * z + (1 - fading) * settings.last_optimism) * math.hypot(
            0.8 * self._deviations[0], self._deviations[1]
        )
        floor, used = self._floor, self._store.row_count
        if model.totals[0]["untried"] * settings.episodes_per_untried < self._schedule.episodes * fading:
            known = self._known.q[:used]
            floor = max(floor, 2 * np.abs(known[known > CLOSED]).max(initial=0.0))
            rule["unseen"] = 0
        else:
            rule["unseen"] = settings.unseen_outcome * max(1e-9, fading)
        rule["shrink"] = self._known.rule["shrink"]
        if "q0" in self._given:
            self.native.prior.state_weights[:], optimism, floor = 0.0, self._given["q0"], CLOSED
        rule["optimism"], rule["unvisited"], rule["floor"] = optimism, optimism, floor

    def _set_bonuses(self) -> None:
        settings, schedule, model, bonuses = self._settings, self._schedule, self.native.model, self.native.bonuses
        deviation, fading, steps = self._deviations.of_actions, self._fading, max(1, schedule.steps)
        model.actions["surprise_rate"] = (model.actions["surprises"] + 0.5) / (model.actions["repeats"] + 1)
        bonuses["widening"] = settings.widening * self._crowding
        bonuses["first"] = settings.first_bonus * deviation
        bonuses["untried"] = settings.untried_bonus * deviation * fading
        bonuses["error"] = settings.error_bonus * fading
        bonuses["rare"] = settings.rare_bonus * fading / math.sqrt(steps)
        bonuses["length"] = steps / max(1, schedule.episodes)
        bonuses["owed"] = schedule.share_left / max(TINY, settings.visits_per_try)
        bonuses["epsilon"] = schedule.share_left * self._given.get("epsilon", 0.0)
        bonuses["prior_variance"] = settings.prior_variance * deviation**2 if self.native.ratings.shape[1] else np.inf
        work = max(self._task.action_count, self._sweep_work / max(1, self._store.row_count))
        bonuses["earning"] = min(_MOST_WORK_A_STEP, settings.backups_per_step * work)

    @property
    def untried_value(self) -> float:
        """The mean optimistic value of the best untried action."""
        rule, priors = self.native.values.rule[0], self.native.model.states["prior"][: max(1, self._store.row_count)]
        return float(max(priors.mean() + rule["optimism"], self._floor if rule["floor"] > CLOSED else CLOSED))

    def frozen(self) -> TableValues:
        """The values if the run ended now. The run can go on as if nobody had asked."""
        return deepcopy(self, {id(self._task): self._task}).finish().frozen()

    def finish(self) -> TableStore:
        """Puts the known values in the table, so that the policy keeps to what it has tried."""
        settings, known, used = self._settings, self._known, self._store.row_count
        self._fit(settings.refit_sweeps)
        self._set_bonuses()
        set_priors(self.native)
        known.rule["floor"] = min(self._floor, known.states["value"][:used].min(initial=0.0))
        known.rule["caution"] = settings.caution
        self._sweep(known, settings.final_sweeps, 100)
        if self._task.discount > self._discount:
            known = self._at_true_discount(known)
        take_posterior_means(self.native, known)
        q, pairs = known.q[:used], self.native.model.pairs[:used]
        # Later tasks learn from the values of untried actions too, so those go a deviation below the best, in order.
        best = q.argmax(axis=1)[:, None]
        behind = np.minimum(pairs["advantage"] - np.take_along_axis(pairs["advantage"], best, 1), 0.0)
        below = np.nextafter(np.take_along_axis(q, best, 1) + behind - self._deviations.of_actions, CLOSED)
        self._store.native.weights.values[:used] = np.where(pairs["tries"] == 0, np.maximum(q, below), q)
        return self._store

    def _at_true_discount(self, known: ValueFunction) -> ValueFunction:
        """Policy iteration from the planned policy, or else that policy, where the values do not converge.

        A cycle that costs nothing ties with the way out of it, so only a clearly better action replaces the greedy one.
        """
        exact, used = deepcopy(known), self._store.row_count
        exact.rule["discount"] = min(self._task.discount, _NEARLY_ONE)
        for margin in (LARGEST_VALUE, self._settings.switch_margin):
            exact.rule["margin"] = margin
            self._sweep(exact, self._settings.final_sweeps, 30)
        if exact.rule["head"] < exact.rule["tail"]:
            return known
        q, states = exact.q[:used], exact.states[:used]
        np.minimum(q, np.nextafter(states["value"], CLOSED)[:, None], out=q)
        q[np.arange(used), states["greedy"]] = states["value"]
        return exact
