"""Typed .oomdp expressions, and constructors that fold constants as they build them.

| op | args | label, binders |
|---|---|---|
| `const`, `var` | | the value or the name; `var` also serves for a declared constant |
| `attribute`, `fixed` | the owner, then the indexes | the name; no rule writes a `fixed` one |
| `index` | an array or list, then the indexes | |
| `call`, `draw` | the arguments | the function |
| `not`, `neg`, `old`, `if`, `list`, and each binary operator; `and` and `or` take any number | the operands | |
| `let` | the value and the body | one binder |
| each of `FOLDS` | the filter and the element (for `choose`, the weight) | the binders |

An importer may use other ops for what it has yet to lower.
"""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Type:
    """`bool`, `int`, `real`, an enum or a class, by its name in the .oomdp text."""

    name: str
    members: tuple[str, ...] = field(default=(), compare=False)
    """Those of an enum."""

    @property
    def is_number(self) -> bool:
        """Whether it is `int` or `real`."""
        return self in (INT, REAL)

    @property
    def is_class(self) -> bool:
        """Whether its values are objects."""
        return not (self.members or self.is_number or self == BOOL)


BOOL, INT, REAL = Type("bool"), Type("int"), Type("real")
FOLDS = ("exists", "forall", "count", "sum", "product", "min", "max", "the", "choose", "array")
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_PARTIAL = ("draw", "/", "//", "%", "**", "min", "max", "the", "choose")
_TOTAL_FUNCTIONS = ("abs", "min", "max", "sign", "sin", "cos")


@dataclass(frozen=True)
class Term:
    """An expression. Equal terms are the same text."""

    op: str
    type: Type
    args: tuple["Term", ...] = ()
    label: Any = None
    binders: tuple["Term", ...] = ()
    free: frozenset[str] = field(init=False, compare=False, repr=False)
    """The variables that it reads and does not bind."""
    depth: int = field(init=False, compare=False, repr=False)
    is_total: bool = field(init=False, compare=False, repr=False)
    """It neither draws nor faults, overflow aside, so it may be evaluated earlier or fewer times."""

    def __post_init__(self) -> None:
        free = frozenset([self.label] if self.op == "var" else ()).union(*(arg.free for arg in self.args))
        is_partial = self.op in _PARTIAL or (self.op == "call" and self.label not in _TOTAL_FUNCTIONS)
        object.__setattr__(self, "free", free - {binder.label for binder in self.binders})
        object.__setattr__(self, "depth", max((arg.depth for arg in self.args), default=0) + max(1, len(self.binders)))
        object.__setattr__(self, "is_total", not is_partial and all(arg.is_total for arg in self.args))

    def walk(self) -> Iterator["Term"]:
        """This term and all within it."""
        pending = [self]
        while pending:
            yield (term := pending.pop())
            pending += reversed(term.args)

    def is_constant(self, value: float) -> bool:
        """Whether it is this number, as an int or as a real."""
        return self.op == "const" and self.type.is_number and self.label == value


def const(value: bool | float | str, type_: Type | None = None) -> Term:
    """A literal. An enum member, an object and `none` go by name, and need their type."""
    return Term("const", type_ or {bool: BOOL, int: INT, float: REAL}[type(value)], label=value)


TRUE, FALSE, ZERO, ONE = const(True), const(False), const(0), const(1)


def var(name: str, type_: Type) -> Term:
    """A variable. That of an array has the type of its cells."""
    return Term("var", type_, label=name)


def call(function: str, type_: Type, *args: Term, draws: bool = False) -> Term:
    """A call of a built-in function or of a `def`."""
    return Term("draw" if draws else "call", type_, args, function)


def fold(kind: str, type_: Type, binders: Sequence[Term], element: Term, condition: Term = TRUE) -> Term:
    """A quantifier or an aggregate, just as it is given. `folds.simplified` improves it."""
    return Term(kind, type_, (condition, element), None, tuple(binders))


def let(variable: Term, value: Term, body: Term) -> Term:
    """`let variable = value: body`."""
    return Term("let", body.type, (value, body), None, (variable,))


def operands(op: str, term: Term) -> tuple[Term, ...]:
    """The terms of which this is the `and`, or the `or`."""
    return term.args if term.op == op else () if term == const(op == "and") else (term,)


def and_(*terms: Term) -> Term:
    """The conjunction, in the order given."""
    return _connected("and", terms)


def or_(*terms: Term) -> Term:
    """The disjunction, in the order given."""
    return _connected("or", terms)


def _connected(op: str, terms: Sequence[Term]) -> Term:
    given = [part for term in terms for part in operands(op, term)]
    parts = tuple(part for n, part in enumerate(given) if not (part.op == "==" and part.is_total and part in given[:n]))
    if const(op == "or") in parts:
        return const(op == "or")
    return Term(op, BOOL, parts) if len(parts) > 1 else parts[0] if parts else const(op == "and")


def not_(term: Term) -> Term:
    """The negation."""
    if term.op in ("==", "!="):
        return replace(term, op="!=" if term.op == "==" else "==")
    return (
        const(not term.label)
        if term.op == "const"
        else term.args[0]
        if term.op == "not"
        else Term("not", BOOL, (term,))
    )


def implies(premise: Term, conclusion: Term) -> Term:
    """The implication."""
    if "const" in (premise.op, conclusion.op):
        return or_(not_(premise), conclusion)
    return Term("implies", BOOL, (premise, conclusion))


def if_(condition: Term, then: Term, otherwise: Term) -> Term:
    """The conditional. Its branches are both numbers, or have one type."""
    if condition.op == "const" or (then == otherwise and then.op == "const"):
        return otherwise if condition == FALSE else then
    if {then.op, otherwise.op} == {"const"} and then.type == BOOL:
        return condition if then.label else not_(condition)
    if otherwise.is_constant(0) and is_guarded(then):
        return if_(and_(condition, then.args[0]), *then.args[1:])
    return Term("if", REAL if REAL in (then.type, otherwise.type) else then.type, (condition, then, otherwise))


def as_number(term: Term) -> Term:
    """A bool as 1 or 0, and any other term as it is."""
    return if_(term, ONE, ZERO) if term.type == BOOL else term


def is_indicator(term: Term) -> bool:
    """Whether it is a condition as the int 1 or 0."""
    return term.op == "if" and term.args[1:] == (ONE, ZERO)


def is_guarded(term: Term) -> bool:
    """Whether it is `if c then e else 0`."""
    return term.op == "if" and term.args[2].is_constant(0)


def compare(op: str, left: Term, right: Term) -> Term:
    """One of `COMPARISONS`."""
    if left.op == right.op == "const":
        return const(COMPARISONS[op](left.label, right.label))
    if left == right and left.op == "var":
        return const(COMPARISONS[op](0, 0))
    if right.op == "const" and left.type == BOOL:
        return left if right.label == (op == "==") else not_(left)
    if right.op == "const" and left.op == "if" and left.args[1].op == left.args[2].op == "const":
        return if_(left.args[0], compare(op, left.args[1], right), compare(op, left.args[2], right))
    return Term(op, BOOL, (left, right))


def neg(term: Term) -> Term:
    """The negative of a number."""
    if term.op == "const":
        return const(0 - term.label)
    return term.args[0] if term.op == "neg" else Term("neg", term.type, (term,))


def arithmetic(op: str, left: Term, right: Term) -> Term:
    """`+`, `-`, `*`, `/`, `//`, `%` or `**` of two numbers. A factor that is a condition becomes an `if`."""
    type_ = REAL if op == "/" or REAL in (left.type, right.type) else INT
    if op in "+-" and left.op == right.op == "const" and type_ == INT and abs(left.label) + abs(right.label) < 2**63:
        return const(left.label + right.label if op == "+" else left.label - right.label)
    if op in "+-" and right.is_constant(0):
        return left
    if op in "+-" and left.is_constant(0):
        return right if op == "+" else neg(right)
    if op == "*":
        for factor, other in ((left, right), (right, left)):
            if factor.is_constant(0) or (factor.is_constant(1) and other.type == type_):
                return factor if factor.is_constant(0) else other
        for factor, other in ((left, right), (right, left)):
            if is_indicator(factor) and is_guarded(other):
                return if_(and_(factor.args[0], other.args[0]), other.args[1], ZERO)
            if is_indicator(factor):
                return if_(factor.args[0], other, ZERO)
        if is_guarded(left) and left.args[1].is_total and right.is_total:
            return if_(left.args[0], arithmetic("*", left.args[1], right), ZERO)
    return Term(op, type_, (left, right))


def total(terms: Sequence[Term]) -> Term:
    """The sum of a few numbers."""
    return arithmetic("+", total(terms[:-1]), terms[-1]) if terms else ZERO


def with_args(term: Term, args: Sequence[Term]) -> Term:
    """The term with other arguments, its constants folded again."""
    if term.op in COMPARISONS:
        return compare(term.op, *args)
    if term.op in ("+", "-", "*"):
        return arithmetic(term.op, *args)
    return _CONSTRUCTORS[term.op](*args) if term.op in _CONSTRUCTORS else replace(term, args=tuple(args))


def rewritten(term: Term, rule: Callable[[Term], Term]) -> Term:
    """The term with a rule applied to each part, from the leaves up."""
    return rule(with_args(term, [rewritten(arg, rule) for arg in term.args]) if term.args else term)


def substituted(term: Term, values: Mapping[str, Term]) -> Term:
    """The term with values for some variables. No binder may hide a variable, so none is captured."""
    if term.free.isdisjoint(values):
        return term
    return values[term.label] if term.op == "var" else with_args(term, [substituted(arg, values) for arg in term.args])


_CONSTRUCTORS: dict[str, Callable[..., Term]] = {
    "and": and_,
    "or": or_,
    "not": not_,
    "implies": implies,
    "if": if_,
    "neg": neg,
}
