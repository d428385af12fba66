"""Checks draws from the built-in distributions."""

import math
from dataclasses import replace

from oomdp_lang.check.scope import Scope
from oomdp_lang.check.usage import Use
from oomdp_lang.model import ir, types
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.diagnostics import Diagnostic
from oomdp_lang.syntax.reserved import DRAWS, FREE_DRAWS

PARAMETERS = DRAWS | FREE_DRAWS
NOT_NEGATIVE = types.Number(True, (0.0, math.inf))
_POSITIVE = types.Number(True, (math.ulp(0.0), math.inf))
_PROBABILITY = types.Number(True, (-ir.PROBABILITY_SLACK, 1 + ir.PROBABILITY_SLACK))
_NATURAL = types.Number(False, (0, types.INT_MAX))
_ARGUMENTS = {"binomial": _NATURAL, "beta": _POSITIVE, "uniform": types.REAL, "cap": _NATURAL, "mean": types.REAL}
"""By parameter, or else by distribution. All others but `p` cannot be negative."""
_RESULTS = {"bernoulli": types.BOOL, **dict.fromkeys(("binomial", "poisson", "geometric", "categorical"), types.INT)}


def check_probability(node: tree.Expr, scope: Scope) -> ir.Expr:
    """A real that faults outside 0..1."""
    message = f"a probability must lie in 0..1, but {node.span.quoted} is {ir.VALUE}"
    return scope.narrow(scope.real(node, "a probability"), _PROBABILITY, message)


def settled(value: ir.Expr, scope: Scope) -> ir.Expr:
    """The real without what rounding left over, which may be negative."""
    match value:
        case ir.Op(name="index", arguments=(ir.Op(name="list") as listed, index)):
            # Constants then settle here, and the list needs no estimates.
            items = tuple(settled(item, scope) for item in listed.arguments)
            return replace(value, arguments=(replace(listed, arguments=items), index))
    return scope.op(value.span, types.REAL, "settled", value)


def with_defaults(node: tree.Call) -> tree.Call:
    """The call with NumPy's scale of 1, where it is left out."""
    if PARAMETERS[node.function.text][len(node.arguments) :] != ("scale",):
        return node
    return replace(node, arguments=(*node.arguments, tree.Number(node.span, 1.0)))


def check_draw(node: tree.Call, scope: Scope) -> ir.Expr:
    """A draw that has as many arguments as it takes."""
    name = node.function.text
    scope.use(Use.CHANCE, node.span)
    arguments = [_argument(name, *pair, scope) for pair in zip(PARAMETERS[name], node.arguments, strict=True)]
    return ir.Draw(node.span, _RESULTS.get(name, types.REAL), name, tuple(arguments))


def _argument(name: str, parameter: str, node: tree.Expr, scope: Scope) -> ir.Expr:
    if parameter == "row":
        return _row(node, scope)
    what = f"`{parameter}` of `{name}`"
    if parameter == "p":
        value = check_probability(node, scope)
        if name == "geometric" and isinstance(value, ir.Const) and value.value <= 0:
            scope.certain_fault(Diagnostic(node.span, f"{what} must be above 0"))
        return value
    wanted = _ARGUMENTS.get(parameter) or _ARGUMENTS.get(name, NOT_NEGATIVE)
    value = scope.coerce(scope.expr(node), types.unbounded(wanted), what)
    if not wanted.bounds:
        return value
    message = f"{what} {'must be above 0' if wanted == _POSITIVE else 'cannot be negative'}, but is {ir.VALUE}"
    return scope.narrow(settled(value, scope) if wanted.is_real else value, wanted, message)


def _row(node: tree.Expr, scope: Scope) -> ir.Expr:
    row = scope.operand(node)
    if not isinstance(row.type, types.List) or not isinstance(row.type.item, types.Number):
        scope.fail(node.span, f"`categorical` needs a list of probabilities, but {node.span.quoted} is {row.type}")
    if isinstance(row, ir.Const):
        if wrong := [value for value in row.value if not types.contains(_PROBABILITY, value)]:
            message = f"a probability must lie in 0..1, but {node.span.quoted} has {wrong[0]}"
            scope.certain_fault(Diagnostic(node.span, message))
        elif abs((total := sum(row.value)) - 1) > ir.PROBABILITY_SLACK:
            scope.certain_fault(Diagnostic(node.span, f"the probabilities sum to {total:.10g}, not 1"))
    return row
