"""An array of doubles that kernels write: as codes while there are few distinct ones, and else plain."""

from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.native.coded import MOST_CODES, NO_CODES, Coded
from oomdp_lang.native.index import Index, enter_word, new_index
from oomdp_lang.native.intrinsics import as_word
from oomdp_lang.native.kernel import helper
from oomdp_lang.values.tabular.rows import lengthened


class Column(NamedTuple):
    codes: np.ndarray
    table: Index
    """Of the doubles' bits."""
    plain: np.ndarray

    def grown(self, used: int, size: int) -> "Column":
        if len(self.plain):
            return self._replace(plain=lengthened(self.plain[:used], size))
        return self._replace(codes=lengthened(self.codes[:used], size))

    def decoded(self, used: int) -> "Column":
        return Column(NO_CODES, self.table, lengthened(self.array(0, used, False), len(self.codes)))

    def array(self, first: int, end: int, may_be_coded: bool) -> Any:
        if len(self.plain):
            return self.plain[first:end]
        codes, table = self.codes[first:end], self.table.keys[: self.table.size[0], 0].view(np.float64)
        return Coded(narrowed(codes, len(table)), table.copy()) if may_be_coded else table[codes]


def narrowed(numbers: np.ndarray, end: int) -> np.ndarray:
    """Numbers below the end, as bytes if they fit."""
    return numbers.astype(np.uint8) if end <= 2**8 else numbers


def new_column(size: int) -> Column:
    return Column(np.zeros(size, np.uint16), new_index(1, MOST_CODES), np.zeros(0))


@helper
def put(column: Column, position: int | np.uint64, number: float) -> bool:
    """False if the codes run out."""
    if len(column.plain):
        column.plain[np.uint64(position)] = number
    elif column.table.size[0] < MOST_CODES:
        column.codes[np.uint64(position)] = enter_word(column.table, as_word(number))
    else:
        return False
    return True
