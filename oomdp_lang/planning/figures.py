"""Numbers with bounds on their errors, and when such a bound is good enough."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.coded import items_of
from oomdp_lang.planning.sparse_mdp import ROUNDOFF, SparseMdp

PRECISION = 1e-6
"""The share of its size to which a figure is certified."""
NEGLIGIBLE = 1e-280
"""A figure below this is certified as 0, since doubles end not far below."""


class Figure(NamedTuple):
    value: float
    error: float

    @property
    def is_tight(self) -> bool:
        return bool(is_tight(np.array(self.value), np.array(self.error)))

    def certified(self, unit: float) -> "Figure | None":
        """Rewards that cancel leave a figure no size of its own. It is then 0, to a millionth of the unit."""
        if self.is_tight and not 0 < abs(self.value) <= self.error:
            return self
        if abs(self.value) <= self.error and (error := abs(self.value) + self.error) <= max(
            PRECISION * unit, 2 * NEGLIGIBLE
        ):
            return Figure(0.0, error)
        return None


def is_tight(values: np.ndarray, errors: np.ndarray) -> np.ndarray:
    return (errors < np.inf) & (errors * (1 + 2 * PRECISION) <= np.maximum(PRECISION * np.abs(values), NEGLIGIBLE))


def unit_of(mdp: SparseMdp) -> float:
    """The least size of a reward. A mean that cancels to 0 has about the size of what it was summed from."""
    sizes = np.abs(items_of(mdp.rewards))
    if len(mdp.reward_errors):
        sizes = np.append(sizes, items_of(mdp.reward_errors, mdp.rewards == 0) / (16 * ROUNDOFF))
    return float(sizes.min(initial=np.inf, where=sizes > 0))


def trace_of(mdp: SparseMdp) -> float:
    """An error so far below every reward that a value of 0 needs no better bound."""
    return max(NEGLIGIBLE, 1e-20 * min(unit_of(mdp), 1.0))


class Decision(NamedTuple):
    """A best choice for each state; and for each choice, whether it ties with that one, and its value."""

    policy: np.ndarray
    is_tied: np.ndarray
    q: np.ndarray


class Start(NamedTuple):
    """The states in which an episode may begin, their probabilities, and the relative error of those."""

    states: np.ndarray
    probabilities: np.ndarray
    rounding: float

    def figure(self, values: np.ndarray, errors: np.ndarray) -> Figure:
        own, errors = values[self.states], errors[self.states]
        with np.errstate(all="ignore"):
            value = float(self.probabilities @ own) + 0.0
            if np.isinf(own).any():
                return Figure(float(own[np.isinf(own)].sum()), float(errors[np.isinf(own)].min()))
            rounding = 2 * self.rounding + ROUNDOFF * (len(own) - 1)
            return Figure(value, float(self.probabilities @ (errors + rounding * np.abs(own))) * (1 + rounding))
