"""The attributes that hold predicates and functions, and the terms that read them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import prod

from oomdp_lang.importers import terms
from oomdp_lang.importers.folds import simplified
from oomdp_lang.importers.ppddl.domain import Domain, Symbol
from oomdp_lang.importers.ppddl.effects import NUMERIC_FLUENTS
from oomdp_lang.importers.ppddl.lists import plain
from oomdp_lang.importers.ppddl.problems import Problem
from oomdp_lang.importers.terms import BOOL, INT, REAL, TRUE, Term, Type
from oomdp_lang.importers.writing import Attribute, Task, Value, class_block, comment, comments

_LARGEST_INT = 2**20
"""Functions with larger values are reals, so that their products do not overflow."""
_ROLES = {
    "goal": "The goal of the task.",
    "has": "Whether the task gives a value.",
    "adding": "Adds that wait for the deletes of their action. False between steps.",
}


class Storage:
    """An attribute belongs to the first parameter, and the others index it. Without any it belongs to `world`."""

    def __init__(self, domain: Domain, problems: Sequence[Problem]) -> None:
        self._domain = domain
        self._attributes: dict[tuple[Symbol, str], Attribute] = {}
        for symbol in domain.predicates.values():
            if not symbol.rules:
                self._declare(symbol, "", BOOL, False)
        for symbol in domain.functions.values():
            if symbol.read_at and symbol.changed_at:
                changes = f"changes on line {symbol.changed_at.span.line}"
                symbol.read_at.refuse(f"{symbol.read_at.span.quoted} {changes} and is read here: {NUMERIC_FLUENTS}")
            if symbol.read_at:
                self._declare_function(symbol, problems)

    def flag(self, symbol: Symbol, role: str) -> Attribute:
        """A bool for each cell of a predicate or function. The role starts its name."""
        return self._attributes.get((symbol, role)) or self._declare(symbol, role, BOOL, False)

    def cell(self, attribute: Attribute, arguments: Sequence[Term]) -> Term:
        """The term for one cell."""
        return attribute.read(*(arguments or [self._domain.world]))

    def lowered(self, term: Term) -> Term:
        """A term of `formulas`, as the text has it."""
        return simplified(terms.rewritten(term, self._lowered))

    def start(self, problem: Problem, task: Task) -> None:
        """Gives a task the facts and values of its problem."""
        for symbol, arguments in problem.facts:
            self.set(task, self.flag(symbol, ""), arguments, True)
        for (symbol, arguments), value in problem.values.items():
            if attribute := self._attributes.get((symbol, "")):
                self.set(task, attribute, arguments, int(value) if attribute.type == INT else float(value))
            if attribute := self._attributes.get((symbol, "has")):
                self.set(task, attribute, arguments, True)

    def set(self, task: Task, attribute: Attribute, arguments: Sequence[Term], value: Value) -> None:
        """Sets a cell in `init`, which also reaches the objects that all tasks share."""
        if value != attribute.default:
            place = tuple(argument.label for argument in arguments or [self._domain.world])
            task.cells.setdefault(attribute, {})[place] = value

    @property
    def has_world(self) -> bool:
        """Whether anything belongs to `world`."""
        return any(not symbol.sorts for symbol, _ in self._attributes)

    def classes(self) -> Iterator[str]:
        """The text of each class."""
        types, world = self._domain.types, self._domain.world.type
        heads = {types.classes[own]: head for own, head in types.heads().items()}
        heads = {world: world.name} | heads if self.has_world else heads
        lines: dict[Type, list[str]] = {type_: [] for type_ in heads}
        for group in ("", *_ROLES):
            headed = set[Type]()
            for (symbol, role), attribute in self._attributes.items():
                if role.removesuffix("_not") == group:
                    heading = [] if attribute.owner in headed else [comment(_ROLES.get(group, ""))]
                    lines[attribute.owner] += [
                        *(heading if group else comments(symbol.node, ";")),
                        attribute.declaration,
                    ]
                    headed.add(attribute.owner)
        return (class_block(heads[type_], own) for type_, own in lines.items())

    def _declare(self, symbol: Symbol, role: str, type_: Type, default: Value) -> Attribute:
        domain = self._domain
        owner, *axes = [domain.types.type_of(cover) for cover in symbol.covers] or [domain.world.type]
        name = domain.attributes.give(f"{role}_{symbol.spelling}") if role else symbol.name
        is_fixed = role != "adding" and bool(role or not symbol.changed_at)
        self._attributes[symbol, role] = attribute = Attribute(name, owner, tuple(axes), type_, default, is_fixed)
        return attribute

    def _declare_function(self, symbol: Symbol, problems: Sequence[Problem]) -> None:
        given = [[plain(value) for (own, _), value in problem.values.items() if own is symbol] for problem in problems]
        is_whole = all(isinstance(value, int) and abs(value) <= _LARGEST_INT for values in given for value in values)
        self._declare(symbol, "", INT if is_whole else REAL, 0)
        for problem, values in zip(problems, given, strict=True):
            counts = Counter(argument.cover for argument in problem.objects.values())
            if len(values) < prod(sum(counts[e] for e in self._domain.types.extent(cover)) for cover in symbol.covers):
                self.flag(symbol, "has")

    def _lowered(self, term: Term) -> Term:
        if term.op == "defined":
            has = self._attributes.get((term.label, "has"))
            return self.cell(has, term.args) if has else TRUE
        if term.op not in ("atom", "value"):
            return term
        if term.label.rules:
            return terms.call(term.label.name, BOOL, *term.args)
        return self.cell(self._attributes[term.label, ""], term.args)
