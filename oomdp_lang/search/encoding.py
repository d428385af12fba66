"""A state and the steps left as a network's inputs. A number activates the two knots around it."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.model import ir, types
from oomdp_lang.native.intrinsics import as_real
from oomdp_lang.native.kernel import helper
from oomdp_lang.runtime.rows import words_of
from oomdp_lang.search.simulation import Model

_KNOTS, _MOST_COUNTED, _MOST_NAMED = 8, 24, 128
_NUMBER = np.dtype([(name, "i8") for name in ("word", "is_real", "first", "knots")] + [("low", "f8"), ("scale", "f8")])


class Encoding(NamedTuple):
    """The inputs are the bools, the knots of the numbers, those of the steps left, and the bias."""

    bools: np.ndarray
    numbers: np.ndarray
    depth: int
    size: int
    active: np.ndarray
    levels: np.ndarray

    def with_own_scratch(self) -> "Encoding":
        """For another thread."""
        return self._replace(active=self.active.copy(), levels=self.levels.copy())


NO_ENCODING = Encoding(
    np.zeros(0, np.int64), np.zeros(0, _NUMBER), 1, 1, np.zeros(0, np.int64), np.zeros(0, np.float32)
)


def encoding_of(model: Model) -> Encoding:
    """It leaves out the attributes that are the same in every state."""
    task, words, bools, numbers = model.task, words_of(model.task), list[int](), []
    varies = np.ptp(model.states, axis=0) != 0
    rules = ir.walk((*task.model.actions, *task.model.after))
    written = {place.attribute for node in rules if isinstance(node, ir.Assign) for place in node.places}
    for attribute in (*written, *task.model.population.presence.values()):
        varies[task.layout.words(attribute)] = True
    for word in np.flatnonzero(varies).tolist():
        type_, low, high = words.types[word], float(words.low[word]), float(words.high[word])
        seen = model.states[:, word].view(np.float64 if types.is_real(type_) else np.int64)
        if type_ == types.BOOL:
            bools.append(word)
        elif 0 < high - low < (_MOST_COUNTED if isinstance(type_, types.Number) else _MOST_NAMED):
            numbers.append((word, False, 0, high - low + 1, low, 1.0))
        elif high > low:
            margin = (float(seen.max()) - float(seen.min()) or 1.0) / 4
            low, high = getattr(type_, "bounds", None) or (-np.inf, np.inf)
            low, high = max(low, seen.min() - margin), min(high, seen.max() + margin)
            numbers.append((word, types.is_real(type_), 0, _KNOTS, low, (_KNOTS - 1) / (high - low or 1.0)))
    table = np.array(numbers, _NUMBER)
    table["first"] = len(bools) + np.cumsum(table["knots"]) - table["knots"]
    size, most = len(bools) + int(table["knots"].sum()) + _KNOTS + 1, len(bools) + 2 * len(table) + 4
    scratch = np.zeros(most, np.int64), np.zeros(most, np.float32)
    return Encoding(np.array(bools, np.int64), table, model.depth, size, *scratch)


@helper
def encode(encoding: Encoding, state: np.ndarray, steps_left: int) -> int:
    """Lists the active inputs with their levels, and gives their number."""
    count, active, levels = 0, encoding.active, encoding.levels
    for number in range(len(encoding.bools)):
        active[np.uint64(count)], levels[np.uint64(count)] = number, 1.0
        count += state[np.uint64(encoding.bools[number])]
    for each in encoding.numbers:
        value = as_real(state[each.word]) if each.is_real else float(state[each.word])
        count = _interpolate(encoding, count, each.first, each.knots, (value - each.low) * each.scale)
    first = encoding.size - 1 - _KNOTS
    count = _interpolate(encoding, count, first, _KNOTS, (_KNOTS - 1) * np.sqrt(steps_left / encoding.depth))
    active[count], levels[count] = encoding.size - 1, 1.0
    return count + 1


@helper
def _interpolate(encoding: Encoding, count: int, first: int, knots: int, position: float) -> int:
    position = min(max(position, 0.0), knots - 1.0)
    knot = int(position)
    encoding.active[count], encoding.levels[count] = first + knot, 1 - (position - knot)
    encoding.active[count + 1], encoding.levels[count + 1] = first + knot + 1, position - knot
    return count + 1 + (position > knot)
