"""When `auto` stops to review what it has learned. It goes by steps, so a seed gives the same run on every machine."""

import numpy as np

from oomdp_lang.learning.driver import Simulation

_FIRST_PERIOD = 8
_GROWTH = 0.2
_LEAST_REVIEWS = 15
_LARGE_TABLE = 2000
_TRIAL_SHARE = 0.005


class Reviews:
    def __init__(self, simulation: Simulation) -> None:
        self._cursor, self._episodes = simulation.cursor[0], len(simulation.episodes)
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
        return 1 - int(self._cursor["episode"]) / self._episodes

    @property
    def can_judge(self) -> bool:
        """In the first episodes the learned values only echo the sources."""
        return bool(self._cursor["episode"] > 3 + _TRIAL_SHARE * self._episodes)

    def plan_next(self, rows: int) -> None:
        """A review goes over so many rows, which must not cost more than the steps between two."""
        whole_run = self.steps * self._episodes / max(1, int(self._cursor["episode"]))
        wanted = min(_GROWTH * self.steps, whole_run / _LEAST_REVIEWS)
        self.period = int(max(_FIRST_PERIOD, wanted, rows**2 / (rows + _LARGE_TABLE)))
        self._planned, self.countdown[0] = self.steps + self.period, self.period
