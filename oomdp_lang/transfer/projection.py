"""Makes a source's state out of a target's, given the objects that stand for the source's."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.codegen.layout import encode, word_range
from oomdp_lang.model import types
from oomdp_lang.native.intrinsics import as_real
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.runtime.task import Task
from oomdp_lang.transfer.fit import counterpart

_INT, _REAL, _REFERENCE = range(3)
_COPY = np.dtype([(name, "i8") for name in ("word", "offset", "kind", "low", "high")])


class Projection(NamedTuple):
    """Each word of the source's state lies in the target's at an offset plus a multiple of some objects' ids."""

    copies: np.ndarray
    objects: np.ndarray
    factors: np.ndarray
    state: np.ndarray
    """The result. The values of the source's task objects are there from the start."""
    inverse: np.ndarray
    target_state: np.ndarray


def new_projection(source: Task, target: Task) -> Projection:
    copies, terms = [], []
    for id_, cls in enumerate(source.model.population.classes):
        for attribute in () if cls.is_task else source.model.attributes_of(id_):
            other = counterpart(attribute, cls.name, target.model)
            assert other is not None
            start, factors = target.layout.formula(other)
            is_object = [True, *(isinstance(axis.type, types.Ref) for axis in attribute.axes)]
            for indexes, word in source.layout.cells(id_, attribute):
                parts = list(zip((id_, *indexes), factors, is_object, strict=True))
                offset = start + sum(index * factor for index, factor, flag in parts if not flag)
                for item, type_ in enumerate(types.scalars(attribute.type)):
                    copies.append((word + item, offset + item, *_limits(type_, source)))
                    terms.append([(index, factor) for index, factor, flag in parts if flag])
    width = max(map(len, terms), default=1)
    table = np.array([row + [(row[0][0], 0)] * (width - len(row)) for row in terms], np.int64).reshape(-1, width, 2)
    inverse = np.full(len(target.model.population.names) + 1, types.NO_OBJECT)
    return Projection(
        np.array(copies, _COPY), table[:, :, 0].copy(), table[:, :, 1].copy(), source.declared_words.copy(), inverse,
        np.zeros(target.layout.size, np.int64),
    )  # fmt: skip


def _limits(type_: types.Type, source: Task) -> tuple[int, int, int]:
    if isinstance(type_, types.Number) and type_.is_real:
        low, high = encode(type_.bounds or (-np.inf, np.inf), types.Tuple((type_, type_)))
        return _REAL, low, high
    return _REFERENCE if isinstance(type_, types.Ref) else _INT, *word_range(type_, source.model)


@helper
def project(projection: Projection, state: np.ndarray, chosen: np.ndarray) -> bool:
    """False where the mapping does not apply: a required reference is dropped, or a value is outside its type."""
    inverse, applies = projection.inverse, True
    for id_ in range(len(chosen) - 1, -1, -1):
        inverse[chosen[id_]] = id_
    inverse[types.NO_OBJECT] = types.NO_OBJECT
    for number in range(len(projection.copies)):
        copy = projection.copies[number]
        offset = copy.offset
        for term in range(projection.objects.shape[1]):
            applies &= chosen[projection.objects[number, term]] != types.NO_OBJECT
            offset += chosen[projection.objects[number, term]] * projection.factors[number, term]
        if not applies:
            break
        value = inverse[state[offset]] if copy.kind == _REFERENCE else state[offset]
        if copy.kind == _REAL:
            applies = as_real(copy.low) <= as_real(value) <= as_real(copy.high)
        else:
            applies = copy.low <= value <= copy.high
        projection.state[copy.word] = value
    for id_ in chosen:
        inverse[id_] = types.NO_OBJECT
    return applies


@kernel
def project_once(projection: Projection, state: np.ndarray, chosen: np.ndarray) -> bool:
    return project(projection, state, chosen)
