"""Emits statements."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce

from oomdp_lang.codegen.arithmetic import combine
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.distributions import probability, remainder
from oomdp_lang.codegen.emitter import Emitter, emit
from oomdp_lang.codegen.isolation import WORDS_A_PASS, Isolation
from oomdp_lang.codegen.sparse import thinned
from oomdp_lang.codegen.unit import BIT, BYTE, DOUBLE, WORD
from oomdp_lang.model import faults, ir, types
from oomdp_lang.model.faults import fixed_message
from oomdp_lang.model.ir import PROBABILITY_SLACK


def emit_block(block: ir.Block, code: Emitter, parameters: Sequence[ir.Local] = ()) -> None:
    """Emits statements, with a checkpoint before each that draws. The parameters are live in them."""
    bound, current = list(parameters), 0
    last_use: dict[ir.Local, int] = {}

    def live() -> list[tuple[Value, types.Type]]:
        if bound and not last_use:
            last_use.update({v.local: n for n, s in enumerate(block) for v in ir.walk(s) if isinstance(v, ir.Var)})
        return [(code.locals[local], local.type) for local in bound if last_use.get(local, -1) >= current]

    with code.keeping(live):
        for statement in block:
            if isinstance(statement, ir.Random) or _draws(statement):
                code.chance.checkpoint()
            code.chance.run(statement)
            bound += [statement.local] if isinstance(statement, ir.Let) else []
            current += 1


def _draws(statement: ir.Statement) -> bool:
    """Whether the statement's own expressions, apart from its blocks, can draw."""
    return ir.draws(tuple(child for child in ir.children(statement) if isinstance(child, ir.Expr | ir.Domain)))


@emit.register
def _let(node: ir.Let, code: Emitter) -> None:
    code.bind([node.local], [node.value])


@emit.register
def _assign(node: ir.Assign, code: Emitter) -> None:
    located = [code.locate(place) for place in node.places]
    values, changes = zip(*(_stored(node, value, code) for value in node.values), strict=True)
    _refuse_conflicts(node, located, values, code)
    changed: list[Value] = []
    for place, (owner, offset), value, change in zip(node.places, located, values, changes, strict=True):
        if not node.is_initial:
            _refuse_task_objects(place, owner, code)
        parts = [code.to_word(part) for part in code.parts(value)]
        with _cells(place, offset, len(parts), code) as first:
            for position, part in enumerate(parts):
                at, real_change = code.plus(first, position), None
                if change and change[position].type == DOUBLE:
                    is_repeated = reduce(code.or_, (code.compare(at, "==", other) for other in changed), BIT(0))
                    real_change = code.select(is_repeated, DOUBLE(0.0), change[position])
                    changed.append(at)
                code.write(place.attribute, at, part, BIT(node.operator == "="), real_change)


def _stored(node: ir.Assign, value: ir.Expr, code: Emitter) -> tuple[Value, list[Value]]:
    """The value to write. Where a loop's log must know it, also what is added to each of its items."""
    match value:
        case (
            ir.Op(arguments=(ir.Place() as place, change))
            | ir.Narrow(value=ir.Op(arguments=(ir.Place() as place, change)))
        ) if node.operator != "=" and code.logs.get(place.attribute):
            before, changes = code.parts(code.read(place, is_changed=True)), code.parts(code.value(change))
        case _:
            return code.value(value), []
    sign = node.operator[0]
    after = [combine(sign, *pair, value, code) for pair in zip(before, changes, strict=True)]
    for item, type_ in (
        () if code.defers_bounds(place.attribute) else zip(after, types.scalars(place.type), strict=True)
    ):
        code.require_bounds(item, type_, place, "after this change")
    changes = [code.fneg(item) if sign == "-" and item.type == DOUBLE else item for item in changes]
    return code.struct(after) if isinstance(place.type, types.Tuple) else after[0], changes


def _refuse_conflicts(
    node: ir.Assign, located: Sequence[tuple[Value, Value]], values: Sequence[Value], code: Emitter
) -> None:
    """Faults where two places of one assignment overlap and get different values."""
    for pair in ir.overlaps(node.places):
        first, second = (node.places[n] for n in pair)
        if all(place.indexes or not place.attribute.axes for place in (first, second)):
            meet = code.equal(*(code.plus(located[n][1], -(node.places[n].item or 0)) for n in pair))
        else:
            meet = code.equal(*(located[n][0] for n in pair))
        one, other = (dict(enumerate(code.parts(values[n]), node.places[n].item or 0)) for n in pair)
        same = reduce(code.and_, (code.equal(one[item], other[item]) for item in one if item in other))
        message = f"{first.span.quoted} and {second.span.quoted} are one place here, and get different values"
        advice = "rule this case out, as with `requires a != b`, or assign in two statements"
        code.fault_if(code.and_(meet, code.not_(same)), node.span, f"{message}; {advice}")


@contextmanager
def _cells(place: ir.Place, offset: Value, width: int, code: Emitter) -> Iterator[Value]:
    if place.indexes or not place.attribute.axes:
        yield offset
        return
    code.charge(place.attribute.cell_count // WORDS_A_PASS, place.span)
    with code.count(place.attribute.cell_count) as cell:
        yield code.add(offset, code.mul(cell, WORD(width)))


def _refuse_task_objects(place: ir.Place, owner: Value, code: Emitter) -> None:
    population, type_ = code.model.population, place.owner.type
    if isinstance(type_, types.Ref) and any(population.classes[i].is_task for i in population.extents[type_.cls.name]):
        flags = code.unit.table(BYTE, bytearray(cls.is_task for cls in population.classes))
        message = fixed_message(place.attribute, f"`{ir.VALUE}`")
        code.fault_if(code.trunc(code.get(flags, owner), BIT), place.span, message, owner, type_)


@emit.register
def _if(node: ir.If, code: Emitter) -> None:
    if isinstance(node.condition, ir.Const):
        emit_block(node.then if node.condition.value else node.otherwise, code)
        return
    with code.if_else(code.value(node.condition)) as (then, otherwise):
        with then:
            emit_block(node.then, code)
        with otherwise:
            emit_block(node.otherwise, code)


@emit.register
def _for(node: ir.For, code: Emitter) -> None:
    members = thinned(code.members(node.domain), node.local, node, code)
    isolation = Isolation(node, members.most or 0, code)
    with (
        code.each(node.local, members, node.span) as (position, _),
        code.keeping(lambda: [(position, types.INT), *members.live]),
        isolation.one_pass(position),
    ):
        emit_block(node.body, code)
    isolation.commit()


@emit.register
def _while(node: ir.While, code: Emitter) -> None:
    limit, passes = code.value(node.limit), code.cell(0)
    most = max(0, node.limit.value) + 1 if isinstance(node.limit, ir.Const) else None
    with (
        code.forever() as leave_if,
        code.keeping(lambda: [(code.load(passes), types.INT), (limit, types.INT)]),
        code.metered(most, node.span),
    ):
        if _draws(node):
            code.chance.checkpoint()
        leave_if(code.not_(code.value(node.condition)))
        message = f"this `while` needs more than its {ir.VALUE} passes"
        code.require(code.compare(code.load(passes), "<", limit), node.span, message, limit)
        emit_block(node.body, code)
        code.increase(passes)


@emit.register
def _random(node: ir.Random, code: Emitter) -> None:
    given = [code.value(value) for value in node.probabilities]
    weights = [probability(value, code, code.chance.is_exact) for value in given]
    total = reduce(code.fadd, weights, DOUBLE(0.0))
    has_else = len(node.branches) > len(weights)
    is_sound = code.between(total, DOUBLE(0.0 if has_else else 1 - PROBABILITY_SLACK), DOUBLE(1 + PROBABILITY_SLACK))
    code.require(is_sound, node.span, f"the probabilities sum to {ir.VALUE}, not 1", total, types.REAL)
    if has_else:
        weights.append(remainder(given, code, code.chance.is_exact))
        total = code.fadd(total, weights[-1])
    chosen = code.chance.among(weights, total, node.span)
    end = code.append_basic_block()
    switch = code.switch(chosen, end)
    for position, branch in enumerate(node.branches):
        code.position_at_end(code.append_basic_block())
        switch.add_case(WORD(position), code.block)
        emit_block(branch, code)
        code.branch(end)
    code.position_at_end(end)


@emit.register
def _reward(node: ir.Reward, code: Emitter) -> None:
    code.increase(code.reward, code.value(node.amount))
    code.finite(code.load(code.reward), node.span, faults.not_finite(node))


@emit.register
def _require(node: ir.Require, code: Emitter) -> None:
    with code.if_then(code.not_(code.value(node.condition))):
        code.reject(node.span)


@emit.register
def _run(node: ir.Run, code: Emitter) -> None:
    code.bind(node.effect.parameters, node.arguments)
    emit_block(node.effect.body, code, node.effect.parameters)
