"""Figures at the edges of doubles, against closed forms and exact fractions."""

import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from helpers import CASES, command, domain, task_of
from planning.fractions_reference import assert_certified, check

import oomdp_lang as oomdp
from oomdp_lang import limits
from oomdp_lang.planning.solution import NoFiniteValue, NotCertified


def case(name, **overrides):
    return domain(CASES / "faults" / f"{name}.oomdp").task(**overrides)


def test_random_tasks_with_wild_scales_agree_with_fractions():
    endings = Counter(ending for seed in range(60) for _, ending in check(seed))
    assert endings["right"] > 150 and endings["refused"] <= 1


@pytest.mark.parametrize(("n", "p"), [(20, 0.1), (60, 0.5), (250, 0.1)])
def test_a_rare_streak_has_its_closed_form(n, p):
    solution, steps = oomdp.solve(case("streak", n=n, p=p)), (Fraction(p) ** -n - 1) / (1 - Fraction(p))
    assert_certified("value", solution.value, solution.error_bound, -steps)
    assert_certified("steps", solution.expected_steps, solution.expected_steps_bound, steps)


def test_a_choice_matters_that_is_far_below_the_rounding_of_the_values():
    task = task_of(
        "class S { n: int[0..25] = 0 } object s: S goal s.n == 25 reward -1 discount 1 "
        "action go(k: int[0..2]) { s.n = if bernoulli(if k == s.n % 3 then 0.125 else 0.12) then s.n + 1 else 0 }"
    )
    solution = oomdp.solve(task)
    assert solution.value == pytest.approx(-(8**25 - 1) / 0.875, rel=1e-9)
    assert [action.index for action in solution.policy.best_actions(task.reset(0))] == [0]


def test_a_figure_past_doubles_is_refused_alone():
    with pytest.raises(NotCertified, match="too large for a double"):
        oomdp.solve(case("streak", n=320))
    solved = command("solve", CASES / "faults/streak.oomdp", "--set", "n=320", "--set", "discount=0.9", "--json").json
    assert solved["value"] == pytest.approx(-10) and "expected_steps" not in solved
    assert "too large for a double" in solved["refused"]["expected_steps"]


def test_work_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "DECIMAL_OPERATIONS", 100)
    with pytest.raises(NotCertified, match="limit on work"):
        oomdp.solve(case("streak"))


def test_a_huge_value_elsewhere_does_not_blur_the_start():
    solution = oomdp.solve(case("trap"))
    assert solution.value == pytest.approx(-120) == oomdp.evaluate(solution.policy).value
    assert oomdp.solve(case("cancel")).value == pytest.approx(1)


@pytest.mark.parametrize("n", [12, 100])
def test_the_goal_chance_of_a_slowly_mixing_walk(n):
    # The gambler's ruin: the chance is a ratio of sums of products of the odds.
    ups = [Fraction(0.9 if x < 0 else 0.1 if x else 0.5) for x in range(-n, n)]
    weights = [Fraction(1)]
    for up in ups:
        weights.append(weights[-1] * (1 - up) / up)
    solution = oomdp.solve(case("valley", n=n))
    assert solution.goal_chance == pytest.approx(float(sum(weights[: n + 1]) / sum(weights)), rel=1e-9)


def test_rewards_that_cancel_give_zero_or_what_is_left():
    walk = "class S { n: int[-9..9] = 0 } object s: S action go { s.n += choose([-1, 1]) } terminal abs(s.n) == 9 discount 1"
    fair = oomdp.solve(task_of(walk + " reward if terminal then sign(s.n) else 0"))
    assert fair.value == 0 and fair.error_bound < 1e-12
    line = task_of(
        "class S { n: int[0..3] = 0 } object s: S action go { reward [1e12, -1e12, 1e-9][s.n]; s.n += 1 } goal s.n == 3 discount 1"
    )
    assert [oomdp.solve(line, horizon).value for horizon in (None, 3)] == pytest.approx([1e-9, 1e-9], rel=1e-9, abs=0)


def test_the_bound_is_small_where_all_policies_tie():
    solution = oomdp.solve(domain("gambler").task(heads=0.5))
    assert abs(solution.value - 0.5) <= solution.error_bound < 1e-8
    assert solution.expected_steps == 1


@pytest.mark.parametrize("holes", [0.02, 0.1])
def test_a_large_lake_is_certified_at_discount_one(holes):
    cells = np.where(np.random.default_rng(0).random((30, 30)) < holes, "H", "F")
    cells[:2, :2], cells[-2:, -2:], cells[0, 0], cells[-1, -1] = "F", "F", "S", "G"
    solution = oomdp.solve(domain("frozen_lake").task(lake=["".join(row) for row in cells], discount=1))
    assert 0 < solution.error_bound < 1e-6 * solution.value
    assert solution.goal_chance == pytest.approx(solution.value) == oomdp.evaluate(solution.policy).value


def test_ties_count_as_ties():
    task = domain("gambler").task()
    best = oomdp.solve(task).policy.best_actions(task.state(purse={"coins": 64}))
    assert [action.arguments[0] for action in best] == [11, 14, 36]


@pytest.mark.parametrize("horizon", [None, 5])
def test_among_best_policies_it_takes_the_best_chance_of_the_goal(horizon):
    solution = oomdp.solve(case("unpaid_goal"), horizon)
    assert solution.goal_chance == pytest.approx(0.9) == oomdp.evaluate(solution.policy).goal_chance


def test_where_steps_are_free_it_does_not_dawdle():
    assert oomdp.solve(domain("frozen_lake").task(discount=1, grip=1)).expected_steps == pytest.approx(6)


def test_the_sign_of_a_long_cycle_decides():
    with pytest.raises(NoFiniteValue, match="earn without bound"):
        oomdp.solve(case("gaining_cycle", bonus=999.000001))
    with pytest.raises(NoFiniteValue, match="never settles"):
        oomdp.solve(case("gaining_cycle", bonus=999))
    assert oomdp.solve(case("gaining_cycle", bonus=998.5)).value == pytest.approx(0.5)


def test_a_state_that_a_policy_never_reaches_has_no_value():
    task = domain("gambler").task()
    bold = oomdp.evaluate(lambda state: f"stake({min(state.purse.coins, 100 - state.purse.coins)})", task)
    with pytest.raises(oomdp.OomdpError, match="never comes here"):
        bold.value_of(task.state(purse={"coins": 64}))
    assert math.isnan(bold.V[bold.graph.number(task.state(purse={"coins": 64}))])


@pytest.mark.parametrize("answer", [np.array([1, 0]), [0], None, {"stake(1)": "1"}, {"stake(1)": math.nan}])
def test_a_function_that_gives_no_action_gets_a_message(answer):
    with pytest.raises(oomdp.OomdpError):
        oomdp.evaluate(lambda state: answer, domain("gambler").task())
