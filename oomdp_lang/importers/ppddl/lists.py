"""Reads the shapes that lists have throughout PDDL: sections, operands, typed lists and numerals."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import NoReturn

from oomdp_lang.errors import counted, suggestion
from oomdp_lang.importers.parsing import Node

NAMES = ("NAME", "NUMBER")
"""The kinds of token that can name something. Some files number their objects."""
_LONGEST_NUMERAL = 300
_UNSUPPORTED = {
    "durative actions": (":durative-action",),
    "processes and events": (":process", ":event"),
    "trajectory constraints": (":constraints",),
    "preferences": ("preference", "is-violated"),
    "effects and starts without probabilities": ("oneof", "unknown"),
    "observations": (":observe", ":observation", ":observations", ":sensor"),
    "hierarchical tasks": (":task", ":method", ":htn"),
    "the forms of PDDL 1.2 that later versions dropped": (":axiom", ":vars", ":timeless", ":extends", ":safety"),
    "numeric fluents, other than costs and rewards that add up,": ("assign", "scale-up", "scale-down"),
}


def word(node: Node) -> str:
    """A token in lower case, by which it is compared. A list has none."""
    return "" if node.kind == "list" else node.text.lower()


def head(node: Node) -> str:
    """The first word of a list."""
    return word(node.parts[0]) if node.parts else ""


def expected(node: Node, what: str, near: Iterable[str] = ()) -> NoReturn:
    """Refuses a node, by name if it is a form that is not supported."""
    first = node.parts[0] if head(node) else node
    for kind, words in _UNSUPPORTED.items():
        if word(first) in words:
            first.refuse(f"`{first.text}`: {kind} are not supported")
    node.refuse(f"expected {what}, but found {node.span.quoted}{suggestion(word(first), near)}")


def name(node: Node, what: str) -> Node:
    """The node, if it is a name."""
    return node if node.kind in NAMES else expected(node, what)


def items(node: Node, what: str) -> Sequence[Node]:
    """The parts of a node, if it is a list."""
    return node.parts if node.kind == "list" else expected(node, f"{what} in parentheses")


def operands(node: Node, count: int) -> Sequence[Node]:
    """What follows the first word of a list, or a word that stands alone."""
    if len(given := node.parts[1:]) != count:
        first = node.parts[0] if node.parts else node
        node.refuse(f"`{first.text}` takes {counted(count, 'argument')}, not {len(given)}")
    return given


class Sections:
    """The lists of a `define` by their keywords, in whatever order they stand."""

    def __init__(self, define: Node, keywords: Collection[str]) -> None:
        self._found: dict[str, list[Node]] = {keyword: [] for keyword in keywords}
        for section in define.parts[2:]:
            if head(section) not in keywords:
                expected(section, f"a section of a {head(define.parts[1])}", keywords)
            self._found[head(section)].append(section)

    def all(self, keyword: str) -> list[Node]:
        """Those with a keyword."""
        return self._found[keyword]

    def one(self, keyword: str) -> Node | None:
        """The only one with a keyword, if there is any."""
        found = self._found[keyword]
        if found[1:]:
            found[1].parts[0].refuse(f"this is already given on line {found[0].span.line}")
        return found[0] if found else None

    def items(self, keyword: str) -> list[Node]:
        """What follows the keyword in all of them."""
        return [item for section in self._found[keyword] for item in section.parts[1:]]

    def typed(self, keyword: str) -> list[tuple[Node, Node | None]]:
        """The same, where each section is a typed list."""
        return [pair for section in self._found[keyword] for pair in typed(section.parts[1:])]


def typed(nodes: Sequence[Node]) -> Iterator[tuple[Node, Node | None]]:
    """Each item of a list such as `a b - t c`, with its type if it has one."""
    waiting, rest = list[Node](), iter(nodes)
    for node in rest:
        if word(node) != "-":
            waiting.append(node)
            continue
        type_ = next(rest, None) or node.refuse("expected a type after this")
        yield from ((item, type_) for item in waiting)
        waiting = []
    yield from ((item, None) for item in waiting)


def fraction(node: Node, what: str = "a number") -> Fraction:
    """The exact value of a numeral such as `0.25` or `1/3`, which must be within the range of a double."""
    if node.kind != "NUMBER":
        expected(node, what)
    if "/" in node.text and not node.text.partition("/")[2].strip("0"):
        node.refuse("this fraction divides by zero")
    is_short = len(node.text) <= _LONGEST_NUMERAL and len(word(node).partition("e")[2].lstrip("+-0")) <= 3
    return within_range(Fraction(node.text), node) if is_short else node.refuse("this number is too long for 64 bits")


def within_range(value: Fraction, node: Node) -> Fraction:
    """The value, if a double can stand for it."""
    if value and not 1e-300 < abs(value) < 1e300:
        node.refuse(f"this number is too {'large' if abs(value) > 1 else 'small'} for 64 bits")
    return value


def plain(value: Fraction) -> int | float:
    """An int if it is whole and a double holds it exactly, and otherwise the nearest double."""
    return int(value) if value.denominator == 1 and abs(value) <= 2**53 else float(value)
