"""The symbol table: the global names of one task, each checked once, when it is first needed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NoReturn, TypeVar, cast

from oomdp_lang import limits
from oomdp_lang.check import actions, classes, functions, lists, objects, operators, settings  # noqa: F401 (some only register)
from oomdp_lang.check.overrides import Declarations
from oomdp_lang.check.scope import Abandon, Scope
from oomdp_lang.check.usage import OF_ONE_STATE, Usage, Use
from oomdp_lang.errors import suggestion
from oomdp_lang.model import ir, types
from oomdp_lang.model.population import Group, Population, Turnover
from oomdp_lang.model.schema import Schema
from oomdp_lang.syntax import habits, tree
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic
from oomdp_lang.syntax.source import Span

T = TypeVar("T")
Item = TypeVar("Item")
F = TypeVar("F", bound=ir.Expr | ir.Attribute)

_OBJECTS = "the objects"


class SymbolTable:
    """Resolves the global names of one task, and gathers the errors and the work of checking it."""

    def __init__(self, declarations: Declarations, origin: Span, skipped_words: frozenset[str]) -> None:
        self.declarations = declarations
        self.declared = declarations.names
        self.action_declarations = declarations.actions
        self.origin = origin
        self.diagnostics = list(declarations.errors)
        self.skipped_words = skipped_words
        self.depth = 0
        self.steps = 0
        """The work of checking so far, that of earlier tasks included."""
        self.rules: list[Usage] = []
        self.code: list[tuple[Span, int]] = []
        """The size of each body that is compiled."""
        self.policy_errors: dict[str, tuple[Diagnostic, ...]] = {}
        """Why each policy does not fit this task. They are no errors of the task."""
        self.seen: dict[tree.Node, ir.Expr | ir.Attribute] | None = None
        """Where an editor asks for it: what each expression and name was found to be."""
        self.made, self.deleted = set[str](), set[str]()
        """The classes that `new` and `delete` have been seen to take."""
        self.turnover = Turnover()
        """What an earlier check of the task found them to be. The objects are numbered by it."""
        self._resolved: dict[str, object] = {}
        self._predicates: dict[str, object] = {}
        """Apart from the rest, since a program may wrongly declare a `goal` of its own."""
        self._resolving: list[str] = []

    def adopt(self, schema: Schema) -> None:
        """Takes over what an earlier check of this task found, so that new expressions fit its model."""
        attributes = {f"{attribute.owner.name}.{attribute.name}": attribute for attribute in schema.attributes}
        self._resolved.update({**schema.constants, **attributes, _OBJECTS: schema.population})

    def restart(self, turnover: Turnover, errors: list[Diagnostic]) -> None:
        """Forgets all that was checked, and all errors but these."""
        self.turnover, self.diagnostics = turnover, errors
        self.rules, self.code, self.policy_errors, self._resolved, self._predicates = [], [], {}, {}, {}

    def default(self, attribute: ir.Attribute) -> tuple[ir.Expr, Usage] | None:
        """An attribute's default, if it has one, and what working it out does."""
        name = tree.Name(attribute.span, f"the default of {attribute.owner.name}.{attribute.name}")
        return self._once(name, lambda: [objects.check_default(attribute, self)])[0]

    def report(self, span: Span, message: str, *notes: str) -> None:
        """Adds an error."""
        self.diagnostics.append(Diagnostic(span, message, notes or habits.comma_notes(span)))

    def note(self, node: tree.Node, found: F) -> F:
        """Records what a node was found to be, if an editor has asked."""
        if self.seen is not None:
            self.seen[node] = found
        return found

    def spend(self, steps: int, span: Span) -> None:
        """Counts work, and ends the check past the limit on work or on errors."""
        self.steps += steps
        if self.steps > limits.CHECK_STEPS:
            self.refuse(span, f"checking all tasks takes more than the limit of {limits.CHECK_STEPS:,} steps")
        if len(self.diagnostics) > limits.ERRORS:
            raise CheckError(self.diagnostics)

    def report_fault(self, diagnostic: Diagnostic) -> None:
        """Reports a fault, unless it only follows from an error in the same place."""
        if not any(diagnostic.span.contains(earlier.span) for earlier in self.diagnostics):
            self.diagnostics.append(diagnostic)

    def refuse(self, span: Span, message: str) -> NoReturn:
        """Ends the whole check: past a limit, going on would take too long."""
        raise CheckError([*self.diagnostics, Diagnostic(span, message)])

    def unknown(self, name: tree.Name, kind: str, known: Iterable[str], context: str = "") -> NoReturn:
        """Reports a name that is not declared, with the nearest that is, and abandons."""
        if name.text not in self.skipped_words:
            known = list(known)
            self.spend(10 * len(known), name.span)
            ours = habits.NAMES.get(name.text)
            near = f"; did you mean `{ours}`?" if ours else suggestion(name.text, known)
            near = f"; {habits.ADVICE[name.text]}" if name.text in habits.ADVICE and kind == "name" else near
            is_comment = name.span.source.text.endswith(("//", "// "), 0, name.span.start)
            self.report(name.span, f"there is no {kind} `{name.text}`{context}{near}", *[habits.COMMENT] * is_comment)
        raise Abandon

    def names_of(self, kind: type) -> list[str]:
        """The names that one kind of declaration gives."""
        return [name for name, node in self.declared.items() if isinstance(node, kind) and node.name.text == name]

    @contextmanager
    def body(
        self, where: str, forbidden: Sequence[Use], surely_runs: bool = True, is_compiled: bool = True
    ) -> Iterator[Scope]:
        """The scope of a body. On the way out it reports what the body must not do."""
        scope, start = Scope(self), self.depth
        yield scope
        usage = scope.usage
        usage.depth = max(0, usage.depth - start)
        if is_compiled and usage.span:
            self.code.append((usage.span, usage.size))
        found = [use for use in forbidden if use in usage.uses]
        for use in found:
            self.report_fault(Diagnostic(usage.uses[use], f"{usage.uses[use].quoted} {use.value}, but {where} cannot"))
        for fault in usage.certain_faults if surely_runs else ():
            self.report_fault(fault)

    def evaluate(self, node: tree.Expr, what: str, wanted: types.Type | None = None) -> ir.Const:
        """The value of an expression that may use constants only."""
        with self.body(what, (*OF_ONE_STATE, Use.OBJECTS, Use.STATE), is_compiled=False) as scope:
            value = scope.expr(node)
            value = scope.coerce(value, wanted, what) if wanted else value
        if scope.usage.uses:
            raise Abandon
        constant = scope.constant(value, what)
        return replace(constant, value=float(constant.value)) if wanted and types.is_real(wanted) else constant

    def schema(self) -> Schema:
        """The constants, classes, attributes and objects that have no errors."""

        def gather() -> Schema:
            names = [self.declared[name].name for name in self.names_of(tree.Const)]
            constants = dict(self.each(lambda name: (name.text, self.constant(name)), names))
            population, known = self.population(self.origin), self.classes()
            attributes = tuple(dict.fromkeys(attribute for cls in known for attribute in self.attributes(cls)))
            classes, counts_steps = {cls.name: cls for cls in known}, self.declarations.counter is not None
            return Schema(self.origin, constants, classes, attributes, population, counts_steps)

        return self._once(tree.Name(self.origin, "the schema"), gather)

    def constant(self, name: tree.Name) -> ir.Const:
        """The value of a constant."""
        node = self._node(name, tree.Const)
        return self.note(node.name, self._once(name, lambda: self.evaluate(node.value, "a constant")))

    def enum(self, name: str) -> types.Enum:
        """The type that an `enum` declares."""
        node = self.declared[name]
        assert isinstance(node, tree.Enum)
        return self._once(node.name, lambda: types.Enum(name, tuple(member.text for member in node.members)))

    def cls(self, name: tree.Name) -> types.Class:
        """The class of that name."""
        node = self._node(name, tree.Class)
        return self._once(name, lambda: classes.check_class(node, self))

    def classes(self) -> list[types.Class]:
        """All classes that have no errors, in the order of declaration."""
        return self.each(self.cls, [self.declared[name].name for name in self.names_of(tree.Class)])

    def attribute_declarations(self, cls: types.Class) -> dict[str, tuple[types.Class, tree.Attribute]]:
        """The attributes of a class, inherited ones first, each with the class that declares it."""
        name = tree.Name(self.origin, f"the attributes of {cls.name}")
        return self._once(name, lambda: classes.gather_attributes(cls, self))

    def attribute(self, cls: types.Class, name: tree.Name) -> ir.Attribute:
        """An attribute that a class declares or inherits."""
        known = self.attribute_declarations(cls)
        if name.text not in known:
            self.unknown(name, "attribute", known, f" in {cls.name}")
        owner, node = known[name.text]
        full_name = tree.Name(name.span, f"{owner.name}.{name.text}")
        return self.note(name, self._once(full_name, lambda: classes.check_attribute(node, owner, self)))

    def attributes(self, cls: types.Class) -> list[ir.Attribute]:
        """All attributes of a class that have no errors, inherited ones first."""
        names = [node.name for _, node in self.attribute_declarations(cls).values()]
        return self.each(lambda name: self.attribute(cls, name), names)

    def population(self, span: Span) -> Population:
        """The objects. The span is the place that needs them, should they depend on themselves."""
        return self._once(tree.Name(span, _OBJECTS), lambda: objects.check_population(self))

    def group(self, name: tree.Name) -> Group:
        """What the `object` line of that name makes."""
        groups = self.population(name.span).groups
        if name.text not in groups:
            raise Abandon
        return groups[name.text]

    def function(self, name: tree.Name) -> tuple[ir.Function, Usage]:
        """A `def` or `prop`, and what a call of it does."""
        return self._once(name, lambda: functions.check_function(self._node(name, tree.Function), self))

    def effect(self, name: tree.Name) -> tuple[ir.Effect, Usage]:
        """An effect, and what a run of it does."""
        return self._once(name, lambda: functions.check_effect(self._node(name, tree.Effect), self))

    def action_head(self, node: tree.Action, span: Span) -> tuple[ir.Action, Usage]:
        """An action without its body, which may itself ask whether any action applies."""
        return self._once(tree.Name(span, f"action {node.name.text}"), lambda: actions.check_head(node, self))

    def state_predicate(self, name: str, span: Span) -> tuple[ir.Function, Usage]:
        """`goal`, `terminal` or `stuck`."""
        return self._once(tree.Name(span, name), lambda: settings.check_predicate(name, span, self), self._predicates)

    def axis(self, type_: types.Type, span: Span) -> ir.Axis:
        """A type with all its values. It is an error if they cannot be listed."""
        if (values := self.values_of(type_, span)) is not None:
            return ir.Axis(type_, values)
        if type_ != types.NEVER:
            self.report(span, f"expected a class, an enum, bool or a bounded int, but found {type_}")
        raise Abandon

    def values_of(self, type_: types.Type, span: Span) -> range | None:
        """All values of a type, where they can be listed."""
        match type_:
            case types.Ref(optional=False):
                return self.population(span).extents[type_.cls.name]
            case types.Enum():
                return range(len(type_.members))
            case types.Number(is_real=False, bounds=(low, high)) if high - low < types.INT_MAX:
                return range(low, high + 1)
        return range(2) if type_ == types.BOOL else None

    def each(self, check: Callable[[Item], T], items: Iterable[Item]) -> list[T]:
        """The results of the checks that pass."""
        results = []
        for item in items:
            with suppress(Abandon):
                results.append(check(item))
        return results

    def _node(self, name: tree.Name, kind: type[T]) -> T:
        node = self.declared.get(name.text)
        if not isinstance(node, kind):
            self.unknown(name, kind.__name__.lower(), self.names_of(kind))
        return node

    def _once(self, name: tree.Name, check: Callable[[], T], store: dict[str, object] | None = None) -> T:
        key, resolved = name.text, self._resolved if store is None else store
        if key in self._resolving:
            cycle = " → ".join([*self._resolving[self._resolving.index(key) :], key])
            self.report(name.span, f"`{key}` depends on itself, and nothing may recurse: {cycle}")
            raise Abandon
        if key not in resolved:
            if len(self._resolving) > limits.NESTING:
                self.refuse(name.span, f"more than {limits.NESTING} declarations depend on each other in a chain")
            self._resolving.append(key)
            try:
                resolved[key] = next(iter(self.each(lambda _: check(), [name])), None)
            finally:
                self._resolving.pop()
        if resolved[key] is None:
            raise Abandon
        return cast(T, resolved[key])
