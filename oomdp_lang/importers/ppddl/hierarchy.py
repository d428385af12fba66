"""PDDL's types as classes.

A type stands for a set of exact types: itself and all below it. A class has one parent, so `either`, or a type with
several parents, becomes the least class that covers the set, with a test for the part that is meant.
"""

from collections.abc import Iterable, Sequence
from graphlib import CycleError, TopologicalSorter

from oomdp_lang import limits
from oomdp_lang.errors import suggestion
from oomdp_lang.importers import terms
from oomdp_lang.importers.names import Names
from oomdp_lang.importers.parsing import Node
from oomdp_lang.importers.ppddl.lists import head, name, word
from oomdp_lang.importers.terms import BOOL, TRUE, Term, Type

ROOT = "object"
Sort = frozenset[str]
"""A set of exact types, in lower case."""


class Hierarchy:
    """The types of a domain."""

    def __init__(self, declared: Sequence[tuple[Node, Node | None]], names: Names) -> None:
        nodes: dict[str, Node] = {}
        parents: dict[str, list[str]] = {ROOT: []}
        for child, given in declared:
            above = _alternatives(given) if given else ()
            for node in (name(child, "the name of a type"), *above):
                nodes.setdefault(word(node), node)
                parents.setdefault(word(node), [ROOT])
            parents[word(child)] += [word(node) for node in above if word(node) != word(child)]
        try:
            order = list(TopologicalSorter(parents).static_order())
        except CycleError as error:
            nodes[error.args[1][0]].refuse(f"the type `{error.args[1][0]}` is its own ancestor")
        self._paths: dict[str, tuple[str, ...]] = {}
        """The classes from the root down to each."""
        for own in order:
            self._paths[own] = (*max((self._paths[parent] for parent in parents[own]), key=len, default=()), own)
            if len(self._paths[own]) > limits.CLASS_DEPTH:
                nodes[own].refuse(f"types are nested more than the limit of {limits.CLASS_DEPTH} deep")
        below = {own: {own} for own in parents}
        self._extents = {own: {own} for own in parents}
        """The exact types that a range over each class covers."""
        for own in reversed(order):
            for parent in parents[own]:
                below[parent] |= below[own]
            for parent in self._paths[own][-2:-1]:
                self._extents[parent] |= self._extents[own]
        self._sorts = {own: frozenset(exact) for own, exact in below.items()}
        spelled = {own: "Object" if own == ROOT else nodes[own].text for own in parents}
        legal = names.give_all(spelled.values())
        self.classes = {own: Type(legal[spelling]) for own, spelling in spelled.items()}
        self._has_root = False

    def sort(self, node: Node | None) -> Sort:
        """What a type or an `either` stands for. Without one, it is every object."""
        if node is None:
            return self._sorts[ROOT]
        first, *others = (self._sorts[self.exact(part)] for part in _alternatives(node))
        return first.union(*others) if others else first

    def exact(self, node: Node | None) -> str:
        """The one type that a node names."""
        if node and word(name(node, "the name of one type")) not in self._sorts:
            node.refuse(f"there is no type `{node.text}`{suggestion(word(node), self._sorts)}")
        return word(node) if node else ROOT

    def is_below(self, exact: str, other: str) -> bool:
        """Whether the first type is the second, or a subtype of it."""
        return exact in self._sorts[other]

    def cover(self, sort: Iterable[str]) -> str:
        """The least class whose range has all these exact types."""
        levels = zip(*(self._paths[exact] for exact in sort), strict=False)
        return [level[0] for level in levels if len(set(level)) == 1][-1]

    def extent(self, cover: str) -> Sort:
        """The exact types in the range of a class."""
        return frozenset(self._extents[cover])

    def type_of(self, cover: str) -> Type:
        """A class, for use in the text."""
        self._has_root |= cover == ROOT
        return self.classes[cover]

    def test(self, variable: Term, cover: str, sort: Sort) -> Term:
        """Whether a variable of a class has one of the exact types."""
        if self._extents[cover] <= sort:
            return TRUE
        tops = (own for own, path in self._paths.items() if own in sort and sort.isdisjoint(path[:-1]))
        classes = (terms.var(self.classes[own].name, self.classes[own]) for own in tops)
        return terms.or_(*(Term("in", BOOL, (variable, class_)) for class_ in classes))

    def heads(self) -> dict[str, str]:
        """What follows `class` for each type, parents first. The root is left out if the text has not used it."""
        heads = {}
        for own, path in sorted(self._paths.items(), key=lambda item: len(item[1])):
            if shown := [self.classes[step].name for step in path[not self._has_root :]]:
                heads[own] = " extends ".join(shown[:-3:-1])
        return heads


def _alternatives(node: Node) -> list[Node]:
    parts = node.parts[1:] if head(node) == "either" and node.parts[1:] else [node]
    return [name(part, "the name of a type") for part in parts]
