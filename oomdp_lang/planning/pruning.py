"""One round in finding end components or the states that surely reach others: forbids the choices that may leave a set.

A chain of small cycles would lose one cycle a round. So short forward searches split off closed sets as they arise,
as in Chatterjee and Henzinger's decomposition into end components (2011).
"""

import math
from typing import NamedTuple

import numpy as np

from oomdp_lang.native.kernel import helper, scalar_kernel
from oomdp_lang.planning.predecessors import Predecessors, predecessors_of
from oomdp_lang.planning.sparse_mdp import SparseMdp, choices_of, entries_of, target_of

LOST = np.int32(-1)
"""A label. Those below it belong to sets that were split off."""
_CHEAP_SWEEPS, _CHEAP_ROUNDS = 3, 4


class _Work(NamedTuple):
    stack: np.ndarray
    """The states whose labels have changed. A forward search has its queue there."""
    ways: np.ndarray
    """Each state's first choice that may still move within its label. It never goes back."""
    suspects: np.ndarray
    """A stack of the states that have lost a choice, and so may now be in a closed set."""
    is_suspect: np.ndarray
    is_seen: np.ndarray
    most_seen: int


def confine(mdp: SparseMdp, labels: np.ndarray, is_kept: np.ndarray, allowed: np.ndarray, rounds: int) -> bool:
    """Forbids choices that may leave their state's label, and says whether there were any. The rounds count this one.

    A state that has no way to another one left is lost, unless it is kept. That may cost other states their choices in
    turn. A choice that only stays is never forbidden.
    """
    sweeps = _CHEAP_SWEEPS if rounds <= _CHEAP_ROUNDS else 0
    for done in range(sweeps):
        if not _confine_all(mdp, labels, is_kept, allowed):
            return done > 0
    # A long chain loses only a few states a sweep.
    stack, suspects = np.empty((2, len(labels)), np.int32)
    is_suspect, is_seen = np.zeros((2, len(labels)), np.bool_)
    work = _Work(stack, mdp.choice_starts[:-1].copy(), suspects, is_suspect, is_seen, math.isqrt(len(labels)) + 1)
    _lose_back(mdp, predecessors_of(mdp, allowed), labels, is_kept, allowed, work)
    return _confine_all(mdp, labels, is_kept, allowed) or sweeps > 0


@helper
def _moves_and_leaves(mdp: SparseMdp, labels: np.ndarray, state: int, choice: int) -> tuple[bool, bool]:
    own, moves = labels[state], False
    for entry in entries_of(mdp, choice):
        if labels[target_of(mdp, entry)] != own:
            return True, True
        moves |= target_of(mdp, entry) != state
    return moves, moves & (own == LOST)


@scalar_kernel
def _confine_all(mdp: SparseMdp, labels: np.ndarray, is_kept: np.ndarray, allowed: np.ndarray) -> bool:
    has_changed = False
    for state in range(len(labels)):
        stays = is_kept[state]
        for choice in choices_of(mdp, state):
            if allowed[choice]:
                moves, leaves = _moves_and_leaves(mdp, labels, state, choice)
                allowed[choice], has_changed, stays = not leaves, has_changed | leaves, stays | (moves & (not leaves))
        if not stays:
            labels[state] = LOST
    return has_changed


@scalar_kernel
def _lose_back(
    mdp: SparseMdp, graph: Predecessors, labels: np.ndarray, is_kept: np.ndarray, allowed: np.ndarray, work: _Work
) -> None:
    """The searches that find no closed set may cost about as much as one sweep."""
    stack, ways, count, suspects, budget = work.stack, work.ways, 0, 0, len(labels)
    for state in range(len(labels)):
        if labels[state] == LOST:
            stack[count], count = state, count + 1
            continue
        for choice in choices_of(mdp, state):
            if allowed[choice] and _moves_and_leaves(mdp, labels, state, choice)[1]:
                suspects = _suspect(work, state, suspects)
    while count or (suspects and budget > 0):
        if not count:
            state, suspects = work.suspects[suspects - 1], suspects - 1
            work.is_suspect[state] = False
            if labels[state] >= 0:
                seen, is_closed = _search_forward(mdp, labels, is_kept, allowed, work, state)
                count, budget = (seen, budget) if is_closed else (0, budget - seen)
                for member in stack[:count]:
                    labels[member] = LOST - 1 - state
            continue
        lost, count = stack[count - 1], count - 1
        for state in graph.sources[graph.starts[lost] : graph.starts[lost + 1]]:
            while labels[state] >= 0 and not is_kept[state]:
                if ways[state] == mdp.choice_starts[state + 1]:
                    labels[state], stack[count], count = LOST, state, count + 1
                elif allowed[ways[state]] and _moves_and_leaves(mdp, labels, state, ways[state]) == (True, False):
                    suspects = _suspect(work, state, suspects)
                    break
                ways[state] += 1


@helper
def _suspect(work: _Work, state: int, count: int) -> int:
    if work.is_suspect[state]:
        return count
    work.is_suspect[state], work.suspects[count] = True, state
    return count + 1


@helper
def _search_forward(
    mdp: SparseMdp, labels: np.ndarray, is_kept: np.ndarray, allowed: np.ndarray, work: _Work, first: int
) -> tuple[int, bool]:
    """Over the choices that keep to the label. Gives the count found, and whether they are closed and none is kept."""
    work.stack[0], work.is_seen[first], count, done = first, True, 1, 0
    while done < count and count <= work.most_seen and not is_kept[work.stack[done]]:
        state, done = work.stack[done], done + 1
        for choice in choices_of(mdp, state):
            if allowed[choice] and not _moves_and_leaves(mdp, labels, state, choice)[1]:
                for entry in entries_of(mdp, choice):
                    target = target_of(mdp, entry)
                    if not work.is_seen[target]:
                        work.is_seen[target], work.stack[count], count = True, target, count + 1
    for state in work.stack[:count]:
        work.is_seen[state] = False
    return count, done == count
