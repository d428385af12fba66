"""A sparse distributed memory over sets of objects: MacGlashan, 2013, section 5.2. Its unit is the radii.

The active features of a state s are the exemplars h of positive similarity, with strengths proportional to it:

    μ(s, h) = 1 − max_i ‖s_i − h_m(i)‖    for the matching m of objects whose sum of distances is least    (5.9)

If every matched pair of points is nearer than 1, so are the points' sorted coordinates, axis by axis. Those do not
depend on the order of objects, so one k-d tree over them finds every exemplar that can be active.
"""

import math
from typing import NamedTuple

import numpy as np

from oomdp_lang import limits
from oomdp_lang.native.intrinsics import load, random_below, random_unit
from oomdp_lang.native.kernel import Closure, Context, helper, kernel
from oomdp_lang.values.linear.coding import UNSEEN_ROW, Active, Shape, normalise, reset_order
from oomdp_lang.values.linear.matching import Matcher, match, new_matcher
from oomdp_lang.values.linear.neighbours import Tree, insert, near, new_tree
from oomdp_lang.values.weights import Weights

_NOBODY = -1
_TRIES_EACH = 3


class _Memory(NamedTuple):
    active: Active
    shape: Shape
    least_active: int
    limit: int
    exemplars: np.ndarray
    rows: np.ndarray
    size: np.ndarray
    tree: Tree
    matcher: Matcher
    found: np.ndarray
    sorted_point: np.ndarray
    candidate: np.ndarray
    partners: np.ndarray
    """After `_similarity`, for each point of the first state, where its partner starts in the second."""
    weights: Weights
    generator: np.ndarray


class Memory:
    """One subset's exemplars. It keeps `least_active` within reach of a state, and at most `limit` in all."""

    def __init__(self, shape: Shape, least_active: int, limit: int) -> None:
        self.most_active, self.most_new = limits.ACTIVE_EXEMPLARS, 2 * least_active
        self._shape, self._least_active, self._limit = shape, least_active, limit
        self._exemplars, self._rows = np.zeros((0, len(shape.is_exact))), np.zeros(0, np.int64)
        self._size = np.zeros(1, np.int64)
        self._tree: Tree | None = None

    def coder(self, active: Active, capacity: int, weights: Weights, generator: np.ndarray) -> Closure:
        """With room for the capacity. A learner's tree is built anew, which also tidies it after moves."""
        shape, axes = self._shape, len(self._shape.is_exact)
        is_stale = self._tree is None or capacity > 0
        if capacity > len(self._rows):
            self._exemplars, self._rows = np.resize(self._exemplars, (capacity, axes)), np.resize(self._rows, capacity)
        tree = new_tree(len(self._rows), axes) if is_stale or self._tree is None else self._tree
        memory = _Memory(
            active,
            shape,
            self._least_active,
            self._limit,
            self._exemplars,
            self._rows,
            self._size,
            tree._replace(pending=np.empty_like(tree.pending)),
            new_matcher(int(shape.blocks["points"].max(initial=1))),
            np.empty(len(self._rows) + 1, np.int64),
            np.zeros(axes),
            np.zeros(axes),
            np.zeros(axes, np.int64),
            weights,
            generator,
        )
        if is_stale:
            _build_tree(memory, np.random.default_rng(0).permutation(int(self._size[0])))
            self._tree = tree
        return Closure(_code, memory)

    def arrays(self) -> dict[str, np.ndarray]:
        """What a policy keeps of it."""
        return {"exemplars": self._exemplars[: self._size[0]].copy(), "rows": self._rows[: self._size[0]].copy()}

    def restore(self, arrays: dict[str, np.ndarray]) -> None:
        """Takes back what `arrays` gave, or raises ValueError."""
        exemplars, self._rows = np.ascontiguousarray(arrays["exemplars"], np.float64), arrays["rows"]
        if exemplars.shape != (len(self._rows), len(self._shape.is_exact)) or not (np.abs(exemplars) < 2**31).all():
            raise ValueError("its exemplars do not fit its features")
        self._exemplars, self._size[0] = exemplars, len(exemplars)


@kernel
def _build_tree(memory: _Memory, order: np.ndarray) -> None:
    for exemplar in order:
        _sort_axes(memory, memory.exemplars[exemplar])
        insert(memory.tree, exemplar, memory.sorted_point)


def _code(context: Context, _: int, adds: int, __: int) -> int:
    """Lists the active exemplars, after adding some where there are too few (rules 1 and 2 of section 5.2.3)."""
    memory = load(context)
    active, first = memory.active, memory.active.counts[0]
    state = active.vector[memory.shape.start : memory.shape.start + len(memory.candidate)]
    for is_final in (not adds, True):
        active.counts[0] = first
        for exemplar in memory.found[: _look_up(memory, state, _NOBODY)]:
            _activate(memory, state, exemplar, first)
        missing = memory.least_active - (active.counts[0] - first)
        if is_final or missing <= 0:
            break
        _fill_in(memory, state, missing)
    if active.counts[0] == first:
        reset_order(active, memory.shape, first)
        active.rows[first], active.strengths[first], active.counts[0] = UNSEEN_ROW, 1.0, first + 1
    normalise(active, memory.shape, first)
    return 0


@helper
def _sort_axes(memory: _Memory, state: np.ndarray) -> None:
    point = memory.sorted_point
    for block in memory.shape.blocks:
        for position in range(block.start, block.start + block.points * block.dimensions):
            hole = position
            while hole - block.dimensions >= block.start and point[hole - block.dimensions] > state[position]:
                point[hole] = point[hole - block.dimensions]
                hole -= block.dimensions
            point[hole] = state[position]


@helper
def _look_up(memory: _Memory, state: np.ndarray, leaving: int) -> int:
    _sort_axes(memory, state)
    return near(memory.tree, memory.sorted_point, memory.found, leaving)


@helper
def _distance(first: np.ndarray, start: int, second: np.ndarray, other_start: int, dimensions: int) -> float:
    total = 0.0
    for axis in range(dimensions):
        total += (first[start + axis] - second[other_start + axis]) ** 2
    return math.sqrt(total)


@helper
def _similarity(memory: _Memory, first: np.ndarray, second: np.ndarray) -> float:
    """The triangle kernel of the farthest matched pair (equation 5.9). It is 0 or less beyond the radius."""
    farthest, matcher = 0.0, memory.matcher
    for block in memory.shape.blocks:
        size = block.dimensions
        if block.points == 1:
            farthest = max(farthest, _distance(first, block.start, second, block.start, size))
            memory.partners[block.start] = block.start
            continue
        for row in range(block.points):
            for column in range(block.points):
                matcher.costs[row, column] = _distance(
                    first, block.start + row * size, second, block.start + column * size, size
                )
        match(matcher, block.points)
        for column in range(block.points):
            farthest = max(farthest, matcher.costs[matcher.partner[column], column])
            memory.partners[block.start + matcher.partner[column] * size] = block.start + column * size
    return 1 - farthest


@helper
def _activate(memory: _Memory, state: np.ndarray, exemplar: int, first: int) -> None:
    active, shape, strength = memory.active, memory.shape, _similarity(memory, state, memory.exemplars[exemplar])
    if strength <= 0:
        return
    feature = active.counts[0]
    if feature - first < limits.ACTIVE_EXEMPLARS:
        active.counts[0] += 1
    else:
        feature = first
        for other in range(first, active.counts[0]):
            feature = other if active.strengths[other] < active.strengths[feature] else feature
        if active.strengths[feature] >= strength:
            return
    active.rows[feature], active.strengths[feature] = memory.rows[exemplar], strength
    reset_order(active, shape, feature)
    for block in shape.blocks:
        for point in range(block.points if block.points > 1 and active.ranks.shape[1] else 0):
            partner = (memory.partners[block.start + point * block.dimensions] - block.start) // block.dimensions
            active.ranks[feature, shape.ids[block.first_id + point]] = shape.ids[block.first_id + partner]


@helper
def _nearest(memory: _Memory, state: np.ndarray, leaving: int) -> tuple[int, float]:
    nearest, most = _NOBODY, 0.0
    for exemplar in memory.found[: _look_up(memory, state, leaving)]:
        similarity = _similarity(memory, state, memory.exemplars[exemplar])
        if similarity > most:
            nearest, most = exemplar, similarity
    return nearest, most


@helper
def _fill_in(memory: _Memory, state: np.ndarray, missing: int) -> None:
    """Adds the state itself, then random neighbours, but none that is too like an exemplar (equation 5.10)."""
    most_alike = 1 - 1 / (memory.least_active - 1) if memory.least_active > 2 else 0.5
    for attempt in range(_TRIES_EACH * missing):
        _neighbour(memory, state, 1.0 if attempt else 0.0)
        if missing and _nearest(memory, memory.candidate, _NOBODY)[1] <= most_alike:
            missing -= 1
            exemplar = memory.size[0]
            if exemplar < memory.limit:
                memory.rows[exemplar] = memory.active.counts[1]
                memory.size[0] += 1
                memory.active.counts[1] += 1
            else:
                exemplar = _release(memory)
                memory.active.counts[2] += 2
            for axis in range(len(state)):
                memory.exemplars[exemplar, axis] = memory.candidate[axis]
            _sort_axes(memory, memory.candidate)
            insert(memory.tree, exemplar, memory.sorted_point)


@helper
def _neighbour(memory: _Memory, state: np.ndarray, reach: float) -> None:
    """Moves each point of the state to a uniform place in the ball around it."""
    point, is_exact, generator = memory.candidate, memory.shape.is_exact, memory.generator
    for block in memory.shape.blocks:
        for start in range(block.start, block.start + block.points * block.dimensions, block.dimensions):
            square, free = 1e-300, 0
            for axis in range(start, start + block.dimensions):
                normal = math.sqrt(-2 * math.log(1 - random_unit(generator))) * math.cos(
                    math.tau * random_unit(generator)
                )
                point[axis] = 0.0 if is_exact[axis] else normal
                square, free = square + point[axis] ** 2, free + (not is_exact[axis])
            scale = reach * random_unit(generator) ** (1 / max(free, 1)) / math.sqrt(square)
            for axis in range(start, start + block.dimensions):
                point[axis] = state[axis] + scale * point[axis]


@helper
def _release(memory: _Memory) -> int:
    """Frees a random exemplar of a full memory. The one most like it moves halfway towards it."""
    exemplar, weights = random_below(memory.generator, memory.size[0]), memory.weights
    heir = _nearest(memory, memory.exemplars[exemplar], exemplar)[0]
    if heir != _NOBODY:
        moving, leaving = memory.exemplars[heir], memory.exemplars[exemplar]
        _look_up(memory, moving, heir)
        _similarity(memory, moving, leaving)
        for block in memory.shape.blocks:
            for start in range(block.start, block.start + block.points * block.dimensions, block.dimensions):
                for axis in range(block.dimensions):
                    moving[start + axis] = (moving[start + axis] + leaving[memory.partners[start] + axis]) / 2
        _sort_axes(memory, moving)
        insert(memory.tree, heir, memory.sorted_point)
    row = memory.rows[exemplar]
    weights.frequencies[row] = 0
    for column in range(weights.values.shape[1]):
        weights.values[row, column], weights.stamps[row, column] = weights.values[UNSEEN_ROW, column], 0
        weights.visits[row, column] = 0
    return exemplar
