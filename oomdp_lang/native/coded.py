"""Dictionary encoding: a long array of few distinct doubles, kept as codes of 8 or 16 bits into a table of them.

Kernels see one type for a `Coded` array and for a plain one in its place, so they compile once for both.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from oomdp_lang.native.declarations import intrinsic
from oomdp_lang.native.intrinsics import prefetch
from oomdp_lang.native.kernel import helper, kernel

MOST_CODES = 2**16
NO_CODES, _NO_BYTES = np.zeros(0, np.uint16), np.zeros(0, np.uint8)


class Parts(NamedTuple):
    """Either kind of array, as kernels get it. A plain one has no codes, and is its own table."""

    bytes: np.ndarray
    codes: np.ndarray
    table: np.ndarray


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


def parts_of(array: Any) -> Parts:
    if not isinstance(array, Coded) or not len(array):
        return Parts(_NO_BYTES, NO_CODES, np.ascontiguousarray(array, np.float64))
    codes, table = array.codes, array.table
    return Parts(codes, NO_CODES, table) if codes.itemsize == 1 else Parts(_NO_BYTES, codes, table)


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


@intrinsic
def _parts(types: Any, array: Any) -> Any:
    return types.Tuple(array.types)(array), lambda target, builder, signature, values: values[0]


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
