"""A wrong argument to a public name gets a short OomdpError, never an error from deep inside."""

from functools import cache

import numpy as np
import pytest
from helpers import command

import oomdp_lang as oomdp
from oomdp_lang import view

TEXT = """domain Walk
const last = 2
const maze = grid \"\"\"
  S.G
\"\"\"
class Walker { x: int[0..last] = 0; y: int[0..0] = 0; pos: (int, int) = (0, 0); friend: Walker? = none }
object w: Walker
action go(by: int[0..1]) { w.x += by }
option half { goal w.x == 1 }
goal w.x == last
reward -1
"""
WRONG = [
    *(None, object(), -1, 2.5, float("nan"), 10**5000, b"bytes", "", "a\0b", "x" * 9000, [None], [[0] * 9000]),
    *({1: 2}, dict.fromkeys(range(9000)), {"w": [0]}, np.zeros((2, 2)), np.array(0.5)),
]


@cache
def calls():
    """Each public function or method by its name, with arguments that are right."""
    domain = oomdp.compile(TEXT)
    task = domain.task()
    state, policy, basis = task.reset(0), oomdp.solve(task).policy, oomdp.basis(task)
    action, pair, library = task.actions(state)[1], oomdp.mappings(task, task)[0], oomdp.Library("library")
    listing = {"max_states": 9, "progress": lambda text: None}
    table = [
        (oomdp.load, ["gambler"], {}),
        (oomdp.compile, [TEXT, "name"], {}),
        (oomdp.Domain, [domain.program], {}),
        (oomdp.Task, [task.model], {}),
        (domain.task, ["main"], {"last": 3, "maze": ["S", "G"], "discount": 0.5}),
        (task.reset, [0], {}),
        (task.state, [{}], {"w": {}}),
        (lambda x, pos, friend: task.state(w={"x": x, "pos": pos, "friend": friend}), [1, (1, 1), "w"], {}),
        (task.action, ["go", 1], {}),
        (task.step, [state, action, 0], {}),
        (task.transitions, [state, action], {}),
        (task.action_space.sample, [state, 0], {}),
        *((method, [state], {}) for method in (task.actions, task.action_mask, task.is_goal, task.is_terminal)),
        *((method, ["goal", state], {}) for method in (task.holds, task.evaluate)),
        (task.subgoal, ["half"], {}),
        (task.signature.dominates, [task.signature, True], {}),
        (task.signature.strictly_dominates, [task.signature], {}),
        (state.replace, [{}], {"w": {}}),
        (oomdp.mappings, [task, task], {}),
        (oomdp.mapping, [task, task, {"w": "w"}], {}),
        (lambda name: oomdp.mapping(task, task, {"w": name}), ["w"], {}),
        (pair.state, [state], {}),
        (pair.action, [action], {}),
        (oomdp.Library, ["library"], {}),
        (library.add, [policy, "name"], {}),
        *((method, [task], {}) for method in (library.select, library.sources, library.select_bases, library.bases)),
        (oomdp.load_policy, ["library/name.policy"], {}),
        (oomdp.basis, [task, 2], {"walks": 2, "walk_length": 9, "seed": 0}),
        (basis.__call__, [state], {}),
        (basis.save, ["kept.basis", True], {}),
        (oomdp.load_basis, ["kept.basis"], {}),
        (oomdp.lspi, [task, [basis], "auto", 0], {"walks": 2}),
        (oomdp.compare, [task, domain.task(last=3)], listing),
        (oomdp.translate, [policy, task, {}], listing),
        (lambda table: oomdp.translate(policy, task, {"actions": table}), [{}], {}),
        *((function, [state], {}) for function in (view.picture, view.pixels)),
        (view.text, [state, False], {}),
        (view.picture(state).save, ["picture.png", True], {}),
        (view.animate, [lambda _: action, state], {"seed": 0, "steps": 1, "fps": 5}),
        (lambda answer: view.animate(lambda _: answer, state, steps=1), [action], {}),
    ]
    return [*table, (view.maps, [policy, state], {"x": "w.x", "y": "w.y", "show": "value", "seed": 0})]


def test_no_wrong_argument_escapes_as_a_python_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    escaped = []
    for function, arguments, keywords in calls():
        function(*arguments, **keywords)
        for place in (*range(len(arguments)), *keywords):
            refusals = 0
            for number, wrong in enumerate(WRONG):
                given = [wrong if position == place else right for position, right in enumerate(arguments)]
                try:
                    function(*given, **{name: wrong if name == place else right for name, right in keywords.items()})
                except Exception as error:
                    refusals += 1
                    if not isinstance(error, oomdp.OomdpError) or len(str(error)) > 1000:
                        escaped.append(f"{function.__qualname__}, {place}, WRONG[{number}]: {error!r:.100}")
            assert refusals > len(WRONG) / 2, (function, place)
    assert not escaped, "\n".join(escaped)


def test_a_missing_argument_is_named_by_the_call_itself():
    for function in (oomdp.load, oomdp.compile, oomdp.mappings, oomdp.basis, oomdp.compare, view.picture):
        with pytest.raises(TypeError, match=rf"^{function.__name__}\(\) missing"):
            function()


def test_reprs_are_short_whatever_the_size():
    text = "domain Big\nconst table = [0]\nclass C { cells[0..999]: int = 0 }\nobject cs[40]: C\naction wait {}\n"
    domain = oomdp.compile(text + "".join(f"task number_{number} {{}}\n" for number in range(200)))
    task = domain.task(table=list(range(5000)))
    state = task.reset()
    things = (domain, task, task.model, state, state.cs[0], oomdp.mappings(task, task), oomdp.mappings(task, task)[0])
    assert max(len(repr(thing)) for thing in things) <= 600
    assert str(state).count(":") == 40 * 1000


@pytest.mark.parametrize(
    "line",
    [
        *("solve gambler --horizon", "solve gambler --max-states", "check gambler --explore --max-states"),
        *("compare gambler main main --max-states", "basis gambler --size", "basis gambler --walks"),
    ],
)
def test_a_huge_count_on_the_command_line_is_refused_by_its_name(line):
    finished = command(*line.split(), 10**20)
    assert finished.status and f"{line.split()[-1]}: it must be at most" in finished.err


def test_running_out_of_memory_is_told_in_words(monkeypatch):
    monkeypatch.setattr("oomdp_lang.cli.inspecting.load_task", lambda *_: np.empty(2**60, np.uint8))
    finished = command("info", "gambler")
    assert finished.status == 1 and finished.err.startswith("error: this machine ran out of memory")
