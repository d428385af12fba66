"""Ragged arrays: one flat array, and the places at which its parts start."""

from functools import partial
from typing import Any

import numpy as np

from oomdp_lang.native.coded import recoded
from oomdp_lang.native.intrinsics import prefetch
from oomdp_lang.native.kernel import kernel, scalar_kernel
from oomdp_lang.native.threads import in_parts


def starts_of(counts: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(counts) + 1, np.int32)
    starts[1:] = counts
    np.cumsum(starts, out=starts, dtype=np.int32)
    return starts


def places_of(marks: np.ndarray) -> np.ndarray:
    """As `flatnonzero`, in half the memory."""
    places = np.empty(np.count_nonzero(marks) + 1, np.int32)
    _find_places(marks, places)
    return places[:-1]


@kernel
def _find_places(marks: np.ndarray, places: np.ndarray) -> None:
    count = 0
    for place in range(len(marks)):
        places[np.uint32(count)], count = place, count + marks[place]


def picked_starts(starts: np.ndarray, parts: np.ndarray) -> np.ndarray:
    """Where some parts of an array start, once they are gathered."""
    result = np.zeros(len(parts) + 1, np.int32)
    _pick_starts(starts, parts, result)
    return result


@kernel
def _pick_starts(starts: np.ndarray, parts: np.ndarray, result: np.ndarray) -> None:
    total = 0
    for position, part in enumerate(parts):
        total += starts[np.uint32(part + 1)] - starts[np.uint32(part)]
        result[position + 1] = total


def gathered(array: Any, starts: np.ndarray, parts: np.ndarray, new_starts: np.ndarray) -> Any:
    """Some parts of an array, one after another, each where `picked_starts` has put it."""

    def gather(items: np.ndarray) -> np.ndarray:
        result = np.empty(new_starts[-1], items.dtype)
        in_parts(lambda first, end: _gather(items, starts, parts[first:end], result[new_starts[first] :]), len(parts))
        return result

    return recoded(array, gather)


@scalar_kernel
def _gather(array: np.ndarray, starts: np.ndarray, parts: np.ndarray, result: np.ndarray) -> None:
    copied = np.uint64(0)
    for number, part in enumerate(parts):
        prefetch(array, starts[np.uint32(parts[min(number + 8, len(parts) - 1)])])
        for position in range(np.uint64(starts[np.uint32(part)]), np.uint64(starts[np.uint32(part + 1)])):
            result[copied] = array[position]
            copied += np.uint64(1)


def moved_entry_starts(
    entry_starts: np.ndarray, starts: np.ndarray, order: np.ndarray, new_starts: np.ndarray, new_entries: np.ndarray
) -> np.ndarray:
    """Where each choice's entries start, once the states are in that order and start at those choices and entries."""
    result = np.empty_like(entry_starts)
    result[-1] = entry_starts[-1]
    in_parts(partial(_move_starts, entry_starts, starts, order, new_starts, new_entries, result), len(order))
    return result


@scalar_kernel
def _move_starts(
    entry_starts: np.ndarray,
    starts: np.ndarray,
    order: np.ndarray,
    new_starts: np.ndarray,
    new_entries: np.ndarray,
    result: np.ndarray,
    first: int,
    end: int,
) -> None:
    for state in range(first, end):
        prefetch(entry_starts, starts[np.uint32(order[min(state + 8, end - 1)])])
        old = starts[np.uint32(order[state])]
        shift = new_entries[state] - entry_starts[old]
        for choice in range(new_starts[state + 1] - new_starts[state]):
            result[np.uint32(new_starts[state] + choice)] = entry_starts[np.uint32(old + choice)] + shift
