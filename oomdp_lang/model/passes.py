"""Dependence analysis of a loop over objects: which attributes its passes write, and whether two passes can meet.

A place has coordinates: its object, then its indexes. Two passes write different places if every write to the attribute
has the loop's variable as one and the same coordinate.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from oomdp_lang.model import ir, types
from oomdp_lang.model.ir import variable_of
from oomdp_lang.model.population import Population


class Access(NamedTuple):
    """A read or write in the body of a loop."""

    attribute: ir.Attribute
    node: ir.Node
    coordinates: frozenset[int]
    """Those that are the loop's variable."""
    operator: str | None
    """That of the assignment; "new" for what `new` writes, and None for a read."""
    repeats: bool
    """It stands in an inner loop that runs in order."""


@dataclass
class Dependence:
    """What the passes of one loop do to one attribute."""

    writes: list[Access] = field(default_factory=list)
    reads: list[Access] = field(default_factory=list)
    fills: list[Access] = field(default_factory=list)
    """What `new` writes, to places that no other pass knows of."""

    @property
    def coordinates(self) -> frozenset[int]:
        """Those that are the loop's variable in every write. With any, passes write different places."""
        return frozenset.intersection(*[write.coordinates for write in self.writes] or [frozenset({0})])

    @property
    def is_own(self) -> bool:
        """Whether each pass writes only to its own object."""
        return 0 in self.coordinates

    @property
    def is_read_across_passes(self) -> bool:
        """Whether a pass might read what another writes."""
        coordinates = self.coordinates
        return any(coordinates.isdisjoint(read.coordinates) for read in self.reads)

    @property
    def additions(self) -> list[Access]:
        """The writes by `+=` and `-=`."""
        return [write for write in self.writes if write.operator != "="]

    @property
    def is_written_once(self) -> bool:
        """Whether a pass cannot change one place twice in a row."""
        return len(self.writes) == 1 and not self.writes[0].repeats


def dependences(loop: ir.For, population: Population) -> dict[ir.Attribute, Dependence]:
    """One for each attribute that the loop writes, the hidden ones that say which objects exist included."""
    found = defaultdict[ir.Attribute, Dependence](Dependence)
    for access in _accesses(loop, population):
        each = found[access.attribute]
        (each.fills if access.operator == "new" else each.writes if access.operator else each.reads).append(access)
    return {attribute: each for attribute, each in found.items() if each.writes or each.fills}


def _accesses(loop: ir.For, population: Population) -> Iterator[Access]:
    """Follows the loop's variable through `let` and into calls. What `old` reads, no pass can change."""
    pending: list[tuple[ir.Node, set[ir.Local], bool]] = []

    def visit(piece: ir.Piece, aliases: set[ir.Local], repeats: bool) -> None:
        pending.extend((child, aliases, repeats) for child in reversed(list(ir.children(piece))))

    def access(place: ir.Place, operator: str | None) -> Access:
        parts = enumerate((place.owner, *place.indexes))
        coordinates = frozenset(n for n, part in parts if variable_of(part) in aliases)
        return Access(place.attribute, place, coordinates, operator, repeats)

    visit(loop.body, {loop.local}, False)
    while pending:
        node, aliases, repeats = pending.pop()
        match node:
            case ir.Old():
                continue
            case ir.Call(function=ir.Function() as callee) | ir.Run(effect=ir.Effect() as callee):
                passed = zip(callee.parameters, node.arguments, strict=True)
                visit((callee.body,), {local for local, value in passed if variable_of(value) in aliases}, repeats)
                visit(node.arguments, aliases, repeats)
                continue
            case ir.Assign():
                yield from (access(place, "new" if node.is_initial else node.operator) for place in node.places)
                visit((*((place.owner, place.indexes) for place in node.places), node.values), aliases, repeats)
                continue
            case ir.New() if population.room_for(node.cls.name):
                filled = population.presence[node.cls.root.name], *(attribute for attribute, _ in node.cells)
                yield from (Access(attribute, node, frozenset(), "new", repeats) for attribute in filled)
            case ir.Delete(target=ir.Expr(type=types.Ref(cls)) as target) if population.comes_and_goes(target.type):
                yield access(ir.Place(node.span, types.BOOL, target, population.presence[cls.root.name]), "=")
            case ir.Place():
                yield access(node, None)
            case ir.Let() | ir.Bind() if variable_of(node.value) in aliases:
                aliases.add(node.local)
        is_in_order = isinstance(node, ir.While) or (isinstance(node, ir.For) and not ir.is_over_objects(node.domain))
        visit(node, aliases, repeats or is_in_order)
