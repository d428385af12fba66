"""Emits expressions, but for folds and draws."""

from collections.abc import Sequence
from math import prod
from typing import Any

from llvmlite import ir as ll

from oomdp_lang.codegen.arithmetic import calculate
from oomdp_lang.codegen.code import Value, word
from oomdp_lang.codegen.emitter import Emitter, emit
from oomdp_lang.codegen.unit import BIT, BYTE, DOUBLE, WORD, llvm_type
from oomdp_lang.model import faults, ir, types

_LARGEST_BITMAP = 1_000_000
_BYTES_AN_ITEM = 256


@emit.register
def _const(node: ir.Const, code: Emitter) -> Value:
    return code.estimates.constant(node.value, node.type)


@emit.register
def _fail(node: ir.Fail, code: Emitter) -> Value:
    code.fault_if(BIT(1), node.span, node.message)
    return ll.Constant(llvm_type(node.type), None)


@emit.register
def _var(node: ir.Var, code: Emitter) -> Value:
    return code.locals[node.local]


@emit.register
def _place(node: ir.Place, code: Emitter) -> Value:
    return code.read(node)


@emit.register
def _exists(node: ir.Exists, code: Emitter) -> Value:
    assert isinstance(node.among.item_type, types.Ref)
    ids = ir.constant_range(node.among) or range(0)
    return code.references.is_among(code.value(node.value), ids, node.among.item_type.cls)


@emit.register
def _select(node: ir.Select, code: Emitter) -> Value:
    value = code.either(code.value(node.condition), lambda: code.value(node.then), lambda: code.value(node.otherwise))
    return code.estimates.joined(value)


@emit.register
def _bind(node: ir.Bind, code: Emitter) -> Value:
    code.bind([node.local], [node.value])
    return code.value(node.body)


@emit.register
def _call(node: ir.Call, code: Emitter) -> Value:
    # A callee has locals of its own: `stuck` binds the parameters of the very action that may be running.
    values = [code.value(argument) for argument in node.arguments]
    outer, code.locals = code.locals, dict(zip(node.function.parameters, values, strict=True))
    value = code.known.get((node.function, id(code.state))) or code.value(node.function.body)
    code.locals = outer
    return value


@emit.register
def _old(node: ir.Old, code: Emitter) -> Value:
    current, code.state = code.state, code.input
    value = code.value(node.value)
    code.state = current
    return value


@emit.register
def _narrow(node: ir.Narrow, code: Emitter) -> Value:
    value, inside = code.value(node.value), BIT(1)
    for part, type_ in zip(code.parts(value), types.scalars(node.type), strict=True):
        if isinstance(type_, types.Ref):
            inside = code.and_(inside, code.compare(part, "!=", types.NO_OBJECT))
        elif isinstance(type_, types.Number) and type_.bounds:
            inside = code.and_(inside, code.between(part, *(code.unit.constant(end, type_) for end in type_.bounds)))
    code.require(inside, node.span, node.message, value, node.type)
    return value


@emit.register
def _op(node: ir.Op, code: Emitter) -> Value:
    if node.name == "in_list":
        return _in_list(node, code)
    arguments = [code.value(argument) for argument in node.arguments]
    match node.name, arguments:
        case "widen", [value]:
            return _widen(value, node.type, code)
        case "not", [value]:
            return code.not_(value)
        case "==" | "!=", [left, right]:
            same = code.equal(left, right)
            return same if node.name == "==" else code.not_(same)
        case "<" | "<=" | ">" | ">=", [left, right]:
            return code.compare(left, node.name, right)
        case "between", [value, low, high]:
            return code.between(value, low, high)
        case "tuple", items:
            return code.tuple_of(items)
        case "item", [whole, position]:
            return code.field(whole, position.constant)
        case "list", items:
            return code.estimates.rearranged(items, lambda *parts: _list(parts, code))
        case "settled", [value]:
            return code.estimates.settled(value, code.chance.is_exact)
        case "+" | "-", [left, right] if isinstance(node.type, types.Tuple):
            pairs = ([code.field(left, n), code.field(right, n)] for n in range(len(node.type.items)))
            return code.tuple_of([_calculated(node, pair, code) for pair in pairs])
        case "len" | "width" | "height", [whole]:
            return code.extract_value(whole, 2 if node.name == "height" else 1)
        case "index", [whole, index]:
            length = code.extract_value(whole, 1)
            code.require(code.icmp_unsigned("<", index, length), node.span, faults.outside_list(node), index)
            return code.item(whole, index)
        case "in_grid", [place, grid]:
            return _is_below(code.parts(place), code.parts(grid)[1:], code)
        case "cell", [grid, place]:
            (x, y), (cells, *size) = code.parts(place), code.parts(grid)
            message = faults.outside_grid(node)
            code.require(_is_below([x, y], size, code), node.span, message, place, node.arguments[1].type)
            return code.get(cells, code.add(x, code.mul(y, size[0])))
    return _calculated(node, arguments, code)


def _calculated(node: ir.Op, arguments: Sequence[Value], code: Emitter) -> Value:
    return code.estimates.calculated(calculate(node, arguments, code), node.name, arguments)


def _list(items: Sequence[Value], code: Emitter) -> Value:
    space = code.buffer(items[0].type, len(items))
    for position, item in enumerate(items):
        code.put(space, position, item)
    return code.struct([space, WORD(len(items))])


def _widen(value: Value, type_: types.Type, code: Emitter) -> Value:
    if isinstance(type_, types.Tuple):
        return code.tuple_of([_widen(code.field(value, n), item, code) for n, item in enumerate(type_.items)])
    return code.estimates.exact(code.sitofp(value, DOUBLE)) if types.is_real(type_) and value.type == WORD else value


def _is_below(indexes: Sequence[Value], sizes: Sequence[Value], code: Emitter) -> Value:
    inside = BIT(1)
    for index, size in zip(indexes, sizes, strict=True):
        inside = code.and_(inside, code.icmp_unsigned("<", index, size))
    return inside


def _in_list(node: ir.Op, code: Emitter) -> Value:
    sought, listed = node.arguments
    value = code.value(sought)
    known = listed.value if isinstance(listed, ir.Const) else ()
    is_whole = not any(map(types.is_real, types.scalars(sought.type)))
    if known and is_whole and (bitmap := code.unit.once(known, "bitmap", lambda: _bitmap(known, code))):
        return _in_bitmap(value, *bitmap, code)
    assert isinstance(listed.type, types.List)
    code.charge(listed.type.longest // 4, node.span)
    items, length = code.parts(code.value(listed))
    found = code.cell(BIT(0))
    with code.count(length) as position:
        item = _widen(code.get(items, position), sought.type, code)
        code.store(code.or_(code.load(found), code.equal(value, item)), found)
    return code.load(found)


def _bitmap(items: Sequence[Any], code: Emitter) -> tuple[Value, list[range], list[int]] | None:
    """A byte for each place in the box around the items, with the box and its strides, unless it is nearly empty."""
    rows = [item if isinstance(item, tuple) else (item,) for item in items]
    box = [range(int(min(column)), int(max(column)) + 1) for column in zip(*rows, strict=True)]
    if prod(side.stop - side.start for side in box) > min(_LARGEST_BITMAP, _BYTES_AN_ITEM * len(rows)):
        return None
    factors = [prod(map(len, box[axis + 1 :])) for axis in range(len(box))]
    bitmap = bytearray(prod(map(len, box)) + 1)
    for row in rows:
        bitmap[sum((item - side.start) * factor for item, side, factor in zip(row, box, factors, strict=True))] = 1
    return code.unit.table(BYTE, bitmap), box, factors


def _in_bitmap(value: Value, bitmap: Value, box: list[range], factors: list[int], code: Emitter) -> Value:
    """Membership in constant time and without a branch. The byte after the box stands for all outside it."""
    indexes = [code.plus(code.to_word(part), -side.start) for part, side in zip(code.parts(value), box, strict=True)]
    offset = WORD(0)
    for index, factor in zip(indexes, factors, strict=True):
        offset = code.add(offset, code.mul(index, WORD(factor)))
    offset = code.select(_is_below(indexes, [word(len(side)) for side in box], code), offset, WORD(prod(map(len, box))))
    return code.trunc(code.get(bitmap, offset), BIT)
