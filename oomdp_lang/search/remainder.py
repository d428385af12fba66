"""Solves the rest of an episode exactly, where few states or few steps are left: backward induction (Bellman, 1957).

    V_k(s) = max_a  r(s, a) + γ Σ p(s' | s, a) V_k−1(s')

It goes over the states, up to renaming, that the steps left can reach. It gives up when those are too many.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native import abi
from oomdp_lang.native.index import Index, clear, enter, new_index
from oomdp_lang.native.intrinsics import as_word, call, mix
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.runtime.outcomes import Lister, list_outcomes, new_lister
from oomdp_lang.search.budget import Budget, Pace, Timer, is_late
from oomdp_lang.search.simulation import Model, Simulator, copy, hash_of, pay

_STATES, _KEY_WORDS, _ENTRIES = 2**16, 2**18, 2**18
_SHARE = 0.2
"""Of a decision's budget."""
_OUTCOMES_A_TRIAL, _BACKUPS_AN_OUTCOME = 24, 30
"""What takes about as long as what, for a budget of simulations."""
_SETTLED, _TIED = 1e-13, 1e-10

_STATE = np.dtype([("depth", "i4"), ("first", "i4")])
_CHOICE = np.dtype([("action", "i4"), ("first", "i4"), ("reward", "f8")])
_ENTRY = np.dtype([("target", "i8"), ("probability", "f8")])


class _Graph(NamedTuple):
    """The states in breadth-first order, with their choices and those choices' entries. Ends have no entry."""

    lister: Lister
    step: int
    unpack: int
    state: np.ndarray
    found: Index
    states: np.ndarray
    choices: np.ndarray
    entries: np.ndarray
    values: np.ndarray
    q: np.ndarray
    """By choice of the first state: its value, and the sum of that over the sweeps."""


class Remainder:
    """Exact work for one thread, on a task whose outcomes can be listed."""

    def __init__(self, model: Model, simulator: Simulator, budget: Budget) -> None:
        task, self._depth, self._simulator, self._budget = model.task, model.depth, simulator, budget
        lister, words = new_lister(task.tape, task.keys), task.keys.plan.words
        count = max(2 * len(lister.paths), min(_STATES, _KEY_WORDS // words))
        functions = task.tape.address("step"), task.keys.compiled.address("unpack")
        tables = np.zeros(count + 1, _STATE), np.zeros(_ENTRIES, _CHOICE), np.zeros(_ENTRIES, _ENTRY)
        values = np.zeros((2, count)), np.zeros((2, task.action_count))
        self._graph = _Graph(lister, *functions, task.declared_words.copy(), new_index(words, count), *tables, *values)
        self._timers = Timer(budget.seconds), Timer(budget.seconds)

    def decide(self, state: np.ndarray, steps_left: int, started: float) -> tuple[int, dict[int, float]] | None:
        """An optimal action and the value of each legal one, unless that takes more than its share of the budget."""
        graph, steps, (listing, sweeping) = self._graph, min(steps_left, self._depth), self._timers
        listing.deadline, sweeping.deadline = (self._budget.deadline(started, share) for share in (_SHARE, 2 * _SHARE))
        work = int(_SHARE * _OUTCOMES_A_TRIAL * self._budget.simulations) or 2**50
        if not _expand(graph, self._simulator, state, steps, listing.pace, work):
            return None
        if not _induce(graph, self._simulator, steps, sweeping.pace, _BACKUPS_AN_OUTCOME * work):
            return None
        actions = graph.choices["action"][: graph.states["first"][1]]
        q, sums = graph.q[:, : len(actions)]
        # Of equals it takes the one that is good with fewer steps too, or it might put off the goal for ever.
        best = np.where(q >= q.max() - _TIED * abs(q.max()), sums, -np.inf).argmax()
        return int(actions[best]), dict(zip(actions.tolist(), q.tolist(), strict=True))

    def distinct(self, state: np.ndarray, actions: np.ndarray, wanted: int) -> np.ndarray:
        """The first so many of these actions that differ in their outcomes, up to renaming."""
        return actions[: _keep_distinct(self._graph, state, actions, np.zeros(wanted, np.int64))]


@kernel
def _keep_distinct(graph: _Graph, state: np.ndarray, actions: np.ndarray, codes: np.ndarray) -> int:
    lister, kept = graph.lister, 0
    for action in actions:
        count = list_outcomes(lister, graph.step, state, action, False)
        code, is_new = action * (count <= 0), True
        for number in range(max(0, count)):
            outcome = lister.outcomes[number]
            reached = hash_of(lister.keys[number]) if outcome.status >= 0 else action
            code += mix(mix(reached + as_word(outcome.probability)) + as_word(outcome.reward))
        for earlier in codes[:kept]:
            is_new &= earlier != code
        if is_new:
            actions[kept], codes[kept], kept = action, code, kept + 1
        if kept == len(codes):
            break
    return kept


@kernel
def _expand(graph: _Graph, simulator: Simulator, root: np.ndarray, steps: int, pace: Pace, work: int) -> bool:
    """False at a fault too, which is for a trial to raise."""
    lister, index, state, row, choice = graph.lister, graph.found, graph.state, 0, 0
    clear(index)
    copy(state, root)
    call(lister.keyer.function, lister.keyer.context, state, 0, lister.keyer.key)
    enter(index, lister.keyer.key)
    while row < index.size[0]:
        if row:
            call(graph.unpack, 0, index.keys[row], 0, state)
        graph.states[row].first, depth = choice, graph.states[row].depth + 1
        if call(simulator.legal, simulator.plain_context, state, 0, simulator.mask) <= 0:
            return False
        for action in range(len(simulator.mask)):
            if simulator.mask[action]:
                count = list_outcomes(lister, graph.step, state, action, False)
                work, used = work - count, max(choice + 1, graph.choices[choice].first + count)
                if count <= 0 or used >= len(graph.entries) or index.size[0] + count > len(index.keys):
                    return False
                if work < 0 or is_late(pace) or not _add(graph, simulator, choice, count, depth, steps):
                    return False
                graph.choices[choice].action, choice = action, choice + 1
        row += 1
    graph.states[row].first = choice
    return True


@helper
def _add(graph: _Graph, simulator: Simulator, choice: int, count: int, depth: int, steps: int) -> bool:
    entry, reward = np.int64(graph.choices[choice].first), 0.0
    for number in range(count):
        outcome, known = graph.lister.outcomes[number], graph.found.size[0]
        if outcome.status < 0:
            return False
        reward += outcome.probability * pay(simulator.payoff, outcome.reward, outcome.status, depth == steps)
        if outcome.status == abi.RUNNING and depth < steps:
            target = enter(graph.found, graph.lister.keys[number])
            if target == known:
                graph.states[target].depth = depth
            graph.entries[entry].target, graph.entries[entry].probability = target, outcome.probability
            entry += 1
    graph.choices[choice].reward, graph.choices[choice + 1].first = reward, entry
    return True


@kernel
def _induce(graph: _Graph, simulator: Simulator, steps: int, pace: Pace, work: int) -> bool:
    """With k steps left, only the states that the other steps can reach count. It stops once the values settle."""
    states, choices, payoff = graph.states, graph.choices, simulator.payoff
    for row in range(graph.found.size[0]):
        graph.values[0, row] = payoff.at_failure
    for choice in range(states[1].first):
        graph.q[1, choice] = 0.0
    for left in range(1, steps + 1):
        earlier, values, has_changed = graph.values[1 - left % 2], graph.values[left % 2], False
        for row in range(graph.found.size[0]):
            if states[row].depth + left > steps:
                break
            best = -np.inf
            for choice in range(states[row].first, states[row + 1].first):
                total = 0.0
                for entry in graph.entries[choices[choice].first : choices[choice + 1].first]:
                    total, work = total + entry.probability * earlier[entry.target], work - 1
                q = choices[choice].reward + payoff.discount * total
                best = max(best, q)
                if not row:
                    graph.q[0, choice], graph.q[1, choice] = q, graph.q[1, choice] + q
            values[row], has_changed = best, has_changed or abs(best - earlier[row]) > _SETTLED * abs(best)
            if work < 0 or is_late(pace):
                return False
        if not has_changed:
            break
    return True
