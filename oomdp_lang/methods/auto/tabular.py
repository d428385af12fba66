"""`auto` on a table: optimistic model-based learning, after R-max (Brafman and Tennenholtz 2002), with a fitted prior.

It keeps two value functions on one empirical model. The known values use tried actions only: the prior is fitted to
them, so it cannot echo itself, and they give the final policy. The agent acts on the optimistic values, in which

    Q(s, untried a) = max(Q₀(s, a) + z · √(σ_V² + σ_A²), floor)
    z = first_optimism + optimism_growth · ln(steps per first try) − source_trust · shortage · R²

The last term counts only while the sources' order of the actions agrees with experience.
"""

import math
from copy import deepcopy

import numpy as np

from oomdp_lang.learning.driver import LARGEST_VALUE
from oomdp_lang.learning.objectives import proxy_of
from oomdp_lang.learning.parameters import TINY, Parameters, wandering_value
from oomdp_lang.learning.traces import trajectory_length
from oomdp_lang.methods.auto.empirical_model import new_model, with_room
from oomdp_lang.methods.auto.ensemble import new_z_values
from oomdp_lang.methods.auto.exploration import BONUSES, TableLearner, TableSteps, set_priors
from oomdp_lang.methods.auto.prior import Prior
from oomdp_lang.methods.auto.regression import (
    Fit,
    fit,
    needs_shortlist,
    shortlisted,
    thinned,
    trust_order,
    typical_size,
)
from oomdp_lang.methods.auto.retries import Retries
from oomdp_lang.methods.auto.schedule import Schedule
from oomdp_lang.methods.auto.settings import AutoSettings
from oomdp_lang.methods.auto.sweeping import ValueFunction, moved_to, new_value_function, sweep_all
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.tabular.rows import best_cells, lengthened
from oomdp_lang.values.tabular.store import TableStore
from oomdp_lang.values.tabular.values import TableValues
from oomdp_lang.values.weights import ILLEGAL, NO_HANDLE, check_table_size

_NEARLY_ONE = 1 - 1e-9
"""It stands for a discount of 1, at which an action that changes nothing has no value."""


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
        self._true_discount = proxy_of(task).discount
        self._discount, actions = min(self._true_discount, settings.planning_discount, _NEARLY_ONE), task.action_count
        self._crowding = math.log(max(1.0, actions / settings.few_actions))
        self._fit, self._floor, self._known_rows = Fit(), TINY, 0
        self._recent_steps, self._recent_first_tries, self._tried = 0.0, 0.0, 0
        self._known = new_value_function(self._discount, settings.tolerance)
        self._retries = Retries(task, schedule, settings.most_tries)
        self.native = TableLearner(
            store.native,
            new_model(store.native.rows),
            new_value_function(self._discount, settings.tolerance, given.get("alpha", 1.0)),
            prior,
            np.zeros((0, len(prior.agreement)), np.float32),
            np.zeros(1, BONUSES),
            settings.as_record(),
            generator,
        )
        self.native.values.rule["work"], self._known.rule["optimism"] = settings.work_reserve, ILLEGAL
        self.method = TableSteps(np.zeros(trajectory_length(task.horizon), np.int32))
        trust_order(prior, TINY, settings)
        self.grow()

    def grow(self) -> None:
        """Makes room for one more state and one more outcome."""
        if not self._store.native.has_room():
            self._store.grow()
        learner, table = self.native, self._store.native
        q, rows = table.weights.values, len(table.states.keys)
        model, z_values = with_room(learner.model, table.rows, len(q)), lengthened(learner.z_values, len(q) + rows)
        values = moved_to(learner.values, q, rows)
        self.native = learner._replace(table=table, model=model, values=values, z_values=z_values)
        self._known = moved_to(self._known, lengthened(self._known.q, len(q)), rows)
        parts = model.states, model.pairs, model.outcomes, *model.numbering[:2], z_values, q, *self._known[1:]
        check_table_size(
            sum(part.nbytes for part in parts), self._store.row_count, table.rows.width + z_values.shape[1]
        )

    def refit(self) -> int:
        """Fits the prior to the known values and plans anew. It gives the steps up to the next refit."""
        self._fit_prior()
        if needs_shortlist(self.native.prior, self._schedule.episodes, self._settings):
            prior, places = shortlisted(self.native.prior, self._settings)
            self.native = self.native._replace(prior=prior, z_values=self.native.z_values.take(places, axis=1))
            self._fit_prior()
        self._set_optimism()
        self._set_bonuses()
        set_priors(self.native)
        self._sweep(self.native.values)
        return self._schedule.next_period(self._store.row_count)

    @property
    def _sweep_work(self) -> int:
        return self._task.action_count * self._store.row_count + 2 * int(self.native.model.numbering.size[0])

    @property
    def _fading(self) -> float:
        """1 at first. It falls to 0 over the last part of the run, when little time is left to use a discovery."""
        return min(1.0, self._schedule.share_left / max(TINY, self._settings.fading_share))

    @property
    def _is_small(self) -> bool:
        """There have been so many episodes for each state-action pair that exploring them all costs little."""
        totals = self.native.model.totals[0]
        pairs = int(totals["tried"] + totals["untried"])
        return pairs * self._settings.episodes_per_pair < self._schedule.episodes * self._fading

    @property
    def _shortage(self) -> float:
        """0 while the run has the episodes to check the sources in each known state, and 1 from a third too few."""
        episodes_needed = self._settings.episodes_per_state * self._store.row_count
        share_of_run = episodes_needed * (1 - self._schedule.share_left) / max(1, self._schedule.episodes)
        return min(1.0, max(0.0, 2 * (share_of_run - 1)))

    def _sweep(self, values: ValueFunction, effort: float = 1) -> None:
        work = self._settings.refit_sweeps * self._sweep_work + self._settings.refit_work
        sweep_all(self.native.model, values, int(min(effort * work, 2**62)))

    def _fit_prior(self) -> None:
        learner, known, used, settings = self.native, self._known, self._store.row_count, self._settings
        rows = np.arange(0, used, 1 + used // int(settings.sampled_states))
        rows = rows[learner.model.states["visits"][rows] > 0]
        if not len(rows):
            return
        cells, _, actions = learner.model.rows.cells(rows)
        pairs = learner.model.pairs.take(cells)
        is_tried = pairs["tries"] > 0
        outcomes = learner.model.outcomes.take(pairs["outcome"][is_tried])
        rewards = outcomes["reward"][outcomes["next_row"] != NO_HANDLE]
        learner.bonuses["reward_size"] = reward_size = typical_size(rewards)
        # A gain may be out of reach, and counting on one would have every action tried, whatever the sources say.
        known.rule["floor"] = self._floor = min(TINY, wandering_value(rewards, self._task))
        # Where steps are free, nothing else counts against a long chain of lucky outcomes.
        known.rule["shrinkage"] = 0.0 if reward_size else settings.shrinkage * self._crowding
        new, self._known_rows = slice(self._known_rows, used), used
        known.states["value"][new] = np.maximum(learner.model.states["prior"][new], self._floor)
        self._sweep(known)
        q, z_values = self._dense_sample(thinned(learner.prior, rows))
        self._fit = fit(learner.prior, z_values, q, reward_size, settings)
        self._pool_noise(pairs, actions)

    def _dense_sample(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The known values of these states' tried actions, and their z-values, both by ground action."""
        model, stored = self.native.model, self.native.z_values
        cells, owners, actions = model.rows.cells(rows)
        q = np.full((len(rows), model.rows.width), ILLEGAL)
        q[owners, actions] = np.where(model.pairs["tries"][cells] > 0, self._known.q[cells], ILLEGAL)
        z_values = new_z_values(len(rows), stored.shape[1], model.rows.width)
        z_values[:] = ILLEGAL
        z_values[owners, :, actions] = stored.take(cells + rows[owners], axis=0)
        z_values[:, :, -1] = stored.take(model.rows.starts[rows + 1] + rows, axis=0)
        return q, z_values

    def _pool_noise(self, pairs: np.ndarray, columns: np.ndarray) -> None:
        """Each action's variance and rate of surprises over all states. One more sample stands for all actions."""
        actions, repeated = self.native.model.actions, pairs["tries"] > 1
        variances = np.where(repeated, pairs["squares"] / np.maximum(1, pairs["tries"] - 1), 0.0)
        variances = np.minimum(variances, self._settings.outlier_limit**2 * typical_size(variances))
        overall = variances.sum() / (repeated.sum() + 1)
        sums, counts = (np.bincount(columns, weights, len(actions)) for weights in (variances, repeated))
        actions["variance"] = (sums + overall) / (counts + 1)
        actions["surprise_rate"] = (actions["surprises"] + 1 / 2) / (actions["repeats"] + 1)

    def _set_optimism(self) -> None:
        settings, rule, tried = self._settings, self.native.values.rule, int(self.native.model.totals[0]["tried"])
        self._recent_steps = settings.novelty_memory * self._recent_steps + self._schedule.period
        self._recent_first_tries = settings.novelty_memory * self._recent_first_tries + tried - self._tried
        self._tried, rarity = tried, math.log(max(1.0, self._recent_steps) / max(1.0, self._recent_first_tries))
        # A source that wants the opposite explains the values too, but is no reason to explore less.
        trust = settings.source_trust * self._shortage * self._fit.explained * (self.native.prior.agreement.sum() > 0)
        z = settings.first_optimism + settings.optimism_growth * rarity - trust
        z = self._fading * min(z, settings.most_optimism)
        optimism, floor = z * math.hypot(self._fit.state_deviation, self._fit.action_deviation), self._floor
        if self._is_small:
            known = self._known.q[: self.native.model.rows.starts[self._known_rows]]
            floor = max(floor, 2 * np.abs(known[known > ILLEGAL]).max(initial=0.0))
        if "q0" in self._given:
            self.native.prior.state_weights[:], optimism, floor = 0.0, self._given["q0"], ILLEGAL
        rule["optimism"], rule["unvisited"], rule["floor"] = optimism, optimism, floor
        rule["shrinkage"] = self._known.rule["shrinkage"]
        rule["tries_to_know"] = self._retries.tries_to_know(self.native.model, self._store.cell_count)

    def _set_bonuses(self) -> None:
        settings, schedule, bonuses, fading = self._settings, self._schedule, self.native.bonuses, self._fading
        steps, deviation = max(1, schedule.steps), self._fit.action_deviation
        bonuses["untried"] = settings.untried_bonus * fading * deviation
        bonuses["frontier"] = settings.frontier_bonus * fading * deviation / (1 + self._known.rule["shrinkage"])
        bonuses["error"] = settings.error_bonus * fading
        bonuses["retries"] = settings.retry_bonus * fading * self._is_small * math.sqrt(steps) / max(1, self._tried)
        bonuses["length"] = steps / max(1, schedule.episodes)
        bonuses["owed"] = schedule.share_left / settings.visits_per_try
        bonuses["epsilon"] = schedule.share_left * self._given.get("epsilon", 0.0)
        work = max(self._task.action_count, self._sweep_work / max(1, self._store.row_count))
        bonuses["earning"] = min(settings.most_work_per_step, settings.backups_per_step * work)

    @property
    def untried_value(self) -> float:
        """What a state's best untried action is worth, on average."""
        priors = self.native.model.states["prior"][: max(1, self._store.row_count)]
        return float(max(priors.mean() + self.native.values.rule[0]["optimism"], self._floor))

    def frozen(self) -> TableValues:
        """The values if the run ended now. The run can go on as if nobody had asked."""
        return deepcopy(self, {id(self._task): self._task}).finish().frozen()

    def finish(self) -> TableStore:
        """Puts the known values in the table, so that the policy keeps to what it has tried."""
        known, used = self._known, self._store.row_count
        self._fit_prior()
        set_priors(self.native)
        known.rule["floor"] = min(self._floor, known.states["value"][:used].min(initial=0.0))
        self._sweep(known, self._settings.final_effort)
        if self._true_discount > self._discount:
            known = self._at_true_discount(known)
        rows = self.native.model.rows
        q, pairs = known.q[: rows.starts[used]], self.native.model.pairs[: rows.starts[used]]
        # Later tasks learn from the values of untried actions too, so those go a deviation below the best, in order.
        counts, best = np.diff(rows.starts[: used + 1]), best_cells(rows, q, used)
        behind = np.minimum(pairs["advantage"] - pairs["advantage"][best].repeat(counts), 0.0)
        below = np.nextafter(q[best].repeat(counts) + behind - self._fit.action_deviation, ILLEGAL)
        self._store.native.weights.values[: len(q)] = np.where(pairs["tries"] == 0, np.maximum(q, below), q)
        return self._store

    def _at_true_discount(self, known: ValueFunction) -> ValueFunction:
        """Policy iteration from the planned policy; or that policy as it is, where the values do not converge.

        A cycle that costs nothing ties with the way out of it, so only a clearly better action replaces the greedy one.
        """
        exact, used = deepcopy(known), self._store.row_count
        exact.rule["discount"] = min(self._true_discount, _NEARLY_ONE)
        for margin in (LARGEST_VALUE, max(TINY, self._settings.switch_margin)):
            exact.rule["margin"] = margin
            self._sweep(exact, self._settings.final_effort)
        if exact.rule["head"] < exact.rule["tail"]:
            return known
        starts = self.native.model.rows.starts[: used + 1]
        q, states = exact.q[: starts[-1]], exact.states[:used]
        np.minimum(q, np.nextafter(states["value"], ILLEGAL).repeat(np.diff(starts)), out=q)
        q[starts[:-1] + states["greedy"]] = states["value"]
        return exact
