"""A policy for every size: an action's score is a weighted sum of terms, each a product of a few features."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.errors import OomdpError
from oomdp_lang.generalization.advice import Advisor
from oomdp_lang.generalization.features import Feature, Features, Reader, read_feature, read_state
from oomdp_lang.native.intrinsics import array_at, load
from oomdp_lang.native.kernel import Closure
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.dominance import incompatibility
from oomdp_lang.task_mapping.goals import has_goal, have_same_goal
from oomdp_lang.values.policy import UNKNOWN, TaskPolicy
from oomdp_lang.values.revisits import Revisits, new_revisits, strays

VETO = -1e6
"""The weight of a rule of the shield."""


class Term(NamedTuple):
    """A weight, and features each of which may be negated, as 1 − f."""

    weight: float
    factors: tuple[tuple[Feature, bool], ...]

    @property
    def is_veto(self) -> bool:
        """Whether it forbids an action, unless all others are forbidden too."""
        return self.weight == VETO

    def __str__(self) -> str:
        if len(self.factors) == 1 and self.factors[0][1] and not self.is_veto:  # A constant changes no choice.
            return str(Term(-self.weight, ((self.factors[0][0], False),)))
        return ("  never  " if self.is_veto else f"{self.weight:+7.2f}  ") + " × ".join(
            f"not ({each})" if is_negated else str(each) for each, is_negated in self.factors
        )


class GeneralizedPolicy(TaskPolicy):
    """It acts on every task of its domain that has the same goal. `generalize` makes one."""

    kind, marks_illegal = "generalized", True

    def __init__(self, task: Task, terms: Sequence[Term], advisor: Advisor | None) -> None:
        super().__init__(task)
        self.terms = tuple(terms)
        """What it relies on. `x`, `y` and `z` are the objects that an action takes."""
        self._features = list(dict.fromkeys(feature for term in terms for feature, _ in term.factors))
        self.advisor = advisor if any(feature.kind == "advice" for feature in self._features) else None
        """The small task's policy that it consults, if it does."""
        self.summary: Any = None
        """How it was made and how well it does. Only the policy that `generalize` returns has one."""
        self._others: dict[Task, GeneralizedPolicy] = {}

    def for_task(self, task: Task) -> "GeneralizedPolicy":
        """The same policy for a task of another size."""
        if task == self.task:
            return self
        if task not in self._others:
            reason = incompatibility(self.task.model, task.model, loosely=True)
            if reason or not have_same_goal(self.task.model, task.model):
                raise OomdpError(
                    f"the policy `{self.name}` does not fit `{task.label}`: {reason or 'its goal is another'}"
                )
            self._others[task] = GeneralizedPolicy(task, self.terms, self.advisor)
            self._others[task].name = self.name
        return self._others[task]

    def q_function(self, looks_nearby: bool = False) -> Closure:
        """Told the steps left, it also remembers the episode's states, and strays from one that keeps coming back."""
        features, count = Features(self._features, self.task, self.advisor), self.task.action_count
        factors = [
            (number, self._features.index(feature), is_negated)
            for number, term in enumerate(self.terms)
            for feature, is_negated in term.factors
        ]
        terms = np.array([term.weight for term in self.terms]), np.array(factors, np.int64).reshape(-1, 3)
        scratch = np.zeros((len(self._features) + 2, count)), self.task.declared_words, np.zeros(count + 1)
        revisits = new_revisits(has_goal(self.task.model))
        return Closure(_write_q, _Scorer(features.reader, *terms, *scratch, revisits), features)

    @property
    def cost(self) -> float:
        """Of a step, in simple operations."""
        return Features(self._features, self.task, self.advisor).cost

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_others": {}, "summary": None}

    def __str__(self) -> str:
        return "\n".join(map(str, self.terms)) or "any legal action"


class _Scorer(NamedTuple):
    reader: Reader
    weights: np.ndarray
    factors: np.ndarray
    """Rows of a term, a feature, and whether that is negated."""
    values: np.ndarray
    state: np.ndarray
    scores: np.ndarray
    revisits: Revisits


def _write_q(context: Any, words: int, steps_left: int, output: int) -> int:
    scorer = load(context)
    reader, state, scores = scorer.reader, array_at(words, scorer.state), array_at(output, scorer.scores)
    count = read_state(reader, state)
    if count < 0:
        return UNKNOWN
    totals, products = scorer.values[-1, :count], scorer.values[-2, :count]
    for number in range(len(reader.features)):
        read_feature(reader, number, scorer.values[number, :count])
    is_stuck = strays(scorer.revisits, state, steps_left)
    for place in range(count):
        totals[place], products[place] = 0.0, 1.0
    for row in range(len(scorer.factors)):
        term, values, is_negated = scorer.factors[row, 0], scorer.values[scorer.factors[row, 1]], scorer.factors[row, 2]
        for place in range(count):
            products[place] *= 1 - values[place] if is_negated else values[place]
        if row + 1 == len(scorer.factors) or scorer.factors[row + 1, 0] != term:
            weight = 0.0 if is_stuck and scorer.weights[term] != VETO else scorer.weights[term]
            for place in range(count):
                totals[place], products[place] = totals[place] + weight * products[place], 1.0
    best = -np.inf
    for place in range(count):
        best = max(best, totals[place])
    for action in range(len(scores)):
        scores[action] = -np.inf
    for place in range(count):
        scores[reader.listed[place]] = totals[place] - best if totals[place] < best - 1e-9 else 0.0
    scores[-1] = np.inf
    return 0
