"""What every action requires without saying so: that the objects which it takes exist."""

from collections.abc import Iterator, Sequence
from functools import reduce

from oomdp_lang.check.ranges import object_range
from oomdp_lang.check.scope import Scope
from oomdp_lang.model import ir, types
from oomdp_lang.syntax.source import Span


def with_existence(
    parameters: Sequence[ir.Local], requires: ir.Expr | None, span: Span, scope: Scope
) -> ir.Expr | None:
    """The condition that the arguments are about objects that exist, and that `requires` then holds."""
    span = requires.span if requires else span
    conditions = [c for local in parameters for c in _conditions(ir.Var(span, local.type, local), scope)]
    return _all([*conditions, requires] if requires else conditions) if conditions else requires


def _conditions(argument: ir.Var, scope: Scope) -> Iterator[ir.Expr]:
    """A cell for an object that does not exist is blank, so that unused room adds no choices."""
    span, array = argument.span, argument.type
    if not isinstance(array, types.Array):
        yield from _exists(argument, array, scope)
        return
    ids = [ir.Local("id", types.INT) for _ in array.indexes]
    indexes = tuple(ir.Var(span, types.INT, local) for local in ids)
    cell = ir.Cell(span, array.item, argument, indexes)
    is_used = [c for index, type_ in zip(indexes, array.indexes, strict=True) for c in _exists(index, type_, scope)]
    is_valid = list(_exists(cell, array.item, scope))
    if array.refuses_none:
        is_valid.append(ir.Op(span, types.BOOL, "!=", (cell, ir.Const(span, array.item, types.NO_OBJECT))))
    if not (is_used or is_valid):
        return
    condition = _all(is_valid) if is_valid else ir.Const(span, types.BOOL, True)
    if is_used:
        is_blank = ir.Op(span, types.BOOL, "==", (cell, ir.Const(span, array.item, array.default)))
        condition = ir.Select(span, types.BOOL, _all(is_used), condition, is_blank)
    for local, values in zip(ids[::-1], array.ranges[::-1], strict=True):
        condition = ir.Fold(span, types.BOOL, "forall", local, ir.interval(span, types.INT, values), None, condition)
    yield condition


def _exists(value: ir.Expr, type_: types.Type, scope: Scope) -> Iterator[ir.Expr]:
    """The condition that the value is `none` or an object that exists, unless that goes without saying."""
    span = value.span
    if isinstance(type_, types.Ref):
        among = object_range(span, type_.cls, scope.symbols.population(span).extents[type_.cls.name], scope)
        if isinstance(among, ir.Existing):
            exists = ir.Exists(span, types.BOOL, value, among)
            is_none = ir.Op(span, types.BOOL, "==", (value, ir.Const(span, type_, types.NO_OBJECT)))
            yield (
                ir.Select(span, types.BOOL, is_none, ir.Const(span, types.BOOL, True), exists)
                if type_.optional
                else exists
            )


def _all(conditions: Sequence[ir.Expr]) -> ir.Expr:
    def both(rest: ir.Expr, first: ir.Expr) -> ir.Expr:
        return ir.Select(first.span, types.BOOL, first, rest, ir.Const(first.span, types.BOOL, False))

    return reduce(both, reversed(conditions))
