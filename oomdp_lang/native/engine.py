"""Turns LLVM IR into machine code, and keeps that code alive."""

import ctypes
import sys
import weakref
from collections.abc import Callable
from functools import cache
from threading import Lock

from llvmlite import binding

MATHS_PREFIX = "oomdp_"
"""Under a private name LLVM cannot rewrite a call, say `sin` and `cos` into a `sincos` that may not link."""

_MATHS = (
    *("exp", "log", "log1p", "sin", "cos", "tan", "atan2", "hypot", "pow", "fmod"),
    *("asin", "acos", "atan", "sinh", "cosh", "tanh", "lgamma"),
)
SIGNATURE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
_LOCK = Lock()


class Engine:
    """One compiled module. Its functions' addresses are valid as long as this object lives."""

    def __init__(self, text: str, vectorises: bool = False) -> None:
        with _LOCK:
            _initialise()
            # An engine takes its machine with it when it is freed, so none can be shared.
            machine = binding.Target.from_default_triple().create_target_machine(
                cpu=binding.get_host_cpu_name(), features=binding.get_host_cpu_features().flatten(), opt=2, jit=True
            )
            self._context = binding.create_context()
            module = binding.parse_assembly(text, self._context)
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            module.verify()
            tuning = binding.create_pipeline_tuning_options(speed_level=2)
            tuning.loop_vectorization, tuning.slp_vectorization = vectorises, False
            passes = binding.create_pass_builder(machine, tuning)
            manager = passes.getModulePassManager()
            manager.run(module, passes)
            # llvmlite's own `close` finds the empty `_dispose` of another base class, and so leaks the passes.
            binding.NewPassManager._dispose(manager)
            manager.detach()
            self._engine = binding.create_mcjit_compiler(module, machine)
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
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    for name in _MATHS:
        binding.add_symbol(MATHS_PREFIX + name, ctypes.cast(library[name], ctypes.c_void_p).value)
