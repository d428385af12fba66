"""Finds the actions that do nothing. An imported model can have thousands, of which a few have an effect."""

from collections.abc import Callable

import numpy as np

from oomdp_lang.native import abi
from oomdp_lang.native.kernel import kernel
from oomdp_lang.search.encoding import Encoding, encode
from oomdp_lang.search.simulation import Model, Simulator, advance, copy, hash_of, list_legal, paid

_MANY_ACTIONS, _PROBES, _DRAWS = 256, 12, 4


def useful_actions(model: Model, encoding: Encoding, seed: int, spent: Callable[[int], float]) -> np.ndarray:
    """The ground actions; of very many, without those that always did just what the first legal one did.

    A breadth-first search tries them all in a few states for each input (Lipovetzky and Geffner's IW(1), 2012).
    """
    task, simulator = model.task, model.simulator()
    if model.legal_count <= _MANY_ACTIONS:
        return np.arange(task.action_count)
    queue, tallies = (
        np.zeros((2 + _PROBES * encoding.size, task.layout.size), np.int64),
        np.zeros((2, encoding.size), np.int64),
    )
    queue[0], (listed, verdicts), position, length = model.states[0], np.zeros((2, task.action_count), np.int64), 0, 1
    while position < length:
        if spent(int(position * model.legal_count)) >= 1:
            return np.arange(task.action_count)
        length, position = (
            _probe(simulator, encoding, tallies, seed + _DRAWS * position, queue, position, length, listed, verdicts),
            position + 1,
        )
        model.raise_fault(simulator)
    return np.flatnonzero(verdicts != 1)


@kernel
def _probe(
    simulator: Simulator,
    encoding: Encoding,
    tallies: np.ndarray,
    seed: int,
    queue: np.ndarray,
    position: int,
    length: int,
    listed: np.ndarray,
    verdicts: np.ndarray,
) -> int:
    """A verdict is 1 for an action that was tried in vain, and 2 for a useful one. Gives the queue's new length."""
    state, following, seen, arrivals, usual, pay = queue[position], queue[-1], tallies[0], tallies[1], 0, 0.0
    for number in range(encode(encoding, state, 1)):
        seen[encoding.active[number]] = position + 1
    for place in range(list_legal(simulator, state, listed)):
        for draw in range(_DRAWS):
            status = advance(simulator, state, listed[place], seed + draw, following)
            outcome = hash_of(following), paid(simulator.payoff, simulator.context, status, 2)
            if not place and not draw:
                usual, pay = outcome
            elif not draw and outcome == (usual, pay):
                verdicts[listed[place]] = max(1, verdicts[listed[place]])
                break
            verdicts[listed[place]], is_novel = 2, False
            for number in range(encode(encoding, following, 1) if status == abi.RUNNING else 0):
                active = encoding.active[number]
                if seen[active] != position + 1 and arrivals[active] < _PROBES:
                    arrivals[active], is_novel = arrivals[active] + 1, True
            if is_novel:
                copy(queue[length], following)
                length += 1
    return length
