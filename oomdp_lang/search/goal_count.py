"""The goal-count heuristic: the number of a goal's conjuncts that a state does not meet.

Random actions never meet a goal of many conjuncts, so a guide learns from the changes in this number.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from oomdp_lang.codegen.functions import formula_unit
from oomdp_lang.model import ir, types
from oomdp_lang.native.intrinsics import call
from oomdp_lang.native.kernel import helper
from oomdp_lang.runtime.compiled import Compiled, address
from oomdp_lang.runtime.rows import call_on_rows
from oomdp_lang.runtime.task import Task


class Counter(NamedTuple):
    """A goal count as kernels use it."""

    function: int
    context: np.ndarray
    result: np.ndarray
    most: int


NO_COUNTER = Counter(0, np.zeros(0, np.int64), np.zeros(0, np.int64), 0)


class GoalCount:
    """For one thread."""

    def __init__(self, task: Task, states: np.ndarray) -> None:
        self._code = Compiled(formula_unit(task.layout, _unmet(task.model.goal.body)), task.model)
        function, context = self._code.address("formula"), self._code.new_context()
        counts = np.zeros((len(states), 1), np.int64)
        call_on_rows(function, address(context), states, counts)
        self.least = int(counts.min())
        """Among those states. It is 0 if the count has no value in one of them."""
        self.counter = Counter(function, context, counts[0], int(counts.max()))


@helper
def unmet(counter: Counter, state: np.ndarray) -> int:
    """A conjunct may fault where an earlier one fails. Such a state counts as far from the goal."""
    if not counter.function or call(counter.function, counter.context, state, 0, counter.result) < 0:
        return counter.most
    return counter.result[0]


def _unmet(condition: ir.Expr) -> ir.Expr:
    span = condition.span
    match condition:
        case ir.Select(otherwise=ir.Const(value=False)):
            return ir.Op(span, types.INT, "+", (_unmet(condition.condition), _unmet(condition.then)))
        case ir.Select():
            return ir.Select(span, types.INT, condition.condition, _unmet(condition.then), _unmet(condition.otherwise))
        case ir.Fold(kind="forall"):
            return replace(condition, type=types.INT, kind="sum", element=_unmet(condition.element))
        case ir.Bind():
            return replace(condition, type=types.INT, body=_unmet(condition.body))
        case ir.Call(function=function):
            return replace(condition, type=types.INT, function=replace(function, body=_unmet(function.body)))
    return ir.Select(span, types.INT, condition, ir.Const(span, types.INT, 0), ir.Const(span, types.INT, 1))
