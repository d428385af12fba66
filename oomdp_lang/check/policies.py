"""Checks `policy` blocks. One that does not fit a task is an error only if it fits no other."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from oomdp_lang.check.arrays import check_array_argument
from oomdp_lang.check.calls import check_arguments
from oomdp_lang.check.ranges import check_binder
from oomdp_lang.check.scope import Scope
from oomdp_lang.check.symbols import SymbolTable
from oomdp_lang.check.usage import OF_ONE_STATE
from oomdp_lang.model import ir, types
from oomdp_lang.model.policies import DecisionList, Rule
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.diagnostics import Diagnostic


def check_policies(symbols: SymbolTable) -> dict[str, DecisionList]:
    """The policies that fit the task. Call it last: all errors that it meets count as the policies' own."""
    fitting, of_the_task = {}, symbols.diagnostics
    for name, node in symbols.declarations.policies.items():
        symbols.diagnostics = []
        try:
            with symbols.body("a policy", OF_ONE_STATE, surely_runs=False, is_compiled=False) as scope:
                rules = symbols.each(lambda rule: _check_rule(rule, scope), node.rules)
                _refuse_passing_names(scope)
        finally:
            errors, symbols.diagnostics = tuple(symbols.diagnostics), of_the_task
        if errors:
            symbols.policy_errors[name] = errors
        else:
            fitting[name] = DecisionList(tuple(rules), scope.usage.named, scope.usage.indexed)
    return fitting


def _refuse_passing_names(scope: Scope) -> None:
    """A new object may take the name of a deleted one, and which it takes is no part of the state."""
    population = scope.symbols.population(scope.symbols.origin)
    for name, span in scope.usage.named.items():
        group = population.groups.get(name)
        if group and group.cls.name in population.turnover.made and group.ids in population.room_for(group.cls.name):
            message = f"a new `{group.cls.name}` can take the place of `{name}`, so a policy cannot name it"
            scope.symbols.report(span, f"{message}; range over `{group.cls.name}`")


def errors_in_every_task(misfits: Sequence[Mapping[str, Sequence[Diagnostic]]]) -> Iterator[Diagnostic]:
    """For each policy that fits no task, its errors in the task where it has the fewest."""
    for name in misfits[0]:
        yield from min((errors.get(name, ()) for errors in misfits), key=len)


def _check_rule(node: tree.Rule, scope: Scope) -> Rule:
    symbols, binders = scope.symbols, []
    scope.reaches_depth(symbols.depth + len(node.binders), node.span)
    for binder in node.binders:
        local, domain, scope = check_binder(binder, scope)
        binders.append((local, domain))
    condition = scope.condition(node.condition) if node.condition else None
    scope = scope.where(condition)
    if "best" in symbols.action_declarations and isinstance(node.score, tree.Paren | tree.TupleOf):
        advice = "put `;` before `best` for the action, or drop the parentheses for a score"
        scope.fail(node.score.span, "this could be a score or the arguments of the action `best`", advice)
    score = scope.expr(node.score) if node.score else None
    if node.action.text not in symbols.action_declarations:
        symbols.unknown(node.action, "action", symbols.action_declarations)
    action, usage = symbols.action_head(symbols.action_declarations[node.action.text], node.action.span)
    scope.calls(usage, node.action.span)
    arguments = _check_arguments(node, action, scope)
    if score and score.type == types.NEVER:
        score = scope.widen(score, types.INT)
    return Rule(node.span, action.name, arguments, tuple(binders), condition, score and scope.number(score, "`best`"))


def _check_arguments(node: tree.Rule, action: ir.Action, scope: Scope) -> tuple[ir.Expr, ...]:
    """Of an action with arrays or reals, the last arguments may be left out. They are then false or 0."""
    span, given = node.action.span, list[ir.Expr]()
    omitted = action.fields[len(node.arguments) :]
    if len(node.arguments) > len(action.fields) or (action.is_plain and omitted):
        given = [scope.expr(argument) for argument in node.arguments]
        return check_arguments(tree.Call(span, node.action, node.arguments), given, action.parameters, scope)
    for field, argument in zip_longest(action.fields, node.arguments):
        what = f"`{field.local.name}` of `{action.name}`"
        if field.axes:
            given.append(check_array_argument(argument, field.local, span, scope))
        elif argument:
            given.append(scope.coerce(scope.expr(argument), field.type, what))
        elif isinstance(field.type, types.Ref) or not types.contains(field.type, 0):
            scope.fail(span, f"{what} cannot be left out, as {field.type} has no false or 0")
        else:
            given.append(ir.Const(span, field.type, 0.0 if types.is_real(field.type) else 0))
    return tuple(given)
