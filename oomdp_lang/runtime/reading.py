"""Reads the words of a state as Python values, an attribute at a time."""

from collections.abc import Sequence
from functools import cached_property
from itertools import compress, product
from typing import Any

import numpy as np

from oomdp_lang.codegen.layout import Layout
from oomdp_lang.model import ir, types
from oomdp_lang.runtime.values import to_python


class Column:
    """One attribute of a task's states. An array's value is a dict of the cells whose indexes exist."""

    def __init__(self, layout: Layout, attribute: ir.Attribute) -> None:
        self._model, self._attribute, self._start = layout.model, attribute, layout.words(attribute).start
        self.name, self.owners = attribute.name, layout.model.owners(attribute)
        self.is_shared = attribute in layout.shared
        self._names = (*layout.model.population.names, None)

    def values(self, words: np.ndarray, ids: range, existing: Sequence[bool]) -> list[Any]:
        """The value of each of these owners. The words are an extended state's if the attribute is shared."""
        attribute, type_ = self._attribute, self._attribute.type
        start = self._start + (ids.start - self.owners.start) * attribute.width
        own = words[start : start + len(ids) * attribute.width]
        if isinstance(type_, types.Tuple):
            items = (self._scalars(own[place :: len(type_.items)], item) for place, item in enumerate(type_.items))
            cells = list(zip(*items, strict=True))
        else:
            cells = self._scalars(own, type_)
        if not attribute.axes:
            return cells
        count = len(self._keys)
        rows = (zip(self._keys, cells[row * count : (row + 1) * count], strict=True) for row in range(len(ids)))
        varies = [self._model.population.comes_and_goes(axis.type) for axis in attribute.axes]
        if not any(varies):
            return list(map(dict, rows))
        sides = ([not flag or existing[i] for i in a.values] for a, flag in zip(attribute.axes, varies, strict=True))
        in_use = list(map(all, product(*sides)))
        return [dict(compress(row, in_use)) for row in rows]

    @cached_property
    def _keys(self) -> list[Any]:
        sides = [[to_python(index, axis.type, self._model) for index in axis.values] for axis in self._attribute.axes]
        return list(product(*sides)) if sides[1:] else sides[0]

    def _scalars(self, words: np.ndarray, type_: types.Type) -> list[Any]:
        if isinstance(type_, types.Number):
            return (words.view(np.float64) if type_.is_real else words).tolist()
        if isinstance(type_, types.Ref):
            return [self._names[id_] for id_ in words.tolist()]
        if type_ == types.BOOL:
            return (words != 0).tolist()
        return [to_python(word, type_, self._model) for word in words.tolist()]
