"""What tiles and memories share: the vector that they read, and the list of active features that they add to."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oomdp_lang.codegen.features import Block
from oomdp_lang.model.task import TaskModel
from oomdp_lang.native.kernel import helper

UNSEEN_ROW = 0
"""Stands for every feature that a frozen store lacks. It keeps the initial values."""

_BLOCK = np.dtype([(name, "i8") for name in ("start", "points", "dimensions", "first_id")])


class Active(NamedTuple):
    """The features of one state. Where choices take objects, each feature has its own order of them."""

    vector: np.ndarray
    counts: np.ndarray
    """The features so far; the rows of weights in use; the exemplars moved since their trees were built."""
    rows: np.ndarray
    strengths: np.ndarray
    ranks: np.ndarray
    first_twins: np.ndarray


class Shape(NamedTuple):
    """One subset of the features."""

    start: int
    share: float
    """The strength of all its active features together."""
    blocks: np.ndarray
    ids: np.ndarray
    is_exact: np.ndarray
    """For each number in its part of the vector: whether only equal values are alike."""
    first_twin: np.ndarray
    """By rank. The objects of a cell that the subset leaves out are all twins."""


def new_shape(blocks: Sequence[Block], share: float, model: TaskModel) -> Shape:
    """The shape of a subset with these blocks."""
    start, rows, ids = blocks[0].start if blocks else 0, [], list[int]()
    for block in blocks:
        rows.append((block.start - start, block.points, len(block.dimensions), len(ids)))
        ids += block.ids
    is_exact = [dimension.width is None for block in blocks for _, dimension in block.dimensions * block.points]
    first_twin = np.arange(len(model.population.names))
    for cell in set(model.cells) - {block.ids for block in blocks}:
        first_twin[list(cell)] = cell[0]
    return Shape(
        start, share, np.array(rows, _BLOCK), np.array(ids, np.int64), np.array(is_exact, np.bool_), first_twin
    )


@helper
def reset_order(active: Active, shape: Shape, feature: int) -> None:
    """Gives each object its own id as its rank under a feature."""
    for id_ in range(active.ranks.shape[1]):
        active.ranks[feature, id_], active.first_twins[feature, id_] = id_, shape.first_twin[id_]


@helper
def normalise(active: Active, shape: Shape, first: int) -> None:
    """Scales the strengths from the first on to sum to the subset's share."""
    strengths, total = active.strengths[first : active.counts[0]], 0.0
    for strength in strengths:
        total += strength
    scale = shape.share / total
    for feature in range(len(strengths)):
        strengths[feature] *= scale
