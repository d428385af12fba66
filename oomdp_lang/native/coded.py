"""Dictionary encoding: a long array of few distinct doubles, kept as codes of 8 or 16 bits into a table of them.

Kernels see one type for a `Coded` array and for a plain one in its place, so they compile once for both.
"""

import operator
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import NativeValue, intrinsic, lower_builtin, models, register_model, typeof_impl, unbox
from numpy.lib.mixins import NDArrayOperatorsMixin

from oomdp_lang.native.intrinsics import prefetch
from oomdp_lang.native.kernel import helper, kernel

MOST_CODES = 2**16
NO_CODES, _NO_BYTES = np.zeros(0, np.uint16), np.zeros(0, np.uint8)


class Coded(NDArrayOperatorsMixin):
    """It cannot be written to. NumPy's functions and an array's methods work on a decoded copy."""

    def __init__(self, codes: np.ndarray, table: np.ndarray) -> None:
        self.codes, self.table = codes, table

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: Any) -> Any:
        return self.table[self.codes[index]]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        if method == "__call__" and not options and all(part is self or np.isscalar(part) for part in operands):
            return ufunc(*(self.table if part is self else part for part in operands))[self.codes]
        return getattr(ufunc, method)(*(part[:] if isinstance(part, Coded) else part for part in operands), **options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self[:], name)


def parts_of(array: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The codes of 8 bits, those of 16, and the table. A plain array has no codes, and is its own table."""
    if not isinstance(array, Coded) or not len(array):
        return _NO_BYTES, NO_CODES, np.ascontiguousarray(array, np.float64)
    return (array.codes, NO_CODES, array.table) if array.codes.itemsize == 1 else (_NO_BYTES, array.codes, array.table)


def recoded(array: Any, rearrange: Callable[[np.ndarray], np.ndarray]) -> Any:
    """The array with its items picked or moved by a function, and still coded if it was."""
    return Coded(rearrange(array.codes), array.table) if isinstance(array, Coded) else rearrange(array)


def mapped(array: Any, function: Callable[[np.ndarray], np.ndarray]) -> Any:
    """The array with a function applied to each item, and still coded if it was."""
    return Coded(array.codes, function(array.table)) if isinstance(array, Coded) else function(array)


def items_of(array: Any, where: np.ndarray | None = None) -> np.ndarray:
    """The items, or the marked ones, in no order and perhaps without repeats."""
    if not isinstance(array, Coded):
        return array if where is None else array[where]
    is_used = np.zeros(len(array.table), np.bool_)
    _mark(array.codes, np.zeros(0, np.bool_) if where is None else where, is_used)
    return array.table[is_used]


@kernel
def _mark(codes: np.ndarray, where: np.ndarray, is_used: np.ndarray) -> None:
    for position in range(np.uint64(len(codes))):
        if not is_used[codes[position]] and (not len(where) or where[position]):
            is_used[codes[position]] = True


class _Doubles(types.Type):
    pass


DOUBLES = _Doubles("oomdp_doubles")
"""Numba's type for either kind of array."""
_PARTS = types.Tuple([types.uint8[::1], types.uint16[::1], types.float64[::1]])
typeof_impl.register(Coded)(lambda value, context: DOUBLES)


@register_model(_Doubles)
class _Model(models.StructModel):
    def __init__(self, manager: Any, type_: Any) -> None:
        super().__init__(manager, type_, list(zip(("bytes", "codes", "table"), _PARTS, strict=True)))


@unbox(_Doubles)
def _unbox(type_: Any, array: Any, boxer: Any) -> NativeValue:
    python, builder = boxer.pyapi, boxer.builder
    function = python.unserialize(python.serialize_object(parts_of))
    parts = python.call_function_objargs(function, [array])
    python.decref(function)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, parts)):
        builder.ret(python.get_null_object())
    native, struct = boxer.unbox(_PARTS, parts), cgutils.create_struct_proxy(type_)(boxer.context, builder)
    struct.bytes, struct.codes, struct.table = cgutils.unpack_tuple(builder, native.value)
    return NativeValue(struct._getvalue(), native.is_error, lambda: python.decref(parts))


@infer_global(operator.getitem)
class _Item(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        is_ours = arguments[0] == DOUBLES and isinstance(arguments[1], types.Integer)
        return types.float64(DOUBLES, types.uint64) if is_ours else None


@infer_global(len)
class _Length(AbstractTemplate):
    def generic(self, arguments: Any, keywords: Any) -> Any:
        return types.int64(DOUBLES) if arguments[0] == DOUBLES else None


def _arrays(target: Any, builder: Any, value: Any) -> list[Any]:
    return [target.make_array(t)(target, builder, builder.extract_value(value, n)) for n, t in enumerate(_PARTS)]


@lower_builtin(operator.getitem, _Doubles, types.uint64)
def _item(target: Any, builder: Any, signature: Any, values: Any) -> Any:
    *both, table = _arrays(target, builder, values[0])
    place = cgutils.alloca_once_value(builder, values[1])
    with ExitStack() as branches:
        for codes in both:
            has_codes, has_none = branches.enter_context(builder.if_else(cgutils.is_not_null(builder, codes.nitems)))
            with has_codes:
                builder.store(builder.zext(builder.load(builder.gep(codes.data, [values[1]])), values[1].type), place)
            branches.enter_context(has_none)
    return builder.load(builder.gep(table.data, [builder.load(place)]))


@lower_builtin(len, _Doubles)
def _length(target: Any, builder: Any, signature: Any, values: Any) -> Any:
    bytes_, codes, table = _arrays(target, builder, values[0])
    count = builder.add(bytes_.nitems, codes.nitems)
    return builder.select(cgutils.is_not_null(builder, count), count, table.nitems)


@intrinsic
def _parts(_: Any, array: Any) -> Any:
    def emit(target: Any, builder: Any, signature: Any, values: Any) -> Any:
        return target.make_tuple(builder, _PARTS, [builder.extract_value(values[0], n) for n in range(len(_PARTS))])

    return _PARTS(DOUBLES), emit


@helper
def prefetch_item(array: Any, position: int) -> None:
    """`prefetch` for either kind of array."""
    bytes_, codes, table = _parts(array)
    if len(bytes_):
        prefetch(bytes_, position)
    elif len(codes):
        prefetch(codes, position)
    else:
        prefetch(table, position)
