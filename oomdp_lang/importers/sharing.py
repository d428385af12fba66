"""Loop-invariant code motion and common subexpressions: a fold that would run many times gets a `let`."""

from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace

from oomdp_lang.importers.names import Names
from oomdp_lang.importers.terms import Term, var

_PREFIXES = {"exists": "any", "forall": "all", "count": "number", "sum": "total", "product": "product"}


@dataclass
class Shared:
    """A value, and the variables that it needs with their own values, in order."""

    before_loop: list[tuple[Term, Term]]
    in_loop: list[tuple[Term, Term]]
    value: Term


def shared(value: Term, loop: Sequence[Term], names: Names, pinned: Set[str] = frozenset()) -> Shared:
    """The value that a loop computes in each pass. A fold that reads a pinned variable stays where it is."""
    looping, result = {binder.label for binder in loop}, Shared([], [], value)
    runs = Counter[Term]()
    for part, is_repeated in _movable(value, pinned, False):
        runs[part] += 1 + (is_repeated or bool(looping and looping.isdisjoint(part.free)))
    variables: dict[Term, Term] = {}

    def named(term: Term) -> Term:
        if term.op not in _PREFIXES or runs[term] < 2:
            return replace(term, args=tuple(map(named, term.args))) if term.args else term
        if term not in variables:
            read = [part.label for part in term.walk() if part.op in ("attribute", "fixed")]
            wanted = "_".join([_PREFIXES[term.op], *read[-1:]])
            variables[term] = var(names.give(Names(looping, names.apart_from(value)).give(wanted)), term.type)
            (result.before_loop if looping.isdisjoint(term.free) else result.in_loop).append((variables[term], term))
        return variables[term]

    result.value = named(value)
    return result


def _movable(term: Term, pinned: Set[str], is_repeated: bool) -> Iterator[tuple[Term, bool]]:
    """The folds that no binder around them reaches, and whether each stands inside another fold."""
    if term.op in _PREFIXES and term.is_total and term.free.isdisjoint(pinned):
        yield term, is_repeated
    inner = pinned | {binder.label for binder in term.binders}
    for arg in term.args:
        yield from _movable(arg, inner, is_repeated or (bool(term.binders) and term.op != "let"))
