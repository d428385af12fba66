"""Chooses among best policies: one with the best chance of the goal, and of those one that ends soonest.

A choice that the bounds cannot tell from a best one may still lose a little at every step. So each candidate policy is
certified afresh, and where it falls short, ties are drawn more narrowly.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oomdp_lang.native.coded import items_of
from oomdp_lang.planning.figures import NEGLIGIBLE, PRECISION, Start, trace_of
from oomdp_lang.planning.iteration import Effort
from oomdp_lang.planning.optimum import Optimum, fewest_steps, optimise
from oomdp_lang.planning.ragged import places_of
from oomdp_lang.planning.reachability import best_chance
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, SparseMdp, carried_back, marks_of
from oomdp_lang.planning.structure import surely_reaching
from oomdp_lang.progress import Progress

NARROWINGS = (1e-3, 1e-9, 1e-24)
_HARMLESS = PRECISION / 100


class TieBreak(NamedTuple):
    policy: np.ndarray
    errors: np.ndarray
    """Both the optimal values and this policy's are within these of the optimum's values."""
    is_tied: np.ndarray
    steps: np.ndarray | None = None
    """An estimate of minus the policy's expected steps."""


def break_ties(
    mdp: SparseMdp, discount: float, best: Optimum, at_goal: np.ndarray, start: Start, progress: Progress
) -> TieBreak:
    is_chosen = marks_of(mdp, best.policy)
    widths, is_tied = np.ones(mdp.state_count, np.float32), is_chosen | best.ties()
    if (at_goal == mdp.is_terminal()).all() and np.isfinite(best.values).all() and step_cost(mdp, discount, is_tied):
        return TieBreak(best.policy, best.errors, is_tied)  # All best policies surely succeed, and equally soon.
    trace = trace_of(mdp)
    for narrowing in NARROWINGS:
        if (is_tied == is_chosen).all():
            break
        for policy, steps in _candidates(mdp, is_tied, best.policy, at_goal, start, progress):
            if (policy == best.policy).all():
                return TieBreak(policy, best.errors, is_tied, steps)
            own = optimise(mdp.chain(policy), discount, start, progress, best.values.copy)
            errors, falls_short = compared(best, own, trace)
            before, after = start.figure(best.values, best.errors), start.figure(best.values, errors)
            if (after.is_tight or not before.is_tight or after.value == 0) and not falls_short.any():
                return TieBreak(policy, errors, is_tied, steps)
        widths[falls_short if falls_short.any() else slice(None)] *= narrowing
        is_tied = is_chosen | best.ties(mdp.by_choice(widths))
    return TieBreak(best.policy, best.errors, is_tied)


def step_cost(mdp: SparseMdp, discount: float, is_taken: np.ndarray) -> float | None:
    """What each of these choices costs, if all cost the same and nothing is discounted: values then count steps."""
    if discount != 1 or len(mdp.reward_errors):
        return None
    rewards = items_of(mdp.rewards, is_taken)
    cost = -float(rewards.max(initial=-np.inf))
    return cost if cost > 0 and -cost == rewards.min(initial=np.inf) else None


def compared(best: Optimum, own: Optimum, trace: float = NEGLIGIBLE) -> tuple[np.ndarray, np.ndarray]:
    """Errors that also cover a policy's own values, and where those are too large."""
    with np.errstate(invalid="ignore"):
        errors = np.abs(own.values - best.values) + own.errors
    np.fmax(best.errors, errors, out=errors)
    return errors, (errors > _HARMLESS * np.abs(best.values)) & (errors > 4 * best.errors + trace)


def _candidates(
    mdp: SparseMdp, is_tied: np.ndarray, plain: np.ndarray, at_goal: np.ndarray, start: Start, progress: Progress
) -> Iterator[tuple[np.ndarray, np.ndarray | None]]:
    """Policies of tied choices with the best chance of the goal, the quickest first.

    Each surely comes to the end, or to states where it is the plain policy. So none circles where that would lose.
    """
    part, origins = mdp.only(is_tied), places_of(is_tied)
    likeliest = best_chance(part, at_goal, start, progress)
    if not start.figure(likeliest.values, likeliest.errors).is_tight:
        yield plain, None  # The chances cannot be told apart.
        return
    is_kept = marks_of(part, likeliest.policy) | likeliest.ties()
    part = part.only(is_kept)
    quick, steps = quickest(part, likeliest.policy == NO_CHOICE, progress)
    quick = np.where(quick == NO_CHOICE, plain, carried_back(quick, origins[is_kept]))
    del part
    if (
        not likeliest.errors.any()
        or not compared(likeliest, best_chance(mdp.chain(quick), at_goal, start, progress, likeliest.values))[1].any()
    ):
        yield quick, steps
    yield np.where(likeliest.policy == NO_CHOICE, plain, carried_back(likeliest.policy, origins)), None


def quickest(mdp: SparseMdp, is_hopeless: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    """A policy with the fewest steps, and minus those. It has no choice where no goal is in reach and no end sure."""
    ending, is_safe = surely_reaching(mdp, mdp.is_terminal())
    if is_safe.all():
        return fewest_steps(mdp, ending.order, Effort(progress))
    mdp = mdp.only(is_kept := is_safe | ~mdp.by_choice(is_hopeless))
    policy, steps = fewest_steps(mdp, surely_reaching(mdp, mdp.is_terminal())[0].order, Effort(progress))
    return carried_back(policy, places_of(is_kept)), steps
