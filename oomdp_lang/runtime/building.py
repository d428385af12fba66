"""Builds states by hand."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import TYPE_CHECKING

import numpy as np

from oomdp_lang.arguments import expect, shown
from oomdp_lang.codegen.layout import ALWAYS, UNSET, Layout, encode
from oomdp_lang.errors import OomdpError, counted, unknown
from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.values import from_python

if TYPE_CHECKING:
    from oomdp_lang.runtime.task import Task


def words_with(values: Mapping[tuple[int, ir.Attribute], types.Constant], layout: Layout) -> np.ndarray:
    """An extended state that has only these values and the declared objects. Spare room holds the defaults."""
    words, model = np.zeros(layout.size + len(layout.data), np.int64), layout.model
    for attribute in model.attributes:
        layout.places(words, attribute)[...] = UNSET
    room = [id_ for group in model.population.groups.values() if group.is_room for id_ in group.ids]
    defaults = {(id_, a): model.defaults[a] for id_ in room for a in model.attributes_of(id_) if a in model.defaults}
    for (id_, attribute), value in {**defaults, **values}.items():
        layout.places(words, attribute)[id_ - model.owners(attribute).start] = encode(value, attribute.type)
    for presence in model.population.presence.values():
        words[layout.words(presence)] = np.isin(model.owners(presence), room, invert=True)
    return words


def build_state(
    task: "Task", objects: Mapping[str, object] | None, more: Mapping[str, object], base: State | None
) -> State:
    """The base state, or else what the text settles, with the values that both dicts give for each object.

    Without a base, an object that can come or go exists only if it is given.
    """
    expect(objects, Mapping | None, "a dict from objects to their values")
    model, layout = task.model, task.layout
    words = (base.extended if base else task.declared_extended).copy()
    before = layout.existing(words) if base else layout.presence_words == ALWAYS
    given_by_id = list(_by_id({**(objects or {}), **more}, model, before))
    existing = before.copy()
    for id_, values in given_by_id:
        existing[id_] = values is not None
    for attribute in model.attributes if base and model.population.transient else ():
        is_new = ~layout.in_use(attribute, before)
        layout.places(words, attribute)[is_new] = layout.places(task.declared_extended, attribute)[is_new]
    for id_, values in given_by_id:
        _set_values(id_, values or {}, words, existing, layout)
    if model.population.transient:
        _keep_only(existing, words, layout)
    for word in np.flatnonzero(words == UNSET)[:1]:
        attribute = next(attribute for attribute in model.attributes if int(word) in layout.words(attribute))
        owner = model.owners(attribute)[(word - layout.words(attribute).start) // attribute.width]
        raise OomdpError(f"`{model.population.names[owner]}.{attribute.name}` needs a value")
    return State(task, layout.compact(words).tobytes())


def _set_values(
    id_: int, values: Mapping[str, object], words: np.ndarray, existing: np.ndarray, layout: Layout
) -> None:
    model = layout.model
    attributes = {attribute.name: attribute for attribute in model.attributes_of(id_)}
    for name, given in values.items():
        if name not in attributes:
            raise OomdpError(unknown("attribute", name, attributes))
        attribute, what = attributes[name], f"`{model.population.names[id_]}.{name}`"
        for word, value, named in _by_word(given, id_, attribute, layout, what):
            encoded = encode(from_python(value, attribute.type, model, what), attribute.type)
            for other in (*named, *encoded[: isinstance(attribute.type, types.Ref)]):
                if other != types.NO_OBJECT and not existing[other]:
                    raise OomdpError(
                        f"{what} names `{model.population.names[other]}`, which does not exist in this state"
                    )
            if model.population.classes[id_].is_task and words[word : word + len(encoded)].tolist() != encoded:
                raise OomdpError(f"{what} belongs to a task object, whose values are fixed")
            words[word : word + len(encoded)] = encoded


def _keep_only(existing: np.ndarray, words: np.ndarray, layout: Layout) -> None:
    """Leaves the words as a step does that deletes all other objects."""
    model, population = layout.model, layout.model.population
    for name, count in Counter(cls.name for cls in compress(population.classes, existing)).items():
        if count > population.capacities[name]:
            raise OomdpError(f"{count} objects of `{name}` are more than its capacity of {population.capacities[name]}")
    for presence in population.presence.values():
        words[layout.words(presence)] = existing[model.owners(presence)]
    for attribute in model.attributes:
        places, owners, type_ = layout.places(words, attribute), model.owners(attribute), attribute.type
        is_fixed = np.array([population.classes[id_].is_task for id_ in owners], np.bool_)
        is_unused = ~layout.in_use(attribute, existing)
        is_unused[is_fixed] = False
        places[is_unused] = layout.blank(attribute)
        if isinstance(type_, types.Ref):
            dangles = np.isin(places, np.flatnonzero(~existing))
            for position in np.argwhere(dangles)[:, 0]:
                if is_fixed[position] or not type_.optional:
                    what = f"`{population.names[owners[position]]}.{attribute.name}`"
                    raise OomdpError(f"{what} refers to an object that does not exist in this state")
            places[dangles] = types.NO_OBJECT


def _by_id(
    objects: Mapping[str, object], model: TaskModel, existing: np.ndarray
) -> Iterator[tuple[int, Mapping[str, object] | None]]:
    """The values of each object that is given; None for one that is given not to exist."""
    population = model.population
    for name, given in objects.items():
        if name in population.ids:
            ids, given = [population.ids[name]], [given]
        elif name in population.extents or name in population.groups:
            ids = population.exactly(name) if name in population.extents else list(population.groups[name].ids)
            ids.sort(key=lambda id_: not existing[id_])
        else:
            raise OomdpError(unknown("object", name, population.groups))
        listed = [*given, *[None] * (len(ids) - len(given))] if isinstance(given, Sequence) else None
        if (
            listed is None
            or len(listed) > len(ids)
            or not all(
                isinstance(values, Mapping) or (values is None and id_ in population.transient)
                for id_, values in zip(ids, listed, strict=True)
            )
        ):
            least = len(set(ids) - population.transient)
            count = f"{least} to " * (least < len(ids)) + counted(len(ids), "dict")
            wanted = "a dict" if name in population.ids else f"a list of {count}"
            raise OomdpError(f"`{name}` takes {wanted} from attributes to values")
        yield from zip(ids, listed, strict=True)


def _by_word(
    given: object, id_: int, attribute: ir.Attribute, layout: Layout, what: str
) -> Iterator[tuple[int, object, list[int]]]:
    """The first word of each cell that is given, its value, and the objects that are named as its indexes."""
    cells = dict(layout.cells(id_, attribute))
    if not attribute.axes or not isinstance(given, Mapping):
        yield from ((word, given, []) for word in cells.values())
        return
    for index, value in given.items():
        indexes = index if isinstance(index, tuple) else (index,)
        if len(indexes) != len(attribute.axes):
            raise OomdpError(
                f"{what} has {counted(len(attribute.axes), 'dimension')}, so {shown(index)} is no index of it"
            )
        pairs = zip(indexes, attribute.axes, strict=True)
        cell = tuple(from_python(i, axis.type, layout.model, f"an index of {what}") for i, axis in pairs)
        yield (
            cells[cell],
            value,
            [i for i, a in zip(cell, attribute.axes, strict=True) if isinstance(a.type, types.Ref)],
        )
