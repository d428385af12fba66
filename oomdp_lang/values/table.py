"""The table: one row for each state up to renaming, with choices numbered by the ranks of their objects."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.index import MISSING, Index, enter, index_of
from oomdp_lang.native.intrinsics import call
from oomdp_lang.native.kernel import helper, method
from oomdp_lang.runtime.keys import Keyer
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.options import (
    Options,
    advice_for_chosen,
    choose_images,
    option_column,
    option_of_chosen,
    take_estimate,
)
from oomdp_lang.values.renaming import NO_ACTION, ActionMap, Twins, renamed
from oomdp_lang.values.table_values import TableValues, column_of, new_renaming
from oomdp_lang.values.weights import CLOSED, Weights, new_weights, value_of

_FIRST_CELLS = 2**16
_LIKE = NO_ACTION - 1
"""An option that differs from option n only by twins is closed, and has this less n in place of its action."""


class Table(NamedTuple):
    weights: Weights
    options: Options
    mask: np.ndarray
    states: Index
    advised: np.ndarray
    """Each option's action, by row. Asking an adviser costs far more than a step, so it is asked once."""
    keyer: Keyer
    twins: Twins
    actions: ActionMap
    renames: bool
    held_order: np.ndarray
    legal: int
    context: np.ndarray
    initial: float

    @method
    def has_room(self) -> bool:
        return self.states.size[0] < len(self.states.keys)

    @method
    def observe(self, state: np.ndarray) -> int:
        known = self.states.size[0]
        call(self.keyer.function, self.keyer.context, state, 0, self.keyer.key)
        row = enter(self.states, self.keyer.key)
        return _open_row(self, row, state) if row == known else row

    @method
    def choice_of(self, action: int) -> int:
        return column_of(self, action)

    @method
    def feature_count(self, spot: int) -> int:
        return 1

    @method
    def feature(self, spot: int, number: int) -> tuple[int, float]:
        return spot, 1.0

    @method
    def column(self, spot: int, number: int, choice: int) -> int:
        return choice

    @method
    def offset(self, spot: int, choice: int) -> float:
        return -0.0

    @method
    def gain(self, spot: int) -> float:
        return 1.0

    @method
    def overlap(self, spot: int, other: int) -> bool:
        return spot == other

    @method
    def advice(self, spot: int, option: int) -> int:
        return max(self.advised[np.uint64(spot), np.uint64(option)], NO_ACTION)

    @method
    def worth(self, spot: int, choice: int) -> float:
        return value_of(self, spot, choice)

    @method
    def ground(self, action: int) -> int:
        return renamed(self.actions, action, self.keyer.order) if self.renames else action

    @method
    def hold(self) -> None:
        for rank in range(len(self.held_order)):
            self.held_order[rank] = self.keyer.order[rank]

    @method
    def carried(self, option: int, spot: int) -> int:
        has_moved = False
        for rank in range(len(self.held_order)):
            has_moved |= self.held_order[rank] != self.keyer.order[rank]
        if has_moved:
            choose_images(self.options, self.options.objects[option], self.held_order)
            choose_images(self.options, self.options.chosen, self.keyer.rank)
            option = option_of_chosen(self.options, option)
        if option != MISSING and self.advised[spot, option] <= _LIKE:
            return _LIKE - self.advised[spot, option]
        return option


@helper
def _open_row(table: Table, row: int, state: np.ndarray) -> int:
    values, options, action_count = table.weights.values[row], table.options, len(table.mask)
    result = call(table.legal, table.context, state, 0, table.mask)
    if result < 0:
        return result - 1
    if table.renames:
        call(table.keyer.function, table.keyer.context, state, 1, table.keyer.key)
    for action in range(action_count):
        values[action] = CLOSED
    for option in range(len(options.objects)):
        choose_images(options, options.objects[option], table.keyer.order)
        like = option_column(options, option, options.chosen, table.twins) if table.renames else option
        if like != option:
            table.advised[row, option], values[action_count + option] = _LIKE - like, CLOSED
            continue
        choose_images(options, options.objects[option], table.keyer.order)
        action = advice_for_chosen(options, option, state, table.mask)
        table.advised[row, option] = NO_ACTION if action == NO_ACTION else column_of(table, action)
        values[action_count + option] = CLOSED if action == NO_ACTION else table.initial
    for action in range(action_count):
        if table.mask[action]:
            values[column_of(table, action)] = take_estimate(options.estimates, action, table.initial)
    return row


class TableStore:
    """A table that a learner fills."""

    def __init__(self, task: Task, options: Options, context: np.ndarray, initial: float) -> None:
        self._task = task
        columns = max(1, task.action_count + len(options.objects))
        rows = max(16, _FIRST_CELLS // (columns + task.keys.plan.words))
        self.native = Table(
            new_weights(rows, columns),
            options,
            np.zeros(task.action_count, np.bool_),
            index_of(np.zeros((0, task.keys.plan.words), np.int64), rows, task.keys.plan.bits),
            np.empty((rows, len(options.objects)), np.int32),
            *new_renaming(task),
            np.arange(len(task.model.population.names)),
            task.simulator.address("legal"),
            context,
            float(initial),
        )

    def grow(self) -> None:
        table = self.native
        used, columns = table.weights.values.shape
        weights = new_weights(2 * used, columns, table.weights, used, table.states.keys.shape[1])
        advised = np.concatenate([table.advised, np.empty_like(table.advised)])
        states = index_of(table.states.keys, 2 * used, self._task.keys.plan.bits)
        self.native = table._replace(weights=weights, advised=advised, states=states)

    @property
    def row_count(self) -> int:
        return int(self.native.states.size[0])

    def frozen(self) -> TableValues:
        table, used = self.native, self.row_count
        q = table.weights.values[:used, : self._task.action_count].copy()
        return TableValues(table.states.keys[:used].copy(), q, table.weights.frequencies[:used].astype(np.float64))
