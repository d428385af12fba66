"""Checks `object` lines, and turns them into the statements that begin an episode."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from oomdp_lang.model import ir, types
from oomdp_lang.model.domains import bare, check_binder, interval
from oomdp_lang.model.evaluate import ConstantFault, Evaluator, NotConstant
from oomdp_lang.model.levels import twice
from oomdp_lang.model.population import Group
from oomdp_lang.model.scope import Abandon, Reach, Scope
from oomdp_lang.model.usage import Usage, Use, Write
from oomdp_lang.syntax import tree

if TYPE_CHECKING:
    from oomdp_lang.model.world import World

_IN_VALUES = (Use.STATE, Use.OLD)


@dataclass
class Start:
    lines: list[ir.For] = field(default_factory=list)
    fixed_values: dict[tuple[int, ir.Attribute], Any] = field(default_factory=dict)
    left_to_init: list[tuple[tree.Object, Group, ir.Attribute]] = field(default_factory=list)


def group_size(members: tree.Expr, world: "World") -> int:
    if binder := binder_of(members):
        with world.body("the size of a group", (Use.CHANCE, Use.OBJECTS, *_IN_VALUES)) as scope:
            _, domain, _ = check_binder(binder, scope)
        if scope.usage.uses:
            raise Abandon
        match domain:
            case ir.Interval():
                low, high = (scope.constant(end, "a bound").value for end in (domain.low, domain.high))
                return max(0, high - low + 1)
            case ir.Items():
                return len(scope.constant(domain.items, "the list").value)
    size = world.evaluate(members, "the size of a group", types.INT).value
    if size < 0:
        Scope(world).fail(members.span, f"the size of a group cannot be negative, but is {size}")
    return size


def binder_of(members: tree.Expr | None) -> tree.Binder | None:
    """`i in D`, which parses as a test of membership."""
    if not isinstance(members, tree.Comparison) or members.operators != ("in",):
        return None
    pattern = bare(members.operands[0])
    items = pattern.items if isinstance(pattern, tree.TupleOf) else (pattern,)
    names = tuple(item for item in items if isinstance(item, tree.Name))
    return tree.Binder(members.span, names, members.operands[1]) if len(names) == len(items) else None


def check_objects(world: "World") -> Start:
    start = Start()
    defaults = {}
    for cls in world.classes():
        declarations = world.attribute_declarations(cls)
        for attribute in world.attributes(cls):
            default = declarations[attribute.name][1].default
            if default and attribute not in defaults:
                # A default such as `group[0]` is no fault in a task that has no object to give it to.
                is_used = bool(world.population(world.origin).extents[attribute.owner.name])
                with world.body("a default", _IN_VALUES, surely_runs=is_used, is_compiled=False) as scope:
                    value = scope.coerce(scope.expr(default), attribute.type, f"`{attribute.name}`")
                defaults[attribute] = value, scope.usage
    for name, group in world.population(world.origin).groups.items():
        node = world.declared[name]
        assert isinstance(node, tree.Object)
        _check_object(node, group, defaults, start, world)
    return start


def _check_object(
    node: tree.Object, group: Group, defaults: dict[ir.Attribute, tuple[ir.Expr, Usage]], start: Start, world: "World"
) -> None:
    span, binder = node.span, binder_of(node.members)
    position = ir.Local("position", types.INT)
    index = ir.Var(span, types.INT, position)
    prelude: list[ir.Let] = []
    forbidden = (Use.CHANCE, *_IN_VALUES) if group.cls.is_task else _IN_VALUES
    with world.body("a task object" if group.cls.is_task else "an `object` line", forbidden) as scope:
        inner = scope if group.ids else scope.reached(Reach.NEVER)
        if binder:
            local, domain, inner = check_binder(binder, inner)
            prelude.append(ir.Let(span, local, _member(domain, index)))
        values = _given_values(node, group, inner)
    for attribute in world.attributes(group.cls):
        world.spend(1 + len(group.ids) // 10, span)
        if attribute in values:
            continue
        if attribute not in defaults:
            start.left_to_init.append((node, group, attribute))
            continue
        values[attribute], usage = defaults[attribute]
        world.code.append((span, usage.size))
        if Use.CHANCE in usage.uses and group.cls.is_task:
            world.report(span, f"`{attribute.name}` is drawn by default, but the values of a task object are fixed")
    owner = ir.Op(span, types.Ref(group.cls), "+", (ir.Const(span, types.INT, group.ids.start), index))
    places = {attribute: ir.Place(span, attribute.type, owner, attribute) for attribute in values}
    writes = [ir.Assign(value.span, (places[key],), (value,), is_initial=True) for key, value in values.items()]
    line = ir.For(span, position, interval(span, types.INT, range(len(group.ids))), (*prelude, *writes))
    start.lines.append(line)
    evaluator = Evaluator()
    try:
        if group.cls.is_task and not world.diagnostics:
            start.fixed_values.update(declared_values(line, evaluator))
    except ConstantFault as fault:
        world.report_fault(fault.diagnostic)
    world.spend(evaluator.steps, span)


def _member(domain: ir.Domain, index: ir.Expr) -> ir.Expr:
    if isinstance(domain, ir.Interval):
        return ir.Op(domain.span, domain.item_type, "+", (domain.low, index))
    assert isinstance(domain, ir.Items)
    return ir.Op(domain.span, domain.item_type, "index", (domain.items, index))


def _given_values(node: tree.Object, group: Group, scope: Scope) -> dict[ir.Attribute, ir.Expr]:
    values, names = {}, dict[str, tree.Name]()
    for given in node.values:
        value = scope.expr(given.value)
        if (first := names.setdefault(given.name.text, given.name)) is not given.name:
            scope.world.diagnostics.append(twice(given.name, first))
        with scope.nested(given.span):
            attribute = scope.world.attribute(group.cls, given.name)
            values[attribute] = scope.coerce(value, attribute.type, f"`{attribute.name}`")
    return values


def declared_values(line: ir.For, evaluator: Evaluator | None = None) -> dict[tuple[int, ir.Attribute], Any]:
    """The values that an `object` line gives without chance, by object and attribute."""
    evaluator, values = evaluator or Evaluator(), {}
    for index in ir.constant_range(line.domain) or ():
        bindings = {line.local: index}
        for statement in line.body:
            if isinstance(statement, ir.Let):
                bindings[statement.local] = evaluator.value(statement.value, bindings)
            elif isinstance(statement, ir.Assign):
                place = statement.places[0]
                with suppress(NotConstant):
                    owner = evaluator.value(place.owner, bindings)
                    values[owner, place.attribute] = evaluator.value(statement.values[0], bindings)
    return values


def report_missing_values(start: Start, init_writes: list[Write], world: "World") -> None:
    """Reports the attributes that no `init` could set. Those that it only might are checked when it runs."""
    # A misspelt name in the line or in `init` is the likelier cause, and it is already reported.
    suspect = [diagnostic.span for diagnostic in world.diagnostics]
    if "init" in world.skipped_words or any(i.span.contains(s) for i in world.declarations.inits for s in suspect):
        return
    for node, group, attribute in start.left_to_init:
        may_be_set = not group.cls.is_task and any(_may_set(write, group, attribute) for write in init_writes)
        if group.ids and attribute.cell_count and not may_be_set and not any(map(node.span.contains, suspect)):
            where = "here or as a default" if group.cls.is_task else "here, as a default, or in `init`"
            world.report(node.name.span, f"`{group.name}` has no value for `{attribute.name}`; give one {where}")


def _may_set(write: Write, group: Group, attribute: ir.Attribute) -> bool:
    if write.attribute is not attribute:
        return False
    if isinstance(write.owner, ir.Const):
        return write.owner.value in group.ids
    return not isinstance(write.owner.type, types.Ref) or group.cls.extends(write.owner.type.cls)
