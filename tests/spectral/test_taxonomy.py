import shlex

import pytest
from helpers import command, domain, task_of

import oomdp_lang as oomdp

LAKE_TO_ROOM = """
[classes]
Skater = "Agent"

[attributes]
Skater.x = "it.x * 4 // 10"
Skater.y = "3 - it.y * 4 // 10"

[actions]
"skate(left)" = "go(west)"
"skate(right)" = "go(east)"
"skate(up)" = "go(south)"
"skate(down)" = "go(north)"
"""
CORRIDOR = """
const WALLS = [(1, 1)]
const wide = 4
const tall = 4
const spot = (0, 0)
class Thing { x, y: int[0..20] }
class Agent extends Thing {}
class Wall extends Thing {}
class Exit extends Thing {}
action go(dx: int[-1..1], dy: int[-1..1]) requires abs(dx) + abs(dy) == 1 {
  let x, y = agent.x + dx, agent.y + dy
  if x in 0..wide - 1 and y in 0..tall - 1 and not exists w in Wall: (w.x, w.y) == (x, y) { agent.x, agent.y = x, y }
}
goal (agent.x, agent.y) == (exit.x, exit.y)
object agent: Agent(x = 1, y = 0)
object exit: Exit(x = spot[0], y = spot[1])
object walls[(a, b) in WALLS]: Wall(x = a, y = b)
"""


@pytest.mark.parametrize(
    ("arguments", "situations"),
    [
        ("two_rooms goal_a goal_a", []),
        ("two_rooms goal_a goal_b", ["goal"]),
        ("two_rooms goal_a goal_a --set prize=5", ["goal"]),
        ("two_rooms firm slippery", ["dynamics"]),
        ("cliff_walking dry wet", ["dynamics"]),
        ("taxi main main --target-file rainy_taxi", ["dynamics"]),
        ("two_rooms goal_a leaping", ["action"]),
        ("one_room ten twenty", ["scaling"]),
        ("one_room twelve ten", ["scaling"]),
        ("puddles two three", ["scaling"]),
        ("two_rooms goal_a moved_door", ["topological"]),
        ("one_room ten four_rooms", ["hierarchical"]),
        ("one_room four_rooms ten", ["hierarchical"]),
        ("frozen_lake small ten --target-file one_room", ["cross-domain"]),
        ("two_rooms goal_b moved_door --set slip=0.2", ["goal", "dynamics", "topological"]),
    ],
)
def test_bundled_pairs(arguments, situations):
    assert command("compare", *arguments.split(), "--json").json["situations"] == situations


@pytest.mark.parametrize(
    ("changes", "situations"),
    [
        ({"spot": (3, 3)}, ["goal"]),
        ({"WALLS": [(2, 2)]}, ["topological"]),
        ({"WALLS": [(1, 1), (2, 2)]}, ["topological"]),
        ({"wide": 8, "tall": 8}, ["scaling"]),
        ({"wide": 8, "tall": 3}, ["topological"]),
        ({"goal": "agent.x + agent.y == 0"}, []),
    ],
)
def test_walls_and_exits_may_be_ordinary_objects(changes, situations):
    assert oomdp.compare(task_of(CORRIDOR), task_of(CORRIDOR, **changes)).situations == situations


def test_the_models_settle_what_they_can():
    found = command("compare", "puddles", "two", "three", "--max-states", 1, "--json").json
    assert (found["dominance"], found["mappings"], found["undecided"]) == ("target", 3, [])


def test_it_says_when_it_cannot_tell():
    finished = command("compare", "two_rooms", "goal_a", "moved_door", "--max-states", 10)
    assert "topological   cannot tell" in finished.out and "more than 10 states" in finished.out


def test_walks_show_a_difference_between_continuous_tasks():
    text = "const pull = 1.0 class B { v: real[0..99] = 0 } object b: B action fall { b.v += pull } goal b.v > 9"
    assert oomdp.compare(task_of(text), task_of(text, pull=1.5)).situations == ["dynamics"]
    assert oomdp.compare(task_of(text), task_of(text, goal="b.v > 5")).situations == ["goal"]


def test_a_translated_policy_acts_as_the_source_would():
    text = "enum E {{ {} }} class {} {{ {} }} object o: {}\n{}\nreward -1 discount 0.9"
    source = task_of(
        text.format(
            "a, b", "C", "n: int[0..4] = 0, e: E = a", "C", "action up { o.n += 1 } action stay {} goal o.n == 4"
        )
    )
    target = task_of(
        text.format(
            "b, a", "D", "m: int[0..4] = 4, e: E = a", "D", "action stay {} action dig { o.m -= 1 } goal o.m == 0"
        )
    )
    mapping = {"classes": {"C": "D"}, "attributes": {"C.n": "4 - it.m"}, "actions": {"up": "dig"}}
    best = oomdp.solve(source)
    policy = oomdp.translate(best.policy, target, mapping)
    assert policy.value(target.reset()) == oomdp.evaluate(policy).value == pytest.approx(best.value)
    basis = oomdp.basis(source)
    assert oomdp.translate(basis, target, mapping)(target.reset()) == pytest.approx(basis(source.reset()))


def test_references_and_object_parameters_are_translated():
    text = domain("blocks").program.sources[0].text
    crates = oomdp.compile(text.replace("Block", "Crate").replace("unstack", "drop")).task()
    best = oomdp.solve(domain("blocks").task())
    policy = oomdp.translate(best.policy, crates, {"classes": {"Block": "Crate"}, "actions": {"unstack": "drop"}})
    assert oomdp.evaluate(policy).value == pytest.approx(best.value)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"Agent"', '"Agnt"', "3:1: error: for `Skater`, there is no class"),
        ("Skater.x", "Skater.z", "6:1: error: there is no attribute"),
        ("it.x * 4 // 10", "it.z", "6:1: error: `Skater.x` cannot be read"),
        ("it.x * 4 // 10", "it.x / 2", "6:1: error: `Skater.x` is int[0..3], but"),
        ("it.x * 4 // 10", "1 // it.x", "division by zero"),
        ("it.x * 4 // 10", "99", "no state of the target"),
        ("go(west)", "go(left)", "10:2: error: `skate(left)` cannot stand for"),
        ("[actions]", "[action]", "9:2: error: there is no table"),
        ('"Agent"', "3", "must be a text"),
        ("[classes]", "[classes", "is not TOML"),
    ],
)
def test_a_wrong_mapping_is_refused(old, new, message, tmp_path):
    (tmp_path / "m.toml").write_text(LAKE_TO_ROOM.replace(old, new))
    with pytest.raises(oomdp.OomdpError) as caught:
        oomdp.translate(
            oomdp.solve(domain("frozen_lake").task()).policy, domain("one_room").task(), tmp_path / "m.toml"
        )
    assert message in str(caught.value)


@pytest.mark.parametrize("kind", ["behaviour", "representation"])
@pytest.mark.parametrize("pair", ["two_rooms goal_a goal_c", "frozen_lake small ten --target-file one_room"])
def test_the_suggested_commands_run(pair, kind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mapping.toml").write_text(LAKE_TO_ROOM)
    for line in command("compare", *pair.split(), "--json").json["transfer"][kind]["command"].split(" && "):
        program, *words = shlex.split(line)
        finished = command(*(["run", *words, "--trials", 1, "--jobs", 1] if program == "oomdp-run" else words))
        assert finished.status == 0, finished.err
