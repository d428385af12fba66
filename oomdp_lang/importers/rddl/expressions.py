"""Checks the types of RDDL expressions and turns them into terms. A bool that serves as a number becomes 1 or 0.

A fluent is left as a term of the op `fluent`, whose label is a `Read`: what it becomes depends on where it is read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from oomdp_lang import limits
from oomdp_lang.errors import counted, unknown
from oomdp_lang.importers import terms
from oomdp_lang.importers.names import Names
from oomdp_lang.importers.parsing import TOO_DEEP, Node, number
from oomdp_lang.importers.rddl import choices
from oomdp_lang.importers.rddl.domain import ACTION, FIXED, INTERMEDIATE, STATE, Domain, Fluent, by_name, serves_as
from oomdp_lang.importers.rddl.library import DISTRIBUTIONS, FUNCTIONS, WHOLE_ARGUMENTS, Library
from oomdp_lang.importers.terms import BOOL, INT, ONE, REAL, Term, Type, arithmetic, compare, const, fold

NEXT, DRAW = "next-state fluent", "distribution"
ANYTHING = (FIXED, STATE, ACTION, INTERMEDIATE, NEXT, DRAW)
_FOLDS = {"sum": "sum", "prod": "product", "min": "min", "minimum": "min", "max": "max", "maximum": "max"}
_AGGREGATIONS = (*_FOLDS, "avg", "exists", "forall", "argmin", "argmax", "Discrete", "UnnormDiscrete")
_UNSUPPORTED = {
    **dict.fromkeys(("det", "inverse", "pinverse", "cholesky"), "matrix operations"),
    **dict.fromkeys(("MultivariateNormal", "MultivariateStudent", "Dirichlet", "Multinomial"), "random vectors"),
}


class Read(NamedTuple):
    """A fluent, and whether it has a prime."""

    fluent: Fluent
    is_next: bool


@dataclass(frozen=True)
class Scope:
    """Where an expression stands."""

    domain: Domain
    library: Library
    names: Names
    """Those that a new variable must not hide."""
    where: str = "a CPF"
    allowed: Sequence[str] = ANYTHING
    variables: Mapping[str, Term] = field(default_factory=dict)

    def binding(self, nodes: Sequence[Node], types: Sequence[Type]) -> tuple[list[Term], "Scope"]:
        """New variables, and the scope that has them."""
        names, given = self.names.inner(), by_name(nodes)
        bound = {name: terms.var(names.give(name[1:]), type_) for name, type_ in zip(given, types, strict=True)}
        return list(bound.values()), replace(self, names=names, variables={**self.variables, **bound})

    def term(self, node: Node) -> Term:
        """An expression of any type."""
        term = _term(node, self)
        return term if term.depth <= limits.NESTING else node.refuse(TOO_DEEP)

    def typed(self, node: Node, wanted: Type) -> Term:
        """An expression that serves as this type."""
        term = self.term(node)
        if not serves_as(term.type, wanted):
            name = "a number" if wanted == REAL else wanted.name
            node.refuse(f"expected {name}, but {node.span.quoted} is {term.type.name}")
        return terms.as_number(term) if wanted.is_number else term

    def allow(self, what: str, node: Node) -> None:
        """Refuses a kind of fluent, or a draw, where it cannot stand."""
        if what not in self.allowed:
            node.refuse(f"{self.where} cannot depend on the {what} {node.span.quoted}")


def reads(term: Term) -> list[Read]:
    """The fluents that a term reads."""
    return [part.label for part in term.walk() if part.op == "fluent"]


def _term(node: Node, scope: Scope) -> Term:
    first = node.parts[0] if node.parts else node
    if first.kind == "NAME" and first.text in _UNSUPPORTED and first.text not in scope.domain.fluents:
        first.refuse(f"`{first.text}` is not supported, nor are other {_UNSUPPORTED[first.text]}")
    match node.kind:
        case "INTEGER" | "REAL":
            return const(number(node))
        case "VARIABLE":
            return scope.variables.get(node.text) or node.refuse(unknown("variable", node.text, scope.variables))
        case "MEMBER":
            known = (f"@{name}" for name in scope.domain.members)
            return scope.domain.members.get(node.text[1:]) or node.refuse(unknown("enum value", node.text, known))
        case "group":
            return scope.term(first)
        case "unary" if first.text == "~":
            return terms.not_(scope.typed(node.parts[1], BOOL))
        case "unary":
            value = scope.typed(node.parts[1], REAL)
            return terms.neg(value) if first.text == "-" else value
        case "binary":
            return _binary(node, scope)
        case "conditional":
            return terms.if_(scope.typed(first, BOOL), *_alike(node.parts[1:], scope))
        case "switch":
            return _switch(node, scope)
        case "aggregation":
            return _aggregation(node, scope)
        case "application":
            return _application(node, scope)
        case "function" if first.text in FUNCTIONS:
            return _call(node, FUNCTIONS[first.text], scope)
        case "function":
            first.refuse(unknown("function", first.text, FUNCTIONS))
        case "external":
            node.refuse(f"`${first.text}` is not supported: a domain can neither call Python nor name an object")
    node.refuse(f"expected an expression, but found {node.span.quoted}")


def _binary(node: Node, scope: Scope) -> Term:
    left, operator, right = node.parts
    if operator.text in ("==", "~="):
        return compare(operator.text.replace("~", "!"), *_alike((left, right), scope))
    if operator.kind in ("AND", "OR", "IMPLIES", "EQUIVALENT"):
        operands = scope.typed(left, BOOL), scope.typed(right, BOOL)
        if operator.kind == "IMPLIES":
            return terms.implies(*operands)
        if operator.kind == "EQUIVALENT":
            return compare("==", *operands)
        # In RDDL either operand may guard the other, so one that could fault goes last.
        return (terms.and_ if operator.kind == "AND" else terms.or_)(*sorted(operands, key=lambda t: not t.is_total))
    combine = compare if operator.kind == "COMPARE" else arithmetic
    return combine(operator.text, scope.typed(left, REAL), scope.typed(right, REAL))


def _alike(nodes: Sequence[Node], scope: Scope) -> list[Term]:
    """Expressions that are all numbers, or all of one type."""
    values = [scope.term(node) for node in nodes]
    for node, value in zip(nodes, values, strict=True):
        if not (serves_as(value.type, values[0].type) or serves_as(values[0].type, value.type)):
            node.refuse(f"{node.span.quoted} is {value.type.name}, but {nodes[0].span.quoted} is {values[0].type.name}")
    return [terms.as_number(value) for value in values] if any(value.type.is_number for value in values) else values


def _switch(node: Node, scope: Scope) -> Term:
    subject, cases, other = scope.term(node.parts[0]), list(node.all("case")), node.one("other_cases")
    if not subject.type.members:
        node.parts[0].refuse(f"`switch` needs an enum, but {node.parts[0].span.quoted} is {subject.type.name}")
    if len(cases) > limits.NESTING:
        node.refuse(TOO_DEEP)
    members = _members([case.parts[0] for case in cases], subject.type, scope)
    if other is None and (missing := [name for name in subject.type.members if name not in members]):
        node.parts[0].refuse(f"this `switch` has no case for `{missing[0]}`, and no `default`")
    *values, result = _alike([case.parts[-1] for case in (*cases, *filter(None, [other]))], scope)
    named = terms.var(scope.names.apart_from(result, *values).give("subject"), subject.type)
    tested = subject if subject.is_total and subject.depth <= 2 else named
    for member, value in reversed(list(zip(members, values, strict=False))):
        result = terms.if_(compare("==", tested, const(member, subject.type)), value, result)
    return result if tested is subject else terms.let(named, subject, result)


def _members(nodes: Sequence[Node], enum: Type, scope: Scope) -> list[str]:
    """The different enum values that head some cases."""
    members: list[str] = []
    for node in nodes:
        value = scope.typed(node, enum)
        if value.op != "const" or value.label in members:
            node.refuse("this case is given twice" if value.op == "const" else "a case must be an enum value")
        members.append(value.label)
    return members


def _aggregation(node: Node, scope: Scope) -> Term:
    head, *binders, body = node.parts
    if (name := head.text) not in _AGGREGATIONS:
        head.refuse(unknown("aggregation", name, _AGGREGATIONS))
    types = [scope.domain.type(binder.parts[1]) for binder in binders]
    bound, inner = scope.binding([binder.parts[0] for binder in binders], types)
    if name in ("exists", "forall"):
        return fold(name, BOOL, bound, inner.typed(body, BOOL))
    element = inner.typed(body, REAL)
    if name in _FOLDS:
        return fold(_FOLDS[name], element.type, bound, element)
    if name == "avg":
        return arithmetic("/", fold("sum", element.type, bound, element), fold("sum", INT, bound, ONE))
    if binders[1:]:
        binders[1].refuse(f"`{name}` takes one variable")
    if name.startswith("arg"):
        return choices.first_extreme(name[3:], bound[0], element, scope.domain, inner.names)
    scope.allow(DRAW, head)
    return choices.weighted(bound[0], element, scope.library if name == "Discrete" else None, inner.names)


def _application(node: Node, scope: Scope) -> Term:
    head, *arguments = node.parts
    name, domain = head.text.removesuffix("'"), scope.domain
    if head.text in ("true", "false") and not arguments:
        return const(head.text == "true")
    if head.text in domain.members and not arguments:
        if name in domain.fluents and not domain.fluents[name].parameters:
            head.refuse(f"`{name}` is both a fluent and an enum value; write `@{name}` for the value, or rename one")
        return domain.members[name]
    if name not in domain.fluents:
        return _draw(node, scope)
    fluent = domain.fluent(head, name, len(arguments))
    if head.text != name and fluent.kind != STATE:
        head.refuse(f"only a state-fluent has a next value, and `{name}` is not one")
    scope.allow(fluent.kind if head.text == name else NEXT, head)
    args = tuple(scope.typed(*pair) for pair in zip(arguments, fluent.parameters, strict=True))
    return Term("fluent", fluent.type, args, Read(fluent, head.text != name))


def _draw(node: Node, scope: Scope) -> Term:
    head, *arguments = node.parts
    if head.text in ("KronDelta", "DiracDelta"):
        _expect_arguments(node, 1)
        return scope.term(arguments[0])
    if head.text not in (*DISTRIBUTIONS, "Discrete", "UnnormDiscrete"):
        if head.text in FUNCTIONS:
            head.refuse(f"a function takes square brackets, as in `{head.text}[x]`")
        head.refuse(unknown("fluent or distribution", head.text, [*scope.domain.fluents, *DISTRIBUTIONS]))
    scope.allow(DRAW, head)
    if head.text in DISTRIBUTIONS:
        return _call(node, DISTRIBUTIONS[head.text], scope)
    if len(arguments) < 2 or any(case.kind != "pair" for case in arguments[1:]):
        node.refuse(f"`{head.text}` takes an enum and its cases, as in `{head.text}(side, @heads: 0.5, @tails: 0.5)`")
    enum, cases = scope.domain.type(arguments[0]), arguments[1:]
    members = _members([case.parts[0] for case in cases], enum, scope)
    weights = {member: scope.typed(case.parts[1], REAL) for member, case in zip(members, cases, strict=True)}
    listed = [weights.get(member, terms.ZERO) for member in enum.members]
    return choices.listed(node, enum, listed, scope.library if head.text == "Discrete" else None, scope.names)


def _call(node: Node, arity: int, scope: Scope) -> Term:
    _expect_arguments(node, arity)
    head, *arguments = node.parts
    whole = WHOLE_ARGUMENTS.get(head.text, 0)
    return scope.library.call(
        head.text, [scope.typed(arg, INT if n < whole else REAL) for n, arg in enumerate(arguments)]
    )


def _expect_arguments(node: Node, count: int) -> None:
    if len(node.parts) != count + 1:
        node.refuse(f"`{node.parts[0].text}` takes {counted(count, 'argument')}, not {len(node.parts) - 1}")
