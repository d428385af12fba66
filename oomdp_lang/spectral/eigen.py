"""Proto-value functions (Mahadevan and Maggioni, 2007): the smoothest eigenvectors of the state graph's Laplacian.

    L = I − D^(−1/2) W D^(−1/2)    for the adjacency matrix W and the degrees D

The basis is D^(−1/2) u for the eigenvectors u of the least eigenvalues.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import eigh
from scipy.sparse import csr_array, diags_array, eye_array
from scipy.sparse.csgraph import connected_components, reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, eigsh, splu

_DENSE_STATES = 600
_DENSE_SHARE = 0.15
_FACTORED_WIDTH = 500
_SHIFT = 1e-9
_WALK_STEPS = 12
_TOLERANCE = 1e-10


def degrees_of(adjacency: csr_array) -> np.ndarray:
    """A state without neighbours counts as its own."""
    return np.maximum(adjacency.sum(axis=1), 1.0)


def proto_value_functions(adjacency: csr_array, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvectors over the root of each state's degree, which makes the first constant and takes a dent out of
    all the others at every wall."""
    values, vectors = smoothest(adjacency, size)
    return values, vectors / np.sqrt(degrees_of(adjacency))[:, None]


def smoothest(adjacency: csr_array, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The least eigenvalues, and orthonormal eigenvectors as columns. Each lives on one connected component.

    Every component has an eigenvalue 0. Where there are too many, the largest components come first.
    """
    labels = connected_components(adjacency, directed=False)[1]
    largest = np.argsort(-np.bincount(labels), kind="stable")[:size]
    found = []
    for members in (np.flatnonzero(labels == label) for label in largest):
        values, vectors = _of_component(adjacency[members][:, members], min(len(members), size - len(largest) + 1))
        found += [(value, members, vector) for value, vector in zip([0.0, *values[1:]], vectors.T, strict=True)]
    found = sorted(found, key=lambda each: each[0])[:size]
    vectors = np.zeros((len(labels), len(found)))
    for column, (_, members, vector) in enumerate(found):
        vectors[members, column] = vector * np.sign(vector[np.argmax(np.abs(vector) > np.abs(vector).max() / 2)])
    return np.array([value for value, _, _ in found]), vectors


def _of_component(adjacency: csr_array, size: int) -> tuple[np.ndarray, np.ndarray]:
    count, roots = adjacency.shape[0], np.sqrt(degrees_of(adjacency))
    if size == 1:
        return np.zeros(1), (roots / np.linalg.norm(roots))[:, None]
    laplacian = (eye_array(count) - diags_array(1 / roots) @ adjacency @ diags_array(1 / roots)).tocsr()
    if count <= _DENSE_STATES or size > _DENSE_SHARE * count:
        values, vectors = eigh(laplacian.toarray(), driver="evd")
        return values[:size], vectors[:, :size]
    return _by_lanczos(laplacian, roots / np.linalg.norm(roots), size)


def _by_lanczos(laplacian: csr_array, first: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Lanczos may miss copies of a repeated eigenvalue, so it searches on beside what it has until nothing is lower."""
    amplify, random = _amplifier(laplacian), np.random.default_rng(0)
    values, vectors, wanted = np.zeros(1), first[:, None], size - 1

    def beside(vector: np.ndarray) -> np.ndarray:
        return vector - vectors @ (vector @ vectors)

    operator = LinearOperator(laplacian.shape, lambda vector: beside(amplify(beside(vector))), dtype=np.float64)
    while True:
        more = eigsh(operator, wanted, which="LA", v0=beside(random.normal(size=len(first))), tol=_TOLERANCE)[1]
        quotients = np.einsum("ij,ij->j", more, laplacian @ more)
        missed = int((quotients < values[-1] * (1 - 1e-7)).sum())
        if len(values) == size and not missed:
            return values, vectors
        order = np.argsort(values := np.append(values, quotients), kind="stable")[:size]
        values, vectors, wanted = values[order], np.hstack([vectors, more])[:, order], min(size, 1 + 2 * missed)


def _amplifier(laplacian: csr_array) -> Callable[[np.ndarray], np.ndarray]:
    """An operator with the Laplacian's eigenvectors, whose eigenvalues are largest for the smoothest.

    A narrow graph has crowded eigenvalues, but sparse factors. A wide one has neither, and a lazy walk serves.
    """
    count, order = laplacian.shape[0], reverse_cuthill_mckee(laplacian, symmetric_mode=True)
    banded = laplacian[order][:, order]
    if (np.arange(count) - np.minimum.reduceat(banded.indices, banded.indptr[:-1])).mean() <= _FACTORED_WIDTH:
        shifted = (laplacian + _SHIFT * eye_array(count)).tocsc()
        return splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}).solve
    lazy = eye_array(count, format="csr") - laplacian / 2

    def walk(vector: np.ndarray) -> np.ndarray:
        for _ in range(_WALK_STEPS):
            vector = lazy @ vector
        return vector

    return walk
