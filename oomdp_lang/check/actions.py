"""Checks actions, and `stuck`, which holds where none applies."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from oomdp_lang import limits
from oomdp_lang.check.existence import with_existence
from oomdp_lang.check.functions import check_parameters
from oomdp_lang.check.scope import Abandon, Reach, Scope
from oomdp_lang.check.statements import check_block, refuse_fixed
from oomdp_lang.check.usage import OF_ONE_STATE, Usage, Use
from oomdp_lang.model import ir, types
from oomdp_lang.model.ir import variable_of
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.source import Span

if TYPE_CHECKING:
    from oomdp_lang.check.symbols import SymbolTable

_TRIED_IN_TURN = 256
"""With more choices than this, `stuck` searches."""


def check_head(node: tree.Action, symbols: "SymbolTable") -> tuple[ir.Action, Usage]:
    """The action's parameters and `requires`, with an empty body."""
    with symbols.body("`requires`", OF_ONE_STATE, surely_runs=False) as scope:
        parameters, inner = check_parameters(node.parameters, scope)
        requires = inner.condition(node.requires) if node.requires else None
        requires = with_existence(parameters, requires, node.name.span, scope)
    symbols.rules.append(scope.usage)
    fields: list[ir.Field] = []
    for local, syntax in zip(parameters, node.parameters, strict=True):
        offset = fields[-1].offset + fields[-1].size if fields else 1
        fields.append(ir.Field(syntax.span, local, _values(local, syntax.type.span, scope), offset))
    axes = tuple(ir.Axis(field.type, field.values) for field in fields if field.values is not None and not field.axes)
    return ir.Action(node.name.span, node.name.text, parameters, axes, requires, (), tuple(fields)), scope.usage


def _values(local: ir.Local, span: Span, scope: Scope) -> range | None:
    """Those of a parameter, or of one of its cells, unless they are too many to count in doubles."""
    is_array = isinstance(local.type, types.Array)
    type_ = local.type.item if isinstance(local.type, types.Array) else local.type
    if isinstance(type_, types.Ref) and is_array:
        type_ = types.Ref(type_.cls)
    values = scope.symbols.values_of(type_, span)
    if isinstance(type_, types.Number):
        is_far = values is not None and max(-values.start, values.stop - 1) > types.EXACT_INT
        return None if is_far and (is_array or len(values or ()) > limits.GROUND_ACTIONS) else values
    if type_ == types.NEVER:
        raise Abandon
    if values is None:
        scope.fail(span, f"expected a class, an enum, bool, int or real, but found {type_}")
    return values


def check_action(node: tree.Action, symbols: "SymbolTable") -> ir.Action:
    """The whole action. Its body is checked even where its head has an error."""
    heads = symbols.each(lambda _: symbols.action_head(node, node.name.span)[0], [node])
    with symbols.body("an action", (Use.REQUIRE,)) as scope:
        if not heads:
            check_block(node.body, check_parameters(node.parameters, scope)[1].reached(Reach.SOMETIMES))
            raise Abandon
        head = heads[0]
        values = [ir.Var(node.span, local.type, local) for local in head.parameters]
        inner = scope.binding([parameter.name for parameter in node.parameters], values).where(head.requires)
        body = check_block(node.body, inner if head.has_choices else inner.reached(Reach.NEVER))
        for field in head.fields:
            for write in scope.usage.writes:
                if variable_of(write.owner) is field.local:
                    refuse_fixed(write, field.values or range(0), inner)
    symbols.rules.append(scope.usage)
    return replace(head, body=body)


def check_stuck(span: Span, scope: Scope) -> ir.Expr:
    """The condition that no ground action is legal."""
    symbols, options = scope.symbols, list[ir.Expr]()
    heads = symbols.each(lambda node: symbols.action_head(node, span), symbols.action_declarations.values())
    for action, usage in (head for head in heads if head[0].has_choices):
        scope.calls(usage, span)
        scope.reaches_depth(symbols.depth + len(action.parameters), span)
        if not action.is_plain or action.ground_count > _TRIED_IN_TURN:
            options.append(ir.Applies(span, types.BOOL, action))
            continue
        applies = action.requires or ir.Const(span, types.BOOL, True)
        for local, axis in zip(action.parameters, action.axes, strict=True):
            values = ir.interval(span, axis.type, axis.values)
            applies = ir.Fold(span, types.BOOL, "exists", local, values, None, applies)
        options.append(applies)
    return ir.Op(span, types.BOOL, "not", (_any(options, span),))


def _any(conditions: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """Their short-circuit `or`, as a balanced tree, since there may be very many."""
    if len(conditions) < 2:
        return conditions[0] if conditions else ir.Const(span, types.BOOL, False)
    half = len(conditions) // 2
    first, second = _any(conditions[:half], span), _any(conditions[half:], span)
    return ir.Select(span, types.BOOL, first, ir.Const(span, types.BOOL, True), second)
