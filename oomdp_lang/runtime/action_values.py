"""Actions as Python shows and takes them, their text, and their records."""

import ast
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from oomdp_lang.arguments import expect, shown
from oomdp_lang.codegen.layout import decode, encode
from oomdp_lang.errors import OomdpError, counted, unknown
from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.values import from_python, to_python, to_text

if TYPE_CHECKING:
    from oomdp_lang.runtime.task import Task

_CALL = re.compile(r"\s*([^\s(]+)\s*(?:\((.*)\))?\s*", re.DOTALL)
_NAME = re.compile(r'"."|(?<![\w.])[^\W\d]\w*(?:\[\d+\])?')
_LITERALS = {"true": "True", "false": "False", "none": "None"}


class Cells(Mapping[Any, Any]):
    """An array argument: the cells that are not false, 0 or None. With several axes, a key is a tuple."""

    def __init__(self, cells: dict[Any, Any], blank: Any) -> None:
        self._cells, self._blank = cells, blank

    def __getitem__(self, key: Any) -> Any:
        return self._cells.get(key, self._blank)

    def __contains__(self, key: object) -> bool:
        return key in self._cells

    def __iter__(self) -> Iterator[Any]:
        return iter(self._cells)

    def __len__(self) -> int:
        return len(self._cells)

    def __hash__(self) -> int:
        return hash(frozenset(self._cells.items()))

    def __repr__(self) -> str:
        return repr(self._cells)


@dataclass(frozen=True)
class Action:
    """A ground action: a name and its arguments. It prints as text that every call takes in its place."""

    name: str
    arguments: tuple[Any, ...]
    """Numbers and bools, the names of objects and enum members, and for an array a mapping of its cells."""
    _index: "int | Task | State" = field(compare=False)
    """Its number, or the task or the state in which to find it."""

    @property
    def index(self) -> int:
        """Its place among the task's ground actions."""
        known = self._index
        if isinstance(known, State):
            return known.task.action_space.index(self, known)
        return known if isinstance(known, int) else known.action_space.index(self)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Unlike that of a string, it orders a set of actions alike in every process."""
        return zlib.crc32(repr(self).encode())

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(_text, self.arguments))})" if self.arguments else self.name


def why_illegal(action: Action, state: State) -> str:
    """The reason that an action is not legal in a state that is not terminal."""
    objects = state.task.model.population.ids
    absent = [name for name in _NAME.findall(str(action).partition("(")[2]) if name in objects and name not in state]
    return f"`{absent[0]}` does not exist in this state" if absent else "its `requires` does not hold"


def _text(argument: object) -> str:
    if isinstance(argument, Cells):
        cells = (f"{to_text(key)}: {to_text(value)}" for key, value in sorted(argument.items(), key=_by_name))
        return f"{{{', '.join(cells)}}}"
    return to_text(argument)


def _by_name(cell: tuple[Any, Any]) -> list[object]:
    """An order of cells that is the same in every task, with `a[2]` before `a[10]`."""
    return [int(part) if position % 2 else part for position, part in enumerate(re.split(r"(\d+)", to_text(cell[0])))]


def parse_action(text: str) -> tuple[str, tuple[Any, ...]]:
    """The name and the arguments in an action's text, such as `press({lamps[0]: true}, 0.5)`."""
    if (call := _CALL.fullmatch(text)) is None or not (call[2] or "").strip():
        return (call[1] if call else text), ()
    quoted = _NAME.sub(lambda name: _LITERALS.get(name[0]) or repr(name[0].strip('"')), call[2])
    try:
        return call[1], ast.literal_eval(f"({quoted},)")
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        examples = "`go(north)`, `torque(0.5)` or `press({lamps[0]: true})`"
        raise OomdpError(f"cannot read the action {shown(text)}; an action is written as in {examples}") from None


def record_of(name: str, arguments: Sequence[object], model: TaskModel) -> np.ndarray:
    """The record of an action. Arrays at the end may be left out."""
    names, record = [action.name for action in model.actions], np.zeros(model.record_words, np.int64)
    if expect(name, str, "the name of an action") not in names:
        raise OomdpError(unknown("action", name, names))
    record[0] = names.index(name)
    fields = model.actions[record[0]].fields
    if len(arguments) > len(fields) or not all(field.axes for field in fields[len(arguments) :]):
        raise OomdpError(f"`{name}` takes {counted(len(fields), 'argument')}, not {len(arguments)}")
    for given, each in zip([*arguments, *[{}] * len(fields)], fields, strict=False):
        what, cells = f"`{each.local.name}` of `{name}`", record[each.offset : each.offset + each.size]
        if each.axes:
            _write_cells(given, each, cells, what, model)
        else:
            cells[:] = encode(from_python(given, each.type, model, what), each.type)
    return record


def arguments_of(record: np.ndarray, model: TaskModel) -> tuple[Any, ...]:
    """The arguments in a record."""
    return tuple(_read(record[f.offset : f.offset + f.size], f, model) for f in model.actions[record[0]].fields)


def _read(words: np.ndarray, field: ir.Field, model: TaskModel) -> Any:
    def value(cells: np.ndarray) -> Any:
        return to_python(decode(cells, field.type), field.type, model)

    if not field.axes:
        return value(words)
    cells = {}
    for place in np.flatnonzero(words != field.blank).tolist():
        key, rest = list[Any](), place
        for axis in reversed(field.axes):
            rest, index = divmod(rest, len(axis.values))
            key.insert(0, to_python(axis.values[index], axis.type, model))
        cells[tuple(key) if key[1:] else key[0]] = value(words[place:])
    return Cells(cells, value(np.array([field.blank])))


def _write_cells(given: object, field: ir.Field, cells: np.ndarray, what: str, model: TaskModel) -> None:
    cells[:] = field.blank
    written = set()
    for key, value in _cells(given, field, what, model):
        if len(key) != len(field.axes):
            raise OomdpError(f"a cell of {what} has {len(field.axes)} indexes, not {shown(key)}")
        place = 0
        for index, axis in zip(key, field.axes, strict=True):
            place = (
                place * len(axis.values)
                + from_python(index, axis.type, model, f"an index of {what}")
                - axis.values.start
            )
        cells[place] = encode(from_python(value, field.type, model, f"a cell of {what}"), field.type)[0]
        written.add(place)
    if len(written) < field.size and not types.contains(field.type, field.default):
        raise OomdpError(f"{what} needs a value for each of its {field.size:,} cells, as {field.type} has no 0 or None")


def _cells(given: object, field: ir.Field, what: str, model: TaskModel) -> Iterator[tuple[tuple[Any, ...], object]]:
    """From a mapping, which may nest; a set of the true cells; or all values, in the order of declaration."""
    if isinstance(given, Set) and field.type == types.BOOL:
        given = dict.fromkeys(given, True)
    if isinstance(given, Mapping):
        for key, value in given.items():
            indexes = key if isinstance(key, tuple) else (key,)
            inner = _cells(value, field, what, model) if isinstance(value, Mapping | Set) else [((), value)]
            yield from (((*indexes, *rest), cell) for rest, cell in inner)
        return
    values, shape = np.array(given, object), tuple(len(axis.values) for axis in field.axes)
    if values.shape != shape:
        raise OomdpError(
            f"{what} is an array: give a dict of its cells, or values of shape {shape}, not {shown(given)}"
        )
    keys = product(*([to_python(v, axis.type, model) for v in model.choices(axis)] for axis in field.axes))
    yield from zip(keys, values.flat, strict=True)
