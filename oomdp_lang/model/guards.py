"""Finds the cells of fixed data without which a pass of a fold or loop does nothing, by partial evaluation.

In `exists t in Town: car.at.road[t] and t.open`, a pass in which the cell of `road` is false gives false, and can
neither fault nor draw. So only the true cells need a pass.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import field, replace
from itertools import islice
from typing import Any, NamedTuple

from oomdp_lang.model import ir, types
from oomdp_lang.model.evaluate import ConstantFault, Evaluator
from oomdp_lang.value_classes import value_class

_UNKNOWN = object()
"""The value of what cannot be worked out, but can neither fault nor draw."""
_HARMLESS = ("==", "!=", "<", "<=", ">", ">=", "not", "between", "tuple", "item", "widen", "min", "max", "in_grid")
_ARITHMETIC = ("+", "-", "*", "/", "negate", "abs", "settled")
_NEUTRAL = {"exists": False, "forall": True, "count": 0, "sum": 0, "product": 1}
_MOST_GUARDS = 8


class Guard(NamedTuple):
    """Cells of an attribute. A test has one more coordinate, and says whether the cell refers to that object."""

    attribute: ir.Attribute
    coordinates: tuple[ir.Expr | None, ...]
    """The owner and the indexes: the pass's variable, a value that is known before the loop, or None for any."""
    is_test: bool


class _Unsafe(Exception):
    """The expression may fault or draw."""


@value_class
class _Scope:
    """What is known of the locals that a pass binds itself."""

    coordinates: Mapping[ir.Local, ir.Expr | None] = field(default_factory=dict)
    values: Mapping[ir.Local, Any] = field(default_factory=dict)
    ranges: Mapping[ir.Local, range] = field(default_factory=dict)
    is_old: bool = False


class Pass:
    """One pass for a member of a local, in a fold or loop. `may_fault` says which attributes cannot be read safely."""

    def __init__(self, node: ir.Fold | ir.For, local: ir.Local, may_fault: Callable[[ir.Attribute], bool]) -> None:
        self._node, self._local, self._may_fault = node, local, may_fault
        self._written = {p.attribute for part in ir.walk(node) if isinstance(part, ir.Assign) for p in part.places}
        self._assumed: Callable[[Guard], Any] = lambda cell: _UNKNOWN

    def guards(self, is_fixed: Callable[[ir.Attribute], bool]) -> list[Guard]:
        """The first few cells of fixed data that the pass's variable picks out."""
        cells = self._cells(self._node, _Scope())
        return list(islice((c for c in cells if is_fixed(c.attribute) and any(map(self.is_own, c[1]))), _MOST_GUARDS))

    def is_own(self, coordinate: ir.Expr | None) -> bool:
        """Whether a coordinate is the pass's variable."""
        return isinstance(coordinate, ir.Var) and coordinate.local is self._local

    def is_void(self, guard: Guard, value: types.Constant) -> bool:
        """Whether the pass does nothing if all cells of the guard have that value, and for that reason."""
        matched = []

        def assumed(cell: Guard) -> Any:
            matched.append(_covers(guard, cell))
            return value if matched[-1] else _UNKNOWN

        self._assumed = assumed
        with suppress(_Unsafe):
            return self._is_void(self._node, _Scope()) and any(matched)
        return False

    def _cells(self, node: ir.Node, scope: _Scope) -> Iterator[Guard]:
        if isinstance(node, ir.Bind | ir.Call):
            bound, body = _bound(node)
            yield from (cell for value in bound.values() for cell in self._cells(value, scope))
            yield from self._cells(body, self._with(bound, {}, scope))
            return
        yield from self._cells_at(node, scope)
        if isinstance(node, ir.Fold | ir.For):
            scope = self._inside(node, scope)
        elif isinstance(node, ir.Old):
            scope = replace(scope, is_old=True)
        for child in () if isinstance(node, ir.Run) else ir.children(node):
            yield from self._cells(child, scope)

    def _cells_at(self, node: ir.Node, scope: _Scope) -> Iterator[Guard]:
        if isinstance(node, ir.Place) and types.is_scalar(node.attribute.type):
            yield Guard(node.attribute, tuple(self._known(p, scope) for p in (node.owner, *node.indexes)), False)
        elif isinstance(node, ir.Op) and node.name == "==" and isinstance(node.arguments[0].type, types.Ref):
            for place, other in (node.arguments, node.arguments[::-1]):
                for cell in self._cells_at(_unwidened(place), scope):
                    yield Guard(cell.attribute, (*cell.coordinates, self._known(other, scope)), True)

    def _known(self, node: ir.Expr, scope: _Scope) -> ir.Expr | None:
        """The expression as it can be evaluated before the loop, or the pass's variable; else None."""
        match _unwidened(node):
            case ir.Const() as constant:
                return constant
            case ir.Var() as variable:
                return scope.coordinates.get(variable.local, variable)
            case ir.Narrow(value=ir.Var() as inner) as narrowed if _is_within(narrowed, scope):
                return self._known(inner, scope)
            case ir.Place() as place if not (scope.is_old or place.attribute in self._written):
                parts = [self._known(part, scope) for part in (place.owner, *place.indexes)]
                known = [part for part in parts if part and not self.is_own(part)]
                if len(known) == len(parts) and not self._may_fault(place.attribute):
                    return replace(place, owner=known[0], indexes=tuple(known[1:]))
        return None

    def _with(self, bound: Mapping[ir.Local, ir.Expr], values: Mapping[ir.Local, Any], scope: _Scope) -> _Scope:
        coordinates = {local: self._known(value, scope) for local, value in bound.items()}
        return replace(scope, coordinates={**scope.coordinates, **coordinates}, values={**scope.values, **values})

    def _binders(self, node: ir.Fold | ir.For) -> list[tuple[ir.Local, ir.Domain]]:
        """Those that the pass runs through. Earlier ones of its own fold have their members already."""
        binders = ir.binders(node.local, node.domain)
        return binders[[local for local, _ in binders].index(self._local) :] if node is self._node else binders

    def _inside(self, node: ir.Fold | ir.For, scope: _Scope) -> _Scope:
        binders = self._binders(node)
        unknown = {local: None for local, _ in binders if local is not self._local}
        known = {local: ir.constant_range(domain) for local, domain in binders if isinstance(domain, ir.Interval)}
        ranges = {local: members for local, members in known.items() if members is not None}
        return replace(scope, coordinates={**scope.coordinates, **unknown}, ranges={**scope.ranges, **ranges})

    def _is_void(self, node: ir.Node, scope: _Scope) -> bool:
        if isinstance(node, ir.If):
            holds = self._value(node.condition, scope)
            taken = (*node.then, *node.otherwise) if holds is _UNKNOWN else node.then if holds else node.otherwise
            return all(self._is_void(part, scope) for part in taken)
        if not isinstance(node, ir.Fold | ir.For) or any(ir.constant_range(d) is None for _, d in self._binders(node)):
            raise _Unsafe
        scope = self._inside(node, scope)
        if isinstance(node, ir.For):
            return all(self._is_void(part, scope) for part in node.body)
        if node.condition and self._value(node.condition, scope) is False:
            return True
        return node.kind in _NEUTRAL.keys() - {"count"} and self._value(node.element, scope) == _NEUTRAL[node.kind]

    def _value(self, node: ir.Expr, scope: _Scope) -> Any:
        match node:
            case ir.Const():
                return node.value
            case ir.Var():
                return scope.values.get(node.local, _UNKNOWN)
            case ir.Place() if not self._may_fault(node.attribute):
                for part in (node.owner, *node.indexes):
                    self._value(part, scope)
                return self._assumed_at(node, scope)
            case ir.Op():
                value = _operation(node, [self._value(argument, scope) for argument in node.arguments])
                return self._assumed_at(node, scope) if value is _UNKNOWN else value
            case ir.Narrow() if _is_within(node, scope):
                return _UNKNOWN
            case ir.Select():
                holds = self._value(node.condition, scope)
                taken = (node.then, node.otherwise) if holds is _UNKNOWN else (node.then if holds else node.otherwise,)
                first, *others = (self._value(branch, scope) for branch in taken)
                return first if all(other == first for other in others) else _UNKNOWN
            case ir.Bind() | ir.Call():
                bound, body = _bound(node)
                values = {local: self._value(value, scope) for local, value in bound.items()}
                return self._value(body, self._with(bound, values, scope))
            case ir.Old():
                return self._value(node.value, replace(scope, is_old=True))
            case ir.Fold() if node.kind in _NEUTRAL:
                if self._is_void(node, scope):
                    return _NEUTRAL[node.kind]
                if node.kind not in ("sum", "product"):
                    return _UNKNOWN
        raise _Unsafe

    def _assumed_at(self, node: ir.Expr, scope: _Scope) -> Any:
        values = map(self._assumed, self._cells_at(node, scope))
        return next((value for value in values if value is not _UNKNOWN), _UNKNOWN)


def _operation(node: ir.Op, arguments: list[Any]) -> Any:
    if node.name in (*_HARMLESS, *_ARITHMETIC) and _UNKNOWN not in arguments:
        constants = tuple(ir.Const(a.span, a.type, value) for a, value in zip(node.arguments, arguments, strict=True))
        with suppress(ConstantFault):
            return Evaluator().value(replace(node, arguments=constants), {})
    elif node.name == "*" and 0 in arguments:
        return 0.0 if types.is_real(node.type) else 0
    elif node.name in _HARMLESS:
        return _UNKNOWN
    raise _Unsafe


def _bound(node: ir.Bind | ir.Call) -> tuple[dict[ir.Local, ir.Expr], ir.Expr]:
    if isinstance(node, ir.Bind):
        return {node.local: node.value}, node.body
    return dict(zip(node.function.parameters, node.arguments, strict=True)), node.function.body


def _unwidened(node: ir.Expr) -> ir.Expr:
    is_same = isinstance(node, ir.Op) and node.name == "widen" and isinstance(node.type, types.Ref)
    return _unwidened(node.arguments[0]) if isinstance(node, ir.Op) and is_same else node


def _is_within(node: ir.Narrow, scope: _Scope) -> bool:
    """Whether it checks a loop's variable against bounds that all members keep."""
    members = scope.ranges.get(node.value.local) if isinstance(node.value, ir.Var) else None
    return members is not None and all(types.contains(node.type, end) for end in (members.start, members.stop - 1))


def _covers(guard: Guard, cell: Guard) -> bool:
    if (guard.attribute, guard.is_test) != (cell.attribute, cell.is_test):
        return False
    pairs = zip(guard.coordinates, cell.coordinates, strict=True)
    return all(ours is None or _identity(ours) == _identity(theirs) for ours, theirs in pairs)


def _identity(coordinate: ir.Expr | None) -> object:
    match coordinate:
        case ir.Const():
            return coordinate.value
        case ir.Var():
            return coordinate.local
        case ir.Place():
            return coordinate.attribute, coordinate.item, *map(_identity, (coordinate.owner, *coordinate.indexes))
    return None
