"""The objective `goal_chance`: the best chance of the goal, and of the policies that have it, a quick one.

An action that keeps the chance may still circle for ever (Baier and Katoen, 10.6.1). The quickest policy cannot.
"""

from functools import cached_property

import numpy as np

from oomdp_lang.planning.figures import Figure, Start
from oomdp_lang.planning.infinite_horizon import InfiniteHorizon
from oomdp_lang.planning.ragged import places_of
from oomdp_lang.planning.reachability import best_chance
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, SparseMdp, carried_back, marks_of
from oomdp_lang.planning.ties import NARROWINGS, TieBreak, compared, quickest
from oomdp_lang.progress import Progress


class GoalChance(InfiniteHorizon):
    def __init__(self, mdp: SparseMdp, at_goal: np.ndarray, start: Start, progress: Progress) -> None:
        super().__init__(mdp.paying(0.0), 1.0, at_goal, start, progress, best_chance(mdp, at_goal, start, progress))

    @cached_property
    def _tie_break(self) -> TieBreak:
        """A choice that seems to tie may lose a little at every step, so the quick policy is certified afresh."""
        mdp, best = self._mdp, self._optimum
        is_hopeless = best.policy == NO_CHOICE
        plain = np.where(is_hopeless, mdp.first_choices(), best.policy)
        for width in np.cumprod([1.0, *NARROWINGS]):
            is_tied = marks_of(mdp, plain) | best.ties(width)
            if np.count_nonzero(is_tied) == np.count_nonzero(plain != NO_CHOICE):
                break
            quick, steps = quickest(mdp.only(is_tied), is_hopeless, self._progress)
            quick = np.where(quick == NO_CHOICE, plain, carried_back(quick, places_of(is_tied)))
            if not best.errors.any() or (quick == plain).all():
                return TieBreak(quick, best.errors, is_tied, steps)
            own = best_chance(mdp.chain(quick), self._at_goal, self._start, self._progress, best.values)
            errors, falls_short = compared(best, own)
            if not falls_short.any():
                return TieBreak(quick, errors, is_tied, steps)
        return TieBreak(plain, best.errors, marks_of(mdp, plain))

    @property
    def goal_chance(self) -> Figure:
        return self._start.figure(self.values, self.policy_errors)
