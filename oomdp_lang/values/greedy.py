"""Greedy choices. All choices of the highest value are equally likely."""

import numpy as np

from oomdp_lang.native.intrinsics import random_below, skip_draws
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.values.weights import ILLEGAL, Store, value_of

ANY_LEGAL = -np.finfo(np.float64).max
_FEW_CHOICES = 6


@helper
def keep_best(
    best: float, greedy: int, ties: int, value: float, action: int, generator: np.ndarray
) -> tuple[float, int, int]:
    """The best value, a greedy action and the number of ties, after one more action (reservoir sampling)."""
    if value >= best:
        best, ties = value, 1 if value > best else ties + 1
        greedy = action if ties == 1 or random_below(generator, ties) == 0 else greedy
    return best, greedy, ties


@helper
def to_greedy_shares(values: np.ndarray) -> None:
    """Replaces the values of one state's actions by the probability of each under the greedy policy."""
    best, ties = ILLEGAL, 0
    for value in values:
        best, ties = max(best, value), 1 if value > best else ties + (value == best)
    for action in range(len(values)):
        values[action] = (values[action] == best) / ties


def greedy_shares(q: np.ndarray) -> np.ndarray:
    """The greedy policy, by state and action. An illegal action has no share."""
    shares = np.array(q, np.float64, order="C")
    _share_rows(shares)
    return shares * (q > ILLEGAL)


@kernel
def _share_rows(rows: np.ndarray) -> None:
    for row in range(len(rows)):
        to_greedy_shares(rows[row])


@helper
def best_choice(store: Store, handle: int, count: int) -> tuple[float, int, bool]:
    """The best value among the first choices, the first choice that has it, and whether another has it too.

    A learner calls this at every step, so it leaves the rare tie to `random_choice`.
    """
    best, first, runner_up = store.value_at(handle, 0), 0, ILLEGAL
    for slot in range(1, store.slot_count(handle, count)):
        value = store.value_at(handle, slot)
        first = slot if value > best else first
        runner_up = max(runner_up, min(best, value))
        best = max(best, value)
    return best, store.choice_at(handle, first), runner_up == best


@helper
def random_choice(store: Store, handle: int, count: int, floor: float, generator: np.ndarray) -> int:
    """One of the first choices whose value is the floor or more.

    A choice without a slot uses up its draw too, so that a seed gives the same run however the values are laid out.
    """
    first, drawn, seen, passed = random_below(generator, count), 0, 0, 0
    serves = value_of(store, handle, first) >= floor
    # Among a few ties the processor cannot predict this, and the loop costs less than its wrong guesses.
    if (floor == ANY_LEGAL or count > _FEW_CHOICES) and serves:
        return first
    for slot in range(store.slot_count(handle, count)):
        choice, is_candidate = store.choice_at(handle, slot), store.value_at(handle, slot) >= floor
        skip_draws(generator, choice - passed)
        seen, passed = seen + is_candidate, choice + 1
        drawn = choice if is_candidate & (random_below(generator, seen) == 0) else drawn
    skip_draws(generator, (0 if serves else count) - passed)
    return first if serves else drawn
