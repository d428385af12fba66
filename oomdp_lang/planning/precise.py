"""Howard's policy iteration in decimals of any length, for what doubles cannot certify.

Its bounds are those of `certificate`: values under which no choice has a positive advantage, rounding included.
"""

import decimal
from collections.abc import Iterator
from contextlib import contextmanager
from decimal import Decimal
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.planning.bellman import advantage
from oomdp_lang.planning.elimination import Elimination, NeverEnds
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, ROUNDOFF, SparseMdp
from oomdp_lang.progress import Progress

DIGITS = (50, 200, 800, 3200)
_GUARD_DIGITS = 12
_WORK_AN_ENTRY = 8


class TooMuchWork(Exception):
    """The limit on operations is reached."""


class TooFewDigits(Exception):
    """The margin for rounding, summed over an episode, outgrows the values."""


class Work:
    """A limit on operations. It does not go by the clock, so that every machine gives the same answer."""

    def __init__(self, limit: int, progress: Progress) -> None:
        self._limit, self._progress, self._done, self._told = limit, progress, 0.0, 0.0

    def spend(self, operations: int) -> None:
        digits = decimal.getcontext().prec
        self._done += operations * (1 + (digits / 200) ** 2)
        if self._done > self._limit:
            raise TooMuchWork
        if self._done > self._told + 1e5:
            self._told = self._done
            self._progress(f"solving in {digits} digits, at {self._done / self._limit:.0%} of the limit on work")


@contextmanager
def precision(digits: int) -> Iterator[Decimal]:
    """Gives more than the relative error of an operation."""
    with decimal.localcontext(decimal.Context(digits, Emin=decimal.MIN_EMIN, Emax=decimal.MAX_EMAX)):
        yield Decimal(10) ** (2 - digits)


def as_decimals(mdp: SparseMdp, work: Work) -> Any:
    """The MDP with lists for arrays, and decimals for doubles. Its probabilities sum to 1 in all their digits."""
    work.spend(_WORK_AN_ENTRY * len(mdp.targets))
    whole = [part.tolist() for part in mdp[:3]]
    chances, *rewards = ([+Decimal(number) for number in part.tolist()] for part in mdp[3:6])
    for first, end in pairwise(whole[1]):
        total = sum(chances[first:end])
        chances[first:end] = [chance / total for chance in chances[first:end]]
    return SparseMdp._make((*whole, chances, *rewards, Decimal(mdp.rounding)))


class PolicyIteration:
    """It starts from a policy that is discounted or surely ends, and raises NeverEnds if it comes to another."""

    def __init__(self, mdp: Any, roundoff: Decimal, policy: np.ndarray, discount: float | Decimal, work: Work) -> None:
        self._mdp, self._roundoff, self._discount, self._work = mdp, roundoff, Decimal(discount), work
        self.policy: list[int] = policy.tolist()
        self._factors: Elimination | None = None

    def optimal_values(self, errors: int = 0) -> list[Decimal]:
        """With -1 errors, each reward counts for as little as rounding allows."""
        return self._iterate(self._mdp, errors, True)

    def upper_bound(self) -> list[Decimal]:
        """On the optimal values, once those are found."""
        return self._iterate(self._mdp, 1, True)

    def lower_bound(self) -> list[Decimal]:
        """On the values of the current policy."""
        negated = self._mdp._replace(rewards=[-reward for reward in self._mdp.rewards])
        return [-value for value in self._iterate(negated, 1, False)]

    def advantages(self, values: list[Decimal]) -> np.ndarray:
        """Of every choice, each taken until it leads elsewhere."""
        found = (
            advantage(self._mdp, values, self._discount, self._roundoff, state, choice)
            for state in range(len(values))
            for choice in range(*self._mdp.choice_starts[state : state + 2])
        )
        return np.array([float(gain / escape) if escape else -np.inf for gain, _, escape, _ in found])

    def _iterate(self, mdp: Any, errors: int, may_switch: bool) -> list[Decimal]:
        """Goes on until no choice gains, with its advantage moved by so many times its error.

        For a bound, a choice that gains gets a bonus on its reward which outweighs that error.
        """
        policy = self.policy
        rewards = [Decimal(0) if choice == NO_CHOICE else mdp.rewards[choice] for choice in policy]
        terms = max(map(abs, [*mdp.rewards, *(error * 10**12 for error in mdp.reward_errors), 0]))
        scale = None
        while True:
            self._factors = self._factors or Elimination(mdp, policy, self._discount, self._work.spend)
            values, is_settled = self._factors.values(rewards), True
            self._work.spend(_WORK_AN_ENTRY * (len(mdp.targets) if may_switch else len(policy)))
            largest = max(terms, *map(abs, values))
            scale = largest if scale is None or errors <= 0 else scale
            if largest > 2 * scale:
                raise TooFewDigits
            noise = self._roundoff * 10**_GUARD_DIGITS * scale
            for state, chosen in enumerate(policy):
                most = 0 if errors > 0 else noise
                for choice in range(*mdp.choice_starts[state : state + 2]):
                    if not may_switch and choice != chosen:
                        continue
                    gain, error, _, _ = advantage(mdp, values, self._discount, self._roundoff, state, choice)
                    if gain + errors * error > most:
                        most, policy[state], is_settled = gain + errors * error, choice, False
                        rewards[state] = mdp.rewards[choice] + (2 * error + noise if errors > 0 else errors * error)
                if policy[state] != chosen:
                    self._factors = None
            if is_settled:
                return values


class Refinement(NamedTuple):
    """As doubles."""

    values: np.ndarray
    errors: np.ndarray
    policy: np.ndarray
    advantages: np.ndarray


def refinements(mdp: SparseMdp, policy: np.ndarray, discount: float, work: Work) -> Iterator[Refinement]:
    """Solutions in ever more digits, for as long as those narrow the bounds and the work lasts."""
    previous = None
    for digits in DIGITS:
        try:
            with precision(digits) as roundoff:
                iteration = PolicyIteration(as_decimals(mdp, work), roundoff, policy, discount, work)
                values, policy = iteration.optimal_values(), np.array(iteration.policy, np.int32)
                bounds = zip(values, iteration.lower_bound(), iteration.upper_bound(), strict=True)
                errors = [max(value - lower, upper - value, Decimal(0)) for value, lower, upper in bounds]
                if previous and not any(2 * error < earlier for error, earlier in zip(errors, previous, strict=True)):
                    return
                previous, advantages = errors, iteration.advantages(values)
        except (NeverEnds, TooFewDigits):
            continue  # The bonus outweighed a cycle's loss, or the values.
        except TooMuchWork:
            return
        doubles = np.array(values, np.float64)
        rounded = np.where(np.array(errors) != 0, np.nextafter(np.array(errors, np.float64), np.inf), 0.0)
        yield Refinement(doubles, rounded + ROUNDOFF * np.abs(doubles), policy, advantages)
