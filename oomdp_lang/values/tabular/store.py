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
    action_under_map,
    map_objects,
    option_column,
    option_of_map,
    take_estimate,
)
from oomdp_lang.values.renaming import NO_ACTION, ActionMap, Twins, renamed
from oomdp_lang.values.tabular.values import TableValues, column_of, new_renaming
from oomdp_lang.values.weights import ILLEGAL, Weights, new_weights, value_of

_FIRST_CELLS = 2**16
_LIKE = NO_ACTION - 1
"""An option that differs from option n only by twins is illegal, and has this less n in place of its action."""


class Table(NamedTuple):
    """A `Store` in which a state's handle is its row."""

    weights: Weights
    options: Options
    mask: np.ndarray
    states: Index
    option_actions: np.ndarray
    """Each option's action, by row. Asking its policy costs far more than a step, so it is asked once."""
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
        return _add_row(self, row, state) if row == known else row

    @method
    def choice_of(self, action: int) -> int:
        return column_of(self, action)

    @method
    def feature_count(self, handle: int) -> int:
        return 1

    @method
    def feature(self, handle: int, number: int) -> tuple[int, float]:
        return handle, 1.0

    @method
    def column(self, handle: int, number: int, choice: int) -> int:
        return choice

    @method
    def offset(self, handle: int, choice: int) -> float:
        return -0.0

    @method
    def gain(self, handle: int) -> float:
        return 1.0

    @method
    def overlap(self, handle: int, other: int) -> bool:
        return handle == other

    @method
    def option_action(self, handle: int, option: int) -> int:
        return max(self.option_actions[np.uint64(handle), np.uint64(option)], NO_ACTION)

    @method
    def q_value(self, handle: int, choice: int) -> float:
        return value_of(self, handle, choice)

    @method
    def ground(self, action: int) -> int:
        return renamed(self.actions, action, self.keyer.order) if self.renames else action

    @method
    def hold(self) -> None:
        for rank in range(len(self.held_order)):
            self.held_order[rank] = self.keyer.order[rank]

    @method
    def carried(self, option: int, handle: int) -> int:
        has_moved = False
        for rank in range(len(self.held_order)):
            has_moved |= self.held_order[rank] != self.keyer.order[rank]
        if has_moved:
            map_objects(self.options, self.options.objects[option], self.held_order)
            map_objects(self.options, self.options.object_map, self.keyer.rank)
            option = option_of_map(self.options, option)
        if option != MISSING and self.option_actions[handle, option] <= _LIKE:
            return _LIKE - self.option_actions[handle, option]
        return option


@helper
def _add_row(table: Table, row: int, state: np.ndarray) -> int:
    values, options, action_count = table.weights.values[row], table.options, len(table.mask)
    result = call(table.legal, table.context, state, 0, table.mask)
    if result < 0:
        return result - 1
    if table.renames:
        call(table.keyer.function, table.keyer.context, state, 1, table.keyer.key)
    for action in range(action_count):
        values[action] = ILLEGAL
    for option in range(len(options.objects)):
        map_objects(options, options.objects[option], table.keyer.order)
        like = option_column(options, option, options.object_map, table.twins) if table.renames else option
        if like != option:
            table.option_actions[row, option], values[action_count + option] = _LIKE - like, ILLEGAL
            continue
        map_objects(options, options.objects[option], table.keyer.order)
        action = action_under_map(options, option, state, table.mask)
        table.option_actions[row, option] = NO_ACTION if action == NO_ACTION else column_of(table, action)
        values[action_count + option] = ILLEGAL if action == NO_ACTION else table.initial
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
        option_actions = np.concatenate([table.option_actions, np.empty_like(table.option_actions)])
        states = index_of(table.states.keys, 2 * used, self._task.keys.plan.bits)
        self.native = table._replace(weights=weights, option_actions=option_actions, states=states)

    @property
    def row_count(self) -> int:
        return int(self.native.states.size[0])

    def frozen(self) -> TableValues:
        table, used = self.native, self.row_count
        q = table.weights.values[:used, : self._task.action_count].copy()
        return TableValues(table.states.keys[:used].copy(), q, table.weights.frequencies[:used].astype(np.float64))
