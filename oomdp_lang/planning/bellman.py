"""Bellman backups, and the advantages from which errors are bounded.

An advantage is summed over differences of values, as A(s, a) = Σ p (r + γ (V(s') − V(s)) − (1 − γ) V(s)). Its rounding
then goes by those differences, which stay small where values are huge, and probabilities need not sum to exactly 1.
"""

from functools import partial
from typing import Any

import numpy as np

from oomdp_lang.native.kernel import helper, scalar_kernel
from oomdp_lang.native.threads import in_parts
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, ROUNDOFF, SparseMdp, choices_of, entries_of, target_of

UNDERFLOW = 1e-300
"""More than a product loses that is too small for a double."""
TOLERANCE = 1e-13
"""Sweeps stop when no value changes by more than this share of its own terms."""


@helper
def choice_backup(
    mdp: SparseMdp, values: np.ndarray, discount: float, state: int, choice: int, has_gaps: bool
) -> float:
    """A step that stays, or leads to a state without a value yet, counts as taken again until it leads elsewhere."""
    total, leaving = 0.0, 0.0
    for entry in entries_of(mdp, choice):
        target = target_of(mdp, entry)
        if target != state and not (has_gaps and np.isnan(values[target])):
            total += mdp.probabilities[entry] * values[target]
            leaving += mdp.probabilities[entry]
    escape = 1 - discount + discount * leaving
    return (mdp.rewards[choice] + discount * total) / escape if escape > 0 else -np.inf


@helper
def backup(mdp: SparseMdp, values: np.ndarray, discount: float, state: int, has_gaps: bool) -> tuple[float, int]:
    """The best value, and its choice."""
    best, chosen = -np.inf, NO_CHOICE
    for choice in choices_of(mdp, state):
        value = choice_backup(mdp, values, discount, state, choice, has_gaps)
        chosen = choice if value > best else chosen
        best = value if value > best else best
    return best, chosen


@helper
def size_of_terms(mdp: SparseMdp, values: np.ndarray, choice: int) -> float:
    """A backup's rounding goes by this, which is more than its result where terms cancel."""
    size = abs(mdp.rewards[choice])
    for entry in entries_of(mdp, choice):
        size += mdp.probabilities[entry] * abs(values[target_of(mdp, entry)])
    return size


@helper
def advantage(mdp: SparseMdp, values: Any, discount: Any, roundoff: Any, state: int, choice: int) -> tuple[Any, ...]:
    """The advantage, a bound on its error, the chance that a step does not stay, and whether values differ at all.

    It serves doubles in kernels, and decimals in Python.
    """
    own, first, end = values[state], mdp.entry_starts[choice], mdp.entry_starts[choice + 1]
    reward, decay = mdp.rewards[choice], (1 - discount) * own
    gain = spread = distance = leaving = 0 * discount
    differs = False
    for entry in entries_of(mdp, choice):
        target, probability = target_of(mdp, entry), mdp.probabilities[entry]
        difference = discount * (values[target] - own)
        term = probability * (reward - decay + difference)
        gain, spread, distance = gain + term, spread + abs(term), distance + probability * abs(difference)
        leaving, differs = leaving + probability * (target != state), differs | (values[target] != own)
    error = roundoff * (end - first + 4) * (abs(reward) + distance + abs(decay))
    if end - first > 1:
        error += mdp.rounding * spread
    if len(mdp.reward_errors):
        error += mdp.reward_errors[choice]
    return gain, error, 1 - discount + discount * leaving, differs


@helper
def excess(mdp: SparseMdp, values: np.ndarray, discount: float, errors: float, state: int, choice: int) -> float:
    """How much a choice, taken until it leads elsewhere, would add to a state's value, with so many times its error."""
    if errors:
        gain, error, escape, differs = advantage(mdp, values, discount, ROUNDOFF, state, choice)
        gain += errors * (error + UNDERFLOW * differs)
    else:  # Apart, so that the compiler drops the work on the error.
        gain, _, escape, _ = advantage(mdp, values, discount, ROUNDOFF, state, choice)
    return gain / escape if gain else 0.0


def best_excess(
    mdp: SparseMdp, values: np.ndarray, discount: float, errors: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The greatest excess of each state, and the first choice that has it."""
    found, policy = np.empty(len(values)), np.empty(len(values), np.int32)
    in_parts(partial(_best_excess, mdp, values, discount, errors, found, policy), len(values))
    return found, policy


@scalar_kernel
def _best_excess(
    mdp: SparseMdp,
    values: np.ndarray,
    discount: float,
    errors: float,
    found: np.ndarray,
    policy: np.ndarray,
    first: int,
    end: int,
) -> None:
    for state in range(first, end):
        best, chosen = 0.0, NO_CHOICE
        for choice in choices_of(mdp, state):
            gain = excess(mdp, values, discount, errors, state, choice)
            if chosen == NO_CHOICE or gain > best or np.isnan(gain):
                best, chosen = gain, choice
        found[state], policy[state] = best, chosen


def excesses(mdp: SparseMdp, values: np.ndarray, discount: float, errors: float = 0.0) -> np.ndarray:
    """The excess of every choice."""
    found = np.empty(len(mdp.rewards))
    _excesses(mdp, values, discount, errors, found)
    return found


@scalar_kernel
def _excesses(mdp: SparseMdp, values: np.ndarray, discount: float, errors: float, found: np.ndarray) -> None:
    for state in range(len(values)):
        for choice in range(mdp.choice_starts[state], mdp.choice_starts[state + 1]):
            found[choice] = excess(mdp, values, discount, errors, state, choice)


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


def choice_values(mdp: SparseMdp, values: np.ndarray, discount: float) -> np.ndarray:
    """Q(s, a) = r + γ Σ p V(s'), for every choice."""
    found = np.empty(len(mdp.rewards))
    _choice_values(mdp, values, discount, found)
    return found


@scalar_kernel
def _choice_values(mdp: SparseMdp, values: np.ndarray, discount: float, found: np.ndarray) -> None:
    for choice in range(len(found)):
        total = 0.0
        for entry in range(np.uint32(mdp.entry_starts[choice]), np.uint32(mdp.entry_starts[choice + 1])):
            total += mdp.probabilities[entry] * values[np.uint32(mdp.targets[entry])]
        found[choice] = mdp.rewards[choice] + discount * total
