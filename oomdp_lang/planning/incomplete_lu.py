"""Saad's ILUT (1994): Gaussian elimination of a policy's system that drops the weights below a threshold.

Most of what is dropped goes to the diagonal, as in Gustafsson's modified factorisation, since neighbours have like
values. The factors settle at once a group of states that the policy seldom leaves, where sweeps crawl.

A system in two halves gets a twisted factorisation (van der Vorst, 1987): two threads eliminate the halves from their
far ends, and the separator between them comes last. A row's rank is its place in that order. The factors go by rank.
"""

from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from oomdp_lang.native.kernel import helper, scalar_kernel
from oomdp_lang.native.team import Calls, Phase
from oomdp_lang.native.threads import red_black, run
from oomdp_lang.planning.policy_system import PolicySystem, Rows, row_times

_LEAST_PIVOT, _MOST_SHRINKING, _MOST_THRESHOLD = 1e-14, 0.02, 0.3
_HEAD_START = 0.05
"""The share of the room by which the factors may be ahead of their rows."""
_SEPARATOR_ROOM = 4
"""Its rows fill in from both sides, so they get this many times the room of others."""
_PRESENT = 1e-300
"""Added to each weight of the row in work, so that 0 marks the columns that it does not have."""


class _Part(NamedTuple):
    """Some rows of the system, and of I − P ≈ (D − L) (I − U)."""

    rows: Rows
    lower: Rows
    upper: Rows
    inverse_pivots: np.ndarray
    is_reversed: bool


class _Work(NamedTuple):
    """The row in work: its weights by column, and two lists of those columns."""

    weights: np.ndarray
    earlier: np.ndarray
    later: np.ndarray


class IncompleteLu:
    """For a system of one part, or of two and their separator. Each factor has room for so many entries a row."""

    def __init__(self, system: PolicySystem, threshold: float, room: int, lumped: float) -> None:
        self._residuals, self._threshold, self._lumped = system.residuals, threshold, lumped
        count, precision, ranked = len(system.residuals), system.residuals.dtype, system.parts[::2] + system.parts[1::2]
        separator = (system.parts[1].first, system.parts[2].first) if len(ranked) > 1 else (count, count)
        lengths, room = [len(rows.starts) - 1 for rows in ranked], min(room, 2**31 // (2 * count))
        rooms = [room * length * share for length, share in zip(lengths, (1, 1, _SEPARATOR_ROOM), strict=False)]
        firsts, ends = [0, *accumulate(lengths)], [0, *accumulate(rooms)]
        # Each part has a start more than it has rows.
        lower, upper = (
            Rows(
                0, np.empty(count + len(ranked), np.int32), np.empty(ends[-1], np.int32), np.empty(ends[-1], precision)
            )
            for _ in "LU"
        )

        def rows_of(factor: Rows, part: int) -> Rows:
            starts = factor.starts[firsts[part] + part : firsts[part + 1] + part + 1]
            starts[0] = ends[part]
            return Rows(firsts[part], starts, factor.columns[: ends[part + 1]], factor.weights)

        parts = [
            _Part(rows, rows_of(lower, part), rows_of(upper, part), np.empty(lengths[part], precision), part == 1)
            for part, rows in enumerate(ranked)
        ]
        self._parts, self._solved = parts[::2] + parts[1::2], np.empty(count, precision)
        self._settings = np.empty(2)
        works = [_Work(np.zeros(count), *np.empty((2, count), np.int32)) for _ in parts[:2]]
        tasks = [(part, works[place // 2]) for place, part in enumerate(self._parts)]
        self._factorise = Calls(red_black(partial(_factorise, upper, separator, self._settings), tasks))

    def factorise(self) -> None:
        self._settings[:] = threshold, lumped = self._threshold, self._lumped
        while not all(run(self._factorise)):
            lumped = max(0.0, 1 - 3 * (1 - lumped))  # Lumping can shrink the pivots until every weight is large.
            # Under a policy that does not end, weights can overflow. Then all are dropped, but only this once.
            threshold = 3 * threshold if threshold < _MOST_THRESHOLD else np.inf
            self._settings[:] = threshold, lumped
        self._threshold = threshold if threshold < np.inf else self._threshold

    def constant(self, pair: np.ndarray) -> list[Phase]:
        return self._substitution(self._residuals, False, pair)

    def step(self, pair: np.ndarray) -> list[Phase]:
        return self._substitution(pair, True, pair)

    def _substitution(self, vector: np.ndarray, is_step: bool, pair: np.ndarray) -> list[Phase]:
        forward = red_black(partial(_forward, self._solved, vector, is_step), self._parts)
        return forward + red_black(partial(_back, self._solved, pair), self._parts)[::-1]


@helper
def _own_row(part: _Part, place: int) -> int:
    return len(part.inverse_pivots) - 1 - place if part.is_reversed else place


@scalar_kernel
def _factorise(all_upper: Rows, separator: tuple[int, int], settings: np.ndarray, task: tuple[_Part, _Work]) -> bool:
    """False if the room is running out. Then the rows that it did not come to are empty."""
    (part, work), (low, high), threshold, lumped = task, separator, settings[0], settings[1]
    (rows, lower, upper, inverse_pivots, _), (weights, earlier, later) = part, work
    lower_size = upper_size = taken = int(lower.starts[0])
    count, room = len(weights), len(lower.columns) - taken
    for place in range(len(inverse_pivots)):
        rank, row, dropped, waiting, found = lower.first + place, _own_row(part, place), 0.0, 0, 0
        weights[np.uint32(rank)] = _PRESENT
        for position in range(np.uint32(rows.starts[np.uint32(row)]), np.uint32(rows.starts[np.uint32(row + 1)])):
            other = int(rows.columns[position])
            other = other if other < low else count - high + other if other < high else low + count - 1 - other
            waiting, found = _add(work, other, rows.weights[position], rank, waiting, found)
        while waiting:
            first = 0
            for other in range(1, waiting):
                first = other if earlier[np.uint32(other)] < earlier[np.uint32(first)] else first
            column, waiting = np.uint32(earlier[np.uint32(first)]), waiting - 1
            weight, weights[column], earlier[np.uint32(first)] = weights[column], 0.0, earlier[np.uint32(waiting)]
            if not weight > threshold or lower_size == len(lower.columns):
                dropped += weight
                continue
            lower.columns[np.uint32(lower_size)], lower.weights[np.uint32(lower_size)] = column, weight
            lower_size, start = lower_size + 1, np.uint32(column + (column >= low) + (column >= count - high + low))
            for position in range(
                np.uint32(all_upper.starts[start]), np.uint32(all_upper.starts[start + np.uint32(1)])
            ):
                added = weight * upper.weights[position]
                waiting, found = _add(work, upper.columns[position], added, rank, waiting, found)
        pivot, weights[np.uint32(rank)], begin = max(1 - weights[np.uint32(rank)], _LEAST_PIVOT), 0.0, upper_size
        for other in range(found):
            column = np.uint32(later[other])
            weight, weights[column] = weights[column], 0.0
            if not weight > threshold * pivot or upper_size == len(upper.columns):
                dropped += weight
            else:
                upper.columns[np.uint32(upper_size)], upper.weights[np.uint32(upper_size)] = column, weight
                upper_size += 1
        inverse_pivots[place] = inverse = 1 / max(pivot - lumped * dropped, _MOST_SHRINKING * pivot)
        for position in range(np.uint32(begin), np.uint32(upper_size)):
            upper.weights[position] *= inverse
        lower.starts[place + 1], upper.starts[place + 1] = lower_size, upper_size
        if max(lower_size, upper_size) - taken >= room * min(1.0, _HEAD_START + (place + 1) / len(inverse_pivots)):
            for rest in range(place + 2, len(upper.starts)):
                upper.starts[rest] = upper_size
            return False
    return True


@helper
def _add(work: _Work, column: int, weight: float, rank: int, waiting: int, found: int) -> tuple[int, int]:
    """Adds to a weight of the row in work, and gives the new lengths of its two lists."""
    is_new = work.weights[np.uint32(column)] == 0
    work.earlier[np.uint32(waiting)] = work.later[np.uint32(found)] = column
    work.weights[np.uint32(column)] += weight + _PRESENT
    return waiting + (is_new & (column < rank)), found + (is_new & (column > rank))


@scalar_kernel
def _forward(solved: np.ndarray, vector: np.ndarray, is_step: bool, part: _Part) -> None:
    """Substitutes in L, for the vector, or in a step for (P − I) times it."""
    for place in range(len(part.inverse_pivots)):
        row = _own_row(part, place)
        left = vector[np.uint32(part.rows.first + row)]
        if is_step:
            left = row_times(part.rows, vector, row, -left)
        left = row_times(part.lower, solved, place, left)
        solved[np.uint32(part.lower.first + place)] = left * part.inverse_pivots[place]


@scalar_kernel
def _back(solved: np.ndarray, pair: np.ndarray, part: _Part) -> None:
    """Substitutes in U, and fills the second half of the pair with the sum of that and the first."""
    for place in range(len(part.inverse_pivots) - 1, -1, -1):
        rank, row = np.uint32(part.upper.first + place), np.uint32(part.rows.first + _own_row(part, place))
        solved[rank] = change = row_times(part.upper, solved, place, solved[rank])
        pair[np.uint32(len(solved) + row)] = pair[row] + change
