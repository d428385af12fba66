"""Runs numbered pieces of work in threads. Those suffice, as kernels hold no interpreter lock."""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from threading import Event
from typing import Any, TypeVar

from oomdp_lang.cores import core_count

T = TypeVar("T")
Tell = Callable[[Any], None]


class _Cancelled(Exception):
    pass


def worker_count(jobs: int | None, pieces: int) -> int:
    """By default, one for each core."""
    return max(1, min(jobs or core_count(), pieces))


def in_threads(
    work: Callable[[int, Tell], T], numbers: Sequence[int], workers: int, progress: Tell
) -> Generator[tuple[int, T], None, None]:
    """The results as they come. Once the caller stops, each piece ends when it next tells its progress."""
    cancelled = Event()

    def advance(done: object) -> None:
        if cancelled.is_set():
            raise _Cancelled
        progress(done)

    with ThreadPoolExecutor(workers) as pool:
        try:
            futures = {pool.submit(work, number, advance): number for number in numbers}
            for future in as_completed(futures):
                yield futures[future], future.result()
        finally:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
