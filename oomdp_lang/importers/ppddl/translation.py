"""Puts the imported file together: classes, props, actions, the goal, the objective and the tasks."""

from collections.abc import Iterator, Sequence

from oomdp_lang.errors import OomdpError
from oomdp_lang.importers import terms
from oomdp_lang.importers.layout import Group, filled, laid_out
from oomdp_lang.importers.names import Names
from oomdp_lang.importers.parsing import Node, parse
from oomdp_lang.importers.ppddl.derived import definitions
from oomdp_lang.importers.ppddl.domain import REWARD, Domain, Symbol
from oomdp_lang.importers.ppddl.effects import Action, Random, read_action, walk
from oomdp_lang.importers.ppddl.goals import goal_data, lifted_goal
from oomdp_lang.importers.ppddl.lists import expected, head, name, operands, word
from oomdp_lang.importers.ppddl.metrics import read_metric
from oomdp_lang.importers.ppddl.problems import Problem
from oomdp_lang.importers.ppddl.statements import Statements, braced
from oomdp_lang.importers.ppddl.storage import Storage
from oomdp_lang.importers.ppddl.undeclared import add_constants
from oomdp_lang.importers.printing import conjunct, hanging, printed, signature, text
from oomdp_lang.importers.terms import BOOL, REAL, TRUE, Term
from oomdp_lang.importers.writing import Imported, Task, comments, imported, origin, task_names
from oomdp_lang.syntax.source import Source


def translate(sources: Sequence[Source], only_domain: Sequence[Source]) -> Imported:
    """The model of some files, which together hold one domain and its problems. Those of `only_domain` are left out."""
    return Translation(sources, only_domain).result


class Translation:
    """An imported model, with the names that its predicates and objects got."""

    def __init__(self, sources: Sequence[Source], only_domain: Sequence[Source] = ()) -> None:
        define, problem_nodes = _defines(sources)
        problem_nodes = [node for node in problem_nodes if node.span.source not in only_domain]
        self.domain = domain = Domain(define)
        undeclared = list(add_constants(domain, problem_nodes))
        weight_names = {symbol: domain.globals.give(f"{own}_weight") for own, symbol in domain.functions.items()}
        derived = definitions(domain)
        actions = [read_action(node, domain) for node in domain.sections.all(":action")]
        if not actions:
            domain.name.refuse("this domain has no `:action`")
        self.problems = problems = [Problem(node, domain) for node in problem_nodes]
        self._storage = storage = Storage(domain, problems)
        has_chance = any(isinstance(effect, Random) for action in actions for effect in walk(action.effect))
        self._metrics = metrics = [read_metric(problem, has_chance or bool(problem.draws)) for problem in problems]
        names = task_names([problem.name for problem in problems], Names.of_members())
        self._tasks = [Task(own, problem.node.span) for own, problem in zip(names, problems, strict=True)]

        weights, constants = dict[Symbol, Term](), list[str]()
        for symbol, own in weight_names.items():
            values = [metric.weight(symbol) for metric in metrics]
            weights[symbol] = terms.const(values[0])
            if symbol.changed_at and len(set(values)) > 1:
                weights[symbol] = terms.var(own, REAL)
                is_whole = all(isinstance(value, int) for value in values)
                constants.append(self._setting([f"const {own} = {v if is_whole else float(v)}" for v in values]))
        self._statements = Statements(domain, storage, derived, weights)
        for problem, task in zip(problems, self._tasks, strict=True):
            own_objects = (argument.term for own, argument in problem.objects.items() if own not in domain.constants)
            task.objects = {term.label: term.type for term in own_objects}
            storage.start(problem, task)
            task.checks = self._statements.lines(problem.draws)
        action_names = Names.of_members()
        rules = [
            *(self._prop(symbol, own.parameters, own.body) for symbol, own in derived.items()),
            *(self._action(action, action_names) for action in actions),
            *self._goal(),
            "\n".join(filter(None, self._objective())),
        ]
        title = "\n".join(
            [*comments(define, ";", heads_file=True), f"domain {Names.of_members().give(domain.name.text)}"]
        )
        blocks = [title, "\n".join(constants), *storage.classes(), self._shared_objects(), *rules]
        self.result = imported(define.span.source, blocks, self._tasks, [*self._notes(), *undeclared])

    def _setting(self, lines: Sequence[str]) -> str:
        """The first task's line, for the top level. Each task that has another gets its own."""
        for task, line in zip(self._tasks, lines, strict=True):
            task.settings += [line] if line != lines[0] else []
        return lines[0]

    def _shared_objects(self) -> str:
        objects = [self.domain.world] * self._storage.has_world + [own.term for own in self.domain.constants.values()]
        types = dict.fromkeys(term.type for term in objects)
        groups = ([f"object {term.label}: {type_.name}" for term in objects if term.type == type_] for type_ in types)
        return "\n".join(line for group in groups for line in filled(group, ";", 0))

    def _prop(self, symbol: Symbol, parameters: Sequence[Term], body: Term) -> str:
        start = f"prop {symbol.name}({', '.join(map(_declared, parameters))}) ="
        rule = symbol.rules[0]
        return "\n".join(
            [*comments(rule, ";"), origin(rule.span), laid_out(hanging(start, self._storage.lowered(body)))]
        )

    def _action(self, action: Action, names: Names) -> str:
        start = signature(f"action {names.give(action.node.parts[1].text)}", list(map(_declared, action.parameters)))
        body = self._statements.lines(action.effect)
        lines = braced(start, body)
        if (requires := self._storage.lowered(action.precondition)) != TRUE:
            condition = laid_out(Group("requires ", printed(requires)), 2)
            lines = [start, condition, *(["{", *body, "}"] if body else ["{}"])]
        return "\n".join([*comments(action.node, ";"), origin(action.node.span), *lines])

    def _goal(self) -> Iterator[str]:
        found = [
            goal_data(problem, task, self._storage) for problem, task in zip(self.problems, self._tasks, strict=True)
        ]
        lifted = lifted_goal(set().union(*(kinds for kinds, _ in found)), self.domain, self._storage)
        rests = [rest for _, rest in found]
        shared = {own.term for own in self.domain.constants.values()} | {self.domain.world}
        objects = {part for part in rests[0].walk() if part.op == "const" and part.type.is_class}
        if len(set(rests)) == 1 and objects <= shared:
            if (goal := terms.and_(*lifted, rests[0])) != terms.FALSE:
                yield _conjunction("goal", goal)
            return
        reached = TRUE
        if lifted:
            reached = terms.call(self.domain.object_names.give("has_goal_atoms"), BOOL)
            yield _conjunction(f"prop {text(reached)} =", terms.and_(*lifted))
        yield f"goal {text(reached)}" if TRUE in rests else ""
        for task, rest in zip(self._tasks, rests, strict=True):
            task.settings += [] if rest == TRUE else [f"goal {text(terms.and_(reached, rest))}"]

    def _objective(self) -> Iterator[str]:
        yield "terminal stuck"
        reward = self._setting([f"reward {metric.reward}" for metric in self._metrics])
        yield "" if reward == "reward 0" else reward
        yield "discount 1"
        yield self._setting([f"objective {metric.objective}" for metric in self._metrics])

    def _notes(self) -> Iterator[str]:
        concerned: dict[str, list[str]] = {}
        for problem, metric, task in zip(self.problems, self._metrics, self._tasks, strict=True):
            notes = list(metric.notes())
            for own, symbol in self.domain.functions.items():
                if symbol.changed_at and not metric.weight(symbol):
                    notes.append(f"`{own}` is no part of the metric, so it earns nothing.")
            if problem.sections.one(":goal-reward") and not metric.weight(self.domain.functions[REWARD]):
                notes.append("`:goal-reward` adds to `reward`, which is no part of the metric, so it earns nothing.")
            if word(problem.domain_name) != word(self.domain.name):
                notes.append(
                    f"The problem names the domain `{problem.domain_name.text}`, not `{self.domain.name.text}`."
                )
            for note in notes:
                concerned.setdefault(note, []).append(task.name)
        for note, tasks in concerned.items():
            yield note if len(tasks) == len(self._tasks) else f"In {', '.join(tasks)}: {note[0].lower()}{note[1:]}"
        yield "A state in which no action applies ends the episode."


def _defines(sources: Sequence[Source]) -> tuple[Node, list[Node]]:
    """The domain and the problems."""
    found: dict[str, list[Node]] = {"domain": [], "problem": []}
    for node in (node for source in sources for node in parse(source, "ppddl").parts if head(node) != "in-package"):
        if head(node) != "define" or not node.parts[1:]:
            expected(node, "`(define (domain …) …)` or `(define (problem …) …)`")
        if head(title := node.parts[1]) not in found:
            expected(title, "`(domain NAME)` or `(problem NAME)`", found)
        name(operands(title, 1)[0], "a name")
        found[head(title)].append(node)
    if not found["domain"]:
        raise OomdpError(f"`{sources[0].name}` defines no domain; give the file of the domain too")
    first, *others = found["domain"]
    # Competitions repeat the domain with each problem.
    for other in (other for other in others if _words(other) != _words(first)):
        other.parts[1].refuse(f"there is already a different domain at {first.span}; import each on its own")
    if not found["problem"]:
        first.parts[1].refuse("this domain has no problem; give a file with a `(define (problem …) …)` too")
    return first, found["problem"]


def _words(node: Node) -> object:
    return word(node) or [_words(part) for part in node.parts]


def _declared(parameter: Term) -> str:
    return f"{parameter.label}: {parameter.type.name}"


def _conjunction(start: str, term: Term) -> str:
    """One line for each conjunct."""
    first, *others = terms.operands("and", term) or [term]
    if not others:
        return laid_out(Group(f"{start} ", printed(first)))
    lines = (laid_out(Group("and ", conjunct(part)), 2) for part in others)
    return "\n".join([laid_out(Group(f"{start} ", conjunct(first))), *lines])
