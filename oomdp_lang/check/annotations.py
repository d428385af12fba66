"""Checks the types that attributes and parameters are declared with."""

from typing import TYPE_CHECKING

from oomdp_lang.check.scope import Scope
from oomdp_lang.model import ir, types
from oomdp_lang.syntax import tree

if TYPE_CHECKING:
    from oomdp_lang.check.symbols import SymbolTable

_BASIC_TYPES: dict[str, types.Type] = {"bool": types.BOOL, "int": types.INT, "real": types.REAL}


def check_type(node: tree.TypeSyntax, symbols: "SymbolTable") -> types.Type:
    """The type that the syntax names, with its bounds evaluated."""
    scope = Scope(symbols)
    if isinstance(node, tree.TupleType):
        items = tuple(check_type(item, symbols) for item in node.items)
        if not all(isinstance(item, types.Number) for item in items):
            scope.fail(node.span, f"a tuple type holds only numbers, but {node.span.quoted} does not")
        return types.Tuple(items)
    assert isinstance(node, tree.NamedType)
    type_ = _named_type(node.name, symbols)
    if node.optional:
        if not isinstance(type_, types.Ref):
            scope.fail(node.span, f"only a class can be optional, and `{node.name.text}` is not one")
        return types.Ref(type_.cls, optional=True)
    return type_ if node.bounds is None else _bounded(type_, node.bounds, symbols)


def check_axis(node: tree.Expr, symbols: "SymbolTable") -> ir.Axis:
    """One dimension of an array: a range of ints, or a type whose values can be listed."""
    type_ = _named_type(node, symbols) if isinstance(node, tree.Name) else _bounded(types.INT, node, symbols, True)
    return symbols.axis(type_, node.span)


def _named_type(name: tree.Name, symbols: "SymbolTable") -> types.Type:
    if name.text in _BASIC_TYPES:
        return _BASIC_TYPES[name.text]
    declared = symbols.declared.get(name.text)
    if isinstance(declared, tree.Enum) and declared.name.text == name.text:
        return symbols.enum(name.text)
    if isinstance(declared, tree.Class):
        return types.Ref(symbols.cls(name))
    if name.text == "char" and declared is None:
        return types.CHAR
    symbols.unknown(name, "type", [*_BASIC_TYPES, "char", *symbols.names_of(tree.Enum), *symbols.names_of(tree.Class)])


def _bounded(type_: types.Type, bounds: tree.Expr, symbols: "SymbolTable", may_be_empty: bool = False) -> types.Type:
    scope = Scope(symbols)
    if not isinstance(type_, types.Number):
        scope.fail(bounds.span, f"{type_} takes no bounds; an array is written `name[Index]: {type_}`")
    if not isinstance(bounds, tree.Range):
        scope.fail(bounds.span, f"expected a range such as `0..9`, but found {bounds.span.quoted}")
    low, high = (symbols.evaluate(end, "a bound", type_).value for end in (bounds.low, bounds.high))
    if low > high and not may_be_empty:
        scope.fail(bounds.span, f"the range {low}..{high} is empty")
    return types.Number(type_.is_real, (low, high))
