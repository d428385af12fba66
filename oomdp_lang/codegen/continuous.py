"""Emits samples of the standard continuous distributions.

The normal is Box and Muller's (1958): sqrt(-2 log u) cos(2 pi v). The gamma is Marsaglia and Tsang's (2000): with
d = shape - 1/3, a normal x and v = (1 + x / sqrt(9 d))^3, it takes d v if log u < x^2 / 2 + d - d v + d log v.
"""

import math

from oomdp_lang.codegen.arithmetic import maths
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.unit import DOUBLE
from oomdp_lang.syntax.source import Span

_ZERO, _ONE = DOUBLE(0.0), DOUBLE(1.0)


class Sampler:
    """The samples of one draw in the text."""

    def __init__(self, code: Emitter, span: Span) -> None:
        self._code, self._span = code, span

    def exponential(self) -> Value:
        """With mean 1."""
        code = self._code
        return code.fsub(_ZERO, maths("log", [code.fsub(_ONE, code.chance.unit(self._span))], code))

    def normal(self) -> Value:
        """With mean 0 and deviation 1."""
        code = self._code
        radius = code.intrinsic("sqrt", code.fmul(DOUBLE(2.0), self.exponential()))
        return code.fmul(radius, maths("cos", [code.fmul(DOUBLE(math.tau), code.chance.unit(self._span))], code))

    def weibull(self, shape: Value) -> Value:
        """With scale 1. As in NumPy, the shape 0 gives 0."""
        code = self._code
        value = maths("pow", [self.exponential(), code.fdiv(_ONE, shape)], code)
        return code.select(code.compare(shape, "==", _ZERO), _ZERO, value)

    def gamma(self, shape: Value) -> Value:
        """With scale 1. As in NumPy, the shape 0 gives 0."""
        code = self._code
        value, penalty = self._gamma(shape)
        value = code.fmul(value, maths("exp", [code.fneg(code.fdiv(penalty, shape))], code))
        return code.select(code.compare(shape, "==", _ZERO), _ZERO, value)

    def beta(self, a: Value, b: Value) -> Value:
        """x / (x + y) for two gammas, by logarithms, since small shapes make both round to 0."""
        code = self._code
        (x, x_penalty), (y, y_penalty) = self._gamma(a), self._gamma(b)
        least = code.extreme("min", a, b)
        lead = code.fsub(code.fmul(x_penalty, code.fdiv(least, a)), code.fmul(y_penalty, code.fdiv(least, b)))
        log_odds = code.fadd(code.fsub(maths("log", [y], code), maths("log", [x], code)), code.fdiv(lead, least))
        return code.fdiv(_ONE, code.fadd(_ONE, maths("exp", [log_odds], code)))

    def _gamma(self, shape: Value) -> tuple[Value, Value]:
        """g and e such that g exp(-e / shape) is a sample. Below the shape 1, g is one of the shape plus 1."""
        code = self._code
        is_small = code.compare(shape, "<", _ONE)
        d = code.fsub(code.select(is_small, code.fadd(shape, _ONE), shape), DOUBLE(1 / 3))
        spread, value = code.fdiv(DOUBLE(1 / 3), code.intrinsic("sqrt", d)), code.cell(_ZERO)
        with code.forever() as leave_if:
            x = self.normal()
            root = code.fadd(_ONE, code.fmul(spread, x))
            v = code.fmul(root, code.fmul(root, root))
            code.store(code.fmul(d, v), value)
            slack = code.fmul(d, code.fadd(code.fsub(_ONE, v), maths("log", [v], code)))
            bound = code.fadd(code.fmul(DOUBLE(0.5), code.fmul(x, x)), slack)
            leave_if(code.compare(code.fneg(self.exponential()), "<", bound))  # With v below 0 the bound is no number.
        return code.load(value), code.either(is_small, self.exponential, lambda: _ZERO)
