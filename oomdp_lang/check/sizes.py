"""Finds the constants that make one task larger than another."""

from collections.abc import Iterator
from typing import Any

from oomdp_lang.check.overrides import declarations_of
from oomdp_lang.model import types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.syntax import tree


def size_constants(model: TaskModel) -> dict[str, str]:
    """The text of the constants behind the number of objects, the ranges of attributes, and the grids."""
    declarations = declarations_of(model.program, model.name, model.overrides)
    declared = declarations.names
    pending: list[Any] = [declared[name] for name, value in model.constants.items() if value.type == types.GRID]
    pending += [capacity.value for capacity in declarations.capacities.values()]
    for node in declared.values():
        if isinstance(node, tree.Object):
            pending.append(node.members)
        elif isinstance(node, tree.Class):
            pending += [(attribute.dimensions, attribute.type) for attribute in node.attributes]
    reached: dict[str, tree.Const | tree.Function] = {}
    while pending:
        for name in _names(pending.pop()):
            if name not in reached and isinstance(found := declared.get(name), tree.Const | tree.Function):
                reached[name] = found
                pending.append(found)
    return {name: node.value.span.text for name, node in reached.items() if isinstance(node, tree.Const)}


def _names(part: Any) -> Iterator[str]:
    if isinstance(part, tree.Name):
        yield part.text
    elif isinstance(part, tree.Node | tuple):
        for child in part if isinstance(part, tuple) else vars(part).values():
            yield from _names(child)
