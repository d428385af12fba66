"""A policy leads from a state to a legal action. A native entry point, action values and storage are optional."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from threading import local
from typing import Any, Protocol, runtime_checkable

import numpy as np

from oomdp_lang.arguments import as_path, flag, whole
from oomdp_lang.errors import OomdpError
from oomdp_lang.native.kernel import Closure
from oomdp_lang.runtime.actions import Action, ActionLike
from oomdp_lang.runtime.compiled import Compiled, address, seed_sequence
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task

UNKNOWN = 1


def tie_width(value: Any) -> Any:
    """Values that lie this near differ only by rounding."""
    return 1e-12 * np.minimum(abs(value), np.finfo(np.float64).max) + np.finfo(np.float64).tiny


class Values(ABC):
    """Action values that no longer change."""

    kind: str
    frequencies: np.ndarray
    """By row: a state or a feature."""
    horizon: int | None = None
    """The steps that the values are for, if the best action goes by how many are left."""
    changes = np.ones(1, np.int64)
    """The numbers of steps left at which a best action changes."""

    @abstractmethod
    def q_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        """These rows, with a column for every ground action. That can take far more memory than the values do."""

    @abstractmethod
    def q_function(self, task: Task, looks_nearby: bool = False) -> Closure:
        """`write_q(context, state, steps_left, q_values)` writes each ground action's value, then the update frequency.

        It gives 0, or UNKNOWN for a state of which it knows nothing. One that looks nearby answers for a state
        like it instead. 0 steps left stands for the whole horizon.
        """

    def raise_failure(self) -> None:
        """As for a policy, if the entry point asks any."""
        return


@dataclass(frozen=True)
class Experience:
    """What the last episodes behind a policy were like."""

    episode_length: float
    frequency_mean: float = 0.0
    frequency_deviation: float = 0.0


@runtime_checkable
class Policy(Protocol):
    """Any function from a state to a legal action, its name or its number, or to a dict of their probabilities."""

    def __call__(self, state: State, /) -> ActionLike | Mapping[Any, float]:
        """What to do in a state that is not terminal."""


class TaskPolicy(ABC):
    """A policy for one task, with a native entry point. It takes a legal action of the highest score."""

    kind: str
    has_values = False
    horizon: int | None = None
    """The horizon that it was solved for, if it goes by the steps left."""
    changes = np.ones(1, np.int64)
    """The numbers of steps left at which a best action changes."""
    marks_illegal = False
    """Whether illegal actions score minus infinity, so that a caller need not work out which are legal."""

    def __init__(self, task: Task, experience: Experience | None = None) -> None:
        self.task, self.experience = task, experience or Experience(task.horizon)
        self.name = task.label
        """What reports call it."""
        self._own = local()

    @abstractmethod
    def q_function(self, looks_nearby: bool = False) -> Closure:
        """The native entry point, as `Values.q_function` describes it. Without action values, the best score 0."""

    def for_task(self, task: Task) -> TaskPolicy | None:
        """The policy for a task of any size, if it needs no mapping for that."""
        return self if task == self.task else None

    @property
    def learned(self) -> TaskPolicy:
        """The policy without any sources that it keeps. That is what serves as a source in turn."""
        return self

    def for_exact_work(self) -> TaskPolicy:
        """The policy for a task in which it treats equal states alike."""
        return self

    def chooser(self) -> Compiled | None:
        """Code whose `choices` lists the best legal actions without q_values all, as in `codegen/policies.py`."""
        return None

    def actor(self) -> Closure | None:
        """`act(context, state, steps_left, record)` writes a legal action, so that episodes need no numbers.

        It gives 0, or UNKNOWN to leave the choice to chance. On entry, the record's first word is a seed for ties.
        """
        return None

    def raise_failure(self) -> None:
        """Native code cannot raise. An entry point that fails gives UNKNOWN, and leaves the error for this call."""
        return

    def __call__(
        self, state: State, seed: int | np.random.Generator | None = None, *, steps_left: int | None = None
    ) -> Action:
        """The action to take. Ties break at random. With a horizon, all of it counts as left unless it is told."""
        best = self._best(state, 0 if steps_left is None else whole(steps_left, "steps_left", 1), False)
        if not len(best):
            raise OomdpError(f"the state is terminal, so there is no action to take\n  {state.task.notes(state)[0]}")
        if len(best) > 1:
            generator = seed if isinstance(seed, np.random.Generator) else np.random.default_rng(seed_sequence(seed))
            best = best[generator.integers(len(best)) :]
        return self._for_state(state).task.action_space.at(int(best[0]), state)

    def action(self, state: State, seed: int | np.random.Generator | None = None) -> Action:
        """The same as calling the policy."""
        return self(state, seed)

    def best_actions(self, state: State) -> list[Action]:
        """The legal actions whose scores are the highest, up to rounding."""
        space = self._for_state(state).task.action_space
        return [space.at(index, state) for index in self._best(state, 0, True).tolist()]

    def q(self, state: State) -> dict[Action, float]:
        """The value of each legal action; empty where the policy has none."""
        return {}

    def value(self, state: State) -> float | None:
        """The highest value of a legal action; None where the policy has none."""
        return 0.0 if self._for_state(state).task.is_terminal(state) else max(self.q(state).values(), default=None)

    def scores(self, state: State) -> np.ndarray | None:
        """By ground action, what the choice goes by; None where the policy knows nothing."""
        q_values = self._for_state(state)._q_values(state)
        return None if q_values is None else q_values[:-1]

    def frequency(self, state: State) -> float:
        """The state's episodic update frequency: over its actions and options, the episodes that updated each."""
        q_values = self._for_state(state)._q_values(state)
        return 0.0 if q_values is None else float(q_values[-1])

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Writes the policy with the text of its domain, so that `load_policy` needs nothing else."""
        from oomdp_lang.values.storage import save_policy

        save_policy(self, as_path(path), flag(overwrite, "overwrite"))

    def _for_state(self, state: State) -> TaskPolicy:
        return (isinstance(state, State) and state.task is not self.task and self.for_task(state.task)) or self

    def _best(self, state: State, steps_left: int, allows_rounding: bool) -> np.ndarray:
        own = self._for_state(state)
        legal = own.task.action_space.legal_indexes(own.task.own(state))
        q_values = own._q_values(state, steps_left) if len(legal) else None
        if q_values is None:
            return legal
        highest = q_values[legal].max()
        return legal[q_values[legal] >= highest - allows_rounding * tie_width(highest)]

    def _q_values(self, state: State, steps_left: int = 0) -> np.ndarray | None:
        if not hasattr(self._own, "q_function"):
            self._own.q_function = self.q_function()
        q_values, words = np.empty(self.task.action_count + 1), self.task.own(state).array
        is_unknown = self._own.q_function(address(words), steps_left, address(q_values))
        self.raise_failure()
        return None if is_unknown else q_values

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_own"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _own=local())

    def __repr__(self) -> str:
        return f"Policy({self.task}, {self.kind})"


class GreedyPolicy(TaskPolicy):
    """Its scores are action values, learned or solved. In a state that it never saw, all actions tie."""

    has_values = True

    def __init__(self, task: Task, values: Values, experience: Experience) -> None:
        super().__init__(task, experience)
        self.values, self.kind, self.horizon, self.changes = values, values.kind, values.horizon, values.changes

    def q_function(self, looks_nearby: bool = False) -> Closure:
        """That of its values."""
        return self.values.q_function(self.task, looks_nearby)

    def q(self, state: State) -> dict[Action, float]:
        """The value of each legal action; empty where the policy knows nothing."""
        q_values, space = self._q_values(state), self.task.action_space
        if q_values is None:
            return {}
        return {space.at(index, state): float(q_values[index]) for index in space.legal_indexes(state).tolist()}


class TransferPolicy(GreedyPolicy):
    """It keeps its sources, and asks them where it has learned too little. Its action values are the learned ones."""

    def __init__(self, learned: GreedyPolicy, acting: Values) -> None:
        """`acting` gives the scores that it acts on."""
        super().__init__(learned.task, learned.values, learned.experience)
        self._learned, self.acting = learned, acting

    @property
    def learned(self) -> GreedyPolicy:
        """Its values alone, under its own name."""
        self._learned.name = self.name
        return self._learned

    def q_function(self, looks_nearby: bool = False) -> Closure:
        """That of its values and sources together."""
        return self.acting.q_function(self.task, looks_nearby)

    def raise_failure(self) -> None:
        """That of any source."""
        self.acting.raise_failure()

    def q(self, state: State) -> dict[Action, float]:
        """The learned value of each legal action; empty in a state that it never saw."""
        return self._learned.q(state)

    def frequency(self, state: State) -> float:
        """That of the learned values."""
        return self._learned.frequency(state)
