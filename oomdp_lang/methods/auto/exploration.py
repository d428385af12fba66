"""Action selection on a table: the highest upper confidence bound, as in interval estimation (Kaelbling 1993).

With N the state's visits and n the action's tries, the bounds are

    untried:  max(Q(s, a), Q(s, b) + A₀(s, a) − A₀(s, b) + untried · √N),    b the best tried action
    tried:    Q(s, a) + error · √(variance · ln N / n) + frontier · √N / (n + N(s')) + retries / n

The frontier term counts only while the next state s' has untried actions. Whatever its bound, an action gets its nth
try after a multiple of n³ visits.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.methods.auto.empirical_model import ILLEGAL_TRIES, EmpiricalModel, add_state, add_step, record_type
from oomdp_lang.methods.auto.ensemble import read_sources
from oomdp_lang.methods.auto.prior import Prior, credit, credited_source, predict
from oomdp_lang.methods.auto.sweeping import ValueFunction, back_up, sweep
from oomdp_lang.native.intrinsics import random_below, random_unit
from oomdp_lang.native.kernel import helper, kernel, method
from oomdp_lang.values.greedy import ANY_LEGAL, random_choice
from oomdp_lang.values.renaming import NO_ACTION
from oomdp_lang.values.tabular.rows import cell_count, column_at, first_cell, slots_before
from oomdp_lang.values.tabular.store import Table
from oomdp_lang.values.weights import ILLEGAL, NO_HANDLE, shift, value_of

BONUSES = record_type("untried frontier error retries reward_size length owed epsilon", "earning")
"""What the last refit set for the steps up to the next."""
_LOOKS_A_DOUBLING = 16


class TableLearner(NamedTuple):
    """The store that the episode loop fills. The table's values are the optimistic ones."""

    table: Table
    model: EmpiricalModel
    values: ValueFunction
    prior: Prior
    z_values: np.ndarray
    """By cell and member, with one more cell after each row."""
    bonuses: np.ndarray
    settings: np.ndarray
    generator: np.ndarray

    @method
    def has_room(self) -> bool:
        return self.table.has_room() & (self.model.numbering.size[0] < len(self.model.outcomes))

    @method
    def observe(self, state: np.ndarray) -> int:
        row = self.table.observe(state)
        if row == self.model.totals[0].rows:
            add_state(self.model, row, self.values.q)
            z_values = self.z_values[_z_span(self, row)].T
            read_sources(self.prior.ensemble, self.table, row, state, self.table.keyer.order, z_values)
            _set_prior(self, row)
            back_up(self.model, self.values, row)
        return row

    @method
    def q_value(self, handle: int, choice: int) -> float:
        return value_of(self.table, handle, choice)

    @method
    def ground(self, action: int) -> int:
        return self.table.ground(action)


class TableSteps(NamedTuple):
    """The method that the episode loop runs."""

    trajectory: np.ndarray
    """A ring of the episode's latest states."""

    @method
    def begin(self, store: Any, handle: int, episode: int) -> int:
        return _act(store, handle, episode)

    @method
    def advance(self, store: Any, step: Step) -> int:
        model, values, rule, last = store.model, store.values, store.values.rule[0], len(self.trajectory) - 1
        self.trajectory[np.uint64(step.number & last)] = step.handle
        # It moves no value, but counts towards the state's update frequency.
        shift(store.table, step.handle, step.action, 0.0, step.episode)
        cell = first_cell(model.rows, step.handle) + slots_before(model.rows, step.handle, step.action)
        add_step(model, step.handle, step.action, cell, step.reward, step.next_handle)
        if rule.work < store.settings[0].work_reserve:
            rule.work += store.bonuses[0].earning
        if _is_round(model.pairs[np.uint64(cell)].tries):
            back_up(model, values, step.handle)
        sweep(model, values)
        if not step.is_last:
            return _act(store, step.next_handle, step.episode)
        if rule.head < rule.tail:
            for age in range(min(step.number, last) + 1):
                _prioritise(store, self.trajectory[np.uint64((step.number - age) & last)])
        return 0


@helper
def _is_round(count: int) -> bool:
    """True of all small counts, and ever fewer large ones: one more try of many changes little."""
    return (count & -count) * 2 * _LOOKS_A_DOUBLING > count


@helper
def _prioritise(learner: TableLearner, row: int) -> None:
    """A queued state that the agent is in, or has just passed, does not wait for its turn."""
    values, most_debt = learner.values, learner.settings[0].most_debt * learner.bonuses[0].earning
    if values.states[np.uint64(row)].is_queued and values.rule[0].work > -most_debt:
        back_up(learner.model, learner.values, row)


@helper
def _z_span(learner: TableLearner, row: int) -> slice:
    """Where a state's z-values lie."""
    first = first_cell(learner.model.rows, row) + row
    return slice(first, first + cell_count(learner.model.rows, row) + 1)


@helper
def _set_prior(learner: TableLearner, row: int) -> None:
    model, first = learner.model, first_cell(learner.model.rows, row)
    z_values = learner.z_values[_z_span(learner, row)].T
    model.states[row].prior = predict(learner.prior, z_values, learner.values.q[first:])
    for slot in range(cell_count(model.rows, row)):
        model.pairs[np.uint64(first + slot)].advantage = learner.prior.advantages[slot]


@kernel
def set_priors(learner: TableLearner) -> None:
    """Predicts every state again, after a refit."""
    for row in range(learner.model.totals[0].rows):
        _set_prior(learner, row)


@helper
def _act(learner: TableLearner, row: int, episode: int) -> int:
    own, epsilon = learner.values.states[np.uint64(row)], learner.bonuses[0].epsilon
    if epsilon and random_unit(learner.generator) < epsilon:
        return random_choice(learner.table, row, learner.model.rows.width, ANY_LEGAL, learner.generator)
    _prioritise(learner, row)
    if own.choice == NO_ACTION or _is_round(learner.model.states[np.uint64(row)].visits):
        slot = _highest_bound(learner, row)
        own.choice = column_at(learner.model.rows, row, slot)
        own.credited = credited_source(learner.prior, learner.z_values[_z_span(learner, row)].T, slot)
    credit(learner.prior, own.credited, episode)
    return own.choice


@helper
def _highest_bound(learner: TableLearner, row: int) -> int:
    """Its slot. Ties go to the less tried action, then to the better prior, and then at random."""
    model, bonuses, settings = learner.model, learner.bonuses[0], learner.settings[0]
    rows, first = model.rows, first_cell(model.rows, row)
    end = first + cell_count(rows, row)
    q, pairs, visits = learner.values.q[first:end], model.pairs[first:end], model.states[row].visits
    legal, best, anchor = 0, ILLEGAL, ILLEGAL
    for slot in range(len(pairs)):
        pair = pairs[slot]
        legal += pair.tries != ILLEGAL_TRIES
        if pair.tries > pair.stays and q[slot] > best:
            best, anchor = q[slot], q[slot] - pair.advantage
    root, owed = math.sqrt(visits), visits / legal * bonuses.owed
    size = abs(learner.values.states[row].value)
    allowance = bonuses.retries * (bonuses.reward_size + size / bonuses.length)
    highest, chosen, slot = ILLEGAL, 0, slots_before(rows, row, random_below(learner.generator, rows.width) + 1) - 1
    for _ in range(len(pairs)):
        slot = slot + 1 if slot + 1 < len(pairs) else 0
        pair, pooled = pairs[slot], model.actions[column_at(rows, row, slot)]
        if pair.tries == ILLEGAL_TRIES:
            continue
        tries, weight = float(pair.tries), 1 + settings.surprise_weight * pooled.surprise_rate
        if (tries + 1) * (tries + 1) * (tries + 1) < owed * weight:
            return slot
        if tries:
            bound, following = q[slot] + allowance * weight / tries, model.outcomes[pair.outcome].next_row
            if following != NO_HANDLE and model.states[following].untried:
                bound += bonuses.frontier * root / (tries + model.states[following].visits)
            if pair.squares or pooled.variance:
                # The action's variance in other states stands in for samples, but only on this state's own scale.
                borrowed = min(pooled.variance, max(abs(q[slot]), size, bonuses.reward_size) ** 2)
                squares = pair.squares + settings.pooled_tries * borrowed
                variance = squares / max(1.0, tries - 1 + settings.pooled_tries)
                bound += bonuses.error * math.sqrt(variance * math.log(visits + 1) / tries)
        else:
            bound = max(q[slot], anchor + pair.advantage + bonuses.untried * root)
        rival = pairs[chosen]
        if bound > highest or (bound == highest and (-pair.tries, pair.advantage) > (-rival.tries, rival.advantage)):
            highest, chosen = bound, slot
    return chosen
