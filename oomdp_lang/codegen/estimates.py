"""Emits the estimates of `model/rounding.py` for the reals that reach a draw and may have cancelled.

Emitters only note how each value came about. When a draw asks, the code for its estimate is added at the end of the
block that made the value. A tuple or list has two shadows of its own shape, with the corrections and the scales. An
item about which nothing is known stands for itself in both.
"""

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial

from llvmlite import ir as ll

from oomdp_lang.codegen import propagation
from oomdp_lang.codegen.code import Code, Value
from oomdp_lang.codegen.unit import DOUBLE
from oomdp_lang.model import rounding, types
from oomdp_lang.model.rounding import Estimate

Shadows = Sequence[Value]
"""A value's correction and scale."""
_ZERO = DOUBLE(0.0)
_SURELY_REAL = DOUBLE(1e-6)
"""Sampling takes a greater number as it is, and LLVM moves the work for its estimate out of the way."""
_FOLDED = {"+": operator.add, "-": operator.sub, "*": operator.mul}


class Estimates:
    """How the reals of one function came about."""

    def __init__(self, code: Code) -> None:
        self._code = code
        self._noted: dict[int, tuple[Value, Sequence[Value], Callable[[], Shadows]]] = {}
        """By a value's id: the value, those that it came from, and the function that emits its shadows."""
        self._emitted: dict[int, Shadows] = {}
        self._cancelling: set[int] = set()
        """The values that a sum or difference went into. All others are right to their last digits."""

    def settled(self, value: Value, is_exact: bool) -> Value:
        """The number that a real stands for: 0 if rounding alone made it differ from 0."""
        code = self._code
        if _is_number(value):
            return DOUBLE(rounding.settled(value.constant))
        if id(value) not in self._cancelling:
            return value
        settle = partial(propagation.settle, self._of(value), code)
        return settle() if is_exact else code.either(code.compare(value, ">", _SURELY_REAL), lambda: value, settle)

    def exact(self, value: Value) -> Value:
        """Notes a real that has no error."""
        return self._note(value, (), lambda: (_ZERO, _ZERO))

    def constant(self, constant: types.Constant, type_: types.Type) -> Value:
        """Emits a constant. A list of written numbers gets no shadows, since it may be a large table."""
        if type(constant) is rounding.Computed:
            return DOUBLE(constant)
        unit = self._code.unit
        value = unit.constant(constant, type_)
        if value.type == DOUBLE or not _holds_reals(value.type):
            return value
        is_computed = unit.once(constant, "computed", lambda: _holds_computed(constant))

        def shadows() -> Shadows:
            if isinstance(type_, types.List) and not is_computed:
                return value, value
            return unit.once(constant, ("shadows", type_), lambda: [unit.constant(shadow(f), type_) for f in (1, 2)])

        def shadow(field: int, part: types.Constant = constant) -> types.Constant:
            if isinstance(part, tuple):
                return tuple(shadow(field, item) for item in part)
            return rounding.estimate(part)[field] if isinstance(part, float) else part

        return self._note(value, (), shadows, may_cancel=is_computed)

    def calculated(self, value: Value, operation: str, operands: Sequence[Value]) -> Value:
        """Notes the result of arithmetic."""
        if value.type != DOUBLE or operation not in (*rounding.OPERATIONS, "min", "max", "clamp", "abs"):
            return value
        if operation in _FOLDED and all(map(_is_number, operands)):
            numbers = [operand.constant for operand in operands]
            if math.isfinite(result := _FOLDED[operation](*numbers)):
                return DOUBLE(rounding.computed(operation, result, *numbers))
        return self._derived(
            value, operands, lambda *known: self._propagate(operation, value, known)[1:], operation in ("+", "-")
        )

    def rearranged(self, operands: Sequence[Value], rearrange: Callable[..., Value]) -> Value:
        """Puts values into a tuple or list, or takes one out, by code without branches; and notes that."""
        code, value = self._code, rearrange(*operands)

        def shadows(*known: Estimate) -> Shadows:
            correction, scale = (rearrange(*(estimate[field] for estimate in known)) for field in (1, 2))
            if value.type != DOUBLE:
                return correction, scale
            is_unknown = code.and_(code.compare(correction, "==", value), code.compare(scale, "==", value))
            return code.select(is_unknown, _ZERO, correction), code.intrinsic("fabs", scale)

        return self._derived(value, operands, shadows) if _holds_reals(value.type) else value

    def joined(self, phi: Value) -> Value:
        """Notes the value of a conditional."""

        def shadows() -> Shadows:
            code, incoming = self._code, []
            for value, block in phi.incomings:
                with code.goto_block(block):
                    incoming.append((self._of(value), block))
            with code.goto_block(phi.parent):
                code.position_at_start(phi.parent)
                joins = code.phi(phi.type), code.phi(phi.type)
            for estimate, block in incoming:
                for join, shadow in zip(joins, estimate[1:], strict=True):
                    join.add_incoming(shadow, block)
            return joins

        return self._note(phi, [value for value, _ in phi.incomings], shadows) if _holds_reals(phi.type) else phi

    def folded(self, value: Value, operation: str, before: ll.Block, term: Value, inside: ll.Block) -> Value:
        """Notes a sum, product, least or greatest, given the block before its loop and the one that has each term."""
        code, after = self._code, self._code.block

        def shadows() -> Shadows:
            with code.goto_block(before):
                first = {"+": 0.0, "*": 1.0, "min": math.inf, "max": -math.inf}[operation]
                cells = [code.cell(DOUBLE(initial)) for initial in (first, 0.0, 0.0)]
            with code.goto_block(inside):
                known = Estimate(*map(code.load, cells)), self._of(term)
                so_far = known[0].value
                if operation in ("min", "max"):
                    result = code.extreme(operation, so_far, term)
                else:
                    result = (code.fadd if operation == "+" else code.fmul)(so_far, term)
                for part, cell in zip(self._propagate(operation, result, known), cells, strict=True):
                    code.store(part, cell)
            with code.goto_block(after):
                total, correction, scale = map(code.load, cells)
                reordering = code.fsub(total, value)  # The fold itself may take its terms in another order.
                return code.fadd(reordering, correction), code.fadd(scale, code.intrinsic("fabs", reordering))

        return self._note(value, [term], shadows, operation == "+") if value.type == DOUBLE else value

    def _note(
        self, value: Value, operands: Sequence[Value], shadows: Callable[[], Shadows], may_cancel: bool = False
    ) -> Value:
        if may_cancel or any(id(part) in self._cancelling or _is_computed(part) for part in operands):
            self._cancelling.add(id(value))
        self._noted.setdefault(id(value), (value, operands, shadows))
        return value

    def _derived(
        self, value: Value, operands: Sequence[Value], shadows: Callable[..., Shadows], may_cancel: bool = False
    ) -> Value:
        block = self._code.block

        def in_place() -> Shadows:
            with self._code.goto_block(block):
                return shadows(*map(self._of, operands))

        return self._note(value, operands, in_place, may_cancel)

    def _of(self, value: Value) -> Estimate:
        code = self._code
        if _is_number(value):
            return Estimate(*map(DOUBLE, rounding.estimate(value.constant)))
        if id(value) not in self._noted:
            is_real = value.type == DOUBLE
            return Estimate(value, _ZERO, code.intrinsic("fabs", value)) if is_real else Estimate(value, value, value)
        pending = [id(value)]  # Operands go first, without recursion: a chain of `let`s may be very long.
        while id(value) not in self._emitted:
            _, operands, shadows = self._noted[pending[-1]]
            if waiting := [key for key in map(id, operands) if key in self._noted and key not in self._emitted]:
                pending += waiting
            elif (key := pending.pop()) not in self._emitted:
                self._emitted[key] = shadows()
        return Estimate(value, *self._emitted[id(value)])

    def _propagate(self, operation: str, result: Value, operands: Sequence[Estimate]) -> Estimate:
        code = self._code
        if operation in rounding.OPERATIONS:
            return propagation.propagate(operation, result, operands, code)
        if operation == "abs":
            operands = operands[0], self._propagate("negate", code.fneg(operands[0].value), operands)
        chosen = operands[-1]
        for operand in reversed(operands[:-1]):
            is_result = code.compare(operand.value, "==", result)
            chosen = Estimate(*(code.select(is_result, *pair) for pair in zip(operand, chosen, strict=True)))
        return chosen


def _is_number(value: Value) -> bool:
    return isinstance(value, ll.Constant) and isinstance(value.constant, float)


def _is_computed(value: Value) -> bool:
    return _is_number(value) and type(value.constant) is rounding.Computed


def _holds_reals(type_: ll.Type) -> bool:
    if isinstance(type_, ll.LiteralStructType):
        return any(map(_holds_reals, type_.elements))
    return _holds_reals(type_.pointee) if type_.is_pointer else type_ == DOUBLE


def _holds_computed(constant: types.Constant) -> bool:
    if not isinstance(constant, tuple):
        return type(constant) is rounding.Computed
    kinds = set(map(type, constant))
    return any(map(_holds_computed, constant)) if tuple in kinds else rounding.Computed in kinds
