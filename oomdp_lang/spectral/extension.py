"""Carries basis functions from the states of a source to those of a target (Ferguson, 2011).

A target's state takes the values of the source's states that it stands for. The Nyström extension gives the rest:

    φ(s) = Σ_t W(s, t) φ(t) / Σ_t W(s, t)    over the neighbours t that have values
"""

import numpy as np
from scipy.sparse import diags_array

from oomdp_lang.errors import OomdpError
from oomdp_lang.model.likeness import moves_alike
from oomdp_lang.native.index import MISSING
from oomdp_lang.spectral.alignment import Alignment, alignments
from oomdp_lang.spectral.eigen import proto_value_functions
from oomdp_lang.spectral.samples import Space
from oomdp_lang.task_mapping.dominance import state_incompatibility

_PATCH_RADIUS = 3
_MOSTLY = 0.9


def extend(source: Space, functions: np.ndarray, target: Space, extension: str) -> tuple[np.ndarray, str]:
    """The functions over the target's states, and the extension that made them."""
    if reason := state_incompatibility(source.task.model, target.task.model):
        raise OomdpError(f"the basis of {source.task} does not fit {target.task}: {reason}")
    first = next(alignments(source, target))
    extension = _fitting(first) if extension == "auto" else extension
    if extension == "tile":
        return _tiled(first, functions), extension
    each = (a.stretched() if extension == "stretch" else a.direct() for a in alignments(source, target))
    weights = sum(each, next(each))
    totals = weights.sum(axis=1)
    if not totals.any():
        raise OomdpError(f"no state of {target.task} stands for one that the basis of {source.task} covers")
    carried = filled(diags_array(1 / np.where(totals > 0, totals, 1)) @ weights @ functions, totals > 0, target)
    return _patched(first, carried) if extension == "patch" else carried, extension


def _fitting(alignment: Alignment) -> str:
    """Walks miss states and edges by chance, so the models must bear out what the graphs suggest."""
    source, target = alignment.source.task.model, alignment.target.task.model
    if moves_alike(source, target) and not alignment.is_redeclared.any():
        return "nystrom"
    if alignment.copies:
        return "tile"
    if len(alignment.resized) and (alignment.is_redeclared.any() or (alignment.rows != MISSING).mean() < _MOSTLY):
        return "stretch"
    return "patch" if source.signature == target.signature and _changed(alignment).any() else "nystrom"


def filled(functions: np.ndarray, is_known: np.ndarray, target: Space) -> np.ndarray:
    """The Nyström extension as Ferguson uses it: layer by layer, a new state takes the mean of its known neighbours."""
    layer = np.flatnonzero(is_known)
    while len(layer := (near := np.unique(target.adjacency[layer].indices))[~is_known[near]]):
        edges = target.adjacency[layer]
        functions[layer] = edges @ functions / (edges @ is_known)[:, None]
        is_known[layer] = True
    return functions


def _changed(alignment: Alignment) -> np.ndarray:
    """The target's states whose neighbours are not those that they have in the source."""
    same = alignment.direct()
    return abs(same @ alignment.source.adjacency @ same.T - alignment.target.adjacency).sum(axis=1) > 0


def _patched(alignment: Alignment, functions: np.ndarray) -> np.ndarray:
    is_near = _changed(alignment)
    for _ in range(_PATCH_RADIUS):
        is_near |= alignment.target.adjacency @ is_near > 0
    return np.hstack([functions, _local_functions(alignment.target, is_near, functions.shape[1])])


def _local_functions(target: Space, is_inside: np.ndarray, size: int) -> np.ndarray:
    inside = np.flatnonzero(is_inside)
    functions = np.zeros((len(target), min(size, len(inside))))
    functions[inside] = proto_value_functions(target.adjacency[inside][:, inside], size)[1]
    return functions


def _tiled(alignment: Alignment, functions: np.ndarray) -> np.ndarray:
    """Each copy of the source has all its functions to itself. The states outside get functions of their own."""
    target, size = alignment.target, functions.shape[1]
    if not alignment.copies:
        raise OomdpError(f"{target.task} holds no walled-in copy of {alignment.source.task} to tile")
    is_novel = np.ones(len(target), np.bool_)
    tiled = np.zeros((len(target), size * len(alignment.copies)))
    for number, rows in enumerate(alignment.copies):
        tiled[rows[rows != MISSING], number * size : (number + 1) * size] = functions[rows != MISSING]
        is_novel[rows[rows != MISSING]] = False
    return np.hstack([tiled, _local_functions(target, is_novel, size)])
