"""Rewrites quantifiers and aggregates as a person would write them, which is also how they run fastest.

- The one-point rule: `exists x: x == t and p(x)` is `p(t)`.
- Miniscoping (Nonnengart and Weidenbach, 2001): each conjunct stands at the outermost binder that determines it.
  Binders go in the order of a greedy join, fixed relations first, since those are searched by their true cells.
- A sum of conditions is a `count`, and a factor that the binders do not reach moves out of it.
"""

from collections.abc import Sequence

from oomdp_lang.importers import terms
from oomdp_lang.importers.terms import BOOL, FALSE, INT, ONE, TRUE, ZERO, Term, and_, arithmetic, fold, if_, operands

_DEEPEST_SUBSTITUTED = 3


def simplified(term: Term) -> Term:
    """The term with all its folds rewritten."""
    return terms.rewritten(term, _simplified)


def _simplified(term: Term) -> Term:
    match term.op:
        case "exists":
            return _planned("exists", term.binders, and_(*term.args), TRUE)
        case "forall":
            return _forall(term.binders, *term.args)
        case "sum":
            return _sum(term.binders, *term.args)
        case "product":
            return _product(term.binders, *term.args)
    return term


def _forall(binders: Sequence[Term], condition: Term, element: Term) -> Term:
    if element.op == "implies":
        return _forall(binders, and_(condition, element.args[0]), element.args[1])
    if element.op == "not":
        return terms.not_(_planned("exists", binders, and_(condition, element.args[0]), TRUE))
    return TRUE if element == TRUE else _planned("forall", binders, condition, element)


def _sum(binders: Sequence[Term], condition: Term, element: Term) -> Term:
    if terms.is_guarded(element):
        return _sum(binders, and_(condition, element.args[0]), element.args[1])
    if element.op == "if" and element.args[1].is_constant(0):
        return _sum(binders, and_(condition, terms.not_(element.args[0])), element.args[2])
    if _is_invariant(element, binders):
        return arithmetic("*", element, _planned("count", binders, condition, ONE))
    if element.op == "neg":
        return terms.neg(_sum(binders, condition, element.args[0]))
    if element.op == "*" and _is_invariant(element.args[0], binders):
        return arithmetic("*", element.args[0], _sum(binders, condition, element.args[1]))
    if element.op in ("+", "-") and condition.is_total and _is_counted(element, binders):
        return arithmetic(element.op, *(_sum(binders, condition, part) for part in element.args))
    return _planned("sum", binders, condition, element)


def _is_counted(element: Term, binders: Sequence[Term]) -> bool:
    """Whether its sum is a weighted sum of counts."""
    if terms.is_guarded(element):
        return _is_counted(element.args[1], binders)
    if element.op in ("+", "-", "neg"):
        return all(_is_counted(part, binders) for part in element.args)
    return _is_invariant(element, binders)


def _product(binders: Sequence[Term], condition: Term, element: Term) -> Term:
    if element.op == "if" and element.args[2].is_constant(1):
        return _product(binders, and_(condition, element.args[0]), element.args[1])
    if _is_invariant(element, binders):
        return arithmetic("**", element, _planned("count", binders, condition, ONE))
    return _planned("product", binders, condition, element)


def _is_invariant(term: Term, binders: Sequence[Term]) -> bool:
    return term.is_total and term.free.isdisjoint(binder.label for binder in binders)


def _planned(kind: str, binders: Sequence[Term], condition: Term, element: Term) -> Term:
    """The fold over the bindings that meet a condition."""
    conjuncts = operands("and", condition)
    outside = [conjunct for conjunct in conjuncts if _is_invariant(conjunct, binders)]
    inside = [conjunct for conjunct in conjuncts if not _is_invariant(conjunct, binders)]
    if condition == FALSE or not binders:
        return _where(kind, condition, element)
    if point := _one_point(binders, inside):
        rest = [binder for binder in binders if binder.label not in point]
        # What is outside goes first: it may be what makes the value an object and not `none`.
        inner = _planned(kind, rest, terms.substituted(and_(*inside), point), terms.substituted(element, point))
        return _where(kind, and_(*outside), inner)
    first = _first_binders(binders, inside)
    rest = [binder for binder in binders if binder not in first]
    ready = [conjunct for conjunct in inside if not rest or _is_invariant(conjunct, rest)]
    if rest:
        element = _planned(kind, rest, and_(*(conjunct for conjunct in inside if conjunct not in ready)), element)
    condition = and_(*sorted(ready, key=lambda conjunct: conjunct.op != "fixed"))
    if kind == "exists":
        inner = fold(kind, BOOL, first, and_(condition, element))
        late = [conjunct for conjunct in outside if any(part.binders for part in conjunct.walk())]
        return and_(*(conjunct for conjunct in outside if conjunct not in late), inner, *late)
    inner = fold(
        "sum" if kind == "count" and rest else kind, INT if kind == "count" else element.type, first, element, condition
    )
    return _where(kind, and_(*outside), inner)


def _where(kind: str, condition: Term, value: Term) -> Term:
    """The value where the condition holds, and elsewhere that of the empty fold."""
    if kind in ("exists", "forall"):
        return and_(condition, value) if kind == "exists" else terms.implies(condition, value)
    return if_(condition, value, ONE if kind == "product" else ZERO)


def _one_point(binders: Sequence[Term], conjuncts: Sequence[Term]) -> dict[str, Term]:
    """A binder that a conjunct equates with a small term, and that term."""
    for equation in (conjunct for conjunct in conjuncts if conjunct.op == "=="):
        for variable, value in (equation.args, equation.args[::-1]):
            is_small = value.depth <= _DEEPEST_SUBSTITUTED and _is_invariant(value, binders)
            if variable in binders and value.type == variable.type and is_small:
                return {variable.label: value}
    return {}


def _first_binders(binders: Sequence[Term], conjuncts: Sequence[Term]) -> Sequence[Term]:
    """Those of the conjunct that is likely to leave the fewest bindings."""

    def needs(conjunct: Term) -> list[Term]:
        return [binder for binder in binders if binder.label in conjunct.free]

    def cost(conjunct: Term) -> tuple[bool, bool, int]:
        return conjunct.op != "fixed", conjunct.op not in ("attribute", "old", "index"), len(needs(conjunct))

    movable = [conjunct for conjunct in conjuncts if conjunct.is_total]
    return needs(min(movable, key=cost)) if movable else binders
