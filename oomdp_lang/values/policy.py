"""A policy: the greedy choice over learned or solved action values."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from threading import local
from typing import Any

import numpy as np

from oomdp_lang.arguments import as_path, flag, whole
from oomdp_lang.errors import OomdpError
from oomdp_lang.native.kernel import Closure
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.compiled import address, seed_sequence
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task

UNKNOWN = 1


def tie_width(value: Any) -> Any:
    """Values that lie this near differ only by rounding."""
    return 1e-12 * np.minimum(abs(value), np.finfo(np.float64).max) + np.finfo(np.float64).tiny


class Values(ABC):
    """Action values that no longer change."""

    kind: str
    q: np.ndarray
    frequencies: np.ndarray
    """Both have a row for each state or feature."""
    horizon: int | None = None
    """The steps that the values are for, if the best action goes by how many are left."""
    changes = np.ones(1, np.int64)
    """The numbers of steps left at which a best action changes."""

    @abstractmethod
    def rater(self, task: Task, looks_nearby: bool = False) -> Closure:
        """`rate(context, state, steps_left, rating)` writes each ground action's value, then the update frequency.

        It gives 0, or UNKNOWN for a state of which it knows nothing. One that looks nearby answers for a state
        like it instead. 0 steps left stands for the whole horizon.
        """


@dataclass(frozen=True)
class Experience:
    """What the last episodes behind a policy were like."""

    episode_length: float
    frequency_mean: float = 0.0
    frequency_deviation: float = 0.0


class Policy:
    """It takes a legal action of the highest value. Ties, as in a state that it never saw, break at random."""

    def __init__(self, task: Task, values: Values, experience: Experience) -> None:
        self.task, self.values, self.experience = task, values, experience
        self.name = task.label
        """What reports call it."""
        self._own = local()

    @property
    def horizon(self) -> int | None:
        """The horizon that it was solved for, if it goes by the steps left."""
        return self.values.horizon

    def __call__(
        self, state: State, seed: int | np.random.Generator | None = None, *, steps_left: int | None = None
    ) -> Action:
        """The action to take. A policy with a horizon takes all of that to be left, unless it is told."""
        left = 0 if steps_left is None else whole(steps_left, "steps_left", 1)
        rating, legal = self._rating(state, left), self.task.actions(state)
        values = [0.0 if rating is None else rating[action.index] for action in legal]
        highest = max(values, default=None)
        best = [action for action, value in zip(legal, values, strict=True) if value == highest]
        if not best:
            raise OomdpError(f"the state is terminal, so there is no action to take\n  {self.task.notes(state)[0]}")
        if len(best) == 1:
            return best[0]
        generator = seed if isinstance(seed, np.random.Generator) else np.random.default_rng(seed_sequence(seed))
        return best[generator.integers(len(best))]

    action = __call__

    def best_actions(self, state: State) -> list[Action]:
        """The legal actions whose values are the highest, up to rounding."""
        q = self.q(state)
        best = max(q.values(), default=0.0)
        least = best - tie_width(best)
        return [action for action in self.task.actions(state) if q.get(action, best) >= least]

    def q(self, state: State) -> dict[Action, float]:
        """The value of each legal action; empty where the policy knows nothing."""
        rating = self._rating(state)
        return {} if rating is None else {action: float(rating[action.index]) for action in self.task.actions(state)}

    def value(self, state: State) -> float | None:
        """The highest value of a legal action; None where the policy knows nothing."""
        return 0.0 if self.task.is_terminal(state) else max(self.q(state).values(), default=None)

    def frequency(self, state: State) -> float:
        """The state's episodic update frequency: over its actions and options, the episodes that updated each."""
        rating = self._rating(state)
        return 0.0 if rating is None else float(rating[-1])

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Writes the policy with the text of its domain, so that `load_policy` needs nothing else."""
        from oomdp_lang.values.storage import save_policy

        save_policy(self, as_path(path), flag(overwrite, "overwrite"))

    def _rating(self, state: State, steps_left: int = 0) -> np.ndarray | None:
        if not hasattr(self._own, "rater"):
            self._own.rater = self.values.rater(self.task)
        rating, words = np.empty(self.task.action_count + 1), self.task.own(state).array
        return None if self._own.rater(address(words), steps_left, address(rating)) else rating

    def __reduce__(self) -> tuple[Any, ...]:
        return Policy, (self.task, self.values, self.experience)

    def __repr__(self) -> str:
        return f"Policy({self.task}, {self.values.kind})"
