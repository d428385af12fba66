"""A Python function as a policy that kernels can call."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Mapping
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

    def answer(self, state: State, steps_left: int) -> Any:
        """What the function gives. It is not told the steps left."""
        return self.function(state)

    def q_function(self, looks_nearby: bool = False) -> Closure:
        """The chosen action scores 0, and the others -1. A real argument goes to the nearest point of its grid."""
        space, scores = self.task.action_space, np.empty(self.task.action_count + 1)

        def write_q(answer: Any, state: State, generator: np.random.Generator, output: int) -> int:
            if space.numbering is None:
                chances = chances_of(answer, state)
                actions = list(chances)
                action = generator.choice(actions, p=list(chances.values())) if actions[1:] else actions[0]
            elif (action := space.nearest_index(self._record(answer, state, generator), state)) < 0:
                return UNKNOWN
            scores[:-1], scores[action], scores[-1] = -1.0, 0.0, np.inf
            ctypes.memmove(output, scores.ctypes.data, scores.nbytes)
            return 0

        return self._callback(write_q)

    def actor(self) -> Closure | None:
        """For a task whose actions are not plain."""

        def act(answer: Any, state: State, generator: np.random.Generator, output: int) -> int:
            record = self._record(answer, state, generator)
            ctypes.memmove(output, record.ctypes.data, record.nbytes)
            return 0

        return None if self.task.model.has_plain_actions else self._callback(act)

    def _record(self, answer: Any, state: State, generator: np.random.Generator) -> np.ndarray:
        actions, chances = zip(*_options(answer, state), strict=True)
        chosen = generator.choice(len(actions), p=np.divide(chances, sum(chances))) if actions[1:] else 0
        return self.task.action_space.legal_record(state, actions[chosen])

    def _callback(self, write: Callable[[Any, State, np.random.Generator, int], int]) -> Callback:
        task, generator = self.task, np.random.default_rng(self._seed)

        def guarded(state_at: int, steps_left: int, output: int) -> int:
            if self._failure:
                return UNKNOWN
            try:
                state = State(task, task.layout.lasting(ctypes.string_at(state_at, 8 * task.layout.size)))
                return write(self.answer(state, steps_left), state, generator, output)
            except BaseException as failure:
                self._failure = failure
                return UNKNOWN

        return Callback(guarded)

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
    found = dict[int, float]()
    for action, chance in _options(answer, state):
        number = state.task.action_space.legal_index(state, action)
        found[number] = found.get(number, 0.0) + chance
    whole = sum(found.values())
    return {number: chance / whole for number, chance in found.items()}


def _options(answer: Any, state: State) -> list[tuple[Any, float]]:
    pairs = list(answer.items()) if isinstance(answer, Mapping) else [(answer, 1.0)]
    chances = [chance for _, chance in pairs]
    if not all(isinstance(chance, Real) and not chance < 0 for chance in chances) or not abs(sum(chances) - 1) <= 1e-9:
        raise OomdpError(f"the policy's probabilities {shown(answer)} do not sum to 1\n  {state.task.notes(state)[0]}")
    return [(action, chance) for action, chance in pairs if chance]
