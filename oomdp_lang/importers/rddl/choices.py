"""The RDDL expressions that pick an object or an enum value: `argmax`, `argmin`, `Discrete` and `UnnormDiscrete`."""

from collections.abc import Callable, Sequence

from oomdp_lang.importers.names import Names
from oomdp_lang.importers.parsing import Node
from oomdp_lang.importers.rddl.domain import Domain
from oomdp_lang.importers.rddl.library import SUM_TOLERANCE, Library
from oomdp_lang.importers.terms import INT, REAL, Term, Type, arithmetic, call, compare, fold, let, var


def first_extreme(kind: str, bound: Term, element: Term, domain: Domain, names: Names) -> Term:
    """The first value of the variable at which the element has its `min` or `max`."""
    names = names.apart_from(element)
    extreme, first = var(names.give("extreme"), element.type), var(names.give("first"), INT)

    def picked(value: Term) -> Term:
        rank = domain.rank(bound) if bound.type.is_class else call("index", INT, bound)
        least = fold("min", INT, [bound], rank, compare("==", value, extreme))
        if bound.type.is_class:
            found = let(first, least, fold("the", bound.type, [bound], bound, compare("==", rank, first)))
        else:
            found = Term("index", bound.type, (var(bound.type.name, bound.type), least))
        return let(extreme, fold(kind, element.type, [bound], value), found)

    return _drawn_once(bound, element, picked, names)


def weighted(bound: Term, weight: Term, checker: Library | None, names: Names) -> Term:
    """A value of the variable, drawn by its weight. With a checker, the weights must sum to 1."""
    if checker is None:
        return fold("choose", bound.type, [bound], weight)
    names = names.apart_from(weight)
    total = var(names.give("total"), REAL)

    def picked(chance: Term) -> Term:
        choice = fold("choose", bound.type, [bound], arithmetic("/", chance, total))
        return let(total, checker.near_one(fold("sum", chance.type, [bound], chance)), choice)

    return _drawn_once(bound, weight, picked, names)


def listed(node: Node, enum: Type, weights: Sequence[Term], checker: Library | None, names: Names) -> Term:
    """A member of an enum, drawn by a list of weights."""
    names, values = names.apart_from(*weights), Term("list", REAL, tuple(weights))
    bound, chances = var(names.give("v"), enum), var(names.give("chances"), REAL)
    if checker and all(weight.op == "const" for weight in weights):
        if abs((total := sum(weight.label for weight in weights)) - 1) > SUM_TOLERANCE:
            node.refuse(f"these probabilities sum to {total:.10g}, not 1")
        checker = None
    return let(chances, values, weighted(bound, Term("index", REAL, (chances, bound)), checker, names))


def _drawn_once(bound: Term, element: Term, use: Callable[[Term], Term], names: Names) -> Term:
    """A use of an element that reads it twice. One that draws is kept in an array."""
    if not any(part.op in ("draw", "choose") for part in element.walk()):
        return use(element)
    values = var(names.give("values"), element.type)
    return let(values, fold("array", element.type, [bound], element), use(Term("index", element.type, (values, bound))))
