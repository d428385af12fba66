"""The colours and shapes of a view. Each is checked into a number, so that compiled code can choose among them."""

import re
from collections.abc import Callable

from oomdp_lang.model import ir, types
from oomdp_lang.model.domains import bare
from oomdp_lang.model.scope import Scope
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.diagnostics import unknown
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
    return int.from_bytes(255 - (255 - channel) * 2 // 5 for channel in colour.to_bytes(3))


def number(span: Span, value: int) -> ir.Const:
    return ir.Const(span, types.INT, value)


def check_shape(node: tree.Expr, scope: Scope) -> ir.Expr:
    def named(leaf: tree.Expr, scope: Scope) -> ir.Expr:
        if leaf.span.text not in SHAPES:
            scope.fail(leaf.span, unknown("shape", leaf.span.text, SHAPES))
        return number(leaf.span, SHAPES.index(leaf.span.text))

    return _branches(node, scope, named)


def check_colour(node: tree.Expr, scope: Scope, shade: Callable[[int], int] = int) -> ir.Expr:
    def single(leaf: tree.Expr, scope: Scope) -> ir.Expr:
        match leaf:
            case tree.Call(function=tree.Name(text="pale"), arguments=(inner,)):
                return check_colour(inner, scope, lambda colour: shade(pale(colour)))
            case tree.Name(text=name) if name in COLOURS and name not in scope.locals:
                return number(leaf.span, shade(COLOURS[name]))
            case tree.Name(text=name) if name not in scope.locals and name not in scope.world.declared:
                scope.fail(leaf.span, unknown("colour", name, COLOURS))
            case tree.Text(value=text):
                if not re.fullmatch("#[0-9a-fA-F]{6}", text):
                    scope.fail(leaf.span, 'a colour is a name without quotes, as in `blue`, or like `"#2f74c8"`')
                return number(leaf.span, shade(int(text[1:], 16)))
        value = scope.operand(leaf)
        if types.is_real(value.type) or not types.is_scalar(value.type):
            message = (
                f"a colour is a name, an int, a bool, an enum or an object, but {leaf.span.quoted} is {value.type}"
            )
            scope.fail(leaf.span, message)
        return colour_by_value(value, shade)

    return _branches(node, scope, single)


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


def _branches(node: tree.Expr, scope: Scope, check: Callable[[tree.Expr, Scope], ir.Expr]) -> ir.Expr:
    """Names of colours and shapes mean something only as results, so they never hide the domain's own names."""
    node = bare(node)
    if not isinstance(node, tree.Conditional):
        return check(node, scope)
    condition = scope.condition(node.condition)
    then = _branches(node.then, scope.where(condition), check)
    return scope.select(node.span, condition, then, _branches(node.otherwise, scope.where(condition, False), check))
