"""The objective `average`, for any model (Puterman, 9; Ashok, Chatterjee, Daca, Křetínský and Meggendorfer, 2017).

An episode ends, or stays in an end component. So the best gain is the best total in the quotient in which a component
may stop for its own gain, and nothing else pays. Among the policies that earn it, the bias decides.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from oomdp_lang.planning.bellman import choice_values
from oomdp_lang.planning.bias import bias_of, stationary_mean
from oomdp_lang.planning.component_gains import Gains, advantages, by_label, component_gains, recurrent_classes
from oomdp_lang.planning.figures import Decision, Figure, Start, trace_of
from oomdp_lang.planning.infinite_horizon import InfiniteHorizon
from oomdp_lang.planning.iteration import Effort, converge, estimate_from_the_end
from oomdp_lang.planning.optimum import Optimum, optimise, unmerged
from oomdp_lang.planning.quotient import Quotient, quotient_of
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, SparseMdp, carried_back, marks_of
from oomdp_lang.planning.structure import end_components
from oomdp_lang.planning.ties import TieBreak, compared
from oomdp_lang.progress import Progress

_TIE = 1e-11
"""Relative values that differ by less than this share of their terms are equal."""


class _BestGain(NamedTuple):
    optimum: Optimum
    labels: np.ndarray
    inner: np.ndarray
    components: Gains
    may_stay: np.ndarray
    """The states whose own component earns their best gain."""


def _best_gain(mdp: SparseMdp, start: Start, progress: Progress) -> _BestGain:
    labels, inner = end_components(mdp, np.ones(len(mdp.rewards), np.bool_))
    gains, shortfalls = component_gains(mdp, labels, inner, progress), np.zeros(len(mdp.rewards), np.float32)
    is_inside = gains.policy != NO_CHOICE
    policy = np.where(is_inside, gains.policy, mdp.first_choices())
    outcomes = is_inside | mdp.is_terminal()
    if np.ptp(gains.values[outcomes]) == 0:
        values, errors = (np.full(mdp.state_count, part[outcomes].max()) for part in gains[:2])
        return _BestGain(Optimum(values, errors, policy, shortfalls), labels, inner, gains, is_inside)
    quotient = Quotient(mdp.paying(0.0), labels, inner)
    merged, is_stop = quotient.mdp, quotient.origins == NO_CHOICE
    members = np.zeros(merged.state_count, np.int32)
    members[quotient.labels] = np.arange(mdp.state_count)
    rewards, errors = (np.where(is_stop, part[members][merged.owners()], 0.0) for part in gains[:2])
    merged = merged._replace(rewards=rewards, reward_errors=np.minimum(errors, 1e200))
    best = optimise(merged, 1.0, start._replace(states=quotient.labels[start.states]), progress)
    is_best = marks_of(merged, best.policy)
    stays, may_stay = (
        np.isin(quotient.labels, merged.owners()[is_stop & marks]) for marks in (is_best, is_best | best.ties())
    )
    optimum = unmerged(best, quotient)
    optimum = optimum._replace(policy=np.where(stays, gains.policy, optimum.policy))
    return _BestGain(optimum, labels, inner, gains, may_stay)


class Average(InfiniteHorizon):
    """Its action values are relative: r − g + Σ p bias(s'), or minus infinity for a choice that loses gain."""

    def __init__(self, mdp: SparseMdp, at_goal: np.ndarray, start: Start, progress: Progress) -> None:
        self._best = _best_gain(mdp, start, progress)
        super().__init__(mdp, 1.0, at_goal, start, progress, self._best.optimum)

    @cached_property
    def _keeps_gain(self) -> np.ndarray:
        return marks_of(self._mdp, self._optimum.policy) | self._optimum.ties()

    @cached_property
    def _by_bias(self) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            return _best_way(self._mdp, self._best, self._keeps_gain, self._progress)

    @cached_property
    def _earned(self) -> tuple[np.ndarray, np.ndarray, Optimum]:
        """The policy, errors that cover it, and its gain. One that the bias chose is certified afresh."""
        mdp, best = self._mdp, self._optimum
        if not mdp.is_chain and ((policy := self._by_bias[0]) != best.policy).any():
            own = _best_gain(mdp.chain(policy), self._start, self._progress).optimum
            errors, falls_short = compared(best, own, trace_of(mdp))
            if not falls_short.any():
                return policy, errors, own
        return best.policy, best.errors, best

    @cached_property
    def _tie_break(self) -> TieBreak:
        return TieBreak(*self._earned[:2], self._keeps_gain)

    @property
    def decision(self) -> Decision:
        mdp, policy, owners = self._mdp, self._tie_break.policy, self._mdp.owners()
        q = choice_values(mdp, self._by_bias[1], 1.0) - self.values[owners]
        q = np.where(self._keeps_gain, np.nan_to_num(q), -np.inf)
        best = q[policy[owners]]
        return Decision(policy, np.abs(q - best) <= _TIE * (np.abs(best) + np.abs(self.values[owners])), q)

    @cached_property
    def expected_steps(self) -> Figure:
        return self._steps_of_policy()

    @cached_property
    def bias(self) -> tuple[np.ndarray, np.ndarray]:
        """The policy's, by state, with its errors."""
        policy, _, gain = self._earned
        return bias_of(self._mdp.chain(policy), gain.values, gain.errors, self._start, self._progress)


def _best_way(
    mdp: SparseMdp, best: _BestGain, keeps_gain: np.ndarray, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The way to the end, or to a best recurrent class, that earns most beyond the gain; and about how much that is.

    Shaped by the components' relative values, no cycle gains, so it is a shortest path problem.
    """
    gains, inner, owners = best.components, best.inner, mdp.owners()
    rewards, errors = advantages(mdp, gains.relative)
    rewards -= best.optimum.values[owners]
    margins = (errors + (gains.errors + best.optimum.errors)[owners])[inner]
    rewards[inner] = np.where(rewards[inner] < -margins, rewards[inner], 0.0)
    rewards[gains.policy[best.may_stay]] = 0.0

    classes, is_recurrent = recurrent_classes(mdp, gains.policy)
    is_recurrent &= best.may_stay
    staying = mdp.chain(np.where(is_recurrent, gains.policy, NO_CHOICE))
    ends = -stationary_mean(staying, classes, gains.relative, progress).values
    shaped = mdp._replace(rewards=rewards, reward_errors=np.zeros(0)).only(keeps_gain)
    paths, origins = shaped.with_stops(np.flatnonzero(is_recurrent))
    paths = paths._replace(rewards=np.where(origins == NO_CHOICE, ends[paths.owners()], paths.rewards))
    known = np.where(best.may_stay, by_label(np.maximum, best.labels, np.where(is_recurrent, ends, -np.inf)), np.nan)
    policy, values = _estimated(paths, np.append(known, 0.0), progress)

    policy = carried_back(carried_back(policy[:-1], origins), np.flatnonzero(keeps_gain))
    stops = np.isin(classes, classes[is_recurrent & (policy == NO_CHOICE)])
    return np.where(stops, gains.policy, policy).astype(np.int32), gains.relative + values[:-1]


def _estimated(mdp: SparseMdp, known: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """A best policy among those that end, and its values, without bounds. It starts from the values that are known."""
    quotient = quotient_of(mdp, may_stay=False)
    merged, labels = (quotient.mdp, quotient.labels) if quotient else (mdp, np.arange(mdp.state_count))
    values = estimate_from_the_end(merged, 1.0)
    values[labels] = np.where(np.isfinite(known), known, values[labels])
    values, policy, _ = converge(merged, values.copy, 1.0, Effort(progress))
    return quotient.policy(policy) if quotient else policy, values[labels]
