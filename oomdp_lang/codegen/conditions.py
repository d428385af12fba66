"""What the search for legal actions needs to know of a condition's text."""

from dataclasses import replace

from oomdp_lang.model import ir, types

_STATELESS = (
    ir.Const | ir.Fail | ir.Var | ir.Op | ir.Select | ir.Bind | ir.Narrow | ir.Call | ir.Function | ir.Domain | ir.Fold
) | (ir.Cell | ir.Tabulate)


def reads_state(node: ir.Node) -> bool:
    """Whether its value may differ between states."""
    return any(isinstance(part, ir.Existing) or not isinstance(part, _STATELESS) for part in ir.walk(node))


def rewritten(node: ir.Expr) -> ir.Expr:
    """The expression in the forms that have rules: sums for counts and `exists`, and comparisons for the rest."""
    span = node.span
    false, true, zero, one = (ir.Const(span, t, v) for t in (types.BOOL, types.INT) for v in (0, 1))
    match node:
        case ir.Op(name="between", arguments=(value, low, high)):
            above, below = (ir.Op(span, types.BOOL, "<=", pair) for pair in ((low, value), (value, high)))
            return ir.Select(span, types.BOOL, above, below, false)
        case ir.Fold(kind="sum" | "min" | "max", domain=ir.Nested() as both):
            inner = replace(node, domain=both.inner)
            return replace(node, local=both.local, domain=both.outer, condition=None, element=inner)
        case ir.Fold(kind="count"):
            return rewritten(replace(node, kind="sum", element=one))
        case ir.Fold(kind="sum", condition=ir.Expr() as condition):
            term = ir.Select(span, node.type, condition, node.element, replace(zero, type=node.type))
            return replace(node, condition=None, element=term)
        case ir.Fold(kind="forall" | "exists", condition=ir.Expr() as condition):
            term = ir.Select(span, node.type, condition, node.element, true if node.kind == "forall" else false)
            return replace(node, condition=None, element=term)
        case ir.Fold(kind="distinct", domain=ir.Interval()):
            pair = [ir.Local(node.local.name, node.local.type) for _ in range(2)]
            members = tuple(ir.Var(span, local.type, local) for local in pair)
            values = tuple(ir.Bind(span, node.element.type, node.local, member, node.element) for member in members)
            differ: ir.Expr = ir.Op(span, types.BOOL, "!=", values)
            for member in members if node.condition else ():
                is_counted = ir.Bind(span, types.BOOL, node.local, member, node.condition or true)
                differ = ir.Select(span, types.BOOL, is_counted, differ, true)
            differ = ir.Select(span, types.BOOL, ir.Op(span, types.BOOL, "==", members), true, differ)
            for local in pair:
                differ = ir.Fold(span, types.BOOL, "forall", local, node.domain, None, differ)
            return differ
    return node
