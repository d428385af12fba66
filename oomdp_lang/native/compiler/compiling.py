"""Compiles a kernel or a closure to an object file."""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from oomdp_lang.errors import OomdpError
from oomdp_lang.native import arguments
from oomdp_lang.native.arguments import Code, Description
from oomdp_lang.native.coded import Parts
from oomdp_lang.native.compiler.doubles import DOUBLES
from oomdp_lang.native.compiler.pipeline import ClosureCompiler, KernelCompiler, ScalarCompiler, function_compiler
from oomdp_lang.native.compiler.registration import register_waiting
from oomdp_lang.native.compiler.wrappers import word_format

_PIPELINES = {"kernel": KernelCompiler, "scalar": ScalarCompiler, "closure": ClosureCompiler}


def compiled(function: Callable[..., Any], kind: str, description: Description) -> Code:
    """The description is that of a kernel's arguments, or of a closure's tuple."""
    if numba.config.DISABLE_JIT:
        raise OomdpError(
            "NUMBA_DISABLE_JIT is set, but learning and solving need compiled code: "
            "run this once without it, and later runs load that code from the cache"
        )
    _announce()
    data, word = _type_of(description), types.int64
    signature = ((types.CPointer(data), word, word, word), word) if kind == "closure" else (data.types, None)
    with global_compiler_lock:
        register_waiting()
        result = function_compiler(function, _PIPELINES[kind]).compile(*signature)
        result.library.finalize()
    given, library = result.signature.return_type, result.library
    formats = word_format(data), word_format(given)
    return Code(library.object_file, library.needs_numba, *formats, isinstance(given, types.BaseTuple))


def offer_symbols() -> None:
    """Lets LLVM find the functions of Numba's own library."""
    rtsys.initialize(cpu_target.target_context)


def _type_of(description: Description) -> Any:
    if isinstance(description, type):
        return types.none if description is type(None) else numba.from_dtype(np.dtype(description))
    if isinstance(description[0], np.dtype):
        dtype, dimensions, flags = description
        layout = "C" if flags & arguments.C_CONTIGUOUS else "F" if flags & arguments.F_CONTIGUOUS else "A"
        is_fixed, is_aligned = not flags & arguments.WRITEABLE, bool(flags & arguments.ALIGNED)
        return types.Array(numba.from_dtype(dtype), dimensions, layout, is_fixed, aligned=is_aligned)
    kind, *items = description
    return DOUBLES if kind is Parts else types.BaseTuple.from_types(list(map(_type_of, items)), kind)


@cache
def _announce() -> None:
    logging.getLogger("oomdp_lang").info("Compiling the learners, once: later runs load them from the cache.")
