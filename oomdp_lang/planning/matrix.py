"""An MDP in flat arrays: states have choices, and choices have entries, each a target and a probability."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.kernel import kernel

NO_CHOICE = -1


class Matrix(NamedTuple):
    """A state without choices is terminal."""

    choice_starts: np.ndarray
    entry_starts: np.ndarray
    targets: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray
    """The mean reward of each choice. Minus infinity rules a choice out."""

    @property
    def state_count(self) -> int:
        return len(self.choice_starts) - 1

    def owners(self) -> np.ndarray:
        """The state of each choice."""
        return np.repeat(np.arange(self.state_count, dtype=np.int32), np.diff(self.choice_starts))

    def is_terminal(self) -> np.ndarray:
        return self.choice_starts[1:] == self.choice_starts[:-1]

    def leads_into(self, states: np.ndarray) -> np.ndarray:
        """Which choices may lead to one of the marked states."""
        return per_choice(self, np.logical_or, states[self.targets])

    def of_choices(self, choices: np.ndarray, counts: np.ndarray) -> "Matrix":
        """The matrix whose states have these choices, so many each."""
        entry_starts = starts_of(self.entry_starts[choices + 1] - self.entry_starts[choices])
        entries = np.empty(entry_starts[-1], np.int32), np.empty(entry_starts[-1])
        result = Matrix(starts_of(counts), entry_starts, *entries, self.rewards[choices])
        _copy_entries(self, choices.astype(np.int32, copy=False), result)
        return result

    def chain(self, policy: np.ndarray) -> "Matrix":
        """The matrix with only the policy's choice in each state."""
        return self.of_choices(policy[policy != NO_CHOICE], policy != NO_CHOICE)


def starts_of(counts: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=starts[1:])
    return starts


def per_choice(matrix: Matrix, combine: np.ufunc, per_entry: np.ndarray) -> np.ndarray:
    return combine.reduceat(per_entry, matrix.entry_starts[:-1]) if len(per_entry) else per_entry


@kernel
def _copy_entries(matrix: Matrix, choices: np.ndarray, result: Matrix) -> None:
    copied = 0
    for choice in choices:
        for entry in range(matrix.entry_starts[choice], matrix.entry_starts[choice + 1]):
            result.targets[copied], result.probabilities[copied] = matrix.targets[entry], matrix.probabilities[entry]
            copied += 1
