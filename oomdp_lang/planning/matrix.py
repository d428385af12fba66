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
        entries = (gathered(part, self.entry_starts, choices) for part in (self.targets, self.probabilities))
        return Matrix(starts_of(counts), entry_starts, next(entries), next(entries), self.rewards[choices])

    def chain(self, policy: np.ndarray) -> "Matrix":
        """The matrix with only the policy's choice in each state."""
        return self.of_choices(policy[policy != NO_CHOICE], policy != NO_CHOICE)


def starts_of(counts: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=starts[1:])
    return starts


def per_choice(matrix: Matrix, combine: np.ufunc, per_entry: np.ndarray) -> np.ndarray:
    return combine.reduceat(per_entry, matrix.entry_starts[:-1]) if len(per_entry) else per_entry


def gathered(array: np.ndarray, starts: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Some parts of an array, one after another."""
    result = np.empty((starts[parts + 1] - starts[parts]).sum(), array.dtype)
    _gather(array, starts, parts.astype(np.int32, copy=False), result)
    return result


def reorder(array: np.ndarray, starts: np.ndarray, parts: np.ndarray, scratch: np.ndarray) -> None:
    """Puts all parts of an array in a new order. It moves four bytes of each item at a time, to need less memory."""
    for lane in array.view(np.int32).reshape(len(array), array.itemsize // 4).T:
        _gather(lane, starts, parts, scratch)
        lane[:] = scratch[: len(lane)]


@kernel
def _gather(array: np.ndarray, starts: np.ndarray, parts: np.ndarray, result: np.ndarray) -> None:
    copied = np.uint64(0)
    for part in parts:
        for position in range(np.uint64(starts[part]), np.uint64(starts[part + 1])):
            result[copied] = array[position]
            copied += np.uint64(1)


@kernel
def renumber(targets: np.ndarray, numbers: np.ndarray) -> None:
    for entry in range(len(targets)):
        targets[entry] = numbers[np.uint32(targets[entry])]
