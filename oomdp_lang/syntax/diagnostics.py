"""Errors that point at places in a text."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from oomdp_lang.errors import OomdpError, printable, shortened
from oomdp_lang.syntax.source import Span

_EXCERPT_MARGIN = 100


@dataclass(frozen=True)
class Diagnostic:
    """An error or a warning at a place in a text. It prints with the line that it points at."""

    span: Span
    message: str
    notes: tuple[str, ...] = ()
    severity: str = "error"

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", shortened(self.message))
        object.__setattr__(self, "notes", tuple(map(shortened, self.notes)))

    def __str__(self) -> str:
        notes = [f"  imported from {origin}"] if (origin := self.span.origin) else []
        notes += [f"  {note}" for note in self.notes]
        return "\n".join(
            map(printable, [f"{self.span}: {self.severity}: {self.message}", *_excerpt(self.span), *notes])
        )


class LocatedError(OomdpError):
    """An error with places in a file."""

    def __init__(self, diagnostics: Sequence[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = tuple(diagnostics)

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))

    def __repr__(self) -> str:
        return shortened(f"{type(self).__name__}({str(self)!r})")


class CheckError(LocatedError):
    """Everything that is wrong in a text."""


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
