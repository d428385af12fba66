"""The names of methods, learners and parameters, which experiments in a file use too."""

import math
from numbers import Real

from oomdp_lang.syntax.diagnostics import unknown

METHODS = ("scratch", "opt", "opt_one", "opt_unrestricted", "prql", "sso", "value", "auto")
WITHOUT_SOURCES = ("scratch", "auto")
LEARNERS = ("q", "sarsa", "sarsa_lambda")

_UNIT, _FINITE, _COUNT = (0.0, 1.0), (-1e300, 1e300), (0.0, math.inf)
PARAMETERS = {
    "alpha": _UNIT,
    "q0": _FINITE,
    "epsilon": _UNIT,
    "epsilon_decay": _UNIT,
    "trace_decay": _UNIT,
    "v": _COUNT,
    "iota": _COUNT,
    "tau": _UNIT,
    "psi_decay": _UNIT,
    "temperature_step": (0.0, 1e300),
}


def parameter_error(name: str, value: object) -> str | None:
    if name not in PARAMETERS:
        return "λ is called `trace_decay`" if name.startswith("lam") else unknown("parameter", name, PARAMETERS)
    low, high = PARAMETERS[name]
    if isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high:
        return None
    wanted = "a finite number" if low < 0 else "a number from 0 up" if high > 1 else "a number from 0 to 1"
    return f"`{name}` must be {wanted}, not {value!r}"
