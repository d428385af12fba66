"""A policy that searches from the present state at each step."""

import math
import zlib
from collections.abc import Callable, Sequence
from copy import copy
from typing import Any

import numpy as np

from oomdp_lang import limits
from oomdp_lang.arguments import A_TASK, expect, expect_function, shown, whole
from oomdp_lang.errors import OomdpError
from oomdp_lang.generalization.teachers import Source, task_beside
from oomdp_lang.native.kernel import Closure
from oomdp_lang.progress import Progress, show_progress
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.compiled import Fault, compiled_once, seed_sequence, seed_word
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.search.budget import Budget, clock
from oomdp_lang.search.halving import TreeSearch
from oomdp_lang.search.preparation import Preparation, Prepared
from oomdp_lang.search.sequences import Controls, Outlook, SequenceSearch
from oomdp_lang.search.simulation import Model
from oomdp_lang.search.tuning import tuned
from oomdp_lang.task_mapping.adapting import bound
from oomdp_lang.values.function_policy import FunctionPolicy
from oomdp_lang.values.policy import Policy, TaskPolicy
from oomdp_lang.values.rule_policy import RulePolicy

SECONDS, MOST_PREPARATION = 0.1, 20.0
_PREPARED_STEPS = 2000
"""By default it prepares for as long as so many decisions take."""
_MOST_LISTED = 5000


def planner(
    task: Task,
    sources: Sequence[Source | Policy] | Source | Policy | None = None,
    *,
    seconds: float | None = None,
    simulations: int | None = None,
    preparation: float | None = None,
    seed: int | None = 0,
    progress: Progress = show_progress,
) -> "Planner":
    """A policy that thinks at each step: for so many `seconds` (0.1 by default), or else for so many `simulations`.

    Sources guide it: policies, functions, or smaller tasks. Without any it makes a guide, in at most `preparation`
    seconds. With `simulations` a seed gives one result.
    """
    started, task = clock(), expect(task, Task, A_TASK)
    expect_function(progress, "progress")
    budget = _budget(seconds, simulations)
    usual = min(MOST_PREPARATION, _PREPARED_STEPS * budget.nominal_seconds)
    preparation = usual if preparation is None else _seconds(preparation, "preparation", 0)
    listed: Any = sources if isinstance(sources, list | tuple) else [] if sources is None else [sources]
    given = [_source(source, task) for source in listed]
    made = Planner(task, budget, seed_word(seed_sequence(seed)) % 2**62)
    made.prepare(given, preparation, started if budget.seconds else None, progress)
    return made


def _budget(seconds: float | None, simulations: int | None) -> Budget:
    if seconds is not None and simulations is not None:
        raise OomdpError("give a budget in `seconds` or in `simulations`, not in both")
    if simulations is None:
        return Budget(_seconds(SECONDS if seconds is None else seconds, "seconds", 1e-4), 0)
    return Budget(0.0, whole(simulations, "simulations", 1, limits.SIMULATIONS))


def _seconds(value: Any, name: str, least: float) -> float:
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float | np.integer | np.floating)
        or not least <= value <= limits.SECONDS
    ):
        raise OomdpError(f"`{name}` must be a number from {least:g} to {limits.SECONDS:,}, not {shown(value)}")
    return float(value)


def _source(source: Any, task: Task) -> Task | TaskPolicy:
    if isinstance(source, str):
        source = RulePolicy(source, task) if source in task.model.policy_names else task_beside(task, source)
    return source if isinstance(source, Task) else bound(source, task, 0)


class Planner(FunctionPolicy):
    """`oomdp.planner` makes one. Each thread that calls it has a search of its own."""

    kind = "planner"

    def __init__(self, task: Task, budget: Budget, seed: int) -> None:
        super().__init__(self, task)
        self.name, self.budget, self._first_seed = "plan", budget, seed
        self._prepared = Prepared(None, None, None)
        self._outlook = Outlook(1, None, None)
        self.horizon = task.horizon

    @compiled_once
    def _model(self) -> Model | Controls:
        return (Model if _lists_its_actions(self.task) else Controls)(self.task, self._first_seed)

    def prepare(
        self, sources: Sequence[Task | TaskPolicy], seconds: float, started: float | None, progress: Progress
    ) -> None:
        """Finds its guidance, and compiles all that a decision needs."""
        if isinstance(model := self._model, Model):
            self._prepared = Preparation(model, seconds, started, self._first_seed, progress).run(sources)
        else:
            self._outlook = tuned(model, sources, self.budget, seconds, self._first_seed, progress)
            self._prepared = Prepared(None, self._outlook.guide, None)
        if optimal := self._prepared.optimal:
            self.horizon, self.changes = optimal.horizon, optimal.changes
        else:
            self.changes = np.arange(1, 1 + min(self.task.horizon, limits.STATES))
            if not self.task.is_terminal(state := self.task.reset(self._first_seed)):
                self._decide(state, 1)

    def with_budget(self, *, seconds: float | None = None, simulations: int | None = None) -> "Planner":
        """A planner with the same guidance, and another budget for a step."""
        other = copy(self)
        other.budget, other.function, other._model = _budget(seconds, simulations), other, self._model
        return other

    @property
    def guidance(self) -> str:
        """In words, what it goes by."""
        optimal, guide, _ = self._prepared
        if optimal:
            return "the exact solution"
        if isinstance(guide, TaskPolicy):
            return "a generalized policy" if guide.kind == "generalized" else f"the policy `{guide.name}`"
        return (
            "networks that it trained" if guide else "none" if self._outlook.opening is None else "a plan for the start"
        )

    def _search(self) -> TreeSearch | SequenceSearch:
        if not hasattr(self._own, "search"):
            _, guide, advisor = self._prepared
            if isinstance(model := self._model, Model):
                self._own.search = TreeSearch(model, guide, advisor, self.budget)
            else:
                self._own.search = SequenceSearch(model, self._outlook, self.budget)
        return self._own.search

    def _decide(self, state: State, steps_left: int | None) -> tuple[Action, Callable[[], dict[Action, float]]]:
        """The values are named only on demand, since there can be thousands."""
        started, task, space = clock(), self.task, self.task.action_space
        if task.is_terminal(state):
            raise OomdpError(f"the state is terminal, so there is no action to take\n  {task.notes(state)[0]}")
        left = task.horizon if steps_left is None else whole(steps_left, "steps_left", 1)
        optimal = self._prepared.optimal
        if optimal and (values := optimal.q(state)):
            return optimal(state, 0, steps_left=steps_left), values.copy
        search, seed = self._search(), self._first_seed + zlib.crc32(state.words) * 2**20 + left % 2**20
        if isinstance(search, TreeSearch):
            number, by_number = search.decide(state.array.copy(), left, seed, started)
            action, named = space.at(number, state), lambda: {space.at(n, state): q for n, q in by_number.items()}
        else:
            action, value = search.decide(state, left, seed, started)
            named = ({action: value} if math.isfinite(value) else {}).copy
        if isinstance(guide := self._prepared.guidance, TaskPolicy):
            guide.raise_failure()
        return action, named

    def __call__(
        self, state: State, seed: int | np.random.Generator | None = None, *, steps_left: int | None = None
    ) -> Action:
        """The action to take. All of the horizon counts as left unless it is told."""
        self._own.latest = state, *self._decide(state, steps_left)
        return self._own.latest[1]

    def answer(self, state: State, steps_left: int) -> Action:
        """For kernels, to which 0 steps left stands for the whole horizon."""
        return self(state, steps_left=steps_left or None)

    def q_function(self, looks_nearby: bool = False) -> Closure:
        """That of the exact solution, if it has one."""
        return self._prepared.optimal.q_function() if self._prepared.optimal else super().q_function()

    def actor(self) -> Closure | None:
        """The exact solution needs none."""
        return None if self._prepared.optimal else super().actor()

    def q(self, state: State) -> dict[Action, float]:
        """The estimated value of each action that it tried: in its last decision, if that was in this state."""
        if self.task.is_terminal(state):
            return {}
        if getattr(self._own, "latest", (None,))[0] is not state:
            self(state)
        return self._own.latest[2]()

    def best_actions(self, state: State) -> list[Action]:
        """The one that it takes."""
        return [] if self.task.is_terminal(state) else [self(state)]

    def for_task(self, task: Task) -> TaskPolicy:
        """It has prepared for its own task alone."""
        if task != self.task:
            raise OomdpError(f"this planner is for `{self.task.label}`; `planner(task)` makes one for `{task.label}`")
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_model"}

    def __repr__(self) -> str:
        return f"Planner({self.task}, {self.budget} a step, guided by {self.guidance})"


def _lists_its_actions(task: Task) -> bool:
    """Whether tree search can go by the numbers of the actions."""
    model, state = task.model, task.reset(0)
    if model.has_plain_actions:
        return True
    if not all(action.is_finite for action in model.actions) or task.is_terminal(state):
        return False
    records = np.empty((min(_MOST_LISTED, limits.LISTED_WORDS // model.record_words), model.record_words), np.int64)
    try:
        count = task.action_search.run("list_actions", state.words, len(records), records, list)
    except Fault:
        return False
    # Numbers by state leave room for several times the legal actions that random walks meet.
    return count <= len(records) and not (task.action_space.goes_by_state and task.action_count > 4 * _MOST_LISTED)
