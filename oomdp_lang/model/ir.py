"""The typed program: what is left of expressions and statements once names are resolved and sugar is gone."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import prod
from typing import Any

from oomdp_lang.model.types import INT, Class, Ref, Type, scalars
from oomdp_lang.syntax.source import Span
from oomdp_lang.syntax.tree import Record

VALUE = "\0"
"""Marks the place of the offending value in a fault's message."""
PROBABILITY_SLACK = 1e-9
"""How far a probability may lie outside 0..1, and a sum of them from 1."""


class Axis(Record):
    """The values of an array's index or of an action's parameter."""

    type: Type
    values: range


class Attribute(Record):
    name: str
    owner: Class
    axes: tuple[Axis, ...]
    type: Type
    span: Span

    @property
    def cell_count(self) -> int:
        return prod(len(axis.values) for axis in self.axes)

    @property
    def width(self) -> int:
        """The scalars that one object holds."""
        return self.cell_count * len(scalars(self.type))


class Local(Record):
    name: str
    type: Type


class Node(Record):
    span: Span


class Expr(Node):
    type: Type


class Const(Expr):
    value: Any
    is_literal: bool = False


class Fail(Expr):
    """Faults when it is reached."""

    message: str


class Var(Expr):
    local: Local


class Op(Expr):
    """An operation that evaluates all its arguments and has no chance."""

    name: str
    arguments: tuple[Expr, ...]


class Draw(Expr):
    name: str
    arguments: tuple[Expr, ...]


class Select(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


class Bind(Expr):
    local: Local
    value: Expr
    body: Expr


class Narrow(Expr):
    """The value, which must lie within this node's type."""

    value: Expr
    message: str


class Place(Expr):
    """An attribute of an object. A place in an array that has no indexes stands for every cell."""

    owner: Expr
    attribute: Attribute
    indexes: tuple[Expr, ...] = ()
    item: int | None = None


class Old(Expr):
    value: Expr


class Domain(Node):
    item_type: Type


class Interval(Domain):
    """Integers, enum members or objects, both ends included."""

    low: Expr
    high: Expr


class Items(Domain):
    items: Expr


class Fold(Expr):
    """A quantifier, aggregate or choice over the members of a domain that meet a condition."""

    kind: str
    local: Local
    domain: Domain
    condition: Expr | None
    element: Expr
    weight: Expr | None = None


class Function(Node):
    name: str
    parameters: tuple[Local, ...]
    body: Expr


class Call(Expr):
    function: Function
    arguments: tuple[Expr, ...]


class Statement(Node):
    pass


Block = tuple[Statement, ...]


class Let(Statement):
    local: Local
    value: Expr


class Assign(Statement):
    places: tuple[Place, ...]
    values: tuple[Expr, ...]
    is_initial: bool = False


class If(Statement):
    condition: Expr
    then: Block
    otherwise: Block = ()


class For(Statement):
    local: Local
    domain: Domain
    body: Block


class While(Statement):
    condition: Expr
    limit: Expr
    body: Block


class Random(Statement):
    """With one branch more than probabilities, the last is `else`."""

    probabilities: tuple[Expr, ...]
    branches: tuple[Block, ...]


class Reward(Statement):
    amount: Expr


class Require(Statement):
    condition: Expr


class Effect(Node):
    name: str
    parameters: tuple[Local, ...]
    body: Block


class Run(Statement):
    effect: Effect
    arguments: tuple[Expr, ...]


class Action(Node):
    name: str
    parameters: tuple[Local, ...]
    axes: tuple[Axis, ...]
    requires: Expr | None
    body: Block

    @property
    def ground_count(self) -> int:
        return prod(len(axis.values) for axis in self.axes)


def children(node: Node | tuple[Any, ...]) -> Iterator[Node]:
    """The nodes directly inside a node or block, the function or effect that it calls included."""
    for part in node if isinstance(node, tuple) else () if isinstance(node, Const) else vars(node).values():
        if isinstance(part, Node):
            yield part
        elif isinstance(part, tuple):
            yield from children(part)


def walk(root: Node | tuple[Any, ...]) -> Iterator[Node]:
    """Every node at or below the root, once."""
    pending = list(children((root,)))
    seen = set(pending)
    while pending:
        node = pending.pop()
        yield node
        fresh = [child for child in children(node) if child not in seen]
        seen.update(fresh)
        pending += fresh


def overlaps(places: Sequence[Place]) -> list[tuple[int, int]]:
    """The positions of each two places that the text does not show to be apart."""
    return [(i, j) for (i, one), (j, other) in combinations(enumerate(places), 2) if _may_overlap(one, other)]


def _may_overlap(first: Place, second: Place) -> bool:
    if first.attribute is not second.attribute or len({first.item, second.item} - {None}) > 1:
        return False
    pairs = zip((first.owner, *first.indexes), (second.owner, *second.indexes), strict=False)
    return not any(isinstance(a, Const) and isinstance(b, Const) and a.value != b.value for a, b in pairs)


def constant_range(domain: Domain) -> range | None:
    """The positions of a domain's members, where the text settles them."""
    match domain:
        case Interval(low=Const(value=low), high=Const(value=high)):
            return range(low, high + 1)
        case Items(items=Const(value=items)):
            return range(len(items))
    return None


def interval(span: Span, item_type: Type, values: range) -> Interval:
    low, high = Const(span, INT, values.start), Const(span, INT, values.stop - 1)
    return Interval(span, item_type, low, high)


def is_over_objects(domain: Domain) -> bool:
    return isinstance(domain, Interval) and isinstance(domain.item_type, Ref)


def variable_of(value: Expr) -> Local | None:
    """The local that an expression merely repeats."""
    match value:
        case Var():
            return value.local
        case Narrow(value=inner) | Op(name="widen", arguments=(inner,)):
            return variable_of(inner)
    return None
