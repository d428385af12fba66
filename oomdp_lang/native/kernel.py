"""Kernels: Python functions that are compiled once per install, and run free of the interpreter lock.

Their machine code needs nothing of Numba, which takes longer to import than most commands take to run.
"""

import ctypes
import pickle
import struct
from collections.abc import Callable
from functools import cache, partial, wraps
from typing import Any, NewType, TypeVar, cast

import numpy as np

from oomdp_lang.native.arguments import Description, flatten
from oomdp_lang.native.declarations import helper as helper
from oomdp_lang.native.declarations import method as method
from oomdp_lang.native.engine import SIGNATURE
from oomdp_lang.native.intrinsics import store_into
from oomdp_lang.native.kernel_cache import loaded

F = TypeVar("F", bound=Callable[..., Any])
Context = NewType("Context", int)
"""The address of a closure's tuple, which `load` reads."""

_PINNED_WORDS = 2048
_KERNEL = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)


class _Raised(ctypes.Structure):
    """Where a kernel's code holds the pickle of an exception."""

    _fields_ = (("address", ctypes.c_void_p), ("size", ctypes.c_int32))


class Entry:
    """A kernel's machine code for arguments of one description. It leaves its results in the place of their words."""

    def __init__(self, function: Callable[..., Any], kind: str, description: Description) -> None:
        self.address, code = loaded(function, kind, description)
        self._run, self._gives_tuple = _KERNEL(self.address), code.gives_tuple
        self.arguments, self.results = struct.Struct(code.argument_format), struct.Struct(code.result_format)
        self.word_count = max(self.arguments.size, self.results.size) // 8
        self._new_buffer = ctypes.c_int64 * self.word_count

    def call(self, words: list[Any]) -> Any:
        self.arguments.pack_into(buffer := self._new_buffer(), 0, *words)
        if raised := self._run(buffer):
            raise error_at(raised)
        return self.result(buffer, 0)

    def result(self, buffer: Any, offset: int) -> Any:
        found = self.results.unpack_from(buffer, offset)
        return found if self._gives_tuple else found[0] if found else None


def error_at(address: int) -> BaseException:
    """What a kernel has raised, if it gives an address."""
    place = _Raised.from_address(address)
    error, reasons, _ = pickle.loads(ctypes.string_at(place.address, place.size))
    return error(*reasons or ())


def kernel(function: F, kind: str = "kernel") -> F:
    """A function that Python calls. It takes scalars, arrays, None and tuples of these, and gives scalars or None."""
    entry_for = cache(partial(Entry, function, kind))

    @wraps(function)
    def call(*arguments: Any) -> Any:
        words: list[Any] = []
        held: list[Any] = []
        return entry_for(flatten(arguments, words, held)).call(words)

    vars(call)["entry_for"] = entry_for
    return cast(F, call)


def is_kernel(work: Callable[..., Any]) -> bool:
    """Whether it is a kernel, or a `partial` of one."""
    return hasattr(work.func if isinstance(work, partial) else work, "entry_for")


def scalar_kernel(function: F) -> F:
    """A kernel whose inner loops are so short that vectorising or unrolling them would slow it."""
    return kernel(function, "scalar")


class Closure:
    """A function over a named tuple, in the calling convention of compiled tasks: the tuple is its context.

    Kernels call it by address, so they compile once whatever kind of tuple is behind it. In the function the tuple
    is `load(context)`.
    """

    def __init__(
        self, function: Callable[[Context, int, int, int], int], data: tuple[Any, ...], holds: object = None
    ) -> None:
        """It keeps alive the tuple, and what it holds: whatever the tuple knows only by address."""
        self.data, self._holds = data, holds
        self._pinned = np.zeros(_PINNED_WORDS, np.int64)
        _pin(self._pinned, data)
        self.context: int = self._pinned.ctypes.data
        self.function: int = loaded(function, "closure", flatten(data, [], []))[0]

    def __call__(self, input_: int, number: int, output: int) -> int:
        return SIGNATURE(self.function)(self.context, input_, number, output)


class Callback(Closure):
    """A Python function in a closure's place. Each call takes the interpreter lock, and must not raise."""

    def __init__(self, function: Callable[[int, int, int], int]) -> None:
        self._compiled = SIGNATURE(lambda _, *arguments: function(*arguments))
        self.context, self.function = 0, ctypes.cast(self._compiled, ctypes.c_void_p).value or 0


@kernel
def _pin(words: np.ndarray, data: Any) -> None:
    store_into(words, data)
