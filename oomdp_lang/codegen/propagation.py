"""The formulas of `model/rounding.py` as compiled functions, one for each operation.

They take dozens of instructions each, so a copy at every use would treble the time to compile.
"""

import math
from collections.abc import Callable, Sequence
from functools import partialmethod
from itertools import count

from llvmlite import ir as ll

from oomdp_lang.codegen.code import Code, Value
from oomdp_lang.codegen.unit import DOUBLE, Unit
from oomdp_lang.model import rounding
from oomdp_lang.model.rounding import Estimate

_MOVABLE_CALLS = 64
"""LLVM moves pure calls to where they are needed, in quadratic time. So later calls claim a side effect."""


class _Real:
    """A double in compiled code, with Python's operators."""

    def __init__(self, value: Value, builder: ll.IRBuilder, unit: Unit) -> None:
        self.value, self.builder, self._unit = value, builder, unit

    def _apply(self, instruction: str, other: "_Real | float") -> "_Real":
        operand = other.value if isinstance(other, _Real) else DOUBLE(other)
        return _Real(getattr(self.builder, instruction)(self.value, operand), self.builder, self._unit)

    __add__, __sub__ = partialmethod(_apply, "fadd"), partialmethod(_apply, "fsub")
    __mul__, __truediv__ = partialmethod(_apply, "fmul"), partialmethod(_apply, "fdiv")

    def __neg__(self) -> "_Real":
        return self * -1.0

    def __abs__(self) -> "_Real":
        fabs = self._unit.external("llvm.fabs.f64", DOUBLE, DOUBLE)
        return _Real(self.builder.call(fabs, [self.value]), self.builder, self._unit)


def propagate(operation: str, result: Value, operands: Sequence[Estimate], code: Code) -> Estimate:
    """The estimate of an operation's result, from those of its operands."""

    def body(value: _Real, *parts: _Real) -> Value:
        known = (Estimate(*parts[start : start + 3]) for start in range(0, len(parts), 3))
        pair = ll.LiteralStructType([DOUBLE, DOUBLE])(ll.Undefined)
        for position, part in enumerate(rounding.propagate(operation, value, *known)[1:]):
            pair = value.builder.insert_value(pair, part.value, position)
        return pair

    arguments = [result, *(part for operand in operands for part in operand)]
    return Estimate(result, *code.parts(_call(operation, body, ll.LiteralStructType([DOUBLE] * 2), arguments, code)))


def settle(estimate: Estimate, code: Code) -> Value:
    """The number that an estimate stands for, as `rounding.settled` gives it."""

    def body(value: _Real, correction: _Real, scale: _Real) -> Value:
        builder, corrected = value.builder, value + correction
        counts = builder.fcmp_ordered(">", abs(corrected).value, (scale * rounding.TOLERANCE).value)
        is_bounded = builder.fcmp_ordered("<", scale.value, DOUBLE(math.inf))
        return builder.select(is_bounded, builder.select(counts, corrected.value, DOUBLE(0.0)), value.value)

    return _call("settle", body, DOUBLE, estimate, code)


def _call(name: str, body: Callable[..., Value], result: ll.Type, arguments: Sequence[Value], code: Code) -> Value:
    """Calls a function of doubles, whose body is emitted at its first use in the unit."""
    is_pinned = next(code.unit.once(_call, "calls", count)) >= _MOVABLE_CALLS
    name = f"rounding {name}{', pinned' * is_pinned}"
    if (function := code.module.globals.get(name)) is None:
        function = ll.Function(code.module, ll.FunctionType(result, [DOUBLE] * len(arguments)), name)
        function.linkage = "internal"
        function.attributes.add("noinline")
        builder = ll.IRBuilder(function.append_basic_block())
        if is_pinned:
            builder.call(code.module.declare_intrinsic("llvm.sideeffect", fnty=ll.FunctionType(ll.VoidType(), [])), [])
        builder.ret(body(*(_Real(argument, builder, code.unit) for argument in function.args)))
    return code.call(function, arguments)
