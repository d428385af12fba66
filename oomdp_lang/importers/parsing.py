"""Parses a foreign file by its grammar in `grammar/`, into nodes that know their places."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NoReturn

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedInput, UnexpectedToken
from lark.lexer import PatternStr

from oomdp_lang import limits
from oomdp_lang.errors import suggestion
from oomdp_lang.model.types import INT_MAX
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic
from oomdp_lang.syntax.parser import allow_nesting, cached_parser
from oomdp_lang.syntax.source import Source, Span

TOO_DEEP = f"this is nested more than the limit of {limits.NESTING} levels deep"
_MOST_LISTED = 8


@dataclass(frozen=True, eq=False, slots=True)
class Node:
    """A rule of the grammar with its parts, or a token. Its kind is the name of the rule or terminal."""

    kind: str
    span: Span
    parts: tuple["Node", ...] = ()

    @property
    def text(self) -> str:
        """The characters that it covers."""
        return self.span.text

    def all(self, *kinds: str) -> Iterator["Node"]:
        """Its own parts of these kinds."""
        return (part for part in self.parts if part.kind in kinds)

    def one(self, kind: str) -> "Node | None":
        """Its only part of that kind, if it has any."""
        first, *others = [*self.all(kind), None]
        if others and others[0] and first:
            others[0].refuse(f"this is already given on line {first.span.line}")
        return first

    def refuse(self, message: str, *notes: str) -> NoReturn:
        """Raises an error that points here."""
        raise CheckError([Diagnostic(self.span, message, notes)])


def parse(source: Source, grammar: str) -> Node:
    """The tree of a text by the rule `file` of a grammar, within the limit on nesting."""
    allow_nesting()
    parser = cached_parser(grammar, ("file",))
    try:
        return _node(parser.parse(source.text), source, 0)
    except UnexpectedInput as error:
        raise CheckError([_explained(error, source, parser)]) from None


def number(node: Node) -> int | float:
    """The value of a numeral, which must fit in 64 bits."""
    is_whole, value = node.text.isdigit(), float(node.text)
    if math.isinf(value) or (is_whole and (value > 2 * INT_MAX or int(node.text.lstrip("0") or 0) > INT_MAX)):
        node.refuse("this number is too large for 64 bits")
    return int(node.text.lstrip("0") or 0) if is_whole else value


def _node(tree: Tree[Token] | Token, source: Source, depth: int) -> Node:
    if isinstance(tree, Token):
        return Node(tree.type, Span(source, tree.start_pos or 0, tree.end_pos or 0))
    span = Span(source, 0, 0) if tree.meta.empty else Span(source, tree.meta.start_pos, tree.meta.end_pos)
    if depth > limits.NESTING and tree.children:
        raise CheckError([Diagnostic(span, TOO_DEEP)])
    return Node(str(tree.data), span, tuple([_node(child, source, depth + 1) for child in tree.children]))


def _explained(error: UnexpectedInput, source: Source, parser: Lark) -> Diagnostic:
    if isinstance(error, UnexpectedCharacters):
        span = Span(source, (start := error.pos_in_stream or 0), start + 1)
        if span.text in "\0\ufffd":
            return Diagnostic(span, "this is not UTF-8; save the file as UTF-8")
        return Diagnostic(span, f"the character `{span.text}` cannot stand here")
    assert isinstance(error, UnexpectedToken)
    patterns = {terminal.name: terminal.pattern for terminal in parser.terminals}
    names = sorted(name for name in error.accepts or error.expected if name in patterns)
    signs = [patterns[name].value for name in names if isinstance(patterns[name], PatternStr)]
    wanted = [f"`{sign}`" for sign in signs] + [
        _a(name) for name in names if not isinstance(patterns[name], PatternStr)
    ]
    if closers := [f"`{sign}`" for sign in signs if sign in (";", ",", ":", ")", "]", "then", "else")]:
        is_in_expression = len(wanted) > _MOST_LISTED or any(re.fullmatch(r"[<=>|*+-]{2,}", sign) for sign in signs)
        wanted = closers if is_in_expression else wanted
    elif len(wanted) > _MOST_LISTED and "(" in signs:
        wanted = ["an expression"]
    expected = " or ".join(filter(None, [", ".join(wanted[:-1]), *wanted[-1:]])) or "the end of the file"
    start, end = error.token.start_pos or 0, error.token.end_pos or 0
    if error.token.type == "$END":
        return Diagnostic(Span(source, start, end), f"expected {expected} after this, but the file ends")
    span = Span(source, start, end)
    near = suggestion(span.text, (sign for sign in signs if re.match(r":?\w", sign)))
    return Diagnostic(span, f"expected {expected}, but found {span.quoted}{near}")


def _a(terminal: str) -> str:
    noun = terminal.lower().strip("_").replace("_", " ")
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"
