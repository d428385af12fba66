"""Lists the choices of a run of states into a block, which numbers their targets for itself.

A block stays in the processor's cache, and needs nothing of the search but the states' keys. So several threads can
each fill one, and the search looks a target up once for each block, not once for each entry.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native import abi
from oomdp_lang.native.index import Index, enter, new_index, prefetch_slot
from oomdp_lang.native.intrinsics import call
from oomdp_lang.native.kernel import helper
from oomdp_lang.planning.sparse_mdp import CANCELLED, ROUNDOFF
from oomdp_lang.runtime.outcomes import Lister, list_outcomes
from oomdp_lang.runtime.task import Task

START = -1
"""Stands for a state's row while the start states are listed."""
NO_ROW = 2**62
GO_ON, FAULT, NEEDS_PATHS = range(3)

_ENTRIES, _WORDS = 2**12, 2**14
_CURSOR = np.dtype(
    [(name, "i8") for name in ("row", "action", "end", "choices", "entries", "result")]
    + [(name, "f8") for name in ("rounding", "start_rounding")]
)


class Functions(NamedTuple):
    reset: int
    step: int
    legal: int
    unpack: int
    context: np.ndarray
    state: np.ndarray
    mask: np.ndarray
    fault_rows: np.ndarray
    """The first row at which each site faults; else NO_ROW."""


class Block(NamedTuple):
    cursor: np.ndarray
    """One record: the next row and action, the row to end before, and how much of the block is in use."""
    full: int
    """With so many entries it takes no further choice."""
    found: Index
    status: np.ndarray
    last_entry: np.ndarray
    """For each target, the latest entry that leads to it."""
    rows: np.ndarray
    actions: np.ndarray
    entry_ends: np.ndarray
    rewards: np.ndarray
    reward_errors: np.ndarray
    targets: np.ndarray
    """By the block's numbers, or chance nodes as `~number`."""
    probabilities: np.ndarray


def new_functions(task: Task, optimises: bool) -> Functions:
    """With buffers for one caller at a time."""
    tape = task.tape
    return Functions(
        tape.address("reset", optimises),
        tape.address("step", optimises),
        tape.address("legal", optimises),
        task.keys.compiled.address("unpack", optimises),
        tape.new_context(),
        task.declared_words.copy(),
        np.zeros(task.action_count, np.bool_),
        np.full(len(tape.sites), NO_ROW),
    )


def new_block(lister: Lister, scale: int = 1, cursor: np.ndarray | None = None) -> Block:
    """An empty one, in which the outcomes of a last choice always fit."""
    paths, words = lister.keys.shape
    full = max(1, scale * min(_ENTRIES, _WORDS // words))
    room = full + paths
    return Block(
        np.zeros(1, _CURSOR) if cursor is None else cursor,
        full,
        new_index(words, room),
        np.empty(room, np.int8),
        np.empty(room, np.int32),
        np.empty(full, np.int32),
        np.empty(full, np.int32),
        np.empty(full, np.int32),
        np.empty(full),
        np.empty(full),
        np.empty(room, np.int32),
        np.empty(room),
    )


@helper
def fill(block: Block, functions: Functions, lister: Lister, keys: np.ndarray, status: np.ndarray, budget: int) -> None:
    """Lists up to so many choices. It stops early at a site's first fault, and says why in the cursor's result."""
    cursor = block.cursor[0]
    cursor.result, most = GO_ON, min(budget, block.full)
    while cursor.row < cursor.end and cursor.result == GO_ON:
        row, action, left = cursor.row, cursor.action, 1
        if row != START:
            left = 0
            if status[row] == abi.RUNNING:
                call(functions.unpack, 0, keys[row], 0, functions.state)
                left = call(functions.legal, functions.context, functions.state, 0, functions.mask)
                if left < 0:
                    _note_fault(functions, ~left, cursor)
                for earlier in range(action):
                    left -= functions.mask[earlier]
        while left > 0:
            if row == START or functions.mask[np.uint64(action)]:
                cursor.action = action
                if cursor.choices >= most or cursor.entries >= block.full or cursor.result != GO_ON:
                    return
                function = functions.reset if row == START else functions.step
                count = list_outcomes(lister, function, functions.state, action, False)
                if count == abi.NEEDS_ROOM:
                    cursor.result = NEEDS_PATHS
                    return
                _add_choice(block, functions, lister, count)
                left -= 1
            action += 1
        cursor.row, cursor.action = row + 1, 0


@helper
def _note_fault(functions: Functions, site: int, cursor: np.record) -> None:
    if functions.fault_rows[site] > cursor.row:
        functions.fault_rows[site], cursor.result = cursor.row, FAULT


@helper
def _add_choice(block: Block, functions: Functions, lister: Lister, count: int) -> None:
    cursor = block.cursor[0]
    first, choice = cursor.entries, np.uint64(cursor.choices)
    if count == 0:
        _note_fault(functions, lister.context[abi.DRAW_SITE], cursor)
    end, reward, magnitude, is_mean = first, 0.0, 0.0, False
    for number in range(np.uint64(count)):
        prefetch_slot(block.found, lister.keys[number])
    for number in range(np.uint64(count)):
        outcome, known = lister.outcomes[number], block.found.size[0]
        if outcome.status < 0:
            _note_fault(functions, ~outcome.status, cursor)
            continue
        entry = end
        if outcome.status == abi.FACTORED:
            block.targets[entry] = ~lister.keys[number, 0]
        else:
            target = np.uint32(enter(block.found, lister.keys[number]))
            if block.found.size[0] == known and block.last_entry[target] >= first:
                entry = np.int64(block.last_entry[target])
            block.status[target], block.last_entry[target], block.targets[np.uint64(entry)] = (
                outcome.status,
                entry,
                target,
            )
        if entry == end:
            block.probabilities[np.uint64(end)], end = outcome.probability, end + 1
        else:
            block.probabilities[np.uint64(entry)] += outcome.probability
        reward += outcome.probability * outcome.reward
        magnitude += outcome.probability * (abs(outcome.reward) + outcome.averaged)
        is_mean |= (outcome.reward != lister.outcomes[0].reward) | (outcome.averaged != 0)
    # Each path adds at most a few roundings to a probability.
    rounding = 2 * ROUNDOFF * (lister.outcomes[max(0, count - 1)].path + 4)
    if cursor.row == START:
        cursor.start_rounding = rounding * (end - first > 1)
    elif end - first > 1:
        cursor.rounding = max(cursor.rounding, rounding)
    if end - first == 1:
        block.probabilities[first] = 1.0
    block.rewards[choice], block.reward_errors[choice] = lister.outcomes[0].reward if count else 0.0, 0.0
    if is_mean:
        kept = reward if abs(reward) > CANCELLED * magnitude else 0.0
        block.rewards[choice], block.reward_errors[choice] = kept, rounding * magnitude + abs(reward - kept)
    block.rows[choice], block.actions[choice], block.entry_ends[choice] = cursor.row, cursor.action, end
    cursor.choices, cursor.entries = cursor.choices + 1, end
