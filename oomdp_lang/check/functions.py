"""Checks `def`, `prop` and `effect`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from oomdp_lang.check.annotations import check_axis, check_type
from oomdp_lang.check.arrays import array_type
from oomdp_lang.check.scope import Scope
from oomdp_lang.check.statements import check_block
from oomdp_lang.check.usage import Usage, Use
from oomdp_lang.model import ir, types
from oomdp_lang.syntax import tree

if TYPE_CHECKING:
    from oomdp_lang.check.symbols import SymbolTable


def check_function(node: tree.Function, symbols: "SymbolTable") -> tuple[ir.Function, Usage]:
    """The function, and what a call of it does."""
    forbidden = (Use.CHANCE,) if node.is_prop else ()
    with symbols.body("a `prop`", forbidden, surely_runs=False, is_compiled=False) as scope:
        parameters, inner = check_parameters(node.parameters, scope)
        body = inner.expr(node.body)
        body = inner.coerce(body, types.BOOL, "a `prop`") if node.is_prop else body
    symbols.rules.append(scope.usage)
    return ir.Function(node.span, node.name.text, parameters, body), scope.usage


def check_effect(node: tree.Effect, symbols: "SymbolTable") -> tuple[ir.Effect, Usage]:
    """The effect, and what a run of it does."""
    with symbols.body("an effect", (), surely_runs=False, is_compiled=False) as scope:
        parameters, inner = check_parameters(node.parameters, scope)
        body = check_block(node.body, inner)
    symbols.rules.append(scope.usage)
    return ir.Effect(node.span, node.name.text, parameters, body), scope.usage


def check_parameters(nodes: Sequence[tree.Parameter], scope: Scope) -> tuple[tuple[ir.Local, ...], Scope]:
    """The parameters, and the scope that knows them."""
    parameters = []
    for node in nodes:
        known = scope.symbols.each(lambda parameter: _parameter_type(parameter, scope), [node])
        parameters.append(ir.Local(node.name.text, known[0] if known else types.NEVER))
    values = [ir.Var(node.span, local.type, local) for node, local in zip(nodes, parameters, strict=True)]
    return tuple(parameters), scope.binding([node.name for node in nodes], values)


def _parameter_type(node: tree.Parameter, scope: Scope) -> types.Type:
    type_, axes = check_type(node.type, scope.symbols), [check_axis(axis, scope.symbols) for axis in node.dimensions]
    return array_type(type_, axes, node.span, scope) if axes else type_


def groundable_props(symbols: "SymbolTable") -> Iterator[tuple[ir.Function, tuple[ir.Axis, ...]]]:
    """The props about one state whose arguments can be listed."""
    for node in symbols.declared.values():
        if isinstance(node, tree.Function) and node.is_prop:
            prop, usage = symbols.function(node.name)
            is_listable = all(symbols.values_of(local.type, node.span) is not None for local in prop.parameters)
            if is_listable and Use.OLD not in usage.uses:
                yield prop, tuple(symbols.axis(local.type, node.span) for local in prop.parameters)
