"""Where each value lies in a state: one 64-bit word a scalar, by attribute, then object, then cell."""

import struct
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import accumulate, product
from typing import Any

import numpy as np

from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel

UNSET = 0x7FF8_0BAD_5EED_0BAD
"""Stands in a word while an episode starts, until a value does. As a real it is not a number."""
ALWAYS = -1


class Layout:
    """The offsets in the states of one task, and their `size` in words.

    Attributes that states share lie past that size, in an extended state; `runtime/shared_data.py` has the details.
    """

    def __init__(self, model: TaskModel, shared: tuple[ir.Attribute, ...] = ()) -> None:
        self.model, self.shared = model, shared
        self.held = tuple(attribute for attribute in model.stored if attribute not in shared)
        self.start: ir.Block = (*model.object_lines, *model.init)
        """The statements that make a start state."""
        self.data = np.zeros(0, np.int64)
        """What extends a state that has the task's own data."""
        *starts, end = accumulate((a.width * len(model.owners(a)) for a in self.held), initial=0)
        self.size = end + bool(shared)
        starts += list(accumulate((a.width * len(model.owners(a)) for a in shared), initial=self.size))[:-1]
        self._starts = dict(zip((*self.held, *shared), starts, strict=True))

    def extended(self, states: np.ndarray) -> np.ndarray:
        """A state or rows of them, with the words of all attributes."""
        return states

    def compact(self, extended: np.ndarray) -> np.ndarray:
        """The states that extended ones stand for."""
        return extended

    def lasting(self, words: bytes) -> bytes:
        """The words of a state that a kernel has made, in a form that outlives the kernel's buffers."""
        return words

    def places(self, words: np.ndarray, attribute: ir.Attribute) -> np.ndarray:
        """A view of an attribute's words in an extended state, by owner, indexes and item."""
        own, lengths = self.words(attribute), (len(axis.values) for axis in attribute.axes)
        shape = len(self.model.owners(attribute)), *lengths, len(types.scalars(attribute.type))
        return words[own.start : own.stop].reshape(shape)

    @cached_property
    def shared_places(self) -> dict[ir.Attribute, tuple[np.ndarray, int]]:
        """The task's own words of each shared attribute, and the commonest of them."""
        own = self.extended(np.zeros(self.size, np.int64))
        return {a: (places, usual_word(places)) for a in self.shared for places in [self.places(own, a)]}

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

    def cells(
        self, id_: int, attribute: ir.Attribute, existing: Sequence[bool] | None = None
    ) -> Iterator[tuple[tuple[int, ...], int]]:
        """The indexes and the first word of each cell of an object's attribute, or of those whose indexes exist."""
        first = self._starts[attribute] + (id_ - self.model.owners(attribute).start) * attribute.width
        step = len(types.scalars(attribute.type))
        every = zip(
            product(*(a.values for a in attribute.axes)), range(first, first + attribute.width, step), strict=True
        )
        axes = [n for n, axis in enumerate(attribute.axes) if self.model.population.comes_and_goes(axis.type)]
        return (cell for cell in every if all(existing[cell[0][n]] for n in axes)) if existing and axes else every

    def blank(self, attribute: ir.Attribute) -> list[int]:
        """The words of a cell that belongs to no object: those of the value nearest to 0, or of `none`."""
        return [word for type_ in types.scalars(attribute.type) for word in encode(types.nearest_zero(type_), type_)]

    @cached_property
    def presence_words(self) -> np.ndarray:
        """For each id, the word that says whether it has an object; ALWAYS if it is not transient."""
        population = self.model.population
        words = np.full(len(population.names), ALWAYS)
        for id_ in population.transient:
            words[id_] = self.formula(population.presence[population.classes[id_].root.name])[0] + id_
        return words

    def existing(self, states: np.ndarray) -> np.ndarray:
        """Which ids have an object, for the words of one state or for rows of them."""
        words = self.presence_words
        exists = np.ones((*states.shape[:-1], len(words)), np.bool_)
        exists[..., words != ALWAYS] = states[..., words[words != ALWAYS]] != 0
        return exists

    def in_use(self, attribute: ir.Attribute, existing: np.ndarray) -> np.ndarray:
        """Which places of an attribute have their object and all that index them, by owner and indexes."""
        ranges = [self.model.owners(attribute), *(axis.values for axis in attribute.axes)]
        sides = [
            existing[values.start : values.stop] if isinstance(type_, types.Ref) else np.ones(len(values), np.bool_)
            for values, type_ in zip(ranges, attribute.coordinate_types, strict=True)
        ]
        return reduce(np.logical_and.outer, sides)


def usual_word(words: np.ndarray) -> int:
    """The commonest; of several, the least."""
    distinct, counts = np.unique(words, return_counts=True)
    return int(distinct[counts.argmax()]) if len(distinct) else 0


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
            may_be_none = type_.optional or model.population.transient  # Unused room holds `none`.
            return (types.NO_OBJECT if may_be_none else ids.start), max(ids.start, ids.stop - 1)
        case types.BOOL:
            return 0, 1
        case types.CHAR:
            return 0, sys.maxunicode
    return types.INT_MIN, types.INT_MAX
