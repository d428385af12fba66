"""Random changes to a sequence of actions, at all scales of time and size. An action is a record of words."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.model import types
from oomdp_lang.native.intrinsics import random_below, random_unit
from oomdp_lang.native.kernel import helper
from oomdp_lang.runtime.task import Task
from oomdp_lang.search.simulation import copy

_WORD = np.dtype([("is_real", "?"), ("is_ordered", "?"), *((name, "f8") for name in ("low", "high", "span", "blank"))])
_SMALLEST_STEP = 1e-3


class Arguments(NamedTuple):
    """By action, the length of its record and what each word may hold."""

    lengths: np.ndarray
    words: np.ndarray


def arguments_of(task: Task, drawn: np.ndarray) -> Arguments:
    """Records that were drawn at random give a scale to the arguments, whose bounds may lie in `requires`."""
    actions = task.model.actions
    words = np.zeros((len(actions), drawn.shape[1]), _WORD)
    for number, action in enumerate(actions):
        for field in action.fields:
            is_real, cells = types.is_real(field.type), slice(field.offset, field.offset + field.size)
            bounds = (field.values[0], field.values[-1]) if field.values else getattr(field.type, "bounds", None)
            low, high = bounds or (-1e18, 1e18)
            seen = drawn.view(np.float64 if is_real else np.int64)[drawn[:, 0] == number, cells]
            own, blank = words[number, cells], np.array(field.blank).view(np.float64) if is_real else field.blank
            own[:] = is_real, isinstance(field.type, types.Number), low, high, high - low if bounds else 1.0, blank
            if len(seen) > 1:
                own["span"] = np.where(np.ptp(seen, axis=0) > 0, np.ptp(seen, axis=0), own["span"])
    return Arguments(np.array([action.record_words for action in actions]), words)


@helper
def _number(record: np.ndarray, position: int, word: np.record) -> float:
    return record.view(np.float64)[position] if word.is_real else float(record[position])


@helper
def _set(record: np.ndarray, position: int, word: np.record, value: float) -> None:
    value = min(max(value, word.low), word.high)
    if word.is_real:
        record.view(np.float64)[position] = value + 0.0
    else:
        record[position] = int(np.floor(value + 0.5))


@helper
def shrink(arguments: Arguments, record: np.ndarray, share: float) -> None:
    """Keeps that share of each number's distance from its blank value."""
    for position in range(1, arguments.lengths[record[0]]):
        word = arguments.words[record[0], position]
        if word.is_ordered or not share:
            _set(record, position, word, word.blank + share * (_number(record, position, word) - word.blank))


@helper
def mutate(arguments: Arguments, plan: np.ndarray, first: int, drawn: np.ndarray, generator: np.ndarray) -> None:
    """Changes some steps from the first on. `drawn` is an action that is legal there, or has a negative first word."""
    end = min(len(plan), first + int((1.5 * len(plan)) ** random_unit(generator)))
    kind = random_unit(generator)
    if drawn[0] >= 0:
        for step in range(first, end):
            copy(plan[step], drawn)
    elif kind < 0.06:
        for step in range(first, len(plan) - 1):
            copy(plan[step], plan[step + 1])
    elif kind < 0.12:
        for step in range(len(plan) - 1, first, -1):
            copy(plan[step], plan[step - 1])
    elif kind < 0.2:
        share = max(0.0, 2 * random_unit(generator) - 0.5)
        for step in range(first, end):
            shrink(arguments, plan[step], share)
    elif arguments.lengths[plan[first, 0]] > 1:
        count = arguments.lengths[plan[first, 0]] - 1
        size, is_undone = 2 * _SMALLEST_STEP ** random_unit(generator), kind < 0.45
        for _ in range(int((count + 1) ** (random_unit(generator) ** 2))):
            _perturb(arguments, plan[first:end], 1 + random_below(generator, count), size, is_undone, generator)


@helper
def _perturb(
    arguments: Arguments, steps: np.ndarray, position: int, size: float, is_undone: bool, generator: np.ndarray
) -> None:
    """A change that is undone has the other sign in the second half, and so leaves a sum over time as it was."""
    action, unit = steps[0, 0], random_unit(generator)
    word = arguments.words[action, position]
    change = (2 * unit - 1) * max(size * word.span, 1.5 * (not word.is_real))
    for step in range(len(steps)):
        if steps[step, 0] == action:
            moved = _number(steps[step], position, word) + (-change if is_undone and 2 * step >= len(steps) else change)
            _set(
                steps[step],
                position,
                word,
                moved if word.is_ordered else word.low - 0.5 + unit * (word.high - word.low + 1),
            )
