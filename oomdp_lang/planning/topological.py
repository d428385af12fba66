"""Topological value iteration (Dai and Goldsmith, 2007), with modified policy iteration in each segment of the states.

A segment leads only to itself and to earlier ones, so it is settled once and for all. Each round is one Gauss-Seidel
sweep over all its choices, and then a correction towards the values of the policy that this sweep chose.
"""

from collections.abc import Callable
from concurrent.futures import Future, wait
from threading import Event
from typing import NamedTuple

import numpy as np

from oomdp_lang.cores import core_count
from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.native.threads import pool
from oomdp_lang.planning.bellman import TOLERANCE, backup, choice_backup, size_of_terms
from oomdp_lang.planning.correction import Correction
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, SparseMdp, target_of

_LEAST_STATES, _MOST_SEGMENTS = 2**13, 256
_SECONDS_A_REPORT = 0.1


class _Aim(NamedTuple):
    discount: float
    bonus: float
    tolerance: float


class _Segment(NamedTuple):
    first: int
    end: int
    needs: int
    """The last earlier state with choices that it leads to, or -1."""


def settle(
    mdp: SparseMdp,
    values: np.ndarray,
    discount: float,
    progress: Callable[[str], None],
    bonus: float = 0.0,
    tolerance: float = TOLERANCE,
) -> bool:
    """Moves values towards the optimal ones, and says whether they settled before the sweeps began to crawl.

    With a bonus, each backup also gains that share of its size.
    """
    found, stop = np.empty((_MOST_SEGMENTS + 1, 3), np.int64), Event()
    least = max(_LEAST_STATES, mdp.state_count // _MOST_SEGMENTS)
    segments = [_Segment(*row) for row in found[: _find_segments(mdp, least, found)].tolist()]

    aim = _Aim(discount, bonus, tolerance)

    def report(segment: _Segment) -> None:
        progress(f"{mdp.state_count:,} states, sweeping from state {segment.first:,}")

    if core_count() == 1 or len(segments) == 1:
        return min(_settle(mdp, values, aim, segment, report, stop) for segment in segments)
    futures: list[Future[bool]] = []
    try:
        for segment in [*segments, _Segment(mdp.state_count, mdp.state_count, mdp.state_count)]:
            earlier = [future for future, other in zip(futures, segments, strict=False) if other.first <= segment.needs]
            while wait(earlier, _SECONDS_A_REPORT).not_done:
                report(segment)
            futures.append(pool().submit(_settle, mdp, values, aim, segment, lambda _: None, stop))
        return all(future.result() for future in futures)
    finally:
        stop.set()


def _settle(
    mdp: SparseMdp, values: np.ndarray, aim: _Aim, segment: _Segment, report: Callable[[_Segment], None], stop: Event
) -> bool:
    first, end, _ = segment
    policy, correction = np.full(end - first, NO_CHOICE, np.int32), None
    rounds = 0
    while _improve(mdp, values, aim, first, policy, rounds % 2 == 1):
        report(segment)
        if rounds:  # Without cycles, one sweep has done it.
            correction = correction or Correction(mdp, first, end)
            if stop.is_set() or not correction.apply(values, aim.discount, aim.bonus, policy):
                return False
        rounds += 1
    return True


@scalar_kernel
def _find_segments(mdp: SparseMdp, least: int, found: np.ndarray) -> int:
    count, first, farthest, needs, states = 0, 0, 0, -1, len(mdp.choice_starts) - 1
    for state in range(states):
        for entry in range(mdp.entry_starts[mdp.choice_starts[state]], mdp.entry_starts[mdp.choice_starts[state + 1]]):
            target = target_of(mdp, entry)
            if ((target > farthest) | ((target > needs) & (target < first))) and (
                mdp.choice_starts[target] < mdp.choice_starts[target + 1]
            ):
                farthest, needs = max(farthest, target), target if target < first else needs
        if (farthest <= state and state - first >= least) or state == states - 1:
            found[count, 0], found[count, 1], found[count, 2] = first, state + 1, needs
            count, first, needs = count + 1, state + 1, -1
    return count


@scalar_kernel
def _improve(mdp: SparseMdp, values: np.ndarray, aim: _Aim, first: int, policy: np.ndarray, is_backward: bool) -> bool:
    """One sweep, which leaves its choices in the policy. It says whether any value moved."""
    (discount, bonus, tolerance), moves = aim, False
    for turn in range(len(policy)):
        state = first + (len(policy) - 1 - turn if is_backward else turn)
        value, choice = backup(mdp, values, discount, state, False)
        earlier = int(policy[state - first])
        if earlier != choice and earlier != NO_CHOICE:
            # Where a correction overshot, dawdling seems best. So a choice must gain more than the earlier one loses.
            kept = choice_backup(mdp, values, discount, state, earlier, False)
            if value - values[state] < values[state] - kept - 2 * bonus * abs(kept):
                value, choice = kept, earlier
        policy[state - first] = choice
        if choice != NO_CHOICE:
            if bonus:
                value += bonus * size_of_terms(mdp, values, choice)
            change, values[state] = abs(value - values[state]), value
            if not moves and change > tolerance * abs(value):
                moves = change > tolerance * size_of_terms(mdp, values, choice)
    return moves
