"""Parses files and formulas. After a syntax error it goes on with the next declaration."""

import io
import pickle
import re
import sys
from bisect import bisect_right
from contextlib import suppress
from functools import cache, lru_cache
from importlib.resources import files
from typing import cast

import lark
from lark import Lark, UnexpectedInput
from lark.parsers.lalr_analysis import Reduce, Shift

from oomdp_lang import limits
from oomdp_lang.cache import cache_folder, keep, recall
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.builder import build
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic
from oomdp_lang.syntax.explain import explain
from oomdp_lang.syntax.lexemes import DECLARATION_KEYWORDS, NAME, SOFT_KEYWORDS
from oomdp_lang.syntax.source import Source
from oomdp_lang.syntax.tables import without_tables
from oomdp_lang.value_classes import value_class
from oomdp_lang.version import __version__

_MOST_SYNTAX_ERRORS = 20
_MOST_REREAD = 1_000_000
_FRAMES_PER_LEVEL = 20
_DECLARATION_START = re.compile(rf"^([ \t]*)(?:{'|'.join(DECLARATION_KEYWORDS + SOFT_KEYWORDS)})\b", re.MULTILINE)
_SINGLETONS = re, Shift, Reduce
"""The parts of a parser that must not be copied."""
_SINGLETON_NUMBERS = {id(part): number for number, part in enumerate(_SINGLETONS)}


@value_class
class ParsedFile:
    """The declarations of one text that parse, and the errors of those that do not."""

    source: Source
    declarations: tuple[tree.Node, ...]
    errors: tuple[Diagnostic, ...]
    skipped_words: frozenset[str]
    """The words in declarations that did not parse. Complaints that they are missing would mislead."""


def parse_file(source: Source) -> ParsedFile:
    """Parses a text. It raises only where there are too many errors to go on."""
    text, errors, skipped = source.text, list[Diagnostic](), set[str]()
    while len(errors) < _MOST_SYNTAX_ERRORS and len(errors) * len(text) < _MOST_REREAD:
        try:
            declarations = cast(tuple[tree.Node, ...], _parse(text, source, "file"))
            return ParsedFile(source, declarations, tuple(errors), frozenset(skipped))
        except UnexpectedInput as error:
            diagnostic, position = explain(error, text, source, _parser())
        if diagnostic in errors:
            break
        errors.append(diagnostic)
        start, end = _declaration_around(text, position)
        skipped.update(re.findall(NAME, text[start:end]))
        text = text[:start] + re.sub(r"\S", " ", text[start:end]) + text[end:]
    raise CheckError(errors)


@lru_cache(maxsize=8)  # Each formula and policy of a task needs its overrides again, which may be large tables.
def parse_formula(source: Source, reads_tables: bool = True) -> tree.Expr:
    """Parses one expression, or raises its error. Without tables, every item of every list is a node."""
    try:
        return cast(tree.Expr, _parse(source.text, source, "formula", reads_tables))
    except UnexpectedInput as error:
        raise CheckError([explain(error, source.text, source, _parser())[0]]) from None


def parse_tokens(source: Source) -> lark.Tree[lark.Token]:
    """Lark's own tree of a file without syntax errors. It keeps every keyword and sign."""
    return _parser(keeps_signs=True).parse(source.text, start="file")


def allow_nesting() -> None:
    """Makes room for the passes that recurse over a tree within the nesting limit."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), limits.NESTING * _FRAMES_PER_LEVEL))


def _parse(text: str, source: Source, start: str, reads_tables: bool = True) -> object:
    allow_nesting()
    blanked, tables = without_tables(text, source) if reads_tables else (text, {})
    if tables:
        with suppress(UnexpectedInput):  # An error is explained by the text as it is, and an index is no table.
            return build(_parser().parse(blanked, start=start), source, tables)
    return build(_parser().parse(text, start=start), source, {})


def _declaration_around(text: str, position: int) -> tuple[int, int]:
    """The extent of the top-level declaration at a position, guessed from the least indented keywords."""
    matches = list(_DECLARATION_START.finditer(text))
    indent = min((len(match[1]) for match in matches), default=0)
    starts = [0, *(match.start() for match in matches if len(match[1]) == indent), len(text)]
    after = bisect_right(starts, position, hi=len(starts) - 1)
    return starts[after - 1], starts[after]


def _parser(keeps_signs: bool = False) -> Lark:
    return cached_parser("oomdp", ("file", "formula"), keeps_signs)


@cache
def cached_parser(name: str, starts: tuple[str, ...], keeps_signs: bool = False) -> Lark:
    """The parser of a grammar in `grammar/`. It is kept on disk whole, as `Lark.load` takes seven times as long."""
    grammar = files("oomdp_lang.grammar").joinpath(f"{name}.lark").read_text(encoding="utf-8")
    folder, key = cache_folder("parser"), f"{__version__} {lark.__version__} {sys.version} {keeps_signs} {grammar}"
    if pickled := recall(folder, key):
        return cast(Lark, _Unpickler(io.BytesIO(pickled)).load())
    parser = Lark(grammar, parser="lalr", start=list(starts), propagate_positions=True, keep_all_tokens=keeps_signs)
    _Pickler(saved := io.BytesIO()).dump(parser)
    keep(folder, key, saved.getvalue())
    return parser


class _Pickler(pickle.Pickler):
    def persistent_id(self, part: object) -> int | None:
        return _SINGLETON_NUMBERS.get(id(part))


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, number: int) -> object:
        return _SINGLETONS[number]
