"""Emits a state's key: its values packed into bits, with the objects in an order that ignores their names.

The place of an object in that order is its rank. Ranks are drawn from the ids of the object's own cell.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import groupby

from oomdp_lang.codegen.code import Code, Value, word
from oomdp_lang.codegen.layout import Layout, word_range
from oomdp_lang.codegen.radix_sort import LOWEST_BIT, radix_sort
from oomdp_lang.codegen.unit import BIT, SIGNATURE, WORD, WORDS, Unit
from oomdp_lang.model import ir, types
from oomdp_lang.native import abi

_FEW_OBJECTS = 100
"""So many sort fastest by plain insertion. Among more, a step that changes them all would take quadratic time."""


class KeyPlan:
    """Which objects are renamed and how, and where the key function leaves its order in the context."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.model = layout, layout.model
        model, count = self.model, len(self.model.population.names)
        cells = [cell for cell in model.cells if len(cell) > 1]
        self.moving = {id_ for cell in cells for id_ in cell}
        linked: set[int] = set()
        for attribute in model.stored:
            owners = self.keyed_owners(attribute)
            for type_ in (attribute.type, *(axis.type for axis in attribute.axes)):
                if owners and attribute.width and self.moves(type_):
                    assert isinstance(type_, types.Ref)
                    linked.update(owners, model.population.extents[type_.cls.name])
        self.linked_cells = [cell for cell in cells if cell[0] in linked]
        """References or relations tie these objects to others that are renamed, so sorting cannot order them."""
        self.sorted_cells = [cell for cell in cells if cell[0] not in linked]
        self.order, self.rank, self.first_twin = (abi.HEADER_WORDS + part * count for part in range(3))
        self.bits = sum(len(self.keyed_owners(a)) * a.cell_count * sum(self.widths(a)) for a in model.stored)
        self.words = max(1, -(-self.bits // 64))

    def keyed_owners(self, attribute: ir.Attribute) -> list[int]:
        """The objects whose value of an attribute is in the key."""
        return [id_ for id_ in self.model.owners(attribute) if not self.model.is_settled(id_, attribute)]

    def moves(self, type_: types.Type) -> bool:
        """Whether renaming objects can change a value of this type."""
        return isinstance(type_, types.Ref) and not self.moving.isdisjoint(
            self.model.population.extents[type_.cls.name]
        )

    def widths(self, attribute: ir.Attribute) -> list[int]:
        """The bits that each scalar of one cell takes."""
        ranges = (word_range(type_, self.model) for type_ in types.scalars(attribute.type))
        return [(high - low).bit_length() for low, high in ranges]


def key_unit(plan: KeyPlan, name: str = "key") -> Unit:
    """`pack`, `key` and `unpack`. Where another function is to serve as `key`, this one has another name."""
    unit = Unit()
    unit.reserve(3 * len(plan.model.population.names))
    pack = _pack(plan, Code(unit, "pack"))
    _key(plan, pack, Code(unit, name))
    _unpack(plan, Code(unit, "unpack"))
    return unit


def _key(plan: KeyPlan, pack: Value, code: Code) -> None:
    """`key(context, state, wants twins, key)` also leaves each rank's object and each object's rank.

    Twins can be swapped without changing the state. On request it leaves, for each rank, that of its first twin.
    """
    for cell in plan.sorted_cells:
        _sort_cell(plan, cell, code)
    if plan.linked_cells:
        search = code.inttoptr(code.get(code.context, abi.SEARCH), SIGNATURE.as_pointer())
        context = code.inttoptr(code.get(code.context, abi.SEARCH_CONTEXT), WORDS)
        code.call(search, [context, code.input, code.ptrtoint(pack, WORD), code.context])
    code.ret(code.call(pack, [code.context, code.input, WORD(0), code.output], attrs=["alwaysinline"]))


def _sort_cell(plan: KeyPlan, cell: Sequence[int], code: Code) -> None:
    """Many small objects are sorted by radix. Others start from the last state's order, which is nearly right."""
    is_run = cell[-1] - cell[0] + 1 == len(cell)
    table = None if is_run else code.unit.table(WORD, list(cell))

    def rank(position: Value | int) -> Value:
        return code.plus(position, cell[0]) if is_run else code.get(table, position)

    def slot(position: Value | int) -> Value:
        return code.at(code.context, code.plus(rank(position), plan.order))

    def less(first: Value, second: Value) -> Value:
        left, right = _first_difference(plan, cell[0], first, second, code)
        return code.select(
            code.compare(left, "==", right), code.compare(first, "<", second), code.compare(left, "<", right)
        )

    bits = sum(attribute.cell_count * sum(plan.widths(attribute)) for attribute, _ in _compared(plan, cell[0]))
    if len(cell) > _FEW_OBJECTS and bits <= 64 - LOWEST_BIT:
        items = code.at(code.context, code.unit.reserve(len(cell)))
        with code.count(len(cell)) as position:
            values = code.shl(_packed_values(plan, cell[0], rank(position), code), WORD(LOWEST_BIT))
            code.put(items, position, code.or_(values, rank(position)))
        items = radix_sort(items, len(cell), bits, code)
        with code.count(len(cell)) as position:
            code.store(code.and_(code.get(items, position), WORD(2**LOWEST_BIT - 1)), slot(position))
    else:
        code.sort(slot, len(cell), less, len(cell) if len(cell) > _FEW_OBJECTS else 0)
    with code.if_then(code.compare(code.number, "!=", 0), likely=False), code.span(1, len(cell) - 1) as (position, _):
        previous = code.plus(position, -1)
        words = _first_difference(plan, cell[0], code.load(slot(previous)), code.load(slot(position)), code)
        earlier = code.get(code.context, code.plus(rank(previous), plan.first_twin))
        twin = code.select(code.compare(words[0], "==", words[1]), earlier, rank(position))
        code.put(code.context, code.plus(rank(position), plan.first_twin), twin)


def _compared(plan: KeyPlan, example: int) -> list[tuple[ir.Attribute, bool]]:
    """The attributes by which the objects of one cell are ordered, and whether each descends: unused room goes last."""
    presence = [a for a in plan.model.population.presence.values() if example in plan.model.owners(a)]
    return [(attribute, attribute in presence) for attribute in (*presence, *plan.model.attributes_of(example))]


def _word_of(plan: KeyPlan, attribute: ir.Attribute, id_: Value, offset: Value, code: Code) -> Value:
    start = plan.layout.words(attribute).start - plan.model.owners(attribute).start * attribute.width
    return code.get(code.input, code.add(code.mul(id_, WORD(attribute.width)), code.plus(offset, start)))


def _first_difference(plan: KeyPlan, example: int, first: Value, second: Value, code: Code) -> tuple[Value, Value]:
    """The first words in which two objects of one cell differ; equal words if they do not."""
    left, right = code.cell(0), code.cell(0)
    with code.forever() as leave_if:
        for attribute, descends in _compared(plan, example):
            with code.count(attribute.width) as offset:
                for id_, cell in ((first, left), (second, right)):
                    value = _word_of(plan, attribute, id_, offset, code)
                    code.store(code.neg(value) if descends else value, cell)
                leave_if(code.compare(code.load(left), "!=", code.load(right)))
        leave_if(BIT(1))
    return code.load(left), code.load(right)


def _packed_values(plan: KeyPlan, example: int, id_: Value, code: Code) -> Value:
    """An object's values in one word, such that the words are in the order of the objects."""
    packed = code.cell(0)
    for attribute, descends in _compared(plan, example):
        scalars = list(zip(types.scalars(attribute.type), plan.widths(attribute), strict=True))
        with code.count(attribute.cell_count) as number:
            for item, (type_, width) in enumerate(scalars):
                value = _word_of(plan, attribute, id_, code.plus(code.mul(number, WORD(len(scalars))), item), code)
                low, high = word_range(type_, plan.model)
                value = code.sub(word(high), value) if descends else code.sub(value, word(low))
                code.store(code.or_(code.shl(code.load(packed), WORD(width)), value), packed)
    return code.load(packed)


def _runs(ids: Sequence[int], plan: KeyPlan) -> list[list[int]]:
    """The ids in stretches without gaps, each of which moves or stays as a whole."""
    kinds = groupby(enumerate(ids), lambda pair: (pair[1] - pair[0], pair[1] in plan.moving))
    return [[id_ for _, id_ in run] for _, run in kinds]


def _fields(plan: KeyPlan, code: Code, renames: bool) -> Iterator[tuple[Value, types.Type, Value, int]]:
    """Emits loops over the key's fields; in each, gives the word's offset, its type, and the field's bit and width."""
    first_bit = 0
    for attribute in plan.model.stored:
        widths = plan.widths(attribute)
        start, factors = plan.layout.formula(attribute)
        for run in _runs(plan.keyed_owners(attribute), plan):
            ranges = [range(run[0], run[-1] + 1), *(axis.values for axis in attribute.axes)]
            moving = [run[0] in plan.moving, *(plan.moves(axis.type) for axis in attribute.axes)]
            with _nested(ranges, code) as (indexes, number):
                offset = word(start)
                for index, factor, moves in zip(indexes, factors, moving, strict=True):
                    actual = code.get(code.context, code.plus(index, plan.order)) if moves and renames else index
                    offset = code.add(offset, code.mul(actual, word(factor)))
                bit = code.plus(code.mul(number, WORD(sum(widths))), first_bit)
                for item, type_ in enumerate(types.scalars(attribute.type)):
                    yield code.plus(offset, item), type_, code.plus(bit, sum(widths[:item])), widths[item]
            first_bit += len(run) * attribute.cell_count * sum(widths)


@contextmanager
def _nested(ranges: Sequence[range], code: Code) -> Iterator[tuple[list[Value], Value]]:
    """Nested loops: their indexes, and the number of the pass."""
    with ExitStack() as loops:
        indexes, number = [], WORD(0)
        for values in ranges:
            position = loops.enter_context(code.count(len(values)))
            indexes.append(code.plus(position, values.start))
            number = code.add(code.mul(number, WORD(len(values))), position)
        yield indexes, number


def _straddle(plan: KeyPlan, bit: Value, code: Code) -> tuple[Value, Value, Value]:
    """The two words that a field may touch, and its shift in the first."""
    first = code.lshr(bit, WORD(6))
    return first, code.extreme("min", code.plus(first, 1), plan.words - 1), code.and_(bit, WORD(63))


def _pack(plan: KeyPlan, code: Code) -> Value:
    """`pack(context, state, _, key)` takes the order in the context as it is."""
    for run in _runs(sorted(plan.moving), plan):
        with code.span(run[0], run[-1]) as (rank, _):
            code.put(code.context, code.plus(code.get(code.context, code.plus(rank, plan.order)), plan.rank), rank)
    with code.count(plan.words) as position:
        code.put(code.output, position, 0)
    for offset, type_, bit, width in _fields(plan, code, renames=True):
        if not width:
            continue
        value = code.get(code.input, offset)
        if plan.moves(type_):
            renamed = code.get(code.context, code.plus(value, plan.rank))
            value = code.select(code.compare(value, "==", types.NO_OBJECT), value, renamed)
        value = code.plus(value, -word_range(type_, plan.model)[0])
        if plan.words == 1:
            pieces = [(WORD(0), code.shl(value, bit))]
        else:
            first, second, shift = _straddle(plan, bit, code)
            overhang = code.lshr(code.lshr(value, WORD(1)), code.sub(WORD(63), shift))
            pieces = [(first, code.shl(value, shift)), (second, overhang)]
        for position, piece in pieces:
            code.put(code.output, position, code.or_(code.get(code.output, position), piece))
    code.ret(WORD(0))
    return code.function


def _unpack(plan: KeyPlan, code: Code) -> None:
    """`unpack(context, key, _, state)` writes the state whose ids are its ranks, but for the settled values."""
    for offset, type_, bit, width in _fields(plan, code, renames=False):
        value = WORD(0)
        if width:
            first, second, shift = _straddle(plan, bit, code)
            overhang = code.shl(code.shl(code.get(code.input, second), WORD(1)), code.sub(WORD(63), shift))
            value = code.and_(code.or_(code.lshr(code.get(code.input, first), shift), overhang), word(2**width - 1))
        code.put(code.output, offset, code.plus(value, word_range(type_, plan.model)[0]))
    code.ret(WORD(0))
