"""The one hook behind every draw. With a generator behind it code samples; with a tape it can list its outcomes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

from oomdp_lang.codegen.code import Value, word
from oomdp_lang.codegen.emitter import Emitter, emit
from oomdp_lang.codegen.unit import BIT, DOUBLE, WORD, WORDS
from oomdp_lang.model import ir, types
from oomdp_lang.native import abi, random
from oomdp_lang.syntax.source import Span
from oomdp_lang.value_classes import value_class


@value_class
class Weights:
    """A table of weights in the context, and the cell of their total."""

    offset: int
    table: Value
    total: Value

    @staticmethod
    def reserve(capacity: int, code: Emitter) -> "Weights":
        """An empty table with room for that many."""
        offset = code.unit.reserve(capacity)
        return Weights(offset, code.bitcast(code.at(code.context, offset), DOUBLE.as_pointer()), code.cell(DOUBLE(0.0)))

    def add(self, position: Value | int, weight: Value, code: Emitter) -> None:
        """Writes a weight, and adds it to the total."""
        code.put(self.table, position, weight)
        code.increase(self.total, weight)


Tabulate = Callable[[], tuple[Weights, Value, Value]]
"""Emits the filling of a table, and gives it with its length and the number that its first entry stands for."""


class Chance(ABC):
    """The source of all choices in one function."""

    negligible: float
    """The weight, relative to the largest, below which the tail of a distribution is left out."""
    is_exact: bool
    """Whether the last digits of a probability matter. No sample can tell 0 from 1e-16."""

    def __init__(self, code: Emitter) -> None:
        self.code = code

    @abstractmethod
    def below(self, count: Value, span: Span) -> Value:
        """One of the numbers from 0 up to the count, all equally likely."""

    @abstractmethod
    def among(self, weights: Sequence[Value], total: Value, span: Span) -> Value:
        """The position of one of a few weights."""

    @abstractmethod
    def weighted(self, tabulate: Tabulate, span: Span) -> Value:
        """One of the numbers of a table."""

    @abstractmethod
    def unit(self, span: Span) -> Value:
        """A real from 0 up to 1."""

    @abstractmethod
    def checkpoint(self) -> None:
        """Marks a point between statements at which paths with equal futures can merge."""

    def run(self, statement: ir.Statement) -> None:
        """Emits a statement."""
        emit(statement, self.code)


class Generator(Chance):
    """Samples each choice from the generator in the context."""

    negligible, is_exact = 1e-20, False

    def below(self, count: Value, span: Span) -> Value:
        """Samples a number below the count."""
        return random.random_below(self.code, self.code.at(self.code.context, abi.RANDOM), count)

    def among(self, weights: Sequence[Value], total: Value, span: Span) -> Value:
        """Samples a position, without a branch."""
        code = self.code
        point, passed, position = code.fmul(self.unit(span), total), DOUBLE(0.0), WORD(0)
        for weight in weights[:-1]:
            passed = code.fadd(passed, weight)
            position = code.add(position, code.zext(code.compare(passed, "<=", point), WORD))
        return position

    def weighted(self, tabulate: Tabulate, span: Span) -> Value:
        """Samples from a table by a linear search."""
        code = self.code
        weights, count, first = tabulate()
        rest, chosen = code.cell(code.fmul(self.unit(span), code.load(weights.total))), code.cell(0)
        with code.span(0, code.plus(count, -1)) as (position, leave_if):
            weight = code.get(weights.table, position)
            # Should rounding carry the point past the end, the last possible option takes it.
            code.store(code.select(code.compare(weight, ">", DOUBLE(0.0)), position, code.load(chosen)), chosen)
            code.increase(rest, code.fneg(weight))
            leave_if(code.compare(code.load(rest), "<", DOUBLE(0.0)))
        return code.add(first, code.load(chosen))

    def unit(self, span: Span) -> Value:
        """Samples a real."""
        return random.random_unit(self.code, self.code.at(self.code.context, abi.RANDOM))

    def checkpoint(self) -> None:
        """Emits nothing: a sampled run has one path."""


class Tape(Chance):
    """Takes each choice from the tape. At the first draw past its end, it describes the options and returns."""

    negligible, is_exact = 1e-305, True

    def __init__(self, code: Emitter) -> None:
        super().__init__(code)
        self._cursor = code.cell(0)
        self._checkpoints = 0
        code.put(code.context, abi.HAS_DIGEST, 0)

    def below(self, count: Value, span: Span) -> Value:
        """Takes a number from the tape, unless there is only one."""
        is_choice = self.code.compare(count, ">", 1)
        return self.code.either(is_choice, lambda: self.choice(lambda: (0, count, WORD(0)), span), lambda: WORD(0))

    def among(self, weights: Sequence[Value], total: Value, span: Span) -> Value:
        """Takes a position from the tape."""

        def tabulate() -> tuple[Weights, Value, Value]:
            table = Weights.reserve(len(weights), self.code)
            for position, weight in enumerate(weights):
                table.add(position, weight, self.code)
            return table, WORD(len(weights)), WORD(0)

        return self.weighted(tabulate, span)

    def weighted(self, tabulate: Tabulate, span: Span) -> Value:
        """Takes a number from the tape. The table is filled only at the tape's end."""

        def describe() -> tuple[int, Value, Value]:
            weights, count, first = tabulate()
            return weights.offset, count, first

        return self.choice(describe, span)

    def unit(self, span: Span) -> Value:
        """Faults, since the outcomes cannot be listed."""
        self.code.fault_if(BIT(1), span, f"{span.quoted} is a continuous draw, so its outcomes cannot be listed")
        return DOUBLE(0.0)

    def checkpoint(self) -> None:
        """At the tape's end, leaves a hash of the state and the live locals in the context."""
        code = self.code
        self._checkpoints += 1
        # Before the first draw there is only one path.
        with code.if_then(code.and_(self._is_at_end(), code.compare(code.load(self._cursor), ">", 0))):
            digest = code.cell(0), code.cell(0)
            # Unhashed, this small number could cancel against the next, such as the position in a loop.
            self.absorb(WORD(self._checkpoints), types.INT, digest)
            for value, type_ in (pair for values in code.live for pair in values()):
                self.absorb(value, type_, digest)
            code.put(code.context, abi.HAS_DIGEST, self.absorb_state(digest))
            for position, half in enumerate(digest):
                code.put(code.context, abi.DIGEST + position, code.load(half))

    def absorb_state(self, digest: tuple[Value, Value]) -> Value:
        """Hashes the state, and gives the way in which it did."""
        code = self.code
        self.absorb(code.struct([code.state, word(code.layout.size)]), types.List(types.INT, 0, 0), digest)
        return WORD(abi.BY_WORDS)

    def absorb(self, value: Value, type_: types.Type, digest: tuple[Value, Value]) -> None:
        """Hashes a value into the digest."""
        code = self.code
        if isinstance(type_, types.Array):
            value, type_ = code.struct([value, word(type_.size)]), types.List(types.INT, 0, 0)
        if isinstance(type_, types.List):
            items, length = code.parts(value)
            self.absorb(length, types.INT, digest)
            with code.count(length) as position:
                self.absorb(code.get(items, position), type_.item, digest)
            return
        for part in code.parts(value):
            plain = code.bitcast(part, WORD) if part.type == DOUBLE else part
            plain = code.ptrtoint(plain, WORD) if plain.type == WORDS else code.zext(plain, WORD)
            first = random.mix(code, code.add(code.xor(code.load(digest[0]), plain), WORD(0x2545F4914F6CDD1D)))
            code.store(first, digest[0])
            code.store(random.mix(code, code.add(code.load(digest[1]), first)), digest[1])

    def _is_at_end(self) -> Value:
        code = self.code
        return code.compare(code.load(self._cursor), "==", code.get(code.context, abi.TAPE_LENGTH))

    def choice(self, describe: Callable[[], tuple[int, Value, Value]], span: Span) -> Value:
        """The next choice. The function emits the options: where their weights lie, their number and the first."""
        code = self.code
        with code.if_then(self._is_at_end()):
            offset, count, first = describe()
            site = code.unit.site(span, "")
            for slot, value in [
                (abi.OPTION_WEIGHTS, offset),
                (abi.OPTION_COUNT, count),
                (abi.FIRST_OPTION, first),
                (abi.DRAW_SITE, site),
                (abi.REWARD, code.to_word(code.load(code.reward))),
            ]:
                code.put(code.context, slot, value)
            code.ret(WORD(abi.NEEDS_DRAW))
        choice = code.get(code.inttoptr(code.get(code.context, abi.TAPE), WORDS), code.load(self._cursor))
        code.increase(self._cursor)
        return choice
