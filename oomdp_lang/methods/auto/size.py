"""Tells whether a table could hold a task, by how often short random walks come to the same states.

The number of walks on which each state lies gives an estimate of the states up to renaming.
A table needs at most a cell for each of them and each ground action.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.driver import Simulation, new_simulation
from oomdp_lang.methods.auto.settings import AutoSettings
from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import call, mix, random_below
from oomdp_lang.native.kernel import kernel
from oomdp_lang.runtime.compiled import seed_sequence, seed_word
from oomdp_lang.runtime.keys import Keyer
from oomdp_lang.runtime.rows import words_of
from oomdp_lang.runtime.task import Task
from oomdp_lang.statistics import richness

_FIRST_WALKS, _MOST_WALKS, _LENGTH = 32, 1024, 20
_FEW_NEW = 0.25
"""The walks double until at most this share of their states is new to the others."""


class Size(NamedTuple):
    """The verdict, and the steps of the task that it took."""

    fits_a_table: bool
    steps: int


def size_of(task: Task, settings: AutoSettings, seed: np.random.SeedSequence) -> Size:
    """It takes no step where the types of the attributes leave few enough states."""
    words, most_states = words_of(task), settings.most_pairs / max(1, task.action_count)
    if np.log(words.high.astype(float) - words.low + 1).sum() <= np.log(most_states):
        return Size(True, 0)
    of_task, of_actions = (seed_word(seed_sequence(seed, number)) for number in range(2))
    mask, legal = np.zeros(task.action_count, np.bool_), task.simulator.address("legal")
    walker = new_simulation(task, 1, of_task), legal, mask, task.keys.new_keyer(), np.array([of_actions])
    walks, steps = list[np.ndarray](), 0
    while True:
        codes = np.zeros((len(walks) or _FIRST_WALKS, min(_LENGTH, task.horizon)), np.int64)
        steps += _walk(*walker, codes)
        walks += [np.unique(walk[walk != 0]) for walk in codes]
        counts = np.unique(np.concatenate(walks), return_counts=True)[1]
        once, fits = int((counts == 1).sum()), richness(counts) <= most_states
        if len(walks) >= _MOST_WALKS or (fits and once <= _FEW_NEW * counts.sum()):
            return Size(bool(fits), steps)


@kernel
def _walk(
    simulation: Simulation, legal: int, mask: np.ndarray, keyer: Keyer, generator: np.ndarray, codes: np.ndarray
) -> int:
    """Hashes the key of each state. A fault ends a walk; it is the learner's to raise, if it meets it too."""
    context, steps = simulation.context, 0
    for walk in range(len(codes)):
        status = call(simulation.reset, context, 0, 0, simulation.states[0])
        for number in range(codes.shape[1]):
            state, following = simulation.states[number % 2], simulation.states[1 - number % 2]
            if status != abi.RUNNING or call(legal, context, state, 0, mask) < 0:
                break
            call(keyer.function, keyer.context, state, 0, keyer.key)
            code, seen, chosen = 1, 0, 0
            for word in keyer.key:
                code = mix(code + word)
            for action in range(len(mask)):
                seen += mask[action]
                chosen = action if mask[action] and random_below(generator, seen) == 0 else chosen
            codes[walk, number], steps = code, steps + 1
            status = call(simulation.step, context, state, chosen, following)
    return steps
