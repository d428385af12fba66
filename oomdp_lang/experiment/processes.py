"""Runs trials in processes of this machine. A user's method holds the interpreter lock, so threads would take turns."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, wait
from threading import Thread, local
from typing import Any

import loky

from oomdp_lang.errors import OomdpError
from oomdp_lang.experiment.jobs import Plan
from oomdp_lang.experiment.remote import Message, on_worker, sent
from oomdp_lang.experiment.trial import Trial
from oomdp_lang.experiment.trial_files import trial_of_bytes

_POLL_SECONDS, _IDLE_SECONDS = 0.2, 2
_DIED = "a worker process died, by a crash or for lack of memory; one job runs the method in this process"
_OF_THREAD = local()


def process_trials(
    plan: Plan, numbers: Sequence[int], keeps_policies: bool, workers: int, advance: Callable[[float], None]
) -> Generator[tuple[int, Trial], None, None]:
    """Unlike `multiprocessing`, loky does not run the caller's script again in each worker."""
    message, reports = sent(plan), loky.backend.get_context().SimpleQueue()
    setup = (reports, os.getpid(), sys.stdout is sys.stderr)
    pool = loky.ProcessPoolExecutor(workers, initializer=_Worker.start, initargs=setup)
    running, waiting = dict[Any, int](), list(reversed(numbers))
    try:
        while running or waiting:
            while waiting and len(running) < workers:
                number = waiting.pop()
                running[pool.submit(_Worker.run, message, number, keeps_policies and number == 0)] = number
            finished = wait(running, _POLL_SECONDS, FIRST_COMPLETED).done
            while not reports.empty():
                advance(reports.get())
            # Finished trials are kept even if another has failed.
            for future in sorted(finished, key=lambda each: bool(each.exception()) or isinstance(each.result(), str)):
                number, data = running.pop(future), future.result()
                if isinstance(data, str):
                    raise OomdpError(data)
                yield number, trial_of_bytes(data, f"trial {number}", plan)
    except loky.BrokenProcessPool:
        raise OomdpError(_DIED) from None
    finally:
        pool.shutdown(kill_workers=bool(running))


def in_child_process(message: Message, number: int, keeps_policies: bool) -> bytes | str:
    """`on_worker`, for a thread of a Dask worker. Dask's own threads draw from `random`, which would change a run."""
    if not getattr(_OF_THREAD, "pool", None):
        # A daemon may have no children, lest they outlive it. Ours end with their parent.
        multiprocessing.current_process().daemon = False
        setup = {"initializer": _Worker.start, "initargs": (None, os.getpid(), False)}
        _OF_THREAD.pool = loky.ProcessPoolExecutor(1, timeout=_IDLE_SECONDS, **setup)
    try:
        return _OF_THREAD.pool.submit(on_worker, message, number, keeps_policies).result()
    except loky.BrokenProcessPool:
        _OF_THREAD.pool = None
        return _DIED


class _Worker:
    """The state of a worker process."""

    reports: Any

    @classmethod
    def start(cls, reports: Any, parent: int, prints_to_stderr: bool) -> None:
        def end_with_parent() -> None:
            while os.getppid() == parent:
                time.sleep(_POLL_SECONDS)
            os._exit(1)

        cls.reports = reports
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to answer.
        if prints_to_stderr:
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
        Thread(target=end_with_parent, daemon=True).start()

    @classmethod
    def run(cls, message: Message, number: int, keeps_policies: bool) -> bytes | str:
        untold, due = 0.0, 0.0

        def advance(jobs_done: float) -> None:
            nonlocal untold, due
            untold += jobs_done
            if time.monotonic() > due:
                cls.reports.put(untold)
                untold, due = 0.0, time.monotonic() + _POLL_SECONDS

        try:
            return on_worker(message, number, keeps_policies, advance)
        finally:
            cls.reports.put(untold)
            sys.stdout.flush()
