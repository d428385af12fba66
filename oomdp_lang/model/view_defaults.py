"""What a view draws where its text is silent."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle

from oomdp_lang.model import ir, types
from oomdp_lang.model.grids import Grid
from oomdp_lang.model.ir import interval
from oomdp_lang.model.marks import Area, Loop, Mark, Point, Tile, View
from oomdp_lang.model.population import Group
from oomdp_lang.model.schema import Schema
from oomdp_lang.model.view_styles import COLOURS, SERIES, SHAPES, colour_by_value, number, pale

_POSITION_NAMES = ("pos", "position", "at", "loc", "location", "place", "cell")
_OTHER_SHAPES = ("diamond", "square", "triangle", "cross", "ring")
_OTHER_COLOURS = tuple(colour for colour in SERIES if colour not in (COLOURS["blue"], COLOURS["green"]))
_LARGEST_ARRAY = 10_000


def default_view(
    schema: Schema,
    drawn: Sequence[Mark] = (),
    hidden: frozenset[int] = frozenset(),
    grid: Grid | None = None,
    area: Area | None = None,
) -> View:
    """The view that has these parts, and the defaults for all others."""
    everyone = set(range(len(schema.population.names)))
    beneath, above = object_marks(schema, everyone.difference(hidden, *(mark.owners for mark in drawn)))
    marks = [*beneath, *drawn, *above]
    points = [point for group, point in placed_groups(schema).items() if not hidden.issuperset(group.ids)]
    grid = grid or grid_of(points, schema)
    area = area or area_of(points, grid)
    if not marks and (array := array_mark(schema)):
        marks, area = [array[0]], area or array[1]
    is_board = bool(area) or any("x" in mark.fields for mark in marks)
    return View(tuple(marks), is_board, area, grid, tiles_of(grid) if grid else {}, (), hidden)


def is_point(type_: types.Type) -> bool:
    """Whether it is a pair of numbers."""
    return isinstance(type_, types.Tuple) and [isinstance(item, types.Number) for item in type_.items] == [True, True]


def position_of(owner: ir.Expr, schema: Schema) -> Point | None:
    """`x` and `y`; `col` and `row`, counted from the top; or an attribute that is a pair of numbers."""
    assert isinstance(owner.type, types.Ref)
    span, attributes = owner.span, [a for a in schema.class_attributes(owner.type.cls) if not a.axes]
    numbers = {a.name: ir.Place(span, a.type, owner, a) for a in attributes if isinstance(a.type, types.Number)}
    if "x" in numbers and "y" in numbers:
        return numbers["x"], numbers["y"]
    column, row = numbers.get("col") or numbers.get("column"), numbers.get("row")
    if column and row and isinstance(row.type, types.Number) and row.type.bounds:
        return column, ir.Op(span, row.type, "-", (ir.Const(span, row.type, sum(row.type.bounds)), row))
    for pair in sorted((a for a in attributes if is_point(a.type)), key=lambda a: a.name not in _POSITION_NAMES):
        x, y = (ir.Place(span, type_, owner, pair, item=item) for item, type_ in enumerate(types.scalars(pair.type)))
        return x, y
    return None


def placed_groups(schema: Schema) -> dict[Group, Point]:
    """The `object` lines that have positions, each with that of its first object."""
    groups = [group for group in schema.population.groups.values() if group.ids]
    points = {g: position_of(ir.Const(schema.origin, types.Ref(g.cls), g.ids[0]), schema) for g in groups}
    return {group: point for group, point in points.items() if point}


def actor_of(schema: Schema) -> Group | None:
    """The object that is likeliest to be the one that moves."""
    return next((group for group in placed_groups(schema) if group.is_single and not group.cls.is_task), None)


def style_of(cls: types.Class, schema: Schema) -> tuple[int, str]:
    """A colour and a shape that tell a class from the others."""
    actor, groups = actor_of(schema), schema.population.groups.values()
    if actor and actor.cls == cls:
        return COLOURS["blue"], "circle"
    target = next((group.cls for group in groups if group.cls.is_task and group.is_single), None)
    if cls == target:
        return COLOURS["green"], "star"
    rank = [other for other in schema.classes.values() if other not in (target, actor and actor.cls)]
    rank.sort(key=lambda other: all(group.cls != other for group in groups))
    if actor is None:
        return SERIES[rank.index(cls) % len(SERIES)], ("circle", *_OTHER_SHAPES)[rank.index(cls) % 4]
    return _OTHER_COLOURS[rank.index(cls) % len(_OTHER_COLOURS)], _OTHER_SHAPES[rank.index(cls) % len(_OTHER_SHAPES)]


def object_marks(schema: Schema, ids: set[int]) -> tuple[list[Mark], list[Mark]]:
    """Marks for those of these objects that have positions: the ones that lie beneath all else, and the actor's."""
    span, actor, beneath, above = schema.origin, actor_of(schema), list[Mark](), list[Mark]()
    groups = placed_groups(schema)
    firsts = {group.cls: group for group in reversed(groups)} | ({actor.cls: actor} if actor else {})
    taken = {style_of(cls, schema)[0] for cls in firsts}
    spare_colours = cycle([colour for colour in SERIES if colour not in taken] or SERIES)
    for group in sorted(groups, key=lambda group: not group.cls.is_task):
        local = ir.Local("each", types.Ref(group.cls))
        owner = ir.Var(span, local.type, local)
        point, (colour, shape) = position_of(owner, schema), style_of(group.cls, schema)
        assert point
        colour = colour if firsts[group.cls] == group or group.is_room else next(spare_colours)
        fields = {"x": point[0], "y": point[1], "owner": owner}
        fields |= {"colour": number(span, colour), "shape": number(span, SHAPES.index(shape))}
        for run in _runs([id_ for id_ in group.ids if id_ in ids]):
            mark = Mark(span, group.name, (Loop(local, interval(span, local.type, run)),), fields, owners=run)
            (above if group == actor else beneath).append(mark)
    return beneath, above


def array_mark(schema: Schema) -> tuple[Mark, Area] | None:
    """The cells of the first array over two ranges that one object alone has."""
    span, population = schema.origin, schema.population
    for attribute in (a for group in population.groups.values() for a in schema.class_attributes(group.cls)):
        owners, axes = population.extents[attribute.owner.name], attribute.axes
        is_table = is_point(types.Tuple(tuple(axis.type for axis in axes))) and types.is_scalar(attribute.type)
        if population.varies(owners) or not (
            is_table and len(owners) == 1 and 0 < attribute.cell_count <= _LARGEST_ARRAY
        ):
            continue
        loops = tuple(Loop(ir.Local("index", a.type), interval(span, a.type, a.values)) for a in axes)
        x, y = (ir.Var(span, loop.local.type, loop.local) for loop in loops)
        owner = ir.Const(span, types.Ref(attribute.owner), owners[0])
        cell, side = ir.Place(span, attribute.type, owner, attribute, (x, y)), ir.Const(span, types.REAL, 0.92)
        fields = {"x": x, "y": y, "width": side, "height": side, "shape": number(span, SHAPES.index("square"))}
        if attribute.type == types.BOOL:
            loops = (loops[0], Loop(loops[1].local, loops[1].domain, cell))
            mark = Mark(span, "", loops, fields | {"colour": number(span, COLOURS["blue"])})
        else:
            colour = number(span, pale(SERIES[0])) if types.is_real(cell.type) else colour_by_value(cell, pale)
            mark = Mark(span, "", loops, fields | {"colour": colour}, (cell,))
        across, up = ((axis.values[0], axis.values[-1]) for axis in axes)
        return mark, Area(across, up, has_cells=True)
    return None


def area_of(points: Sequence[Point], grid: Grid | None) -> Area | None:
    """The grid, or else the bounds of the positions' types."""
    has_cells = not any(types.is_real(part.type) for point in points for part in point)
    if grid:
        return Area((0, grid.width - has_cells), (0, grid.height - has_cells), has_cells)
    limits = []
    for parts in zip(*points, strict=True):
        bounds = [part.type.bounds for part in parts if isinstance(part.type, types.Number) and part.type.bounds]
        if len(bounds) < len(parts):
            return None
        limits.append((min(low for low, _ in bounds), max(high for _, high in bounds)))
    is_wide = bool(limits) and all(has_cells or 0 < high - low < 1e300 for low, high in limits)
    return Area(limits[0], limits[1], has_cells) if is_wide else None


def grid_of(points: Sequence[Point], schema: Schema) -> Grid | None:
    """The first constant grid that spans the positions."""
    grids = [constant.value for constant in schema.constants.values() if constant.type == types.GRID]
    area = area_of(points, None)
    for grid in grids if points else ():
        if area is None or (0 <= grid.width - area.x[1] <= 1 and 0 <= grid.height - area.y[1] <= 1):
            return grid
    return None


def tiles_of(grid: Grid) -> dict[str, Tile]:
    """`#` is a wall. The floor is `.` or a space, or else the commonest character. Others show themselves."""
    counts = Counter("".join(grid.rows).replace("#", ""))
    floors = [char for char in ". " if char in counts] or [char for char, _ in counts.most_common(1)]
    others = sorted(set(counts) - set(floors))
    tiles = {char: Tile(pale(colour), char) for char, colour in zip(others, cycle(_OTHER_COLOURS))}
    return tiles | dict.fromkeys(floors, Tile(COLOURS["floor"])) | {"#": Tile(COLOURS["black"])}


def _runs(ids: list[int]) -> Iterator[range]:
    present = set(ids)
    firsts, lasts = ([id_ for id_ in ids if id_ + step not in present] for step in (-1, 1))
    return (range(first, last + 1) for first, last in zip(firsts, lasts, strict=True))
