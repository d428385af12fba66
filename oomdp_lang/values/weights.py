"""Q-values as a linear function of the active features, for every kind of store.

    Q(s, a) = Σ_i φ_i(s) w_{i,a}    where Σ_i φ_i(s) = 1

A store turns a state into a handle, a number by which it finds the state's features again. A table has one feature a
state. Choices are numbered with the ground actions first and the options after them. One that is illegal in a state
has the value minus infinity there.
"""

from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from oomdp_lang import limits
from oomdp_lang.errors import OomdpError
from oomdp_lang.native.kernel import helper
from oomdp_lang.values.options import Options
from oomdp_lang.values.policy import Values

NO_HANDLE = -1
ILLEGAL = -np.inf


class Weights(NamedTuple):
    """By feature and column, or in a table by cell."""

    values: np.ndarray
    stamps: np.ndarray
    """The last episode, counted from 1, that updated the weight."""
    frequencies: np.ndarray
    """By feature: the episodes that updated a column, summed over the columns."""
    visits: np.ndarray
    """How often the choice was taken, for the methods that count."""


class Observer(Protocol):
    """All that the episode loop asks of a store."""

    def has_room(self) -> bool:
        """Whether one more state can be observed."""

    def observe(self, state: np.ndarray) -> int:
        """The handle of a state that is not terminal, or a fault less one."""

    def q_value(self, handle: int, choice: int) -> float:
        """The value of a choice, by which the loop tells divergence."""

    def ground(self, action: int) -> int:
        """The ground action that a choice in the latest state stands for."""


class Store(Observer, Protocol):
    """Q-values, as the kernels of a TD learner see them."""

    @property
    def weights(self) -> Weights:
        """By feature and column."""

    @property
    def options(self) -> Options:
        """Those that have values beside the ground actions."""

    @property
    def mask(self) -> np.ndarray:
        """Which ground actions were legal in the state that was asked about last."""

    def choice_of(self, action: int) -> int:
        """The choice in the latest state that stands for a ground action."""

    def feature_count(self, handle: int) -> int:
        """The number of a state's active features."""

    def feature(self, handle: int, number: int) -> tuple[int, float]:
        """An active feature's row and strength φ."""

    def place(self, handle: int, number: int, choice: int) -> Any:
        """The index of a choice's weight for an active feature."""

    def slot_count(self, handle: int, count: int) -> int:
        """How many of the first choices a state has slots for. Those without one are illegal."""

    def choice_at(self, handle: int, slot: int) -> int:
        """The choice in a slot. They ascend."""

    def value_at(self, handle: int, slot: int) -> float:
        """The value of the choice in a slot."""

    def offset(self, handle: int, choice: int) -> float:
        """Minus infinity for an illegal choice, unless its weight says so."""

    def gain(self, handle: int) -> float:
        """1 / Σ φ²: it makes a step size mean the same in every store."""

    def overlap(self, handle: int, other: int) -> bool:
        """Whether learning in one state may change the values of the other."""

    def option_action(self, handle: int, option: int) -> int:
        """The choice that an option's policy makes in a state, or NO_ACTION."""

    def hold(self) -> None:
        """Notes which objects the choices in the latest state stand for."""

    def carried(self, option: int, handle: int) -> int:
        """The option in the latest state that is on the same objects as this one in the held state."""


Native = TypeVar("Native", bound=Observer, covariant=True)


class Growing(Protocol[Native]):
    """The Python side of a store. Kernels cannot allocate, so it makes room for them."""

    @property
    def native(self) -> Native:
        """What kernels get."""

    def grow(self) -> None:
        """Makes room for more states. It may replace `native`."""


class ValueStore(Growing[Store], Protocol):
    """A store that a learner fills, and from which its policy comes."""

    def frequencies_after(self, episode: int) -> np.ndarray:
        """The update frequencies of the features that were updated after so many episodes."""

    def frozen(self) -> Values:
        """A copy of the values of the ground actions."""


def check_table_size(size: int, used: int, columns: int) -> None:
    """Refuses a table of so many bytes if it passes the limit."""
    if size > limits.TABLE_BYTES:
        raise OomdpError(
            f"the value table has {used:,} rows of {columns:,} actions and options, and cannot grow past the limit of "
            f"{limits.TABLE_BYTES / 2**30:.0f} GiB; learn for fewer episodes, or with fewer objects"
        )


def new_weights(rows: int, columns: int, old: Weights | None = None, used: int = 0, key_words: int = 0) -> Weights:
    """Room for so many rows, with the used ones of the old weights."""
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
def value_of(store: Store, handle: int, choice: int) -> float:
    """Q(s, choice)."""
    total = store.offset(handle, choice)
    for number in range(store.feature_count(handle)):
        total += store.feature(handle, number)[1] * store.weights.values[store.place(handle, number, choice)]
    return total


@helper
def frequency_of(store: Store, handle: int) -> float:
    """The episodic update frequency of a state."""
    total = -0.0
    for number in range(store.feature_count(handle)):
        row, strength = store.feature(handle, number)
        total += strength * store.weights.frequencies[np.uint64(row)]
    return total


@helper
def visits_of(store: Store, handle: int, choice: int) -> float:
    """How often a choice was taken in a state, or in states that share its features."""
    total = -0.0
    for number in range(store.feature_count(handle)):
        total += store.feature(handle, number)[1] * store.weights.visits[store.place(handle, number, choice)]
    return total


@helper
def count_visit(store: Store, handle: int, choice: int) -> None:
    """Adds 1 to what `visits_of` gives."""
    for number in range(store.feature_count(handle)):
        strength = store.feature(handle, number)[1]
        store.weights.visits[store.place(handle, number, choice)] += strength * store.gain(handle)


@helper
def shift(store: Store, handle: int, choice: int, amount: float, episode: int) -> None:
    """Moves the value of a choice by an amount, and counts the update."""
    weights, scaled = store.weights, amount * store.gain(handle)
    for number in range(store.feature_count(handle)):
        row, strength = store.feature(handle, number)
        place = store.place(handle, number, choice)
        weights.values[place] += scaled * strength
        weights.frequencies[np.uint64(row)] += weights.stamps[place] != episode + 1
        weights.stamps[place] = episode + 1
