"""The colours and shapes of a view. Each is checked into a number, so that compiled code can choose among them."""

from collections.abc import Callable

from oomdp_lang.model import ir, types
from oomdp_lang.syntax.source import Span

COLOURS = {
    "blue": 0x2F74C8,
    "orange": 0xEE8A2B,
    "green": 0x2E9E6B,
    "purple": 0x8A5CC2,
    "red": 0xD9483B,
    "teal": 0x2BA8B0,
    "yellow": 0xF2C230,
    "pink": 0xDD6FA6,
    "brown": 0x96673E,
    "grey": 0x8A9099,
    "gray": 0x8A9099,
    "black": 0x3A3F48,
    "white": 0xFFFFFF,
    "floor": 0xF7F6F2,
}
SERIES = tuple(COLOURS.values())[:10]
"""The colours that values take in turn."""
SHAPES = ("circle", "square", "diamond", "triangle", "star", "ring", "cross", "line", "arrow", "text")


def pale(colour: int) -> int:
    """The colour mixed with white."""
    return int.from_bytes(255 - (255 - channel) * 2 // 5 for channel in colour.to_bytes(3))


def number(span: Span, value: int) -> ir.Const:
    """A colour or a shape as a constant."""
    return ir.Const(span, types.INT, value)


def colour_by_value(value: ir.Expr, shade: Callable[[int], int] = int) -> ir.Expr:
    """Each value has its own colour. An enum member that is named after a colour has that one."""
    span, colours = value.span, SERIES
    if value.type == types.BOOL:
        on, off = (number(span, shade(COLOURS[name])) for name in ("green", "grey"))
        return ir.Select(span, types.INT, value, on, off)
    if isinstance(value.type, types.Enum) and value.type.members:
        colours = tuple(COLOURS.get(name, SERIES[n % len(SERIES)]) for n, name in enumerate(value.type.members))
    table = ir.Const(span, types.List(types.INT, len(colours), len(colours)), tuple(map(shade, colours)))
    return ir.Op(span, types.INT, "index", (table, ir.Op(span, types.INT, "%", (value, number(span, len(colours))))))
