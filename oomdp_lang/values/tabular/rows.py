"""Rows of unequal length in flat arrays, in compressed sparse row (CSR) form.

A column is a ground action or an option. A packed row has a cell only for each legal column, in their order, and a
cell's slot is its position in the row. Where little would be saved, rows are whole: each slot is its own column.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from oomdp_lang.native.index import MISSING
from oomdp_lang.native.intrinsics import rarely
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.values.weights import ILLEGAL

FEW_COLUMNS = 32
"""Rows no wider than this stay whole, since finding a column would cost more than the memory is worth."""


class Rows(NamedTuple):
    """Where the cells of each row lie."""

    starts: np.ndarray
    """A row's cells run from here to the next row's."""
    columns: np.ndarray
    """By cell. Whole rows all share one row of them."""
    width: int
    is_packed: bool | None
    """None means false too, but by its type, so kernels compile without the code for packed rows."""

    def cells(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cells of these rows; and for each, its row's position among them and its column."""
        counts = self.starts[rows + 1] - self.starts[rows]
        owners = np.repeat(np.arange(len(rows)), counts)
        slots = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
        cells = self.starts[rows][owners] + slots
        return cells, owners, self.columns[cells] if self.is_packed else slots


def whole_rows(count: int, width: int) -> Rows:
    """So many rows that have every column."""
    return Rows(width * np.arange(count + 1), np.arange(width, dtype=np.int32), width, False)


def lengthened(array: np.ndarray, length: int) -> np.ndarray:
    """The array, filled up with zeros to this length."""
    if len(array) == length:
        return array
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer.reshape(-1).view(np.uint8)[: array.nbytes] = array.reshape(-1).view(np.uint8)  # Records copy slowly.
    return longer


@helper
def is_packed(rows: Rows) -> bool:
    """Whether only legal columns have cells."""
    return rarely(rows.is_packed is True)


@helper
def first_cell(rows: Rows, row: int) -> int:
    """The cell in a row's slot 0."""
    return rows.starts[np.uint64(row)] if is_packed(rows) else row * rows.width


@helper
def cell_count(rows: Rows, row: int) -> int:
    """The length of a row."""
    return rows.starts[np.uint64(row + 1)] - rows.starts[np.uint64(row)] if is_packed(rows) else rows.width


@helper
def column_at(rows: Rows, row: int, slot: int) -> int:
    """The column in a slot of a row."""
    return rows.columns[np.uint64(rows.starts[np.uint64(row)] + slot)] if is_packed(rows) else slot


@helper
def slots_before(rows: Rows, row: int, column: int) -> int:
    """How many of a row's cells have an earlier column: the column's own slot, if it has one."""
    if not is_packed(rows):
        return column
    slot, count = 0, cell_count(rows, row)
    if column == rows.width:
        return count
    while count > 1:
        half = count >> 1
        slot, count = slot + half * (column_at(rows, row, slot + half - 1) < column), count - half
    return slot + (count > 0 and column_at(rows, row, slot) < column)


@helper
def cell_of(rows: Rows, row: int, column: int, otherwise: int) -> int:
    """The cell of a column in a row, if it has one."""
    if not is_packed(rows):
        return row * rows.width + column
    slot = slots_before(rows, row, column)
    is_there = slot < cell_count(rows, row) and column_at(rows, row, slot) == column
    return first_cell(rows, row) + slot if is_there else otherwise


def best_cells(rows: Rows, values: np.ndarray, count: int) -> np.ndarray:
    """For each of the first rows, the first cell with its highest value, or MISSING if it has none."""
    cells = np.full(count, MISSING)
    _find_best(rows, values, cells)
    return cells


@kernel
def _find_best(rows: Rows, values: np.ndarray, cells: np.ndarray) -> None:
    for row in range(len(cells)):
        for cell in range(rows.starts[row], rows.starts[row + 1]):
            if cells[row] == MISSING or values[cell] > values[cells[row]]:
                cells[row] = cell


class QTable(NamedTuple):
    """Action values by row and column. A column without a cell is illegal."""

    rows: Rows
    values: np.ndarray

    def dense(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """These rows, with every column."""
        count, width = len(self.rows.starts) - 1, self.rows.width
        if not self.rows.is_packed:
            return self.values.reshape(count, width)[rows]
        chosen = np.arange(count)[rows]
        cells, owners, columns = self.rows.cells(chosen)
        q = np.full((len(chosen), width), ILLEGAL)
        q[owners, columns] = self.values[cells]
        return q

    def best(self) -> tuple[np.ndarray, np.ndarray]:
        """For each row, its highest value and the first column that has it."""
        rows = self.rows
        cells = best_cells(rows, self.values, len(rows.starts) - 1)
        values, columns, kept = np.full(len(cells), ILLEGAL), np.zeros(len(cells), np.int64), cells != MISSING
        values[kept] = self.values[cells[kept]]
        columns[kept] = rows.columns[cells[kept]] if rows.is_packed else (cells - rows.starts[:-1])[kept]
        return values, columns


def whole_table(q: np.ndarray) -> QTable:
    """The table of an array by row and column."""
    return QTable(whole_rows(*q.shape), q.ravel())


def table_of_cells(counts: np.ndarray, columns: np.ndarray, values: np.ndarray, width: int) -> QTable:
    """The table with so many cells in each row, whose columns ascend. Its rows are packed if that saves a quarter."""
    starts = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
    if width > FEW_COLUMNS and 2 * len(values) <= len(counts) * width:
        return QTable(Rows(starts, columns.astype(np.int32), width, True), values)
    q = np.full((len(counts), width), ILLEGAL)
    q[np.repeat(np.arange(len(counts)), counts), columns] = values
    return whole_table(q)


def legal_cells(blocks: Iterable[np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The counts, columns and values of the legal cells in one or more blocks of dense rows."""
    parts = [((q > ILLEGAL).sum(axis=1), np.nonzero(q > ILLEGAL)[1].astype(np.int32), q[q > ILLEGAL]) for q in blocks]
    counts, columns, values = map(np.concatenate, zip(*parts, strict=True))
    return counts, columns, values
