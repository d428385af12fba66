"""An environment that records each episode against a budget, and counts as the native learners do."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.spaces import Discrete
from gymnasium.utils import seeding

from oomdp_lang import limits
from oomdp_lang.errors import BudgetSpent, OomdpError, counted
from oomdp_lang.gym.environment import Environment
from oomdp_lang.native import abi
from oomdp_lang.runtime.actions import ActionLike
from oomdp_lang.runtime.compiled import Fault, seed_sequence, seed_word
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task

_NEVER = -1
_EPISODES_A_STEP = 100
"""An episode that starts in a terminal state takes no step, so steps alone might never run out."""

Transition = tuple[Any, float, bool, bool, dict[str, Any]]


class Recorder:
    """The budget of one run, its log and the task's random numbers. All environments of the run share it.

    The budget is so many steps, unless that is 0. `at_checkpoint` is called when a method goes on from a checkpoint,
    so that it has learned from the step before.
    """

    def __init__(
        self,
        task: Task,
        episodes: int,
        steps: int,
        seed: np.random.SeedSequence,
        checkpoints: Sequence[int] = (),
        at_checkpoint: Callable[[], None] = lambda: None,
        progress: Callable[[int], None] = lambda spent: None,
    ) -> None:
        self.task, self.discount = task, task.discount
        self.log: list[tuple[float, float, int, bool]] = []
        """Each episode's return, discounted return and steps, and whether it reached the goal."""
        self.steps = 0
        self.abandoned_steps = 0
        """Those that random actions took, to finish episodes that were reset before their end."""
        self.most_steps = steps or _NEVER
        self._most_episodes = min(_EPISODES_A_STEP * steps, limits.EPISODES) if steps else episodes
        self._budget, self._unit = steps or episodes, "step" if steps else "episode"
        self._checkpoints = sorted((stop for stop in checkpoints if stop < self._budget), reverse=True)
        self._at_checkpoint, self._progress = at_checkpoint, progress
        self._word, self._random = seed_word(seed_sequence(seed, 0)), np.random.default_rng(seed_sequence(seed, 1))
        self.action_seed = int(self._random.integers(2**32))
        self.fault: Fault | None = None
        self.playing: RecordingEnvironment | None = None
        """The environment whose episode is running."""
        self.pause = _NEVER
        """The count of steps at the next checkpoint, under a budget in steps."""
        self.total, self.discounted, self.weight = 0.0, 0.0, 1.0
        self._first_step, self._starts_terminal = 0, False

    @property
    def spent(self) -> int:
        """In the unit of the budget."""
        return len(self.log) if self.most_steps == _NEVER else self.steps

    @property
    def is_spent(self) -> bool:
        """Whether the last episode has ended."""
        return self.steps == self.most_steps or len(self.log) == self._most_episodes

    def go_on(self) -> None:
        """Raises unless the run may take another step, and passes the checkpoints that are due."""
        if self.fault:
            raise self.fault
        if self.is_spent:
            raise BudgetSpent(f"the budget of {counted(self._budget, self._unit)} is spent")
        while self._checkpoints and self._checkpoints[-1] <= self.spent:
            self._at_checkpoint()
            self._checkpoints.pop()
        self.pause = self._checkpoints[-1] if self._checkpoints and self.most_steps != _NEVER else _NEVER
        self._progress(self.spent)

    def before_reset(self) -> int:
        """Gives the generator's state for the next start, which stays the same until a step is taken from it.

        An episode that was cut short would escape its costs, so random actions first take it to its end.
        """
        while self.playing and self.steps > self._first_step:
            self.playing.step(self._random_action(self.playing))
            self.abandoned_steps += 1
        self.playing = None
        self.go_on()
        return self._word

    def _random_action(self, environment: "RecordingEnvironment") -> ActionLike:
        if isinstance(environment.action_space, Discrete):
            return self._random.choice(np.flatnonzero(environment.action_masks()))
        return self.task.action_space.sample(environment.state, self._random)

    def begin_episode(self, environment: "RecordingEnvironment", is_terminal: bool) -> None:
        """After a reset."""
        self.playing, self._starts_terminal = environment, is_terminal

    def end_episode(self, reached_goal: bool, word: int) -> None:
        """After its last step. The word is the generator's state."""
        self.steps -= self._starts_terminal  # Gymnasium needs a step to say so, which the task never takes.
        self.log.append((self.total, self.discounted, self.steps - self._first_step, reached_goal))
        self.total, self.discounted, self.weight = 0.0, 0.0, 1.0
        self.playing, self._first_step, self._word = None, self.steps, word

    def play_rest(self, policy: Callable[[State, int], ActionLike]) -> None:
        """Spends what is left of the budget. The policy is given a state and the steps left in the episode."""
        spare, task = RecordingEnvironment(self), self.task
        while not self.is_spent:
            if not self.playing:
                spare.reset()
            environment = self.playing or spare
            state, left = environment.state, task.horizon - (self.steps - self._first_step)
            if self._starts_terminal:
                environment.step(environment.action_space.sample())
            elif task.model.has_plain_actions:
                environment.step(task.action_space.legal_index(state, policy(state, left)))
            else:
                environment.step(
                    task.action_space.from_record(task.action_space.legal_record(state, policy(state, left)))
                )


class RecordingEnvironment(Environment):
    """Every step counts. It is no wrapper, so `unwrapped` records too."""

    def __init__(self, recorder: Recorder, observation: str = "vector", illegal: str = "replace") -> None:
        super().__init__(recorder.task, observation, illegal)
        self._recorder = recorder
        self.action_space.seed(recorder.action_seed)
        self.np_random = seeding.np_random(recorder.action_seed + 1)[0]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """A seed reaches only `np_random`: if it reached the task, episodes or trials would be copies of each other."""
        if options:
            raise OomdpError("a trial's episodes start where the task starts them, so `reset` takes no options")
        arrays, word = self._batch.arrays, self._recorder.before_reset()
        if seed is not None:
            self.np_random = seeding.np_random(seed)[0]
        arrays["generators"][0], self._seeded_from = word, self.np_random
        start = super().reset()
        self._recorder.begin_episode(self, bool(arrays["status"][0] != abi.RUNNING))
        return start

    def step(self, action: Any) -> Transition:
        """The step that spends a budget in steps truncates its episode."""
        recorder = self._recorder
        if recorder.playing is not self or recorder.steps == recorder.pause:
            self._check_turn()
        try:
            result = Environment.step(self, action)
        except Fault as fault:
            recorder.fault, recorder.playing = fault, None  # It ends the run, even if the method catches it.
            raise
        observation, reward, terminated, truncated, info = result
        recorder.steps += 1
        recorder.total += reward
        recorder.discounted += recorder.weight * reward
        recorder.weight *= recorder.discount
        if terminated or truncated or recorder.steps == recorder.most_steps:
            recorder.end_episode(info["is_success"], int(self._batch.arrays["generators"][0]))
            return observation, reward, terminated, truncated or not terminated, info
        return result

    def observe(self, state: State) -> Any:
        """The observation of any state, for a policy that was learned on observations. It spends nothing."""
        return self._observer.reset(options={"state": self.task.own(state)})[0]

    @cached_property
    def _observer(self) -> Environment:
        return Environment(self.task, self._batch.settings.observation)

    def _check_turn(self) -> None:
        self._recorder.go_on()
        if not self._recorder.playing:
            raise ResetNeeded("no episode is running; call `reset` before `step`")
        if self._recorder.playing is not self:
            raise OomdpError("a trial plays one episode at a time, and another of its environments was reset since")

    def __getstate__(self) -> NoReturn:
        raise OomdpError(
            "a trial's environment cannot be copied or pickled, as the copy's steps would not be recorded; "
            "`trial.task.gym()` makes a simulator that does not count"
        )
