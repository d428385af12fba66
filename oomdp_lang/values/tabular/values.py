"""A table that no longer changes, and its form by states instead of keys."""

from typing import NamedTuple, Protocol

import numpy as np

from oomdp_lang.native.index import MISSING, Index, find, index_of
from oomdp_lang.native.intrinsics import array_at, call, load
from oomdp_lang.native.kernel import Closure, Context, helper, kernel
from oomdp_lang.runtime.keys import Keyer
from oomdp_lang.runtime.rows import call_on_rows
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.policy import UNKNOWN, Values
from oomdp_lang.values.renaming import ActionMap, Twins, action_column, action_map, moves_actions, new_twins, renamed
from oomdp_lang.values.tabular.nearby import NO_TRIES, Nearby, Tries, nearest_row, new_tries
from oomdp_lang.values.tabular.rows import QTable, cell_count, column_at, first_cell, legal_cells, table_of_cells
from oomdp_lang.values.weights import ILLEGAL

_BLOCK_CELLS = 2**18


class Renaming(Protocol):
    """A table's means to number actions by the ranks of their objects in the latest state."""

    @property
    def twins(self) -> Twins:
        """The ranks."""

    @property
    def actions(self) -> ActionMap:
        """From the task to itself."""

    @property
    def renames(self) -> bool:
        """Whether any action takes an interchangeable object."""


@helper
def column_of(table: Renaming, action: int) -> int:
    """The column of a ground action in the latest state's row."""
    return action_column(table.actions, action, table.twins) if table.renames else action


def new_renaming(task: Task) -> tuple[Keyer, Twins, ActionMap, bool]:
    """A keyer, and the parts of a `Renaming` that follow it."""
    keyer, model = task.keys.new_keyer(), task.model
    renames = moves_actions(model, {id_ for cell in model.cells if cell[1:] for id_ in cell})
    return keyer, new_twins(keyer.rank, keyer.first_twin, model), action_map(model, model), renames


class TableValues(Values):
    """Q-values by canonical key. Where twins share a column, only the first of them has values."""

    kind = "table"

    def __init__(self, keys: np.ndarray, table: QTable, frequencies: np.ndarray, shares_twins: bool = True) -> None:
        self.keys, self.table, self.frequencies, self.shares_twins = keys, table, frequencies, bool(shares_twins)
        self._index: Index | None = None
        self._tries: Tries | None = None

    @property
    def q(self) -> np.ndarray:
        """All rows, made dense on demand."""
        return self.table.dense()

    def q_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.table.dense(rows)

    def q_function(self, task: Task, looks_nearby: bool = False) -> Closure:
        self._index = self._index or index_of(self.keys, bits=task.keys.plan.bits)
        keyer, twins, actions, renames = new_renaming(task)
        twins = twins if self.shares_twins else twins._replace(first_twin=np.arange(len(twins.rank)))
        q_values = np.zeros(task.action_count + 1)
        if looks_nearby and self._tries is None:
            self._tries = new_tries(states_of_keys(task, self.keys), self.table, self.frequencies, task)
        nearby = Nearby(
            self._tries if looks_nearby and self._tries else NO_TRIES,
            task.keys.compiled.address("unpack"),
            task.declared_words.copy(),
        )
        parts = keyer, twins, actions, renames, q_values, nearby
        return Closure(_write_q, TableQFunction(self._index, self.table, self.frequencies, *parts))


def table_of_states(
    task: Task, states: np.ndarray, counts: np.ndarray, actions: np.ndarray, q: np.ndarray, frequencies: np.ndarray
) -> TableValues:
    """The table with values for so many ground actions of each of these states, whatever their objects are called."""
    keys, columns = ranked_actions(task, states, counts, actions)
    places = np.repeat(np.arange(len(states)) * task.action_count, counts) + columns
    order = np.argsort(places, kind="stable")
    if not np.diff(places[order]).all():
        raise ValueError("a state has two values for one action")
    table = table_of_cells(counts, columns[order], q[order], task.action_count)
    return TableValues(keys, table, frequencies, shares_twins=False)


def ranked_actions(
    task: Task, states: np.ndarray, counts: np.ndarray, actions: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The key of each state, and the column of each of its so many ground actions."""
    keyer, _, renaming, _ = new_renaming(task)
    keys, columns = np.empty((len(states), len(keyer.key)), np.int64), actions.astype(np.int32)
    _rank(keyer, renaming, states, counts, keys, columns)
    return keys, columns


def states_of_table(task: Task, table: TableValues) -> tuple[np.ndarray, QTable]:
    """A state for each row, and the values of its ground actions."""
    q_function, states = table.q_function(task), states_of_keys(task, table.keys)

    def q_rows(block: np.ndarray) -> np.ndarray:
        found = np.zeros((len(block), task.action_count + 1))
        call_on_rows(q_function.function, q_function.context, block, found)
        return found[:, :-1]

    blocks = np.array_split(states, 1 + len(states) * task.action_count // _BLOCK_CELLS)
    return states, table_of_cells(*legal_cells(map(q_rows, blocks)), task.action_count)


def states_of_keys(task: Task, keys: np.ndarray) -> np.ndarray:
    """The canonical state of each key."""
    states = np.tile(task.declared_words, (len(keys), 1))
    call_on_rows(task.keys.compiled.address("unpack"), 0, keys, states)
    return states


@kernel
def _rank(
    keyer: Keyer, renaming: ActionMap, states: np.ndarray, counts: np.ndarray, keys: np.ndarray, actions: np.ndarray
) -> None:
    cell = 0
    for row in range(len(states)):
        call(keyer.function, keyer.context, states[row], 0, keys[row])
        for _ in range(counts[row]):
            actions[cell] = renamed(renaming, actions[cell], keyer.rank)
            cell += 1


class TableQFunction(NamedTuple):
    """What the native Q-function of a table reads."""

    states: Index
    q: QTable
    frequencies: np.ndarray
    keyer: Keyer
    twins: Twins
    actions: ActionMap
    renames: bool
    q_values: np.ndarray
    """Room for a packed row with all its columns. The output has the same shape."""
    nearby: Nearby


def _write_q(context: Context, state: int, _: int, output: int) -> int:
    q_function = load(context)
    call(q_function.keyer.function, q_function.keyer.context, state, q_function.renames, q_function.keyer.key)
    row, q_values = find(q_function.states, q_function.keyer.key), array_at(output, q_function.q_values)
    if row == MISSING or not q_function.frequencies[row]:
        row = nearest_row(q_function.nearby, q_function.keyer.key)
    if row == MISSING:
        return UNKNOWN
    rows, values = q_function.q
    first = first_cell(rows, row)
    if rows.is_packed:
        for column in range(rows.width):
            q_function.q_values[column] = ILLEGAL
        for slot in range(cell_count(rows, row)):
            q_function.q_values[column_at(rows, row, slot)] = values[first + slot]
        values, first = q_function.q_values, 0
    for action in range(len(q_values) - 1):
        q_values[action] = values[np.uint64(first + column_of(q_function, action))]
    q_values[-1] = q_function.frequencies[row]
    return 0
