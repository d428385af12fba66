"""Prioritised sweeping (Moore and Atkeson 1993) on the empirical model, with a first-in, first-out queue.

    Q(s, a) = Σ_s' P(s' | s, a) (R(s, a, s') + γ V(s'))     for a tried action
    Q(s, a) = max(Q₀(s, a) + optimism, floor)               for an untried one

A state's predecessors are queued when V(s) has moved by more than tolerance · (1 − γ) · |V(s)|. That is a share of what
one more step is worth in that state, so no reward elsewhere can hide it, and a value that only a cycle holds up decays.
"""

from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.methods.auto.empirical_model import END, ILLEGAL_TRIES, EmpiricalModel, record_type
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.values.renaming import NO_ACTION
from oomdp_lang.values.tabular.rows import cell_count, column_at, first_cell, lengthened
from oomdp_lang.values.weights import ILLEGAL, NO_HANDLE

_STATE = record_type("value announced", "", "greedy choice credited is_queued")
"""The announced value is the one that predecessors were last queued for. The greedy action is a slot of the row.
A backup clears the cached choice."""
_RULE = record_type(
    "discount tolerance alpha optimism unvisited floor margin shrinkage", "head tail work tries_to_know"
)
"""`unvisited` is the optimism where nothing was tried. A greedy action yields only to one better by the margin.
An action with fewer tries than it takes to know it is worth at least the floor."""


class ValueFunction(NamedTuple):
    """Action values, with the rule of their backups and the states that wait for one."""

    rule: np.ndarray
    q: np.ndarray
    """By cell."""
    states: np.ndarray
    queue: np.ndarray


def new_value_function(discount: float, tolerance: float, alpha: float = 1.0) -> ValueFunction:
    """One with no room yet."""
    rule = np.zeros(1, _RULE)
    rule["discount"], rule["tolerance"], rule["alpha"] = discount, tolerance, alpha
    return ValueFunction(rule, np.zeros(0), np.zeros(0, _STATE), np.zeros(1, np.int32))


def moved_to(values: ValueFunction, q: np.ndarray, rows: int) -> ValueFunction:
    """The value function on a table that has grown."""
    if rows == len(values.states):
        return values._replace(q=q)
    rule = values.rule[0]
    waiting = values.queue.take(np.arange(rule["head"], rule["tail"]), mode="wrap")
    rule["head"], rule["tail"] = 0, len(waiting)
    queue = lengthened(waiting, 1 << rows.bit_length())
    return ValueFunction(values.rule, q, lengthened(values.states, rows), queue)


@helper
def back_up(model: EmpiricalModel, values: ValueFunction, row: int) -> None:
    """Works out a state's values, and queues its predecessors if the best has moved."""
    place = np.uint64(row)
    rule, state, own, q = values.rule[0], model.states[place], values.states[place], values.q
    first, count = first_cell(model.rows, row), cell_count(model.rows, row)
    prior = state.prior + (rule.optimism if state.visits else rule.unvisited)
    best, greedy, stays = ILLEGAL, NO_ACTION, 0
    for slot in range(count):
        cell = np.uint64(first + slot)
        pair = model.pairs[cell]
        if pair.tries > 0:
            value, stays = _repeated_value(model, values, row, pair), stays + pair.stays
            if rule.shrinkage and value > 0:
                pooled = model.actions[column_at(model.rows, row, slot)]
                value *= pair.tries / (pair.tries + rule.shrinkage * pooled.surprise_rate)
            if pair.tries < rule.tries_to_know:
                value = max(value, rule.floor)
            if rule.alpha != 1:
                value = rule.alpha * value + (1 - rule.alpha) * q[cell]
        else:
            value = ILLEGAL if pair.tries == ILLEGAL_TRIES else max(prior + pair.advantage, rule.floor)
        q[cell] = value
        if value > best:
            best, greedy = value, slot
    if rule.margin and best - q[first + own.greedy] <= rule.margin * abs(best):
        best, greedy = q[first + own.greedy], own.greedy
    for slot in range(count if stays else 0):
        cell = np.uint64(first + slot)
        pair = model.pairs[cell]
        if pair.stays:  # Where it stays, the best action follows and not a repeat.
            q[cell] += (best - q[cell]) * (rule.discount * pair.stays / pair.tries)
    own.value, own.greedy, own.choice = best, greedy, NO_ACTION
    rule.work -= model.rows.width
    if abs(best - own.announced) > rule.tolerance * (1 - rule.discount) * abs(best):
        own.announced, number = best, state.arrival
        while number != END:
            outcome = model.outcomes[np.uint64(number)]
            if outcome.row != row:
                _enqueue(values, outcome.row)
            number = outcome.other_arrival
            rule.work -= 1


@helper
def _repeated_value(model: EmpiricalModel, values: ValueFunction, row: int, pair: Any) -> float:
    """The value of repeating a tried action until the state changes. It also sets the pair's sum of squares."""
    rule = values.rule[0]
    number, total, first, errors, squares, work = pair.outcome, 0.0, 0.0, 0.0, 0.0, 0
    while number != END:
        outcome = model.outcomes[np.uint64(number)]
        future = 0.0 if outcome.next_row == NO_HANDLE else values.states[np.uint64(outcome.next_row)].value
        target = outcome.reward + rule.discount * future
        first = first if work else target
        total += outcome.count * (outcome.reward if outcome.next_row == row else target)
        errors += outcome.count * (target - first)
        squares += outcome.count * (target - first) ** 2
        number, work = outcome.sibling, work + 1
    if work > 1:
        squares = max(0.0, squares - errors**2 / pair.tries)
    pair.squares = pair.reward_squares + squares
    rule.work -= work
    return total / (pair.tries - rule.discount * pair.stays)


@helper
def _enqueue(values: ValueFunction, row: int) -> None:
    rule, own = values.rule[0], values.states[np.uint64(row)]
    if not own.is_queued:
        own.is_queued, values.queue[np.uint64(rule.tail & (len(values.queue) - 1))] = True, row
        rule.tail += 1


@helper
def sweep(model: EmpiricalModel, values: ValueFunction) -> None:
    """Backs up queued states for as long as there is work left to spend."""
    rule = values.rule[0]
    while rule.head < rule.tail and rule.work > 0:
        row = values.queue[np.uint64(rule.head & (len(values.queue) - 1))]
        rule.head, values.states[np.uint64(row)].is_queued = rule.head + 1, False
        back_up(model, values, row)


@kernel
def sweep_all(model: EmpiricalModel, values: ValueFunction, work: int) -> None:
    """Backs up every state, the newest first, and then sweeps for at most so much work."""
    rule = values.rule[0]
    saved, rule.work = rule.work, work
    for row in range(model.totals[0].rows - 1, -1, -1):
        back_up(model, values, row)
    sweep(model, values)
    rule.work = saved
