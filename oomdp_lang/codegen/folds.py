"""Emits quantifiers, aggregates and choices. None of them lets a program see the order of objects."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from llvmlite import ir as ll

from oomdp_lang import limits
from oomdp_lang.codegen.arithmetic import combine
from oomdp_lang.codegen.chance import Weights
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter, Members, emit
from oomdp_lang.codegen.sparse import thinned
from oomdp_lang.codegen.unit import BIT, DOUBLE, WORD, llvm_type
from oomdp_lang.model import faults, ir, types
from oomdp_lang.model.ir import is_over_objects

_WIDE = ll.IntType(128)


@emit.register
def _fold(node: ir.Fold, code: Emitter) -> Value:
    return _KINDS[node.kind](node, code.members(ir.binders(node.local, node.domain)[0][1]), code)


@contextmanager
def _matches(node: ir.Fold, members: Members, code: Emitter) -> Iterator[tuple[Value, Callable[[Value], None]]]:
    """A loop over the passes that meet the condition. The members are those of the first binder.

    It gives the position of each binder as one struct, and the function that leaves the innermost loop.
    """
    with ExitStack() as loops:
        positions: list[Value] = []
        for local, domain in ir.binders(node.local, node.domain):
            visited = thinned(code.members(domain) if positions else members, local, node, code)
            position, leave_if = loops.enter_context(code.each(local, visited, node.span))
            positions.append(position)
        with code.if_then(code.value(node.condition) if node.condition else BIT(1)):
            yield code.struct(positions), leave_if


def _positions(node: ir.Fold) -> ll.Type:
    return ll.LiteralStructType([WORD] * len(ir.binders(node.local, node.domain)))


def _most(node: ir.Fold, members: Members) -> int | None:
    """The most passes that there can be, if the text says."""
    most = members.most
    for _, domain in ir.binders(node.local, node.domain)[1:]:
        known = ir.constant_range(domain)
        most = None if most is None or known is None else most * max(0, known.stop - known.start)
    return most


class _List:
    """Values gathered over the passes of a fold."""

    def __init__(self, item_type: ll.Type, node: ir.Fold, members: Members, code: Emitter) -> None:
        self._node, self._code = node, code
        most = _most(node, members)
        self._is_bounded = most is not None and most <= limits.CANDIDATES
        self.capacity = (most or 1) if self._is_bounded else limits.CANDIDATES
        self.items, self._length = code.buffer(item_type, self.capacity), code.cell(0)

    def length(self) -> Value:
        return self._code.load(self._length)

    def append(self, value: Value) -> None:
        code = self._code
        if not self._is_bounded:
            message = f"`{self._node.kind}` has more than the limit of {limits.CANDIDATES:,} values to go through"
            code.require(code.compare(self.length(), "<", self.capacity), self._node.span, message)
        code.put(self.items, self.length(), value)
        code.increase(self._length)


def _quantify(node: ir.Fold, members: Members, code: Emitter) -> Value:
    found = code.cell(BIT(0))
    with _matches(node, members, code) as (_, leave_if):
        holds = code.value(node.element)
        code.store(code.or_(code.load(found), holds if node.kind == "exists" else code.not_(holds)), found)
        # Over objects every pass runs, unless skipping some cannot show and would save much.
        is_harmless = not (code.is_starting or any(code.logs.values()) or _can_fault(node.element))
        is_harmless = is_harmless and not _may_meet_absent(node, code)
        if not is_over_objects(node.domain) or (is_harmless and (members.most or 0) > 8):
            leave_if(code.load(found))
    return code.load(found) if node.kind == "exists" else code.not_(code.load(found))


def _may_meet_absent(node: ir.Fold, code: Emitter) -> bool:
    """Whether the element may read an object that does not exist. The fold's own does, but for the state before."""
    nodes = list(ir.walk(node.element))
    own = node.local if not any(isinstance(part, ir.Old) for part in nodes) else False
    followed = [part for place in nodes if isinstance(place, ir.Place) for part in (place.owner, *place.indexes)]
    followed += [index for cell in nodes if isinstance(cell, ir.Cell) for index in cell.indexes]
    return any(code.model.population.comes_and_goes(p.type) and ir.variable_of(p) is not own for p in followed)


def _can_fault(node: ir.Expr) -> bool:
    """False only where it is plain that evaluating the expression changes nothing."""
    harmless = ("==", "!=", "<", "<=", ">", ">=", "not", "between", "tuple", "item", "widen", "in_list", "in_grid")
    plain = ir.Const | ir.Var | ir.Select | ir.Bind | ir.Call | ir.Function | ir.Domain | ir.Old | ir.Place | ir.Exists
    return not all(
        isinstance(part, plain)
        or (isinstance(part, ir.Op) and part.name in harmless)
        or (isinstance(part, ir.Fold) and part.kind in ("forall", "exists", "count"))
        for part in ir.walk(node)
    )


def _count(node: ir.Fold, members: Members, code: Emitter) -> Value:
    if node.condition is None and members.is_taken is None:
        return _size(node, members, code)
    count = code.cell(0)
    with _matches(node, members, code):
        code.increase(count)
    return code.load(count)


def _size(node: ir.Fold, members: Members, code: Emitter) -> Value:
    def size() -> Value:
        return combine("+", combine("-", members.high, members.low, node, code), WORD(1), node, code)

    return code.either(code.compare(members.low, "<=", members.high), size, lambda: WORD(0))


def _accumulate(node: ir.Fold, members: Members, code: Emitter) -> Value:
    operator, type_ = "+" if node.kind == "sum" else "*", llvm_type(node.type)
    is_unordered = is_over_objects(node.domain)
    if is_unordered and operator == "+" and type_ == WORD:
        return _wide_sum(node, members, code)
    total, before = code.cell(type_(0 if operator == "+" else 1)), code.block

    def include(term: Value) -> None:
        code.store(combine(operator, code.load(total), term, node, code), total)

    if not is_unordered:
        with _matches(node, members, code):
            include(term := code.value(node.element))
            inside = code.block
        return code.estimates.folded(code.load(total), operator, before, term, inside)
    terms = _List(type_, node, members, code)
    with _matches(node, members, code):
        terms.append(term := code.value(node.element))
        inside = code.block

    def less(first: Value, second: Value) -> Value:
        if type_ == DOUBLE:
            return code.compare(first, "<", second)
        # Ints go by size, so that only the whole product can overflow.
        return code.icmp_unsigned("<", *(code.select(code.compare(n, "<", 0), code.neg(n), n) for n in (first, second)))

    code.charge(4 * terms.capacity, node.span)
    code.sort(lambda position: code.at(terms.items, position), terms.length(), less, terms.capacity)
    with code.count(terms.length()) as position:
        include(code.get(terms.items, position))
    return code.estimates.folded(code.load(total), operator, before, term, inside)


def _wide_sum(node: ir.Fold, members: Members, code: Emitter) -> Value:
    """Only the whole sum can overflow, whatever the order of its terms."""
    total = code.cell(_WIDE(0))
    with _matches(node, members, code):
        code.increase(total, code.sext(code.value(node.element), _WIDE))
    result = code.trunc(code.load(total), WORD)
    code.require(code.compare(code.sext(result, _WIDE), "==", code.load(total)), node.span, faults.overflow(node))
    return result


def _extreme(node: ir.Fold, members: Members, code: Emitter) -> Value:
    best, found, before = code.cell(llvm_type(node.type)(0)), code.cell(BIT(0)), code.block
    with _matches(node, members, code):
        value, inside = code.value(node.element), code.block
        code.store(code.select(code.load(found), code.extreme(node.kind, code.load(best), value), value), best)
        code.store(BIT(1), found)
    code.require(code.load(found), node.span, faults.no_values(node))
    # Which of 0.0 and -0.0 wins would depend on the order.
    result = code.from_word(code.to_word(code.load(best)), node.type)
    return code.estimates.folded(result, node.kind, before, value, inside)


def _distinct(node: ir.Fold, members: Members, code: Emitter) -> Value:
    seen, repeated = _List(llvm_type(node.element.type), node, members, code), code.cell(BIT(0))
    with _matches(node, members, code):
        value = code.value(node.element)
        with code.if_then(code.not_(code.load(repeated))):
            with code.count(seen.length()) as position, code.metered(_most(node, members), node.span):
                code.store(code.or_(code.load(repeated), code.equal(value, code.get(seen.items, position))), repeated)
            seen.append(value)
    return code.not_(code.load(repeated))


def _the(node: ir.Fold, members: Members, code: Emitter) -> Value:
    match, count = code.cell(_positions(node)(None)), code.cell(0)
    with _matches(node, members, code) as (position, _):
        code.store(position, match)
        code.increase(count)
    code.fault_if(code.compare(code.load(count), ">", 1), node.span, faults.several_matches(node))
    return _element_at(node, members, code.load(count), lambda: code.load(match), code)


def _choose(node: ir.Fold, members: Members, code: Emitter) -> Value:
    if not (node.condition or node.weight or members.is_taken or isinstance(node.domain, ir.Nested)):
        size = _size(node, members, code)
        return _element_at(node, members, size, lambda: code.add(members.low, code.chance.below(size, node.span)), code)
    candidates = _List(_positions(node), node, members, code)
    weights = Weights.reserve(candidates.capacity if node.weight else 0, code)
    with _matches(node, members, code) as (position, _):
        weight = code.value(node.weight) if node.weight else None
        candidates.append(position)
        if weight:
            weights.add(code.plus(candidates.length(), -1), weight, code)

    def pick() -> Value:
        count = candidates.length()
        if node.weight is None:
            return code.get(candidates.items, code.chance.below(count, node.span))
        total = code.finite(code.load(weights.total), node.span, "the sum of the weights is not a finite number")
        code.require(code.compare(total, ">", DOUBLE(0.0)), node.span, "every weight in `choose` is 0")
        return code.get(candidates.items, code.chance.weighted(lambda: (weights, count, WORD(0)), node.span))

    return _element_at(node, members, candidates.length(), pick, code)


def _element_at(node: ir.Fold, members: Members, count: Value, position: Callable[[], Value], code: Emitter) -> Value:
    """The element for the member at a position, if there were any to pick from."""
    binders = ir.binders(node.local, node.domain)

    def element() -> Value:
        for depth, ((local, domain), at) in enumerate(zip(binders, code.parts(position()), strict=True)):
            code.locals[local] = (code.members(domain) if depth else members).at(at)
        return code.value(node.element)

    if isinstance(node.type, types.Ref):
        return code.either(code.compare(count, ">", 0), element, lambda: WORD(types.NO_OBJECT))
    code.require(code.compare(count, ">", 0), node.span, faults.no_values(node))
    return element()


_KINDS: dict[str, Callable[[ir.Fold, Members, Emitter], Value]] = {
    "forall": _quantify,
    "exists": _quantify,
    "count": _count,
    "sum": _accumulate,
    "product": _accumulate,
    "min": _extreme,
    "max": _extreme,
    "distinct": _distinct,
    "the": _the,
    "choose": _choose,
}
