"""Draws facts as text: rows with gauges where there is nothing else to draw, and a caption under a picture."""

from collections.abc import Sequence

from oomdp_lang.model import types
from oomdp_lang.model.view_styles import COLOURS
from oomdp_lang.view.canvas import FAINT, RULE, Canvas, text_width
from oomdp_lang.view.scene import Fact, shortened

LINE = 20
PANEL_WIDTH = 400
_MARGIN, _ROW, _GAP = 12, 28, 16
_LETTER = 7.6


def paint_panel(facts: Sequence[Fact]) -> Canvas:
    canvas = Canvas.blank(PANEL_WIDTH, 2 * _MARGIN + _ROW * max(1, len(facts)))
    names = [shortened(fact.name, 24) for fact in facts]
    left = _MARGIN + max(map(text_width, names), default=0) + _GAP
    for row, (name, fact) in enumerate(zip(names, facts, strict=True)):
        y, start, end = _MARGIN + _ROW * (row + 0.5), left + 64, PANEL_WIDTH - _MARGIN
        canvas.text(name, (_MARGIN, y), FAINT, align=0)
        canvas.text(shortened(fact.text, int((end - left) / _LETTER)), (left, y), align=0)
        if fact.share is not None and len(fact.text) <= 7:
            for share, colour in ((1.0, RULE), (fact.share, COLOURS["blue"])):
                canvas.shape("square", (start + share * (end - start) / 2, y), (share * (end - start), 12), colour)
    return canvas


def value_room(type_: types.Type, names: Sequence[str]) -> int:
    """The letters that a value of this type usually needs."""
    match type_:
        case types.Tuple():
            return sum(value_room(item, names) + 2 for item in type_.items)
        case types.Number(is_real=False, bounds=(low, high)):
            return max(len(str(low)), len(str(high))) + 1
        case types.Enum():
            return max(map(len, type_.members), default=1)
        case types.Ref():
            return max([4, *map(len, names)])
    return 10 if isinstance(type_, types.Number) else 5


class Caption:
    """A slot for each key of the legend and each fact. Slots never move, so a task's pictures are of one size."""

    def __init__(self, keys: Sequence[str], facts: Sequence[tuple[str, int]], width: int) -> None:
        self._rooms = [
            min(room, int((width - 2 * _MARGIN - text_width(shortened(n, 24))) / _LETTER)) for n, room in facts
        ]
        self._keys, lines = _flow([18 + text_width(shortened(key, 24)) for key in keys], width, 0)
        needs = (text_width(shortened(name, 24)) + 6 + room * _LETTER for name, room in facts)
        self._facts, lines = _flow(list(needs), width, lines)
        self.height = LINE * lines + 6 * bool(lines)

    def paint(self, canvas: Canvas, top: int, keys: Sequence[tuple[str, str, int]], facts: Sequence[Fact]) -> None:
        for (x, y), (name, kind, colour) in zip(self._keys, keys, strict=True):
            canvas.shape(kind, (x + 6, top + y), (12, 12), colour, 90 * (kind in ("arrow", "line")))
            canvas.text(shortened(name, 24), (x + 18, top + y), FAINT, align=0)
        for (x, y), room, fact in zip(self._facts, self._rooms, facts, strict=True):
            name = shortened(fact.name, 24)
            canvas.text(name, (x, top + y), FAINT, align=0)
            canvas.text(shortened(fact.text, max(2, room + 1)), (x + text_width(name) + 6, top + y), align=0)


def _flow(widths: Sequence[float], width: int, line: int) -> tuple[list[tuple[float, float]], int]:
    """The place of each item, from a line on, and the next free line."""
    places, x = [], float(_MARGIN)
    for own in widths:
        if x > _MARGIN and x + own > width - _MARGIN:
            x, line = _MARGIN, line + 1
        places.append((x, LINE * (line + 0.5)))
        x += own + _GAP
    return places, line + bool(widths)
