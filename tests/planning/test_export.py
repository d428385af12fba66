import networkx as nx
import numpy as np
import pytest
from helpers import command, domain
from scipy import sparse

import oomdp_lang as oomdp


def test_value_iteration_on_the_sparse_export_gives_our_value(tmp_path):
    model = oomdp.explore(domain("courier").task()).to_scipy()
    values = np.zeros(len(model.states))
    for _ in range(100):
        values = (model.R + model.discount * np.column_stack([step @ values for step in model.P])).max(axis=1)
    assert model.start @ values == pytest.approx(-4.90099501)
    assert "van(at=" in model.states[0] and model.actions[0] == "drive(towns[0])"

    assert command("export", "courier", tmp_path / "c.npz").status == 0
    assert (sparse.load_npz(tmp_path / "c.npz") != sparse.vstack(model.P)).nnz == 0
    assert np.load(tmp_path / "c.npz")["states"].tolist() == model.states
    assert "exists already" in command("export", "courier", tmp_path / "c.npz").err


def test_the_shortest_path_in_the_networkx_graph_solves_hanoi(tmp_path):
    assert command("export", "hanoi", tmp_path / "h.graphml").status == 0
    for graph in (oomdp.explore(domain("hanoi").task()).to_networkx(), nx.read_graphml(tmp_path / "h.graphml")):
        start, goal = (next(node for node, flag in graph.nodes(data=name) if flag) for name in ("start", "goal"))
        assert nx.shortest_path_length(graph, start, goal) == 31


def test_the_drn_file_holds_the_discounted_model(tmp_path):
    """Storm itself reads such files in `benchmarks/peers.py`."""
    oomdp.explore(domain("frozen_lake").task()).write_drn(tmp_path / "lake.drn")
    head, body = (tmp_path / "lake.drn").read_text().split("@model\n")
    states = [[choice.splitlines() for choice in state.split("\taction ")] for state in body.split("state ")[1:]]
    assert f"@nr_states\n{len(states)}\n@nr_choices\n{sum(len(state) - 1 for state in states)}\n" in head
    values = np.zeros(len(states))
    for _ in range(700):
        for number, (_, *choices) in enumerate(states):
            values[number] = max(
                float(first.split("[")[1][:-1]) + sum(values[int(t)] * float(p) for t, _, p in map(str.split, rest))
                for first, *rest in choices
            )
    assert values[["init" in state[0][0] for state in states]] == pytest.approx([0.54202593])
