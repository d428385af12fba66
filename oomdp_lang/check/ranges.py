"""Checks iteration ranges: what loops, quantifiers and `in` go through."""

from collections.abc import Sequence

from oomdp_lang.check.scope import FROM_EMPTY_LIST, Reach, Scope
from oomdp_lang.check.usage import Use
from oomdp_lang.model import ir, types
from oomdp_lang.model.ir import interval
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.source import Span
from oomdp_lang.syntax.tree import bare


def named_domain(node: tree.Expr, scope: Scope) -> ir.Interval | None:
    """The class, group or enum that the expression names, if it names one."""
    node = bare(node)
    if not isinstance(node, tree.Name) or node.text in scope.locals:
        return None
    symbols = scope.symbols
    match symbols.declared.get(node.text):
        case tree.Enum(name=name) if name.text == node.text:
            enum = symbols.enum(node.text)
            return interval(node.span, enum, range(len(enum.members)))
        case tree.Class():
            scope.use(Use.OBJECTS, node.span)
            cls = symbols.cls(node)
            return object_range(node.span, cls, symbols.population(node.span).extents[cls.name], scope)
        case tree.Object(members=members) if members is not None:
            scope.use(Use.OBJECTS, node.span)
            scope.usage.named.setdefault(node.text, node.span)
            group = symbols.group(node)
            return object_range(node.span, group.cls, group.ids, scope)
    return None


def object_range(span: Span, cls: types.Class, ids: range, scope: Scope) -> ir.Interval:
    """The objects that exist at these ids."""
    every = interval(span, types.Ref(cls), ids)
    if not scope.symbols.population(span).varies(ids):
        return every
    scope.use(Use.EXISTENCE, span)
    return ir.Existing(**vars(every))


def check_domain(node: tree.Expr, scope: Scope) -> ir.Domain:
    """What `v in …` goes through: a range of ints, a class, a group, an enum or a list."""
    node = bare(node)
    if isinstance(node, tree.Range):
        ends = scope.operands([node.low, node.high])
        return ir.Interval(node.span, types.INT, *(scope.coerce(end, types.INT, "the end of a range") for end in ends))
    return named_domain(node, scope) or list_domain(scope.operand(node), scope)


def list_domain(items: ir.Expr, scope: Scope) -> ir.Items:
    """The items of an expression that must be a list."""
    if not isinstance(items.type, types.List):
        message = f"expected a class, a group, an enum, a range or a list, but {items.span.quoted} is {items.type}"
        scope.fail(items.span, message)
    return ir.Items(items.span, items.type.item, items)


def check_binder(binder: tree.Binder, scope: Scope) -> tuple[ir.Local, ir.Domain, Scope]:
    """The variable, its domain, and the scope of one pass."""
    domain: ir.Domain = ir.Items(binder.domain.span, types.NEVER, ir.Fail(binder.domain.span, types.NEVER, ""))
    with scope.nested(binder.span):
        domain = check_domain(binder.domain, scope)
    if isinstance(domain, ir.Items) and domain.items.type == types.NEVER:
        failure = ir.Fail(domain.span, types.List(types.NEVER, 0, 0), FROM_EMPTY_LIST)
        domain = ir.Items(domain.span, types.NEVER, failure)
    local = ir.Local(binder.names[0].text, domain.item_type)
    members = ir.constant_range(domain)
    reach = (
        Reach.SOMETIMES
        if members is None or isinstance(domain, ir.Existing)
        else Reach.ALWAYS
        if members
        else Reach.NEVER
    )
    values = unpack(ir.Var(binder.span, local.type, local), len(binder.names), scope)
    return local, domain, scope.reached(reach).binding(binder.names, values)


def check_binders(binders: Sequence[tree.Binder], scope: Scope) -> tuple[list[tuple[ir.Local, ir.Domain]], Scope]:
    """Each variable with its domain, which may use the earlier ones, and the scope of one pass."""
    scope.reaches_depth(scope.symbols.depth + len(binders) - 1, binders[0].span)
    found, earlier = [], set[str]()
    for binder in binders:
        for name in binder.names:
            if name.text in earlier:
                scope.symbols.report(name.span, f"`{name.text}` is declared twice")
        earlier |= {name.text for name in binder.names} - {"_"}
        local, domain, scope = check_binder(binder, scope)
        found.append((local, domain))
    return found, scope


def unpack(value: ir.Expr, count: int, scope: Scope) -> Sequence[ir.Expr]:
    """The items of a variable or constant that is a tuple of that many."""
    if count == 1:
        return [value]
    if isinstance(value.type, types.Tuple) and len(value.type.items) == count:
        return [tuple_item(value, position, value.span, scope) for position in range(count)]
    if value.type != types.NEVER:
        scope.symbols.report(value.span, f"expected a tuple of {count}, but {value.span.quoted} gives {value.type}")
    return [ir.Fail(value.span, types.NEVER, FROM_EMPTY_LIST)] * count


def tuple_item(value: ir.Expr, position: int, span: Span, scope: Scope) -> ir.Expr:
    """The item of a tuple at a position that it has."""
    item_type = types.scalars(value.type)[position]
    return scope.op(span, item_type, "item", value, ir.Const(span, types.INT, position))
