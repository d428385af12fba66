"""The state mapping φ: makes a source's state out of a target's, given the objects that stand for the source's."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.codegen.layout import ALWAYS, encode, word_range
from oomdp_lang.model import ir, types
from oomdp_lang.native.intrinsics import array_at, as_real, call
from oomdp_lang.native.kernel import Closure, helper, kernel
from oomdp_lang.runtime.compiled import address
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.dominance import counterpart
from oomdp_lang.values.renaming import ActionMap, action_map

_INT, _REAL, _REFERENCE = range(3)
_COPY = np.dtype([(name, "i8") for name in ("word", "offset", "kind", "low", "high", "blank")])
_TERM = np.dtype([(name, "i8") for name in ("object", "factor", "first", "last")])


class Projection(NamedTuple):
    """Each word of the source's state lies in the target's at an offset plus a multiple of some objects' ids."""

    copies: np.ndarray
    terms: np.ndarray
    """For each copy, the owner and then the objects that index the cell, with the ids that the target has room for."""
    state: np.ndarray
    """The result. The values of the source's task objects are there from the start."""
    inverse: np.ndarray
    target_state: np.ndarray
    repairs: bool
    fallback: np.ndarray
    """A state of the source, for the values that a repair finds nowhere in the target's."""
    presence: np.ndarray
    """By id of the target, the word that says whether it exists. It is empty where no objects come and go."""
    source_presence: np.ndarray
    target_data: np.ndarray
    source_data: np.ndarray
    """The fixed data that each task's states share. Where there is any, `state` is an extended state."""
    data_address: int
    """That of the data within `state`."""


def new_projection(source: Task, target: Task, repairs: bool = False, keeps_values: bool = False) -> Projection:
    """It serves every object map. With `keeps_values`, numbers may leave their types and any reference be dropped."""
    copies, terms = [], []
    for id_, cls in enumerate(source.model.population.classes):
        for attribute in () if cls.is_task else source.model.attributes_of(id_):
            other = counterpart(attribute, cls.name, target.model)
            assert other is not None
            (start, factors), blank = target.layout.formula(other), source.layout.blank(attribute)
            ranges = [target.model.owners(other), *(axis.values for axis in other.axes)]
            for indexes, word in source.layout.cells(id_, attribute):
                parts = list(zip((id_, *indexes), factors, ranges, _takes_objects(attribute), strict=True))
                offset = start + sum(index * factor for index, factor, _, is_object in parts if not is_object)
                for item, type_ in enumerate(types.scalars(attribute.type)):
                    limits = _no_limits(type_) if keeps_values else _limits(type_, source)
                    copies.append((word + item, offset + item, *limits, blank[item]))
                    terms.append(
                        [(i, factor, ids.start, ids.stop - 1) for i, factor, ids, is_object in parts if is_object]
                    )
    width = max(map(len, terms), default=1)
    table = np.array([row + [(row[0][0], 0, *row[0][2:])] * (width - len(row)) for row in terms], _TERM).reshape(
        -1, width
    )
    fallback = source.reset(0).extended if repairs else source.declared_extended
    state = fallback.copy()
    varies = source.model.population.transient or target.model.population.transient
    presence, source_presence = (t.layout.presence_words if varies else np.zeros(0, np.int64) for t in (target, source))
    return Projection(
        np.array(copies, _COPY),
        table,
        state,
        np.full(len(target.model.population.names) + 1, types.NO_OBJECT),
        np.zeros(target.layout.size, np.int64),
        repairs,
        fallback.copy(),
        presence,
        source_presence,
        target.layout.data,
        source.layout.data,
        address(state[source.layout.size :]),
    )


def _takes_objects(attribute: ir.Attribute) -> list[bool]:
    return [True, *(isinstance(axis.type, types.Ref) for axis in attribute.axes)]


def _limits(type_: types.Type, source: Task) -> tuple[int, int, int]:
    if isinstance(type_, types.Number) and type_.is_real:
        low, high = encode(type_.bounds or (-np.inf, np.inf), types.Tuple((type_, type_)))
        return _REAL, low, high
    if isinstance(type_, types.Ref):
        ids = source.model.population.extents[type_.cls.name]
        return _REFERENCE + type_.optional, ids.start, ids.stop - 1
    return _INT, *word_range(type_, source.model)


def _no_limits(type_: types.Type) -> tuple[int, int, int]:
    """The bits of a real pass as an int."""
    words = np.iinfo(np.int64)
    return (_REFERENCE + 1, 0, words.max) if isinstance(type_, types.Ref) else (_INT, words.min, words.max)


def origins(projection: Projection, object_map: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The words of the source's state that are copied, and the word of the target's from which each comes."""
    copies, terms = projection.copies, projection.terms
    return copies["word"], copies["offset"] + (object_map[terms["object"]] * terms["factor"]).sum(axis=1)


@helper
def exists_in(projection: Projection, state: np.ndarray, id_: int) -> bool:
    """Whether a state of the target has an object at an id."""
    if id_ == types.NO_OBJECT or not len(projection.presence):
        return id_ != types.NO_OBJECT
    return projection.presence[id_] == ALWAYS or state[projection.presence[id_]] != 0


@helper
def word_at(projection: Projection, state: np.ndarray, offset: int) -> int:
    """A word of a state of the target, or of the data that it shares."""
    size = len(projection.target_state)
    if offset < size:
        return state[offset]
    if state[size - 1]:
        return array_at(state[size - 1], projection.target_data)[offset - size]
    return projection.target_data[offset - size]


@helper
def project(projection: Projection, state: np.ndarray, object_map: np.ndarray) -> bool:
    """False where the mapping does not apply: a required reference is dropped, a value is outside its type, or an
    object that the source always has does not exist.

    With repairs it always applies: a value moves to the nearest in its type, and a reference to the next kept object.
    """
    inverse, is_exact = projection.inverse, True
    for id_ in range(len(object_map) - 1, -1, -1):
        inverse[object_map[id_]] = id_
    inverse[types.NO_OBJECT] = types.NO_OBJECT
    varies = len(projection.source_presence) > 0
    for id_, word in enumerate(projection.source_presence):
        if word != ALWAYS:
            projection.state[word] = exists_in(projection, state, object_map[id_])
        elif object_map[id_] != types.NO_OBJECT:
            is_exact &= exists_in(projection, state, object_map[id_])
    for number in range(len(projection.copies)):
        copy = projection.copies[number]
        offset, is_there = copy.offset, True
        for term in projection.terms[number]:
            offset += object_map[term.object] * term.factor
            is_there &= term.first <= object_map[term.object] <= term.last
        value, is_unused = projection.fallback[copy.word], False
        if varies:
            for term in projection.terms[number]:
                if not exists_in(projection, state, object_map[term.object]):
                    is_there = False
                    is_unused |= projection.source_presence[term.object] != ALWAYS
        found = word_at(projection, state, offset) if is_there else 0
        if is_unused:
            value = copy.blank
        elif not is_there:
            is_exact = False
        elif copy.kind == _INT:
            value = min(max(found, copy.low), copy.high)
            is_exact &= value == found
        elif copy.kind == _REAL:
            real = as_real(found)
            value = copy.low if real < as_real(copy.low) else copy.high if real > as_real(copy.high) else found
            is_exact &= value == found
        elif copy.low <= inverse[found] <= copy.high:
            value = inverse[found]
        elif copy.kind != _REFERENCE:
            value = types.NO_OBJECT
        else:
            is_exact, value = False, _next_kept(projection, state, number, offset, object_map)
        projection.state[copy.word] = value
    for id_ in object_map:
        inverse[id_] = types.NO_OBJECT
    if len(projection.source_data):
        _choose_data(projection.state, projection.source_data, projection.data_address)
    return is_exact or projection.repairs


@helper
def _choose_data(state: np.ndarray, own: np.ndarray, other: int) -> None:
    """Lets an extended state share the task's own data if its own is the same."""
    size, is_same = len(state) - len(own), True
    for position in range(len(own)):
        is_same &= state[size + position] == own[position]
    state[size - 1] = 0 if is_same else other


@helper
def _next_kept(projection: Projection, state: np.ndarray, number: int, offset: int, object_map: np.ndarray) -> int:
    """Follows a reference through dropped objects, which closes a ring over those that are kept."""
    copy, owner, referred = projection.copies[number], projection.terms[number, 0], word_at(projection, state, offset)
    for _ in range(len(projection.inverse) * projection.repairs):
        if copy.low <= projection.inverse[referred] <= copy.high:
            return projection.inverse[referred]
        if not owner.first <= referred <= owner.last:
            break
        referred = word_at(projection, state, offset + (referred - object_map[owner.object]) * owner.factor)
    return projection.fallback[copy.word]


def project_all(projection: Projection, states: np.ndarray, object_map: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The source's extended state for each of the target's, and whether the mapping applies there."""
    results = np.empty((len(states), len(projection.state)), np.int64), np.empty(len(states), np.bool_)
    _project_rows(projection, np.require(states, np.int64, ["C", "W"]), object_map, *results)
    return results


@kernel
def _project_rows(
    projection: Projection, states: np.ndarray, object_map: np.ndarray, results: np.ndarray, applies: np.ndarray
) -> None:
    for row in range(len(states)):
        applies[row] = project(projection, states[row], object_map)
        for word in range(len(projection.state)):
            results[row, word] = projection.state[word]


class MappedSource(NamedTuple):
    """A source's Q-function, as a target asks it."""

    projection: Projection
    q_function: int
    q_context: int
    q_values: np.ndarray
    """The latest answer: the value of each of the source's actions, then the update frequency."""
    actions: ActionMap
    object_map: np.ndarray


def new_mapped_source(source: Task, q_function: Closure, target: Task, repairs: bool = False) -> MappedSource:
    """It knows the Q-function only by address, so the caller must hold that."""
    return MappedSource(
        new_projection(source, target, repairs),
        q_function.function,
        q_function.context,
        np.zeros(source.action_count + 1),
        action_map(source.model, target.model),
        np.zeros(len(source.model.population.names), np.int64),
    )


@helper
def project_at(source: MappedSource, state: int, object_map: np.ndarray) -> bool:
    """Projects the target's state at an address."""
    return project(source.projection, array_at(state, source.projection.target_state), object_map)


@helper
def read_source_q(source: MappedSource, steps_left: int) -> bool:
    """Sets `source.q_values` for the state that was projected last. False if the source does not know it."""
    return call(source.q_function, source.q_context, source.projection.state, steps_left, source.q_values) == 0
