"""What Python can pass to a kernel, and get from it."""

import subprocess
import sys
from itertools import product
from typing import NamedTuple

import numpy as np
import pytest

from oomdp_lang.native.kernel import kernel


class Weighted(NamedTuple):
    table: np.ndarray
    factors: tuple
    unused: None


@kernel
def _corner_and_sum(weighted):
    total = 0.0
    for row in range(weighted.table.shape[0]):
        for column in range(weighted.table.shape[1]):
            total += weighted.table[row, column] * (row + 1)
    return weighted.table[-1, 0], total * weighted.factors[0], weighted.factors[1]


@kernel
def _same(value):
    return value


@kernel
def _turns(start, stop, step):
    count, last = 0, 0
    for number in range(start, stop, step):
        count, last = count + 1, number
    return count, last


@pytest.mark.parametrize("kind", [int, np.int32])
def test_loops_count_as_in_python(kind):
    for bounds in product(range(-4, 5), range(-4, 5), (-3, -1, 1, 2)):
        assert _turns(*map(kind, bounds)) == (len(range(*bounds)), [0, *range(*bounds)][-1])
    assert _turns(*map(kind, (2**31 - 3, 2**31 - 1, 1))) == (2, 2**31 - 2)


def test_arrays_of_any_layout_are_read_as_numpy_reads_them():
    whole = np.random.default_rng(0).integers(-99, 99, (6, 8)).astype(np.int16)
    for table in (whole, whole.T, whole[::-2, 1::3], np.broadcast_to(whole[0], (3, 8))):
        total = (table * np.arange(1, len(table) + 1)[:, None]).sum()
        assert _corner_and_sum(Weighted(table, (0.5, True), None)) == (table[-1, 0], total / 2, True)


@pytest.mark.parametrize(
    "value", [-(2**63), np.uint64(2**64 - 1), np.int8(-3), np.float32(0.1), -np.inf, False, np.True_, None]
)
def test_scalars_keep_their_value_and_kind(value):
    plain = value.item() if isinstance(value, np.generic) else value
    assert (_same(value), type(_same(value))) == (plain, type(plain))


def test_other_arguments_are_refused():
    with pytest.raises(TypeError, match="cannot take a list"):
        _same([1])


def test_cached_kernels_run_without_numba():
    program = """
import sys, oomdp_lang as oomdp
task = oomdp.load("taxi").task()
oomdp.solve(task).expected_steps, oomdp.learn(task, method="scratch", episodes=1, seed=0)
print("numba" in sys.modules)
"""
    _, later = (subprocess.check_output([sys.executable, "-c", program], text=True) for _ in range(2))
    assert later == "False\n"
