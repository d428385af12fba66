"""`new`, `delete` and `capacity`."""

import math
import pickle

import numpy as np
import pytest
from helpers import CASES, command, domain, errors_of, task_of
from hypothesis import given, settings
from hypothesis import strategies as st

import oomdp_lang as oomdp
from oomdp_lang import view
from oomdp_lang.generalization.concepts import Compilation, combined, primitive, work_out
from oomdp_lang.generalization.formulas import Formula
from oomdp_lang.native.kernel import kernel

SAWMILL = CASES / "valid" / "sawmill.oomdp"
WORLD = """
class C { n: int[0..9] = 1, next: C? = none, likes[C]: int[0..3] = 2 }
class Keeper { pet: C, fan: C? = none }
object cs[i in 0..1]: C(n = i + 1, next = cs[1 - i])
object keeper: Keeper(pet = cs[0], fan = cs[1])
capacity C = 4
def nth(n: int) = the(c for c in C if c.n == n)
"""
SOUND = {
    "delete nth(2)": ("(count(C), keeper.fan == none, keeper.pet.next == none)", (1, True, True)),
    "let c = nth(2); delete c; delete c; keeper.pet.n = if c in C then 5 else 6": ("keeper.pet.n", 6),
    "keeper.fan = new C(n = count(C) + 3, likes = 0)": (
        "(keeper.fan.n, keeper.fan.likes[keeper.fan], keeper.fan.likes[keeper.pet], keeper.pet.likes[keeper.fan])",
        (5, 0, 0, 2),
    ),
    "new C(n = 7); new C(n = 7); delete nth(2); new C(n = 8)": ("(count(C), keeper.fan == none)", (4, True)),
    "let c = keeper.pet; delete c; if keeper.pet == c { keeper.pet = nth(2) }": ("keeper.pet.n", 2),
    "let c = nth(2); delete c; keeper.pet.n = old(c.n) + 3": ("keeper.pet.n", 5),
    "for i in 1..50 { let c = new C(); delete c }": ("count(C)", 2),
    "for c in C { c.next = new C(n = c.n + 4, next = c) }": (
        "count(c for c in C if c.next.next == c and abs(c.n - c.next.n) == 4)",
        4,
    ),
    "for c in C { let a, b = new C(n = c.n + 2), new C(n = c.n + 4); a.likes[b] = 3; delete c }; keeper.pet = nth(3)": (
        "(count(C), nth(3).likes[nth(5)], nth(4).likes[nth(6)], nth(3).likes[nth(6)])",
        (4, 3, 3, 2),
    ),
    "for c in C { let d = nth(2); d.n = c.n; delete d }": ("count(C)", 1),
    "for c in C { if c.n == 2 { delete c } else { keeper.pet.n = count(C) + 3 } }": ("keeper.pet.n", 5),
}
FAULTY = {
    "let c = nth(2); delete c; reward c.n": "`c` is deleted",
    "let c = nth(2); new C(); new C(); delete c; new C(); c.n = 1": "`c` is deleted",
    "let c = nth(2); delete c; reward keeper.pet.likes[c]": "`c` is deleted",
    "let c = new C(); reward old(c.n)": "not yet made",
    "delete keeper.pet": "`pet` of `keeper` still refers to a deleted object",
    "new C(); new C(); delete keeper.pet; new C()": "still refers to a deleted object",
    "delete nth(9)": "is none",
    "new C(); new C(); new C()": "its capacity is 4",
    "for c in C { new C(); new C() }": "its capacity is 4",
    "for c in C { if c.n == 1 { c.next.n = 5 } else { delete c } }": "one deletes `cs[1]`",
    "for k in Keeper { delete k }": "a rule names it",
}


@pytest.fixture(scope="module")
def world():
    return task_of(WORLD + "".join(f"action a{n} {{ {body} }}\n" for n, body in enumerate([*SOUND, *FAULTY])))


@pytest.mark.parametrize(("action", "body"), [*enumerate(SOUND)])
def test_objects_come_and_go(world, action, body):
    (formula, expected), state = SOUND[body], world.step(world.reset(), action)[0]
    assert world.evaluate(formula, state) == expected
    assert world.state(state.to_dict()).words == state.words


@pytest.mark.parametrize(("action", "body"), [*enumerate(FAULTY, len(SOUND))])
def test_faults(world, action, body):
    with pytest.raises(oomdp.Fault) as caught:
        world.step(world.reset(), action)
    assert FAULTY[body] in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("object c: C action a { delete c }", "a rule names it"),
        ("object cs[2]: C action a { delete cs[0] }", "a rule names it"),
        ("object cs[2]: C capacity C = 1", "declares 2"),
        ("capacity D = 1", "no class `D`"),
        ("capacity C = 100_000", "at most"),
        ("action a { new C() }", "its capacity is 0"),
        ("action a { delete true }", "takes one object"),
        ("task class T {} action a { new T() }", "task class"),
        ("task class T {} action a(t: T) { delete t }", "task object"),
        ("task class T { n: int } object t: T(n = count(C)) capacity C = 1", "come and go"),
        ("class D { n: int } capacity D = 1 action a { new D() }", "no value for `n`"),
        ("class D { w[C]: int[1..2] } capacity C = 1 action a { new C() }", "give it a default"),
        ("object cs[1]: C action a(c: C) { delete c; new C() } policy p { a(cs[0]) }", "a policy cannot name it"),
    ],
)
def test_errors(text, message):
    (found,) = errors_of("class C {} " + text)
    assert message in found


def test_a_group_that_a_rule_names_takes_no_new_members():
    task = task_of("class C {} object cs[2]: C action a(c: C) requires c in cs { delete c; new C() } terminal stuck")
    state = task.step(task.reset(), "a(cs[0])")[0]
    assert (len(state.cs), len(state.C), dict(task.signature)) == (1, 2, {"C": 2})
    assert list(map(str, task.actions(state))) == ["a(cs[1])"]


def test_outcomes_merge_on_what_passes_have_made():
    task = task_of("""class C {} class D { n: int = 1 } object cs[30]: C capacity D = 30
        action a { for c in C { if bernoulli(0.5) { new D() } } }""")
    found = {len(state.D): chance for chance, state, _ in task.transitions(task.reset(), "a")}
    assert found == pytest.approx({k: math.comb(30, k) / 2**30 for k in range(31)})


def test_a_state_shows_only_what_exists(world):
    start = world.reset()
    state = start.replace({"cs[1]": None, "C[1]": {"n": 4}})
    assert str(state) == (
        "cs[0](n=1, next=none, likes={cs[0]: 2, C[1]: 2}), keeper(pet=cs[0], fan=none), "
        "C[1](n=4, next=none, likes={cs[0]: 2, C[1]: 2})"
    )
    assert ("cs[1]" in state, "C[1]" in state, len(state.cs), len(state.C)) == (False, True, 1, 2)
    assert pickle.loads(pickle.dumps(state)) == state
    with pytest.raises(KeyError, match="does not exist"):
        state["cs[1]"]
    with pytest.raises(oomdp.Fault, match="does not exist"):
        world.evaluate("cs[1].n", state)
    for wrong in ({"cs[0]": None}, {"keeper": {"fan": "C[0]"}}, {"keeper": None}, {"C": [{}] * 5}):
        with pytest.raises(oomdp.OomdpError):
            start.replace(wrong)


def test_commands_show_only_what_exists():
    shown = command("info", SAWMILL, "--set", "capacity Plank=7", "--json").json
    assert (shown["signature"], shown["capacities"]) == ({"Plank": 7, "Wood": 3}, {"Wood": 3, "Plank": 7})
    assert [identity["names"] for identity in shown["objects"]] == [["logs[0]", "logs[1]", "logs[2]"]]


BUILDER = """
class Node { tag: int[0..3], mark: int[1..2] = 2, next: Node? = none, tie[Node]: bool = false }
class Chip { tag: int[0..3] }
const room = 4
capacity Node = room
capacity Chip = room
def node(tag: int) = the(n for n in Node if n.tag == tag)
action make(tag: int[0..3]) { new Node(tag = tag); new Chip(tag = tag) }
action drop(tag: int[0..3]) { delete node(tag); delete the(c for c in Chip if c.tag == tag) }
action link(a: int[0..3], b: int[0..3]) { node(a).next = node(b); node(b).tie[node(a)] = true; node(a).mark = 1 }
action forget { for n in Node { n.tag = 0 } }
"""


@pytest.fixture(scope="module")
def builders():
    return [task_of(BUILDER, room=room) for room in (4, 7)]


@settings(max_examples=60)
@given(st.data())
def test_unused_room_and_the_order_of_creation_never_change_a_key(builders, data):
    """Each history makes the same graph, up to names, and leaves other traces in the room that it has used."""
    kept = data.draw(st.lists(st.integers(0, 3), unique=True, max_size=3))
    links = data.draw(st.lists(st.tuples(*[st.sampled_from(kept)] * 2), max_size=3)) if kept else []

    def history():
        passing = data.draw(st.lists(st.sampled_from(sorted({0, 1, 2, 3} - set(kept))), unique=True))
        actions = [("make", tag) for tag in data.draw(st.permutations(kept + passing))]
        actions += [("link", tag, data.draw(st.sampled_from(kept + passing))) for tag in passing]
        return [*actions, *(("drop", tag) for tag in passing), *(("link", *pair) for pair in links), ("forget",)]

    def reached(task, actions):
        state = task.reset()
        for action in actions:
            state = task.step(state, task.action(*action))[0]
        return state

    first, second = history(), history()
    for task in builders:
        state = reached(task, first)
        assert state.key == reached(task, second).key
        assert state.key != reached(task, [*second, ("make", 0)]).key
        rebuilt = task.state_of_key(task.keys.find(state.words).key)
        assert rebuilt == state
        assert [str(node) for node in rebuilt.Node] == [f"Node[{n}]" for n in range(len(kept))]


def test_more_room_adds_no_states():
    counts = {oomdp.solve(oomdp.load(SAWMILL).task(**{"capacity Plank": room})).states for room in (6, 20)}
    assert counts == {9}


def test_an_array_argument_has_cells_only_for_what_exists():
    task = task_of("""class C {} object cs[2]: C capacity C = 3
        action split(which[C]: bool) requires count(c for c in C if which[c]) == 1 and count(C) < 3 {
          for c in C if which[c] { delete c; new C(); new C() }
          reward count(c for c in C if which[c])
        }
        terminal stuck""")
    start = task.reset()
    assert sorted(map(str, task.actions(start))) == ["split({cs[0]: true})", "split({cs[1]: true})"]
    state, reward = task.step(start, task.action("split", {"cs[0]": True}))
    assert (len(state.C), reward, task.is_terminal(state)) == (3, 0, True)


def test_a_mapping_carries_over_only_what_exists():
    small, large = (domain("invaders").task(width=width) for width in (2, 3))
    state = large.state(ship={"x": 0}, Alien=[{"x": 1, "y": 2}, {"x": 0, "y": 3}])
    found = {mapping.state(state) for mapping in oomdp.mappings(small, large)}
    aliens = [dict(alien) for alien in state.Alien]
    assert found == {small.state(ship={"x": 0}, Alien=kept) for kept in (aliens, aliens[:1], aliens[1:])}


def test_features_tell_unused_room_from_an_object():
    task = task_of(
        "class C { x: real[0..1] = 0 } capacity C = 2 action a {} features { tiles { for c in C { 1 + c.x: 1 } } }"
    )
    vector = np.empty(4)
    task.simulator.run("features", task.state(C=[None, {"x": 0.5}]).words, 0, vector, list)
    assert vector.tolist() == [0, 0, 1, 1.5]


def test_a_negated_concept_counts_no_unused_room():
    task = task_of("class C { on: bool = false } capacity C = 5 action a {}")
    is_off = combined("not", primitive(Formula((("x", "C"),), "x.on", True), task.model))
    count = combined("sum", combined("inverse", is_off), is_off)
    compilation = Compilation([count], task)
    kernel(lambda program, state: work_out(program, state))(
        compilation.program, task.state(C=[{}, {"on": True}, {}]).array.copy()
    )
    assert compilation.program.registers[compilation.cells(count)].tolist() == [2]


def test_pictures_keep_their_size_and_show_only_what_exists():
    task = oomdp.load(CASES / "valid" / "collisions.oomdp").task()
    before, after = task.reset(), task.step(task.reset(), "fire")[0]
    assert view.pixels(before).shape == view.pixels(after).shape
    assert ("bullets[0]" in view.text(before), "bullets[0]" in view.text(after)) == (True, False)
