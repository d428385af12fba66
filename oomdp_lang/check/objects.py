"""Checks `object` lines, and turns them into the statements that begin an episode."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from oomdp_lang import limits
from oomdp_lang.check.overrides import twice
from oomdp_lang.check.ranges import check_binder
from oomdp_lang.check.scope import Abandon, Reach, Scope
from oomdp_lang.check.usage import Usage, Use, Write
from oomdp_lang.model import ir, types
from oomdp_lang.model.evaluate import ConstantFault, Evaluator, NotConstant, declared_values
from oomdp_lang.model.ir import interval
from oomdp_lang.model.population import Group, Population, populate
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.tree import binder_of

if TYPE_CHECKING:
    from oomdp_lang.check.symbols import SymbolTable

_IN_VALUES = (Use.STATE, Use.OLD)


@dataclass
class Start:
    """What the `object` lines give a start state, and what they leave to `init`."""

    lines: list[ir.For] = field(default_factory=list)
    fixed_values: dict[tuple[int, ir.Attribute], types.Constant] = field(default_factory=dict)
    defaults: dict[ir.Attribute, types.Constant] = field(default_factory=dict)
    left_to_init: list[tuple[tree.Object, Group, ir.Attribute]] = field(default_factory=list)


def check_population(symbols: "SymbolTable") -> Population:
    """Numbers the objects of all `object` lines, and the room that `capacity` leaves for more."""
    total = 0

    def line(node: tree.Object) -> tuple[str, types.Class, int | None]:
        nonlocal total
        size = _group_size(node.members, symbols) if node.members else None
        total += 1 if size is None else size
        symbols.spend(min(size or 1, limits.OBJECTS), node.span)
        if total > limits.OBJECTS:
            symbols.refuse(node.span, f"a task can have {limits.OBJECTS:,} objects at most")
        return node.name.text, symbols.cls(node.class_name), size

    nodes = (node for node in symbols.declared.values() if isinstance(node, tree.Object))
    lines, declared = symbols.each(line, nodes), Counter[str]()
    for _, cls, size in lines:
        declared[cls.name] += 1 if size is None else size

    def capacity(node: tree.Capacity) -> tuple[str, int]:
        nonlocal total
        most = _capacity(node, declared[node.name.text], symbols)
        total += most - declared[node.name.text]
        if total > limits.OBJECTS:
            symbols.refuse(node.span, f"a task can have room for {limits.OBJECTS:,} objects at most")
        symbols.spend(most, node.span)
        return node.name.text, most

    capacities = dict(symbols.each(capacity, symbols.declarations.capacities.values()))
    return populate(symbols.classes(), lines, capacities, symbols.turnover, symbols.origin)


def _capacity(node: tree.Capacity, declared: int, symbols: "SymbolTable") -> int:
    cls, scope = symbols.cls(node.name), Scope(symbols)
    if cls.is_task:
        scope.fail(node.span, f"`{cls.name}` is a task class, whose objects never change, so it takes no capacity")
    most = symbols.evaluate(node.value, "a capacity", types.INT).value
    if most < declared:
        scope.fail(node.value.span, f"the capacity of `{cls.name}` is {most}, but the task declares {declared} of them")
    return most


def _group_size(members: tree.Expr, symbols: "SymbolTable") -> int:
    if binder := binder_of(members):
        with symbols.body("the size of a group", (Use.CHANCE, Use.OBJECTS, *_IN_VALUES)) as scope:
            _, domain, _ = check_binder(binder, scope)
        if scope.usage.uses:
            raise Abandon
        match domain:
            case ir.Interval():
                low, high = (scope.constant(end, "a bound").value for end in (domain.low, domain.high))
                return max(0, high - low + 1)
            case ir.Items():
                return len(scope.constant(domain.items, "the list").value)
    size = symbols.evaluate(members, "the size of a group", types.INT).value
    if size < 0:
        Scope(symbols).fail(members.span, f"the size of a group cannot be negative, but is {size}")
    return size


def check_objects(symbols: "SymbolTable") -> Start:
    """Checks the defaults of attributes, and the values of every `object` line."""
    start, population = Start(), symbols.population(symbols.origin)
    for attribute in symbols.schema().attributes:
        if (default := symbols.default(attribute)) and population.transient:
            with suppress(NotConstant, ConstantFault):
                start.defaults[attribute] = Evaluator().value(default[0], {})
    for name, group in population.groups.items():
        if isinstance(node := symbols.declared[name], tree.Object):
            _check_object(node, group, start, symbols)
    return start


def check_default(attribute: ir.Attribute, symbols: "SymbolTable") -> tuple[ir.Expr, Usage] | None:
    """An attribute's default, if it has one, and what working it out does."""
    default = symbols.attribute_declarations(attribute.owner)[attribute.name][1].default
    if default is None:
        return None
    # A default such as `group[0]` is no fault in a task that has no object to give it to.
    is_used = bool(symbols.population(symbols.origin).extents[attribute.owner.name])
    with symbols.body("a default", _IN_VALUES, surely_runs=is_used, is_compiled=False) as scope:
        value = scope.coerce(scope.expr(default), attribute.type, f"`{attribute.name}`")
    return value, scope.usage


def _check_object(node: tree.Object, group: Group, start: Start, symbols: "SymbolTable") -> None:
    span, binder = node.span, binder_of(node.members)
    position = ir.Local("position", types.INT)
    index = ir.Var(span, types.INT, position)
    prelude: list[ir.Let] = []
    forbidden = (Use.CHANCE, Use.EXISTENCE, *_IN_VALUES) if group.cls.is_task else _IN_VALUES
    with symbols.body("a task object" if group.cls.is_task else "an `object` line", forbidden) as scope:
        inner = scope if group.ids else scope.reached(Reach.NEVER)
        if binder:
            local, domain, inner = check_binder(binder, inner)
            prelude.append(ir.Let(span, local, _member(domain, index)))
        values = check_given(node.values, group.cls, inner)
    for attribute in symbols.attributes(group.cls):
        symbols.spend(1 + len(group.ids) // 10, span)
        if attribute in values:
            continue
        if (default := symbols.default(attribute)) is None:
            start.left_to_init.append((node, group, attribute))
            continue
        values[attribute], usage = default
        symbols.code.append((span, usage.size))
        if group.cls.is_task and not usage.uses.keys().isdisjoint((Use.CHANCE, Use.EXISTENCE)):
            why = "is drawn" if Use.CHANCE in usage.uses else Use.EXISTENCE.value
            symbols.report(span, f"`{attribute.name}` {why} by default, but the values of a task object are fixed")
    owner = ir.Op(span, types.Ref(group.cls), "+", (ir.Const(span, types.INT, group.ids.start), index))
    places = {attribute: ir.Place(span, attribute.type, owner, attribute) for attribute in values}
    writes = [ir.Assign(value.span, (places[key],), (value,), is_initial=True) for key, value in values.items()]
    line = ir.For(span, position, interval(span, types.INT, range(len(group.ids))), (*prelude, *writes))
    start.lines.append(line)
    evaluator = Evaluator()
    try:
        if group.cls.is_task and not symbols.diagnostics:
            start.fixed_values.update(declared_values(line, evaluator))
    except ConstantFault as fault:
        symbols.report_fault(fault.diagnostic)
    symbols.spend(evaluator.steps, span)


def _member(domain: ir.Domain, index: ir.Expr) -> ir.Expr:
    if isinstance(domain, ir.Interval):
        return ir.Op(domain.span, domain.item_type, "+", (domain.low, index))
    assert isinstance(domain, ir.Items)
    return ir.Op(domain.span, domain.item_type, "index", (domain.items, index))


def check_given(nodes: Sequence[tree.Given], cls: types.Class, scope: Scope) -> dict[ir.Attribute, ir.Expr]:
    """The values that an `object` line or a `new` gives."""
    values, names = {}, dict[str, tree.Name]()
    for given in nodes:
        value = scope.expr(given.value)
        if (first := names.setdefault(given.name.text, given.name)) is not given.name:
            scope.symbols.diagnostics.append(twice(given.name, first))
        with scope.nested(given.span):
            attribute = scope.symbols.attribute(cls, given.name)
            values[attribute] = scope.coerce(value, attribute.type, f"`{attribute.name}`")
    return values


def report_missing_values(start: Start, init_writes: list[Write], symbols: "SymbolTable") -> None:
    """Reports the attributes that no `init` could set. Those that it only might are checked when it runs."""
    # A misspelt name in the line or in `init` is the likelier cause, and it is already reported.
    suspect = [diagnostic.span for diagnostic in symbols.diagnostics]
    if "init" in symbols.skipped_words or any(i.span.contains(s) for i in symbols.declarations.inits for s in suspect):
        return
    for node, group, attribute in start.left_to_init:
        may_be_set = not group.cls.is_task and any(_may_set(write, group, attribute) for write in init_writes)
        if group.ids and attribute.cell_count and not may_be_set and not any(map(node.span.contains, suspect)):
            where = "here or as a default" if group.cls.is_task else "here, as a default, or in `init`"
            symbols.report(node.name.span, f"`{group.name}` has no value for `{attribute.name}`; give one {where}")


def _may_set(write: Write, group: Group, attribute: ir.Attribute) -> bool:
    if write.attribute is not attribute:
        return False
    if isinstance(write.owner, ir.Const):
        return write.owner.value in group.ids
    return not isinstance(write.owner.type, types.Ref) or group.cls.extends(write.owner.type.cls)
