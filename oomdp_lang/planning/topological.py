"""Topological value iteration (Dai and Goldsmith, 2007), with modified policy iteration in each segment of the states.

A segment leads only to itself and to earlier ones, so it is settled once and for all. Each round is one Gauss-Seidel
sweep over all its choices, and then a correction towards the values of the policy that this sweep chose.
"""

import math
from bisect import bisect
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, partial
from itertools import count, pairwise, zip_longest
from threading import Event
from typing import NamedTuple

import numpy as np

from oomdp_lang.cores import core_count
from oomdp_lang.native.coded import items_of
from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.native.team import Calls
from oomdp_lang.native.threads import red_black, run
from oomdp_lang.planning.bellman import TOLERANCE, backup, choice_backup, size_of_terms
from oomdp_lang.planning.correction import Aim, Correction
from oomdp_lang.planning.policy_system import Equations
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, SparseMdp, target_of

_LEAST_STATES, _MOST_SEGMENTS = 2**13, 256
_LEAST_FOR_PARTS = 2**19
_LEAST_FOR_HALVES, _WIDTHS_FOR_HALVES = 2**15, 8
_SECONDS_A_REPORT = 0.1


class _Settled(NamedTuple):
    has_settled: bool
    needs_factors: bool
    """Whether sweeps were too slow. Then they are not tried on the segments that wait for this one."""


class Segment(NamedTuple):
    first: int
    end: int
    needs: int
    """The last earlier state with choices that it leads to, or -1."""
    width: int
    """The greatest distance in the order between two of its states of which one leads to the other."""


def segments_of(mdp: SparseMdp) -> list[Segment]:
    found, least = np.empty((_MOST_SEGMENTS + 1, 4), np.int64), max(_LEAST_STATES, mdp.state_count // _MOST_SEGMENTS)
    return [Segment(*row) for row in found[: _find_segments(mdp, least, found)].tolist()]


def settle(
    mdp: SparseMdp,
    values: np.ndarray,
    discount: float,
    progress: Callable[[str], None],
    bonus: float = 0.0,
    tolerance: float = TOLERANCE,
    segments: list[Segment] | None = None,
    keeps_signs: bool = False,
    policy: np.ndarray | None = None,
) -> bool:
    """Moves values towards the optimal ones, and says whether they settled before the sweeps began to crawl.

    With a bonus, each backup also gains that share of its size. The caller may know that no value will change its sign.
    Given a policy, it leaves there the choices of the last sweeps.
    """
    segments, stop = segments or segments_of(mdp), Event()
    rewards, firsts = items_of(mdp.rewards), [segment.first for segment in segments]
    aim = Aim(discount, bonus, tolerance, not keeps_signs and bool(rewards.min(initial=0) < 0 < rewards.max(initial=0)))
    futures: list[Future[_Settled]] = []

    def report() -> None:
        progress(f"{mdp.state_count:,} states, sweeping from state {firsts[len(futures) - 1]:,}")

    def wait_for(count: int) -> None:
        while wait(futures[:count], _SECONDS_A_REPORT).not_done:
            report()

    # These threads are not the pool's, as they hand the parts of their segments to that.
    with ThreadPoolExecutor(core_count(), "oomdp-segment") as threads:
        try:
            for segment, following in zip_longest(segments, segments[1:]):
                wait_for(needed := bisect(firsts, segment.needs))
                needs_factors = needed > 0 and futures[needed - 1].result().needs_factors
                first, end = segment[:2]
                own = np.empty(end - first, np.int32) if policy is None else policy[first:end]
                work = partial(_settle, Equations(mdp, own, values, discount, bonus), aim, segment, needs_factors)
                may_overlap = following and following.needs < first or not all(future.done() for future in futures)
                if may_overlap and core_count() > 1:
                    futures.append(threads.submit(work, stop.is_set))
                else:  # Another thread would keep a heap of its own.
                    futures.append(Future())
                    futures[-1].set_result(work(report))
            wait_for(len(futures))
            return all(future.result().has_settled for future in futures)
        finally:
            stop.set()


def _settle(
    equations: Equations, aim: Aim, segment: Segment, needs_factors: bool, poll: Callable[[], bool | None]
) -> _Settled:
    """It polls after each sweep, and stops if told to."""
    (mdp, policy, values, *_), (first, end, _, width), correction = equations, segment, None
    policy[:] = NO_CHOICE
    # Each part that is added costs sweeps, so their number grows slowly.
    parts = max(1, 2 * math.isqrt((end - first) // _LEAST_FOR_PARTS * 2))
    # Stretches that are longer than any step read only their neighbours, so every other one can be swept at once.
    is_banded = 1 < parts < (end - first) / (2 * width + 2)
    halves = _halves(segment)
    bounds = _bounds(segment, 2 * parts if is_banded else parts) if parts > 1 else halves

    @cache
    def sweep(is_backward: bool, *cuts: int) -> Calls:
        stretches = [(low, policy[low - first : high - first]) for low, high in pairwise(cuts)]
        return Calls(red_black(partial(_improve, mdp, values, aim, is_backward), stretches))

    for done in count():
        found = run(sweep(done % 2 == 1, *(bounds if is_banded else halves if done or needs_factors else (first, end))))
        if poll() or not any(moves for moves, _ in found):
            break
        if done:  # Without cycles, one sweep has done it.
            correction = correction or Correction(equations, bounds, halves, needs_factors)
            if not correction.apply(aim, sum(changes for _, changes in found)):
                return _Settled(False, True)
    return _Settled(True, correction is not None and correction.needs_factors)


def _bounds(segment: Segment, parts: int) -> list[int]:
    return [segment.first + (segment.end - segment.first) * part // parts for part in range(parts + 1)]


def _halves(segment: Segment) -> list[int]:
    """The bounds of two halves and of a separator, which no step crosses. Unless that is thin, those of the whole."""
    first, end, _, width = segment
    if end - first < max(_LEAST_FOR_HALVES, _WIDTHS_FOR_HALVES * (width + 1)):
        return [first, end]
    return [first, middle := (first + end - width) // 2, middle + width + 1, end]


@scalar_kernel
def _find_segments(mdp: SparseMdp, least: int, found: np.ndarray) -> int:
    count, first, farthest, needs, width, states = 0, 0, 0, -1, 0, len(mdp.choice_starts) - 1
    for state in range(states):
        for entry in range(mdp.entry_starts[mdp.choice_starts[state]], mdp.entry_starts[mdp.choice_starts[state + 1]]):
            target = target_of(mdp, entry)
            is_news = (target > farthest) | (target > needs if target < first else abs(target - state) > width)
            if is_news and mdp.choice_starts[target] < mdp.choice_starts[target + 1]:
                farthest = max(farthest, target)
                needs, width = (target, width) if target < first else (needs, max(width, abs(target - state)))
        if (farthest <= state and state - first >= least) or state == states - 1:
            found[count, 0], found[count, 1], found[count, 2], found[count, 3] = first, state + 1, needs, width
            count, first, needs, width = count + 1, state + 1, -1, 0
    return count


@scalar_kernel
def _improve(
    mdp: SparseMdp, values: np.ndarray, aim: Aim, is_backward: bool, stretch: tuple[int, np.ndarray]
) -> tuple[bool, int]:
    """One sweep from a first state, which leaves its choices in the policy of the stretch.

    It says whether any value moved, and how many choices did.
    """
    (discount, bonus, tolerance, _), (first, policy), moves, changes = aim, stretch, False, 0
    for turn in range(len(policy)):
        state = first + (len(policy) - 1 - turn if is_backward else turn)
        value, choice = backup(mdp, values, discount, state, False)
        earlier = int(policy[state - first])
        if earlier != choice and earlier != NO_CHOICE:
            # Where a correction overshot, dawdling seems best. So a choice must gain more than the earlier one loses.
            kept = choice_backup(mdp, values, discount, state, earlier, False)
            if value - values[state] < values[state] - kept - 2 * bonus * abs(kept):
                value, choice = kept, earlier
        policy[state - first], changes = choice, changes + (choice != earlier)
        if choice != NO_CHOICE:
            if bonus:
                value += bonus * size_of_terms(mdp, values, choice)
            change, values[state] = abs(value - values[state]), value
            if not moves and change > tolerance * abs(value):
                moves = change > tolerance * size_of_terms(mdp, values, choice)
    return moves, changes
