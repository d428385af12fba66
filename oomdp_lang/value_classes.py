"""Dataclasses whose instances never change, and compare by their fields."""

from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True)
def value_class(cls: type[T]) -> type[T]:
    """Each method that `dataclass` writes is compiled at every start. So only the type checker enforces `frozen`."""
    made: Any = dataclass(eq=False, repr=False)(cls)
    values = attrgetter("__class__", *(field.name for field in fields(made)))
    made.__eq__ = lambda self, other: values(self) == values(other) if type(other) is type(self) else NotImplemented
    made.__hash__ = lambda self: hash(values(self))
    if "__repr__" not in vars(cls):
        made.__repr__ = _shown
    return cls


def _shown(value: Any) -> str:
    parts = (f"{field.name}={getattr(value, field.name)!r}" for field in fields(value) if field.repr)
    return f"{type(value).__qualname__}({', '.join(parts)})"
