"""Modified policy iteration in doubles: Gauss-Seidel sweeps, and a sparse LU solve where they crawl (Puterman, 6.5).

    V(s) ← max over a of (r + γ Σ p V(s')) / (1 − γ p(s | s, a)), summed over the s' other than s

It only proposes values. What they are worth is for `certificate` to say.
"""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.native.slices import budgets
from oomdp_lang.native.threads import pool
from oomdp_lang.planning.bellman import TOLERANCE, backup, best_excess, excesses, size_of_terms, total_excess
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, ROUNDOFF, SparseMdp, marks_of
from oomdp_lang.planning.structure import attract, links
from oomdp_lang.planning.topological import Segment, segments_of, settle
from oomdp_lang.progress import Progress

Guess = Callable[[], np.ndarray]
"""Makes values to start from, which the solver may overwrite. So no copy is kept for a second try."""

_FIRST_SWEEPS, _MOST_FIRST_SWEEPS, _FIRST_ENTRIES = 200, 2000, 5_000_000
"""A tiny MDP gets more first sweeps, as they take far less time than importing SciPy."""
_STRETCH, _WAKE_EVERY = 512, 8
_WILDEST_ESTIMATE = 1e100
_MOST_SOLVES, _MOST_REPEATS = 200, 2
_DISSECTION = 10
"""Nested dissection takes this many times the cube of a separator's size (George, 1973)."""


class Effort(NamedTuple):
    """How to go about an MDP, and what earlier work has shown of it."""

    progress: Progress
    may_correct: bool = True
    """Without corrections, a large MDP is only swept like a small one, which keeps level values exactly level."""
    looseness: float = 1.0
    """A factor on the tolerance and the margins of a large graph."""
    segments: list[Segment] | None = None
    """They also serve for the MDP with other rewards or fewer choices."""
    sweeps_suffice: bool = True
    """Whether the values took no factorisation of the whole. If sweeps crawled for them, they would for bounds too."""


def first_estimate(mdp: SparseMdp, order: np.ndarray, discount: float) -> np.ndarray:
    """One backup of each state, in an order in which each has a way to an earlier one."""
    values = np.where(mdp.is_terminal(), 0.0, np.nan)
    _estimate(mdp, order, values, discount)
    return values


def estimate_from_the_end(mdp: SparseMdp, discount: float) -> np.ndarray:
    """A first estimate, which begins with the states that have a way to an end."""
    ending = attract(mdp, mdp.is_terminal())
    order = np.concatenate([ending.order, np.flatnonzero(~ending.reached())[::-1]], dtype=np.int32)
    return first_estimate(mdp, order, discount)


def converge(mdp: SparseMdp, guess: Guess, discount: float, effort: Effort) -> tuple[np.ndarray, np.ndarray, Effort]:
    """Values that moved from a guess towards the optimal ones, until they settled or doubles could do no better.

    With them comes a greedy policy.
    """

    def first_values() -> np.ndarray:
        values = guess()
        values[~np.isfinite(values) | mdp.is_terminal()] = 0.0
        return values

    if mdp.is_large and effort.may_correct:
        segments, values = pool().submit(lambda: effort.segments or segments_of(mdp)), first_values()
        effort, policy = effort._replace(segments=segments.result()), np.empty(mdp.state_count, np.int32)
        tolerance = TOLERANCE * effort.looseness
        if settle(mdp, values, discount, effort.progress, 0.0, tolerance, effort.segments, policy=policy):
            np.maximum(policy, mdp.first_choices(), out=policy)  # A sweep chooses nothing where all choices fail.
            return values, _ending(mdp, values, discount, policy), effort._replace(sweeps_suffice=True)
    values = first_values()  # Sweeps would take long to undo a correction that overshot.
    states = np.flatnonzero(~mdp.is_terminal()).astype(np.int32)
    is_moving = np.ones(-(-len(states) // _STRETCH), np.bool_)
    sweeps, next_solve, solved = 0, _first_sweeps(mdp), list[int]()
    cost = None
    for budget in budgets(100):
        sweeps = _sweeps(mdp, states, values, discount, is_moving, sweeps, min(sweeps + budget, next_solve))
        if not is_moving.any():
            break
        effort.progress(f"{mdp.state_count:,} states, sweep {sweeps:,}")
        if sweeps >= next_solve and cost is None:
            cost = sweeps_a_factorisation(mdp)
            next_solve = min(first_solve(mdp), _first_sweeps(mdp) + cost)
        if sweeps >= next_solve:
            policy = _greedy_policy(mdp, values, discount)
            chain = mdp.chain(policy)
            solved.append(zlib.crc32(policy.tobytes()))
            change = total_excess(chain, discount, best_excess(chain, values, discount)[0])
            if change is None or len(solved) > _MOST_SOLVES or solved.count(solved[-1]) > _MOST_REPEATS:
                break
            values += change
            is_moving[:], next_solve = True, sweeps + 10 + min(cost or 0, mdp.state_count // 100)
    return values, _greedy_policy(mdp, values, discount), effort._replace(sweeps_suffice=not solved)


def first_solve(mdp: SparseMdp) -> int:
    """The sweeps to try before a factorisation, whose cost can grow much faster than the states."""
    return _first_sweeps(mdp) + mdp.state_count // 20


def _first_sweeps(mdp: SparseMdp) -> int:
    return max(_FIRST_SWEEPS, min(_MOST_FIRST_SWEEPS, _FIRST_ENTRIES // (len(mdp.targets) + 1)))


def sweeps_a_factorisation(mdp: SparseMdp) -> int:
    """About as many as cost what a factorisation does: in the band of the Cuthill-McKee order, or by dissection."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    steps = links(mdp)
    places, pairs = np.argsort(reverse_cuthill_mckee(steps)), steps.tocoo()
    width = float(np.abs(places[pairs.row] - places[pairs.col]).max())
    dissected = _DISSECTION * width * max(mdp.state_count, width**2)
    return int(min(mdp.state_count * width**2, dissected) / len(mdp.targets))


def _greedy_policy(mdp: SparseMdp, values: np.ndarray, discount: float) -> np.ndarray:
    if mdp.is_chain:
        return mdp.first_choices()
    return _ending(mdp, values, discount, best_excess(mdp, values, discount)[1])


def _ending(mdp: SparseMdp, values: np.ndarray, discount: float, policy: np.ndarray) -> np.ndarray:
    """At discount 1 it surely ends: where rounding hides the cost of circling, it takes a choice that leads on."""
    if discount == 1 and not mdp.is_chain:
        ends = attract(mdp, mdp.is_terminal(), marks_of(mdp, policy)).reached()
        for share in (ROUNDOFF, 100 * TOLERANCE, np.inf):
            if not ends.all():
                best = best_excess(mdp, values, 1.0)[0]
                with np.errstate(invalid="ignore"):
                    is_worse = excesses(mdp, values, 1.0) < (best - share * np.abs(values))[mdp.owners()]
                way = attract(mdp, ends, ~is_worse)
                policy, ends = np.where(way.reached() & ~ends, way.via, policy), way.reached()
    return policy


@scalar_kernel
def _estimate(mdp: SparseMdp, order: np.ndarray, values: np.ndarray, discount: float) -> None:
    for state in order:
        value = backup(mdp, values, discount, state, True)[0]
        values[state] = value if abs(value) < _WILDEST_ESTIMATE else 0.0


@scalar_kernel
def _sweeps(
    mdp: SparseMdp, states: np.ndarray, values: np.ndarray, discount: float, is_moving: np.ndarray, done: int, last: int
) -> int:
    """Sweeps until the last or until nothing changes, and gives their number so far.

    A stretch of states that did not change rests, but for every few sweeps and the one that confirms the end.
    """
    is_quiet = False
    while done < last or is_quiet:
        wakes_all, is_quiet, done = is_quiet or done % _WAKE_EVERY == 0, True, done + 1
        for stretch in range(len(is_moving)):
            if wakes_all or is_moving[stretch]:
                moves = False
                for state in states[stretch * _STRETCH : (stretch + 1) * _STRETCH]:
                    value, choice = backup(mdp, values, discount, state, False)
                    change, values[np.uint64(state)] = abs(value - values[np.uint64(state)]), value
                    if not moves and change > TOLERANCE * abs(value):
                        moves = choice != NO_CHOICE and change > TOLERANCE * size_of_terms(mdp, values, choice)
                is_moving[stretch], is_quiet = moves, is_quiet and not moves
        if is_quiet and wakes_all:
            break
    return done
