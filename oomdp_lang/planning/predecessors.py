"""The reversed graph of an MDP: breadth-first search in it, and its strongly connected components.

The components are found as in Pearce's "A space-efficient algorithm for finding strongly connected components", 2016.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.planning.sparse_mdp import SparseMdp, choices_of, entries_of, target_of

ALL = np.zeros(0, np.bool_)
"""Stands for the marks that allow every choice."""


class Predecessors(NamedTuple):
    """For each state, the other states that may lead to it, once each and in ascending order."""

    starts: np.ndarray
    sources: np.ndarray


def predecessors_of(mdp: SparseMdp, allowed: np.ndarray = ALL, is_skipped: np.ndarray | None = None) -> Predecessors:
    """Over the allowed choices of the states that are not skipped."""
    count = mdp.state_count
    is_skipped = np.zeros(count, np.bool_) if is_skipped is None else is_skipped
    # Only the part of the targets that is written takes memory.
    ends, targets = np.empty(count, np.int32), np.empty(len(mdp.targets) + 1, np.int32)
    starts = np.zeros(count + 2, np.int32)
    size = _distinct_targets(mdp, allowed, is_skipped, np.full(count, -1, np.int32), ends, targets)
    sources = np.empty(size, np.int32)
    _reverse(ends, targets[:size], starts, sources)
    return Predecessors(starts[:-1], sources)


@scalar_kernel
def _distinct_targets(
    mdp: SparseMdp,
    allowed: np.ndarray,
    is_skipped: np.ndarray,
    latest: np.ndarray,
    ends: np.ndarray,
    targets: np.ndarray,
) -> int:
    size = 0
    for state in range(len(ends)):
        if not is_skipped[state]:
            latest[state] = state
            for choice in choices_of(mdp, state):
                if not len(allowed) or allowed[choice]:
                    for entry in entries_of(mdp, choice):
                        target = targets[np.uint32(size)] = target_of(mdp, entry)
                        size, latest[target] = size + (latest[target] != state), state
        ends[state] = size
    return size


@scalar_kernel
def _reverse(ends: np.ndarray, targets: np.ndarray, starts: np.ndarray, sources: np.ndarray) -> None:
    for target in targets:
        starts[np.uint32(target + 2)] += 1
    for state in range(len(ends)):
        starts[state + 2] += starts[state + 1]
    first = 0
    for state, end in enumerate(ends):
        for position in range(first, end):
            following = np.uint32(targets[np.uint32(position)] + 1)
            sources[np.uint32(starts[following])] = state
            starts[following] += 1
        first = end


@scalar_kernel
def search_back(graph: Predecessors, seen: np.ndarray, order: np.ndarray, count: int) -> int:
    """Adds to the first so many of the order all states that can reach them, and gives the new count."""
    position = 0
    while position < count:
        target = np.uint32(order[np.uint32(position)])
        for place in range(graph.starts[target], graph.starts[target + 1]):
            state = np.uint32(graph.sources[np.uint32(place)])
            if not seen[state]:
                seen[state], order[np.uint32(count)] = True, state
                count += 1
        position += 1
    return count


def components(graph: Predecessors) -> np.ndarray:
    """A label for each state, from 0 up. A state leads only to those of its own label or a lower one."""
    count = len(graph.starts) - 1
    labels = np.zeros(count, np.int32)
    labels -= _label(graph, labels, np.empty(count, np.int32), np.empty((count, 2), np.int32))
    return labels


@scalar_kernel
def _label(graph: Predecessors, ranks: np.ndarray, stack: np.ndarray, frames: np.ndarray) -> int:
    """Gives the least label. Visits count up from 1 and labels down from the top, so that they never meet.

    The stack has the search's path at its bottom, and the states that wait for their root at its top. A frame has the
    place of a state's next edge, and the rank of its visit.
    """
    visit, label, waiting = 1, len(ranks), len(ranks)
    for first in range(len(ranks)):
        if ranks[first]:
            continue
        state, place, own, depth = first, int(graph.starts[first]), visit, 0
        ranks[state], visit = visit, visit + 1
        while True:
            if place < graph.starts[np.uint32(state + 1)]:
                other = int(np.uint32(graph.sources[np.uint32(place)]))
                if ranks[other]:
                    ranks[np.uint32(state)], place = min(ranks[np.uint32(state)], ranks[other]), place + 1
                else:
                    stack[depth], frames[depth, 0], frames[depth, 1] = state, place, own
                    state, place, own, depth = other, int(graph.starts[other]), visit, depth + 1
                    ranks[other], visit = visit, visit + 1
                continue
            if ranks[state] == own:
                while waiting < len(ranks) and ranks[stack[waiting]] >= own:
                    ranks[stack[waiting]], waiting = label, waiting + 1
                ranks[state], label, visit = label, label - 1, own
            else:
                waiting -= 1
                stack[waiting] = state
            if not depth:
                break
            depth -= 1
            state, place, own = int(stack[depth]), int(frames[depth, 0]), int(frames[depth, 1])
    return label + 1
