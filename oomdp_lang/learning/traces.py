"""Accumulating eligibility traces (Sutton and Barto, 1998), kept as the latest steps of the trajectory.

With the TD error δ of step t, each earlier step of the episode moves too, until its trace falls below 0.01:

    Q(s_{t−k}, a_{t−k}) ← Q(s_{t−k}, a_{t−k}) + α δ (γλ)^k
"""

import math
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.learning.td import Rule
from oomdp_lang.native.kernel import helper
from oomdp_lang.values.weights import Store, shift, value_of

_FAINTEST_TRACE = 0.01
_LONGEST_TRAJECTORY = 2**14

VISIT = np.dtype([("handle", "i8"), ("action", "i8"), ("option", "i8"), ("reward", "f8")])


class Traces(NamedTuple):
    """With λ = 0 only the latest step has a trace."""

    decay: float
    length: int
    trajectory: np.ndarray
    """A ring of visits."""


def trajectory_length(horizon: int) -> int:
    """How many of an episode's latest steps are remembered: a power of two. No option runs for longer."""
    return min(_LONGEST_TRAJECTORY, 1 << horizon.bit_length())


def new_traces(decay: float, discount: float, horizon: int) -> Traces:
    """Traces with λ = `decay`."""
    trajectory, fading = np.zeros(trajectory_length(horizon), VISIT), discount * decay
    length = 1 if fading == 0 else len(trajectory) if fading == 1 else 1 + int(math.log(_FAINTEST_TRACE, fading))
    return Traces(decay, min(length, len(trajectory)), trajectory)


@helper
def visit_before(trajectory: np.ndarray, step: Step, age: int) -> Any:
    """The VISIT record of so many steps before this one."""
    return trajectory[(step.number - age) & (len(trajectory) - 1)]


@helper
def remember(trajectory: np.ndarray, step: Step, option: int) -> None:
    """Adds a step, and the option that took it, to the trajectory."""
    visit = visit_before(trajectory, step, 0)
    visit.handle, visit.action, visit.option, visit.reward = step.handle, step.action, option, step.reward


@helper
def update_traces(traces: Traces, rule: Rule, store: Store, step: Step, target: float) -> None:
    """Spreads the TD error of a remembered step over the traces."""
    amount = rule.alpha * (target - value_of(store, step.handle, step.action))
    for age in range(min(traces.length, step.number + 1)):
        visit = visit_before(traces.trajectory, step, age)
        shift(store, visit.handle, visit.action, amount, step.episode)
        amount *= rule.discount * traces.decay
