"""The best long-run reward a step within each end component: its gain (Puterman, 8.5, 8.6 and 9.5).

For any relative values h, with A(s, a) = r + Σ p h(s') − h(s), the gain is at most the greatest A, and a policy's gain
is at least the least A among its recurrent states (Odoni, 1969). Relative value iteration proposes h, or in a large
graph discounted values do; then policy iteration. What doubles cannot certify is solved in decimals at a discount γ so
near 1 that (1 − γ) V is the gain.
"""

from decimal import Decimal
from itertools import count
from typing import NamedTuple

import numpy as np

from oomdp_lang import limits
from oomdp_lang.native.kernel import kernel
from oomdp_lang.planning.bellman import UNDERFLOW, advantage, choice_values
from oomdp_lang.planning.elimination import NeverEnds
from oomdp_lang.planning.figures import PRECISION, trace_of, unit_of
from oomdp_lang.planning.iteration import TOLERANCE, first_solve, sweeps_a_factorisation
from oomdp_lang.planning.precise import DIGITS, PolicyIteration, TooFewDigits, TooMuchWork, Work, as_decimals, precision
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, ROUNDOFF, SparseMdp, carried_back
from oomdp_lang.planning.structure import attract, links
from oomdp_lang.planning.topological import settle
from oomdp_lang.progress import Progress

_STEP = 0.75
"""The share of a backup that a sweep takes. Whole steps would never settle on a periodic model."""
_FEW_SWEEPS, _MOST_SOLVES = 200, 200
_FIRST_ENDING, _LEAST_ENDING = 3e-3, 1e-10
"""One less the discount that proposes a large graph's relative values."""
_LEAST_SHRINKING, _ROUGH = 100, 1e-4
_NARROW = PRECISION / 1000
"""Bounds this near leave room for the rounding of what is worked out from them."""
_SIDE_OPERATIONS = 5_000_000


class Gains(NamedTuple):
    """By state. Outside the components all are 0, and the policy has no choice."""

    values: np.ndarray
    errors: np.ndarray
    """Both the best gain and the policy's are within these of the values."""
    relative: np.ndarray
    policy: np.ndarray
    residuals: np.ndarray
    """For a chain: how far A may differ between two states of the component."""


def component_gains(
    mdp: SparseMdp, labels: np.ndarray, inner: np.ndarray, progress: Progress, refines: bool = True
) -> Gains:
    """For what `end_components` found. Unless it refines, it keeps to doubles."""
    zeros = np.zeros(mdp.state_count)
    if not len(inner):
        return Gains(zeros, zeros, zeros, np.full(mdp.state_count, NO_CHOICE, np.int32), zeros)
    part = mdp.of_choices(inner, np.bincount(mdp.owners()[inner], minlength=mdp.state_count))
    with np.errstate(all="ignore"):
        gains = _Components(part, labels, progress).gains()
        if refines and (is_loose := ~_is_narrow(gains, part)).any():
            is_nearly = gains.errors <= PRECISION / 4 * np.where(gains.values, np.abs(gains.values), unit_of(part))
            work = Work(_SIDE_OPERATIONS if is_nearly.all() else limits.DECIMAL_OPERATIONS, progress)
            gains = _in_decimals(part, labels, is_loose, gains, work)
    return gains._replace(policy=carried_back(gains.policy, inner))


def advantages(mdp: SparseMdp, relative: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A(s, a) of every choice, and a bound on its error."""
    found, errors = np.empty((2, len(mdp.rewards)))
    _advantages(mdp, relative, found, errors)
    return found, errors


@kernel
def _advantages(mdp: SparseMdp, relative: np.ndarray, found: np.ndarray, errors: np.ndarray) -> None:
    for state in range(len(relative)):
        for choice in range(mdp.choice_starts[state], mdp.choice_starts[state + 1]):
            gain, error, _, differs = advantage(mdp, relative, 1.0, ROUNDOFF, state, choice)
            found[choice], errors[choice] = gain, error + UNDERFLOW * differs


def by_label(combine: np.ufunc, labels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each item, the least or the greatest value among those with its label."""
    found = np.empty(labels.max(initial=0) + 1, values.dtype)
    found[labels] = values
    combine.at(found, labels, values)
    return found[labels]


def recurrent_classes(mdp: SparseMdp, policy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A label for each state, and which states the policy returns to for ever."""
    from scipy.sparse.csgraph import connected_components

    chain = mdp.chain(policy)
    steps = links(chain).tocoo()
    labels = connected_components(steps, connection="strong")[1]
    is_recurrent = ~np.isin(labels, labels[steps.row[labels[steps.row] != labels[steps.col]]])
    return labels, is_recurrent & ~chain.is_terminal()


def _is_narrow(gains: Gains, part: SparseMdp) -> np.ndarray:
    return gains.errors <= np.maximum(_NARROW * np.abs(gains.values), trace_of(part))


def _between(lower: np.ndarray, upper: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The middle, or 0 if that lies between them, and how far the bounds are from it."""
    values = np.where((lower > 0) | (upper < 0), lower / 2 + upper / 2, 0.0)
    errors = np.maximum(upper - values, values - lower) * (1 + ROUNDOFF)
    return np.where(np.isfinite(values), values, 0.0), np.where(np.isfinite(errors), errors, np.inf)


class _Components:
    """All components at once, in an MDP that has only their choices."""

    def __init__(self, part: SparseMdp, labels: np.ndarray, progress: Progress) -> None:
        self._part, self._labels, self._progress = part, labels, progress
        self._acts, self._owners = ~part.is_terminal(), part.owners()
        self._firsts = by_label(np.minimum, labels, np.arange(part.state_count))

    def gains(self) -> Gains:
        part = self._part
        relative, has_settled = self._by_discounting() if part.is_large else self._swept()
        best = self._bounded(part, relative, self._greedy(advantages(part, relative)[0]))
        if has_settled and _is_narrow(best, part).all():
            return best
        solved = self._iterated(part, relative, best.policy)
        if not _is_narrow(best := self._better(best, solved), part).all():
            best = self._better(best, self._bracketed(solved))
        return best

    def _bracketed(self, near: Gains) -> Gains:
        """Solves again with A for rewards, once raised and once lowered by its error.

        A state's rounding then counts only as often as the state is met, and the correction has all its digits.
        """
        found, errors = advantages(self._part, near.relative)
        errors, zeros = errors + 2 * ROUNDOFF * np.abs(found), np.zeros(len(self._acts))
        lowered, raised = (self._part._replace(rewards=found + s * errors, reward_errors=zeros[:0]) for s in (-1, 1))
        low = self._iterated(lowered, zeros, near.policy)
        high = self._iterated(raised, low.relative, low.policy)
        lower = np.nextafter(low.values - low.errors, -np.inf)
        values, errors = _between(lower, np.nextafter(high.values + high.errors, np.inf))
        return Gains(values, errors, near.relative, low.policy, near.residuals)

    @staticmethod
    def _better(old: Gains, new: Gains) -> Gains:
        is_better = (new.errors < old.errors) | (new.errors == old.errors) & (new.residuals < old.residuals)
        return Gains(*(np.where(is_better, one, other) for one, other in zip(new, old, strict=True)))

    def _most(self, by_choice: np.ndarray) -> np.ndarray:
        found = np.zeros(len(self._acts))
        found[self._acts] = np.maximum.reduceat(by_choice, self._part.choice_starts[:-1][self._acts])
        return found

    def _greedy(self, by_choice: np.ndarray) -> np.ndarray:
        policy = self._part.first_choices()
        best = np.flatnonzero(by_choice == self._most(by_choice)[self._owners])[::-1]
        policy[self._owners[best]] = best
        return policy

    def _bounded(self, mdp: SparseMdp, relative: np.ndarray, policy: np.ndarray) -> Gains:
        """The rewards themselves bound the gain too, which settles exactly those that are 0."""
        labels, is_recurrent = self._labels, recurrent_classes(mdp, policy)[1] | ~self._acts

        def bounds(found: np.ndarray, errors: np.ndarray | float) -> tuple[np.ndarray, np.ndarray]:
            least = np.where(is_recurrent, (found - errors)[policy] * self._acts, np.inf)
            return by_label(np.minimum, labels, least), by_label(np.maximum, labels, self._most(found + errors))

        lower, upper = bounds(*advantages(mdp, relative))
        lowest, highest = bounds(np.asarray(mdp.rewards), mdp.reward_errors if len(mdp.reward_errors) else 0.0)
        values, errors = _between(np.fmax(lower, lowest), np.fmin(upper, highest))
        return Gains(values, errors, relative, policy, np.nan_to_num(upper - lower, nan=np.inf, posinf=np.inf))

    def _swept(self) -> tuple[np.ndarray, bool]:
        """Relative value iteration, and whether it settled."""
        part, relative, last = self._part, np.zeros(self._part.state_count), _FEW_SWEEPS
        for sweep in count(1):
            backed_up = self._most(choice_values(part, relative, 1.0))
            change = backed_up - relative
            change -= change[self._firsts]
            if sweep % 4 == 1:
                sizes = by_label(np.maximum, self._labels, np.abs(backed_up))
                if (np.abs(change) <= TOLERANCE / 4 * sizes).all():
                    return relative, True
                self._progress(f"{part.state_count:,} states, relative values, sweep {sweep:,}")
            relative += _STEP * change
            if sweep == _FEW_SWEEPS:
                last = min(first_solve(part), sweeps_a_factorisation(part))
            if sweep >= last:
                break
        return relative, False

    def _by_discounting(self) -> tuple[np.ndarray, bool]:
        """Relative values from discounted ones, and whether they settled.

        Each round takes A less its greatest value for rewards, and so corrects what the discount left wrong before.
        """
        part, relative, ending, spread = self._part, np.zeros(len(self._acts)), _FIRST_ENDING, np.inf
        while ending > _LEAST_ENDING:
            found, errors = advantages(part, relative)
            best = self._most(found)
            highest = by_label(np.maximum, self._labels, best)
            earlier, spread = spread, (highest - best).max()
            noise = by_label(np.maximum, self._labels, 4 * ROUNDOFF * np.abs(relative) + self._most(errors))
            if (highest - best <= 4 * noise).all():
                return relative, True
            if not spread < earlier / _LEAST_SHRINKING:
                ending /= _LEAST_SHRINKING
            shaped = part._replace(rewards=found - highest[self._owners], reward_errors=np.zeros(0))
            values = by_label(np.minimum, self._labels, (best - highest) / ending)
            if not settle(shaped, values, 1 - ending, self._progress, tolerance=max(_ROUGH * ending, TOLERANCE)):
                break
            relative += values - values[self._firsts]
        return relative, False

    def _iterated(self, mdp: SparseMdp, relative: np.ndarray, policy: np.ndarray) -> Gains:
        """Policy iteration, with one recurrent class in each component. The last round only corrects rounding."""
        best, earlier = self._bounded(mdp, relative, policy), None
        for number in range(_MOST_SOLVES):
            self._progress(f"{mdp.state_count:,} states, relative values, round {number + 1}")
            found, errors = advantages(mdp, relative)
            greedy, noise = self._greedy(found), 16 * ROUNDOFF * np.abs(relative)
            improves = (found - errors)[greedy] > (found + errors)[policy] + noise
            policy = self._unichain(np.where(improves, greedy, policy), found)
            if (change := self._correction(policy, found[policy] * self._acts)) is None:
                break
            relative = relative + change
            if earlier is not None and (policy == earlier).all():
                break
            earlier = policy
        return self._better(best, self._bounded(mdp, relative, policy))

    def _unichain(self, policy: np.ndarray, found: np.ndarray) -> np.ndarray:
        """Leads all states to one class: that with the greatest A, which gains more than the last one if it is new."""
        part = self._part
        classes, is_recurrent = recurrent_classes(part, policy)
        scores = np.where(is_recurrent, found[policy], -np.inf)
        is_top = is_recurrent & (scores == by_label(np.maximum, self._labels, scores))
        is_kept = classes == by_label(np.maximum, self._labels, np.where(is_top, classes, -1))
        if (is_kept == is_recurrent).all():
            return policy
        arrives = attract(part.chain(policy), is_kept).reached()
        return np.where(arrives, policy, attract(part, arrives).via)

    def _correction(self, policy: np.ndarray, found: np.ndarray) -> np.ndarray | None:
        """Solves g + (I − P) x = A, with the gain in place of x at each component's first state."""
        from scipy.sparse import csr_array, diags_array
        from scipy.sparse.linalg import splu

        chain, states = self._part.chain(policy), np.arange(len(policy))
        steps, is_first = links(chain, np.asarray(chain.probabilities)), self._firsts == states
        moves = steps - diags_array(steps.diagonal())
        system = (diags_array(moves.sum(axis=1)) - moves) @ diags_array(1.0 - is_first)
        system += csr_array((np.ones(len(states)), (states, self._firsts)), system.shape)
        try:
            change = splu(system.tocsc()).solve(found)
        except RuntimeError:
            return None
        return np.where(is_first, 0.0, change) if np.isfinite(change).all() else None


def _in_decimals(part: SparseMdp, labels: np.ndarray, is_loose: np.ndarray, gains: Gains, work: Work) -> Gains:
    """In a component, the gain lies between the least and the greatest (1 − γ) V, at any discount."""
    is_kept = is_loose[part.owners()]
    loose, origins, states = part.only(is_kept), np.flatnonzero(is_kept), np.flatnonzero(is_loose)
    policy = np.where(is_loose, np.searchsorted(origins, gains.policy), NO_CHOICE)
    for digits in DIGITS:
        try:
            with precision(digits) as roundoff:
                exact, ending = as_decimals(loose, work), Decimal(10) ** -(digits * 2 // 5)
                # With all rewards positive, the values have one size even where the gain is 0.
                lift = 2 * max(map(abs, exact.rewards)) + 2 * max(exact.reward_errors, default=0)
                exact = exact._replace(rewards=[reward + lift for reward in exact.rewards])
                iteration = PolicyIteration(exact, roundoff, policy, 1 - ending, work)
                values, policy = np.array(iteration.optimal_values()), np.array(iteration.policy, np.int32)
                slack = 10 * roundoff * lift
                lower = (np.array(iteration.lower_bound()) * ending - lift - slack).astype(np.float64)
                upper = (np.array(iteration.upper_bound()) * ending - lift + slack).astype(np.float64)
                relative = values - values[by_label(np.minimum, labels, np.arange(len(labels)))]
        except (NeverEnds, TooFewDigits):
            continue
        except TooMuchWork:
            break
        lower = by_label(np.minimum, labels, np.nextafter(lower, -np.inf))
        upper = by_label(np.maximum, labels, np.nextafter(upper, np.inf))
        found = Gains(*_between(lower, upper), relative.astype(np.float64), carried_back(policy, origins), gains.errors)
        is_better = is_loose & (found.errors < gains.errors)
        has_stalled = digits > DIGITS[0] and not (found.errors < gains.errors / 2)[states].any()
        residuals = np.where(is_better, np.inf, gains.residuals)
        gains = Gains(*(np.where(is_better, new, old) for new, old in zip(found, gains, strict=True)))
        gains = gains._replace(residuals=residuals)
        if has_stalled or _is_narrow(gains, part).all():
            break
    return gains
