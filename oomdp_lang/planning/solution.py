"""Solves a task exactly, and evaluates any policy exactly. Each figure is certified, or else refused."""

from collections.abc import Callable
from functools import cached_property
from numbers import Real
from typing import TypeVar

import numpy as np

from oomdp_lang import limits
from oomdp_lang.arguments import expect_function, shown
from oomdp_lang.errors import OomdpError, counted
from oomdp_lang.native import abi
from oomdp_lang.planning.figures import Figure, Start, unit_of
from oomdp_lang.planning.finite_horizon import FiniteHorizon, Stages
from oomdp_lang.planning.following import stages_of
from oomdp_lang.planning.gain import EndlessReward
from oomdp_lang.planning.graph import Progress, StateGraph, TooManyStates, checked_horizon, explore
from oomdp_lang.planning.infinite_horizon import InfiniteHorizon
from oomdp_lang.planning.precise import TooMuchWork
from oomdp_lang.planning.tabulation import scheduled_values, table_values
from oomdp_lang.progress import show_progress
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.compiled import Fault
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.diagnostics import Diagnostic, LocatedError
from oomdp_lang.values.policy import Experience, GreedyPolicy, Policy, TaskPolicy, Values


class NoFiniteValue(LocatedError):
    """At discount 1, the total reward has no bound or never settles."""


class NotCertified(LocatedError):
    """A figure could not be bounded to a millionth of its size."""


class Evaluation:
    """The exact worth of a policy. Each figure is within a millionth of its size, or raises an error."""

    def __init__(
        self, graph: StateGraph, stages: Stages, horizon: int | None, discount: float, progress: Progress
    ) -> None:
        self.graph, self.horizon, self.discount = graph, horizon, discount
        self.note: str | None = None
        """Why the file's horizon counts although none was asked for, if it does."""
        self._stages, self._progress = stages, progress
        starts = np.flatnonzero(graph.start)
        self._start = Start(starts, graph.start[starts], graph.start_rounding)
        mdp = stages.mdp_at(horizon or 1)
        self._result = self._unlimited() if horizon is None else self._limited(horizon)
        is_known = (graph.status != abi.RUNNING) | (~mdp.is_terminal() & (graph.reach >= (horizon or 0)))
        self.V = np.where(is_known, self._result.values, np.nan)
        """By the graph's number of the state. It is NaN where the policy or the search did not go far enough."""
        self._unit = unit_of(mdp)
        self._raw = self._start.figure(self._result.values, self._result.errors)
        self.value = self._certified("the value", self._raw, self._unit).value
        """The expected discounted return from the start."""

    @property
    def states(self) -> int:
        """How many the search found, up to renaming."""
        return len(self.graph)

    @property
    def counts(self) -> str:
        """Which steps the figures count, in words."""
        return f"the first {counted(self.horizon, 'step')}" if self.horizon else "whole episodes, without a horizon"

    @cached_property
    def error_bound(self) -> float:
        """How far the value may be from the true one, and a solution's from that of its policy."""
        error = self._start.figure(self._result.values, self._result.policy_errors).error
        return error + (abs(self._raw.value) if self.value == 0 else 0.0)

    @property
    def goal_chance(self) -> float:
        """The chance that an episode reaches the goal."""
        return min(1.0, self._certified("the goal chance", self._result.goal_chance).value)

    @property
    def goal_chance_bound(self) -> float:
        """How far the goal chance may be from the true one."""
        return self._certified("the goal chance", self._result.goal_chance).error

    @property
    def expected_steps(self) -> float:
        """The mean length of an episode; infinite if it may never end."""
        return self._certified("the expected steps", self._result.expected_steps).value

    @property
    def expected_steps_bound(self) -> float:
        """How far the expected steps may be from the true ones."""
        return self._certified("the expected steps", self._result.expected_steps).error

    def value_of(self, state: State) -> float:
        """The expected discounted return from a state, with all of any horizon left."""
        row, notes = self.graph.number(state), self.graph.task.notes(state)
        if np.isnan(self.V[row]):
            reason = (
                f"the search stopped {counted(self.graph.horizon, 'step')} from the start; pass `explore(task)`"
                if self.graph.horizon and self.graph.reach[row] < (self.horizon or 0)
                else "the policy never comes here from the start"
            )
            raise OomdpError(f"this state has no value, because {reason}\n  {notes[0]}")
        figure = Figure(float(self.V[row]), float(self._result.errors[row]))
        return self._certified("its value", figure, self._unit).value

    def _unlimited(self) -> InfiniteHorizon:
        graph = self.graph
        try:
            return InfiniteHorizon(
                self._stages.mdp_at(1), self.discount, graph.status == abi.GOAL, self._start, self._progress
            )
        except EndlessReward as endless:
            cycle = "earn without bound"
            if not endless.gains:
                cycle = "collect rewards that cancel out, so their total never settles"
            raise _no_finite_value(graph, endless.state, f"a policy can go round for ever and {cycle}") from None
        except TooMuchWork:
            message = "telling whether a policy can earn without bound passes the limit on work"
            raise NotCertified([Diagnostic(graph.task.model.origin, message, (_ADVICE,))]) from None

    def _limited(self, horizon: int) -> FiniteHorizon:
        graph, at_goal = self.graph, self.graph.status == abi.GOAL
        return FiniteHorizon(self._stages, self.discount, horizon, graph.reach, at_goal, self._start, self._progress)

    def _certified(self, name: str, figure: Figure, unit: float = 0.0) -> Figure:
        if certified := figure.certified(unit):
            return certified
        notes: tuple[str, ...] = (_ADVICE,)
        if np.isinf(figure.value):
            reason = "it is too large for a double"
        elif figure.error < np.inf:
            reason = f"it is {figure.value:.6g} ± {figure.error:.1e}"
            notes = ("large rewards may cancel, and leave little but the rounding of their probabilities",)
        else:
            reason = "the task mixes too slowly for doubles, and more digits pass the limit on work"
        message = f"{name} cannot be certified to a millionth: {reason}"
        raise NotCertified([Diagnostic(self.graph.task.model.origin, message, notes)])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.graph.task}, {self.states:,} states, value {self.value:.10g})"


_ADVICE = "a lower discount, a horizon or a smaller task can help"


class Solution(Evaluation):
    """The optimal values, and a policy that earns them. The goal chance and the steps are that policy's."""

    @cached_property
    def policy(self) -> GreedyPolicy:
        """Of the best policies, one with the best chance of the goal. With a horizon it goes by the steps left."""
        result = self._result
        if isinstance(result, FiniteHorizon):
            return self._policy(scheduled_values(self.graph, result.decision, result.switches, self.horizon or 0))
        return self._policy(table_values(self.graph, result.decision))

    @cached_property
    def Q(self) -> np.ndarray:
        """By the graph's number of the state and by ground action; minus infinity where that is not legal."""
        if 8 * self.states * self.graph.task.action_count > limits.TABLE_BYTES:
            raise OomdpError("a table of all states by all ground actions would pass the limit on a table's memory")
        if not self.graph.horizon:
            return self.policy.values.q_rows(slice(None))
        q = np.full((self.states, self.graph.task.action_count), np.nan)
        q[~self.graph.frontier] = self.policy.values.q_rows(slice(None))
        return np.where(np.isnan(self.V)[:, None], np.nan, q)

    def q(self, state: State) -> dict[Action, float]:
        """The optimal value of each legal action."""
        self.value_of(state)
        return self.policy.q(state)

    def policy_at(self, steps_left: int) -> GreedyPolicy:
        """The best policy for a step after which at most `steps_left - 1` more follow."""
        _check_horizon(checked_horizon(steps_left), self.graph)
        return self._policy(table_values(self.graph, self._limited(steps_left).decision))

    def _policy(self, values: Values) -> GreedyPolicy:
        task = self.graph.task
        return GreedyPolicy(
            task, values, Experience(float(np.fmin(abs(self._result.expected_steps.value), task.horizon)))
        )


def _no_finite_value(graph: StateGraph, row: int, reason: str) -> NoFiniteValue:
    task = graph.task
    setting = task.model.settings.get("discount")
    message = f"at discount 1 there is no finite value: {reason}. Use a discount below 1, or a horizon"
    span = setting.span if setting else task.model.origin
    return NoFiniteValue([Diagnostic(span, message, tuple(task.notes(graph.state(row))))])


def solve(
    task: Task | StateGraph,
    horizon: int | None = None,
    *,
    discount: float | None = None,
    max_states: int = limits.STATES,
    progress: Progress = show_progress,
) -> Solution:
    """The optimal values and policy: over whole episodes, or over at most so many steps.

    Where whole episodes have no value but the file sets a `horizon`, it solves for that.
    """

    def solved(graph: StateGraph, horizon: int | None, discount: float) -> Solution:
        solution = Solution(graph, Stages([1], lambda _: graph.mdp), horizon, discount, progress)
        if solution.value == -np.inf:
            row = int(np.argmax((graph.start > 0) & np.isinf(solution.V)))
            raise _no_finite_value(
                graph, row, "from this start, every policy may go on for ever and lose without bound"
            )
        return solution

    return _within_horizon(solved, task, horizon, discount, max_states, progress)


def evaluate(
    policy: Policy,
    task: Task | StateGraph,
    horizon: int | None = None,
    *,
    discount: float | None = None,
    max_states: int = limits.STATES,
    progress: Progress = show_progress,
) -> Evaluation:
    """The exact worth of a policy for this task, or of a function."""
    if horizon is None and isinstance(policy, TaskPolicy):
        horizon = policy.horizon
    own = task.task if isinstance(task, StateGraph) else task
    if isinstance(policy, TaskPolicy) and policy.task == own and (finer := policy.for_exact_work()) is not policy:
        result = evaluate(finer, finer.task, horizon, discount=discount, max_states=max_states, progress=progress)
        result.note = "; ".join(filter(None, [result.note, "the states tell apart the objects that the policy names"]))
        return result

    def scored(graph: StateGraph, horizon: int | None, discount: float) -> Evaluation:
        return Evaluation(graph, stages_of(policy, graph, horizon), horizon, discount, progress)

    return _within_horizon(scored, task, horizon, discount, max_states, progress)


_Result = TypeVar("_Result", bound=Evaluation)


def _within_horizon(
    work_out: Callable[[StateGraph, int | None, float], _Result],
    task: Task | StateGraph,
    horizon: int | None,
    discount: float | None,
    max_states: int,
    progress: Progress,
) -> _Result:
    """Works on the graph for the horizon that was asked for, and failing whole episodes, for the file's."""
    if discount is not None and (
        isinstance(discount, bool) or not isinstance(discount, Real) or not 0 <= discount <= 1
    ):
        raise OomdpError(f"a discount is a number from 0 to 1, not {shown(discount)}")
    expect_function(progress, "progress")
    graph = task if isinstance(task, StateGraph) else None
    own = task.task if isinstance(task, StateGraph) else task

    def attempt(horizon: int | None) -> _Result:
        nonlocal graph
        if graph is None:
            graph = explore(own, max_states, horizon=horizon, progress=progress)
        _check_horizon(horizon, graph)
        return work_out(graph, horizon, own.discount if discount is None else float(discount))

    try:
        return attempt(horizon)
    except (NoFiniteValue, Fault, TooManyStates) as error:
        if horizon is not None or "horizon" not in own.model.settings:
            raise
        reason = error.diagnostics[0].message.partition(". Use")[0].partition("; narrow")[0]
    result = attempt(own.horizon)
    result.note = f"the file's horizon counts, because without it: {reason}"
    return result


def _check_horizon(horizon: int | None, graph: StateGraph) -> None:
    if horizon is not None:
        checked_horizon(horizon)
    if graph.horizon and (horizon is None or horizon > graph.horizon):
        raise OomdpError(f"the search stopped {counted(graph.horizon, 'step')} from the start, so no more can count")
