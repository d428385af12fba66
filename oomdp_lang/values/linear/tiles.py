"""Tile coding (CMAC) over sets of objects: MacGlashan, 2013, section 5.1.

In units of the widths, tiling k of n puts a vector x in the tile ⌊x + offset_k⌋, after which the objects of each class
are sorted by their tiles. A state's n tiles are its active features, each of strength 1 / n. A smooth tile's strength
is proportional to min_j (1 − |2 frac(x_j + offset_kj) − 1|). A tile is known by its coordinates, not by a hash.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.codegen.features import Block
from oomdp_lang.native.index import MISSING, Index, enter, find, index_of
from oomdp_lang.native.intrinsics import load
from oomdp_lang.native.kernel import Closure, Context, helper
from oomdp_lang.values.linear.coding import UNSEEN_ROW, Active, Shape, normalise, reset_order
from oomdp_lang.values.weights import Weights

_FAINTEST = 1e-6


class _Tiling(NamedTuple):
    active: Active
    shape: Shape
    offsets: np.ndarray
    is_smooth: bool
    tiles: Index
    rows: np.ndarray
    points: int
    coordinates: np.ndarray
    ordered: np.ndarray
    order: np.ndarray
    key: np.ndarray


class Tiles:
    """A tile's key has 32 bits for its tiling and for each coordinate, with each block's points in ascending order."""

    def __init__(self, blocks: list[Block], shape: Shape, tilings: int, is_smooth: bool) -> None:
        self.most_active = self.most_new = tilings
        self._shape, self._is_smooth = shape, is_smooth
        # Odd multiples keep the tilings off the diagonal. The objects of a cell must share their offsets.
        steps, dimensions = list[int](), 0
        for block in blocks:
            steps += [2 * (dimensions + position) + 1 for position in range(len(block.dimensions))] * block.points
            dimensions += len(block.dimensions)
        self._offsets = np.where(shape.is_exact, 0.5, (np.outer(np.arange(tilings), steps) % tilings + 0.5) / tilings)
        self._index = index_of(np.zeros((0, len(steps) // 2 + 1), np.int64))
        self._rows = np.zeros(0, np.int64)

    def coder(self, active: Active, capacity: int, weights: Weights, generator: np.ndarray) -> Closure:
        """`code(context, _, adds, _)` appends the state's features to the active ones. It has room for the capacity."""
        used, size = int(self._index.size[0]), len(self._shape.is_exact)
        if capacity > len(self._rows):
            self._index, self._rows = index_of(self._index.keys[:used], capacity), np.resize(self._rows, capacity)
        points, buffers = int(self._shape.blocks["points"].sum()), (size, size, size + 1, size // 2 + 1)
        known = active, self._shape, self._offsets, self._is_smooth, self._index, self._rows, points
        return Closure(_code, _Tiling._make([*known, *(np.zeros(length, np.int64) for length in buffers)]))

    def arrays(self) -> dict[str, np.ndarray]:
        """What a policy keeps of it."""
        used = int(self._index.size[0])
        return {"keys": self._index.keys[:used].copy(), "rows": self._rows[:used].copy(), "offsets": self._offsets}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Takes back what `arrays` gave, or raises ValueError."""
        keys, self._rows, offsets = arrays["keys"], arrays["rows"], arrays["offsets"]
        if keys.shape != (len(self._rows), self._index.keys.shape[1]) or offsets.shape != self._offsets.shape:
            raise ValueError("its tiles do not fit its features")
        if not ((offsets >= 0) & (offsets < 1)).all():
            raise ValueError("its tilings are not shifted by a part of a tile")
        self._index, self._offsets = index_of(keys), np.ascontiguousarray(offsets, np.float64)


def _code(context: Context, _: int, adds: int, __: int) -> int:
    """Lists one tile of each tiling."""
    tiling = load(context)
    active, shape, first = tiling.active, tiling.shape, tiling.active.counts[0]
    vector, size = active.vector[shape.start :], len(tiling.coordinates)
    has_order = len(shape.blocks) < tiling.points
    for number in range(len(tiling.offsets)):
        feature, centring = np.uint64(first + number), 1.0
        for position in range(size):
            value = vector[position] + tiling.offsets[number, position]
            tiling.coordinates[position] = math.floor(value)
            if tiling.is_smooth:
                centring = min(centring, 1 - abs(2 * (value - math.floor(value)) - 1))
        reset_order(active, shape, first + number)
        if has_order:
            _put_in_order(tiling, first + number)
        _write_key(tiling.key, number, tiling.ordered if has_order else tiling.coordinates)
        known = tiling.tiles.size[0]
        tile = enter(tiling.tiles, tiling.key) if adds else find(tiling.tiles, tiling.key)
        if tile == known:
            tiling.rows[tile] = active.counts[1]
            active.counts[1] += 1
        active.rows[feature] = UNSEEN_ROW if tile == MISSING else tiling.rows[np.uint64(tile)]
        active.strengths[feature] = max(centring, _FAINTEST)
    active.counts[0] += len(tiling.offsets)
    normalise(active, shape, first)
    return 0


@helper
def _write_key(key: np.ndarray, number: int, coordinates: np.ndarray) -> None:
    word = number
    for position in range(len(coordinates)):
        bits = coordinates[position] & 0xFFFFFFFF
        word = bits if position & 1 else word | bits << 32
        key[np.uint64((position + 1) >> 1)] = word
    key[np.uint64(len(coordinates) >> 1)] = word


@helper
def _put_in_order(tiling: _Tiling, feature: int) -> None:
    for block in tiling.shape.blocks:
        _sort_points(tiling, block, feature)
        for place in range(block.points):
            start, own = block.start + place * block.dimensions, block.start + tiling.order[place] * block.dimensions
            for axis in range(block.dimensions):
                tiling.ordered[np.uint64(start + axis)] = tiling.coordinates[np.uint64(own + axis)]


@helper
def _sort_points(tiling: _Tiling, block: Any, feature: int) -> None:
    order, active, ids = tiling.order, tiling.active, tiling.shape.ids[block.first_id :]
    for point in range(block.points):
        hole = point
        while hole and _compare(tiling.coordinates, block, order[hole - 1], point) > 0:
            order[hole] = order[hole - 1]
            hole -= 1
        order[hole] = point
    for place in range(block.points if block.points > 1 and active.ranks.shape[1] else 0):
        active.ranks[feature, ids[order[place]]] = ids[place]
        if place and _compare(tiling.coordinates, block, order[place - 1], order[place]) == 0:
            active.first_twins[feature, ids[place]] = active.first_twins[feature, ids[place - 1]]


@helper
def _compare(coordinates: np.ndarray, block: Any, first: int, second: int) -> int:
    for position in range(block.start, block.start + block.dimensions):
        difference = (
            coordinates[position + first * block.dimensions] - coordinates[position + second * block.dimensions]
        )
        if difference:
            return difference
    return 0
