import math
from itertools import product

import numpy as np
import pytest
from helpers import command, domain, task_of

import oomdp_lang as oomdp
from oomdp_lang.planning.solution import NoFiniteValue


@pytest.mark.parametrize(
    ("name", "task", "overrides", "states", "value"),
    [
        ("taxi", "main", {}, 404, 6.32746431),
        ("frozen_lake", "small", {}, 16, 0.54202593),
        ("frozen_lake", "large", {}, 64, 0.41464036),
        ("puddles", "three", {}, 400, -10.19118436),
        ("puddles", "two", {}, 600, -10.00787945),
        ("puddles", "one", {}, 400, -9.82395942),
        ("blocks", "any_tower", {}, 7, -3.33333333),
        ("blocks", "a_on_b", {}, 88, -2.22222222),
        ("sysadmin", "main", {}, 8, 88.81990368),
        ("courier", "main", {}, 78, -4.90099501),
        ("vault", "main", {}, 49, -14.0),
        ("cliff_walking", "dry", {}, 38, -12.2478977),
        ("cliff_walking", "wet", {}, 38, -46.35267218),
        ("rainy_taxi", "main", {}, 404, 2.24762932),
        ("gambler", "main", {}, 101, 0.4),
        ("car_rental", "main", {}, 441, 421.414063),
        ("blackjack", "main", {}, None, -0.04655598),
        ("hanoi", "five", {"disc_count": 7}, 3**7, 1 - 2**7),
        # Over the top: 1 + (1/2)(2 + 4) + (1/2)(1 + 7/2), loading the first spare if the tyre held.
        ("tireworld", "main", {"size": 1}, None, -6.25),
        ("switches", "three", {"discount": 1}, 1539, -47 / 3),
        ("office", "C", {"discount": 1}, 406, -21.5483871),
        ("maze", "T", {"discount": 1}, None, -258),
    ],
)
def test_known_values(name, task, overrides, states, value):
    solution = oomdp.solve(domain(name).task(task, **overrides))
    assert solution.value == pytest.approx(value, rel=2e-9, abs=1e-8)
    assert states in (None, solution.states)
    assert solution.error_bound < 1e-7
    assert oomdp.evaluate(solution.policy, solution.graph).value == pytest.approx(solution.value, abs=1e-7)


def random_mdp(generator, discount, rewards):
    """Four states and an end, two actions, two outcomes each."""
    targets, paid = generator.integers(0, 5, (4, 2, 2)), generator.choice(rewards, (4, 2))
    targets[..., 1] = np.where(generator.random((4, 2)) < 0.5, targets[..., 0], targets[..., 1])
    task = task_of(
        f"const T = {targets.tolist()} const R = {paid.tolist()} class S {{ n: int[0..4] = 0 }} object s: S "
        f"action go(a: int[0..1]) {{ reward R[s.n][a]; s.n = choose(T[s.n][a]) }} goal s.n == 4 discount {discount}"
    )
    return task, targets, paid


def long_run_total(targets, paid, policy, discount):
    """By summing 2^20 steps. A total that still moves is taken for infinite."""
    chain, rewards = np.zeros((5, 5)), np.append(paid[range(4), policy], 0.0)
    for state, action in enumerate(policy):
        np.add.at(chain[state], targets[state, action], discount / 2)
    for _ in range(20):
        earlier, rewards, chain = rewards, rewards + chain @ rewards, chain @ chain
    return rewards[0] if abs(rewards[0] - earlier[0]) < 10 else math.copysign(math.inf, rewards[0])


@pytest.mark.parametrize(
    ("discount", "rewards"), [(0.9, [-2, 0, 1]), (1, [-1, 0, 0]), (1, [0, 0, 0, 0.75]), (1, [-3, -3, 0, 1.1])]
)
def test_the_value_is_that_of_the_best_of_all_policies(discount, rewards):
    generator = np.random.default_rng(0)
    for _ in range(20):
        task, targets, paid = random_mdp(generator, discount, rewards)
        best = max(long_run_total(targets, paid, list(policy), discount) for policy in product(range(2), repeat=4))
        if math.isinf(best):
            with pytest.raises(NoFiniteValue, match="without bound"):
                oomdp.solve(task)
            continue
        solution = oomdp.solve(task)
        assert abs(solution.value - best) <= solution.error_bound + 1e-12 < 1e-8
        assert oomdp.evaluate(solution.policy).value == pytest.approx(best)


def test_rewards_that_cancel_for_ever_have_no_total():
    task = task_of(
        "class S { up: bool = false } object s: S action flip { s.up = not s.up; reward if s.up then 1 else -1 } discount 1"
    )
    with pytest.raises(NoFiniteValue, match="never settles"):
        oomdp.solve(task)
    assert [oomdp.solve(task, horizon).value for horizon in (1, 2, 7)] == [1, 0, 1]


def test_a_long_random_walk_has_its_closed_form():
    task = task_of(
        "class S { n: int[0..2000] = 500 } object s: S action go { s.n += choose([-1, 1]) } goal s.n == 2000 terminal s.n == 0 reward -1 discount 1"
    )
    solution = oomdp.solve(task)
    assert abs(solution.value + 500 * 1500) <= solution.error_bound < 1
    assert (solution.goal_chance, solution.expected_steps) == pytest.approx((0.25, 500 * 1500))


def test_a_horizon_changes_the_policy():
    task = task_of(
        "class S { n: int[0..3] = 0 } object s: S action cash { reward 1 } action climb { s.n += 1 } goal s.n == 3 reward if goal then 10 else 0 discount 1"
    )
    short, enough = oomdp.solve(task, 2), oomdp.solve(task, 5)
    assert (short.value, short.goal_chance, short.expected_steps) == (2, 0, 2)
    assert (enough.value, enough.goal_chance, enough.expected_steps) == (12, 1, 5)
    assert [str(enough.policy_at(left)(task.reset(0))) for left in (2, 3)] == ["cash", "climb"]


def test_any_policy_is_evaluated_exactly():
    task = domain("gambler").task()
    timid = oomdp.evaluate(lambda state: "stake(1)", task)
    assert timid.value == pytest.approx(1 / (1 + 1.5**50), rel=1e-4)
    mixed = oomdp.evaluate(lambda state: {"east": 0.5, "north": 0.5}, domain("taxi").task(), horizon=3)
    assert (mixed.value, mixed.goal_chance) == pytest.approx((-1 - 0.99 - 0.99**2, 0))
    with pytest.raises(oomdp.OomdpError, match="is not legal"):
        oomdp.evaluate(lambda state: "stake(30)", task)


def test_values_and_action_values_obey_bellmans_equation():
    task = domain("blocks").task("a_on_b")
    solution, state = oomdp.solve(task), task.reset(0)
    for seed in range(6):
        backups = {
            a: sum(p * (r + solution.value_of(s)) for p, s, r in task.transitions(state, a))
            for a in task.actions(state)
        }
        assert solution.q(state) == pytest.approx(backups)
        assert solution.value_of(state) == pytest.approx(max(backups.values()))
        state = task.step(state, min(backups, key=backups.get), seed)[0]


def test_too_many_states_names_the_attribute_that_varies_most(tmp_path):
    path = tmp_path / "counter.oomdp"
    path.write_text(
        "domain C class S { on: bool = false, ticks: int = 0 } object s: S action go { s.ticks += 1; s.on = not s.on }"
    )
    finished = command("solve", path, "--max-states", 1000)
    assert finished.status == 1
    assert "more than 1,000 states" in finished.err
    assert "states: S.ticks (" in finished.err


def test_explore_lists_every_fault_with_a_shortest_way(tmp_path):
    path = tmp_path / "faulty.oomdp"
    path.write_text("""domain F
class Cup { drops: int[0..2] = 0 }
object cups[2]: Cup
action pour(c: Cup) { c.drops += 1 }
action share { if bernoulli(0.5) { reward 1 / (3 - sum(c.drops for c in Cup)) } }
""")
    finished = command("check", "--explore", path)
    overflow, division = finished.err.split(f"{path}:")[1:]
    assert finished.status == 1
    assert overflow.startswith("4:") and "shortest way there: pour(cups[0]), pour(cups[0])\n" in overflow
    assert "action: pour(cups[0])" in overflow
    assert division.startswith("5:") and division.count("pour(") == 3


def test_explore_finds_an_unreachable_goal_and_an_idle_action(tmp_path):
    path = tmp_path / "idle.oomdp"
    path.write_text(
        "domain I class S { n: int[0..5] = 0 } object s: S action go { s.n = 1 } action leap requires s.n > 1 {} goal s.n == 5"
    )
    finished = command("check", "--explore", path)
    assert "error: the goal holds in none of the 2 reachable states" in finished.err
    assert "warning: the action `leap` applies in no reachable state" in finished.err
    assert command("check", "--explore", "blocks", "courier").status == 0
