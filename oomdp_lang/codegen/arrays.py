"""Emits arrays that are values: arguments of actions, and `[e for o in C]`. Each is the address of its cells."""

from contextlib import ExitStack

from oomdp_lang.codegen.code import Value, word
from oomdp_lang.codegen.emitter import Emitter, emit
from oomdp_lang.codegen.layout import UNSET
from oomdp_lang.codegen.unit import WORD
from oomdp_lang.model import ir, types


def cell_offset(array: types.Array, indexes: list[Value], code: Emitter) -> Value:
    """Where a cell lies in its array. The last index varies fastest."""
    offset = WORD(0)
    for index, type_, values in zip(indexes, array.indexes, array.ranges, strict=True):
        index = code.references.id(index, type_.cls) if isinstance(type_, types.Ref) else index
        offset = code.add(code.mul(offset, word(len(values))), code.plus(code.to_word(index), -values.start))
    return offset


def fill(cells: Value, count: Value | int, value: Value | int, code: Emitter) -> None:
    """Writes one value to so many cells."""
    with code.count(count) as position:
        code.put(cells, position, value)


@emit.register
def _cell(node: ir.Cell, code: Emitter) -> Value:
    assert isinstance(node.array.type, types.Array)
    cells, indexes = code.value(node.array), [code.value(index) for index in node.indexes]
    stored = code.get(cells, cell_offset(node.array.type, indexes, code))
    for index, value in zip(node.indexes, indexes, strict=True):
        if code.model.population.comes_and_goes(index.type):
            if code.state is not code.input:
                code.references.require(index, value)
            stored = code.select(code.references.is_newer(value, cells), word(node.array.type.blank), stored)
    if code.is_catching:  # A search is trying the condition on an array that it has filled in part.
        code.fault_if(code.compare(stored, "==", UNSET), node.span, "")
    return code.from_word(stored, node.type)


@emit.register
def _tabulate(node: ir.Tabulate, code: Emitter) -> Value:
    assert isinstance(node.type, types.Array)
    cells = code.buffer(WORD, node.type.size)
    fill(cells, node.type.size, node.type.blank, code)
    code.references.note_array(cells)
    with ExitStack() as inside:
        for local, domain in node.binders:
            inside.enter_context(code.each(local, code.members(domain), node.span))
        if node.condition:
            inside.enter_context(code.if_then(code.value(node.condition)))
        if node.binders:
            offset = cell_offset(node.type, [code.locals[local] for local, _ in node.binders], code)
            code.put(cells, offset, code.to_word(code.value(node.element)))
    return cells
