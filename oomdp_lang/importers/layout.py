"""Chooses where lines break, after Wadler's "A prettier printer". The formatter then settles the indents."""

from collections.abc import Iterable
from dataclasses import dataclass

WIDTH = 112
"""Less than 120, since the indents here only approximate the formatter's."""


@dataclass(frozen=True)
class Break:
    """This text, or else a new line."""

    flat: str = " "
    outdent: int = 0


class Group:
    """Parts that stay on one line if they fit. Otherwise each of its own breaks starts a line."""

    def __init__(self, *parts: "Part", indent: int = 0) -> None:
        self.parts, self.indent = parts, indent
        self.width: int = sum(
            part.width if isinstance(part, Group) else len(part.flat if isinstance(part, Break) else part)
            for part in parts
        )


Part = str | Break | Group
SPACE, NOTHING = Break(), Break("")


def bracketed(opening: str, inside: Part, closing: str) -> Group:
    """A part between brackets, on lines of its own if it is long."""
    return Group(opening, NOTHING, inside, Break("", 2), closing, indent=2)


def separated(parts: Iterable[Part], *separator: Part) -> list[Part]:
    """The parts with the separator between each two."""
    return [piece for part in parts for piece in (*separator, part)][len(separator) :]


def laid_out(part: Part, indent: int = 0) -> str:
    """The text, for a line that starts at an indent."""
    lines = [" " * indent]
    pending: list[tuple[Part, int, bool]] = [(part, indent, False)]
    while pending:
        part, indent, is_flat = pending.pop()
        if isinstance(part, Group):
            fits = is_flat or len(lines[-1]) + part.width <= WIDTH
            pending += [(inner, indent + part.indent, fits) for inner in reversed(part.parts)]
        elif isinstance(part, str):
            lines[-1] += part
        elif is_flat:
            lines[-1] += part.flat
        else:
            lines.append(" " * min(indent - part.outdent, WIDTH // 2))
    return "\n".join(lines)


def filled(items: Iterable[str], separator: str, indent: int) -> list[str]:
    """Lines with as many of the items as fit on each. A comma also ends each line but the last."""
    lines: list[str] = []
    for item in items:
        if lines and len(lines[-1]) + len(item) <= WIDTH:
            lines[-1] += f"{separator} {item}"
        else:
            lines[-1:] = [*(line + "," * (separator == ",") for line in lines[-1:]), " " * indent + item]
    return lines
