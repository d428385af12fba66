"""Checks calls of the program's functions and of the built-in ones."""

from collections.abc import Sequence
from dataclasses import replace

from oomdp_lang.check import draws
from oomdp_lang.check.ranges import check_binders, check_domain, list_domain, named_domain
from oomdp_lang.check.scope import Abandon, Reach, Scope, check_expression
from oomdp_lang.check.usage import Use
from oomdp_lang.errors import counted, suggestion
from oomdp_lang.model import ir, types
from oomdp_lang.model.ir import interval, is_over_objects
from oomdp_lang.syntax import habits, tree
from oomdp_lang.syntax.diagnostics import Diagnostic
from oomdp_lang.syntax.reserved import AGGREGATES, BUILT_IN_FUNCTIONS, FREE_FUNCTIONS, INT_FUNCTIONS, REAL_FUNCTIONS
from oomdp_lang.syntax.tree import bare


@check_expression.register
def _call(node: tree.Call, scope: Scope) -> ir.Expr:
    name, symbols = node.function.text, scope.symbols
    if name in BUILT_IN_FUNCTIONS or (name in FREE_FUNCTIONS and name not in symbols.declared):
        return _built_in(node, name, scope)
    given = [scope.expr(argument) for argument in node.arguments]
    match symbols.declared.get(name):
        case tree.Function():
            function, usage = symbols.function(node.function)
            arguments = check_arguments(node, given, function.parameters, scope)
            scope.calls(usage, node.span)
            return ir.Call(node.span, function.body.type, function, arguments)
        case tree.Effect():
            scope.fail(node.span, f"`{name}` is an effect and gives no value; run it as a statement")
        case tree.Declaration():
            hides = [f"it hides the built-in `{name}`; give it another name to use that"] * (name in FREE_FUNCTIONS)
            scope.fail(node.function.span, f"`{name}` is not a function", *hides)
    symbols.unknown(node.function, "function", [*symbols.names_of(tree.Function), *BUILT_IN_FUNCTIONS, *FREE_FUNCTIONS])


def check_arguments(
    node: tree.Call, given: Sequence[ir.Expr], parameters: Sequence[ir.Local], scope: Scope
) -> tuple[ir.Expr, ...]:
    """The arguments of a call, each as the type of its parameter."""
    _expect_arguments(node, len(parameters), scope)
    return tuple(
        scope.coerce(value, parameter.type, f"`{parameter.name}` of `{node.function.text}`")
        for value, parameter in zip(given, parameters, strict=True)
    )


def _expect_arguments(node: tree.Call, count: int, scope: Scope) -> None:
    if len(node.arguments) != count:
        message = f"`{node.function.text}` takes {counted(count, 'argument')}, not {len(node.arguments)}"
        scope.fail(node.span, message, *habits.comma_notes(node.span, len(node.arguments) > count))


def _built_in(node: tree.Call, name: str, scope: Scope) -> ir.Expr:
    if name in draws.PARAMETERS:
        node = draws.with_defaults(node)
        _expect_arguments(node, len(draws.PARAMETERS[name]), scope)
        return draws.check_draw(node, scope)
    if name == "cells":
        return _cells(node, scope)
    if name in ("min", "max") and len(node.arguments) > 1:
        return _numeric(node, name, scope)
    _expect_arguments(node, 3 if name == "clamp" else REAL_FUNCTIONS.get(name, 1), scope)
    if name == "old":
        scope.use(Use.OLD, node.span)
        value = scope.operand(node.arguments[0])
        return ir.Old(node.span, value.type, value)
    if name == "index":
        return _place_in_enum(node, scope)
    if name == "len":
        return _length(node, scope)
    if name not in AGGREGATES:
        return _numeric(node, name, scope)
    domain = check_domain(node.arguments[0], scope)
    local = ir.Local("member", domain.item_type)
    element = ir.Var(domain.span, local.type, local)
    return _aggregate(ir.Fold(node.span, types.NEVER, name, local, domain, None, element), scope)


def _numeric(node: tree.Call, name: str, scope: Scope) -> ir.Expr:
    arguments = scope.join([scope.number(value, f"`{name}`") for value in scope.operands(node.arguments)], name)
    if name in REAL_FUNCTIONS:
        arguments = [scope.widen(argument, types.REAL) for argument in arguments]
    result = types.INT if name in INT_FUNCTIONS else types.unbounded(arguments[0].type)
    return scope.op(node.span, result, name, *arguments)


def _place_in_enum(node: tree.Call, scope: Scope) -> ir.Expr:
    member = scope.operand(node.arguments[0])
    if not isinstance(member.type, types.Enum):
        scope.fail(member.span, f"`index` needs a member of an enum, but {member.span.quoted} is {member.type}")
    return scope.op(node.span, types.INT, "widen", member)


def _cells(node: tree.Call, scope: Scope) -> ir.Expr:
    _expect_arguments(node, 2, scope)
    what = "the first argument of `cells`"
    grid = scope.constant(scope.coerce(scope.operand(node.arguments[0]), types.GRID, what), what).value

    def places(characters: str) -> ir.Const:
        scope.symbols.spend(grid.width * grid.height // 4, node.span)
        cells = grid.cells(characters)
        return ir.Const(node.span, types.List(types.Tuple((types.INT, types.INT)), len(cells), len(cells)), cells)

    if isinstance(wanted := bare(node.arguments[1]), tree.Text):
        return places(wanted.value)
    character = scope.coerce(scope.operand(wanted), types.CHAR, "the second argument of `cells`")
    if isinstance(character, ir.Const):
        return places(chr(character.value))
    present = sorted(set("".join(grid.rows)))
    return _by_character(node, character, present, scope.join([*map(places, present), places("")], "places"), scope)


def _by_character(node: tree.Call, key: ir.Expr, known: list[str], values: list[ir.Expr], scope: Scope) -> ir.Expr:
    """The value at the key's position among the known characters, or else the last value."""
    span, local, position = node.span, ir.Local("character", types.CHAR), ir.Local("position", types.INT)
    keys = ir.Const(span, types.List(types.CHAR, len(known), len(known)), tuple(map(ord, known)))
    sought, at = ir.Var(span, types.CHAR, local), ir.Var(span, types.INT, position)
    matches = scope.op(span, types.BOOL, "==", sought, scope.op(span, types.CHAR, "index", keys, at))
    candidate = scope.select(span, matches, at, ir.Const(span, types.INT, len(known)))
    found = ir.Fold(span, types.INT, "min", position, interval(span, types.INT, range(len(known))), None, candidate)
    table = scope.op(span, types.List(values[0].type, len(values), len(values)), "list", *values)
    return ir.Bind(span, values[0].type, local, key, scope.op(span, values[0].type, "index", table, found))


def _length(node: tree.Call, scope: Scope) -> ir.Expr:
    argument = bare(node.arguments[0])
    if isinstance(argument, tree.Range) or named_domain(argument, scope):
        return _built_in(node, "count", scope)
    value = scope.operand(argument)
    if isinstance(value.type, types.Tuple):
        length = ir.Const(node.span, types.INT, len(value.type.items))
        return ir.Bind(node.span, types.INT, ir.Local("tuple", value.type), value, length)
    return scope.op(node.span, types.INT, "len", list_domain(value, scope).items)


@check_expression.register
def _comprehension(node: tree.Comprehension, scope: Scope) -> ir.Expr:
    name = node.function.text
    binders, inner = check_binders(node.binders, scope)
    condition = inner.condition(node.condition) if node.condition else None
    inner = inner.where(condition)
    weight = inner.real(node.weight, "a weight") if node.weight else None
    element = inner.expr(node.element)
    if name not in AGGREGATES:
        scope.fail(node.function.span, f"`{name}` cannot range over a collection{suggestion(name, AGGREGATES)}")
    if weight:
        if name != "choose":
            scope.fail(weight.span, "only `choose` takes weights")
        message = f"a weight cannot be negative, but {weight.span.quoted} is {ir.VALUE}"
        weight = inner.narrow(draws.settled(weight, inner), draws.NOT_NEGATIVE, message)
    if name == "count" and not _is_bound_variable(node.element, node.binders):
        names = [name.text for binder in node.binders for name in binder.names]
        pattern = f"({', '.join(names)})" if names[1:] else names[0]
        example = f"count({pattern} for {', '.join(b.span.text for b in node.binders)} if {node.element.span.text})"
        scope.fail(element.span, f"`count` counts its bound variable, and a condition goes last: `{example}`")
    return _over(binders, ir.Fold(node.span, types.NEVER, name, *binders[-1], condition, element, weight), scope)


def _is_bound_variable(element: tree.Expr, binders: Sequence[tree.Binder]) -> bool:
    """Whether it is the variables of all binders, or those of one."""
    element = bare(element)
    items = [item.span.text for item in (element.items if isinstance(element, tree.TupleOf) else (element,))]
    names = [[name.text for name in binder.names] for binder in binders]
    return items in (*names, sum(names, []))


def _over(binders: Sequence[tuple[ir.Local, ir.Domain]], fold: ir.Fold, scope: Scope) -> ir.Expr:
    """The fold over the last binder, extended to all. Counts and sums of ints are sums of folds."""
    if fold.kind == "count" or (fold.kind == "sum" and types.unbounded(fold.element.type) == types.INT):
        total = _aggregate(fold, scope)
        for local, domain in reversed(binders[:-1]):
            total = ir.Fold(fold.span, types.INT, "sum", local, domain, None, total)
        return total
    domain = fold.domain
    for local, outer in reversed(binders[:-1]):
        if fold.kind in ("the", "choose") and ir.draws(domain):
            scope.fail(domain.span, f"only the first collection of `{fold.kind}` can draw; draw in a `let` before it")
        domain = ir.Nested(outer.span, domain.item_type, local, outer, domain)
    return _aggregate(replace(fold, domain=domain), scope)


def _aggregate(fold: ir.Fold, scope: Scope) -> ir.Expr:
    """The fold with its result's type."""
    kind, element, members = fold.kind, fold.element, ir.constant_range(fold.domain)
    members = None if isinstance(fold.domain, ir.Existing) else members
    if kind == "count":
        if members is not None and fold.condition is None and members.stop - members.start <= types.INT_MAX:
            return ir.Const(fold.span, types.INT, len(members))
        return replace(fold, type=types.INT)
    if element.type == types.NEVER and kind in ("sum", "product", "distinct") and not scope.symbols.diagnostics:
        fold = replace(fold, element=(element := scope.widen(element, types.INT)))
    if kind == "choose":
        scope.use(Use.CHANCE, fold.span)
    if element.type == types.NEVER:
        raise Abandon
    result = types.unbounded(element.type)
    if kind == "distinct":
        if not all(map(types.is_scalar, types.scalars(result))):
            scope.fail(element.span, "lists and grids cannot be compared")
        return replace(fold, type=types.BOOL)
    if kind not in ("the", "choose"):
        scope.number(element, f"`{kind}`")
    elif isinstance(result, types.Ref):
        always_finds = kind == "choose" and bool(members) and fold.condition is None
        return replace(fold, type=types.Ref(result.cls, result.optional or not always_finds))
    may_be_empty = kind in ("sum", "product") or is_over_objects(fold.domain)
    if members is not None and not members and not may_be_empty and scope.reach == Reach.ALWAYS:
        scope.certain_fault(Diagnostic(fold.span, f"`{kind}` has no values to pick from"))
    return replace(fold, type=result)
