"""The breadth-first search of a task's states, which lists every choice and its outcomes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oomdp_lang import limits
from oomdp_lang.native import abi
from oomdp_lang.native.index import Index, enter, index_of
from oomdp_lang.native.intrinsics import call
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.native.slices import budgets
from oomdp_lang.planning.sparse_mdp import CANCELLED, ROUNDOFF, SparseMdp
from oomdp_lang.runtime.outcomes import Lister, larger_lister, list_outcomes, new_lister
from oomdp_lang.runtime.task import AT_THE_START, Task

START = -1
"""Stands for a state's row while the start states are listed."""

_GO_ON, _FAULT, _NEEDS_PATHS, _NEEDS_STATES, _NEEDS_CHOICES, _NEEDS_ENTRIES = range(6)
_CURSOR = np.dtype(
    [(name, "i8") for name in ("row", "action", "choices", "entries", "wanted", "steps_left", "layer_end")]
    + [(name, "f8") for name in ("rounding", "start_rounding")]
)


class _Arrays(NamedTuple):
    """Choice 0 is the start, which belongs to no state."""

    states: Index
    status: np.ndarray
    last_entry: np.ndarray
    """For each state, the latest entry that leads to it."""
    mdp: SparseMdp
    actions: np.ndarray


class _Functions(NamedTuple):
    reset: int
    step: int
    legal: int
    unpack: int
    context: np.ndarray
    state: np.ndarray
    mask: np.ndarray
    fault_rows: np.ndarray
    """The first row at which each site of `step`, and then of `legal`, faults; else one less than START."""
    step_sites: int


class Expansion:
    def __init__(self, task: Task, horizon: int | None) -> None:
        """With a horizon, a state that takes all its steps to reach gets no choices."""
        self._task, self._cursor = task, np.zeros(1, _CURSOR)
        self._cursor["row"], self._cursor["steps_left"] = START, -1 if horizon is None else horizon + 1
        tape, simulator, plan = task.tape, task.simulator, task.keys.plan
        self._lister = new_lister(tape, task.keys)
        self._functions = _Functions(
            tape.address("reset"),
            tape.address("step"),
            simulator.address("legal"),
            task.keys.compiled.address("unpack"),
            simulator.new_context(),
            task.declared_words.copy(),
            np.zeros(task.action_count, np.bool_),
            np.full(len(tape.sites) + len(simulator.sites), START - 1),
            len(tape.sites),
        )
        choice_starts, entry_starts = np.zeros(1025, np.int32), np.zeros(1025, np.int32)
        self._arrays = _Arrays(
            index_of(np.zeros((0, plan.words), np.int64), 1024, plan.bits),
            np.empty(1024, np.int8),
            np.empty(1024, np.int32),
            SparseMdp(choice_starts, entry_starts, np.empty(1024, np.int32), np.empty(1024), *np.zeros((2, 1024))),
            np.empty(1024, np.int32),
        )

    @property
    def keys(self) -> np.ndarray:
        return self._arrays.states.keys[: self._arrays.states.size[0]]

    @property
    def fault_rows(self) -> list[int]:
        return sorted({int(row) for row in self._functions.fault_rows if row >= START})

    @property
    def start_rounding(self) -> float:
        """The relative error of the start's probabilities."""
        return float(self._cursor[0]["start_rounding"])

    def run(self, max_states: int, stops_at_fault: bool, progress: Callable[[int], None]) -> bool:
        """Whether it ended within the limits."""
        cursor = self._cursor[0]
        for budget in budgets():
            result = _expand(self._arrays, self._functions, self._lister, self._cursor, budget)
            progress(len(self.keys))
            if len(self.keys) > max_states or not self._make_room(result):
                return False
            if cursor["row"] == len(self.keys) or (result == _FAULT and stops_at_fault):
                break
        return True

    def results(self) -> tuple[np.ndarray, SparseMdp, np.ndarray, np.ndarray, np.ndarray]:
        """Hands over the keys, the MDP, each choice's ground action, each status, and the start distribution."""
        arrays, cursor, count = self._arrays, self._cursor[0], len(self.keys)
        mdp, choices, entries = arrays.mdp, cursor["choices"], cursor["entries"]
        first = mdp.entry_starts[1] if choices else 0
        start = np.bincount(mdp.targets[:first], mdp.probabilities[:first], count)
        choice_starts, entry_starts = mdp.choice_starts[: count + 1], mdp.entry_starts[1 : max(2, choices + 1)]
        choice_starts[0], choice_starts[max(0, cursor["row"]) + 1 :] = 1, max(1, choices)
        choice_starts -= 1
        entry_starts -= first
        mdp = SparseMdp(
            choice_starts,
            entry_starts,
            mdp.targets[first:entries],
            mdp.probabilities[first:entries],
            mdp.rewards[1:choices],
            mdp.reward_errors[1:choices] if mdp.reward_errors[1:choices].any() else np.zeros(0),
            float(cursor["rounding"]),
        )
        keys = self.keys
        del self._arrays
        return keys, mdp, arrays.actions[1:choices], arrays.status[:count].copy(), start / (start.sum() or 1.0)

    def _make_room(self, result: int) -> bool:
        arrays, cursor, task = self._arrays, self._cursor[0], self._task
        mdp, size = arrays.mdp, 2 * int(cursor["wanted"])
        if result > _NEEDS_STATES:
            # Pages that are never written cost nothing, but the allocator keeps those of outgrown arrays.
            size = max(size, min(2 * size, limits.TABLE_BYTES // 8))
        if result == _NEEDS_PATHS:
            self._lister = larger_lister(self._lister, task.tape, task.keys, self._notes)
        elif (
            result >= _NEEDS_STATES
            and size * (8 * task.keys.plan.words if result == _NEEDS_STATES else 8) > limits.TABLE_BYTES
        ):
            return False
        elif result == _NEEDS_STATES:
            arrays = arrays._replace(states=index_of(self.keys, size, task.keys.plan.bits))
            arrays = arrays._replace(status=_grown(arrays.status, size), last_entry=_grown(arrays.last_entry, size))
            mdp = mdp._replace(choice_starts=_grown(mdp.choice_starts, size + 1))
        elif result == _NEEDS_CHOICES:
            arrays = arrays._replace(actions=_grown(arrays.actions, size))
            errors = mdp.reward_errors
            mdp = mdp._replace(
                entry_starts=_grown(mdp.entry_starts, size + 1),
                rewards=_grown(mdp.rewards, size),
                reward_errors=_grown(errors if errors.any() else errors[:0], size),
            )
        elif result == _NEEDS_ENTRIES:
            mdp = mdp._replace(targets=_grown(mdp.targets, size), probabilities=_grown(mdp.probabilities, size))
        self._arrays = arrays._replace(mdp=mdp)
        return True

    def _notes(self) -> list[str]:
        row, action = self._cursor[0]["row"], int(self._cursor[0]["action"])
        return [AT_THE_START] if row == START else self._task.notes(self._task.state_of_key(self.keys[row]), action)


def _grown(array: np.ndarray, size: int) -> np.ndarray:
    larger = np.zeros(size, array.dtype)
    larger[: len(array)] = array
    return larger


@kernel
def _expand(arrays: _Arrays, functions: _Functions, lister: Lister, cursors: np.ndarray, budget: int) -> int:
    """Lists about so many choices."""
    cursor = cursors[0]
    while cursor.row < arrays.states.size[0]:
        action_count, result = 1, _GO_ON
        if cursor.row == cursor.layer_end:
            cursor.layer_end, cursor.steps_left = arrays.states.size[0], cursor.steps_left - 1
        if cursor.row != START:
            acts = arrays.status[cursor.row] == abi.RUNNING and cursor.steps_left != 0
            action_count = len(functions.mask) * acts
            call(functions.unpack, 0, arrays.states.keys[cursor.row], 0, functions.state)
            if acts:
                legal = call(functions.legal, functions.context, functions.state, 0, functions.mask)
                if legal < 0:
                    action_count, result = 0, _note_fault(functions, functions.step_sites + ~legal, cursor.row)
        while cursor.action < action_count:
            if cursor.row == START or functions.mask[cursor.action]:
                if budget <= 0 or result != _GO_ON:
                    return result
                result, budget = _add_choice(arrays, functions, lister, cursor), budget - 1
                if result > _FAULT:
                    return result
            cursor.action += 1
        cursor.row, cursor.action = cursor.row + 1, 0
        arrays.mdp.choice_starts[cursor.row] = cursor.choices
        if result != _GO_ON:
            return result
    return _GO_ON


@helper
def _note_fault(functions: _Functions, site: int, row: int) -> int:
    if functions.fault_rows[site] >= START:
        return _GO_ON
    functions.fault_rows[site] = row
    return _FAULT


@helper
def _add_choice(arrays: _Arrays, functions: _Functions, lister: Lister, cursor: np.record) -> int:
    mdp, first, result = arrays.mdp, cursor.entries, _GO_ON
    function = functions.reset if cursor.row == START else functions.step
    count = list_outcomes(lister, function, functions.state, cursor.action, False)
    if count == abi.NEEDS_ROOM:
        return _NEEDS_PATHS
    for need, wanted, room in (
        (_NEEDS_STATES, arrays.states.size[0] + count, len(arrays.status)),
        (_NEEDS_CHOICES, cursor.choices + 1, len(arrays.actions)),
        (_NEEDS_ENTRIES, first + count, len(mdp.targets)),
    ):
        if wanted > room:
            cursor.wanted = wanted
            return need
    if count == 0:
        result = _note_fault(functions, lister.context[abi.DRAW_SITE], cursor.row)
    end, reward, magnitude, is_mean = first, 0.0, 0.0, False
    for number in range(count):
        outcome, known = lister.outcomes[number], arrays.states.size[0]
        if outcome.status < 0:
            result = max(result, _note_fault(functions, ~outcome.status, cursor.row))
            continue
        target = enter(arrays.states, lister.keys[number])
        if target == known:
            arrays.status[target] = outcome.status
        if target == known or arrays.last_entry[target] < first:
            arrays.last_entry[target], mdp.targets[end], mdp.probabilities[end] = end, target, 0.0
            end += 1
        mdp.probabilities[arrays.last_entry[target]] += outcome.probability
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
        mdp.probabilities[first] = 1.0
    mdp.rewards[cursor.choices] = lister.outcomes[0].reward
    if is_mean:
        kept = reward if abs(reward) > CANCELLED * magnitude else 0.0
        mdp.rewards[cursor.choices] = kept
        mdp.reward_errors[cursor.choices] = rounding * magnitude + abs(reward - kept)
    arrays.actions[cursor.choices] = cursor.action
    cursor.choices, cursor.entries = cursor.choices + 1, end
    mdp.entry_starts[cursor.choices] = end
    return result
