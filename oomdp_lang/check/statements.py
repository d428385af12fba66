"""Checks statements, and the rules on what they may assign."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from oomdp_lang.check.calls import check_arguments
from oomdp_lang.check.draws import check_probability
from oomdp_lang.check.expressions import check_member
from oomdp_lang.check.homonyms import as_meant
from oomdp_lang.check.lifetimes import check_delete, check_new
from oomdp_lang.check.ranges import check_binders, unpack
from oomdp_lang.check.scope import FROM_EMPTY_LIST, Abandon, Reach, Scope
from oomdp_lang.check.usage import Use, Write
from oomdp_lang.errors import counted
from oomdp_lang.model import ir, types
from oomdp_lang.model.faults import fixed_message
from oomdp_lang.model.ir import PROBABILITY_SLACK, is_over_objects, variable_of
from oomdp_lang.syntax import habits, tree
from oomdp_lang.syntax.diagnostics import Diagnostic
from oomdp_lang.syntax.reserved import BUILT_IN_FUNCTIONS


def check_block(block: tree.Block, scope: Scope) -> ir.Block:
    """The typed statements. One with an error is reported, and the rest are still checked."""
    out: list[ir.Statement] = []
    for node in as_meant(block, scope):
        with scope.nested(node.span):
            if isinstance(node, tree.Let):
                scope = scope.binding(node.names, _named_values(node, len(node.names), scope, out))
            elif isinstance(node, tree.Assign):
                _assign(node, scope, out)
            elif isinstance(node, tree.New):
                check_new(node, scope, out)
            else:
                out.append(_statement(node, scope))
            continue
        out.append(ir.Let(node.span, ir.Local("", types.NEVER), ir.Fail(node.span, types.NEVER, FROM_EMPTY_LIST)))
    return tuple(out)


def _statement(node: tree.Node, scope: Scope) -> ir.Statement:
    match node:
        case tree.If():
            condition = scope.condition(node.condition)
            rest = node.otherwise
            otherwise = rest if isinstance(rest, tree.Block) else tree.Block(node.span, (rest,) if rest else ())
            then = check_block(node.then, scope.where(condition))
            return ir.If(node.span, condition, then, check_block(otherwise, scope.where(condition, False)))
        case tree.For():
            return _for(node, scope)
        case tree.While():
            condition = scope.condition(node.condition)
            limit = scope.coerce(scope.expr(node.limit), types.INT, "the limit of `while`")
            return ir.While(node.span, condition, limit, check_block(node.body, scope.where(condition)))
        case tree.Random():
            return _random(node, scope)
        case tree.Reward():
            scope.use(Use.REWARD, node.span)
            return ir.Reward(node.span, scope.real(node.amount, "a reward"))
        case tree.Require():
            scope.use(Use.REQUIRE, node.span)
            return ir.Require(node.span, scope.condition(node.condition))
        case tree.Delete():
            return check_delete(node, scope)
        case tree.Call():
            return _run(node, scope)
    scope.fail(node.span, f"the value of {node.span.quoted} is not used")


def _held(value: ir.Expr, out: list[ir.Statement]) -> ir.Expr:
    """An expression that gives this value again without evaluating it again."""
    if isinstance(value, ir.Const):
        return replace(value, is_literal=False)
    if isinstance(value, ir.Var):
        return value
    local = ir.Local(value.span.text, value.type)
    out.append(ir.Let(value.span, local, value))
    return ir.Var(value.span, value.type, local)


def _makes_objects(node: tree.Let | tree.Assign) -> bool:
    return any(isinstance(value, tree.New) for value in node.values)


def _held_place(place: ir.Place, out: list[ir.Statement]) -> ir.Place:
    return replace(place, owner=_held(place.owner, out), indexes=tuple(_held(index, out) for index in place.indexes))


def _value(node: tree.Expr, scope: Scope, out: list[ir.Statement]) -> ir.Expr:
    """One of several values, of which some are `new`. They are worked out from left to right."""
    if not isinstance(node, tree.New):
        return _held(scope.expr(node), out)
    with scope.nested(node.span):
        return scope.symbols.note(node, check_new(node, scope, out))
    return ir.Fail(node.span, types.NEVER, FROM_EMPTY_LIST)


def _named_values(node: tree.Let | tree.Assign, count: int, scope: Scope, out: list[ir.Statement]) -> Sequence[ir.Expr]:
    values = [_value(value, scope, out) if _makes_objects(node) else scope.expr(value) for value in node.values]
    if len(values) == count:
        return [_held(value, out) for value in values] if isinstance(node, tree.Let) else values
    if len(values) == 1:
        return unpack(_held(values[0], out), count, scope)
    notes = habits.comma_notes(node.span, len(values) > count)
    scope.symbols.report(node.span, f"expected {counted(count, 'value')}, but found {len(values)}", *notes)
    return [ir.Fail(node.span, types.NEVER, "")] * count


def _assign(node: tree.Assign, scope: Scope, out: list[ir.Statement]) -> None:
    places = []
    for target in node.places:
        with suppress(Abandon):
            places.append(_place(target, scope))
    places = [_held_place(place, out) for place in places] if _makes_objects(node) else places
    values = _named_values(node, len(node.places), scope, out)
    if len(places) < len(node.places):
        raise Abandon
    for place in places:
        note_write(Write(place.span, place.owner, place.attribute, scope.reach == Reach.ALWAYS), scope)
    scope.symbols.spend(len(places) * (len(places) - 1), node.span)
    scope.usage.size += len(ir.overlaps(places))  # Each pair is compared when the step runs.
    if node.operator != "=":
        places = [_held_place(place, out) for place in places]
        values = [_adjusted(node, *pair, scope) for pair in zip(places, values, strict=True)]
    stored = (scope.coerce(v, place.type, place.span.quoted) for place, v in zip(places, values, strict=True))
    out.append(ir.Assign(node.span, tuple(places), tuple(stored), operator=node.operator))


def _place(target: tree.Expr, scope: Scope) -> ir.Place:
    if isinstance(target, tree.Name):
        advice = f"write `object.{target.text}` for an attribute, or `let {target.text} = …` for a new name"
        scope.fail(target.span, f"only attributes can be assigned, and `{target.text}` is not one; {advice}")
    place = check_member(target, scope) if isinstance(target, tree.Member) else scope.operand(target)
    if isinstance(place, ir.Bind) and isinstance(place.value, ir.Place):
        scope.fail(target.span, "an item of a tuple is assigned by a constant index; assign the whole tuple instead")
    if not isinstance(place, ir.Place):
        scope.fail(target.span, f"only attributes can be assigned, and {target.span.quoted} is not one")
    return place


def _adjusted(node: tree.Assign, place: ir.Place, change: ir.Expr, scope: Scope) -> ir.Expr:
    if place.attribute.axes and not place.indexes:
        scope.fail(place.span, f"`{node.operator}` needs one cell of the array {place.span.quoted}")
    if not isinstance(place.type, types.Number | types.Tuple):
        scope.fail(place.span, f"`{node.operator}` needs a number, but {place.span.quoted} is {place.type}")
    type_ = types.unbounded(place.type)
    change = scope.coerce(change, type_, f"the change of {place.span.quoted}")
    return scope.op(node.span, type_, node.operator[0], place, change)


def note_write(write: Write, scope: Scope) -> None:
    """Records a write, and refuses one that would change a task object."""
    owner = write.owner
    if not isinstance(owner.type, types.Ref):
        write = replace(write, owner=ir.Fail(owner.span, types.NEVER, ""))  # The wrong type is reported already.
    elif owner.type.cls.is_task:
        scope.symbols.report(write.span, fixed_message(write.attribute, owner.span.quoted))
    elif isinstance(owner, ir.Const) and owner.value != types.NO_OBJECT:
        refuse_fixed(write, range(owner.value, owner.value + 1), scope)
    scope.usage.writes.append(write)


def refuse_fixed(write: Write, owners: range, scope: Scope) -> None:
    """Notes the fault of a write that surely reaches a task object among these owners."""
    population = scope.symbols.population(write.span)
    scope.symbols.spend(len(owners) // 20, write.span)
    fixed = next((id_ for id_ in owners if population.classes[id_].is_task), None)
    if fixed is not None and write.is_certain:
        scope.certain_fault(Diagnostic(write.span, fixed_message(write.attribute, f"`{population.names[fixed]}`")))


def _run(node: tree.Call, scope: Scope) -> ir.Statement:
    name, symbols = node.function.text, scope.symbols
    if not isinstance(symbols.declared.get(name), tree.Effect):
        if name in BUILT_IN_FUNCTIONS or name in symbols.declared:
            scope.fail(node.span, f"`{name}` is not an effect, so this would do nothing")
        if name in symbols.action_declarations:
            scope.fail(node.span, f"`{name}` is an action; put its statements in an effect to reuse them")
        symbols.unknown(node.function, "effect", symbols.names_of(tree.Effect))
    given = [scope.expr(argument) for argument in node.arguments]
    effect, usage = symbols.effect(node.function)
    arguments = check_arguments(node, given, effect.parameters, scope)
    scope.calls(usage, node.span)
    passed: dict[ir.Local | None, ir.Expr] = dict(zip(effect.parameters, given, strict=True))
    owners = {(passed.get(variable_of(w.owner), w.owner), w.attribute, w.is_certain): None for w in usage.writes}
    for owner, attribute, is_certain in owners:
        note_write(Write(node.span, owner, attribute, is_certain and scope.reach == Reach.ALWAYS), scope)
    return ir.Run(node.span, effect, arguments)


def _for(node: tree.For, scope: Scope) -> ir.Statement:
    """Several binders are loops inside each other."""
    binders, inner = check_binders(node.binders, scope)
    condition = inner.condition(node.condition) if node.condition else None
    earlier = len(scope.usage.writes)
    body = check_block(node.body, inner.where(condition))
    body = (ir.If(node.span, condition, body),) if condition else body
    for local, domain in reversed(binders):
        for write in scope.usage.writes[earlier:] if is_over_objects(domain) else ():
            if variable_of(write.owner) is local:
                refuse_fixed(write, ir.constant_range(domain) or range(0), scope)
        body = (ir.For(node.span, local, domain, body),)
    return body[0]


def _random(node: tree.Random, scope: Scope) -> ir.Statement:
    scope.use(Use.CHANCE, node.span)
    given = tuple(check_probability(branch.probability, scope) for branch in node.branches if branch.probability)
    never = {n for n, probability in enumerate(given) if isinstance(probability, ir.Const) and probability.value == 0}
    branches = tuple(
        check_block(branch.body, scope.reached(Reach.NEVER if n in never else Reach.SOMETIMES))
        for n, branch in enumerate(node.branches)
    )
    constants = [probability.value for probability in given if isinstance(probability, ir.Const)]
    total, is_complete = sum(constants), len(constants) == len(branches)
    if scope.reach != Reach.NEVER and (total > 1 + PROBABILITY_SLACK or is_complete and total < 1 - PROBABILITY_SLACK):
        scope.fail(node.span, f"the probabilities sum to {total:.10g}, not 1")
    if not branches:
        raise Abandon
    return ir.Random(node.span, given, branches)
