"""Carries ground actions over a renaming of objects, within one task or from one task to another."""

from collections.abc import Set
from typing import NamedTuple

import numpy as np

from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.native.intrinsics import mix
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.runtime.numbering import action_table, no_table, room_for_records
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.entry_maps import axes_of, entry_map

NO_ACTION = -1
_NO_OFFSET = -(2**40)


class HashedMap(NamedTuple):
    """Where the target's actions are rows of a table, the offsets of each entry's objects go into a hash."""

    entries: np.ndarray
    """By action and entry, what the offsets are added to. Each entry has equally many of the action's objects."""
    hashes: np.ndarray
    rows: np.ndarray


class ActionMap(NamedTuple):
    """An action's image is its base plus, for each object that it takes, the offset of that object's image."""

    base: np.ndarray
    objects: np.ndarray
    parameters: np.ndarray
    offsets: np.ndarray
    """By parameter and object. The last column is that of no object."""
    hashed: HashedMap


class Twins(NamedTuple):
    """An order of objects, in which those that cannot be told apart have consecutive ranks of their cell."""

    rank: np.ndarray
    first_twin: np.ndarray
    next_rank: np.ndarray
    settled: np.ndarray


def action_map(source: TaskModel, target: TaskModel) -> ActionMap:
    """Actions correspond by name. One that the target lacks has no image."""
    if not (source.has_plain_actions and target.has_plain_actions):
        return _hashed_map(source, target)
    width = max((sum(isinstance(a.type, types.Ref) for a in action.axes) for action in source.actions), default=0)
    base = np.full(source.action_starts[-1], _NO_OFFSET)
    objects, parameters = np.full((2, len(base), width), types.NO_OBJECT)
    offsets: list[np.ndarray] = []
    counterparts = {
        action.name: (action, start) for action, start in zip(target.actions, target.action_starts, strict=False)
    }
    for action, start in zip(source.actions, source.action_starts, strict=False):
        other, other_start = counterparts.get(action.name, (None, 0))
        if other is None or list(map(_kind, action.axes)) != list(map(_kind, other.axes)) or not action.ground_count:
            continue
        rows, column = slice(start, start + action.ground_count), 0
        base[rows] = other_start
        choices = np.indices([len(axis.values) for axis in action.axes]).reshape(len(action.axes), action.ground_count)
        for position, (axis, other_axis) in enumerate(zip(action.axes, other.axes, strict=True)):
            stride = int(np.prod([len(later.values) for later in other.axes[position + 1 :]]))
            if isinstance(axis.type, types.Ref):
                offsets.append(np.full(len(target.population.names) + 1, _NO_OFFSET))
                offsets[-1][list(target.choices(other_axis))] = stride * np.arange(len(other_axis.values))
                objects[rows, column] = np.array(source.choices(axis))[choices[position]]
                parameters[rows, column] = len(offsets) - 1
                column += 1
            else:
                offset = {target.show(v, other_axis.type): stride * n for n, v in enumerate(other_axis.values)}
                shifts = [offset.get(source.show(value, axis.type), _NO_OFFSET) for value in axis.values]
                base[rows] += np.array(shifts)[choices[position]]
    table = np.array(offsets, np.int64).reshape(len(offsets), len(target.population.names) + 1)
    return ActionMap(base, objects, parameters, table, _not_hashed())


def moves_actions(model: TaskModel, moving: Set[int]) -> bool:
    """Whether renaming these objects can change the number of an action."""
    if not model.has_plain_actions and action_table(model) is None:
        return False
    axes = (axis for action in model.actions for field in action.fields for axis in axes_of(field))
    return any(isinstance(axis.type, types.Ref) and not moving.isdisjoint(axis.values) for axis in axes)


def _not_hashed() -> HashedMap:
    return HashedMap(np.zeros((0, 0), np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64))


def _hashed_map(source: TaskModel, target: TaskModel) -> ActionMap:
    ours, theirs = action_table(source), action_table(target)
    if ours is not None and theirs is not None:
        *parts, entries = entry_map(source, ours, target, theirs, _NO_OFFSET)
        return ActionMap(parts[0], parts[1], parts[2], parts[3], HashedMap(entries, theirs.hashes, theirs.rows))
    if Task(source) != Task(target):
        raise no_table(source if ours is None else target, "a mapping between tasks")
    # Numbers by state are those of the canonical order, so no renaming changes them.
    count = room_for_records(source)
    nothing = np.zeros((count, 0), np.int64)
    return ActionMap(np.arange(count), nothing, nothing, np.zeros((0, 1), np.int64), _not_hashed())


def _kind(axis: ir.Axis) -> str:
    return str(types.unbounded(axis.type))


def new_twins(rank: np.ndarray, first_twin: np.ndarray, model: TaskModel) -> Twins:
    """Twins over the arrays that a keyer or a feature fills."""
    next_rank = np.arange(len(rank))
    for cell in model.cells:
        next_rank[list(cell[:-1])] = cell[1:]
    return Twins(rank, first_twin, next_rank, np.zeros(len(rank) + 1, np.int64))


@helper
def renamed(actions: ActionMap, action: int, images: np.ndarray) -> int:
    """The action with each of its objects replaced by its image, or NO_ACTION where there is none."""
    if len(actions.hashed.hashes):
        return _looked_up(actions, action, images)
    image = actions.base[action]
    for position in range(actions.objects.shape[1]):
        if actions.objects[action, position] != types.NO_OBJECT:
            image += actions.offsets[actions.parameters[action, position], images[actions.objects[action, position]]]
    return max(image, NO_ACTION)


def image_of(actions: ActionMap, action: int, images: np.ndarray) -> int:
    """`renamed`, for Python to call."""
    return (_renamed_natively if len(actions.hashed.hashes) else renamed)(actions, action, images)


@kernel
def _renamed_natively(actions: ActionMap, action: int, images: np.ndarray) -> int:
    return renamed(actions, action, images)


@helper
def _looked_up(actions: ActionMap, action: int, images: np.ndarray) -> int:
    entries, hashes, rows = actions.hashed
    total, width = actions.base[action], actions.objects.shape[1] // entries.shape[1]
    for entry in range(entries.shape[1]):
        plain, has_objects = entries[action, entry], False
        for slot in range(entry * width, (entry + 1) * width):
            if actions.objects[action, slot] != types.NO_OBJECT:
                offset = actions.offsets[actions.parameters[action, slot], images[actions.objects[action, slot]]]
                if offset == _NO_OFFSET:
                    return NO_ACTION
                plain, has_objects = plain + offset, True
        total += mix(plain) if has_objects else 0
    low, high = 0, len(hashes) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if hashes[middle] < total else (low, middle)
    return rows[low] if hashes[low] == total else NO_ACTION


@helper
def settle(twins: Twins, objects: np.ndarray) -> None:
    """Gives these objects their ranks in `twins.settled`, taking among twins the first ranks that are free."""
    _settle(twins, objects, False)


@helper
def _settle(twins: Twins, objects: np.ndarray, are_ranks: bool) -> None:
    for id_ in objects:
        twins.settled[id_] = types.NO_OBJECT
    for position in range(len(objects)):
        id_ = objects[position]
        if id_ == types.NO_OBJECT or twins.settled[id_] != types.NO_OBJECT:
            continue
        first = rank = twins.first_twin[id_ if are_ranks else twins.rank[id_]]
        for earlier in objects[:position]:
            if earlier != types.NO_OBJECT and twins.first_twin[earlier if are_ranks else twins.rank[earlier]] == first:
                rank = max(rank, twins.next_rank[twins.settled[earlier]])
        twins.settled[id_] = rank


@helper
def action_column(actions: ActionMap, action: int, twins: Twins) -> int:
    """The action by the ranks of its objects. Actions that differ only by twins have one column."""
    are_ranks = len(actions.hashed.hashes) > 0
    if are_ranks:  # The order of an array's entries goes by the objects, and must not go by their names.
        action = renamed(actions, action, twins.rank)
    _settle(twins, actions.objects[action], are_ranks)
    return renamed(actions, action, twins.settled)
