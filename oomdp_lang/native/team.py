"""Fork and join for kernels, without the interpreter lock.

To wake a thread and hand it that lock can take as long as a kernel runs. So after a call, helpers spin in native code
for a millisecond or two, as those of OpenMP do. The caller makes every call that no helper has taken.
"""

import ctypes
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from functools import partial
from threading import Lock
from typing import Any

import numpy as np

from oomdp_lang.native.arguments import flatten
from oomdp_lang.native.engine import C_LIBRARY
from oomdp_lang.native.intrinsics import atomic_load, call, compare_and_swap
from oomdp_lang.native.kernel import Entry, error_at, helper, scalar_kernel

Phase = tuple[Callable[..., Any], Sequence[tuple[Any, ...]]]
"""A kernel or a `partial` of one, and the other arguments for each of the calls that may run at once."""

_FUNCTION, _BUFFER, _PHASE, _WORDS = range(4)
"""The columns of a table of calls."""
_STAGE, _RAISED, _LENGTH = range(2, 5)
"""With function and buffer, the rows of a queue. It has a column for each call in work."""
_DONE, _OPEN, _TAKEN = range(3)
_SPINS, _CALLS_A_THREAD = 4000, 32
_YIELD = ctypes.CDLL("kernel32").SwitchToThread if sys.platform == "win32" else C_LIBRARY.sched_yield
YIELD = ctypes.cast(_YIELD, ctypes.c_void_p).value or 0
"""The address of what a thread calls while it spins, so that it keeps no other thread from its core."""


class Calls:
    """Phases that run one after another. Their arguments are turned into words once, for any number of runs."""

    def __init__(self, phases: Sequence[Phase]) -> None:
        self._held: list[Any] = [phases]
        self.width = max(len(items) for _, items in phases)
        found: list[tuple[Entry, int, list[Any]]] = []
        for phase, (work, items) in enumerate(phases):
            bound, first_words = partial(work), list[Any]()
            shared, entry_for = flatten(bound.args, first_words, self._held), vars(bound.func)["entry_for"]
            for item in items:
                words = first_words.copy()
                found.append((entry_for(shared + flatten(item, words, self._held)[1:]), phase, words))
        self._table, self._buffers = np.empty((2, len(found), _WORDS + max(e.word_count for e, *_ in found)), np.int64)
        self._results, address = [], self._buffers.ctypes.data
        for place, (entry, phase, words) in enumerate(found):
            offset = place * self._table.strides[0] + 8 * _WORDS
            self._table[place, :_WORDS] = entry.address, address + offset, phase
            entry.arguments.pack_into(self._table.data, offset, *words)
            self._results += [(entry, offset)] * bool(entry.results.size)

    def run(self, queue: np.ndarray) -> list[Any]:
        """The results of the calls that give any, in their order."""
        if raised := _fork_and_join(self._table, self._buffers, queue, YIELD):
            raise error_at(raised)
        return [entry.result(self._buffers, offset) for entry, offset in self._results]


class Team:
    def __init__(self, pool: Executor, size: int) -> None:
        self._pool, self._size = pool, size
        self._is_helping = np.zeros(size, np.bool_)
        """A helper clears this itself, since its future ends only once it has the interpreter lock."""
        self._lock, self._queue = Lock(), _new_queue(_CALLS_A_THREAD * size)

    def run(self, calls: Calls) -> list[Any]:
        """It serves one caller at a time. Meanwhile others work alone."""
        if (threads := min(calls.width, self._size)) < 2 or not self._lock.acquire(blocking=False):
            return calls.run(_new_queue(1))
        try:
            for thread in range(1, threads):
                if not self._is_helping[thread]:
                    self._is_helping[thread] = True
                    self._pool.submit(_help, self._queue, thread / threads, YIELD, self._is_helping[thread:])
            return calls.run(self._queue)
        finally:
            self._lock.release()


def _new_queue(length: int) -> np.ndarray:
    return np.zeros((_LENGTH + 1, length), np.int64)


@scalar_kernel
def _fork_and_join(table: np.ndarray, buffers: np.ndarray, queue: np.ndarray, yield_: int) -> int:
    """Gives what a call raised, or 0. It is one kernel, so that no interrupt can free what a helper still works on."""
    stages, count = queue[_STAGE], 0
    for place in range(len(table)):
        for word in range(_WORDS, table.shape[1]):
            buffers[place, word] = table[place, word]
        queue[_FUNCTION, count], queue[_BUFFER, count] = table[place, _FUNCTION], table[place, _BUFFER]
        count += 1
        if place + 1 < len(table) and table[place + 1, _PHASE] == table[place, _PHASE] and count < len(stages):
            continue
        queue[_LENGTH, 0] = count
        for slot in range(count - 1, -1, -1):
            compare_and_swap(stages, slot, _DONE, _OPEN if slot else _TAKEN)
        _make_call(queue, 0)
        _take_turns(queue, 0.0)
        raised = 0
        for slot in range(count):
            while atomic_load(stages, slot) != _DONE:
                call(yield_, 0, 0, 0, 0)
            raised = raised or queue[_RAISED, slot]
        if raised:
            return raised
        count = 0
    return 0


@scalar_kernel
def _help(queue: np.ndarray, share: float, yield_: int, is_helping: np.ndarray) -> None:
    idle = 0
    while idle < _SPINS:
        idle = 0 if _take_turns(queue, share) else idle + 1
        call(yield_, 0, 0, 0, 0)
    is_helping[0] = False


@helper
def _take_turns(queue: np.ndarray, share: float) -> bool:
    """Whether any call was open. It begins after that share of them, with data that its core may still have."""
    stages, count, has_worked = queue[_STAGE], atomic_load(queue[_LENGTH], 0), False
    first = int(count * share)
    for turn in range(count):
        slot = first + turn if first + turn < count else count - 1 - turn
        if atomic_load(stages, slot) == _OPEN and compare_and_swap(stages, slot, _OPEN, _TAKEN):
            _make_call(queue, slot)
            has_worked = True
    return has_worked


@helper
def _make_call(queue: np.ndarray, slot: int) -> None:
    queue[_RAISED, slot] = call(queue[_FUNCTION, slot], queue[_BUFFER, slot], 0, 0, 0)
    compare_and_swap(queue[_STAGE], slot, _TAKEN, _DONE)
