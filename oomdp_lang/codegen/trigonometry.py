"""Sine and cosine without a branch or a call: Cody and Waite's reduction, then Taylor's polynomials.

    x = k π/2 + r with |r| ≤ π/4,    sin x = sin r, cos r, -sin r or -cos r for k mod 4 = 0, 1, 2 or 3

The result is within two units in the last place.
"""

from fractions import Fraction
from math import factorial

from oomdp_lang.codegen.code import Code, Value
from oomdp_lang.codegen.unit import BIT, DOUBLE, WORD

_HALF_PI = Fraction("3.14159265358979323846264338327950288419716939937510582097") / 2
_LARGEST = 2.0**19
_ROUNDER = 1.5 * 2**52
"""Adding it rounds to a whole number, whose low bits are then those of the sum."""


def _pieces() -> list[float]:
    """They add up to π/2. All but the last have 33 bits at most, so that their products with k are exact."""
    sums = [Fraction(0), *(Fraction(round(_HALF_PI * 2**bits), 2**bits) for bits in (32, 65, 98)), _HALF_PI]
    return [float(sums[position + 1] - sums[position]) for position in range(4)]


def is_reducible(angle: Value, code: Code) -> Value:
    """Whether the angle is small enough."""
    return code.compare(code.intrinsic("fabs", angle), "<", DOUBLE(_LARGEST))


def sine_or_cosine(name: str, angle: Value, code: Code) -> Value:
    """`sin` or `cos` of a reducible angle. For both of one angle, LLVM shares all but the last choice."""
    shifted = code.fadd(code.fmul(angle, DOUBLE(float(1 / _HALF_PI))), DOUBLE(_ROUNDER))
    k, rest = code.fsub(shifted, DOUBLE(_ROUNDER)), angle
    for piece in _pieces():
        rest = code.fsub(rest, code.fmul(k, DOUBLE(piece)))
    square = code.fmul(rest, rest)
    sine = code.fadd(rest, code.fmul(rest, _tail(range(3, 19, 2), square, code)))
    cosine = code.fadd(DOUBLE(1.0), _tail(range(2, 18, 2), square, code))
    quadrant = code.plus(code.bitcast(shifted, WORD), int(name == "cos"))
    value = code.select(code.trunc(quadrant, BIT), cosine, sine)
    value = code.select(code.trunc(code.lshr(quadrant, WORD(1)), BIT), code.fneg(value), value)
    return code.select(code.compare(angle, "==", DOUBLE(0.0)), angle, value) if name == "sin" else value


def _tail(powers: range, square: Value, code: Code) -> Value:
    """-r²/n₀! + r⁴/n₁! - …, by Horner's rule."""
    *terms, total = (DOUBLE((-1) ** (power // 2) / factorial(power)) for power in powers)
    for term in reversed(terms):
        total = code.fadd(term, code.fmul(total, square))
    return code.fmul(total, square)
