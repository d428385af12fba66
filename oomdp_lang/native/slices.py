"""Cuts a kernel's work into slices, so that Python can show progress, hear Ctrl-C and grow tables."""

import time
from collections.abc import Iterator

_SECONDS = 0.04
_MOST_SPEED_UP = 8


def budgets(most: int = 2**21) -> Iterator[int]:
    """Amounts of work that take about 40 ms, going by how long the last took. Results must not depend on them."""
    budget = min(16, most)
    while True:
        started = time.perf_counter()
        yield budget
        ratio = _SECONDS / max(time.perf_counter() - started, _SECONDS / _MOST_SPEED_UP)
        budget = max(1, min(most, round(budget * ratio)))
