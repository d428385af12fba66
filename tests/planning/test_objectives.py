"""Solving, evaluating and exporting under each objective."""

import math

import pytest
from helpers import CASES, command, domain, task_of
from planning.objectives_reference import (
    OBJECTIVES,
    by_storm,
    check_tame,
    check_wild,
    random_model,
    tame_model,
    task_for,
)

import oomdp_lang as oomdp

MUST_ARRIVE = CASES / "objectives/must_arrive.oomdp"
LINE = "class C { n: int[0..9] = 0 }\nobject c: C\n"


@pytest.mark.parametrize(
    ("name", "flags", "value"),
    [
        ("inventory", [], -35.021555),
        ("deadline", [], 0.466484375),
        ("must_arrive", ["--task", "cost"], -5),
        ("must_arrive", ["--task", "chance"], 1),
        ("must_arrive", ["--task", "plain"], 0),
        ("must_arrive", ["--task", "cost", "--set", "objective=average"], 0),
    ],
)
def test_a_saved_policy_earns_the_value_that_is_printed(name, flags, value, tmp_path):
    solved = command(
        "solve", CASES / f"objectives/{name}.oomdp", *flags, "--save", tmp_path / "p.policy", "--json"
    ).json
    scored = command("evaluate", tmp_path / "p.policy", "--json").json
    assert [solved["value"], scored["value"], scored["optimal_value"]] == pytest.approx([value] * 3, abs=1e-6)
    sampled = command("evaluate", tmp_path / "p.policy", "--episodes", 100, "--json").json
    assert sampled["value"] == pytest.approx(value, abs=2 * sampled["value_margin"] + 1e-3 * abs(value))
    assert sampled["objective"] == solved["objective"]


@pytest.mark.parametrize("seed", range(8))
def test_random_tasks_agree_with_linear_programs_and_with_fractions(seed):
    tame, wild = (oomdp.explore(task_for(model(seed), "discounted")) for model in (tame_model, random_model))
    assert {check_tame(seed, objective, tame) for objective in OBJECTIVES} <= {"right", "no value"}
    assert {check_wild(seed, objective, wild) for objective in OBJECTIVES[1:]} <= {"right", "no value"}


def test_without_a_sure_policy_goal_cost_says_so_and_gives_the_best_chance():
    solved = command("solve", "frozen_lake", "--set", "objective=goal_cost", "--json").json
    assert solved["value"] is None and "no policy surely reaches the goal" in solved["note"]
    assert solved["goal_chance"] == pytest.approx(14 / 17)


def test_a_policy_that_may_miss_the_goal_has_no_finite_cost():
    task = domain(MUST_ARRIVE).task("cost")
    assert oomdp.evaluate(lambda _: "ford", task).value == -math.inf
    sample = oomdp.evaluate(lambda _: "ford", task, episodes=200)
    assert sample.value == -math.inf and sample.mean_return == -1
    assert {str(action): q for action, q in oomdp.solve(task).q(task.reset()).items()}["ford"] == -math.inf


def test_goal_cost_takes_cycles_that_cancel_and_refuses_those_that_gain():
    rules = "action up { c.n += 1; reward 0.1 }\naction down requires c.n > 0 { c.n -= 1; reward %s }\n"
    text = LINE + rules + "goal c.n == 9\nobjective goal_cost"
    assert oomdp.solve(task_of(text % -0.1)).value == pytest.approx(0.9)
    with pytest.raises(oomdp.OomdpError, match="earn without bound"):
        oomdp.solve(task_of(text % -0.09))


def test_a_gaining_cycle_that_no_sure_policy_meets_is_no_obstacle():
    rules = """action risk requires c.n == 0 { c.n = choose([1, 2]) }
        action farm requires c.n == 1 { reward 1 }
        action go { c.n = 9; reward -2 }"""
    assert oomdp.solve(task_of(f"{LINE}{rules}\ngoal c.n == 9\nterminal c.n == 2\nobjective goal_cost")).value == -2


def test_goal_chance_neither_circles_nor_wanders_where_all_chances_are_nearly_one():
    moves = "".join(
        f"action go{number} {{ if bernoulli(0.8) {{ a.{axis} = clamp(a.{axis} + {by}, 0, 79) }}"
        " else { a.x = max(0, a.x - 1) } }\n"
        for number, (axis, by) in enumerate([("x", 1), ("x", -1), ("y", 1), ("y", -1)])
    )
    ends = "goal a.x == 79 and a.y == 79\nterminal a.x == 10 and a.y > 3\nobjective goal_chance"
    solution = oomdp.solve(task_of(f"class A {{ x, y: int[0..79] = 0 }}\nobject a: A\n{moves}{ends}"))
    assert solution.value == pytest.approx(1) and solution.expected_steps < 300


def test_the_average_of_a_periodic_model_with_two_classes_and_its_bias():
    rules = """action toss requires c.n == 0 { c.n = choose([1, 5]) }
        action turn requires c.n in 1..4 { c.n = c.n % 4 + 1; if c.n == 1 { reward 8 } }
        action rest requires c.n == 5 { reward -1 }"""
    task = task_of(f"{LINE}{rules}\nobjective average")
    solution, first = oomdp.solve(task), task.state(c={"n": 1})
    assert (solution.value, solution.value_of(first)) == pytest.approx((0.5, 2))
    assert (solution.bias, solution.bias_of(first)) == pytest.approx((-2, -3))


def test_of_policies_with_one_gain_the_average_takes_the_better_bias():
    solution = oomdp.solve(domain("taxi").task(objective="average"))
    assert (solution.value, solution.bias) == pytest.approx((0, 7.93))


@pytest.mark.parametrize(("arrival", "length"), [(0.3, 800), (1e-12, 200)])
def test_a_queue_that_mixes_slowly_has_the_textbook_length(arrival, length):
    step = f"random {{ {arrival}: {{ q.n = min(q.n + 1, {length}) }} {1.25 * arrival}: {{ q.n = max(q.n - 1, 0) }} else: {{}} }}"
    text = f"class Q {{ n: int[0..{length}] = 0 }}\nobject q: Q\naction serve {{ {step} }}\nreward -q.n"
    solution = oomdp.solve(task_of(text, objective="average"))
    assert solution.value == pytest.approx(-4) and solution.bias > 0


def test_a_horizon_keeps_the_objective_or_is_refused():
    lake = domain("frozen_lake")
    within = oomdp.solve(lake.task(discount=1), 20).value
    assert oomdp.solve(lake.task(objective="goal_chance"), 20).value == pytest.approx(within)
    assert oomdp.solve(lake.task(objective="average"), 20).value == pytest.approx(within / 20)
    with pytest.raises(oomdp.OomdpError, match="counts whole episodes"):
        oomdp.solve(lake.task(objective="goal_cost"), 20)
    with pytest.raises(oomdp.OomdpError, match="has no discount"):
        oomdp.solve(lake.task(objective="average"), discount=0.5)


def test_a_finite_task_scores_a_policy_over_its_own_horizon(tmp_path):
    invest = CASES / "faults/invest.oomdp"
    command("solve", invest, "--set", "objective=finite", "--save", tmp_path / "p.policy")
    assert command("evaluate", tmp_path / "p.policy", "--set", "horizon=2", "--json").json["value"] == 3


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_storm_gets_each_value_from_the_query_in_the_first_line(objective):
    pytest.importorskip("stormpy")
    graph = oomdp.explore(domain("taxi").task(objective=objective, horizon=15))
    assert by_storm(graph) == pytest.approx(oomdp.solve(graph).value, abs=1e-5)


def test_storm_gets_an_average_whose_components_gain_and_lose():
    pytest.importorskip("stormpy")
    rules = """action toss requires c.n == 0 { c.n = choose([1, 3, 9]) }
        action win requires c.n in 1..2 { c.n = choose([1, 2]); reward 7 * c.n - 8 }
        action lose requires c.n in 3..4 { c.n = choose([3, 4]); reward 13 - 4 * c.n }"""
    graph = oomdp.explore(task_of(f"{LINE}{rules}\nterminal c.n == 9\nobjective average"))
    assert by_storm(graph) == pytest.approx(0.5, abs=1e-4)
