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
    """The result of the work for each item."""
    return list((pool().map if len(items) > 1 and core_count() > 1 else map)(work, items))


def in_parts(work: Callable[[int, int], T], count: int) -> list[T]:
    """The results of `work(first, end)` for each part of the numbers up to a count."""
    return each(lambda first: work(first, min(first + PART, count)), range(0, count, PART))
