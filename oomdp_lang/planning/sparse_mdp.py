"""An MDP in flat arrays: states have choices, and choices have entries, each a target and a probability."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.kernel import kernel

NO_CHOICE = -1
ROUNDOFF = float(np.finfo(np.float64).eps)
"""More than the relative error of one operation on doubles."""
CANCELLED = 1e-14
"""A mean reward below this share of its terms is 0. At discount 1 it matters whether a cycle earns exactly nothing."""


class SparseMdp(NamedTuple):
    """A state without choices is terminal."""

    choice_starts: np.ndarray
    entry_starts: np.ndarray
    targets: np.ndarray
    probabilities: np.ndarray
    rewards: np.ndarray
    """The mean reward of each choice."""
    reward_errors: np.ndarray = np.zeros(0)
    """How far rounding may have moved each of those means. It is empty where all are exact."""
    rounding: float = 0.0
    """The relative error of the probabilities."""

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

    def of_choices(self, choices: np.ndarray, counts: np.ndarray) -> "SparseMdp":
        """The MDP whose states have these choices, so many each."""
        entry_starts = starts_of(self.entry_starts[choices + 1] - self.entry_starts[choices])
        entries = (gathered(part, self.entry_starts, choices) for part in (self.targets, self.probabilities))
        errors = self.reward_errors[choices] if len(self.reward_errors) else self.reward_errors
        return SparseMdp(
            starts_of(counts), entry_starts, next(entries), next(entries), self.rewards[choices], errors, self.rounding
        )

    def only(self, is_kept: np.ndarray) -> "SparseMdp":
        """The MDP with only the marked choices."""
        if is_kept.all():
            return self
        return self.of_choices(
            np.flatnonzero(is_kept).astype(np.int32), np.diff(starts_of(is_kept)[self.choice_starts])
        )

    def paying(self, reward: float) -> "SparseMdp":
        """The MDP in which every choice has this reward."""
        return self._replace(rewards=np.full(len(self.rewards), reward), reward_errors=np.zeros(0))

    def with_stops(self, states: np.ndarray) -> "tuple[SparseMdp, np.ndarray]":
        """The MDP in which some states may also step for nothing to a new, last state, which is terminal.

        With it comes the origin of each choice, which is NO_CHOICE for a stop.
        """
        stop, count = len(self.rewards), self.state_count
        longer = self._replace(
            entry_starts=np.append(self.entry_starts, self.entry_starts[-1] + 1).astype(np.int32),
            targets=np.append(self.targets, count).astype(np.int32),
            probabilities=np.append(self.probabilities, 1.0),
            rewards=np.append(self.rewards, 0.0),
            reward_errors=np.append(self.reward_errors, [0.0] * bool(len(self.reward_errors))),
        )
        origins = np.insert(np.arange(stop), self.choice_starts[states + 1], stop)
        counts = np.append(np.diff(self.choice_starts), 0) + np.bincount(states, minlength=count + 1)
        return longer.of_choices(origins, counts), np.where(origins == stop, NO_CHOICE, origins)

    @property
    def is_chain(self) -> bool:
        """Whether no state has two choices."""
        return bool(np.diff(self.choice_starts).max(initial=0) <= 1)

    def first_choices(self) -> np.ndarray:
        return np.where(self.is_terminal(), NO_CHOICE, self.choice_starts[:-1]).astype(np.int32)

    def chain(self, policy: np.ndarray) -> "SparseMdp":
        """The MDP with only the policy's choice in each state."""
        acts = policy != NO_CHOICE
        return self if acts.sum() == len(self.rewards) else self.of_choices(policy[acts], acts)


def carried_back(policy: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """A policy of an MDP whose choices came from these choices of another, as a policy of that one."""
    carried, acts = policy.copy(), policy != NO_CHOICE
    carried[acts] = origins[policy[acts]]
    return carried


def starts_of(counts: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=starts[1:])
    return starts


def per_choice(mdp: SparseMdp, combine: np.ufunc, per_entry: np.ndarray) -> np.ndarray:
    return combine.reduceat(per_entry, mdp.entry_starts[:-1]) if len(per_entry) else per_entry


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
