"""Least-squares policy iteration (Lagoudakis and Parr, 2003), with one block of weights for each ground action.

Q(s, a) = φ(s, a) · w. Each iteration evaluates a policy π by LSTDQ over the samples, and then makes π greedy:

    Σ φ(s, a) [φ(s, a) − γ φ(s′, π(s′))]ᵀ w = Σ φ(s, a) r
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array, diags_array

from oomdp_lang.errors import OomdpError
from oomdp_lang.native import abi
from oomdp_lang.spectral.samples import Samples
from oomdp_lang.values.greedy import greedy_shares

MOST_WEIGHTS = 10_000
_NEARLY_ONE = 1 - 1e-10
_RANK_TOLERANCE = 1e-11
_TIE = 1e-11
_SAME_VALUE = 1e-6
_EVALUATION_STEPS = 2000


class Fit(NamedTuple):
    """What LSPI ends with."""

    q: np.ndarray
    """By state and ground action; minus infinity where that is not legal."""
    iterations: int
    has_converged: bool


class _Block(NamedTuple):
    action: int
    choices: slice
    weights: slice
    whitening: np.ndarray
    """Combines the functions into some that are orthonormal over the action's samples, and drops those left over."""


def iterate(samples: Samples, functions: np.ndarray, iterations: int, tolerance: float, damping: float) -> Fit:
    """Starts from the random policy. It has converged when no value moves by more than that share of the largest.

    Few functions make plain LSPI swing between poor policies. With damping, each policy keeps that share of the one
    before until the greedy one stops changing in value, and the result is the iterate that does best on the samples.
    """
    blocks, q = _blocks(samples, functions), np.where(samples.legal, 0.0, -np.inf)
    policy, best, best_value, value, is_greedy = greedy_shares(q), q, -np.inf, np.nan, False
    for iteration in range(1, iterations + 1):
        earlier, q = q[samples.legal], _evaluate(samples, functions, blocks, policy)
        greedy, change = greedy_shares(q), np.abs(q[samples.legal] - earlier).max(initial=0)
        earlier_value, value = value, _mean_value(samples, greedy) if damping else 0.0
        if value >= best_value - _SAME_VALUE * abs(best_value):
            best, best_value = q, max(value, best_value)
        if is_greedy and change <= tolerance * np.abs(earlier).max(initial=0):
            return Fit(best, iteration, True)
        is_greedy = not damping or abs(value - earlier_value) <= tolerance * abs(value)
        policy = greedy if is_greedy else damping * policy + (1 - damping) * greedy
    return Fit(best, iterations, False)


def _mean_value(samples: Samples, policy: np.ndarray) -> float:
    """The policy's mean value in the model that the samples make. An untried action stays put, at the least reward."""
    taken, count = samples.taken, len(samples)
    shares = policy[taken.owners, taken.actions]
    mixing = csr_array((shares, (taken.owners, np.arange(len(shares)))), (count, len(shares)))
    untried = np.maximum(0, (samples.status == abi.RUNNING) - mixing.sum(axis=1))
    chain = (samples.task.discount * (mixing @ taken.successors + diags_array(untried))).T.tocsr()
    total, rewards = 0.0, mixing @ taken.rewards + untried * taken.rewards.min(initial=0)
    presence = np.full(count, 1 / count)
    for _ in range(_EVALUATION_STEPS):
        total, presence = total + presence @ rewards, chain @ presence
        if presence.sum() < _SAME_VALUE / 100:
            break
    return total


def _blocks(samples: Samples, functions: np.ndarray) -> list[_Block]:
    actions, starts = np.unique(samples.taken.actions, return_index=True)
    blocks, used = [], 0
    for action, ends in zip(actions, pairwise([*starts, len(samples.taken.actions)]), strict=True):
        rows = functions[samples.taken.owners[slice(*ends)]]
        scales, directions = eigh(rows.T @ rows, driver="evd")
        kept = scales > _RANK_TOLERANCE * scales[-1]
        whitening = directions[:, kept] / np.sqrt(scales[kept])
        blocks.append(_Block(action, slice(*ends), slice(used, used := used + int(kept.sum())), whitening))
        if used > MOST_WEIGHTS:
            raise OomdpError(
                f"{functions.shape[1]:,} functions for each of {len(actions):,} actions pass the limit of "
                f"{MOST_WEIGHTS:,} weights; lower `basis_size`"
            )
    return blocks


def _evaluate(samples: Samples, functions: np.ndarray, blocks: list[_Block], policy: np.ndarray) -> np.ndarray:
    """LSTDQ, in which every choice weighs the same however often it was taken.

    At discount 1 a policy that never ends has no values, so the discount stays a hair below.
    """
    size, discount = blocks[-1].weights.stop if blocks else 0, min(samples.task.discount, _NEARLY_ONE)
    system, paid = np.eye(size), np.zeros(size)
    for block in blocks:
        rows = functions[samples.taken.owners[block.choices]]
        paid[block.weights] = samples.taken.rewards[block.choices] @ rows @ block.whitening
        steps = samples.taken.successors[block.choices]
        is_taken_next = policy[np.unique(steps.indices)].any(axis=0)
        for following in (other for other in blocks if is_taken_next[other.action]):
            shares = steps.data * policy[steps.indices, following.action]
            leading = np.flatnonzero(np.add.reduceat(shares, steps.indptr[:-1]))
            onward = csr_array((shares, steps.indices, steps.indptr), steps.shape)[leading] @ functions
            coupling = np.linalg.multi_dot([block.whitening.T, rows[leading].T, onward, following.whitening])
            system[block.weights, following.weights] -= discount * coupling
    solved, weights = np.linalg.solve(system, paid), np.zeros((functions.shape[1], samples.task.action_count))
    for block in blocks:
        weights[:, block.action] = block.whitening @ solved[block.weights]
    return _with_ties(np.where(samples.legal, functions @ weights, -np.inf))


def _with_ties(q: np.ndarray) -> np.ndarray:
    """Rounding must not settle a tie: the action that it favours may circle for ever."""
    best = q.max(axis=1, keepdims=True, initial=-np.inf)
    return np.where(q >= best - _TIE * np.abs(best), best, q)
