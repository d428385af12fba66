"""The language's values as Python shows and takes them: enum members and objects by name, `none` as None."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from numbers import Integral, Real
from textwrap import dedent
from typing import Any

import numpy as np

from oomdp_lang.arguments import shown
from oomdp_lang.errors import OomdpError
from oomdp_lang.model import ir, types
from oomdp_lang.model.grids import Grid
from oomdp_lang.model.task import TaskModel


def to_python(value: Any, type_: types.Type, model: TaskModel) -> Any:
    """A value of the model as users see it."""
    match type_:
        case types.Tuple():
            return tuple(to_python(*pair, model) for pair in zip(value, type_.items, strict=True))
        case types.List():
            return [to_python(item, type_.item, model) for item in value]
        case types.Ref() | types.NONE if value == types.NO_OBJECT:
            return None
        case types.Ref() | types.Enum():
            return model.show(value, type_)
        case types.CHAR:
            return chr(value)
        case types.BOOL:
            return bool(value)
    return value


def from_python(value: object, type_: types.Type, model: TaskModel, what: str) -> Any:
    """A user's value as the model holds it. It must lie within the type; `what` names it in the error."""
    converted = _convert(value, type_, model)
    if converted is None or not types.contains(type_, converted):
        members = f" ({', '.join(type_.members)})" if isinstance(type_, types.Enum) else ""
        raise OomdpError(f"{what} must be {type_}{members}, not {shown(value)}")
    return converted


def _convert(value: object, type_: types.Type, model: TaskModel) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    is_bool = isinstance(value, bool | np.bool_)
    match type_:
        case types.Tuple() if isinstance(value, Sequence) and len(value) == len(type_.items):
            items = tuple(_convert(*pair, model) for pair in zip(value, type_.items, strict=True))
            return None if None in items else items
        case types.Number(is_real=True) if isinstance(value, Real) and not is_bool:
            with suppress(OverflowError):
                return float(value) if math.isfinite(value) else None
        case types.Number() if isinstance(value, Integral) and not is_bool:
            return int(value) if types.INT_MIN <= int(value) <= types.INT_MAX else None
        case types.Enum() if isinstance(value, str) and value in type_.members:
            return type_.members.index(value)
        case types.Ref() if value is None:
            return types.NO_OBJECT
        case types.Ref():
            id_ = None if isinstance(value, Integral) else model.population.ids.get(str(value))
            return id_ if id_ is not None and id_ in model.population.extents[type_.cls.name] else None
        case types.CHAR if isinstance(value, str) and len(value) == 1:
            return ord(value)
        case types.BOOL if is_bool:
            return bool(value)
    return None


def override_text(name: str, value: object, replaced: ir.Const | None) -> str:
    """The expression for a Python value that replaces a constant or a setting. A grid may be given as its rows."""
    value = value.tolist() if isinstance(value, np.ndarray) else value
    is_grid = replaced is not None and replaced.type == types.GRID
    if is_grid and isinstance(value, str) and "\n" in value.strip() and '"""' not in value:
        value = dedent(value).strip().splitlines()
    try:
        if is_grid and isinstance(value, list | tuple):
            return str(Grid(tuple(map(_row, reversed(value)))))
        return to_text(value)
    except RecursionError:
        raise OomdpError(f"cannot set `{name}`: its lists are nested too deeply") from None
    except OomdpError as error:
        raise OomdpError(f"cannot set `{name}`: {error}") from None


def _row(cells: object) -> str:
    is_list = isinstance(cells, list | tuple) and all(isinstance(cell, str) and len(cell) == 1 for cell in cells)
    row = "".join(cells) if is_list else cells  # type: ignore[arg-type]
    if not isinstance(row, str) or not row or row != row.strip() or not row.isprintable() or '"""' in row:
        raise OomdpError(f"a row of a grid is a text such as 'S..#', without spaces at its ends, not {shown(cells)}")
    return row


def _are_plain_numbers(items: list[object]) -> bool:
    """Whether Python prints them as the language does. Large tables then need no call for each item."""
    kinds = set(map(type, items))
    return kinds == {float} or (kinds == {int} and max(map(int.bit_length, items)) <= 64)  # type: ignore[arg-type]


def to_text(value: object) -> str:
    """A Python value as an expression. A string is taken to be one already."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    match value:
        case str():
            return value
        case bool():
            return "true" if value else "false"
        case int() if value.bit_length() > 64:
            raise OomdpError(f"{shown(value)} does not fit in a 64-bit int; give it as a float")
        case int():
            return repr(int(value))
        case float():
            return repr(float(value))
        case tuple():
            return f"({', '.join(map(to_text, value))})"
        case list() if _are_plain_numbers(value):
            return repr(list(value))
        case list():
            return f"[{', '.join(map(to_text, value))}]"
        case None:
            return "none"
    advice = "; give a table as a list of its values, or a list of lists" * isinstance(value, Mapping)
    raise OomdpError(f"{shown(value)} is not a number, a bool, a tuple, a list or the text of an expression{advice}")
