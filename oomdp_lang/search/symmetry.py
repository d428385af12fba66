"""States and actions that differ only by the names of objects, which a search takes as one."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.intrinsics import call
from oomdp_lang.native.kernel import helper
from oomdp_lang.runtime.keys import Keyer
from oomdp_lang.search.simulation import Model, hash_of
from oomdp_lang.values.renaming import ActionMap, Twins, action_column, new_twins, renamed


class Symmetry(NamedTuple):
    """Its functions go by the state whose code was found last."""

    keyer: Keyer
    twins: Twins
    actions: ActionMap
    places: np.ndarray
    """By the column of an action, its place in a list."""
    columns: np.ndarray


def new_symmetry(model: Model) -> Symmetry:
    """For one thread."""
    keyer, scratch = model.task.keys.new_keyer(), np.zeros((2, model.task.action_count), np.int64)
    return Symmetry(keyer, new_twins(keyer.rank, keyer.first_twin, model.task.model), model.action_map, *scratch)


@helper
def code_of(symmetry: Symmetry, state: np.ndarray) -> int:
    """A hash of the state's key."""
    call(symmetry.keyer.function, symmetry.keyer.context, state, 1, symmetry.keyer.key)
    return hash_of(symmetry.keyer.key)


@helper
def by_ranks(symmetry: Symmetry, action: int) -> int:
    """The action with ranks in place of objects, in which form it suits every state with that key."""
    return renamed(symmetry.actions, action, symmetry.keyer.rank)


@helper
def by_names(symmetry: Symmetry, action: int) -> int:
    """The inverse of `by_ranks`."""
    return renamed(symmetry.actions, action, symmetry.keyer.order)


@helper
def merge_twins(symmetry: Symmetry, listed: np.ndarray, scores: np.ndarray, count: int) -> int:
    """Of actions that differ only by objects that can be swapped, it keeps the best scored. Gives the new count."""
    has_twins, kept = False, 0
    for rank in range(len(symmetry.twins.first_twin)):
        has_twins |= symmetry.twins.first_twin[rank] != rank
    for place in range(count * has_twins):
        column = action_column(symmetry.actions, listed[place], symmetry.twins)
        first = symmetry.places[column]
        if first >= kept or symmetry.columns[first] != column:
            symmetry.places[column], symmetry.columns[kept] = kept, column
            listed[kept], scores[kept], kept = listed[place], scores[place], kept + 1
        elif scores[place] > scores[first]:
            listed[first], scores[first] = listed[place], scores[place]
    return kept if has_twins else count
