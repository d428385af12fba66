"""Walks from the start by random legal actions, which show what a task's states are like."""

import numpy as np

from oomdp_lang.learning.driver import Simulation, new_simulation
from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import call, random_below
from oomdp_lang.native.kernel import kernel
from oomdp_lang.runtime.task import Task


class Walker:
    """The task's draws and the choice of actions each have a seed."""

    def __init__(self, task: Task, of_task: int, of_actions: int) -> None:
        mask, legal = np.zeros(task.action_count, np.bool_), task.simulator.address("legal")
        self._task, self._parts = task, (new_simulation(task, 1, of_task), legal, mask, np.array([of_actions]))

    def walk(self, length: int) -> tuple[np.ndarray, np.ndarray]:
        """The states in which it acted, and for each the number of legal actions and the one taken.

        A fault ends a walk. It is for a learner or a planner to raise, if they meet it too.
        """
        states, figures = np.zeros((length + 1, self._task.layout.size), np.int64), np.zeros((length, 2), np.int64)
        steps = _walk(*self._parts, states, figures)
        return states[:steps], figures[:steps]


@kernel
def _walk(
    simulation: Simulation, legal: int, mask: np.ndarray, generator: np.ndarray, states: np.ndarray, figures: np.ndarray
) -> int:
    context = simulation.context
    status = call(simulation.reset, context, 0, 0, states[0])
    for step in range(len(figures)):
        if status != abi.RUNNING or call(legal, context, states[step], 0, mask) < 0:
            return step
        seen, chosen = 0, 0
        for action in range(len(mask)):
            seen += mask[action]
            chosen = action if mask[action] and random_below(generator, seen) == 0 else chosen
        figures[step, 0], figures[step, 1] = seen, chosen
        status = call(simulation.step, context, states[step], chosen, states[step + 1])
    return len(figures)
