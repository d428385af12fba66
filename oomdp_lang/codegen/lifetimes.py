"""Emits `new` and `delete`, and what a start and the end of a step do for them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from oomdp_lang.codegen.code import Value, word
from oomdp_lang.codegen.emitter import Emitter, emit
from oomdp_lang.codegen.layout import UNSET, encode
from oomdp_lang.codegen.unit import BYTE, WORD
from oomdp_lang.model import faults, ir, types

_STAYS_NAMED, _STAYS_FIXED = 1, 2
_IDS_A_PASS = 4


@emit.register
def _new(node: ir.New, code: Emitter) -> None:
    references = code.references
    code.increase(references.latest)
    generation = code.load(references.latest)
    code.locals[node.local] = references.of(allocate(node, generation, code), generation)


def allocate(node: ir.New, generation: Value, code: Emitter) -> Value:
    """Takes a free id for an object, and fills the cells that arrays have for it. Its own values are still to come."""
    population, references, cls = code.model.population, code.references, node.cls
    capacity, ids, found = population.capacities[cls.name], population.exactly(cls.name), code.cell(-1)
    code.charge(1 + len(ids) // _IDS_A_PASS, node.span)
    for room in population.room_for(cls.name):
        with code.if_then(code.compare(code.load(found), "<", 0)), code.span(room[0], room[-1]) as (id_, leave_if):
            is_free = code.not_(references.is_taken(id_, cls))
            code.store(code.select(is_free, id_, WORD(-1)), found)
            leave_if(is_free)
    id_, count = code.load(found), code.cell(0)
    if len(ids) > capacity:
        with code.span(ids[0], ids[-1]) as (other, _):
            code.increase(count, code.zext(references.is_taken(other, cls), WORD))
    has_room = code.and_(code.compare(id_, ">=", 0), code.compare(code.load(count), "<", capacity))
    code.require(has_room, node.span, faults.no_room(cls, capacity))
    if population.room_for(cls.name):
        code.write(population.presence[cls.root.name], references.offset(id_, cls), code.plus(generation, 1))
        for attribute, value in node.cells:
            _fill_cells(attribute, value, id_, node, code)
    return id_


def _fill_cells(attribute: ir.Attribute, value: ir.Const, id_: Value, node: ir.New, code: Emitter) -> None:
    for position, axis in enumerate(attribute.axes):
        if not (isinstance(axis.type, types.Ref) and node.cls.extends(axis.type.cls)):
            continue
        code.charge(len(code.layout.words(attribute)) // len(axis.values) // _IDS_A_PASS, node.span)
        indexes = [id_ if n == position else other.values for n, other in enumerate(attribute.axes)]
        for owners in _runs(attribute, code, of_task_objects=False):
            with _places(attribute, [owners, *indexes], code) as (_, offset):
                for item, part in enumerate(encode(value.value, attribute.type)):
                    code.write(attribute, code.plus(offset, item), word(part))


@emit.register
def _delete(node: ir.Delete, code: Emitter) -> None:
    assert isinstance(node.target.type, types.Ref)
    population, references, cls = code.model.population, code.references, node.target.type.cls
    reference = code.value(node.target)
    id_, ids = references.id(reference, cls), population.extents[cls.name]
    stays = [
        0 if i in population.transient else _STAYS_FIXED if population.classes[i].is_task else _STAYS_NAMED for i in ids
    ]
    for reason in sorted(set(stays) - {0}):
        found = code.get(code.unit.table(BYTE, bytearray(stays)), code.plus(id_, -ids.start))
        message = faults.undeletable(f"`{ir.VALUE}`", is_task=reason == _STAYS_FIXED)
        code.fault_if(code.compare(found, "==", BYTE(reason)), node.span, message, id_, node.target.type)
    if references.vary(cls):
        with code.if_then(references.exists(reference, cls)):
            code.write(population.presence[cls.root.name], references.offset(id_, cls), WORD(0))


def emit_declared(code: Emitter) -> None:
    """Makes the objects of the `object` lines exist, and no others."""
    population = code.model.population
    if population.turnover.made:
        code.store(WORD(0), code.references.latest)
    for group in population.groups.values():
        if group.ids and group.cls.root.name in population.presence:
            with code.span(group.ids[0], group.ids[-1]) as (id_, _):
                code.put(code.state, code.references.offset(id_, group.cls), int(not group.is_room))


@contextmanager
def as_between_steps(code: Emitter) -> Iterator[None]:
    """Within the block, the state is a copy of the present one in which references are plain ids."""
    state = code.state
    if state is not code.input and code.model.population.turnover.made:
        code.state = code.buffer(WORD, code.layout.size)
        code.copy(code.state, state, code.layout.size)
        emit_sweep(code, is_final=False)
    yield
    code.state = state


def emit_sweep(code: Emitter, is_final: bool = True) -> None:
    """Blanks what belongs to no object, and turns references back into ids. At a step's end, none may dangle."""
    model, population = code.model, code.model.population
    for attribute in model.attributes if population.transient else ():
        has_unused = any(map(population.comes_and_goes, attribute.coordinate_types))
        if not attribute.width or not (has_unused or population.comes_and_goes(attribute.type)):
            continue
        axes = [axis.values for axis in attribute.axes]
        for owners in _runs(attribute, code, of_task_objects=False):
            with (
                _places(attribute, [owners, *axes], code) as (coordinates, offset),
                code.if_else(code.references.all_taken(attribute, coordinates)) as (used, unused),
            ):
                with used:
                    _resolve(attribute, coordinates[0], offset, code, is_final, is_fixed=False)
                with unused:
                    for item, blank in enumerate(code.layout.blank(attribute)):
                        code.put(code.state, code.plus(offset, item), blank)
        for owners in _runs(attribute, code, of_task_objects=True):
            with _places(attribute, [owners, *axes], code) as (coordinates, offset):
                _resolve(attribute, coordinates[0], offset, code, is_final, is_fixed=True)
    for presence in population.presence.values() if population.turnover.made else ():
        words = code.layout.words(presence)
        with code.span(words[0], words[-1]) as (offset, _):
            code.put(code.state, offset, code.zext(code.compare(code.get(code.state, offset), "!=", 0), WORD))


def _resolve(
    attribute: ir.Attribute, owner: Value, offset: Value, code: Emitter, is_final: bool, is_fixed: bool
) -> None:
    type_, references = attribute.type, code.references
    if not isinstance(type_, types.Ref) or not references.vary(type_.cls):
        return
    reference = code.get(code.state, offset)
    is_set = code.compare(reference, "!=", types.NO_OBJECT)
    with code.if_then(code.and_(is_set, code.compare(reference, "!=", UNSET))):
        exists = references.exists(reference, type_.cls)
        if is_final and (is_fixed or not type_.optional):
            advice = "the values of a task object are fixed" if is_fixed else f"assign it, or declare it as `{type_}?`"
            message = f"`{attribute.name}` of `{ir.VALUE}` still refers to a deleted object; {advice}"
            code.require(exists, attribute.span, message, owner, types.Ref(attribute.owner))
        code.put(code.state, offset, code.select(exists, references.id(reference, type_.cls), WORD(types.NO_OBJECT)))


def _runs(attribute: ir.Attribute, code: Emitter, of_task_objects: bool) -> list[range]:
    """The owners that are task objects, or those that are not, in stretches without gaps."""
    groups = (g for g in code.model.population.groups.values() if g.ids and g.cls.extends(attribute.owner))
    runs: list[range] = []
    for ids in sorted((g.ids for g in groups if g.cls.is_task == of_task_objects), key=lambda ids: ids.start):
        runs.append(range(runs.pop().start, ids.stop) if runs and runs[-1].stop == ids.start else ids)
    return runs


@contextmanager
def _places(
    attribute: ir.Attribute, choices: Sequence[range | Value], code: Emitter
) -> Iterator[tuple[list[Value], Value]]:
    """Loops over the owners and indexes that are ranges: the coordinates of each place, and its first word."""
    start, factors = code.layout.formula(attribute)
    with ExitStack() as loops:
        coordinates = [
            loops.enter_context(code.span(part.start, part.stop - 1))[0] if isinstance(part, range) else part
            for part in choices
        ]
        offset = word(start)
        for coordinate, factor in zip(coordinates, factors, strict=True):
            offset = code.add(offset, code.mul(coordinate, word(factor)))
        yield coordinates, offset
