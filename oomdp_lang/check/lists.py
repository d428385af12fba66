"""Checks lists that `for` builds, and large tables of numbers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from oomdp_lang import limits
from oomdp_lang.check.arrays import check_array, is_array, may_be_array
from oomdp_lang.check.ranges import check_binder, unpack
from oomdp_lang.check.scope import Abandon, Reach, Scope, check_expression
from oomdp_lang.model import ir, types
from oomdp_lang.model.evaluate import Bindings, ConstantFault, Evaluator, NotConstant
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.source import Span

_ITEM_TYPES = {bool: types.BOOL, int: types.INT, float: types.REAL}


class _Comprehension(ir.Expr):
    """A list that is still to be built. It lasts only until the outermost list around it is."""

    binders: tuple[tuple[ir.Local, ir.Domain], ...]
    condition: ir.Expr | None
    element: ir.Expr


class _ListEvaluator(Evaluator):
    def value(self, node: ir.Expr, bindings: Bindings) -> Any:
        if not isinstance(node, _Comprehension):
            return super().value(node, bindings)
        return tuple(self.value(node.element, inner) for inner in self._kept(node, bindings))

    def _kept(self, node: _Comprehension, bindings: Bindings, bound: int = 0) -> Iterator[Bindings]:
        if bound < len(node.binders):
            local, domain = node.binders[bound]
            for member in self.members(domain, bindings):
                yield from self._kept(node, {**bindings, local: member}, bound + 1)
        elif node.condition is None or self.value(node.condition, bindings):
            yield bindings


@check_expression.register
def _table(node: tree.Table, scope: Scope) -> ir.Expr:
    type_ = _ITEM_TYPES[node.item_type]
    for shortest, longest in reversed(node.lengths):
        type_ = types.List(type_, shortest, longest)
    return ir.Const(node.span, type_, node.value)


@check_expression.register
def _comprehension(node: tree.ListComprehension, scope: Scope) -> ir.Expr:
    if is_array(node, scope):
        return check_array(node, scope)
    size, errors = scope.usage.size, len(scope.symbols.diagnostics)
    pending = _unbuilt(node, replace(scope, is_in_list=True))
    if len(scope.symbols.diagnostics) > errors:
        raise Abandon
    if scope.is_in_list:
        return pending
    scope.usage.size, evaluator = size, _ListEvaluator()
    try:
        value = evaluator.value(pending, {})
        return ir.Const(node.span, _measured(pending.type, [value], node.span, scope), value)
    except ConstantFault as fault:
        scope.certain_fault(fault.diagnostic)
        return ir.Fail(fault.diagnostic.span, pending.type, fault.diagnostic.message)
    except NotConstant:
        return check_array(node, scope) if may_be_array(node, scope) else _written_out(node, pending, scope)
    finally:
        scope.symbols.spend(evaluator.steps, node.span)


def _unbuilt(node: tree.ListComprehension, scope: Scope) -> _Comprehension:
    binders = []
    for binder in node.binders:
        local, domain, scope = check_binder(binder, scope)
        if ir.is_over_objects(domain):
            advice = "range over them instead, as in `sum(… for o in C)` or `choose(o for o in C weighted …)`"
            scope.fail(domain.span, f"objects have no order, so {domain.span.quoted} cannot make a list", advice)
        binders.append((local, domain))
    condition = scope.condition(node.condition) if node.condition else None
    element = scope.where(condition).expr(node.element)
    if types.list_depth(element.type) >= limits.LIST_DEPTH:
        scope.fail(node.span, f"lists can nest {limits.LIST_DEPTH} deep at most")
    type_ = types.List(types.unbounded(element.type), 0, limits.CONSTANT_STEPS)
    return _Comprehension(node.span, type_, tuple(binders), condition, element)


def _measured(type_: types.Type, values: Sequence[Any], span: Span, scope: Scope) -> types.Type:
    """The type of these values, with the lengths that their lists really have."""
    if not isinstance(type_, types.List):
        return type_
    lists = {id(value): value for value in values}.values()  # Lists can share their items.
    lengths = [*map(len, lists)] or [0]
    scope.symbols.spend(len(lengths), span)
    items = [item for value in lists for item in value] if isinstance(type_.item, types.List) else ()
    return types.List(_measured(type_.item, items, span, scope), min(lengths), max(lengths))


def _written_out(node: tree.ListComprehension, pending: _Comprehension, scope: Scope) -> ir.Expr:
    """The list as if each item were written. Items may then read the state, though their number may not."""
    items = scope.join([inner.operand(node.element) for inner in _passes(node, node.binders, scope)], "the items")
    assert isinstance(pending.type, types.List)
    item_type = types.unbounded(items[0].type) if items else pending.type.item
    return scope.op(node.span, types.List(item_type, len(items), len(items)), "list", *items)


def _passes(node: tree.ListComprehension, binders: Sequence[tree.Binder], scope: Scope) -> Iterator[Scope]:
    if scope.usage.size > limits.INLINED_NODES:
        scope.symbols.refuse(node.span, f"written out, this list has more than {limits.INLINED_NODES:,} parts")
    if not binders:
        if not node.condition or scope.constant(scope.condition(node.condition), "the condition of a list").value:
            yield scope
        return
    _, domain, _ = check_binder(binders[0], scope.reached(Reach.NEVER))
    what = "what a list ranges over"
    if isinstance(domain, ir.Interval):
        members = range(scope.constant(domain.low, what).value, scope.constant(domain.high, what).value + 1)
    else:
        assert isinstance(domain, ir.Items)
        members = scope.constant(domain.items, what).value
    for member in members:
        scope.symbols.spend(1, node.span)
        values = unpack(ir.Const(binders[0].span, domain.item_type, member), len(binders[0].names), scope)
        yield from _passes(node, binders[1:], scope.binding(binders[0].names, values))
