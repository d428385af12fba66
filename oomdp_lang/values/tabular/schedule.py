"""A table's policy that depends on the steps left, as the best policy for a finite horizon does."""

from typing import NamedTuple, cast

import numpy as np

from oomdp_lang.native.index import find
from oomdp_lang.native.intrinsics import array_at, call, load
from oomdp_lang.native.kernel import Closure, Context
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.policy import Values
from oomdp_lang.values.tabular.values import TableQFunction, TableValues, column_of


class Schedule(NamedTuple):
    """For each row of a table, a run of switches: from so many steps left upwards, it takes that column."""

    starts: np.ndarray
    steps_left: np.ndarray
    columns: np.ndarray


class ScheduledValues(Values):
    """The table holds the action values of the first step."""

    kind = "schedule"

    def __init__(self, table: TableValues, schedule: Schedule, horizon: int) -> None:
        self.table, self.schedule, self.horizon = table, schedule, horizon
        self.frequencies = table.frequencies
        self.changes = np.union1d(schedule.steps_left, [1])

    def q_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.table.q_rows(rows)

    def q_function(self, task: Task, looks_nearby: bool = False) -> Closure:
        first = self.table.q_function(task, looks_nearby)
        return Closure(
            _write_q, _QFunction(first.function, first.context, cast(TableQFunction, first.data), self.schedule), first
        )


class _QFunction(NamedTuple):
    q_function: int
    context: int
    first: TableQFunction
    schedule: Schedule


def _write_q(context: Context, state: int, steps_left: int, output: int) -> int:
    """With steps left, only the order of the values has a meaning: the action to take has the highest."""
    q_function = load(context)
    first, schedule, result = (
        q_function.first,
        q_function.schedule,
        call(q_function.q_function, q_function.context, state, 0, output),
    )
    row = find(first.states, first.keyer.key)
    if result or not steps_left or row < 0 or schedule.starts[row] == schedule.starts[row + 1]:
        return result
    switches = schedule.steps_left[schedule.starts[row] : schedule.starts[row + 1]]
    low, high = 0, len(switches)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if switches[middle] <= steps_left else (low, middle)
    q_values = array_at(output, first.q_values)
    for action in range(len(q_values) - 1):
        if q_values[action] > -np.inf:
            q_values[action] = column_of(first, action) == schedule.columns[schedule.starts[row] + low]
    return 0
