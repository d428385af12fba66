"""Backward induction, with a running bound on its error (Puterman, 4.5; Higham, 3.3).

    V_k(s) = max over a of r + γ Σ p V_(k−1)(s'),  V_0 = 0

Among tied choices it takes the best chance of the goal, and then the fewest steps.
"""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang import limits
from oomdp_lang.errors import OomdpError
from oomdp_lang.native.kernel import helper, scalar_kernel
from oomdp_lang.planning.bellman import UNDERFLOW
from oomdp_lang.planning.figures import Decision, Figure, Start
from oomdp_lang.planning.precise import DIGITS, TooMuchWork, Work, as_decimals, precision
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, ROUNDOFF, SparseMdp, entries_of, target_of
from oomdp_lang.progress import Progress

_VALUE, _GOAL, _STEPS, _COLUMNS = 0, 2, 4, 6
"""Each figure's column in a table by state. Its error follows it."""
_TIE = 256
"""In roundoffs of the terms."""
_COST_OF_A_STEP = 5_000
"""What a step costs in Python, in entries."""


class Stages(NamedTuple):
    """The MDP for each number of steps left. It changes only at some of them, and the first is 1."""

    changes: Sequence[int]
    mdp_at: Callable[[int], SparseMdp]


class _Arithmetic(NamedTuple):
    discount: Any
    roundoff: Any
    underflow: Any


class _Choices(NamedTuple):
    values: np.ndarray
    errors: np.ndarray
    is_tied: np.ndarray
    policy: np.ndarray


class _Induction(NamedTuple):
    table: np.ndarray
    choices: _Choices
    switches: np.ndarray
    """Rows of a state, a number of steps left, and the choice that it takes from so many on."""


class FiniteHorizon:
    """The best policy over so many steps. A state's figures are for no more steps than its reach."""

    def __init__(
        self,
        stages: Stages,
        discount: float,
        horizon: int,
        reach: np.ndarray,
        at_goal: np.ndarray,
        start: Start,
        progress: Progress,
    ) -> None:
        self._stages, self._discount, self._horizon, self._reach = stages, discount, horizon, reach
        self._at_goal, self._start, self._progress, self._digits = at_goal, start, progress, 0
        table = self._induce(_GOAL).table
        if not start.figure(*table.T).is_tight:
            self._digits = DIGITS[0]
            try:
                table = self._induce(_GOAL).table
            except TooMuchWork:
                self._digits = 0
        self.values, self.errors = table[:, _VALUE].copy(), table[:, _VALUE + 1].copy()

    @cached_property
    def _whole(self) -> _Induction:
        return self._induce(_COLUMNS)

    @property
    def policy_errors(self) -> np.ndarray:
        return self.errors

    @property
    def decision(self) -> Decision:
        """That of the first step."""
        choices = self._whole.choices
        return Decision(choices.policy, choices.is_tied, choices.values.astype(np.float64))

    @property
    def switches(self) -> np.ndarray:
        return self._whole.switches

    @property
    def goal_chance(self) -> Figure:
        if self._never_ends:
            return Figure(0.0, 0.0)
        return self._start.figure(*self._whole.table.T[_GOAL:_STEPS])

    @property
    def expected_steps(self) -> Figure:
        if self._never_ends:
            return Figure(float(self._horizon), ROUNDOFF * self._horizon)
        return self._start.figure(*self._whole.table.T[_STEPS:])

    @cached_property
    def _never_ends(self) -> bool:
        """Whether only the search's frontier has no choices, which spares the figures an induction of their own."""
        return len(self._stages.changes) == 1 and not (self._stages.mdp_at(1).is_terminal() & (self._reach > 0)).any()

    def _induce(self, columns: int) -> _Induction:
        """The table has a row for each state, and while it is worked on for each chance node too."""
        table = np.zeros((len(self._reach) + self._stages.mdp_at(1).node_count, columns), np.int8)
        table[: len(self._reach), _GOAL : _GOAL + 1] = self._at_goal[:, None]
        if not self._digits:
            return self._steps(table.astype(np.float64), _Arithmetic(self._discount, ROUNDOFF, UNDERFLOW), None)
        with precision(self._digits) as roundoff:
            arithmetic = _Arithmetic(Decimal(self._discount), roundoff, 0)
            found = self._steps(table.astype(object), arithmetic, Work(limits.DECIMAL_OPERATIONS // 10, self._progress))
        table = found.table.astype(np.float64)
        table[:, 1::2] += ROUNDOFF * (np.abs(table[:, ::2]) + table[:, 1::2]) + UNDERFLOW * (found.table[:, 1::2] != 0)
        return found._replace(table=table)

    def _steps(self, table: np.ndarray, arithmetic: _Arithmetic, work: Work | None) -> _Induction:
        following, policy = table.copy(), np.full(len(self._reach), NO_CHOICE, np.int32)
        changes, switches, switch_count = set(self._stages.changes), [np.zeros((0, 3), np.int64)], 0
        for left in range(1, self._horizon + 1):
            if left in changes:
                changes.remove(left)
                mdp = self._stages.mdp_at(left)
                count, most = len(mdp.rewards), limits.BACKUPS // (len(mdp.targets) + _COST_OF_A_STEP)
                values, errors = np.zeros((2, count), table.dtype)
                choices = _Choices(values, errors, np.zeros(count, np.bool_), policy)
                mdp, policy[:] = as_decimals(mdp, work) if work else mdp, NO_CHOICE
            if self._horizon > most and left > most // 50:
                raise OomdpError(
                    f"a horizon of {self._horizon:,} passes the limit of {most:,} steps for a task of this size, "
                    f"and its values do not settle within the first {left - 1:,}"
                )
            self._progress(f"{len(policy):,} states, step {left:,} of {self._horizon:,}")
            if work:
                work.spend(10 * len(mdp.targets))
            earlier = policy.copy() if table.shape[1] > _GOAL else None
            moves = (_step if work else _compiled_step)(mdp, arithmetic, self._reach, left, table, following, choices)
            table, following = following, table
            if earlier is not None and len(states := np.flatnonzero(policy != earlier)):
                switches.append(np.column_stack([states, np.full(len(states), left), policy[states]]))
                if (switch_count := switch_count + switches[-1].nbytes) > limits.TABLE_BYTES // 2:
                    raise OomdpError("the policy's changes with the steps left pass the limit on a table's memory")
            if not moves and not changes:
                break
        return _Induction(table[: len(policy)], choices, np.concatenate(switches))


@helper
def _expected(mdp: SparseMdp, arithmetic: _Arithmetic, table: np.ndarray, column: int, choice: int) -> tuple[Any, ...]:
    """A figure's mean after a choice, the error of that, and the size of its terms."""
    entries = entries_of(mdp, choice)
    total = size = error = unweighted = 0 * arithmetic.roundoff
    for entry in entries:
        chance, target = mdp.probabilities[entry], target_of(mdp, entry)
        value, its_error = table[target, column], table[target, column + 1]
        total, size, error = total + chance * value, size + chance * abs(value), error + chance * its_error
        unweighted += abs(value) + its_error
    if len(entries) > 1 and unweighted != 0:
        error += (arithmetic.roundoff * (len(entries) + 2) + 2 * mdp.rounding) * (size + error) + arithmetic.underflow
    return total, error, size


@helper
def _step(
    mdp: SparseMdp,
    arithmetic: _Arithmetic,
    reach: np.ndarray,
    left: int,
    table: np.ndarray,
    following: np.ndarray,
    choices: _Choices,
) -> bool:
    """Fills the following table, in doubles or in decimals. Says whether a further step could change anything."""
    discount, roundoff, moves = arithmetic.discount, arithmetic.roundoff, False
    nodes, first_node = table[len(reach) :], len(mdp.rewards)
    for column in range(0, table.shape[1], 2):
        for node in range(len(nodes)):
            total, error, _ = _expected(mdp, arithmetic, table, column, first_node + node)
            nodes[node, column], nodes[node, column + 1] = total, error
    for state in range(len(reach)):
        first, end = mdp.choice_starts[state], mdp.choice_starts[state + 1]
        if first == end or reach[state] < left:
            for column in range(table.shape[1]):
                following[state, column] = table[state, column]
            continue
        best = width = worst_error = 0 * roundoff
        for choice in range(first, end):
            total, error, size = _expected(mdp, arithmetic, table, _VALUE, choice)
            reward = mdp.rewards[choice]
            value, size, error = reward + discount * total, abs(reward) + discount * size, discount * error
            if reward != 0 or discount != 1:
                error += 2 * roundoff * (size + error) + arithmetic.underflow * (total != 0)
            if len(mdp.reward_errors):
                error += mdp.reward_errors[choice]
            choices.values[choice], choices.errors[choice] = value, error
            if choice == first or value > best:
                best, width = value, _TIE * roundoff * size
        for choice in range(first, end):
            loss, error = best - choices.values[choice], choices.errors[choice]
            choices.is_tied[choice] = loss <= width
            # The error covers what any choice may really be worth, and what a tied one may lose.
            worst_error = max(worst_error, error + loss if loss <= width else error - loss)
        following[state, _VALUE], following[state, _VALUE + 1] = best, worst_error
        if table.shape[1] > _GOAL:
            _break_ties(mdp, arithmetic, state, table, following, choices)
        for column in range(0, table.shape[1], 2):
            if (
                following[state, column] != table[state, column]
                or following[state, column + 1] > table[state, column + 1]
            ):
                moves = True
            else:
                following[state, column + 1] = table[state, column + 1]
    return moves


@helper
def _break_ties(
    mdp: SparseMdp, arithmetic: _Arithmetic, state: int, table: np.ndarray, following: np.ndarray, choices: _Choices
) -> None:
    """The choice of the step before stays unless another is better, so that the policy switches seldom."""
    first, end, own = mdp.choice_starts[state], mdp.choice_starts[state + 1], following[state]
    near, earlier, chosen = 1 - _TIE * arithmetic.roundoff, int(choices.policy[state]), NO_CHOICE
    for turn in range(first - 1, end):
        choice = earlier if turn < first else turn
        if choice == NO_CHOICE or not choices.is_tied[choice] or turn == earlier >= first:
            continue
        goal, goal_error, _ = _expected(mdp, arithmetic, table, _GOAL, choice)
        steps, steps_error, _ = _expected(mdp, arithmetic, table, _STEPS, choice)
        steps += 1
        if chosen == NO_CHOICE or near * goal > own[_GOAL] or goal >= near * own[_GOAL] and steps < near * own[_STEPS]:
            chosen, own[_GOAL], own[_GOAL + 1] = choice, goal, goal_error
            own[_STEPS], own[_STEPS + 1] = steps, steps_error + arithmetic.roundoff * steps
    choices.policy[state] = chosen


@scalar_kernel
def _compiled_step(
    mdp: SparseMdp,
    arithmetic: _Arithmetic,
    reach: np.ndarray,
    left: int,
    table: np.ndarray,
    following: np.ndarray,
    choices: _Choices,
) -> bool:
    return _step(mdp, arithmetic, reach, left, table, following, choices)
