"""How far to trust each source and mapping: how often its advice turns out best, beyond what chance would give."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.kernel import helper
from oomdp_lang.values.renaming import NO_ACTION
from oomdp_lang.values.weights import Store, value_of, visits_of

KEPT_OPTIONS = 16
_FIRST_TRUST = 0.9
_TRIED = 0.5
"""With features a count of visits is a weighted mean, so it need not be whole."""


class Trust(NamedTuple):
    rate: float
    scores: np.ndarray
    kept: np.ndarray
    """The options that are still asked come first."""
    kept_count: np.ndarray
    shares: np.ndarray
    """By action, its share of the advice in the latest state, times the greatest trust among the advisers."""


def new_trust(options: int, actions: int, rate: float) -> Trust:
    return Trust(rate, np.full(options, _FIRST_TRUST), np.arange(options), np.array([options]), np.zeros(actions))


@helper
def most_trust(trust: Trust) -> float:
    most = 0.0
    for option in trust.kept[: trust.kept_count[0]]:
        most = max(most, trust.scores[option])
    return most


@helper
def poll(trust: Trust, store: Store, spot: int) -> float:
    """Sets the shares, and gives their sum."""
    total, most = 0.0, 0.0
    for action in range(len(trust.shares)):
        trust.shares[action] = 0.0
    for position in range(trust.kept_count[0]):
        option = trust.kept[position]
        advice, score = store.advice(spot, option), trust.scores[np.uint64(option)]
        if advice != NO_ACTION and score > 0:
            trust.shares[np.uint64(advice)] += score
            total, most = total + score, max(most, score)
    scale = most / total if total else 0.0
    for action in range(len(trust.shares)):
        trust.shares[action] *= scale
    return most


@helper
def judge(trust: Trust, store: Store, spot: int, best: tuple[float, int, bool]) -> None:
    """Scores the advice at a spot where it, the best action and at least one more have been tried."""
    tried = 0
    for action in range(len(store.mask)):
        tried += visits_of(store, spot, action) >= _TRIED
    if tried < 2 or visits_of(store, spot, best[1]) < _TRIED:
        return
    for option in trust.kept[: trust.kept_count[0]]:
        advice = store.advice(spot, option)
        if advice != NO_ACTION and visits_of(store, spot, advice) >= _TRIED:
            skill = ((value_of(store, spot, advice) >= best[0]) - 1 / tried) / (1 - 1 / tried)
            trust.scores[option] += trust.rate * (skill - trust.scores[option])


@helper
def prune(trust: Trust, store: Store) -> None:
    """Stops asking the least trusted tenth of a large library. One that never had advice to judge goes first."""
    kept, count = trust.kept, trust.kept_count[0]
    for _ in range(min(count - KEPT_OPTIONS, 1 + count // 10)):
        worst, least = 0, np.inf
        for position in range(count):
            score = trust.scores[kept[position]]
            score = -np.inf if score == _FIRST_TRUST else score
            worst, least = (position, score) if score < least else (worst, least)
        count -= 1
        kept[worst], kept[count] = kept[count], kept[worst]
        store.options.is_asked[kept[count]] = False
    trust.kept_count[0] = count
