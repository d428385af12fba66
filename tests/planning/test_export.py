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


@pytest.mark.parametrize(("name", "column", "sign"), [("frozen_lake", 0, 1), ("switches", 0, 1), ("switches", 1, -1)])
def test_both_reward_models_of_a_drn_file_give_the_value(name, column, sign, tmp_path):
    """Storm itself reads such files in `benchmarks/speed.py`."""
    graph = oomdp.explore(domain(name).task(domain(name).tasks[-1], discount=0.9))
    graph.write_drn(tmp_path / "model.drn")
    head, body = (tmp_path / "model.drn").read_text().split("@model\n")
    states = [[choice.splitlines() for choice in state.split("\taction ")] for state in body.split("state ")[1:]]
    assert f"@nr_states\n{len(states)}\n@nr_choices\n{sum(len(state) - 1 for state in states)}\n" in head
    choices = [
        [
            (
                sign * float(first.split("[")[1][:-1].split(",")[column]),
                [(int(t), float(p)) for t, _, p in map(str.split, rest)],
            )
            for first, *rest in state[1:]
        ]
        for state in states
    ]
    values = [0.0] * len(states)
    for _ in range(200):
        values = [max(reward + sum(values[t] * p for t, p in entries) for reward, entries in own) for own in choices]
    assert values[len(graph)] == pytest.approx(oomdp.solve(graph).value)
    assert sign == 1 or all(reward <= 0 for own in choices[: len(graph)] for reward, _ in own)
