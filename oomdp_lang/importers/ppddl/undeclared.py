"""Finds the objects that a domain's rules name although `:constants` does not, as those of published domains do."""

from collections.abc import Iterator, Sequence

from oomdp_lang.importers.parsing import Node
from oomdp_lang.importers.ppddl.domain import Domain
from oomdp_lang.importers.ppddl.lists import NAMES, head, typed, word


def add_constants(domain: Domain, problems: Sequence[Node]) -> Iterator[str]:
    """Declares those whose meaning is plain, and yields a note on each that no file declares."""
    declared = [_objects(problem) for problem in problems]
    symbols = {"=", *domain.predicates, *domain.functions}
    for rule in (*domain.sections.all(":action"), *domain.sections.all(":derived")):
        atoms = (own for own in _lists(rule.parts[2:]) if head(own) in symbols)
        for node in (part for atom in atoms for part in atom.parts[1:] if part.kind in NAMES):
            types = [objects.get(word(node), node) for objects in declared]
            is_shared = node not in types and len({word(type_) if type_ else "" for type_ in types}) == 1
            if is_shared and word(node) not in domain.constants:
                domain.add_constant(node, domain.types.exact(types[0]))
    for action in domain.sections.all(":action"):
        variables = {word(part) for own in _lists(action.parts) for part in own.parts if part.kind == "VARIABLE"}
        for atom in (own for own in _lists(_effects(action)) if head(own) in domain.predicates):
            for node, cover in zip(atom.parts[1:], domain.predicates[head(atom)].covers, strict=False):
                is_known = word(node) in domain.constants or any(word(node) in objects for objects in declared)
                has_peers = any(constant.cover == cover for constant in domain.constants.values())
                # A variable that lacks its `?` stays an error.
                if node.kind == "NAME" and not is_known and has_peers and f"?{word(node)}" not in variables:
                    domain.add_constant(node, cover)
                    yield (
                        f"`{node.text}`, on line {node.span.line} of the domain, is declared nowhere and may be"
                        f" misspelt. It is taken as one more constant of the type `{cover}`."
                    )


def _objects(problem: Node) -> dict[str, Node | None]:
    sections = (section for section in problem.parts if head(section) == ":objects")
    return {word(node): type_ for section in sections for node, type_ in typed(section.parts[1:])}


def _effects(action: Node) -> list[Node]:
    return [node for keyword, node in zip(action.parts, action.parts[1:], strict=False) if word(keyword) == ":effect"]


def _lists(nodes: Sequence[Node]) -> Iterator[Node]:
    pending = list(reversed(nodes))
    while pending:
        if (node := pending.pop()).parts:
            yield node
            pending += reversed(node.parts)
