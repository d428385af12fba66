"""Constraint propagation on intervals, in the manner of HC4-revise (Benhamou, Goualard, Granvilliers and Puget, 1999).

A pass goes down an expression with the bounds that its value must keep, and shrinks the arguments' bounds to what
can still meet them. For a sum, term ⊆ wanted − Σ other terms. No value that meets the condition is ever removed.
"""

import math
from collections.abc import Iterator

from oomdp_lang.codegen.code import Code, Value
from oomdp_lang.codegen.conditions import rewritten
from oomdp_lang.codegen.intervals import INFINITY, ONE, ROUNDING, ZERO, Alias, Bounds, Intervals
from oomdp_lang.codegen.unit import BIT, DOUBLE
from oomdp_lang.model import ir, types

TRUE, FALSE = Bounds(ONE, ONE), Bounds(ZERO, ZERO)
_NEGATED = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_DEPTH = 6
"""Each level evaluates all below it again, so deeper parts are only tested."""


def next_value(value: Value, direction: int, is_real: Value, code: Code) -> Value:
    """The next double or the next whole number, up or down. Infinity stays."""
    size = code.extreme("min", code.intrinsic("fabs", value), DOUBLE(types.REAL_MAX))
    gap = code.extreme("max", code.fmul(size, DOUBLE(math.nextafter(2.0**-53, 1))), DOUBLE(math.ulp(0.0)))
    return (code.fadd if direction > 0 else code.fsub)(value, code.select(is_real, gap, ONE))


class Narrowing:
    """Shrinks the box of some intervals. `is_possible` is a variable, which turns false if nothing is left."""

    def __init__(self, intervals: Intervals, is_possible: Value) -> None:
        self._intervals, self._code, self._is_possible = intervals, intervals.code, is_possible

    def narrow(self, node: ir.Expr, wanted: Bounds, depth: int = 0) -> None:
        """Removes values of the arguments with which a scalar cannot lie within these bounds."""
        intervals, code = self._intervals, self._code
        if depth > _DEPTH or not intervals.is_open(node):
            return self._test(node, wanted)
        if not types.is_real(node.type) and wanted is not TRUE and wanted is not FALSE:
            wanted = intervals.whole(wanted)
        node = rewritten(node)
        match node:
            case ir.Var(local=local) if isinstance(alias := intervals.open[local], Alias):
                with intervals.with_locals(alias.open, alias.locals):
                    self.narrow(alias.value, wanted, depth + 1)
            case ir.Var(local=local):
                self._shrink(intervals.open[local], wanted)
            case ir.Cell() if intervals.is_in_box(node):
                with code.catching():
                    self._shrink(intervals.position(node), wanted)
            case ir.Narrow(value=value) | ir.Op(name="widen", arguments=(value,)):
                self.narrow(value, wanted, depth)
            case ir.Bind() | ir.Call() if intervals.can_enter(node):
                with code.catching(), intervals.entering(node) as body:
                    self.narrow(body, wanted, depth)
            case ir.Select():
                self._select(node, wanted, depth)
            case ir.Op(name="not", arguments=(value,)):
                opposite = Bounds(code.fsub(ONE, wanted.high), code.fsub(ONE, wanted.low))
                self.narrow(value, FALSE if wanted is TRUE else TRUE if wanted is FALSE else opposite, depth)
            case ir.Op(name=name, arguments=(left, _)) if name in _NEGATED and types.is_scalar(left.type):
                self._comparison(node, wanted, depth + 1)
            case ir.Op(name="+" | "-" | "negate"):
                self._linear(node, wanted, depth + 1)
            case ir.Op(name="*" | "/"):
                self._scaled(node, wanted, depth + 1)
            case ir.Op(name="abs", arguments=(value,)):
                self._test(node, wanted)
                self.narrow(value, Bounds(code.fneg(wanted.high), wanted.high), depth + 1)
            case ir.Fold(kind="forall" | "exists") if not intervals.is_open(node.domain):
                self._quantifier(node, wanted, depth)
            case ir.Fold(kind="sum") if not intervals.is_open(node.domain):
                self._sum(node, wanted, depth + 1)
            case _:
                self._test(node, wanted)

    def _expect(self, condition: Value) -> None:
        self._code.store(self._code.and_(self._code.load(self._is_possible), condition), self._is_possible)

    def _test(self, node: ir.Expr, wanted: Bounds) -> None:
        self._expect(self._intervals.meet(self._intervals.bounds(node), wanted))

    def _shrink(self, position: Value | int, wanted: Bounds) -> None:
        intervals, code = self._intervals, self._code
        low, high = intervals.at(position)
        low, high = code.extreme("max", low, wanted.low), code.extreme("min", high, wanted.high)  # NaN changes nothing.
        code.put(intervals.lows, position, low)
        code.put(intervals.highs, position, high)
        self._expect(code.compare(low, "<=", high))

    def _select(self, node: ir.Select, wanted: Bounds, depth: int) -> None:
        intervals, code = self._intervals, self._code
        for truth, branch, other in ((TRUE, node.then, node.otherwise), (FALSE, node.otherwise, node.then)):
            if wanted is (FALSE if isinstance(other, ir.Const) and other.value else TRUE) and isinstance(
                other, ir.Const
            ):
                self.narrow(node.condition, truth, depth)
                return self.narrow(branch, wanted, depth)
        condition = intervals.bounds(node.condition)

        def can_take(truth: Bounds, branch: ir.Expr) -> Value:
            is_reached = intervals.meet(condition, truth)
            return code.either(is_reached, lambda: intervals.meet(intervals.bounds(branch), wanted), lambda: BIT(0))

        can_then, can_otherwise = can_take(TRUE, node.then), can_take(FALSE, node.otherwise)
        self._expect(code.or_(can_then, can_otherwise))
        with code.if_then(code.xor(can_then, can_otherwise)):
            if intervals.is_open(node.condition):
                self.narrow(node.condition, Bounds(*[code.uitofp(can_then, DOUBLE)] * 2), depth + 1)
            for is_taken, branch in ((can_then, node.then), (can_otherwise, node.otherwise)):
                if intervals.is_open(branch):
                    with code.if_then(is_taken):
                        self.narrow(branch, wanted, depth + 1)

    def _comparison(self, node: ir.Op, wanted: Bounds, depth: int) -> None:
        intervals, code = self._intervals, self._code
        sides, is_real = [intervals.bounds(side) for side in node.arguments], BIT(types.is_real(node.arguments[0].type))
        self._expect(intervals.meet(intervals.compared(node.name, *sides), wanted))
        must_hold, must_fail = code.compare(wanted.low, ">", ZERO), code.compare(wanted.high, "<", ONE)
        with code.if_then(code.or_(must_hold, must_fail)):
            for position, side in enumerate(node.arguments):
                if intervals.is_open(side):
                    name = node.name.translate(str.maketrans("<>", "><")) if position else node.name
                    ends = (
                        self._allowed(n, sides[position], sides[1 - position], is_real) for n in (name, _NEGATED[name])
                    )
                    self.narrow(
                        side, Bounds(*(code.select(must_hold, *pair) for pair in zip(*ends, strict=True))), depth
                    )

    def _allowed(self, operator: str, own: Bounds, other: Bounds, is_real: Value) -> Bounds:
        """The values that can stand on the left of a comparison that holds."""
        code = self._code
        below, above = next_value(other.high, -1, is_real, code), next_value(other.low, 1, is_real, code)
        if operator == "!=":
            is_point = code.compare(other.low, "==", other.high)
            cuts = (code.and_(is_point, code.compare(end, "==", other.low)) for end in own)
            return Bounds(*map(code.select, cuts, (above, below), own))
        low = {">": above, ">=": other.low, "==": other.low}.get(operator, DOUBLE(-math.inf))
        return Bounds(low, {"<": below, "<=": other.high, "==": other.high}.get(operator, INFINITY))

    def _share(self, wanted: Bounds, total: Bounds, slack: Bounds, term: Bounds) -> Bounds:
        """What a sum's other terms leave for this one."""
        code = self._code
        low = code.fsub(code.fsub(wanted.low, code.fsub(total.high, term.high)), code.fmul(slack.high, DOUBLE(2.0)))
        high = code.fadd(code.fsub(wanted.high, code.fsub(total.low, term.low)), code.fmul(slack.low, DOUBLE(2.0)))
        return self._loosened(Bounds(low, high), wanted)

    def _loosened(self, bounds: Bounds, scale: Bounds) -> Bounds:
        code = self._code
        low, high = (code.fmul(code.intrinsic("fabs", end), DOUBLE(ROUNDING)) for end in scale)
        return Bounds(code.fsub(bounds.low, low), code.fadd(bounds.high, high))

    def _linear(self, node: ir.Op, wanted: Bounds, depth: int) -> None:
        intervals, code = self._intervals, self._code
        terms = [(term, sign, self._signed(intervals.bounds(term), sign)) for term, sign in _terms(node, 1)]
        total = slack = Bounds(ZERO, ZERO)
        for _, _, bounds in terms:
            total = Bounds(*map(code.fadd, total, bounds))
            errors = (code.fmul(code.intrinsic("fabs", end), DOUBLE(len(terms) * ROUNDING)) for end in bounds)
            slack = Bounds(*map(code.fadd, slack, errors))
        self._expect(intervals.meet(Bounds(code.fsub(total.low, slack.low), code.fadd(total.high, slack.high)), wanted))
        for term, sign, bounds in terms:
            if intervals.is_open(term):
                self.narrow(term, self._signed(self._share(wanted, total, slack, bounds), sign), depth)

    def _signed(self, bounds: Bounds, sign: int) -> Bounds:
        return bounds if sign > 0 else Bounds(self._code.fneg(bounds.high), self._code.fneg(bounds.low))

    def _scaled(self, node: ir.Op, wanted: Bounds, depth: int) -> None:
        """A product or quotient narrows one operand where the other is known and not 0."""
        intervals, code = self._intervals, self._code
        self._test(node, wanted)
        for own, other in [node.arguments, node.arguments[::-1]][: 1 + (node.name == "*")]:
            if intervals.is_open(own):
                factor, upper = intervals.bounds(other)
                with code.if_then(code.and_(code.compare(factor, "==", upper), code.compare(factor, "!=", ZERO))):
                    ends = [(code.fdiv if node.name == "*" else code.fmul)(end, factor) for end in wanted]
                    is_positive = code.compare(factor, ">", ZERO)
                    result = Bounds(code.select(is_positive, *ends), code.select(is_positive, *ends[::-1]))
                    self.narrow(own, self._loosened(result, result), depth)

    def _sum(self, node: ir.Fold, wanted: Bounds, depth: int) -> None:
        intervals, code = self._intervals, self._code
        with code.catching():
            total, slack = intervals.total(node)
            self._expect(intervals.meet(total, wanted))
            is_cut = code.or_(code.compare(total.low, "<", wanted.low), code.compare(total.high, ">", wanted.high))
            with code.if_then(code.and_(is_cut, code.load(self._is_possible))), intervals.members(node):
                # Bounds that have shrunk since the total was taken only make the share wider.
                term = intervals.bounds(node.element)
                share = self._share(wanted, total, slack, term)
                with code.if_then(
                    code.or_(code.compare(term.low, "<", share.low), code.compare(term.high, ">", share.high))
                ):
                    self.narrow(node.element, share, depth)

    def _quantifier(self, node: ir.Fold, wanted: Bounds, depth: int) -> None:
        intervals, code = self._intervals, self._code
        for_all = TRUE if node.kind == "forall" else FALSE
        if wanted is not for_all:
            self._test(node, wanted)
        if wanted is for_all or wanted is not TRUE and wanted is not FALSE:
            is_needed = code.not_(intervals.meet(wanted, FALSE if for_all is TRUE else TRUE))
            with code.if_then(is_needed), code.catching(), intervals.members(node):
                self.narrow(node.element, for_all, depth + (wanted is not for_all))


def _terms(node: ir.Expr, sign: int) -> Iterator[tuple[ir.Expr, int]]:
    if isinstance(node, ir.Op) and node.name in ("+", "-", "negate"):
        *first, last = node.arguments
        for term in first:
            yield from _terms(term, sign)
        yield from _terms(last, sign if node.name == "+" else -sign)
    else:
        yield node, sign
