"""The optimal values of an MDP, a policy that earns them, and a bound on the error of each.

Discount 1 is first reduced to a stochastic shortest path problem (Bertsekas and Tsitsiklis, 1991), in which every
state can surely end and no cycle is free. Values come from doubles if those can be certified, and else from decimals.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from oomdp_lang import limits
from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.native.threads import in_parts
from oomdp_lang.planning.bellman import excess, excesses
from oomdp_lang.planning.certificate import Effort, lower_bound, upper_bound
from oomdp_lang.planning.figures import Start, is_tight, trace_of
from oomdp_lang.planning.gain import EndlessReward, refuse_endless_reward
from oomdp_lang.planning.iteration import TOLERANCE, Progress, converge, first_estimate, greedy_policy
from oomdp_lang.planning.precise import Work, refinements
from oomdp_lang.planning.quotient import Quotient, quotient_of
from oomdp_lang.planning.sparse_mdp import (
    NO_CHOICE,
    ROUNDOFF,
    SparseMdp,
    carried_back,
    choices_of,
    entries_of,
    target_of,
)
from oomdp_lang.planning.structure import attract, links, surely_reaching

_SIDE_OPERATIONS = 5_000_000
"""The work in decimals that states get on which the start does not depend."""


class Optimum(NamedTuple):
    values: np.ndarray
    errors: np.ndarray
    """Both the optimal values and the policy's are within these of the values."""
    policy: np.ndarray
    shortfalls: np.ndarray
    """By choice, what it loses, as a multiple of what the errors could hide. Up to 1 it may be a best one."""


def optimise(
    mdp: SparseMdp,
    discount: float,
    start: Start,
    progress: Progress,
    guess: np.ndarray | None = None,
    may_stay: bool = True,
) -> Optimum:
    """It may raise EndlessReward, and TooMuchWork in looking for that. The errors are as small as it could get them.

    Unless a policy may stay for ever where that is free, only those that surely end count at discount 1.
    """
    if discount < 1:
        return certified(mdp, discount, start, progress, guess)
    if not (quotient := quotient_of(mdp, may_stay)):
        return _total(mdp, start, progress, guess)
    labels, merged_guess = quotient.labels, None
    if guess is not None:
        merged_guess = np.zeros(quotient.mdp.state_count)
        merged_guess[labels] = guess
    try:
        merged = _total(quotient.mdp, start._replace(states=labels[start.states]), progress, merged_guess)
    except EndlessReward as endless:
        raise EndlessReward(int(np.argmax(labels == endless.state)), endless.gains) from None
    return unmerged(merged, quotient)


def unmerged(merged: Optimum, quotient: Quotient) -> Optimum:
    """An optimum of a quotient, as one of its original."""
    labels, origins, shortfalls = quotient.labels, quotient.origins, np.zeros(len(quotient.is_inner), np.float32)
    shortfalls[origins[origins != NO_CHOICE]] = merged.shortfalls[origins != NO_CHOICE]
    return Optimum(merged.values[labels], merged.errors[labels], quotient.policy(merged.policy), shortfalls)


def _total(mdp: SparseMdp, start: Start, progress: Progress, guess: np.ndarray | None) -> Optimum:
    """For an MDP in which no policy can stay for free. A state that cannot surely end loses without bound."""
    refuse_endless_reward(mdp, progress)
    ending, is_safe = surely_reaching(mdp, mdp.is_terminal())
    safe, ends = mdp.only(is_safe), ending.reached()
    guess = first_estimate(safe, ending.order, 1.0) if guess is None else guess
    if safe is mdp:
        del ending, is_safe
        return certified(mdp, 1.0, start, progress, guess)
    best = certified(safe, 1.0, start, progress, guess)
    shortfalls = np.where(ends[mdp.owners()], np.float32(np.inf), np.float32(0))
    shortfalls[is_safe] = best.shortfalls
    policy = np.where(ends, carried_back(best.policy, np.flatnonzero(is_safe)), mdp.first_choices())
    return Optimum(np.where(ends, best.values, -np.inf), best.errors, policy, shortfalls)


def certified(
    mdp: SparseMdp,
    discount: float,
    start: Start,
    progress: Progress,
    guess: np.ndarray | None,
    may_correct: bool = True,
) -> Optimum:
    """For an MDP that is discounted, or a shortest path problem."""
    if guess is None:
        ending = attract(mdp, mdp.is_terminal())
        order = np.concatenate([ending.order, np.flatnonzero(~ending.reached())[::-1]], dtype=np.int32)
        guess = first_estimate(mdp, order, discount)
    values = np.where(np.isfinite(guess) & ~mdp.is_terminal(), guess, 0.0)
    with np.errstate(all="ignore"):
        effort = Effort(converge(mdp, values, discount, progress, may_correct), progress, may_correct)
        greedy, advantages = greedy_policy(mdp, values, discount), np.zeros(0)
        for policy in (*_quick_among_ties(mdp, values, discount, greedy, progress), greedy):
            below = values - lower_bound(mdp.chain(policy), values, discount, effort)
            if policy is greedy or _suffices(mdp, start, values, below):
                break
        errors = np.maximum(below, upper_bound(mdp, values, discount, effort) - values, out=below)
        errors *= 1 + ROUNDOFF
        errors[np.isnan(errors)] = np.inf
        if mdp.is_large and may_correct and not start.figure(values, errors).is_tight:
            return certified(mdp, discount, start, progress, guess, False)  # Corrections leave noise on level values.
        if not _suffices(mdp, start, values, errors):
            limit = _SIDE_OPERATIONS if start.figure(values, errors).is_tight else limits.DECIMAL_OPERATIONS
            for found in refinements(mdp, policy, discount, Work(limit, progress)):
                if start.figure(*found[:2]).is_tight or not start.figure(values, errors).is_tight:
                    values, errors, policy, advantages = found
                if _suffices(mdp, start, values, errors):
                    break
    del guess
    shortfalls = np.zeros(len(mdp.rewards), np.float32)
    if not mdp.is_chain:
        in_parts(partial(_shortfalls, mdp, values, discount, advantages, errors, shortfalls), len(values))
    return Optimum(values, errors, policy, shortfalls)


def _quick_among_ties(
    mdp: SparseMdp, values: np.ndarray, discount: float, greedy: np.ndarray, progress: Progress
) -> Iterator[np.ndarray]:
    """Where free steps leave values level, a greedy policy may wander for so long that no bound on it can be proved."""
    if discount < 1 or mdp.is_chain or not (mdp.rewards == 0).any():
        return
    from scipy.sparse.csgraph import connected_components

    if connected_components(links(mdp.chain(greedy)), connection="strong")[0] == mdp.state_count:
        return
    gains, owners = excesses(mdp, values, 1.0), mdp.owners()
    is_near = gains >= gains[greedy[owners]] - 10 * TOLERANCE * np.abs(values[owners])
    is_near[greedy[greedy != NO_CHOICE]] = True
    if not (part := mdp.only(is_near)).is_chain:
        policy = fewest_steps(part, attract(part, part.is_terminal()).order, progress)[0]
        yield carried_back(policy, np.flatnonzero(is_near))


def fewest_steps(mdp: SparseMdp, order: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """A policy that ends soonest, and its expected steps, without bounds. The order is by the distance to the end."""
    costs = mdp.paying(-1.0)
    values = first_estimate(costs, order, 1.0)
    with np.errstate(all="ignore"):
        converge(costs, values, 1.0, progress)
        return greedy_policy(costs, values, 1.0), -values


def _suffices(mdp: SparseMdp, start: Start, values: np.ndarray, errors: np.ndarray) -> bool:
    """Whether the start is certified, and each state too, unless its rewards cancel to exactly 0."""
    is_loose = ~is_tight(values, errors)
    sizes, doubts = np.abs(values[is_loose]), errors[is_loose]
    return start.figure(values, errors).is_tight and (
        not len(sizes) or not sizes.any() and doubts.max() <= trace_of(mdp)
    )


@scalar_kernel
def _shortfalls(
    mdp: SparseMdp,
    values: np.ndarray,
    discount: float,
    advantages: np.ndarray,
    errors: np.ndarray,
    shortfalls: np.ndarray,
    first: int,
    end: int,
) -> None:
    """The advantages are given where they were found in more digits than the values have."""
    for state in range(first, end):
        for choice in choices_of(mdp, state):
            ahead, leaving = 0.0, 0.0
            for entry in entries_of(mdp, choice):
                if target_of(mdp, entry) != state:
                    ahead += mdp.probabilities[entry] * errors[target_of(mdp, entry)]
                    leaving += mdp.probabilities[entry]
            hidden = errors[state] + (ahead / leaving if leaving else 0.0)
            if len(mdp.reward_errors):
                hidden += mdp.reward_errors[choice]
            gain = advantages[choice] if len(advantages) else excess(mdp, values, discount, 0.0, state, choice)
            if gain < 0:
                shortfalls[choice] = -gain / hidden if hidden < np.inf else np.inf
