"""Runs trials on this machine's cores or on a Dask cluster."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Event

from oomdp_lang.errors import OomdpError
from oomdp_lang.experiment.plan import Plan
from oomdp_lang.experiment.trial import Trial, episodes_in_trial, run_trial
from oomdp_lang.version import __version__

_CONNECT_SECONDS = 10


class _Cancelled(Exception):
    pass


def local_trials(
    plan: Plan, numbers: Sequence[int], keeps_policies: bool, jobs: int | None, progress: Callable[[int], None]
) -> Iterator[tuple[int, Trial]]:
    """Threads suffice, as kernels run without the interpreter lock; and they share all compiled code."""
    cancelled = Event()

    def advance(episodes: int) -> None:
        if cancelled.is_set():
            raise _Cancelled
        progress(episodes)

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    with ThreadPoolExecutor(jobs or cores) as pool:
        try:
            futures = {pool.submit(run_trial, plan, n, keeps_policies and n == 0, advance): n for n in numbers}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)


def cluster_trials(
    plan: Plan, numbers: Sequence[int], keeps_policies: bool, scheduler: str, progress: Callable[[int], None]
) -> Iterator[tuple[int, Trial]]:
    """The scheduler runs the trial of a lost worker again, to the same result."""
    try:
        import distributed
    except ImportError:
        raise OomdpError("`--scheduler` needs Dask: install oomdp-lang with its extra `cluster`") from None
    try:
        client = distributed.Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise OomdpError(f"cannot reach a Dask scheduler at `{scheduler}`: {error}") from None
    with client:
        work = _RemoteTrial(plan, keeps_policies, __version__)
        futures = dict(zip(client.map(work, list(numbers), pure=False), numbers, strict=True))
        for future in distributed.as_completed(futures, loop=client.loop):
            try:
                trial = future.result()
            except OomdpError:
                raise
            except Exception as error:
                raise OomdpError(f"the cluster could not run trial {futures[future]}: {error!r}") from None
            progress(episodes_in_trial(plan))
            yield futures[future], trial


class _RemoteTrial:
    def __init__(self, plan: Plan, keeps_policies: bool, version: str) -> None:
        self._plan, self._keeps_policies, self._version = plan, keeps_policies, version

    def __call__(self, number: int) -> Trial:
        if self._version != __version__:
            raise OomdpError(f"a worker has oomdp-lang {__version__}, but this machine has {self._version}")
        return run_trial(self._plan, number, self._keeps_policies and number == 0)
