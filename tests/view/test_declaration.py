import pytest
from helpers import errors_of, task_of

from oomdp_lang import Fault, view
from oomdp_lang.model.view_styles import COLOURS, SERIES, pale
from oomdp_lang.view.pictures import painter_of

FIELD = '''
const n = 2
const plan = grid """
  #.G
  ...
"""
enum Paint { red, mauve }
class Cell { x: int[0..2], y: int[0..1] }
class Agent extends Cell { paint: Paint = red }
class Key extends Cell { taken: bool = false }
class Purse { coins: int[0..9] = 3 }
object agent: Agent(x = 0, y = 0)
object keys[i in 1..n]: Key(x = i, y = 0)
object purse: Purse
action wait {}
'''


def shapes(text, state=None, **overrides):
    task = task_of(f"{FIELD}view {{ {text} }}", **overrides)
    return painter_of(task).scene.shapes(task.reset(seed=0).replace(state))


def test_a_draw_replaces_the_default_of_its_objects_only():
    drawn = shapes('draw k in Key { when not k.taken; glyph "k"; at k.x, k.y + 0.5 }', {"keys[0]": {"taken": True}})
    assert [(shape.mark.name, shape.x, shape.y, shape.glyph) for shape in drawn] == [
        ("Key", 2, 0.5, "k"),
        ("agent", 0, 0, ""),
    ]


def test_hide_removes_objects_and_their_facts():
    assert "purse.coins: 3" in view.text(task_of(FIELD))
    hidden = view.text(task_of(FIELD + "view { hide keys[1], Purse }"))
    assert "| A K . |" in hidden and "purse" not in hidden


def test_draws_nest_and_may_depend_on_the_state():
    drawn = shapes("hide Cell; draw i in 1..purse.coins { when i != 2; draw j in [0, 1] { at i, j; label i * j } }")
    assert [(shape.x, shape.y, shape.label) for shape in drawn] == [(1, 0, "0"), (1, 1, "1"), (3, 0, "0"), (3, 1, "3")]


@pytest.mark.parametrize(
    ("text", "colour"),
    [
        ("if agent.paint == red then pale(green) else red", pale(COLOURS["green"])),
        ("agent.paint", COLOURS["red"]),
        ("mauve", SERIES[1]),
        ("-purse.coins", SERIES[-3]),
        ("purse.coins > 5", COLOURS["grey"]),
        ('"#0a0B0c"', 0x0A0B0C),
    ],
)
def test_colours(text, colour):
    assert shapes(f"draw agent {{ color {text} }}")[-1].colour == colour


def test_an_empty_group_draws_nothing():
    assert [shape.mark.name for shape in shapes("draw k in keys { size 1 / n }", n=0)] == ["agent"]


def test_a_view_leaves_objects_interchangeable():
    plain, viewed = task_of(FIELD), task_of(FIELD + "view { draw keys[0] { when not stuck }; show keys[1].x }")
    assert viewed.model.cells == plain.model.cells and viewed.model.named == plain.model.named


def test_a_task_may_have_its_own_view():
    text = FIELD + 'view { draw agent { glyph "1" } } task a {} task b { view { draw agent { glyph "2" } } }'
    assert "| 1 K K |" in view.text(task_of(text, "a")) and "| 2 K K |" in view.text(task_of(text, "b"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("drew agent", "did you mean `draw`?"),
        ("draw Kei", "did you mean `Key`?"),
        ("draw Paint", "expected a class, a group or an object"),
        ("draw purse", "`purse` has no position"),
        ("draw agent { colour bleu }", "did you mean `blue`?"),
        ('draw agent { colour "blue" }', "without quotes"),
        ("draw agent { colour 0.5 }", "`0.5` is real"),
        ("draw agent { shape sqare }", "did you mean `square`?"),
        ("draw agent { shape star; shape star }", "given twice"),
        ("draw agent { size = 2 }", "expected"),
        ("draw agent { size n = 2 }", "takes no `=`"),
        ("draw agent { at 1 }", "takes two numbers"),
        ("draw agent { at red, 1 }", "needs a number"),
        ('draw agent { glyph "ab" }', "one character"),
        ("draw agent { when 1 }", "must be bool"),
        ("draw agent { when bernoulli(0.5) }", "but a view cannot"),
        ("draw agent { at old(agent.x), 0 }", "but a view cannot"),
        ("draw agent { size 1; draw keys }", "only repeats them"),
        ("show plan", "cannot show"),
        ("grid n", "takes a grid"),
        ("area 0..3", "a range for x and one for y"),
        ("area 3..0, 0..1", "is empty"),
        ("area 0..purse.coins, 0..1", "a limit of the area cannot"),
        ("tile G", "expected the characters"),
        ('tile "G" { colour agent.paint }', "must be constant"),
        ('hide Cell; tile "G"', "has no grid"),
    ],
)
def test_mistakes_are_found_by_the_checker(text, message):
    errors = errors_of(f"{FIELD}view {{ {text} }}")
    assert len(errors) == 1 and message in errors[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [("draw agent { size 1 / agent.x }", "zero"), ("draw i in 0..10 ** 9 { at i, 0 }", "100,000 shapes")],
)
def test_a_fault_names_its_line_and_the_state(text, message):
    with pytest.raises(Fault, match=rf"(?s)<text>:17:.*{message}.*state: agent"):
        shapes(text)
