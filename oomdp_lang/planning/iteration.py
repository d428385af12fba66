"""Value iteration."""

from collections.abc import Callable

import numpy as np

from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.native.slices import budgets
from oomdp_lang.planning.matrix import NO_CHOICE, Matrix
from oomdp_lang.planning.structure import attract

TOLERANCE = 1e-12
"""Sweeps stop when no value changes by more than this share of the largest."""
_STRETCH, _WAKE_EVERY = 512, 8
_WILDEST_ESTIMATE = 1e100


def converge(
    matrix: Matrix, order: np.ndarray, values: np.ndarray, discount: float, progress: Callable[[str], None]
) -> None:
    """Makes the values of some states optimal. In their order, each has a way to an earlier one or to a known value.

    That order gives a first estimate. Later sweeps go by number, which suits the processor's caches.
    """
    values[order] = np.nan
    _estimate(matrix, order, values, discount)
    states = np.sort(order)
    changes = np.full(-(-len(states) // _STRETCH), np.inf)
    sweeps, scale, next_shortcut = 0, 1.0, 200 + matrix.state_count // 20
    for budget in budgets(100):
        last = min(sweeps + budget, next_shortcut)
        sweeps, scale = _sweeps(matrix, states, values, discount, changes, scale, sweeps, last)
        if not changes.any():
            return
        progress(f"{matrix.state_count:,} states, sweep {sweeps:,}, change {changes.max() / scale:.0e}")
        if sweeps >= next_shortcut:
            _evaluate_greedy_policy(matrix, values, discount)
            changes[:] = np.inf
            next_shortcut = sweeps + 10 + matrix.state_count // 100


def _evaluate_greedy_policy(matrix: Matrix, values: np.ndarray, discount: float) -> None:
    """A step of policy iteration, for the long episodes on which sweeps crawl."""
    from scipy.sparse import csr_array, eye_array
    from scipy.sparse.linalg import spsolve

    chain = matrix.chain(greedy(matrix, values, discount)[1])
    is_open = ~chain.is_terminal() & np.isfinite(values)
    if discount == 1 and not attract(chain, ~is_open, np.ones(len(chain.rewards), np.bool_)).reached().all():
        return
    steps = csr_array((chain.probabilities, chain.targets, chain.entry_starts), (len(chain.rewards), len(values)))
    rows = is_open[~chain.is_terminal()]
    system = eye_array(int(is_open.sum())) - discount * steps[rows][:, is_open]
    values[is_open] = spsolve(system.tocsc(), chain.rewards[rows])


def greedy(matrix: Matrix, values: np.ndarray, discount: float) -> tuple[np.ndarray, np.ndarray]:
    """One backup of every state: its new value, and the first choice that earns it."""
    backed_up, policy = np.empty_like(values), np.empty(len(values), np.int32)
    _back_up(matrix, values, discount, backed_up, policy)
    return backed_up, policy


def choice_values(matrix: Matrix, values: np.ndarray, discount: float) -> np.ndarray:
    each_alone = matrix._replace(choice_starts=np.arange(len(matrix.rewards) + 1, dtype=np.int32))
    backed_up, policy = np.empty(len(matrix.rewards)), np.empty(len(matrix.rewards), np.int32)
    _back_up(each_alone, values, discount, backed_up, policy)
    return backed_up


@kernel
def _back_up(matrix: Matrix, values: np.ndarray, discount: float, backed_up: np.ndarray, policy: np.ndarray) -> None:
    for state in range(len(backed_up)):
        best, chosen = 0.0, NO_CHOICE
        for choice in range(matrix.choice_starts[state], matrix.choice_starts[state + 1]):
            total = 0.0
            for entry in range(np.uint32(matrix.entry_starts[choice]), np.uint32(matrix.entry_starts[choice + 1])):
                total += matrix.probabilities[entry] * values[np.uint32(matrix.targets[entry])]
            value = matrix.rewards[choice] + discount * total
            if chosen == NO_CHOICE or value > best:
                best, chosen = value, choice
        backed_up[state], policy[state] = best, chosen


@helper
def _best_value(matrix: Matrix, values: np.ndarray, discount: float, state: np.uint64, has_gaps: bool) -> float:
    """A step that stays, or leads to a state without a value yet, counts as taken again until it leads elsewhere."""
    best = -np.inf
    for choice in range(np.uint64(matrix.choice_starts[state]), np.uint64(matrix.choice_starts[state + np.uint64(1)])):
        total, leaving = 0.0, 0.0
        for entry in range(
            np.uint64(matrix.entry_starts[choice]), np.uint64(matrix.entry_starts[choice + np.uint64(1)])
        ):
            target = np.uint64(matrix.targets[entry])
            if target != state and not (has_gaps and np.isnan(values[target])):
                total += matrix.probabilities[entry] * values[target]
                leaving += matrix.probabilities[entry]
        escape = 1 - discount + discount * leaving
        value = (matrix.rewards[choice] + discount * total) / escape
        best = value if (value > best) & (escape > 0) else best
    return best


@kernel
def _estimate(matrix: Matrix, order: np.ndarray, values: np.ndarray, discount: float) -> None:
    for state in order:
        value = _best_value(matrix, values, discount, np.uint64(state), True)
        values[state] = value if abs(value) < _WILDEST_ESTIMATE else 0.0


@kernel
def _sweeps(
    matrix: Matrix,
    states: np.ndarray,
    values: np.ndarray,
    discount: float,
    changes: np.ndarray,
    scale: float,
    done: int,
    last: int,
) -> tuple[int, float]:
    """Gauss-Seidel sweeps, until the last or until nothing changes. Gives the sweeps so far and the largest value.

    A stretch of states that did not change rests, but for every few sweeps and the one that confirms the end.
    """
    is_quiet = False
    while done < last or is_quiet:
        wakes_all, is_quiet, done = is_quiet or done % _WAKE_EVERY == 0, True, done + 1
        if wakes_all:
            scale = 1e-300
            for state in states:
                scale = max(scale, abs(values[np.uint64(state)]))
        for stretch in range(len(changes)):
            if wakes_all or changes[stretch]:
                change = 0.0
                for state in states[stretch * _STRETCH : (stretch + 1) * _STRETCH]:
                    value = _best_value(matrix, values, discount, np.uint64(state), False)
                    change = max(change, abs(value - values[np.uint64(state)]))
                    values[np.uint64(state)] = value
                changes[stretch] = change if change > TOLERANCE * scale else 0.0
                is_quiet &= not changes[stretch]
        if is_quiet and wakes_all:
            break
    return done, scale
