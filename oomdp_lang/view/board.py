"""Draws a view whose marks have positions."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from PIL import Image

from oomdp_lang.model.marks import Limits
from oomdp_lang.model.view_styles import COLOURS
from oomdp_lang.runtime.state import State
from oomdp_lang.view.canvas import FARTHEST, INK, RULE, XY, Canvas, ink_on, rgb, text_width
from oomdp_lang.view.scene import Scene, Shape

MARGIN = 12
_SIDE, _LARGEST_CELL, _MOST_CELLS = 440, 64, 2000
_MOST_STRETCH = 5
_PLAIN_SIZE = 20
_RULED_CELL, _LETTERED_CELL = 14, 9


class Frame(NamedTuple):
    """The edges of the board in the domain's units, and its size in pixels or in characters."""

    x: Limits
    y: Limits
    width: int
    height: int

    @property
    def scale(self) -> XY:
        return self.width / (self.x[1] - self.x[0]), self.height / (self.y[1] - self.y[0])

    def locate(self, x: float, y: float, margin: float = 0) -> XY:
        across, down = self.scale
        return _clamped(margin + (x - self.x[0]) * across), _clamped(margin + (self.y[1] - y) * down)

    def measure(self, shape: Shape) -> XY:
        across, down = self.scale
        return _clamped(abs(shape.width) * across), _clamped(abs(shape.height) * down)

    def centres(self) -> tuple[np.ndarray, np.ndarray]:
        """The x of each column and the y of each row."""
        across, down = self.scale
        return self.x[0] + (np.arange(self.width) + 0.5) / across, self.y[1] - (np.arange(self.height) + 0.5) / down


def _clamped(pixels: float) -> float:
    return pixels if -FARTHEST < pixels < FARTHEST else FARTHEST if pixels > 0 else -FARTHEST


class Board:
    def __init__(self, scene: Scene) -> None:
        self.scene, self.view = scene, scene.view
        self.has_cells = False
        crowd = sum(len(mark.owners) for mark in self.view.marks)
        self._plain_size = max(2, min(_PLAIN_SIZE, round(_SIDE / 2 / (crowd or 1) ** 0.5)))
        self._fixed: Frame | None = None
        if area := self.view.area:
            edge = area.has_cells / 2
            x, y = ((low - edge, high + edge) for low, high in (area.x, area.y))
            across, up = x[1] - x[0], y[1] - y[0]
            self.has_cells = area.has_cells and max(across, up) <= _MOST_CELLS
            if self.has_cells or (self.view.grid and 1 <= min(across, up) <= max(across, up) <= _MOST_CELLS):
                cell = max(1, min(_LARGEST_CELL, int(_SIDE / max(across, up))))
                self._fixed = Frame(x, y, round(across * cell), round(up * cell))
            elif across and up:
                width, height = (round(_SIDE * max(side / max(across, up), 1 / _MOST_STRETCH)) for side in (across, up))
                self._fixed = Frame(x, y, width, height)
        self.width = 2 * MARGIN + (self._fixed.width if self._fixed else _SIDE)
        self.height = 2 * MARGIN + (self._fixed.height if self._fixed else _SIDE)

    def frame(self, shapes: Sequence[Shape]) -> Frame:
        """Without an area, the smallest square that holds these shapes and those of a start state."""
        if self._fixed:
            return self._fixed
        corners = np.array([*self._first_corners, *_corners(shapes)] or [(0.0, 0.0)]).clip(-1e300, 1e300)
        low, high = corners.min(axis=0), corners.max(axis=0)
        reach = max(0.6 * (high - low).max(), 1e-9 * np.abs(corners).max()) or 1.0
        x, y = ((float(middle - reach), float(middle + reach)) for middle in (low + high) / 2)
        return Frame(x, y, _SIDE, _SIDE)

    def characters(self, frame: Frame) -> np.ndarray:
        """The code point of the grid's cell at each row and column of a frame, or 0."""
        grid, (xs, ys) = self.view.grid, frame.centres()
        if grid is None:
            return np.zeros((frame.height, frame.width), np.uint32)
        cells = np.pad(np.frombuffer("".join(grid.rows).encode("utf-32-le"), np.uint32).reshape(grid.height, -1), 1)
        columns, rows = (
            np.floor(centres + self._cell_shift).clip(-1, count).astype(int) + 1
            for centres, count in ((xs, grid.width), (ys, grid.height))
        )
        return cells[np.ix_(rows, columns)]

    def paint(self, state: State, shapes: Sequence[Shape]) -> Canvas:
        canvas, frame = Canvas(self.ground.copy()), self.frame(shapes)
        plain = max(3.0, 0.72 * frame.scale[0]) if self.has_cells else self._plain_size
        tags = []
        for shape in shapes:
            centre = frame.locate(shape.x, shape.y, MARGIN)
            size = frame.measure(shape) if shape.is_sized else (plain, plain)
            if shape.has_end:
                end, thickness = frame.locate(shape.to_x, shape.to_y, MARGIN), size[0] if shape.is_sized else 2.5
                canvas.line(centre, end, thickness, shape.colour, shape.kind == "arrow")
                centre, size = ((centre[0] + end[0]) / 2, (centre[1] + end[1]) / 2), (0, 0)
            else:
                canvas.shape(shape.kind, centre, size, shape.colour, shape.angle)
            if shape.glyph or shape.label:
                tags += _write(shape, centre, size, canvas)
        for text, place in tags:
            canvas.tag(text, place, 11)
        return canvas

    @cached_property
    def ground(self) -> Image.Image:
        """The floor and the grid, which are the same in every state."""
        frame = self._fixed or Frame((0, 1), (0, 1), _SIDE, _SIDE)
        characters = self.characters(frame)
        colours = np.full((*characters.shape, 3), rgb(COLOURS["floor"]), np.uint8)
        cell = round(frame.scale[0])
        if self.has_cells and cell >= _RULED_CELL:
            colours[::cell], colours[:, ::cell] = rgb(RULE), rgb(RULE)
        for char, tile in self.view.tiles.items():
            if tile.colour != COLOURS["floor"]:
                colours[characters == ord(char)] = rgb(tile.colour)
        canvas = Canvas.blank(self.width, self.height)
        canvas.image.paste(rgb(RULE), (MARGIN - 1, MARGIN - 1, self.width - MARGIN + 1, self.height - MARGIN + 1))
        canvas.image.paste(Image.fromarray(colours), (MARGIN, MARGIN))
        for char, tile in self.view.tiles.items() if self.view.grid and cell >= _LETTERED_CELL else ():
            for x, y in self.view.grid.cells(char) if self.view.grid and tile.glyph else ():
                centre = frame.locate(x + 0.5 - self._cell_shift, y + 0.5 - self._cell_shift, MARGIN)
                canvas.text(tile.glyph, centre, ink_on(tile.colour), _letter_size(cell))
        return canvas.image

    @property
    def _cell_shift(self) -> float:
        """A whole number is a cell's centre, but among real positions it is the cell's corner."""
        return 0.5 if self.view.area and self.view.area.has_cells else 0.0

    @cached_property
    def _first_corners(self) -> list[XY]:
        return _corners(self.scene.shapes(self.scene.task.reset(seed=0)))


def _corners(shapes: Sequence[Shape]) -> list[XY]:
    corners = [(s.x + side * s.width / 2, s.y + side * s.height / 2) for s in shapes for side in (-1, 1)]
    return corners + [(shape.to_x, shape.to_y) for shape in shapes if shape.has_end]


def _letter_size(room: float) -> int:
    return round(min(24, max(9, 0.3 * room + 6)))


def _write(shape: Shape, centre: XY, size: XY, canvas: Canvas) -> list[tuple[str, XY]]:
    """Writes what fits inside the shape. Gives what must stand below it."""
    is_bare, letters = shape.kind == "text", _letter_size(min(size))
    ink = shape.colour if is_bare or shape.kind == "ring" else ink_on(shape.colour) if size[0] else INK
    if min(size) >= _LETTERED_CELL or is_bare or shape.has_end:
        canvas.text(shape.glyph, centre, ink, letters)
    if not shape.label:
        return []
    room = size[0] * (0.95 if shape.kind == "square" else 0.7)
    for height in () if shape.glyph else (letters, min(letters, 13), min(letters, 11)):
        if is_bare or (text_width(shape.label, height) <= room and size[1] >= height):
            canvas.text(shape.label, centre, ink, height)
            return []
    return [(shape.label, (centre[0], min(centre[1] + size[1] / 2 + 9 * bool(size[1]), canvas.image.height - 7)))]
