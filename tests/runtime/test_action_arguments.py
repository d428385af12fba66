"""Real, unbounded and array arguments, and the search for legal actions."""

from collections import Counter
from functools import cache

import pytest
from helpers import CASES, errors_of, task_of

import oomdp_lang as oomdp
from oomdp_lang.values.rule_policy import RulePolicy

LAMPS = """
const n = 4
class Lamp { on: bool = false }
class Hands { known: int[0..2] = 2, any: int = 2 }
object lamps[n]: Lamp
object hands: Hands
action press(which[Lamp]: bool) requires count(l for l in Lamp if which[l]) <= hands.%s {
  for l in Lamp if which[l] and not l.on { l.on = bernoulli(0.5) }
}
goal forall l in Lamp: l.on
reward -1
discount 1
policy pairs {
  press([l == a or l == b for l in Lamp]) for a in Lamp, b in Lamp if a != b and not a.on and not b.on
  press([not l.on for l in Lamp])
}
policy nothing { press }
policy chance {}
"""
LAKES = """
class Lake { level: real[0..20] = 10.0 }
object lakes[2]: Lake
action release(q[Lake]: real[0..100]) requires forall l in Lake: q[l] <= l.level {
  for l in Lake { l.level -= q[l]; reward q[l] }
}
action pour(l: Lake, litres: real, times: int) requires 0 < litres < 1 and times * times == 49 { l.level += litres }
horizon 2
policy half { release([l.level / 4 for l in Lake]) }
"""


@cache
def lamps(bound="known", n=4):
    return task_of(LAMPS % bound, n=n)


@cache
def lakes():
    return task_of(LAKES)


def cost_of_lamps(count):
    """Two at a time, each lit with a chance of one half."""
    costs = [0, 2]
    while len(costs) <= count:
        costs.append((1 + costs[-1] / 2 + costs[-2] / 4) / 0.75)
    return costs[count]


def test_an_array_can_be_given_in_every_form_and_its_text_parses_back():
    task = lamps()
    action = task.action("press", {"lamps[0]": True, "lamps[1]": False, "lamps[2]": True})
    assert str(action) == "press({lamps[0]: true, lamps[2]: true})"
    assert action == task.action("press", {"lamps[0]", "lamps[2]"}) == task.action("press", [True, False, True, False])
    assert task.action_space.action(str(action)) == action == task.ground_actions[action.index]
    assert action.arguments[0]["lamps[3]"] is False
    assert len(task.actions(task.reset())) == task.action_count == 1 + 4 + 6
    assert sorted(chance for chance, _, _ in task.transitions(task.reset(), action)) == [0.25, 0.25, 0.5]


@pytest.mark.parametrize(
    ("action", "words"),
    [
        ("release({lakes[0]: 101})", "must be real"),
        ("release({lakes[0]: 11})", "not legal"),
        ("release({pond: 1})", "must be Lake"),
        ("release(1)", "is an array"),
        ("release({lakes[0]: })", "cannot read"),
        ("pour(lakes[0], 0.5, 7.5)", "must be int"),
        ("pour(lakes[0])", "takes 3 arguments"),
    ],
)
def test_a_wrong_action_is_explained(action, words):
    with pytest.raises(oomdp.OomdpError, match=words):
        lakes().step(lakes().reset(), action)


def test_reals_step_exactly_and_are_drawn_within_what_the_state_allows():
    task = lakes()
    state, reward = task.step(task.reset(), task.action("release", {"lakes[1]": 0.1}))
    assert (reward, task.evaluate("min(l.level for l in Lake)", state)) == (0.1, 9.9)
    drawn = [task.action_space.sample(state, seed) for seed in range(200)]
    assert all(task.action_space.action(str(action)) == action and task.step(state, action) for action in drawn)
    assert {action.arguments[2] for action in drawn if action.name == "pour"} == {-7, 7}
    assert 9 < max(action.arguments[0]["lakes[1]"] for action in drawn if action.name == "release") <= 9.9


def test_exact_tools_refuse_a_real_argument_at_its_line():
    for tool in (oomdp.solve, oomdp.explore, lambda task: task.actions(task.reset())):
        with pytest.raises(oomdp.OomdpError, match=r":5:16: error: `q` of `release` is real"):
            tool(lakes())
    with pytest.raises(oomdp.OomdpError, match=r":8:22: error: `litres` of `pour` is real, whose values cannot"):
        oomdp.learn(lakes(), episodes=1)


@pytest.mark.parametrize(("bound", "count"), [("known", 40), ("any", 24)])
def test_the_limit_is_on_legal_actions_and_the_policy_fits_any_naming(bound, count, tmp_path):
    task = lamps(bound, count)
    solved = oomdp.solve(task)
    assert task.action_space.goes_by_state == (bound == "any")
    assert (solved.states, solved.value) == (count + 1, pytest.approx(-cost_of_lamps(count)))
    solved.policy.save(tmp_path / "lamps.policy")
    policy = oomdp.load_policy(tmp_path / "lamps.policy") if bound == "any" else solved.policy
    state = policy.task.state(lamps=[{"on": number not in (3, 17)} for number in range(count)])
    assert list(map(str, policy.best_actions(state))) == ["press({lamps[3]: true, lamps[17]: true})"]


def test_a_mapping_renames_the_cells():
    small, large = lamps(n=2), lamps()
    for mapping in oomdp.mappings(small, large):
        image = mapping.action(small.action("press", {"lamps[1]"}))
        assert image == large.action("press", {large.model.population.names[mapping.object_map[1]]})


def test_rules_functions_and_chance_score_alike_by_records_and_by_numbers():
    task = lamps()
    pairs, chance = (RulePolicy(name, task) for name in ("pairs", "chance"))
    assert oomdp.evaluate(pairs).value == pytest.approx(-cost_of_lamps(4))
    assert len(pairs.best_actions(task.reset())) == 6
    assert str(RulePolicy("nothing", task)(task.reset())) == "press({})"
    for policy, episodes in ((pairs, 5000), (chance, 5000), (lambda state: pairs(state, 0), 200)):
        sample = oomdp.evaluate(policy, task, episodes=episodes)
        assert abs(sample.value - oomdp.evaluate(policy, task).value) < 2 * sample.value_margin


def test_a_rule_gives_reals_exactly():
    assert oomdp.evaluate(RulePolicy("half", lakes()), episodes=2).mean_return == 2 * (2.5 + 1.875)


def test_thousands_of_cells_step_without_numbers_and_draws_are_even():
    task = lamps("any", 2000)
    state = task.reset()
    assert len(task.action_space.sample(state, 0).arguments[0]) == 2
    assert oomdp.evaluate(RulePolicy("chance", task), episodes=2, horizon=3).mean_return == -3
    assert "numbering" not in vars(task.action_space)
    task = lamps("known", 40)
    sizes = Counter(len(task.action_space.sample(task.reset(), seed).arguments[0]) for seed in range(1642))
    assert sizes[1] == pytest.approx(80, abs=30) and sizes[0] < 10


def test_a_learner_takes_a_real_on_a_grid_that_it_reports(tmp_path):
    task = task_of("action aim(u: real[-2..2]) { reward -abs(u - 0.75) }\nhorizon 1\ndiscount 0")
    run = oomdp.learn(task, method="scratch", episodes=500, seed=0)
    assert run.grid == {"aim.u": [-2, -1.6, -1.2, -0.8, -0.4, 0, 0.4, 0.8, 1.2, 1.6, 2]}
    run.policy.save(tmp_path / "aim.policy")
    assert str(oomdp.load_policy(tmp_path / "aim.policy")(task.reset())) == "aim(0.8)"
    assert oomdp.solve(task.on_grid()).value == pytest.approx(-0.05)


def test_stuck_knows_whether_any_real_is_left():
    task = task_of(
        "class T { x: real }\nobject t: T(x = 1.0)\nterminal stuck\n"
        "action take(a: real[0..9], b: real[0..9]) requires a > 0 and b > a and a + b <= t.x {}"
    )
    assert [task.is_terminal(task.state(t={"x": x})) for x in (1.0, 1e-9, 0.0, -1.0)] == [False, False, True, True]


def test_arrays_pass_through_functions_and_lets():
    task = task_of("""
        enum Kind { red, blue }
        class Box { size: int }
        object boxes[i in 1..2]: Box(size = i)
        def total(q[Box, Kind]: int) = sum(q[b, k] for b in Box, k in Kind)
        action fill(q[Box, Kind]: int[0..3]) requires total(q) <= 4 {
          let more = [q[b, k] * b.size + (if bernoulli(0.5) then 0 else 0) for b in Box, k in Kind]
          if bernoulli(0.5) { reward total(more) }
        }""")
    action = task.action("fill", {("boxes[1]", "blue"): 3, "boxes[0]": {"red": 1}})
    assert str(action) == "fill({(boxes[0], red): 1, (boxes[1], blue): 3})"
    assert sorted(reward for _, _, reward in task.transitions(task.reset(), action)) == [0, 7]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("action a(w[C]: bool) requires w {}", "is an array"),
        ("action a(w[C]: bool) requires w[0] {}", "the index of `w` must be C"),
        ("action a(w[C]: bool) { w[c] = true }", "only attributes can be assigned"),
        ("action a(w[C]: (int, int)) {}", "a cell of this array"),
        ("action a(w[real]: bool) {}", "expected a class"),
        ("action a(w[C]: int[1..2]) {}\npolicy p { a }", "needs a value for every cell"),
        ("action a(w[C]: bool) {}\npolicy p { a([true for i in 0..0]) }", "this axis"),
    ],
)
def test_the_checker_explains_a_misused_array(text, words):
    assert words in errors_of("class C {}\nobject c: C\n" + text)[0]


def test_hops_on_data_that_changes():
    text = (CASES / "valid" / "hops.oomdp").read_text(encoding="utf-8")
    changing = text.replace("a.here, c.here = false, true", "a.here, c.here, a.id = false, true, -5; reward -1")
    solved = oomdp.solve(oomdp.compile(changing + "discount 1").task())
    assert (solved.states, solved.value) == (52, -51)
    assert str(solved.policy(solved.graph.task.reset())) == "hop(ps[0], ps[1], ps[2])"


def test_arrays_over_objects_that_come_and_go():
    text = "class Log {}\nclass Stove {}\nobject logs[4]: Log\nobject stoves[2]: Stove\ngoal count(Log) == 0\n"
    burn = "action burn(w[Log]: %s) requires count(l for l in Log if %s) <= 2 { for l in Log if %s { delete l } }\n"
    task = task_of(text + burn % ("Stove?", *["w[l] != none"] * 2) + "reward -1\ndiscount 1")
    assert oomdp.solve(task).value == pytest.approx(-2)


@pytest.mark.parametrize(
    ("type_", "best", "gain"), [("int[1..2]", "2", "w[l]"), ("Log", "l", "if w[l] == l then 2 else 1")]
)
def test_absent_objects_need_no_cells_where_the_type_has_no_blank(type_, best, gain):
    task = task_of(
        f"""class Log {{}}
        object logs[2]: Log
        capacity Log = 4
        action a(w[Log]: {type_}) {{ reward sum({gain} for l in Log); if count(Log) < 3 {{ new Log() }} }}
        discount 0.5
        policy p {{ a([{best} for l in Log]) }}"""
    )
    state, env = task.reset(0), task.gym(illegal="raise")
    actions = task.actions(state)
    assert len(actions) == 4 and "Log[" not in str(actions)
    env.reset(seed=0)
    assert env.step(str(actions[-1]))[1] == task.step(state, actions[-1])[1]
    assert oomdp.solve(task).value == pytest.approx(4 + 6)
    assert oomdp.evaluate(RulePolicy("p", task)).value == pytest.approx(4 + 6)


def test_an_illegal_action_names_the_object_that_is_gone():
    task = task_of("class Log {}\nobject logs[2]: Log\naction burn(l: Log) { delete l }")
    with pytest.raises(oomdp.OomdpError, match=r"`logs\[0\]` does not exist"):
        task.step(task.step(task.reset(0), "burn(logs[0])")[0], "burn(logs[0])")
