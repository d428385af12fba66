"""Checks classes and their attributes."""

from typing import TYPE_CHECKING

from oomdp_lang import limits
from oomdp_lang.check.annotations import check_axis, check_type
from oomdp_lang.check.overrides import twice
from oomdp_lang.model import ir, types
from oomdp_lang.syntax import tree

if TYPE_CHECKING:
    from oomdp_lang.check.symbols import SymbolTable


def check_class(node: tree.Class, symbols: "SymbolTable") -> types.Class:
    """The class with its bases. A subclass of a task class is one too."""
    base = symbols.cls(node.base) if node.base else None
    if base and len(list(base.lineage())) >= limits.CLASS_DEPTH:
        symbols.refuse(node.name.span, f"classes can extend each other {limits.CLASS_DEPTH} deep at most")
    return types.Class(node.name.text, base, node.is_task or bool(base and base.is_task))


def gather_attributes(cls: types.Class, symbols: "SymbolTable") -> dict[str, tuple[types.Class, tree.Attribute]]:
    """The declarations of a class's attributes, inherited ones first, each with the class that has it."""
    found = dict(symbols.attribute_declarations(cls.base)) if cls.base else {}
    declaration = symbols.declared[cls.name]
    assert isinstance(declaration, tree.Class)
    for node in declaration.attributes:
        _, first = found.setdefault(node.name.text, (cls, node))
        if first is not node:
            symbols.diagnostics.append(twice(node.name, first.name))
    symbols.spend(len(found), symbols.origin)
    return found


def check_attribute(node: tree.Attribute, owner: types.Class, symbols: "SymbolTable") -> ir.Attribute:
    """The attribute's type and dimensions. Its default is checked with the objects."""
    axes = tuple(check_axis(dimension, symbols) for dimension in node.dimensions)
    if any(len(axis.values) > limits.STATE_VALUES for axis in axes):
        symbols.refuse(node.name.span, f"this array exceeds the limit of {limits.STATE_VALUES:,} values in a state")
    return ir.Attribute(node.name.text, owner, axes, check_type(node.type, symbols), node.name.span)
