"""An LLVM function builder with structured control flow, and the ways in which compiled code faults."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from llvmlite import ir as ll

from oomdp_lang.codegen.unit import BIT, DOUBLE, SIGNATURE, WORD, Unit
from oomdp_lang.model import types
from oomdp_lang.syntax.source import Span

Value: TypeAlias = ll.Value
_STACK_WORDS = 256
_SHELL_GAPS = (8929, 3905, 1750, 701, 301, 132, 57, 23, 10, 4)


def word(value: Value | int) -> Value:
    """A Python int as a 64-bit constant; any other value as it is."""
    return WORD((value + 2**63) % 2**64 - 2**63) if isinstance(value, int) else value


class Code(ll.IRBuilder):
    """One function `(context, input, number, output) -> result`. A negative result is a fault."""

    def __init__(self, unit: Unit, name: str, is_private: bool = False) -> None:
        function = ll.Function(unit.module, SIGNATURE, name)
        function.attributes.add("nounwind")
        function.linkage = "internal" if is_private else ""
        self.unit = unit
        self.context, self.input, self.number, self.output = function.args
        for pointer in (self.context, self.input, self.output):
            pointer.add_attribute("noalias")
        self._entry = ll.IRBuilder(function.append_basic_block())
        super().__init__(function.append_basic_block())
        self._entry.position_before(self._entry.branch(self.block))
        self._stack_words = 0
        self._handler: ll.Block | None = None

    def cell(self, initial: Value | int) -> Value:
        """A variable."""
        initial = word(initial)
        pointer = self._entry.alloca(initial.type)
        self.store(initial, pointer)
        return pointer

    def buffer(self, item_type: ll.Type, count: int) -> Value:
        """Scratch space. Only a little goes on the stack, where LLVM can keep it in registers."""
        words = count * (len(item_type.elements) if isinstance(item_type, ll.LiteralStructType) else 1)
        if words <= 16 and self._stack_words + words <= _STACK_WORDS:
            self._stack_words += words
            space = self._entry.alloca(ll.ArrayType(item_type, count))
        else:
            space = self.at(self.context, self.unit.reserve(words))
        return self.bitcast(space, item_type.as_pointer())

    def at(self, pointer: Value, index: Value | int) -> Value:
        """The address of an item."""
        return self.gep(pointer, [word(index)], inbounds=True)

    def get(self, pointer: Value, index: Value | int) -> Value:
        """Loads an item."""
        return self.load(self.at(pointer, index))

    def put(self, pointer: Value, index: Value | int, value: Value | int) -> None:
        """Stores an item."""
        self.store(word(value), self.at(pointer, index))

    def plus(self, first: Value | int, second: Value | int) -> Value:
        """The sum of two words, unchecked."""
        return self.add(word(first), word(second))

    def increase(self, cell: Value, amount: Value | int = 1) -> None:
        """Adds to a variable, unchecked."""
        value = self.load(cell)
        self.store(self.fadd(value, amount) if value.type == DOUBLE else self.plus(value, amount), cell)

    def compare(self, first: Value | int, operator: str, second: Value | int) -> Value:
        """Compares two signed ints or two doubles."""
        first, second = word(first), word(second)
        return (self.fcmp_ordered if first.type == DOUBLE else self.icmp_signed)(operator, first, second)

    def between(self, value: Value, low: Value | int, high: Value | int) -> Value:
        """Whether the value lies within the bounds, both included."""
        return self.and_(self.compare(low, "<=", value), self.compare(value, "<=", high))

    def equal(self, first: Value, second: Value) -> Value:
        """Whether two scalars or tuples are equal."""
        result = BIT(1)
        for left, right in zip(self.parts(first), self.parts(second), strict=True):
            result = self.and_(result, self.compare(left, "==", right))
        return result

    def extreme(self, kind: str, first: Value | int, second: Value | int) -> Value:
        """`min` or `max`."""
        return self.select(self.compare(second, "<" if kind == "min" else ">", first), word(second), word(first))

    def intrinsic(self, name: str, *arguments: Value) -> Value:
        """Calls one of LLVM's functions on doubles."""
        return self.call(self.unit.external(f"llvm.{name}.f64", DOUBLE, *[DOUBLE] * len(arguments)), arguments)

    def parts(self, value: Value) -> list[Value]:
        """The fields of a struct, or else the value alone."""
        if not isinstance(value.type, ll.LiteralStructType):
            return [value]
        return [self.extract_value(value, position) for position in range(len(value.type.elements))]

    def struct(self, parts: Sequence[Value]) -> Value:
        """The struct of these fields."""
        value = ll.Constant(ll.LiteralStructType([part.type for part in parts]), ll.Undefined)
        for position, part in enumerate(parts):
            value = self.insert_value(value, part, position)
        return value

    def to_word(self, scalar: Value) -> Value:
        """A scalar as a state stores it."""
        if scalar.type == DOUBLE:
            return self.bitcast(self.fadd(scalar, DOUBLE(0.0)), WORD)  # Adding zero turns -0.0 into 0.0.
        return self.zext(scalar, WORD)

    def from_word(self, value: Value, type_: types.Type) -> Value:
        """The scalar of that type in a stored word."""
        if types.is_real(type_):
            return self.bitcast(value, DOUBLE)
        return self.trunc(value, BIT) if type_ == types.BOOL else value

    def either(self, condition: Value, then: Callable[[], Value], otherwise: Callable[[], Value]) -> Value:
        """The value of one of two branches; only that one runs."""
        incoming = []
        with self.if_else(condition) as branches:
            for branch, make in zip(branches, (then, otherwise), strict=True):
                with branch:
                    incoming.append((make(), self.block))
        result = self.phi(incoming[0][0].type)
        for value, block in incoming:
            result.add_incoming(value, block)
        return result

    @contextmanager
    def forever(self) -> Iterator[Callable[[Value], None]]:
        """A loop, and a function that leaves it where a condition holds."""
        head, end = self.append_basic_block(), self.append_basic_block()
        self.branch(head)
        self.position_at_end(head)

        def leave_if(condition: Value) -> None:
            rest = self.append_basic_block()
            self.cbranch(condition, end, rest)
            self.position_at_end(rest)

        yield leave_if
        self.branch(head)
        self.position_at_end(end)

    @contextmanager
    def span(self, low: Value | int, high: Value | int) -> Iterator[tuple[Value, Callable[[Value], None]]]:
        """A loop from low to high, both included, and the function that leaves it."""
        with self.if_then(self.compare(low, "<=", high)):
            counter = self.cell(low)
            with self.forever() as leave_if:
                position = self.load(counter)
                yield position, leave_if
                leave_if(self.compare(position, "==", high))
                self.store(self.add(position, WORD(1), flags=["nsw"]), counter)

    @contextmanager
    def count(self, times: Value | int) -> Iterator[Value]:
        """A loop from 0 up to that number."""
        with self.span(0, times - 1 if isinstance(times, int) else self.plus(times, -1)) as (position, _):
            yield position

    def copy(self, target: Value, source: Value, words: int) -> None:
        """Copies words between places that do not overlap."""
        if words > 32:
            memcpy = self.module.declare_intrinsic("llvm.memcpy", [target.type, source.type, WORD])
            self.call(memcpy, [target, source, WORD(8 * words), BIT(0)])
            return
        # Word by word: a wide load would have to wait for the last step's narrow stores.
        for position in range(words):
            self.put(target, position, self.get(source, position))

    def sort(
        self, item: Callable[[Value], Value], count: Value | int, less: Callable[[Value, Value], Value], most: int = 0
    ) -> None:
        """Sorts the items behind `item(position)` by insertion; given the most there can be, in Shell's passes."""
        for gap in [*(gap for gap in _SHELL_GAPS if 4 * gap <= most), 1]:
            with self.span(gap, self.plus(count, -1)) as (position, _):
                moving, hole = self.load(item(position)), self.cell(position)
                with self.forever() as leave_if:
                    earlier = self.plus(self.load(hole), -gap)
                    leave_if(self.compare(earlier, "<", 0))
                    other = self.load(item(earlier))
                    leave_if(self.not_(less(moving, other)))
                    self.store(other, item(self.load(hole)))
                    self.store(earlier, hole)
                self.store(moving, item(self.load(hole)))

    def jump(self, block: ll.Block) -> None:
        """Goes to a block. What is emitted next is never reached."""
        self.branch(block)
        self.position_at_end(self.append_basic_block())

    @contextmanager
    def catching(self) -> Iterator[None]:
        """Within the block, a fault is not reported, and skips the rest of the block."""
        outer, self._handler = self._handler, self.append_basic_block()
        yield
        self.branch(self._handler)
        self.position_at_end(self._handler)
        self._handler = outer

    @property
    def is_catching(self) -> bool:
        """Whether a fault here would be caught."""
        return self._handler is not None

    def fault_if(
        self, condition: Value, span: Span, message: str, value: Value | None = None, type_: types.Type = types.INT
    ) -> None:
        """Returns a fault where the condition holds. The message may show a value of that type."""
        if self._handler:
            with self.if_then(condition, likely=False):
                self.branch(self._handler)
            return
        number = self.unit.site(span, message, None if value is None else type_)
        with self.if_then(condition, likely=False):
            for position, part in enumerate([] if value is None else self.parts(value)):
                self.put(self.context, self.unit.sites[number].value_offset + position, self.to_word(part))
            self.ret(WORD(~number))

    def require(
        self, condition: Value, span: Span, message: str, value: Value | None = None, type_: types.Type = types.INT
    ) -> None:
        """Returns a fault unless the condition holds."""
        self.fault_if(self.not_(condition), span, message, value, type_)

    def finite(self, value: Value, span: Span, message: str) -> Value:
        """The double, after a fault if it is infinite or not a number."""
        self.require(self.compare(self.intrinsic("fabs", value), "<", DOUBLE(float("inf"))), span, message)
        return value
