"""Text that parses, but not as its writer probably reads it.

Only text that a user gives is held to this. What a saved policy holds keeps the meaning that it had.
"""

import re
import unicodedata
from collections.abc import Iterator

from oomdp_lang.syntax.diagnostics import Diagnostic
from oomdp_lang.syntax.habits import comma_advice
from oomdp_lang.syntax.lexemes import LEXEME
from oomdp_lang.syntax.source import Source, Span

_LINE_ENDS = "\v\f\x1c\x1d\x1e\x85\u2028\u2029"
"""Some editors break a line at these, and others do not."""
_HIDES_CODE = re.compile(rf"[{_LINE_ENDS}](?=[^\S{_LINE_ENDS}]*[^\s#])")
_ONE_NUMBER = re.compile(r"(?<![\w.])([1-9]\d?(,\d{3})*?,0\d\d(,\d{3})*|0,0\d+)(?![\w.])")
"""`1,000` or `0,05`, which in a list would be two numbers. No one pads only the second with zeros."""


def ambiguities(source: Source) -> Iterator[Diagnostic]:
    """Comments that hide what looks like the next line, and numbers with commas that would be read as several."""
    text = source.text
    if not (_HIDES_CODE.search(text) or _ONE_NUMBER.search(text)):
        return
    for word in LEXEME.finditer(text):
        if word[0].startswith("#") and (end := _HIDES_CODE.search(text, *word.span())):
            name = f"U+{ord(end[0]):04X} {unicodedata.name(end[0], '')}".strip()
            message = f"this comment runs on past the character {name}, and hides what follows"
            yield Diagnostic(Span(source, *end.span()), message, ("type an ordinary line break there, or a space",))
        elif number := _ONE_NUMBER.match(text, word.start()):
            yield Diagnostic(Span(source, *number.span()), comma_advice(number[0]))
