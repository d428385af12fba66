"""Tells Numba how to type and emit the calls of helpers, methods and intrinsics."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_global
from numba.extending import infer_getattr, lower_builtin

from oomdp_lang.native.compiler.pipeline import HelperCompiler, call_helper, function_compiler
from oomdp_lang.native.declarations import WAITING

_ANY = types.VarArg(types.Any)


def register_waiting() -> None:
    while WAITING:
        kind, function = WAITING.popleft()
        {"helper": _register_helper, "method": _register_method, "intrinsic": _register_intrinsic}[kind](function)


def _register(function: Callable[..., Any], typed: Callable[[Any, Any], Any], emit: Callable[..., Any]) -> None:
    class Call(AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return typed(arguments, keywords)

    lower_builtin(function, _ANY)(emit)
    infer_global(function, types.Function(Call))


def _register_helper(function: Callable[..., Any]) -> None:
    compiler = cache(lambda: function_compiler(vars(function).get("oomdp_body", function), HelperCompiler))
    compiled = cache(lambda argument_types: compiler().compile(argument_types, None))

    def typed(arguments: Any, keywords: Any) -> Any:
        parameters, folded = compiler().fold_argument_types(arguments, keywords)
        # Arithmetic widens them anyway, and each new signature would compile the helper again.
        widened = tuple(types.int64 if type_ == types.int32 else type_ for type_ in folded)
        return compiled(widened).signature.replace(pysig=parameters)

    def emit(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_helper(target, builder, compiled(signature.args), values)

    _register(function, typed, emit)


def _register_intrinsic(function: Callable[..., Any]) -> None:
    def emit(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return function(types, *signature.args)[1](target, builder, signature, values)

    _register(function, lambda arguments, keywords: function(types, *arguments)[0], emit)


def _register_method(function: Callable[..., Any]) -> None:
    def resolve(context: Any, arguments: Any, keywords: Any) -> tuple[Any, Any]:
        function_type = context.resolve_value_type(function)
        return function_type, function_type.get_call_type(context, arguments, keywords)

    class Call(AbstractTemplate):
        key = (_register_method, function)

        def generic(self, arguments: Any, keywords: Any) -> Any:
            return resolve(self.context, (self.this, *arguments), keywords)[1].as_method()

    @lower_builtin(Call.key, _ANY)
    def emit(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return target.get_function(*resolve(target.typing_context, signature.args, {}))(builder, values)

    vars(function)["oomdp_call"] = Call


@infer_getattr
class _Methods(AttributeTemplate):
    """Finds what `method` has marked. Numba's `overload_method` would claim the name on everyone's named tuples."""

    key = types.BaseNamedTuple

    def generic_resolve(self, tuple_type: Any, name: str) -> Any:
        call = getattr(getattr(tuple_type.instance_class, name, None), "oomdp_call", None)
        return call and types.BoundFunction(call, tuple_type)
