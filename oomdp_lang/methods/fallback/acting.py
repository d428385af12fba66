"""Acts on learned values where there are any to go by, and on the sources' advice elsewhere."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.methods.fallback.advice import Advice
from oomdp_lang.native.intrinsics import array_at, call, load
from oomdp_lang.native.kernel import Closure, Context, helper
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.goals import has_goal
from oomdp_lang.values.policy import UNKNOWN, Experience, GreedyPolicy, TransferPolicy, Values
from oomdp_lang.values.revisits import Revisits, new_revisits, strays
from oomdp_lang.values.weights import ILLEGAL

_ROUNDING = 1e-9


def policy_with(advice: Advice | None, task: Task, values: Values, experience: Experience) -> GreedyPolicy:
    """The policy of a run, which keeps its sources if it has any."""
    learned = GreedyPolicy(task, values, experience)
    return TransferPolicy(learned, AdvisedValues(values, advice)) if advice and advice.sources else learned


class AdvisedValues(Values):
    """Where it takes advice, the best rated actions score 0 and the others -1."""

    kind = "transfer"

    def __init__(self, values: Values, advice: Advice) -> None:
        self.values, self.advice, self.frequencies = values, advice, values.frequencies

    def q_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        return self.values.q_rows(rows)

    def q_function(self, task: Task, looks_nearby: bool = False) -> Closure:
        """Told the steps left, it strays from advice that keeps leading back to a state, as the learner would."""
        learned, q_function = self.values.q_function(task, looks_nearby), self.advice.q_function(task)
        advised = _Advised(
            (learned.function, learned.context),
            (q_function.function, q_function.context),
            self.advice.initial + _ROUNDING * abs(self.advice.initial),
            float(self.advice.least_frequency),
            new_revisits(has_goal(task.model)),
            np.zeros(task.layout.size, np.int64),
            np.zeros(task.action_count + 1),
        )
        return Closure(_write_q, advised, (learned, q_function))

    def raise_failure(self) -> None:
        """That of any source."""
        for source in self.advice.sources:
            source.raise_failure()


class _Advised(NamedTuple):
    learned: tuple[int, int]
    q_function: tuple[int, int]
    initial: float
    least_frequency: float
    revisits: Revisits
    state: np.ndarray
    ratings: np.ndarray


def _write_q(context: Context, state: int, steps_left: int, output: int) -> int:
    advised = load(context)
    scores, ratings = array_at(output, advised.ratings), advised.ratings
    is_stuck = strays(advised.revisits, array_at(state, advised.state), steps_left)
    result = call(advised.learned[0], advised.learned[1], state, steps_left, scores)
    if result == 0 and (scores[-1] >= advised.least_frequency or _highest(scores) > advised.initial):
        return result
    if is_stuck:
        return UNKNOWN
    if call(advised.q_function[0], advised.q_function[1], state, 0, ratings) != 0:
        return result
    best = _highest(ratings)
    for action in range(len(scores) - 1):
        scores[action] = 0.0 if ratings[action] == best else -1.0
    scores[-1] = 0.0
    return 0


@helper
def _highest(scores: np.ndarray) -> float:
    """The last entry is no action's."""
    best = ILLEGAL
    for action in range(len(scores) - 1):
        best = max(best, scores[action])
    return best
