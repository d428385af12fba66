"""The declarations of a `domain` block, and the .oomdp names and attributes that stand for them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NoReturn

from oomdp_lang.errors import counted, unknown
from oomdp_lang.importers.names import Names
from oomdp_lang.importers.parsing import Node, number
from oomdp_lang.importers.terms import BOOL, INT, REAL, Term, Type, const, var
from oomdp_lang.importers.writing import Attribute, Value

FIXED, STATE, ACTION, INTERMEDIATE = "non-fluent", "state-fluent", "action-fluent", "interm-fluent"
_KINDS = {FIXED: FIXED, STATE: STATE, ACTION: ACTION, INTERMEDIATE: INTERMEDIATE, "derived-fluent": INTERMEDIATE}
_BASIC = {"bool": BOOL, "int": INT, "real": REAL}
CASTS: dict[Type, type[Value]] = {BOOL: bool, INT: int, REAL: float}
"""Each of these types serves as those after it."""


@dataclass(frozen=True, eq=False)
class Fluent:
    """A declaration under `pvariables`. Derived fluents count as intermediate."""

    name: str
    kind: str
    parameters: tuple[Type, ...]
    type: Type
    default: Value | None
    """None for one whose values are objects."""
    node: Node

    @property
    def is_constant(self) -> bool:
        """Whether it becomes a `const`."""
        return self.kind == FIXED and not self.parameters and not self.type.is_class

    @property
    def owner_position(self) -> int | None:
        """The parameter whose class gets the attribute."""
        return next((position for position, type_ in enumerate(self.parameters) if type_.is_class), None)


class Domain:
    """The types and fluents of a domain. Dicts are keyed by RDDL names, and their values have .oomdp names."""

    def __init__(self, node: Node) -> None:
        self.node, self.name = node, node.parts[0].text
        self.globals, self._attribute_names = Names.of_globals(), Names.of_members()
        self.types: dict[str, Type] = {}
        self.members: dict[str, Term] = {}
        self._declare_types([part for section in node.all("types") for part in section.parts])
        declarations = [part for section in node.all("pvariables") for part in section.parts]
        self.fluents = {name: self._fluent(part) for name, part in by_name(declarations).items()}
        names = self.globals.give_all(name for name, fluent in self.fluents.items() if fluent.is_constant)
        self.constants = {name: var(given, self.fluents[name].type) for name, given in names.items()}
        self.world = var(self.globals.give("world"), Type(self.globals.give("World")))
        """The one object that holds the fluents that belong to no other."""
        held = [name for name, fluent in self.fluents.items() if fluent.kind in (FIXED, STATE) and name not in names]
        names = self._attribute_names.give_all(held)
        self.attributes = {name: self._attribute(self.fluents[name], given) for name, given in names.items()}
        self.ranks: dict[Type, Attribute] = {}

    def of_kind(self, kind: str) -> list[Fluent]:
        """The fluents of a kind, in the order of their declarations."""
        return [fluent for fluent in self.fluents.values() if fluent.kind == kind]

    def conditions(self, *sections: str) -> list[Node]:
        """The expressions in the sections that these terminals open."""
        found = (section for section in self.node.all("conditions") if section.parts[0].kind in sections)
        return [part for section in found for part in section.parts[1:]]

    def type(self, node: Node) -> Type:
        """The object type or enum of that name."""
        if node.text not in self.types:
            node.refuse(unknown("object type or enum", node.text, self.types))
        return self.types[node.text]

    def fluent(self, node: Node, name: str, arguments: int) -> Fluent:
        """The fluent of that name, which must take so many arguments."""
        if name not in self.fluents:
            node.refuse(unknown("fluent", name, self.fluents))
        if (wanted := len(self.fluents[name].parameters)) != arguments:
            node.refuse(f"`{name}` takes {counted(wanted, 'argument')}, not {arguments}")
        return self.fluents[name]

    def new_attribute(self, name: str, owner: Type, type_: Type, default: Value | None, is_fixed: bool) -> Attribute:
        """An attribute that stands for no fluent."""
        return Attribute(self._attribute_names.give(name), owner, (), type_, default, is_fixed)

    def rank(self, thing: Term) -> Term:
        """An object's place in its instance's list. RDDL lets that order show, and .oomdp has none of its own."""
        if thing.type not in self.ranks:
            self.ranks[thing.type] = self.new_attribute(f"{thing.type.name}_rank", thing.type, INT, None, True)
        return self.ranks[thing.type].read(thing)

    def value(self, node: Node, type_: Type) -> Value:
        """A literal of a type that is not a class."""
        if node.text in ("pos-inf", "neg-inf"):
            node.refuse(f"`{node.text}` is not supported as a value; give a large finite number")
        if type_.members:
            member = self.members.get(node.text.removeprefix("@"))
            return member.label if member and member.type == type_ else _refuse_value(node, type_)
        value = literal_value(node)
        if value is None or not serves_as(const(value).type, type_):
            _refuse_value(node, type_)
        return CASTS[type_](value)

    def _declare_types(self, nodes: list[Node]) -> None:
        declared = by_name(nodes)
        by_name([member for node in nodes for member in node.all("MEMBER")])
        for name, given in self.globals.give_all(declared).items():
            node = declared[name]
            if name in _BASIC or name == "object":
                node.parts[0].refuse(f"`{name}` is a built-in type; pick another name")
            if node.kind == "object_type" and node.parts[1].text != "object":
                node.parts[1].refuse("type hierarchies are not supported: a type is `object` or a list of enum values")
            members = self.globals.give_all((member.text[1:] for member in node.all("MEMBER")), given)
            self.types[name] = Type(given, tuple(members.values()))
            self.members |= {member: const(legal, self.types[name]) for member, legal in members.items()}

    def _fluent(self, node: Node) -> Fluent:
        name, parameters, kind, range_, *_ = node.parts
        if kind.text == "observ-fluent":
            kind.refuse(f"`{name.text}` is an `observ-fluent`, and observation fluents are not supported")
        if kind.text not in _KINDS:
            kind.refuse(unknown("kind of fluent", kind.text, _KINDS))
        if name.text.endswith("'") or name.text in ("true", "false"):
            name.refuse(f"`{name.text}` cannot be the name of a fluent")
        if range_.text not in _BASIC and range_.text not in self.types:
            range_.refuse(unknown("type", range_.text, [*_BASIC, *self.types]))
        type_, given = _BASIC.get(range_.text) or self.type(range_), node.one("default")
        if kind.text == ACTION and not given:
            name.refuse("an action-fluent needs a default")
        if given and type_.is_class:
            given.refuse("a domain cannot name an object, so a fluent whose values are objects has no default")
        blank = CASTS[type_]() if type_ in CASTS else next(iter(type_.members), None)
        default = self.value(given.parts[0], type_) if given else blank
        return Fluent(name.text, _KINDS[kind.text], tuple(map(self.type, parameters.parts)), type_, default, node)

    def _attribute(self, fluent: Fluent, name: str) -> Attribute:
        axes, position = list(fluent.parameters), fluent.owner_position
        owner = self.world.type if position is None else axes.pop(position)
        return Attribute(name, owner, tuple(axes), fluent.type, fluent.default, fluent.kind == FIXED)


def serves_as(given: Type, wanted: Type) -> bool:
    """Whether RDDL takes a value of one type where it wants another."""
    return given == wanted or (given in CASTS and wanted in list(CASTS)[list(CASTS).index(given) :])


def literal_value(node: Node) -> bool | float | None:
    """The bool or number that a node spells, if it spells one."""
    if node.kind == "negative":
        return 0 - number(node.parts[0])
    return number(node) if node.kind in ("INTEGER", "REAL") else {"true": True, "false": False}.get(node.text)


def by_name(nodes: Iterable[Node]) -> dict[str, Node]:
    """Nodes by their first words, which must differ."""
    found: dict[str, Node] = {}
    for node in nodes:
        name = node.parts[0] if node.parts else node
        if (first := found.setdefault(name.text, node)) is not node:
            name.refuse(f"`{name.text}` is already given at {first.span}")
    return found


def _refuse_value(node: Node, type_: Type) -> NoReturn:
    node.refuse(f"expected a value of type {type_.name}, but found {node.span.quoted}")
