"""A Python function as a policy that kernels can call."""

import ctypes
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from oomdp_lang.arguments import shown
from oomdp_lang.errors import OomdpError
from oomdp_lang.native.kernel import Callback, Closure
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.policy import UNKNOWN, Policy, TaskPolicy


class FunctionPolicy(TaskPolicy):
    """Where the function gives probabilities, it draws from them."""

    kind = "function"

    def __init__(self, function: Policy, task: Task, seed: int | np.random.SeedSequence | None = None) -> None:
        super().__init__(task)
        self.function, self._seed, self.name = function, seed, getattr(function, "__name__", "function")
        self._failure: BaseException | None = None

    def q_function(self, looks_nearby: bool = False) -> Closure:
        """The chosen action scores 0, and the others -1."""
        task, generator = self.task, np.random.default_rng(self._seed)
        size, scores = 8 * task.layout.size, np.empty(task.action_count + 1)

        def write_q(state_at: int, _: int, output: int) -> int:
            if self._failure:
                return UNKNOWN
            try:
                state = State(task, ctypes.string_at(state_at, size))
                chances = chances_of(self.function(state), state)
                actions = list(chances)
                action = generator.choice(actions, p=list(chances.values())) if actions[1:] else actions[0]
            except BaseException as failure:
                self._failure = failure
                return UNKNOWN
            scores[:-1], scores[action], scores[-1] = -1.0, 0.0, np.inf
            ctypes.memmove(output, scores.ctypes.data, scores.nbytes)
            return 0

        return Callback(write_q)

    def for_task(self, task: Task) -> TaskPolicy:
        """A function may be asked about any task."""
        return self if task == self.task else FunctionPolicy(self.function, task, self._seed)

    def raise_failure(self) -> None:
        """Raises what the function raised, with its own traceback."""
        failure, self._failure = self._failure, None
        if failure:
            raise failure


def chances_of(answer: Any, state: State) -> dict[int, float]:
    """The probability of each ground action, from a function's answer: an action, or a dict of probabilities."""
    task, found = state.task, dict[int, float]()
    pairs = list(answer.items()) if isinstance(answer, Mapping) else [(answer, 1.0)]
    chances = [chance for _, chance in pairs]
    if not all(isinstance(chance, Real) and not chance < 0 for chance in chances) or not abs(sum(chances) - 1) <= 1e-9:
        raise OomdpError(f"the policy's probabilities {shown(answer)} do not sum to 1\n  {task.notes(state)[0]}")
    for action, chance in pairs:
        if chance:
            number = task.action_space.legal_index(state, action)
            found[number] = found.get(number, 0.0) + chance
    whole = sum(found.values())
    return {number: chance / whole for number, chance in found.items()}
