"""Reads actions and their effects."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction

from oomdp_lang.importers import terms
from oomdp_lang.importers.parsing import Node
from oomdp_lang.importers.ppddl.domain import Domain, Symbol
from oomdp_lang.importers.ppddl.formulas import Scope, numeral, quantified
from oomdp_lang.importers.ppddl.lists import expected, fraction, head, items, name, operands, word
from oomdp_lang.importers.terms import TRUE, Term
from oomdp_lang.model.ir import PROBABILITY_SLACK

NUMERIC_FLUENTS = "numeric fluents, other than costs and rewards that add up, are not supported"
_PARTS = (":parameters", ":precondition", ":effect")


@dataclass(frozen=True)
class Write:
    """Adds or deletes an atom."""

    symbol: Symbol
    arguments: tuple[Term, ...]
    value: bool


@dataclass(frozen=True)
class Increase:
    """Adds to a cost or to the reward."""

    symbol: Symbol
    amount: Term
    needs: Term
    """The amount has a value only where this holds."""


@dataclass(frozen=True)
class Each:
    """`forall` and `when`: the body, for each binding under which the condition held before the action."""

    binders: tuple[Term, ...]
    condition: Term
    body: "Block"


@dataclass(frozen=True)
class Random:
    """One of the branches, by their probabilities."""

    chances: tuple[Term, ...]
    branches: tuple["Block", ...]
    is_complete: bool
    """The probabilities sum to 1. Otherwise nothing happens with the rest."""


Effect = Write | Increase | Each | Random
Block = tuple[Effect, ...]


@dataclass(frozen=True)
class Action:
    """An action schema."""

    node: Node
    parameters: list[Term]
    precondition: Term
    effect: Block


def read_action(node: Node, domain: Domain) -> Action:
    """An `:action` section."""
    name(node.parts[1] if node.parts[1:] else node, "the name of an action")
    parts: dict[str, Node] = {}
    for place in range(2, len(node.parts), 2):
        keyword = node.parts[place]
        if word(keyword) not in _PARTS:
            expected(keyword, "`:parameters`, `:precondition` or `:effect`", _PARTS)
        if word(keyword) in parts:
            keyword.refuse(f"this is already given on line {parts[word(keyword)].span.line}")
        parts[word(keyword)] = node.parts[place + 1] if node.parts[place + 1 :] else keyword.refuse("this has no value")
    variables, condition, change = (parts.get(keyword, Node("list", node.span)) for keyword in _PARTS)
    scope, parameters, test = Scope(domain, domain.constants, domain.globals).binding(items(variables, "variables"))
    precondition, effect = scope.condition(condition), _effect(change, scope)
    return Action(node, parameters, terms.and_(test, precondition, _needs(effect)), effect)


def _effect(node: Node, scope: Scope) -> Block:
    match head(node):
        case "" if node.kind == "list" and not node.parts:
            return ()
        case "and":
            return tuple([effect for part in node.parts[1:] for effect in _effect(part, scope)])
        case "when":
            condition, body = operands(node, 2)
            return each((), scope.condition(condition), _effect(body, scope))
        case "forall":
            variables, body = operands(node, 2)
            inner, binders, test = scope.binding(items(variables, "variables"))
            return each(binders, test, _effect(body, inner))
        case "probabilistic":
            return probabilistic(node, lambda part: _effect(part, scope))
        case "increase" | "decrease" if head(node) not in scope.domain.predicates or _has_lists(node):
            target, given = operands(node, 2)
            symbol, arguments = scope.applied(target, "function")
            if arguments:
                target.refuse(f"`{symbol.spelling}` changes and has parameters: {NUMERIC_FLUENTS}")
            symbol.changed_at = symbol.changed_at or node
            amount, needs = scope.number(given)
            return (Increase(symbol, amount if head(node) == "increase" else terms.neg(amount), needs),)
    write = literal(node, scope)
    write.symbol.changed_at = node
    return (write,)


def _has_lists(node: Node) -> bool:
    return any(part.kind == "list" for part in node.parts)


def literal(node: Node, scope: Scope) -> Write:
    """An atom or its negation, in an effect or in `:init`."""
    value = head(node) != "not"
    symbol, arguments = scope.applied(node if value else operands(node, 1)[0], "predicate")
    if symbol.rules:
        node.refuse(f"`{symbol.spelling}` is derived on line {symbol.rules[0].span.line}, so it cannot be set")
    return Write(symbol, tuple(argument.term for argument in arguments), value)


def probabilistic(node: Node, read: Callable[[Node], Block]) -> Block:
    """A `probabilistic` list, whose branches a function reads."""
    numerals, total, chances, branches = node.parts[1::2], Fraction(0), [], []
    for place, given in enumerate(numerals, 1):
        chance = fraction(given, "a probability such as `0.25` or `1/3`")
        if chance < 0:
            given.refuse("a probability cannot be negative")
        if (total := total + chance) > 1 + PROBABILITY_SLACK / 2:
            given.refuse(f"with this one the probabilities sum to {float(total):.10g}, which is more than 1")
        if 2 * place == len(node.parts):
            given.refuse("expected an effect after this probability")
        branch = read(node.parts[2 * place])
        if chance:
            chances.append(numeral(given))
            branches.append(branch)
    if not any(branches):
        return ()
    return branches[0] if total >= 1 and not branches[1:] else (Random(tuple(chances), tuple(branches), total >= 1),)


def each(binders: Sequence[Term], condition: Term, body: Block) -> Block:
    """An `Each`, joined with one that is its whole body."""
    if not body or (not binders and condition == TRUE):
        return body
    if isinstance(inner := body[0], Each) and not body[1:] and (condition == TRUE or not inner.binders):
        return (Each((*binders, *inner.binders), terms.and_(condition, inner.condition), inner.body),)
    return (Each(tuple(binders), condition, body),)


def blocks_of(effect: Effect) -> Sequence[Block]:
    """Those directly within it."""
    return [effect.body] if isinstance(effect, Each) else effect.branches if isinstance(effect, Random) else []


def walk(block: Block) -> Iterator[Effect]:
    """The effects of a block, and all within them."""
    pending = list(reversed(block))
    while pending:
        yield (effect := pending.pop())
        pending += [inner for own in reversed(blocks_of(effect)) for inner in reversed(own)]


def writes(block: Block) -> Iterator[Write]:
    """All its adds and deletes."""
    return (effect for effect in walk(block) if isinstance(effect, Write))


def _needs(block: Block) -> Term:
    """An action whose effect reads a value that the problem does not give is not applicable (Fox and Long, 2003)."""
    needs = []
    for effect in block:
        inner = effect.needs if isinstance(effect, Increase) else terms.and_(*map(_needs, blocks_of(effect)))
        if isinstance(effect, Each) and inner != TRUE:
            inner = quantified("forall", effect.binders, TRUE, terms.implies(effect.condition, inner))
        needs.append(inner)
    return terms.and_(*dict.fromkeys(needs))
