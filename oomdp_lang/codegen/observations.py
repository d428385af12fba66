"""What an environment shows of a state: a vector of floats."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from itertools import product
from math import prod

import numpy as np
from llvmlite import ir as ll

from oomdp_lang import limits
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.functions import bind_arguments
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.unit import DOUBLE, WORD
from oomdp_lang.errors import OomdpError
from oomdp_lang.model import ir, types

FLOAT = ll.FloatType()
_LARGEST = float(np.finfo(np.float32).max)
_EXACT_IN_FLOAT, _EXACT_IN_DOUBLE = 2**24, 2**53
_TOO_LARGE = f"is {ir.VALUE}, and an observation cannot tell ints apart past ±2**53"


class Observation(ABC):
    size: int
    dtype = "f4"
    """The NumPy type of its numbers."""

    @abstractmethod
    def columns(self) -> Iterator[tuple[str, float, float]]:
        """The name and bounds of each number."""

    @abstractmethod
    def emit(self, code: Emitter) -> None:
        """`observe(context, state, _, vector)`."""

    def _limit(self, size: int) -> None:
        self.size = size
        if size > limits.OBSERVED_VALUES:
            raise OomdpError(f"the observation has {size:,} numbers, and the limit is {limits.OBSERVED_VALUES:,}")


class Attributes(Observation):
    """The objects as declared, each with its attributes. An enum or a reference takes one number for each value."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.model = layout, layout.model
        self.slices: dict[str, slice] = {}
        end = 0
        for name, id_ in self.model.population.ids.items():
            self.slices[name] = slice(end, end + sum(map(self._width, self.model.attributes_of(id_))))
            end = self.slices[name].stop
        self._limit(end)
        attributes = (a for id_ in self.model.population.ids.values() for a in self.model.attributes_of(id_))
        if any(_can_pass(type_, _EXACT_IN_FLOAT) for a in attributes for type_ in types.scalars(a.type)):
            self.dtype = "f8"
        self._number = DOUBLE if self.dtype == "f8" else FLOAT

    def _one_hot(self, type_: types.Type) -> range | None:
        if isinstance(type_, types.Ref):
            return self.model.population.extents[type_.cls.name]
        return range(len(type_.members)) if isinstance(type_, types.Enum) else None

    def _width(self, attribute: ir.Attribute) -> int:
        values = self._one_hot(attribute.type)
        return attribute.width * (1 if values is None else len(values))

    def columns(self) -> Iterator[tuple[str, float, float]]:
        model = self.model
        for name, id_ in model.population.ids.items():
            for attribute in model.attributes_of(id_):
                for indexes, _ in self.layout.cells(id_, attribute):
                    cell = ", ".join(model.show(i, axis.type) for i, axis in zip(indexes, attribute.axes, strict=True))
                    yield from self._columns(f"{name}.{attribute.name}" + f"[{cell}]" * bool(indexes), attribute.type)

    def _columns(self, name: str, type_: types.Type) -> Iterator[tuple[str, float, float]]:
        if isinstance(type_, types.Tuple):
            for position, item in enumerate(type_.items):
                yield from self._columns(f"{name}[{position}]", item)
        elif (values := self._one_hot(type_)) is not None:
            yield from ((f"{name} == {self.model.show(value, type_)}", 0, 1) for value in values)
        else:
            low, high = (type_.bounds or (-np.inf, np.inf)) if isinstance(type_, types.Number) else (0, 1)
            most = _LARGEST if types.is_real(type_) else _EXACT_IN_DOUBLE
            yield name, *(min(max(end, -most), most) for end in (low, high))  # type: ignore[misc]

    def emit(self, code: Emitter) -> None:
        model, vector = self.model, code.bitcast(code.output, self._number.as_pointer())
        for group in (group for group in model.population.groups.values() if group.ids):
            own = self.slices[model.population.names[group.ids[0]]]
            with code.count(len(group.ids)) as member:
                out = code.at(vector, code.plus(code.mul(member, WORD(own.stop - own.start)), own.start))
                for attribute in model.attributes_of(group.ids[0]):
                    position = code.plus(member, group.ids[0] - model.owners(attribute).start)
                    first = code.plus(code.mul(position, WORD(attribute.width)), self.layout.words(attribute).start)
                    self._emit_attribute(attribute, code.at(code.input, first), out, code)
                    out = code.at(out, self._width(attribute))
        code.ret(WORD(0))

    def _emit_attribute(self, attribute: ir.Attribute, words: Value, out: Value, code: Emitter) -> None:
        items, values = types.scalars(attribute.type), self._one_hot(attribute.type)
        with code.count(attribute.cell_count) as cell:
            for item, type_ in enumerate(items):
                position = code.plus(code.mul(cell, WORD(len(items))), item)
                value = code.get(words, position)
                if values is not None:
                    with code.count(len(values)) as option:
                        is_it = code.compare(value, "==", code.plus(option, values.start))
                        hot = code.select(is_it, self._number(1.0), self._number(0.0))
                        code.put(out, code.add(code.mul(cell, WORD(len(values))), option), hot)
                elif types.is_real(type_):
                    real = code.extreme(
                        "min", code.extreme("max", code.bitcast(value, DOUBLE), DOUBLE(-_LARGEST)), DOUBLE(_LARGEST)
                    )
                    code.put(out, position, code.fptrunc(real, self._number))
                else:
                    if _can_pass(type_, _EXACT_IN_DOUBLE):
                        fits = code.between(value, WORD(-_EXACT_IN_DOUBLE), WORD(_EXACT_IN_DOUBLE))
                        code.require(fits, attribute.span, f"`{attribute.name}` {_TOO_LARGE}", value)
                    code.put(out, position, code.sitofp(value, self._number))


def _can_pass(type_: types.Type, size: int) -> bool:
    """Whether it is a type of ints, some of them larger than that."""
    if not isinstance(type_, types.Number) or type_.is_real:
        return False
    return type_.bounds is None or max(map(abs, type_.bounds)) > size


class Propositions(Observation):
    """Each `prop` with each choice of arguments: 1 where it holds."""

    def __init__(self, layout: Layout) -> None:
        self.model = layout.model
        self.props = self.model.props
        if not self.props:
            raise OomdpError("this domain has no `prop` over objects, enums, bools or bounded ints to observe")
        self._limit(sum(prod(len(axis.values) for axis in axes) for _, axes in self.props))

    def columns(self) -> Iterator[tuple[str, float, float]]:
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
                    code.put(out, number, code.uitofp(code.value(prop.body), FLOAT))
                out = code.at(out, count)
        code.ret(WORD(0))
