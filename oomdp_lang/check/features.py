"""Checks `features`: the quantities by which a learner generalises between states."""

from itertools import product

from oomdp_lang import limits
from oomdp_lang.check.ranges import check_binder, tuple_item
from oomdp_lang.check.scope import Abandon, Scope
from oomdp_lang.check.symbols import SymbolTable
from oomdp_lang.check.usage import OF_ONE_STATE
from oomdp_lang.errors import unknown
from oomdp_lang.model import ir, types
from oomdp_lang.model.features import Dimension, Part, Subset
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.diagnostics import Diagnostic
from oomdp_lang.syntax.tree import bare

KINDS = ("tiles", "smooth_tiles", "memory", "table")
_DEFAULT_SIZE = 8
_TILES_ACROSS = 8
_MOST_EXACT_VALUES = 16
_MOST_JOINT_DIMENSIONS = 6
_SIZE = types.Number(False, (1, limits.TILINGS))
_MEMORY_LIMIT = types.Number(False, (2, limits.EXEMPLARS))


def check_features(symbols: SymbolTable, attributes: tuple[ir.Attribute, ...]) -> tuple[Subset, ...] | Diagnostic:
    """The declared subsets, or else tiles from the bounds. There are none for a table."""
    node = symbols.declarations.features
    if node is None:
        return _from_bounds(symbols, attributes)
    if [subset.kind.text for subset in node.subsets] == ["table"] and not node.subsets[0].items:
        return ()
    if not node.subsets:
        symbols.report(node.span, f"`features` needs one of {', '.join(KINDS)}")
    return tuple(symbols.each(lambda subset: _check_subset(subset, symbols), node.subsets))


def _check_subset(node: tree.Subset, symbols: SymbolTable) -> Subset:
    kind = node.kind.text
    with symbols.body("a feature", OF_ONE_STATE) as scope:
        if kind not in KINDS:
            scope.fail(node.kind.span, unknown("kind of features", kind, KINDS))
        if kind == "table" or not node.items:
            scope.fail(node.span, "`table` stands alone in `features`" if kind == "table" else "this has no features")
        if node.limit and kind != "memory":
            scope.fail(node.limit.span, "only a memory takes a limit")
        size = symbols.evaluate(node.size, f"the size of `{kind}`", _SIZE).value if node.size else _DEFAULT_SIZE
        limit = (
            symbols.evaluate(node.limit, "a memory's limit", _MEMORY_LIMIT).value if node.limit else limits.EXEMPLARS
        )
        parts = symbols.each(lambda item: _check_part(item, scope), node.items)
    return Subset(kind, size, limit, tuple(parts))


def _check_part(node: tree.Feature | tree.FeatureLoop, scope: Scope) -> Part:
    if isinstance(node, tree.Feature):
        return Part(_dimensions(node, scope))
    local, domain, inner = check_binder(node.binder, scope)
    if not isinstance(scope.symbols.declared.get(bare(node.binder.domain).span.text), tree.Class):
        if domain.item_type != types.NEVER:
            scope.fail(domain.span, f"features range over a class, and {domain.span.quoted} is not one")
        raise Abandon
    dimensions = scope.symbols.each(lambda item: _dimensions(item, inner), node.items)
    return Part(sum(dimensions, ()), local, ir.constant_range(domain) or range(0))


def _dimensions(node: tree.Feature | tree.FeatureLoop, scope: Scope) -> tuple[Dimension, ...]:
    if isinstance(node, tree.FeatureLoop):
        scope.fail(node.binder.span, "loops over classes cannot nest here; use a quantifier, `min` or `sum`")
    value, width = scope.operand(node.value), None
    item_types = types.scalars(value.type)
    if node.width:
        width = scope.symbols.evaluate(node.width, "a width", types.REAL).value
        if width <= 0:
            scope.fail(node.width.span, f"a width must be above 0, but is {width}")
    for type_ in item_types:
        if isinstance(type_, types.Ref) or type_ == types.NONE or not types.is_scalar(type_):
            scope.fail(value.span, f"a feature is a number, a bool or an enum, but {value.span.quoted} is {value.type}")
        if types.is_real(type_) and width is None:
            scope.fail(value.span, f"a real feature needs a width: write `{value.span.text}: 0.1`, say")
        if width and not isinstance(type_, types.Number):
            scope.fail(value.span, f"{value.span.quoted} is {value.type}, so it takes no width")
    if not isinstance(value.type, types.Tuple):
        return (Dimension(value, width),)
    return tuple(Dimension(tuple_item(value, n, value.span, scope), width) for n in range(len(item_types)))


def _from_bounds(symbols: SymbolTable, attributes: tuple[ir.Attribute, ...]) -> tuple[Subset, ...] | Diagnostic:
    """Tilings over all attributes, if some are real; a table could never see one state twice."""
    population = symbols.population(symbols.origin)
    varying = [
        a for a in attributes if any(not population.classes[i].is_task for i in population.extents[a.owner.name])
    ]
    if not any(types.is_real(type_) for attribute in varying for type_ in types.scalars(attribute.type)):
        return ()
    # The advice names an attribute that changes, since a constant one would make a useless feature.
    written = {write.attribute for rule in symbols.rules for write in rule.writes}
    for attribute in sorted(varying, key=lambda attribute: attribute not in written):
        if reason := _why_not_tiled(attribute):
            return _refusal(attribute, reason)
    parts = []
    for attribute in varying:
        local = ir.Local("each", types.Ref(attribute.owner))
        parts.append(Part(_bounded_dimensions(attribute, local), local, population.extents[attribute.owner.name]))
    subsets = [tuple(parts)]
    if sum(len(part.dimensions) * len(part.owners) for part in parts) > _MOST_JOINT_DIMENSIONS:
        subsets += [(part,) for part in parts]  # Tiles in many dimensions are too small to generalise.
    return tuple(Subset("tiles", _DEFAULT_SIZE, 0, subset) for subset in subsets)


def _refusal(attribute: ir.Attribute, reason: str) -> Diagnostic:
    variable, name, cell = attribute.owner.name[0].lower(), attribute.name, "[…]" * bool(attribute.axes)
    loop = f"for {variable} in {attribute.owner.name} {{ {variable}.{name}{cell}: WIDTH }}"
    notes = (
        f"say what to tile, as in `features {{ tiles(8) {{ {loop} }} }}`",
        "or, if the task has few states, write `features { table }`; `oomdp plan` needs neither",
    )
    return Diagnostic(attribute.span, f"a task with real attributes is learned on tiles, but `{name}` {reason}", notes)


def _why_not_tiled(attribute: ir.Attribute) -> str | None:
    if any(isinstance(type_, types.Ref) for type_ in (attribute.type, *(axis.type for axis in attribute.axes))):
        return "refers to objects"
    if any(isinstance(type_, types.Number) and not type_.bounds for type_ in types.scalars(attribute.type)):
        return "has no bounds"
    return "has too many cells" if attribute.width > 100 else None


def _bounded_dimensions(attribute: ir.Attribute, local: ir.Local) -> tuple[Dimension, ...]:
    span, dimensions = attribute.span, []
    for cell in product(*([ir.Const(span, axis.type, value) for value in axis.values] for axis in attribute.axes)):
        for item, type_ in enumerate(types.scalars(attribute.type)):
            extent = type_.bounds[1] - type_.bounds[0] if isinstance(type_, types.Number) and type_.bounds else 0
            is_tiled = extent >= _MOST_EXACT_VALUES or types.is_real(type_)
            place = ir.Place(span, type_, ir.Var(span, local.type, local), attribute, cell, item)
            dimensions.append(Dimension(place, (extent / _TILES_ACROSS or 1.0) if is_tiled else None))
    return tuple(dimensions)
