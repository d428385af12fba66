"""Checks the types that attributes and parameters are declared with."""

from typing import TYPE_CHECKING

from oomdp_lang.model import ir, types
from oomdp_lang.model.scope import Scope
from oomdp_lang.syntax import tree

if TYPE_CHECKING:
    from oomdp_lang.model.world import World

_BASIC_TYPES: dict[str, types.Type] = {"bool": types.BOOL, "int": types.INT, "real": types.REAL}


def check_type(node: tree.TypeSyntax, world: "World") -> types.Type:
    scope = Scope(world)
    if isinstance(node, tree.TupleType):
        items = tuple(check_type(item, world) for item in node.items)
        if not all(isinstance(item, types.Number) for item in items):
            scope.fail(node.span, f"a tuple type holds only numbers, but {node.span.quoted} does not")
        return types.Tuple(items)
    assert isinstance(node, tree.NamedType)
    type_ = _named_type(node.name, world)
    if node.optional:
        if not isinstance(type_, types.Ref):
            scope.fail(node.span, f"only a class can be optional, and `{node.name.text}` is not one")
        return types.Ref(type_.cls, optional=True)
    return type_ if node.bounds is None else _bounded(type_, node.bounds, world)


def check_axis(node: tree.Expr, world: "World") -> ir.Axis:
    type_ = _named_type(node, world) if isinstance(node, tree.Name) else _bounded(types.INT, node, world, True)
    return world.axis(type_, node.span)


def _named_type(name: tree.Name, world: "World") -> types.Type:
    if name.text in _BASIC_TYPES:
        return _BASIC_TYPES[name.text]
    declared = world.declared.get(name.text)
    if isinstance(declared, tree.Enum) and declared.name.text == name.text:
        return world.enum(name.text)
    if isinstance(declared, tree.Class):
        return types.Ref(world.cls(name))
    world.unknown(name, "type", [*_BASIC_TYPES, *world.names_of(tree.Enum), *world.names_of(tree.Class)])


def _bounded(type_: types.Type, bounds: tree.Expr, world: "World", may_be_empty: bool = False) -> types.Type:
    scope = Scope(world)
    if not isinstance(type_, types.Number):
        scope.fail(bounds.span, f"{type_} takes no bounds; an array is written `name[Index]: {type_}`")
    if not isinstance(bounds, tree.Range):
        scope.fail(bounds.span, f"expected a range such as `0..9`, but found {bounds.span.quoted}")
    low, high = (world.evaluate(end, "a bound", type_).value for end in (bounds.low, bounds.high))
    if low > high and not may_be_empty:
        scope.fail(bounds.span, f"the range {low}..{high} is empty")
    return types.Number(type_.is_real, (low, high))
