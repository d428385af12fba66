"""Many states at once: each is a row of words."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.codegen.layout import Layout, word_range
from oomdp_lang.model import types
from oomdp_lang.native.index import Index, find
from oomdp_lang.native.intrinsics import call
from oomdp_lang.native.kernel import kernel
from oomdp_lang.runtime.task import Task


class Words(NamedTuple):
    """What each word of a task's states holds."""

    names: list[str]
    types: list[types.Type]
    low: np.ndarray
    high: np.ndarray

    @property
    def is_integer(self) -> np.ndarray:
        """Which words hold an `int`."""
        return np.array([isinstance(type_, types.Number) and not type_.is_real for type_ in self.types], np.bool_)

    def admit(self, states: np.ndarray) -> np.ndarray:
        """Which states have every value within its type. Compiled code takes no others."""
        return np.logical_and.reduce((self.low <= states) & (states <= self.high), axis=1)


def words_of(task: Task, layout: Layout | None = None) -> Words:
    """The name, type and range of each word. That for shared data admits only the task's own."""
    model, layout, found = task.model, layout or task.layout, []
    for attribute in layout.held:
        scalars = types.scalars(attribute.type)
        for id_ in model.owners(attribute):
            for indexes, _ in layout.cells(id_, attribute):
                shown = ", ".join(model.show(i, axis.type) for i, axis in zip(indexes, attribute.axes, strict=True))
                name = f"{model.population.names[id_]}.{attribute.name}" + f"[{shown}]" * bool(indexes)
                found += [(name + f"[{item}]" * (len(scalars) > 1), type_) for item, type_ in enumerate(scalars)]
    found += [("the fixed data", types.Number(False, (0, 0)))] * bool(layout.shared)
    low, high = np.array([word_range(type_, model) for _, type_ in found], np.int64).reshape(-1, 2).T
    return Words([name for name, _ in found], [type_ for _, type_ in found], low, high)


def call_on_rows(function: int, context: int, inputs: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """The result of a compiled function for each row."""
    results = np.empty(len(inputs), np.int64)
    _call_on_rows(function, context, np.ascontiguousarray(inputs), outputs.view(np.int64), results)
    return results


def keys_of(task: Task, states: np.ndarray) -> np.ndarray:
    """The key of each state."""
    keyer, keys = task.keys.new_keyer(), np.zeros((len(states), task.keys.plan.words), np.int64)
    call_on_rows(keyer.function, keyer.context.ctypes.data, states, keys)
    return keys


def rows_in(index: Index, keys: np.ndarray) -> np.ndarray:
    """The row of each key, or MISSING."""
    rows = np.empty(len(keys), np.int64)
    _find_rows(index, np.ascontiguousarray(keys), rows)
    return rows


@kernel
def _call_on_rows(function: int, context: int, inputs: np.ndarray, outputs: np.ndarray, results: np.ndarray) -> None:
    for row in range(len(inputs)):
        results[row] = call(function, context, inputs[row], 0, outputs[row])


@kernel
def _find_rows(index: Index, keys: np.ndarray, rows: np.ndarray) -> None:
    for number in range(len(keys)):
        rows[number] = find(index, keys[number])
