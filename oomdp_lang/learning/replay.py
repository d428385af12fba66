"""A table's memory of its first tries of each action in each state, and how often a second try ends otherwise."""

import math
from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Step
from oomdp_lang.native.intrinsics import mix
from oomdp_lang.native.kernel import helper
from oomdp_lang.values.weights import NO_SPOT, Store, best_choice

_KEPT_STEPS = 2**20
_NOISY_TRIES = 12
"""So many tries of an action with chance in it are replayed; after that, fresh steps know better."""
_STEP = np.dtype([("spot", "i4"), ("action", "i4"), ("next_spot", "i8"), ("reward", "f8")], align=True)
_PLACE = np.dtype([("kept", "i8"), ("cursor", "i8"), ("unchanged", "i8")], align=True)


class Replay(NamedTuple):
    steps: np.ndarray
    place: np.ndarray
    repeats: np.ndarray
    surprises: np.ndarray
    noise: np.ndarray
    """By action, from 0 for one that always ends alike to 1: the root of its share of surprises."""


def new_replay(actions: int, has_features: bool) -> Replay:
    """Features cannot tell that a state is the same again, so to them every action is noisy."""
    steps = np.empty(1 if has_features else _KEPT_STEPS, _STEP)
    counts = np.zeros(actions), np.zeros(actions)
    return Replay(steps, np.zeros(1, _PLACE), *counts, np.full(actions, float(has_features)))


@helper
def has_varied(store: Store, spot: int, action: int) -> bool:
    """Whether an action has led to different states or rewards from this row of a table."""
    return store.weights.outcomes[np.uint64(spot), np.uint64(action)] < 0


@helper
def record(replay: Replay, store: Store, step: Step) -> None:
    pair, place, outcomes = (np.uint64(step.spot), np.uint64(step.action)), replay.place[0], store.weights.outcomes
    outcome, action = 1 + (mix(step.next_spot + np.float64(step.reward).view(np.int64)) & (2**30 - 1)), pair[1]
    is_first, is_surprise = outcomes[pair] == 0, abs(outcomes[pair]) != outcome
    outcomes[pair] = -outcome if outcomes[pair] < 0 or (is_surprise and not is_first) else outcome
    if not is_first:
        replay.repeats[action] += 1
        replay.surprises[action] += is_surprise
        if replay.surprises[action]:
            replay.noise[action] = math.sqrt(replay.surprises[action] / replay.repeats[action])
    if is_first or (replay.noise[action] and store.weights.visits[pair] <= _NOISY_TRIES):
        kept = replay.steps[place.kept & (len(replay.steps) - 1)]
        kept.spot, kept.action, kept.next_spot, kept.reward = step.spot, step.action, step.next_spot, step.reward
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
        tries = store.weights.visits[pair] if has_varied(store, step.spot, step.action) else 1.0
        future = 0.0 if step.next_spot == NO_SPOT else best_choice(store, step.next_spot, len(store.mask))[0]
        change = (step.reward + discount * future - values[pair]) / tries if tries <= _NOISY_TRIES else 0.0
        values[pair] += change
        place.unchanged = place.unchanged + 1 if abs(change) <= 1e-9 * abs(values[pair]) else 0
