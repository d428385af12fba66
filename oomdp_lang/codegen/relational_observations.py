"""Observations whose features do not depend on the number of objects: a table for each class, and a graph."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import accumulate

from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.observations import Column, OfAttributes, cell_exists, each_cell, read_cell, with_zero
from oomdp_lang.codegen.unit import BIT, WORD
from oomdp_lang.model import ir, types
from oomdp_lang.value_classes import value_class


@value_class
class Table:
    """A matrix within the row of an observation. Rows that are not in use are 0."""

    columns: Sequence[Column]
    rows: int
    start: int

    @property
    def stop(self) -> int:
        """Where it ends."""
        return self.start + self.rows * len(self.columns)

    def row(self, observation: Value, number: Value, code: Emitter) -> Value:
        """The address of a row."""
        return code.at(observation, code.plus(code.mul(number, WORD(len(self.columns))), self.start))


def is_relation(attribute: ir.Attribute) -> bool:
    """Whether it is an array with a cell for each object."""
    return any(isinstance(axis.type, types.Ref) for axis in attribute.axes)


def _blank(attribute: ir.Attribute) -> int:
    return types.NO_OBJECT if isinstance(attribute.type, types.Ref) else 0


class _Relational(OfAttributes):
    """Lists the cells of an attribute as records: the owner, each index, and the value unless that is a bool."""

    size = 0

    def _new_table(self, columns: Sequence[Column], rows: int) -> Table:
        table = Table(with_zero(columns), rows, self.size)
        self._limit(table.stop)
        return table

    def _fields(self, attribute: ir.Attribute) -> list[tuple[str, types.Type]]:
        indexes = [(f"index {position}", axis.type) for position, axis in enumerate(attribute.axes)]
        value = [("value", attribute.type)] * (attribute.type != types.BOOL)
        return [("owner", types.Ref(attribute.owner)), *indexes, *value]

    def _most_records(self, attribute: ir.Attribute) -> int:
        if attribute in self.layout.shared and not isinstance(attribute.type, types.Enum):
            words, _ = self.layout.shared_places[attribute]
            return int((words != _blank(attribute)).any(axis=-1).sum())
        return len(self.model.owners(attribute)) * attribute.cell_count

    @contextmanager
    def _each_object(self, ids: Sequence[int], cls: types.Class, code: Emitter) -> Iterator[tuple[Value, Value]]:
        """A loop over those that exist of some ids without gaps: the position among them, and the id."""
        with code.count(len(ids)) as position:
            id_ = code.plus(position, ids[0] if ids else 0)
            with code.if_then(code.references.is_taken(id_, cls)):
                yield position, id_

    @contextmanager
    def _each_record(self, attribute: ir.Attribute, code: Emitter) -> Iterator[list[tuple[Value, types.Type]]]:
        """A loop over the cells that are not false, 0 or `none`."""
        kinds = [type_ for _, type_ in self._fields(attribute)]
        room = code.cell(self._most_records(attribute))
        with (
            self._each_object(self.model.owners(attribute), attribute.owner, code) as (_, owner),
            each_cell(attribute.axes, code) as (indexes, _),
            code.if_then(cell_exists(attribute.axes, indexes, code)),
        ):
            value = read_cell(attribute, owner, indexes, code)
            blank = _blank(attribute)
            is_set = reduce(code.or_, (code.compare(code.to_word(part), "!=", blank) for part in code.parts(value)))
            with code.if_then(BIT(1) if isinstance(attribute.type, types.Enum) else is_set):
                if attribute in self.layout.shared:
                    code.increase(room, -1)
                    message = f"this state has more cells of `{attribute.name}` than the observation has room for"
                    code.require(code.compare(code.load(room), ">=", 0), attribute.span, message)
                yield list(zip([owner, *indexes, value], kinds, strict=False))


class Entities(_Relational):
    """A table of the objects of each class and of the records of each relation, each with a mask of its rows.

    A reference is a row's number, counted through its class's table and then those of the subclasses. `none` is -1.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        model, population = self.model, self.model.population
        self._members = {name: population.exactly(name) for name in model.classes}
        self._relations = {f"{a.owner.name}.{a.name}": a for a in model.attributes if is_relation(a)}
        self.tables: dict[str, tuple[Table, Table]] = {}
        """By the name of a class or relation: the features, and the mask."""
        for name, cls in model.classes.items():
            columns = [column for a in self._own(cls) for column in self.attribute_columns(a.name, a)]
            self._add(name, columns, len(self._members[name]))
        for name, attribute in self._relations.items():
            columns = [column for field in self._fields(attribute) for column in self.value_columns(*field)]
            self._add(name, columns, self._most_records(attribute))

    def _add(self, name: str, columns: Sequence[Column], rows: int) -> None:
        """Gymnasium has no empty mask, so there is always a row."""
        self.tables[name] = self._new_table(columns, max(1, rows)), self._new_table([("mask", 0, 1)], max(1, rows))

    def _own(self, cls: types.Class) -> list[ir.Attribute]:
        return [attribute for attribute in self.model.class_attributes(cls) if not is_relation(attribute)]

    def _rows_of(self, cls: types.Class) -> list[int]:
        """The row's number of each object that a reference to the class can hold, after that of `none`."""
        rows, start = {types.NO_OBJECT: -1}, 0
        for name in (cls.name, *(n for n, other in self.model.classes.items() if n != cls.name and other.extends(cls))):
            rows.update((id_, row) for row, id_ in enumerate(self._members[name], start))
            start += max(1, len(self._members[name]))
        return [row for _, row in sorted(rows.items())]

    def value_columns(self, name: str, type_: types.Type) -> Iterator[Column]:
        if isinstance(type_, types.Ref):
            yield name, -type_.optional, max(self._rows_of(type_.cls))
        else:
            yield from super().value_columns(name, type_)

    def write_value(self, value: Value, type_: types.Type, source: ir.Attribute, out: Value, code: Emitter) -> None:
        if not isinstance(type_, types.Ref):
            super().write_value(value, type_, source, out, code)
            return
        position = code.extreme("max", code.plus(value, 1 - self.model.population.extents[type_.cls.name].start), 0)
        rows = code.unit.once(self.model.classes[type_.cls.name], "rows", lambda: self._row_table(type_.cls, code))
        code.store(code.sitofp(code.get(rows, position), self.number), out)

    def _row_table(self, cls: types.Class, code: Emitter) -> Value:
        return code.unit.table(WORD, self._rows_of(cls))

    def write(self, row: Value, is_fixed: bool, code: Emitter) -> None:
        for name, cls in self.model.classes.items():
            table, mask = self.tables[name]
            if not self.model.population.transient.isdisjoint(self._members[name]):
                self.clear(code.at(row, table.start), mask.stop - table.start, code)
            with self._each_object(self._members[name], cls, code) as (position, id_):
                code.store(self.number(1.0), mask.row(row, position, code))
                self.write_attributes(self._own(cls), id_, table.row(row, position, code), is_fixed, code)
        for name, attribute in self._relations.items():
            if self.is_fixed(attribute) == is_fixed:
                self._write_relation(attribute, *self.tables[name], row, code)

    def _write_relation(self, attribute: ir.Attribute, table: Table, mask: Table, row: Value, code: Emitter) -> None:
        self.clear(code.at(row, table.start), mask.stop - table.start, code)
        count = code.cell(0)
        with self._each_record(attribute, code) as record:
            code.store(self.number(1.0), mask.row(row, code.load(count), code))
            out = table.row(row, code.load(count), code)
            for value, type_ in record:
                self.write_value(value, type_, attribute, out, code)
                out = code.at(out, self.width(type_))
            code.increase(count)


class Graph(_Relational):
    """A node for each object, and an edge for each reference and each record of a relation.

    A record of three objects or more is a node too, with an edge to each of them. The row starts with the numbers of
    nodes and edges in use, and then with those that the fixed part leaves.
    """

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        model = self.model
        self._links = [a for a in model.attributes if is_relation(a) or isinstance(a.type, types.Ref)]
        of_nodes: dict[object, list[Column]] = {name: [(f"is {name}", 0, 1)] for name in model.classes}
        of_edges: dict[object, list[Column]] = {}
        nodes, edges = len(model.population.names), 0
        for attribute in model.attributes:
            name = f"{attribute.owner.name}.{attribute.name}"
            if attribute not in self._links:
                of_nodes[attribute] = list(self.attribute_columns(name, attribute))
                continue
            ends = [field for field, type_ in self._fields(attribute) if isinstance(type_, types.Ref)]
            columns: list[Column] = [(f"is {name}", 0, 1)]
            for field, type_ in self._fields(attribute):
                columns += () if field in ends else self.value_columns(f"{name} {field}", type_)
            if len(ends) == 2:
                of_edges[attribute], edges = columns, edges + self._most_records(attribute)
            else:
                of_nodes[attribute], of_edges[attribute] = columns, [(f"is {name} {end}", 0, 1) for end in ends]
                nodes, edges = nodes + self._most_records(attribute), edges + len(ends) * self._most_records(attribute)
        self._node_starts, self._edge_starts = (
            dict(zip(parts, accumulate(map(len, parts.values()), initial=0), strict=False))
            for parts in (of_nodes, of_edges)
        )
        self.size = 4
        self.nodes = self._new_table([column for part in of_nodes.values() for column in part], nodes)
        self.edges = self._new_table([column for part in of_edges.values() for column in part], edges)
        self.ends = self._new_table([("source", 0, nodes), ("target", 0, nodes)], edges)

    def write(self, row: Value, is_fixed: bool, code: Emitter) -> None:
        population = self.model.population
        if is_fixed:
            counts = [code.cell(0 if population.transient else len(population.names)), code.cell(0)]
        else:
            counts = [code.cell(code.fptosi(code.get(row, position), WORD)) for position in (2, 3)]
            self._write_objects(row, counts[0], code)
        for attribute in self._links:
            if self.is_fixed(attribute) == is_fixed:
                with self._each_record(attribute, code) as record:
                    self._write_record(attribute, record, row, counts, code)
        for position, count in enumerate(counts, 2 * is_fixed):
            code.put(row, position, code.sitofp(code.load(count), self.number))

    def is_fixed(self, attribute: ir.Attribute) -> bool:
        """Where objects come and go, the numbers of all nodes may change."""
        return super().is_fixed(attribute) and not self.model.population.transient

    def _node(self, id_: Value, code: Emitter) -> Value:
        return code.load(self._node_place(id_, code)) if self.model.population.transient else id_

    def _node_place(self, id_: Value, code: Emitter) -> Value:
        start = code.unit.once(self, "nodes", lambda: code.unit.reserve(len(self.model.population.names)))
        return code.at(code.context, code.plus(id_, start))

    def _write_objects(self, row: Value, count: Value, code: Emitter) -> None:
        model = self.model
        for cls in dict.fromkeys(model.population.classes):
            with self._each_object(model.population.exactly(cls.name), cls, code) as (_, id_):
                if model.population.transient:
                    code.store(code.load(count), self._node_place(id_, code))
                    code.increase(count)
                out = self._blank(self.nodes, row, self._node(id_, code), code)
                for base in cls.lineage():
                    code.put(out, self._node_starts[base.name], self.number(1.0))
                for attribute in (a for a in model.class_attributes(cls) if a not in self._links):
                    self.write_attribute(attribute, id_, code.at(out, self._node_starts[attribute]), code)

    def _write_record(
        self,
        attribute: ir.Attribute,
        record: Sequence[tuple[Value, types.Type]],
        row: Value,
        counts: Sequence[Value],
        code: Emitter,
    ) -> None:
        ends = [self._node(value, code) for value, type_ in record if isinstance(type_, types.Ref)]

        def add_edge(source: Value, target: Value, kind: int) -> Value:
            number = code.load(counts[1])
            code.increase(counts[1])
            for position, end in enumerate((source, target)):
                code.put(self.ends.row(row, number, code), position, code.sitofp(end, self.number))
            out = code.at(self._blank(self.edges, row, number, code), self._edge_starts[attribute] + kind)
            code.store(self.number(1.0), out)
            return out

        if len(ends) == 2:
            out = add_edge(ends[0], ends[1], 0)
        else:
            node = code.load(counts[0])
            code.increase(counts[0])
            for kind, end in enumerate(ends):
                add_edge(node, end, kind)
            out = code.at(self._blank(self.nodes, row, node, code), self._node_starts[attribute])
            code.store(self.number(1.0), out)
        out = code.at(out, 1)
        for value, type_ in record:
            if not isinstance(type_, types.Ref):
                self.write_value(value, type_, attribute, out, code)
                out = code.at(out, self.width(type_))

    def _blank(self, table: Table, row: Value, number: Value, code: Emitter) -> Value:
        out = table.row(row, number, code)
        self.clear(out, len(table.columns), code)
        return out
