"""References to objects that come and go, as generational handles.

Between steps, a reference is an id, and the word that says whether an object exists is 0 or 1. Within a step, `new`
may take the id of a deleted object. So that no reference to the old one leads to the new one, each `new` counts up a
generation:

    reference = id + generation * 2³²,    the object's word = generation + 1

Objects from before the step have generation 0. So `delete` writes one word, and all else is put right as the step ends.
"""

from functools import reduce
from typing import TYPE_CHECKING

from llvmlite import ir as ll

from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.unit import BIT, WORD
from oomdp_lang.model import ir, types

if TYPE_CHECKING:
    from oomdp_lang.codegen.emitter import Emitter

_ID_BITS = WORD(32)


class References:
    """Emits the work on references in one function. For a class whose objects always exist, it emits nothing."""

    def __init__(self, code: "Emitter") -> None:
        self._code, self._population = code, code.model.population
        self._arrays: dict[Value, Value] = {}
        if self._population.turnover.made:
            self.latest = code.cell(0)
            """The generation of the latest `new`."""
            code.live.append(lambda: [(code.load(self.latest), types.INT)])

    def vary(self, cls: types.Class) -> bool:
        """Whether objects of the class come and go."""
        return self._population.varies(self._population.extents[cls.name])

    def id(self, reference: Value, cls: types.Class) -> Value:
        """The id in a reference that is not `none`."""
        return self._code.and_(reference, WORD(2**32 - 1)) if self.vary(cls) else reference

    def generation(self, reference: Value) -> Value:
        """The generation in a reference; -1 for `none`."""
        return self._code.ashr(reference, _ID_BITS)

    def of(self, id_: Value, generation: Value) -> Value:
        """The reference with these parts."""
        return self._code.add(id_, self._code.shl(generation, _ID_BITS))

    def offset(self, id_: Value, cls: types.Class) -> Value:
        """Where a state says whether there is an object at an id, of a class that varies."""
        return self._code.plus(id_, self._code.layout.formula(self._population.presence[cls.root.name])[0])

    def generation_at(self, id_: Value, cls: types.Class) -> Value:
        """That of the object at an id, or -1 if there is none."""
        code = self._code
        return code.plus(code.get(code.state, self.offset(id_, cls)), -1) if self.vary(cls) else WORD(0)

    def is_taken(self, id_: Value, cls: types.Class) -> Value:
        """Whether there is an object at an id."""
        return self._code.compare(self.generation_at(id_, cls), "!=", -1) if self.vary(cls) else BIT(1)

    def at(self, id_: Value, cls: types.Class) -> Value:
        """The reference to the object at an id."""
        is_plain = self._code.state is self._code.input or not self._population.turnover.made or not self.vary(cls)
        return id_ if is_plain else self.of(id_, self.generation_at(id_, cls))

    def exists(self, reference: Value, cls: types.Class) -> Value:
        """Whether the object of a reference that is not `none` exists."""
        if not self.vary(cls):
            return BIT(1)
        return self._code.compare(self.generation_at(self.id(reference, cls), cls), "==", self.generation(reference))

    def is_among(self, reference: Value, ids: range, cls: types.Class) -> Value:
        """Whether any reference, or `none`, leads to an object that exists at one of these ids of the class."""
        code = self._code
        is_inside = code.between(code.and_(reference, WORD(2**32 - 1)), ids.start, ids.stop - 1)
        return code.either(is_inside, lambda: self.exists(reference, cls), lambda: BIT(0))

    def unless_deleted(self, reference: Value, cls: types.Class) -> Value:
        """An optional reference, or `none` if its object is gone."""
        if not self.vary(cls) or self._code.state is self._code.input:
            return reference
        exists = self.is_among(reference, self._population.extents[cls.name], cls)
        return self._code.select(exists, reference, WORD(types.NO_OBJECT))

    def followed(self, node: ir.Expr) -> Value:
        """Emits an owner or an index, as a word. An object must exist, and gives its id."""
        code = self._code
        value = code.to_word(code.value(node))
        if not isinstance(node.type, types.Ref) or not self.vary(node.type.cls):
            return value
        self.require(node, value)
        return self.id(value, node.type.cls)

    def require(self, node: ir.Expr, reference: Value) -> None:
        """Faults unless the object exists that an expression gave."""
        assert isinstance(node.type, types.Ref)
        code = self._code
        why = (
            "does not exist in that state: it is deleted, or not yet made" if code.state is code.input else "is deleted"
        )
        code.require(self.exists(reference, node.type.cls), node.span, f"{node.span.quoted} {why}")

    def note_array(self, cells: Value) -> None:
        """Notes that an array is made now. One that is never noted is an argument, from before the step."""
        if self._population.turnover.made:
            self._arrays[cells] = self._code.load(self.latest)

    def is_newer(self, reference: Value, cells: Value) -> Value:
        """Whether an object was made after an array that is a value, so that the cell at its id is not its own."""
        return self._code.compare(self.generation(reference), ">", self._generation_of(cells))

    def _generation_of(self, cells: Value) -> Value:
        code = self._code
        if isinstance(cells, ll.PhiInstr) and cells not in self._arrays:
            incoming = [(self._generation_of(value), block) for value, block in cells.incomings]
            with code.goto_block(cells.parent):
                code.position_at_start(cells.parent)
                self._arrays[cells] = code.phi(WORD)
            for pair in incoming:
                self._arrays[cells].add_incoming(*pair)
        return self._arrays.get(cells, WORD(0))

    def all_taken(self, attribute: ir.Attribute, coordinates: list[Value]) -> Value:
        """Whether a place's object exists, and all that index it."""
        pairs = zip(coordinates, attribute.coordinate_types, strict=True)
        taken = (self.is_taken(id_, type_.cls) for id_, type_ in pairs if isinstance(type_, types.Ref))
        return reduce(self._code.and_, taken, BIT(1))
