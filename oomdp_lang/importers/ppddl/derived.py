"""Derived predicates, each of which becomes a `prop`."""

from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from oomdp_lang.importers import terms
from oomdp_lang.importers.ppddl.domain import Argument, Domain, Symbol
from oomdp_lang.importers.ppddl.formulas import Scope, predicates_in
from oomdp_lang.importers.ppddl.lists import word
from oomdp_lang.importers.terms import Term


@dataclass(frozen=True)
class Definition:
    """The disjunction of a predicate's rules."""

    parameters: list[Term]
    body: Term
    reads: frozenset[Symbol] = frozenset()
    """The predicates that it depends on, also through other definitions."""


def definitions(domain: Domain) -> dict[Symbol, Definition]:
    """Those of all derived predicates, each after the ones that it uses."""
    derived = [symbol for symbol in domain.predicates.values() if symbol.rules]
    for symbol in derived:
        _check_heads(symbol, domain)
    found = {symbol: _definition(symbol, domain) for symbol in derived}
    uses = {symbol: list(predicates_in(own.body)) for symbol, own in found.items()}
    try:
        order = [symbol for symbol in TopologicalSorter(uses).static_order() if symbol in found]
    except CycleError as error:
        symbol = error.args[1][0]
        symbol.rules[0].parts[1].refuse(f"`{symbol.spelling}` depends on itself: recursive axioms are not supported")
    for symbol in order:
        reads = frozenset(uses[symbol]).union(*(found[used].reads for used in uses[symbol] if used in found))
        found[symbol] = replace(found[symbol], reads=reads)
    return {symbol: found[symbol] for symbol in order}


def _check_heads(symbol: Symbol, domain: Domain) -> None:
    for rule in symbol.rules:
        parameters = domain.parameters(rule.parts[1].parts[1:])
        if len(parameters) != len(symbol.sorts) or len({word(node) for node, _ in parameters}) != len(parameters):
            rule.parts[1].refuse(f"expected a variable of its own for each of the {len(symbol.sorts)} parameters")
        for (node, sort), declared in zip(parameters, symbol.sorts, strict=True):
            if sort.isdisjoint(declared):
                node.refuse(f"`{node.text}` has another type on line {symbol.node.span.line}")


def _definition(symbol: Symbol, domain: Domain) -> Definition:
    types, names = domain.types, domain.globals.inner()
    heads = [domain.parameters(rule.parts[1].parts[1:]) for rule in symbol.rules]
    parameters = [
        terms.var(names.give(node.text[1:]), types.type_of(cover))
        for (node, _), cover in zip(heads[0], symbol.covers, strict=True)
    ]
    bodies = []
    for rule, variables in zip(symbol.rules, heads, strict=True):
        bound = {
            word(node): Argument(parameter, cover, sort & declared)
            for (node, sort), parameter, cover, declared in zip(
                variables, parameters, symbol.covers, symbol.sorts, strict=True
            )
        }
        tests = (types.test(own.term, own.cover, own.sort) for own in bound.values())
        bodies.append(terms.and_(*tests, Scope(domain, domain.constants | bound, names).condition(rule.parts[2])))
    return Definition(parameters, terms.or_(*bodies))
