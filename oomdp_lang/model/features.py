"""The checked form of `features`: the quantities by which a learner generalises between states."""

from oomdp_lang.model import ir
from oomdp_lang.value_classes import value_class


@value_class
class Dimension:
    """One number of a feature vector."""

    value: ir.Expr
    width: float | None
    """A tile's width or a memory's radius. Without one, only equal values are alike."""


@value_class
class Part:
    """The dimensions of one quantity, or of each object of a class."""

    dimensions: tuple[Dimension, ...]
    local: ir.Local | None = None
    owners: range = range(0)


@value_class
class Subset:
    """Features that are tiled or remembered together."""

    kind: str
    size: int
    """The tilings, or the least number of exemplars that a state activates."""
    limit: int
    parts: tuple[Part, ...]
