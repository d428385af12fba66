"""RDDL's functions and distributions. Those that .oomdp lacks become a `def` in the imported file."""

from collections.abc import Sequence
from math import sqrt

from oomdp_lang.importers.names import Names
from oomdp_lang.importers.terms import BOOL, INT, ONE, REAL, Term, Type, arithmetic, call, const

SUM_TOLERANCE = 1e-5
"""How far from 1 pyRDDLGym lets the chances of `Discrete` sum."""

_BUILT_IN: dict[str, tuple[str, int, Type | None]] = {
    **{name: (name, 1, REAL) for name in ("sqrt", "exp", "sin", "cos", "tan", "asin", "acos", "atan")},
    **{name: (name, 1, REAL) for name in ("sinh", "cosh", "tanh")},
    **{name: (name, 1, INT) for name in ("round", "floor", "ceil")},
    **{"sgn": ("sign", 1, INT), "ln": ("log", 1, REAL), "lngamma": ("lgamma", 1, REAL), "hypot": ("hypot", 2, REAL)},
    **{"abs": ("abs", 1, None), "min": ("min", 2, None), "max": ("max", 2, None)},
    **{"Bernoulli": ("bernoulli", 1, BOOL), "Binomial": ("binomial", 2, INT), "Geometric": ("geometric", 1, INT)},
    **{"Uniform": ("uniform", 2, REAL), "Exponential": ("exponential", 1, REAL)},
    **{"Gamma": ("gamma", 2, REAL), "Beta": ("beta", 2, REAL)},
}
"""Our name, the number of arguments, and the result's type where it is not that of the arguments."""
_OPERATORS = {"pow": "**", "div": "//", "mod": "%", "fmod": "%"}
_SCALE = "scale: real[0..1e308]"
_NO_CAP = "10 ** 18"
_DEFINED: dict[str, tuple[tuple[str, ...], str, Type]] = {
    "Poisson": (("rate: real",), f"poisson(rate, {_NO_CAP})", INT),
    "NegativeBinomial": (("r: real", "p: real[0..1]"), f"poisson(gamma(r, (1 - p) / p), {_NO_CAP})", INT),
    "Weibull": (("shape: real", _SCALE), "scale * weibull(shape)", REAL),
    "Pareto": (("shape: real", _SCALE), "scale * (exp(exponential(1 / shape)) - 1)", REAL),
    "Student": (("df: real",), "normal(0, 1) / sqrt(gamma(df / 2, 2) / df)", REAL),
    "Gumbel": (("mean: real", _SCALE), "mean - scale * log(exponential(1))", REAL),
    "Laplace": (("mean: real", _SCALE), "mean + exponential(scale) - exponential(scale)", REAL),
    "Cauchy": (("mean: real", _SCALE), "mean + scale * tan(pi * uniform(-0.5, 0.5))", REAL),
    "Gompertz": (("shape: real", _SCALE), "log(1 + exponential(1 / shape)) / scale", REAL),
    "ChiSquare": (("df: real",), "gamma(df / 2, 2)", REAL),
    "Kumaraswamy": (("a: real[0..1e308]", "b: real"), "beta(1, b) ** (1 / a)", REAL),
}
"""The parameters, the body and the result's type."""
_ARITIES = {
    **{name: arity for name, (_, arity, _) in _BUILT_IN.items()},
    **{name: len(parameters) for name, (parameters, _, _) in _DEFINED.items()},
    **dict.fromkeys((*_OPERATORS, "log", "Normal"), 2),
    "gamma": 1,
}
FUNCTIONS = {name: arity for name, arity in _ARITIES.items() if name.islower()}
DISTRIBUTIONS = {name: arity for name, arity in _ARITIES.items() if not name.islower()}
WHOLE_ARGUMENTS = {"div": 2, "mod": 2, "Binomial": 1}
"""How many of the first arguments must be ints."""


class Library:
    """Translates calls, and keeps the definitions that they need."""

    def __init__(self, names: Names) -> None:
        self._names, self._given = names, dict[str, str]()
        self.definitions: list[str] = []

    def call(self, name: str, args: Sequence[Term]) -> Term:
        """One of `FUNCTIONS` or `DISTRIBUTIONS`, of numbers."""
        if name in _BUILT_IN:
            ours, _, type_ = _BUILT_IN[name]
            type_ = type_ or (REAL if any(arg.type == REAL for arg in args) else INT)
            return call(ours, type_, *args, draws=name in DISTRIBUTIONS)
        if name in _DEFINED:
            parameters, body, type_ = _DEFINED[name]
            return call(self._defined(name, parameters, body), type_, *args, draws=True)
        first, last = args[0], args[-1]
        match name:
            case "Normal":
                is_plain = last.op == "const" and last.label >= 0 and sqrt(last.label).is_integer()
                deviation = const(sqrt(last.label)) if is_plain else call("sqrt", REAL, last)
                return call("normal", REAL, first, deviation, draws=True)
            case "log":
                return arithmetic("/", call("log", REAL, first), call("log", REAL, last))
            case "gamma":
                return call("exp", REAL, call("lgamma", REAL, first))
            case "pow" if first.type == REAL and last.type == INT and not (last.op == "const" and last.label >= 0):
                # Folding may leave the base an int, of which a negative int power would be a fault.
                last = const(float(last.label)) if last.op == "const" else Term("/", REAL, (last, ONE))
        return arithmetic(_OPERATORS[name], first, last)

    def near_one(self, total: Term) -> Term:
        """The sum of the chances of a `Discrete`, which faults unless it is 1 within the tolerance."""
        parameter = f"total: real[{1 - SUM_TOLERANCE}..{1 + SUM_TOLERANCE}]"
        return call(self._defined("sum_of_chances", (parameter,), "total"), REAL, total)

    def _defined(self, name: str, parameters: Sequence[str], body: str) -> str:
        if name not in self._given:
            self._given[name] = self._names.give(name)
            self.definitions.append(f"def {self._given[name]}({', '.join(parameters)}) = {body}")
        return self._given[name]
