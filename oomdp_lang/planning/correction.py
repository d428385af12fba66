"""Iterative refinement of a policy's values (Higham, 12.1): solves d = residual + γ P d in singles, and adds d to them.

The states are put in an order in which each follows its likeliest successor, so that one Gauss-Seidel sweep carries a
change far. Such sweeps precondition van der Vorst's BiCGSTAB. Where that has cost more than a sparse LU would, LU
takes over.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from oomdp_lang.native.coded import prefetch_item
from oomdp_lang.native.intrinsics import prefetch
from oomdp_lang.native.kernel import helper, kernel, scalar_kernel
from oomdp_lang.planning.bellman import TOLERANCE, UNDERFLOW, total_excess
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, SparseMdp, entries_of, target_of

_ROUGHEST, _FINEST = 0.02, 1e-5
"""The shares of its residuals that a correction leaves. It is rough while changes of policy undo its gain."""
_LEAST_SWEEPS, _MOST_SWEEPS = 16, 256
_AHEAD = 6
_MOST_WEIGHT, _LEAST_SHARE = 4.0, 0.1
_PATIENCE = 3000
"""The sweeps within which the residuals must fall to a tenth. Or twelve factorisations."""


class _System(NamedTuple):
    """One row for each state of a segment, in the order of the sweeps."""

    order: np.ndarray
    ranks: np.ndarray
    starts: np.ndarray
    columns: np.ndarray
    weights: np.ndarray
    residuals: np.ndarray
    units: np.ndarray
    """The size of each row's terms. In these units, the errors of large values do not swamp tiny ones."""


class Correction:
    """For the states from `first` up to `end`, where the values of all others that they lead to are final."""

    def __init__(self, mdp: SparseMdp, first: int, end: int) -> None:
        self._mdp, self._first, count = mdp, first, end - first
        # Only the part of the entries that is written takes memory.
        most = int(np.diff(mdp.entry_starts[mdp.choice_starts[[first, end]]])[0])
        order, ranks, starts, columns = (np.empty(size, np.int32) for size in (count, count, count + 1, most))
        self._system = _System(
            order, ranks, starts, columns, np.empty(most, np.float32), np.empty(count, np.float32), np.empty(count)
        )
        self._vectors = np.empty((6, count), np.float32)
        self._most, self._scale = _LEAST_SWEEPS, 0.0
        self._since_progress, self._least, self._is_direct = 0, np.inf, False

    def apply(self, values: np.ndarray, discount: float, bonus: float, policy: np.ndarray) -> bool:
        """False once it gets nowhere."""
        system, residuals = self._system, self._vectors[:2].reshape(-1).view(np.float64)
        _order_rows(self._mdp, self._first, policy, system)
        scale = _fill_rows(self._mdp, self._first, policy, values, discount, bonus, system, residuals)
        if scale < self._least / 10:
            self._least, self._since_progress = scale, 0
        # Bounds that do not settle have factorisations of their own to fall back on.
        may_factorise = not bonus and not self._is_direct and self._sweeps_a_factorisation < 10 * _PATIENCE
        if may_factorise and self._since_progress > self._sweeps_a_factorisation:
            self._is_direct, self._since_progress = True, 0
        if self._is_direct:
            if (change := self._factorised(discount, policy, residuals[system.ranks])) is None:
                return False
            values[self._first : self._first + len(policy)] += change
            self._since_progress += _PATIENCE // 12
        else:
            gain, self._scale = scale / (self._scale or scale or 1), scale
            reduction = min(_ROUGHEST, max(_FINEST, gain**2, TOLERANCE / 30 / (scale or 1)))
            sweeps = _solve(system, self._vectors, self._most * (1 if reduction == _ROUGHEST else 2), reduction)
            self._since_progress += sweeps + 10
            self._most = min(_MOST_SWEEPS, max(_LEAST_SWEEPS, 3 * sweeps // 2))
            _add(values[self._first :], system, self._vectors[0], scale)
        return self._since_progress <= _PATIENCE or may_factorise

    @cached_property
    def _sweeps_a_factorisation(self) -> float:
        """The fill goes by the cube of the width of the graph, which shows in how far apart a step's two states are."""
        system = self._system
        rows = np.arange(0, len(system.order), 64)
        rows = rows[system.starts[rows] < system.starts[rows + 1]]
        gaps = np.abs(system.order[rows] - system.order[system.columns[system.starts[rows]]])
        return 1000 + 4 * float(gaps.sum() / max(1, len(gaps))) ** 3 / len(system.order)

    def _factorised(self, discount: float, policy: np.ndarray, residuals: np.ndarray) -> np.ndarray | None:
        chain, count = self._mdp.of_choices(policy[policy != NO_CHOICE], policy != NO_CHOICE), len(policy)
        own = chain.targets - self._first
        chain = chain._replace(
            choice_starts=np.append(chain.choice_starts, chain.choice_starts[-1]),
            targets=np.where((own >= 0) & (own < count), own, count),
        )
        change = total_excess(chain, discount, np.append(residuals, 0.0))
        return None if change is None else change[:-1]


@scalar_kernel
def _order_rows(mdp: SparseMdp, first: int, policy: np.ndarray, system: _System) -> None:
    count, ranks, order, likeliest = len(policy), system.ranks, system.order, system.starts
    for row in range(count):
        ranks[row], likeliest[row], most = -1, row, 0.0
        if policy[row] != NO_CHOICE:
            for entry in entries_of(mdp, policy[row]):
                other = target_of(mdp, entry) - first
                if mdp.probabilities[entry] > most and 0 <= other < count and other != row:
                    most, likeliest[row] = mdp.probabilities[entry], other
    placed = 0
    for start in range(count):
        row, end = start, placed
        while ranks[np.uint32(row)] < 0:
            ranks[np.uint32(row)], order[np.uint32(end)] = 0, row
            row, end = int(likeliest[np.uint32(row)]), end + 1
        for step in range((end - placed) // 2):
            order[placed + step], order[end - 1 - step] = order[end - 1 - step], order[placed + step]
        placed = end
    for rank in range(count):
        ranks[np.uint32(order[rank])] = rank


@scalar_kernel
def _fill_rows(
    mdp: SparseMdp,
    first: int,
    policy: np.ndarray,
    values: np.ndarray,
    discount: float,
    bonus: float,
    system: _System,
    residuals: np.ndarray,
) -> float:
    """Gives the largest residual in its unit. The system's are divided by that too."""
    count, size = len(policy), 0
    for rank in range(count):
        _fetch_ahead(mdp, policy, values[first:], system, rank)
        row = int(np.uint32(system.order[rank]))
        choice, begin = policy[row], size
        system.starts[rank], residuals[rank], system.units[rank] = size, 0.0, 0.0
        if choice == NO_CHOICE:
            continue
        own, total, leaving, terms = values[first + row], 0.0, 0.0, abs(mdp.rewards[choice])
        for entry in entries_of(mdp, choice):
            target, chance = target_of(mdp, entry), mdp.probabilities[entry]
            terms += chance * abs(values[target])
            if target != first + row:
                total, leaving = total + chance * values[target], leaving + chance
                if first <= target < first + count:
                    system.columns[np.uint32(size)] = system.ranks[np.uint32(target - first)]
                    system.weights[np.uint32(size)], size = chance, size + 1
        escape = 1 - discount + discount * leaving
        for position in range(begin, size):
            system.weights[np.uint32(position)] *= discount / escape
        residual = (mdp.rewards[choice] + discount * total) / escape + bonus * terms - own
        if abs(residual) < np.inf:
            residuals[rank], system.units[rank] = residual, terms + abs(own)
    system.starts[count] = size
    return _to_units(system, residuals)


@helper
def _fetch_ahead(mdp: SparseMdp, policy: np.ndarray, values: np.ndarray, system: _System, rank: int) -> None:
    """The order jumps about in memory, and each of a row's reads needs the one before."""
    if rank + 3 * _AHEAD < len(policy):
        prefetch(policy, system.order[rank + 3 * _AHEAD])
        prefetch(mdp.entry_starts, policy[np.uint32(system.order[rank + 2 * _AHEAD])])
        row = np.uint32(system.order[rank + _AHEAD])
        prefetch(values, row)
        prefetch(system.ranks, row)
        prefetch(mdp.targets, mdp.entry_starts[policy[row]])
        prefetch_item(mdp.probabilities, mdp.entry_starts[policy[row]])
        prefetch_item(mdp.rewards, policy[row])


@helper
def _to_units(system: _System, residuals: np.ndarray) -> float:
    units, scale = system.units, 0.0
    for row in range(len(units)):
        reached, entries = 0.0, range(np.uint32(system.starts[row]), np.uint32(system.starts[row + 1]))
        for position in entries:
            reached += system.weights[position] * units[np.uint32(system.columns[position])]
        units[row] = max(units[row], reached, UNDERFLOW)
        scale = max(scale, abs(residuals[row]) / units[row])
    for row in range(len(units)):
        inverse = 1 / units[row]
        system.residuals[row] = residuals[row] * inverse / scale if scale else 0.0
        for position in range(np.uint32(system.starts[row]), np.uint32(system.starts[row + 1])):
            weight = system.weights[position] * units[np.uint32(system.columns[position])] * inverse
            system.weights[position] = min(weight, _MOST_WEIGHT)
    return scale


@helper
def _row_times(system: _System, vector: np.ndarray, row: int, total: np.float32) -> np.float32:
    for position in range(np.uint32(system.starts[row]), np.uint32(system.starts[row + 1])):
        total += system.weights[position] * vector[np.uint32(system.columns[position])]
    return total


@helper
def _image(system: _System, vector: np.ndarray, result: np.ndarray, other: np.ndarray) -> tuple[float, float]:
    """The vector less what a sweep without residuals makes of it. Gives the result times another, and squared."""
    for row in range(len(vector)):
        result[row] = vector[row]
    for row in range(len(vector)):
        result[row] = _row_times(system, result, row, np.float32(0))
    product = square = 0.0
    for row in range(len(vector)):
        result[row] = vector[row] - result[row]
        product, square = product + other[row] * result[row], square + result[row] * result[row]
    return product, square


@scalar_kernel
def _solve(system: _System, vectors: np.ndarray, most: int, reduction: float) -> int:
    """Leaves the correction in the first vector, and gives the number of sweeps. The letters are van der Vorst's."""
    x, r, shadow, p, v, t = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4], vectors[5]
    rho, sweeps = 0.0, 1
    for row in range(len(x)):
        x[row] = r[row] = 0
    for row in range(len(x)):
        r[row] = shadow[row] = p[row] = _row_times(system, r, row, system.residuals[row])
        rho += r[row] * r[row]
    first = norm = rho
    while sweeps < most and norm > reduction**2 * first:
        alpha = np.float32(rho / _image(system, p, v, shadow)[0])
        for row in range(len(x)):
            r[row] -= alpha * v[row]
        product, square = _image(system, r, t, r)
        omega, norm, following = np.float32(product / square if square else 0.0), 0.0, 0.0
        for row in range(len(x)):
            x[row] += alpha * p[row] + omega * r[row]
            r[row] -= omega * t[row]
            norm, following = norm + r[row] * r[row], following + shadow[row] * r[row]
        beta, rho, sweeps = np.float32(following / rho * alpha / omega), following, sweeps + 2
        for row in range(len(x)):
            p[row] = r[row] + beta * (p[row] - omega * v[row])
    if norm < first / 4 or not first:
        return sweeps
    # It broke down, or the policy does not end. Plain sweeps do no harm in either case.
    for row in range(len(x)):
        x[row] = 0
    for _ in range(sweeps):
        for row in range(len(x)):
            x[row] = _row_times(system, x, row, system.residuals[row])
    return 2 * sweeps


@kernel
def _add(values: np.ndarray, system: _System, change: np.ndarray, scale: float) -> None:
    for row, rank in enumerate(system.ranks):
        step = scale * change[np.uint32(rank)] * system.units[np.uint32(rank)]
        if abs(step) < np.inf:
            # A rough correction cannot tell how near to 0 a value comes, so only a sweep changes a sign.
            values[row] += (
                step
                if not step / values[row] < _LEAST_SHARE - 1 or not values[row]
                else (_LEAST_SHARE - 1) * values[row]
            )
