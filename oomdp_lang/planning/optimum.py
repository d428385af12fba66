"""The optimal values of an MDP, a policy that earns them, and a bound on the error of each.

Discount 1 is first reduced to a stochastic shortest path problem (Bertsekas and Tsitsiklis, 1991), in which every
state can surely end and no cycle is free. Values come from doubles if those can be certified, and else from decimals.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from oomdp_lang import limits
from oomdp_lang.native.coded import items_of
from oomdp_lang.native.intrinsics import as_word
from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.native.threads import in_parts
from oomdp_lang.planning.bellman import excess
from oomdp_lang.planning.certificate import lower_bound, upper_bound
from oomdp_lang.planning.figures import PRECISION, Start, is_tight, trace_of
from oomdp_lang.planning.gain import EndlessReward, refuse_endless_reward
from oomdp_lang.planning.iteration import TOLERANCE, Effort, Guess, converge, estimate_from_the_end, first_estimate
from oomdp_lang.planning.precise import Work, refinements
from oomdp_lang.planning.quotient import Quotient, quotient_of
from oomdp_lang.planning.ragged import places_of
from oomdp_lang.planning.sparse_mdp import (
    LARGE,
    MANY_STATES,
    NO_CHOICE,
    ROUNDOFF,
    SparseMdp,
    carried_back,
    choices_of,
    entries_of,
    marks_of,
    target_of,
)
from oomdp_lang.planning.structure import attract, has_cycle, surely_reaching
from oomdp_lang.progress import Progress

NO_LOSS, SURE_LOSS = np.int8(-128), np.int8(1)
"""The least and the greatest shortfall."""
_LOOSE, _FINE = 10.0, 0.02
"""The looseness among so many states that each sweep is dear, and where episodes take millions of steps."""
_NEARLY = PRECISION / _FINE
_SIDE_OPERATIONS = 5_000_000
"""The work in decimals that states get on which the start does not depend."""
_OPERATIONS_A_STATE = 400


class Optimum(NamedTuple):
    values: np.ndarray
    errors: np.ndarray
    """Both the optimal values and the policy's are within these of the values."""
    policy: np.ndarray
    shortfalls: np.ndarray
    """By choice, a byte: it loses at most 2 to this power times what the errors could hide."""

    def ties(self, width: float | np.ndarray = 1.0) -> np.ndarray:
        """The choices that lose at most so many times what the errors could hide. At 1, each may be a best one."""
        return self.shortfalls <= np.floor(np.log2(width)).astype(np.int8)


def no_shortfalls(count: int) -> np.ndarray:
    return np.full(count, NO_LOSS, np.int8)


def optimise(
    mdp: SparseMdp, discount: float, start: Start, progress: Progress, guess: Guess | None = None, may_stay: bool = True
) -> Optimum:
    """It may raise EndlessReward, and TooMuchWork in looking for that. The errors are as small as it could get them.

    Unless a policy may stay for ever where that is free, only those that surely end count at discount 1.
    """
    if discount < 1:
        return certified(mdp, discount, start, guess, Effort(progress))
    if not (quotient := quotient_of(mdp, may_stay)):
        return _total(mdp, start, progress, guess)
    labels, merged_guess = quotient.labels, guess and partial(quotient.merged, guess)
    try:
        merged = _total(quotient.mdp, start._replace(states=labels[start.states]), progress, merged_guess)
    except EndlessReward as endless:
        raise EndlessReward(int(np.argmax(labels == endless.state)), endless.gains) from None
    return unmerged(merged, quotient)


def unmerged(merged: Optimum, quotient: Quotient) -> Optimum:
    """An optimum of a quotient, as one of its original."""
    labels, origins, shortfalls = quotient.labels, quotient.origins, no_shortfalls(len(quotient.is_inner))
    shortfalls[origins[origins != NO_CHOICE]] = merged.shortfalls[origins != NO_CHOICE]
    return Optimum(merged.values[labels], merged.errors[labels], quotient.policy(merged.policy), shortfalls)


def _total(mdp: SparseMdp, start: Start, progress: Progress, guess: Guess | None) -> Optimum:
    """For an MDP in which no policy can stay for free. A state that cannot surely end loses without bound."""
    refuse_endless_reward(mdp, progress)
    ending, is_safe = surely_reaching(mdp, mdp.is_terminal())
    safe, ends = mdp.only(is_safe), ending.reached()
    guess = guess or partial(first_estimate, safe, ending.order, 1.0)
    if safe is mdp:
        del ending, is_safe
        return certified(mdp, 1.0, start, guess, Effort(progress))
    best = certified(safe, 1.0, start, guess, Effort(progress))
    shortfalls = np.where(mdp.by_choice(ends), SURE_LOSS, NO_LOSS)
    shortfalls[is_safe] = best.shortfalls
    policy = np.where(ends, carried_back(best.policy, places_of(is_safe)), mdp.first_choices())
    return Optimum(np.where(ends, best.values, -np.inf), best.errors, policy, shortfalls)


def certified(
    mdp: SparseMdp, discount: float, start: Start, guess: Guess | None, effort: Effort, is_one_sided: bool = False
) -> Optimum:
    """For an MDP that is discounted, or a shortest path problem. One-sided errors give only a lower bound."""
    guess = guess or partial(estimate_from_the_end, mdp, discount)
    if effort.may_correct and effort.looseness != _FINE and mdp.state_count >= LARGE:
        effort = effort._replace(looseness=_LOOSE)
    with np.errstate(all="ignore"):
        (values, greedy, effort), advantages = converge(mdp, guess, discount, effort), np.zeros(0)
        for policy in (*_quick_among_ties(mdp, values, discount, greedy, effort), greedy):
            below = lower_bound(mdp.chain(policy), values, discount, effort)
            np.subtract(values, below, out=below)
            if policy is greedy or _suffices(mdp, start, values, below):
                break
        above = 0.0 if is_one_sided else upper_bound(mdp, values, discount, effort) - values
        errors = np.maximum(below, above, out=below)
        del above
        errors *= 1 + ROUNDOFF
        errors[np.isnan(errors)] = np.inf
        if mdp.is_large and effort.may_correct and not (figure := start.figure(values, errors)).is_tight:
            if effort.looseness != _FINE and figure.error < _NEARLY * abs(figure.value):
                return certified(mdp, discount, start, values.copy, effort._replace(looseness=_FINE), is_one_sided)
            if effort.sweeps_suffice:  # Corrections leave noise on level values.
                return certified(mdp, discount, start, guess, Effort(effort.progress, False), is_one_sided)
        if not _suffices(mdp, start, values, errors):
            limit = _SIDE_OPERATIONS if start.figure(values, errors).is_tight else _most_operations(mdp)
            for found in refinements(mdp, policy, discount, Work(limit, effort.progress)):
                if start.figure(*found[:2]).is_tight or not start.figure(values, errors).is_tight:
                    values, errors, policy, advantages = found
                if _suffices(mdp, start, values, errors):
                    break
    shortfalls = no_shortfalls(len(mdp.rewards))
    if not mdp.is_chain:
        most = 2 * errors.max() + items_of(mdp.reward_errors).max(initial=0.0)
        in_parts(partial(_shortfalls, mdp, values, discount, advantages, errors, most, shortfalls), len(values))
    return Optimum(values, errors, policy, shortfalls)


def _most_operations(mdp: SparseMdp) -> int:
    """With many states, decimals end in time only if elimination fills in little, as on a long chain."""
    if mdp.state_count < MANY_STATES:
        return limits.DECIMAL_OPERATIONS
    return min(limits.DECIMAL_OPERATIONS, _OPERATIONS_A_STATE * mdp.state_count)


def _quick_among_ties(
    mdp: SparseMdp, values: np.ndarray, discount: float, greedy: np.ndarray, effort: Effort
) -> Iterator[np.ndarray]:
    """Where free steps leave values level, a greedy policy may wander for so long that no bound on it can be proved."""
    if discount < 1 or mdp.is_chain or items_of(mdp.rewards).all() or not has_cycle(mdp, greedy):
        return
    is_near = marks_of(mdp, greedy)
    in_parts(partial(_mark_near, mdp, values, 10 * TOLERANCE * effort.looseness, greedy, is_near), len(values))
    if not (part := mdp.only(is_near)).is_chain:
        order = attract(part, part.is_terminal()).order
        policy = fewest_steps(part, order, Effort(effort.progress, segments=effort.segments))[0]
        del part, order
        yield carried_back(policy, places_of(is_near))


@scalar_kernel
def _mark_near(
    mdp: SparseMdp, values: np.ndarray, share: float, greedy: np.ndarray, marks: np.ndarray, first: int, end: int
) -> None:
    for state in range(first, end):
        if greedy[state] != NO_CHOICE:
            least = excess(mdp, values, 1.0, 0.0, state, greedy[state]) - share * abs(values[state])
            for choice in choices_of(mdp, state):
                marks[choice] |= excess(mdp, values, 1.0, 0.0, state, choice) >= least


def fewest_steps(mdp: SparseMdp, order: np.ndarray, effort: Effort) -> tuple[np.ndarray, np.ndarray]:
    """A policy that ends soonest, and minus its steps, without bounds. The order is by the distance to the end."""
    costs = mdp.paying(-1.0)
    with np.errstate(all="ignore"):
        values, policy, _ = converge(costs, partial(first_estimate, costs, order, 1.0), 1.0, effort)
    return policy, values


def _suffices(mdp: SparseMdp, start: Start, values: np.ndarray, errors: np.ndarray) -> bool:
    """Whether the start is certified, and each state too, unless its rewards cancel to exactly 0."""
    is_loose = ~np.concatenate(in_parts(lambda first, end: is_tight(values[first:end], errors[first:end]), len(values)))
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
    most: float,
    shortfalls: np.ndarray,
    first: int,
    end: int,
) -> None:
    """Advantages are given where they have more digits than the values. The errors hide no more than `most`."""
    for state in range(first, end):
        for choice in choices_of(mdp, state):
            gain = advantages[choice] if len(advantages) else excess(mdp, values, discount, 0.0, state, choice)
            if gain < -2 * most:
                shortfalls[choice] = SURE_LOSS
            if not -2 * most <= gain < 0:
                continue
            ahead, leaving = 0.0, 0.0
            for entry in entries_of(mdp, choice):
                if target_of(mdp, entry) != state:
                    ahead += mdp.probabilities[entry] * errors[target_of(mdp, entry)]
                    leaving += mdp.probabilities[entry]
            hidden = errors[state] + (ahead / leaving if leaving else 0.0)
            if len(mdp.reward_errors):
                hidden += mdp.reward_errors[choice]
            power = (as_word(-gain / hidden) - 1 >> 52) - 1022 if hidden < np.inf else SURE_LOSS
            shortfalls[choice] = min(max(power, NO_LOSS), SURE_LOSS)
