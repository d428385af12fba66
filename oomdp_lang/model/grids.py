"""Grids of characters."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Grid:
    rows: tuple[str, ...]
    """The bottom row first."""

    @property
    def width(self) -> int:
        return len(self.rows[0])

    @property
    def height(self) -> int:
        return len(self.rows)

    def contains(self, x: int, y: int) -> bool:
        return 0 <= x < self.width and 0 <= y < self.height

    def cells(self, characters: str) -> tuple[tuple[int, int], ...]:
        return tuple((x, y) for y, row in enumerate(self.rows) for x, char in enumerate(row) if char in characters)

    def __str__(self) -> str:
        return "\n".join(['grid """', *reversed(self.rows), '"""'])
