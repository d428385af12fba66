"""The observations "entities", "graph" and "index", against the states that they show."""

import copy
import pickle
import re
from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import SyncVectorEnv
from helpers import domain, task_of

import oomdp_lang as oomdp
from oomdp_lang.model import fixed

POST = """
const n = 2
enum Size { small, large }
class Town { road[Town]: bool = false, toll[Town, Size]: int[0..9] = 0 }
class Port extends Town { depth: real[1..5] = 2.5 }
class Van { at: Town, last: Town? = none, size: Size = large, owes[Town, Town]: int[0..3] = 0 }
class Ghost {}
object port: Port
object towns[n]: Town
object van: Van(at = port)
init { port.road[towns[1]] = true; towns[0].toll[port, large] = 7; van.owes[towns[0], port] = 3 }
action drive(t: Town) requires t != van.at { van.last = van.at; van.at = t; t.road[van.last] = bernoulli(0.5) }
"""


def test_entities_are_rows_of_objects_and_of_the_cells_of_relations():
    env = task_of(POST).gym(observation="entities")
    seen, _ = env.reset(seed=0)
    rows = {key: seen[key][seen[f"{key}_mask"] == 1].tolist() for key in env.observation_names}
    assert rows == {
        "Town": [[], []],
        "Port": [[2.5]],
        "Van": [[2, -1, 0, 1]],
        "Ghost": [],
        "Town_road": [[2, 1]],
        "Town_toll": [[0, 2, 0, 1, 7]],
        "Van_owes": [[0, 0, 2, 3]],
    }
    assert env.observation_names["Van"] == ["at", "last", "size == small", "size == large"]
    assert not seen["Town_road"][1:].any()


def test_a_graph_has_an_edge_for_each_reference_and_each_cell_of_a_relation():
    env = task_of(POST).gym(observation="graph")
    graph, names = env.reset(seed=0)[0], env.observation_names

    def described(row, kind):
        return {name: value for name, value in zip(names[kind], row.tolist(), strict=True) if value}

    assert [described(node, "nodes") for node in graph.nodes] == [
        *[{"is Town": 1}] * 2,
        {"is Town": 1, "is Port": 1, "Port.depth": 2.5},
        {"is Van": 1, "Van.size == large": 1},
        {"is Van.owes": 1, "Van.owes value": 3},
    ]
    edges = {tuple(ends): described(edge, "edges") for ends, edge in zip(graph.edge_links, graph.edges, strict=True)}
    assert edges == {
        (2, 1): {"is Town.road": 1},
        (0, 2): {"is Town.toll": 1, "Town.toll index 1 == large": 1, "Town.toll value": 7},
        (3, 2): {"is Van.at": 1},
        (4, 3): {"is Van.owes owner": 1},
        (4, 0): {"is Van.owes index 0": 1},
        (4, 2): {"is Van.owes index 1": 1},
    }


def test_features_do_not_depend_on_the_number_of_objects():
    few, many = (task_of(POST, n=n) for n in (2, 7))
    assert few.gym(observation="graph").observation_space == many.gym(observation="graph").observation_space
    widths = [{k: s.shape[1:] for k, s in t.gym(observation="entities").observation_space.items()} for t in (few, many)]
    assert widths[0] == widths[1]


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("observation", ["entities", "graph", "index"])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_a_vector_equals_a_sync_one_and_stays_in_its_space(observation, mode):
    task = task_of(POST + "horizon 4 goal van.at == towns[1] and port.road[towns[0]]")
    check_env(task.gym(observation=observation), skip_render_check=True)
    native = task.gym(3, observation=observation, autoreset_mode=mode)
    synced = SyncVectorEnv([lambda: task.gym(observation=observation)] * 3, autoreset_mode=mode)
    assert native.metadata["autoreset_mode"] == synced.metadata["autoreset_mode"]
    assert data_equivalence(native.reset(seed=3), synced.reset(seed=3), exact=True)
    for actions in np.random.default_rng(0).integers(0, 3, (30, 3)):
        ours = native.step(actions)
        assert data_equivalence(ours, synced.step(actions), exact=True)
        assert ours[0] in native.observation_space


@pytest.mark.parametrize("text", ["", "class C {} object c: C", "class C { to: C? = none } object cs[0]: C"])
def test_a_graph_may_lack_nodes_features_or_edges(text):
    env = task_of(text + " action wait {}").gym(observation="graph")
    assert env.reset()[0] in env.observation_space and len(env.step(0)[0].nodes) == len(env.state.objects)


def values_by_iteration(env, discount):
    values = np.zeros(env.observation_space.n)
    for _ in range(300):
        for s, row in env.P.items():
            values[s] = max(sum(p * (r + discount * values[t] * (not end)) for p, t, r, end in o) for o in row.values())
    return values @ env.initial_state_distrib


def test_tabular_code_finds_the_same_value_as_on_gymnasiums_own_table():
    ours, theirs = domain("frozen_lake").task("small").gym(observation="index"), gymnasium.make("FrozenLake-v1")
    assert values_by_iteration(ours, 0.9) == pytest.approx(values_by_iteration(theirs.unwrapped, 0.9))


def test_the_table_says_what_step_does_though_objects_are_renamed():
    task = domain("blocks").task("any_tower", spare_count=1)
    envs, counts = task.gym(500, observation="index", autoreset_mode="Disabled"), Counter()
    assert values_by_iteration(task.gym(observation="index"), 1) == pytest.approx(oomdp.solve(task).value)
    for seed in range(40):
        states, _ = envs.reset(seed=500 * seed)
        for actions in np.random.default_rng(seed).integers(0, task.action_count, (4, 500)):
            following, rewards, ends, *_ = envs.step(actions)
            counts.update(zip(states, actions, following, rewards, ends, strict=True))
            states = following
    for state, row in envs.P.items():
        for action, outcomes in row.items():
            seen = {key[2:]: count for key, count in counts.items() if key[:2] == (state, action)}
            shares = {outcome: count / sum(seen.values()) for outcome, count in seen.items()}
            assert shares == pytest.approx({outcome[1:]: outcome[0] for outcome in outcomes}, abs=0.06)


@pytest.mark.parametrize("pay", ["c.n", "c.n - steps / 2"])
def test_the_table_ends_at_a_finite_horizon(pay):
    """One step more would leave the range of `n`."""
    actions = "action up { c.n += choose(1..2) } action on { c.n += 1 }"
    task = task_of(f"class C {{ n: int[0..6] = 0 }} object c: C {actions} reward {pay} objective finite horizon 3")
    env = task.gym(observation="index")
    env.reset(seed=0)
    assert [env.step(0)[2] for _ in range(3)] == [False, False, True]
    values = np.zeros(len(env.P))
    for _ in range(30 if "steps" in pay else 3):
        rows = (
            [sum(p * (r + values[t] * (not end)) for p, t, r, end in o) for o in row.values()] for row in env.P.values()
        )
        values = np.array(list(map(max, rows)))
    assert values @ env.initial_state_distrib == pytest.approx(oomdp.solve(task, discount=1).value)


def test_only_reachable_states_have_numbers():
    task = task_of("class C { n: int[0..9] = 5 } object c: C action up requires c.n < 8 { c.n += 1 } goal c.n == 8")
    env, graph = task.gym(observation="index"), oomdp.explore(task)
    assert env.reset(options={"state": task.state(c={"n": 7})})[0] == graph.number(task.state(c={"n": 7}))
    with pytest.raises(oomdp.OomdpError, match="cannot be reached"):
        env.reset(options={"state": task.state(c={"n": 1})})
    with pytest.raises(oomdp.OomdpError, match="continuous"):
        domain("cart_pole").task().gym(observation="index")
    assert not hasattr(task.gym(), "P") and 4 not in env.P


SAWMILL = """
enum Grade { poor, fine }
class Wood { length: int[2..5] = 3, grade: Grade = poor }
class Plank { cut_from: Wood? = none }
class Saw { wear[Wood]: real[1..2] = 1.5 }
prop is_long(w: Wood) = w.length > 2
object logs[2]: Wood
object saw: Saw
capacity Plank = 2
action cut(w: Wood, other: Wood) { let p = new Plank(cut_from = other); delete w }
terminal count(Wood) == 0
"""


@pytest.mark.filterwarnings("ignore:.*WARN")
def test_observations_show_only_the_objects_that_exist():
    task, seen, names = task_of(SAWMILL), {}, {}
    for kind in ("vector", "objects", "propositions", "entities", "graph", "index"):
        env = task.gym(observation=kind)
        check_env(env, skip_render_check=True)
        env.reset()
        seen[kind], names[kind] = env.step("cut(logs[0], logs[1])")[0], env.observation_names
        assert seen[kind] in env.observation_space
    assert {name: value for name, value in zip(names["vector"], seen["vector"], strict=True) if value} == {
        "logs[1] exists": 1,
        "logs[1].length": 3,
        "logs[1].grade == poor": 1,
        "saw.wear[logs[1]]": 1.5,
        "Plank[0] exists": 1,
        "Plank[0].cut_from == logs[1]": 1,
    }
    assert seen["propositions"].tolist() == [0, 1]
    assert {key: part.tolist() for key, part in seen["entities"].items() if not key.startswith("Saw")} == {
        "Wood": [[0, 0, 0], [3, 1, 0]],
        "Wood_mask": [0, 1],
        "Plank": [[1], [0]],
        "Plank_mask": [1, 0],
    }
    assert seen["graph"].nodes[:, :3].tolist() == np.eye(3).tolist()
    assert seen["graph"].edge_links.tolist() == [[1, 0], [2, 0]]


RING = """
class Town { road[Town]: bool = false, height: real = 0, visited: bool = false }
object towns[i in 0..24]: Town(height = i / 2)
class Van { at: Town }
object van: Van(at = towns[0])
init { for i in 0..24 { towns[i].road[towns[(i + 1) % 25]] = true } }
action drive(t: Town) requires van.at.road[t] { van.at = t; t.visited = true }
horizon 3
"""


@pytest.mark.parametrize("observation", ["vector", "entities", "graph"])
def test_data_that_states_share_is_observed_as_if_each_held_it(observation, monkeypatch):
    def in_use(seen):
        if observation != "entities":
            return seen
        return {key: part[:, :25] for key, part in seen.items()}  # Only shared data is known to have so few cells.

    runs = []
    for least in (fixed.LEAST_WORDS, 10**9):
        monkeypatch.setattr(fixed, "LEAST_WORDS", least)
        task = task_of(RING + f"const least = {least}")
        assert bool(task.layout.shared) == (not runs)
        rerouted = task.reset().replace({"towns[0]": {"road": {"towns[1]": False, "towns[7]": True}, "height": 99}})
        envs = task.gym(2, observation=observation)
        results = [envs.reset(seed=0, options={"state": [None, rerouted]})[0]]
        for _ in range(6):
            results.append(copy.deepcopy(seen := envs.step([0, 0])[0]))
            if observation == "vector":
                seen[:] = -1  # What an environment has given away is the agent's to change.
            envs = pickle.loads(pickle.dumps(envs)) if len(results) == 3 else envs
        runs.append(list(map(in_use, results)))
    assert data_equivalence(*runs, exact=True)


def test_fluents_leave_out_what_is_the_same_in_every_state():
    task = task_of(POST + "class Die { face: int[1..6] = choose(1..6) } object die: Die")
    fluents, vector = task.gym(observation="fluents"), task.gym()
    seen, whole = (dict(zip(env.observation_names, env.reset(seed=0)[0], strict=True)) for env in (fluents, vector))
    assert seen == {name: x for name, x in whole.items() if re.search(r"\.(road|at|last|face)", name)}


def test_a_number_stands_for_the_same_action_under_any_names():
    task = task_of("""class Cup { n: int[0..2] = choose(0..2), into: Cup? = none } object cups[3]: Cup
        action pour(fill[Cup]: bool, c: Cup) requires c.n > 0 and count(d for d in Cup if fill[d]) == 1 {
          c.n -= 1; for d in Cup if fill[d] { d.n = min(2, d.n + 1); reward d.n } }
        terminal stuck""")
    env = task.gym(observation="index", illegal="raise")
    for state in (state for state in map(task.reset, range(12)) if not task.is_terminal(state)):
        number, _ = env.reset(options={"state": state})
        for action, [(_, following, reward, _)] in env.P[number].items():
            result = task.step(state, env.action_in(state, action))
            env.s = following
            assert result == (env.state, reward) and env.s == following


def test_without_copies_a_vector_environment_gives_a_read_only_view(monkeypatch):
    monkeypatch.setattr(fixed, "LEAST_WORDS", 1)
    task = oomdp.compile("domain Post" + POST).task()
    assert task.layout.shared
    copying, lending = task.gym(3), task.gym(3, copy=False)
    first = lending.reset(seed=0)[0]
    np.testing.assert_equal(first, copying.reset(seed=0)[0])
    for action in (1, 2, 0):
        np.testing.assert_equal(lending.step([action] * 3)[0], expected := copying.step([action] * 3)[0])
    np.testing.assert_equal(first, expected)
    assert not first.flags.writeable
    with pytest.raises(oomdp.OomdpError, match="needs `num_envs`"):
        task.gym(copy=False)
