"""Builds states by hand."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from oomdp_lang.arguments import expect, shown
from oomdp_lang.codegen.layout import UNSET, Layout, encode
from oomdp_lang.errors import OomdpError, counted, unknown
from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.values import from_python

if TYPE_CHECKING:
    from oomdp_lang.runtime.task import Task


def words_with(values: Mapping[tuple[int, ir.Attribute], types.Constant], layout: Layout) -> np.ndarray:
    """The words of a state that has only these values."""
    words = np.full(layout.size, UNSET, np.int64)
    for (id_, attribute), value in values.items():
        encoded = encode(value, attribute.type)
        for _, word in layout.cells(id_, attribute):
            words[word : word + len(encoded)] = encoded
    return words


def build_state(
    task: "Task", objects: Mapping[str, object] | None, more: Mapping[str, object], base: State | None
) -> State:
    """The base state, or else what the text settles, with the values that both dicts give for each object."""
    expect(objects, Mapping | None, "a dict from objects to their values")
    model, layout = task.model, task.layout
    words = (base.array if base else task.declared_words).copy()
    for id_, values in _by_id({**(objects or {}), **more}, model):
        attributes = {attribute.name: attribute for attribute in model.attributes_of(id_)}
        for name, given in values.items():
            if name not in attributes:
                raise OomdpError(unknown("attribute", name, attributes))
            attribute, what = attributes[name], f"`{model.population.names[id_]}.{name}`"
            for word, value in _by_word(given, id_, attribute, layout, what):
                encoded = encode(from_python(value, attribute.type, model, what), attribute.type)
                if model.population.classes[id_].is_task and words[word : word + len(encoded)].tolist() != encoded:
                    raise OomdpError(f"{what} belongs to a task object, whose values are fixed")
                words[word : word + len(encoded)] = encoded
    for word in np.flatnonzero(words == UNSET)[:1]:
        attribute = next(attribute for attribute in model.attributes if int(word) in layout.words(attribute))
        owner = model.owners(attribute)[(word - layout.words(attribute).start) // attribute.width]
        raise OomdpError(f"`{model.population.names[owner]}.{attribute.name}` needs a value")
    return State(task, words.tobytes())


def _by_id(objects: Mapping[str, object], model: TaskModel) -> Iterator[tuple[int, Mapping[str, object]]]:
    population = model.population
    for name, given in objects.items():
        if name in population.ids:
            ids, given = [population.ids[name]], [given]
        elif name in population.groups:
            ids = list(population.groups[name].ids)
        else:
            raise OomdpError(unknown("object", name, population.groups))
        if not isinstance(given, Sequence) or len(given) != len(ids) or not all(isinstance(g, Mapping) for g in given):
            wanted = "a dict" if name in population.ids else f"a list of {counted(len(ids), 'dict')}"
            raise OomdpError(f"`{name}` takes {wanted} from attributes to values")
        yield from zip(ids, given, strict=True)


def _by_word(
    given: object, id_: int, attribute: ir.Attribute, layout: Layout, what: str
) -> Iterator[tuple[int, object]]:
    cells = dict(layout.cells(id_, attribute))
    if not attribute.axes or not isinstance(given, Mapping):
        yield from ((word, given) for word in cells.values())
        return
    for index, value in given.items():
        indexes = index if isinstance(index, tuple) else (index,)
        if len(indexes) != len(attribute.axes):
            raise OomdpError(
                f"{what} has {counted(len(attribute.axes), 'dimension')}, so {shown(index)} is no index of it"
            )
        pairs = zip(indexes, attribute.axes, strict=True)
        yield cells[tuple(from_python(i, axis.type, layout.model, f"an index of {what}") for i, axis in pairs)], value
