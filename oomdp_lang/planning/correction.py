"""Iterative refinement of a policy's values (Higham, 12.1): solves d = residual + γ P d roughly, and adds d to them.

BiCGSTAB solves it, with the cheapest preconditioner that works: first Gauss-Seidel sweeps, and then ever finer
incomplete factors.
"""

import math
from typing import NamedTuple

import numpy as np

from oomdp_lang.planning.incomplete_lu import IncompleteLu
from oomdp_lang.planning.krylov import Bicgstab, GaussSeidel
from oomdp_lang.planning.policy_system import Equations, PolicySystem
from oomdp_lang.planning.sparse_mdp import ROUNDOFF

_ROUGHEST, _FINEST = 0.02, 1e-5
"""The shares of its residuals that a correction leaves. It is rough while changes of policy undo its gain."""
_SETBACK = 5
"""Residuals that grow by this factor show that errors mislead the policy, so later corrections are finer."""
_USELESS = 0.5
_FEW_CHANGES = 1e-3
"""While the policy has changed in no more than this share of the states, their order and the factors are kept."""
_FAR, _NEAR = 1e-3, 1e-10
"""Where signs may change, all rows have the unit of the largest value while the residuals fall from this to that."""
_PATIENCE, _FAILURE = 30, 8
"""The corrections within which the residuals must fall to a tenth, and what one counts that fell short of its aim."""


class Aim(NamedTuple):
    discount: float
    bonus: float
    tolerance: float
    signs_may_change: bool


class _Stage(NamedTuple):
    precision: type
    steps_a_digit: int
    """If it takes more, the next stage takes over."""
    threshold: float = 0.0
    """From here on, the settings of the incomplete factors."""
    room: int = 0
    lumped: float = 0.0


_STAGES = (
    _Stage(np.float32, 25),
    _Stage(np.float32, 10, 0.02, 8, 0.9),
    _Stage(np.float32, 20, 0.003, 12, 0.95),
    _Stage(np.float64, 100, 0.001, 24, 0.99),
)


class Correction:
    """For the states from the first of some bounds to the last, where the values that they lead to are final."""

    def __init__(self, equations: Equations, bounds: list[int], halves: list[int], needs_factors: bool) -> None:
        """The bounds are those of the parts for sweeps, and the halves those for incomplete factors."""
        self._equations, self._bounds, self._halves, self._largest = equations, bounds, halves, 0.0
        self._has_one_unit, self._roughest = False, _ROUGHEST
        self._enter(int(needs_factors))

    @property
    def needs_factors(self) -> bool:
        return self._stage > 0

    def _enter(self, stage: int) -> None:
        precision, self._steps_a_digit, threshold, room, lumped = _STAGES[stage]
        self._stage, self._changes, self._least, self._since_progress = stage, math.inf, math.inf, 0
        self._system = PolicySystem(self._equations, self._halves if stage else self._bounds, precision, not stage)
        self._iteration = IncompleteLu(self._system, threshold, room, lumped) if stage else GaussSeidel(self._system)
        self._solver = Bicgstab(self._system, self._iteration)

    def _fill(self, aim: Aim) -> float:
        fill, values = self._system.fill, self._equations.values
        if not self._has_one_unit:
            largest = fill(0.0)
            if self._largest or largest < _FAR or not aim.signs_may_change:
                return largest
        largest = fill(float(np.abs(values[self._bounds[0] : self._bounds[-1]]).max()))
        self._has_one_unit = largest > _NEAR
        if self._has_one_unit:
            return largest
        self._least = math.inf
        return fill(0.0)

    def apply(self, aim: Aim, changes: int) -> bool:
        """The changes are those of the policy since the last time. It gives False once it gets nowhere."""
        self._changes += changes
        while True:
            is_stale = self._changes > (0 if self._stage else _FEW_CHANGES * len(self._equations.policy))
            is_last = self._stage == len(_STAGES) - 1
            if is_stale:
                self._system.order()
            largest = self._fill(aim)
            if is_stale and isinstance(self._iteration, IncompleteLu):
                self._iteration.factorise()
            gain = largest / (self._largest or largest or 1)
            if gain > _SETBACK:
                self._roughest = max(self._roughest * _ROUGHEST, _FINEST * (_FINEST if is_last else 1))
            reduction = min(self._roughest, max(_FINEST, gain**2, aim.tolerance / 30 / (largest or 1)))
            most = 4 - round(self._steps_a_digit * math.log10(reduction))
            with np.errstate(all="ignore"):
                left = self._solver.solve(most, reduction)
            self._changes = 0 if is_stale else self._changes
            # What is left below the residuals' own rounding is not worth a dearer stage.
            if left <= reduction or (is_stale and is_last) or (left < _ROUGHEST and left * largest < ROUNDOFF / 10):
                break
            if is_stale:
                self._enter(self._stage + 1)
            self._changes = math.inf
        if not left < _USELESS:  # One step of the stationary iteration does no harm, even where no policy ends.
            self._solver.x[:] = self._solver.c
        self._system.add_solution()
        self._largest, self._since_progress = largest, self._since_progress + (1 if left <= reduction else _FAILURE)
        if largest < self._least / 10:
            self._least, self._since_progress = largest, 0
        if self._since_progress > _PATIENCE:
            if is_last:
                return False
            self._enter(self._stage + 1)
        return True
