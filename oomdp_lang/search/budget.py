"""What a planner may spend on a decision, and how its kernels keep to the time."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from oomdp_lang.errors import counted
from oomdp_lang.native.intrinsics import call
from oomdp_lang.native.kernel import Callback, helper

SIMULATIONS_A_SECOND = 100_000
"""A nominal rate, by which a budget of simulations says how long to prepare."""
CLOCK = time.perf_counter
"""Benchmarks put CPU time in its place."""
_RESERVE = 0.97
"""The share of the time that goes to simulations. The rest is for choosing."""
_LOOKS, _LONGEST_WAIT = 100, 0.05
"""At the clock, in one decision; and the most seconds between two."""


def clock() -> float:
    """The time that budgets go by."""
    return CLOCK()


@dataclass(frozen=True)
class Budget:
    """Seconds or simulations for a decision; the other is 0."""

    seconds: float
    simulations: int

    @property
    def nominal_seconds(self) -> float:
        """Its seconds, or about those that its simulations take."""
        return self.seconds or self.simulations / SIMULATIONS_A_SECOND

    def __str__(self) -> str:
        return f"{self.seconds:g} s" if self.seconds else counted(self.simulations, "simulation")

    def rest(self, started: float) -> "Budget":
        """What is left of a decision's time, from now on."""
        return Budget(max(1e-9, self.seconds - (clock() - started) / _RESERVE), 0) if self.seconds else self

    def deadline(self, started: float, share: float) -> float:
        """When that share of a decision's time is gone."""
        return started + _RESERVE * share * self.seconds if self.seconds else math.inf


class Pace(NamedTuple):
    """Kernels have no clock, so they ask a Python function every so many steps."""

    function: int
    steps: np.ndarray
    """Those until the next look at the clock, and between two."""


class Timer:
    """A deadline for kernels. Without seconds they never look at the clock."""

    def __init__(self, seconds: float) -> None:
        self.deadline, self._interval, self._last = math.inf, min(seconds / _LOOKS, _LONGEST_WAIT), 0.0
        self._callback = Callback(self._look)
        self.pace = Pace(self._callback.function, np.full(2, 1 if seconds else 2**62))

    def _look(self, *_: int) -> int:
        now, steps = clock(), int(self.pace.steps[1])
        self.pace.steps[:] = steps + 1 + steps // 4 if now - self._last < self._interval else max(1, steps * 2 // 3)
        self._last = now
        return now >= self.deadline


@helper
def is_late(pace: Pace) -> bool:
    """To be asked once a step."""
    pace.steps[0] -= 1
    return pace.steps[0] <= 0 and call(pace.function, 0, 0, 0, 0) != 0
