"""Checks arrays that are values: parameters with dimensions, and `[e for o in C]`."""

from collections.abc import Sequence

from oomdp_lang import limits
from oomdp_lang.check.ranges import check_binders, named_domain
from oomdp_lang.check.scope import Abandon, Scope
from oomdp_lang.model import ir, types
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.source import Span


def array_type(item: types.Type, axes: Sequence[ir.Axis], span: Span, scope: Scope) -> types.Array:
    """The type of an array with such cells and axes."""
    if item == types.NEVER:
        raise Abandon
    if not types.is_scalar(item) or item == types.NONE:
        scope.fail(span, f"a cell of this array must be a bool, a number, an enum member or an object, not {item}")
    indexes = tuple(axis.type for axis in axes)
    has_gaps = any(isinstance(t, types.Ref) and scope.symbols.population(span).comes_and_goes(t) for t in indexes)
    refuses_none = False
    if has_gaps and isinstance(item, types.Ref):
        item, refuses_none = types.Ref(item.cls, optional=True), not item.optional
    array = types.Array(item, indexes, tuple(axis.values for axis in axes), has_gaps, refuses_none)
    if array.size > limits.STATE_VALUES:
        scope.symbols.refuse(span, f"this array has {array.size:,} cells; the limit is {limits.STATE_VALUES:,}")
    return array


def check_cell(node: tree.Index, array: ir.Expr, indexes: Sequence[ir.Expr], scope: Scope) -> ir.Expr:
    """A cell of an array, given one index for each axis."""
    assert isinstance(array.type, types.Array)
    what = f"the index of {node.owner.span.quoted}"
    narrowed = (scope.coerce(index, type_, what) for index, type_ in zip(indexes, array.type.indexes, strict=True))
    return ir.Cell(node.span, array.type.item, array, tuple(narrowed))


def is_array(node: tree.ListComprehension, scope: Scope) -> bool:
    """Whether it is an array and no list: it has no `if`, and ranges over a class, and only classes and enums."""
    return not node.condition and _are_types(node, scope) and any(_is_class(b.domain, scope) for b in node.binders)


def may_be_array(node: tree.ListComprehension, scope: Scope) -> bool:
    """Whether it has no `if` and ranges over enums. It is then an array if it has several and is not constant."""
    return not node.condition and len(node.binders) > 1 and _are_types(node, scope)


def check_array(node: tree.ListComprehension, scope: Scope) -> ir.Expr:
    """The array whose axes are the types that the binders range over."""
    binders, inner = check_binders(node.binders, scope)
    element = inner.operand(node.element)
    axes = [scope.symbols.axis(domain.item_type, domain.span) for _, domain in binders]
    return ir.Tabulate(
        node.span, array_type(element.type, axes, node.element.span, scope), tuple(binders), None, element
    )


def check_array_argument(node: tree.Expr | None, local: ir.Local, call: Span, scope: Scope) -> ir.Expr:
    """The value for an array parameter. The cells that it leaves out are false, 0 or `none`."""
    wanted, what = local.type, f"`{local.name}` of {call.quoted}"
    assert isinstance(wanted, types.Array)
    node = node and tree.bare(node)
    if node is None:
        _expect_blank(wanted, what, call, scope)
        return ir.Tabulate(call, wanted, (), None, ir.Const(call, types.INT, 0))
    if not isinstance(node, tree.ListComprehension):
        return scope.coerce(scope.operand(node), wanted, what)
    if len(node.binders) != len(wanted.indexes):
        binders = ", ".join(f"… in {_domain_text(type_)}" for type_ in wanted.indexes)
        scope.fail(node.span, f"{what} needs one binder for each of its axes, as in `[… for {binders}]`")
    bound, inner = check_binders(node.binders, scope)
    for (_, domain), type_, values in zip(bound, wanted.indexes, wanted.ranges, strict=True):
        members = ir.constant_range(domain) if isinstance(domain, ir.Interval) else None
        is_part = members is not None and (not members or (members[0] in values and members[-1] in values))
        if not is_part or not types.fits(domain.item_type, type_):
            scope.fail(domain.span, f"this axis of {what} is {_domain_text(type_)}, not {domain.span.quoted}")
        if members != values or node.condition:
            _expect_blank(wanted, what, node.span, scope)
    condition = inner.condition(node.condition) if node.condition else None
    inner = inner.where(condition)
    element = inner.coerce(inner.expr(node.element), wanted.declared_item, f"a cell of {what}")
    return ir.Tabulate(node.span, wanted, tuple(bound), condition, element)


def _expect_blank(array: types.Array, what: str, span: Span, scope: Scope) -> None:
    if array.size and not types.contains(array.declared_item, array.default):
        scope.fail(span, f"{what} needs a value for every cell, as {array.declared_item} has no false, 0 or `none`")


def _domain_text(type_: types.Type) -> str:
    return "{}..{}".format(*type_.bounds) if isinstance(type_, types.Number) and type_.bounds else str(type_)


def _is_class(node: tree.Expr, scope: Scope) -> bool:
    return isinstance(scope.symbols.declared.get(tree.bare(node).span.text), tree.Class)


def _are_types(node: tree.ListComprehension, scope: Scope) -> bool:
    def is_type(domain: tree.Expr) -> bool:
        is_declared = isinstance(scope.symbols.declared.get(tree.bare(domain).span.text), tree.Class | tree.Enum)
        return is_declared and named_domain(domain, scope) is not None

    return all(is_type(binder.domain) for binder in node.binders)
