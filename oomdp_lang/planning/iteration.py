"""Modified policy iteration in doubles: Gauss-Seidel sweeps, and a sparse LU solve where they crawl (Puterman, 6.5).

    V(s) ← max over a of (r + γ Σ p V(s')) / (1 − γ p(s | s, a)), summed over the s' other than s

It only proposes values. What they are worth is for `certificate` to say.
"""

import zlib
from collections.abc import Callable

import numpy as np

from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.native.slices import budgets
from oomdp_lang.planning.bellman import UNDERFLOW, best_excess, excess, excesses
from oomdp_lang.planning.sparse_mdp import ROUNDOFF, SparseMdp
from oomdp_lang.planning.structure import attract

Progress = Callable[[str], None]

TOLERANCE = 1e-13
"""Sweeps stop when no value changes by more than this share of its own terms."""
_STRETCH, _WAKE_EVERY = 512, 8
_WILDEST_ESTIMATE = 1e100
_MOST_SOLVES, _MOST_REPEATS = 200, 2


def first_estimate(mdp: SparseMdp, order: np.ndarray, discount: float) -> np.ndarray:
    """One backup of each state, in an order in which each has a way to an earlier one."""
    values = np.where(mdp.is_terminal(), 0.0, np.nan)
    _estimate(mdp, order[np.isnan(values[order])], values, discount)
    return values


def converge(mdp: SparseMdp, values: np.ndarray, discount: float, progress: Progress) -> bool:
    """Moves values towards the optimal ones, until they settle or doubles can do no better.

    It says whether sweeps alone did that.
    """
    states = np.flatnonzero(~mdp.is_terminal()).astype(np.int32)
    is_moving = np.ones(-(-len(states) // _STRETCH), np.bool_)
    sweeps, next_solve, solved = 0, first_solve(mdp), list[int]()
    for budget in budgets(100):
        sweeps = _sweeps(mdp, states, values, discount, is_moving, sweeps, min(sweeps + budget, next_solve))
        if not is_moving.any():
            break
        progress(f"{mdp.state_count:,} states, sweep {sweeps:,}")
        if sweeps >= next_solve:
            policy = greedy_policy(mdp, values, discount)
            chain = mdp.chain(policy)
            solved.append(zlib.crc32(policy.tobytes()))
            change = total_excess(chain, discount, best_excess(chain, values, discount)[0])
            if change is None or len(solved) > _MOST_SOLVES or solved.count(solved[-1]) > _MOST_REPEATS:
                break
            values += change
            is_moving[:], next_solve = True, sweeps + 10 + mdp.state_count // 100
    return not solved


def first_solve(mdp: SparseMdp) -> int:
    """The sweeps to try before a factorisation, whose cost can grow much faster than the states."""
    return 200 + mdp.state_count // 20


def greedy_policy(mdp: SparseMdp, values: np.ndarray, discount: float) -> np.ndarray:
    """At discount 1 it surely ends: where rounding hides the cost of circling, it takes a choice that leads on."""
    if mdp.is_chain:
        return mdp.first_choices()
    best, policy = best_excess(mdp, values, discount)
    if discount == 1:
        ends = attract(mdp.chain(policy), mdp.is_terminal()).reached()
        for share in (ROUNDOFF, 100 * TOLERANCE, np.inf):
            if not ends.all():
                with np.errstate(invalid="ignore"):
                    is_worse = excesses(mdp, values, 1.0) < (best - share * np.abs(values))[mdp.owners()]
                way = attract(mdp, ends, ~is_worse)
                policy, ends = np.where(way.reached() & ~ends, way.via, policy), way.reached()
    return policy


def total_excess(
    chain: SparseMdp, discount: float, each: np.ndarray, slack: np.ndarray | None = None
) -> np.ndarray | None:
    """What the states' excesses add up to along a chain, or None where doubles cannot tell.

    With a slack, each move also adds that of its two ends.
    """
    from scipy.sparse import csr_array, diags_array, eye_array
    from scipy.sparse.linalg import splu

    count, starts = chain.state_count, chain.entry_starts[chain.choice_starts]
    steps = csr_array((discount * chain.probabilities, chain.targets, starts), (count, count), copy=True)
    moves = steps - diags_array(steps.diagonal())
    escape = np.where(chain.is_terminal(), 1.0, 1 - discount + moves.sum(axis=1))
    if not (escape > UNDERFLOW).all():
        return None
    moves = diags_array(1 / escape) @ moves
    try:
        # Without pivoting, a state's result is untouched by the states that it cannot reach.
        factors = splu((eye_array(count) - moves).tocsc(), diag_pivot_thresh=0.0)
    except RuntimeError:
        return None
    total = factors.solve(each if slack is None else each + slack + moves @ slack)
    return total if np.isfinite(total).all() else None


@helper
def _best_value(mdp: SparseMdp, values: np.ndarray, discount: float, state: np.uint64, has_gaps: bool) -> float:
    """A step that stays, or leads to a state without a value yet, counts as taken again until it leads elsewhere."""
    best = -np.inf
    for choice in range(np.uint64(mdp.choice_starts[state]), np.uint64(mdp.choice_starts[state + np.uint64(1)])):
        total, leaving = 0.0, 0.0
        for entry in range(np.uint64(mdp.entry_starts[choice]), np.uint64(mdp.entry_starts[choice + np.uint64(1)])):
            target = np.uint64(mdp.targets[entry])
            if target != state and not (has_gaps and np.isnan(values[target])):
                total += mdp.probabilities[entry] * values[target]
                leaving += mdp.probabilities[entry]
        escape = 1 - discount + discount * leaving
        value = (mdp.rewards[choice] + discount * total) / escape
        best = value if (value > best) & (escape > 0) else best
    return best


@helper
def size_of_terms(mdp: SparseMdp, values: np.ndarray, choice: int) -> float:
    """A backup's rounding goes by this, which is more than its result where terms cancel."""
    size = abs(mdp.rewards[choice])
    for entry in range(mdp.entry_starts[choice], mdp.entry_starts[choice + 1]):
        size += mdp.probabilities[entry] * abs(values[mdp.targets[entry]])
    return size


@helper
def _size_of_best(mdp: SparseMdp, values: np.ndarray, discount: float, state: int) -> float:
    most, size = -np.inf, 0.0
    for choice in range(mdp.choice_starts[state], mdp.choice_starts[state + 1]):
        gain = excess(mdp, values, discount, 0.0, state, choice)
        if gain > most:
            most, size = gain, size_of_terms(mdp, values, choice)
    return size


@kernel
def _estimate(mdp: SparseMdp, order: np.ndarray, values: np.ndarray, discount: float) -> None:
    for state in order:
        value = _best_value(mdp, values, discount, np.uint64(state), True)
        values[state] = value if abs(value) < _WILDEST_ESTIMATE else 0.0


@kernel
def _sweeps(
    mdp: SparseMdp, states: np.ndarray, values: np.ndarray, discount: float, is_moving: np.ndarray, done: int, last: int
) -> int:
    """Sweeps until the last or until nothing changes, and gives their number so far.

    A stretch of states that did not change rests, but for every few sweeps and the one that confirms the end.
    """
    is_quiet = False
    while done < last or is_quiet:
        wakes_all, is_quiet, done = is_quiet or done % _WAKE_EVERY == 0, True, done + 1
        for stretch in range(len(is_moving)):
            if wakes_all or is_moving[stretch]:
                moves = False
                for state in states[stretch * _STRETCH : (stretch + 1) * _STRETCH]:
                    value = _best_value(mdp, values, discount, np.uint64(state), False)
                    change, values[np.uint64(state)] = abs(value - values[np.uint64(state)]), value
                    if not moves and change > TOLERANCE * abs(value):
                        moves = change > TOLERANCE * _size_of_best(mdp, values, discount, state)
                is_moving[stretch], is_quiet = moves, is_quiet and not moves
        if is_quiet and wakes_all:
            break
    return done
