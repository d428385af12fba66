"""Turns a kernel's arguments into words, and describes their types."""

from typing import Any, NamedTuple

import numpy as np

WORD_FORMATS = {"b": "?7x", "i": "q", "u": "Q", "f": "d"}
"""How `struct` packs a scalar of each of NumPy's kinds."""
C_CONTIGUOUS, F_CONTIGUOUS, ALIGNED, WRITEABLE = 0x1, 0x2, 0x100, 0x400
"""NumPy's flags."""
_FLAGS = C_CONTIGUOUS | F_CONTIGUOUS | ALIGNED | WRITEABLE
_SCALARS = {bool, int, float, *(np.dtype(code).type for code in f"?fd{np.typecodes['AllInteger']}")}

Description = Any
"""Of a scalar or None, its class. Of an array, its dtype, dimensions and flags. Of a tuple, its class and items."""


class Code(NamedTuple):
    """A compiled kernel or closure, as the cache keeps it."""

    object_file: bytes
    needs_numba: bool
    """Whether it calls into Numba's own library."""
    argument_format: str
    result_format: str
    gives_tuple: bool


def flatten(items: tuple[Any, ...], words: list[Any], held: list[Any]) -> Description:
    """Appends a word for each scalar, and for each array its `id`. What is held must outlive those.

    An object with a method `as_argument` is passed as the tuple that this gives.
    """
    description: list[Description] = [type(items)]
    for item in items:
        kind = type(item)
        if kind in _SCALARS:
            words.append(item)
            description.append(kind)
        elif isinstance(item, np.ndarray):
            words.append(id(item))
            description.append((item.dtype, item.ndim, item.flags.num & _FLAGS))
        elif item is None:
            description.append(kind)
        elif hasattr(kind, "as_argument"):
            held.append(item.as_argument())
            description.append(flatten(held[-1], words, held))
        elif isinstance(item, tuple):
            description.append(flatten(item, words, held))
        else:
            raise TypeError(f"a kernel cannot take a {kind.__name__}")
    return tuple(description)
