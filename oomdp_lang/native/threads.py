"""Runs work on all the cores that the process may use. Callers see to it that no result depends on their number."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from oomdp_lang.cores import core_count
from oomdp_lang.native.kernel import is_kernel
from oomdp_lang.native.team import Calls, Phase, Team

S = TypeVar("S")
T = TypeVar("T")

PART = 2**16
"""The states in one piece of work."""


def pool() -> ThreadPoolExecutor:
    return _threads(os.getpid(), core_count())[0]


@cache
def _threads(process: int, cores: int) -> tuple[ThreadPoolExecutor, Team]:
    """A forked process has none of its parent's threads, so it gets its own."""
    threads = ThreadPoolExecutor(cores, "oomdp")
    return threads, Team(threads, cores)


def each(work: Callable[[S], T], items: Sequence[S]) -> list[T]:
    return starmap(*phase(work, items))


def starmap(work: Callable[..., T], items: Sequence[tuple[Any, ...]]) -> list[T]:
    """The result of the work for each tuple of arguments. It costs least if the work is a `partial` of a kernel."""
    if len(items) < 2 or core_count() < 2:
        return [work(*item) for item in items]
    return run(Calls([(work, items)])) if is_kernel(work) else _in_pool(work, items)


def run(calls: Calls) -> list[Any]:
    return _threads(os.getpid(), core_count())[1].run(calls)


def phase(work: Callable[[S], object], items: Sequence[S]) -> Phase:
    return work, [(item,) for item in items]


def red_black(work: Callable[[S], object], items: Sequence[S]) -> list[Phase]:
    """A kernel for the even items, and then for the odd ones."""
    return [phase(work, items[::2]), phase(work, items[1::2])]


def _in_pool(work: Callable[..., T], items: Sequence[tuple[Any, ...]]) -> list[T]:
    """The caller works too, as waking a thread can take as long as an item."""
    results, owners, threads = dict[int, T](), dict[int, int](), min(len(items), core_count())

    def take_turns(thread: int) -> None:
        first = len(items) * thread // threads
        for place in (*range(first, len(items)), *reversed(range(first))):
            if owners.setdefault(place, thread) == thread:
                results[place] = work(*items[place])

    others = [pool().submit(take_turns, thread) for thread in range(1, threads)]
    try:
        take_turns(0)
    finally:
        for other in others:
            if not other.cancel():
                other.result()
    return [results[place] for place in range(len(items))]


def in_parts(work: Callable[[int, int], T], count: int) -> list[T]:
    """The results of `work(first, end)` for each part of the numbers up to a count."""
    return starmap(work, [(first, min(first + PART, count)) for first in range(0, count, PART)])
