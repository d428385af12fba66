"""Reads conditions and numeric expressions as terms.

Three ops wait for `Storage.lowered`, each with a `Symbol` as its label: `atom`, a function's `value`, and whether that
value is `defined`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from oomdp_lang import limits
from oomdp_lang.errors import suggestion
from oomdp_lang.importers import terms
from oomdp_lang.importers.names import Names
from oomdp_lang.importers.parsing import TOO_DEEP, Node
from oomdp_lang.importers.ppddl.domain import Argument, Domain, Symbol
from oomdp_lang.importers.ppddl.hierarchy import Sort
from oomdp_lang.importers.ppddl.lists import NAMES, expected, fraction, head, items, operands, plain, word
from oomdp_lang.importers.terms import BOOL, FALSE, REAL, TRUE, Term

ARITHMETIC = ("+", "-", "*", "/")


@dataclass(frozen=True)
class Scope:
    """The objects and variables that a formula can name."""

    domain: Domain
    known: Mapping[str, Argument]
    names: Names

    def binding(self, nodes: Sequence[Node]) -> tuple["Scope", list[Term], Term]:
        """The scope with the variables of a typed list, those variables, and the test that their types need."""
        types, names, bound = self.domain.types, self.names.inner(), dict[str, Argument]()
        for node, sort in self.domain.parameters(nodes):
            if word(node) in bound:
                node.refuse(f"`{node.text}` is already in this list")
            if len(bound) == limits.NESTING:
                node.refuse(TOO_DEEP)
            cover = types.cover(sort)
            bound[word(node)] = Argument(terms.var(names.give(node.text[1:]), types.type_of(cover)), cover, sort)
        test = terms.and_(*(types.test(own.term, own.cover, own.sort) for own in bound.values()))
        return replace(self, known={**self.known, **bound}, names=names), [own.term for own in bound.values()], test

    def condition(self, node: Node) -> Term:
        """A precondition, a goal, or the condition of an effect or a rule."""
        match head(node):
            case "" if node.kind == "list" and not node.parts:
                return TRUE
            case "and":
                return terms.and_(*[self.condition(part) for part in node.parts[1:]])
            case "or":
                return terms.or_(*[self.condition(part) for part in node.parts[1:]])
            case "not":
                return terms.not_(self.condition(*operands(node, 1)))
            case "imply" | "implies":
                premise, conclusion = operands(node, 2)
                return terms.implies(self.condition(premise), self.condition(conclusion))
            case "exists" | "forall" as kind:
                variables, body = operands(node, 2)
                inner, binders, test = self.binding(items(variables, "variables"))
                return quantified(kind, binders, test, inner.condition(body))
            case "=" if any(part.kind == "VARIABLE" or word(part) in self.known for part in operands(node, 2)):
                left, right = map(self.argument, node.parts[1:])
                return FALSE if left.sort.isdisjoint(right.sort) else terms.compare("==", left.term, right.term)
            case "=" | "<" | "<=" | ">" | ">=" as sign:
                (first, needed), (second, also) = map(self.number, operands(node, 2))
                return terms.and_(needed, also, terms.compare("==" if sign == "=" else sign, first, second))
        symbol, arguments = self.applied(node, "predicate")
        return self._derived(symbol, arguments) if symbol.rules else atom(symbol, [own.term for own in arguments])

    def number(self, node: Node) -> tuple[Term, Term]:
        """A numeric expression, and the condition under which it has a value."""
        if node.kind == "NUMBER":
            return numeral(node), TRUE
        if (sign := head(node)) not in ARITHMETIC:
            symbol, arguments = self.applied(node, "function")
            symbol.read_at = symbol.read_at or node
            given = tuple(own.term for own in arguments)
            return Term("value", REAL, given, symbol), Term("defined", BOOL, given, symbol)
        values, needed = zip(*[self.number(part) for part in arithmetic_operands(node)], strict=True)
        value = reduce(lambda a, b: terms.arithmetic(sign, a, b), values) if values[1:] else terms.neg(values[0])
        return value, terms.and_(*needed)

    def argument(self, node: Node) -> Argument:
        """An object or a variable."""
        if word(node) in self.known:
            return self.known[word(node)]
        if node.kind not in (*NAMES, "VARIABLE"):
            expected(node, "an object or a variable")
        kind = "variable" if node.kind == "VARIABLE" else "object or constant"
        node.refuse(f"there is no {kind} `{node.text}`{suggestion(word(node), self.known)}")

    def applied(self, node: Node, kind: str) -> tuple[Symbol, list[Argument]]:
        """A predicate or a function, and its arguments."""
        symbol, types = self.domain.symbol(node, kind), self.domain.types
        arguments = [self.argument(part) for part in operands(node, len(symbol.sorts))]
        for place, (argument, part) in enumerate(zip(arguments, node.parts[1:], strict=True)):
            if argument.sort.isdisjoint(symbol.sorts[place]):
                wanted = (
                    f"argument {place + 1} of `{symbol.spelling}` has the type {self._spelled(symbol.sorts[place])}"
                )
                part.refuse(f"{wanted}, but `{part.text}` has the type {self._spelled(argument.sort)}")
            if not symbol.rules:
                symbol.covers[place] = types.cover((symbol.covers[place], argument.cover))
        return symbol, arguments

    def _spelled(self, sort: Sort) -> str:
        is_below = self.domain.types.is_below
        return " or ".join(f"`{own}`" for own in sorted(sort) if sum(is_below(own, other) for other in sort) == 1)

    def _derived(self, symbol: Symbol, arguments: Sequence[Argument]) -> Term:
        """A `prop` takes no object of a wider class, so such a one is looked for in the narrower."""
        types, names = self.domain.types, self.names.inner()
        given = [
            own.term
            if types.cover((cover, own.cover)) == cover
            else terms.var(names.letter(types.classes[cover].name), types.type_of(cover))
            for own, cover in zip(arguments, symbol.covers, strict=True)
        ]
        narrowed = {new: own.term for new, own in zip(given, arguments, strict=True) if new != own.term}
        same = terms.and_(*(terms.compare("==", new, old) for new, old in narrowed.items()))
        return quantified("exists", list(narrowed), same, atom(symbol, given))


def atom(symbol: Symbol, arguments: Sequence[Term]) -> Term:
    """A predicate of some objects."""
    return Term("atom", BOOL, tuple(arguments), symbol)


def quantified(kind: str, binders: Sequence[Term], test: Term, body: Term) -> Term:
    """`exists` or `forall`, over the bindings that pass a test."""
    if not binders:
        return body
    if kind == "exists":
        return terms.fold(kind, BOOL, binders, terms.and_(test, body))
    return terms.fold(kind, BOOL, binders, terms.implies(test, body))


def numeral(node: Node) -> Term:
    """A number. A fraction stays one."""
    value = fraction(node)
    if "/" in node.text and 1 < value.denominator <= 2**53 >= abs(value.numerator):
        return terms.arithmetic("/", terms.const(value.numerator), terms.const(value.denominator))
    return terms.const(plain(value))


def arithmetic_operands(node: Node) -> Sequence[Node]:
    """`+` and `*` take two or more, `-` one or two, and `/` two."""
    count = len(node.parts) - 1
    if count > limits.NESTING:
        node.refuse(TOO_DEEP)
    return operands(node, count if (count > 2 if head(node) in "+*" else count == 1 and head(node) == "-") else 2)


def predicates_in(term: Term) -> Iterator[Symbol]:
    """Those that it names itself."""
    return (part.label for part in term.walk() if part.op == "atom")
