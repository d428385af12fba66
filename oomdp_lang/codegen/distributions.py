"""Emits the built-in distributions on top of the hook for chance."""

from collections.abc import Callable, Sequence

from oomdp_lang import limits
from oomdp_lang.codegen.arithmetic import maths
from oomdp_lang.codegen.chance import Weights
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.continuous import Sampler
from oomdp_lang.codegen.emitter import Emitter, emit
from oomdp_lang.codegen.unit import DOUBLE, WORD
from oomdp_lang.model import faults, ir, types

_ZERO, _ONE = DOUBLE(0.0), DOUBLE(1.0)


def probability(value: Value, code: Emitter, settles: bool) -> Value:
    """The value without the slack that the checks allow and, if it settles, without what rounding left over."""
    value = code.estimates.settled(value, code.chance.is_exact) if settles else value
    return code.extreme("min", code.extreme("max", value, _ZERO), _ONE)


def remainder(given: Sequence[Value], code: Emitter, settles: bool) -> Value:
    """The probability that these leave. Settled, that of `1 - 1e-12` is 1e-12 to the last digit."""
    rest = _ONE
    for value in given:
        difference = code.fsub(rest, value)
        rest = code.estimates.calculated(difference, "-", [rest, value]) if settles else difference
    return probability(rest, code, settles)


def _both_ways(value: Value, code: Emitter, settles: bool) -> tuple[Value, Value]:
    """The probabilities of success and of failure."""
    success, failure = probability(value, code, settles), remainder([value], code, settles)
    return code.select(code.compare(failure, "==", _ZERO), _ONE, success) if settles else success, failure


@emit.register
def _draw(node: ir.Draw, code: Emitter) -> Value:
    first, *rest = (code.value(argument) for argument in node.arguments)
    match node.name:
        case "bernoulli":
            weights = _both_ways(first, code, code.chance.is_exact)
            return code.compare(code.chance.among(weights, _ONE, node.span), "==", 0)
        case "binomial":
            # With enough trials, even a sample shows the last digits.
            return _binomial(node, first, *_both_ways(rest[0], code, settles=True), code)
        case "poisson":
            return _poisson(node, first, rest[0], code)
        case "categorical":
            return _categorical(node, first, code)
        case "geometric":
            return _geometric(node, first, code)
    return code.finite(_continuous(node, first, rest, code), node.span, faults.not_finite(node))


def _continuous(node: ir.Draw, first: Value, rest: Sequence[Value], code: Emitter) -> Value:
    sampler = Sampler(code, node.span)
    match node.name:
        case "exponential":
            return code.fmul(first, sampler.exponential())
        case "gamma":
            return code.fmul(rest[0], sampler.gamma(first))
        case "beta":
            return sampler.beta(first, rest[0])
        case "weibull":
            return sampler.weibull(first)
        case "uniform":
            code.fault_if(code.compare(first, ">", rest[0]), node.span, faults.crossed_bounds(node))
            offset = code.fmul(code.fsub(rest[0], first), code.chance.unit(node.span))
            value = code.finite(code.fadd(first, offset), node.span, faults.not_finite(node))
            return code.extreme("min", value, rest[0])
    return code.fadd(first, code.fmul(rest[0], sampler.normal()))


def _categorical(node: ir.Draw, row: Value, code: Emitter) -> Value:
    listed = node.arguments[0]
    assert isinstance(listed.type, types.List)
    longest, low, high = listed.type.longest, DOUBLE(-ir.PROBABILITY_SLACK), DOUBLE(1 + ir.PROBABILITY_SLACK)
    code.charge(longest // 4, node.span)

    def tabulate() -> tuple[Weights, Value, Value]:
        weights, count = Weights.reserve(longest, code), code.extract_value(row, 1)
        with code.count(count) as position:
            value = code.item(row, position)
            value = value if value.type == DOUBLE else code.sitofp(value, DOUBLE)
            message = f"a probability must lie in 0..1, but {listed.span.quoted} has {ir.VALUE}"
            code.require(code.between(value, low, high), listed.span, message, value, types.REAL)
            weights.add(position, probability(value, code, code.chance.is_exact), code)
        total, message = code.load(weights.total), f"the probabilities sum to {ir.VALUE}, not 1"
        code.require(code.between(total, DOUBLE(1 - ir.PROBABILITY_SLACK), high), node.span, message, total, types.REAL)
        return weights, count, WORD(0)

    return code.chance.weighted(tabulate, node.span)


def _geometric(node: ir.Draw, p: Value, code: Emitter) -> Value:
    """The number of trials up to the first success."""
    success, failure = _both_ways(p, code, settles=True)
    code.require(code.compare(success, ">", _ZERO), node.span, "`p` of `geometric` must be above 0")
    if code.chance.is_exact:
        failures = _unimodal(node, _ZERO, WORD(types.INT_MAX), WORD(types.INT_MAX), lambda k: (failure, _ONE), code)
        return code.plus(failures, 1)
    rate = code.fneg(maths("log1p", [code.fneg(success)], code))
    waited = code.fdiv(Sampler(code, node.span).exponential(), rate)
    code.require(code.compare(waited, "<", DOUBLE(2.0**63)), node.span, faults.overflow(node))
    return code.plus(code.fptosi(waited, WORD), 1)


def _binomial(node: ir.Draw, trials: Value, p: Value, q: Value, code: Emitter) -> Value:
    def ratio(k: Value) -> tuple[Value, Value]:
        remaining, following = code.sitofp(code.sub(trials, k), DOUBLE), code.sitofp(code.plus(k, 1), DOUBLE)
        return code.fmul(remaining, p), code.fmul(following, q)

    mode = code.fmul(code.fadd(code.sitofp(trials, DOUBLE), _ONE), p)
    return _unimodal(node, mode, trials, trials, ratio, code)


def _poisson(node: ir.Draw, rate: Value, cap: Value, code: Emitter) -> Value:
    return _unimodal(node, rate, WORD(types.INT_MAX), cap, lambda k: (rate, code.sitofp(code.plus(k, 1), DOUBLE)), code)


def _unimodal(
    node: ir.Draw, mode: Value, last: Value, cap: Value, ratio: Callable[[Value], tuple[Value, Value]], code: Emitter
) -> Value:
    """A draw from 0..last, capped, where P(k + 1) / P(k) is the fraction `ratio(k)`.

    Weights are taken relative to the mode's, since P(0) may be too small for a double.
    """
    too_wide = f"{node.span.quoted} has more than the limit of {limits.CANDIDATES:,} likely values"
    negligible = DOUBLE(code.chance.negligible)

    def tabulate() -> tuple[Weights, Value, Value]:
        code.require(code.compare(mode, "<", DOUBLE(2.0**52)), node.span, too_wide)
        peak = code.extreme("min", code.fptosi(mode, WORD), last)
        k, weight = code.cell(peak), code.cell(_ONE)
        with code.forever() as leave_if:
            leave_if(code.compare(code.load(k), "==", 0))
            above, below = ratio(code.plus(code.load(k), -1))
            lower = code.fmul(code.load(weight), code.fdiv(below, above))
            leave_if(code.compare(lower, "<", negligible))
            code.store(lower, weight)
            code.increase(k, -1)
            code.require(code.compare(code.sub(peak, code.load(k)), "<", limits.CANDIDATES), node.span, too_wide)
        lowest = code.load(k)
        first = code.extreme("min", lowest, cap)
        weights, tail = Weights.reserve(limits.CANDIDATES, code), code.cell(_ZERO)
        with code.forever() as leave_if:
            value, mass = code.load(k), code.load(weight)
            code.require(code.compare(code.sub(value, lowest), "<", limits.CANDIDATES), node.span, too_wide)
            code.increase(tail, code.select(code.compare(value, ">=", cap), mass, _ZERO))
            position = code.sub(code.extreme("min", value, cap), first)
            weights.add(position, mass, code)
            code.put(weights.table, position, code.extreme("max", mass, code.load(tail)))
            leave_if(code.compare(value, "==", last))
            code.store(code.fmul(mass, code.fdiv(*ratio(value))), weight)
            least = code.extreme("max", negligible, code.fmul(code.load(tail), DOUBLE(1e-20)))
            leave_if(code.and_(code.compare(value, ">=", peak), code.compare(code.load(weight), "<", least)))
            code.increase(k)
        code.burn(code.sub(value, lowest), node.span)
        return weights, code.plus(position, 1), first

    return code.chance.weighted(tabulate, node.span)
