"""What an environment shows of a state: a row of numbers."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import product
from math import prod

import numpy as np
from llvmlite import ir as ll

from oomdp_lang import limits
from oomdp_lang.codegen.code import Value, word
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.functions import bind_arguments
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.unit import BIT, BYTE, DOUBLE, WORD
from oomdp_lang.errors import OomdpError
from oomdp_lang.model import ir, types

FLOAT = ll.FloatType()
NUMBER_TYPES = {"f4": FLOAT, "f8": DOUBLE, "i8": WORD, "i1": BYTE, "?": BYTE}
"""By their names in NumPy."""
LARGEST_FLOAT = float(np.finfo(np.float32).max)
EXACT_IN_FLOAT, EXACT_IN_DOUBLE = 2**24, 2**53
_TOO_LARGE = f"is {ir.VALUE}, and an observation cannot tell ints apart past ±2**53"

Column = tuple[str, float, float]
"""The name and bounds of one number."""


class Observation(ABC):
    """One kind of observation, for one task."""

    size: int
    dtype = "f4"
    """The NumPy type of its numbers."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.model = layout, layout.model

    @abstractmethod
    def emit(self, code: Emitter) -> None:
        """`observe(context, state, _, row)`."""

    def emit_fixed(self, code: Emitter) -> None:
        """`observe_fixed(context, state, _, row)` writes what shared data settles, which `observe` leaves alone."""
        code.ret(WORD(0))

    def _limit(self, size: int) -> None:
        self.size = size
        if size > limits.OBSERVED_VALUES:
            raise OomdpError(f"the observation has {size:,} numbers, and the limit is {limits.OBSERVED_VALUES:,}")


class OfAttributes(Observation):
    """An observation that writes the values of attributes as floats."""

    def __init__(self, layout: Layout, left_out: Collection[ir.Attribute] = ()) -> None:
        super().__init__(layout)
        self.left_out = left_out
        owned = [a for a in self.model.attributes if self.model.owners(a) and a not in left_out]
        if any(_can_pass(type_, EXACT_IN_FLOAT) for attribute in owned for type_ in types.scalars(attribute.type)):
            self.dtype = "f8"
        self.number = NUMBER_TYPES[self.dtype]

    def emit(self, code: Emitter) -> None:
        self.write(code.bitcast(code.output, self.number.as_pointer()), False, code)
        code.ret(WORD(0))

    def emit_fixed(self, code: Emitter) -> None:
        self.write(code.bitcast(code.output, self.number.as_pointer()), True, code)
        code.ret(WORD(0))

    @abstractmethod
    def write(self, row: Value, is_fixed: bool, code: Emitter) -> None:
        """Writes the fixed part, or the rest."""

    def is_fixed(self, attribute: ir.Attribute) -> bool:
        """Whether its values lie in the data that states share."""
        return attribute in self.layout.shared

    def one_hot(self, type_: types.Type) -> range | None:
        """The values of a type that takes one number for each."""
        return range(len(type_.members)) if isinstance(type_, types.Enum) else None

    def width(self, type_: types.Type) -> int:
        """The numbers that one value takes."""
        values = self.one_hot(type_)
        return len(types.scalars(type_) if values is None else values)

    def value_columns(self, name: str, type_: types.Type) -> Iterator[Column]:
        """Those of one value."""
        if isinstance(type_, types.Tuple):
            for position, item in enumerate(type_.items):
                yield from self.value_columns(f"{name}[{position}]", item)
        elif (values := self.one_hot(type_)) is not None:
            yield from ((f"{name} == {self.model.show(value, type_)}", 0, 1) for value in values)
        else:
            low, high = 0.0, float(sys.maxunicode if type_ == types.CHAR else 1)
            if isinstance(type_, types.Number):
                low, high = type_.bounds or (-np.inf, np.inf)
            most = LARGEST_FLOAT if types.is_real(type_) else EXACT_IN_DOUBLE
            yield name, min(max(low, -most), most), min(max(high, -most), most)

    def attribute_columns(self, name: str, attribute: ir.Attribute) -> Iterator[Column]:
        """Those of all cells that one object has."""
        may_be_absent = any(self.model.population.comes_and_goes(axis.type) for axis in attribute.axes)
        for cell in cell_names(name, attribute.axes, self.layout):
            columns = self.value_columns(cell, attribute.type)
            yield from with_zero(columns) if may_be_absent else columns

    def write_attributes(
        self, attributes: Iterable[ir.Attribute], owner: Value, out: Value, is_fixed: bool, code: Emitter
    ) -> None:
        """Writes those that are fixed, or the others, in their places among all."""
        for attribute in attributes:
            if self.is_fixed(attribute) == is_fixed:
                self.write_attribute(attribute, owner, out, code)
            out = code.at(out, attribute.cell_count * self.width(attribute.type))

    def write_attribute(self, attribute: ir.Attribute, owner: Value, out: Value, code: Emitter) -> None:
        """Writes all cells that one object has."""
        with each_cell(attribute.axes, code) as (indexes, number):
            cell = code.at(out, code.mul(number, WORD(self.width(attribute.type))))
            with self.if_present(cell_exists(attribute.axes, indexes, code), cell, self.width(attribute.type), code):
                self.write_value(read_cell(attribute, owner, indexes, code), attribute.type, attribute, cell, code)

    @contextmanager
    def if_present(self, exists: Value, out: Value, count: int, code: Emitter) -> Iterator[None]:
        """The block writes so many numbers about what exists. For what does not, they are 0."""
        if isinstance(exists, ll.Constant):
            yield
            return
        with code.if_else(exists) as (present, absent):
            with present:
                yield
            with absent:
                self.clear(out, count, code)

    def write_value(self, value: Value, type_: types.Type, source: ir.Attribute, out: Value, code: Emitter) -> None:
        """Writes a scalar or a tuple."""
        if (values := self.one_hot(type_)) is not None:
            with code.count(len(values)) as option:
                is_it = code.compare(value, "==", code.plus(option, values.start))
                code.put(out, option, code.uitofp(is_it, self.number))
            return
        for position, (part, item) in enumerate(zip(code.parts(value), types.scalars(type_), strict=True)):
            if types.is_real(item):
                real = code.extreme("min", code.extreme("max", part, DOUBLE(-LARGEST_FLOAT)), DOUBLE(LARGEST_FLOAT))
                code.put(out, position, code.fptrunc(real, self.number))
                continue
            if _can_pass(item, EXACT_IN_DOUBLE):
                fits = code.between(part, -EXACT_IN_DOUBLE, EXACT_IN_DOUBLE)
                code.require(fits, source.span, f"`{source.name}` {_TOO_LARGE}", part)
            code.put(out, position, code.sitofp(code.to_word(part), self.number))

    def clear(self, out: Value, count: Value | int, code: Emitter) -> None:
        """Writes so many zeros."""
        with code.count(count) as position:
            code.put(out, position, self.number(0.0))


class Attributes(OfAttributes):
    """The objects as declared, each with its attributes. An enum or a reference takes one number for each value.

    An object that can come or go starts with a number that says whether it exists.
    """

    def __init__(self, layout: Layout, left_out: Collection[ir.Attribute] = ()) -> None:
        super().__init__(layout, left_out)
        self._transient = self.model.population.transient
        self.slices: dict[str, slice] = {}
        end = 0
        for name, id_ in self.model.population.ids.items():
            size = (id_ in self._transient) + sum(map(self._size_of, self._shown(id_)))
            self.slices[name] = slice(end, end + size)
            end = self.slices[name].stop
        self._limit(end)

    def one_hot(self, type_: types.Type) -> range | None:
        return self.model.population.extents[type_.cls.name] if isinstance(type_, types.Ref) else super().one_hot(type_)

    def _shown(self, id_: int) -> list[ir.Attribute]:
        return [attribute for attribute in self.model.attributes_of(id_) if attribute not in self.left_out]

    def _size_of(self, attribute: ir.Attribute) -> int:
        return attribute.cell_count * self.width(attribute.type)

    def columns(self) -> Iterator[Column]:
        for name, id_ in self.model.population.ids.items():
            columns = (c for a in self._shown(id_) for c in self.attribute_columns(f"{name}.{a.name}", a))
            yield from [(f"{name} exists", 0, 1), *with_zero(columns)] if id_ in self._transient else columns

    def write(self, row: Value, is_fixed: bool, code: Emitter) -> None:
        model = self.model
        for group in (group for group in model.population.groups.values() if group.ids):
            own = self.slices[model.population.names[group.ids[0]]]
            with code.count(len(group.ids)) as member:
                out = code.at(row, code.plus(code.mul(member, WORD(own.stop - own.start)), own.start))
                id_, is_transient = code.plus(member, group.ids[0]), group.ids[0] in self._transient
                exists = code.references.is_taken(id_, group.cls) if is_transient else BIT(1)
                with self.if_present(exists, out, own.stop - own.start, code):
                    if is_transient:
                        code.store(self.number(1.0), out)
                    self.write_attributes(
                        self._shown(group.ids[0]), id_, code.at(out, int(is_transient)), is_fixed, code
                    )


def with_zero(columns: Iterable[Column]) -> list[Column]:
    """The columns, with bounds that include 0."""
    return [(name, min(low, 0), max(high, 0)) for name, low, high in columns]


def cell_exists(axes: Sequence[ir.Axis], indexes: Sequence[Value], code: Emitter) -> Value:
    """Whether all objects among the indexes exist. It is a constant if they always do."""
    exists = BIT(1)
    for axis, index in zip(axes, indexes, strict=True):
        if isinstance(axis.type, types.Ref) and code.model.population.comes_and_goes(axis.type):
            exists = code.and_(exists, code.references.is_taken(index, axis.type.cls))
    return exists


def cell_names(name: str, axes: Sequence[ir.Axis], layout: Layout) -> Iterator[str]:
    """`name[i, j]` for each cell of an array; the name alone for what has no axes."""
    for indexes in product(*([layout.model.show(value, axis.type) for value in axis.values] for axis in axes)):
        yield f"{name}[{', '.join(indexes)}]" if axes else name


@contextmanager
def each_cell(axes: Sequence[ir.Axis], code: Emitter) -> Iterator[tuple[list[Value], Value]]:
    """A loop over the cells of an array: their indexes, and their number."""
    with ExitStack() as loops:
        positions = [loops.enter_context(code.count(len(axis.values))) for axis in axes]
        number = word(0)
        for position, axis in zip(positions, axes, strict=True):
            number = code.add(code.mul(number, WORD(len(axis.values))), position)
        yield [code.plus(position, axis.values.start) for position, axis in zip(positions, axes, strict=True)], number


def read_cell(attribute: ir.Attribute, owner: Value, indexes: Sequence[Value], code: Emitter) -> Value:
    """The value that an object has in one cell. The indexes are words."""
    variables = []
    kinds = types.Ref(attribute.owner), *(axis.type for axis in attribute.axes)
    for value, type_ in zip((owner, *indexes), kinds, strict=True):
        variables.append(ir.Var(attribute.span, type_, ir.Local("index", type_)))
        code.locals[variables[-1].local] = code.from_word(value, type_)
    return code.value(ir.Place(attribute.span, attribute.type, variables[0], attribute, tuple(variables[1:])))


def _can_pass(type_: types.Type, size: int) -> bool:
    """Whether it is a type of ints, some of them larger than that."""
    if not isinstance(type_, types.Number) or type_.is_real:
        return False
    return type_.bounds is None or max(map(abs, type_.bounds)) > size


class Propositions(Observation):
    """Each `prop` with each choice of arguments: 1 where it holds."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.props = self.model.props
        if not self.props:
            raise OomdpError("this domain has no `prop` over objects, enums, bools or bounded ints to observe")
        self._limit(sum(prod(len(axis.values) for axis in axes) for _, axes in self.props))

    def columns(self) -> Iterator[Column]:
        model = self.model
        for prop, axes in self.props:
            for arguments in product(*([model.show(v, axis.type) for v in model.choices(axis)] for axis in axes)):
                yield f"{prop.name}({', '.join(arguments)})", 0, 1

    def emit(self, code: Emitter) -> None:
        out = code.bitcast(code.output, FLOAT.as_pointer())
        for prop, axes in self.props:
            if count := prod(len(axis.values) for axis in axes):
                with code.count(count) as number, code.metered(count, prop.span):
                    bind_arguments(prop.parameters, axes, number, code)
                    exists = cell_exists(axes, [code.locals[local] for local in prop.parameters], code)
                    holds = code.either(exists, partial(code.value, prop.body), lambda: BIT(0))
                    code.put(out, number, code.uitofp(holds, FLOAT))
                out = code.at(out, count)
        code.ret(WORD(0))
