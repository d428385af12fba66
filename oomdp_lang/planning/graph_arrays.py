"""The arrays of a graph while the search grows it."""

from typing import NamedTuple

import numpy as np

from oomdp_lang import limits
from oomdp_lang.codegen.keys import KeyPlan
from oomdp_lang.native.index import AHEAD, Index, clear, enter, index_of, prefetch_key, prefetch_slot
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.planning.blocks import GO_ON, START, Block
from oomdp_lang.planning.column import Column, new_column, put
from oomdp_lang.values.tabular.rows import lengthened

_NEEDS_STATES, _NEEDS_CHOICES, _NEEDS_ENTRIES, _NEEDS_PLAIN_REWARDS, _NEEDS_PLAIN_PROBABILITIES = range(3, 8)
"""They follow the results of filling a block."""
_CURSOR = np.dtype([(name, "i8") for name in ("choices", "entries", "wanted", "has_errors")])


class Arrays(NamedTuple):
    """Entries up to the first of `entry_starts` are those of the start, which is no choice."""

    cursor: np.ndarray
    states: Index
    status: np.ndarray
    choice_counts: np.ndarray
    actions: np.ndarray
    entry_starts: np.ndarray
    rewards: Column
    reward_errors: np.ndarray
    targets: np.ndarray
    probabilities: Column

    @property
    def keys(self) -> np.ndarray:
        return self.states.keys[: self.states.size[0]]


def new_arrays(plan: KeyPlan, action_count: int) -> Arrays:
    return Arrays(
        np.zeros(1, _CURSOR),
        index_of(np.zeros((0, plan.words), np.int64), 1024, plan.bits),
        np.empty(1024, np.int8),
        np.zeros(1024, np.int32),
        np.empty(1024, np.uint16 if action_count <= 2**16 else np.int32),
        np.zeros(1025, np.int32),
        new_column(1024),
        np.zeros(1024),
        np.empty(1024, np.int32),
        new_column(1024),
    )


def with_room(arrays: Arrays, result: int, plan: KeyPlan) -> Arrays | None:
    """The arrays with what `join` needs, or None if that would pass the limit on memory."""
    choices, entries, wanted, has_errors = arrays.cursor[0].item()
    item_bytes = 8 * plan.words if result == _NEEDS_STATES else 8
    most = limits.TABLE_BYTES // item_bytes
    if wanted > most:
        return None
    # Pages that are never written cost nothing, so one leap spares most large graphs all further copies.
    growth = (2 if wanted < 2**20 else 1) if result == _NEEDS_STATES else 32 if 2**18 < wanted < 2**21 else 4
    size = min(most, 1 << (growth * wanted).bit_length())
    if result == _NEEDS_STATES:
        keys, is_direct = arrays.keys, not arrays.states.shift  # Keys that are their own slot numbers keep those.
        states = arrays.states._replace(keys=lengthened(keys, size)) if is_direct else index_of(keys, size, plan.bits)
        status, counts = lengthened(arrays.status, size), lengthened(arrays.choice_counts, size)
        return arrays._replace(states=states, status=status, choice_counts=counts)
    if result == _NEEDS_CHOICES:
        return arrays._replace(
            actions=lengthened(arrays.actions[:choices], size),
            entry_starts=lengthened(arrays.entry_starts[: choices + 1], size + 1),
            rewards=arrays.rewards.grown(choices, size),
            reward_errors=lengthened(arrays.reward_errors[: choices * has_errors], size),
        )
    if result == _NEEDS_ENTRIES:
        return arrays._replace(
            targets=lengthened(arrays.targets[:entries], size), probabilities=arrays.probabilities.grown(entries, size)
        )
    if result == _NEEDS_PLAIN_REWARDS:
        return arrays._replace(rewards=arrays.rewards.decoded(choices))
    return arrays._replace(probabilities=arrays.probabilities.decoded(entries))


@helper
def join(arrays: Arrays, block: Block) -> int:
    """Empties the block into the graph, or else says what that needs."""
    own, cursor, found = block.cursor[0], arrays.cursor[0], block.found.size[0]
    choices, entries, is_start = cursor.choices, cursor.entries, own.choices > 0 and block.rows[0] == START
    for need, wanted, room in (
        (_NEEDS_STATES, arrays.states.size[0] + found, len(arrays.status)),
        (_NEEDS_CHOICES, choices + own.choices, len(arrays.actions)),
        (_NEEDS_ENTRIES, entries + own.entries, len(arrays.targets)),
    ):
        if wanted > room:
            cursor.wanted = wanted
            return need
    cursor.wanted, count = 0, 0 if is_start else own.choices
    if not _append(arrays.rewards, choices, block.rewards[:count]):
        return _NEEDS_PLAIN_REWARDS
    if not _append(arrays.probabilities, entries, block.probabilities[: own.entries]):
        return _NEEDS_PLAIN_PROBABILITIES
    numbers = block.last_entry
    _number(arrays, block.found.keys, block.status[:found], numbers)
    for entry in range(np.uint64(own.entries)):
        target = block.targets[entry]
        arrays.targets[np.uint64(entries) + entry] = numbers[target] if target >= 0 else target
    for choice in range(np.uint64(count)):
        place = np.uint64(choices) + choice
        arrays.choice_counts[np.uint32(block.rows[choice])] += 1
        arrays.actions[place] = block.actions[choice]
        arrays.entry_starts[place + np.uint64(1)] = entries + block.entry_ends[choice]
        if block.reward_errors[choice]:
            arrays.reward_errors[place], cursor.has_errors = block.reward_errors[choice], 1
    if is_start:
        arrays.entry_starts[0] = own.entries
    cursor.choices, cursor.entries, own.choices, own.entries = choices + count, entries + own.entries, 0, 0
    clear(block.found)
    return GO_ON


@helper
def _append(column: Column, first: int, numbers: np.ndarray) -> bool:
    """False if the codes run out."""
    for position in range(np.uint64(len(numbers))):  # noqa: SIM110  Kernels have no generators.
        if not put(column, np.uint64(first) + position, numbers[position]):
            return False
    return True


@helper
def _number(arrays: Arrays, keys: np.ndarray, status: np.ndarray, numbers: np.ndarray) -> None:
    for target in range(len(status)):
        prefetch_slot(arrays.states, keys[min(target + 2 * AHEAD, len(status) - 1)])
        prefetch_key(arrays.states, keys[min(target + AHEAD, len(status) - 1)])
        known = arrays.states.size[0]
        numbers[target] = enter(arrays.states, keys[target])
        if numbers[target] == known:
            arrays.status[known] = status[target]


@kernel
def number_states(arrays: Arrays, keys: np.ndarray, status: np.ndarray, numbers: np.ndarray) -> int:
    """Finds the numbers of states, and adds those that are new; or else says what that needs."""
    arrays.cursor[0].wanted = arrays.states.size[0] + len(status)
    if arrays.cursor[0].wanted > len(arrays.status):
        return _NEEDS_STATES
    _number(arrays, keys, status, numbers)
    return GO_ON
