"""Solves a task exactly, and evaluates any policy exactly. Each figure is certified, or else refused."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from oomdp_lang import limits
from oomdp_lang.arguments import expect_function
from oomdp_lang.errors import OomdpError, counted
from oomdp_lang.model.objectives import DISCOUNTING
from oomdp_lang.native import abi
from oomdp_lang.planning.figures import Figure, Start, unit_of
from oomdp_lang.planning.finite_horizon import FiniteHorizon, Stages
from oomdp_lang.planning.following import stages_of
from oomdp_lang.planning.graph import StateGraph, TooManyStates, checked_horizon, explore
from oomdp_lang.planning.objectives import Criterion, criterion_of, horizon_of, over_whole_episodes, within_horizon
from oomdp_lang.planning.precise import TooMuchWork
from oomdp_lang.planning.tabulation import scheduled_values, table_values
from oomdp_lang.progress import Progress, show_progress
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.compiled import Fault
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import AT_THE_START, Task
from oomdp_lang.syntax.diagnostics import Diagnostic, LocatedError
from oomdp_lang.values.policy import Experience, GreedyPolicy, Policy, TaskPolicy, Values

if TYPE_CHECKING:
    from oomdp_lang.planning.infinite_horizon import InfiniteHorizon


class NoFiniteValue(LocatedError):
    """At discount 1, the total reward has no bound or never settles."""


class NotCertified(LocatedError):
    """A figure could not be bounded to a millionth of its size."""


class Evaluation:
    """The exact worth of a policy. Each figure is within a millionth of its size, or raises an error."""

    _UNSURE = "the policy may miss the goal, so its cost is not finite"

    def __init__(self, graph: StateGraph, stages: Stages, criterion: Criterion, progress: Progress) -> None:
        self.graph, (self.objective, self.horizon, self.discount) = graph, criterion
        horizon = self.horizon
        self.note: str | None = None
        """Why the file's horizon counts although none was asked for, or why there is no finite value."""
        self._stages, self._progress = stages, progress
        starts = np.flatnonzero(graph.start)
        self._start = Start(starts, graph.start[starts], graph.start_rounding)
        mdp = stages.mdp_at(horizon or 1)
        self._result = self._unlimited() if horizon is None else self._limited(horizon)
        if horizon and self.objective == "goal_chance":
            self._result.values += graph.status == abi.GOAL  # No step pays for a goal that holds already.
        is_covered = ~mdp.is_terminal() & (graph.reach >= horizon if horizon else True)
        self._is_known = (graph.status != abi.RUNNING) | is_covered
        self._unit = 0.0 if self.objective == "goal_chance" else unit_of(mdp)
        self._raw = self._start.figure(self._result.values, self._result.errors)
        self.value = self._certified("the value", self._raw, self._unit).value
        """From the start, under the objective: by default the expected discounted return."""
        if self.objective == "goal_chance":
            self.value = min(1.0, self.value)
        if self.objective == "goal_cost" and self.value == -np.inf:
            self.note = self._UNSURE

    @property
    def states(self) -> int:
        """How many the search found, up to renaming."""
        return len(self.graph)

    @property
    def counts(self) -> str:
        """Which steps the figures count, in words."""
        if self.horizon:
            return f"the first {counted(self.horizon, 'step')}"
        return "the long run, a step" if self.objective == "average" else "whole episodes, without a horizon"

    @cached_property
    def V(self) -> np.ndarray:
        """The values, by the graph's number of the state. NaN where the policy or the search did not go far enough."""
        return np.where(self._is_known, self._result.values, np.nan)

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

    @property
    def bias(self) -> float:
        """Under `average`: what the policy earns from the start in all, beyond the value for each step."""
        return self._certified("the bias", self._start.figure(*self._biases), self._unit).value

    @property
    def bias_bound(self) -> float:
        """How far the bias may be from the true one."""
        return self._certified("the bias", self._start.figure(*self._biases), self._unit).error

    def bias_of(self, state: State) -> float:
        """The bias from a state."""
        row = self._row_with_value(state)
        return self._certified("its bias", Figure(*(float(part[row]) for part in self._biases)), self._unit).value

    def value_of(self, state: State) -> float:
        """The value from a state, with all of any horizon left."""
        row = self._row_with_value(state)
        figure = Figure(float(self.V[row]), float(self._result.errors[row]))
        return self._certified("its value", figure, self._unit).value

    @property
    def _biases(self) -> tuple[np.ndarray, np.ndarray]:
        from oomdp_lang.planning.average import Average

        if not isinstance(self._result, Average):
            raise OomdpError("there is a bias only under `objective average`, and without a horizon")
        return self._result.bias

    def _row_with_value(self, state: State) -> int:
        row, notes = self.graph.number(state), self.graph.task.notes(state)
        if np.isnan(self.V[row]):
            reason = (
                f"the search stopped {counted(self.graph.horizon, 'step')} from the start; pass `explore(task)`"
                if self.graph.horizon and self.graph.reach[row] < (self.horizon or 0)
                else "the policy never comes here from the start"
            )
            raise OomdpError(f"this state has no value, because {reason}\n  {notes[0]}")
        return row

    def _unlimited(self) -> "InfiniteHorizon":
        from oomdp_lang.planning.gain import EndlessReward

        graph = self.graph
        try:
            mdp, at_goal = self._stages.mdp_at(1), graph.status == abi.GOAL
            return over_whole_episodes(self.objective, mdp, self.discount, at_goal, self._start, self._progress)
        except EndlessReward as endless:
            cycle = "earn without bound"
            if not endless.gains:
                cycle = "collect rewards that cancel out, so their total never settles"
            length = "as long as it likes" if self.objective == "goal_cost" else "for ever"
            reason = f"a policy can go round {length} and {cycle}"
            raise _no_finite_value(graph, self.objective, endless.state, reason) from None
        except TooMuchWork:
            message = "telling whether a policy can earn without bound passes the limit on work"
            raise NotCertified([Diagnostic(graph.task.model.origin, message, (_ADVICE,))]) from None

    def _limited(self, horizon: int) -> FiniteHorizon:
        graph, at_goal = self.graph, self.graph.status == abi.GOAL
        stages = within_horizon(self.objective, self._stages, horizon, at_goal)
        return FiniteHorizon(stages, self.discount, horizon, graph.reach, at_goal, self._start, self._progress)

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

    _UNSURE = "no policy surely reaches the goal; this one has the best chance of it"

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
            q = self.policy.values.q_rows(slice(None))
            return np.where(np.isfinite(self.V)[:, None], q, -np.inf) if self.objective == "goal_cost" else q
        q = np.full((self.states, self.graph.task.action_count), np.nan)
        q[~self.graph.frontier] = self.policy.values.q_rows(slice(None))
        return np.where(np.isnan(self.V)[:, None], np.nan, q)

    def q(self, state: State) -> dict[Action, float]:
        """The optimal value of each legal action. Under `average` it is relative, as a bias is."""
        is_lost = self.value_of(state) == -np.inf
        return dict.fromkeys(self.policy.q(state), -np.inf) if is_lost else self.policy.q(state)

    def policy_at(self, steps_left: int) -> GreedyPolicy:
        """The best policy for a step after which at most `steps_left - 1` more follow."""
        criterion_of(self.graph.task, checked_horizon(steps_left), None, self.objective)
        _check_horizon(steps_left, self.graph)
        return self._policy(table_values(self.graph, self._limited(steps_left).decision))

    def _policy(self, values: Values) -> GreedyPolicy:
        task = self.graph.task
        return GreedyPolicy(
            task, values, Experience(float(np.fmin(abs(self._result.expected_steps.value), task.horizon)))
        )


def _no_finite_value(graph: StateGraph, objective: str, row: int, reason: str) -> NoFiniteValue:
    task = graph.task
    setting = task.model.settings.get("objective" if objective == "goal_cost" else "discount")
    message = (
        f"at discount 1 there is no finite value: {reason}. Use a discount below 1, a horizon, or `objective average`"
    )
    if objective == "goal_cost":
        message = f"under `goal_cost` there is no finite value: {reason} before it reaches the goal"
    span = setting.span if setting else task.model.origin
    return NoFiniteValue([Diagnostic(span, message, tuple(task.notes(graph.state(row))))])


def solve(
    task: Task | StateGraph,
    horizon: int | None = None,
    *,
    discount: float | None = None,
    objective: str | None = None,
    max_states: int = limits.STATES,
    progress: Progress = show_progress,
) -> Solution:
    """The optimal values and policy under the task's objective: over whole episodes, or over at most so many steps.

    Where whole episodes have no discounted total but the file sets a `horizon`, it solves for that.
    """

    def solved(graph: StateGraph, criterion: Criterion) -> Solution:
        mdp = graph.factored if criterion.horizon and criterion.objective in DISCOUNTING else graph.mdp
        solution = Solution(graph, Stages([1], lambda _: mdp), criterion, progress)
        if solution.value == -np.inf and criterion.objective != "goal_cost":
            row = int(np.argmax((graph.start > 0) & np.isinf(solution.V)))
            raise _no_finite_value(
                graph,
                criterion.objective,
                row,
                "from this start, every policy may go on for ever and lose without bound",
            )
        return solution

    own = task.task if isinstance(task, StateGraph) else task
    return _worked_out(solved, task, criterion_of(own, horizon, discount, objective), max_states, progress)


def evaluate(
    policy: Policy,
    task: Task | StateGraph,
    horizon: int | None = None,
    *,
    discount: float | None = None,
    objective: str | None = None,
    max_states: int = limits.STATES,
    progress: Progress = show_progress,
) -> Evaluation:
    """The exact worth of a policy for this task, or of a function."""
    own = task.task if isinstance(task, StateGraph) else task
    horizon = horizon_of(policy, own) if horizon is None else horizon
    if isinstance(policy, TaskPolicy) and policy.task == own and (finer := policy.for_exact_work()) is not policy:
        result = evaluate(
            finer, finer.task, horizon, discount=discount, objective=objective, max_states=max_states, progress=progress
        )
        result.note = "; ".join(filter(None, [result.note, "the states tell apart the objects that the policy names"]))
        return result

    def scored(graph: StateGraph, criterion: Criterion) -> Evaluation:
        return Evaluation(graph, stages_of(policy, graph, criterion.horizon), criterion, progress)

    return _worked_out(scored, task, criterion_of(own, horizon, discount, objective), max_states, progress)


_Result = TypeVar("_Result", bound=Evaluation)


def _worked_out(
    work_out: Callable[[StateGraph, Criterion], _Result],
    task: Task | StateGraph,
    criterion: Criterion,
    max_states: int,
    progress: Progress,
) -> _Result:
    """Works on the graph for the horizon that was asked for, and failing whole episodes, for the file's."""
    expect_function(progress, "progress")
    graph = task if isinstance(task, StateGraph) else None
    own = task.task if isinstance(task, StateGraph) else task

    def attempt(horizon: int | None) -> _Result:
        nonlocal graph
        if graph is None:
            graph = explore(own, max_states, horizon=horizon, progress=progress)
        _check_horizon(horizon, graph)
        return work_out(graph, criterion._replace(horizon=horizon))

    try:
        return attempt(criterion.horizon)
    except (NoFiniteValue, Fault, TooManyStates) as error:
        if criterion.horizon or criterion.objective != "discounted" or "horizon" not in own.model.settings:
            raise
        if AT_THE_START in error.diagnostics[0].notes:
            raise
        reason = error.diagnostics[0].message.partition(". Use")[0].partition("; narrow")[0]
    result = attempt(own.horizon)
    result.note = f"the file's horizon counts, because without it: {reason}"
    return result


def _check_horizon(horizon: int | None, graph: StateGraph) -> None:
    if graph.horizon and (horizon is None or horizon > graph.horizon):
        raise OomdpError(f"the search stopped {counted(graph.horizon, 'step')} from the start, so no more can count")
