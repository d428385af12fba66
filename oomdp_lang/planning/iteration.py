"""Value iteration."""

from collections.abc import Callable

import numpy as np

from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.native.slices import budgets
from oomdp_lang.planning.matrix import NO_CHOICE, Matrix
from oomdp_lang.planning.structure import attract

TOLERANCE = 1e-12
"""Sweeps stop when no value changes by more than this share of the largest."""


def converge(
    matrix: Matrix,
    order: np.ndarray,
    values: np.ndarray,
    discount: float,
    progress: Callable[[str], None],
    tolerance: float = TOLERANCE,
) -> None:
    """Sweeps over the states in order until their values are optimal. A value may start as not a number."""
    sweeps, next_shortcut = 0, 200 + matrix.state_count // 20
    for budget in budgets(100):
        done, change = _sweeps(matrix, order, values, discount, tolerance, min(budget, next_shortcut - sweeps))
        sweeps += done
        if change <= tolerance:
            return
        progress(f"{matrix.state_count:,} states, sweep {sweeps:,}, change {change:.0e}")
        if sweeps == next_shortcut:
            _evaluate_greedy_policy(matrix, values, discount)
            next_shortcut += 10 + matrix.state_count // 100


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
def _best_value(matrix: Matrix, values: np.ndarray, discount: float, state: int) -> float:
    """A step that stays, or leads to a state without a value yet, counts as taken again until it leads elsewhere."""
    best = -np.inf
    for choice in range(np.uint32(matrix.choice_starts[state]), np.uint32(matrix.choice_starts[state + 1])):
        total, leaving = 0.0, 0.0
        for entry in range(np.uint32(matrix.entry_starts[choice]), np.uint32(matrix.entry_starts[choice + 1])):
            target = np.uint32(matrix.targets[entry])
            value = values[target]
            if target != state and not np.isnan(value):
                total += matrix.probabilities[entry] * value
                leaving += matrix.probabilities[entry]
        value = (matrix.rewards[choice] + discount * total) / (1 - discount + discount * leaving)
        best = value if value > best and value < np.inf else best
    return best


@kernel
def _sweeps(
    matrix: Matrix, order: np.ndarray, values: np.ndarray, discount: float, tolerance: float, most: int
) -> tuple[int, float]:
    """Gauss-Seidel sweeps. Gives how many it took, and the last one's greatest change relative to the values."""
    relative = np.inf
    for sweep in range(most):
        change, scale = 0.0, 1e-300
        for state in order:
            value = _best_value(matrix, values, discount, state)
            change = np.inf if np.isnan(values[state]) else max(change, abs(value - values[state]))
            values[state], scale = value, max(scale, abs(value))
        relative = change / scale
        if relative <= tolerance:
            return sweep + 1, relative
    return most, relative
