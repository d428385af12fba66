"""Runs kernels on all the cores that the process may use. Callers see to it that no result depends on their number."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

from oomdp_lang.cores import core_count

T = TypeVar("T")

PART = 2**16
"""The states in one piece of work."""


def pool() -> ThreadPoolExecutor:
    return _pool(os.getpid(), core_count())


@cache
def _pool(process: int, cores: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so it gets a pool of its own."""
    return ThreadPoolExecutor(cores, "oomdp")


def in_parts(work: Callable[[int, int], T], count: int) -> list[T]:
    """The results of `work(first, end)` for each part of the numbers up to a count."""
    firsts = range(0, count, PART)
    each = pool().map if len(firsts) > 1 and core_count() > 1 else map
    return list(each(work, firsts, [*firsts[1:], count]))
