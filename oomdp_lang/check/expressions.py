"""Checks names, literals, attributes and indexing."""

import math
from collections.abc import Sequence
from dataclasses import replace

from oomdp_lang import limits
from oomdp_lang.check.arrays import check_cell
from oomdp_lang.check.grids import read_grid
from oomdp_lang.check.ranges import check_binder, named_domain, tuple_item, unpack
from oomdp_lang.check.scope import Abandon, Scope, check_expression
from oomdp_lang.check.steps import STEPS, check_steps
from oomdp_lang.check.usage import Use
from oomdp_lang.errors import counted
from oomdp_lang.model import ir, types
from oomdp_lang.syntax import habits, tree
from oomdp_lang.syntax.diagnostics import CheckError
from oomdp_lang.syntax.reserved import BUILT_IN_FUNCTIONS, KEYWORDS
from oomdp_lang.syntax.tree import bare

_LITERALS = {
    "true": (types.BOOL, True),
    "false": (types.BOOL, False),
    "none": (types.NONE, types.NO_OBJECT),
    "pi": (types.REAL, math.pi),
}
_NO_TEXTS = f"for words use an `enum`; {habits.GRID}"
_PLACE = types.Tuple((types.INT, types.INT))


@check_expression.register
def _name(node: tree.Name, scope: Scope) -> ir.Expr:
    name, symbols = node.text, scope.symbols
    if name in scope.locals:
        return replace(scope.locals[name], span=node.span)
    if name in _LITERALS:
        return ir.Const(node.span, *_LITERALS[name], is_literal=True)
    if name in ("goal", "terminal", "stuck"):
        function, usage = symbols.state_predicate(name, node.span)
        scope.calls(usage, node.span)
        scope.use(Use.STATE, node.span)
        return ir.Call(node.span, types.BOOL, function, ())
    match symbols.declared.get(name):
        case tree.Const():
            return replace(symbols.constant(node), span=node.span)
        case tree.Enum() as declaration if name != declaration.name.text:
            if symbols.declared.get(declaration.name.text) is not declaration:
                raise Abandon  # The enum's name is taken, which is reported.
            enum = symbols.enum(declaration.name.text)
            return ir.Const(node.span, enum, enum.positions[name])
        case tree.Object(members=None):
            scope.use(Use.OBJECTS, node.span)
            scope.usage.named.setdefault(name, node.span)
            single = symbols.group(node)
            return ir.Const(node.span, types.Ref(single.cls), single.ids[0])
        case tree.Object():
            scope.fail(node.span, f"`{name}` is a group, not one object; write `{name}[0]`, or range over it")
        case tree.Class() | tree.Enum():
            scope.fail(node.span, f"`{name}` is a type, not a value; range over it, as in `exists x in {name}: …`")
        case tree.Function() | tree.Effect():
            scope.fail(node.span, f"`{name}` is not a value; call it, as in `{name}(…)`")
    if name == STEPS:
        return check_steps(node, scope)
    if name in KEYWORDS or name in BUILT_IN_FUNCTIONS:
        scope.fail(node.span, f"expected a value, but found the reserved word `{name}`")
    if not symbols.skipped_words and (holder := _holder_of(name, scope)):
        scope.fail(node.span, f"there is no name `{name}`; an attribute needs its object, as in `{holder}.{name}`")
    symbols.unknown(node, "name", [*scope.locals, *symbols.declared, *_LITERALS, "goal", "terminal", "stuck", STEPS])


def _holder_of(attribute: str, scope: Scope) -> str | None:
    """A local or an object whose class has an attribute of that name."""
    symbols = scope.symbols
    symbols.spend(len(symbols.declared), symbols.origin)
    holders = {name: v.type.cls for name, v in scope.locals.items() if isinstance(v.type, types.Ref)}
    classes = {cls.name: cls for cls in symbols.classes()}
    for name, node in symbols.declared.items():
        if isinstance(node, tree.Object) and node.class_name.text in classes:
            holders.setdefault(f"{name}[0]" if node.members else name, classes[node.class_name.text])
    return next((name for name, cls in holders.items() if attribute in symbols.attribute_declarations(cls)), None)


@check_expression.register
def _number(node: tree.Number, scope: Scope) -> ir.Expr:
    is_real = isinstance(node.value, float)
    if not (math.isfinite(node.value) if is_real else node.value <= types.INT_MAX):
        scope.fail(node.span, f"{node.span.quoted} is too large for {'a real' if is_real else 'a 64-bit int'}")
    return ir.Const(node.span, types.Number(is_real), node.value, is_literal=True)


@check_expression.register
def _text(node: tree.Text, scope: Scope) -> ir.Expr:
    if len(node.value) != 1:
        scope.fail(
            node.span, f"a string here is one character, but {node.span.quoted} has {len(node.value)}", _NO_TEXTS
        )
    return ir.Const(node.span, types.CHAR, ord(node.value))


@check_expression.register
def _grid(node: tree.GridText, scope: Scope) -> ir.Expr:
    try:
        return ir.Const(node.span, types.GRID, read_grid(node.span))
    except CheckError as error:
        scope.symbols.diagnostics += error.diagnostics
        raise Abandon from None


@check_expression.register
def _paren(node: tree.Paren, scope: Scope) -> ir.Expr:
    return scope.expr(node.inner)


@check_expression.register
def _range(node: tree.Range, scope: Scope) -> ir.Expr:
    scope.fail(node.span, f"the range {node.span.quoted} is not a value; use it after `in`, or in `choose(…)`")


@check_expression.register
def _new(node: tree.New, scope: Scope) -> ir.Expr:
    scope.fail(node.span, "`new` is a statement, or the whole right side of a `let` statement or an assignment")


@check_expression.register
def _tuple(node: tree.TupleOf, scope: Scope) -> ir.Expr:
    items = scope.operands(node.items)
    for item in items:
        if not types.is_scalar(item.type):
            scope.fail(item.span, f"a tuple cannot hold {item.span.quoted}, which is {item.type}")
    return _counted_once(node, scope, types.Tuple(tuple(item.type for item in items)), "tuple", items)


@check_expression.register
def _list(node: tree.ListOf, scope: Scope) -> ir.Expr:
    if any(isinstance(item, tree.Text) and len(item.value) > 1 for item in node.items):
        scope.fail(node.span, "a string is one character, so a list cannot hold words or rows", _NO_TEXTS)
    items = scope.join(scope.operands(node.items), "the items of a list")
    item_type = types.unbounded(items[0].type) if items else types.NEVER
    if types.list_depth(item_type) >= limits.LIST_DEPTH:
        scope.fail(node.span, f"lists can nest {limits.LIST_DEPTH} deep at most")
    return _counted_once(node, scope, types.List(item_type, len(items), len(items)), "list", items)


def _counted_once(node: tree.Expr, scope: Scope, type_: types.Type, name: str, items: list[ir.Expr]) -> ir.Expr:
    """A table of constants is data, so it does not count towards the limit on code."""
    value = scope.op(node.span, type_, name, *items)
    scope.usage.size -= len(items) if isinstance(value, ir.Const) else 0
    return value


@check_expression.register
def _conditional(node: tree.Conditional, scope: Scope) -> ir.Expr:
    condition = scope.condition(node.condition)
    branches = [scope.where(condition).expr(node.then), scope.where(condition, False).expr(node.otherwise)]
    return scope.select(node.span, condition, *scope.join(branches, "the branches of `if`"))


@check_expression.register
def _quantifier(node: tree.Quantifier, scope: Scope) -> ir.Expr:
    local, domain, inner = check_binder(node.binders[0], scope)
    body = inner.expr(replace(node, binders=node.binders[1:])) if node.binders[1:] else inner.condition(node.body)
    return ir.Fold(node.span, types.BOOL, node.kind, local, domain, None, body)


@check_expression.register
def _let(node: tree.LetIn, scope: Scope) -> ir.Expr:
    values, count = [scope.expr(value) for value in node.values], len(node.names)
    if len(values) not in (1, count):
        scope.fail(node.span, f"expected {counted(count, 'value')}, but found {len(values)}")
    held = {ir.Local(value.span.text, value.type): value for value in values}
    named: Sequence[ir.Expr] = [
        replace(value, is_literal=False) if isinstance(value, ir.Const) else ir.Var(value.span, value.type, local)
        for local, value in held.items()
    ]
    body = scope.binding(node.names, named if len(named) == count else unpack(named[0], count, scope)).expr(node.body)
    for local, value in reversed(held.items()):
        body = body if isinstance(value, ir.Const) else ir.Bind(node.span, body.type, local, value, body)
    return body


@check_expression.register
def _member(node: tree.Member, scope: Scope) -> ir.Expr:
    value = check_member(node, scope)
    if isinstance(value, ir.Place) and value.attribute.axes:
        scope.fail(node.span, f"{node.span.quoted} is an array; index it, as in `{node.name.text}[…]`")
    return value


def check_member(node: tree.Member, scope: Scope) -> ir.Expr:
    """The attribute, which may be a whole array."""
    owner, name = scope.operand(node.owner), node.name.text
    if owner.type == types.GRID:
        if name not in ("width", "height"):
            scope.symbols.unknown(node.name, "attribute", ("width", "height"), " of a grid")
        return scope.op(node.span, types.INT, name, owner)
    if not isinstance(owner.type, types.Ref):
        scope.fail(node.name.span, f"{owner.span.quoted} is {owner.type}, so it has no attribute `{name}`")
    attribute = scope.symbols.attribute(owner.type.cls, node.name)
    scope.use(Use.STATE, node.span)
    if owner.type.optional:
        owner = scope.narrow(owner, types.Ref(owner.type.cls), f"{owner.span.quoted} is none, so it has no `{name}`")
    return ir.Place(node.span, attribute.type, owner, attribute)


@check_expression.register
def _index(node: tree.Index, scope: Scope) -> ir.Expr:
    if domain := named_domain(node.owner, scope):
        return _group_member(node, domain, scope)
    target = bare(node.owner)
    owner = check_member(target, scope) if isinstance(target, tree.Member) else scope.expr(target)
    indexes = scope.operands(node.indexes)
    if owner.type == types.NEVER:
        raise Abandon
    if isinstance(owner, ir.Place) and owner.attribute.axes and not owner.indexes:
        axes = owner.attribute.axes
        _expect_indexes(node, len(axes), scope)
        what = f"the index of `{owner.attribute.name}`"
        narrowed = (scope.coerce(index, axis.type, what) for index, axis in zip(indexes, axes, strict=True))
        return replace(owner, span=node.span, indexes=tuple(narrowed))
    if isinstance(owner.type, types.Array):
        _expect_indexes(node, len(owner.type.indexes), scope)
        return check_cell(node, owner, indexes, scope)
    if owner.type == types.GRID:
        if len(indexes) == 1 and isinstance(indexes[0].type, types.Tuple):
            place = indexes[0]
        else:
            _expect_indexes(node, 2, scope)
            place = scope.op(node.span, _PLACE, "tuple", *(scope.coerce(i, types.INT, "an index") for i in indexes))
        return scope.op(node.span, types.CHAR, "cell", owner, scope.coerce(place, _PLACE, "a place in a grid"))
    if not isinstance(owner.type, types.List | types.Tuple):
        scope.fail(node.span, f"{owner.span.quoted} is {owner.type}, which cannot be indexed")
    _expect_indexes(node, 1, scope)
    if isinstance(owner.type, types.Tuple):
        return _tuple_index(node, owner, scope.coerce(indexes[0], types.INT, "an index"), scope)
    index = _position(node, indexes[0], range(owner.type.shortest, owner.type.longest + 1), scope)
    if owner.type.item == types.NEVER:
        raise Abandon
    return scope.op(node.span, owner.type.item, "index", owner, index)


def _expect_indexes(node: tree.Index, count: int, scope: Scope) -> None:
    if len(node.indexes) != count:
        wanted = "1 index" if count == 1 else f"{count} indexes"
        scope.fail(node.span, f"{node.owner.span.quoted} takes {wanted}, not {len(node.indexes)}")


def _position(node: tree.Index, index: ir.Expr, lengths: range, scope: Scope) -> ir.Expr:
    if not isinstance(index.type, types.Enum):
        return scope.coerce(index, types.INT, "an index")
    if len(index.type.members) not in lengths:
        members, items = counted(len(index.type.members), "member"), counted(lengths[-1], "item")
        scope.fail(node.span, f"{index.type} has {members}, but {node.owner.span.quoted} has {items}")
    return index


def _group_member(node: tree.Index, group: ir.Interval, scope: Scope) -> ir.Expr:
    name, ids = group.span.text, ir.constant_range(group) or range(0)
    is_enum = isinstance(group.item_type, types.Enum)
    if isinstance(scope.symbols.declared[name], tree.Class):
        scope.fail(node.span, f"`{name}` is a class, whose objects have no order, so it cannot be indexed")
    if not is_enum:
        scope.usage.indexed.setdefault(name, node.span)
    _expect_indexes(node, 1, scope)
    index = _position(node, scope.operand(node.indexes[0]), range(len(ids), len(ids) + 1), scope)
    if isinstance(index, ir.Const) and not is_enum:
        index = replace(index, is_literal=False)  # Tasks vary a group's size, so a guard may protect even `group[0]`.
    kind, size = ("enum", counted(len(ids), "member")) if is_enum else ("group", counted(len(ids), "object"))
    message = f"the index {ir.VALUE} is outside the {kind} `{name}`, which has {size}"
    index = scope.narrow(index, types.Number(False, (0, len(ids) - 1)), message)
    return scope.op(node.span, group.item_type, "+", group.low, index)


def _tuple_index(node: tree.Index, owner: ir.Expr, index: ir.Expr, scope: Scope) -> ir.Expr:
    item_types = types.scalars(owner.type)
    if not isinstance(index, ir.Const):
        local = ir.Local("tuple", owner.type)
        items = scope.join(unpack(ir.Var(owner.span, owner.type, local), len(item_types), scope), "the items")
        item_type = types.unbounded(items[0].type)
        listed = ir.Op(owner.span, types.List(item_type, len(items), len(items)), "list", tuple(items))
        return ir.Bind(node.span, item_type, local, owner, scope.op(node.span, item_type, "index", listed, index))
    if not 0 <= index.value < len(item_types):
        scope.fail(node.span, f"the index {index.value} is outside the tuple {owner.span.quoted}")
    if isinstance(owner, ir.Place):
        return replace(owner, span=node.span, type=item_types[index.value], item=index.value)
    return tuple_item(owner, index.value, node.span, scope)
