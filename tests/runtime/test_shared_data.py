"""States that share their fixed data behave as those that each hold it."""

import pickle
import random
from functools import cache
from unittest.mock import patch

import pytest
from helpers import task_of

import oomdp_lang as oomdp
from oomdp_lang import limits, view
from oomdp_lang.model import fixed

MAPS = {
    "ring": "(i - j) % n in [1, n - 1]",
    "line": "i < 5 and j == i + 1 or (j == 0 and i > 0) or (i == 0 and j > 5)",
    "pairs": "i != j and (i // 2 == j // 2 or i == 0 or j == 0)",
}
ROADS = """const n = 8
const parcels = 1
class Town { road[Town]: bool = false, toll: real = 1, open: bool = true }
class Car { at: Town }
class Parcel { at: Town?, done: bool = false }
object towns[n]: Town
object car: Car(at = choose(Town))
object loads[parcels]: Parcel(at = choose(Town))
init { for i in 0..n - 1, j in 0..n - 1 if LINKED { towns[i].road[towns[j]] = true } }
action drive(t: Town) requires car.at.road[t] { if bernoulli(0.8) { car.at = t } }
action wander { car.at = choose(t for t in Town if car.at.road[t] or t == car.at) }
after { for p in Parcel if p.at == car.at { p.at, p.done = none, true } }
goal forall p in Parcel: p.done
reward -sum(t.toll for t in Town if car.at.road[t])
discount 0.9
policy near { drive(t) for t in Town best count(p for p in Parcel if p.at != none and t.road[p.at] or p.at == t) }
"""
FOLDS = """const n = 7
enum Side { left, right }
class N { on: bool, link[N]: bool = false, w[N, Side]: real = 0, far[0..6]: int = 99, boss: N?, k: int[0..6] }
object ns[i in 0..n - 1]: N(boss = if i % 3 == 0 then none else ns[i // 2], k = i)
object o: N(boss = none, k = choose(0..6))
prop knows(a: N, b: N) = a.link[b] or b.link[a]
prop sees(a: N, b: N) = let c = b: c.on and a.link[c]
init {
  for (a, b) in [(0, 1), (1, 1), (1, 4), (5, 2), (6, 0), (6, 4)] {
    ns[a].link[ns[b]], ns[b].w[ns[a], Side[a % 2]], ns[a].far[b] = true, a - 2.5, a + b
  }
  for x in N { x.on = bernoulli(0.6) }
}
action a {}
"""


@pytest.fixture(autouse=True)
def shares_any_data(monkeypatch):
    monkeypatch.setattr(fixed, "LEAST_WORDS", 1)


@cache
def both(text, **overrides):
    """A task whose states share their data, and one whose states hold it."""
    with patch.object(fixed, "LEAST_WORDS", 10**9):
        whole = task_of(text + "# whole", **overrides)
        assert not whole.layout.shared
    shared = task_of(text, **overrides)
    assert shared.layout.shared
    return shared, whole


def roads(name):
    return ROADS.replace("LINKED", MAPS[name])


def renamed(state, chance):
    names = [str(town) for town in state.towns]
    images = dict(zip(names, chance.sample(names, len(names)), strict=True))

    def image(value):
        if isinstance(value, dict):
            return {image(key): image(item) for key, item in value.items()}
        return images.get(value, value)

    return state.task.state(image(state.to_dict()))


def test_a_state_does_not_grow_with_the_map(monkeypatch):
    monkeypatch.undo()
    small, large = (task_of(roads("ring").replace(", open: bool = true", ""), n=n).reset(0) for n in (25, 60))
    assert len(small.words) == len(large.words) and large.towns[59].road["towns[0]"]


@pytest.mark.parametrize("name", MAPS)
def test_solving_finds_the_same_states_and_values(name):
    shared, whole = (oomdp.solve(task) for task in both(roads(name), parcels=2))
    assert (shared.states, shared.value) == (whole.states, pytest.approx(whole.value))
    chance, task = random.Random(name), shared.policy.task
    for seed in range(4):
        state = task.reset(seed)
        other = renamed(state, chance)
        assert other == state
        for each in () if task.is_terminal(state) else (state, other):
            expected = whole.policy.q(whole.policy.task.state(each.to_dict()))
            found = shared.policy.q(each)
            assert {str(a): q for a, q in found.items()} == pytest.approx({str(a): q for a, q in expected.items()})


def test_a_state_built_by_hand_may_have_another_map():
    tasks, changed = (
        both(roads("ring")),
        {"towns[0]": {"road": {"towns[4]": True}, "toll": 5}, "car": {"at": "towns[0]"}},
    )
    states = [task.reset(3).replace(changed) for task in tasks]
    listed = [[(p, s.to_dict(), r) for p, s, r in s.task.transitions(s, "wander")] for s in states]
    assert listed[0] == listed[1] and len(listed[0]) > 2
    assert view.text(states[0], colour=False) == view.text(states[1], colour=False)
    assert states[0] == renamed(states[0], random.Random(0)) != tasks[0].reset(3).replace(car=changed["car"])
    assert pickle.loads(pickle.dumps(states[0])).to_dict() == states[1].to_dict()
    bare = tasks[0].state(car={"at": "towns[1]"}, loads=[{"at": None}])
    assert not any(bare.towns[1].road.values())


def test_stored_policies_open_in_either_form(tmp_path):
    tasks = both(roads("ring"), parcels=2)
    value = oomdp.solve(tasks[1]).value
    for number, task in enumerate(tasks):
        oomdp.solve(task).policy.save(tmp_path / f"{number}.policy")
        policy = oomdp.load_policy(tmp_path / f"{number}.policy")
        assert policy.task.layout.shared and oomdp.evaluate(policy).value == pytest.approx(value)


@pytest.mark.parametrize("larger", [{"parcels": 2}, {"n": 10}])
def test_projection(larger):
    found = []
    for source, target in zip(both(roads("line")), both(roads("line"), **larger), strict=True):
        mapping = next(iter(oomdp.mappings(source, target)))
        projected = [mapping.state(target.reset(seed)) for seed in range(8)]
        found.append([state and state.to_dict() for state in projected])
    assert found[0] == found[1] and any(found[0])


def test_a_source_knows_its_map_under_other_names():
    text = (
        roads("line").replace("[i].road[towns[j]]", "[i * m % n].road[towns[j * m % n]]")
        + "const m = 1\nfeatures { table }"
    )
    source, target = both(text)[0], both(text, m=3)[0]
    run = oomdp.learn(target, [oomdp.solve(source).policy], method="value", episodes=1, seed=0)
    starts = [state for _, state in target.starts() if not target.is_terminal(state)]
    best = oomdp.solve(target).policy
    assert all(set(run.policy.best_actions(state)) <= set(best.best_actions(state)) for state in starts[::3])


@pytest.mark.parametrize(
    "fold",
    [
        "count(y for y in N if x.link[y] and y.on)",
        "count(y for y in N if y.on and y.link[x])",
        "count(y for y in N if y.link[y] or x.link[y])",
        "count((y, z) for y in N, z in N if y.link[z] and z.link[x])",
        "count(y for y in N if exists z in ns: sees(z, y) and not sees(x, z))",
        "count(y for y in N if knows(x, y))",
        "count(y for y in N if y.boss == x) + count(y for y in N if y.boss == x.boss)",
        "if forall y in N: x.link[y] implies y.on then 1 else 2",
        "sum(x.w[y, s] * y.k for y in N, s in Side)",
        "product(if y.w[x, left] != 0 then y.w[x, left] else 1 for y in N)",
        "sum(x.far[j] for j in 1..6 if x.far[j] < 99) + min(x.far[j] for j in 0..6)",
        "max(y.k for y in N, z in N if y.link[z] and z != x)",
        "count(y for y in N if 1 // y.k > x.k and x.link[y])",
    ],
)
def test_a_fold_over_sparse_data_gives_the_same_values_and_faults(fold):
    def results(task):
        try:
            return [task.evaluate(f"sum((x.k + 1) ** 3 * ({fold}) for x in N)", task.reset(seed)) for seed in range(4)]
        except oomdp.Fault as fault:
            return fault.diagnostics[0].message

    shared, whole = map(results, both(FOLDS))
    assert shared == whole


def test_folds_visit_only_the_true_cells():
    """Four loops over all towns would take more passes than a step may."""
    paths = "count(a for a in Town, b in Town, c in Town, d in Town if a.road[b] and b.road[c] and c.road[d])"
    task = task_of(roads("ring"), n=130)
    assert task.evaluate(paths, task.reset(0)) == 130 * 8 and limits.LOOP_PASSES < 130**4


@pytest.mark.parametrize(
    ("init", "shared"),
    [
        ("for x in N { x.a = 1 } o.b = o.a + 1", "abc"),
        ("o.a = choose(0..1) o.b = o.a", "c"),
        ("if bernoulli(0.5) { o.a = 1 }", "bc"),
        ("let v = choose(0..1) o.a = 1 while o.b < v at most 2 { o.b += 1 }", "ac"),
        ("o.a = 1 o.b = choose(0..o.a) o.a = 5", "c"),
        ("put(2) o.b = choose(0..o.a) require o.b > 0", "ac"),
        ("put(choose(0..1))", "bc"),
    ],
)
def test_only_what_every_start_agrees_on_is_shared(init, shared):
    text = "class N { a, b, c, d: int = 0 }\nobject o: N\neffect put(k: int) { o.a = k }\naction x { o.d = 1 }\n"
    tasks = both(text + f"init {{ {init} }}")
    assert "".join(attribute.name for attribute in tasks[0].layout.shared) == shared
    starts = [[task.reset(seed).to_dict() for seed in range(6)] for task in tasks]
    assert starts[0] == starts[1]


def test_data_with_too_many_symmetries_stays_in_the_states():
    task = task_of(ROADS.replace("LINKED", "i // 2 == j // 2") + "policy first { drive(towns[0]) }", n=24)
    assert not task.layout.shared and len(task.starts()) == 3
    assert task.telling_apart(task.model.policy("first")).own(task.reset(0)).words == task.reset(0).words


@pytest.mark.parametrize(
    ("links", "more", "shares"),
    [("i + 1", "", True), ("i", "", False), ("i + 1", "class Box { full: bool = false } object bs[2]: Box", False)],
)
def test_a_small_relation_is_shared_only_if_it_tells_the_objects_apart(links, more, shares, monkeypatch):
    monkeypatch.undo()
    nodes = "class N { on: bool = false, link[N]: bool = false } object ns[8]: N action flip(n: N) { n.on = not n.on } "
    task = task_of(nodes + f"init {{ for i in 0..6 {{ ns[i].link[ns[{links}]] = true }} }} {more}")
    assert bool(task.layout.shared) == shares
    assert len(oomdp.explore(task)) == (2**8 if links == "i + 1" else 8 * 2)


def test_objects_may_come_and_go_beside_shared_data():
    text = roads("ring") + "capacity Parcel = 2\nafter_drive"
    text = text.replace("p.at, p.done = none, true", "delete p").replace("goal forall p in Parcel: p.done", "")
    text = text.replace("after_drive", "action order requires count(Parcel) < 2 { new Parcel(at = choose(Town)) }")
    shared, whole = (oomdp.solve(task) for task in both(text, n=5))
    assert (shared.states, shared.value) == (whole.states, pytest.approx(whole.value))
