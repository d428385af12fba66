"""Checks what callers pass to public functions, so that a wrong argument gets a message and not a traceback."""

import os
import reprlib
from numbers import Integral
from pathlib import Path
from types import UnionType
from typing import TypeVar

from oomdp_lang.errors import OomdpError, shortened

T = TypeVar("T")

A_TASK = "a task, such as `domain.task()`"
A_POLICY = "a policy, such as `solve(task).policy`"
_LONGEST_VALUE = 120


class _Brief(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        return repr(x) if x.bit_length() < 128 else "a number of about 40 digits or more"


_BRIEF = _Brief()
_BRIEF.maxstring = _BRIEF.maxother = _LONGEST_VALUE
_BRIEF.maxlevel = 3


def shown(value: object) -> str:
    """A value as a message cites it: on one line, and short whatever its size."""
    return shortened(" ".join(_BRIEF.repr(value).split()), _LONGEST_VALUE)


def expect(value: T, kind: type | UnionType, what: str) -> T:
    """The value, which must be of that kind. `what` describes the kind, as in "the name of a task"."""
    if not isinstance(value, kind):
        raise OomdpError(f"expected {what}, but got {shown(value)}")
    return value


def expect_function(value: T, name: str) -> T:
    """The value, which must be callable."""
    if not callable(value):
        raise OomdpError(f"`{name}` must be a function, not {shown(value)}")
    return value


def whole(value: object, name: str, low: int = 0, high: int = 2**63 - 1) -> int:
    """The value, which must be a whole number within the bounds."""
    if not isinstance(value, Integral) or isinstance(value, bool) or not low <= int(value) <= high:
        raise OomdpError(f"`{name}` must be a whole number from {low:,} to {high:,}, not {shown(value)}")
    return int(value)


def flag(value: object, name: str) -> bool:
    """The value, which must be true or false. A text such as "no" would count as true."""
    if getattr(value, "ndim", 0) or value not in (True, False):
        raise OomdpError(f"`{name}` must be True or False, not {shown(value)}")
    return bool(value)


def as_path(value: object) -> Path:
    """The value, which must be a text or a path that can name a file."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise OomdpError(f"expected a path, but got {shown(value)}")
    return Path(text)
