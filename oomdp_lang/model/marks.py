"""The checked form of a view: what is drawn for each object or value, and on what ground."""

from collections.abc import Mapping
from dataclasses import field

from oomdp_lang.model import ir
from oomdp_lang.model.grids import Grid
from oomdp_lang.model.view_styles import SHAPES
from oomdp_lang.syntax.source import Span
from oomdp_lang.value_classes import value_class

REAL_FIELDS = ("x", "y", "to_x", "to_y", "width", "height", "angle")
WHOLE_FIELDS = ("owner", "colour", "shape", "glyph")
Point = tuple[ir.Expr, ir.Expr]
Limits = tuple[float, float]


@value_class
class Loop:
    """One level of the loops that repeat a mark."""

    local: ir.Local
    domain: ir.Domain
    condition: ir.Expr | None = None


@value_class
class Mark:
    """One shape for each pass of its nested loops."""

    span: Span
    name: str
    """What the legend calls it, if anything."""
    loops: tuple[Loop, ...]
    fields: Mapping[str, ir.Expr]
    label: tuple[str | ir.Expr, ...] = ()
    owners: range = range(0)

    @property
    def is_in_legend(self) -> bool:
        """Lines and bare labels speak for themselves."""
        is_text = getattr(self.fields["shape"], "value", None) == SHAPES.index("text")
        return bool(self.name) and "to_x" not in self.fields and (not is_text or "glyph" in self.fields)

    @property
    def expressions(self) -> tuple[ir.Expr, ...]:
        """All that the mark evaluates in a state."""
        conditions = (loop.condition for loop in self.loops)
        return tuple(part for part in (*conditions, *self.fields.values(), *self.label) if isinstance(part, ir.Expr))


@value_class
class Tile:
    """How one character of a grid is drawn."""

    colour: int
    glyph: str = ""


@value_class
class Area:
    """The part of the plane that a board shows."""

    x: Limits
    y: Limits
    has_cells: bool
    """Whole numbers are the centres of cells, and the limits are the outermost centres."""


@value_class
class View:
    """How the states of a task are drawn: on a board if objects have positions, else as a graph or a panel."""

    marks: tuple[Mark, ...]
    is_board: bool
    area: Area | None = None
    """A board without one is fitted round its marks."""
    grid: Grid | None = None
    tiles: Mapping[str, Tile] = field(default_factory=dict)
    shown: tuple[tuple[str, ir.Expr], ...] = ()
    hidden: frozenset[int] = frozenset()
