"""What a matrix's graph alone decides: who can reach what, and where a policy can stay for ever."""

from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.native.kernel import kernel
from oomdp_lang.planning.matrix import NO_CHOICE, Matrix, per_choice


class Attraction(NamedTuple):
    order: np.ndarray
    """The states that can reach the marked ones, the nearest first."""
    via: np.ndarray
    """For each of them but the marked, a choice that may lead nearer."""

    def reached(self) -> np.ndarray:
        reached = np.zeros(len(self.via), np.bool_)
        reached[self.order] = True
        return reached


def attract(matrix: Matrix, marked: np.ndarray, allowed: np.ndarray | None = None) -> Attraction:
    """Searches back from the marked states over the allowed choices, or all."""
    allowed = np.ones(len(matrix.rewards), np.bool_) if allowed is None else allowed
    order, via = np.empty(matrix.state_count, np.int32), np.full(matrix.state_count, NO_CHOICE, np.int32)
    starts, sources = np.zeros(matrix.state_count + 2, np.int32), np.empty(len(matrix.targets), np.int32)
    count = _search_back(matrix, marked.copy(), allowed, starts, sources, order, via)
    return Attraction(order[:count], via)


@kernel
def _search_back(
    matrix: Matrix,
    seen: np.ndarray,
    allowed: np.ndarray,
    starts: np.ndarray,
    sources: np.ndarray,
    order: np.ndarray,
    via: np.ndarray,
) -> int:
    for target in matrix.targets:
        starts[target + 2] += 1
    for state in range(len(seen)):
        starts[state + 2] += starts[state + 1]
    count = 0
    for state in range(len(seen)):
        order[count] = state
        count += seen[state]
        for choice in range(matrix.choice_starts[state], matrix.choice_starts[state + 1]):
            for target in matrix.targets[matrix.entry_starts[choice] : matrix.entry_starts[choice + 1]]:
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
                for choice in range(matrix.choice_starts[state], matrix.choice_starts[state + 1]):
                    for entry in range(matrix.entry_starts[choice], matrix.entry_starts[choice + 1]):
                        via[state] = choice if allowed[choice] and matrix.targets[entry] == target else via[state]
    return count


def surely_reaching(matrix: Matrix, marked: np.ndarray) -> tuple[Attraction, np.ndarray]:
    """The states from which some policy reaches a marked one for sure, and the choices that keep to them."""
    allowed = np.ones(len(matrix.rewards), np.bool_)
    while True:
        attraction = attract(matrix, marked, allowed)
        if len(attraction.order) == matrix.state_count:
            return attraction, allowed
        is_risky = allowed & matrix.leads_into(~attraction.reached())
        if not is_risky.any():
            return attraction, allowed
        allowed &= ~is_risky
        if matrix.is_chain:
            # One search does for a chain, where the loop might drop a single state a round.
            allowed &= ~attract(matrix, ~attraction.reached()).reached()[matrix.owners()]


def links(matrix: Matrix) -> Any:
    """The sparse array of which state may lead to which."""
    from scipy.sparse import csr_array

    parts = np.ones(len(matrix.targets)), matrix.targets.copy(), matrix.entry_starts[matrix.choice_starts]
    found = csr_array(parts, shape=(matrix.state_count, matrix.state_count))
    found.sum_duplicates()
    return found


def end_components(matrix: Matrix, allowed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The largest sets of states that allowed choices can keep to for ever: a label a state, and those choices."""
    from scipy.sparse.csgraph import connected_components

    choices, owners, count = np.flatnonzero(allowed), matrix.owners(), matrix.state_count
    while True:
        part = matrix.of_choices(choices, np.bincount(owners[choices], minlength=count))
        row_starts = part.entry_starts[part.choice_starts]
        labels = connected_components(links(part), connection="strong")[1]
        stays = per_choice(part, np.logical_and, labels[part.targets] == np.repeat(labels, np.diff(row_starts)))
        if stays.all():
            return labels, choices
        choices = choices[stays]
