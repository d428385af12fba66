"""Checks the colours and shapes of a view."""

import re
from collections.abc import Callable

from oomdp_lang.check.scope import Scope
from oomdp_lang.errors import unknown
from oomdp_lang.model import ir, types
from oomdp_lang.model.view_styles import COLOURS, SHAPES, colour_by_value, number, pale
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.tree import bare


def check_shape(node: tree.Expr, scope: Scope) -> ir.Expr:
    """A shape, as its position in `SHAPES`."""

    def named(leaf: tree.Expr, scope: Scope) -> ir.Expr:
        if leaf.span.text not in SHAPES:
            scope.fail(leaf.span, unknown("shape", leaf.span.text, SHAPES))
        return number(leaf.span, SHAPES.index(leaf.span.text))

    return _branches(node, scope, named)


def check_colour(node: tree.Expr, scope: Scope, shade: Callable[[int], int] = int) -> ir.Expr:
    """A colour, as the int `0xRRGGBB` after the shade is applied."""

    def single(leaf: tree.Expr, scope: Scope) -> ir.Expr:
        match leaf:
            case tree.Call(function=tree.Name(text="pale"), arguments=(inner,)):
                return check_colour(inner, scope, lambda colour: shade(pale(colour)))
            case tree.Name(text=name) if name in COLOURS and name not in scope.locals:
                return number(leaf.span, shade(COLOURS[name]))
            case tree.Name(text=name) if name not in scope.locals and name not in scope.symbols.declared:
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


def _branches(node: tree.Expr, scope: Scope, check: Callable[[tree.Expr, Scope], ir.Expr]) -> ir.Expr:
    """Names of colours and shapes mean something only as results, so they never hide the domain's own names."""
    node = bare(node)
    if not isinstance(node, tree.Conditional):
        return check(node, scope)
    condition = scope.condition(node.condition)
    then = _branches(node.then, scope.where(condition), check)
    return scope.select(node.span, condition, then, _branches(node.otherwise, scope.where(condition, False), check))
