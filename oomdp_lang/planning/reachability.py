"""The best chance of reaching the goal. The graph alone decides where it is 0 or 1 (Baier and Katoen, 10.6)."""

import numpy as np

from oomdp_lang.planning.bellman import choice_values
from oomdp_lang.planning.figures import Start
from oomdp_lang.planning.iteration import Progress
from oomdp_lang.planning.optimum import Optimum, optimise
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, ROUNDOFF, SparseMdp, carried_back
from oomdp_lang.planning.structure import attract, surely_reaching


def best_chance(
    mdp: SparseMdp, at_goal: np.ndarray, start: Start, progress: Progress, guess: np.ndarray | None = None
) -> Optimum:
    """Its policy has no choice where the goal cannot be reached."""
    surely, is_safe = surely_reaching(mdp, at_goal)
    is_sure, errors = surely.reached(), np.zeros(mdp.state_count)
    if is_sure.all():
        return Optimum(errors + 1, errors, surely.via, np.zeros(len(is_safe), np.float32))
    owners, is_open = mdp.owners(), attract(mdp, at_goal).reached() & ~is_sure
    shortfalls = np.where(is_sure[owners] & ~is_safe, np.float32(np.inf), np.float32(0))
    if not is_open.any():
        return Optimum(errors + is_sure, errors, surely.via, shortfalls)
    part = mdp.only(is_open[owners]).paying(0.0)
    arrivals = choice_values(part, is_sure.astype(np.float64), 1.0)
    rounding = 2 * part.rounding + ROUNDOFF * np.diff(part.entry_starts)
    best = optimise(part._replace(rewards=arrivals, reward_errors=rounding * arrivals), 1.0, start, progress, guess)
    shortfalls[is_open[owners]] = best.shortfalls
    policy = np.where(best.policy == NO_CHOICE, surely.via, carried_back(best.policy, np.flatnonzero(is_open[owners])))
    return Optimum(np.clip(best.values + is_sure, 0, 1), best.errors, policy, shortfalls)
