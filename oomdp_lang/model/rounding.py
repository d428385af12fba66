"""Tells a small chance from what rounding left over, as in `1 - 0.7 - 0.3`.

Arithmetic keeps Python's results. Beside each result goes what it lost to rounding, by Knuth's two-sum and Dekker's
product, and a running bound on the error of its inputs. A draw adds the loss back, and takes a number within the bound
for 0. The formulas serve constants and compiled code alike, so they use only `+ - * /` and `abs`.
"""

import math
from decimal import Context, Decimal
from typing import Any, NamedTuple

EPSILON = 2.0**-52
TOLERANCE = 2 * EPSILON
"""The part of its scale within which a number counts as 0."""
OPERATIONS = ("+", "-", "*", "/", "**", "sqrt", "negate")
_DECIMALS = Context()


class Estimate(NamedTuple):
    """A real that stands for `value + correction`. The fields are floats, or compiled code's stand-ins for them."""

    value: Any
    correction: Any
    scale: Any
    """The size of the inexact numbers that went into it. Cancellation leaves the value far below this."""


class Computed(float):
    """A constant that arithmetic gave, with its estimate."""

    __slots__ = ("estimate",)
    estimate: Estimate


def propagate(operation: str, result: Any, first: Estimate, second: Estimate | None = None) -> Estimate:
    """The estimate of an operation's result, from those of its operands."""
    a, low_a, scale_a = first
    b, low_b, scale_b = second or first
    match operation:
        case "negate":
            return Estimate(result, -low_a, scale_a)
        case "-":
            return propagate("+", result, first, Estimate(-b, -low_b, scale_b))
        case "+":
            part = result - a
            lost = (a - (result - part)) + (b - part)
            correction, scale = lost + (low_a + low_b), scale_a + scale_b
        case "*":
            lost = _lost_in_product(a, b, result)
            correction = lost + (a * low_b + low_a * (b + low_b))
            scale = (abs(a) + abs(low_a)) * scale_b + (abs(b) + abs(low_b)) * scale_a
        case "/":
            lost = ((a - result * b) - _lost_in_product(result, b, result * b)) / b
            correction = (lost * b + low_a - result * low_b) / (b + low_b)
            scale = (scale_a + abs(result) * scale_b) / abs(b)
        case _:  # A power has no correction, and inherits the doubt of its base.
            inherited = abs(result) * (scale_a + abs(low_a) / EPSILON) / (abs(a) + 1e-300)
            return Estimate(result, result * 0.0, abs(result) + inherited * (abs(b) + 1.0 if second else 1.0))
    return Estimate(result, correction, scale + abs(lost) + abs(correction))


def _lost_in_product(a: Any, b: Any, product: Any) -> Any:
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    return ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(value: Any) -> tuple[Any, Any]:
    shifted = value * (2.0**27 + 1)
    high = shifted - (shifted - value)
    return high, value - high


def estimate(constant: float) -> Estimate:
    """A constant's estimate. One that was not computed stands for the decimal that it prints as."""
    if isinstance(constant, Computed):
        return constant.estimate
    correction = float(_DECIMALS.subtract(Decimal(repr(constant)), Decimal.from_float(constant)))
    return Estimate(constant, correction, abs(constant) if correction else 0.0)


def computed(operation: str, result: float, *operands: float) -> float:
    """The result of an operation on constants, which remembers how it was rounded."""
    if operation == "negate" and not isinstance(operands[0], Computed):
        return result
    constant = Computed(result)
    try:
        constant.estimate = propagate(operation, float(result), *map(estimate, operands))
    except ZeroDivisionError:
        return result
    return constant


def settled(constant: float) -> float:
    """The number that a constant stands for: 0 if rounding alone made it differ from 0."""
    value, correction, scale = estimate(constant)
    if not math.isfinite(scale):
        return value
    return value + correction if abs(value + correction) > TOLERANCE * scale else 0.0
