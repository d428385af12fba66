"""What an MDP's graph alone decides: who can reach what, and where a policy can stay for ever."""

from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.native.kernel import kernel
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, SparseMdp, per_choice


class Attraction(NamedTuple):
    order: np.ndarray
    """The states that can reach the marked ones, the nearest first."""
    via: np.ndarray
    """For each of them but the marked, a choice that may lead nearer."""

    def reached(self) -> np.ndarray:
        reached = np.zeros(len(self.via), np.bool_)
        reached[self.order] = True
        return reached


def attract(mdp: SparseMdp, marked: np.ndarray, allowed: np.ndarray | None = None) -> Attraction:
    """Searches back from the marked states over the allowed choices, or all."""
    allowed = np.ones(len(mdp.rewards), np.bool_) if allowed is None else allowed
    order, via = np.empty(mdp.state_count, np.int32), np.full(mdp.state_count, NO_CHOICE, np.int32)
    starts, sources = np.zeros(mdp.state_count + 2, np.int32), np.empty(len(mdp.targets), np.int32)
    count = _search_back(mdp, marked.copy(), allowed, starts, sources, order, via)
    return Attraction(order[:count], via)


@kernel
def _search_back(
    mdp: SparseMdp,
    seen: np.ndarray,
    allowed: np.ndarray,
    starts: np.ndarray,
    sources: np.ndarray,
    order: np.ndarray,
    via: np.ndarray,
) -> int:
    for target in mdp.targets:
        starts[target + 2] += 1
    for state in range(len(seen)):
        starts[state + 2] += starts[state + 1]
    count = 0
    for state in range(len(seen)):
        order[count] = state
        count += seen[state]
        for choice in range(mdp.choice_starts[state], mdp.choice_starts[state + 1]):
            for target in mdp.targets[mdp.entry_starts[choice] : mdp.entry_starts[choice + 1]]:
                sources[starts[target + 1]] = state if allowed[choice] else target
                starts[target + 1] += 1
    for position in range(len(seen)):
        if position == count:
            break
        target = order[position]
        for state in sources[starts[target] : starts[target + 1]]:
            if not seen[state]:
                seen[state], order[count] = True, state
                count += 1
                for choice in range(mdp.choice_starts[state], mdp.choice_starts[state + 1]):
                    for entry in range(mdp.entry_starts[choice], mdp.entry_starts[choice + 1]):
                        via[state] = choice if allowed[choice] and mdp.targets[entry] == target else via[state]
    return count


def surely_reaching(mdp: SparseMdp, marked: np.ndarray) -> tuple[Attraction, np.ndarray]:
    """The states from which some policy reaches a marked one for sure, and the choices that keep to them."""
    allowed = np.ones(len(mdp.rewards), np.bool_)
    while True:
        attraction = attract(mdp, marked, allowed)
        if len(attraction.order) == mdp.state_count:
            return attraction, allowed
        is_risky = allowed & mdp.leads_into(~attraction.reached())
        if not is_risky.any():
            return attraction, allowed
        allowed &= ~is_risky
        if mdp.is_chain:
            # One search does for a chain, where the loop might drop a single state a round.
            allowed &= ~attract(mdp, ~attraction.reached()).reached()[mdp.owners()]


def links(mdp: SparseMdp, weights: np.ndarray | None = None) -> Any:
    """The sparse array of which state may lead to which, with the sum of the entries' weights."""
    from scipy.sparse import csr_array

    weights = np.ones(len(mdp.targets)) if weights is None else weights.copy()
    parts = weights, mdp.targets.copy(), mdp.entry_starts[mdp.choice_starts]
    found = csr_array(parts, shape=(mdp.state_count, mdp.state_count))
    found.sum_duplicates()
    return found


def end_components(mdp: SparseMdp, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest sets of states that allowed choices can keep to for ever: a label a state, and those choices."""
    from scipy.sparse.csgraph import connected_components

    choices, owners, count = np.flatnonzero(allowed), mdp.owners(), mdp.state_count
    while True:
        part = mdp.of_choices(choices, np.bincount(owners[choices], minlength=count))
        row_starts = part.entry_starts[part.choice_starts]
        labels = connected_components(links(part), connection="strong")[1]
        stays = per_choice(part, np.logical_and, labels[part.targets] == np.repeat(labels, np.diff(row_starts)))
        if stays.all():
            return labels, choices
        choices = choices[stays]
