"""Solves a task exactly, and evaluates any policy exactly."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from oomdp_lang import limits
from oomdp_lang.errors import OomdpError
from oomdp_lang.native import abi
from oomdp_lang.planning.following import chain_of
from oomdp_lang.planning.graph import Progress, StateGraph, explore
from oomdp_lang.planning.iteration import TOLERANCE, choice_values, greedy
from oomdp_lang.planning.matrix import NO_CHOICE, Matrix
from oomdp_lang.planning.optimum import EndlessReward, Optimum, optimise
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.diagnostics import Diagnostic, LocatedError
from oomdp_lang.values.policy import Experience, Policy
from oomdp_lang.values.table_values import TableValues

_ROUNDING = 4 * np.finfo(np.float64).eps


class NoFiniteValue(LocatedError):
    pass


class Evaluation:
    """The exact worth of the best policy in a matrix. A policy's own matrix has one choice a state."""

    def __init__(
        self, graph: StateGraph, matrix: Matrix, horizon: int | None, discount: float, progress: Progress
    ) -> None:
        self.graph, self.horizon, self.discount = graph, horizon, discount
        self._matrix, self._progress = matrix, progress
        self._optimum = self._unlimited() if horizon is None else self._limited(horizon)
        self.V = self._optimum.values
        """By the graph's number of the state."""
        self.value = self._from_start(self.V)
        """The expected discounted return from the start."""
        self.error_bound = self._optimum.error

    @property
    def states(self) -> int:
        return len(self.graph)

    @cached_property
    def goal_chance(self) -> float:
        """The chance that an episode reaches the goal."""
        at_goal = self.graph.status == abi.GOAL
        if self.horizon is not None:
            return self._from_start(self._along_the_way(at_goal.astype(np.float64), 0.0))
        if not at_goal.any() or (at_goal == self._matrix.is_terminal()).all() and self.expected_steps < np.inf:
            return float(at_goal.any())
        chain = self._chain._replace(rewards=np.zeros(len(self._chain.rewards)))
        arrivals = chain._replace(rewards=choice_values(chain, at_goal.astype(np.float64), 1.0))
        return min(1.0, self._from_start(optimise(arrivals, 1.0, self._progress, False).values + at_goal))

    @cached_property
    def expected_steps(self) -> float:
        """The mean length of an episode; infinite if it may never end."""
        if self.horizon is not None:
            return self._from_start(self._along_the_way(np.zeros(self.states), 1.0))
        if self._optimum.steps is not None:
            return self._from_start(self._optimum.steps)
        costs = self._chain._replace(rewards=np.full(len(self._chain.rewards), -1.0))
        return 0.0 - self._from_start(optimise(costs, 1.0, self._progress, False).values)

    def value_of(self, state: State) -> float:
        return float(self.V[self.graph.number(state)])

    @cached_property
    def _chain(self) -> Matrix:
        return self._matrix.chain(self._optimum.policy)

    def _from_start(self, values: np.ndarray) -> float:
        starts = np.flatnonzero(self.graph.start)
        return float(self.graph.start[starts] @ values[starts]) + 0.0

    def _unlimited(self) -> Optimum:
        try:
            return optimise(self._matrix, self.discount, self._progress)
        except EndlessReward as endless:
            cycle = (
                "earn without bound"
                if endless.gains
                else "collect rewards that cancel out, so their total never settles"
            )
            raise no_finite_value(self.graph, endless.state, f"a policy can go round for ever and {cycle}") from None

    def _backups(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The values and policy with 1, 2, 3, … steps left."""
        values = np.zeros(self.states)
        while True:
            values, policy = greedy(self._matrix, values, self.discount)
            yield values, policy

    def _limited(self, horizon: int) -> Optimum:
        previous = np.zeros(self.states)
        for left, (values, policy) in enumerate(self._backups(), 1):
            self._progress(f"{self.states:,} states, step {left:,} of {horizon:,}")
            change, scale = np.abs(values - previous).max(), np.abs(values).max()
            # A backup changes no value by more than the last one did.
            to_come = change * min(horizon - left, self.discount / (1 - self.discount) if self.discount < 1 else np.inf)
            if to_come <= TOLERANCE * scale:
                return Optimum(values, policy, float(to_come + _ROUNDING * scale * left))
            previous = values
        raise AssertionError

    def _along_the_way(self, totals: np.ndarray, per_step: float) -> np.ndarray:
        """The undiscounted mean, under the policies of the horizon, of a sum a step and a total at the end."""
        is_terminal, earlier = self._matrix.is_terminal(), np.zeros(self.states)
        for values, policy in islice(self._backups(), self.horizon):
            chain = self._matrix.chain(policy)
            following = greedy(chain._replace(rewards=np.full(len(chain.rewards), per_step)), totals, 1.0)[0]
            following = np.where(is_terminal, totals, following)
            if np.array_equal(following, totals) and np.array_equal(values, earlier):
                break
            totals, earlier = following, values
        return totals

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.graph.task}, {self.states:,} states, value {self.value:.10g})"


class Solution(Evaluation):
    @cached_property
    def policy(self) -> Policy:
        """With a horizon, this is the policy of the first step."""
        if self.horizon is not None:
            return self.policy_at(self.horizon)
        return self._policy(self.V, self._optimum.policy)

    @property
    def Q(self) -> np.ndarray:
        """By the graph's number of the state and by ground action; minus infinity where that is not legal."""
        assert isinstance(self.policy.values, TableValues)
        return self.policy.values.q

    def q(self, state: State) -> dict[Action, float]:
        self.graph.number(state)
        return self.policy.q(state)

    def policy_at(self, steps_left: int) -> Policy:
        """The best policy for a step after which at most `steps_left - 1` more follow."""
        _check_horizon(steps_left)
        values = next(islice(self._backups(), steps_left - 2, None))[0] if steps_left > 1 else np.zeros(self.states)
        return self._policy(values, greedy(self._matrix, values, self.discount)[1])

    def _policy(self, values: np.ndarray, choices: np.ndarray) -> Policy:
        graph, owners = self.graph, self._matrix.owners()
        if 8 * self.states * graph.task.action_count > limits.TABLE_BYTES:
            raise OomdpError("a table of all states by all ground actions would pass the limit on a table's memory")
        worth, chosen = choice_values(self._matrix, values, self.discount), choices[choices != NO_CHOICE]
        # An action that ties with the chosen one may circle for ever, so the chosen one alone must be the best.
        capped = np.minimum(worth, np.nextafter(worth[choices[owners]], -np.inf))
        capped[chosen] = worth[chosen]
        q = np.full((self.states, graph.task.action_count), -np.inf)
        q[owners, graph.actions] = capped
        table = TableValues(graph.keys.copy(), q, np.full(self.states, np.inf), shares_twins=False)
        return Policy(graph.task, table, Experience(min(self.expected_steps, graph.task.horizon)))


def no_finite_value(graph: StateGraph, row: int, reason: str) -> NoFiniteValue:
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
    progress: Progress = lambda _: None,
) -> Solution:
    """The optimal values and policy: over whole episodes, or over at most so many steps."""
    graph, discount = _prepared(task, horizon, discount, max_states, progress)
    solution = Solution(graph, graph.matrix, horizon, discount, progress)
    if solution.value == -np.inf:
        row = int(np.argmax((graph.start > 0) & np.isinf(solution.V)))
        raise no_finite_value(graph, row, "from this start, every policy may go on for ever and lose without bound")
    return solution


def evaluate(
    policy: Policy | Callable[[State], Action | str | Mapping[Any, float]],
    task: Task | StateGraph | None = None,
    horizon: int | None = None,
    *,
    discount: float | None = None,
    max_states: int = limits.STATES,
    progress: Progress = lambda _: None,
) -> Evaluation:
    """The exact worth of a policy, or of a function from a state to an action or to the probabilities of actions."""
    if task is None and not isinstance(policy, Policy):
        raise OomdpError("to evaluate a function, give its task too")
    task = policy.task if task is None and isinstance(policy, Policy) else task
    graph, discount = _prepared(task, horizon, discount, max_states, progress)
    return Evaluation(graph, chain_of(policy, graph), horizon, discount, progress)


def _prepared(
    task: Any, horizon: int | None, discount: Any, max_states: int, progress: Progress
) -> tuple[StateGraph, float]:
    if horizon is not None:
        _check_horizon(horizon)
    if discount is not None and not (isinstance(discount, int | float) and 0 <= discount <= 1):
        raise OomdpError(f"a discount is a number from 0 to 1, not {discount!r}")
    graph = task if isinstance(task, StateGraph) else explore(task, max_states, progress=progress)
    return graph, graph.task.discount if discount is None else float(discount)


def _check_horizon(horizon: Any) -> None:
    if isinstance(horizon, bool) or not isinstance(horizon, int | np.integer) or horizon < 1:
        raise OomdpError(f"a horizon is a whole number from 1 up, not {horizon!r}")
