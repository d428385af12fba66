"""The threads of the search for states.

Blocks join the graph in the order of their rows. So the states get the same numbers, however many threads fill blocks.
The thread that filled a block also joins it, as moving it to another core's cache can take as long as filling it.
"""

import time
from collections import deque
from threading import Condition

from oomdp_lang.native.kernel import kernel
from oomdp_lang.planning.blocks import GO_ON, NO_ROW, Block, Functions, fill, new_block, new_functions
from oomdp_lang.planning.chance_nodes import ChanceNodes
from oomdp_lang.planning.graph_arrays import Arrays, join
from oomdp_lang.runtime.outcomes import Lister, new_lister
from oomdp_lang.runtime.task import Task

FILLS, JOINS = 1, 2
_SECONDS_A_BLOCK, _SECONDS_A_ROUND = 0.02, 0.1


class Worker:
    """The buffers with which one thread fills a block."""

    def __init__(self, task: Task, is_in_pool: bool) -> None:
        self.functions = new_functions(task, optimises=is_in_pool)
        self.lister = new_lister(task.tape, task.keys, keyer=task.keys.new_keyer(optimises=is_in_pool))
        self.block, self._is_in_pool = new_block(self.lister, is_in_pool), is_in_pool
        self.cursor, self.seconds, self.all_seconds = self.block.cursor[0], 0.0, 0.0

    def run(self, arrays: Arrays, steps: int, budget: int, most_rows: int = 0, nodes: ChanceNodes | None = None) -> int:
        functions, lister, started = self.functions, self.lister, time.thread_time()
        if nodes is not None:
            functions, lister = functions._replace(step=nodes.step), nodes.lister
        result = _search(arrays, self.block, functions, lister, steps, budget, most_rows)
        self.seconds = time.thread_time() - started
        self.all_seconds += self.seconds
        return result

    def use(self, lister: Lister) -> None:
        self.lister, self.block = lister, new_block(lister, self._is_in_pool, self.block.cursor)


class Round:
    """Threads fill and join blocks until time is up, too few states wait, or a block needs more than that."""

    def __init__(self, arrays: Arrays, row: int, end: int, rows_a_block: int) -> None:
        self._arrays, self._end, self._deadline = arrays, end, time.perf_counter() + _SECONDS_A_ROUND
        self._known = len(arrays.keys)  # During a join, the graph counts a state before it has written it.
        self._changed, self._has_stopped = Condition(), False
        self.row, self.rows_a_block = row, rows_a_block
        self.unfinished = deque[Worker]()
        """Those that have taken rows, in their order."""

    def work(self, worker: Worker) -> None:
        try:
            while rows := self._take_rows(worker):
                worker.run(self._arrays, FILLS, NO_ROW)
                with self._changed:
                    self._changed.wait_for(lambda: self._has_stopped or self.unfinished[0] is worker)
                    if self._has_stopped:
                        return
                    load = max(worker.cursor["entries"] / worker.block.full, worker.seconds / _SECONDS_A_BLOCK)
                    self.rows_a_block = max(1, int(rows * 0.6 / max(load, 0.15)))
                if worker.run(self._arrays, JOINS, 0) != GO_ON or worker.cursor["row"] < worker.cursor["end"]:
                    return
                with self._changed:
                    self.unfinished.popleft()
                    self._known = len(self._arrays.keys)
                    self._changed.notify_all()
        finally:
            with self._changed:
                self._has_stopped |= worker in self.unfinished
                self._changed.notify_all()

    def _take_rows(self, worker: Worker) -> int:
        with self._changed:
            while not self._has_stopped and time.perf_counter() < self._deadline:
                if 3 * (waiting := min(self._end, self._known) - self.row) >= self.rows_a_block:
                    rows = min(self.rows_a_block, max(self.rows_a_block, waiting) // 3 or 1)
                    self.unfinished.append(worker)
                    worker.cursor["row"], worker.cursor["end"], self.row = self.row, self.row + rows, self.row + rows
                    return rows
                if not self.unfinished:
                    break
                self._changed.wait()
        return 0


@kernel
def _search(
    arrays: Arrays, block: Block, functions: Functions, lister: Lister, steps: int, budget: int, most_rows: int
) -> int:
    """Fills a block, or joins it to the graph. Doing both, it goes on for so many choices or waiting rows."""
    cursor = block.cursor[0]
    while True:
        end = cursor.end
        if steps & FILLS:
            cursor.end = min(end, arrays.states.size[0])
            fill(block, functions, lister, arrays.states.keys, arrays.status, budget)
            cursor.end = end
        budget -= cursor.choices + 1
        need = join(arrays, block) if steps & JOINS else GO_ON
        if need != GO_ON:
            return need
        waiting = min(end, arrays.states.size[0]) - cursor.row
        if steps != FILLS | JOINS or cursor.result != GO_ON or budget <= 0 or not 0 < waiting < most_rows:
            return cursor.result
