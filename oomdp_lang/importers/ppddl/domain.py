"""What a domain declares: types, constants, predicates and functions, with the names that they get."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from oomdp_lang.errors import suggestion
from oomdp_lang.importers import terms
from oomdp_lang.importers.names import Names
from oomdp_lang.importers.parsing import Node
from oomdp_lang.importers.ppddl.hierarchy import Hierarchy, Sort
from oomdp_lang.importers.ppddl.lists import Sections, expected, head, items, name, typed, word
from oomdp_lang.importers.terms import Term, Type

REWARD, COST = "reward", "total-cost"
"""Functions that need no declaration, and start at 0."""
_SECTIONS = (":requirements", ":types", ":constants", ":predicates", ":functions", ":action", ":derived")


@dataclass(frozen=True)
class Argument:
    """An object or a variable, with the class that it has in the text and the exact types that it can have."""

    term: Term
    cover: str
    sort: Sort


@dataclass(eq=False)
class Symbol:
    """A predicate or a function."""

    node: Node
    name: str
    """Its attribute or `prop`."""
    sorts: list[Sort]
    covers: list[str]
    """The classes of its parameters. They widen where a rule gives it a more general variable."""
    rules: list[Node] = field(default_factory=list)
    """Those that derive it."""
    changed_at: Node | None = None
    read_at: Node | None = None

    @property
    def spelling(self) -> str:
        """Its name in the foreign file."""
        return (self.node.parts[0] if self.node.parts else self.node).text


class Domain:
    """The declarations of a `define`."""

    def __init__(self, node: Node) -> None:
        self.node, self.name = node, node.parts[1].parts[1]
        self.sections = sections = Sections(node, _SECTIONS)
        self.globals, self.attributes = Names.of_globals(), Names.of_members()
        self._named: dict[str, str] = {}
        self.types = Hierarchy(sections.typed(":types"), self.globals)
        self.constants = self.objects(sections.typed(":constants"), {}, self.globals)
        self.object_names = self.globals.inner()
        """Those of the problems' objects. Rules may hide them, so that their text does not depend on the problems."""
        self.world = terms.const(self.globals.give("world"), Type(self.globals.give("World")))
        """The owner of what has no parameters."""
        rules = sections.all(":derived")
        for rule in rules:
            if len(rule.parts) != 3 or not head(rule.parts[1]):
                expected(rule, "`(:derived (NAME VARIABLES) CONDITION)`")
        declared = sections.items(":predicates")
        listed = {head(predicate) for predicate in declared}
        declared += {head(rule.parts[1]): rule.parts[1] for rule in rules if head(rule.parts[1]) not in listed}.values()
        self.predicates = self._symbols(declared, {head(rule.parts[1]) for rule in rules})
        for rule in rules:
            self.predicates[head(rule.parts[1])].rules.append(rule)
        for _, type_ in (functions := sections.typed(":functions")):
            if type_ and word(type_) not in ("number", "int", "integer", "float"):
                type_.refuse(f"a function of type {type_.span.quoted}: object fluents are not supported")
        self.functions = self._symbols([function for function, _ in functions], set())
        for own in (REWARD, COST):
            self.functions.setdefault(own, Symbol(self.name, own.replace("-", "_"), [], []))

    def objects(
        self, declared: Iterable[tuple[Node, Node | None]], known: dict[str, Argument], names: Names
    ) -> dict[str, Argument]:
        """The known objects and the declared ones. An object has one name in all problems."""
        exact, spelled = {own: argument.cover for own, argument in known.items()}, dict[str, str]()
        for node, type_ in declared:
            own, new = word(name(node, "the name of an object")), self.types.exact(type_)
            if own not in exact or (own not in known and self.types.is_below(new, exact[own])):
                exact[own] = new
                spelled.setdefault(own, node.text)
            elif not self.types.is_below(exact[own], new):
                node.refuse(f"`{node.text}` already has the type `{exact[own]}`; an object has only one")
        legal = names.give_all(spelling for own, spelling in spelled.items() if own not in self._named)
        found = dict(known)
        for own, spelling in spelled.items():
            label = self._named.get(own) or self._named.setdefault(own, legal[spelling])
            term = terms.const(label, self.types.type_of(exact[own]))
            found[own] = Argument(term, exact[own], frozenset([exact[own]]))
        return found

    def add_constant(self, node: Node, exact: str) -> None:
        """Declares one more."""
        term = terms.const(self.globals.give(node.text), self.types.type_of(exact))
        self.constants[word(node)] = Argument(term, exact, frozenset([exact]))

    def symbol(self, node: Node, kind: str) -> Symbol:
        """The predicate or function that a list starts with. One without arguments may lack the parentheses."""
        table = self.predicates if kind == "predicate" else self.functions
        first = node.parts[0] if node.parts else node
        if word(first) in table:
            return table[word(first)]
        if first.kind != "NAME" or any(part.kind == "list" for part in node.parts):
            expected(node, f"a {kind} with its arguments", table)
        first.refuse(f"there is no {kind} `{first.text}`{suggestion(word(first), table)}")

    def _symbols(self, declared: Sequence[Node], derived: set[str]) -> dict[str, Symbol]:
        symbols: dict[str, Symbol] = {}
        for node in declared:
            first, *parameters = items(node, "a name and its parameters") or expected(node, "a name")
            sorts = [sort for _, sort in self.parameters(parameters)]
            if known := symbols.get(word(name(first, "a name"))):
                if known.sorts != sorts:
                    first.refuse(f"`{first.text}` has other parameters on line {known.node.span.line}")
                continue
            legal = (self.globals if word(first) in derived else self.attributes).give(first.text)
            symbols[word(first)] = Symbol(node, legal, sorts, [self.types.cover(sort) for sort in sorts])
        return symbols

    def parameters(self, nodes: Sequence[Node]) -> list[tuple[Node, Sort]]:
        """The variables of a typed list."""
        return [
            (node if node.kind == "VARIABLE" else expected(node, "a variable such as `?x`"), self.types.sort(type_))
            for node, type_ in typed(nodes)
        ]

    def variables(self, symbol: Symbol) -> list[Term]:
        """New variables for all parameters of a predicate."""
        names, types = self.globals.inner(), map(self.types.type_of, symbol.covers)
        return [terms.var(names.letter(type_.name), type_) for type_ in types]
