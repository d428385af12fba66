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
from oomdp_lang.values.tabular.rows import (
    FEW_COLUMNS,
    Rows,
    cell_of,
    column_at,
    first_cell,
    is_packed,
    lengthened,
    slots_before,
    table_of_cells,
    whole_rows,
    whole_table,
)
from oomdp_lang.values.tabular.values import TableValues, column_of, new_renaming
from oomdp_lang.values.weights import ILLEGAL, Weights, check_table_size, value_of

_FIRST_CELLS = 2**16
_LIKE = NO_ACTION - 1
"""An option that differs from option n only by twins is illegal, and has this less n in place of its action."""


class Table(NamedTuple):
    """A `Store` in which a state's handle is its row."""

    weights: Weights
    """The last cell is in no row, and stands for every choice that has none."""
    rows: Rows
    is_full: np.ndarray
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
        return not self.is_full[0]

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
    def place(self, handle: int, number: int, choice: int) -> np.uint64:
        return np.uint64(cell_of(self.rows, handle, choice, len(self.weights.values) - 1))

    @method
    def slot_count(self, handle: int, count: int) -> int:
        return slots_before(self.rows, handle, count)

    @method
    def choice_at(self, handle: int, slot: int) -> int:
        return column_at(self.rows, handle, slot)

    @method
    def value_at(self, handle: int, slot: int) -> float:
        return self.weights.values[np.uint64(first_cell(self.rows, handle) + slot)]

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
    """It writes a whole row after the last, and then packs that."""
    rows, options, action_count = table.rows, table.options, len(table.mask)
    first = rows.starts[row]
    values = table.weights.values[first : first + rows.width]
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
    count = 0 if is_packed(rows) else rows.width
    for column in range(rows.width if is_packed(rows) else 0):
        if values[column] != ILLEGAL:
            values[count], rows.columns[first + count] = values[column], column
            count += 1
    rows.starts[row + 1] = first + count
    table.is_full[0] = row + 1 == len(table.states.keys) or first + count + rows.width >= len(table.weights.values)
    return row


class TableStore:
    """A table that a learner fills. Its rows are packed if there are many actions and some have preconditions."""

    def __init__(self, task: Task, options: Options, context: np.ndarray, initial: float) -> None:
        self._task, plan = task, task.keys.plan
        width = max(1, task.action_count + len(options.objects))
        packs = task.action_count > FEW_COLUMNS and any(a.requires is not None for a in task.model.actions)
        self.native = Table(
            Weights(np.zeros(0), np.zeros(0, np.int32), np.zeros(0, np.int64), np.zeros(0, np.float32)),
            whole_rows(0, width)._replace(is_packed=packs or None),
            np.zeros(1, np.bool_),
            options,
            np.zeros(task.action_count, np.bool_),
            index_of(np.zeros((0, plan.words), np.int64)),
            np.empty((0, len(options.objects)), np.int32),
            *new_renaming(task),
            np.arange(len(task.model.population.names)),
            task.simulator.address("legal"),
            context,
            float(initial),
        )
        count = max(16, _FIRST_CELLS // (width + plan.words))
        self._make_room(count, count * width)

    def grow(self) -> None:
        """Doubles the room for rows, for cells or for both, whichever is short."""
        table = self.native
        count, cells = len(table.states.keys), len(table.weights.values) - 1
        self._make_room(count << (self.row_count == count), cells << (self.cell_count + table.rows.width > cells))

    def _make_room(self, count: int, cells: int) -> None:
        table, used = self.native, self.row_count
        old, rows = table.weights, table.rows
        row_bytes = 24 + 8 * table.states.keys.shape[1] + 4 * table.option_actions.shape[1]
        check_table_size(count * row_bytes + cells * (16 if rows.is_packed else 12), used, rows.width)
        values, stamps = lengthened(old.values, cells + 1), lengthened(old.stamps, cells + 1)
        values[-1] = ILLEGAL
        columns = lengthened(rows.columns, cells) if rows.is_packed else rows.columns
        is_same = count == len(old.frequencies)
        self.native = table._replace(
            weights=old._replace(values=values, stamps=stamps, frequencies=lengthened(old.frequencies, count)),
            rows=rows._replace(starts=lengthened(rows.starts, count + 1), columns=columns),
            option_actions=lengthened(table.option_actions, count),
            states=table.states if is_same else index_of(table.states.keys[:used], count, self._task.keys.plan.bits),
        )
        table.is_full[0] = False

    @property
    def row_count(self) -> int:
        """The states so far."""
        return int(self.native.states.size[0])

    @property
    def cell_count(self) -> int:
        """Those in use."""
        return int(self.native.rows.starts[self.row_count])

    def frequencies_after(self, episode: int) -> np.ndarray:
        weights, starts = self.native.weights, self.native.rows.starts[: self.row_count]
        return weights.frequencies[: len(starts)][np.maximum.reduceat(weights.stamps, starts) > episode]

    def frozen(self) -> TableValues:
        table, used, actions = self.native, self.row_count, self._task.action_count
        values = table.weights.values[: self.cell_count]
        if table.rows.is_packed:
            columns = table.rows.columns[: len(values)]
            is_action = columns < actions
            counts = np.add.reduceat(is_action, table.rows.starts[:used], dtype=np.int32)
            q = table_of_cells(counts, columns[is_action], values[is_action], actions)
        else:
            q = whole_table(values.reshape(used, table.rows.width)[:, :actions].copy())
        return TableValues(table.states.keys[:used].copy(), q, table.weights.frequencies[:used].astype(np.float64))
