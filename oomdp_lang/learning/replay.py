"""A table's memory of its steps. Each distinct one is kept with a count, and replayed when the values after it change.

An untried action is worth its forecast and a bonus. That is also the hope for an outcome that has not been seen yet.
"""

import math
from typing import NamedTuple

import numpy as np

from oomdp_lang.native.index import Index, enter, index_of
from oomdp_lang.native.kernel import helper
from oomdp_lang.values.renaming import NO_ACTION
from oomdp_lang.values.weights import CLOSED, NO_SPOT

_NONE = -1
_BORROWED_TRIES = 3.0
"""A pair's variance starts from that of its action in all states, which counts as so many tries."""
_LOOKS_A_DOUBLING = 16
_REPLAYS_A_STEP, _MOST_WORK_A_STEP, _MOST_DEBT = 4, 2000, 64


def _record(reals: str, integers: str, short: str = "") -> np.dtype:
    kinds = zip((reals, integers, short), ("f8", "i8", "i4"), strict=True)
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


ROW = _record("value announced forecast", "visits", "arrival best_tried choice backer is_queued")
"""The value is announced to the rows before it, the latest of which is the arrival. The choice lasts until a change."""
PAIR = _record("reward variance error advantage", "tries", "outcome")
_OUTCOME = _record("", "count", "row next_row sibling other_arrival")
_ACTION = _record("repeats surprises squares variance doubt", "")
_NOW = _record("alpha bonus floor caution tolerance", "rows first_tries head tail work earning")


class Replay(NamedTuple):
    discount: float
    now: np.ndarray
    values: np.ndarray
    rows: np.ndarray
    pairs: np.ndarray
    actions: np.ndarray
    outcomes: np.ndarray
    numbering: Index
    """Of the outcomes."""
    queue: np.ndarray
    """A ring of the rows whose next rows have changed."""


def new_replay(values: np.ndarray, actions: int, discount: float, alpha: float) -> Replay:
    now = np.zeros(1, _NOW)
    now["alpha"], now["floor"], now["earning"] = alpha, CLOSED, _REPLAYS_A_STEP * actions
    rows, pairs, outcomes = np.zeros(0, ROW), np.zeros((0, actions), PAIR), np.zeros(0, _OUTCOME)
    index, queue = index_of(np.zeros((0, 1), np.int64)), np.zeros(0, np.int32)
    return with_room(
        Replay(discount, now, values, rows, pairs, np.zeros(actions, _ACTION), outcomes, index, queue), values
    )


def with_room(replay: Replay, values: np.ndarray) -> Replay:
    """For a table that has grown to these values, and for one more outcome."""
    now, used = replay.now[0], int(replay.numbering.size[0])
    if len(values) > len(replay.rows):
        waiting = replay.queue.take(np.arange(now["head"], now["tail"]), mode="wrap")
        now["head"], now["tail"] = 0, len(waiting)
        queue = lengthened(waiting, 1 << len(values).bit_length())
        replay = replay._replace(
            values=values,
            rows=lengthened(replay.rows, len(values)),
            pairs=lengthened(replay.pairs, len(values)),
            queue=queue,
        )
    if used == len(replay.outcomes):
        room = max(2**12, 2 * used)
        replay = replay._replace(
            outcomes=lengthened(replay.outcomes, room), numbering=index_of(replay.numbering.keys[:used], room)
        )
    return replay


def lengthened(array: np.ndarray, length: int) -> np.ndarray:
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    longer.reshape(-1).view(np.uint8)[: array.nbytes] = array.reshape(-1).view(np.uint8)  # Records copy slowly.
    return longer


def size_in_bytes(replay: Replay) -> int:
    return sum(
        part.nbytes for part in (replay.rows, replay.pairs, replay.outcomes, *replay.numbering[:2], replay.queue)
    )


def take_stock(replay: Replay, doubt: float) -> None:
    """Works out how noisy each action is, and how much replay a step pays for."""
    now, actions = replay.now[0], replay.actions
    actions["variance"] = (actions["squares"] + actions["squares"].sum() / (actions["repeats"].sum() + 1)) / (
        actions["repeats"] + 1
    )
    actions["doubt"] = doubt * (actions["surprises"] + 0.5) / (actions["repeats"] + 1)
    now["earning"] = min(
        _MOST_WORK_A_STEP, _REPLAYS_A_STEP * (len(actions) + replay.numbering.size[0] // max(1, now["rows"]))
    )


@helper
def is_round(count: int) -> bool:
    """True of all small counts, and ever fewer large ones: one more try of many changes little."""
    return (count & -count) * 2 * _LOOKS_A_DOUBLING > count


@helper
def open_row(replay: Replay, row: int) -> None:
    replay.now[0].rows, replay.rows[row].arrival = row + 1, _NONE
    for action in range(replay.pairs.shape[1]):
        replay.pairs[row, action].outcome = _NONE


@helper
def record(replay: Replay, row: int, action: int, reward: float, next_row: int) -> bool:
    """Keeps a step, and says whether it may have changed a value."""
    pair, now = replay.pairs[np.uint64(row), np.uint64(action)], replay.now[0]
    outcome = replay.outcomes[np.uint64(_outcome(replay, row, action, next_row))]
    if not pair.tries:
        now.first_tries += 1
    else:
        kind, weight = replay.actions[np.uint64(action)], 1 / pair.tries
        kind.repeats += weight
        if outcome.count != pair.tries or reward != pair.reward:
            future = 0.0 if next_row == NO_SPOT else replay.rows[np.uint64(next_row)].value
            square = (reward + replay.discount * future - replay.values[row, action]) ** 2 / (1 + weight)
            kind.surprises += weight * (1 - weight * outcome.count)
            kind.squares += weight * square
            pair.variance += weight * (square - pair.variance)
    outcome.count += 1
    pair.tries += 1
    replay.rows[np.uint64(row)].visits += 1
    if reward != pair.reward:
        pair.reward += (reward - pair.reward) / pair.tries
    now.work = min(now.work + now.earning, _MOST_DEBT * now.earning)
    if not is_round(pair.tries):
        return False
    measure_error(replay, row, action)
    return True


@helper
def _outcome(replay: Replay, row: int, action: int, next_row: int) -> int:
    pair, index = replay.pairs[np.uint64(row), np.uint64(action)], replay.numbering
    if pair.outcome != _NONE and replay.outcomes[np.uint64(pair.outcome)].next_row == next_row:
        return pair.outcome
    known = index.size[0]
    index.keys[known, 0] = (row * replay.pairs.shape[1] + action << 32) + next_row
    number = enter(index, index.keys[known])
    if number == known:
        outcome = replay.outcomes[number]
        outcome.row, outcome.next_row, outcome.sibling, pair.outcome = row, next_row, pair.outcome, number
        if next_row != NO_SPOT:
            outcome.other_arrival, replay.rows[next_row].arrival = replay.rows[next_row].arrival, number
    return number


@helper
def measure_error(replay: Replay, row: int, action: int) -> None:
    """The standard error of a tried action's value."""
    pair = replay.pairs[np.uint64(row), np.uint64(action)]
    squares = pair.variance * (pair.tries - 1) + _BORROWED_TRIES * replay.actions[np.uint64(action)].variance
    pair.error = math.sqrt(squares / ((pair.tries - 1 + _BORROWED_TRIES) * pair.tries))


@helper
def relearn(replay: Replay, row: int) -> None:
    """Replays the steps from a row. If that changes its value, the rows before it join the queue."""
    now, own, values = replay.now[0], replay.rows[np.uint64(row)], replay.values[np.uint64(row)]
    value, best_tried, work = CLOSED, CLOSED, len(values)
    own.best_tried = own.choice = NO_ACTION
    for action in range(replay.pairs.shape[1]):
        if values[action] == CLOSED:
            continue
        pair = replay.pairs[np.uint64(row), action]
        q = hope = max(own.forecast + pair.advantage + now.bonus, now.floor)
        if pair.tries:
            number, future, leaves = pair.outcome, 0.0, False
            while number != _NONE:
                outcome = replay.outcomes[np.uint64(number)]
                if outcome.next_row != NO_SPOT:
                    future += outcome.count * replay.rows[np.uint64(outcome.next_row)].value
                number, leaves, work = outcome.sibling, leaves or outcome.next_row != row, work + 1
            q = pair.reward + replay.discount * future / pair.tries - now.caution * pair.error
            if hope > q:
                q += (hope - q) * replay.actions[action].doubt / (pair.tries + replay.actions[action].doubt)
            q = now.alpha * q + (1 - now.alpha) * values[action]
            if leaves and q > best_tried:
                best_tried, own.best_tried = q, action
        values[action], value = q, max(value, q)
    own.value = value
    if abs(value - own.announced) > now.tolerance:
        own.announced, number = value, own.arrival
        while number != _NONE:
            enqueue(replay, replay.outcomes[np.uint64(number)].row)
            number, work = replay.outcomes[np.uint64(number)].other_arrival, work + 1
    now.work -= work


@helper
def enqueue(replay: Replay, row: int) -> None:
    now, own = replay.now[0], replay.rows[np.uint64(row)]
    if not own.is_queued:
        own.is_queued, replay.queue[np.uint64(now.tail & (len(replay.queue) - 1))] = True, row
        now.tail += 1


@helper
def hurry(replay: Replay, row: int) -> None:
    """Relearns a queued row before its turn, unless replay has taken far more than its share of the time."""
    if replay.rows[np.uint64(row)].is_queued and replay.now[0].work > -_MOST_DEBT * replay.now[0].earning:
        relearn(replay, row)


@helper
def work_off(replay: Replay) -> None:
    """Relearns queued rows, for as long as the steps have paid."""
    now = replay.now[0]
    while now.head < now.tail and now.work > 0:
        row = replay.queue[np.uint64(now.head & (len(replay.queue) - 1))]
        now.head, replay.rows[np.uint64(row)].is_queued = now.head + 1, False
        relearn(replay, row)
