"""The place where an expression or statement is checked: its locals, its conditions, and the ways to complain."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import field, replace
from enum import IntEnum
from functools import singledispatch
from typing import TYPE_CHECKING, NoReturn

from oomdp_lang import limits
from oomdp_lang.check.usage import Usage, Use
from oomdp_lang.model import ir, types
from oomdp_lang.model.evaluate import ConstantFault, Evaluator, NotConstant
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.diagnostics import Diagnostic
from oomdp_lang.syntax.reserved import KEYWORDS
from oomdp_lang.syntax.source import Span
from oomdp_lang.value_classes import value_class

if TYPE_CHECKING:
    from oomdp_lang.check.symbols import SymbolTable

FROM_EMPTY_LIST = "this takes an item from a list that is empty"
_STEPS_A_NODE = 5


class Abandon(Exception):
    """Stops checking a construct whose error is reported, or which needs a value that cannot exist."""


class Reach(IntEnum):
    """Whether code runs whenever its body does. A fault in code that always runs is an error of the text."""

    ALWAYS = 0
    SOMETIMES = 1
    NEVER = 2


@singledispatch
def check_expression(node: tree.Expr, scope: "Scope") -> ir.Expr:
    """The typed form of an expression. Each kind of node registers its check; call `Scope.expr`."""
    raise NotImplementedError(type(node))


@value_class
class Scope:
    """The locals and the reach at one place, with the usage of the body around it."""

    symbols: "SymbolTable"
    usage: Usage = field(default_factory=Usage)
    locals: Mapping[str, ir.Expr] = field(default_factory=dict)
    reach: Reach = Reach.ALWAYS
    is_in_list: bool = False
    """Within `[… for …]`, whose variables have no values until the whole list is built."""

    def fail(self, span: Span, message: str, *notes: str) -> NoReturn:
        """Reports an error, and abandons the construct."""
        self.symbols.report(span, message, *notes)
        raise Abandon

    def use(self, use: Use, span: Span) -> None:
        """Notes something that the body does besides giving a value."""
        self.usage.uses.setdefault(use, span)
        self.usage.size += 2 * len(self.locals) * (use == Use.CHANCE)  # Listing outcomes hashes the locals at a draw.

    def binding(self, names: Sequence[tree.Name], values: Sequence[ir.Expr]) -> "Scope":
        """This scope with more locals."""
        seen: set[str] = set()
        for name, value in zip(names, values, strict=True):
            self.symbols.note(name, value)
            if name.text in KEYWORDS:
                self.symbols.report(name.span, f"`{name.text}` is a keyword; pick another name")
            elif name.text != "_" and name.text in seen:
                self.symbols.report(name.span, f"`{name.text}` is declared twice")
            seen.add(name.text)
        return replace(self, locals={**self.locals, **{n.text: v for n, v in zip(names, values, strict=True)}})

    def where(self, condition: ir.Expr | None, holds: bool = True) -> "Scope":
        """The scope of code that runs only where a condition holds, or only where it does not."""
        if condition is None:
            return self
        if isinstance(condition, ir.Const):
            return self if condition.value == holds else self.reached(Reach.NEVER)
        return self.reached(Reach.SOMETIMES)

    def reached(self, reach: Reach) -> "Scope":
        """This scope, for code that runs at most that surely."""
        return replace(self, reach=max(self.reach, reach))

    @contextmanager
    def nested(self, span: Span) -> Iterator[None]:
        """Counts one node, and catches its abandonment."""
        self.usage.size += 1
        self.usage.span = self.usage.span or span
        self.symbols.spend(_STEPS_A_NODE + len(self.locals) // 100, span)
        self.symbols.depth += 1
        try:
            self.reaches_depth(self.symbols.depth, span)
            with suppress(Abandon):
                yield
        finally:
            self.symbols.depth -= 1

    def reaches_depth(self, depth: int, span: Span) -> None:
        """Notes a depth of nesting, and refuses one past the limit."""
        if depth > limits.NESTING:
            self.symbols.refuse(span, f"with what it uses, this is nested more than {limits.NESTING} levels deep")
        self.usage.depth = max(self.usage.depth, depth)

    def calls(self, callee: Usage, span: Span) -> None:
        """Takes on what a function or effect does, but for its writes, which depend on the arguments."""
        for use in callee.uses:
            self.use(use, span)
        self.usage.size += callee.size
        self.reaches_depth(self.symbols.depth + callee.depth, span)
        if self.usage.size > limits.INLINED_NODES:
            self.symbols.refuse(span, f"with its calls written out, this has more than {limits.INLINED_NODES:,} parts")
        if self.reach == Reach.ALWAYS:
            known = self.usage.certain_faults
            known[:] = list(dict.fromkeys([*known, *callee.certain_faults]))[: limits.ERRORS]

    def expr(self, node: tree.Expr) -> ir.Expr:
        """The typed form of an expression. One with an error has the type `NEVER`."""
        with self.nested(node.span):
            return self.symbols.note(node, check_expression(node, self))
        return ir.Fail(node.span, types.NEVER, FROM_EMPTY_LIST)

    def operands(self, nodes: Sequence[tree.Expr]) -> list[ir.Expr]:
        """Checks them all, so that each error is reported, and abandons if one has no value."""
        values = [self.expr(node) for node in nodes]
        if any(value.type == types.NEVER for value in values):
            raise Abandon
        return values

    def operand(self, node: tree.Expr) -> ir.Expr:
        """Checks an expression, and abandons if it has no value."""
        return self.operands([node])[0]

    def condition(self, node: tree.Expr) -> ir.Expr:
        """Checks an expression that must be a bool."""
        return self.coerce(self.expr(node), types.BOOL, "a condition")

    def real(self, node: tree.Expr, what: str) -> ir.Expr:
        """Checks an expression that must be a number, and gives it as a real."""
        return self.coerce(self.expr(node), types.REAL, what)

    def number(self, value: ir.Expr, what: str) -> ir.Expr:
        """The value, which must be an int or a real."""
        if not isinstance(value.type, types.Number):
            hint = "; write `if … then 1 else 0`" if value.type == types.BOOL else ""
            self.fail(value.span, f"{what} needs a number, but {value.span.quoted} is {value.type}{hint}")
        return value

    def coerce(self, value: ir.Expr, wanted: types.Type, what: str) -> ir.Expr:
        """The value as the wanted type, checked against its bounds."""
        if not types.fits(value.type, wanted):
            self.symbols.report(value.span, f"{what} must be {wanted}, but {value.span.quoted} is {value.type}")
            return ir.Fail(value.span, wanted, "")
        must_check = types.may_fall_outside(value.type, wanted)
        value = self.widen(value, types.unbounded(wanted))
        return self.narrow(value, wanted, f"{what} must be {wanted}, but is {ir.VALUE}") if must_check else value

    def narrow(self, value: ir.Expr, type_: types.Type, message: str) -> ir.Expr:
        """The value, faulting with the message where it lies outside the type."""
        return self._fold(ir.Narrow(value.span, type_, value, message), (value,))

    def widen(self, value: ir.Expr, type_: types.Type) -> ir.Expr:
        """The value as a type that it fits."""
        match value, type_:
            case _ if types.unbounded(value.type) == type_:
                return value
            case _ if value.type == types.NEVER:
                return ir.Fail(value.span, type_, FROM_EMPTY_LIST)
            case ir.Op(name="list"), types.List():
                items = tuple(self.widen(item, type_.item) for item in value.arguments)
                return replace(value, type=type_, arguments=items)
            case _, types.List() if not isinstance(value, ir.Const) and _layout(value.type) != _layout(type_):
                self.fail(value.span, f"{value.span.quoted} is a {value.type} and cannot serve as a {type_}")
        return self.op(value.span, type_, "widen", value)

    def join(self, values: Sequence[ir.Expr], what: str) -> list[ir.Expr]:
        """The values as one type."""
        shared: types.Type = types.NEVER
        for value in values:
            wider = types.join(shared, value.type)
            if wider is None:
                self.fail(
                    value.span, f"{what} must be of one type, but {value.span.quoted} is {value.type}, not {shared}"
                )
            shared = wider
        return [self.widen(value, shared) for value in values]

    def op(self, span: Span, type_: types.Type, name: str, *arguments: ir.Expr) -> ir.Expr:
        """An operation, or its result where all arguments are constant."""
        return self._fold(ir.Op(span, type_, name, arguments), arguments)

    def select(self, span: Span, condition: ir.Expr, then: ir.Expr, otherwise: ir.Expr) -> ir.Expr:
        """A conditional, or one branch where the condition is constant."""
        if isinstance(condition, ir.Const):
            return replace(then if condition.value else otherwise, span=span)
        return ir.Select(span, types.unbounded(then.type), condition, then, otherwise)

    def constant(self, value: ir.Expr, what: str) -> ir.Const:
        """Evaluates an expression that must be constant."""
        if isinstance(value, ir.Fail) and self.symbols.diagnostics:
            raise Abandon
        try:
            return ir.Const(value.span, value.type, self._evaluated(value))
        except NotConstant:
            self.fail(value.span, f"{what} must be constant, but {value.span.quoted} is not")
        except ConstantFault as fault:
            self.symbols.report_fault(fault.diagnostic)
            raise Abandon from None

    def certain_fault(self, diagnostic: Diagnostic) -> None:
        """Notes a fault that this code meets, if it always runs."""
        if self.reach == Reach.ALWAYS:
            self.usage.certain_faults.append(diagnostic)

    def _evaluated(self, node: ir.Expr) -> types.Constant:
        evaluator = Evaluator()
        try:
            return evaluator.value(node, {})
        finally:
            self.symbols.spend(evaluator.steps, node.span)

    def _fold(self, node: ir.Expr, arguments: Sequence[ir.Expr]) -> ir.Expr:
        if not all(isinstance(argument, ir.Const) for argument in arguments):
            return node
        is_literal = bool(arguments) and isinstance(arguments[-1], ir.Const) and arguments[-1].is_literal
        try:
            stays_literal = is_literal and len(arguments) == 1
            return ir.Const(node.span, node.type, self._evaluated(node), stays_literal)
        except ConstantFault as fault:
            # A guard may protect a constant that tasks vary, but none makes a written `1 / 0` right.
            if is_literal and self.reach != Reach.NEVER:
                self.symbols.report_fault(fault.diagnostic)
            else:
                self.certain_fault(fault.diagnostic)
            return ir.Fail(fault.diagnostic.span, node.type, fault.diagnostic.message)


def _layout(type_: types.Type) -> object:
    """Equal for types whose values are stored alike."""
    match type_:
        case types.List():
            return [_layout(type_.item)]
        case types.Tuple():
            return tuple(map(_layout, type_.items))
    return types.NONE if isinstance(type_, types.Ref) else types.unbounded(type_)
