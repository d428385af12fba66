"""Tables in a function's scratch space, which need no clearing.

`SparseSet` is that of Briggs and Torczon, "An efficient representation for sparse sets" (1993): a key is in the set if
`index[key] < count and rows[index[key]].key == key`, whatever an earlier run left in `index`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from oomdp_lang.codegen.code import Code, Value
from oomdp_lang.codegen.unit import BIT, WORD
from oomdp_lang.model import types
from oomdp_lang.native import random

_SEEDS = (0x243F6A8885A308D3, 0x13198A2E03707344)


class Table:
    """Rows of words. It starts empty at the place in the code where it is made."""

    def __init__(self, code: Code, capacity: int, width: int) -> None:
        self._code, self.capacity, self._width = code, capacity, width
        self.words = code.at(code.context, code.unit.reserve(max(1, capacity) * width))
        self._count = code.cell(0)

    def count(self) -> Value:
        """The number of rows."""
        return self._code.load(self._count)

    def clear(self) -> None:
        """Drops all rows."""
        self._code.store(WORD(0), self._count)

    def row(self, position: Value) -> Value:
        """The address of a row."""
        return self._code.at(self.words, self._code.mul(position, WORD(self._width)))

    def append(self, values: Sequence[Value | int]) -> Value:
        """Adds a row, for which there must be room, and gives its address."""
        row = self.row(self.count())
        for column, value in enumerate(values):
            self._code.put(row, column, value)
        self._code.increase(self._count)
        return row

    @contextmanager
    def each(self) -> Iterator[list[Value]]:
        """A loop over the values of each row."""
        with self._code.count(self.count()) as position:
            yield [self._code.get(self.row(position), column) for column in range(self._width)]

    def digest(self) -> list[tuple[Value, types.Type]]:
        """Two words of hash over the rows, whatever their order."""
        code, sums = self._code, [self._code.cell(0) for _ in _SEEDS]
        with self.each() as values:
            for seed, total in zip(_SEEDS, sums, strict=True):
                hashed = WORD(seed)
                for value in values:
                    hashed = random.mix(code, code.add(code.xor(hashed, value), WORD(seed)))
                code.increase(total, hashed)
        return [(code.load(total), types.INT) for total in sums]


class SparseSet(Table):
    """A table with at most one row for each key of a range. The key is the first column."""

    def __init__(self, code: Code, keys: range, width: int) -> None:
        super().__init__(code, len(keys), width)
        self._index, self._least = code.at(code.context, code.unit.reserve(len(keys))), keys.start

    def find(self, key: Value) -> Value:
        """The address of the row of a key that is in the set."""
        return self.row(self._code.load(self._entry(key)))

    def enter(self, values: Sequence[Value], update: Callable[[Value], None]) -> None:
        """Adds a row if its key is new, and else calls `update` with the address of the row that has it."""
        code, entry = self._code, self._entry(values[0])
        position = code.load(entry)
        is_known = code.either(
            code.icmp_unsigned("<", position, self.count()),
            lambda: code.compare(code.load(self.row(position)), "==", values[0]),
            lambda: BIT(0),
        )
        with code.if_else(is_known) as (known, new):
            with known:
                update(self.row(position))
            with new:
                code.store(self.count(), entry)
                self.append(values)

    def _entry(self, key: Value) -> Value:
        return self._code.at(self._index, self._code.plus(key, -self._least))
