"""The objects that the passes of a loop make.

Each pass sees the same free ids, so two may take the same one. When a pass ends, what it made moves to provisional
ids, which count each class's new objects. When the loop ends and its deletes are done, each gets an id that is free.
"""

from collections.abc import Sequence

from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.lifetimes import allocate
from oomdp_lang.codegen.tables import Table
from oomdp_lang.codegen.unit import BIT, WORD
from oomdp_lang.model import faults, ir, types

_GONE = 2**31 - 1
"""The generation that stands for an object which one pass both made and deleted."""


class Births:
    """Those of one loop, given a `new` of each class that it makes."""

    def __init__(self, nodes: Sequence[ir.New], code: Emitter) -> None:
        population = code.model.population
        self._code, self._references = code, code.references
        self._tables = {
            node: Table(code, population.capacities[node.cls.name], 2)
            for node in nodes
            if population.room_for(node.cls.name)
        }
        """The provisional id and the generation of each."""
        if self._tables:
            self._before = code.load(code.references.latest)
            self._moved = code.at(code.context, code.unit.reserve(len(population.names)))
            """By id: at the end of a pass the provisional one, and at the end of the loop the final one."""

    def reach(self, type_: types.Type) -> bool:
        """Whether a value of the type can be one of these objects."""
        return isinstance(type_, types.Ref) and any(node.cls.extends(type_.cls) for node in self._tables)

    def includes(self, generation: Value) -> Value:
        """Whether the loop made the object of that generation."""
        return self._code.between(generation, self._code.plus(self._before, 1), _GONE - 1) if self._tables else BIT(0)

    def live(self) -> list[tuple[Value, types.Type]]:
        """What the rest of the step depends on."""
        return [pair for table in self._tables.values() for pair in (*table.digest(), (self._before, types.INT))]

    def note(self, id_: Value, root: types.Class) -> None:
        """As a pass ends: gives a provisional id to the object at an id, if the pass made one there."""
        code = self._code
        for node, table in self._tables.items():
            if node.cls.root == root:
                ids, generation = (
                    code.model.population.exactly(node.cls.name),
                    self._references.generation_at(id_, root),
                )
                with code.if_then(code.and_(code.between(id_, ids[0], ids[-1]), self.includes(generation))):
                    has_room = code.compare(table.count(), "<", table.capacity)
                    code.require(has_room, node.span, faults.no_room(node.cls, table.capacity))
                    code.put(self._moved, id_, provisional := code.plus(table.count(), ids[0]))
                    table.append([provisional, generation])

    def provisional(self, reference: Value, type_: types.Type) -> Value:
        """As a pass ends: a value in the form that outlives it."""
        if not isinstance(type_, types.Ref):
            return reference
        code, references = self._code, self._references
        if type_.optional:
            return self.moved(references.unless_deleted(reference, type_.cls), type_)
        if not self.reach(type_):
            return reference
        is_gone = code.and_(
            self.includes(references.generation(reference)), code.not_(references.exists(reference, type_.cls))
        )
        return self.moved(
            code.select(is_gone, references.of(references.id(reference, type_.cls), WORD(_GONE)), reference), type_
        )

    def moved(self, reference: Value, type_: types.Type) -> Value:
        """The value, with the next id of its object if the loop made that."""
        if not isinstance(type_, types.Ref) or not self.reach(type_):
            return reference
        code, references = self._code, self._references
        generation = references.generation(reference)
        return code.either(
            self.includes(generation),
            lambda: references.of(code.get(self._moved, references.id(reference, type_.cls)), generation),
            lambda: reference,
        )

    def commit(self) -> None:
        """Gives each object its final id."""
        code = self._code
        for node, table in self._tables.items():
            with table.each() as (provisional, generation), code.metered(table.capacity, node.span):
                code.put(self._moved, provisional, allocate(node, generation, code))
