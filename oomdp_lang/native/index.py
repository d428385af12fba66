"""A hash index that numbers keys of a few words in the order of their arrival. A key keeps its row for good."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.intrinsics import prefetch
from oomdp_lang.native.kernel import helper, kernel

MISSING = -1
AHEAD = 16
"""How many keys before its look-up a slot is best fetched."""
_FIBONACCI = 0x9E3779B97F4A7C15 - 2**64
_DIRECT_BITS = 16


class Index(NamedTuple):
    keys: np.ndarray
    slots: np.ndarray
    size: np.ndarray
    """One word: the rows in use."""
    factor: int
    shift: int


def new_index(words: int, capacity: int, bits: int = 64) -> Index:
    """An empty index. Keys of few enough bits are their own slot numbers, and never collide."""
    slot_bits = (2 * capacity - 1).bit_length()
    is_direct = words == 1 and bits <= max(_DIRECT_BITS, slot_bits + 2)
    slots = np.full(2 ** (bits if is_direct else slot_bits), MISSING, np.int32)
    factor, shift = (1, 0) if is_direct else (_FIBONACCI, 64 - slot_bits)
    return Index(np.empty((capacity, words), np.int64), slots, np.zeros(1, np.int64), factor, shift)


def index_of(keys: np.ndarray, capacity: int = 0, bits: int = 64) -> Index:
    """An index of distinct keys, with room for as many as the capacity."""
    index = new_index(keys.shape[1], max(capacity, len(keys), 1), bits)
    index.keys[: len(keys)] = keys
    _enter_all(index, len(keys))
    return index


@helper
def _first_slot(index: Index, key: np.ndarray) -> int:
    hashed = key[0] * index.factor
    for word in range(1, index.keys.shape[1]):
        hashed = (hashed ^ (hashed >> 29) ^ key[word]) * index.factor
    return (hashed >> index.shift) & (len(index.slots) - 1)


@helper
def prefetch_slot(index: Index, key: np.ndarray) -> None:
    """Starts to fetch from memory what a look-up of the key will read first."""
    prefetch(index.slots, _first_slot(index, key))


@helper
def prefetch_key(index: Index, key: np.ndarray) -> None:
    """Starts to fetch what a look-up will read second, once the slot has had time to arrive."""
    if index.shift:
        prefetch(index.keys, max(0, index.slots[np.uint64(_first_slot(index, key))]) * index.keys.shape[1])


@helper
def slot_of(index: Index, key: np.ndarray) -> int:
    """The slot that holds the key's row, or else the free slot where it would go."""
    words, last, slot = index.keys.shape[1], len(index.slots) - 1, _first_slot(index, key)
    while index.shift:
        row = index.slots[np.uint64(slot)]
        if row == MISSING:
            break
        word = 0
        while word < words and index.keys[np.uint64(row), np.uint64(word)] == key[np.uint64(word)]:
            word += 1
        if word == words:
            break
        slot = (slot + 1) & last
    return slot


@helper
def find(index: Index, key: np.ndarray) -> int:
    return index.slots[np.uint64(slot_of(index, key))]


@helper
def enter(index: Index, key: np.ndarray) -> int:
    """The key's row. A new key takes the next one; the caller sees to it that there is room."""
    slot = np.uint64(slot_of(index, key))
    row = index.slots[slot]
    if row == MISSING:
        row = index.size[0]
        index.size[0] += 1
        index.slots[slot] = row
        for word in range(index.keys.shape[1]):
            index.keys[np.uint64(row), word] = key[word]
    return row


@helper
def enter_word(index: Index, word: int) -> int:
    """As `enter`, for an index of single words that may have any bits."""
    last = len(index.slots) - 1
    slot = np.uint64(((word * index.factor) >> index.shift) & last)
    while index.slots[slot] != MISSING:
        if index.keys[np.uint32(index.slots[slot]), 0] == word:
            return index.slots[slot]
        slot = np.uint64((np.int64(slot) + 1) & last)
    index.slots[slot], index.keys[index.size[0], 0] = index.size[0], word
    index.size[0] += 1
    return index.slots[slot]


@helper
def clear(index: Index) -> None:
    # Last in, first out: a key's path to its slot crosses only earlier keys.
    while index.size[0]:
        index.size[0] -= 1
        index.slots[slot_of(index, index.keys[index.size[0]])] = MISSING


@kernel
def _enter_all(index: Index, count: int) -> None:
    for row in range(count):
        prefetch_slot(index, index.keys[min(row + AHEAD, count - 1)])
        enter(index, index.keys[row])


@kernel
def row_of(index: Index, key: np.ndarray) -> int:
    return find(index, key)
