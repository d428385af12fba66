"""The automorphism group of a task's fixed data, by individualisation and refinement.

Source: McKay, "Practical graph isomorphism" (1981). The cells that differ from their attribute's usual value are the
edges of a coloured hypergraph on the objects. Along one path to a discrete colouring, from its end back, each object
that might take the place of the one individualised is tried. Hashes only guide this: each automorphism is verified.
"""

import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from oomdp_lang import limits
from oomdp_lang.codegen.layout import usual_word
from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel

Cells = Mapping[ir.Attribute, np.ndarray]
"""The words of each attribute, by owner, then by each index, then by the item of a tuple."""
_SPARE_REFINEMENTS = 200


class TooSymmetric(Exception):
    """The group has too many elements to list."""


class _Relation:
    """The cells of one attribute that have an object or an unusual value."""

    def __init__(self, label: int, attribute: ir.Attribute, cells: np.ndarray, model: TaskModel) -> None:
        self.cells, self._refers = cells, isinstance(attribute.type, types.Ref)
        self._places = np.nonzero(cells != (types.NO_OBJECT if self._refers else usual_word(cells)))
        self._values = cells[self._places]
        firsts = (axis.values.start if isinstance(axis.type, types.Ref) else None for axis in attribute.axes)
        self._axes = list(zip(self._places, (model.owners(attribute).start, *firsts, None), strict=True))
        """The coordinates of the cells, each with the first id if it stands for objects."""
        self._objects = [at + first for at, first in self._axes if first is not None] + [self._values] * self._refers
        plain = [at for at, first in self._axes if first is None] + [self._values] * (not self._refers)
        self._labels = np.full(len(self._values), label, np.uint64)
        for part in (*plain, *(ids == self._objects[0] for ids in self._objects[1:])):
            self._labels = _mix(self._labels) + part.astype(np.uint64)

    def add_neighbours(self, colours: np.ndarray, hashes: np.ndarray) -> None:
        edges = self._labels
        for ids in self._objects:
            edges = _mix(edges) + colours[ids]
        for ids in self._objects:
            edges = _mix(edges)
            np.add.at(hashes, ids, edges)

    def maps_onto(self, other: "_Relation", images: np.ndarray) -> bool:
        moved = tuple(at if first is None else images[at + first] - first for at, first in self._axes)
        values = images[self._values] if self._refers else self._values
        is_same_background = self is other or self._refers or usual_word(self.cells) == usual_word(other.cells)
        return is_same_background and len(values) == len(other._values) and np.array_equal(other.cells[moved], values)


class _Graph:
    """Some data as a hypergraph, and how often its colours may still be refined."""

    def __init__(self, data: Cells, model: TaskModel) -> None:
        self.relations = [_Relation(label, *pair, model) for label, pair in enumerate(data.items())]
        colours = np.zeros(len(model.population.names), np.uint64)
        for number, cell in enumerate(model.cells):
            colours[list(cell)] = number
        self._refinements = 2 * len(colours) + _SPARE_REFINEMENTS
        self.colours = self.refined(colours)

    def refined(self, colours: np.ndarray, singled_out: int = -1) -> np.ndarray:
        self._refinements -= 1
        if self._refinements < 0:
            raise TooSymmetric
        colours, count = _mix(_mix(colours) + (np.arange(len(colours)) == singled_out)), 0
        while count < (count := len(set(colours.tolist()))) < len(colours):
            hashes = colours.copy()
            for relation in self.relations:
                relation.add_neighbours(colours, hashes)
            colours = _mix(hashes)
        return colours

    def maps_onto(self, other: "_Graph", images: np.ndarray) -> bool:
        return all(ours.maps_onto(theirs, images) for ours, theirs in zip(self.relations, other.relations, strict=True))


class Symmetry:
    """The renamings that leave the data as it is. Each is one of the `elements`, after one within sets of `twins`."""

    def __init__(self, data: Cells, model: TaskModel) -> None:
        self._model, self._graph = model, _Graph(data, model)
        colours, self._identity = self._graph.colours, np.arange(len(model.population.names))
        classes = (np.flatnonzero(colours == colour) for colour in _shared_colours(colours))
        self.twins = [members for members in classes if self._are_twins(members)]
        self._path, self._base = [self._without_twins(self._graph)], list[int]()
        while len(shared := _shared_colours(self._path[-1])):
            if 2 ** len(self._base) >= limits.SYMMETRIES:
                raise TooSymmetric
            self._base.append(int(np.argmax(self._path[-1] == shared[0])))
            self._path.append(self._graph.refined(self._path[-1], self._base[-1]))
        self.elements = self._group()
        """Each row maps objects to objects. The first is the identity."""

    @property
    def order(self) -> int:
        """The number of renamings."""
        return len(self.elements) * math.prod(math.factorial(len(members)) for members in self.twins)

    def isomorphism(self, data: Cells) -> np.ndarray | None:
        """For each object, the one that has its part in other data, if that is this data with objects renamed."""
        other = _Graph(data, self._model)
        with suppress(TooSymmetric):
            return self._leaf(other, 0, self._without_twins(other))
        return None

    def _are_twins(self, members: np.ndarray) -> bool:
        """A swap and a rotation generate all orders."""
        swap, rotation = self._identity.copy(), self._identity.copy()
        swap[members[:2]], rotation[members] = members[1::-1], np.roll(members, 1)
        return all(self._graph.maps_onto(self._graph, images) for images in (swap, rotation))

    def _without_twins(self, graph: _Graph) -> np.ndarray:
        """The graph's colours, with one for each twin."""
        colours = graph.colours.copy()
        for ours in self.twins:
            members = np.flatnonzero(graph.colours == self._graph.colours[ours[0]])
            colours[members] = _mix(colours[members] + np.arange(len(members), dtype=np.uint64))
        return colours

    def _group(self) -> np.ndarray:
        generators, elements = [], self._identity[None]
        for level, point in reversed(list(enumerate(self._base))):
            colours = self._path[level]
            for other in np.flatnonzero(colours == colours[point]).tolist():
                if other in elements[:, point]:
                    continue
                if (found := self._leaf(self._graph, level + 1, self._graph.refined(colours, other))) is not None:
                    generators.append(found)
                    elements = _closure(self._identity, generators)
        return elements

    def _leaf(self, graph: _Graph, level: int, colours: np.ndarray) -> np.ndarray | None:
        """An isomorphism that takes the path's colouring at a level to this one of the graph."""
        ours = self._path[level]
        if not np.array_equal(np.sort(ours), np.sort(colours)):
            return None
        if level == len(self._base):
            images = np.argsort(colours)[np.argsort(np.argsort(ours))]
            return images if self._graph.maps_onto(graph, images) else None
        others = np.flatnonzero(colours == ours[self._base[level]]).tolist()
        leaves = (self._leaf(graph, level + 1, graph.refined(colours, other)) for other in others)
        return next((leaf for leaf in leaves if leaf is not None), None)


def _shared_colours(colours: np.ndarray) -> np.ndarray:
    values, counts = np.unique(colours, return_counts=True)
    return values[counts > 1]


def _closure(identity: np.ndarray, generators: list[np.ndarray]) -> np.ndarray:
    elements, seen = [identity], {identity.tobytes()}
    for element in elements:
        for product in (element[generator] for generator in generators):
            if product.tobytes() not in seen:
                seen.add(product.tobytes())
                elements.append(product)
        if len(elements) > limits.SYMMETRIES:
            raise TooSymmetric
    return np.array(elements)


def _mix(words: np.ndarray) -> np.ndarray:
    """The finalizer of SplitMix64, after its increment."""
    words = words + np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ (words >> np.uint64(shift))) * np.uint64(factor)
    return words ^ (words >> np.uint64(31))
