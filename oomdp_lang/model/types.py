"""The language's types, and how they convert.

In the model a character is its code point, an enum member its position, and a reference its object's id.
"""

import struct
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from math import prod
from typing import Any, TypeAlias

from oomdp_lang.model.grids import Grid
from oomdp_lang.value_classes import value_class

NO_OBJECT = -1
INT_MIN, INT_MAX = -(2**63), 2**63 - 1
REAL_MAX = sys.float_info.max
EXACT_INT = 2**53 - 1
"""Up to here, doubles count without a gap."""

Constant: TypeAlias = "bool | int | float | Grid | tuple[Constant, ...]"
"""A value in the model. A list is a tuple too."""


@value_class
class Class:
    """A class of objects. Those of a task class never change."""

    name: str
    base: "Class | None"
    is_task: bool

    def lineage(self) -> Iterator["Class"]:
        """This class, and then each of its bases."""
        ancestor: Class | None = self
        while ancestor:
            yield ancestor
            ancestor = ancestor.base

    @property
    def root(self) -> "Class":
        """The topmost of its bases, or itself."""
        return self.base.root if self.base else self

    def extends(self, other: "Class") -> bool:
        """Whether this is the other class or a subclass of it."""
        return any(ancestor.name == other.name for ancestor in self.lineage())


class Type:
    """A type. It prints as the language writes it."""


@value_class
class Simple(Type):
    """A type that is only its name."""

    name: str

    def __str__(self) -> str:
        return self.name


@value_class
class Number(Type):
    """`int` or `real`, perhaps with bounds, which are both included."""

    is_real: bool
    bounds: tuple[Any, Any] | None = None

    def __str__(self) -> str:
        return ("real" if self.is_real else "int") + (f"[{self.bounds[0]}..{self.bounds[1]}]" if self.bounds else "")


@value_class
class Enum(Type):
    """An enum, with its members in the order of declaration."""

    name: str
    members: tuple[str, ...]

    @cached_property
    def positions(self) -> dict[str, int]:
        """The position of each member."""
        return {member: position for position, member in enumerate(self.members)}

    def __str__(self) -> str:
        return self.name


@value_class
class Ref(Type):
    """A reference to an object of a class. An optional one may be `none`."""

    cls: Class
    optional: bool = False

    def __str__(self) -> str:
        return self.cls.name + "?" * self.optional


@value_class
class Tuple(Type):
    """A tuple of scalars."""

    items: tuple[Type, ...]

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.items))})"


@value_class
class List(Type):
    """A list, with the least and the greatest length that it can have."""

    item: Type
    shortest: int
    longest: int

    def __str__(self) -> str:
        return f"list of {self.item}"


@value_class
class Array(Type):
    """An array that is a value, as an action's argument may be. Each axis has a type, and all the values of it."""

    item: Type
    indexes: tuple[Type, ...]
    ranges: tuple[range, ...]
    has_gaps: bool = False
    """Whether objects that index it come and go. The cells of the absent ones are blank, which the item must allow."""
    refuses_none: bool = False
    """Whether the item is optional only for the sake of those cells."""

    @property
    def size(self) -> int:
        """The number of cells."""
        return prod(map(len, self.ranges))

    @property
    def declared_item(self) -> Type:
        """The type of a cell whose objects exist."""
        return Ref(self.item.cls) if self.refuses_none and isinstance(self.item, Ref) else self.item

    @property
    def default(self) -> float:
        """The value of a cell that is left out: false, 0, the first member or `none`. With gaps, the nearest to 0."""
        return nearest_zero(self.item if self.has_gaps else unbounded(self.item))

    @property
    def blank(self) -> int:
        """That value as a word."""
        return struct.unpack("q", struct.pack("d", self.default + 0.0))[0] if is_real(self.item) else int(self.default)

    def __str__(self) -> str:
        return f"an array [{', '.join(map(str, self.indexes))}] of {self.item}"


BOOL, CHAR, GRID, NONE = Simple("bool"), Simple("character"), Simple("grid"), Simple("none")
INT, REAL = Number(is_real=False), Number(is_real=True)
NEVER = Simple("nothing")
"""The type of what has no value: an item of an empty list, or an expression with an error. It fits anywhere."""


def is_real(type_: Type) -> bool:
    """Whether it is `real`, with bounds or without."""
    return isinstance(type_, Number) and type_.is_real


def is_scalar(type_: Type) -> bool:
    """Whether a value is one word: no tuple, list, array or grid."""
    return not isinstance(type_, Tuple | List | Array) and type_ != GRID


def scalars(type_: Type) -> tuple[Type, ...]:
    """The items of a tuple, or else the type alone."""
    return type_.items if isinstance(type_, Tuple) else (type_,)


def list_depth(type_: Type) -> int:
    """How deeply lists nest in it; 0 for what is no list."""
    return 1 + list_depth(type_.item) if isinstance(type_, List) else 0


def unbounded(type_: Type) -> Type:
    """The type without the bounds of its numbers."""
    if isinstance(type_, Tuple):
        return Tuple(tuple(map(unbounded, type_.items)))
    return replace(type_, bounds=None) if isinstance(type_, Number) else type_


def join(first: Type, second: Type) -> Type | None:
    """The narrowest type without bounds that both convert to."""
    match first, second:
        case _ if NEVER in (first, second):
            return unbounded(second if first == NEVER else first)
        case Number(), Number():
            return Number(first.is_real or second.is_real)
        case Ref(), Ref():
            shared = next((cls for cls in first.cls.lineage() if second.cls.extends(cls)), None)
            return Ref(shared, first.optional or second.optional) if shared else None
        case (Ref(cls), _) | (_, Ref(cls)) if NONE in (first, second):
            return Ref(cls, optional=True)
        case Tuple(), Tuple() if len(first.items) == len(second.items):
            items = [item for pair in zip(first.items, second.items, strict=True) if (item := join(*pair))]
            return Tuple(tuple(items)) if len(items) == len(first.items) else None
        case Array(), _:
            return None
        case List(), List():
            item = join(first.item, second.item)
            return item and List(item, min(first.shortest, second.shortest), max(first.longest, second.longest))
    return first if first == second else None


def fits(given: Type, wanted: Type) -> bool:
    """Whether a value may stand where the type is wanted, perhaps after a check of its bounds or for `none`."""
    if isinstance(given, Ref) and isinstance(wanted, Ref):
        return given.cls.extends(wanted.cls)
    if isinstance(given, Array) and isinstance(wanted, Array):
        is_alike = is_real(given.item) == is_real(wanted.item) and not may_fall_outside(given.item, wanted.item)
        return given.indexes == wanted.indexes and is_alike and fits(given.item, wanted.item)
    return join(given, wanted) == unbounded(wanted)


def may_fall_outside(given: Type, wanted: Type) -> bool:
    """Whether a value that fits must still be checked, against bounds or for `none`."""
    match given, wanted:
        case Number(), Number(bounds=(low, high)):
            return not (given.bounds and low <= given.bounds[0] and given.bounds[1] <= high)
        case Ref(), Ref():
            return given.optional and not wanted.optional
        case Tuple(), Tuple():
            return any(map(may_fall_outside, given.items, wanted.items))
    return False


def nearest_zero(type_: Type) -> float:
    """The scalar of this type that is nearest to 0; for a reference, `none`."""
    if isinstance(type_, Number) and type_.bounds:
        return min(max(0, type_.bounds[0]), type_.bounds[1])
    return NO_OBJECT if isinstance(type_, Ref) else 0


def contains(type_: Type, value: Any) -> bool:
    """Whether a value of the right kind is within the bounds, and is `none` only where it may be."""
    match type_:
        case Number(bounds=(low, high)):
            return bool(low <= value <= high)
        case Ref():
            return type_.optional or value != NO_OBJECT
        case Tuple():
            return all(map(contains, type_.items, value))
    return True


def show(value: Any, type_: Type, object_names: Sequence[str] = ()) -> str:
    """The value as the language writes it."""
    match type_:
        case Enum():
            return type_.members[value]
        case Ref() if value != NO_OBJECT:
            return object_names[value]
        case Ref() | Simple("none"):
            return "none"
        case Tuple():
            return f"({', '.join(show(*pair, object_names) for pair in zip(value, type_.items, strict=True))})"
        case List():
            return f"[{', '.join(show(item, type_.item, object_names) for item in value)}]"
        case Simple("bool"):
            return "true" if value else "false"
        case Simple("character"):
            return f'"{chr(value)}"'
    return str(value)
