"""The typed program: what is left of expressions and statements once names are resolved and sugar is gone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from math import prod
from typing import Any

from oomdp_lang.model.types import BOOL, INT, Array, Class, Ref, Type, scalars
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
    """An attribute of the class that declares it. An array has axes, and its type is that of one cell."""

    name: str
    owner: Class
    axes: tuple[Axis, ...]
    type: Type
    span: Span

    @property
    def cell_count(self) -> int:
        """The cells of an array; 1 for any other attribute."""
        return prod(len(axis.values) for axis in self.axes)

    @property
    def coordinate_types(self) -> tuple[Type, ...]:
        """The types of what picks a place: its object, then its indexes."""
        return Ref(self.owner), *(axis.type for axis in self.axes)

    @property
    def width(self) -> int:
        """The scalars that one object holds."""
        return self.cell_count * len(scalars(self.type))


class Local(Record):
    """A variable. Two are the same only if they are one object, whatever their names."""

    name: str
    type: Type


class Node(Record):
    """A piece of the program, with the text that it came from."""

    span: Span


class Expr(Node):
    """An expression with its type."""

    type: Type


class Const(Expr):
    """A value that the text settles. A literal is one that was written out in place."""

    value: Any
    """A `types.Constant`, of the kind that this node's type says."""
    is_literal: bool = False


class Fail(Expr):
    """Faults when it is reached."""

    message: str


class Var(Expr):
    """The value of a local."""

    local: Local


class Op(Expr):
    """An operation that evaluates all its arguments and has no chance."""

    name: str
    arguments: tuple[Expr, ...]


class Draw(Expr):
    """A draw from a built-in distribution."""

    name: str
    arguments: tuple[Expr, ...]


class Select(Expr):
    """A conditional. Only the chosen branch is evaluated."""

    condition: Expr
    then: Expr
    otherwise: Expr


class Bind(Expr):
    """The body, with a local that holds a value."""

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
    """A value in the state before the step."""

    value: Expr


class Domain(Node):
    """An iteration range: what a loop or a fold goes through."""

    item_type: Type


class Interval(Domain):
    """Integers, enum members or objects, both ends included."""

    low: Expr
    high: Expr


class Existing(Interval):
    """A class or group whose objects come and go. Its members are those that exist."""


class Exists(Expr):
    """Whether a reference leads to one of the members."""

    value: Expr
    among: Existing


class Items(Domain):
    """The items of a list, in their order."""

    items: Expr


class Nested(Domain):
    """Two binders of one fold: the inner domain's members, for each member of the outer one, which the local holds."""

    local: Local
    outer: Domain
    inner: Domain


class Fold(Expr):
    """A quantifier, aggregate or choice over the members of a domain that meet a condition."""

    kind: str
    local: Local
    domain: Domain
    condition: Expr | None
    element: Expr
    weight: Expr | None = None


class Cell(Expr):
    """A cell of an array that is a value."""

    array: Expr
    indexes: tuple[Expr, ...]


class Tabulate(Expr):
    """An array with the element in each cell that the binders reach and the condition allows. The rest are blank."""

    binders: tuple[tuple[Local, Domain], ...]
    condition: Expr | None
    element: Expr


class Function(Node):
    """A `def` or `prop`, or a setting such as `goal`."""

    name: str
    parameters: tuple[Local, ...]
    body: Expr


class Call(Expr):
    """A call of a function. Code generation writes it out in place."""

    function: Function
    arguments: tuple[Expr, ...]


class Statement(Node):
    """Something that an action, an effect, `init` or `after` does."""


Block = tuple[Statement, ...]


class Let(Statement):
    """Gives a local its value for the rest of the block."""

    local: Local
    value: Expr


class Assign(Statement):
    """Works out all places and values, and then writes. Only an initial one may write to a task object.

    With `+=` or `-=`, each value is the sum or difference of its place and the change, perhaps narrowed.
    """

    places: tuple[Place, ...]
    values: tuple[Expr, ...]
    is_initial: bool = False
    operator: str = "="


class New(Statement):
    """Makes an object, which the local holds. Initial assignments follow, and give it its values."""

    local: Local
    cls: Class
    cells: tuple[tuple[Attribute, Const], ...]
    """The arrays that it indexes, each with the value of its new cells."""


class Delete(Statement):
    """Deletes an object, unless it is deleted already."""

    target: Expr


class If(Statement):
    """Runs one of two blocks."""

    condition: Expr
    then: Block
    otherwise: Block = ()


class For(Statement):
    """A loop. Over objects, each pass sees the state from before the loop."""

    local: Local
    domain: Domain
    body: Block


class While(Statement):
    """A loop that faults if it needs more passes than its limit."""

    condition: Expr
    limit: Expr
    body: Block


class Random(Statement):
    """With one branch more than probabilities, the last is `else`."""

    probabilities: tuple[Expr, ...]
    branches: tuple[Block, ...]


class Reward(Statement):
    """Adds to the step's reward."""

    amount: Expr


class Require(Statement):
    """Rejects a start in which the condition does not hold."""

    condition: Expr


class Effect(Node):
    """Statements that actions share."""

    name: str
    parameters: tuple[Local, ...]
    body: Block


class Run(Statement):
    """Runs an effect."""

    effect: Effect
    arguments: tuple[Expr, ...]


class Field(Record):
    """A parameter of an action, and its place in the action's record. An array has its cells there, row by row."""

    span: Span
    local: Local
    values: range | None
    """Those of a scalar or of one cell, without `none`. None for a real, or an int without close bounds."""
    offset: int

    @cached_property
    def type(self) -> Type:
        """That of a scalar, or of one cell."""
        return self.local.type.item if isinstance(self.local.type, Array) else self.local.type

    @cached_property
    def axes(self) -> tuple[Axis, ...]:
        """Those of an array."""
        array = self.local.type
        return tuple(map(Axis, array.indexes, array.ranges)) if isinstance(array, Array) else ()

    @cached_property
    def size(self) -> int:
        """Its words."""
        return prod(len(axis.values) for axis in self.axes)

    @property
    def default(self) -> float:
        """The value of a cell that is left out."""
        return self.local.type.default if isinstance(self.local.type, Array) else 0

    @property
    def blank(self) -> int:
        """That value as a word."""
        return self.local.type.blank if isinstance(self.local.type, Array) else 0


class Action(Node):
    """An action schema. Each axis has the values of one parameter that is a scalar whose values can be listed."""

    name: str
    parameters: tuple[Local, ...]
    axes: tuple[Axis, ...]
    requires: Expr | None
    body: Block
    fields: tuple[Field, ...]

    @property
    def ground_count(self) -> int:
        """The number of choices along its axes."""
        return prod(len(axis.values) for axis in self.axes)

    @property
    def is_plain(self) -> bool:
        """Whether its axes cover all its parameters."""
        return len(self.axes) == len(self.parameters)

    @property
    def is_finite(self) -> bool:
        """Whether it has no real or unbounded argument."""
        return all(field.values is not None for field in self.fields)

    @property
    def has_choices(self) -> bool:
        """False if it needs an object of a class that has none."""
        needed = (f for f in self.fields if f.size and isinstance(f.type, Ref) and not f.type.optional)
        return all(field.values for field in needed) and self.ground_count > 0

    @property
    def record_words(self) -> int:
        """The words of its record: its place among the actions, and its arguments."""
        return 1 + sum(field.size for field in self.fields)


class Applies(Expr):
    """Whether some choice of the action's arguments meets its `requires`."""

    action: Action


Piece = Node | tuple[object, ...]
"""A node, or a tuple with nodes anywhere in it, such as a block."""


def children(node: Piece) -> Iterator[Node]:
    """The nodes directly inside a node or block, the function or effect that it calls included."""
    for part in node if isinstance(node, tuple) else () if isinstance(node, Const) else vars(node).values():
        if isinstance(part, Node):
            yield part
        elif isinstance(part, tuple):
            yield from children(part)


def walk(root: Piece) -> Iterator[Node]:
    """Every node at or below the root, once."""
    pending = list(children((root,)))
    seen = set(pending)
    while pending:
        node = pending.pop()
        yield node
        fresh = [child for child in children(node) if child not in seen]
        seen.update(fresh)
        pending += fresh


def draws(root: Piece) -> bool:
    """Whether an expression in it can draw."""
    return any(isinstance(n, Draw) or (isinstance(n, Fold) and n.kind == "choose") for n in walk(root))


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
    """The iteration range of these ints, enum members or objects."""
    low, high = Const(span, INT, values.start), Const(span, INT, values.stop - 1)
    return Interval(span, item_type, low, high)


def is_over_objects(domain: Domain) -> bool:
    """Whether it is a class or a group, whose members have no order. Of several binders, one is enough."""
    if isinstance(domain, Nested):
        return is_over_objects(domain.outer) or is_over_objects(domain.inner)
    return isinstance(domain, Interval) and isinstance(domain.item_type, Ref)


def binders(local: Local, domain: Domain) -> list[tuple[Local, Domain]]:
    """Each variable of a fold with its own domain, the outermost first."""
    return (
        [(domain.local, domain.outer), *binders(local, domain.inner)]
        if isinstance(domain, Nested)
        else [(local, domain)]
    )


def variable_of(value: Expr) -> Local | None:
    """The local that an expression merely repeats."""
    match value:
        case Var():
            return value.local
        case Narrow(value=inner) | Op(name="widen", arguments=(inner,)):
            return variable_of(inner)
    return None


def conjuncts(condition: Expr | None) -> Iterator[Expr]:
    """The operands of `and`, in their order, also inside a function to which variables or constants are passed."""
    match condition:
        case Select(otherwise=Const(value=False)):
            yield from conjuncts(condition.condition)
            yield from conjuncts(condition.then)
        case Call(function=function, arguments=given) if given and all(isinstance(a, Var | Const) for a in given):
            for part in conjuncts(function.body):
                used = {node.local for node in walk(part) if isinstance(node, Var)}
                pairs = {local: a for local, a in zip(function.parameters, given, strict=True) if local in used}
                yield Call(condition.span, BOOL, replace(function, parameters=(*pairs,), body=part), (*pairs.values(),))
        case Expr():
            yield condition
