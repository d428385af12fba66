"""The reversed graph of an MDP: breadth-first search in it, and its strongly connected components.

The components are found as in Pearce's "A space-efficient algorithm for finding strongly connected components", 2016.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from oomdp_lang.cores import core_count
from oomdp_lang.native.intrinsics import prefetch
from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.native.threads import each
from oomdp_lang.planning.sparse_mdp import SparseMdp, choices_of, entries_of, target_of

ALL = np.zeros(0, np.bool_)
"""Stands for the marks that allow every choice."""
_AHEAD = 8
_MOST_PARTS, _CACHE_LINE = 4, 16
"""Each thread that reverses a part of the graph takes 8 bytes a state, and a line of the cache for its spare place."""


class Predecessors(NamedTuple):
    """For each state, the other states that may lead to it, once each and in ascending order."""

    starts: np.ndarray
    sources: np.ndarray


def predecessors_of(mdp: SparseMdp, allowed: np.ndarray = ALL, is_skipped: np.ndarray | None = None) -> Predecessors:
    """Over the allowed choices of the states that are not skipped."""
    count = mdp.state_count
    is_skipped = np.zeros(count, np.bool_) if is_skipped is None else is_skipped
    parts = min(core_count(), _MOST_PARTS) if mdp.is_large and 2 * np.count_nonzero(is_skipped) < count else 1
    ends = np.zeros((parts, count + 1), np.int32)

    def reverse(sources: np.ndarray, part: int) -> None:
        states = count * part // parts, count * (part + 1) // parts
        latest, spare = np.full(count, -1, np.int32), len(sources) - 1 - _CACHE_LINE * part
        _reverse(mdp, allowed, is_skipped, states, latest, ends[part, 1:], sources, spare)

    each(partial(reverse, np.zeros(0, np.int32)), range(parts))
    sources = np.empty(_to_starts(ends) + _CACHE_LINE * parts, np.int32)
    each(partial(reverse, sources), range(parts))
    return Predecessors(ends[-1] if parts == 1 else ends[-1].copy(), sources)


@scalar_kernel
def _to_starts(counts: np.ndarray) -> int:
    """Column by column, replaces each count by the sum of those before it. Gives the sum of all."""
    total = 0
    for column in range(counts.shape[1]):
        for row in range(len(counts)):
            counts[row, column], total = total, total + counts[row, column]
    return total


@scalar_kernel
def _reverse(
    mdp: SparseMdp,
    allowed: np.ndarray,
    is_skipped: np.ndarray,
    states: tuple[int, int],
    latest: np.ndarray,
    ends: np.ndarray,
    sources: np.ndarray,
    spare: int,
) -> None:
    """Moves on each target's end once for each state that leads to it. Given room for them, it writes those states."""
    for state in range(max(0, states[0]), states[1]):
        if not is_skipped[state]:
            latest[state] = state
            for choice in choices_of(mdp, state):
                if not len(allowed) or allowed[choice]:
                    for entry in entries_of(mdp, choice):
                        target = target_of(mdp, entry)
                        is_new, latest[target] = latest[target] != state, state
                        if len(sources):  # A repeat goes to the spare place, which is quicker than a branch.
                            sources[np.uint32(ends[target] if is_new else spare)] = state
                        ends[target] += is_new


@scalar_kernel
def search_back(graph: Predecessors, seen: np.ndarray, order: np.ndarray, count: int) -> int:
    """Adds to the first so many of the order all states that can reach them, and gives the new count."""
    position = 0
    while position < count:
        prefetch(graph.starts, order[np.uint32(min(position + 2 * _AHEAD, count - 1))])
        prefetch(graph.sources, graph.starts[np.uint32(order[np.uint32(min(position + _AHEAD, count - 1))])])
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
