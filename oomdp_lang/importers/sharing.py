"""Loop-invariant code motion and common subexpressions: a fold that would run many times gets a `let`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence, Set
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


class Sharing:
    """The variables of one block of statements. A fold that reads a pinned variable stays where it is."""

    def __init__(self, names: Names, pinned: Set[str] = frozenset()) -> None:
        self._names, self._pinned = names, pinned
        self._lasting: dict[Term, Term] = {}
        """Those that no assignment outdates, by their folds."""

    def shared(self, value: Term, loop: Sequence[Term] = ()) -> Shared:
        """The value of the block's next statement, which may stand in a loop."""
        looping, result = {binder.label for binder in loop}, Shared([], [], value)
        runs, variables = Counter[Term](), dict(self._lasting)
        for part, is_repeated in _movable(value, self._pinned, False):
            runs[_canonical(part, {})] += 1 + (is_repeated or bool(looping and looping.isdisjoint(part.free)))

        def named(term: Term) -> Term:
            key = _canonical(term, {}) if term.op in _PREFIXES else None
            if key is None or runs[key] < (1 if key in variables else 2):
                return replace(term, args=tuple(map(named, term.args))) if term.args else term
            if key not in variables:
                read = [part.label for part in term.walk() if part.op in ("attribute", "fixed")]
                wanted = Names(looping, self._names.apart_from(value)).give("_".join([_PREFIXES[term.op], *read[-1:]]))
                variables[key] = var(self._names.give(wanted), term.type)
                is_invariant = looping.isdisjoint(term.free)
                (result.before_loop if is_invariant else result.in_loop).append((variables[key], term))
                if is_invariant and not _reads_current_state(term):
                    self._lasting[key] = variables[key]
            return variables[key]

        result.value = named(value)
        return result


def _movable(term: Term, pinned: Set[str], is_repeated: bool) -> Iterator[tuple[Term, bool]]:
    """The folds that no binder around them reaches, and whether each stands inside another fold."""
    if term.op in _PREFIXES and term.is_total and term.free.isdisjoint(pinned):
        yield term, is_repeated
    inner = pinned | {binder.label for binder in term.binders}
    for arg in term.args:
        yield from _movable(arg, inner, is_repeated or (bool(term.binders) and term.op != "let"))


def _canonical(term: Term, levels: Mapping[str, Term]) -> Term:
    """The term with its bound variables numbered by depth, as de Bruijn's levels are."""
    if term.op == "var":
        return levels.get(term.label, term)
    start = 1 + max((int(level.label) for level in levels.values()), default=0)
    own = {binder.label: var(str(level), binder.type) for level, binder in enumerate(term.binders, start)}
    args = tuple(_canonical(arg, {**levels, **own}) for arg in term.args)
    return replace(term, args=args, binders=tuple(own.values()))


def _reads_current_state(term: Term) -> bool:
    return term.op == "attribute" or (term.op != "old" and any(map(_reads_current_state, term.args)))
