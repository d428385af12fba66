"""The optimal values of a matrix, a policy that earns them, and a bound on their error.

At discount 1, value iteration alone can settle on numbers that no policy earns. So each set of states in which a
policy can stay for free first becomes one state that may stop. What is left either ends or loses without bound.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oomdp_lang.planning.iteration import converge, greedy
from oomdp_lang.planning.matrix import NO_CHOICE, Matrix
from oomdp_lang.planning.structure import attract, end_components, surely_ending

Progress = Callable[[str], None]

_ROUNDING = 8 * np.finfo(np.float64).eps
_NO_GAIN = 1e-9


class Optimum(NamedTuple):
    values: np.ndarray
    policy: np.ndarray
    error: float
    """Both the optimal values and the policy's are within this of the values."""
    steps: np.ndarray | None = None
    """The policy's expected steps, where bounding the error found them."""


class EndlessReward(Exception):
    """At discount 1, a policy can take a rewarding choice again and again at a gain, or else at no loss."""

    def __init__(self, state: int, gains: bool) -> None:
        self.state, self.gains = state, gains


def optimise(matrix: Matrix, discount: float, progress: Progress, bounds_error: bool = True) -> Optimum:
    if discount < 1:
        return _discounted(matrix, discount, progress)
    is_free = matrix.rewards == 0
    labels, inner = end_components(matrix, is_free) if is_free.any() else (np.empty(0, np.int64),) * 2
    if not len(inner):
        return _total(matrix, progress, bounds_error)
    firsts = np.unique(labels, return_index=True)[1]
    labels = np.argsort(np.argsort(firsts))[labels]  # Sweeps converge fastest in the order of the states.
    merged, origins = _merge(matrix, labels, inner)
    try:
        optimum = _total(merged, progress, bounds_error)
    except EndlessReward as endless:
        raise EndlessReward(int(np.argmax(labels == endless.state)), endless.gains) from None
    return Optimum(optimum.values[labels], _unmerged_policy(matrix, inner, origins, optimum.policy), optimum.error)


def _discounted(matrix: Matrix, discount: float, progress: Progress) -> Optimum:
    is_terminal = matrix.is_terminal()
    attraction = attract(matrix, is_terminal, np.ones(len(matrix.rewards), np.bool_))
    order = np.concatenate([attraction.order, np.flatnonzero(~attraction.reached())[::-1]], dtype=np.int32)
    values = np.zeros(matrix.state_count)
    converge(matrix, order[is_terminal.sum() :], values, discount, progress)
    backed_up, policy = greedy(matrix, values, discount)
    return Optimum(values, policy, _residual(values, backed_up) / (1 - discount))


def _residual(values: np.ndarray, backed_up: np.ndarray) -> float:
    return float(np.abs(backed_up - values).max(initial=0) + _ROUNDING * np.abs(values).max(initial=0))


def _total(matrix: Matrix, progress: Progress, bounds_error: bool) -> Optimum:
    """For a matrix in which no policy can stay for free."""
    _refuse_endless_reward(matrix)
    attraction, is_safe = surely_ending(matrix)
    is_terminal, ends = matrix.is_terminal(), attraction.reached()
    safe = matrix if is_safe.all() else matrix._replace(rewards=np.where(is_safe, matrix.rewards, -np.inf))
    order, values = attraction.order[is_terminal.sum() :], np.where(ends, 0.0, -np.inf)
    converge(safe, order, values, 1.0, progress)
    policy = greedy(safe, values, 1.0)[1]
    if not bounds_error:
        return Optimum(values, policy, np.inf)
    chain, order = _ending_chain(safe, policy, ends, attraction.via)
    residual = max(_residual(values[ends], greedy(part, values, 1.0)[0][ends]) for part in (safe, chain))
    chain.rewards[:], steps = 1.0, np.zeros(len(policy))
    converge(chain, order, steps, 1.0, progress)
    del chain, order  # This is where memory peaks.
    error = _error(safe, values, ends, 2 * residual * steps, residual)
    return Optimum(values, policy, error, np.where(ends, steps, np.inf))


def _ending_chain(matrix: Matrix, policy: np.ndarray, ends: np.ndarray, via: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """The policy's chain, and its states from the end back. The policy is mended where tiny costs let it circle."""
    chain, is_terminal = matrix.chain(policy), matrix.is_terminal()
    leaving = attract(chain, is_terminal, np.ones(len(chain.rewards), np.bool_))
    if (circles := ends & ~leaving.reached()).any():
        policy[circles] = via[circles]
        return _ending_chain(matrix, policy, ends, via)
    return chain, leaving.order[(ends & ~is_terminal)[leaving.order]]


def _error(matrix: Matrix, values: np.ndarray, ends: np.ndarray, margin: np.ndarray, residual: float) -> float:
    """The policy loses at most the residual a step. Values that no backup raises lie above the optimal ones."""
    upper = values + margin
    for _ in range(matrix.state_count + 100):
        backed_up = greedy(matrix, upper, 1.0)[0]
        if (backed_up <= upper).all():
            return float(max(margin.max(initial=0), (upper[ends] - values[ends]).max(initial=0)))
        upper = np.where(backed_up > upper - residual / 2, backed_up + residual, upper)
    return np.inf


def _refuse_endless_reward(matrix: Matrix) -> None:
    """Bounds the best mean reward a step in each end component that has a rewarding choice."""
    if not (matrix.rewards > 0).any() or not ((matrix.rewards > 0) & ~matrix.leads_into(matrix.is_terminal())).any():
        return
    labels, inner = end_components(matrix, np.ones(len(matrix.rewards), np.bool_))
    owners = matrix.owners()
    inner = inner[np.isin(labels[owners[inner]], labels[owners[inner[matrix.rewards[inner] > 0]]])]
    part = matrix.of_choices(inner, np.bincount(owners[inner], minlength=matrix.state_count))
    states, values = np.flatnonzero(~part.is_terminal()), np.zeros(matrix.state_count)
    if not len(states):
        return
    states = states[np.argsort(labels[states], kind="stable")]
    firsts = np.flatnonzero(np.diff(labels[states], prepend=-1))
    no_gain = _NO_GAIN * np.abs(part.rewards).max()
    while True:
        gains = greedy(part, values, 1.0)[0] - values
        values += gains / 2  # Half steps converge on periodic cycles too.
        least, most = np.minimum.reduceat(gains[states], firsts), np.maximum.reduceat(gains[states], firsts)
        if (most < -no_gain).all():
            return
        if (found := (least > no_gain) | ((most >= -no_gain) & (most - least <= no_gain))).any():
            raise EndlessReward(int(states[firsts[found][0]]), bool(least[found][0] > no_gain))


def _merge(matrix: Matrix, labels: np.ndarray, inner: np.ndarray) -> tuple[Matrix, np.ndarray]:
    """The matrix over labels, with a last, terminal state for stopping, and where each of its choices came from."""
    owners, count, stop = labels[matrix.owners()], int(labels.max()) + 1, len(matrix.rewards)
    with_stop = Matrix(
        matrix.choice_starts,
        np.append(matrix.entry_starts, matrix.entry_starts[-1] + 1).astype(np.int32),
        np.append(labels[matrix.targets], count).astype(np.int32),
        np.append(matrix.probabilities, 1.0),
        np.append(matrix.rewards, 0.0),
    )
    outer, stoppers = np.setdiff1d(np.arange(stop), inner, assume_unique=True), np.unique(owners[inner])
    origins, new_owners = np.append(outer, np.full(len(stoppers), stop)), np.append(owners[outer], stoppers)
    origins = origins[np.argsort(new_owners, kind="stable")]
    merged = with_stop.of_choices(origins, np.bincount(new_owners, minlength=count + 1))
    return merged, np.where(origins == stop, NO_CHOICE, origins)


def _unmerged_policy(matrix: Matrix, inner: np.ndarray, origins: np.ndarray, merged_policy: np.ndarray) -> np.ndarray:
    """Within a merged set it walks for free to the state that has the chosen way out, or else stays for ever."""
    owners, policy = matrix.owners(), np.full(matrix.state_count, NO_CHOICE, np.int32)
    exits = origins[merged_policy[merged_policy != NO_CHOICE]]
    exits = exits[exits != NO_CHOICE]
    policy[owners[exits]] = exits
    via = attract(matrix, policy != NO_CHOICE, np.isin(np.arange(len(owners)), inner)).via
    staying = np.full_like(policy, NO_CHOICE)
    staying[owners[inner]] = inner
    return np.where(policy != NO_CHOICE, policy, np.where(via != NO_CHOICE, via, staying))
