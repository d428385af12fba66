"""What kernels can do beyond Numba: call compiled tasks, share words between threads, draw at random, and hash."""

from typing import Any

from llvmlite import ir

from oomdp_lang.native import random
from oomdp_lang.native.declarations import intrinsic

_WORD = ir.IntType(64)


def _address(types: Any, context: Any, builder: ir.IRBuilder, type_: Any, value: ir.Value) -> ir.Value:
    if isinstance(type_, types.Array):
        return builder.ptrtoint(context.make_array(type_)(context, builder, value).data, _WORD)
    return context.cast(builder, value, type_, types.int64)


def _item(target: Any, builder: ir.IRBuilder, array: Any, values: Any) -> ir.Value:
    """The pointer for an array and a position, which are the first two values."""
    return builder.gep(target.make_array(array)(target, builder, values[0]).data, [values[1]])


@intrinsic
def call(types: Any, function: Any, context: Any, input_: Any, number: Any, output: Any) -> Any:
    """Calls the compiled function at an address. Arrays are passed as their addresses."""

    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        address, *arguments = (
            _address(types, target, builder, *pair) for pair in zip(signature.args, values, strict=True)
        )
        return builder.call(builder.inttoptr(address, ir.FunctionType(_WORD, [_WORD] * 4).as_pointer()), arguments)

    return types.int64(function, context, input_, number, output), emit


@intrinsic
def array_at(types: Any, address: Any, like: Any) -> Any:
    """The array at an address that has the type and shape of another."""

    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        array = target.make_array(like)(target, builder, values[1])
        array.data = builder.inttoptr(values[0], array.data.type)
        return array._getvalue()

    return like(types.int64, like), emit


@intrinsic
def store_into(types: Any, words: Any, value: Any) -> Any:
    """Copies a value, such as a tuple of arrays, into an array as native code lays it out."""

    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        space = builder.inttoptr(
            _address(types, target, builder, words, values[0]), target.get_data_type(value).as_pointer()
        )
        target.pack_value(builder, value, values[1], space)
        return target.get_dummy_value()

    return types.none(words, value), emit


@intrinsic
def load(types: Any, pointer: Any) -> Any:
    """The value that `store_into` left at a pointer."""
    return pointer.dtype(pointer), lambda target, builder, s, values: target.unpack_value(
        builder, pointer.dtype, values[0]
    )


@intrinsic
def atomic_load(types: Any, words: Any, position: Any) -> Any:
    """A word that other threads may change. What they wrote before they changed it can then be read."""

    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.load_atomic(_item(target, builder, words, values), "acquire", 8)

    return types.int64(words, types.int64), emit


@intrinsic
def compare_and_swap(types: Any, words: Any, position: Any, old: Any, new: Any) -> Any:
    """Gives a word a new value if it has the old one, and says whether it did."""

    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.extract_value(builder.cmpxchg(_item(target, builder, words, values), *values[2:], "seq_cst"), 1)

    return types.boolean(words, types.int64, types.int64, types.int64), emit


@intrinsic
def as_real(types: Any, word: Any) -> Any:
    return types.float64(types.int64), lambda t, builder, s, values: builder.bitcast(values[0], ir.DoubleType())


@intrinsic
def as_word(types: Any, real: Any) -> Any:
    return types.int64(types.float64), lambda t, builder, s, values: builder.bitcast(values[0], _WORD)


@intrinsic
def unordered_sum(types: Any, total: Any, term: Any) -> Any:
    """A sum of doubles whose terms a loop may add in vector lanes."""
    signature = types.float64(types.float64, types.float64)
    return signature, lambda t, builder, s, values: builder.fadd(*values, flags=["reassoc"])


@intrinsic
def prefetch(types: Any, array: Any, position: Any) -> Any:
    """Starts to fetch an item into the cache."""

    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        item, number = (
            builder.bitcast(_item(target, builder, array, values), ir.IntType(8).as_pointer()),
            ir.IntType(32),
        )
        type_ = ir.FunctionType(ir.VoidType(), [item.type, number, number, number])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=type_), [item, *map(number, (0, 3, 1))])
        return target.get_dummy_value()

    return types.none(array, types.int64), emit


@intrinsic
def rarely(types: Any, condition: Any) -> Any:
    """The condition, with a hint that registers should go to the code for when it is false."""

    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        bit = values[0].type
        expect = builder.module.declare_intrinsic("llvm.expect", [bit], ir.FunctionType(bit, [bit, bit]))
        return builder.call(expect, [values[0], bit(0)])

    return types.boolean(types.boolean), emit


@intrinsic
def leading_zeros(types: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda t, builder, s, values: builder.ctlz(values[0], ir.IntType(1)(0))


@intrinsic
def mix(types: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda t, builder, s, values: random.mix(builder, values[0])


@intrinsic
def random_unit(types: Any, generator: Any) -> Any:
    """Draws from the generator in the first word of an array."""

    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return random.random_unit(builder, target.make_array(generator)(target, builder, values[0]).data)

    return types.float64(generator), emit


@intrinsic
def random_below(types: Any, generator: Any, count: Any) -> Any:
    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return random.random_below(builder, target.make_array(generator)(target, builder, values[0]).data, values[1])

    return types.int64(generator, types.int64), emit


@intrinsic
def skip_draws(types: Any, generator: Any, count: Any) -> Any:
    """Moves a generator on by so many draws, in constant time."""

    def emit(target: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        random.skip_draws(builder, target.make_array(generator)(target, builder, values[0]).data, values[1])
        return target.get_dummy_value()

    return types.none(generator, types.int64), emit
