"""The kinds of observation: their Gymnasium spaces, and how a row of numbers takes the form of its space."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from oomdp_lang.codegen.observations import Attributes, Column, Observation, Propositions
from oomdp_lang.codegen.relational_observations import Entities, Graph, Table
from oomdp_lang.codegen.state_numbers import ARGUMENTS, StateNumber
from oomdp_lang.errors import OomdpError
from oomdp_lang.model.fixed import fixed_attributes
from oomdp_lang.runtime.compiled import address
from oomdp_lang.runtime.task import Task


class Observer(ABC):
    """One kind of observation of one task. All environments of that kind share it."""

    observation: Observation

    @abstractmethod
    def __init__(self, task: Task) -> None: ...

    @abstractmethod
    def space(self) -> spaces.Space[Any]:
        """A new space of one observation."""

    @abstractmethod
    def shaped(self, rows: np.ndarray) -> Any:
        """A copy of one row, or of a matrix of them, in the form of its space."""

    @abstractmethod
    def names(self) -> Any:
        """What each number is."""

    def prepare(self, context: np.ndarray) -> object:
        """Puts into a context what `observe` needs there, and gives what must live as long as the context."""
        return None

    def _box(self, columns: Iterable[Column], *rows: int) -> spaces.Box:
        dtype = np.dtype(self.observation.dtype).type
        low, high = np.array([bounds for _, *bounds in columns], dtype).reshape(-1, 2).T
        return spaces.Box(np.tile(low, (*rows, 1)), np.tile(high, (*rows, 1)), dtype=dtype)


class Vector(Observer):
    """One box of all attributes."""

    observation: Attributes

    def __init__(self, task: Task) -> None:
        self.observation = Attributes(task.layout)

    def space(self) -> spaces.Space[Any]:
        return self._box(self.observation.columns())

    def shaped(self, rows: np.ndarray) -> Any:
        return rows.copy()

    def names(self) -> Any:
        return [name for name, _, _ in self.observation.columns()]


class Fluents(Vector):
    """One box of the attributes that can differ between states."""

    def __init__(self, task: Task) -> None:
        self.observation = Attributes(task.layout, fixed_attributes(task.model))


class _Objects(Vector):
    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._parts = [(name, part) for name, part in self.observation.slices.items() if part.stop > part.start]

    def space(self) -> spaces.Space[Any]:
        columns = list(self.observation.columns())
        return spaces.Dict([(name, self._box(columns[part])) for name, part in self._parts])

    def shaped(self, rows: np.ndarray) -> Any:
        return {name: rows[..., part].copy() for name, part in self._parts}


class _Propositions(Observer):
    observation: Propositions

    def __init__(self, task: Task) -> None:
        self.observation = Propositions(task.layout)

    def space(self) -> spaces.Space[Any]:
        return spaces.MultiBinary(self.observation.size)

    def shaped(self, rows: np.ndarray) -> Any:
        return rows.astype(np.int8)

    def names(self) -> Any:
        return [name for name, _, _ in self.observation.columns()]


class _Entities(Observer):
    """The keys have no dots and the dict is flat, as Stable-Baselines3 needs."""

    def __init__(self, task: Task) -> None:
        self.observation = entities = Entities(task.layout)
        self._tables = {name.replace(".", "_"): pair for name, pair in entities.tables.items()}
        if not self._tables:
            raise OomdpError("this domain has no class to observe")
        if len(self._tables) < len(entities.tables) or any(f"{key}_mask" in self._tables for key in self._tables):
            raise OomdpError(f"two of {', '.join(entities.tables)} and their masks would get the same key; rename one")

    def space(self) -> spaces.Space[Any]:
        parts: list[tuple[str, spaces.Space[Any]]] = []
        for key, (table, _) in self._tables.items():
            parts += (key, self._box(table.columns, table.rows)), (f"{key}_mask", spaces.MultiBinary(table.rows))
        return spaces.Dict(parts)

    def shaped(self, rows: np.ndarray) -> Any:
        parts = {}
        for key, (table, mask) in self._tables.items():
            parts[key] = (
                rows[..., table.start : table.stop].copy().reshape(*rows.shape[:-1], table.rows, len(table.columns))
            )
            parts[f"{key}_mask"] = rows[..., mask.start : mask.stop].astype(np.int8)
        return parts

    def names(self) -> Any:
        return {key: [name for name, _, _ in table.columns] for key, (table, _) in self._tables.items()}


class _Graph(Observer):
    observation: Graph

    def __init__(self, task: Task) -> None:
        self.observation = Graph(task.layout)

    def space(self) -> spaces.Space[Any]:
        graph = self.observation
        return spaces.Graph(
            self._box(graph.nodes.columns), self._box(graph.edges.columns) if graph.edges.columns else None
        )

    def shaped(self, rows: np.ndarray) -> Any:
        if rows.ndim > 1:
            return tuple(map(self.shaped, rows))

        def first(count: int, table: Table) -> np.ndarray:
            return rows[table.start : table.start + count * len(table.columns)].reshape(count, len(table.columns))

        graph, edge_count = self.observation, int(rows[1])
        nodes = first(int(rows[0]), graph.nodes).copy()
        if not graph.edges.columns:
            return spaces.GraphInstance(nodes, None, None)
        edges, ends = first(edge_count, graph.edges).copy(), first(edge_count, graph.ends).astype(np.int64)
        return spaces.GraphInstance(nodes, edges, ends)

    def names(self) -> Any:
        tables = {"nodes": self.observation.nodes, "edges": self.observation.edges}
        return {key: [name for name, _, _ in table.columns] for key, table in tables.items()}


class Index(Observer):
    """The states have the numbers that `oomdp.explore` gives them, within the horizon if the return ends there."""

    observation: StateNumber

    def __init__(self, task: Task) -> None:
        from oomdp_lang.planning.graph import explore  # Only this kind needs the solver.

        task.model.expect_finite_actions("the states cannot be numbered")
        horizon = task.horizon if task.model.objective == "finite" else None
        self.task, self.graph = task, explore(task, horizon=horizon)
        self.observation = StateNumber(task.keys.plan)
        order = np.lexsort(self.graph.keys.T[::-1])
        self._table = np.ascontiguousarray(np.column_stack([self.graph.keys[order], order]), np.int64)

    def space(self) -> spaces.Space[Any]:
        return spaces.Discrete(len(self.graph))

    def shaped(self, rows: np.ndarray) -> Any:
        return rows[:, 0].copy() if rows.ndim > 1 else rows.item()

    def names(self) -> Any:
        return ["state"]

    def prepare(self, context: np.ndarray) -> object:
        keyer, start = self.task.keys.new_keyer(), self.observation.arguments_at
        given = {
            "key_function": keyer.function,
            "key_context": address(keyer.context),
            "key": address(keyer.key),
            "unpack_function": self.task.keys.compiled.address("unpack"),
            "template": address(self.task.declared_words),
            "table": address(self._table),
            "count": len(self._table),
        }
        context[start : start + len(ARGUMENTS)] = [given[name] for name in ARGUMENTS]
        return keyer


OBSERVERS: dict[str, type[Observer]] = {
    "vector": Vector,
    "fluents": Fluents,
    "objects": _Objects,
    "propositions": _Propositions,
    "entities": _Entities,
    "graph": _Graph,
    "index": Index,
}
