"""Canonical labelling of objects that refer to each other, by McKay's individualisation and refinement.

Source: McKay, "Practical graph isomorphism" (1981), the algorithm of nauty. A state is a coloured hypergraph whose
vertices are the objects, and whose edges are their references and relations.

    refine          split the cells of an ordered partition by what each object holds and the cells of its neighbours
    individualise   in the first cell whose members are not twins, put each member ahead of the rest in turn
    leaf            an order of all objects, and so a key

The canonical order is that of the leaf with the least (node invariants along its path, key). Two leaves with one key
give an automorphism, whose orbits prune the search. Hashes only guide the splits: keys are compared exactly.
"""

from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.codegen.keys import KeyPlan
from oomdp_lang.codegen.layout import ALWAYS
from oomdp_lang.model import types
from oomdp_lang.native.intrinsics import array_at, call, load, mix
from oomdp_lang.native.kernel import Closure, helper

# The columns of a fact, which is one word of a state. Its objects follow, padded with _NONE.
_WORD, _LABEL, _IS_REFERENCE, _OBJECTS = range(4)
_NONE = types.NO_OBJECT


class _Work(NamedTuple):
    """A level of the search is an order of the objects, in which each one's colour is where its cell starts."""

    ranks: np.ndarray
    first_colours: np.ndarray
    presence: np.ndarray
    facts: np.ndarray
    edges: np.ndarray
    members: np.ndarray
    colours: np.ndarray
    orbits: np.ndarray
    per_level: np.ndarray
    own_hash: np.ndarray
    hashes: np.ndarray
    degree: np.ndarray
    twin_of: np.ndarray
    keys: np.ndarray
    state: np.ndarray
    packing: np.ndarray
    """The addresses of the task's `pack` function, its context and the state; where the order and twins lie there."""


class Search:
    """The facts of a task, as the search reads them."""

    def __init__(self, plan: KeyPlan) -> None:
        self._plan = plan
        self._ranks = ranks = [id_ for cell in plan.linked_cells for id_ in cell]
        self._facts = _facts(plan, set(ranks))
        self._colours = np.arange(len(plan.model.population.names)) + len(ranks)
        for cell in plan.linked_cells:
            self._colours[list(cell)] = ranks.index(cell[0])

    def closure(self) -> Closure:
        """The search as compiled code can call it, with buffers of its own."""
        size, count = len(self._ranks), len(self._colours)
        shapes = [self._facts.shape, (size, size), (size, count), (size, count), (7, size), count, count, count, count]
        buffers = [np.zeros(shape, np.int64) for shape in [*shapes, (3, self._plan.words), self._plan.layout.size]]
        packing = np.array([0, 0, 0, 8 * self._plan.order, 8 * self._plan.first_twin])
        presence = self._plan.layout.presence_words[: count * bool(self._plan.model.population.transient)]
        work = _Work._make([np.array(self._ranks), self._colours, presence, self._facts, *buffers, packing])
        return Closure(_search, work)


def _facts(plan: KeyPlan, linked: set[int]) -> np.ndarray:
    labels: dict[object, int] = {}
    rows = []
    for attribute in plan.model.stored:
        is_object = [isinstance(axis.type, types.Ref) for axis in attribute.axes]
        for owner in plan.keyed_owners(attribute):
            for indexes, word in plan.layout.cells(owner, attribute):
                objects = [owner, *(index for index, flag in zip(indexes, is_object, strict=True) if flag)]
                plain = tuple(index for index, flag in zip(indexes, is_object, strict=True) if not flag)
                if plan.moves(attribute.type) or not linked.isdisjoint(objects):
                    for item in range(len(types.scalars(attribute.type))):
                        label = labels.setdefault((attribute, plain, item), len(labels) + 1)
                        rows.append([word + item, label, isinstance(attribute.type, types.Ref), *objects])
    width = max(map(len, rows), default=_OBJECTS) + 2  # Room for the object referred to, and an end mark.
    return np.array([row + [_NONE] * (width - len(row)) for row in rows], np.int64).reshape(-1, width)


def _search(context: Any, state: int, pack: int, pack_context: int) -> int:
    work = load(context)
    work.packing[0], work.packing[1], work.packing[2] = pack, pack_context, state
    for id_ in range(len(work.first_colours)):
        work.colours[0, id_], work.own_hash[id_], work.degree[id_], work.twin_of[id_] = (
            work.first_colours[id_],
            0,
            0,
            id_,
        )
    for position in range(len(work.ranks)):
        work.members[0, position] = work.ranks[position]
    if len(work.presence):
        _put_room_last(work, array_at(state, work.state))
    _explore(work, _read_facts(work, work.facts, array_at(state, work.state)), work.per_level)
    order, first_twin = (
        array_at(pack_context + work.packing[3], work.hashes),
        array_at(pack_context + work.packing[4], work.hashes),
    )
    for position in range(len(work.ranks)):
        order[work.ranks[position]] = work.per_level[0, position]
        first_twin[work.ranks[position]] = work.ranks[work.per_level[1, position]]
    return 0


@helper
def _put_room_last(work: _Work, state: np.ndarray) -> None:
    """Splits each cell into the objects that exist and the unused room, so that the former take the first ranks."""
    members, colours, start = work.members[0], work.colours[0], 0
    while start < len(members):
        end, split = _cell_end(members, colours, start), start
        for position in range(start, end):
            word = work.presence[members[position]]
            if word == ALWAYS or state[word]:
                members[split], members[position] = members[position], members[split]
                split += 1
        for position in range(split, end):
            colours[members[position]] = split
        start = end


@helper
def _read_facts(work: _Work, facts: np.ndarray, state: np.ndarray) -> int:
    """Hashes what each object holds by itself, and lists the edges between objects: a hash, then the objects."""
    edge_count = 0
    for fact in facts:
        value, edge, arity = state[fact[_WORD]], work.edges[edge_count], 0
        while fact[_OBJECTS + arity] != _NONE:
            edge[1 + arity] = fact[_OBJECTS + arity]
            arity += 1
        if fact[_IS_REFERENCE] and value != _NONE:
            edge[1 + arity] = value
            arity, value = arity + 1, 1
        if arity == 1:
            work.own_hash[edge[1]] += mix(mix(fact[_LABEL]) ^ value)
        elif value != 0:
            edge[0], edge[1 + arity] = mix(mix(fact[_LABEL]) ^ value) + (edge[1] == edge[arity]), _NONE
            for position in range(arity):
                work.degree[edge[1 + position]] += 1
            edge_count += 1
    return edge_count


@helper
def _cell_end(members: np.ndarray, colours: np.ndarray, start: int) -> int:
    end = start + 1
    while end < len(members) and colours[members[end]] == start:
        end += 1
    return end


@helper
def _refine(work: _Work, level: int, edge_count: int) -> int:
    """Splits cells until none will, and gives the node invariant: a hash of how they split."""
    members, colours, hashes, invariant = work.members[level], work.colours[level], work.hashes, 0
    may_split = True
    while may_split:
        for member in members:
            hashes[member] = work.own_hash[member]
        for number in range(edge_count):
            edge = work.edges[number]
            hashed, end = edge[0], 1
            while edge[end] != _NONE:
                hashed = hashed * 0x100000001B3 + colours[edge[end]]
                end += 1
            for position in range(1, end):
                hashes[edge[position]] += mix(hashed + (position << 56))
        has_split, is_discrete, start = False, True, 0
        while start < len(members):
            end = _cell_end(members, colours, start)
            _sort(members[start:end], hashes)
            invariant = invariant * 0x100000001B3 + hashes[members[start]]
            for position in range(start + 1, end):
                member, previous = members[position], members[position - 1]
                differs = hashes[member] != hashes[previous]
                colours[member] = position if differs else colours[previous]
                has_split |= differs
                is_discrete &= differs or work.degree[member] == 0
            start = end
        may_split = has_split and not is_discrete
    return invariant


@helper
def _sort(cell: np.ndarray, hashes: np.ndarray) -> None:
    gap = len(cell)
    while gap > 1:
        gap = gap // 3 if gap > 12 else 1
        for position in range(gap, len(cell)):
            moving, hole = cell[position], position
            while hole >= gap and hashes[cell[hole - gap]] > hashes[moving]:
                cell[hole] = cell[hole - gap]
                hole -= gap
            cell[hole] = moving


@helper
def _pack(work: _Work, members: np.ndarray, into: int, start: int, rotated: int) -> None:
    """The key of an order, with some members from a start on moved round by one."""
    order = array_at(work.packing[1] + work.packing[3], work.hashes)
    for position in range(len(members)):
        order[work.ranks[position]] = members[position]
    for offset in range(rotated):
        order[work.ranks[start + offset]] = members[start + (offset + 1) % rotated]
    call(work.packing[0], work.packing[1], work.packing[2], 0, work.keys[into])


@helper
def _compare(first: np.ndarray, second: np.ndarray) -> int:
    for word in range(len(first)):
        if first[word] != second[word]:
            return -1 if first[word] < second[word] else 1
    return 0


@helper
def _are_twins(work: _Work, members: np.ndarray, start: int, end: int) -> bool:
    """Whether every order of the cell gives one key. A swap and a rotation generate all its orders."""
    cell, is_known = members[start:end], True
    for member in cell:
        is_known &= work.twin_of[member] == work.twin_of[cell[0]] or work.degree[member] == 0
    if is_known:
        return True
    _pack(work, members, 0, 0, 0)
    for length in (2, len(cell)):
        _pack(work, members, 1, start, length)
        if _compare(work.keys[0], work.keys[1]):
            return False
    for member in cell:
        work.twin_of[member] = work.twin_of[cell[0]]
    return True


@helper
def _root(orbits: np.ndarray, member: int) -> int:
    while orbits[member] != member:
        orbits[member] = orbits[orbits[member]]
        member = orbits[member]
    return member


@helper
def _target_cell(work: _Work, level: int) -> int:
    """The start of the first cell whose order matters, or else the number of objects."""
    members, start = work.members[level], 0
    while start < len(members):
        end = _cell_end(members, work.colours[level], start)
        if end - start > 1 and not _are_twins(work, members, start, end):
            break
        start = end
    return start


@helper
def _next_child(work: _Work, level: int, start: int, position: int) -> int:
    """The next position in the cell whose member no automorphism joins to one already tried, or -1."""
    members, orbits = work.members[level], work.orbits[level]
    for candidate in range(position, _cell_end(members, work.colours[level], start)):
        earlier = start
        while _root(orbits, members[earlier]) != _root(orbits, members[candidate]):
            earlier += 1
        if earlier == candidate:
            return candidate
    return -1


@helper
def _individualise(work: _Work, level: int, start: int, position: int) -> None:
    """Starts the next level with one member of a cell ahead of the others."""
    members, colours = work.members[level + 1], work.colours[level + 1]
    for other in range(len(members)):
        members[other] = work.members[level, other]
    for id_ in range(len(colours)):
        colours[id_] = work.colours[level, id_] + (work.colours[level, id_] == start)
    members[start], members[position] = members[position], members[start]
    colours[members[start]] = start


@helper
def _explore(work: _Work, edge_count: int, per_level: np.ndarray) -> None:
    """Leaves the best order in the first row, and the colours of its members in the second."""
    best, best_colours, best_invariant, best_path = per_level[0], per_level[1], per_level[2], per_level[3]
    path, starts, cursors = per_level[4], per_level[5], per_level[6]
    size, level, is_new, known_levels, has_best = len(best), 0, True, 0, False
    while level >= 0:
        members = work.members[level]
        if not is_new:
            position = _next_child(work, level, starts[level], cursors[level])
            if position >= 0:
                cursors[level], path[level], is_new = position + 1, members[position], True
                _individualise(work, level, starts[level], position)
            level += 1 if is_new else -1
            continue

        is_new, invariant = False, _refine(work, level, edge_count)
        start = _target_cell(work, level)
        invariant = mix(invariant) + start
        if level >= known_levels or invariant < best_invariant[level]:
            best_invariant[level], known_levels, has_best = invariant, level + 1, False
        if invariant > best_invariant[level]:
            level -= 1
        elif start < size:
            starts[level] = cursors[level] = start
            for member in members:
                work.orbits[level, member] = member
        else:
            if level:
                _pack(work, members, 0, 0, 0)
            order = _compare(work.keys[0], work.keys[2]) if has_best else -1
            if order < 0:
                has_best = True
                for word in range(work.keys.shape[1]):
                    work.keys[2, word] = work.keys[0, word]
                for position in range(size):
                    best[position], best_path[position] = members[position], path[position]
                    best_colours[position] = work.colours[level, members[position]]
            level = level - 1 if order else _record_automorphism(work, best, members, best_path, path)


@helper
def _record_automorphism(
    work: _Work, best: np.ndarray, members: np.ndarray, best_path: np.ndarray, path: np.ndarray
) -> int:
    """Joins the orbits of what two leaves with one key swap, and gives the level at which their paths part."""
    level = 0
    while True:
        orbits = work.orbits[level]
        for position in range(len(best)):
            orbits[_root(orbits, best[position])] = _root(orbits, members[position])
        if best_path[level] != path[level]:
            return level
        level += 1
