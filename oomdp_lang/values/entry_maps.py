"""What carries the rows of one table of actions to those of another: the parts of their hashes."""

import numpy as np

from oomdp_lang.codegen.numbering import ACTION_FACTOR, POSITION_FACTOR, ActionTable
from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.runtime.numbering import has_entry, hashes_of


def axes_of(field: ir.Field) -> tuple[ir.Axis, ...]:
    """Those of its indexes, and then that of its value."""
    return *field.axes, ir.Axis(field.type, field.values or range(0))


def entry_map(
    source: TaskModel, ours: ActionTable, target: TaskModel, theirs: ActionTable, no_offset: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The `base`, `objects`, `parameters` and `offsets` of an `ActionMap`, and its hashed `entries`."""
    fields = [field for action in source.actions for field in action.fields]
    width = max((sum(isinstance(axis.type, types.Ref) for axis in axes_of(field)) for field in fields), default=0)
    shape = len(ours), max(1, ours.positions.shape[1])
    objects, parameters = np.full((2, *shape, width), types.NO_OBJECT)
    positions, words = np.zeros((2, *shape), np.int64)
    actions, offsets = np.full(len(ours), -1), list[np.ndarray]()
    counterparts = {action.name: (number, action) for number, action in enumerate(target.actions)}
    for number, action in enumerate(source.actions):
        image, other = counterparts.get(action.name, (-1, action))
        if image < 0 or list(map(_form, action.fields)) != list(map(_form, other.fields)):
            continue
        actions[ours.actions == number] = image
        for field, other_field in zip(action.fields, other.fields, strict=True):
            cells = np.nonzero((ours.actions == number)[:, None] & has_entry(field, ours.positions))
            sizes = [len(axis.values) for axis in field.axes]
            indexes = np.unravel_index(ours.positions[cells] - field.offset, sizes) if sizes and field.size else ()
            position, slot, stride = np.full(len(cells[0]), other_field.offset), 0, other_field.size
            for index, axis, other_axis in zip(indexes, field.axes, other_field.axes, strict=False):
                values, stride = index + axis.values.start, stride // max(1, len(other_axis.values))
                if isinstance(axis.type, types.Ref):
                    objects[(*cells, slot)], parameters[(*cells, slot)], slot = values, len(offsets), slot + 1
                    steps = stride * np.arange(len(other_axis.values)) * POSITION_FACTOR
                    offsets.append(_offsets(other_axis.values, steps, target, no_offset))
                else:
                    position += stride * (values - other_axis.values.start)
                    actions[cells[0][(values < other_axis.values.start) | (values >= other_axis.values.stop)]] = -1
            value = ours.words[cells]
            if isinstance(field.type, types.Ref):
                ids = other_field.values or range(0)
                objects[(*cells, slot)], parameters[(*cells, slot)], value = value, len(offsets), np.zeros_like(value)
                offsets.append(_offsets(ids, np.array(ids, np.int64), target, no_offset))
            elif other_field in theirs.grids:
                grid = np.array(theirs.grids[other_field])
                value = grid[np.abs(value.view(np.float64)[:, None] - grid).argmin(axis=1)].view(np.int64)
                if field.axes:  # A cell that becomes 0 is no entry.
                    position[value == 0] = 0
                    objects[cells[0][value == 0], cells[1][value == 0]] = types.NO_OBJECT
            positions[cells], words[cells] = position, value
    # An action without an image gets a hash that no row has.
    base = hashes_of(np.zeros_like(actions), positions * (objects == types.NO_OBJECT).all(axis=2), words)
    table = np.array(offsets, np.int64).reshape(len(offsets), len(target.population.names) + 1)
    flat = (part.reshape(len(ours), shape[1] * width) for part in (objects, parameters))
    return base + actions * ACTION_FACTOR, next(flat), next(flat), table, positions * POSITION_FACTOR + words


def _form(field: ir.Field) -> list[object]:
    return [
        axis.type if isinstance(axis.type, types.Enum) else str(types.unbounded(axis.type)) for axis in axes_of(field)
    ]


def _offsets(ids: range, values: np.ndarray, target: TaskModel, no_offset: int) -> np.ndarray:
    offsets = np.full(len(target.population.names) + 1, no_offset)
    offsets[ids.start : ids.stop] = values
    return offsets
