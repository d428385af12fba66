"""Numbers the actions of a task with arrays, reals or very many choices. Nothing is numbered until a tool asks."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from oomdp_lang import limits
from oomdp_lang.codegen.branch_and_prune import Grids
from oomdp_lang.codegen.drawing import listing_unit
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.numbering import (
    ACTION_FACTOR,
    POSITION_FACTOR,
    ActionTable,
    NumbersByState,
    possible_actions_unit,
)
from oomdp_lang.model import ir, types
from oomdp_lang.model.faults import too_many_passes
from oomdp_lang.model.task import TaskModel
from oomdp_lang.native import abi
from oomdp_lang.runtime.compiled import Compiled, Fault, address
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic

if TYPE_CHECKING:
    from oomdp_lang.runtime.task import Task

_TABLES = WeakKeyDictionary[TaskModel, ActionTable | None]()
_GRID_SIZES = (11, 9, 7, 5, 3)
_GRID_ACTIONS = 1000
_MOST_ROWS = 2**17
"""A larger table would cost more in each state than numbers by state do."""
_WALKS, _WALK_STEPS, _WALK_WORDS = 10, 300, 2**24
_LEAST_ROOM, _SPARE_ROOM = 2**14, 16


def grids_of(model: TaskModel) -> Grids:
    """Evenly spaced values for each real argument: the most that keep an action's choices few, with both bounds.

    Where 0 lies between those, it takes the place of the nearest inner value.
    """
    grids = {}
    for action in model.actions:
        reals = [field for field in action.fields if field.values is None]
        cells = min(sum(field.size for field in reals), 64)
        size = next((size for size in _GRID_SIZES if size**cells * action.ground_count <= _GRID_ACTIONS), 2)
        for field in reals:
            if not isinstance(field.type, types.Number) or not field.type.is_real or not field.type.bounds:
                message = f"`{field.local.name}` of `{action.name}` is {field.type}, whose values cannot be numbered"
                raise CheckError([Diagnostic(field.span, message, ("give it bounds, as in `[0..10]`",))])
            (low, high), shares = field.type.bounds, np.arange(size)
            points = low / (size - 1) * shares[::-1] + high / (size - 1) * shares
            inner = [float(f"{point:.15g}") + 0.0 for point in points[1:-1]]
            inner = [0.0, *sorted(inner, key=abs)[1:]] if low < 0 < high else inner
            grids[field] = sorted({float(low), float(high), *(point for point in inner if low < point < high)})
    return grids


def room_for_records(model: TaskModel) -> int:
    """The most actions that one list may have."""
    return min(limits.GROUND_ACTIONS, limits.LISTED_WORDS // model.record_words)


def too_many_actions(model: TaskModel, notes: list[str]) -> Fault:
    """The refusal for a state whose legal actions do not fit in a list."""
    action = _largest(model)
    message = f"a state has too many legal choices of `{action.name}` to list; the limit is {room_for_records(model):,}"
    return Fault([Diagnostic(action.span, message, (*notes, "it can still be simulated, and used with Gymnasium"))])


def action_table(model: TaskModel) -> ActionTable | None:
    """The numbered actions, unless the text leaves too many possible."""
    if model not in _TABLES:
        _TABLES.setdefault(model, _plain_table(model) if model.has_plain_actions else _searched_table(model))
    return _TABLES[model]


def numbers_by_state(task: "Task") -> NumbersByState:
    """The numbering for a task without a table. It has room for many more legal actions than random walks meet."""
    model, grids, plan = task.model, grids_of(task.model), task.keys.plan
    records = np.empty((room_for_records(model), model.record_words), np.int64)
    room = min(len(records), max(_LEAST_ROOM, _SPARE_ROOM * _most_legal(task, grids, records)))
    return NumbersByState(grids, room, task.keys.compiled.address("key"), plan.rank, plan.words)


def no_table(model: TaskModel, purpose: str) -> CheckError:
    """The refusal for what cannot do with numbers by state."""
    action = _largest(model)
    message = f"{purpose} needs one number for each action, but `{action.name}` has too many possible choices"
    advice = "bounds on the attributes that its `requires` reads can make them fewer"
    return CheckError([Diagnostic(action.span, message, (advice,))])


def _largest(model: TaskModel) -> ir.Action:
    return max(model.actions, key=lambda action: (not action.is_plain, action.record_words, action.ground_count))


def _searched_table(model: TaskModel) -> ActionTable | None:
    rows = min(room_for_records(model), _MOST_ROWS)
    grids, records = grids_of(model), np.empty((rows, model.record_words), np.int64)
    compiled = Compiled(possible_actions_unit(Layout(model), grids), model)
    context = compiled.new_context()
    count = compiled.function("list_actions")(address(context), 0, len(records), address(records))
    if not 0 <= count <= len(records):
        return None
    return _table_of(records[listing_order(records[:count], model)], grids, model)


def _plain_table(model: TaskModel) -> ActionTable:
    records = np.zeros((model.action_starts[-1], model.record_words), np.int64)
    for number, (action, start) in enumerate(zip(model.actions, model.action_starts, strict=False)):
        rows = records[start : start + action.ground_count]
        rows[:, 0] = number
        for column, values in enumerate(np.meshgrid(*map(model.choices, action.axes), indexing="ij"), 1):
            rows[:, column] = values.ravel()
    return _table_of(records, {}, model)


def entries_of(records: np.ndarray, model: TaskModel) -> tuple[np.ndarray, np.ndarray]:
    """The positions and the words of each record's scalar arguments and of its cells that are not blank."""
    is_entry = np.zeros(records.shape, np.bool_)
    for number, action in enumerate(model.actions):
        rows = records[:, 0] == number
        for field in action.fields:
            cells = slice(field.offset, field.offset + field.size)
            is_entry[rows, cells] = records[rows, cells] != field.blank if field.axes else True
    (rows, places), counts = np.nonzero(is_entry), is_entry.sum(axis=1)
    positions, words = np.zeros((2, len(records), counts.max(initial=0)), np.int64)
    columns = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts)
    positions[rows, columns], words[rows, columns] = places, records[rows, places]
    return positions, words


def listing_order(records: np.ndarray, model: TaskModel) -> np.ndarray:
    """By action, then by the number of entries, then entry by entry."""
    positions, words = entries_of(records, model)
    for number, action in enumerate(model.actions):
        for field in (field for field in action.fields if types.is_real(field.type)):
            is_negative = (records[:, :1] == number) & has_entry(field, positions) & (words < 0)
            words[is_negative] ^= types.INT_MAX  # Negative doubles then sort as ints do.
    entries = np.stack([positions, words], axis=2).reshape(len(records), 2 * positions.shape[1])
    return np.lexsort([*entries.T[::-1], (positions > 0).sum(axis=1), records[:, 0]])


def has_entry(field: ir.Field, positions: np.ndarray) -> np.ndarray:
    """Which positions lie in the field."""
    return (positions >= field.offset) & (positions < field.offset + field.size)


def _table_of(records: np.ndarray, grids: Grids, model: TaskModel) -> ActionTable:
    actions, (positions, words) = records[:, 0].copy(), entries_of(records, model)
    hashes = hashes_of(actions, positions, words)
    rows = np.argsort(hashes)
    return ActionTable(grids, actions, positions, words, hashes[rows], rows)


def hashes_of(actions: np.ndarray, positions: np.ndarray, words: np.ndarray) -> np.ndarray:
    """Those of records, as the compiled code has them."""
    mixed = (positions * POSITION_FACTOR + words).view(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    mixed = (mixed ^ (mixed >> np.uint64(31))).view(np.int64)
    return actions * ACTION_FACTOR + np.where(positions > 0, mixed, 0).sum(axis=1)


def _most_legal(task: "Task", grids: Grids, records: np.ndarray) -> int:
    """The most legal actions that seeded random walks meet. They give each action's name the same chance."""
    lister, simulator = Compiled(listing_unit(task.layout, grids), task.model), task.record_simulator
    contexts, generator = (lister.new_context(), simulator.new_context()), np.random.default_rng(0)
    list_actions, reset, apply = (
        lister.function("list_actions"),
        simulator.function("reset"),
        simulator.function("apply"),
    )
    states, most, work = np.zeros((2, task.layout.size), np.int64), 0, 0
    for _ in range(_WALKS):
        status = reset(address(contexts[1]), 0, 0, address(states[0]))
        for step in range(min(task.horizon, _WALK_STEPS)):
            if status != abi.RUNNING or work > _WALK_WORDS:
                break
            state, following = (address(states[(step + side) % 2]) for side in range(2))
            count = list_actions(address(contexts[0]), state, len(records), address(records))
            if count > len(records) or (count < 0 and lister.sites[~count].message == too_many_passes()):
                raise too_many_actions(task.model, [])
            if count < 0:
                break  # The tool that asked will meet the fault, and can say how it came about.
            most, work, names = max(most, count), work + count * records.shape[1], records[:count, 0]
            alike = np.flatnonzero(names == generator.choice(np.flatnonzero(np.bincount(names))))
            chosen = alike[generator.integers(len(alike))]
            status = apply(address(contexts[1]), state, address(records[chosen]), following)
    return most
