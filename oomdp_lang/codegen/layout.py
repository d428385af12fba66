"""Where each value lies in a state: one 64-bit word a scalar, by attribute, then object, then cell."""

import struct
from collections.abc import Iterator
from itertools import accumulate, product
from typing import Any

import numpy as np

from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel

UNSET = 0x7FF8_0BAD_5EED_0BAD
"""Stands in a word while an episode starts, until a value does. As a real it is not a number."""


class Layout:
    """The offsets in the states of one task, and their `size` in words."""

    def __init__(self, model: TaskModel) -> None:
        self.model = model
        *starts, self.size = accumulate((a.width * len(model.owners(a)) for a in model.attributes), initial=0)
        self._starts = dict(zip(model.attributes, starts, strict=True))

    def words(self, attribute: ir.Attribute) -> range:
        """The words of an attribute, for all its owners."""
        start = self._starts[attribute]
        return range(start, start + attribute.width * len(self.model.owners(attribute)))

    def formula(self, attribute: ir.Attribute) -> tuple[int, list[int]]:
        """An offset, and factors for the owner and each index: their sum is the first word of a cell."""
        ranges = [self.model.owners(attribute), *(axis.values for axis in attribute.axes)]
        factors = [len(types.scalars(attribute.type))]
        for values in reversed(ranges[1:]):
            factors.insert(0, factors[0] * len(values))
        return self._starts[attribute] - sum(f * r.start for f, r in zip(factors, ranges, strict=True)), factors

    def cells(self, id_: int, attribute: ir.Attribute) -> Iterator[tuple[tuple[int, ...], int]]:
        """The indexes and the first word of each cell that an object has of an attribute."""
        first = self._starts[attribute] + (id_ - self.model.owners(attribute).start) * attribute.width
        step = len(types.scalars(attribute.type))
        return zip(
            product(*(a.values for a in attribute.axes)), range(first, first + attribute.width, step), strict=True
        )


def encode(value: Any, type_: types.Type) -> list[int]:
    """The words of a scalar or tuple."""
    pairs = zip(value if isinstance(type_, types.Tuple) else (value,), types.scalars(type_), strict=True)
    # Adding zero turns -0.0 into 0.0, so that equal values are equal words.
    return [struct.unpack("q", struct.pack("d", v + 0.0))[0] if types.is_real(t) else int(v) for v, t in pairs]


def decode(words: np.ndarray, type_: types.Type) -> Any:
    """The scalar or tuple that starts these words."""
    if isinstance(type_, types.Tuple):
        return tuple(decode(words[position:], item) for position, item in enumerate(type_.items))
    if types.is_real(type_):
        return struct.unpack("d", struct.pack("q", words[0]))[0]
    return bool(words[0]) if type_ == types.BOOL else int(words[0])


def word_range(type_: types.Type, model: TaskModel) -> tuple[int, int]:
    """The least and the greatest word that a scalar of this type can be."""
    match type_:
        case types.Number(is_real=False, bounds=(low, high)):
            return low, high
        case types.Enum():
            return 0, max(0, len(type_.members) - 1)
        case types.Ref():
            ids = model.population.extents[type_.cls.name]
            return (types.NO_OBJECT if type_.optional else ids.start), max(ids.start, ids.stop - 1)
        case types.BOOL:
            return 0, 1
    return types.INT_MIN, types.INT_MAX
