import networkx as nx
import numpy as np
import pytest
from helpers import task_of
from hypothesis import given, settings
from hypothesis import strategies as st

import oomdp_lang as oomdp
from oomdp_lang.spectral import eigen


def line(count, wraps):
    to = f"(point.x + d) % {count}" if wraps else f"clamp(point.x + d, 0, {count - 1})"
    return task_of(
        f"class P {{ x: int[0..{count - 1}] = 0 }} object point: P action go(d: int[-1..1]) {{ point.x = {to} }}"
    )


def adjacency(graph):
    return nx.to_scipy_sparse_array(graph, dtype=float)


def check_eigenvectors(graph, values, vectors):
    laplacian = nx.normalized_laplacian_matrix(graph)
    assert np.abs(laplacian @ vectors - vectors * values).max() < 1e-7
    assert np.abs(vectors.T @ vectors - np.eye(len(values))).max() < 1e-8


@pytest.mark.parametrize("count", [12, 3000])
def test_a_path_and_a_ring_have_their_closed_forms(count):
    numbers = np.arange(12)
    path, ring = oomdp.basis(line(count, False), 12), oomdp.basis(line(count, True), 12)
    assert path.eigenvalues == pytest.approx(1 - np.cos(np.pi * numbers / (count - 1)), abs=1e-12)
    assert ring.eigenvalues == pytest.approx(1 - np.cos(2 * np.pi * ((numbers + 1) // 2) / count), abs=1e-12)
    second = path.functions[:, 1] / path.functions[path.space.states[:, 0].argmin(), 1]
    assert second == pytest.approx(np.cos(np.pi * path.space.states[:, 0] / (count - 1)), abs=1e-7)


@pytest.mark.parametrize("width", [0, 10**6], ids=["walked", "factored"])
def test_every_copy_of_a_repeated_eigenvalue_is_found(width, monkeypatch):
    monkeypatch.setattr(eigen, "_FACTORED_WIDTH", width)
    cube = nx.hypercube_graph(10)
    values, vectors = eigen.smoothest(adjacency(cube), 20)
    assert values == pytest.approx([0] + [0.2] * 10 + [0.4] * 9)
    check_eigenvectors(cube, values, vectors)


def test_a_star_has_one_eigenvalue_many_times():
    star = nx.star_graph(900)
    values, vectors = eigen.smoothest(adjacency(star), 10)
    assert values == pytest.approx([0] + [1] * 9)
    check_eigenvectors(star, values, vectors)


@settings(max_examples=40)
@given(st.integers(1, 30), st.floats(0, 0.3), st.integers(1, 35), st.integers(0, 99))
def test_any_graph_has_the_spectrum_that_networkx_gives(count, density, size, seed):
    graph = nx.gnp_random_graph(count, density, seed)
    values, vectors = eigen.smoothest(adjacency(graph), size)
    assert values == pytest.approx(np.sort(nx.normalized_laplacian_spectrum(graph))[:size], abs=1e-9)
    check_eigenvectors(graph, values, vectors)
