"""Van der Vorst's BiCGSTAB (1992) for x = c + G x, where G is one step of a stationary iteration. The letters are his.

A pair is a vector followed by G times that vector, so that the difference of its halves is (I − G) times the vector.
"""

from functools import partial
from typing import Protocol

import numpy as np

from oomdp_lang.native.intrinsics import prefetch, unordered_sum
from oomdp_lang.native.kernel import helper, kernel, scalar_kernel
from oomdp_lang.native.team import Calls, Phase
from oomdp_lang.native.threads import phase, red_black, run
from oomdp_lang.planning.policy_system import PolicySystem, Rows, row_times

_AHEAD = 512
"""In entries. Among the scattered reads of a sweep, the processor does not fetch the rows far enough ahead."""
_Vectors = tuple[np.ndarray, ...]
"""One part of x, of the shadow residual, and of the halves of the pairs p and r."""


class Iteration(Protocol):
    def constant(self, pair: np.ndarray) -> list[Phase]:
        """Given zeros, they leave c in the second half."""

    def step(self, pair: np.ndarray) -> list[Phase]:
        """They fill the second half."""


class GaussSeidel:
    """Sweeps over each part. What other parts hold is read as it was before the sweep."""

    def __init__(self, system: PolicySystem) -> None:
        self._system = system

    def constant(self, pair: np.ndarray) -> list[Phase]:
        return red_black(partial(_first_sweep, pair, self._system.residuals), self._system.parts)

    def step(self, pair: np.ndarray) -> list[Phase]:
        return red_black(partial(_sweep, pair), self._system.parts)


class Bicgstab:
    """It overwrites the system's residuals with c, which serves as the shadow residual."""

    def __init__(self, system: PolicySystem, iteration: Iteration) -> None:
        self.c, count, self._parts = system.residuals, len(system.residuals), len(system.parts)
        self.x, self._scalars = system.solution, np.empty(3, self.c.dtype)
        p, r = np.empty((2, 2 * count), self.c.dtype)
        vectors = self.x, self.c, p[:count], p[count:], r[:count], r[count:]
        parts = [tuple(v[rows.first :][: len(rows.starts) - 1] for v in vectors) for rows in system.parts]
        self._begin = Calls([phase(_clear, parts), *iteration.constant(r), phase(_begin, parts)])
        self._step_p = Calls([*iteration.step(p), phase(_products_of_p, parts)])
        self._step_r = Calls(
            [phase(partial(_first_half, self._scalars), parts), *iteration.step(r), phase(_products_of_r, parts)]
        )
        self._second_half = Calls([phase(partial(_second_half, self._scalars), parts)])

    def solve(self, most: int, reduction: float) -> float:
        """Takes up to so many steps, and gives the share of the residual that x leaves."""
        first = norm = rho = float(sum(run(self._begin)[-self._parts :]))
        steps = 1
        while steps < most and norm > reduction**2 * first:
            self._scalars[0] = alpha = np.divide(rho, sum(run(self._step_p)))
            overlap, product, square = map(sum, zip(*run(self._step_r), strict=True))
            omega = product / square if square else 0.0
            self._scalars[1:] = omega, np.divide(-overlap * alpha, rho)
            norm, rho, steps = sum(run(self._second_half)), -omega * overlap, steps + 2
        return np.sqrt(np.divide(norm, first)) if first else 0.0


@kernel
def _products_of_p(vectors: _Vectors) -> float:
    (_, shadow, p, stepped, _, _), overlap = vectors, 0.0
    for row in range(len(p)):
        overlap = unordered_sum(overlap, np.float64(p[row] - stepped[row]) * shadow[row])
    return overlap


@kernel
def _products_of_r(vectors: _Vectors) -> tuple[float, float, float]:
    """Of (I − G) r: with the shadow residual, with r, and with itself."""
    (_, shadow, _, _, r, stepped), overlap, product, square = vectors, 0.0, 0.0, 0.0
    for row in range(len(r)):
        image = np.float64(r[row] - stepped[row])
        overlap, product = unordered_sum(overlap, image * shadow[row]), unordered_sum(product, image * r[row])
        square = unordered_sum(square, image * image)
    return overlap, product, square


@scalar_kernel
def _first_sweep(pair: np.ndarray, residuals: np.ndarray, rows: Rows) -> None:
    for place in range(len(rows.starts) - 1):
        row = np.uint32(rows.first + place)
        pair[np.uint32(len(residuals) + row)] = row_times(rows, pair, place, residuals[row])


@scalar_kernel
def _sweep(pair: np.ndarray, rows: Rows) -> None:
    zero = pair.dtype.type(0)
    for place in range(len(rows.starts) - 1):
        row, ahead = np.uint32(rows.first + place), rows.starts[np.uint32(place)] + _AHEAD
        prefetch(rows.columns, ahead)
        prefetch(rows.weights, ahead)
        pair[np.uint32(len(pair) // 2 + row)] = row_times(rows, pair, place, zero)


@helper
def _square(vector: np.ndarray) -> float:
    total = 0.0
    for row in range(len(vector)):
        total = unordered_sum(total, np.float64(vector[row]) ** 2)
    return total


@kernel
def _clear(vectors: _Vectors) -> None:
    r = vectors[4]
    for row in range(len(r)):
        r[row] = 0


@kernel
def _begin(vectors: _Vectors) -> float:
    x, shadow, p, _, r, c = vectors
    for row in range(len(x)):
        x[row], p[row], r[row], shadow[row] = 0, c[row], c[row], c[row]
    return _square(r)


@kernel
def _first_half(scalars: np.ndarray, vectors: _Vectors) -> None:
    alpha, (_, _, p, p_stepped, r, _) = scalars[0], vectors
    for row in range(len(r)):
        r[row] -= alpha * (p[row] - p_stepped[row])


@kernel
def _second_half(scalars: np.ndarray, vectors: _Vectors) -> float:
    alpha, omega, beta, (x, _, p, p_stepped, r, r_stepped) = scalars[0], scalars[1], scalars[2], vectors
    for row in range(len(x)):
        direction, left = p[row], r[row] - omega * (r[row] - r_stepped[row])
        x[row] += alpha * direction + omega * r[row]
        r[row], p[row] = left, left + beta * (direction - omega * (direction - p_stepped[row]))
    return _square(r)
