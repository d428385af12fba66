"""Finds where actions do nothing. An imported model can have thousands, of which a few have an effect in any state.

A breadth-first search tries them all in a few states for each input, as in Lipovetzky and Geffner's IW(1) (2012). An
action has an effect where its outcome differs from that of the first legal action.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from oomdp_lang.native import abi
from oomdp_lang.native.kernel import kernel
from oomdp_lang.search.encoding import Encoding, encode
from oomdp_lang.search.simulation import Model, Simulator, advance, copy, hash_of, list_legal, paid

MANY_ACTIONS, _PROBES, _DRAWS, _MOST_CELLS = 256, 12, 4, 20_000_000


class Candidates(NamedTuple):
    """The ground actions that a network rates, each only where a certain input is active."""

    actions: np.ndarray
    preconditions: np.ndarray


class _Probe(NamedTuple):
    queue: np.ndarray
    arrivals: np.ndarray
    """By input, the states in the queue that made it active."""
    is_active: np.ndarray
    """In the state at hand."""
    listed: np.ndarray
    tries: np.ndarray
    effects: np.ndarray
    """By action and input, the states with that input in which the action had an effect. The last input is the bias."""


def useful_actions(model: Model, encoding: Encoding, seed: int, spent: Callable[[int], float]) -> Candidates:
    """All actions, unless they are many and the search ends within the budget, as `train` is told of that."""
    task, simulator, bias = model.task, model.simulator(), encoding.size - 1
    every = Candidates(np.arange(task.action_count), np.full(task.action_count, bias))
    if model.legal_count <= MANY_ACTIONS or task.action_count * encoding.size > _MOST_CELLS:
        return every
    queue = np.zeros((2 + _PROBES * encoding.size, task.layout.size), np.int64)
    by_input, by_action = np.zeros((3, encoding.size), np.int64), np.zeros((2, task.action_count), np.int64)
    effects = np.zeros((task.action_count, encoding.size), np.int32)
    probe = _Probe(queue, by_input[0], by_input[1], by_action[0], by_action[1], effects)
    queue[0], frequencies, position, length = model.states[0], by_input[2], 0, 1
    while position < length:
        if spent(int(position * model.legal_count)) >= 1:
            return every
        length = _try_all(simulator, encoding, probe, seed + _DRAWS * position, position, length)
        model.raise_fault(simulator)
        frequencies, position = frequencies + probe.is_active, position + 1
    kept = np.flatnonzero((effects[:, bias] > 0) | (probe.tries == 0))
    # Of the inputs that came with every effect, the rarest is the least likely to be there by chance.
    rarest = np.where(effects[kept] == effects[kept, bias:], frequencies, np.inf).argmin(axis=1)
    is_conditional = (2 * effects[kept, bias] < probe.tries[kept]) & (frequencies[rarest] < position)
    return Candidates(kept, np.where(is_conditional, rarest, bias))


@kernel
def _try_all(simulator: Simulator, encoding: Encoding, probe: _Probe, seed: int, position: int, length: int) -> int:
    """Gives the new length of the queue."""
    state, following, usual, pay = probe.queue[position], probe.queue[-1], 0, 0.0
    for number in range(encoding.size):
        probe.is_active[number] = 0
    for number in range(encode(encoding, state, encoding.depth)):
        probe.is_active[encoding.active[number]] = 1
    for place in range(list_legal(simulator, state, probe.listed)):
        action = probe.listed[place]
        probe.tries[action] += 1
        for draw in range(_DRAWS):
            status = advance(simulator, state, action, seed + draw, following)
            outcome, is_novel = (hash_of(following), paid(simulator.payoff, simulator.context, status, 2)), False
            if not draw:
                if not place:
                    usual, pay = outcome
                elif outcome == (usual, pay):
                    break
                for number in range(encoding.size):
                    probe.effects[action, number] += probe.is_active[number]
            for number in range(encode(encoding, following, encoding.depth) if status == abi.RUNNING else 0):
                active = encoding.active[number]
                if not probe.is_active[active] and probe.arrivals[active] < _PROBES:
                    probe.arrivals[active], is_novel = probe.arrivals[active] + 1, True
            if is_novel:
                copy(probe.queue[length], following)
                length += 1
    return length
