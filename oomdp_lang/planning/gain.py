"""Whether, at discount 1, a policy can go round for ever without losing: the sign of an end component's gain."""

import math

import numpy as np

from oomdp_lang import limits
from oomdp_lang.native.coded import items_of
from oomdp_lang.planning.bellman import best_excess, choice_values, excesses
from oomdp_lang.planning.elimination import NeverEnds
from oomdp_lang.planning.precise import DIGITS, PolicyIteration, TooFewDigits, TooMuchWork, Work, as_decimals, precision
from oomdp_lang.planning.sparse_mdp import SparseMdp
from oomdp_lang.planning.structure import attract, end_components
from oomdp_lang.progress import Progress


class EndlessReward(Exception):
    """A policy can take a rewarding choice again and again at a gain, or else at no loss that rounding lets us see."""

    def __init__(self, state: int, gains: bool) -> None:
        self.state, self.gains = state, gains


def refuse_endless_reward(mdp: SparseMdp, progress: Progress) -> None:
    """For an MDP in which no policy can stay for free. It may raise TooMuchWork."""
    if not (items_of(mdp.rewards) > 0).any():
        return
    pays = mdp.rewards > 0
    if not (pays & ~mdp.leads_into(mdp.is_terminal())).any():
        return
    labels, inner = end_components(mdp, np.ones(len(pays), np.bool_))
    owners = mdp.owners()
    inner = inner[np.isin(labels[owners[inner]], labels[owners[inner[pays[inner]]]])]
    part = mdp.of_choices(inner, np.bincount(owners[inner], minlength=mdp.state_count))
    if len(inner):
        _refuse_cycles_of(part, part.rewards >= 0)
        if not _loses_in_doubles(part, progress):
            _decide_in_decimals(part, labels, Work(limits.DECIMAL_OPERATIONS, progress))


def _refuse_cycles_of(part: SparseMdp, gaining: np.ndarray) -> None:
    if len(inner := end_components(part, gaining)[1]):
        raise EndlessReward(int(part.owners()[inner[np.argmax(part.rewards[inner])]]), True)


def _loses_in_doubles(part: SparseMdp, progress: Progress) -> bool:
    """Around a cycle the advantages add up to the rewards, whatever the values. So their signs can settle it."""
    values, acts = np.zeros(part.state_count), ~part.is_terminal()
    for sweep in range(200 + math.isqrt(part.state_count)):
        progress(f"{part.state_count:,} states, looking for cycles that gain, sweep {sweep:,}")
        if (best_excess(part, values, 1.0, 1.0)[0] <= 0).all():
            return True
        if sweep.bit_count() == 1 and sweep > 8:
            _refuse_cycles_of(part, excesses(part, values, 1.0, -1.0) > 0)
        # Half steps converge on periodic cycles too.
        backed_up = np.maximum.reduceat(choice_values(part, values, 1.0), part.choice_starts[:-1][acts])
        values[acts] = values[acts] / 2 + backed_up / 2
    return False


def _decide_in_decimals(part: SparseMdp, labels: np.ndarray, work: Work) -> None:
    """One state of each component may stop. Policy iteration gives that up only for a cycle that gains."""
    states = np.flatnonzero(~part.is_terminal())
    stopping = part.with_stops(states[np.unique(labels[states], return_index=True)[1]])[0]
    policy = attract(stopping, stopping.is_terminal()).via
    for digits in DIGITS:
        with precision(digits) as roundoff:
            iteration = PolicyIteration(as_decimals(stopping, work), roundoff, policy, 1.0, work)
            try:
                iteration.optimal_values(-1)
            except NeverEnds as cycle:
                raise EndlessReward(cycle.state, True) from None
            try:
                iteration.upper_bound()
                return
            except TooFewDigits:
                continue
            except NeverEnds as cycle:
                if digits > DIGITS[0]:
                    raise EndlessReward(cycle.state, False) from None
    raise TooMuchWork
