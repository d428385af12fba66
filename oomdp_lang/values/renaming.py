"""Carries ground actions over a renaming of objects, within one task or from one task to another."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.native.kernel import helper

NO_ACTION = -1
_NO_OFFSET = -(2**40)


class ActionMap(NamedTuple):
    """An action's image is its base plus, for each object that it takes, the offset of that object's image."""

    base: np.ndarray
    objects: np.ndarray
    parameters: np.ndarray
    offsets: np.ndarray
    """By parameter and object. The last column is that of no object."""


class Twins(NamedTuple):
    """An order of objects, in which those that cannot be told apart have consecutive ranks of their cell."""

    rank: np.ndarray
    first_twin: np.ndarray
    next_rank: np.ndarray
    settled: np.ndarray


def action_map(source: TaskModel, target: TaskModel) -> ActionMap:
    """Actions correspond by name. One that the target lacks has no image."""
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
    return ActionMap(base, objects, parameters, table)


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
    image = actions.base[action]
    for position in range(actions.objects.shape[1]):
        if actions.objects[action, position] != types.NO_OBJECT:
            image += actions.offsets[actions.parameters[action, position], images[actions.objects[action, position]]]
    return max(image, NO_ACTION)


@helper
def settle(twins: Twins, objects: np.ndarray) -> None:
    """Gives these objects their ranks in `twins.settled`, taking among twins the first ranks that are free."""
    for id_ in objects:
        twins.settled[id_] = types.NO_OBJECT
    for position in range(len(objects)):
        id_ = objects[position]
        if id_ == types.NO_OBJECT or twins.settled[id_] != types.NO_OBJECT:
            continue
        first = rank = twins.first_twin[twins.rank[id_]]
        for earlier in objects[:position]:
            if earlier != types.NO_OBJECT and twins.first_twin[twins.rank[earlier]] == first:
                rank = max(rank, twins.next_rank[twins.settled[earlier]])
        twins.settled[id_] = rank


@helper
def action_column(actions: ActionMap, action: int, twins: Twins) -> int:
    """The action by the ranks of its objects. Actions that differ only by twins have one column."""
    settle(twins, actions.objects[action])
    return renamed(actions, action, twins.settled)
