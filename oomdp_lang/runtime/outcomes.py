"""Lists the outcomes of a step or a start by running it once for each sequence of choices.

The paths grow one draw at a time. Those that reach a statement with equal partial states merge into one.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oomdp_lang import limits
from oomdp_lang.native import abi
from oomdp_lang.native.index import Index, clear, enter, new_index
from oomdp_lang.native.intrinsics import as_real, call, mix
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.runtime.compiled import Compiled, Fault, address
from oomdp_lang.runtime.keys import Keyer, Keys
from oomdp_lang.syntax.diagnostics import Diagnostic

_MEASURES = [("probability", "f8"), ("reward", "f8"), ("averaged", "f8")]
"""Where a reward is a mean over merged paths, `averaged` is the mean size of its terms, which bounds its rounding."""
_PATH = np.dtype([("parent", "i8"), ("choice", "i8"), *_MEASURES, ("surplus", "f8")], align=True)
"""`surplus` is the mean reward of the paths merged into this one, less its own."""
_OUTCOME = np.dtype([("path", "i8"), ("status", "i8"), *_MEASURES], align=True)


class Lister(NamedTuple):
    """What a kernel needs to list outcomes. Several outcomes may have the same key."""

    context: np.ndarray
    keyer: Keyer
    tape: np.ndarray
    state: np.ndarray
    paths: np.ndarray
    digest: np.ndarray
    digests: Index
    digest_paths: np.ndarray
    outcomes: np.ndarray
    keys: np.ndarray


def new_lister(compiled: Compiled, keys: Keys, capacity: int = 256, keyer: Keyer | None = None) -> Lister:
    """Buffers for one caller at a time, with room for that many paths."""
    context, tape = compiled.new_context(), np.empty(capacity, np.int64)
    context[abi.TAPE] = address(tape)
    return Lister(
        context,
        keyer or keys.new_keyer(),
        tape,
        np.zeros(keys.plan.layout.size, np.int64),
        np.empty(capacity, _PATH),
        np.zeros(3, np.int64),
        new_index(3, capacity),
        np.empty(capacity, np.int64),
        np.empty(capacity, _OUTCOME),
        np.empty((capacity, keys.plan.words), np.int64),
    )


def larger_lister(lister: Lister, compiled: Compiled, keys: Keys, notes: Callable[[], list[str]]) -> Lister:
    """A lister with more room, or else the refusal that names the draw which filled this one."""
    most = min(limits.PATHS, limits.TABLE_BYTES // (8 * keys.plan.words))
    if len(lister.paths) >= most or lister.context[abi.OPTION_COUNT] > most:
        hint = "draw in separate statements and keep only totals, so that equal partial states can merge"
        raise too_many_paths(lister, compiled, most, [*notes(), hint])
    return new_lister(compiled, keys, min(8 * len(lister.paths), most), lister.keyer)


def too_many_paths(lister: Lister, compiled: Compiled, most: int, notes: list[str]) -> Fault:
    """The refusal that names the draw which filled a lister."""
    span = compiled.sites[lister.context[abi.DRAW_SITE]].span
    message = f"the draws up to {span.quoted} can fall in more than the limit of {most:,} ways"
    return Fault([Diagnostic(span, message, tuple(notes))])


@helper
def run_path(lister: Lister, function: int, state: np.ndarray, action: int, path: int, depth: int) -> int:
    """Runs the function with the choices of a path, and gives its result."""
    lister.context[abi.TAPE_LENGTH] = depth
    for position in range(depth - 1, -1, -1):
        own = lister.paths[np.uint64(path)]
        lister.tape[np.uint64(position)], path = own.choice, own.parent
    return call(function, lister.context, state, action, lister.state)


@helper
def list_outcomes(lister: Lister, function: int, state: np.ndarray, action: int, keeps_rewards: bool) -> int:
    """Gives the number of outcomes, or NEEDS_ROOM. A fault has no key, and a chance node its number for one.

    Unless rewards are kept apart, merged paths share their mean reward.
    """
    paths, context = lister.paths, lister.context
    paths[0].probability, paths[0].surplus, paths[0].averaged = 1.0, 0.0, 0.0
    start, end, depth, count = 0, 1, 0, 0
    while start < end:
        clear(lister.digests)
        total = end
        for number in range(start, end):
            path = paths[np.uint64(number)]
            if depth:
                parent = paths[np.uint64(path.parent)]
                path.probability *= parent.probability
                path.surplus, path.averaged = parent.surplus, parent.averaged
            status = run_path(lister, function, state, action, number, depth)
            path.reward = as_real(context[abi.REWARD])
            if status == abi.NEEDS_ROOM:
                return status
            if status == abi.NEEDS_DRAW:
                if context[abi.HAS_DIGEST] and end - start > 1 and _merged(lister, number, keeps_rewards):
                    continue
                if context[abi.OPTION_COUNT] > len(paths) - total:
                    return abi.NEEDS_ROOM
                total = _branch(lister, number, total)
            elif status != abi.REJECTED:
                outcome, key = lister.outcomes[np.uint64(count)], lister.keys[np.uint64(count)]
                outcome.path, outcome.status, outcome.averaged = number, status, path.averaged
                outcome.probability, outcome.reward = path.probability, path.reward + path.surplus
                if status == abi.FACTORED:
                    key[0], outcome.averaged = context[abi.NODE], as_real(context[abi.AVERAGED])
                elif status >= 0:
                    call(lister.keyer.function, lister.keyer.context, lister.state, 0, key)
                count += 1
        start, end, depth = end, total, depth + 1
    return count


@helper
def _merged(lister: Lister, number: int, keeps_rewards: bool) -> bool:
    context, known = lister.context, lister.digests.size[0]
    lister.digest[0], lister.digest[1] = context[abi.DIGEST], context[abi.DIGEST + 1]
    if context[abi.HAS_DIGEST] == abi.BY_KEY:
        call(lister.keyer.function, lister.keyer.context, lister.state, 0, lister.keyer.key)
        for word in lister.keyer.key:
            lister.digest[0] = mix(lister.digest[0] ^ word)
            lister.digest[1] = mix(lister.digest[1] + lister.digest[0])
    lister.digest[2] = context[abi.REWARD] if keeps_rewards else 0
    row = enter(lister.digests, lister.digest)
    if row == known:
        lister.digest_paths[row] = number
        return False
    path, first = lister.paths[number], lister.paths[lister.digest_paths[row]]
    mean, other, both = first.reward + first.surplus, path.reward + path.surplus, first.probability + path.probability
    if (other != mean or path.averaged) and both > 0:
        share, other_share = first.probability / both, path.probability / both
        first.averaged = share * max(first.averaged, abs(mean)) + other_share * max(path.averaged, abs(other))
        mean = mean if other == mean else mean * share + other * other_share
    # The path with the smallest reward goes on for all, or a rare large reward would swallow the digits of the rest.
    if abs(path.reward) < abs(first.reward):
        first.parent, first.choice, first.reward = path.parent, path.choice, path.reward
    first.probability, first.surplus = both, mean - first.reward
    return True


@helper
def _branch(lister: Lister, parent: int, total: int) -> int:
    """Adds a path for each possible option, with its probability given the parent."""
    context = lister.context
    count, weights = context[abi.OPTION_COUNT], context[abi.OPTION_WEIGHTS]
    whole = 0.0
    for option in range(count):
        whole += as_real(context[np.uint64(weights + option)]) if weights else 1.0
    for option in range(count):
        weight = as_real(context[np.uint64(weights + option)]) if weights else 1.0
        if weight > 0:
            path = lister.paths[np.uint64(total)]
            path.parent, path.choice, path.probability = parent, context[abi.FIRST_OPTION] + option, weight / whole
            total += 1
    return total


@kernel
def _list_all(lister: Lister, function: int, state: np.ndarray, action: int) -> int:
    return list_outcomes(lister, function, state, action, True)


@kernel
def _replay(lister: Lister, function: int, state: np.ndarray, action: int, paths: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(paths)):
        depth, ancestor = 0, paths[row]
        while ancestor:
            depth, ancestor = depth + 1, lister.paths[ancestor].parent
        run_path(lister, function, state, action, paths[row], depth)
        for word in range(len(lister.state)):
            out[row, word] = lister.state[word]


class Outcomes:
    """All that `step` can do from one state with one action, or all that `reset` can."""

    def __init__(
        self, compiled: Compiled, keys: Keys, name: str, state: np.ndarray, action: int, notes: Callable[[], list[str]]
    ) -> None:
        self._compiled, self._notes = compiled, notes
        self._call = compiled.address(name), state, action
        self._lister = new_lister(compiled, keys)
        while (count := _list_all(self._lister, *self._call)) == abi.NEEDS_ROOM:
            self._lister = larger_lister(self._lister, compiled, keys, notes)
        self._outcomes = self._lister.outcomes[:count]

    def faults(self) -> dict[int, Fault]:
        """One for each site, by its result."""
        context = self._lister.context
        if not len(self._outcomes):
            result = ~int(context[abi.DRAW_SITE])
            return {result: self._compiled.fault(result, context, self._notes())}
        faults = {}
        for result, first in zip(*np.unique(self._outcomes["status"], return_index=True), strict=True):
            if result < 0:
                self._states(self._outcomes[first : first + 1])
                faults[int(result)] = self._compiled.fault(result, context, self._notes())
        return faults

    def distinct(self) -> list[tuple[float, np.ndarray, float]]:
        """The probability, words and reward of each outcome that is no fault and differs in key or reward."""
        is_sound = self._outcomes["status"] >= 0
        outcomes, keys = self._outcomes[is_sound], self._lister.keys[: len(is_sound)][is_sound]
        identities = np.column_stack([keys, (outcomes["reward"] + 0.0).view(np.int64)])
        _, firsts, groups = np.unique(identities, axis=0, return_index=True, return_inverse=True)
        weights = np.bincount(groups.ravel(), outcomes["probability"])[np.argsort(firsts)]
        chosen = outcomes[np.sort(firsts)]
        probabilities = (weights / (weights.sum() or 1.0)).tolist()
        return list(zip(probabilities, self._states(chosen), chosen["reward"].tolist(), strict=True))

    def _states(self, outcomes: np.ndarray) -> np.ndarray:
        states = np.empty((len(outcomes), len(self._lister.state)), np.int64)
        _replay(self._lister, *self._call, outcomes["path"].copy(), states)
        return states
