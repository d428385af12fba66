"""Grids of characters."""

from oomdp_lang.value_classes import value_class


@value_class
class Grid:
    """A rectangle of characters. It prints as the literal that gives it."""

    rows: tuple[str, ...]
    """The bottom row first."""

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.rows[0])

    @property
    def height(self) -> int:
        """The number of rows."""
        return len(self.rows)

    def contains(self, x: int, y: int) -> bool:
        """Whether the place lies within the edges."""
        return 0 <= x < self.width and 0 <= y < self.height

    def cells(self, characters: str) -> tuple[tuple[int, int], ...]:
        """The places of these characters, row by row from the bottom."""
        return tuple((x, y) for y, row in enumerate(self.rows) for x, char in enumerate(row) if char in characters)

    def __str__(self) -> str:
        return "\n".join(['grid """', *reversed(self.rows), '"""'])
