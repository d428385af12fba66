"""Episodes under a fixed policy."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step, drive, new_simulation
from oomdp_lang.learning.record_actors import RecordActor, Records
from oomdp_lang.native.intrinsics import call, random_below
from oomdp_lang.native.kernel import Closure, method
from oomdp_lang.runtime.compiled import seed_sequence, seed_word
from oomdp_lang.values.greedy import keep_best
from oomdp_lang.values.policy import TaskPolicy


class _Actor(NamedTuple):
    """It keeps no values, so all that the episode loop needs to know of a state is the action to take there."""

    q_function: int
    q_context: int
    legal: int
    context: np.ndarray
    scores: np.ndarray
    mask: np.ndarray
    generator: np.ndarray
    steps_left: np.ndarray
    choices: int
    """The address of the policy's short cut, or 0."""
    chooser: np.ndarray
    listed: np.ndarray
    marks_illegal: bool

    @method
    def has_room(self) -> bool:
        return True

    @method
    def ground(self, action: int) -> int:
        return action

    @method
    def q_value(self, handle: int, choice: int) -> float:
        return 0.0

    @method
    def observe(self, state: np.ndarray) -> int:
        count = call(self.choices, self.chooser, state, 0, self.listed) if self.choices else 0
        if count > 0:
            return self.listed[random_below(self.generator, count)]
        is_known = call(self.q_function, self.q_context, state, self.steps_left[0], self.scores) == 0
        needs_mask = not (is_known and self.marks_illegal)
        result = call(self.legal, self.context, state, 0, self.mask) if needs_mask else 0
        if result < 0:
            return result - 1
        best, greedy, ties = -np.inf, 0, 0
        for action in range(len(self.mask)):
            if self.mask[action] if needs_mask else self.scores[action] > -np.inf:
                score = self.scores[action] if is_known else 0.0
                best, greedy, ties = keep_best(best, greedy, ties, score, action, self.generator)
        return greedy


class _Follower(NamedTuple):
    horizon: int

    @method
    def begin(self, actor: _Actor | RecordActor, action: int, episode: int) -> int:
        actor.steps_left[0] -= 1
        return action

    @method
    def advance(self, actor: _Actor | RecordActor, step: Step) -> int:
        actor.steps_left[0] = self.horizon if step.is_last else actor.steps_left[0] - 1
        return step.next_handle


class _Fixed(NamedTuple):
    native: _Actor

    def grow(self) -> None:
        """An actor always has room."""


def play(
    policy: TaskPolicy,
    episodes: int,
    horizon: int | None,
    seed: int | None,
    progress: Callable[[int], None] = lambda _: None,
    steps: int = 0,
    q_function: Closure | None = None,
) -> np.ndarray:
    """The log of so many episodes of the policy's task, or of as many as a budget of `steps` allows.

    A caller that has the policy's entry point at hand may give it.
    """
    task, act = policy.task, policy.actor()
    horizon = horizon or policy.horizon or task.horizon
    simulation = new_simulation(task, episodes, seed_word(seed_sequence(seed, 0)), steps, act is not None)
    simulation, generator = simulation._replace(horizon=horizon), np.array([seed_word(seed_sequence(seed, 1))])

    def between_slices(done: int) -> None:
        policy.raise_failure()
        progress(done)

    if act:
        records = Records(task, act, simulation.record, generator, horizon)
        log = drive(task, simulation, _Follower(horizon), records, between_slices)
        records.grow()
        return log
    q_function, chooser = q_function or policy.q_function(), policy.chooser()
    actor = _Actor(
        q_function.function,
        q_function.context,
        task.simulator.address("legal"),
        simulation.context,
        np.zeros(task.action_count + 1),
        np.zeros(task.action_count, np.bool_),
        generator,
        np.array([horizon]),
        chooser.address("choices") if chooser else 0,
        chooser.new_context() if chooser else np.zeros(0, np.int64),
        np.zeros(task.action_count if chooser else 0, np.int64),
        policy.marks_illegal,
    )
    return drive(task, simulation, _Follower(horizon), _Fixed(actor), between_slices)
