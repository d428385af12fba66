"""The names of methods, learners and parameters, which experiments in a file use too."""

import math
from numbers import Real

from oomdp_lang.arguments import shown
from oomdp_lang.errors import unknown

METHODS = ("scratch", "opt", "opt_one", "opt_unrestricted", "prql", "sso", "value", "auto")
EXTENSIONS = ("auto", "nystrom", "stretch", "tile", "patch")
BASIS_METHODS = {"rpi": "auto", "rtpi": "auto", **{f"rtpi_{name}": name for name in EXTENSIONS[1:]}}
"""Policy iteration on a basis, which only experiments run, with the way that each extends a source's basis."""
ALL_METHODS = (*METHODS, *BASIS_METHODS)
WITHOUT_SOURCES = ("scratch", "auto", "rpi")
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
    "basis_size": (1, 10_000),
    "walks": (0, 10**8),
    "walk_length": (1, 10**8),
    "iterations": (1, 10_000),
    "tolerance": _UNIT,
    "damping": _UNIT,
}
"""Bounds that are ints ask for a whole number."""


def _as_float(value: Real) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.nan


def parameter_error(name: str, value: object) -> str | None:
    """What is wrong with a parameter's name or value, if anything."""
    if name not in PARAMETERS:
        return "λ is called `trace_decay`" if name.startswith("lam") else unknown("parameter", name, PARAMETERS)
    low, high = PARAMETERS[name]
    is_within = isinstance(value, Real) and not isinstance(value, bool) and low <= _as_float(value) <= high
    if isinstance(low, int):
        is_whole = is_within and value % 1 == 0  # type: ignore[operator]
        return None if is_whole else f"`{name}` must be a whole number from {low} to {high:,}, not {shown(value)}"
    if is_within:
        return None
    wanted = "a finite number" if low < 0 else "a number from 0 up" if high > 1 else "a number from 0 to 1"
    return f"`{name}` must be {wanted}, not {shown(value)}"
