"""How kernels are compiled: once per install, without reference counts, free of the interpreter lock."""

import ctypes
from collections.abc import Callable
from functools import cache, wraps
from typing import Any, NewType, TypeVar, cast

import numba
import numpy as np
from numba.core.ccallback import CFunc
from numba.core.dispatcher import _FunctionCompiler
from numba.core.registry import CPUDispatcher, cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import infer_getattr, lower_builtin

from oomdp_lang.native.engine import SIGNATURE
from oomdp_lang.native.intrinsics import store_into
from oomdp_lang.native.kernel_cache import KernelCache
from oomdp_lang.native.kernel_compiler import (
    CallbackCompiler,
    HelperCompiler,
    KernelCompiler,
    ScalarCompiler,
    call_helper,
)

F = TypeVar("F", bound=Callable[..., Any])
Context = NewType("Context", int)
"""The address of a closure's tuple, which `load` reads."""

_OPTIONS = {"nopython": True, "_nrt": False, "error_model": "numpy"}
_PINNED_WORDS = 2048


def helper(function: F) -> F:
    """A function that is inlined into the kernels that call it."""

    @cache
    def compiler() -> Any:
        return _FunctionCompiler(function, cpu_target, {**_OPTIONS, "forceinline": True}, {}, HelperCompiler)

    @cache
    def compiled(types: tuple[Any, ...]) -> Any:
        return compiler().compile(types, None)

    class Call(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            parameters, types = compiler().fold_argument_types(arguments, keywords)
            # Arithmetic widens them anyway, and each new signature would compile the helper again.
            types = [numba.types.int64 if type_ == numba.types.int32 else type_ for type_ in types]
            return compiled(tuple(types)).signature.replace(pysig=parameters)

    @lower_builtin(function, numba.types.VarArg(numba.types.Any))
    def emit(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_helper(target, builder, compiled(signature.args), values)

    infer_global(function, numba.types.Function(Call))
    return function


def method(function: F) -> F:
    """A helper that is a method of a named tuple, so that kernels can be generic over several kinds of tuple."""

    def resolve(context: Any, arguments: Any, keywords: Any) -> tuple[Any, Any]:
        function_type = context.resolve_value_type(function)
        return function_type, function_type.get_call_type(context, arguments, keywords)

    class Call(AbstractTemplate):
        key = (method, function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return resolve(self.context, (self.this, *arguments), keywords)[1].as_method()

    @lower_builtin(Call.key, numba.types.VarArg(numba.types.Any))
    def emit(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return target.get_function(*resolve(target.typing_context, signature.args, {}))(builder, values)

    vars(function)["oomdp_call"] = Call
    return helper(function)


@infer_getattr
class _Methods(AttributeTemplate):
    """Finds what `method` has marked. Numba's `overload_method` would claim the name on everyone's named tuples."""

    key = numba.types.BaseNamedTuple

    def generic_resolve(self, tuple_type: Any, name: str) -> Any:
        call = getattr(getattr(tuple_type.instance_class, name, None), "oomdp_call", None)
        return call and numba.types.BoundFunction(call, tuple_type)


def kernel(function: F, pipeline: type[KernelCompiler] = KernelCompiler) -> F:
    """A function that Python calls."""

    @cache
    def dispatcher() -> Any:
        compiled = CPUDispatcher(function, {}, {"nogil": True, "no_cfunc_wrapper": True, **_OPTIONS}, pipeline)
        compiled._cache = KernelCache(function)
        return compiled

    return cast(F, wraps(function)(lambda *arguments: dispatcher()(*arguments)))


def scalar_kernel(function: F) -> F:
    """A kernel whose inner loops are so short that vectorising or unrolling them would slow it."""
    return kernel(function, ScalarCompiler)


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
        self._compiled = _callback(function, numba.typeof(data))
        self.function: int = self._compiled.address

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


@cache
def _callback(function: Callable[..., int], data_type: Any) -> Any:
    word = numba.types.int64
    signature = (numba.types.CPointer(data_type), word, word, word), word
    compiled = CFunc(function, signature, {}, dict(_OPTIONS), CallbackCompiler)
    compiled._cache = KernelCache(function)
    compiled.compile()
    return compiled
