"""The syntax tree. Every node knows the text that it came from."""

from dataclasses import dataclass
from typing import dataclass_transform

from oomdp_lang.syntax.source import Span


@dataclass_transform(frozen_default=True, eq_default=False)
class Record:
    """A base whose subclasses are frozen dataclasses that compare by identity."""

    def __init_subclass__(cls) -> None:
        dataclass(frozen=True, eq=False, repr=False)(cls)


class Node(Record):
    span: Span


class Expr(Node):
    pass


class Name(Expr):
    text: str


class Number(Expr):
    value: int | float


class Text(Expr):
    value: str


class GridText(Expr):
    """Its span runs from `grid` to the closing quotes."""


class Paren(Expr):
    inner: Expr


class TupleOf(Expr):
    items: tuple[Expr, ...]


class ListOf(Expr):
    items: tuple[Expr, ...]


class Member(Expr):
    owner: Expr
    name: Name


class Index(Expr):
    owner: Expr
    indexes: tuple[Expr, ...]


class Call(Expr):
    function: Name
    arguments: tuple[Expr, ...]


class Binder(Node):
    """`v in D`; several names unpack a tuple."""

    names: tuple[Name, ...]
    domain: Expr


class Comprehension(Expr):
    function: Name
    element: Expr
    binder: Binder
    condition: Expr | None
    weight: Expr | None


class Unary(Expr):
    operator: str
    operand: Expr


class Binary(Expr):
    left: Expr
    operator: str
    right: Expr


class Comparison(Expr):
    operands: tuple[Expr, ...]
    operators: tuple[str, ...]


class Range(Expr):
    low: Expr
    high: Expr


class Conditional(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


class Quantifier(Expr):
    kind: str
    binders: tuple[Binder, ...]
    body: Expr


class TypeSyntax(Node):
    pass


class NamedType(TypeSyntax):
    name: Name
    bounds: Expr | None
    optional: bool = False


class TupleType(TypeSyntax):
    items: tuple[TypeSyntax, ...]


class Block(Node):
    statements: tuple[Node, ...]


class Let(Node):
    names: tuple[Name, ...]
    values: tuple[Expr, ...]


class Assign(Node):
    places: tuple[Expr, ...]
    operator: str
    values: tuple[Expr, ...]


class If(Node):
    condition: Expr
    then: Block
    otherwise: "Block | If | None"


class For(Node):
    binder: Binder
    condition: Expr | None
    body: Block


class While(Node):
    condition: Expr
    limit: Expr
    body: Block


class Branch(Node):
    """A branch of `random`; `else` has no probability."""

    probability: Expr | None
    body: Block


class Random(Node):
    branches: tuple[Branch, ...]


class Reward(Node):
    amount: Expr


class Require(Node):
    condition: Expr


class Import(Node):
    path: Text


class Declaration(Node):
    """Anything that may stand once under its name. That of a setting, `init` or `after` is its keyword."""

    name: Name


class DomainLine(Declaration):
    pass


class Enum(Declaration):
    members: tuple[Name, ...]


class Attribute(Declaration):
    dimensions: tuple[Expr, ...]
    type: TypeSyntax
    default: Expr | None


class Class(Declaration):
    base: Name | None
    is_task: bool
    attributes: tuple[Attribute, ...]


class Parameter(Declaration):
    type: TypeSyntax


class Function(Declaration):
    parameters: tuple[Parameter, ...]
    body: Expr
    is_prop: bool


class Effect(Declaration):
    parameters: tuple[Parameter, ...]
    body: Block


class Action(Declaration):
    parameters: tuple[Parameter, ...]
    requires: Expr | None
    body: Block


class After(Declaration):
    body: Block


class Const(Declaration):
    value: Expr


class Given(Declaration):
    value: Expr


class Object(Declaration):
    members: Expr | None
    class_name: Name
    values: tuple[Given, ...]


class Init(Declaration):
    body: Block


class Setting(Declaration):
    value: Expr


class Task(Declaration):
    parent: Name | None
    settings: tuple[Declaration, ...]


class Option(Declaration):
    goal: Expr


class Feature(Node):
    value: Expr
    width: Expr | None


class FeatureLoop(Node):
    binder: Binder
    items: "tuple[Feature | FeatureLoop, ...]"


class Subset(Node):
    kind: Name
    size: Expr | None
    limit: Expr | None
    items: tuple[Feature | FeatureLoop, ...]


class Features(Declaration):
    subsets: tuple[Subset, ...]


class Item(Node):
    """`subject`, `subject = value`, and either with a block of entries."""

    subject: Expr
    value: Expr | None
    entries: "tuple[Entry, ...] | None"


class Entry(Node):
    key: Name
    items: tuple[Item, ...]


class Experiment(Declaration):
    parent: Name | None
    entries: tuple[Entry, ...]


class View(Declaration):
    entries: tuple[Entry, ...]


def bare(node: Expr) -> Expr:
    return bare(node.inner) if isinstance(node, Paren) else node


def binder_of(members: Expr | None) -> Binder | None:
    """`i in D`, which parses as a test of membership."""
    if not isinstance(members, Comparison) or members.operators != ("in",):
        return None
    pattern = bare(members.operands[0])
    items = pattern.items if isinstance(pattern, TupleOf) else (pattern,)
    names = tuple(item for item in items if isinstance(item, Name))
    return Binder(members.span, names, members.operands[1]) if len(names) == len(items) else None
