"""Loads an object file, and keeps its code alive."""

import ctypes
import sys
import weakref
from collections.abc import Callable
from functools import cache
from threading import Lock

from llvmlite import binding

from oomdp_lang.native.machine_code import host_machine

MATHS_PREFIX = "oomdp_"
"""Under a private name LLVM cannot rewrite a call, say `sin` and `cos` into a `sincos` that may not link."""

_MATHS = (
    *("exp", "log", "log1p", "sin", "cos", "tan", "atan2", "hypot", "pow", "fmod"),
    *("asin", "acos", "atan", "sinh", "cosh", "tanh", "lgamma"),
)
SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
C_LIBRARY = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
_LOCK = Lock()


class Engine:
    """One compiled module. Its functions' addresses are valid as long as this object lives."""

    def __init__(self, object_file: bytes) -> None:
        with _LOCK:
            _initialise()
            self._context = binding.create_context()
            # An engine takes its machine with it when it is freed, so none can be shared. It compiles nothing.
            machine, empty = host_machine(0), binding.parse_assembly("", self._context)
            empty.triple = machine.triple
            self._engine = binding.create_mcjit_compiler(empty, machine)
            self._engine.add_object_file(binding.ObjectFileRef.from_data(object_file))
            self._engine.finalize_object()
        # At exit the code may still be running in a thread, and LLVM's lock may be gone.
        weakref.finalize(self, _free, self._engine, self._context).atexit = False

    def address(self, name: str) -> int:
        return self._engine.get_function_address(name)

    def function(self, name: str) -> Callable[[int, int, int, int], int]:
        return SIGNATURE(self.address(name))


def _free(engine: binding.ExecutionEngine, context: object) -> None:
    """The engine's module belongs to the context, which is held here so that it goes last."""
    engine.close()


@cache
def _initialise() -> None:
    for name in _MATHS:
        binding.add_symbol(MATHS_PREFIX + name, ctypes.cast(C_LIBRARY[name], ctypes.c_void_p).value)
