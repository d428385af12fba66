"""The objective `goal_cost`: a stochastic shortest path problem over the proper policies (Bertsekas and Yu, 2016).

Only choices after which the goal stays sure count, and staying for ever is no option even where it is free. A state
from which the goal is not sure is worth minus infinity, and there the policy takes the best chance.
"""

from functools import cached_property

import numpy as np

from oomdp_lang.planning.bellman import choice_values
from oomdp_lang.planning.component_gains import advantages, component_gains
from oomdp_lang.planning.figures import Decision, Figure, Start
from oomdp_lang.planning.gain import EndlessReward
from oomdp_lang.planning.goal_chance import GoalChance
from oomdp_lang.planning.infinite_horizon import InfiniteHorizon
from oomdp_lang.planning.optimum import Optimum, optimise
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, ROUNDOFF, SparseMdp, carried_back
from oomdp_lang.planning.structure import end_components, links, surely_reaching
from oomdp_lang.planning.ties import TieBreak, compared
from oomdp_lang.progress import Progress

_CANCELLED = 1e-12
"""A step of a cycle is free if, once shaped, it costs less than this share of its terms."""


class GoalCost(InfiniteHorizon):
    def __init__(self, mdp: SparseMdp, at_goal: np.ndarray, start: Start, progress: Progress) -> None:
        surely, is_safe = surely_reaching(mdp, at_goal)
        is_sure = surely.reached()
        self._starts_sure, self._is_solved = bool(is_sure[start.states].all()), is_sure
        try:
            self._solve(mdp, is_safe, start, progress)
        except EndlessReward:
            # The cycle counts only if a proper policy can come to it.
            self._is_solved = _reached(mdp.only(is_safe), start) & self._starts_sure
            self._solve(mdp, is_safe, start, progress)
        values = np.where(self._is_solved, self._sure.values, np.where(is_sure, np.nan, -np.inf))
        optimum = Optimum(values, self._sure.errors, np.zeros(0), np.zeros(0))
        super().__init__(mdp, 1.0, at_goal, start, progress, optimum)

    def _solve(self, mdp: SparseMdp, is_safe: np.ndarray, start: Start, progress: Progress) -> None:
        is_kept = is_safe & self._is_solved[mdp.owners()]
        part, self._origins = mdp.only(is_kept), np.flatnonzero(is_kept).astype(np.int32)
        self._sure = InfiniteHorizon(part, 1.0, part.is_terminal(), start, progress, _best(part, start, progress))

    @cached_property
    def _chance(self) -> GoalChance:
        return GoalChance(self._mdp, self._at_goal, self._start, self._progress)

    @cached_property
    def _tie_break(self) -> TieBreak:
        return TieBreak(self.decision.policy, self.policy_errors, self.decision.is_tied)

    @property
    def policy_errors(self) -> np.ndarray:
        return self._sure.policy_errors

    @cached_property
    def decision(self) -> Decision:
        """Where the goal is not sure, the choices are ranked by their chance of it."""
        sure, is_solved = self._sure.decision, self._is_solved[self._mdp.owners()]
        policy, is_tied, q = carried_back(sure.policy, self._origins), ~is_solved, np.full(len(is_solved), -np.inf)
        if not is_solved.all():
            other = self._chance.decision
            policy, is_tied = np.where(self._is_solved, policy, other.policy), is_tied & other.is_tied
            q = np.where(is_solved, q, other.q)
        is_tied[self._origins], q[self._origins] = sure.is_tied, sure.q
        return Decision(policy, is_tied, q)

    @property
    def goal_chance(self) -> Figure:
        return Figure(1.0, 0.0) if self._starts_sure else self._chance.goal_chance

    @cached_property
    def expected_steps(self) -> Figure:
        return self._sure.expected_steps if self._starts_sure else self._steps_of_policy()


def _reached(mdp: SparseMdp, start: Start) -> np.ndarray:
    from scipy.sparse.csgraph import dijkstra

    return np.isfinite(dijkstra(links(mdp), indices=start.states, unweighted=True, min_only=True))


def _best(mdp: SparseMdp, start: Start, progress: Progress) -> Optimum:
    """Over the policies that surely end, where every state has one."""
    try:
        return optimise(mdp, 1.0, start, progress, may_stay=False)
    except EndlessReward as endless:
        if endless.gains or not (best := _best_where_rewards_cancel(mdp, start, progress)):
            raise
        return best


def _best_where_rewards_cancel(mdp: SparseMdp, start: Start, progress: Progress) -> Optimum | None:
    """Shaping by relative values makes each step of such a cycle free, and moves all totals from a state alike."""
    labels, inner = end_components(mdp, np.ones(len(mdp.rewards), np.bool_))
    gains, owners = component_gains(mdp, labels, inner, progress), mdp.owners()
    potential = np.where(np.abs(gains.values) <= gains.errors, gains.relative, 0.0)
    rewards, errors = advantages(mdp, potential)
    sizes = np.abs(mdp.rewards) + choice_values(mdp.paying(0.0), np.abs(potential), 1.0)
    free = inner[np.abs(rewards[inner]) <= _CANCELLED * (sizes + np.abs(potential[owners]))[inner]]
    errors[free], rewards[free] = errors[free] + np.abs(rewards[free]), 0.0
    try:
        best = optimise(mdp._replace(rewards=rewards, reward_errors=errors), 1.0, start, progress, may_stay=False)
    except EndlessReward:
        return None
    values = best.values + potential
    best = best._replace(values=values, errors=best.errors + ROUNDOFF * np.abs(values) * (best.policy != NO_CHOICE))
    return best._replace(errors=compared(best, optimise(mdp.chain(best.policy), 1.0, start, progress, values.copy))[0])
