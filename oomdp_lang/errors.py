"""The root of the errors that users see, and the phrases that messages share."""

import difflib
from collections.abc import Iterable


class OomdpError(Exception):
    """The root of all errors that the input or the model causes."""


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
