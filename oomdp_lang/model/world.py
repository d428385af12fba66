"""The global names of one task, each checked once, when it is first needed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NoReturn, TypeVar

from oomdp_lang import limits
from oomdp_lang.model import ir, operators, types  # noqa: F401 (`operators` registers its checks)
from oomdp_lang.model.annotations import check_axis, check_type
from oomdp_lang.model.domains import interval
from oomdp_lang.model.levels import Declarations, twice
from oomdp_lang.model.objects import group_size
from oomdp_lang.model.population import Group, Population, populate
from oomdp_lang.model.scope import Abandon, Scope
from oomdp_lang.model.statements import check_block
from oomdp_lang.model.usage import Usage, Use
from oomdp_lang.syntax import habits, tree
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic, suggestion
from oomdp_lang.syntax.source import Span

T = TypeVar("T")
F = TypeVar("F", bound=ir.Expr | ir.Attribute)

OF_ONE_STATE = (Use.CHANCE, Use.OLD)
"""What a formula about one state cannot do."""


class World:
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
        self.seen: dict[tree.Node, ir.Expr | ir.Attribute] | None = None
        """Where an editor asks for it: what each expression and name was found to be."""
        self._resolved: dict[str, Any] = {}
        self._predicates: dict[str, Any] = {}
        """Apart from the rest, since a program may wrongly declare a `goal` of its own."""
        self._resolving: list[str] = []

    def report(self, span: Span, message: str, *notes: str) -> None:
        self.diagnostics.append(Diagnostic(span, message, notes))

    def note(self, node: tree.Node, found: F) -> F:
        if self.seen is not None:
            self.seen[node] = found
        return found

    def spend(self, steps: int, span: Span) -> None:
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
        if name.text not in self.skipped_words:
            known = list(known)
            self.spend(10 * len(known), name.span)
            ours = habits.NAMES.get(name.text)
            near = f"; did you mean `{ours}`?" if ours else suggestion(name.text, known)
            is_comment = name.span.source.text.endswith(("//", "// "), 0, name.span.start)
            self.report(name.span, f"there is no {kind} `{name.text}`{context}{near}", *[habits.COMMENT] * is_comment)
        raise Abandon

    def names_of(self, kind: type) -> list[str]:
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

    def constant(self, name: tree.Name) -> ir.Const:
        node = self._node(name, tree.Const)
        return self.note(node.name, self._once(name, lambda: self.evaluate(node.value, "a constant")))

    def enum(self, name: str) -> types.Enum:
        node = self.declared[name]
        assert isinstance(node, tree.Enum)
        return self._once(node.name, lambda: types.Enum(name, tuple(member.text for member in node.members)))

    def cls(self, name: tree.Name) -> types.Class:
        def check() -> types.Class:
            base = self.cls(node.base) if node.base else None
            if base and len(list(base.lineage())) >= limits.CLASS_DEPTH:
                self.refuse(name.span, f"classes can extend each other {limits.CLASS_DEPTH} deep at most")
            return types.Class(name.text, base, node.is_task or bool(base and base.is_task))

        node = self._node(name, tree.Class)
        return self._once(name, check)

    def classes(self) -> list[types.Class]:
        return self.each(self.cls, [self.declared[name].name for name in self.names_of(tree.Class)])

    def attribute_declarations(self, cls: types.Class) -> dict[str, tuple[types.Class, tree.Attribute]]:
        """The attributes of a class, inherited ones first, each with the class that declares it."""

        def gather() -> dict[str, tuple[types.Class, tree.Attribute]]:
            found = dict(self.attribute_declarations(cls.base)) if cls.base else {}
            for node in self._node(tree.Name(self.origin, cls.name), tree.Class).attributes:
                _, first = found.setdefault(node.name.text, (cls, node))
                if first is not node:
                    self.diagnostics.append(twice(node.name, first.name))
            self.spend(len(found), self.origin)
            return found

        return self._once(tree.Name(self.origin, f"the attributes of {cls.name}"), gather)

    def attribute(self, cls: types.Class, name: tree.Name) -> ir.Attribute:
        def check() -> ir.Attribute:
            axes = tuple(check_axis(dimension, self) for dimension in node.dimensions)
            if any(len(axis.values) > limits.STATE_VALUES for axis in axes):
                self.refuse(
                    node.name.span, f"this array exceeds the limit of {limits.STATE_VALUES:,} values in a state"
                )
            return ir.Attribute(name.text, owner, axes, check_type(node.type, self), node.name.span)

        known = self.attribute_declarations(cls)
        if name.text not in known:
            self.unknown(name, "attribute", known, f" in {cls.name}")
        owner, node = known[name.text]
        return self.note(name, self._once(tree.Name(name.span, f"{owner.name}.{name.text}"), check))

    def attributes(self, cls: types.Class) -> list[ir.Attribute]:
        names = [node.name for _, node in self.attribute_declarations(cls).values()]
        return self.each(lambda name: self.attribute(cls, name), names)

    def population(self, span: Span) -> Population:
        total = 0

        def line(node: tree.Object) -> tuple[str, types.Class, int | None]:
            nonlocal total
            size = group_size(node.members, self) if node.members else None
            total += 1 if size is None else size
            self.spend(min(size or 1, limits.OBJECTS), node.span)
            if total > limits.OBJECTS:
                self.refuse(node.span, f"a task can have {limits.OBJECTS:,} objects at most")
            return node.name.text, self.cls(node.class_name), size

        objects = (node for node in self.declared.values() if isinstance(node, tree.Object))
        return self._once(tree.Name(span, "the objects"), lambda: populate(self.classes(), self.each(line, objects)))

    def group(self, name: tree.Name) -> Group:
        groups = self.population(name.span).groups
        if name.text not in groups:
            raise Abandon
        return groups[name.text]

    def function(self, name: tree.Name) -> tuple[ir.Function, Usage]:
        def check() -> tuple[ir.Function, Usage]:
            node = self._node(name, tree.Function)
            with self.body(
                "a `prop`", (Use.CHANCE,) if node.is_prop else (), surely_runs=False, is_compiled=False
            ) as scope:
                parameters, inner = self.parameters(node.parameters, scope)
                body = inner.expr(node.body)
                body = inner.coerce(body, types.BOOL, "a `prop`") if node.is_prop else body
            self.rules.append(scope.usage)
            return ir.Function(node.span, name.text, parameters, body), scope.usage

        return self._once(name, check)

    def effect(self, name: tree.Name) -> tuple[ir.Effect, Usage]:
        def check() -> tuple[ir.Effect, Usage]:
            node = self._node(name, tree.Effect)
            with self.body("an effect", (), surely_runs=False, is_compiled=False) as scope:
                parameters, inner = self.parameters(node.parameters, scope)
                body = check_block(node.body, inner)
            self.rules.append(scope.usage)
            return ir.Effect(node.span, name.text, parameters, body), scope.usage

        return self._once(name, check)

    def parameters(self, nodes: Sequence[tree.Parameter], scope: Scope) -> tuple[tuple[ir.Local, ...], Scope]:
        parameters = []
        for node in nodes:
            known = self.each(lambda syntax: check_type(syntax, self), [node.type])
            parameters.append(ir.Local(node.name.text, known[0] if known else types.NEVER))
        values = [ir.Var(node.span, local.type, local) for node, local in zip(nodes, parameters, strict=True)]
        return tuple(parameters), scope.binding([node.name for node in nodes], values)

    def action_head(self, node: tree.Action, span: Span) -> tuple[ir.Action, Usage]:
        """An action without its body, which may itself ask whether any action applies."""

        def check() -> tuple[ir.Action, Usage]:
            with self.body("`requires`", OF_ONE_STATE, surely_runs=False) as scope:
                parameters, inner = self.parameters(node.parameters, scope)
                requires = inner.condition(node.requires) if node.requires else None
            self.rules.append(scope.usage)
            axes = tuple(self.axis(p.type, n.type.span) for p, n in zip(parameters, node.parameters, strict=True))
            return ir.Action(node.name.span, node.name.text, parameters, axes, requires, ()), scope.usage

        return self._once(tree.Name(span, f"action {node.name.text}"), check)

    def axis(self, type_: types.Type, span: Span) -> ir.Axis:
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

    def state_predicate(self, name: str, span: Span) -> tuple[ir.Function, Usage]:
        """`goal`, `terminal` or `stuck`."""

        def check() -> tuple[ir.Function, Usage]:
            setting = self.declarations.settings.get(name)
            with self.body(f"`{name}`", OF_ONE_STATE, surely_runs=name != "stuck") as scope:
                if name == "stuck":
                    body = self._stuck(scope, span)
                else:
                    body = scope.condition(setting.value) if setting else ir.Const(self.origin, types.BOOL, False)
            self.rules.append(scope.usage)
            return ir.Function(setting.span if setting else span, name, (), body), scope.usage

        return self._once(tree.Name(span, name), check, self._predicates)

    def _stuck(self, scope: Scope, span: Span) -> ir.Expr:
        heads = self.each(lambda node: self.action_head(node, span), self.action_declarations.values())
        options = []
        for action, usage in (head for head in heads if head[0].ground_count):
            scope.calls(usage, span)
            scope.reaches_depth(self.depth + len(action.parameters), span)
            applies = action.requires or ir.Const(span, types.BOOL, True)
            for local, axis in zip(action.parameters, action.axes, strict=True):
                applies = ir.Fold(
                    span, types.BOOL, "exists", local, interval(span, axis.type, axis.values), None, applies
                )
            options.append(applies)
        return ir.Op(span, types.BOOL, "not", (_any(options, span),))

    def each(self, check: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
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

    def _once(self, name: tree.Name, check: Callable[[], T], store: dict[str, Any] | None = None) -> T:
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
        return resolved[key]


def _any(conditions: Sequence[ir.Expr], span: Span) -> ir.Expr:
    """Their short-circuit `or`, as a balanced tree, since there may be very many."""
    if len(conditions) < 2:
        return conditions[0] if conditions else ir.Const(span, types.BOOL, False)
    half = len(conditions) // 2
    first, second = _any(conditions[:half], span), _any(conditions[half:], span)
    return ir.Select(span, types.BOOL, first, ir.Const(span, types.BOOL, True), second)
