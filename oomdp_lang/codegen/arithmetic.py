"""Arithmetic with Python's results, and a fault wherever there is none in 64 bits."""

from collections.abc import Sequence
from functools import partial, reduce

from oomdp_lang.codegen.code import Code, Value
from oomdp_lang.codegen.unit import BIT, DOUBLE, WORD
from oomdp_lang.model import faults, ir, types
from oomdp_lang.native.engine import MATHS_PREFIX

_ROUNDINGS = {"floor": "floor", "ceil": "ceil", "round": "rint", "int": "trunc"}


def calculate(node: ir.Op, arguments: Sequence[Value], code: Code) -> Value:
    """The result of a numeric operation on arguments of one type."""
    name, first = node.name, arguments[0]
    is_real = first.type == DOUBLE
    zero = first.type(0)
    match name:
        case "+" | "-" | "*":
            return combine(name, first, arguments[1], node, code)
        case "/" | "//" | "%":
            code.fault_if(code.compare(arguments[1], "==", zero), node.span, faults.division_by_zero(node))
            return (_divide_reals if is_real else _divide_ints)(node, first, arguments[1], code)
        case "**" if not is_real:
            return _int_power(node, first, arguments[1], code)
        case "negate":
            return code.fneg(first) if is_real else combine("-", zero, first, node, code)
        case "abs" if is_real:
            return code.intrinsic("fabs", first)
        case "abs":
            return code.extreme("max", first, combine("-", zero, first, node, code))
        case "min" | "max":
            return reduce(partial(code.extreme, name), arguments)
        case "clamp":
            code.fault_if(code.compare(arguments[1], ">", arguments[2]), node.span, faults.crossed_bounds(node))
            return code.extreme("min", code.extreme("max", first, arguments[1]), arguments[2])
        case "sign":
            return code.sub(*(code.zext(code.compare(first, side, zero), WORD) for side in "><"))
        case _ if name in _ROUNDINGS:
            return _to_int(node, code.intrinsic(_ROUNDINGS[name], first), code) if is_real else first
        case "sqrt":
            return code.finite(code.intrinsic("sqrt", first), node.span, faults.not_finite(node))
    return code.finite(maths("pow" if name == "**" else name, arguments, code), node.span, faults.not_finite(node))


def maths(name: str, arguments: Sequence[Value], code: Code) -> Value:
    """Calls a function of the C maths library."""
    return code.call(code.unit.external(MATHS_PREFIX + name, DOUBLE, *[DOUBLE] * len(arguments)), arguments)


def combine(operator: str, left: Value, right: Value, node: ir.Expr, code: Code) -> Value:
    """`+`, `-` or `*` of two ints or two reals."""
    verb = {"+": "add", "-": "sub", "*": "mul"}[operator]
    if left.type == DOUBLE:
        return code.finite(getattr(code, f"f{verb}")(left, right), node.span, faults.not_finite(node))
    result, overflowed = code.parts(getattr(code, f"s{verb}_with_overflow")(left, right))
    code.fault_if(overflowed, node.span, faults.overflow(node))
    return result


def _to_int(node: ir.Op, whole: Value, code: Code) -> Value:
    code.require(code.between(whole, DOUBLE(-(2.0**63)), DOUBLE(2.0**63 - 1024)), node.span, faults.overflow(node))
    return code.fptosi(whole, WORD)


def _rounds_up(remainder: Value, divisor: Value, code: Code) -> Value:
    """Whether division towards zero differs from rounding down."""
    zero = remainder.type(0)
    signs_differ = code.xor(code.compare(remainder, "<", zero), code.compare(divisor, "<", zero))
    return code.and_(code.compare(remainder, "!=", zero), signs_differ)


def _divide_ints(node: ir.Op, left: Value, right: Value, code: Code) -> Value:
    overflows = code.and_(code.compare(left, "==", types.INT_MIN), code.compare(right, "==", -1))
    code.fault_if(overflows if node.name == "//" else BIT(0), node.span, faults.overflow(node))
    right = code.select(overflows, WORD(1), right)  # The processor traps there, even for the remainder.
    remainder = code.srem(left, right)
    adjust = _rounds_up(remainder, right, code)
    if node.name == "%":
        return code.add(remainder, code.select(adjust, right, WORD(0)))
    return code.sub(code.sdiv(left, right), code.zext(adjust, WORD))


def _divide_reals(node: ir.Op, left: Value, right: Value, code: Code) -> Value:
    if node.name == "/":
        return code.finite(code.fdiv(left, right), node.span, faults.not_finite(node))
    remainder = maths("fmod", [left, right], code)
    adjust = _rounds_up(remainder, right, code)
    if node.name == "%":
        return code.intrinsic("copysign", code.select(adjust, code.fadd(remainder, right), remainder), right)
    nearly = code.fsub(code.fdiv(code.fsub(left, remainder), right), code.uitofp(adjust, DOUBLE))
    floor = code.intrinsic("floor", nearly)
    quotient = code.fadd(floor, code.uitofp(code.compare(code.fsub(nearly, floor), ">", DOUBLE(0.5)), DOUBLE))
    return code.finite(code.intrinsic("copysign", quotient, code.fdiv(left, right)), node.span, faults.not_finite(node))


def _int_power(node: ir.Op, base: Value, exponent: Value, code: Code) -> Value:
    code.fault_if(code.compare(exponent, "<", 0), node.span, faults.negative_power(node), exponent)
    result, square, rest = code.cell(1), code.cell(base), code.cell(exponent)
    with code.forever() as leave_if:
        with code.if_then(code.trunc(code.load(rest), BIT)):
            code.store(combine("*", code.load(result), code.load(square), node, code), result)
        code.store(code.lshr(code.load(rest), WORD(1)), rest)
        leave_if(code.compare(code.load(rest), "==", 0))
        code.store(combine("*", code.load(square), code.load(square), node, code), square)
    return code.load(result)
