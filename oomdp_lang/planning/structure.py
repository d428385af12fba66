"""What an MDP's graph alone decides: who can reach what, and where a policy can stay for ever."""

from functools import cached_property
from typing import Any

import numpy as np

from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.native.threads import pool
from oomdp_lang.planning.predecessors import ALL, components, predecessors_of, search_back
from oomdp_lang.planning.pruning import LOST, confine
from oomdp_lang.planning.ragged import places_of
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, SparseMdp, choices_of, entries_of, marks_of, target_of

_MOST_SWEEPS, _MOST = 4, 0.9
"""Once this share of the states is found, a further sweep costs little."""


class Attraction:
    def __init__(self, mdp: SparseMdp, allowed: np.ndarray, seen: np.ndarray, order: np.ndarray, marked: int) -> None:
        self._mdp, self._allowed, self._seen, self._marked_count = mdp, allowed, seen, marked
        self.order = order
        """The states that can reach the marked ones: those first, and then each with a way to an earlier one."""

    def reached(self) -> np.ndarray:
        return self._seen.copy()

    @cached_property
    def via(self) -> np.ndarray:
        """For each of them but the marked, a choice that may lead nearer."""
        count = self._mdp.state_count
        ranks, via = np.full(count, count, np.int32), np.full(count, NO_CHOICE, np.int32)
        ranks[self.order] = np.arange(len(self.order), dtype=np.int32)
        _find_ways(self._mdp, self._allowed, ranks, self._marked_count, via)
        return via


def attract(mdp: SparseMdp, marked: np.ndarray, allowed: np.ndarray | None = None) -> Attraction:
    """Searches back from the marked states over the allowed choices, or all. In a small MDP the nearest come first."""
    allowed = ALL if allowed is None else allowed.copy()
    seen, order, marked_count = marked.copy(), np.empty(mdp.state_count, np.int32), int(np.count_nonzero(marked))
    order[:marked_count], count = np.flatnonzero(marked), marked_count
    before = 0
    # The states of a large MDP are in an order in which most have a way to an earlier one.
    for done in range(_MOST_SWEEPS * mdp.is_large):
        if before < count < len(seen) and (not done or count > _MOST * len(seen)):
            before, count = count, _sweep_back(mdp, allowed, seen, order, count)
    if before < count < len(seen):
        count = search_back(predecessors_of(mdp, allowed, seen), seen, order, count)
    return Attraction(mdp, allowed, seen, order[:count], marked_count)


@scalar_kernel
def _sweep_back(mdp: SparseMdp, allowed: np.ndarray, seen: np.ndarray, order: np.ndarray, count: int) -> int:
    for state in range(len(seen)):
        for choice in choices_of(mdp, state):
            if seen[state]:
                break
            if not len(allowed) or allowed[choice]:
                for entry in entries_of(mdp, choice):
                    seen[state] |= seen[target_of(mdp, entry)]
                order[count] = state
                count += seen[state]
    return count


@scalar_kernel
def _find_ways(mdp: SparseMdp, allowed: np.ndarray, ranks: np.ndarray, marked_count: int, via: np.ndarray) -> None:
    for state in range(len(via)):
        if marked_count <= ranks[state] < len(via):
            least = ranks[state]
            for choice in choices_of(mdp, state):
                if not len(allowed) or allowed[choice]:
                    for entry in entries_of(mdp, choice):
                        if ranks[target_of(mdp, entry)] <= least:
                            least, via[state] = ranks[target_of(mdp, entry)], choice


def settling_order(mdp: SparseMdp, at_goal: np.ndarray) -> np.ndarray:
    """All states: those nearest to an end first, and then from last to first those that have no way to one.

    In a large MDP each strongly connected component is kept together, after all those that it leads to. Within it, the
    way to a goal counts before the way to another end.
    """
    seen, order = mdp.is_terminal(), np.empty(mdp.state_count, np.int32)
    # If every state has a way back to the start, a search for components would gain nothing.
    if (
        mdp.is_large
        and not seen.any()
        and len(attract(mdp, np.arange(len(seen), dtype=np.int32) == 0).order) == len(seen)
    ):
        return np.arange(len(seen) - 1, -1, -1, dtype=np.int32)
    is_last = seen & ~at_goal if mdp.is_large else np.zeros_like(seen)
    last, ends, sources = int(np.count_nonzero(is_last)), int(np.count_nonzero(seen)), predecessors_of(mdp)
    order[:last], order[last:ends] = np.flatnonzero(is_last), np.flatnonzero(seen & ~is_last)
    labels = pool().submit(components, sources) if mdp.is_large else None
    count = last + search_back(sources, seen, order[last:], ends - last)
    if last and count < len(order):
        count = search_back(sources, seen, order, count)
    order[count:] = np.flatnonzero(~seen)[::-1]
    del sources
    if labels is not None:
        order[ends:] = _by_component(order[ends:], labels.result()[order[ends:]])
    return order


def _by_component(states: np.ndarray, labels: np.ndarray) -> np.ndarray:
    labels -= labels.min(initial=len(labels))
    if not labels.any():
        return states
    return states[np.argsort(labels.astype(np.min_scalar_type(labels.max(initial=0))), kind="stable")]


def surely_reaching(
    mdp: SparseMdp, marked: np.ndarray, maybe: Attraction | None = None
) -> tuple[Attraction, np.ndarray]:
    """The states from which some policy reaches a marked one for sure, and the choices that keep to them.

    The caller may have found the states that can reach one at all.
    """
    allowed, attraction = np.ones(len(mdp.rewards), np.bool_), maybe or attract(mdp, marked)
    rounds = 0
    while len(attraction.order) < mdp.state_count:
        labels, rounds = np.where(attraction.reached(), np.int32(0), LOST), rounds + 1
        if not confine(mdp, labels, marked, allowed, rounds):
            break
        attraction = attract(mdp, marked, allowed)
    if len(attraction.order) < mdp.state_count:
        allowed &= mdp.by_choice(attraction.reached())
    return attraction, allowed


def links(mdp: SparseMdp, weights: np.ndarray | None = None) -> Any:
    """The sparse array of which state may lead to which, with the sum of the entries' weights."""
    from scipy.sparse import csr_array

    weights = np.ones(len(mdp.targets)) if weights is None else weights.copy()
    parts = weights, mdp.targets.copy(), mdp.entry_starts[mdp.choice_starts]
    found = csr_array(parts, shape=(mdp.state_count, mdp.state_count))
    found.sum_duplicates()
    return found


def distances_to(mdp: SparseMdp, marked: np.ndarray) -> np.ndarray:
    """For each state, the fewest steps to a marked one. The MDP may have chance nodes."""
    from scipy.sparse.csgraph import dijkstra

    # Nodes become states, whose steps are too short to count.
    starts = np.append(mdp.choice_starts, np.arange(len(mdp.rewards) + 1, len(mdp.entry_starts), dtype=np.int32))
    steps = links(mdp._replace(choice_starts=starts))
    steps.data[:], steps.data[steps.indptr[mdp.state_count] :] = 1.0, 2.0**-40
    return np.floor(dijkstra(steps.T, indices=np.flatnonzero(marked), min_only=True)[: mdp.state_count])


def has_cycle(mdp: SparseMdp, policy: np.ndarray) -> bool:
    """Whether a policy may come back to a state that it has left."""
    if mdp.is_large and _steps_back(mdp, policy):
        return True
    return bool(components(predecessors_of(mdp, marks_of(mdp, policy))).max() + 1 < mdp.state_count)


@scalar_kernel
def _steps_back(mdp: SparseMdp, policy: np.ndarray) -> bool:
    """Whether some state and the last one that it leads to lead to each other."""
    found = False
    for state in range(len(policy)):
        last = state
        if policy[state] != NO_CHOICE:
            for entry in entries_of(mdp, policy[state]):
                last = max(last, target_of(mdp, entry))
        if last > state and policy[last] != NO_CHOICE:
            for entry in entries_of(mdp, policy[last]):
                found |= target_of(mdp, entry) == state
        if found:
            break
    return found


def end_components(mdp: SparseMdp, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest sets of states that allowed choices can keep to for ever: a label a state, and those choices."""
    allowed, is_kept, rounds = allowed.copy(), np.zeros(mdp.state_count, np.bool_), 0
    if mdp.is_large:  # This often leaves the search for components next to nothing.
        confine(mdp, np.zeros(mdp.state_count, np.int32), is_kept, allowed, 1)
    while True:
        labels, rounds = components(predecessors_of(mdp, allowed)), rounds + 1
        if not confine(mdp, labels.copy(), is_kept, allowed, rounds):
            return labels, places_of(allowed)
