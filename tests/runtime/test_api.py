import copy
import pickle
import subprocess
import sys

import numpy as np
import pytest
from helpers import command, domain, task_of

import oomdp_lang as oomdp


def test_states_are_readable_and_immutable():
    task = domain("courier").task()
    state = task.reset(0)
    assert (state.van.at, state["milk"]["bound_for"], str(state.towns[1])) == ("towns[0]", "towns[3]", "towns[1]")
    assert state.towns[0].road == {"towns[0]": False, "towns[1]": True, "towns[2]": False, "towns[3]": True}
    assert "van(at=towns[0])" in str(state)
    with pytest.raises(AttributeError):
        state.van.at = "towns[1]"
    with pytest.raises(AttributeError, match="did you mean `van`"):
        _ = state.vann
    following, reward = task.step(state, "drive(towns[1])", seed=0)
    assert (state.van.at, following.van.at, reward) == ("towns[0]", "towns[1]", -1)


def test_a_state_built_by_hand_takes_the_declared_values():
    task = domain("puddles").task("two")
    state = task.state(agent={"x": 1}, puddles=[{"x": 1, "y": 2}, {"x": 6, "y": 2}])
    assert (state.agent.y, state.exit.x) == (0, 7)
    assert not task.holds("exists p in Puddle: wet(agent, p)", state)
    assert task.holds("exists p in Puddle: wet(agent, p)", state.replace(agent={"y": 3}))
    assert task.evaluate("(sum(p.x for p in Puddle), agent.x / 2)", state) == (7, 0.5)
    assert state == state.replace(puddles=[{"x": 6}, {"x": 1}]) == task.state(state.to_dict())


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"agent": {"x": 10}}, r"must be int\[0..9\]"),
        ({"agent": {"x": 1.5}}, "must be int"),
        ({"agent": {"x": True}}, "must be int"),
        ({"agent": {"z": 1}}, "no attribute `z`"),
        ({"agnt": {}}, "did you mean `agent`"),
        ({"puddles": [{}]}, "a list of 3 dicts"),
        ({"exit": {"x": 1}}, "task object"),
        ({"agent": {"x": 1}}, "needs a value"),
    ],
)
def test_a_wrong_state_is_refused(values, message):
    with pytest.raises(oomdp.OomdpError, match=message):
        domain("puddles").task().state(values)


def test_ground_actions_come_in_the_order_of_declaration():
    task = task_of(
        "class A {} class B extends A {} object x: A object y: B object z: A enum E { p, q } action f(a: A, e: E) {} action g(n: int[-1..0], b: bool) {}"
    )
    assert list(map(str, task.ground_actions)) == [
        *(f"f({a}, {e})" for a in "xyz" for e in "pq"),
        *(f"g({n}, {b})" for n in (-1, 0) for b in ("false", "true")),
    ]
    assert task.action("f", "z", "p").index == 4


def test_illegal_actions_and_foreign_states_are_refused():
    blocks = domain("blocks")
    task = blocks.task()
    with pytest.raises(oomdp.OomdpError, match="`requires` does not hold"):
        task.step(task.reset(0), task.action("unstack", "a"))
    with pytest.raises(oomdp.OomdpError, match="a number below 30"):
        task.step(task.reset(0), 30)
    with pytest.raises(oomdp.OomdpError, match="expected a state of"):
        task.actions(blocks.task(spare_count=1).reset(0))


def test_overrides_take_python_values_and_expressions():
    task = domain("puddles").task("three", puddle_count=1, SPOTS=[(0, 1)], horizon="2 * 3")
    assert (dict(task.reset(0).puddles[0]), task.horizon) == ({"x": 0, "y": 1}, 6)


def test_tasks_states_and_policies_pickle():
    task = domain("blocks").task(spare_count=1)
    state, policy = task.reset(0), oomdp.solve(task).policy
    for copied_state, copied_policy in (pickle.loads(pickle.dumps((state, policy))), copy.deepcopy((state, policy))):
        assert copied_state == state
        assert copied_policy.q(copied_state) == policy.q(state)


def test_info_says_why_objects_keep_their_identity():
    printed = command("info", "blocks", "--task", "a_on_b").out
    assert "a: Block, keeps its identity: a rule names `a`" in printed
    assert "spares[0], spares[1], spares[2]: Block, interchangeable" in printed
    assert command("info", "puddles", "--json").json["signature"] == {"Agent": 1, "Puddle": 3}


@pytest.mark.parametrize(
    ("program", "heavy"),
    [
        ("from oomdp_lang.cli.main import execute; execute(['check', 'taxi']); execute(['--help'])", "numpy llvmlite"),
        ("import oomdp_lang as o; e = o.load('taxi').task().gym(); e.reset(); e.step(0)", "numba scipy matplotlib"),
    ],
)
def test_quick_starts_load_no_heavy_library(program, heavy):
    check = f"{program}; import sys; sys.exit(any(name in sys.modules for name in {heavy.split()}))"
    finished = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_the_action_space_numbers_all_actions_and_samples_the_legal_ones():
    task = oomdp.load("blocks").task()
    space, state, generator = task.action_space, task.reset(0), np.random.default_rng(0)
    assert [space.index(str(action)) for action in space] == list(range(len(space)))
    assert {space.sample(state, generator) for _ in range(200)} == set(task.actions(state)) != set(space)
    assert len({space.sample(state, 3) for _ in range(20)}) == 1
