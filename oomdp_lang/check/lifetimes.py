"""Checks `new` and `delete`."""

from typing import TYPE_CHECKING

from oomdp_lang.check.objects import check_given
from oomdp_lang.check.scope import Abandon, Reach, Scope
from oomdp_lang.check.usage import Usage, Use
from oomdp_lang.model import faults, ir, types
from oomdp_lang.model.evaluate import ConstantFault, Evaluator, NotConstant
from oomdp_lang.model.population import Turnover
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.diagnostics import Diagnostic
from oomdp_lang.syntax.source import Span

if TYPE_CHECKING:
    from oomdp_lang.check.symbols import SymbolTable


def turnover_of(symbols: "SymbolTable") -> Turnover:
    """What a check of the whole task has found."""
    if not (symbols.made or symbols.deleted):
        return Turnover()
    named = frozenset(name for usage in symbols.rules for name in usage.named)
    indexed = frozenset(name for usage in symbols.rules for name in usage.indexed)
    return Turnover(frozenset(symbols.made), frozenset(symbols.deleted), named, indexed)


def check_new(node: tree.New, scope: Scope, out: list[ir.Statement]) -> ir.Var:
    """Adds the statements that work out the values, make the object and fill it; and gives the object."""
    symbols, span = scope.symbols, node.span
    cls = symbols.cls(node.class_name)
    if cls.is_task:
        scope.fail(span, f"`{cls.name}` is a task class, whose objects never change, so `new` cannot make one")
    symbols.made.add(cls.name)
    scope.use(Use.OBJECTS, span)
    errors = len(symbols.diagnostics)
    values = check_given(node.values, cls, scope)
    is_misspelt = len(symbols.diagnostics) > errors
    for attribute in (attribute for attribute in symbols.attributes(cls) if attribute not in values):
        if default := symbols.default(attribute):
            values[attribute] = _used(default, span, scope)
        elif not is_misspelt:
            symbols.report(
                span, f"the new `{cls.name}` has no value for `{attribute.name}`; give one here or as a default"
            )
    if not symbols.population(span).capacities[cls.name]:
        scope.certain_fault(Diagnostic(span, faults.no_room(cls, 0)))
    made, fills = ir.Var(span, types.Ref(cls), ir.Local(span.text, types.Ref(cls))), []
    for attribute, value in values.items():
        local = ir.Local(attribute.name, attribute.type)
        out.append(ir.Let(value.span, local, value))
        place = ir.Place(span, attribute.type, made, attribute)
        fills.append(ir.Assign(span, (place,), (ir.Var(value.span, local.type, local),), is_initial=True))
    cells = tuple((attribute, _new_cell(attribute, span, scope)) for attribute in _indexed_by(cls, symbols))
    scope.usage.size += 8 + 4 * len(fills) + 8 * len(cells)
    out += [ir.New(span, made.local, cls, cells), *fills]
    return made


def _used(default: tuple[ir.Expr, Usage], span: Span, scope: Scope) -> ir.Expr:
    """A default that a `new` uses is part of its rule, with the objects that it names."""
    value, usage = default
    scope.calls(usage, span)
    scope.usage.named = usage.named | scope.usage.named
    scope.usage.indexed = usage.indexed | scope.usage.indexed
    return value


def _indexed_by(cls: types.Class, symbols: "SymbolTable") -> list[ir.Attribute]:
    """The arrays that can change and have cells for an object of the class."""
    return [
        attribute
        for attribute in symbols.schema().attributes
        if not attribute.owner.is_task
        if any(isinstance(axis.type, types.Ref) and cls.extends(axis.type.cls) for axis in attribute.axes)
    ]


def _new_cell(attribute: ir.Attribute, span: Span, scope: Scope) -> ir.Const:
    """What an array holds for a new object: its default, or else false, 0 or `none`."""
    type_, problem = attribute.type, f"the array `{attribute.name}` of `{attribute.owner.name}` needs a value for this"
    if default := scope.symbols.default(attribute):
        try:
            return ir.Const(span, type_, Evaluator().value(_used(default, span, scope), {}))
        except NotConstant:
            scope.fail(span, f"{problem} new object, so its default must be constant")
        except ConstantFault as fault:
            scope.symbols.report_fault(fault.diagnostic)
            raise Abandon from None
    zeros = tuple(types.NO_OBJECT if isinstance(item, types.Ref) else 0 for item in types.scalars(type_))
    value = zeros if isinstance(type_, types.Tuple) else zeros[0]
    if isinstance(type_, types.Enum) or type_ == types.CHAR or not types.contains(type_, value):
        scope.fail(span, f"{problem} new object; give it a default")
    return ir.Const(span, type_, value)


def check_delete(node: tree.Delete, scope: Scope) -> ir.Delete:
    """The statement. Deleting an object that can never go is an error wherever it could run."""
    symbols, target = scope.symbols, scope.operand(node.target)
    if not isinstance(target.type, types.Ref):
        scope.fail(target.span, f"`delete` takes one object, but {target.span.quoted} is {target.type}")
    cls, population = target.type.cls, symbols.population(node.span)
    symbols.deleted.add(cls.name)
    scope.use(Use.OBJECTS, node.span)
    if cls.is_task:
        scope.fail(node.span, faults.undeletable(target.span.quoted, is_task=True))
    is_known = isinstance(target, ir.Const) and target.value != types.NO_OBJECT and scope.reach != Reach.NEVER
    if isinstance(target, ir.Const) and is_known and target.value not in population.transient:
        scope.fail(node.span, faults.undeletable(target.span.quoted, population.classes[target.value].is_task))
    if target.type.optional:
        target = scope.narrow(target, types.Ref(cls), f"{target.span.quoted} is none, so it cannot be deleted")
    scope.usage.size += 4
    return ir.Delete(node.span, target)
