"""The two forms that action fluents take: an action for each, or one action with an array argument for each."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from oomdp_lang.importers import terms
from oomdp_lang.importers.layout import SPACE, Group, bracketed, laid_out, separated
from oomdp_lang.importers.names import Names
from oomdp_lang.importers.printing import printed, signature
from oomdp_lang.importers.rddl.domain import ACTION, Domain, Fluent
from oomdp_lang.importers.rddl.instances import Instance
from oomdp_lang.importers.terms import BOOL, INT, Term, Type, and_, compare, const, fold, var
from oomdp_lang.importers.writing import enum_block

Reader = Callable[[Fluent, Sequence[Term]], Term]
"""Gives the value of an action fluent for some arguments."""


@dataclass
class Head:
    """An action, but for the preconditions that all actions share."""

    name: str
    parameters: dict[Term, str]
    """Each with what follows its name. One whose name starts with `?` is to be named after the rest of that."""
    read: Reader
    requires: list[Term] = field(default_factory=list)
    body: Term | None = None
    """None where the step is written out in the action."""


def action_form(domain: Domain, instances: Sequence[Instance], names: Names) -> "OneAtATime | Concurrent":
    """The form that suits all the instances. The names are those of the step's variables."""
    fluents, limits = domain.of_kind(ACTION), {instance.concurrency for instance in instances}
    if len(fluents) == 1 and not fluents[0].parameters:
        is_single = fluents[0].type == BOOL and 0 not in limits
    else:
        is_single = not fluents or limits == {1}
    return OneAtATime(domain, names) if is_single else Concurrent(domain, instances, names)


class OneAtATime:
    """Each fluent is an action. All run one effect, whose parameters tell what was chosen."""

    def __init__(self, domain: Domain, names: Names) -> None:
        self.fluents = domain.of_kind(ACTION)
        self.constants: dict[str, list[float]] = {}
        actions = Names.of_members()
        self.action_names = actions.give_all(fluent.name for fluent in self.fluents)
        self._noop, self._effect, enum = (
            actions.give("noop"),
            domain.globals.give("step"),
            domain.globals.give("Action"),
        )
        members = [domain.globals.give(name, "do") for name in (self._noop, *self.action_names.values())]
        self._chosen = var(names.give("chosen"), Type(enum, tuple(members)))
        self._members = dict(zip([None, *self.fluents], members, strict=True))
        self._slots: dict[tuple[Type, int], Term] = {}
        for key in (key for fluent in self.fluents for key in _slot_keys(fluent)):
            if key not in self._slots:
                self._slots[key] = var(names.give(f"chosen_{key[0].name}{key[1] + 1 if key[1] else ''}"), key[0])
        self.pinned = frozenset(slot.label for slot in self._slots.values())
        """The variables that may be `none`, so that what reads them must stay behind its guard."""

    def read(self, fluent: Fluent, args: Sequence[Term]) -> Term:
        """An action fluent in the step."""
        is_chosen = compare("==", self._chosen, const(self._members[fluent], self._chosen.type))
        return self._value(fluent, args, is_chosen, [self._slots[key] for key in _slot_keys(fluent)])

    def declarations(self) -> list[str]:
        """What the actions need."""
        return [enum_block(self._chosen.type.name, self._members.values())]

    def heads(self, ranges: Mapping[Fluent, str]) -> list[Head]:
        """Doing nothing, and then each fluent."""
        return [self._head(fluent, ranges) for fluent in self._members]

    def step_head(self) -> str | None:
        """The first line of the effect."""
        slots = [f"{slot.label}: {slot.type.name}{'?' * slot.type.is_class}" for slot in self._slots.values()]
        return signature(f"effect {self._effect}", [f"{self._chosen.label}: {self._chosen.type.name}", *slots])

    def noop(self) -> str:
        """The rule of a policy that does nothing."""
        return self._noop

    def _head(self, fluent: Fluent | None, ranges: Mapping[Fluent, str]) -> Head:
        given = _variables(fluent, Names()) if fluent else []
        given += [var("value", fluent.type)] if fluent and fluent.type != BOOL else []
        given = [var(f"?{parameter.label}", parameter.type) for parameter in given]
        parameters = {parameter: f": {parameter.type.name}" for parameter in given}
        requires = []
        if fluent and fluent.type != BOOL:
            parameters[given[-1]] += ranges.get(fluent, "")
            requires.append(compare("!=", given[-1], _default(fluent)))
        filled = dict(zip(_slot_keys(fluent) if fluent else [], given, strict=True))
        passed = [filled.get(key) or const(_unused(key[0]), key[0]) for key in self._slots]

        def read(other: Fluent, args: Sequence[Term]) -> Term:
            if other is fluent:
                return self._value(other, args, terms.TRUE, given)
            return _default(other)

        name = self.action_names[fluent.name] if fluent else self._noop
        body = terms.call(self._effect, BOOL, const(self._members[fluent], self._chosen.type), *passed)
        return Head(name, parameters, read, requires, body)

    def _value(self, fluent: Fluent, args: Sequence[Term], is_chosen: Term, slots: Sequence[Term]) -> Term:
        is_set = and_(is_chosen, *(compare("==", arg, slot) for arg, slot in zip(args, slots, strict=False)))
        if fluent.type == BOOL:
            return terms.not_(is_set) if fluent.default else is_set
        return terms.if_(is_set, slots[-1], _default(fluent))


class Concurrent:
    """One action takes every fluent as an argument."""

    def __init__(self, domain: Domain, instances: Sequence[Instance], names: Names) -> None:
        self._names, self.fluents = names, domain.of_kind(ACTION)
        self.pinned = frozenset[str]()
        self.name = Names.of_members().give("act" if self.fluents[1:] else self.fluents[0].name)
        self.constants: dict[str, list[float]] = {}
        cells = [sum(map(instance.cell_count, self.fluents)) for instance in instances]
        limits = [count if i.concurrency is None else i.concurrency for i, count in zip(instances, cells, strict=True)]
        can_grow = any(fluent.owner_position is not None for fluent in self.fluents)
        if any(i.concurrency is not None and (can_grow or i.concurrency < cells[0]) for i in instances):
            self.constants[domain.globals.give("max_nondef_actions")] = list(limits)
        self.arguments = names.give_all(fluent.name for fluent in self.fluents)

    def read(self, fluent: Fluent, args: Sequence[Term]) -> Term:
        """An action fluent in the step."""
        return cell(var(self.arguments[fluent.name], fluent.type), args)

    def declarations(self) -> list[str]:
        """What the action needs."""
        return []

    def heads(self, ranges: Mapping[Fluent, str]) -> list[Head]:
        """The one action."""
        parameters, changes = {}, []
        for fluent in self.fluents:
            axes = f"[{', '.join(type_.name for type_ in fluent.parameters)}]" if fluent.parameters else ""
            parameters[self.read(fluent, ())] = f"{axes}: {fluent.type.name}{ranges.get(fluent, '')}"
            bound = _variables(fluent, self._names.inner())
            if self.constants:
                changed = terms.as_number(compare("!=", self.read(fluent, bound), _default(fluent)))
                changes.append(fold("sum", INT, bound, changed) if bound else changed)
        requires = [compare("<=", terms.total(changes), var(limit, INT)) for limit in self.constants]
        return [Head(self.name, parameters, self.read, requires)]

    def step_head(self) -> str | None:
        """None, since the step stands in the action."""
        return None

    def noop(self) -> str:
        """The rule of a policy that leaves every fluent at its default."""
        arguments = []
        for fluent in self.fluents:
            bound = _variables(fluent, self._names.inner())
            default = _default(fluent)
            arguments.append(printed(fold("array", fluent.type, bound, default) if bound else default))
        if all(fluent.parameters and fluent.default == 0 for fluent in self.fluents):
            return self.name
        return laid_out(bracketed(f"{self.name}(", Group(*separated(arguments, ",", SPACE)), ")"), 2)


def cell(array: Term, indexes: Sequence[Term]) -> Term:
    """A cell of an array variable, or the variable itself if it has no indexes."""
    return Term("index", array.type, (array, *indexes)) if indexes else array


def _default(fluent: Fluent) -> Term:
    assert fluent.default is not None
    return const(fluent.default, fluent.type)


def _variables(fluent: Fluent, names: Names) -> list[Term]:
    return [var(names.letter(type_.name), type_) for type_ in fluent.parameters]


def _slot_keys(fluent: Fluent) -> list[tuple[Type, int]]:
    """For each parameter, and for a value that is no bool, its type and how many of that type come before it."""
    types = [*fluent.parameters, *([] if fluent.type == BOOL else [fluent.type])]
    return [(type_, Counter(types[:position])[type_]) for position, type_ in enumerate(types)]


def _unused(type_: Type) -> str | int:
    return "none" if type_.is_class else type_.members[0] if type_.members else 0
