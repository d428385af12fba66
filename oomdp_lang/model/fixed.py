"""Finds the attributes that are the same in every state of a task, and the part of a start that sets them.

An attribute is fixed if no rule writes it, and no write of it at the start depends on a draw, by data or by control.
The start is then cut into two program slices: one that sets the fixed data, once, and the rest, for each episode.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from oomdp_lang.model import ir
from oomdp_lang.model.task import TaskModel

LEAST_WORDS = 512
"""Less fixed data than this stays in the state, where it is as quick to copy as to share."""
_PLAIN = ir.Const | ir.Fail | ir.Op | ir.Select | ir.Bind | ir.Narrow | ir.Call | ir.Function | ir.Domain


class Slices(NamedTuple):
    """The attributes that states share, the statements that set them, and the rest of the start."""

    attributes: tuple[ir.Attribute, ...]
    data: ir.Block
    rest: ir.Block


def shared_data(model: TaskModel) -> Slices | None:
    """The fixed data of a task, if there is enough of it to keep it out of the states."""
    return _sliced(model, LEAST_WORDS)


def lesser_data(model: TaskModel) -> Slices | None:
    """The fixed data of a task, if there is enough of it to slow a search for a state's key."""
    return _sliced(model, LEAST_WORDS // 8)


def fixed_attributes(model: TaskModel) -> tuple[ir.Attribute, ...]:
    """Those that are the same in every state that an episode can reach, however few."""
    slices = _sliced(model, 0)
    return slices.attributes if slices else ()


def _sliced(model: TaskModel, least_words: int) -> Slices | None:
    def is_large(attributes: Collection[ir.Attribute]) -> bool:
        return sum(attribute.width * len(model.owners(attribute)) for attribute in attributes) >= least_words

    if not is_large(model.attributes):
        return None
    start, taint = (*model.object_lines, *model.init), _Taint(model)
    while is_large(fixed := tuple(a for a in model.attributes if a not in taint.varying)):
        known = len(taint.varying)
        sliced = [taint.split((statement,)) for statement in start]
        if len(taint.varying) == known:
            # Each episode would see the finished data, where the text has it read earlier.
            taint.varying |= set(_read_too_early(sliced))
        if len(taint.varying) == known:
            return Slices(fixed, *taint.split(start))
    return None


def _read_too_early(sliced: list[tuple[ir.Block, ir.Block]]) -> Iterator[ir.Attribute]:
    read: set[ir.Attribute] = set()
    for data, rest in sliced:
        read.update(node.attribute for node in ir.walk(rest) if isinstance(node, ir.Place))
        yield from read.intersection(_written(data))


def _written(piece: ir.Piece) -> Iterator[ir.Attribute]:
    return (place.attribute for node in ir.walk(piece) if isinstance(node, ir.Assign) for place in node.places)


class _Taint:
    """The attributes and locals that may differ between episodes. The set only grows."""

    def __init__(self, model: TaskModel) -> None:
        self._comes_and_goes = model.population.comes_and_goes
        self.varying: set[ir.Attribute | ir.Local] = set(_written((model.actions, model.after)))
        for attribute in model.attributes:
            parts = (attribute.type, *(axis.type for axis in attribute.axes))
            if model.population.varies(model.owners(attribute)) or any(map(self._comes_and_goes, parts)):
                self.varying.add(attribute)

    def split(self, block: ir.Block) -> tuple[ir.Block, ir.Block]:
        """The block's two slices. A `let` that is the same in every episode is in both, unless nothing follows it."""
        data, rest, needed = list[ir.Statement](), list[ir.Statement](), 0
        for node in block:
            fixed, other = self._statement(node)
            data += fixed
            rest += other
            needed = len(rest) if other and not (fixed and isinstance(node, ir.Let)) else needed
        return tuple(data), tuple(rest[:needed])

    def _statement(self, node: ir.Statement) -> tuple[ir.Block, ir.Block]:
        own = tuple(child for child in ir.children(node) if isinstance(child, ir.Expr | ir.Domain))
        is_plain = isinstance(node, ir.Let | ir.Assign | ir.Require | ir.If | ir.For | ir.While | ir.Run)
        if not is_plain or any(map(self._varies, ir.walk(own))):
            self.varying.update(_written(node))
            self.varying.update([node.local] if isinstance(node, ir.Let) else [])
            return (), (node,)
        match node:
            case ir.Let():
                return (node,), (node,)
            case ir.If():
                (then, then_rest), (otherwise, otherwise_rest) = (self.split(b) for b in (node.then, node.otherwise))
                rest = replace(node, then=then_rest, otherwise=otherwise_rest)
                return (replace(node, then=then, otherwise=otherwise),), (rest,) * bool(then_rest or otherwise_rest)
            case ir.For() | ir.While():
                data, others = self.split(node.body)
                return (replace(node, body=data),), (replace(node, body=others),) * bool(others)
            case ir.Run():
                once, each = (replace(node.effect, body=body) for body in self.split(node.effect.body))
                return (replace(node, effect=once),), (replace(node, effect=each),) * bool(each.body)
        return (node,), ()

    def _varies(self, node: ir.Node) -> bool:
        if isinstance(node, ir.Expr | ir.Domain) and self._comes_and_goes(
            node.type if isinstance(node, ir.Expr) else node.item_type
        ):
            return True
        match node:
            case ir.Var():
                return node.local in self.varying
            case ir.Place():
                return node.attribute in self.varying
            case ir.Fold():
                return node.kind == "choose"
        return not isinstance(node, _PLAIN)
