"""The C functions by which a kernel and a closure are called. They use no function of Python or Numba."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.np.arrayobj import populate_array
from numba.np.numpy_support import as_dtype

from oomdp_lang.native.arguments import WORD_FORMATS
from oomdp_lang.native.compiler.doubles import Doubles
from oomdp_lang.native.kernel_cache import ENTRY

Call = Callable[[ir.IRBuilder, list[ir.Value]], tuple[Any, ir.Value]]
"""Emits the call of the wrapped function, and gives its status and result."""

_WORD = ir.IntType(64)
_WORDS = _WORD.as_pointer()
_WIDEST = {"b": types.int64, "i": types.int64, "u": types.uint64, "f": types.float64}
_DATA, _SHAPE, _STRIDES = (object.__basicsize__ // 8 + place for place in (0, 2, 3))
"""The words of NumPy's `PyArrayObject`, whose layout is part of its stable ABI."""


def word_format(type_: Any) -> str:
    """How `struct` packs the words of a value."""
    if isinstance(type_, types.BaseTuple | Doubles):
        return "".join(map(word_format, type_.types))
    return "" if type_ == types.none else "Q" if isinstance(type_, types.Array) else WORD_FORMATS[_kind(type_)]


def _kind(scalar: Any) -> str:
    return as_dtype(types.unliteral(scalar)).kind


def wrap_kernel(target: Any, module: ir.Module, description: Any, call: Call) -> None:
    """It takes the arguments' words, and leaves the results' in their place. It gives what was raised, or 0."""
    function = ir.Function(module, ir.FunctionType(_WORD, [_WORDS]), ENTRY)
    builder = ir.IRBuilder(function.append_basic_block())
    words, places = function.args[0], iter(range(len(word_format(types.Tuple(description.argtypes)))))

    def read(type_: Any) -> ir.Value:
        if isinstance(type_, types.BaseTuple | Doubles):
            return target.make_tuple(builder, type_, list(map(read, type_.types)))
        if type_ == types.none:
            return target.get_dummy_value()
        word = _word(builder, words, next(places))
        if isinstance(type_, types.Array):
            return builder.call(_array_reader(target, module, type_), [builder.inttoptr(word, _WORDS)])
        widest = _WIDEST[_kind(type_)]
        return target.cast(builder, builder.bitcast(word, target.get_value_type(widest)), widest, type_)

    status, result = call(builder, list(map(read, description.argtypes)))
    with cgutils.if_unlikely(builder, status.is_error):
        builder.ret(builder.ptrtoint(status.excinfoptr, _WORD))
    if isinstance(description.restype, types.BaseTuple):
        results = list(zip(cgutils.unpack_tuple(builder, result), description.restype, strict=True))
    else:
        results = [] if description.restype == types.none else [(result, description.restype)]
    for place, (value, type_) in enumerate(results):
        if _kind(type_) == "b":
            word = builder.sext(target.cast(builder, value, type_, types.boolean), _WORD)
        else:
            word = builder.bitcast(target.cast(builder, value, type_, _WIDEST[_kind(type_)]), _WORD)
        builder.store(word, builder.gep(words, [_WORD(place)]))
    builder.ret(_WORD(0))


def wrap_closure(target: Any, module: ir.Module, description: Any, call: Call) -> None:
    """Compiled callers cannot pass an exception on, and must not go on with a wrong result. So one ends the process."""
    function = ir.Function(module, ir.FunctionType(_WORD, map(target.get_value_type, description.argtypes)), ENTRY)
    builder = ir.IRBuilder(function.append_basic_block())
    status, result = call(builder, list(function.args))
    with cgutils.if_unlikely(builder, status.is_error):
        builder.call(cgutils.get_or_insert_function(module, ir.FunctionType(ir.VoidType(), []), "abort"), [])
    builder.ret(result)


def _word(builder: ir.IRBuilder, words: ir.Value, place: int) -> ir.Value:
    return builder.load(builder.gep(words, [_WORD(place)]))


def _array_reader(target: Any, module: ir.Module, type_: Any) -> ir.Function:
    """The function that gives Numba's view of a NumPy array."""
    if (name := f"read {type_}") in module.globals:
        return module.globals[name]
    function = ir.Function(module, ir.FunctionType(target.get_value_type(type_), [_WORDS]), name)
    function.linkage = "internal"
    function.attributes.add("alwaysinline")
    builder, source = ir.IRBuilder(function.append_basic_block()), function.args[0]
    array = target.make_array(type_)(target, builder)
    shape, strides = (
        [_word(builder, builder.inttoptr(_word(builder, source, field), _WORDS), axis) for axis in range(type_.ndim)]
        for field in (_SHAPE, _STRIDES)
    )
    data = builder.inttoptr(_word(builder, source, _DATA), array.data.type)
    populate_array(array, data, shape, strides, target.get_abi_sizeof(data.type.pointee), None)
    builder.ret(array._getvalue())
    return function
