"""Goals are compared by what they mean."""

import pytest
from helpers import domain

import oomdp_lang as oomdp
from oomdp_lang.task_mapping.goals import have_same_goal

LAMPS = """domain Lamps
const n = 3
const k = 3
const length = 9
const far = length - 1
class Lamp { on: bool = false }
class Walker { x: int[0..length] = 0 }
object lamps[n]: Lamp
object w: Walker
action light(l: Lamp) { l.on = true; w.x = min(length, w.x + 1) }
prop at(place: int) = w.x == place
prop done() = w.x == k
goal w.x == k
reward -1
"""


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("", "const k = 1", False),
        ("", "const k = 1; const n = 1; const length = 4", False),
        ("goal done()", "goal done(); const k = 1", False),
        ("goal at(2)", "goal at(3)", False),
        ("goal w.x < k", "goal k < w.x", False),
        ("goal forall l in Lamp: l.on", "goal exists l in Lamp: l.on", False),
        ("goal lamps[0].on", "goal lamps[1].on", False),
        ("goal count(l for l in Lamp if l.on) == k", "goal count(l for l in Lamp if l.on) == k; const k = 2", False),
        ("", "const n = 1; const length = 4", True),
        ("", "goal 3 == w.x", True),
        ("", "goal done()", True),
        ("", "goal at(1 + 2)", True),
        ("goal w.x >= k", "goal k <= w.x", True),
        ("goal w.x == length", "goal w.x == length; const length = 4", True),
        ("goal at(far)", "goal w.x == length - 1; const length = 4", True),
        ("goal forall l in Lamp: l.on", "goal forall other in lamps: other.on; const n = 1", True),
        ("goal count(l for l in Lamp if l.on) == n", "goal count(l for l in Lamp if l.on) == n; const n = 2", True),
    ],
)
def test_goals(first, second, is_same):
    lamps = oomdp.compile(f"{LAMPS} task a {{ {first} }} task b {{ {second} }}")
    a, b = lamps.task("a").model, lamps.task("b").model
    assert have_same_goal(a, b) == have_same_goal(b, a) == is_same


def test_a_grid_is_a_layout_but_the_mark_in_it_is_the_goal():
    maze, rooms = domain("maze"), domain("two_rooms")
    assert all(have_same_goal(maze.task(name).model, maze.task().model) for name in maze.tasks)
    assert not have_same_goal(rooms.task("goal_a").model, rooms.task("goal_b").model)


def test_default_sources_and_libraries_go_by_meaning(tmp_path):
    lamps = oomdp.compile(LAMPS + "task big {} task near { const n = 2; const k = 1 } task few { const n = 1 }")
    library = oomdp.Library(tmp_path)
    for name in ("near", "few"):
        library.add(oomdp.solve(lamps.task(name)).policy, name)
    assert [source.job.name for source in oomdp.run_experiment(lamps, episodes=1, trials=1).sources] == ["few"]
    (kept,), (_, dropped) = library.select(lamps.task())
    assert kept.name == "few" and "a constant or prop in it differs" in dropped.reason
