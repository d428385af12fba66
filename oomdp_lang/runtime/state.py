"""States, and the objects in them."""

import zlib
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from oomdp_lang.arguments import expect
from oomdp_lang.entry_points import entry_point
from oomdp_lang.errors import shortened, unknown
from oomdp_lang.model import ir
from oomdp_lang.runtime.reading import Column
from oomdp_lang.runtime.values import to_text

if TYPE_CHECKING:
    from oomdp_lang.runtime.task import Task


@dataclass(frozen=True, eq=False)
class State:
    """A set of objects: `state.agent` or `state["agent"]` is one, and a group is a tuple of them.

    A class's name gives its objects. Those that do not exist in this state are nowhere to be seen, and `name in state`
    tells. Two states are equal when one is the other with objects renamed.
    """

    task: "Task"
    words: bytes

    @cached_property
    def key(self) -> bytes:
        """The same for two states of a task exactly when they are equal."""
        return self.task.keys.identity(self.words)

    @property
    def array(self) -> np.ndarray:
        """The words, as a read-only array."""
        return np.frombuffer(self.words, np.int64)

    @cached_property
    def extended(self) -> np.ndarray:
        """The words, and after them those of any fixed data that states share."""
        return self.task.layout.extended(self.array)

    @property
    def objects(self) -> tuple["Object", ...]:
        """All objects, in the order of declaration."""
        return self._among(self.task.model.population.ids.values())

    def to_dict(self) -> dict[str, dict[str, Any]]:
        """The values of each object, by its name."""
        existing = self._existing
        rows: list[dict[str, Any]] = [{} for _ in existing]
        for column in self.task.columns.values():
            name, owners = column.name, column.owners
            for id_, value in zip(owners, self._values(column, owners), strict=True):
                rows[id_][name] = value
        return {name: rows[id_] for name, id_ in self.task.model.population.ids.items() if existing[id_]}

    def replace(self, objects: Mapping[str, object] | None = None, /, **more: object) -> "State":
        """This state with other values, as in `state.replace(agent={"x": 3})`. None deletes an object."""
        from oomdp_lang.runtime.building import build_state

        return build_state(self.task, objects, more, self)

    def __getitem__(self, name: str) -> Any:
        population = self.task.model.population
        if expect(name, Hashable, "the name of an object") in population.ids:
            if name not in self:
                raise KeyError(f"`{name}` does not exist in this state")
            return Object(self, population.ids[name])
        if name in population.extents:
            return self._among(population.as_declared(population.extents[name]))
        if name in population.groups:
            return self._among(population.groups[name].ids)
        raise KeyError(unknown("object", str(name), population.groups))

    def __contains__(self, name: object) -> bool:
        id_ = self.task.model.population.ids.get(str(name))
        return id_ is not None and self._existing[id_]

    @cached_property
    def _existing(self) -> list[bool]:
        return self.task.layout.existing(self.array).tolist()

    def _values(self, column: Column, ids: range) -> list[Any]:
        return column.values(self.extended if column.is_shared else self.array, ids, self._existing)

    def _among(self, ids: Iterable[int]) -> tuple["Object", ...]:
        return tuple(Object(self, id_) for id_ in ids if self._existing[id_])

    def __getattr__(self, name: str) -> Any:
        return _as_attribute(self, name)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and self.task == other.task and self.key == other.key

    def __hash__(self) -> int:
        return zlib.crc32(self.key)  # Unlike `hash`, it orders a set of states alike in every process.

    def __reduce__(self) -> tuple[object, ...]:
        has_other_data = self.task.layout.shared and self.array[-1]
        return (_of_extended, (self.task, self.extended)) if has_other_data else (State, (self.task, self.words))

    def __str__(self) -> str:
        return ", ".join(map(_described, self.objects)) or "no objects" * bool(self.task.model.population.transient)

    def __repr__(self) -> str:
        return shortened(f"State({self})")

    def _repr_html_(self) -> str:
        return entry_point("state_html")(self)


@dataclass(frozen=True, eq=False)
class Object(Mapping[str, Any]):
    """An object in a state: `thing.x` or `thing["x"]` is a value, and `str(thing)` is its name.

    An array is a dict from indexes to values.
    """

    _state: State
    _id: int

    def __getitem__(self, name: str) -> Any:
        attribute = self._attributes().get(expect(name, Hashable, "the name of an attribute"))
        if attribute is None:
            raise KeyError(unknown("attribute", str(name), self))
        return self._state._values(self._state.task.columns[attribute], range(self._id, self._id + 1))[0]

    def __getattr__(self, name: str) -> Any:
        return _as_attribute(self, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._attributes())

    def __len__(self) -> int:
        return len(self._attributes())

    def __str__(self) -> str:
        return self._state.task.model.population.names[self._id]

    def __repr__(self) -> str:
        return shortened(_described(self))

    def _attributes(self) -> dict[str, ir.Attribute]:
        return {attribute.name: attribute for attribute in self._state.task.model.attributes_of(self._id)}


def _of_extended(task: "Task", words: np.ndarray) -> State:
    return State(task, task.layout.compact(words).tobytes())


def _described(thing: Object) -> str:
    return f"{thing}({', '.join(f'{name}={_shown(value)}' for name, value in thing.items())})"


def _shown(value: object) -> str:
    if not isinstance(value, dict):
        return to_text(value)
    if all(isinstance(cell, bool) for cell in value.values()):
        return "{" + ", ".join(to_text(index) for index, cell in value.items() if cell) + "}"
    return "{" + ", ".join(f"{to_text(index)}: {to_text(cell)}" for index, cell in value.items()) + "}"


def _as_attribute(holder: State | Object, name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(name)
    try:
        return holder[name]
    except KeyError as error:
        raise AttributeError(*error.args) from None
