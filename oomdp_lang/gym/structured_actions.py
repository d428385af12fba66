"""Actions with real or array arguments as a `Box`, `MultiBinary`, `MultiDiscrete` or `Dict`."""

from collections.abc import Callable, Mapping
from math import inf
from typing import Any

import numpy as np
from gymnasium import spaces

from oomdp_lang.arguments import shown
from oomdp_lang.codegen.layout import decode
from oomdp_lang.codegen.observations import cell_names
from oomdp_lang.codegen.record_inputs import Argument, Records
from oomdp_lang.errors import OomdpError, counted, unknown
from oomdp_lang.gym.actions import Actions
from oomdp_lang.model import types
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.compiled import address
from oomdp_lang.runtime.task import Task

CHOICE = "action"
"""The key, and the name, of the choice among the actions."""
_WIDE = 2**31 - 1
"""The bound that a space shows for an int that has none. Samples from all 64 bits would overflow at once."""


class Structured(Actions):
    """Arguments of one kind are a flat array. Otherwise each is an entry of a dict, shaped as it is declared."""

    input: Records
    info = {"action_replaced": "replaced", "action_clipped": "clipped", "is_success": "succeeded"}  # noqa: RUF012

    def __init__(self, task: Task) -> None:
        self.task, self.input = task, Records(task.model)
        records = self.input
        self._arguments = {f"{a.action.name}." * records.has_choice + a.field.local.name: a for a in records.arguments}
        self._parts = {CHOICE: slice(0, 1)} if records.has_choice else {}
        self._parts |= {key: slice(a.start, a.start + a.field.size) for key, a in self._arguments.items()}
        kinds = {_kind(argument) for argument in records.arguments} | ({"discrete"} if records.has_choice else set())
        if kinds == {"binary", "discrete"}:
            kinds = {"discrete"}
        self._kind = kinds.pop() if len(kinds) == 1 else "dict"

    def space(self) -> spaces.Space[Any]:
        records = self.input
        bounds = np.empty((records.width, 2))
        bounds[0] = 0, len(records.choices) - 1
        for key, argument in self._arguments.items():
            bounds[self._parts[key]] = argument.bounds
        if self._kind != "dict":
            return _space(self._kind, *bounds.T)
        entries = [(CHOICE, _space("discrete", *bounds[0]))] if records.has_choice else []
        for key, argument in self._arguments.items():
            kind = _kind(argument)
            shape = [len(axis.values) for axis in argument.field.axes] or [1] * (kind in ("real", "int"))
            entries.append((key, _space(kind, *(ends.reshape(shape) for ends in bounds[self._parts[key]].T))))
        return spaces.Dict(entries)

    def names(self) -> Any:
        names = {CHOICE: [action.name for action in self.input.choices]} if self.input.has_choice else {}
        names |= {key: list(cell_names(key, a.field.axes, self.task.layout)) for key, a in self._arguments.items()}
        if self._kind == "dict":
            return names
        return [CHOICE] * self.input.has_choice + [name for key in self._arguments for name in names[key]]

    def writer(self, buffer: np.ndarray) -> Callable[[Any], None]:
        """The buffer may also be one row."""
        shape = buffer.shape

        def write_array(action: Any) -> None:
            if type(action) is np.ndarray and action.shape == shape and action.dtype.kind in "fib":
                buffer[...] = action
            elif len(shape) == 1 and isinstance(action, Action | str):
                buffer[:] = self._row_of(action)
            else:
                _put(buffer, action, "the action")

        parts = {key: buffer[..., part] for key, part in self._parts.items()}
        # An array that is left out is all false or 0. Anything else is missed only if its action is chosen.
        blanks = {key: _number(a, a.field.blank) for key, a in self._arguments.items() if a.field.axes}

        def write_dict(action: Any) -> None:
            if len(shape) == 1 and isinstance(action, Action | str):
                return write_array(action)
            if not isinstance(action, Mapping):
                raise OomdpError(f"expected an action as a dict with {', '.join(parts)}, but got {shown(action)}")
            for key in action.keys() - parts.keys():
                raise OomdpError(unknown("part of an action", str(key), parts))
            for key, part in parts.items():
                if key in action:
                    _put(part, action[key], f"`{key}`")
                else:
                    part[...] = blanks.get(key, np.nan)
            return None

        return write_dict if self._kind == "dict" else write_array

    def malformed(self, row: Any) -> OomdpError:
        keys = [key for key, part in self._parts.items() if np.isnan(row[part]).any()]
        if self.input.has_choice and CHOICE not in keys:
            chosen = self.input.choices[round(np.clip(row[0], 0, len(self.input.choices) - 1))]
            keys = [key for key in keys if self._arguments[key].action is chosen]
        return OomdpError(f"the action's `{keys[0]}` is missing or not a number")

    def taken(self, context: np.ndarray, number: int) -> Action:
        record = context[(number - address(context)) // 8 :][: self.task.model.record_words]
        return self.task.action_space.from_record(record)

    def _row_of(self, action: Action | str) -> np.ndarray:
        record, row = self.task.action_space.record(action), np.zeros(self.input.width)
        chosen = self.task.model.actions[record[0]]
        row[0] = self.input.choices.index(chosen)
        for key, argument in self._arguments.items():
            if argument.action is chosen:
                words = record[argument.field.offset :][: argument.field.size]
                row[self._parts[key]] = [_number(argument, word) for word in words.tolist()]
        return row


def _number(argument: Argument, word: int) -> float:
    """What stands in an action for a word of a record."""
    if isinstance(argument.field.type, types.Ref) and word == types.NO_OBJECT:
        return word
    return decode(np.array([word]), argument.field.type) - argument.first_id


def _kind(argument: Argument) -> str:
    if argument.field.type == types.BOOL:
        return "binary"
    if types.is_real(argument.field.type):
        return "real"
    return "int" if inf in map(abs, argument.bounds) else "discrete"


def _space(kind: str, low: np.ndarray, high: np.ndarray) -> spaces.Space[Any]:
    if kind == "real":
        return spaces.Box(low.astype(np.float32), high.astype(np.float32))
    if kind == "int":
        low = np.where(low == -inf, np.minimum(high, 0) - _WIDE, low)
        high = np.where(high == inf, np.maximum(low, 0) + _WIDE, high)
        return spaces.Box(low.astype(np.int64), high.astype(np.int64), dtype=np.int64)
    if not low.ndim:
        return spaces.Discrete(int(high - low) + 1, start=int(low))
    if kind == "binary":
        return spaces.MultiBinary(low.size if low.ndim == 1 else low.shape)
    return spaces.MultiDiscrete((high - low).astype(np.int64) + 1, start=low.astype(np.int64))


def _put(target: np.ndarray, value: Any, what: str) -> None:
    """Any shape serves that has the right count of numbers for each environment."""
    try:
        given = np.asarray(value)
    except ValueError:
        given = np.asarray(None)
    if (
        given.dtype.kind not in "fiub"
        or given.size != target.size
        or given.shape[: target.ndim - 1] != target.shape[:-1]
    ):
        each = f" for each of {len(target):,} environments" * (target.ndim > 1)
        raise OomdpError(f"{what} needs {counted(target.shape[-1], 'number')}{each}, but got {shown(value)}")
    target[...] = given.reshape(target.shape)
