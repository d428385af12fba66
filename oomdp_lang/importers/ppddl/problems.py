"""Reads a problem: its objects, its start and its goal."""

from fractions import Fraction

from oomdp_lang.importers import terms
from oomdp_lang.importers.parsing import Node
from oomdp_lang.importers.ppddl.domain import Domain, Symbol
from oomdp_lang.importers.ppddl.effects import Block, Write, literal, probabilistic
from oomdp_lang.importers.ppddl.formulas import Scope
from oomdp_lang.importers.ppddl.lists import Sections, fraction, head, name, operands
from oomdp_lang.importers.terms import Term

Ground = tuple[Symbol, tuple[Term, ...]]
"""A predicate or a function, with objects for its parameters."""
_SECTIONS = (":domain", ":requirements", ":objects", ":init", ":goal", ":goal-reward", ":metric")


class Problem:
    """A `define` of a problem."""

    def __init__(self, node: Node, domain: Domain) -> None:
        self.node, self.name = node, node.parts[1].parts[1]
        self.sections = sections = Sections(node, _SECTIONS)
        of = sections.one(":domain")
        self.domain_name = name(operands(of, 1)[0], "the name of a domain") if of else domain.name
        self.objects = domain.objects(sections.typed(":objects"), domain.constants, domain.object_names)
        self.scope = Scope(domain, self.objects, domain.object_names)
        self.values: dict[Ground, Fraction] = {}
        self._denied: dict[Ground, Node] = {}
        start = [effect for item in sections.items(":init") for effect in self._initial(item, True)]
        self.facts = dict.fromkeys((own.symbol, own.arguments) for own in start if isinstance(own, Write))
        self.draws: Block = tuple(own for own in start if not isinstance(own, Write))
        for ground, denial in self._denied.items():
            if ground in self.facts:
                denial.refuse("`:init` also says that this holds")
        goal = sections.one(":goal")
        self.goal = self.scope.condition(*operands(goal, 1)) if goal else terms.FALSE
        self.has_goal = goal is not None

    def ground(self, node: Node) -> Ground:
        """A function of objects."""
        symbol, arguments = self.scope.applied(node, "function")
        return symbol, tuple(argument.term for argument in arguments)

    def _initial(self, node: Node, is_sure: bool) -> Block:
        match head(node):
            case "and":
                return tuple([effect for part in node.parts[1:] for effect in self._initial(part, is_sure)])
            case "probabilistic":
                return probabilistic(node, lambda part: self._initial(part, False))
            case "=":
                function, value = operands(node, 2)
                if not is_sure:
                    node.refuse("a function's value under `probabilistic` is not supported")
                if self.values.setdefault(self.ground(function), fraction(value)) != fraction(value):
                    node.refuse(f"{function.span.quoted} already has another value")
                return ()
            case "at" if len(node.parts) == 3 and node.parts[1].kind == "NUMBER" and node.parts[2].kind == "list":
                node.refuse("timed initial literals are not supported")
        write = literal(node, self.scope)
        if not write.value and is_sure:
            self._denied[write.symbol, write.arguments] = node
        # What is not added is false anyway, and an add beats a delete.
        return (write,) if write.value else ()
