"""The linear system d = residual + γ P d, whose solution d corrects some states' values to those of a policy.

Each row is in units of the size of its own terms, so that the errors of large values do not swamp tiny ones. That
fails where values pass through 0 on their way, so rows can also have a least unit.
"""

from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from oomdp_lang.native.coded import prefetch_item
from oomdp_lang.native.intrinsics import prefetch
from oomdp_lang.native.kernel import helper, kernel, scalar_kernel
from oomdp_lang.native.team import Calls
from oomdp_lang.native.threads import each, phase, run, starmap
from oomdp_lang.planning.bellman import UNDERFLOW
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, SparseMdp, choices_of, entries_of, target_of

_AHEAD = 6
_MOST_WEIGHT, _LEAST_SHARE = 4.0, 0.1
_SHORT_ROW, _MOST_PADDING = 4, 1.1
"""Short rows are swept sooner at one length, as in ELLPACK's format, since the processor then foresees their ends."""


class Equations(NamedTuple):
    """Bellman's, for the policy of a segment. The two arrays change in place."""

    mdp: SparseMdp
    policy: np.ndarray
    values: np.ndarray
    discount: float
    bonus: float


class Rows(NamedTuple):
    """The part of the system that one thread works on: as many rows as it has starts less one, from `first` on."""

    first: int
    starts: np.ndarray
    columns: np.ndarray
    weights: np.ndarray


class _Whole(NamedTuple):
    first: int
    """The state at which the system begins."""
    order: np.ndarray
    ranks: np.ndarray
    residuals: np.ndarray
    units: np.ndarray
    lead: int
    """What is added to the column of an earlier row of the same part."""
    width: int
    """Rows are padded with zeros to this length."""
    least_unit: np.ndarray
    """One number."""


class PolicySystem:
    """For the states from the first of some bounds up to the last, in a part between each two.

    For sweeps, each state follows its likeliest successor, so that one sweep carries a change far. The column of an
    earlier row then points into the second half of a vector, where the sweep has left its result. The even parts are
    swept first, as in red-black ordering, so their rows count as earlier in the odd parts beside them.
    """

    def __init__(self, equations: Equations, bounds: list[int], precision: type, is_for_sweeps: bool) -> None:
        self._equations, first, count = equations, bounds[0], bounds[-1] - bounds[0]
        order = np.arange(count, dtype=np.int32)
        self.residuals: np.ndarray = np.empty(count, precision)
        self.solution = np.empty_like(self.residuals)
        ranks = np.empty_like(order) if is_for_sweeps else order
        rooms, widths = zip(*starmap(partial(_most_entries, equations.mdp), list(pairwise(bounds))), strict=True)
        width = max(widths)
        if is_for_sweeps and width <= _SHORT_ROW and count * width < _MOST_PADDING * sum(rooms):
            rooms = tuple(width * (high - low) for low, high in pairwise(bounds))
        else:
            width = 0
        lead = count * is_for_sweeps
        self._whole = _Whole(first, order, ranks, self.residuals, np.empty(count), lead, width, np.zeros(1))
        self.parts = [
            Rows(low - first, np.empty(high - low + 1, np.int32), np.empty(room, np.int32), np.empty(room, precision))
            for low, high, room in zip(bounds, bounds[1:], rooms, strict=False)
        ]
        parts = [(rows, self._swept_before(part)) for part, rows in enumerate(self.parts)]
        fill = partial(_fill_rows, equations, self._whole), parts
        self._fill = Calls([fill, phase(partial(_to_units, self._whole.units), self.parts)])
        self._add = Calls([phase(partial(_add, equations.values[first:], self.solution, self._whole), self.parts)])

    def order(self) -> None:
        if self._whole.lead:
            each(partial(_order_rows, self._equations.mdp, self._equations.policy, self._whole), self.parts)

    def fill(self, least_unit: float) -> float:
        """Gives the largest residual."""
        self._whole.least_unit[0] = least_unit
        return max(run(self._fill))

    def _swept_before(self, part: int) -> tuple[int, int]:
        """The first row of the parts beside an odd one, and the count from there to their end."""
        if part % 2 == 0:
            return 0, 0
        first, last = self.parts[part - 1].first, self.parts[min(part + 1, len(self.parts) - 1)]
        return first, last.first + len(last.starts) - 1 - first

    def add_solution(self) -> None:
        run(self._add)


@helper
def row_times(rows: Rows, vector: np.ndarray, row: int, total: np.floating) -> np.floating:
    """The total, plus a row of the part times a vector."""
    for position in range(np.uint32(rows.starts[np.uint32(row)]), np.uint32(rows.starts[np.uint32(row + 1)])):
        total += rows.weights[position] * vector[np.uint32(rows.columns[position])]
    return total


@scalar_kernel
def _most_entries(mdp: SparseMdp, first: int, end: int) -> tuple[int, int]:
    """That a policy can have in these states, and in one of them."""
    total, width = 0, 0
    for state in range(first, end):
        most = 0
        for choice in choices_of(mdp, state):
            most = max(most, len(entries_of(mdp, choice)))
        total, width = total + most, max(width, most)
    return total, width


@scalar_kernel
def _order_rows(mdp: SparseMdp, policy: np.ndarray, whole: _Whole, rows: Rows) -> None:
    count, first, likeliest = len(rows.starts) - 1, whole.first + rows.first, rows.starts
    ranks, order, policy = whole.ranks[rows.first :], whole.order[rows.first :], policy[rows.first :]
    for row in range(count):
        chosen, most = row, 0.0
        if policy[row] != NO_CHOICE:
            for entry in entries_of(mdp, policy[row]):
                other = target_of(mdp, entry) - first
                if mdp.probabilities[entry] > most and 0 <= other < count and other != row:
                    most, chosen = mdp.probabilities[entry], other
        ranks[row], likeliest[row] = -1, chosen
    placed = 0
    for start in range(count):
        row, end = start, placed
        while ranks[np.uint32(row)] < 0:
            ranks[np.uint32(row)], order[np.uint32(end)] = 0, rows.first + row
            row, end = int(likeliest[np.uint32(row)]), end + 1
        for step in range((end - placed) // 2):
            order[placed + step], order[end - 1 - step] = order[end - 1 - step], order[placed + step]
        placed = end
    for rank in range(count):
        whole.ranks[np.uint32(order[rank])] = rows.first + rank


@scalar_kernel
def _fill_rows(equations: Equations, whole: _Whole, rows: Rows, beside: tuple[int, int]) -> float:
    (mdp, policy, values, discount, bonus), least_unit = equations, max(UNDERFLOW, whole.least_unit[0])
    first, count, size, largest = whole.first, np.uint32(len(policy)), np.uint32(0), 0.0
    for place in range(len(rows.starts) - 1):
        rank = np.uint32(rows.first + place)
        _fetch_ahead(mdp, policy, values[first:], whole, rows.first + place, len(rows.starts) - 1 - place)
        row = np.uint32(whole.order[rank])
        choice, begin, unit, residual = policy[row], size, least_unit, 0.0
        rows.starts[place] = size
        if choice != NO_CHOICE:
            own, total, leaving, reached = values[np.uint32(first + row)], 0.0, 0.0, 0.0
            terms = abs(mdp.rewards[choice])
            for entry in entries_of(mdp, choice):
                target, chance = target_of(mdp, entry), mdp.probabilities[entry]
                terms += chance * abs(values[target])
                other = np.uint32(target - first)
                if other != row:
                    total, leaving = total + chance * values[target], leaving + chance
                    if other < count:
                        column = np.uint32(whole.ranks[other])
                        if np.uint32(column - rows.first) < np.uint32(place):
                            reached, column = reached + chance * whole.units[column], np.uint32(column + whole.lead)
                        elif (np.uint32(column - rows.first) >= len(rows.starts) - 1) & (
                            np.uint32(column - beside[0]) < beside[1]
                        ):
                            column = np.uint32(column + whole.lead)
                        rows.columns[size], rows.weights[size], size = column, chance, np.uint32(size + 1)
            stays = 1 / (1 - discount + discount * leaving)
            for position in range(begin, size):
                rows.weights[position] *= discount * stays
            found = (mdp.rewards[choice] + discount * total) * stays + bonus * terms - own
            if abs(found) < np.inf:
                unit = max(terms + abs(own), reached * discount * stays, unit)
                residual = found / unit
        while size < begin + whole.width:
            rows.columns[size], rows.weights[size], size = rank, 0.0, np.uint32(size + 1)
        whole.residuals[rank], whole.units[rank], largest = residual, unit, max(largest, abs(residual))
    rows.starts[-1] = size
    return largest


@helper
def _fetch_ahead(mdp: SparseMdp, policy: np.ndarray, values: np.ndarray, whole: _Whole, rank: int, left: int) -> None:
    """The order jumps about in memory, and each of a row's reads needs the one before."""
    if whole.lead and left > 3 * _AHEAD:
        prefetch(policy, whole.order[np.uint32(rank + 3 * _AHEAD)])
        prefetch(mdp.entry_starts, policy[np.uint32(whole.order[np.uint32(rank + 2 * _AHEAD)])])
        row = np.uint32(whole.order[np.uint32(rank + _AHEAD)])
        entry = mdp.entry_starts[np.uint32(max(0, policy[row]))]
        prefetch(values, row)
        prefetch(whole.ranks, row)
        prefetch(mdp.targets, entry)
        prefetch_item(mdp.probabilities, entry)
        prefetch_item(mdp.rewards, policy[row])


@scalar_kernel
def _to_units(units: np.ndarray, rows: Rows) -> None:
    count = np.uint32(len(units))
    for place in range(len(rows.starts) - 1):
        inverse = 1 / units[np.uint32(rows.first + place)]
        for position in range(np.uint32(rows.starts[place]), np.uint32(rows.starts[place + 1])):
            column = np.uint32(rows.columns[position])
            unit = units[min(column, np.uint32(column - count))]
            rows.weights[position] = min(rows.weights[position] * unit * inverse, _MOST_WEIGHT)


@kernel
def _add(values: np.ndarray, change: np.ndarray, whole: _Whole, rows: Rows) -> None:
    keeps_signs = not whole.least_unit[0]
    for row in range(np.uint32(rows.first), np.uint32(rows.first + len(rows.starts) - 1)):
        rank, value = np.uint32(whole.ranks[row]), values[row]
        step = change[rank] * whole.units[rank]
        if keeps_signs:
            # A rough correction cannot tell how near to 0 a value comes, so only a sweep changes a sign.
            least = (_LEAST_SHARE - 1) * value
            step = max(step, least) if value > 0 else min(step, least) if value < 0 else step
        values[row] = value + step if abs(step) < np.inf else value
