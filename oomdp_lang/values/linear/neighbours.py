"""A k-d tree that grows, and finds the points that differ from a query by less than 1 in every coordinate."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.intrinsics import leading_zeros
from oomdp_lang.native.kernel import helper

BUCKET = 32
_LEAF = -1
_NODE = np.dtype([("axis", "i4"), ("size", "i4"), ("low", "i4"), ("high", "i4"), ("cut", "f8")])
"""A leaf's `low` is its bucket."""


class Tree(NamedTuple):
    """Its nodes, in flat arrays."""

    nodes: np.ndarray
    counts: np.ndarray
    """The nodes and buckets in use."""
    members: np.ndarray
    coordinates: np.ndarray
    """By bucket, axis and member, so that a whole bucket is tested at once."""
    pending: np.ndarray


def new_tree(capacity: int, axes: int) -> Tree:
    """A split leaves both halves half full, so this many insertions cannot use up the buckets."""
    buckets = 2 * capacity // BUCKET + 2
    nodes = np.zeros(2 * buckets, _NODE)
    nodes["axis"] = _LEAF
    members, coordinates = np.zeros((buckets, BUCKET), np.int64), np.zeros((buckets, axes, BUCKET))
    return Tree(nodes, np.ones(2, np.int64), members, coordinates, np.zeros(2 * buckets, np.int64))


@helper
def insert(tree: Tree, member: int, point: np.ndarray) -> None:
    """Adds a point under a number."""
    node = tree.nodes[0]
    while node.axis != _LEAF or node.size == BUCKET:
        if node.axis == _LEAF:
            _split(tree, node)
        node = tree.nodes[node.low if point[node.axis] < node.cut else node.high]
    tree.members[node.low, node.size] = member
    for axis in range(len(point)):
        tree.coordinates[node.low, axis, node.size] = point[axis]
    node.size += 1


@helper
def _move(tree: Tree, bucket: int, slot: int, to_bucket: int, to_slot: int) -> None:
    tree.members[to_bucket, to_slot] = tree.members[bucket, slot]
    for axis in range(tree.coordinates.shape[1]):
        tree.coordinates[to_bucket, axis, to_slot] = tree.coordinates[bucket, axis, slot]


@helper
def _split(tree: Tree, node: np.record) -> None:
    """Halves a leaf along its widest axis. Points on the cut may lie on either side."""
    bucket, fresh, widest, half = node.low, tree.counts[1], -1.0, BUCKET // 2
    for axis in range(tree.coordinates.shape[1]):
        least, most = np.inf, -np.inf
        for value in tree.coordinates[bucket, axis]:
            least, most = min(least, value), max(most, value)
        if most - least > widest:
            widest, node.axis = most - least, axis
    values = tree.coordinates[bucket, node.axis]
    for moved in range(half):
        top = 0
        for slot in range(BUCKET - moved):
            top = slot if values[slot] > values[top] else top
        node.cut = values[top]
        _move(tree, bucket, top, fresh, moved)
        _move(tree, bucket, BUCKET - moved - 1, bucket, top)
    node.low, node.high = tree.counts[0], tree.counts[0] + 1
    low, high = tree.nodes[node.low], tree.nodes[node.high]
    low.low, low.size, high.low, high.size = bucket, half, fresh, half
    tree.counts[0] += 2
    tree.counts[1] += 1


@helper
def near(tree: Tree, point: np.ndarray, found: np.ndarray, leaving: int) -> int:
    """Lists the members near a point, and gives their number. The one that is leaving, if any, is taken out."""
    count, pending = 0, 1
    tree.pending[0] = 0
    while pending:
        pending -= 1
        node = tree.nodes[tree.pending[pending]]
        if node.axis != _LEAF:
            tree.pending[pending] = node.low
            pending += point[node.axis] - 1 < node.cut
            tree.pending[pending] = node.high
            pending += point[node.axis] + 1 > node.cut
            continue
        is_near = (1 << node.size) - 1
        for axis in range(len(point)):
            values, centre, bits = tree.coordinates[node.low, axis], point[axis], 0
            for slot in range(BUCKET):
                bits |= (abs(values[slot] - centre) < 1) << slot
            is_near &= bits
            if not is_near:
                break
        while is_near:
            slot = 63 - leading_zeros(is_near)
            is_near ^= 1 << slot
            if tree.members[node.low, slot] == leaving:
                node.size -= 1
                _move(tree, node.low, node.size, node.low, slot)
            else:
                found[count] = tree.members[node.low, slot]
                count += 1
    return count
