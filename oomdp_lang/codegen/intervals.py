"""Interval evaluation: bounds on an expression's value, given bounds on the arguments that are not chosen yet.

A bound is a double. A bool has the bounds 0 and 1, which makes this three-valued logic too. What has no rule here is
run as ordinary code, and counts as unknown if that faults or reads an argument that is still open.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import NamedTuple

from oomdp_lang.codegen.arrays import cell_offset
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.conditions import reads_state, rewritten
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.layout import word_range
from oomdp_lang.codegen.unit import BIT, DOUBLE, WORD
from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.value_classes import value_class

ROUNDING = 2.0**-50
"""More than the relative error of a few operations on doubles."""
ZERO, ONE, INFINITY = DOUBLE(0.0), DOUBLE(1.0), DOUBLE(math.inf)
_MONOTONE = {"floor": "floor", "ceil": "ceil", "round": "rint", "int": "trunc"}
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


class Bounds(NamedTuple):
    """The least and the greatest value."""

    low: Value
    high: Value


@value_class
class Alias:
    """A local that holds an expression of open arguments, with the locals of the place where that stands."""

    bounds: Bounds
    value: ir.Expr
    open: "dict[ir.Local, int | Alias]"
    locals: dict[ir.Local, Value]


def type_bounds(type_: types.Type, model: TaskModel) -> tuple[float, float]:
    """Those of a scalar type. An int that doubles cannot count has none."""
    if isinstance(type_, types.Number) and type_.is_real:
        return (float(type_.bounds[0]), float(type_.bounds[1])) if type_.bounds else (-math.inf, math.inf)
    low, high = word_range(type_, model)
    if isinstance(type_, types.Ref) and not type_.optional:
        low = model.population.extents[type_.cls.name].start
    least, most = float(min(low, types.EXACT_INT)), float(max(high, -types.EXACT_INT))
    return -math.inf if low < -types.EXACT_INT else least, math.inf if high > types.EXACT_INT else most


class Intervals:
    """Evaluates over a box: `lows` and `highs` hold the bounds of each word of an action's record."""

    def __init__(self, code: Emitter, action: ir.Action, lows: Value, highs: Value, knows_state: bool) -> None:
        """Without `knows_state`, an attribute may have any value of its type."""
        self.code, self.lows, self.highs, self.knows_state = code, lows, highs, knows_state
        self.open: dict[ir.Local, int | Alias] = {field.local: field.offset for field in action.fields}
        """The locals that are not known exactly: a place in the box, or what they stand for."""

    def is_open(self, node: ir.Node) -> bool:
        """Whether its value may be unknown."""
        return bool(self._open_locals(node)) or self._reads_unknown_state(node)

    def bounds(self, node: ir.Expr) -> Bounds:
        """Those of a scalar."""
        if not self.is_open(node):
            return self._exactly(node)
        node, code = rewritten(node), self.code
        match node:
            case ir.Var():
                return self._of_local(node.local)
            case ir.Cell() if self.is_in_box(node):
                return self._guarded(node, lambda: self.at(self.position(node)))
            case ir.Narrow(value=value) | ir.Op(name="widen", arguments=(value,)):
                return self.bounds(value)
            case ir.Select():
                return self._select(node)
            case ir.Bind() | ir.Call() if self.can_enter(node):
                return self._guarded(node, partial(self._inside, node))
            case ir.Fold(kind="sum") if not self.is_open(node.domain):
                return self._guarded(node, lambda: self.total(node)[0])
            case ir.Fold(kind="forall" | "exists") if not self.is_open(node.domain):
                return self._guarded(node, partial(self._quantify, node))
            case ir.Fold(kind="min" | "max", condition=None) if not self.is_open(node.domain):
                return self._guarded(node, partial(self._extreme, node))
            case ir.Op(name=name, arguments=arguments) if all(types.is_scalar(a.type) for a in arguments):
                if name in _COMPARISONS:
                    return self.compared(name, *map(self.bounds, arguments))
                if name == "not":
                    low, high = self.bounds(arguments[0])
                    return Bounds(code.fsub(ONE, high), code.fsub(ONE, low))
                if result := self._arithmetic(node):
                    return result if types.is_real(node.type) else self._saturated(result)
        return self._exactly(node)

    def at(self, position: Value | int) -> Bounds:
        """Those of a word of the record."""
        return Bounds(self.code.get(self.lows, position), self.code.get(self.highs, position))

    def is_in_box(self, node: ir.Cell) -> bool:
        """Whether it is a known cell of an argument."""
        is_argument = isinstance(node.array, ir.Var) and node.array.local in self.open
        return is_argument and not any(map(self.is_open, node.indexes))

    def position(self, node: ir.Cell) -> Value:
        """The place of such a cell in the record."""
        assert isinstance(node.array, ir.Var) and isinstance(node.array.type, types.Array)
        code = self.code
        offset = cell_offset(node.array.type, [code.value(index) for index in node.indexes], code)
        return code.plus(offset, self.open[node.array.local])

    def can_enter(self, node: ir.Bind | ir.Call) -> bool:
        """Whether each value that it names is known, or a scalar, or an argument."""
        values = (node.value,) if isinstance(node, ir.Bind) else node.arguments
        return all(types.is_scalar(v.type) or isinstance(v, ir.Var) or not self.is_open(v) for v in values)

    @contextmanager
    def entering(self, node: ir.Bind | ir.Call) -> Iterator[ir.Expr]:
        """Its body, with its locals bound."""
        code = self.code
        if isinstance(node, ir.Bind):
            pairs, body = [(node.local, node.value)], node.body
        else:
            pairs, body = list(zip(node.function.parameters, node.arguments, strict=True)), node.function.body
        open_, locals_ = dict(self.open), dict(code.locals)
        for local, value in pairs:
            open_.pop(local, None)
            if not self.is_open(value):
                locals_[local] = code.value(value)
            elif isinstance(value, ir.Var):
                open_[local], locals_[local] = self.open[value.local], code.locals.get(value.local)
            else:
                open_[local] = Alias(self.bounds(value), value, self.open, dict(code.locals))
        with self.with_locals(open_, locals_):
            yield body

    @contextmanager
    def with_locals(self, open_: dict[ir.Local, int | Alias], locals_: dict[ir.Local, Value]) -> Iterator[None]:
        """Within the block, these are the locals."""
        outer, self.open, self.code.locals = (self.open, self.code.locals), open_, dict(locals_)
        yield
        self.open, self.code.locals = outer

    @contextmanager
    def members(self, node: ir.Fold) -> Iterator[Callable[[Value], None]]:
        """A loop over the fold's domain, and the function that leaves it."""
        with self.code.each(node.local, self.code.members(node.domain), node.span) as (_, leave_if):
            yield leave_if

    def total(self, node: ir.Fold) -> tuple[Bounds, Bounds]:
        """Those of a sum, and how far rounding may have moved each."""
        code, is_real = self.code, types.is_real(node.type)
        sums, sizes, count = [code.cell(ZERO), code.cell(ZERO)], [code.cell(ZERO), code.cell(ZERO)], code.cell(ONE)
        with self.members(node):
            for end, total, size in zip(self.bounds(node.element), sums, sizes, strict=True):
                code.increase(total, end)
                code.increase(size, code.intrinsic("fabs", end))
            code.increase(count, ONE)
        rounding = code.fmul(code.load(count), DOUBLE(ROUNDING))
        slack = Bounds(*(code.fmul(code.load(size), rounding) for size in sizes))
        low, high = code.fsub(code.load(sums[0]), slack.low), code.fadd(code.load(sums[1]), slack.high)
        return (Bounds(low, high) if is_real else self._saturated(self.whole(Bounds(low, high)))), slack

    def whole(self, bounds: Bounds) -> Bounds:
        """Those of the whole numbers within them."""
        return Bounds(self.code.intrinsic("ceil", bounds.low), self.code.intrinsic("floor", bounds.high))

    def meet(self, first: Bounds, second: Bounds) -> Value:
        """Whether they may have a value in common."""
        code = self.code
        return code.not_(code.or_(code.compare(first.low, ">", second.high), code.compare(second.low, ">", first.high)))

    def compared(self, operator: str, left: Bounds, right: Bounds) -> Bounds:
        """Those of a comparison."""
        code = self.code
        if operator in (">", ">="):
            return self.compared(operator.replace(">", "<"), right, left)
        if operator in ("<", "<="):
            surely = code.compare(left.high, operator, right.low)
            maybe = code.fcmp_unordered(operator, left.low, right.high)
        else:
            surely = code.and_(code.compare(left.low, "==", right.high), code.compare(left.high, "==", right.low))
            maybe = self.meet(left, right)
            surely, maybe = (surely, maybe) if operator == "==" else (code.not_(maybe), code.not_(surely))
        return Bounds(code.uitofp(surely, DOUBLE), code.uitofp(maybe, DOUBLE))

    def hull(self, values: Sequence[Value]) -> Bounds:
        """The least and the greatest."""
        return Bounds(*(reduce(partial(self.code.extreme, kind), values) for kind in ("min", "max")))

    def _open_locals(self, node: ir.Node) -> list[ir.Local]:
        return list(dict.fromkeys(n.local for n in ir.walk(node) if isinstance(n, ir.Var) and n.local in self.open))

    def _reads_unknown_state(self, node: ir.Node) -> bool:
        return not self.knows_state and reads_state(node)

    def _of_local(self, local: ir.Local) -> Bounds:
        known = self.open[local]
        return known.bounds if isinstance(known, Alias) else self.at(known)

    def _anything(self, node: ir.Expr) -> Bounds:
        model = self.code.model
        if (
            isinstance(node, ir.Place)
            and node.attribute.owner.is_task
            and isinstance(node.attribute.type, types.Number)
        ):
            values = [model.fixed_values.get((id_, node.attribute)) for id_ in model.owners(node.attribute)]
            numbers = [float(v) for v in values if isinstance(v, int | float) and abs(v) <= types.EXACT_INT]
            if numbers and len(numbers) == len(values):
                return Bounds(DOUBLE(min(numbers)), DOUBLE(max(numbers)))
        return Bounds(*map(DOUBLE, type_bounds(node.type, model)))

    def _guarded(self, node: ir.Expr, emit: Callable[[], Bounds]) -> Bounds:
        code = self.code
        cells = [code.cell(end) for end in self._anything(node)]
        with code.catching():
            for end, cell in zip(emit(), cells, strict=True):
                code.store(end, cell)
        return Bounds(*map(code.load, cells))

    def _exactly(self, node: ir.Expr) -> Bounds:
        code = self.code
        if isinstance(node, ir.Const) and abs(node.value) <= types.EXACT_INT:
            return Bounds(DOUBLE(float(node.value)), DOUBLE(float(node.value)))
        if self._reads_unknown_state(node):
            return self._anything(node)

        def point() -> Bounds:
            for local in (local for local in self._open_locals(node) if types.is_scalar(local.type)):
                low, high = self._of_local(local)
                code.require(code.compare(low, "==", high), node.span, "")
                is_real = types.is_real(local.type)
                code.locals[local] = low if is_real else code.from_word(code.fptosi(low, WORD), local.type)
            value = code.value(node)
            value = value if value.type == DOUBLE else code.sitofp(code.to_word(value), DOUBLE)
            is_wide = not types.is_real(node.type) and math.inf in map(abs, type_bounds(node.type, code.model))
            return self._saturated(Bounds(value, value)) if is_wide else Bounds(value, value)

        with self.with_locals(self.open, code.locals):
            return self._guarded(node, point)

    def _saturated(self, bounds: Bounds) -> Bounds:
        """Bounds on an int that hold even where doubles have rounded it."""
        code, most, least = self.code, DOUBLE(float(types.EXACT_INT)), DOUBLE(-float(types.EXACT_INT))
        return Bounds(
            code.select(
                code.compare(bounds.low, ">=", least), code.extreme("min", bounds.low, most), DOUBLE(-math.inf)
            ),
            code.select(code.compare(bounds.high, "<=", most), code.extreme("max", bounds.high, least), INFINITY),
        )

    def _inside(self, node: ir.Bind | ir.Call) -> Bounds:
        with self.entering(node) as body:
            return self.bounds(body)

    def _select(self, node: ir.Select) -> Bounds:
        code, condition = self.code, self.bounds(node.condition)
        cells = code.cell(INFINITY), code.cell(DOUBLE(-math.inf))
        for branch, end, unless in ((node.then, condition.high, ZERO), (node.otherwise, condition.low, ONE)):
            with code.if_then(code.compare(end, "!=", unless)):
                self._include(("min", "max"), self.bounds(branch), cells)
        return Bounds(*map(code.load, cells))

    def _include(self, kinds: Sequence[str], bounds: Bounds, cells: Sequence[Value]) -> None:
        for kind, end, cell in zip(kinds, bounds, cells, strict=True):
            self.code.store(self.code.extreme(kind, self.code.load(cell), end), cell)

    def _quantify(self, node: ir.Fold) -> Bounds:
        code, is_forall = self.code, node.kind == "forall"
        cells = [code.cell(ONE if is_forall else ZERO) for _ in range(2)]
        with self.members(node) as leave_if:
            self._include(["min" if is_forall else "max"] * 2, self.bounds(node.element), cells)
            leave_if(code.compare(code.load(cells[is_forall]), "==", ZERO if is_forall else ONE))
        return Bounds(*map(code.load, cells))

    def _extreme(self, node: ir.Fold) -> Bounds:
        code = self.code
        cells, has_members = (
            [code.cell(DOUBLE(math.inf if node.kind == "min" else -math.inf)) for _ in "lh"],
            code.cell(BIT(0)),
        )
        with self.members(node):
            self._include([node.kind] * 2, self.bounds(node.element), cells)
            code.store(BIT(1), has_members)
        code.require(code.load(has_members), node.span, "")
        return Bounds(*map(code.load, cells))

    def _arithmetic(self, node: ir.Op) -> Bounds | None:
        """Rounding is monotone, so the ends of the operands give the ends of the result."""
        code, name = self.code, node.name
        is_square = name == "**" and isinstance(node.arguments[1], ir.Const) and node.arguments[1].value == 2
        if not is_square and name not in ("+", "-", "*", "/", "negate", "abs", "min", "max", "sqrt", *_MONOTONE):
            return None
        first, *rest = map(self.bounds, node.arguments)
        if name == "abs" or is_square:
            least = code.extreme("max", code.extreme("max", first.low, code.fneg(first.high)), ZERO)
            size = Bounds(least, code.extreme("max", first.high, code.fneg(first.low)))
            factors = DOUBLE(1 - ROUNDING), DOUBLE(1 + ROUNDING)
            return (
                Bounds(*(code.fmul(code.fmul(x, x), f) for x, f in zip(size, factors, strict=True)))
                if is_square
                else size
            )
        match name:
            case "+":
                return Bounds(*map(code.fadd, first, rest[0]))
            case "-":
                return Bounds(*map(code.fsub, first, reversed(rest[0])))
            case "negate":
                return Bounds(code.fneg(first.high), code.fneg(first.low))
            case "min" | "max":
                return Bounds(*(reduce(partial(code.extreme, name), ends) for ends in zip(first, *rest, strict=True)))
            case "sqrt":
                return Bounds(*(code.intrinsic("sqrt", code.extreme("max", end, ZERO)) for end in first))
            case "*" | "/":
                ends = [(code.fmul if name == "*" else code.fdiv)(a, b) for a in first for b in rest[0]]
                result = self.hull([code.select(code.compare(end, "==", end), end, ZERO) for end in ends])
                has_pole = self.meet(rest[0], Bounds(ZERO, ZERO)) if name == "/" else BIT(0)
                return Bounds(
                    code.select(has_pole, DOUBLE(-math.inf), result.low), code.select(has_pole, INFINITY, result.high)
                )
        return Bounds(*(code.intrinsic(_MONOTONE[name], end) for end in first))
