"""Checks `view`: how a state is drawn. What it names is no rule, so it changes nothing about the task."""

from collections.abc import Sequence
from dataclasses import replace

from oomdp_lang.check.ranges import check_binder, named_domain, unpack
from oomdp_lang.check.scope import Abandon, Reach, Scope
from oomdp_lang.check.symbols import SymbolTable
from oomdp_lang.check.usage import OF_ONE_STATE
from oomdp_lang.check.view_styles import check_colour, check_shape
from oomdp_lang.errors import unknown
from oomdp_lang.model import ir, types
from oomdp_lang.model import view_defaults as defaults
from oomdp_lang.model.grids import Grid
from oomdp_lang.model.ir import interval
from oomdp_lang.model.marks import Area, Loop, Mark, Tile, View
from oomdp_lang.model.view_styles import COLOURS, SHAPES, number
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.tree import bare, binder_of

_OF_A_VIEW = ("draw", "hide", "grid", "tile", "area", "show")
_OF_A_MARK = ("at", "to", "when", "shape", "colour", "glyph", "label", "size", "angle", "draw")
_OF_A_TILE = ("colour", "glyph")
_REPEATABLE = ("draw", "hide", "tile", "show")
_PAIRS = {"at": ("x", "y"), "to": ("to_x", "to_y"), "size": ("width", "height")}

Entries = dict[str, tree.Entry]


def check_view(symbols: SymbolTable) -> View | None:
    """The declared view, completed by the defaults. A task that declares none is spared the work."""
    node = symbols.declarations.view
    return next(iter(symbols.each(lambda entries: _view(entries, symbols), [node.entries])), None) if node else None


def _view(nodes: Sequence[tree.Entry], symbols: SymbolTable) -> View:
    with symbols.body("a view", OF_ONE_STATE) as scope:
        entries = _by_key(nodes, _OF_A_VIEW, scope)
        drawn = sum(symbols.each(lambda item: _marks(item, (), scope), _items(entries, "draw")), [])
        hidden = frozenset().union(*symbols.each(lambda item: _hidden(item, scope), _items(entries, "hide")))
        shown = symbols.each(lambda item: _shown(item, scope), _items(entries, "show"))
    grid = _grid(entries["grid"], scope) if "grid" in entries else None
    area = _area(entries["area"], scope) if "area" in entries else None
    view = defaults.default_view(symbols.schema(), drawn, hidden, grid, area)
    for mark in drawn:
        if "x" not in mark.fields and (view.is_board or "owner" not in mark.fields):
            symbols.report(mark.span, f"{mark.span.quoted} has no position; give it one, as in `{{ at 0, 0 }}`")
    tiles = dict(view.tiles)
    for own in symbols.each(lambda item: _tiles(item, view.grid, scope), _items(entries, "tile")):
        tiles |= own
    return replace(view, tiles=tiles, shown=tuple(shown))


def _by_key(nodes: Sequence[tree.Entry] | None, keys: Sequence[str], scope: Scope) -> Entries:
    found: Entries = {}
    for node in nodes or ():
        key = "colour" if node.key.text == "color" else node.key.text
        if key not in keys:
            scope.symbols.report(node.key.span, unknown("entry", node.key.text, keys))
        elif key in found and key not in _REPEATABLE:
            scope.symbols.report(node.key.span, f"`{node.key.text}` is given twice")
        elif odd := next((item for item in node.items if _is_odd(item, key)), None):
            scope.symbols.report(odd.span, f"`{node.key.text}` takes no {'`=`' if odd.value else 'block'}")
        else:
            found[key] = replace(node, items=(*_items(found, key), *node.items))
    return found


def _is_odd(item: tree.Item, key: str) -> bool:
    return (item.value is not None and key != "show") or (item.entries is not None and key not in ("draw", "tile"))


def _items(entries: Entries, key: str) -> tuple[tree.Item, ...]:
    return entries[key].items if key in entries else ()


def _single(entry: tree.Entry, scope: Scope) -> tree.Expr:
    if len(entry.items) > 1:
        scope.fail(entry.span, f"`{entry.key.text}` takes one value")
    return entry.items[0].subject


def _objects(node: tree.Expr, scope: Scope) -> ir.Domain:
    """A class, a group or one object."""
    domain = named_domain(node, scope)
    if domain is None and isinstance(value := scope.operand(node), ir.Const):
        domain = interval(node.span, value.type, range(value.value, value.value + 1)) if _is_object(value) else None
    if domain is None or not isinstance(domain.item_type, types.Ref):
        scope.fail(node.span, f"expected a class, a group or an object, but found {node.span.quoted}")
    return domain


def _is_object(value: ir.Expr) -> bool:
    return isinstance(value.type, types.Ref) and not value.type.optional


def _hidden(item: tree.Item, scope: Scope) -> range:
    return ir.constant_range(_objects(item.subject, scope)) or range(0)


def _loop(node: tree.Expr, scope: Scope) -> tuple[str, Loop, Scope]:
    """What a `draw` ranges over: its name in the legend, its loop, and the scope of one pass."""
    if binder := binder_of(node):
        local, domain, inner = check_binder(binder, scope)
        is_named = isinstance(domain.item_type, types.Ref) and isinstance(binder.domain, tree.Name)
        return binder.domain.span.text * is_named, Loop(local, domain), inner
    if isinstance(node, tree.Text):
        return node.value, Loop(ir.Local("once", types.INT), interval(node.span, types.INT, range(1))), scope
    domain = _objects(node, scope)
    inner = scope if ir.constant_range(domain) else scope.reached(Reach.NEVER)
    return node.span.text, Loop(ir.Local("each", domain.item_type), domain), inner


def _marks(item: tree.Item, outer: tuple[Loop, ...], scope: Scope) -> list[Mark]:
    symbols, span = scope.symbols, item.subject.span
    errors = len(symbols.diagnostics)
    name, loop, scope = _loop(item.subject, scope)
    entries = _by_key(item.entries, _OF_A_MARK, scope)
    if when := entries.pop("when", None):
        loop = replace(loop, condition=scope.condition(_single(when, scope)))
        scope = scope.where(loop.condition)
    if nested := entries.pop("draw", None):
        for entry in entries.values():
            symbols.report(entry.key.span, "a `draw` that holds others only repeats them; move this into one of those")
        return sum(symbols.each(lambda inner: _marks(inner, (*outer, loop), scope), nested.items), [])

    labels, member = entries.pop("label", None), ir.Var(span, loop.local.type, loop.local)
    label = symbols.each(lambda part: _text_or_value(part.subject, scope), labels.items if labels else ())
    fields = _default_fields(member, "to" in entries, scope)
    for given in symbols.each(lambda key: _fields(key, entries[key], scope), entries):
        fields |= given
    if len(symbols.diagnostics) > errors or member.type == types.NEVER:
        raise Abandon
    is_over_objects = isinstance(loop.domain, ir.Interval) and _is_object(member)
    owners = ir.constant_range(loop.domain) if is_over_objects else None
    return [Mark(span, name, (*outer, loop), fields, tuple(label), owners or range(0))]


def _default_fields(member: ir.Expr, is_line: bool, scope: Scope) -> dict[str, ir.Expr]:
    fields: dict[str, ir.Expr] = {}
    colour, shape = COLOURS["grey"], "square"
    if isinstance(member.type, types.Ref) and not member.type.optional:
        colour, shape = defaults.style_of(member.type.cls, scope.symbols.schema())
        fields = {
            "owner": member,
            **dict(zip("xy", defaults.position_of(member, scope.symbols.schema()) or (), strict=False)),
        }
    elif defaults.is_point(member.type):
        fields = dict(zip("xy", unpack(member, 2, scope), strict=True))
    shape = "line" if is_line else shape
    return fields | {"colour": number(member.span, colour), "shape": number(member.span, SHAPES.index(shape))}


def _fields(key: str, entry: tree.Entry, scope: Scope) -> dict[str, ir.Expr]:
    if key in _PAIRS:
        return dict(zip(_PAIRS[key], _pair(entry, scope), strict=True))
    node = _single(entry, scope)
    if key in ("colour", "shape"):
        return {key: (check_colour if key == "colour" else check_shape)(node, scope)}
    return {key: scope.coerce(scope.expr(node), types.CHAR if key == "glyph" else types.REAL, f"`{key}`")}


def _pair(entry: tree.Entry, scope: Scope) -> Sequence[ir.Expr]:
    values, key = scope.operands([item.subject for item in entry.items]), entry.key.text
    if len(values) == 1 and defaults.is_point(values[0].type):
        return unpack(values[0], 2, scope)
    if len(values) == 1 and key == "size":
        values *= 2
    if len(values) != 2:
        scope.fail(entry.span, f"`{key}` takes two numbers, as in `{key} 1, 2`, or one pair of them")
    return [scope.number(value, f"`{key}`") for value in values]


def _text_or_value(node: tree.Expr, scope: Scope) -> str | ir.Expr:
    return node.value if isinstance(node, tree.Text) else _value(node, scope)


def _value(node: tree.Expr, scope: Scope) -> ir.Expr:
    value = scope.operand(node)
    if not all(map(types.is_scalar, types.scalars(value.type))):
        scope.fail(node.span, f"{node.span.quoted} is a {value.type}, which a picture cannot show")
    return value


def _shown(item: tree.Item, scope: Scope) -> tuple[str, ir.Expr]:
    name = item.subject.value if isinstance(item.subject, tree.Text) else " ".join(item.subject.span.text.split())
    return name, _value(item.value or item.subject, scope)


def _grid(entry: tree.Entry, scope: Scope) -> Grid:
    node = _single(entry, scope)
    value = scope.symbols.evaluate(node, "`grid`")
    if value.type != types.GRID:
        scope.fail(node.span, f"`grid` takes a grid, but {node.span.quoted} is {value.type}")
    return value.value


def _area(entry: tree.Entry, scope: Scope) -> Area:
    sides = [side for item in entry.items if isinstance(side := bare(item.subject), tree.Range)]
    if not len(sides) == len(entry.items) == 2:
        scope.fail(entry.span, "`area` takes a range for x and one for y, as in `area 0..9, 0..4`")
    ends = [scope.symbols.evaluate(end, "a limit of the area") for side in sides for end in (side.low, side.high)]
    has_cells = not any([types.is_real(scope.number(end, "`area`").type) for end in ends])  # noqa: C419
    x, y = ((low.value, high.value) for low, high in (ends[:2], ends[2:]))
    for side, (low, high) in zip(sides, (x, y), strict=True):
        if not 0 < high - low + has_cells < 1e300:
            scope.fail(side.span, f"the range {side.span.quoted} is {'too wide' if high > low else 'empty'}")
    return Area(x, y, has_cells)


def _tiles(item: tree.Item, grid: Grid | None, scope: Scope) -> dict[str, Tile]:
    if not isinstance(item.subject, tree.Text):
        scope.fail(item.subject.span, 'expected the characters of the grid, as in `tile "#" { colour brown }`')
    if grid is None:
        scope.fail(item.subject.span, "this view has no grid; name one, as in `grid maze`")
    values = {"colour": COLOURS["floor"], "glyph": 0}
    for key, entry in _by_key(item.entries, _OF_A_TILE, scope).items():
        values[key] = scope.constant(_fields(key, entry, scope)[key], f"a tile's {key}").value
    return dict.fromkeys(item.subject.value, Tile(values["colour"], chr(values["glyph"]) if values["glyph"] else ""))
