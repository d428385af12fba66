"""When `auto` stops to review what it has learned. It goes by steps, so a seed gives the same run on every machine."""

import numpy as np

from oomdp_lang.learning.driver import Simulation, budget_used

_FIRST_PERIOD = 8
_GROWTH = 0.2
_LEAST_REVIEWS = 15
_LARGE_TABLE = 2000
_TRIAL_SHARE = 0.005


class Reviews:
    def __init__(self, simulation: Simulation) -> None:
        self._simulation = simulation
        self.period, self._planned = _FIRST_PERIOD, _FIRST_PERIOD
        self.countdown = np.array([self.period])
        """The learner takes one off at every step."""

    @property
    def is_due(self) -> bool:
        return bool(self.countdown[0] <= 0)

    @property
    def steps(self) -> int:
        return self._planned - int(self.countdown[0])

    @property
    def share_left(self) -> float:
        spent, whole = budget_used(self._simulation)
        return 1 - spent / whole

    @property
    def can_judge(self) -> bool:
        """In the first episodes the learned values only echo the sources."""
        (spent, whole), episodes = budget_used(self._simulation), int(self._simulation.cursor[0]["episode"])
        return episodes > 3 + _TRIAL_SHARE * (whole * episodes / max(1, spent))

    def plan_next(self, rows: int) -> None:
        """A review goes over so many rows, which must not cost more than the steps between two."""
        spent, whole = budget_used(self._simulation)
        whole_run = self.steps * whole / max(1, spent)
        wanted = min(_GROWTH * self.steps, whole_run / _LEAST_REVIEWS)
        self.period = int(max(_FIRST_PERIOD, wanted, rows**2 / (rows + _LARGE_TABLE)))
        self._planned, self.countdown[0] = self.steps + self.period, self.period
