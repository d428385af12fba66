"""Bounds on values, proved in doubles: guess and check, as in Hartmanns and Kaminski's optimistic value iteration.

If no choice has a positive advantage under U, rounding included, then U is at least the optimal value of every state.
A lower bound on a policy's values is such a bound on its chain with the rewards negated.
"""

from functools import partial

import numpy as np

from oomdp_lang.native.coded import mapped
from oomdp_lang.native.intrinsics import as_real, as_word
from oomdp_lang.native.kernel import helper, scalar_kernel
from oomdp_lang.native.slices import budgets
from oomdp_lang.native.threads import in_parts
from oomdp_lang.planning.bellman import TOLERANCE, best_excess, excess, size_of_terms, total_excess
from oomdp_lang.planning.iteration import Effort, first_solve
from oomdp_lang.planning.sparse_mdp import ROUNDOFF, SparseMdp, choices_of
from oomdp_lang.planning.structure import attract
from oomdp_lang.planning.topological import settle
from oomdp_lang.progress import Progress

_GUESS = 500 * TOLERANCE
"""The first margin, as a share of each value. It suffices where all steps cost about alike and number a few hundred."""
_OVERSHOOT = 10 * TOLERANCE
_SLACK = 8 * ROUNDOFF
_FIRST_SWEEPS, _FEW_SWEEPS, _MOST_SOLVES = 3, 50, 50
_FEW = 0.1
"""Where a greater share of a large graph's bounds fail, the first sweeps will not mend them."""
_HOPELESS = 1e-3
"""A margin of this share of the largest value shows that the chain mixes too slowly for doubles."""


def lower_bound(chain: SparseMdp, values: np.ndarray, discount: float, effort: Effort) -> np.ndarray:
    """For a chain that is discounted or surely ends. It is minus infinity where none was found."""
    negated = chain._replace(rewards=mapped(chain.rewards, np.negative))
    upper = upper_bound(negated, np.negative(values, out=values), discount, effort)  # A copy would set the peak memory.
    np.negative(values, out=values)
    return np.negative(upper, out=upper)


def upper_bound(mdp: SparseMdp, values: np.ndarray, discount: float, effort: Effort) -> np.ndarray:
    """A bound near some estimated values. It is infinite where none was found."""
    with np.errstate(all="ignore"):
        upper = _guessed(mdp, values, discount, effort)
        fails = _failures(mdp, upper, discount)
        if fails.any() and mdp.is_large and effort.may_correct and effort.sweeps_suffice:
            holds = np.count_nonzero(fails) < _FEW * len(fails) and _raise(mdp, upper, discount, _FIRST_SWEEPS)
            bonus, tolerance = (min(1.0, effort.looseness) * share for share in (_OVERSHOOT, TOLERANCE))
            if not holds and not settle(mdp, upper, discount, effort.progress, bonus, tolerance, effort.segments):
                upper, effort = _guessed(mdp, values, discount, effort), effort._replace(sweeps_suffice=False)
            fails = _failures(mdp, upper, discount)
        if fails.any():
            _raise_by_sweeps(mdp, upper, discount, effort)
            fails = _failures(mdp, upper, discount)
        if fails.any() and (solved := _raised_by_solves(mdp, values, discount, effort.progress)) is not None:
            return solved
    if fails.any():
        upper[attract(mdp, fails).order] = np.inf
    return upper


def _guessed(mdp: SparseMdp, values: np.ndarray, discount: float, effort: Effort) -> np.ndarray:
    upper = np.abs(values)
    if mdp.is_large and discount < 1:  # A constant gives room to the steps that cost nothing.
        np.add(upper, upper.min(initial=np.inf, where=(acts := ~mdp.is_terminal())), out=upper, where=acts)
    upper *= _GUESS * effort.looseness
    return np.add(upper, values, out=upper)


def _failures(mdp: SparseMdp, upper: np.ndarray, discount: float) -> np.ndarray:
    fails = np.empty(len(upper), np.bool_)
    in_parts(partial(_mark_failures, mdp, upper, discount, fails), len(upper))
    return fails


@scalar_kernel
def _mark_failures(mdp: SparseMdp, upper: np.ndarray, discount: float, fails: np.ndarray, first: int, end: int) -> None:
    for state in range(first, end):
        holds = abs(upper[state]) < np.inf
        for choice in choices_of(mdp, state):
            holds &= excess(mdp, upper, discount, 1.0, state, choice) <= 0
        fails[state] = not holds


def _raise_by_sweeps(mdp: SparseMdp, upper: np.ndarray, discount: float, effort: Effort) -> None:
    done, last = 0, first_solve(mdp) if effort.sweeps_suffice else _FEW_SWEEPS
    for budget in budgets(100):
        effort.progress(f"{mdp.state_count:,} states, bounding the error, sweep {done:,}")
        count = min(budget, last - done)
        if not count or _raise(mdp, upper, discount, count):
            return
        done += count


@scalar_kernel
def _raise(mdp: SparseMdp, upper: np.ndarray, discount: float, sweeps: int) -> bool:
    """Raises the bounds that fail, and says whether none did in the end."""
    for _ in range(sweeps):
        holds = True
        for state in range(len(upper)):
            for choice in choices_of(mdp, state):
                gain = excess(mdp, upper, discount, 1.0, state, choice)
                if gain > 0:
                    least = max(upper[state] + gain, _next_up(upper[state]))
                    upper[state], holds = _overshot(mdp, upper, choice, least), False
        if holds:
            return True
    return False


@helper
def _next_up(value: float) -> float:
    """NumPy's `nextafter` would call into Numba's library."""
    return as_real(as_word(value + 0.0) + (1 if value >= 0 else -1))


@helper
def _overshot(mdp: SparseMdp, upper: np.ndarray, choice: int, least: float) -> float:
    """A little more, to end sooner. It does not pass the highest next state, or a free cycle would climb for ever."""
    highest = -np.inf
    for entry in range(mdp.entry_starts[choice], mdp.entry_starts[choice + 1]):
        highest = max(highest, upper[mdp.targets[entry]])
    more = least + _OVERSHOOT * size_of_terms(mdp, upper, choice)
    return min(more, highest) if least <= highest else more


def _raised_by_solves(mdp: SparseMdp, values: np.ndarray, discount: float, progress: Progress) -> np.ndarray | None:
    """Policy iteration on rewards with a small bonus, which leaves every advantage below 0 in spite of rounding."""
    upper, most = values, _HOPELESS * np.abs(values).max()
    for number in range(_MOST_SOLVES):
        progress(f"{mdp.state_count:,} states, bounding the error, round {number + 1}")
        gains, policy = best_excess(mdp, upper, discount, 2.0)
        change = total_excess(mdp.chain(policy), discount, gains, _SLACK * np.abs(upper))
        if change is None or not np.abs(upper + change - values).max() <= most:
            break
        upper = upper + change
        if not _failures(mdp, upper, discount).any():
            return upper
    return None
