"""How the exact state graphs of two tasks differ. Each method gives its evidence, or None for no difference."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from oomdp_lang.errors import counted
from oomdp_lang.native import abi
from oomdp_lang.native.index import MISSING
from oomdp_lang.runtime.state import State
from oomdp_lang.spectral.alignment import Alignment
from oomdp_lang.spectral.samples import Samples
from oomdp_lang.task_mapping.enumeration import MappingEnumeration
from oomdp_lang.values.renaming import NO_ACTION, action_map, image_of

_ROUNDING = 1e-9
_LONGEST_STATE = 120


class Differences:
    """The second task has at least the first one's objects. All is told in the first one's numbers of states."""

    def __init__(self, first: Samples, second: Samples) -> None:
        self.first, self.second = first, second
        self._object_map = next(MappingEnumeration(first.task.model, second.task.model).each())
        self.alignment = Alignment(first, second, self._object_map)
        self._rows = self.alignment.rows
        self._shared = np.flatnonzero(self._rows != MISSING)
        is_running = (second.status[self._shared] == abi.RUNNING) & (
            first.status[self._rows[self._shared]] == abi.RUNNING
        )
        self._running = self._shared[is_running]

    @property
    def is_one_to_one(self) -> bool:
        """Whether no two of the second task's states are one of the first's: further objects, if any, never vary."""
        return len(np.unique(self.alignment.values, axis=0)) == len(self.second)

    @property
    def shares_states(self) -> bool:
        """Whether the graphs have any running state in common."""
        return bool(len(self._running))

    @cached_property
    def resizing(self) -> str | None:
        """A goal that cuts a walk short narrows a range too, so the types or a way out must bear it out."""
        alignment, words = self.alignment, self.alignment.resized
        if not len(words) or not (alignment.is_redeclared[words].any() or self._leads_out_of_range()):
            return None
        ranges = (
            f"{alignment.words.names[w]} spans {{}}..{{}} and {{}}..{{}}".format(
                *alignment.source_range[:, w], *alignment.target_range[:, w]
            )
            for w in words[:3]
        )
        return f"{len(self.first):,} and {len(self.second):,} states; {', '.join(ranges)}"

    @property
    def is_reshaped(self) -> bool:
        """Whether the ranges change without all growing or all shrinking."""
        growth = (np.diff(self.alignment.target_range, axis=0) - np.diff(self.alignment.source_range, axis=0))[0]
        growth = growth[self.alignment.resized]
        return len(self.first) == len(self.second) or growth.min() < 0 < growth.max()

    def ends(self) -> str | None:
        """Where episodes end otherwise."""
        if self.resizing and self._ends_scale_along():
            return None
        return self._evidence("the episode ends otherwise in", self._ending_otherwise, "state", shown_state)

    def prices(self) -> str | None:
        """Where the same move earns another reward."""
        ours, theirs = self._pairs
        is_ending = self._outcomes[1] @ self._marked(self._ending_otherwise) > 0
        gap = np.abs(self.first.taken.rewards[ours] - self.second.taken.rewards[theirs])
        repriced = theirs[(gap > _ROUNDING * np.abs(self.first.taken.rewards[ours])) & ~self._differs & ~is_ending]
        return self._evidence("the reward differs for", repriced, "choice", shown_choice)

    def dynamics(self) -> str | None:
        """Changes of probability away from changed links."""
        theirs = self._pairs[1]
        is_apart = ~np.isin(self.second.taken.owners[theirs], self._rewired_states)
        changed = theirs[self._differs & is_apart & ~self._leaves_shared]
        return self._evidence("the odds differ for", changed, "choice", shown_choice)

    def topology(self) -> str | None:
        """Where a state has other neighbours."""
        return self._evidence("the neighbours differ in", self._rewired_states, "state", shown_state)

    def _evidence(self, claim: str, cases: np.ndarray, noun: str, show: Callable[[Samples, int], str]) -> str | None:
        return f"{claim} {counted(len(cases), noun)}, such as {show(self.second, cases[0])}" if len(cases) else None

    def legality(self) -> str | None:
        """Where an action is legal on one side only."""
        ours, theirs = self._actions
        differs = self.first.legal[self._rows[self._running]][:, ours] != self.second.legal[self._running][:, theirs]
        rows, columns = np.nonzero(differs)
        if not len(rows):
            return None
        action = self.second.task.action_space.at(int(theirs[columns[0]]))
        return f"`{action}` is legal in one task only, at {shown_state(self.second, self._running[rows[0]])}"

    @cached_property
    def _ending_otherwise(self) -> np.ndarray:
        return self._shared[self.second.status[self._shared] != self.first.status[self._rows[self._shared]]]

    @cached_property
    def _actions(self) -> tuple[np.ndarray, np.ndarray]:
        """The ground actions that both have."""
        actions, object_map = (
            action_map(self.first.task.model, self.second.task.model),
            np.array(self._object_map, np.int64),
        )
        images = np.array([image_of(actions, n, object_map) for n in range(self.first.task.action_count)], np.int64)
        return np.flatnonzero(images != NO_ACTION), images[images != NO_ACTION]

    @cached_property
    def _pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The choices that both have."""
        ours, theirs = (_choice_numbers(samples) for samples in (self.first, self.second))
        ours, theirs = ours[self._rows[self._running]][:, self._actions[0]], theirs[self._running][:, self._actions[1]]
        is_common = (ours != MISSING) & (theirs != MISSING)
        return ours[is_common], theirs[is_common]

    @cached_property
    def _outcomes(self) -> tuple[csr_array, csr_array]:
        """Of those choices, over the first task's states and then those that only the second has."""
        count, width = len(self.second), len(self.first) + len(self.second)
        moved = csr_array((np.ones(count), (np.arange(count), self._columns)), (count, width))
        ours = self.first.taken.successors[self._pairs[0]]
        ours.resize((ours.shape[0], width))
        return ours, self.second.taken.successors[self._pairs[1]] @ moved

    @cached_property
    def _columns(self) -> np.ndarray:
        return np.where(self._rows != MISSING, self._rows, len(self.first) + np.arange(len(self.second)))

    def _marked(self, states: np.ndarray) -> np.ndarray:
        """Marks some of the second task's states among the columns of the outcomes."""
        return np.bincount(self._columns[states], minlength=len(self.first) + len(self.second)).astype(np.float64)

    @cached_property
    def _differs(self) -> np.ndarray:
        return abs(self._outcomes[0] - self._outcomes[1]).sum(axis=1) > _ROUNDING

    @cached_property
    def _leaves_shared(self) -> np.ndarray:
        """Between ranges of two sizes, the choices that cross the border of the smaller say nothing."""
        is_unshared = (self._marked(self._shared) == 0) * float(bool(self.resizing))
        return (self._outcomes[0] + self._outcomes[1]) @ is_unshared > 0

    @cached_property
    def _rewired_states(self) -> np.ndarray:
        """Those with a link that is some action's likeliest outcome in one task, and impossible in the other."""
        kept, owners = np.flatnonzero(~self._leaves_shared), self.second.taken.owners[self._pairs[1]]
        width, links, likely = len(self.first) + len(self.second), [], []
        for outcomes in self._outcomes:
            steps = outcomes[kept].tocoo()
            starts, tops = owners[kept[steps.row]].astype(np.int64), np.zeros(len(kept))
            np.maximum.at(tops, steps.row, steps.data)
            links.append(starts * width + steps.col)
            likely.append(links[-1][(steps.data >= tops[steps.row] - _ROUNDING) & (steps.col != self._columns[starts])])
        return np.unique(np.append(np.setdiff1d(likely[0], links[1]), np.setdiff1d(likely[1], links[0])) // width)

    def _leads_out_of_range(self) -> bool:
        alignment = self.alignment
        sides = (self.first.states, alignment.target_range), (alignment.values, alignment.source_range)
        outside = [((v < low) | (v > high))[:, alignment.resized].any(axis=1) for v, (low, high) in sides]
        tasks = zip((self.first, self.second), (self._rows[self._running], self._running), outside, strict=True)
        return any((s.taken.successors @ out)[np.isin(s.taken.owners, rows)].any() for s, rows, out in tasks)

    def _ends_scale_along(self) -> bool:
        """Whether the goal lies in the same part of either range."""
        words = self.alignment.resized
        ours = self.first.states[self.first.status == abi.GOAL][:, words]
        theirs = self.alignment.places()[self.second.status == abi.GOAL]
        return bool(len(ours) and len(theirs) and (np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) <= 1).all())


def shown_state(samples: Samples, row: int) -> str:
    """A row's state, cut to fit a message."""
    text = str(State(samples.task, samples.states[row].tobytes()))
    return text if len(text) <= _LONGEST_STATE else text[:_LONGEST_STATE] + "..."


def shown_choice(samples: Samples, choice: int) -> str:
    """A choice's action and state, for a message."""
    action = samples.task.action_space.at(int(samples.taken.actions[choice]))
    return f"`{action}` at {shown_state(samples, samples.taken.owners[choice])}"


def _choice_numbers(samples: Samples) -> np.ndarray:
    numbers = np.full(samples.legal.shape, MISSING, np.int32)
    numbers[samples.taken.owners, samples.taken.actions] = np.arange(len(samples.taken.owners))
    return numbers
