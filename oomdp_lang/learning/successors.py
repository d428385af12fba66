"""Memoises the steps that draw nothing, so that a learner on a table runs the rules once for each of them."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.kernel import helper
from oomdp_lang.runtime.task import Task

_MOST_BYTES = 2**21
"""Beyond the processor's caches, a look-up would be no faster than the rules."""
_STEP = np.dtype([("reward", "f8"), ("handle", "i4"), ("status", "i2"), ("is_known", "?")], align=True)


class Successors(NamedTuple):
    """For the first handles of a store that gives each state its own, counting from 0."""

    steps: np.ndarray
    """By handle and action: the reward, and the next state's handle and status."""
    states: np.ndarray
    """The words of each handle's state, for the steps that are not known."""
    size: np.ndarray
    """One word: the states so far."""


def new_successors(rows: int = 0, actions: int = 0, words: int = 0) -> Successors:
    """Room for so many states. With none, every step runs the rules."""
    return Successors(np.zeros((rows, actions), _STEP), np.empty((rows, words), np.int64), np.zeros(1, np.int64))


def successors_in_table(task: Task) -> Successors:
    """No room where objects are renamed: there a row stands for several states, whose draws would differ."""
    if any(len(cell) > 1 for cell in task.model.cells):
        return new_successors()
    rows = _MOST_BYTES // (_STEP.itemsize * task.action_count + 8 * task.layout.size + 1)
    return new_successors(min(rows, 2 ** min(task.keys.plan.bits, 32)), task.action_count, task.layout.size)


@helper
def keep_state(successors: Successors, handle: int, state: np.ndarray) -> None:
    """Keeps the words of a state if its handle is new."""
    if handle == successors.size[0]:
        successors.size[0] += 1
        for word in range(len(state)):
            successors.states[handle, word] = state[word]
