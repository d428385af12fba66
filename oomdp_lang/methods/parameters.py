"""The numeric parameters that methods declare, with their ranges."""

import math
from dataclasses import dataclass
from numbers import Real

from oomdp_lang.arguments import shown


@dataclass(frozen=True)
class Parameter:
    """A number that a method takes. Bounds that are ints ask for a whole number."""

    name: str
    low: float = 0.0
    high: float = 1.0

    def error(self, value: object) -> str | None:
        """What is wrong with a value, if anything."""
        name, low, high = self.name, self.low, self.high
        is_within = isinstance(value, Real) and not isinstance(value, bool) and low <= _as_float(value) <= high
        if isinstance(low, int):
            is_whole = is_within and value % 1 == 0  # type: ignore[operator]
            return None if is_whole else f"`{name}` must be a whole number from {low} to {high:,}, not {shown(value)}"
        if is_within:
            return None
        wanted = "a finite number" if low < 0 else "a number from 0 up" if high > 1 else "a number from 0 to 1"
        return f"`{name}` must be {wanted}, not {shown(value)}"


def _as_float(value: Real) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.nan


ALPHA = Parameter("alpha")
Q0 = Parameter("q0", -1e300, 1e300)
EPSILON = Parameter("epsilon")
EPSILON_DECAY = Parameter("epsilon_decay")
TRACE_DECAY = Parameter("trace_decay")
V = Parameter("v", high=math.inf)
IOTA = Parameter("iota", high=math.inf)
TAU = Parameter("tau")
PSI_DECAY = Parameter("psi_decay")
TEMPERATURE_STEP = Parameter("temperature_step", high=1e300)

OF_A_PLANNER = (
    Parameter("simulations", 1, 10**9),
    Parameter("seconds", high=math.inf),
    Parameter("preparation", high=math.inf),
)
OF_EPSILON_GREEDY = (ALPHA, Q0, EPSILON, EPSILON_DECAY)
OF_A_BASIS = (Parameter("basis_size", 1, 10_000), Parameter("walks", 0, 10**8), Parameter("walk_length", 1, 10**8))
OF_LSPI = (*OF_A_BASIS, Parameter("iterations", 1, 10_000), Parameter("tolerance"), Parameter("damping"))
