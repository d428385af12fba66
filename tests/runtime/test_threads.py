"""Kernels that run at once, on more threads than the machine may have cores."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.native.team import Calls
from oomdp_lang.native.threads import each, red_black, run


@scalar_kernel
def _smooth(rows, row):
    """Adds the rows beside it, so that the result shows whether they were done."""
    if row < 0:
        raise IndexError("no such row")
    for column in range(rows.shape[1]):
        rows[row, column] += rows[row - 1, column] + rows[row + 1, column]
    return rows[row, -1]


@pytest.fixture(autouse=True)
def _three_cores(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(3), raising=False)


def check_sweeps(count):
    rows = np.random.default_rng(count).integers(0, 9, (count + 2, 500))
    expected, inner = rows.copy(), np.arange(1, count + 1)
    calls = Calls(red_black(partial(_smooth, rows), inner.tolist()))
    for _ in range(20):
        for half in (inner[::2], inner[1::2]):
            expected[half] += expected[half - 1] + expected[half + 1]
        assert run(calls) == [*expected[inner[::2], -1], *expected[inner[1::2], -1]]
    assert np.array_equal(rows, expected)


@pytest.mark.parametrize("count", [1, 2, 7, 500])
def test_a_phase_waits_for_the_one_before_and_results_keep_their_order(count):
    check_sweeps(count)


def test_several_threads_may_call_at_once():
    with ThreadPoolExecutor(4) as callers:
        assert len(list(callers.map(check_sweeps, range(2, 22)))) == 20


@pytest.mark.parametrize("place", range(3))
def test_an_error_reaches_the_caller_and_the_threads_go_on(place):
    items = [1, 3, 5]
    items[place] = -1
    with pytest.raises(IndexError, match="no such row"):
        each(partial(_smooth, np.zeros((7, 500), np.int64)), items)
    check_sweeps(7)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_has_threads_of_its_own():
    check_sweeps(7)
    child = multiprocessing.get_context("fork").Process(target=check_sweeps, args=(9,), daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0
