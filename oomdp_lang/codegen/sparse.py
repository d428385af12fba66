"""Lets a fold or loop visit only the members that fixed data leaves anything to do for, in compressed sparse rows."""

from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from oomdp_lang.codegen.code import word
from oomdp_lang.codegen.emitter import Emitter, Members
from oomdp_lang.codegen.layout import decode
from oomdp_lang.codegen.unit import WORD, WORDS
from oomdp_lang.model import ir, types
from oomdp_lang.model.guards import Guard, Pass

_MOST_ROWS = 4_000_000


class _Rows(NamedTuple):
    """For each choice of the known coordinates, the members that need a pass. One more row has all members."""

    starts: np.ndarray
    members: np.ndarray
    ranges: list[range]
    """Those of the known coordinates."""

    @property
    def mean_length(self) -> float:
        return self.starts[-2] / max(1, len(self.starts) - 2)


def thinned(members: Members, local: ir.Local, node: ir.Fold | ir.For, code: Emitter) -> Members:
    """The members of one binder of a fold or loop, with the subset of them that need a pass, if that is small."""
    domain = dict(ir.binders(node.local, node.domain))[local]
    values = ir.constant_range(domain) if isinstance(domain, ir.Interval) else None
    if not code.layout.shared or not values or values.stop - values.start > _MOST_ROWS:
        return members
    one_pass = Pass(node, local, code.may_fault)
    options = [
        (rows, guard)
        for guard in one_pass.guards(code.layout.shared.__contains__)
        if not any(code.model.population.comes_and_goes(part.type) for part in guard.coordinates if part)
        if one_pass.is_void(guard, _usual_value(guard, code)) and (rows := _rows(guard, one_pass, values, code))
    ]
    rows, guard = min(options, key=lambda option: option[0].mean_length, default=(None, None))
    if rows is None or guard is None or 2 * rows.mean_length > len(values):
        return members
    row, known = WORD(0), [part for part in guard.coordinates if part and not one_pass.is_own(part)]
    for part, ids in zip(known, rows.ranges, strict=True):
        row = code.add(code.mul(row, WORD(len(ids))), code.plus(code.to_word(code.value(part)), -ids.start))
    row = code.select(code.compare(code.other_data(), "==", 0), row, word(len(rows.starts) - 2))
    starts, table = (WORD(code.unit.hold(array)).inttoptr(WORDS) for array in rows[:2])
    return replace(members, subset=(table, code.get(starts, row), code.plus(code.get(starts, code.plus(row, 1)), -1)))


def _usual_value(guard: Guard, code: Emitter) -> types.Constant:
    _, usual = code.layout.shared_places[guard.attribute]
    return False if guard.is_test else decode(np.array([usual]), guard.attribute.type)


def _rows(guard: Guard, one_pass: Pass, values: range, code: Emitter) -> _Rows | None:
    roles = tuple(None if part is None else one_pass.is_own(part) for part in guard.coordinates)
    return code.unit.once(guard.attribute, (roles, values), lambda: _compressed(guard, roles, values, code))


def _compressed(guard: Guard, roles: tuple[bool | None, ...], values: range, code: Emitter) -> _Rows | None:
    """A coordinate's role is true for the pass's variable, false for a known value, and None for any."""
    attribute = guard.attribute
    cells, usual = code.layout.shared_places[attribute]
    ranges = [code.model.owners(attribute), *(axis.values for axis in attribute.axes)]
    cells = cells[..., 0]
    places = np.nonzero(np.ones_like(cells) if guard.is_test else cells != usual)
    coordinates = [place + ids.start for place, ids in zip(places, ranges, strict=True)]
    if guard.is_test:
        coordinates.append(cells[places])
        ranges.append(range(types.NO_OBJECT, len(code.model.population.names)))
    own, known = ([n for n, role in enumerate(roles) if role is wanted] for wanted in (True, False))
    if (count := prod(len(ranges[n]) for n in known)) > _MOST_ROWS:
        return None
    member = coordinates[own[0]]
    row = np.zeros_like(member)
    for n in known:
        row = row * len(ranges[n]) + coordinates[n] - ranges[n].start
    is_kept = (values.start <= member) & (member < values.stop)
    for n in own[1:]:
        is_kept &= coordinates[n] == member
    pairs = np.sort(row[is_kept] * len(values) + member[is_kept] - values.start)
    row, member = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(values))  # `unique` is slow to start.
    starts = np.append(np.searchsorted(row, np.arange(count + 1)), len(member) + len(values))
    return _Rows(starts, np.append(member, np.arange(len(values))) + values.start, [ranges[n] for n in known])
