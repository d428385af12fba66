"""What a task is made of, apart from its rules."""

from collections.abc import Mapping
from dataclasses import dataclass

from oomdp_lang.model import ir, types
from oomdp_lang.model.population import Population
from oomdp_lang.syntax.source import Span


@dataclass(frozen=True, eq=False, repr=False)
class Schema:
    """The constants, classes, attributes and objects of one task."""

    origin: Span
    """The `domain` line, at which messages about the whole task point."""
    constants: Mapping[str, ir.Const]
    classes: Mapping[str, types.Class]
    attributes: tuple[ir.Attribute, ...]
    population: Population
    counts_steps: bool
    """Whether a rule reads `steps`, which is then part of the state."""

    @property
    def stored(self) -> tuple[ir.Attribute, ...]:
        """All that a state holds: the attributes, and which objects exist."""
        return (*self.attributes, *self.population.presence.values())

    def class_attributes(self, cls: types.Class) -> list[ir.Attribute]:
        """The attributes of a class, inherited ones first."""
        return [attribute for attribute in self.attributes if cls.extends(attribute.owner)]

    def attributes_of(self, id_: int) -> list[ir.Attribute]:
        """The attributes of an object."""
        return [attribute for attribute in self.attributes if id_ in self.owners(attribute)]

    def owners(self, attribute: ir.Attribute) -> range:
        """The ids of the objects that have an attribute."""
        return self.population.extents[attribute.owner.name]

    def show(self, value: types.Constant, type_: types.Type) -> str:
        """A value as the language writes it."""
        return types.show(value, type_, self.population.names)
