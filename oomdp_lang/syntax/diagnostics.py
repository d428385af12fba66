"""The errors that users see."""

import difflib
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from oomdp_lang.syntax.source import Span

_EXCERPT_MARGIN = 100


@dataclass(frozen=True)
class Diagnostic:
    span: Span
    message: str
    notes: tuple[str, ...] = ()
    severity: str = "error"

    def __str__(self) -> str:
        notes = [f"  {note}" for note in self.notes]
        return "\n".join(
            map(printable, [f"{self.span}: {self.severity}: {self.message}", *_excerpt(self.span), *notes])
        )


class OomdpError(Exception):
    """The root of all errors that the input or the model causes."""


class LocatedError(OomdpError):
    """An error with places in a file."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = tuple(diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class CheckError(LocatedError):
    """Everything that is wrong in a text."""


def printable(text: str) -> str:
    """The text without the control characters that a terminal would obey."""
    return "".join(char if char.isprintable() else " " if char.isspace() else "\ufffd" for char in text)


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message: the known word that is nearest, if any is near."""
    by_lower_case = {name.lower(): name for name in known if name != word}
    near = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f"; did you mean `{by_lower_case[near[0]]}`?" if near else ""


def unknown(what: str, word: str, known: Iterable[str]) -> str:
    """The message for a name that is not among a few known ones."""
    names = list(known)
    listing = f"; choose from {', '.join(names[:20])}" if names else ""
    return f"there is no {what} `{word}`" + (suggestion(word, names) or listing)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _excerpt(span: Span) -> list[str]:
    column = span.column - 1
    line = span.source.text[span.start - column :].partition("\n")[0]
    before = line[max(0, column - _EXCERPT_MARGIN) : column].expandtabs(4)
    rest = line[column : column + _EXCERPT_MARGIN]
    carets = "^" * max(1, _width(rest[: span.end - span.start]))
    number = str(span.line)
    return [f"  {number} | {before}{rest}", f"  {' ' * len(number)} | {' ' * _width(before)}{carets}"]


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)
