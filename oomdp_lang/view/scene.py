"""Evaluates a task's view in a state: the shapes to draw, and the facts to list."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.codegen.layout import decode
from oomdp_lang.codegen.marks import LABEL_START, MOST_SHAPES, label_values, row_width, view_unit, words_of
from oomdp_lang.errors import printable
from oomdp_lang.model import ir, types
from oomdp_lang.model.identity import capacities
from oomdp_lang.model.marks import REAL_FIELDS, Mark
from oomdp_lang.model.task import TaskModel
from oomdp_lang.model.view_defaults import default_view
from oomdp_lang.model.view_styles import SHAPES
from oomdp_lang.runtime.compiled import Compiled, compiled_once
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task

_MOST_CELLS, _MOST_OBJECTS = 24, 40


class Shape(NamedTuple):
    """One pass of a mark, in the domain's own units."""

    mark: Mark
    x: float
    y: float
    to_x: float
    to_y: float
    width: float
    height: float
    angle: float
    owner: int
    colour: int
    kind: str
    glyph: str
    label: str

    @property
    def is_sized(self) -> bool:
        return "width" in self.mark.fields

    @property
    def has_end(self) -> bool:
        return "to_x" in self.mark.fields


class Fact(NamedTuple):
    name: str
    text: str
    share: float | None = None
    """Where a number lies between its bounds."""


def shortened(text: str, length: int) -> str:
    return printable(text if len(text) <= length else text[: length - 1] + "…")


def value_text(value: Any, type_: types.Type, model: TaskModel) -> str:
    """The value as the language writes it, but with short reals."""
    if isinstance(type_, types.Tuple):
        return f"({', '.join(value_text(*pair, model) for pair in zip(value, type_.items, strict=True))})"
    return f"{value:.4g}" if types.is_real(type_) else chr(value) if type_ == types.CHAR else model.show(value, type_)


def _fact(name: str, value: Any, type_: types.Type, model: TaskModel) -> Fact:
    low, high = type_.bounds if isinstance(type_, types.Number) and type_.bounds else (0, 0)
    return Fact(name, value_text(value, type_, model), (value - low) / (high - low) if low < high else None)


class Scene:
    def __init__(self, task: Task) -> None:
        self.task, self.model = task, task.model
        self.view = task.model.view or default_view(task.model)
        self._width = row_width(self.view)

    @compiled_once
    def _compiled(self) -> Compiled:
        return Compiled(view_unit(self.task.layout, self.view), self.model)

    def shapes(self, state: State) -> list[Shape]:
        if not self.view.marks:
            return []
        rows = np.empty((MOST_SHAPES, self._width), np.int64)  # Only the pages that are written cost anything.
        rows = rows[: self._compiled.run("marks", state.words, 0, rows, lambda: self.task.notes(state))]
        split = 1 + len(REAL_FIELDS)
        reals, wholes = rows[:, 1:split].view(np.float64).tolist(), rows[:, split:LABEL_START].tolist()
        shapes = []
        for row, (number, (owner, colour, kind, glyph)) in enumerate(zip(rows[:, 0].tolist(), wholes, strict=True)):
            mark = self.view.marks[number]
            label = self._label(mark, rows[row, LABEL_START:]) if mark.label else ""
            glyph = printable(chr(glyph)) if glyph >= 0 else ""
            shapes.append(Shape._make((mark, *reals[row], owner, colour, SHAPES[kind], glyph, label)))
        return shapes

    def shown(self, state: State) -> list[Fact]:
        """The values of `show`."""
        if not self.view.shown:
            return []
        names, values = zip(*self.view.shown, strict=True)
        words = np.empty(words_of(values), np.int64)
        self._compiled.run("shown", state.words, 0, words, lambda: self.task.notes(state))
        return [_fact(name, *value, self.model) for name, value in zip(names, _decoded(words, values), strict=True)]

    def counts(self, state: State) -> list[Fact]:
        """How many objects there are of each class in `counted`."""
        existing, population = self.task.layout.existing(state.array), self.model.population
        return [
            _fact(name, int(existing[population.exactly(name)].sum()), type_, self.model)
            for name, type_ in self.counted.items()
        ]

    @cached_property
    def counted(self) -> dict[str, types.Type]:
        """The classes whose objects come and go and are not hidden, each with the type of their number."""
        return {
            name: types.Number(False, (0, most))
            for name, most in capacities(self.model).items()
            if not self.view.hidden.issuperset(self.model.population.exactly(name))
        }

    def of_existing(
        self, state: State, pairs: Sequence[tuple[int, ir.Attribute]]
    ) -> Sequence[tuple[int, ir.Attribute]]:
        """Those of the attributes whose objects exist."""
        if not self.model.population.transient:
            return pairs
        existing = self.task.layout.existing(state.array)
        return [pair for pair in pairs if existing[pair[0]]]

    def attribute_fact(self, state: State, id_: int, attribute: ir.Attribute) -> Fact:
        model, words, type_ = self.model, state.extended, attribute.type
        existing = self.task.layout.existing(words).tolist() if attribute.axes else None
        name, cells = (
            f"{model.population.names[id_]}.{attribute.name}",
            self.task.layout.cells(id_, attribute, existing),
        )
        if not attribute.axes:
            return _fact(name, decode(words[next(cells)[1] :], type_), type_, model)
        parts = []
        for indexes, word in islice((cell for cell in cells if type_ != types.BOOL or words[cell[1]]), _MOST_CELLS + 1):
            index = ", ".join(model.show(i, axis.type) for i, axis in zip(indexes, attribute.axes, strict=True))
            index = f"({index})" if indexes[1:] else index
            parts.append(index + f": {value_text(decode(words[word:], type_), type_, model)}" * (type_ != types.BOOL))
        return Fact(name, "{" + ", ".join(parts[:_MOST_CELLS] + ["…"] * len(parts[_MOST_CELLS:])) + "}")

    def object_facts(self, state: State, pairs: Sequence[tuple[int, ir.Attribute]]) -> list[Fact]:
        """One for each object, with those of its attributes."""
        pairs = self.of_existing(state, pairs)
        names, objects = self.model.population.names, [(i, list(own)) for i, own in groupby(pairs, itemgetter(0))]
        facts = [
            Fact(names[id_], ", ".join(f"{a.name}={self.attribute_fact(state, id_, a).text}" for _, a in own))
            for id_, own in objects[:_MOST_OBJECTS]
        ]
        return (
            self.counts(state)
            + facts
            + [Fact("and", f"{len(objects) - len(facts):,} more")] * (len(objects) > len(facts))
        )

    @cached_property
    def changing(self) -> list[tuple[int, ir.Attribute]]:
        """The attributes of all objects but hidden ones and task objects, in the order of declaration."""
        groups = [group for group in self.model.population.groups.values() if group.ids and not group.cls.is_task]
        return [
            (id_, attribute)
            for group, attributes in ((group, self.model.attributes_of(group.ids[0])) for group in groups)
            for id_ in group.ids
            if id_ not in self.view.hidden
            for attribute in attributes
        ]

    @cached_property
    def undrawn(self) -> list[tuple[int, ir.Attribute]]:
        """Those of them that no mark reads."""
        read: set[tuple[int, ir.Attribute]] = set()
        for mark in self.view.marks:
            for place in (node for node in ir.walk(mark.expressions) if isinstance(node, ir.Place)):
                read.update((id_, place.attribute) for id_ in self._owners(place, mark))
        return [pair for pair in self.changing if pair not in read]

    def _owners(self, place: ir.Place, mark: Mark) -> range:
        match place.owner:
            case ir.Const(value=id_):
                return range(id_, id_ + 1)
            case ir.Var(local=local) if local is mark.loops[-1].local and mark.owners:
                return mark.owners
        return self.model.owners(place.attribute)

    def _label(self, mark: Mark, words: np.ndarray) -> str:
        values = _decoded(words, label_values(mark))
        parts = [part if isinstance(part, str) else value_text(*next(values), self.model) for part in mark.label]
        return shortened(" ".join(parts), 40)


def _decoded(words: np.ndarray, values: Sequence[ir.Expr]) -> Iterator[tuple[Any, types.Type]]:
    for value in values:
        yield decode(words, value.type), value.type
        words = words[len(types.scalars(value.type)) :]
