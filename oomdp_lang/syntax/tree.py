"""The syntax tree. Every node knows the text that it came from."""

from dataclasses import dataclass
from typing import dataclass_transform

from oomdp_lang.syntax.source import Span


@dataclass_transform(frozen_default=True, eq_default=False)
class Record:
    """A base whose subclasses are frozen dataclasses that compare by identity."""

    def __init_subclass__(cls) -> None:
        # Only the type checker enforces `frozen`: at run time it would triple the cost of each class and each node.
        dataclass(eq=False, repr=False)(cls)


class Node(Record):
    """A piece of a text."""

    span: Span


class Expr(Node):
    """An expression."""


class Name(Expr):
    """An identifier, where it is declared or where it is used."""

    text: str


class Number(Expr):
    """`3` or `0.5`. A sign is an operator."""

    value: int | float


class Text(Expr):
    """`"a"`."""

    value: str


class GridText(Expr):
    """Its span runs from `grid` to the closing quotes."""


class Paren(Expr):
    """`(e)`."""

    inner: Expr


class TupleOf(Expr):
    """`(a, b)`."""

    items: tuple[Expr, ...]


class ListOf(Expr):
    """`[a, b]`."""

    items: tuple[Expr, ...]


class Table(Expr):
    """A large list, perhaps of lists, of plain numbers or bools. Its items have no nodes."""

    value: tuple[object, ...]
    item_type: type
    lengths: tuple[tuple[int, int], ...]
    """The least and the greatest at each depth."""


class Member(Expr):
    """`owner.name`."""

    owner: Expr
    name: Name


class Index(Expr):
    """`owner[i, j]`."""

    owner: Expr
    indexes: tuple[Expr, ...]


class Call(Expr):
    """`f(a, b)`, as an expression or as a statement."""

    function: Name
    arguments: tuple[Expr, ...]


class Binder(Node):
    """`v in D`; several names unpack a tuple."""

    names: tuple[Name, ...]
    domain: Expr


class Comprehension(Expr):
    """`f(element for a in A, b in B if condition weighted weight)`."""

    function: Name
    element: Expr
    binders: tuple[Binder, ...]
    condition: Expr | None
    weight: Expr | None


class ListComprehension(Expr):
    """`[element for a in A, b in B if condition]`."""

    element: Expr
    binders: tuple[Binder, ...]
    condition: Expr | None


class LetIn(Expr):
    """`let a, b = values: body`."""

    names: tuple[Name, ...]
    values: tuple[Expr, ...]
    body: Expr


class New(Expr):
    """`new Class(values)`: a statement, or a value of a `let` or an assignment."""

    class_name: Name
    values: "tuple[Given, ...]"


class Unary(Expr):
    """`-e` or `not e`."""

    operator: str
    operand: Expr


class Binary(Expr):
    """Arithmetic or logic on two operands."""

    left: Expr
    operator: str
    right: Expr


class Comparison(Expr):
    """A chain such as `a < b <= c`, or a test with `in`."""

    operands: tuple[Expr, ...]
    operators: tuple[str, ...]


class Range(Expr):
    """`low..high`, both included."""

    low: Expr
    high: Expr


class Conditional(Expr):
    """`if c then a else b`."""

    condition: Expr
    then: Expr
    otherwise: Expr


class Quantifier(Expr):
    """`forall a in A, b in B: body`, or the same with `exists`."""

    kind: str
    binders: tuple[Binder, ...]
    body: Expr


class TypeSyntax(Node):
    """A type as it is written."""


class NamedType(TypeSyntax):
    """`T`, `T[low..high]` or `T?`."""

    name: Name
    bounds: Expr | None
    optional: bool = False


class TupleType(TypeSyntax):
    """`(T, U)`."""

    items: tuple[TypeSyntax, ...]


class Block(Node):
    """`{ statements }`."""

    statements: tuple[Node, ...]


class Let(Node):
    """`let a, b = values`."""

    names: tuple[Name, ...]
    values: tuple[Expr, ...]


class Assign(Node):
    """`places = values`, or the same with `+=` or `-=`."""

    places: tuple[Expr, ...]
    operator: str
    values: tuple[Expr, ...]


class If(Node):
    """`if c { … } else …`."""

    condition: Expr
    then: Block
    otherwise: "Block | If | None"


class For(Node):
    """`for a in A, b in B if c { … }`."""

    binders: tuple[Binder, ...]
    condition: Expr | None
    body: Block


class While(Node):
    """`while c at most limit { … }`."""

    condition: Expr
    limit: Expr
    body: Block


class Branch(Node):
    """A branch of `random`; `else` has no probability."""

    probability: Expr | None
    body: Block


class Random(Node):
    """`random { p: { … } else: { … } }`."""

    branches: tuple[Branch, ...]


class Reward(Node):
    """The statement `reward amount`."""

    amount: Expr


class Require(Node):
    """`require c`."""

    condition: Expr


class Delete(Node):
    """`delete target`."""

    target: Expr


class Import(Node):
    """`import "path"`."""

    path: Text


class Declaration(Node):
    """Anything that may stand once under its name. That of a setting, `init` or `after` is its keyword."""

    name: Name


class DomainLine(Declaration):
    """`domain Name`."""


class Enum(Declaration):
    """`enum Name { members }`."""

    members: tuple[Name, ...]


class Attribute(Declaration):
    """`name[dimensions]: type = default`."""

    dimensions: tuple[Expr, ...]
    type: TypeSyntax
    default: Expr | None


class Class(Declaration):
    """`class Name extends Base { attributes }`, perhaps after `task`."""

    base: Name | None
    is_task: bool
    attributes: tuple[Attribute, ...]


class Parameter(Declaration):
    """`name: type`, or the array `name[dimensions]: type`."""

    dimensions: tuple[Expr, ...]
    type: TypeSyntax


class Function(Declaration):
    """`def name(parameters) = body`, or the same with `prop`."""

    parameters: tuple[Parameter, ...]
    body: Expr
    is_prop: bool


class Effect(Declaration):
    """`effect name(parameters) { … }`."""

    parameters: tuple[Parameter, ...]
    body: Block


class Action(Declaration):
    """`action name(parameters) requires c { … }`."""

    parameters: tuple[Parameter, ...]
    requires: Expr | None
    body: Block


class After(Declaration):
    """`after { … }`."""

    body: Block


class Const(Declaration):
    """`const name = value`."""

    value: Expr


class Given(Declaration):
    """`attribute = value` in an `object` line or after `new`."""

    value: Expr


class Object(Declaration):
    """`object name[members]: Class(values)`."""

    members: Expr | None
    class_name: Name
    values: tuple[Given, ...]


class Init(Declaration):
    """`init { … }`."""

    body: Block


class Setting(Declaration):
    """`goal`, `terminal`, `reward`, `discount`, `horizon` or `objective`, with its value."""

    value: Expr


class Capacity(Declaration):
    """`capacity name = value`, where the name is that of a class."""

    value: Expr


class Task(Declaration):
    """`task name extends parent { settings }`."""

    parent: Name | None
    settings: tuple[Declaration, ...]


class Option(Declaration):
    """`option name { goal c }`."""

    goal: Expr


class Rule(Node):
    """`action(arguments) for binders if condition best score`."""

    action: Name
    arguments: tuple[Expr, ...]
    binders: tuple[Binder, ...]
    condition: Expr | None
    score: Expr | None


class Policy(Declaration):
    """`policy name { rules }`."""

    rules: tuple[Rule, ...]


class Feature(Node):
    """`value: width`."""

    value: Expr
    width: Expr | None


class FeatureLoop(Node):
    """`for v in Class { features }`."""

    binder: Binder
    items: "tuple[Feature | FeatureLoop, ...]"


class Subset(Node):
    """`kind(size, limit) { features }`."""

    kind: Name
    size: Expr | None
    limit: Expr | None
    items: tuple[Feature | FeatureLoop, ...]


class Features(Declaration):
    """`features { subsets }`."""

    subsets: tuple[Subset, ...]


class Item(Node):
    """`subject`, `subject = value`, and either with a block of entries."""

    subject: Expr
    value: Expr | None
    entries: "tuple[Entry, ...] | None"


class Entry(Node):
    """`key item, item` in an experiment or a view."""

    key: Name
    items: tuple[Item, ...]


class Experiment(Declaration):
    """`experiment name extends parent { entries }`."""

    parent: Name | None
    entries: tuple[Entry, ...]


class View(Declaration):
    """`view { entries }`."""

    entries: tuple[Entry, ...]


def bare(node: Expr) -> Expr:
    """The expression without the parentheses around it."""
    return bare(node.inner) if isinstance(node, Paren) else node


def binder_of(members: Expr | None) -> Binder | None:
    """`i in D`, which parses as a test of membership."""
    if not isinstance(members, Comparison) or members.operators != ("in",):
        return None
    pattern = bare(members.operands[0])
    items = pattern.items if isinstance(pattern, TupleOf) else (pattern,)
    names = tuple(item for item in items if isinstance(item, Name))
    return Binder(members.span, names, members.operands[1]) if len(names) == len(items) else None
