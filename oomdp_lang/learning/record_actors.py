"""Lets the episode loop follow a policy that writes its actions as records, so that nothing is numbered."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import call, random_below
from oomdp_lang.native.kernel import Closure, method
from oomdp_lang.runtime.compiled import address
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task

_UNCOMPILED = 1


class RecordActor(NamedTuple):
    """A state's handle, and its action, is the address of the record."""

    act: int
    act_context: int
    record: np.ndarray
    address: int
    generator: np.ndarray
    steps_left: np.ndarray
    draw_action: int
    """0 until the policy first leaves a choice to chance."""
    search_context: np.ndarray
    effort: int
    trouble: np.ndarray
    """What keeps `state` from having an action: a fault of the search, or that it is not compiled yet."""
    state: np.ndarray

    @method
    def has_room(self) -> bool:
        return self.trouble[0] == 0

    @method
    def ground(self, action: int) -> int:
        return action

    @method
    def q_value(self, handle: int, choice: int) -> float:
        return 0.0

    @method
    def observe(self, state: np.ndarray) -> int:
        self.record[0] = random_below(self.generator, 2**62)
        if call(self.act, self.act_context, state, self.steps_left[0], self.record) != 0:
            self.search_context[abi.RANDOM] = random_below(self.generator, 2**62)
            self.trouble[0] = _UNCOMPILED
            if self.draw_action:
                self.trouble[0] = call(self.draw_action, self.search_context, state, self.effort, self.record)
            for position in range(len(state) if self.trouble[0] else 0):
                self.state[position] = state[position]
        return self.address


class Records:
    """It holds an actor, and compiles the search for random actions only if that is needed."""

    def __init__(self, task: Task, act: Closure, record: np.ndarray, generator: np.ndarray, horizon: int) -> None:
        self._task, self._act = task, act
        search = 0, np.zeros(abi.HEADER_WORDS, np.int64), task.action_space.effort
        buffers = np.zeros(1, np.int64), np.zeros(task.layout.size, np.int64)
        self.native = RecordActor(
            act.function, act.context, record, address(record), generator, np.array([horizon]), *search, *buffers
        )

    def grow(self) -> None:
        """Draws the action that is pending, or raises the fault that the draw met."""
        task, actor = self._task, self.native
        if not actor.trouble[0]:
            return
        search, state = task.action_search, State(task, actor.state.tobytes())
        if actor.trouble[0] < 0:
            raise search.fault(int(actor.trouble[0]), actor.search_context, task.notes(state))
        seed, actor.trouble[0] = int(actor.search_context[abi.RANDOM]), 0
        search.run("draw_action", state.words, actor.effort, actor.record, lambda: task.notes(state), seed)
        self.native = actor._replace(draw_action=search.address("draw_action"), search_context=search.new_context())
