"""Texts, and places in them."""

import re
import unicodedata
from dataclasses import field

from oomdp_lang.value_classes import value_class

IMPORTED, ORIGIN = "Imported from ", "from "
"""How the comment that heads an imported text starts, and those that give the foreign line of what follows them."""


@value_class
class Source:
    """A text, and the name by which messages call it."""

    name: str
    text: str = field(repr=False)

    @staticmethod
    def of(name: str, text: str) -> "Source":
        """The text with one spelling of line ends and accents, and no byte-order mark."""
        text = text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        return Source(name, unicodedata.normalize("NFC", text))


@value_class
class Span:
    """The characters of a text from `start` up to `end`."""

    source: Source
    start: int
    end: int

    @property
    def text(self) -> str:
        """The characters themselves."""
        return self.source.text[self.start : self.end]

    @property
    def line(self) -> int:
        """The line of the first character, counted from 1."""
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        """The column of the first character, counted from 1."""
        return self.start - self.source.text.rfind("\n", 0, self.start)

    @property
    def quoted(self) -> str:
        """The text as a message cites it: on one line, and short."""
        text = " ".join(self.text.split(maxsplit=60)[:60])
        return f"`{text if len(text) <= 60 else text[:57] + '...'}`"

    @property
    def origin(self) -> str | None:
        """In an imported text, the foreign file and line that this was made from, where a comment above gives them."""
        if not self.source.text.startswith(f"# {IMPORTED}"):
            return None
        paragraph = self.source.text[: self.start].rpartition("\n\n")[2]
        return next(reversed(re.findall(rf"^ *# {ORIGIN}(.+:\d+)$", paragraph, re.MULTILINE)), None)

    def contains(self, other: "Span") -> bool:
        """Whether the other span lies within this one, in the same text."""
        return self.source is other.source and self.start <= other.start and other.end <= self.end

    def __str__(self) -> str:
        return f"{self.source.name}:{self.line}:{self.column}"
