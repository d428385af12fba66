"""Tells whether a table could hold a task, by how often short random walks come to the same states.

The number of walks on which each state lies gives an estimate of the states up to renaming.
A table needs at most a cell for each of them and each ground action.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.walks import Walker
from oomdp_lang.methods.auto.settings import AutoSettings
from oomdp_lang.runtime.compiled import seed_sequence, seed_word
from oomdp_lang.runtime.rows import keys_of, words_of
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
    walker = Walker(task, *(seed_word(seed_sequence(seed, number)) for number in range(2)))
    visits, walks, steps = Counter[int](), 0, 0
    while True:
        for _ in range(walks or _FIRST_WALKS):
            states = walker.walk(min(_LENGTH, task.horizon))[0]
            visits.update({hash(key.tobytes()) for key in keys_of(task, states)})
            walks, steps = walks + 1, steps + len(states)
        counts = np.array(list(visits.values()), np.int64)
        once, fits = int((counts == 1).sum()), richness(counts) <= most_states
        if walks >= _MOST_WALKS or (fits and once <= _FEW_NEW * counts.sum()):
            return Size(bool(fits), steps)
