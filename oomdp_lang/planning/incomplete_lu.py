"""Saad's ILUT (1994): Gaussian elimination of a policy's system that drops the weights below a threshold.

Most of what is dropped goes to the diagonal, as in Gustafsson's modified factorisation, since neighbours have like
values. The factors settle at once a group of states that the policy seldom leaves, where sweeps crawl.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.kernel import helper, scalar_kernel
from oomdp_lang.planning.krylov import Products, with_row
from oomdp_lang.planning.policy_system import PolicySystem, Rows, row_times

_LEAST_PIVOT, _MOST_SHRINKING, _MOST_THRESHOLD = 1e-14, 0.02, 0.3
_HEAD_START = 0.05
"""The share of the room by which the factors may be ahead of their rows."""
_PRESENT = 1e-300
"""Added to each weight of the row in work, so that 0 marks the columns that it does not have."""


class _Factors(NamedTuple):
    """I − P ≈ (D − L) (I − U)."""

    lower: Rows
    upper: Rows
    inverse_pivots: np.ndarray


class IncompleteLu:
    """For a system of one part. Each factor has room for so many entries a row, on average."""

    def __init__(self, system: PolicySystem, threshold: float, room: int, lumped: float) -> None:
        self._system, self._threshold, self._lumped, count = system, threshold, lumped, len(system.residuals)
        size, precision = min(room * count, 2**31 - 1), system.residuals.dtype
        lower, upper = (
            Rows(0, np.zeros(count + 1, np.int32), np.empty(size, np.int32), np.empty(size, precision)) for _ in "LU"
        )
        self._factors = _Factors(lower, upper, np.empty(count, precision))

    def factorise(self) -> None:
        count, threshold, lumped = len(self._system.residuals), self._threshold, self._lumped
        work = np.zeros(count), np.empty(count, np.int32), np.empty(count, np.int32)
        while not _factorise(self._system.parts[0], self._factors, threshold, lumped, *work):
            lumped = max(0.0, 1 - 3 * (1 - lumped))  # Lumping can shrink the pivots until every weight is large.
            # Under a policy that does not end, weights can overflow. Then all are dropped, but only this once.
            threshold = 3 * threshold if threshold < _MOST_THRESHOLD else np.inf
        self._threshold = threshold if threshold < np.inf else self._threshold

    def constant(self, pair: np.ndarray) -> None:
        _constant(self._factors, self._system.residuals, pair[len(pair) // 2 :])

    def step(self, pair: np.ndarray, shadow: np.ndarray) -> Products:
        return _step(self._system.parts[0], self._factors, pair[: len(shadow)], pair[len(shadow) :], shadow)


@scalar_kernel
def _factorise(
    rows: Rows,
    factors: _Factors,
    threshold: float,
    lumped: float,
    weights: np.ndarray,
    earlier: np.ndarray,
    later: np.ndarray,
) -> bool:
    """False if the room is running out. The row in work has its weights by column, and two lists of those columns."""
    lower, upper, inverse_pivots = factors
    lower_size = upper_size = 0
    for row in range(len(weights)):
        weights[row], dropped = _PRESENT, 0.0
        waiting, found = _add_row(rows, row, 1.0, row, weights, earlier, 0, later, 0)
        while waiting:
            first = 0
            for place in range(1, waiting):
                first = place if earlier[np.uint32(place)] < earlier[np.uint32(first)] else first
            column, waiting = np.uint32(earlier[np.uint32(first)]), waiting - 1
            weight, weights[column], earlier[np.uint32(first)] = weights[column], 0.0, earlier[np.uint32(waiting)]
            if not weight > threshold or lower_size == len(lower.columns):
                dropped += weight
                continue
            lower.columns[np.uint32(lower_size)], lower.weights[np.uint32(lower_size)] = column, weight
            waiting, found = _add_row(upper, int(column), weight, row, weights, earlier, waiting, later, found)
            lower_size += 1
        pivot, weights[row], begin = max(1 - weights[row], _LEAST_PIVOT), 0.0, upper_size
        for place in range(found):
            column = np.uint32(later[place])
            weight, weights[column] = weights[column], 0.0
            if not weight > threshold * pivot or upper_size == len(upper.columns):
                dropped += weight
            else:
                upper.columns[np.uint32(upper_size)], upper.weights[np.uint32(upper_size)] = column, weight
                upper_size += 1
        inverse_pivots[row] = inverse = 1 / max(pivot - lumped * dropped, _MOST_SHRINKING * pivot)
        for position in range(np.uint32(begin), np.uint32(upper_size)):
            upper.weights[position] *= inverse
        lower.starts[row + 1], upper.starts[row + 1] = lower_size, upper_size
        if max(lower_size, upper_size) >= len(lower.columns) * min(1.0, _HEAD_START + (row + 1) / len(weights)):
            return False
    return True


@helper
def _add_row(
    rows: Rows,
    added: int,
    factor: float,
    row: int,
    weights: np.ndarray,
    earlier: np.ndarray,
    waiting: int,
    later: np.ndarray,
    found: int,
) -> tuple[int, int]:
    """Adds a multiple of a row to the row in work, and gives the new lengths of its two lists."""
    for position in range(np.uint32(rows.starts[np.uint32(added)]), np.uint32(rows.starts[np.uint32(added + 1)])):
        column = np.uint32(rows.columns[position])
        is_new = weights[column] == 0
        earlier[np.uint32(waiting)] = later[np.uint32(found)] = column
        waiting, found = waiting + (is_new & (column < row)), found + (is_new & (column > row))
        weights[column] += factor * rows.weights[position] + _PRESENT
    return waiting, found


@scalar_kernel
def _constant(factors: _Factors, residuals: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(result)):
        result[row] = row_times(factors.lower, result, row, residuals[row]) * factors.inverse_pivots[row]
    _substitute_back(factors, result)


@helper
def _substitute_back(factors: _Factors, result: np.ndarray) -> None:
    for row in range(len(result) - 1, -1, -1):
        result[np.uint32(row)] = row_times(factors.upper, result, row, result[np.uint32(row)])


@scalar_kernel
def _step(rows: Rows, factors: _Factors, vector: np.ndarray, result: np.ndarray, shadow: np.ndarray) -> Products:
    for row in range(len(result)):
        left = row_times(rows, vector, row, -vector[row])
        result[row] = row_times(factors.lower, result, row, left) * factors.inverse_pivots[row]
    _substitute_back(factors, result)
    products = 0.0, 0.0, 0.0
    for row in range(len(result)):
        result[row] += vector[row]
        products = with_row(products, vector[row], result[row], shadow[row])
    return products
