"""One thread's part in the search for states."""

import time

from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.planning.blocks import GO_ON, Block, Functions, fill, new_block, new_functions
from oomdp_lang.planning.chance_nodes import ChanceNodes
from oomdp_lang.planning.graph_arrays import Arrays, join
from oomdp_lang.runtime.outcomes import Lister, new_lister
from oomdp_lang.runtime.task import Task

FILLS, JOINS = 1, 2


class Worker:
    """The buffers with which one thread fills a block."""

    def __init__(self, task: Task, optimises: bool) -> None:
        self.functions = new_functions(task, optimises)
        self.lister = new_lister(task.tape, task.keys, keyer=task.keys.new_keyer(optimises=optimises))
        self.block, self.scale = new_block(self.lister), 1
        self.cursor, self.seconds = self.block.cursor[0], 0.0

    def run(self, arrays: Arrays, steps: int, budget: int, most_rows: int = 0, nodes: ChanceNodes | None = None) -> int:
        functions, lister, started = self.functions, self.lister, time.thread_time()
        if nodes is not None:
            functions, lister = functions._replace(step=nodes.step), nodes.lister
        result = _search(arrays, self.block, functions, lister, steps, budget, most_rows)
        self.seconds += time.thread_time() - started
        return result

    def use(self, lister: Lister, scale: int | None = None) -> None:
        """Its block must be empty."""
        self.lister, self.scale = lister, scale or self.scale
        self.block = new_block(lister, self.scale, self.block.cursor)


@scalar_kernel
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
