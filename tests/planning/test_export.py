from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pytest
from helpers import CASES, command, domain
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


def test_every_row_of_the_sparse_export_sums_to_one():
    model = oomdp.explore(domain("blocks").task()).to_scipy()
    assert np.isinf(model.R).any()
    assert all(np.abs(step.sum(axis=1) - 1).max() < 1e-15 for step in model.P)


def test_graphml_edges_have_ids_of_their_own(tmp_path):
    assert command("export", "frozen_lake", tmp_path / "f.graphml").status == 0
    ids = [edge.get("id") for edge in ElementTree.parse(tmp_path / "f.graphml").findall(".//{*}edge")]
    assert len(set(ids)) == len(ids) == 128


@pytest.mark.parametrize(
    ("file", "flags", "value"),
    [
        ("frozen_lake", ["--set", "discount=1"], 14 / 17),
        (CASES / "faults/storm_d1.oomdp", [], 0),
        (CASES / "faults/storm_near1.oomdp", [], 14.999965),
        (CASES / "faults/unpaid_goal.oomdp", [], 0),
        (CASES / "valid/free_wait_at_discount_one.oomdp", [], 0),
        (CASES / "valid/avoidable_trap.oomdp", [], -1),
        ("taxi", [], 6.32746431),
    ],
)
def test_storm_gets_the_value_from_the_query_in_the_first_line(file, flags, value, tmp_path):
    stormpy = pytest.importorskip("stormpy")
    assert command("export", file, tmp_path / "m.drn", *flags).status == 0
    query = (tmp_path / "m.drn").read_text().partition("\n")[0].removeprefix("// The value is ")
    model = stormpy.build_model_from_drn(str(tmp_path / "m.drn"))
    found = stormpy.model_checking(model, stormpy.parse_properties(query.removeprefix("minus "))[0])
    assert found.get_value(model.initial_states[0]) * (-1 if "minus" in query else 1) == pytest.approx(value, abs=1e-5)


def test_a_drn_file_lets_a_policy_stay_for_free_and_states_no_false_query(tmp_path):
    assert command("export", CASES / "faults/storm_d1.oomdp", tmp_path / "m.drn").status == 0
    assert (tmp_path / "m.drn").read_text().count("action forever [0.0, 0.0]") == 3
    assert command("export", CASES / "faults/wage.oomdp", tmp_path / "w.drn").status == 0
    assert (tmp_path / "w.drn").read_text().startswith('// The value is R{"reward"}max=? [C]')
