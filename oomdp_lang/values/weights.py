"""Values as a weighted mean of the weights of active features, for every kind of store.

A store turns a state into a spot, a number by which it can find the state's features again. A table has one feature
a state. Choices are numbered with the ground actions first and the options after them; one that is not open in a
state is worth minus infinity.
"""

from typing import Any, NamedTuple, Protocol

import numpy as np

from oomdp_lang import limits
from oomdp_lang.errors import OomdpError
from oomdp_lang.native.intrinsics import random_below
from oomdp_lang.native.kernel import helper
from oomdp_lang.values.options import Options

NO_SPOT = -1
CLOSED = -np.inf


class Weights(NamedTuple):
    """By feature and column."""

    values: np.ndarray
    stamps: np.ndarray
    """The last episode, counted from 1, that updated the weight."""
    frequencies: np.ndarray
    """By feature: the episodes that updated a column, summed over the columns."""
    visits: np.ndarray
    """How often the choice was taken, for the methods that count."""


class Store(Protocol):
    @property
    def weights(self) -> Weights: ...
    @property
    def options(self) -> Options: ...
    @property
    def mask(self) -> np.ndarray: ...

    def has_room(self) -> bool:
        """Whether one more state can be observed."""

    def observe(self, state: np.ndarray) -> int:
        """The spot of a state that is not terminal, or a fault less one."""

    def worth(self, spot: int, choice: int) -> float: ...
    def choice_of(self, action: int) -> int:
        """The choice at the latest spot that stands for a ground action."""

    def feature_count(self, spot: int) -> int: ...
    def feature(self, spot: int, number: int) -> tuple[int, float]:
        """A feature's row and strength. The strengths of a spot sum to 1."""

    def column(self, spot: int, number: int, choice: int) -> int: ...
    def offset(self, spot: int, choice: int) -> float:
        """Minus infinity for a choice that is not open, unless its weight says so."""

    def gain(self, spot: int) -> float:
        """One over the sum of the squared strengths: it makes a step size mean the same in every store."""

    def overlap(self, spot: int, other: int) -> bool:
        """Whether learning at one spot may change the values at the other."""

    def advice(self, spot: int, option: int) -> int: ...
    def ground(self, action: int) -> int:
        """The ground action that a choice at the latest spot stands for."""

    def hold(self) -> None:
        """Notes which objects the choices at the latest spot stand for."""

    def carried(self, option: int, spot: int) -> int:
        """The option at the latest spot that is on the same objects as this one at the held spot."""


def check_table_size(size: int, used: int, columns: int) -> None:
    if size > limits.TABLE_BYTES:
        raise OomdpError(
            f"the value table has {used:,} rows of {columns:,} actions and options, and cannot grow past the limit of "
            f"{limits.TABLE_BYTES / 2**30:.0f} GiB; learn for fewer episodes, or with fewer objects"
        )


def new_weights(rows: int, columns: int, old: Weights | None = None, used: int = 0, key_words: int = 0) -> Weights:
    check_table_size(rows * (16 * columns + 8 * key_words), used, columns)
    weights = Weights(
        np.empty((rows, columns)),
        np.zeros((rows, columns), np.int32),
        np.zeros(rows, np.int64),
        np.zeros((rows, columns), np.float32),
    )
    for new, kept in zip(weights, old or (), strict=False):
        new[:used] = kept[:used]
    return weights


@helper
def value_of(store: Any, spot: int, choice: int) -> float:
    total = store.offset(spot, choice)
    for number in range(store.feature_count(spot)):
        row, strength = store.feature(spot, number)
        total += strength * store.weights.values[np.uint64(row), np.uint64(store.column(spot, number, choice))]
    return total


@helper
def frequency_of(store: Store, spot: int) -> float:
    """The episodic update frequency of a state."""
    total = -0.0
    for number in range(store.feature_count(spot)):
        row, strength = store.feature(spot, number)
        total += strength * store.weights.frequencies[np.uint64(row)]
    return total


@helper
def visits_of(store: Store, spot: int, choice: int) -> float:
    total = -0.0
    for number in range(store.feature_count(spot)):
        row, strength = store.feature(spot, number)
        total += strength * store.weights.visits[np.uint64(row), np.uint64(store.column(spot, number, choice))]
    return total


@helper
def count_visit(store: Store, spot: int, choice: int) -> None:
    for number in range(store.feature_count(spot)):
        row, strength = store.feature(spot, number)
        place = np.uint64(row), np.uint64(store.column(spot, number, choice))
        store.weights.visits[place] += strength * store.gain(spot)


@helper
def shift(store: Store, spot: int, choice: int, amount: float, episode: int) -> None:
    """Moves the value of a choice by an amount, and counts the update."""
    weights, scaled = store.weights, amount * store.gain(spot)
    for number in range(store.feature_count(spot)):
        row, strength = store.feature(spot, number)
        place = np.uint64(row), np.uint64(store.column(spot, number, choice))
        weights.values[place] += scaled * strength
        weights.frequencies[place[0]] += weights.stamps[place] != episode + 1
        weights.stamps[place] = episode + 1


@helper
def best_choice(store: Store, spot: int, count: int) -> tuple[float, int, bool]:
    """The best value among the first choices, the first choice that has it, and whether another has it too."""
    best, first, runner_up = value_of(store, spot, 0), 0, CLOSED
    for choice in range(1, count):
        value = value_of(store, spot, choice)
        first = choice if value > best else first
        runner_up = max(runner_up, min(best, value))
        best = max(best, value)
    return best, first, runner_up == best


@helper
def random_choice(store: Store, spot: int, count: int, floor: float, generator: np.ndarray) -> int:
    """One of the first choices that is worth the floor or more."""
    chosen, seen = random_below(generator, count), 0
    if value_of(store, spot, chosen) >= floor:
        return chosen
    for choice in range(count):
        is_candidate = value_of(store, spot, choice) >= floor
        seen += is_candidate
        chosen = choice if is_candidate & (random_below(generator, seen) == 0) else chosen
    return chosen
