"""A table's memory of its first tries of each action in each state, and how often a second try ends otherwise."""

import math
from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.native.intrinsics import mix
from oomdp_lang.native.kernel import helper
from oomdp_lang.values.weights import NO_SPOT, Store, best_choice

_KEPT_STEPS = 2**20
_KEPT_OUTCOMES = 2**12
_NOISY_TRIES = 12
"""So many tries of an action with chance in it are replayed; after that, fresh steps know better."""
_STEP = np.dtype([("spot", "i4"), ("action", "i4"), ("next_spot", "i8"), ("reward", "f8")], align=True)
_PLACE = np.dtype([("kept", "i8"), ("cursor", "i8"), ("unchanged", "i8")], align=True)


class Replay(NamedTuple):
    steps: np.ndarray
    place: np.ndarray
    outcomes: np.ndarray
    """The last outcomes of some recent pairs of state and action."""
    repeats: np.ndarray
    surprises: np.ndarray
    noise: np.ndarray
    """By action, from 0 for one that always ends alike to 1: the root of its share of surprises."""


def new_replay(actions: int, has_features: bool) -> Replay:
    """Features cannot tell that a state is the same again, so to them every action is noisy."""
    steps, outcomes = np.empty(1 if has_features else _KEPT_STEPS, _STEP), np.full(_KEPT_OUTCOMES, -1, _STEP)
    counts = np.zeros(actions), np.zeros(actions)
    return Replay(steps, np.zeros(1, _PLACE), outcomes, *counts, np.full(actions, float(has_features)))


@helper
def _write(record: np.record, step: Step) -> None:
    record.spot, record.action, record.next_spot, record.reward = step.spot, step.action, step.next_spot, step.reward


@helper
def record(replay: Replay, store: Store, step: Step) -> None:
    action, place = np.uint64(step.action), replay.place[0]
    last = replay.outcomes[np.uint64(mix(step.spot * len(store.mask) + step.action) & (_KEPT_OUTCOMES - 1))]
    if last.spot == step.spot and last.action == step.action:
        replay.repeats[action] += 1
        replay.surprises[action] += (last.next_spot != step.next_spot) | (last.reward != step.reward)
        if replay.surprises[action]:
            replay.noise[action] = math.sqrt(replay.surprises[action] / replay.repeats[action])
    _write(last, step)
    if store.weights.visits[np.uint64(step.spot), action] <= (_NOISY_TRIES if replay.noise[action] else 1):
        _write(replay.steps[place.kept & (len(replay.steps) - 1)], step)
        place.kept, place.unchanged = place.kept + 1, 0


@helper
def sweep(replay: Replay, store: Store, discount: float, count: int) -> None:
    """Replays so many steps, going backwards round the memory. It rests once a whole round has changed nothing."""
    place, values = replay.place[0], store.weights.values
    oldest = max(0, place.kept - len(replay.steps))
    for _ in range(count):
        if place.unchanged >= place.kept - oldest:
            break
        place.cursor = (place.cursor if place.cursor > oldest else place.kept) - 1
        step = replay.steps[np.uint64(place.cursor & (len(replay.steps) - 1))]
        pair = np.uint64(step.spot), np.uint64(step.action)
        tries = store.weights.visits[pair] if replay.noise[pair[1]] else 1.0
        future = 0.0 if step.next_spot == NO_SPOT else best_choice(store, step.next_spot, len(store.mask))[0]
        change = (step.reward + discount * future - values[pair]) / tries if tries <= _NOISY_TRIES else 0.0
        values[pair] += change
        place.unchanged = place.unchanged + 1 if abs(change) <= 1e-9 * abs(values[pair]) else 0
