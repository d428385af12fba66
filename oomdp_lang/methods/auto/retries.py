"""R-max's number of tries after which an action counts as known (Brafman and Tennenholtz 2002).

It is 1, but an action that failed by chance then looks useless, and may be the only way on. So while a run has found
nothing to aim for, the number doubles whenever exploring has come to a halt.
"""

import numpy as np

from oomdp_lang.methods.auto.empirical_model import EmpiricalModel
from oomdp_lang.methods.auto.schedule import Schedule
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.weights import NO_HANDLE


class Retries:
    """Follows a run from refit to refit."""

    def __init__(self, task: Task, schedule: Schedule, most: float) -> None:
        self._task, self._schedule, self._most = task, schedule, most
        self._tries = 1
        """0 once the run has an aim."""
        self._missing, self._since = (0, 0), 0
        """The cells and the tries that they lack, and the step since which those have not changed."""

    def tries_to_know(self, model: EmpiricalModel, cells: int) -> int:
        """For the steps up to the next refit. The model has so many cells in use."""
        if not self._tries or self._has_aim(model):
            self._tries = 0
            return 1
        tries, steps = model.pairs["tries"][:cells], self._schedule.steps
        missing = cells, int(np.maximum(self._tries - tries[tries >= 0], 0).sum())
        if missing != self._missing:
            self._missing, self._since = missing, steps
        if cells and (not missing[1] or steps - self._since >= self._task.horizon) and 2 * self._tries <= self._most:
            self._tries, self._since = 2 * self._tries, steps
        return self._tries

    def _has_aim(self, model: EmpiricalModel) -> bool:
        """Whether the goal was reached; or if the task has none, whether an episode has ended or two rewards differ."""
        if "goal" in self._task.model.settings:
            return self._schedule.has_reached_goal
        outcomes = model.outcomes[: model.numbering.size[0]]
        return bool((outcomes["next_row"] == NO_HANDLE).any() or (outcomes["reward"] != outcomes["reward"][:1]).any())
