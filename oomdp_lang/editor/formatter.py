"""Formats a file: one spacing and one indent. It changes only white space, and the author breaks the lines."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from textwrap import dedent

from lark import Token, Tree

from oomdp_lang.syntax.diagnostics import CheckError
from oomdp_lang.syntax.lexemes import CLOSERS
from oomdp_lang.syntax.parser import parse_file, parse_tokens
from oomdp_lang.syntax.source import Source

_INDENT = 2
_HOLDERS = ("file", "block", "task", "class_", "enum", "random", "features", "feature_list", "entries", "policy")
"""The rules whose parts each start a line of their own, if they start a line at all."""
_RUN_ON = ("entry", "values", "places", "quantifier", "for_", "attribute_names", "binders")
"""The rules whose commas stand outside brackets."""
_HUGS_NAME = (
    "call",
    "comprehension",
    "index",
    "parameters",
    "parameter",
    "object",
    "new",
    "attribute_name",
    "named_type",
    "subset_size",
    "arguments",
)


@dataclass(frozen=True)
class _Word:
    token: Token
    rule: str
    starts_part: bool
    """It is the first word of a declaration, statement, item or the like, and does not continue one."""
    lead: Token
    """The first word of its rule."""


def formatted(source: Source) -> str:
    if errors := parse_file(source).errors:
        raise CheckError(errors)
    page, previous, end = _Page(), None, 0
    for word in _words(parse_tokens(source), True):
        page.add_gap(source.text[end : word.token.start_pos], word)
        page.add_word(word, previous)
        previous, end = word, word.token.end_pos or 0
    page.add_gap(source.text[end:] + "\n", None)
    text = "\n".join(page.lines).rstrip()
    return text and f"{text}\n"


def _words(node: Tree[Token], starts_part: bool) -> Iterator[_Word]:
    lead, is_inside = None, node.data in ("file", "feature_list")
    for child in (child for child in node.children if child is not None):
        starts = starts_part and lead is None or is_inside
        if isinstance(child, Token):
            words = [_Word(child, node.data, starts, lead or child)]
            is_inside = (is_inside or child in CLOSERS) if node.data in _HOLDERS else child in ("(", "[", ",")
            is_inside = is_inside and node.data not in _RUN_ON
        else:
            words = list(_words(child, starts))
        lead = lead or (words[0].token if words else None)
        yield from words


class _Page:
    def __init__(self) -> None:
        self.lines = [""]
        self._open: list[int] = []
        """For each open bracket, the indent of the line that it belongs to."""
        self._part_indents = [0]
        """For each depth of brackets, the indent of the line on which the current part began."""
        self._columns: dict[int | None, int] = {}

    def add_gap(self, gap: str, following: _Word | None) -> None:
        """Keeps the comments and line breaks between two words, and at most one empty line in a row."""
        for number, line in enumerate(lines := gap.split("\n")):
            comment, is_last = line.strip(), number == len(lines) - 1
            if number and (self.lines[-1] or (len(self.lines) > 1 and self.lines[-2])):
                self.lines.append("")
            if comment and self.lines[-1]:
                self.lines[-1] += f"  {comment}"
            elif comment and not is_last:
                continues = following is not None and not following.starts_part and not _closes(following)
                self.lines[-1] = " " * (self._inner_indent() + _INDENT * continues) + comment

    def add_word(self, word: _Word, previous: _Word | None) -> None:
        text = word.token.value
        if not self.lines[-1]:
            self.lines[-1] = " " * self._indent_of(word, previous)
        elif previous and _is_spaced(previous, word):
            self.lines[-1] += " "
        line = self.lines[-1]
        self._columns[word.token.start_pos] = len(line)
        indent = len(line) - len(line.lstrip())
        if word.starts_part:
            self._part_indents[-1] = indent
        if word.token.type == "GRID":
            text = _grid(text, indent)
        elif word.token.type == "_AT_MOST":
            text = text if "#" in text else "at most"
        elif text in CLOSERS:
            self._open.append(self._part_indents[-1] if word.rule == "block" else indent)
            self._part_indents.append(indent)
        elif _closes(word):
            self._open.pop()
            self._part_indents.pop()
        self.lines[-1:] = (line + text).split("\n")

    def _inner_indent(self) -> int:
        return self._open[-1] + _INDENT if self._open else 0

    def _indent_of(self, word: _Word, previous: _Word | None) -> int:
        if _closes(word):
            return self._open[-1]
        if word.rule == "conditional" and word.lead is not word.token:
            return self._columns[word.lead.start_pos]
        is_level = word.starts_part or word.rule in ("if_", "block") or (previous and previous.token in CLOSERS)
        return self._inner_indent() + (0 if is_level else _INDENT)


def _closes(word: _Word) -> bool:
    return word.token.value in CLOSERS.values()


def _is_spaced(left: _Word, right: _Word) -> bool:
    first, second = left.token.value, right.token.value
    if first[-1] == second[0] == "." or (first[0].isdigit() and second == "."):
        return True  # `1. ..2` would read differently without its space.
    if first in ("(", "[", ".", "..") or second in (")", "]", ".", "..", ",", ";", ":", "?"):
        return False
    if (first, second) == ("{", "}") or (first, left.rule) == ("-", "unary"):
        return False
    return not (second in ("(", "[") and right.rule in _HUGS_NAME)


def _grid(text: str, indent: int) -> str:
    """The rows one step in. A grid with a row on the line of its quotes stays as it is."""
    inside = text[text.index('"""') + 3 : -3]
    first, *rows = inside.split("\n")
    if first.strip() or not rows or rows[-1].strip():
        return f'grid """{inside}"""'
    rows = [row.rstrip() for row in dedent("\n".join(rows[:-1])).split("\n")]
    body = "\n".join(row and " " * (indent + _INDENT) + row for row in rows).strip("\n")
    return f'grid """\n{body}\n{" " * indent}"""' if not re.search(r"[^\S\n ]", body) else f'grid """{inside}"""'
