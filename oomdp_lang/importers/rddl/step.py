"""Writes the CPFs and the reward as statements.

RDDL updates all state fluents at once. Here they are assigned one after another, in an order in which each primed
fluent is assigned before it is read, and a fluent that is already assigned is read through `old`.
"""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from functools import reduce
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush

from oomdp_lang.importers import terms
from oomdp_lang.importers.folds import simplified
from oomdp_lang.importers.layout import laid_out
from oomdp_lang.importers.parsing import Node
from oomdp_lang.importers.printing import assignment, binders, hanging
from oomdp_lang.importers.rddl.actions import Reader, cell
from oomdp_lang.importers.rddl.domain import ACTION, INTERMEDIATE, STATE, Domain, Fluent, by_name
from oomdp_lang.importers.rddl.expressions import Read, Scope, reads
from oomdp_lang.importers.sharing import Sharing
from oomdp_lang.importers.terms import REAL, Term, fold, var
from oomdp_lang.importers.writing import comments, origin


@dataclass(frozen=True, eq=False)
class _Rule:
    fluent: Fluent | None
    """None for the reward."""
    bound: Sequence[Term]
    value: Term
    node: Node


def stored(domain: Domain, fluent: Fluent, args: Sequence[Term]) -> Term:
    """The constant or the attribute's cell that holds a non-fluent or a state fluent."""
    if fluent.is_constant:
        return domain.constants[fluent.name]
    indexes, position = list(args), fluent.owner_position
    return domain.attributes[fluent.name].read(domain.world if position is None else indexes.pop(position), *indexes)


class Step:
    """The statements of one step. The scope's names gain those of the intermediate fluents."""

    def __init__(self, scope: Scope, read_action: Reader, pinned: Set[str]) -> None:
        self._scope, self._domain, self._read_action = scope, scope.domain, read_action
        self._sharing = Sharing(scope.names, pinned)
        self._intermediates = scope.names.give_all(fluent.name for fluent in self._domain.of_kind(INTERMEDIATE))
        self._assigned: set[Fluent] = set()
        self._lists: set[Fluent] = set()

    def lines(self) -> Iterator[str]:
        """The statements, each under its comments."""
        for position, rule in enumerate(_in_order(self._rules())):
            yield from [""] if position else []
            yield from comments(rule.fluent.node) if rule.fluent and rule.fluent.kind == INTERMEDIATE else ()
            yield from comments(rule.node)
            yield origin(rule.node.span)
            yield from self._statements(rule)

    def _rules(self) -> list[_Rule]:
        domain, scope, rules = self._domain, self._scope, {}
        for name, node in by_name(cpf for section in domain.node.all("cpfs") for cpf in section.parts).items():
            head, variables, body = node.parts
            fluent = domain.fluent(head, name.removesuffix("'"), len(variables.parts))
            if fluent.kind not in (STATE, INTERMEDIATE):
                head.refuse(f"`{fluent.name}` is declared as {fluent.kind}, which has no CPF")
            if name != (wanted := _head(fluent)):
                head.refuse(f"the CPF of this {fluent.kind} is written `{wanted}`")
            bound, inner = scope.binding(variables.parts, fluent.parameters)
            rules[fluent] = _Rule(fluent, bound, inner.typed(body, fluent.type), node)
        for fluent in (*domain.of_kind(STATE), *domain.of_kind(INTERMEDIATE)):
            if fluent not in rules:
                fluent.node.parts[0].refuse(f"`cpfs` does not define `{_head(fluent)}`")
        reward = domain.node.one("reward") or domain.node.parts[0].refuse("this domain has no `reward`")
        paid = _Rule(None, (), scope.typed(reward.parts[0], REAL), reward)
        # What needs no `old` if it comes early comes as early as it can.
        return sorted(
            [*rules.values(), paid], key=lambda rule: 1 if not rule.fluent else 2 * (rule.fluent.kind == STATE)
        )

    def _statements(self, rule: _Rule) -> Iterator[str]:
        fluent, value = rule.fluent, self._sharing.shared(simplified(self._lowered(rule.value, rule)), rule.bound)
        yield from (laid_out(hanging(f"let {name.label} =", term), 2) for name, term in value.before_loop)
        if fluent is None:
            yield from (laid_out(hanging("reward", part), 2) for part in _summands(value.value))
        elif fluent.kind == INTERMEDIATE:
            term = value.value
            for name, shared_value in reversed(value.in_loop):
                term = terms.let(name, shared_value, term)
            if _are_lists(rule):
                self._lists.add(fluent)
            for axes in reversed([[one] for one in rule.bound] if fluent in self._lists else [rule.bound]):
                term = fold("array", fluent.type, axes, term) if axes else term
            yield laid_out(hanging(f"let {self._intermediates[fluent.name]} =", term), 2)
        else:
            self._assigned.add(fluent)
            lines = [laid_out(hanging(f"let {name.label} =", term), 4) for name, term in value.in_loop]
            lines += assignment(stored(self._domain, fluent, rule.bound), value.value, 4)
            yield from [f"for {binders(rule.bound)} {{", *lines, "}"] if rule.bound else lines

    def _lowered(self, term: Term, rule: _Rule) -> Term:
        if not term.args and term.op != "fluent":
            return term
        args = [self._lowered(arg, rule) for arg in term.args]
        if term.op != "fluent":
            return terms.with_args(term, args)
        fluent, is_next = term.label
        if fluent.kind == ACTION:
            return self._read_action(fluent, args)
        if fluent.kind == INTERMEDIATE:
            array = var(self._intermediates[fluent.name], fluent.type)
            return reduce(cell, ([arg] for arg in args), array) if fluent in self._lists else cell(array, args)
        is_other_cell = fluent is rule.fluent and args != list(rule.bound)
        if is_next or not (fluent in self._assigned or is_other_cell):
            return stored(self._domain, fluent, args)
        # `old` reaches the arguments too, so those that read the next state are evaluated outside it.
        names, outside = self._scope.names.apart_from(rule.value, fold("array", REAL, rule.bound, rule.value)), []
        for position in (n for n, arg in enumerate(term.args) if any(read.is_next for read in reads(arg))):
            outside.append((var(names.give("argument"), args[position].type), args[position]))
            args[position] = outside[-1][0]
        result = Term("old", fluent.type, (stored(self._domain, fluent, args),))
        for name, value in outside:
            result = terms.let(name, value, result)
        return result


def _head(fluent: Fluent) -> str:
    return fluent.name + "'" * (fluent.kind == STATE)


def _are_lists(rule: _Rule) -> bool:
    """Whether its values must be lists in lists. Over enums alone, constant ones would make one flat list."""
    varies = any(read.fluent.kind in (STATE, ACTION) for read in reads(rule.value))
    return not varies and not any(binder.type.is_class for binder in rule.bound)


def _in_order(rules: Sequence[_Rule]) -> Iterator[_Rule]:
    """Each rule after those whose values it reads, and otherwise in the order given."""
    places = {Read(rule.fluent, rule.fluent.kind == STATE): n for n, rule in enumerate(rules) if rule.fluent}
    needs = {n: [places[read] for read in reads(rule.value) if read in places] for n, rule in enumerate(rules)}
    sorter, ready = TopologicalSorter(needs), list[int]()
    try:
        sorter.prepare()
    except CycleError as error:
        circle = [rules[place].node.parts[0] for place in reversed(error.args[1])]
        circle[0].refuse(f"this CPF depends on itself: {' reads '.join(f'`{head.text}`' for head in circle)}")
    while sorter.is_active():
        for place in sorter.get_ready():
            heappush(ready, place)
        yield rules[place := heappop(ready)]
        sorter.done(place)


def _summands(term: Term) -> list[Term]:
    """The parts of a reward that is too long for a line, each to be a statement."""
    if term.op not in ("+", "-") or "\n" not in laid_out(hanging("reward", term), 2):
        return [term]
    left, right = term.args
    return [*_summands(left), *(_summands(right) if term.op == "+" else [terms.neg(right)])]
