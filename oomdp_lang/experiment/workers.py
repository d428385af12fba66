"""Runs trials on this machine's cores."""

import os
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Event

from oomdp_lang.experiment.jobs import Plan
from oomdp_lang.experiment.trial import Trial, run_trial


class _Cancelled(Exception):
    pass


def local_trials(
    plan: Plan, numbers: Sequence[int], keeps_policies: bool, jobs: int | None, progress: Callable[[float], None]
) -> Generator[tuple[int, Trial], None, None]:
    """With one worker, a user's method runs in the caller's thread, where a debugger and Ctrl-C reach it."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    workers = max(1, min(jobs or cores or 1, len(numbers)))
    if not plan.functions:
        return _thread_trials(plan, numbers, keeps_policies, workers, progress)
    if workers == 1:
        return ((n, run_trial(plan, n, keeps_policies and n == 0, progress)) for n in numbers)
    from oomdp_lang.experiment.processes import process_trials

    return process_trials(plan, numbers, keeps_policies, workers, progress)


def _thread_trials(
    plan: Plan, numbers: Sequence[int], keeps_policies: bool, workers: int, progress: Callable[[float], None]
) -> Generator[tuple[int, Trial], None, None]:
    """Threads suffice, as kernels run without the interpreter lock; and they share all compiled code."""
    cancelled = Event()

    def advance(jobs_done: float) -> None:
        if cancelled.is_set():
            raise _Cancelled
        progress(jobs_done)

    with ThreadPoolExecutor(workers) as pool:
        try:
            futures = {pool.submit(run_trial, plan, n, keeps_policies and n == 0, advance): n for n in numbers}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
