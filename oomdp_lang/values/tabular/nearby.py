"""Finds, for a state that a table never saw, one like it that it did.

Two tries hold the seen states, each in its own order of a state's words. A search walks down each, taking at every
level the nearest value on offer. One order starts with the words that say most about the best action, and the other
with those that no step changes, which keeps a state's parts consistent. The nearer of the two finds wins.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.model.likeness import cells_written
from oomdp_lang.native.index import MISSING
from oomdp_lang.native.intrinsics import call
from oomdp_lang.native.kernel import helper
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.tabular.rows import QTable

_MOST_WORDS = 20_000_000
_LEAST_WEIGHT = 0.1
_ONE = np.uint64(1)


class Tries(NamedTuple):
    """The seen states, in flat arrays."""

    words: np.ndarray
    """By trie and level."""
    weights: np.ndarray
    roots: np.ndarray
    """By trie, its first node and the one after its top level."""
    values: np.ndarray
    children: np.ndarray
    """A node's children run from here to the next node's. At the last level this is a row of the table."""


class Nearby(NamedTuple):
    """The tries, and room to unpack a key."""

    tries: Tries
    unpack: int
    state: np.ndarray


NO_TRIES = Tries(
    np.zeros((0, 0), np.int64), np.zeros(0), np.zeros((0, 2), np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64)
)


def new_tries(states: np.ndarray, q: QTable, frequencies: np.ndarray, task: Task) -> Tries:
    """Over the more familiar half of the states."""
    highest, best = q.best()
    rows = np.flatnonzero((frequencies > 0) & np.isfinite(highest))
    if len(rows):
        rows = rows[frequencies[rows] >= np.quantile(frequencies[rows], 0.5, method="lower")]
    rows = rows[:: max(1, len(rows) * states.shape[1] // _MOST_WORDS)]
    states = states[rows]
    varying = np.flatnonzero((states != states[:1]).any(axis=0))
    if not len(varying):
        return NO_TRIES
    weights = np.zeros(states.shape[1])
    weights[varying] = [_information(states[:, word], best[rows]) for word in varying]
    weights = weights / (weights.max() or 1.0) + _LEAST_WEIGHT
    by_relevance = varying[np.argsort(-weights[varying], kind="stable")]
    orders = np.array([by_relevance, by_relevance[np.argsort(_changeability(task)[by_relevance], kind="stable")]])
    values, children, roots = list[np.ndarray](), list[np.ndarray](), []
    for order in orders:
        ranked = np.lexsort(states[:, order[::-1]].T)
        table = states[ranked][:, order]
        starts_node = np.logical_or.accumulate(np.diff(table, axis=0, prepend=table[:1] ^ 1) != 0, axis=1)
        levels = [np.flatnonzero(column) for column in starts_node.T]
        first = sum(map(len, values))
        roots.append((first, first + len(levels[0])))
        for depth, firsts in enumerate(levels):
            first += len(firsts) + 1
            ends = np.append(firsts, len(table))
            values.append(np.append(table[firsts, depth], 0))
            is_last = depth + 1 == len(levels)
            children.append(
                np.append(rows[ranked[firsts]], 0) if is_last else first + np.searchsorted(levels[depth + 1], ends)
            )
    return Tries(orders, weights, np.array(roots), np.concatenate(values), np.concatenate(children))


def _information(values: np.ndarray, actions: np.ndarray) -> float:
    """Their mutual information."""
    codes = np.unique(values, return_inverse=True)[1]
    shares = (
        np.unique(x, return_counts=True)[1] / len(values)
        for x in (codes, actions, codes * (actions.max() + 1) + actions)
    )
    first, second, joint = (-(share * np.log(share)).sum() for share in shares)
    return max(0.0, first + second - joint)


def _changeability(task: Task) -> np.ndarray:
    """For each word: 0 if no step assigns it, 1 if its object is one of many, and else 2."""
    model, levels = task.model, np.zeros(task.layout.size, np.int64)
    for attribute in {attribute for _, attribute in cells_written(model, (model.actions, model.after))}:
        kinds = [1 if owner in task.keys.plan.moving else 2 for owner in model.owners(attribute)]
        levels[task.layout.words(attribute)] = np.repeat(kinds, attribute.width)
    return levels


@helper
def nearest_row(nearby: Nearby, key: np.ndarray) -> int:
    """The row of a seen state near the key's, or MISSING."""
    tries, nearest, least = nearby.tries, np.int64(MISSING), np.inf
    if len(tries.roots):
        call(nearby.unpack, 0, key, 0, nearby.state)
    for trie in range(len(tries.roots)):
        node, end, distance = np.uint64(tries.roots[trie, 0]), np.uint64(tries.roots[trie, 1]), 0.0
        for level in range(tries.words.shape[1]):
            word = np.uint64(tries.words[trie, level])
            value = nearby.state[word]
            for later in range(node + _ONE, end):  # No branch on the values, as a processor cannot foresee them.
                node += np.uint64(value - tries.values[later - _ONE] > tries.values[later] - value)
            distance += tries.weights[word] * (tries.values[node] != value)
            node, end = np.uint64(tries.children[node]), np.uint64(tries.children[node + _ONE])
            if distance >= least:
                break
        if distance < least:
            nearest, least = np.int64(node), distance
    return int(nearest)
