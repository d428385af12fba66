"""Puts the imported file together: constants, classes, actions, conditions and tasks."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from oomdp_lang.errors import OomdpError
from oomdp_lang.importers import terms
from oomdp_lang.importers.folds import simplified
from oomdp_lang.importers.layout import Group, laid_out
from oomdp_lang.importers.names import Names
from oomdp_lang.importers.parsing import Node, parse
from oomdp_lang.importers.printing import conjunct, literal, printed, signature, text
from oomdp_lang.importers.rddl.actions import Head, Reader, action_form
from oomdp_lang.importers.rddl.bounds import find_bounds, split
from oomdp_lang.importers.rddl.domain import ACTION, FIXED, STATE, Domain
from oomdp_lang.importers.rddl.expressions import Scope, reads
from oomdp_lang.importers.rddl.instances import as_task, read_instances
from oomdp_lang.importers.rddl.library import Library
from oomdp_lang.importers.rddl.step import Step, stored
from oomdp_lang.importers.terms import BOOL, FALSE, TRUE, Term
from oomdp_lang.importers.writing import (
    Attribute,
    Imported,
    class_block,
    comments,
    enum_block,
    imported,
    origin,
    task_names,
)
from oomdp_lang.syntax.source import Source

Condition = tuple[Term, Node | None]
"""A condition, and where the domain has it."""


def translate(sources: Sequence[Source], only_domain: Sequence[Source]) -> Imported:
    """The model of some files, which hold one domain and its instances. Those of `only_domain` are left out."""
    return Translation(sources, only_domain).result


class Translation:
    """An imported model, with the names that its fluents and objects got."""

    def __init__(self, sources: Sequence[Source], only_domain: Sequence[Source] = ()) -> None:
        blocks = [block for source in sources for block in parse(source, "rddl").parts]
        blocks = [block for block in blocks if block.kind != "instance" or block.span.source not in only_domain]
        self.domain = domain = Domain(_domain_block(blocks, sources[0]))
        self.instances = instances = read_instances(domain, blocks)
        if not instances:
            domain.node.parts[0].refuse("this domain has no instance; give a file with an `instance` block too")
        self._scope = scope = Scope(domain, Library(domain.globals), domain.globals.inner())
        self.form = form = action_form(domain, instances, scope.names)
        self._notes = ["The objective is `finite`: the total reward over each instance's horizon, with its discount."]
        self._checks: list[str] = []
        self._flags: list[Attribute] = []
        step = list(Step(scope, form.read, form.pinned).lines())
        preconditions, invariants, of_data = self._constraints()
        bounds = find_bounds([term for term, _ in preconditions], domain, instances)
        preconditions = [(_without(term, bounds.stated), node) for term, node in preconditions]
        actions = [self._action(head, preconditions, step) for head in form.heads(bounds.ranges)]
        effect = ["\n".join([f"{head} {{", *step, "}"]) for head in filter(None, [form.step_head()])]
        ends = [*self._data_check(of_data), *self._ends(invariants)]
        names = Names.of_members()
        policy = f"policy {names.give('noop')} {{ {form.noop().strip()} }}"
        varying = form.constants | bounds.constants
        blocks_of_text = [
            "\n".join([*comments(domain.node, heads_file=True), f"domain {Names.of_members().give(domain.name)}"]),
            "\n".join([*self._constants(), *(f"const {name} = {values[0]}" for name, values in varying.items())]),
            *self._types(),
            *form.declarations(),
            "\n".join(scope.library.definitions),
            *([*actions] if any("\n" in action for action in actions) else ["\n".join(actions)]),
            *effect,
            *ends,
            *self._features(),
            f"objective finite\n\n# Leaves every action fluent at its default, wherever that is legal.\n{policy}",
        ]
        self.objects = domain.globals.give_all(name for instance in instances for name in instance.objects)
        tasks = []
        titles = [instance.node.parts[0] for instance in instances]
        for place, (instance, name) in enumerate(zip(instances, task_names(titles, names), strict=True)):
            tasks.append(task := as_task(instance, name, domain, self.objects, self._has_world()))
            task.settings += [f"const {key} = {own[place]}" for key, own in varying.items() if own[place] != own[0]]
            task.checks = self._checks
        self.result = imported(domain.node.span.source, blocks_of_text, tasks, self._notes)

    def _conditions(self, section: str, where: str, *allowed: str) -> list[Condition]:
        scope = replace(self._scope, where=where, allowed=(FIXED, STATE, *allowed))
        return [(scope.typed(node, BOOL), node) for node in self.domain.conditions(section)]

    def _constraints(self) -> tuple[list[Condition], list[Condition], list[Condition]]:
        """Those on actions, those on states, and those on non-fluents alone."""
        preconditions = self._conditions("PRECONDITIONS", "a precondition", ACTION)
        invariants = self._conditions("INVARIANTS", "an invariant")
        for condition in (older := self._conditions("CONSTRAINTS", "a constraint", ACTION)):
            (preconditions if ACTION in _kinds(condition[0]) else invariants).append(condition)
        if older:
            self._notes.append("`state-action-constraints` are enforced, as RDDL says; pyRDDLGym ignores them.")
        of_data = [condition for condition in (*preconditions, *invariants) if _kinds(condition[0]) <= {FIXED}]
        on_actions, on_states = ([c for c in some if c not in of_data] for some in (preconditions, invariants))
        return on_actions, on_states, of_data

    def _lowered(self, conditions: Iterable[Condition], read_action: Reader | None = None) -> list[Condition]:
        def lowered(term: Term) -> Term:
            if term.op != "fluent":
                return term
            if read_action and term.label.fluent.kind == ACTION:
                return read_action(term.label.fluent, term.args)
            return stored(self.domain, term.label.fluent, term.args)

        return [(simplified(terms.rewritten(term, lowered)), node) for term, node in conditions]

    def _action(self, head: Head, preconditions: Sequence[Condition], step: Sequence[str]) -> str:
        conditions = self._lowered([*((term, None) for term in head.requires), *preconditions], head.read)
        # Only now is it known which variables of the preconditions remain, for the parameters to avoid.
        names = self._scope.names.apart_from(*(term for term, _ in conditions))
        unnamed = (parameter for parameter in head.parameters if parameter.label.startswith("?"))
        named = {parameter.label: terms.var(names.give(parameter.label[1:]), parameter.type) for parameter in unnamed}
        parameters = [named.get(own.label, own).label + rest for own, rest in head.parameters.items()]
        requires = _joined("requires", "and", ((terms.substituted(term, named), node) for term, node in conditions))
        start = "\n".join([signature(f"action {head.name}", parameters), *requires]) + ("\n" if requires else " ")
        if head.body is None:
            return "\n".join([f"{start}{{", *step, "}"])
        return f"{start}{{ {text(terms.substituted(head.body, named))} }}"

    def _data_check(self, conditions: Sequence[Condition]) -> Iterator[str]:
        if conditions:
            self._checks.append(call := f"{self.domain.globals.give('check_instance')}()")
            lines = [line for condition in self._lowered(conditions) for line in _joined("require", "and", [condition])]
            yield "\n".join([f"effect {call} {{", *lines, "}"])

    def _ends(self, invariants: Sequence[Condition]) -> Iterator[str]:
        ends = self._lowered(self._conditions("TERMINATION", "a termination"))
        if invariants:
            # A start may break an invariant and still go on, so `terminal` cannot test the invariants itself.
            self._flags.append(self.domain.new_attribute("broke_invariant", self.domain.world.type, BOOL, False, False))
            ends.insert(0, (flag := self._flags[0].read(self.domain.world), None))
            call = f"{self.domain.globals.give('invariants_hold')}()"
            yield "\n".join([f"prop {call} =", *(_joined("", "and", self._lowered(invariants)) or ["true"])])
            yield f"after {{ {text(flag)} = not {call} }}"
            self._notes.append("A step that breaks a state invariant ends the episode, as in pyRDDLGym.")
        yield "\n".join(_joined("terminal", "or", ends))

    def _features(self) -> Iterator[str]:
        """Any real attribute would make the learners use tiles, even one that never changes."""
        reals = [attribute for attribute in self.domain.attributes.values() if attribute.type == terms.REAL]
        if reals and all(attribute.is_fixed for attribute in reals):
            yield "# No state fluent is real, so the learners need no tiles.\nfeatures { table }"

    def _constants(self) -> Iterator[str]:
        for name, constant in self.domain.constants.items():
            fluent = self.domain.fluents[name]
            assert fluent.default is not None
            yield from (*comments(fluent.node), f"const {constant.label} = {literal(fluent.default)}")

    def _has_world(self) -> bool:
        owners = (attribute.owner for attribute in (*self.domain.attributes.values(), *self._flags))
        return self.domain.world.type in owners

    def _types(self) -> Iterator[str]:
        domain = self.domain
        yield "\n".join(enum_block(type_.name, type_.members) for type_ in domain.types.values() if type_.members)
        classes = [type_ for type_ in domain.types.values() if type_.is_class]
        lines: dict[terms.Type, list[str]] = {type_: [] for type_ in [domain.world.type] * self._has_world() + classes}
        for name, attribute in domain.attributes.items():
            lines[attribute.owner] += [*comments(domain.fluents[name].node), attribute.declaration]
        for attribute in (*domain.ranks.values(), *self._flags):
            lines[attribute.owner].append(attribute.declaration)
        yield from (class_block(type_.name, own) for type_, own in lines.items())


def _domain_block(blocks: Sequence[Node], first: Source) -> Node:
    for block in (block for block in blocks if block.kind == "policy"):
        block.parts[0].refuse("`policy` blocks are not supported; write the policy in the imported file")
    domains = [block for block in blocks if block.kind == "domain"]
    if not domains:
        raise OomdpError(f"`{first.name}` has no `domain` block; give the file of the domain too")
    if domains[1:]:
        domains[1].parts[0].refuse(f"there is already a domain at {domains[0].span}")
    return domains[0]


def _kinds(term: Term) -> set[str]:
    return {read.fluent.kind for read in reads(term)}


def _without(condition: Term, needless: set[Term]) -> Term:
    parts = list(split(condition))
    return condition if needless.isdisjoint(parts) else terms.and_(*(part for part in parts if part not in needless))


def _joined(keyword: str, op: str, conditions: Iterable[Condition]) -> list[str]:
    """The lines of the `and` or the `or` of conditions, each under its comments. There are none if it says nothing."""
    kept = [(term, node) for term, node in conditions if term != (TRUE if op == "and" else FALSE)]
    lines: list[str] = []
    for position, (term, node) in enumerate(kept):
        lines += [*comments(node), origin(node.span)] if node else []
        parts = [conjunct(part) for part in terms.operands(op, term)] if kept[1:] else [printed(term)]
        for word, part in zip([op if position else keyword] + [op] * len(parts), parts, strict=False):
            lines.append(laid_out(Group(f"{word} ", part), 2))
    return lines
