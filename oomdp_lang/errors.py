"""The root of the errors that users see, and the phrases that messages share."""

import re
from collections.abc import Iterable

LONGEST_LINE = 600
"""No line of a message, and no repr, is longer."""


class OomdpError(Exception):
    """The root of all errors that the input or the model causes."""

    def __str__(self) -> str:
        return "\n".join(map(shortened, super().__str__().split("\n")))


class BudgetSpent(Exception):
    """A trial's environment was asked to go on after its last episode. A method may catch it or let it escape."""


def shortened(text: str, length: int = LONGEST_LINE) -> str:
    """The text within that length. What it quotes is cut first, and then its middle, since advice comes last."""
    if len(text) > length:
        text = re.sub("`[^`]*`", lambda quoted: _without_middle(quoted[0], length // 4), text)
    return _without_middle(text, length)


def _without_middle(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length * 3 // 5]} ... {text[5 - length * 2 // 5 :]}"


def printable(text: str) -> str:
    """The text without the control characters that a terminal would obey."""
    return "".join(char if char.isprintable() else " " if char.isspace() else "\ufffd" for char in text)


def suggestion(word: str, known: Iterable[str]) -> str:
    """The end of a message: the known word that is nearest, if any is near."""
    import difflib  # Only errors need it, and every command imports this file.

    by_lower_case = {name.lower(): name for name in known if name != word}
    near = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f"; did you mean `{by_lower_case[near[0]]}`?" if near else ""


def unknown(what: str, word: object, known: Iterable[str]) -> str:
    """The message for a name that is not among a few known ones."""
    names, word = list(known), shortened(str(word), 80)
    listing = f"; choose from {', '.join(names[:20])}" if names else ""
    return f"there is no {what} `{word}`" + (suggestion(word, names) or listing)


def counted(count: int, noun: str) -> str:
    """The number with its noun, as in `1 task` or `1,200 states`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
