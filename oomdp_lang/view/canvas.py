"""Paints smooth shapes and text with Pillow. Each outline is rendered once, and then only pasted."""

import math
from functools import cache, lru_cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from oomdp_lang.errors import printable
from oomdp_lang.model.view_styles import COLOURS

INK, FAINT, RULE, PAPER = 0x24272D, 0x666C76, 0xE2E0D9, COLOURS["white"]
FONT_SIZE = 13
FARTHEST = 1e5
"""Pixels are clamped to this, far outside any picture."""
_FINENESS = 4

XY = tuple[float, float]


def _round(corners: int, radii: tuple[float, ...] = (0.5,)) -> list[XY]:
    turns = [2 * math.pi * corner / corners for corner in range(corners + 1)]
    return [(radii[n % len(radii)] * math.sin(t), -radii[n % len(radii)] * math.cos(t)) for n, t in enumerate(turns)]


_ARM = [(0.0, -0.17), (0.3, -0.47), (0.47, -0.3)]
_OUTLINES = {
    name: np.array(points)
    for name, points in {
        "circle": _round(48),
        "square": [(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)],
        "diamond": _round(4, (0.56,)),
        "triangle": [(0.0, -0.5), (0.5, 0.5), (-0.5, 0.5)],
        "star": [(x, y + 0.04) for x, y in _round(10, (0.6, 0.27))],
        "ring": _round(48) + _round(48, (0.38,)),
        "cross": [
            _ for x, y in ((1, 0), (0, 1), (-1, 0), (0, -1)) for _ in ((a * x - b * y, a * y + b * x) for a, b in _ARM)
        ],
        "arrow": [(0.0, -0.5), (0.45, 0.0), (0.16, 0.0), (0.16, 0.5), (-0.16, 0.5), (-0.16, 0.0), (-0.45, 0.0)],
        "line": [(-0.06, -0.5), (0.06, -0.5), (0.06, 0.5), (-0.06, 0.5)],
    }.items()
}


def rgb(colour: int) -> tuple[int, ...]:
    return tuple(colour.to_bytes(3))


def ink_on(colour: int) -> int:
    red, green, blue = rgb(colour)
    return INK if 0.3 * red + 0.59 * green + 0.11 * blue > 150 else PAPER


def text_width(text: str, size: int = FONT_SIZE) -> int:
    return _lettering(text, size).width


class Canvas:
    """Its y runs down, and angles are clockwise degrees."""

    def __init__(self, image: Image.Image) -> None:
        self.image = image

    @staticmethod
    def blank(width: int, height: int) -> "Canvas":
        return Canvas(Image.new("RGB", (width, height), rgb(PAPER)))

    def shape(self, kind: str, centre: XY, size: XY, colour: int, angle: float = 0.0) -> None:
        if kind not in _OUTLINES or not (size[0] and size[1]):
            return
        (x, within_x), (y, within_y) = (divmod(round(part * _FINENESS), _FINENESS) for part in centre)
        reach = math.ceil(0.65 * math.hypot(*size)) + 1
        width, height = self.image.size
        window = max(-reach, -x), max(-reach, -y), min(reach, width - x), min(reach, height - y)
        if window[0] < window[2] and window[1] < window[3]:
            mask, left, top = _silhouette(kind, size, angle % 360, (within_x, within_y), window)
            self.image.paste(rgb(colour), (x + left, y + top), mask)

    def line(self, start: XY, end: XY, thickness: float, colour: int, has_head: bool = False) -> None:
        run, rise = end[0] - start[0], end[1] - start[1]
        length, angle = math.hypot(run, rise), math.degrees(math.atan2(run, -rise))
        if not length:
            return
        head = min(length, 5 + 2.5 * thickness) * has_head

        def along(distance: float) -> XY:
            return start[0] + run * distance / length, start[1] + rise * distance / length

        shaft = length - 0.9 * head
        self.shape("square", along(shaft / 2), (thickness, shaft + thickness / 2 * (not has_head)), colour, angle)
        self.shape("triangle", along(length - head / 2), (0.9 * head, head), colour, angle)

    def text(self, text: str, at: XY, colour: int = INK, size: int = FONT_SIZE, align: float = 0.5) -> None:
        """`align` is the share of the text that lies left of the point."""
        if text:
            mask = _lettering(text, size)
            self.image.paste(rgb(colour), (round(at[0] - align * mask.width), round(at[1] - mask.height / 2)), mask)

    def tag(self, text: str, at: XY, size: int) -> None:
        """Text that stays legible on any ground, and inside the picture."""
        half = text_width(text, size) / 2 + 2
        at = max(half, min(at[0], self.image.width - half)), at[1]
        self.shape("square", at, (2 * half, size + 3), PAPER)
        self.text(text, at, INK, size)


@lru_cache(maxsize=1024)
def _silhouette(
    kind: str, size: XY, angle: float, offset: tuple[int, int], window: tuple[int, int, int, int]
) -> tuple[Image.Image, int, int]:
    """The coverage of the pixels within a window round the centre, and where it starts."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    points = (_OUTLINES[kind] * size) @ [[cos, sin], [-sin, cos]] + np.divide(offset, _FINENESS)
    left, top = np.maximum(np.floor(points.min(axis=0)), window[:2]).astype(int).tolist()
    right, bottom = np.minimum(np.ceil(points.max(axis=0)), window[2:]).astype(int).tolist()
    mask = Image.new("L", (max(1, right - left) * _FINENESS, max(1, bottom - top) * _FINENESS))
    ImageDraw.Draw(mask).polygon(((points - (left, top)) * _FINENESS - 0.25).ravel().tolist(), 255)
    return mask.reduce(_FINENESS), left, top


@lru_cache(maxsize=4096)
def _lettering(text: str, size: int) -> Image.Image:
    font, text = _font(size), printable(text)
    mask = Image.new("L", (math.ceil(font.getlength(text)) + 1, 2 * math.ceil(0.7 * size)))
    ImageDraw.Draw(mask).text((0.5, mask.height / 2), text, 255, font, anchor="lm")
    return mask


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, for its many alphabets. Finding the file spares the import."""
    package = find_spec("matplotlib")
    assert package and package.origin
    path = Path(package.origin).parent / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf"
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)
