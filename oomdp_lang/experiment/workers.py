"""Runs trials on this machine's cores."""

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Event

from oomdp_lang.experiment.jobs import Plan
from oomdp_lang.experiment.trial import Trial, run_trial

_CONNECT_SECONDS = 10


class _Cancelled(Exception):
    pass


def local_trials(
    plan: Plan, numbers: Sequence[int], keeps_policies: bool, jobs: int | None, progress: Callable[[float], None]
) -> Generator[tuple[int, Trial], None, None]:
    """Threads suffice, as kernels run without the interpreter lock; and they share all compiled code."""
    cancelled = Event()

    def advance(jobs_done: float) -> None:
        if cancelled.is_set():
            raise _Cancelled
        progress(jobs_done)

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(jobs or cores) as pool:
        try:
            futures = {pool.submit(run_trial, plan, n, keeps_policies and n == 0, advance): n for n in numbers}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
