"""Checks arithmetic, logic, comparisons and membership."""

from collections.abc import Sequence

from oomdp_lang.check.ranges import list_domain, named_domain
from oomdp_lang.check.scope import Scope, check_expression
from oomdp_lang.model import ir, types
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.source import Span
from oomdp_lang.syntax.tree import bare


@check_expression.register
def _unary(node: tree.Unary, scope: Scope) -> ir.Expr:
    if node.operator == "not":
        return scope.op(node.span, types.BOOL, "not", scope.condition(node.operand))
    if isinstance(node.operand, tree.Number) and repr(node.operand.value) == str(-types.INT_MIN):
        return ir.Const(node.span, types.INT, types.INT_MIN, is_literal=True)
    operand = scope.number(_arithmetic_operands([node.operand], scope)[0], "`-`")
    scope.usage.size -= isinstance(operand, ir.Const)
    return scope.op(node.span, types.unbounded(operand.type), "negate", operand)


@check_expression.register
def _binary(node: tree.Binary, scope: Scope) -> ir.Expr:
    if node.operator in ("and", "or", "implies"):
        return _logic(node, scope)
    what = f"`{node.operator}`"
    operands = _arithmetic_operands([node.left, node.right], scope)
    if node.operator in ("+", "-") and any(isinstance(operand.type, types.Tuple) for operand in operands):
        operands = scope.join(operands, f"the operands of {what}")
        if not all(isinstance(item, types.Number) for item in types.scalars(operands[0].type)):
            scope.fail(node.span, f"{what} needs tuples of numbers, not {operands[0].type}")
    else:
        operands = scope.join([scope.number(operand, what) for operand in operands], what)
    if node.operator == "/":
        operands = [scope.widen(operand, types.REAL) for operand in operands]
    return scope.op(node.span, types.unbounded(operands[0].type), node.operator, *operands)


def _arithmetic_operands(nodes: Sequence[tree.Expr], scope: Scope) -> list[ir.Expr]:
    for node in nodes:
        if isinstance(node, tree.Conditional):
            scope.symbols.report(node.span, "as an operand of arithmetic, an `if` needs parentheses")
    return scope.operands(nodes)


def _logic(node: tree.Binary, scope: Scope) -> ir.Expr:
    left = scope.condition(node.left)
    right = scope.where(left, node.operator != "or").condition(node.right)
    settled = ir.Const(node.span, types.BOOL, node.operator != "and")
    return scope.select(node.span, left, *((settled, right) if node.operator == "or" else (right, settled)))


@check_expression.register
def _comparison(node: tree.Comparison, scope: Scope) -> ir.Expr:
    return _chain(node.span, scope.expr(node.operands[0]), node.operators, node.operands[1:], scope)


def _chain(span: Span, left: ir.Expr, operators: Sequence[str], rest: Sequence[tree.Expr], scope: Scope) -> ir.Expr:
    operator = operators[0]
    if operator in ("in", "not in"):
        if rest[1:]:
            scope.fail(span, f"a chain of comparisons cannot go on after `{operator}`; add parentheses")
        inside = _membership(span, left, bare(rest[0]), scope)
        return inside if operator == "in" else scope.op(span, types.BOOL, "not", inside)
    right = scope.expr(rest[0])
    if not rest[1:]:
        return _compare(span, left, operator, right, scope)
    local = ir.Local("middle", right.type)
    middle = right if isinstance(right, ir.Const) else ir.Var(right.span, right.type, local)
    first = _compare(span, left, operator, middle, scope)
    with scope.nested(span):
        others = _chain(span, middle, operators[1:], rest[1:], scope.where(first))
        both = scope.select(span, first, others, ir.Const(span, types.BOOL, False))
        return both if middle is right else ir.Bind(span, types.BOOL, local, right, both)
    return first


def _compare(span: Span, left: ir.Expr, operator: str, right: ir.Expr, scope: Scope) -> ir.Expr:
    shared = _comparable(span, left, right.type, f"{right.span.quoted}, which is {right.type}", scope)
    if operator not in ("==", "!=") and shared != types.NEVER and not isinstance(shared, types.Number):
        scope.fail(span, f"`{operator}` needs numbers; {left.type} compares only by `==`, `!=` and `in`")
    return scope.op(span, types.BOOL, operator, scope.widen(left, shared), scope.widen(right, shared))


def _comparable(span: Span, left: ir.Expr, other: types.Type, described: str, scope: Scope) -> types.Type:
    shared = types.join(left.type, other)
    if isinstance(shared, types.List) or shared == types.GRID:
        scope.fail(span, "lists and grids cannot be compared")
    if shared is None:
        scope.fail(span, f"cannot compare {left.span.quoted}, which is {left.type}, with {described}")
    return shared


def _membership(span: Span, value: ir.Expr, container: tree.Expr, scope: Scope) -> ir.Expr:
    if isinstance(container, tree.Range):
        parts = [scope.widen(value, types.INT) if value.type == types.NEVER else value]
        parts += scope.operands([container.low, container.high])
        return scope.op(span, types.BOOL, "between", *scope.join([scope.number(p, "a range") for p in parts], "it"))
    members = f"the members of {container.span.quoted}"
    if domain := named_domain(container, scope):
        shared = _comparable(span, value, domain.item_type, members, scope)
        if isinstance(domain, ir.Existing):
            return ir.Exists(span, types.BOOL, scope.widen(value, shared), domain)
        return scope.op(span, types.BOOL, "between", scope.widen(value, shared), domain.low, domain.high)
    whole = scope.operand(container)
    if whole.type == types.GRID:
        place = scope.coerce(value, types.Tuple((types.INT, types.INT)), "a place in a grid")
        return scope.op(span, types.BOOL, "in_grid", place, whole)
    item_type = list_domain(whole, scope).item_type
    shared = _comparable(span, value, item_type, f"{members}, which are {item_type}", scope)
    if item_type == types.NEVER:
        return ir.Bind(span, types.BOOL, ir.Local("sought", value.type), value, ir.Const(span, types.BOOL, False))
    return scope.op(span, types.BOOL, "in_list", scope.widen(value, shared), whole)
