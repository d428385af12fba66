"""Runs kernels on all the cores that the process may use. Callers see to it that no result depends on their number."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from oomdp_lang.cores import core_count

S = TypeVar("S")
T = TypeVar("T")

PART = 2**16
"""The states in one piece of work."""


def pool() -> ThreadPoolExecutor:
    return _pool(os.getpid(), core_count())


@cache
def _pool(process: int, cores: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it gets a pool of its own."""
    return ThreadPoolExecutor(cores, "oomdp")


def each(work: Callable[[S], T], items: Sequence[S]) -> list[T]:
    """The result of the work for each item. The caller works too, as waking a thread can take as long as an item.

    Each thread begins with its own stretch of the items, which may still be in its core's cache from the last call.
    """
    results, owners, threads = dict[int, T](), dict[int, int](), min(len(items), core_count())

    def take_turns(thread: int) -> None:
        first = len(items) * thread // max(1, threads)
        for place in (*range(first, len(items)), *reversed(range(first))):
            if owners.setdefault(place, thread) == thread:
                results[place] = work(items[place])

    others = [pool().submit(take_turns, thread) for thread in range(1, threads)]
    try:
        take_turns(0)
    finally:
        for other in others:
            if not other.cancel():
                other.result()
    return [results[place] for place in range(len(items))]


def red_black(work: Callable[[S], T], items: Sequence[S]) -> list[T]:
    """As `each`, but the even items are done before the odd ones begin. The results are in that order."""
    return [*each(work, items[::2]), *each(work, items[1::2])]


def in_parts(work: Callable[[int, int], T], count: int) -> list[T]:
    """The results of `work(first, end)` for each part of the numbers up to a count."""
    return each(lambda first: work(first, min(first + PART, count)), range(0, count, PART))
