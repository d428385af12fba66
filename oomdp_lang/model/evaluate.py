"""Evaluates constant expressions while checking."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial, reduce
from typing import Any

from oomdp_lang import limits
from oomdp_lang.model import faults, ir, rounding, types
from oomdp_lang.syntax.diagnostics import Diagnostic
from oomdp_lang.syntax.reserved import FREE_MATHS

Bindings = Mapping[ir.Local, types.Constant]


class NotConstant(Exception):
    """The expression reads a state, or draws."""


class ConstantFault(Exception):
    """The expression faults whenever it is evaluated."""

    def __init__(self, node: ir.Node, message: str, value: object = "") -> None:
        self.diagnostic = Diagnostic(node.span, message.replace(ir.VALUE, str(value)))


class Evaluator:
    """An interpreter of constant expressions, which counts its steps."""

    def __init__(self) -> None:
        self.steps = 0

    def value(self, node: ir.Expr, bindings: Bindings) -> Any:
        """The value of an expression, given those of its locals."""
        self._spend(node, 1)
        match node:
            case ir.Const():
                return node.value
            case ir.Var() if node.local in bindings:
                return bindings[node.local]
            case ir.Op():
                arguments = [self.value(argument, bindings) for argument in node.arguments]
                self._spend(node, len(arguments[1]) // 50 if node.name == "in_list" else 0)
                if node.name == "widen" and isinstance(node.type, types.List):
                    return self._widen_list(node, arguments[0], node.type)
                return _apply(node, arguments)
            case ir.Select():
                return self.value(node.then if self.value(node.condition, bindings) else node.otherwise, bindings)
            case ir.Bind():
                return self.value(node.body, {**bindings, node.local: self.value(node.value, bindings)})
            case ir.Narrow():
                value = self.value(node.value, bindings)
                if not types.contains(node.type, value):
                    raise ConstantFault(node, node.message, types.show(value, node.type))
                return value
            case ir.Call():
                values = (self.value(argument, bindings) for argument in node.arguments)
                return self.value(node.function.body, dict(zip(node.function.parameters, values, strict=True)))
            case ir.Fold() if node.kind != "choose":
                return self._fold(node, bindings)
            case ir.Fail():
                raise ConstantFault(node, node.message)
        raise NotConstant

    def members(self, domain: ir.Domain, bindings: Bindings) -> Iterator[Any]:
        """The values that a fold goes through."""
        match domain:
            case ir.Existing():
                raise NotConstant
            case ir.Interval():
                members = range(self.value(domain.low, bindings), self.value(domain.high, bindings) + 1)
            case ir.Items():
                members = self.value(domain.items, bindings)
        for member in members:
            self._spend(domain, 1)
            yield member

    def _widen_list(self, node: ir.Op, value: Any, type_: types.Type) -> Any:
        """Lists can share their items, so a short text can hold very many."""
        if not isinstance(type_, types.List):
            return _widen(value, type_)
        self._spend(node, len(value))
        return tuple(self._widen_list(node, item, type_.item) for item in value)

    def _spend(self, node: ir.Node, steps: int) -> None:
        self.steps += steps
        if self.steps > limits.CONSTANT_STEPS:
            raise ConstantFault(node, f"this constant takes more than {limits.CONSTANT_STEPS:,} steps to evaluate")

    def passes(self, local: ir.Local, domain: ir.Domain, bindings: Bindings) -> Iterator[Bindings]:
        """The bindings in each pass of a fold, which may have several binders."""
        if not isinstance(domain, ir.Nested):
            return ({**bindings, local: member} for member in self.members(domain, bindings))
        outers = self.passes(domain.local, domain.outer, bindings)
        return (inner for outer in outers for inner in self.passes(local, domain.inner, outer))

    def _fold(self, node: ir.Fold, bindings: Bindings) -> Any:
        passes = self.passes(node.local, node.domain, bindings)
        kept = (inner for inner in passes if node.condition is None or self.value(node.condition, inner))
        lazily = (self.value(node.element, inner) for inner in kept)
        if node.kind in ("forall", "exists"):
            return (all if node.kind == "forall" else any)(lazily)
        values = list(lazily)
        match node.kind:
            case "count":
                return len(values)
            case "distinct":
                return len(set(values)) == len(values)
            case "sum" | "product":
                sign, start = ("+", 0) if node.kind == "sum" else ("*", 1)
                return reduce(partial(_calculate, node, sign), values, _widen(start, node.type))
            case "the" if len(values) > 1:
                raise ConstantFault(node, faults.several_matches(node))
            case "the" if values or isinstance(node.type, types.Ref):
                return values[0] if values else types.NO_OBJECT
        if not values:
            raise ConstantFault(node, faults.no_values(node))
        return (min if node.kind == "min" else max)(values)


def _apply(node: ir.Op, arguments: list[Any]) -> Any:
    match node.name, arguments:
        case "widen", [value]:
            return _widen(value, node.type)
        case "+" | "-", [tuple() as left, right]:
            return tuple(map(partial(_calculate, node, node.name), left, right))
        case "/" | "//" | "%", [_, 0]:
            raise ConstantFault(node, faults.division_by_zero(node))
        case "**", [int() as base, int() as exponent]:
            if exponent < 0:
                raise ConstantFault(node, faults.negative_power(node), exponent)
            return _checked(node, base ** (exponent if abs(base) < 2 else min(exponent, 64)))
        case "index", [items, index] if not 0 <= index < len(items):
            raise ConstantFault(node, faults.outside_list(node), index)
        case "cell", [grid, place] if not grid.contains(*place):
            raise ConstantFault(node, faults.outside_grid(node), place)
        case "clamp", [_, low, high] if low > high:
            raise ConstantFault(node, faults.crossed_bounds(node))
        case "abs", [float() as value]:
            return _calculate(node, "negate", value) if math.copysign(1, value) < 0 else value
    try:
        return _calculate(node, node.name, *arguments)
    except (ValueError, OverflowError):
        raise ConstantFault(node, faults.not_finite(node)) from None


def _calculate(node: ir.Expr, name: str, *arguments: Any) -> Any:
    value = _checked(node, _OPERATIONS[name](*arguments))
    is_rounded = isinstance(value, float) and name in rounding.OPERATIONS
    return rounding.computed(name, value, *arguments) if is_rounded else value


def _checked(node: ir.Expr, value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        raise ConstantFault(node, faults.not_finite(node))
    if isinstance(value, int) and not types.INT_MIN <= value <= types.INT_MAX:
        raise ConstantFault(node, faults.overflow(node))
    return value


def _widen(value: Any, type_: types.Type) -> Any:
    if isinstance(type_, types.Tuple):
        return tuple(map(_widen, value, type_.items))
    return float(value) if types.is_real(type_) and not isinstance(value, float) else value


_OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": math.pow,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "negate": operator.neg,
    "settled": rounding.settled,
    "not": operator.not_,
    "tuple": lambda *items: items,
    "list": lambda *items: items,
    "item": operator.getitem,
    "index": operator.getitem,
    "between": lambda value, low, high: low <= value <= high,
    "in_list": lambda value, items: value in items,
    "in_grid": lambda place, grid: grid.contains(*place),
    "cell": lambda grid, place: ord(grid.rows[place[1]][place[0]]),
    "width": lambda grid: grid.width,
    "height": lambda grid: grid.height,
    "clamp": lambda value, low, high: min(max(value, low), high),
    "sign": lambda value: (value > 0) - (value < 0),
    **{function.__name__: function for function in (abs, min, max, round, int, len)},
    **{name: getattr(math, name) for name in ("floor", "ceil", "sqrt", "hypot", "exp", "log")},
    **{name: getattr(math, name) for name in ("sin", "cos", "tan", "atan2", *FREE_MATHS)},
}


def declared_values(line: ir.For, evaluator: Evaluator | None = None) -> dict[tuple[int, ir.Attribute], types.Constant]:
    """The values that an `object` line gives without chance, by object and attribute."""
    evaluator, values = evaluator or Evaluator(), {}
    for index in ir.constant_range(line.domain) or ():
        bindings = {line.local: index}
        for statement in line.body:
            if isinstance(statement, ir.Let):
                bindings[statement.local] = evaluator.value(statement.value, bindings)
            elif isinstance(statement, ir.Assign):
                place = statement.places[0]
                with suppress(NotConstant):
                    owner = evaluator.value(place.owner, bindings)
                    values[owner, place.attribute] = evaluator.value(statement.values[0], bindings)
    return values
