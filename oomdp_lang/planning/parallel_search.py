"""Shares the search for states among threads.

A thread takes some rows with a ticket, fills its block, and joins that to the graph when its ticket has the turn. So
the states get the same numbers, however many threads there are. All this is native code, as a thread can take longer to
wake than to fill a block.
"""

import time
from functools import partial

import numpy as np

from oomdp_lang.native.intrinsics import atomic_load, call, compare_and_swap
from oomdp_lang.native.kernel import helper, scalar_kernel
from oomdp_lang.native.team import YIELD
from oomdp_lang.native.threads import starmap
from oomdp_lang.planning.blocks import GO_ON, NO_ROW, Block, Functions, fill
from oomdp_lang.planning.graph_arrays import Arrays, join
from oomdp_lang.planning.workers import Worker
from oomdp_lang.runtime.outcomes import Lister

_LOCK, _ROW, _KNOWN, _ROWS_A_BLOCK, _WORK, _TICKET, _TURN, _STOPPED = range(8)
"""The words that threads share. Only the known states are written in full, as a join counts a state first."""
_NO_TICKET = -1
_SECONDS_A_ROUND = 0.05
_FEW_BLOCKS, _MOST_SCALE = 32, 16
"""Small blocks stay in the cache. They grow if one overflows among the first few of a round."""


class ParallelSearch:
    def __init__(self) -> None:
        self.rows_a_block, self._scale = 1, 1
        self._budget = 16
        """The rows and choices of a round."""

    def round(self, arrays: Arrays, workers: list[Worker], row: int, end: int) -> tuple[int, list[Worker]]:
        """Threads fill and join blocks until time is about up, too few rows wait, or a block needs more than that.

        It gives the first row that none has taken, and in their order the workers that have a block left.
        """
        for worker in workers:
            if worker.scale != self._scale:
                worker.use(worker.lister, self._scale)
        shared, started = np.zeros(_STOPPED + 1, np.int64), time.perf_counter()
        shared[_ROW], shared[_KNOWN], shared[_ROWS_A_BLOCK] = row, len(arrays.keys), self.rows_a_block
        work = partial(_take_turns, arrays, shared, end, self._budget, self._budget / (2 * len(workers)), YIELD)
        tickets = starmap(work, [(worker.block, worker.functions, worker.lister) for worker in workers])
        self._budget = 1 + int(shared[_WORK] * _SECONDS_A_ROUND / (time.perf_counter() - started))
        self.rows_a_block = int(shared[_ROWS_A_BLOCK])
        if shared[_TURN] < _FEW_BLOCKS and any(worker.cursor["row"] < worker.cursor["end"] for worker in workers):
            self._scale = min(2 * self._scale, _MOST_SCALE)
        unfinished = sorted((ticket, place) for place, ticket in enumerate(tickets) if ticket != _NO_TICKET)
        return int(shared[_ROW]), [workers[place] for _, place in unfinished]


@scalar_kernel
def _take_turns(
    arrays: Arrays,
    shared: np.ndarray,
    end: int,
    budget: int,
    most_choices: float,
    yield_: int,
    block: Block,
    functions: Functions,
    lister: Lister,
) -> int:
    """Gives the ticket of the block that it has left."""
    cursor = block.cursor[0]
    while True:
        ticket = _take_rows(shared, end, budget, yield_, cursor)
        if ticket == _NO_TICKET:
            break
        rows = cursor.end - cursor.row
        fill(block, functions, lister, arrays.states.keys, arrays.status, NO_ROW)
        while atomic_load(shared, _TURN) != ticket and not atomic_load(shared, _STOPPED):
            call(yield_, 0, 0, 0, 0)
        if atomic_load(shared, _STOPPED):
            break
        load, choices = max(cursor.entries / block.full, cursor.choices / most_choices, 0.15), cursor.choices
        is_whole = join(arrays, block) == GO_ON and cursor.result == GO_ON and cursor.row == cursor.end
        _lock(shared, yield_)
        shared[_ROWS_A_BLOCK], shared[_KNOWN] = max(1, int(rows * 0.6 / load)), arrays.states.size[0]
        shared[_WORK] += choices + rows
        compare_and_swap(shared, _TURN, ticket, ticket + is_whole)
        compare_and_swap(shared, _STOPPED, 0, int(not is_whole))
        compare_and_swap(shared, _LOCK, 1, 0)
        if not is_whole:
            break
    return ticket


@helper
def _take_rows(shared: np.ndarray, end: int, budget: int, yield_: int, cursor: np.record) -> int:
    """Gives a ticket for them. While too few wait, it waits for the blocks that others have."""
    ticket, is_over = _NO_TICKET, False
    while ticket == _NO_TICKET and not is_over:
        _lock(shared, yield_)
        row, wanted, turn = shared[_ROW], shared[_ROWS_A_BLOCK], shared[_TURN]
        waiting, is_over = min(end, shared[_KNOWN]) - row, shared[_STOPPED] != 0 or shared[_WORK] >= budget
        if not is_over and 3 * waiting >= wanted:
            ticket, cursor.row, cursor.end = shared[_TICKET], row, row + max(1, min(wanted, max(wanted, waiting) // 3))
            shared[_ROW], shared[_TICKET] = cursor.end, ticket + 1
        is_over |= turn == shared[_TICKET]
        compare_and_swap(shared, _LOCK, 1, 0)
        while ticket == _NO_TICKET and not is_over and atomic_load(shared, _TURN) == turn:
            is_over = atomic_load(shared, _STOPPED) != 0
            call(yield_, 0, 0, 0, 0)
    return ticket


@helper
def _lock(shared: np.ndarray, yield_: int) -> None:
    while not compare_and_swap(shared, _LOCK, 0, 1):
        call(yield_, 0, 0, 0, 0)
