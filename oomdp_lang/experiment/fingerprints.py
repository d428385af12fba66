"""Tells the versions of a user's method apart, so that results of two versions are never mixed."""

import dis
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from oomdp_lang.experiment.user_code import PACKAGE, Function


def fingerprint(function: Function) -> str:
    """It changes with the code of the function and of the user's helpers, and with the values that they read."""
    return hashlib.sha256(repr(_Reader(function).description).encode()).hexdigest()[:16]


def own_modules(function: Function) -> set[ModuleType]:
    """The modules that it refers to, apart from installed libraries."""
    return _Reader(function).modules


class _Reader:
    """Follows what a function refers to, as far as the code of installed libraries."""

    def __init__(self, function: Function) -> None:
        self.modules: set[ModuleType] = set()
        self._seen: dict[int, Any] = {}
        self.description = self._describe(function, is_root=True)

    def _describe(self, value: Any, is_root: bool = False) -> Any:
        match value:
            case None | Number() | str() | bytes() | range() | Path():
                return repr(value)
            case tuple():
                return list(map(self._describe, value))
            case set() | frozenset():
                return sorted(map(repr, map(self._describe, value)))
            case np.ndarray() if not value.dtype.hasobject:
                return value.shape, hashlib.sha256(value.tobytes()).hexdigest()
            case CodeType():
                return value.co_code, value.co_names, self._describe(value.co_consts)
            case ModuleType():
                return value.__name__
        if id(value) in self._seen:
            return None
        self._seen[id(value)] = value  # Alive, so that its id is not used again.
        match value:
            case list() | dict():
                return self._describe(tuple(value.items() if isinstance(value, dict) else value))
            case partial():
                return self._describe(value.func, is_root), self._describe((value.args, value.keywords))
            case MethodType():
                return self._describe((value.__func__, value.__self__))
            case cached_property():
                return self._describe(value.func)
            case property():
                return self._describe(value.fget)
            case FunctionType() if self._is_own(value.__module__) or is_root:
                return self._describe((value.__code__, value.__defaults__, value.__kwdefaults__, *self._read_by(value)))
            case type() if self._is_own(value.__module__):
                members = {n: v for n, v in vars(value).items() if not n.startswith("__") or inspect.isfunction(v)}
                return self._describe((value.__bases__, members))
            case FunctionType() | type():
                return value.__qualname__
        if self._is_own(type(value).__module__) or is_root:
            return self._describe((type(value), getattr(value, "__dict__", None)))
        return self._describe(inspect.unwrap(value) if callable(value) and "__wrapped__" in dir(value) else type(value))

    def _read_by(self, function: FunctionType) -> Iterator[Any]:
        """Its globals and closure. Lists and sets among them are left out, since a run may keep its log there."""
        uses = list(_uses(function.__code__))
        names, globals_ = (sorted({use.argval for use in uses if kind in use.opname}) for kind in ("", "GLOBAL"))
        found = [function.__globals__[name] for name in globals_ if name in function.__globals__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # It is empty.
                found.append(cell.cell_contents)
        for value in found:
            if isinstance(value, ModuleType) and self._is_own(value.__name__):
                members = (vars(value)[name] for name in names if name in vars(value))
                found += [member for member in members if not any(member is other for other in found)]
            elif not isinstance(value, list | set):
                yield value

    def _is_own(self, name: str | None) -> bool:
        """Whether a module is the user's: a notebook, a script, or a file outside the installed libraries."""
        module = sys.modules.get(name or "")
        if module is None or name == "__main__":
            return True
        path = Path(getattr(module, "__file__", None) or PACKAGE)
        is_installed = {"site-packages", "dist-packages"} & set(path.parts)
        if is_installed or path.is_relative_to(PACKAGE) or path.is_relative_to(sysconfig.get_path("stdlib")):
            return False
        self.modules.add(module)
        return True


def _uses(code: CodeType) -> Iterator[dis.Instruction]:
    """The instructions that name a global or an attribute."""
    yield from (use for use in dis.get_instructions(code) if use.opcode in dis.hasname)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _uses(constant)
