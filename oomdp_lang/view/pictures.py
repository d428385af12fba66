"""A state as an image or as text."""

import base64
import io
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from oomdp_lang.arguments import as_path, expect, flag
from oomdp_lang.errors import OomdpError, printable
from oomdp_lang.files import writing
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.view.board import Board
from oomdp_lang.view.canvas import PAPER, Canvas
from oomdp_lang.view.network import Network
from oomdp_lang.view.panel import PANEL_WIDTH, Caption, paint_panel, value_room
from oomdp_lang.view.scene import Fact, Scene, Shape
from oomdp_lang.view.terminal import Characters, coloured, fact_lines

_NARROWEST = 300
_MOST_IN_CAPTION, _MOST_IN_PANEL, _MOST_KEYS = 10, 30, 12
_TEXT_WIDTH = 80
_BLANK = Fact("", "")


@dataclass(frozen=True, eq=False)
class Picture:
    """The bytes of an image file. A notebook shows it."""

    data: bytes = field(repr=False)
    form: str

    def save(self, path: str | Path, overwrite: bool = False) -> None:
        path = as_path(path)
        check_suffix(path, [self.form])
        with writing(path, overwrite) as file:
            file.write(self.data)

    def html(self, most_width: int = 50) -> str:
        """An `img` element that holds the image, at most so many ems wide."""
        source = f"data:image/{self.form};base64,{base64.b64encode(self.data).decode()}"
        return f'<img src="{source}" alt="" style="max-width: min(100%, {most_width}em)">'

    def _repr_html_(self) -> str:
        return self.html()


def check_suffix(path: Path, forms: Sequence[str]) -> None:
    if path.suffix.lower()[1:] not in forms:
        raise OomdpError(f"`{path}` must end in {' or '.join(f'.{form}' for form in forms)}")


class Painter:
    """Draws the states of one task: as a board, else as a graph, else as a panel of their attributes."""

    def __init__(self, task: Task) -> None:
        self.scene = scene = Scene(task)
        self.board = Board(scene) if scene.view.is_board else None
        self._stage: Board | Network | None = self.board or Network(scene)
        pairs = scene.undrawn
        if isinstance(self._stage, Network):
            nodes = set(self._stage.nodes)
            pairs, self._stage = [pair for pair in pairs if pair[0] not in nodes], self._stage if nodes else None
        self._pairs = [] if scene.view.shown else pairs

    def image(self, state: State) -> Image.Image:
        if self._stage is None:
            return paint_panel(sorted(self._slots(state, _MOST_IN_PANEL), key=_BLANK.__eq__)).image
        shapes = self.scene.shapes(state)
        stage = self._stage.paint(state, shapes).image
        canvas = Canvas.blank(self._width, stage.height + self._caption.height)
        canvas.image.paste(stage, ((self._width - stage.width) // 2, 0))
        facts = self._slots(state, _MOST_IN_CAPTION)
        self._caption.paint(canvas, stage.height - 2, self._keys(shapes), facts)
        return canvas.image

    def text(self, state: State, has_colour: bool) -> str:
        if self._stage is None:
            return "\n".join(fact_lines(self._facts(state, _MOST_IN_PANEL)))
        if self.board is None:
            return "\n".join(fact_lines(self.scene.shown(state) + self.scene.object_facts(state, self.scene.changing)))
        shapes, names = self.scene.shapes(state), self.scene.model.population.names
        lines, symbol = self._characters.lines(shapes, has_colour), self._characters.symbol
        keys = {(symbol(shape), shape.mark.name): shape for shape in shapes if shape.mark.is_in_legend}
        legend = (f"{coloured(char, s.colour, has_colour)} {printable(name)}" for (char, name), s in keys.items())
        labels = [Fact(names[shape.owner], shape.label) for shape in shapes if shape.label and shape.owner >= 0]
        facts = [*labels[:_MOST_IN_PANEL], *self._facts(state, _MOST_IN_PANEL)]
        caption = ", ".join(printable(f"{fact.name}: {fact.text}").replace(" ", "\0") for fact in facts)
        wrapped = [line.replace("\0", " ") for line in textwrap.wrap(caption, _TEXT_WIDTH)]
        return "\n".join([*lines, *filter(None, ["   ".join(list(legend)[:_MOST_KEYS])]), *wrapped])

    def _facts(self, state: State, most: int) -> list[Fact]:
        """Those that nothing else shows, of the objects that exist."""
        pairs, facts = self.scene.of_existing(state, self._pairs), self.scene.shown(state) or self.scene.counts(state)
        facts += [self.scene.attribute_fact(state, *pair) for pair in pairs[:most]]
        return facts + [Fact("and", f"{len(pairs) - most:,} more")] * (len(pairs) > most)

    def _slots(self, state: State, most: int) -> list[Fact]:
        """The facts of a picture, whose size must not change: those of an object that does not exist are blank."""
        scene, first, rest = self.scene, self._pairs[:most], self._pairs[most:]
        existing, more = set(scene.of_existing(state, first)), len(scene.of_existing(state, rest))
        facts = [scene.attribute_fact(state, *pair) if pair in existing else _BLANK for pair in first]
        last = Fact("and", f"{more:,} more") if more else _BLANK
        return (scene.shown(state) or scene.counts(state)) + facts + [last] * bool(rest)

    @cached_property
    def _characters(self) -> Characters:
        assert self.board
        return Characters(self.board)

    @property
    def _width(self) -> int:
        return max(_NARROWEST, self._stage.width) if self._stage else PANEL_WIDTH

    @cached_property
    def _key_names(self) -> list[str]:
        if isinstance(self._stage, Network):
            return [f"{link.owner.name}.{link.name}" for link in self._stage.links[:_MOST_KEYS]]
        marks = [mark for mark in self.scene.view.marks if mark.is_in_legend]
        names = list(dict.fromkeys(mark.name for mark in marks if mark.owners or "owner" not in mark.fields))
        return names[:_MOST_KEYS] if names[1:] else []

    def _keys(self, shapes: Sequence[Shape]) -> list[tuple[str, str, int]]:
        """Each name of the legend, with the look of the last shape that bears it. One that none bears is blank."""
        if isinstance(self._stage, Network):
            return [
                (name, "arrow", c) for name, c in zip(self._key_names, self._stage.edge_colours.values(), strict=False)
            ]
        looks = {shape.mark.name: (shape.kind, shape.colour) for shape in shapes if not shape.has_end}
        return [(name, *looks[name]) if name in looks else ("", "text", PAPER) for name in self._key_names]

    @cached_property
    def _caption(self) -> Caption:
        names = self.scene.model.population.names
        rooms = [(name, value_room(value.type, names)) for name, value in self.scene.view.shown]
        rooms = rooms or [(name, value_room(type_, names)) for name, type_ in self.scene.counted.items()]
        for id_, attribute in self._pairs[:_MOST_IN_CAPTION]:
            room = value_room(attribute.type, names)
            rooms.append(
                (f"{names[id_]}.{attribute.name}", attribute.cell_count * (room + 9) if attribute.axes else room)
            )
        return Caption(self._key_names, rooms + [("and", 14)] * (len(self._pairs) > _MOST_IN_CAPTION), self._width)


@lru_cache(maxsize=16)
def painter_of(task: Task) -> Painter:
    return Painter(task)


def _state(subject: State | Task) -> State:
    expect(subject, State | Task, "a state or a task")
    return subject.reset(seed=0) if isinstance(subject, Task) else subject


def picture(state: State | Task) -> Picture:
    """A PNG of a state, or of a task's start."""
    state, buffer = _state(state), io.BytesIO()
    painter_of(state.task).image(state).save(buffer, "png")
    return Picture(buffer.getvalue(), "png")


def pixels(state: State | Task) -> np.ndarray:
    """The picture as bytes by row, column and colour. All states of a task give one size."""
    state = _state(state)
    return np.array(painter_of(state.task).image(state))


def text(state: State | Task, colour: bool = False) -> str:
    """The picture in characters, with ANSI colours if asked."""
    state = _state(state)
    return painter_of(state.task).text(state, flag(colour, "colour"))
