"""Reads the states of a target as states of a source: as they are, stretched, or shifted."""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import islice

import numpy as np
from scipy.sparse import csr_array

from oomdp_lang.native.index import MISSING, index_of
from oomdp_lang.runtime.rows import rows_in, words_of
from oomdp_lang.spectral.samples import Space
from oomdp_lang.task_mapping.enumeration import MappingEnumeration
from oomdp_lang.task_mapping.projection import new_projection, origins, project_all

_MOST_MAPPINGS = 24
_PROBES = 48
_TRIED_SHIFTS = 256
_LEAST_COVERAGE = 0.9
_MOST_OPEN_BORDER = 0.25


class Alignment:
    """One mapping of objects. What never varies on either side, such as a wall or an exit, is the source's."""

    def __init__(self, source: Space, target: Space, object_map: tuple[int, ...]) -> None:
        self.source, self.target, self.words = source, target, words_of(source.task)
        projection, ids = new_projection(source.task, target.task, keeps_values=True), np.array(object_map, np.int64)
        own, columns = origins(projection, ids)
        layout = source.task.layout
        is_held = (own < layout.size) & (columns < target.task.layout.size)
        own, columns = own[is_held], columns[is_held]
        projection.state[:] = layout.extended(source.states[0])
        self.values = layout.compact(project_all(projection, target.states, ids)[0])
        """The target's states in the source's layout. They may lie outside its types."""
        is_still = (source.states == source.states[0]).all(axis=0) & (self.values == self.values[0]).all(axis=0)
        self.values[:, is_still] = source.states[0, is_still]

        theirs = words_of(target.task)
        low, high = self.words.low.copy(), self.words.high.copy()
        low[own], high[own] = theirs.low[columns], theirs.high[columns]
        self.is_redeclared = ((low != self.words.low) | (high != self.words.high)) & self.words.is_integer
        self.source_range = np.array([source.states.min(axis=0), source.states.max(axis=0)])
        self.target_range = np.array([self.values.min(axis=0), self.values.max(axis=0)])
        self.resized = np.flatnonzero(self.words.is_integer & (self.source_range != self.target_range).any(axis=0))
        """The words whose values span another range."""

    @cached_property
    def rows(self) -> np.ndarray:
        """For each of the target's states, the source's with the same values, or MISSING."""
        return self.source.find(self.values)

    def direct(self) -> csr_array:
        """The weight of each of the source's states in each of the target's."""
        return self._weights(self.rows, np.ones(len(self.rows)))

    def places(self) -> np.ndarray:
        """Where the resized values lie once the target's range is laid over the source's."""
        (low, high), (first, last) = (
            ends[:, self.resized].astype(np.float64) for ends in (self.source_range, self.target_range)
        )
        return low + (self.values[:, self.resized] - first) * (high - low) / np.maximum(1, last - first)

    def stretched(self) -> csr_array:
        """Interpolates over the simplex around each place, whose corners are one more than the resized words."""
        places, everyone = self.places(), np.arange(len(self.target))
        corner, parts = self.values.copy(), places % 1
        corner[:, self.resized] = places // 1
        order = np.argsort(-parts, axis=1, kind="stable")
        shares = -np.diff(np.take_along_axis(parts, order, axis=1), prepend=1.0, append=0.0)
        weights = self._weights(self.source.find(corner), shares[:, 0])
        for step in range(len(self.resized)):
            corner[everyone, self.resized[order[:, step]]] += 1
            weights += self._weights(self.source.find(corner), shares[:, step + 1])
        return weights

    @cached_property
    def copies(self) -> list[np.ndarray]:
        """Disjoint, mostly walled-in copies of the source in the target: its row of each of the source's states."""
        found, is_taken = [], np.zeros(len(self.target), np.bool_)
        if len(self.target) <= len(self.source) or self.source.task.signature != self.target.task.signature:
            return []
        for rows in self._shifted_images():
            images = rows[rows != MISSING]
            if not is_taken[images].any() and self._is_copy(rows):
                is_taken[images] = True
                found.append(rows)
        return found

    def _shifted_images(self) -> Iterator[np.ndarray]:
        """The likeliest first: those where the source's least connected states, its corners, are so in the target."""
        if not len(self.resized):
            return
        ours, theirs = self.source.adjacency.sum(axis=1), self.target.adjacency.sum(axis=1)
        probes, locate = np.argsort(ours, kind="stable")[:_PROBES], partial(rows_in, index_of(self.values))
        shifts = np.zeros((len(self.target), self.values.shape[1]), np.int64)
        shifts[:, self.resized] = (self.values - self.source.states[np.argmax(ours)])[:, self.resized]
        shifts = np.unique(shifts, axis=0)
        images = (locate(self.source.states[probe] + shifts) for probe in probes)
        scores = sum((rows != MISSING) & (theirs[rows] == ours[p]) for p, rows in zip(probes, images, strict=True))
        for best in np.argsort(np.negative(scores), kind="stable")[:_TRIED_SHIFTS]:
            if scores[best] > len(probes) / 2:  # type: ignore[index]
                yield locate(self.source.states + shifts[best])

    def _is_copy(self, rows: np.ndarray) -> bool:
        present = np.flatnonzero(rows != MISSING)
        if len(present) < _LEAST_COVERAGE * len(rows):
            return False
        ours, reaching = self.source.adjacency[present][:, present], self.target.adjacency[rows[present]]
        inside, degrees = reaching[:, rows[present]], ours.sum(axis=1)
        doors = np.count_nonzero(reaching.sum(axis=1) > inside.sum(axis=1))
        is_alike = ours.multiply(inside).nnz >= _LEAST_COVERAGE * max(ours.nnz, inside.nnz)
        return bool(is_alike and doors <= _MOST_OPEN_BORDER * np.count_nonzero(degrees < degrees.max()))

    def _weights(self, rows: np.ndarray, shares: np.ndarray) -> csr_array:
        found = np.flatnonzero((rows != MISSING) & (shares > 0))
        return csr_array((shares[found], (found, rows[found])), (len(self.target), len(self.source)))


def alignments(source: Space, target: Space) -> Iterator[Alignment]:
    """One for each mapping of objects, or for an even sample of them."""
    enumeration = MappingEnumeration(source.task.model, target.task.model)
    has_more = target.task.signature != source.task.signature
    for object_map in enumeration.covering(_MOST_MAPPINGS) if has_more else islice(enumeration.each(), 1):
        yield Alignment(source, target, object_map)
