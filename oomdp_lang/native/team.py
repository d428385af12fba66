"""Fork and join for kernels, without the interpreter lock.

To wake a thread and hand it that lock can take as long as a kernel runs. So after a call, helpers spin in native code
for about a millisecond, as those of OpenMP do. The caller makes every call that no helper has taken.
"""

import ctypes
import sys
from concurrent.futures import Executor, Future
from functools import cached_property
from threading import Lock
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.native.engine import C_LIBRARY
from oomdp_lang.native.intrinsics import atomic_load, call, compare_and_swap
from oomdp_lang.native.kernel import Calls, helper, scalar_kernel

_DONE, _OPEN, _TAKEN = range(3)
_SPINS = 4000
_CALLS_A_THREAD = 32
"""In one go, during which Ctrl-C must wait."""
_YIELD = ctypes.CDLL("kernel32").SwitchToThread if sys.platform == "win32" else C_LIBRARY.sched_yield


class _Queue(NamedTuple):
    length: np.ndarray
    stages: np.ndarray
    functions: np.ndarray
    buffers: np.ndarray
    raised: np.ndarray
    yield_: int
    """Waiting threads call this, so that they keep no other thread from its core."""


class Team:
    """It serves one caller at a time, who holds its lock."""

    def __init__(self, pool: Executor, size: int) -> None:
        self.lock, self._pool, self._helpers = Lock(), pool, dict[int, Future[None]]()
        stages, functions, buffers, raised = np.zeros((4, _CALLS_A_THREAD * size), np.int64)
        yield_ = ctypes.cast(_YIELD, ctypes.c_void_p).value or 0
        self._queue = _Queue(np.zeros(1, np.int64), stages, functions, buffers, raised, yield_)

    @cached_property
    def _fork_and_join(self) -> Calls:
        return Calls(_fork_and_join, [(self._queue,)])

    def run(self, calls: Calls, threads: int) -> list[Any]:
        queue, results = self._queue, []
        for thread in range(1, threads):
            if thread not in self._helpers or self._helpers[thread].done():
                self._helpers[thread] = self._pool.submit(_help, queue, thread / threads)
        for first in range(0, len(calls.each), len(queue.stages)):
            posted = [(entry, entry.buffer(words)) for entry, words in calls.each[first : first + len(queue.stages)]]
            for place, (entry, buffer) in enumerate(posted):
                queue.functions[place], queue.buffers[place] = entry.address, ctypes.addressof(buffer)
            queue.length[0] = len(posted)
            self._fork_and_join.run()
            results += [entry.result(buffer, queue.raised.item(place)) for place, (entry, buffer) in enumerate(posted)]
        return results


@scalar_kernel
def _fork_and_join(queue: _Queue) -> None:
    """It is one kernel, so that no interrupt can free what a helper still works on."""
    count = queue.length[0]
    for place in range(count - 1, -1, -1):
        compare_and_swap(queue.stages, place, _DONE, _OPEN)
    _take_turns(queue, 0.0)
    for place in range(count):
        while atomic_load(queue.stages, place) != _DONE:
            call(queue.yield_, 0, 0, 0, 0)


@scalar_kernel
def _help(queue: _Queue, share: float) -> None:
    idle = 0
    while idle < _SPINS:
        idle = 0 if _take_turns(queue, share) else idle + 1
        call(queue.yield_, 0, 0, 0, 0)


@helper
def _take_turns(queue: _Queue, share: float) -> bool:
    """Whether any call was open. It begins after that share of them, with data that its core may still have."""
    count, has_worked = atomic_load(queue.length, 0), False
    first = int(count * share)
    for turn in range(count):
        place = first + turn if first + turn < count else count - 1 - turn
        if atomic_load(queue.stages, place) == _OPEN and compare_and_swap(queue.stages, place, _OPEN, _TAKEN):
            queue.raised[place], has_worked = call(queue.functions[place], queue.buffers[place], 0, 0, 0), True
            compare_and_swap(queue.stages, place, _TAKEN, _DONE)
    return has_worked
