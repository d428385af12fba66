"""Lets the paths of a start merge under renaming, wherever the code that is still to run cannot tell objects apart.

`init` may name objects that the rules do not. So each checkpoint asks what the rest of the start names, and then hashes
the state in one of three ways:

    the rest names no object that can be renamed     by the state's key, which the lister finds
    inside a loop that fills in a group              the objects that are done as a multiset, if nothing refers to them
    anything else                                    word by word
"""

from collections.abc import Iterator, Sequence

from oomdp_lang.codegen.chance import Tape
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.keys import KeyPlan
from oomdp_lang.codegen.layout import UNSET
from oomdp_lang.codegen.unit import BIT, WORD
from oomdp_lang.model import ir, types
from oomdp_lang.native import abi


class StartTape(Tape):
    """The tape of `reset`."""

    def __init__(self, code: Emitter) -> None:
        super().__init__(code)
        self._plan, self._rest = KeyPlan(code.layout), list(code.layout.start)
        self._open: list[ir.Statement] = []

    def run(self, statement: ir.Statement) -> None:
        """Emits a statement, and keeps track of what is still to come."""
        self._open.append(statement)
        super().run(statement)
        self._open.pop()
        if not self._open and self._rest and statement is self._rest[0]:
            del self._rest[0]

    def absorb_state(self, digest: tuple[Value, Value]) -> Value:
        """Hashes the state as coarsely as is sound."""
        code, cells = self.code, [cell for cell in self.code.model.cells if len(cell) > 1]
        live = (type_ for values in code.live for _, type_ in values())
        if not cells or code.model.population.transient or not all(map(self._is_blind, live)):
            return super().absorb_state(digest)
        loops = [node for node in self._open if isinstance(node, ir.For) and ir.is_over_objects(node.domain)]
        if not loops and not self._told_apart(tuple(self._rest), cells):
            return code.either(self._has_unset(), lambda: Tape.absorb_state(self, digest), lambda: WORD(abi.BY_KEY))
        if not code.layout.shared and (filling := self._filling()) and loops in ([], self._open[:1]):
            first, current, body = filling
            told = self._told_apart((body, *self._rest[1:]), self._plan.sorted_cells)
            if free := [cell for cell in self._plan.sorted_cells if cell not in told]:
                self._absorb_objects(free, first, current, digest)
                return WORD(abi.BY_WORDS)
        return super().absorb_state(digest)

    def _is_blind(self, type_: types.Type) -> bool:
        """Whether a value of this type means the same after a renaming."""
        return all(types.is_scalar(part) and not self._plan.moves(part) for part in types.scalars(type_))

    def _has_unset(self) -> Value:
        code, found = self.code, self.code.cell(BIT(0))
        with code.count(code.layout.size) as offset:
            code.store(code.or_(code.load(found), code.compare(code.get(code.state, offset), "==", UNSET)), found)
        return code.load(found)

    def _filling(self) -> tuple[int, Value, ir.Piece] | None:
        """If the outermost statement goes through objects: the first, the current one, and what a pass evaluates."""
        code, loop = self.code, self._open[0] if self._open else None
        if not isinstance(loop, ir.For) or loop.local not in code.locals:
            return None
        if ir.is_over_objects(loop.domain) and (ids := ir.constant_range(loop.domain)):
            return ids.start, code.locals[loop.local], loop.body
        if loop in code.model.object_lines and isinstance(last := loop.body[-1], ir.Assign):
            match last.places[0].owner:
                case ir.Op(name="+", arguments=(ir.Const(value=first), ir.Var())):
                    values = tuple(part.values if isinstance(part, ir.Assign) else part for part in loop.body)
                    return first, code.plus(code.locals[loop.local], first), values
        return None

    def _told_apart(self, piece: ir.Piece, cells: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
        """The cells of which the code treats some objects unlike others."""
        found = set()
        for ids, is_whole in self._mentions(piece):
            for cell in cells:
                if (count := sum(id_ in ids for id_ in cell)) and not (is_whole and count == len(cell)):
                    found.add(cell)
        return list(found)

    def _mentions(self, piece: ir.Piece) -> Iterator[tuple[range, bool]]:
        """Ranges of objects, each with whether the code treats all of it alike."""
        extents, seen = self.code.model.population.extents, set()
        for node in ir.walk(piece):
            mention = None
            if isinstance(node, ir.Const) and isinstance(node.type, types.Ref):
                mention = range(node.value, node.value + 1), False
            elif isinstance(node, ir.Interval) and isinstance(node.item_type, types.Ref):
                ids = ir.constant_range(node)
                mention = (extents[node.item_type.cls.name], False) if ids is None else (ids, True)
            elif isinstance(node, ir.Op) and (type_ := _counted(node)):
                mention = extents[type_.cls.name], False
            elif isinstance(node, ir.Const) and _holds_objects(node.type):
                mention = range(len(self.code.model.population.names)), False
            if mention and mention not in seen:
                seen.add(mention)
                yield mention

    def _absorb_objects(
        self, cells: Sequence[Sequence[int]], first: int, current: Value, digest: tuple[Value, Value]
    ) -> None:
        """Sums a hash of each object. It starts from the object's id, or for one that is done from its cell's first."""
        code, model = self.code, self.code.model
        labels = list(range(len(model.population.names)))
        for cell in cells:
            for id_ in cell:
                labels[id_] = id_ if id_ < first else ~cell[0]
        table, totals = code.unit.table(WORD, labels), (code.cell(0), code.cell(0))
        with code.count(len(labels)) as id_:
            own = code.cell(0), code.cell(0)
            self.absorb(code.select(code.compare(id_, "<", current), code.get(table, id_), id_), types.INT, own)
            for attribute in model.attributes:
                words, owners = code.layout.words(attribute), model.owners(attribute)
                if words:
                    with (
                        code.if_then(code.between(id_, owners.start, owners.stop - 1)),
                        code.count(attribute.width) as cell,
                    ):
                        offset = code.add(code.mul(code.plus(id_, -owners.start), WORD(attribute.width)), cell)
                        self.absorb(code.get(code.state, code.plus(offset, words.start)), types.INT, own)
            for total, half in zip(totals, own, strict=True):
                code.increase(total, code.load(half))
        for total in totals:
            self.absorb(code.load(total), types.INT, digest)


def _counted(node: ir.Op) -> types.Ref | None:
    """The type of object that an operation treats as a number, as `group[i]` and `o in group` do."""
    if node.name in ("widen", "==", "!=", "tuple", "item", "list", "index"):
        return None
    return next((part.type for part in (node, *node.arguments) if isinstance(part.type, types.Ref)), None)


def _holds_objects(type_: types.Type) -> bool:
    if isinstance(type_, types.List):
        return _holds_objects(type_.item)
    if isinstance(type_, types.Array):
        return any(map(_holds_objects, (type_.item, *type_.indexes)))
    return any(isinstance(part, types.Ref) for part in types.scalars(type_))
