"""Shares the environments of a batch among the cores. Each has its own generator, so the results stay the same."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from time import perf_counter

from oomdp_lang.codegen.environments import FIRST, ONLY_CHECK, STOP
from oomdp_lang.cores import core_count
from oomdp_lang.gym.batch import Batch, Caller

SECONDS_A_SHARE = 2e-4
"""Waking a thread takes about a quarter of this, so none gets less work."""
_STEPS_ALONE = 30
"""After a step that threads made no quicker, as when other programs hold the cores."""


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(thread_name_prefix="oomdp-gym")


class Shares:
    """Steps a batch in as many threads as its last step would have kept busy."""

    def __init__(self, batch: Batch) -> None:
        self._batch, self._seconds, self._steps_alone = batch, 0.0, 0

    def advance(self) -> tuple[int, Caller]:
        """The result for the first environment that does not give 0, and its caller."""
        batch, count = self._batch, int(self._seconds / SECONDS_A_SHARE)
        self._steps_alone -= 1
        if count > 1 and self._steps_alone < 0 and (count := min(count, batch.count, core_count())) > 1:
            started, result = perf_counter(), self._in_threads(count)
            self._steps_alone = _STEPS_ALONE * (perf_counter() - started > self._seconds)
            return result
        return self._timed(batch.caller, 1), batch.caller

    def _timed(self, caller: Caller, share_count: int) -> int:
        started = perf_counter()
        result = caller.advance()
        self._seconds = share_count * (perf_counter() - started)
        return result

    def _in_threads(self, count: int) -> tuple[int, Caller]:
        batch = self._batch
        if result := batch.advance_only(ONLY_CHECK):
            return result, batch.caller
        while len(batch.callers) <= count:
            batch.new_caller()
        own, *others = callers = batch.callers[1 : count + 1]
        for share, caller in enumerate(callers):
            caller.context[FIRST], caller.context[STOP] = (batch.count * end // count for end in (share, share + 1))
        # The argument keeps the arrays alive, should an interrupt end the wait.
        futures = [_pool(os.getpid()).submit(lambda _, run: run(), batch, caller.advance) for caller in others]
        results = [self._timed(own, count), *(future.result() for future in futures)]
        return next((pair for pair in zip(results, callers, strict=True) if pair[0]), (0, own))
