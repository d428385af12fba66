"""Bellman backups, and the advantages from which errors are bounded.

An advantage is summed over differences of values, as A(s, a) = Σ p (r + γ (V(s') − V(s)) − (1 − γ) V(s)). Its rounding
then goes by those differences, which stay small where values are huge, and probabilities need not sum to exactly 1.
"""

from typing import Any

import numpy as np

from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, ROUNDOFF, SparseMdp

UNDERFLOW = 1e-300
"""More than a product loses that is too small for a double."""


@helper
def advantage(mdp: SparseMdp, values: Any, discount: Any, roundoff: Any, state: int, choice: int) -> tuple[Any, ...]:
    """The advantage, a bound on its error, the chance that a step does not stay, and whether values differ at all.

    It serves doubles in kernels, and decimals in Python.
    """
    own, first, end = values[state], mdp.entry_starts[choice], mdp.entry_starts[choice + 1]
    reward, decay = mdp.rewards[choice], (1 - discount) * own
    gain = spread = distance = leaving = 0 * discount
    differs = False
    for entry in range(first, end):
        target, probability = mdp.targets[entry], mdp.probabilities[entry]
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
    gain, error, escape, differs = advantage(mdp, values, discount, ROUNDOFF, state, choice)
    gain += errors * (error + UNDERFLOW * differs)
    return gain / escape if gain else 0.0


def best_excess(
    mdp: SparseMdp, values: np.ndarray, discount: float, errors: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """Each state's greatest excess, and the first choice that has it."""
    found, policy = np.empty(len(values)), np.empty(len(values), np.int32)
    _best_excess(mdp, values, discount, errors, found, policy)
    return found, policy


@kernel
def _best_excess(
    mdp: SparseMdp, values: np.ndarray, discount: float, errors: float, found: np.ndarray, policy: np.ndarray
) -> None:
    for state in range(len(values)):
        best, chosen = 0.0, NO_CHOICE
        for choice in range(mdp.choice_starts[state], mdp.choice_starts[state + 1]):
            gain = excess(mdp, values, discount, errors, state, choice)
            if chosen == NO_CHOICE or gain > best or np.isnan(gain):
                best, chosen = gain, choice
        found[state], policy[state] = best, chosen


def excesses(mdp: SparseMdp, values: np.ndarray, discount: float, errors: float = 0.0) -> np.ndarray:
    """The excess of every choice."""
    found = np.empty(len(mdp.rewards))
    _excesses(mdp, values, discount, errors, found)
    return found


@kernel
def _excesses(mdp: SparseMdp, values: np.ndarray, discount: float, errors: float, found: np.ndarray) -> None:
    for state in range(len(values)):
        for choice in range(mdp.choice_starts[state], mdp.choice_starts[state + 1]):
            found[choice] = excess(mdp, values, discount, errors, state, choice)


def choice_values(mdp: SparseMdp, values: np.ndarray, discount: float) -> np.ndarray:
    """Q(s, a) = r + γ Σ p V(s'), for every choice."""
    found = np.empty(len(mdp.rewards))
    _choice_values(mdp, values, discount, found)
    return found


@kernel
def _choice_values(mdp: SparseMdp, values: np.ndarray, discount: float, found: np.ndarray) -> None:
    for choice in range(len(found)):
        total = 0.0
        for entry in range(np.uint32(mdp.entry_starts[choice]), np.uint32(mdp.entry_starts[choice + 1])):
            total += mdp.probabilities[entry] * values[np.uint32(mdp.targets[entry])]
        found[choice] = mdp.rewards[choice] + discount * total
