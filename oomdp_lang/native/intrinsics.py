"""What kernels can do beyond Numba: call compiled tasks, draw at random, and hash."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from oomdp_lang.native import random

_WORD = ir.IntType(64)


def _address(context: Any, builder: ir.IRBuilder, type_: Any, value: ir.Value) -> ir.Value:
    if isinstance(type_, types.Array):
        return builder.ptrtoint(context.make_array(type_)(context, builder, value).data, _WORD)
    return context.cast(builder, value, type_, types.int64)


@intrinsic
def call(_: Any, function: Any, context: Any, input_: Any, number: Any, output: Any) -> Any:
    """Calls the compiled function at an address. Arrays are passed as their addresses."""

    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        address, *arguments = (_address(target, builder, *pair) for pair in zip(signature.args, values, strict=True))
        return builder.call(builder.inttoptr(address, ir.FunctionType(_WORD, [_WORD] * 4).as_pointer()), arguments)

    return types.int64(function, context, input_, number, output), emit


@intrinsic
def table_at(_: Any, address: Any, rows: Any, columns: Any) -> Any:
    """The words at an address as a table, and the address that follows them."""
    table_type = types.int64[:, ::1]

    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        start, *shape = values
        table, row_bytes = target.make_array(table_type)(target, builder), builder.mul(shape[1], _WORD(8))
        data = builder.inttoptr(start, _WORD.as_pointer())
        strides = [row_bytes, _WORD(8)]
        target.populate_array(table, data=data, shape=shape, strides=strides, itemsize=_WORD(8), meminfo=None)
        end = builder.add(start, builder.mul(shape[0], row_bytes))
        return target.make_tuple(builder, signature.return_type, [table._getvalue(), end])

    return types.Tuple([table_type, types.int64])(types.int64, types.int64, types.int64), emit


@intrinsic
def as_real(_: Any, word: Any) -> Any:
    return types.float64(types.int64), lambda t, builder, s, values: builder.bitcast(values[0], ir.DoubleType())


@intrinsic
def mix(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda t, builder, s, values: random.mix(builder, values[0])


@intrinsic
def random_unit(_: Any, generator: Any) -> Any:
    """Draws from the generator in the first word of an array."""

    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return random.random_unit(builder, target.make_array(generator)(target, builder, values[0]).data)

    return types.float64(generator), emit


@intrinsic
def random_below(_: Any, generator: Any, count: Any) -> Any:
    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return random.random_below(builder, target.make_array(generator)(target, builder, values[0]).data, values[1])

    return types.int64(generator, types.int64), emit
