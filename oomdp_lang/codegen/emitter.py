"""The builder of one function of a task: which state it reads, its locals, and its loops over domains."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial, singledispatch
from typing import TYPE_CHECKING

from oomdp_lang import limits
from oomdp_lang.codegen.code import Code, Value, word
from oomdp_lang.codegen.estimates import Estimates
from oomdp_lang.codegen.layout import UNSET, Layout, word_range
from oomdp_lang.codegen.references import References
from oomdp_lang.codegen.unit import BIT, DOUBLE, WORD, WORDS, Unit
from oomdp_lang.model import ir, types
from oomdp_lang.model.faults import too_many_passes
from oomdp_lang.syntax.source import Span
from oomdp_lang.value_classes import value_class

if TYPE_CHECKING:
    from oomdp_lang.codegen.chance import Chance
    from oomdp_lang.codegen.write_logs import WriteLog

_UNCOUNTED_PASSES = 100_000


@singledispatch
def emit(node: ir.Node, code: "Emitter") -> Value:
    """Emits an expression or a statement. Each kind of node registers its function."""
    raise NotImplementedError(type(node))


@value_class
class Members:
    """An evaluated domain: its members lie at the positions from low to high."""

    low: Value
    high: Value
    at: Callable[[Value], Value]
    most: int | None
    """The most members there can be, if the text says."""
    live: tuple[tuple[Value, types.Type], ...]
    is_taken: Callable[[Value], Value] | None = None
    """Where objects come and go: whether there is one at a position."""
    subset: tuple[Value, Value, Value] | None = None
    """Where only some need a pass: a table of their positions, and the first and last of its entries."""


class Emitter(Code):
    """Emits nodes of a task's model into one function."""

    def __init__(self, unit: Unit, name: str, layout: Layout, chance: "type[Chance]", is_private: bool = False) -> None:
        super().__init__(unit, name, is_private)
        self.layout, self.model = layout, layout.model
        self.state = self.input
        self.is_starting = False
        self.locals: dict[ir.Local, Value] = {}
        self.known: dict[tuple[ir.Function, int], Value] = {}
        """Calls without arguments whose value is at hand, by function and the id of the state's pointer."""
        self.live: list[Callable[[], Sequence[tuple[Value, types.Type]]]] = []
        """What the code still to run depends on besides the state."""
        self.logs: dict[ir.Attribute, list[WriteLog]] = {}
        """Those of the loops whose passes are running, the innermost last."""
        self.estimates = Estimates(self)
        self.references = References(self)
        self.reward = self.cell(DOUBLE(0.0))
        self.fuel = self.cell(limits.LOOP_PASSES)
        self.uncounted_passes = 1
        self._passes = 1
        self.chance = chance(self)
        self.reject: Callable[[Span], None] = lambda span: None

    def value(self, node: ir.Expr) -> Value:
        """Emits an expression."""
        return emit(node, self)

    def bind(self, parameters: Sequence[ir.Local], arguments: Sequence[ir.Expr]) -> None:
        """Evaluates all the arguments, and then gives them to the locals."""
        self.locals.update(zip(parameters, [self.value(argument) for argument in arguments], strict=True))

    @contextmanager
    def keeping(self, values: Callable[[], Sequence[tuple[Value, types.Type]]]) -> Iterator[None]:
        """Within the block, paths merge only if they agree on these values too."""
        self.live.append(values)
        yield
        self.live.pop()

    def members(self, domain: ir.Domain) -> Members:
        """Evaluates an iteration range."""
        known = ir.constant_range(domain)
        most = None if known is None else max(0, known.stop - known.start)
        if isinstance(domain, ir.Interval):
            low, high = self.value(domain.low), self.value(domain.high)
            if isinstance(domain.item_type, types.Ref) and self.model.population.varies(known or range(0)):
                at, is_taken = (
                    partial(f, cls=domain.item_type.cls) for f in (self.references.at, self.references.is_taken)
                )
                return Members(low, high, at, most, (), is_taken)
            return Members(low, high, lambda at: self.from_word(at, domain.item_type), most, ((high, types.INT),))
        assert isinstance(domain, ir.Items) and isinstance(domain.items.type, types.List)
        whole = self.value(domain.items)
        live = ((whole, domain.items.type),) if known is None else ()
        last = self.plus(self.extract_value(whole, 1), -1)
        return Members(WORD(0), last, lambda at: self.item(whole, at), domain.items.type.longest, live)

    def item(self, whole: Value, position: Value) -> Value:
        """The item at a position that lies within a list."""
        return self.estimates.rearranged([whole], lambda items: self.get(self.extract_value(items, 0), position))

    def field(self, whole: Value, position: int) -> Value:
        """An item of a tuple."""
        return self.estimates.rearranged([whole], lambda items: self.extract_value(items, position))

    def tuple_of(self, items: Sequence[Value]) -> Value:
        """The tuple of these scalars."""
        return self.estimates.rearranged(items, lambda *parts: self.struct(parts))

    @contextmanager
    def each(self, local: ir.Local, members: Members, span: Span) -> Iterator[tuple[Value, Callable[[Value], None]]]:
        """A loop over a domain: the position of the member that the local holds, and the function that leaves."""
        table, first, last = members.subset or (None, members.low, members.high)
        with self.span(first, last) as (entry, leave_if), self.metered(members.most, span):
            position = entry if table is None else self.get(table, entry)
            with self.if_then(members.is_taken(position)) if members.is_taken else nullcontext():
                self.locals[local] = members.at(position)
                yield position, leave_if

    @contextmanager
    def metered(self, most: int | None, span: Span) -> Iterator[None]:
        """One pass of a loop. It burns fuel unless the text shows that there are few, so no step runs for hours."""
        outer = self._passes
        self._passes *= _UNCOUNTED_PASSES + 1 if most is None else max(0, most)
        self.charge(1, span)
        yield
        self._passes = outer

    def charge(self, passes: int, span: Span) -> None:
        """Accounts for a loop that the program does not spell out, such as the filling of an array."""
        if self._passes * passes > _UNCOUNTED_PASSES:
            self.burn(word(passes), span)
        else:
            self.uncounted_passes += self._passes * passes

    def burn(self, passes: Value, span: Span) -> None:
        """Counts passes against the limit of one step, and faults past it."""
        self.store(self.sub(self.load(self.fuel), passes), self.fuel)
        self.fault_if(self.compare(self.load(self.fuel), "<", 0), span, too_many_passes())

    def locate(self, place: ir.Place) -> tuple[Value, Value]:
        """The place's object, and the offset of its first word in a state."""
        start, factors = self.layout.formula(place.attribute)
        owner, *indexes = map(self.references.followed, (place.owner, *place.indexes))
        indexes = indexes or [word(axis.values.start) for axis in place.attribute.axes]
        offset = word(start + (place.item or 0))
        for index, factor in zip([owner, *indexes], factors, strict=True):
            offset = self.add(offset, self.mul(index, word(factor)))
        return owner, offset

    def write(
        self,
        attribute: ir.Attribute,
        offset: Value,
        value: Value,
        assigns: Value | None = None,
        change: Value | None = None,
    ) -> None:
        """Writes a word of the state. Unless it is assigned, it was added to; for a real, `change` says how much."""
        if logs := self.logs.get(attribute):
            logs[-1].note(offset, assigns or BIT(1), change or DOUBLE(0.0))
        self.put(self.state, offset, value)

    def defers_bounds(self, attribute: ir.Attribute) -> bool:
        """Whether passes are adding to the attribute, so that for now it may lie outside its type."""
        return any(log.defers_bounds for log in self.logs.get(attribute, ()))

    def require_bounds(self, value: Value, type_: types.Type, place: ir.Node, when: str) -> None:
        """Faults unless a number at a place lies within its type."""
        if isinstance(type_, types.Number) and type_.bounds:
            inside = self.between(value, *(self.unit.constant(end, type_) for end in type_.bounds))
            what = (
                "an item of " * (isinstance(place, ir.Expr) and isinstance(place.type, types.Tuple)) + place.span.quoted
            )
            self.require(inside, place.span, f"{what} must be {type_}, but is {ir.VALUE} {when}", value, type_)

    def may_fault(self, attribute: ir.Attribute) -> bool:
        """Whether reading an attribute can fault here."""
        refers_to = map(self.model.population.comes_and_goes, (attribute.type, *attribute.coordinate_types))
        return (self.is_starting and attribute in self.model.unset) or self.defers_bounds(attribute) or any(refers_to)

    def other_data(self) -> Value:
        """The address of the state's shared data, or 0 if that is the task's own."""
        return self.get(self.state, self.layout.size - 1)

    def _words_with(self, attribute: ir.Attribute) -> Value:
        """What the attribute's offsets count from."""
        if attribute not in self.layout.shared:
            return self.state
        other, own = self.other_data(), self.unit.once(self.layout, "data", lambda: self.unit.hold(self.layout.data))
        data = self.select(self.compare(other, "==", 0), WORD(own), other)
        return self.inttoptr(self.plus(data, -8 * self.layout.size), WORDS)

    def read(self, place: ir.Place, is_changed: bool = False) -> Value:
        """The value at a place, which is a fault if it is unset. Unless it is only to be changed, it is in its type."""
        is_partial = self.defers_bounds(place.attribute)
        (_, offset), words = self.locate(place), self._words_with(place.attribute)
        parts = []
        for position, type_ in enumerate(types.scalars(place.type)):
            loaded = self.load(self.gep(words, [self.plus(offset, position)], inbounds=words is self.state))
            low, high = word_range(type_, self.model)
            if self.is_starting and place.attribute in self.model.unset:
                message = f"{place.span.quoted} is read before it is given a value"
                self.fault_if(self.compare(loaded, "==", UNSET), place.span, message)
            elif high < types.INT_MAX and not is_partial and not self.model.population.comes_and_goes(type_):
                loaded.set_metadata("range", self.module.add_metadata([WORD(low), WORD(high + 1)]))
            if is_partial and not is_changed:
                self.require_bounds(self.from_word(loaded, type_), type_, place, "when it is read")
            if isinstance(type_, types.Ref) and type_.optional:
                loaded = self.references.unless_deleted(loaded, type_.cls)
            elif isinstance(type_, types.Ref) and low == types.NO_OBJECT:
                self.fault_if(
                    self.compare(loaded, "==", low), place.span, f"{place.span.quoted} refers to a deleted object"
                )
            parts.append(self.from_word(loaded, type_))
        return self.struct(parts) if isinstance(place.type, types.Tuple) else parts[0]
