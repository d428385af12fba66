"""Draws a state in characters."""

import math
import unicodedata
from collections.abc import Iterator, Sequence

from oomdp_lang.errors import printable
from oomdp_lang.model.marks import Tile
from oomdp_lang.model.view_styles import COLOURS
from oomdp_lang.view.board import Board, Frame
from oomdp_lang.view.canvas import XY, rgb
from oomdp_lang.view.scene import Fact, Shape, shortened

_COLUMNS, _ROWS, _MOST_CELLS = 60, 20, 100
_GAUGE = 20
_STROKES = "-/|\\"
_PLAIN = {"circle": "o", "square": "#", "diamond": "%", "triangle": "^", "star": "*", "ring": "o", "cross": "x"}
_UNCOLOURED = (COLOURS["black"], COLOURS["white"], COLOURS["floor"])

Cell = tuple[str, int]
_BLANK: Cell = (" ", COLOURS["floor"])


def coloured(text: str, colour: int, is_on: bool) -> str:
    """Black and white are left to the terminal, whose background may be either."""
    if not is_on or colour in _UNCOLOURED:
        return text
    red, green, blue = (max(0, (channel - 35) // 40) for channel in rgb(colour))
    return f"\x1b[1;38;5;{16 + 36 * red + 6 * green + blue}m{text}\x1b[0m"


def fact_lines(facts: Sequence[Fact]) -> list[str]:
    width, lines = max((len(fact.name) for fact in facts), default=0), []
    for name, text, share in facts:
        gauge = "" if share is None else f"[{'#' * round(share * _GAUGE):<{_GAUGE}}]"
        lines.append(printable(f"{name:<{width}}  {shortened(text, 200):<8} {gauge}".rstrip()))
    return lines


class Characters:
    """A board in text. A cell is two columns wide, so a wall fits between two cells."""

    def __init__(self, board: Board) -> None:
        self._board, self._letters = board, dict[str, str]()
        taken = {_look(char, tile)[0] for char, tile in board.view.tiles.items()}
        for name in (mark.name for mark in reversed(board.view.marks) if mark.name):
            free = [char for char in name.upper() + name.lower() if char.isalpha() and char not in taken]
            taken.add(self._letters.setdefault(name, (free or ["?"])[0]))

    def symbol(self, shape: Shape) -> str:
        return shape.glyph or self._letters.get(shape.mark.name) or _PLAIN.get(shape.kind, "+")

    def lines(self, shapes: Sequence[Shape], has_colour: bool) -> list[str]:
        frame = self._frame(shapes)
        rows = self._ground(frame)
        for shape in shapes:
            for column, row, char in self._strokes(shape, frame):
                if 0 <= column < frame.width and 0 <= row < frame.height:
                    rows[row][column] = char, shape.colour
        edge = "+" + "-" * frame.width + "+"
        return [edge, *(f"|{_joined(row, has_colour)}|" for row in rows), edge]

    def _frame(self, shapes: Sequence[Shape]) -> Frame:
        x, y, width, height = self._board.frame(shapes)
        across, up = round(x[1] - x[0]), round(y[1] - y[0])
        if self._board.has_cells and max(across, up) <= _MOST_CELLS:
            return Frame((x[0] - 0.25, x[1] + 0.25), y, 2 * across + 1, up)
        if self._board.view.grid and 0 < min(across, up) <= max(across, up) <= _MOST_CELLS:
            return Frame(x, y, 2 * across, up)
        scale = min(_COLUMNS / width, 2 * _ROWS / height)
        return Frame(x, y, max(1, round(width * scale)), max(1, round(height * scale / 2)))

    def _ground(self, frame: Frame) -> list[list[Cell]]:
        looks = {ord(char): _look(char, tile) for char, tile in self._board.view.tiles.items()}
        rows = [[looks.get(code, _BLANK) for code in row] for row in self._board.characters(frame).tolist()]
        for row in rows if self._is_ruled(frame) else ():
            row[1::2] = [(".", cell[1]) if cell == _BLANK else cell for cell in row[1::2]]
            centres = [_BLANK, *row[1::2], _BLANK]
            row[::2] = [a if a[0] == b[0] == "#" else _BLANK for a, b in zip(centres, centres[1:], strict=False)]
        return rows

    def _is_ruled(self, frame: Frame) -> bool:
        return self._board.has_cells and frame.scale == (2, 1)

    def _strokes(self, shape: Shape, frame: Frame) -> Iterator[tuple[int, int, str]]:
        x, y = frame.locate(shape.x, shape.y)
        if shape.has_end:
            yield from _line((x, y), frame.locate(shape.to_x, shape.to_y), shape.glyph, frame, self._is_ruled(frame))
            return
        # A point on the far edge of a continuous board still belongs to its last row or column.
        column, row = math.floor(x) - (x == frame.width), math.floor(y) - (y == frame.height)
        width, height = frame.measure(shape)
        if shape.is_sized and not (width and height):
            return
        if shape.kind != "text" or shape.glyph:
            columns, rows = _covered(x, width, frame.width) or [column], _covered(y, height, frame.height) or [row]
            if self._is_ruled(frame) and width <= 2:
                columns = [column]
            for i, j in ((i, j) for j in rows for i in columns):
                distance = math.hypot((i + 0.5 - x) / max(1, width), (j + 0.5 - y) / max(1, height))
                if shape.kind == "square" or len(rows) < 3 or 0.35 * (shape.kind == "ring") <= distance <= 0.5:
                    yield i, j, self.symbol(shape)
        if shape.label and shape.owner < 0 and not shape.glyph:
            label = shape.label[:2] if self._is_ruled(frame) and shape.kind != "text" else shape.label
            yield from ((column - len(label) // 2 + n, row, char) for n, char in enumerate(label))


def _look(char: str, tile: Tile) -> Cell:
    return (printable(tile.glyph or char), tile.colour) if tile.glyph or tile.colour != COLOURS["floor"] else _BLANK


def _covered(centre: float, size: float, count: int) -> Sequence[int]:
    """The rows or columns whose middles lie strictly within a length."""
    return range(max(0, math.floor(centre - size / 2 + 0.5)), min(count, math.ceil(centre + size / 2 - 0.5)))


def _line(start: XY, end: XY, glyph: str, frame: Frame, is_ruled: bool) -> Iterator[tuple[int, int, str]]:
    run, rise = end[0] - start[0], end[1] - start[1]
    char = glyph or _STROKES[round(math.atan2(-2 * rise, run) / (math.pi / 4)) % 4]
    if is_ruled and not glyph and not rise and start[1] % 1 == 0:
        char, start = "_", (start[0], start[1] - 0.5)
    steps = min(math.ceil(max(abs(run), abs(rise), 1)), 10 * (frame.width + frame.height))
    for share in ((step + 0.5) / steps for step in range(steps)):
        yield math.floor(start[0] + share * run), math.floor(start[1] + share * rise), char


def _joined(row: Sequence[Cell], has_colour: bool) -> str:
    parts, is_covered = [], False
    for char, colour in row:
        if not is_covered:
            parts.append(coloured(char, colour, has_colour))
        is_covered = not is_covered and unicodedata.east_asian_width(char) in "WF"
    return "".join(parts)
