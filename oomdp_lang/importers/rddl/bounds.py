"""Finds the ranges of numeric action fluents in the preconditions, so that an argument's type can state them."""

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

from oomdp_lang.importers import terms
from oomdp_lang.importers.printing import text
from oomdp_lang.importers.rddl.domain import ACTION, FIXED, Domain, Fluent
from oomdp_lang.importers.rddl.instances import Instance
from oomdp_lang.importers.terms import BOOL, INT, REAL, Term, const, fold, operands

_OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


@dataclass
class Bounds:
    """The ranges that were found."""

    ranges: dict[Fluent, str] = field(default_factory=dict)
    """As in `[0..LIMIT]`."""
    constants: dict[str, list[float]] = field(default_factory=dict)
    """The ends that are not constants of the domain, with their value in each instance."""
    stated: set[Term] = field(default_factory=set)
    """The conditions that the ranges make needless."""


@dataclass(frozen=True)
class _Limit:
    condition: Term
    op: str
    """It has the fluent on its left."""
    end: Term
    values: list[float]
    """The loosest in each instance."""


def split(condition: Term, binders: Sequence[Term] = ()) -> Iterator[Term]:
    """The conjuncts of a condition, also those under `forall`."""
    for part in operands("and", condition):
        if part.op == "forall":
            yield from split(part.args[1], (*binders, *part.binders))
        else:
            yield fold("forall", BOOL, binders, part) if binders else part


def find_bounds(conditions: Sequence[Term], domain: Domain, instances: Sequence[Instance]) -> Bounds:
    """The ranges of the fluents that are limited on both sides by non-fluents. A range always holds the default."""
    bounds, parts = Bounds(), [part for condition in conditions for part in split(condition)]
    for fluent in (fluent for fluent in domain.of_kind(ACTION) if fluent.type.is_number):
        limits = [limit for part in parts for limit in _limits(part, fluent, instances)]
        sides = [next((limit for limit in limits if limit.op[0] == sign), None) for sign in "><"]
        if all(sides):
            low, high = (_end(limit, fluent, bounds, domain) for limit in sides if limit)
            bounds.ranges[fluent] = f"[{low}..{high}]"
    return bounds


def _limits(condition: Term, fluent: Fluent, instances: Sequence[Instance]) -> Iterator[_Limit]:
    comparison = condition.args[1] if condition.op == "forall" else condition
    if comparison.op not in _MIRRORED:
        return
    for op, (cell, end) in ((comparison.op, comparison.args), (_MIRRORED[comparison.op], comparison.args[::-1])):
        covers_all = len(set(cell.args)) == len(cell.args) and set(cell.args) == set(condition.binders)
        if cell.op == "fluent" and cell.label.fluent is fluent and covers_all:
            if op in "<>" and cell.type == end.type == INT:
                op, end = f"{op}=", terms.arithmetic("-" if op == "<" else "+", end, terms.ONE)
            extents = [_extent(end, instance) for instance in instances]
            values = [extent[op[0] == "<"] for extent in extents if extent]
            if len(values) == len(instances) and all(abs(value) < 2**53 for value in values):
                yield _Limit(condition, op, end, values)


def _end(limit: _Limit, fluent: Fluent, bounds: Bounds, domain: Domain) -> str:
    is_upper, default = limit.op[0] == "<", fluent.default
    assert isinstance(default, int | float)
    loosest = [max(value, default) if is_upper else min(value, default) for value in limit.values]
    is_exact = loosest == limit.values and limit.op.endswith("=") and not limit.end.free
    if is_exact and limit.end.type in (INT, fluent.type) and not any(part.args for part in _cells(limit.end)):
        bounds.stated.add(limit.condition)
        return text(
            terms.rewritten(limit.end, lambda t: domain.constants[t.label.fluent.name] if t.op == "fluent" else t)
        )
    loosest = [
        (math.floor if is_upper else math.ceil)(value) if fluent.type == INT else float(value) for value in loosest
    ]
    if not any(_cells(limit.end)):
        return text(const(loosest[0]))
    name = domain.globals.give(f"{fluent.name}_{'max' if is_upper else 'min'}")
    bounds.constants[name] = loosest
    return name


def _cells(term: Term) -> Iterator[Term]:
    return (part for part in term.walk() if part.op == "fluent")


def _extent(term: Term, instance: Instance) -> tuple[float, float] | None:
    """The least and the greatest value of plain arithmetic on non-fluents, by interval arithmetic."""
    if term.op == "const":
        return term.label, term.label
    if term.op == "fluent" and (fluent := term.label.fluent).kind == FIXED and term.type in (INT, REAL):
        values = list(instance.values.get(fluent, {}).values())
        values += [fluent.default] if len(values) < max(1, instance.cell_count(fluent)) else []
        return min(values), max(values)  # type: ignore[return-value]
    if term.op == "neg":
        return _extent(Term("-", term.type, (terms.ZERO, *term.args)), instance)
    if term.op not in _OPERATORS:
        return None
    left, right = (_extent(arg, instance) for arg in term.args)
    if left is None or right is None or (term.op == "/" and right[0] <= 0 <= right[1]):
        return None
    corners = [_OPERATORS[term.op](float(one), other) for one, other in product(left, right)]
    return (min(corners), max(corners)) if all(map(math.isfinite, corners)) else None
