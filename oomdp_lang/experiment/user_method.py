"""Runs a user's own method: a function of a trial."""

import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.arguments import shown
from oomdp_lang.errors import BudgetSpent, OomdpError, counted
from oomdp_lang.experiment.jobs import Job
from oomdp_lang.experiment.user_code import Function, failure
from oomdp_lang.gym.recording import Recorder, RecordingEnvironment
from oomdp_lang.runtime.compiled import DEFAULT_SEEDS, seed_sequence
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.adapting import adapted, bound
from oomdp_lang.values.policy import Policy, TaskPolicy

_GLOBAL_GENERATORS = RLock()
"""Experiments in several threads take turns with them."""


class _Parameters(dict[str, Any]):
    """A dict that notes which names were read. Whatever goes over all of it reads all."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        super().__init__(values)
        self.read: set[str] = set()

    def __getitem__(self, name: str) -> Any:
        self.read.add(name)
        return super().__getitem__(name)

    def get(self, name: str, default: Any = None) -> Any:
        self.read.add(name)
        return super().get(name, default)


def _reading_all(name: str) -> Callable[..., Any]:
    def method(self: _Parameters, *arguments: Any) -> Any:
        self.read.update(dict.keys(self))
        return getattr(dict, name)(self, *arguments)

    return method


for _name in ("__iter__", "__eq__", "__repr__", "keys", "values", "items", "pop", "setdefault"):
    setattr(_Parameters, _name, _reading_all(_name))


class MethodTrial:
    """What a user's method is given."""

    def __init__(self, job: Job, recorder: Recorder, sources: Sequence[TaskPolicy], seed: int) -> None:
        self._recorder = recorder
        self.task = recorder.task
        self.env = self.gym()
        """It records each episode, and raises `BudgetSpent` after the last."""
        self.sources = tuple(sources)
        """The policies that the other methods get in this trial. Each has its `task`."""
        self.episodes, self.steps = job.episodes or None, job.steps or None
        """The budget. One of the two is None."""
        self.seed = seed
        self.parameters: dict[str, Any] = _Parameters(job.parameters)
        self.policy: Policy | None = None
        """A method may set it. It is scored at each checkpoint, and at the end unless the method returns another."""

    def gym(self, observation: str = "vector", illegal: str = "replace") -> RecordingEnvironment:
        """An environment with other settings, on the same budget and record."""
        return RecordingEnvironment(self._recorder, observation, illegal)

    def __repr__(self) -> str:
        return f"MethodTrial({self.task}, {counted(len(self.sources), 'source')}, seed {self.seed})"


class UserRun(NamedTuple):
    """What a run of a user's method gives."""

    log: list[tuple[float, float, int, bool]]
    policy: Policy | None
    scores: list[Any]
    """At the last checkpoints, since it has had a policy."""
    parameters: dict[str, Any]
    """Those that it read."""
    steps_played_for_it: dict[str, int]


def run_user_method(
    function: Function,
    job: Job,
    task: Task,
    sources: Sequence[TaskPolicy],
    seed: np.random.SeedSequence,
    checkpoints: Sequence[int],
    score: Callable[[Policy], Any],
    progress: Callable[[int], None],
    where: str,
) -> UserRun:
    """The whole budget is spent, if need be by the method's policy. `where` names the run in errors."""
    scores: list[Any] = []

    def at_checkpoint() -> None:
        if trial.policy is None:
            scores.clear()
            return
        with _seeded(seed_sequence(seed, 3)):  # So that scoring leaves the run's random numbers alone.
            scores.append(score(trial.policy))

    recorder = Recorder(task, job.episodes, job.steps, seed_sequence(seed, 0), checkpoints, at_checkpoint, progress)
    trial = MethodTrial(job, recorder, sources, int(seed_sequence(seed, 1).generate_state(1)[0] >> 1))
    parameters: Any = trial.parameters
    with _seeded(seed_sequence(seed, 2)):
        with _explained(f"{where} failed", recorder), suppress(BudgetSpent):
            # An object's state must not pass from run to run. A plain function is its own copy.
            returned = deepcopy(function)(trial)
            trial.policy = trial.policy if returned is None else returned
        if trial.policy is not None and not callable(trial.policy):
            raise OomdpError(f"{where} must return a function of a state, or None, but gave {shown(trial.policy)}")
        if trial.policy is None and not recorder.is_spent:
            raise OomdpError(
                f"{where} ended after {recorder.spent:,} of {counted(job.budget, job.unit)} in `trial.env`; "
                "play them all, or return a policy to play the rest"
            )
        own_steps = recorder.steps
        with _explained(f"the policy of {where} failed", recorder):
            if trial.policy is not None and not recorder.is_spent:
                policy = adapted(bound(trial.policy, task, seed_sequence(seed, 4)), task)
                recorder.play_rest(lambda state, left: policy(state, steps_left=left))
            at_checkpoint()
    scores += scores[-1:] * sum(recorder.spent <= stop < job.budget for stop in checkpoints)
    progress(job.budget)
    read = {name: value for name, value in job.parameters.items() if name in parameters.read}
    played = {"random": recorder.abandoned_steps, "policy": recorder.steps - own_steps}
    return UserRun(recorder.log, trial.policy, scores, read, {by: steps for by, steps in played.items() if steps})


@contextmanager
def _explained(what: str, recorder: Recorder) -> Iterator[None]:
    """A fault of the domain is told as in any other run, whatever the method made of it."""
    try:
        yield
    except (Exception, SystemExit) as error:
        if not recorder.fault:
            raise failure(what, error) from error
    if recorder.fault:
        raise recorder.fault


@contextmanager
def _seeded(seed: np.random.SeedSequence) -> Iterator[None]:
    """Seeds `random`, `numpy.random` and our own calls that are given no seed, and then puts them back."""
    with _GLOBAL_GENERATORS:
        states, words = (random.getstate(), np.random.get_state()), seed.generate_state(2).tolist()
        random.seed(words[0])
        np.random.seed(words[1])
        token = DEFAULT_SEEDS.set(np.random.default_rng(seed))
        try:
            yield
        finally:
            DEFAULT_SEEDS.reset(token)
            random.setstate(states[0])
            np.random.set_state(states[1])
