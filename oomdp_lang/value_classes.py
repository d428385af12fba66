"""Dataclasses whose instances never change, and compare by their fields."""

from dataclasses import dataclass
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True)
def value_class(cls: type[T]) -> type[T]:
    """Only the type checker enforces `frozen`: at run time it would add to every start, and to each instance."""
    return dataclass(unsafe_hash=True)(cls)
