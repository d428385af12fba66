"""Action selection on a table: the highest upper confidence bound, as in interval estimation (Kaelbling 1993)."""

import math
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.td import ANY_OPEN
from oomdp_lang.methods.auto.empirical_model import ILLEGAL, EmpiricalModel, add_state, add_step, record_type
from oomdp_lang.methods.auto.ensemble import rate
from oomdp_lang.methods.auto.prior import Prior, credit, credited_source, predict
from oomdp_lang.methods.auto.sweeping import ValueFunction, back_up, sweep
from oomdp_lang.native.intrinsics import random_below, random_unit
from oomdp_lang.native.kernel import helper, kernel, method
from oomdp_lang.values.renaming import NO_ACTION
from oomdp_lang.values.table import Table
from oomdp_lang.values.weights import CLOSED, random_choice, shift, value_of

BONUSES = record_type("widening first untried error rare reward_size length owed epsilon prior_variance", "earning")
"""What the last refit set for the steps up to the next."""
_LOOKS_A_DOUBLING = 16


class TableLearner(NamedTuple):
    """The store that the episode loop fills. The table's values are the optimistic ones."""

    table: Table
    model: EmpiricalModel
    values: ValueFunction
    prior: Prior
    ratings: np.ndarray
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
            add_state(self.model, row, self.values.q[row])
            rate(self.prior.ensemble, self.table, state, self.table.keyer.order, self.ratings[row])
            _set_prior(self, row)
            back_up(self.model, self.values, row)
        return row

    @method
    def worth(self, spot: int, choice: int) -> float:
        return value_of(self.table, spot, choice)

    @method
    def ground(self, action: int) -> int:
        return self.table.ground(action)


class TableSteps(NamedTuple):
    """The method that the episode loop runs."""

    trajectory: np.ndarray
    """A ring of the episode's latest states."""

    @method
    def begin(self, store: Any, spot: int, episode: int) -> int:
        return _act(store, spot, episode)

    @method
    def advance(self, store: Any, step: Step) -> int:
        model, values, rule, last = store.model, store.values, store.values.rule[0], len(self.trajectory) - 1
        self.trajectory[np.uint64(step.number & last)] = step.spot
        # It moves no value, but counts towards the state's update frequency.
        shift(store.table, step.spot, step.action, 0.0, step.episode)
        add_step(model, step.spot, step.action, step.reward, step.next_spot)
        if rule.work < store.settings[0].work_reserve:
            rule.work += store.bonuses[0].earning
        if _is_round(model.pairs[np.uint64(step.spot), np.uint64(step.action)].tries):
            back_up(model, values, step.spot)
        sweep(model, values)
        if not step.is_last:
            return _act(store, step.next_spot, step.episode)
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
    values = learner.values
    if values.states[np.uint64(row)].is_queued and values.rule[0].work > -64 * learner.bonuses[0].earning:
        back_up(learner.model, learner.values, row)


@helper
def _set_prior(learner: TableLearner, row: int) -> None:
    learner.model.states[row].prior = predict(learner.prior, learner.ratings[row], learner.values.q[row])
    for action in range(learner.model.pairs.shape[1]):
        learner.model.pairs[row, action].advantage = learner.prior.advantages[action]


@kernel
def set_priors(learner: TableLearner) -> None:
    """Predicts every state again, after a refit."""
    for row in range(learner.model.totals[0].rows):
        _set_prior(learner, row)


@helper
def _act(learner: TableLearner, row: int, episode: int) -> int:
    own, epsilon = learner.values.states[np.uint64(row)], learner.bonuses[0].epsilon
    if epsilon and random_unit(learner.generator) < epsilon:
        return random_choice(learner.table, row, learner.model.pairs.shape[1], ANY_OPEN, learner.generator)
    _prioritise(learner, row)
    if own.choice == NO_ACTION or _is_round(learner.model.states[np.uint64(row)].visits):
        own.choice = _highest_bound(learner, row)
        own.credited = credited_source(learner.prior, learner.ratings[row], own.choice)
    credit(learner.prior, own.credited, episode)
    return own.choice


@helper
def _posterior(learner: TableLearner, values: ValueFunction, row: int, action: int) -> tuple[float, float]:
    """The mean and the variance of a tried action's value, given its samples and its prior advantage."""
    pair, weight = learner.model.pairs[row, action], learner.settings[0].pooled_tries
    value, best = values.q[row, action], values.states[row].value
    # The action's variance in other states stands in for samples, but only on this state's own scale.
    size = max(abs(value), abs(best), learner.bonuses[0].reward_size)
    squares = pair.variance + weight * min(learner.model.actions[action].variance, size**2)
    if not squares:
        return value, 0.0
    variance = squares / (max(1.0, pair.tries - 1 + weight) * pair.tries)
    pull = variance / (variance + learner.bonuses[0].prior_variance)
    return value + pull * (best + pair.advantage - value), variance * (1 - pull)


@helper
def _highest_bound(learner: TableLearner, row: int) -> int:
    """Ties go to the less tried action, then to the better prior, and then at random."""
    q, pairs, bonuses = learner.values.q[row], learner.model.pairs[row], learner.bonuses[0]
    visits, settings = learner.model.states[row].visits, learner.settings[0]
    legal, tried, best_tried, anchor = 0, 0, CLOSED, CLOSED
    noise = 0.0
    for action in range(len(pairs)):
        legal, tried = legal + (pairs[action].tries != ILLEGAL), tried + (pairs[action].tries > 0)
        if pairs[action].tries > pairs[action].stays and q[action] > best_tried:
            best_tried, anchor = q[action], q[action] - pairs[action].advantage
            noise = learner.model.actions[action].surprise_rate
    log_visits, highest, chosen = math.log(visits + 1), CLOSED, 0
    anchor += bonuses.first + bonuses.untried * math.log(1 + visits * min(1.0, settings.few_actions / legal))
    step_size = bonuses.reward_size + abs(learner.values.states[row].value) / bonuses.length
    allowance = bonuses.rare * step_size * visits / legal
    action = random_below(learner.generator, len(pairs))
    for _ in range(len(pairs)):
        action = action + 1 if action + 1 < len(pairs) else 0
        pair = pairs[action]
        if pair.tries == ILLEGAL:
            continue
        surprises = learner.model.actions[action].surprise_rate
        owed = visits / legal * bonuses.owed * (1 + settings.surprise_tries * surprises)
        if pair.tries + 1 < owed and (pair.tries + 1.0) ** settings.try_power < owed:
            return action
        if pair.tries:
            mean, variance = _posterior(learner, learner.values, row, action)
            bound = mean + bonuses.error * math.sqrt(variance * log_visits)
            bound += allowance * (1 + settings.rare_surprise * surprises) / pair.tries
            following = learner.model.outcomes[pair.outcome].next_row
            if following >= 0 and learner.model.states[following].untried:
                seen = pair.tries + learner.model.states[following].visits
                bound += settings.lookahead * bonuses.untried * log_visits / seen
        else:
            bound = max(q[action], anchor + pair.advantage)
            if tried * tried * bonuses.widening * noise > visits:
                continue
        rival = pairs[chosen]
        if bound > highest or (bound == highest and (-pair.tries, pair.advantage) > (-rival.tries, rival.advantage)):
            highest, chosen = bound, action
    return chosen


@kernel
def take_posterior_means(learner: TableLearner, values: ValueFunction) -> None:
    """Replaces the values of tried actions by their posterior means."""
    for row in range(learner.model.totals[0].rows):
        for action in range(values.q.shape[1]):
            if learner.model.pairs[row, action].tries > 0:
                values.q[row, action] = _posterior(learner, values, row, action)[0]
