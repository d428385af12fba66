"""The empirical model of a table: the maximum-likelihood MDP of the steps seen (certainty equivalence; Kumar 1985).

    P(s' | s, a) = n(s, a, s') / n(s, a),    R(s, a, s') = the mean reward of those steps

Each distinct outcome is kept once, in two linked lists: that of its state-action pair, and that of its next state.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.index import Index, enter, index_of
from oomdp_lang.native.kernel import helper
from oomdp_lang.values.tabular.rows import Rows, cell_count, first_cell, lengthened
from oomdp_lang.values.weights import ILLEGAL, NO_HANDLE

END = -1
"""Of a linked list."""
ILLEGAL_TRIES = -1
"""In place of a pair's tries."""
_FIRST_OUTCOMES = 2**12


def record_type(reals: str, integers: str = "", short: str = "") -> np.dtype:
    """A record with these fields of doubles, 64-bit ints and 32-bit ints."""
    kinds = zip((reals, integers, short), ("f8", "i8", "i4"), strict=True)
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


_STATE = record_type("prior", "visits", "arrival untried")
_PAIR = record_type("advantage reward_squares squares", "tries stays", "outcome")
"""The sums of squares are those of the rewards about their outcomes' means, and of the last backup's targets about
theirs. Stays are tries that did not leave the state."""
_OUTCOME = record_type("reward", "count", "row next_row sibling other_arrival")
_ACTION = record_type("repeats surprises surprise_rate variance")
_TOTALS = record_type("", "rows untried tried")


class EmpiricalModel(NamedTuple):
    """States and pairs also hold their prior, V₀ and A₀. Actions hold what is pooled over all states."""

    rows: Rows
    totals: np.ndarray
    states: np.ndarray
    pairs: np.ndarray
    """One for each cell of the table's rows."""
    actions: np.ndarray
    outcomes: np.ndarray
    numbering: Index
    """Of the outcomes."""


def new_model(rows: Rows) -> EmpiricalModel:
    """A model with no room yet."""
    parts = np.zeros(0, _STATE), np.zeros(0, _PAIR), np.zeros(rows.width, _ACTION), np.zeros(0, _OUTCOME)
    return EmpiricalModel(rows, np.zeros(1, _TOTALS), *parts, index_of(np.zeros((0, 1), np.int64)))


def with_room(model: EmpiricalModel, rows: Rows, cells: int) -> EmpiricalModel:
    """The model with room for these rows and so many pairs, and for one more outcome."""
    used = int(model.numbering.size[0])
    if used == len(model.outcomes):
        room = max(_FIRST_OUTCOMES, 2 * used)
        model = model._replace(
            outcomes=lengthened(model.outcomes, room), numbering=index_of(model.numbering.keys[:used], room)
        )
    states = lengthened(model.states, len(rows.starts) - 1)
    return model._replace(rows=rows, states=states, pairs=lengthened(model.pairs, cells))


def cells_of_outcomes(model: EmpiricalModel) -> np.ndarray:
    """The state-action pair of each outcome."""
    used = int(model.numbering.size[0])
    return (model.numbering.keys[:used, 0] - model.outcomes["next_row"][:used]) >> 32


@helper
def add_state(model: EmpiricalModel, row: int, values: np.ndarray) -> None:
    """Adds the next state. The table's values say which actions are legal."""
    model.totals[0].rows, model.states[row].arrival = row + 1, END
    first = first_cell(model.rows, row)
    for cell in range(first, first + cell_count(model.rows, row)):
        pair = model.pairs[cell]
        pair.outcome, pair.tries = END, ILLEGAL_TRIES if values[cell] == ILLEGAL else 0
        model.states[row].untried += values[cell] != ILLEGAL
    model.totals[0].untried += model.states[row].untried


@helper
def add_step(model: EmpiricalModel, row: int, action: int, cell: int, reward: float, next_row: int) -> None:
    """Counts a step. A repeated try is a surprise as far as the earlier ones went otherwise."""
    pair, totals = model.pairs[np.uint64(cell)], model.totals[0]
    outcome = model.outcomes[np.uint64(_outcome(model, row, cell, next_row))]
    if pair.tries:
        # Later tries weigh less, so that a few much-tried pairs do not speak for all.
        pooled, weight = model.actions[np.uint64(action)], 1 / pair.tries
        pooled.repeats += weight
        if outcome.count != pair.tries or reward != outcome.reward:
            pooled.surprises += weight * (1 - weight * outcome.count * (reward == outcome.reward))
    else:
        totals.tried, totals.untried = totals.tried + 1, totals.untried - 1
        model.states[np.uint64(row)].untried -= 1
    outcome.count += 1
    pair.tries += 1
    pair.stays += next_row == row
    model.states[np.uint64(row)].visits += 1
    if reward != outcome.reward:
        error = reward - outcome.reward
        outcome.reward += error / outcome.count
        pair.reward_squares += error * (reward - outcome.reward)


@helper
def _outcome(model: EmpiricalModel, row: int, cell: int, next_row: int) -> int:
    pair, index = model.pairs[np.uint64(cell)], model.numbering
    if pair.outcome != END and model.outcomes[np.uint64(pair.outcome)].next_row == next_row:
        return pair.outcome
    known = index.size[0]
    index.keys[known, 0] = (cell << 32) + next_row
    number = enter(index, index.keys[known])
    if number == known:
        outcome = model.outcomes[number]
        outcome.row, outcome.next_row, outcome.sibling, pair.outcome = row, next_row, pair.outcome, number
        if next_row != NO_HANDLE:
            outcome.other_arrival, model.states[next_row].arrival = model.states[next_row].arrival, number
    return number
