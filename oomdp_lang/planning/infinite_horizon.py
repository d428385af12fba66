"""The figures of a best policy over whole episodes, each worked out when it is first asked for."""

from functools import cached_property

import numpy as np

from oomdp_lang.planning.bellman import choice_values
from oomdp_lang.planning.figures import Decision, Figure, Start
from oomdp_lang.planning.optimum import Optimum, optimise
from oomdp_lang.planning.reachability import best_chance
from oomdp_lang.planning.sparse_mdp import ROUNDOFF, SparseMdp
from oomdp_lang.planning.ties import TieBreak, break_ties, step_cost
from oomdp_lang.progress import Progress

_LONG_EPISODE = 1e4


class InfiniteHorizon:
    """For the discounted total. Other objectives bring their own optimum, and break ties in their own way."""

    def __init__(
        self,
        mdp: SparseMdp,
        discount: float,
        at_goal: np.ndarray,
        start: Start,
        progress: Progress,
        optimum: Optimum | None = None,
    ) -> None:
        self._mdp, self._discount, self._at_goal = mdp, discount, at_goal
        self._start, self._progress = start, progress
        self._optimum = optimum or optimise(mdp, discount, start, progress)
        self.values, self.errors = self._optimum.values, self._optimum.errors

    @cached_property
    def _tie_break(self) -> TieBreak:
        return break_ties(self._mdp, self._discount, self._optimum, self._at_goal, self._start, self._progress)

    @property
    def policy_errors(self) -> np.ndarray:
        """Bounds that also hold for the policy that the ties led to."""
        return self._tie_break.errors

    @property
    def decision(self) -> Decision:
        """A choice ties only if it would lose next to nothing, even when taken at every step of a long episode."""
        is_tied, steps = self._tie_break.is_tied, self.expected_steps.value
        steps = min(steps, 1 / (1 - self._discount)) if self._discount < 1 else steps
        if _LONG_EPISODE < steps < np.inf:
            is_tied = is_tied & self._optimum.ties(max(_LONG_EPISODE / steps, 2.0**-128))
        return Decision(self._tie_break.policy, is_tied, choice_values(self._mdp, self.values, self._discount))

    @cached_property
    def goal_chance(self) -> Figure:
        at_goal = self._at_goal
        if not at_goal.any() or (at_goal == self._mdp.is_terminal()).all() and self.expected_steps.value < np.inf:
            return Figure(float(at_goal.any()), 0.0)
        chances = best_chance(self._mdp.chain(self._tie_break.policy), at_goal, self._start, self._progress)
        return self._start.figure(chances.values, chances.errors)

    @cached_property
    def expected_steps(self) -> Figure:
        if cost := step_cost(self._mdp, self._discount, self._tie_break.is_tied):
            value, error = self._start.figure(self.values, self.policy_errors)
            return Figure(abs(value) / cost, error / cost + (ROUNDOFF * abs(value) / cost if value > -np.inf else 0.0))
        return self._steps_of_policy()

    def _steps_of_policy(self) -> Figure:
        if not self._mdp.is_terminal().any():
            return Figure(np.inf, 0.0)
        policy, estimate = self._tie_break.policy, self._tie_break.steps
        costs = self._mdp.chain(policy).paying(-1.0)
        steps = optimise(costs, 1.0, self._start, self._progress, None if estimate is None else lambda: estimate)
        return self._start.figure(-steps.values, steps.errors)
