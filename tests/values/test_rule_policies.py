"""A `policy` block serves wherever a saved policy does."""

import io
import pickle

import pytest
from helpers import command, domain

import oomdp_lang as oomdp
from oomdp_lang import view

LAMPS = """domain Lamps
const n = 2
class Lamp { on: bool = false }
object a: Lamp
object ls[n]: Lamp
action press(l: Lamp) { l.on = bernoulli(0.5) or l.on }
goal forall l in Lamp: l.on
reward -1
discount 0.5
task three {}
task five { const n = 4 }
def dark(l: Lamp) = not l.on
policy tidy { press(l) for l in Lamp if dark(l) }
policy only_a { press(a) }
policy a_first { press(a) if not a.on }
policy second_too { press(ls[1]) if not ls[1].on  press(l) for l in ls }
policy unreached { press(a) if not a.on and 1 // count(l for l in ls if not l.on) >= 0  press(l) for l in ls if not l.on }
policy faulty { press(l) for l in Lamp best 1 // count(m for m in Lamp if m.on) }
"""


@pytest.fixture(scope="module")
def lamps():
    return oomdp.compile(LAMPS)


@pytest.mark.parametrize("name", ["tidy", "only_a", "a_first", "second_too", "unreached"])
def test_the_exact_score_is_that_of_the_task_without_symmetry(lamps, name):
    """A function of the state is scored on a copy of the task in which every lamp keeps its identity."""
    rigid = oomdp.compile(LAMPS + "prop pinned() = a.on and ls[0].on")
    policy, task = pickle.loads(pickle.dumps(lamps.policy(name))), rigid.task()
    truth = oomdp.evaluate(lambda state: dict.fromkeys(best := policy.best_actions(state), 1 / len(best)), task)
    for given in (lamps.task(), oomdp.explore(lamps.task())):
        score = oomdp.evaluate(policy, given)
        assert (score.value, score.goal_chance) == pytest.approx((truth.value, truth.goal_chance))
        assert (score.states > 4) == (score.note is not None) == (name != "tidy")
    assert score.graph.state(score.graph.number(lamps.task().reset(0))).to_dict() == task.reset(0).to_dict()
    sample = oomdp.evaluate(policy, horizon=30, episodes=2000)
    assert sample.value == pytest.approx(truth.value, abs=2 * sample.value_margin + 1e-6)


def test_a_fault_stops_every_use(lamps):
    policy, task = lamps.policy("faulty"), lamps.task("five")
    for use in (
        lambda: policy(task.reset(0)),
        lambda: oomdp.evaluate(policy, task),
        lambda: oomdp.evaluate(policy, task, episodes=1),
        lambda: oomdp.learn(task, [policy], episodes=2),
    ):
        with pytest.raises(oomdp.Fault, match=r"(?s)<text>:18:45: .*state: a\(on=false\).*policy: faulty"):
            use()


def test_a_saved_policy_keeps_its_own_rules_in_another_file(lamps, tmp_path):
    lamps.policy("tidy").save(path := tmp_path / "mine.policy")
    other = oomdp.compile(LAMPS.replace("= not l.on\n", "= l.on\n").replace("if dark(l)", "if false")).task("five")
    loaded, best = oomdp.load_policy(path), oomdp.solve(other).value
    assert (
        oomdp.evaluate(loaded, other).value == oomdp.evaluate(loaded, lamps.task("five")).value == pytest.approx(best)
    )
    with pytest.raises(oomdp.CheckError, match="the policy `tidy` cannot act"):
        loaded(domain("ring").task().reset(0))


@pytest.mark.parametrize(
    ("name", "aim", "earns", "margin"),
    [
        ("towers", 0, -36.5, 0.3),
        ("towers", 1, -43.3, 0.5),
        ("towers", 2, -6.1, 0.4),
        ("cabs", None, -223.9, 2.8),
        ("ring", None, 721, 9),
    ],
)
def test_the_bundled_rules_earn_what_independent_ones_did(name, aim, earns, margin):
    task = domain(name).task("large", **({} if aim is None else {"aim": aim}))
    sample = oomdp.evaluate(domain(name).policy("by_hand"), task, episodes=400)
    assert sample.mean_return == pytest.approx(earns, abs=margin + sample.return_margin)
    assert sample.goal_chance == (name != "ring")


def test_it_is_a_source():
    task, rule = domain("cabs").task("medium"), domain("cabs").policy("by_hand")
    helped, alone = (oomdp.learn(task, sources, episodes=20, seed=0).returns.mean() for sources in ([rule], []))
    assert helped > alone / 4


def test_commands_take_its_name(tmp_path, monkeypatch):
    small = "cabs", "--task", "small"
    score = command("evaluate", "by_hand", *small, "--json").json
    assert score["value"] == pytest.approx(score["optimal_value"])
    assert "did you mean `by_hand`?" in command("evaluate", "by_hnad", "cabs").err
    assert "needs its FILE" in command("evaluate", "by_hand").err
    for name, out in (("animate", "a.gif"), ("map", "a.png")):
        assert command(name, *small, tmp_path / out, "--policy", "by_hand").status == 0
    monkeypatch.setattr("sys.stdin", io.StringIO("\n" * 60))
    played = command("play", *small, "--policy", "by_hand", "--seed", 0).out
    assert "Enter takes pickup(ps[0])" in played and "the goal is reached" in played


def test_its_map_has_actions_and_no_values():
    policy, state = domain("cabs").policy("by_hand"), domain("cabs").task("small").reset(0)
    actions = view.maps(policy, state).actions
    assert [action.name for action in actions.flat].count("pickup") == 1
    with pytest.raises(oomdp.OomdpError, match="has no values"):
        view.maps(policy, state, show="value")
