"""Functions of states, laid out over the two values that vary most."""

import numpy as np

from oomdp_lang.runtime.rows import words_of
from oomdp_lang.spectral.samples import Space

_MOST_CELLS = 400


def flattened(space: Space, functions: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The names of the axes, and an image of each function. A cell is the mean of its states, or not a number."""
    states = np.pad(space.states, [(0, 0), (0, 2)])
    ranks = [np.unique(column, return_inverse=True)[1] for column in states.T]
    widest = np.argsort([-rank.max() for rank in ranks], kind="stable")[:2]
    across, up = sorted(widest) if ranks[widest[1]].any() else widest
    x, y = (ranks[word] * min(1, _MOST_CELLS / (ranks[word].max() + 1)) // 1 for word in (across, up))
    shape = int(y.max()) + 1, int(x.max()) + 1
    cells = np.ravel_multi_index((y.astype(int), x.astype(int)), shape)
    counts = np.bincount(cells, minlength=shape[0] * shape[1])
    sums = np.array([np.bincount(cells, function, len(counts)) for function in functions.T])
    names = [words_of(space.task).names[word] for word in (across, up) if ranks[word].any()]
    return names, (sums / np.where(counts, counts, np.nan)).reshape(-1, *shape).astype(np.float32)
