"""An MDP in flat arrays: states have choices, and choices have entries, each a target and a probability."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.native.coded import Coded, parts_of, recoded
from oomdp_lang.native.declarations import compiled_as
from oomdp_lang.native.kernel import helper, kernel, scalar_kernel
from oomdp_lang.native.threads import in_parts
from oomdp_lang.planning.ragged import gathered, picked_starts, places_of, starts_of

NO_CHOICE = -1
ROUNDOFF = float(np.finfo(np.float64).eps)
"""More than the relative error of one operation on doubles."""
CANCELLED = 1e-14
"""A mean reward below this share of its terms is 0. At discount 1 it matters whether a cycle earns exactly nothing."""
LARGE = 2**18
MANY_STATES = 2**15
"""From so many entries on, or so many states, it pays to compile kernels that save memory and passes."""


class SparseMdp(NamedTuple):
    """A state without choices is terminal. Where they are many, the arrays of doubles may be `Coded`.

    Only backward induction takes an MDP with chance nodes. They are the targets after the states, and have their
    entries after those of the choices. Each leads only to states and to earlier nodes.
    """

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

    @property
    def node_count(self) -> int:
        return len(self.entry_starts) - 1 - len(self.rewards)

    @property
    def is_large(self) -> bool:
        return len(self.targets) >= LARGE or self.state_count >= MANY_STATES

    def owners(self) -> np.ndarray:
        """The state of each choice."""
        return self.by_choice(np.arange(self.state_count, dtype=np.int32))

    def owners_of(self, choices: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.choice_starts, choices.astype(np.int32, copy=False), "right") - 1

    def by_choice(self, by_state: np.ndarray) -> np.ndarray:
        """For each choice, the item of its state."""
        return np.repeat(by_state, np.diff(self.choice_starts))

    def is_terminal(self) -> np.ndarray:
        return self.choice_starts[1:] == self.choice_starts[:-1]

    def leads_into(self, states: np.ndarray) -> np.ndarray:
        """Which choices may lead to one of the marked states."""
        return per_choice(self, np.logical_or, states[self.targets])

    def of_choices(self, choices: np.ndarray, counts: np.ndarray) -> "SparseMdp":
        """The MDP whose states have these choices, so many each."""
        choices = choices.astype(np.int32, copy=False)
        entry_starts = picked_starts(self.entry_starts, choices)
        targets, probabilities = (
            gathered(part, self.entry_starts, choices, entry_starts) for part in (self.targets, self.probabilities)
        )
        rewards, errors = (
            recoded(part, lambda items: items[choices]) if len(part) else part
            for part in (self.rewards, self.reward_errors)
        )
        return SparseMdp(starts_of(counts), entry_starts, targets, probabilities, rewards, errors, self.rounding)

    def only(self, is_kept: np.ndarray) -> "SparseMdp":
        """The MDP with only the marked choices."""
        if is_kept.all():
            return self
        counts = np.empty(self.state_count, np.int32)
        in_parts(partial(_count_marked, self.choice_starts, is_kept, counts), self.state_count)
        return self.of_choices(places_of(is_kept), counts)

    def paying(self, reward: float) -> "SparseMdp":
        """The MDP in which every choice has this reward."""
        count = len(self.rewards)
        rewards: Any = (
            Coded(np.zeros(count, np.uint8), np.full(1, reward)) if count >= LARGE else np.full(count, reward)
        )
        return self._replace(rewards=rewards, reward_errors=np.zeros(0))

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
        return len(self.rewards) <= self.state_count and bool(np.diff(self.choice_starts).max(initial=0) <= 1)

    def first_choices(self) -> np.ndarray:
        return np.where(self.is_terminal(), NO_CHOICE, self.choice_starts[:-1]).astype(np.int32, copy=False)

    def chain(self, policy: np.ndarray) -> "SparseMdp":
        """The MDP with only the policy's choice in each state."""
        acts = policy != NO_CHOICE
        return self if acts.sum() == len(self.rewards) else self.of_choices(policy[acts], acts)

    def as_argument(self) -> tuple[Any, ...]:
        doubles: Any = map(parts_of, (self.probabilities, self.rewards, self.reward_errors))
        return SparseMdp._make((self.choice_starts, self.entry_starts, self.targets, *doubles, self.rounding))


def _unsigned_at(indexes: np.ndarray, position: int) -> np.int64:
    """Neither index can count from the end, which saves a kernel two tests."""
    return np.int64(np.uint32(indexes[np.uint64(position)]))


@compiled_as(_unsigned_at)
def _index_at(indexes: np.ndarray, position: int) -> int:
    return indexes[position]


@helper
def choices_of(mdp: SparseMdp, state: int) -> range:
    return range(_index_at(mdp.choice_starts, state), _index_at(mdp.choice_starts, state + 1))


@helper
def entries_of(mdp: SparseMdp, choice: int) -> range:
    return range(_index_at(mdp.entry_starts, choice), _index_at(mdp.entry_starts, choice + 1))


@helper
def target_of(mdp: SparseMdp, entry: int) -> int:
    return _index_at(mdp.targets, entry)


@scalar_kernel
def _count_marked(starts: np.ndarray, marks: np.ndarray, counts: np.ndarray, first: int, end: int) -> None:
    for state in range(np.uint32(first), np.uint32(end)):
        count = 0
        for choice in range(np.uint32(starts[state]), np.uint32(starts[state + np.uint32(1)])):
            count += marks[choice]
        counts[state] = count


def marks_of(mdp: SparseMdp, policy: np.ndarray) -> np.ndarray:
    """Which choices a policy takes."""
    is_chosen = np.zeros(len(mdp.rewards) + 1, np.bool_)
    is_chosen.put(policy, True)  # NO_CHOICE marks the spare one at the end.
    return is_chosen[:-1]


def carried_back(policy: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """A policy of an MDP whose choices came from these choices of another, as a policy of that one."""
    carried, acts = policy.copy(), policy != NO_CHOICE
    carried[acts] = origins[policy[acts]]
    return carried


def per_choice(mdp: SparseMdp, combine: np.ufunc, per_entry: np.ndarray) -> np.ndarray:
    return combine.reduceat(per_entry, mdp.entry_starts[:-1]) if len(per_entry) else per_entry


def renumber(mdp: SparseMdp, numbers: np.ndarray) -> None:
    """Gives the targets new numbers, in place."""
    in_parts(partial(_renumber, mdp, numbers), mdp.state_count)


@kernel
def _renumber(mdp: SparseMdp, numbers: np.ndarray, first: int, end: int) -> None:
    targets = mdp.targets[mdp.entry_starts[mdp.choice_starts[first]] : mdp.entry_starts[mdp.choice_starts[end]]]
    for entry in range(len(targets)):
        targets[entry] = numbers[np.uint32(targets[entry])]
