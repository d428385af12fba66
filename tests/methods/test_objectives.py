"""Learners, `generalize` and experiments pursue a task's objective, or refuse it."""

import numpy as np
import pytest
from helpers import CASES, command, domain

import oomdp_lang as oomdp
from oomdp_lang.generalization.teachers import teachers_for

MUST_ARRIVE = CASES / "objectives/must_arrive.oomdp"


@pytest.mark.parametrize(
    ("file", "name", "settings", "value"),
    [
        (MUST_ARRIVE, "cost", {}, -5),
        (MUST_ARRIVE, "chance", {}, 1),
        (CASES / "objectives/deadline.oomdp", None, {}, 0.466484375),
        (CASES / "faults/invest.oomdp", None, {"objective": "finite"}, 4),
        ("frozen_lake", None, {"objective": "goal_chance"}, 14 / 17),
        ("frozen_lake", None, {"objective": "finite", "horizon": 20, "discount": 1}, 0.1991327),
        ("taxi", None, {"objective": "goal_cost"}, 7.93),
    ],
)
def test_auto_learns_the_best_policy_for_the_objective(file, name, settings, value, tmp_path):
    oomdp.learn(domain(file).task(name, **settings), episodes=2000, seed=0).policy.save(tmp_path / "p.policy")
    assert command("evaluate", tmp_path / "p.policy", "--json").json["value"] == pytest.approx(value, rel=0.02)


def test_a_run_logs_the_rewards_of_the_file():
    run = oomdp.learn(domain(MUST_ARRIVE).task("chance"), episodes=50, seed=0)
    assert set(run.returns) <= {0, -1, -5} and run.returns.min() == -5


def test_a_policy_with_sources_keeps_its_schedule(tmp_path):
    task = domain(CASES / "faults/invest.oomdp").task(objective="finite")
    oomdp.learn(task, [oomdp.solve(task).policy], episodes=100, seed=0).policy.save(tmp_path / "p.policy")
    assert oomdp.evaluate(oomdp.load_policy(tmp_path / "p.policy")).value == 4


def test_a_learner_refuses_the_average_at_its_line():
    with pytest.raises(oomdp.OomdpError, match=r"(?s)inventory.oomdp:12:.*objective=discounted"):
        oomdp.learn(domain(CASES / "objectives/inventory.oomdp").task())
    with pytest.raises(oomdp.OomdpError, match="LSPI does not pursue the objective `goal_chance`"):
        oomdp.lspi(domain("frozen_lake").task(objective="goal_chance"))


@pytest.mark.parametrize(
    ("objective", "optimum", "regret"),
    [("goal_chance", 1, 1), ("goal_cost", -5, 45), ("finite", 0, 0), ("average", 0, 0)],
)
def test_regret_goes_by_the_objective(objective, optimum, regret):
    """Waiting misses the goal, for which `goal_cost` charges the horizon times the largest reward."""
    text = f"{MUST_ARRIVE.read_text()}\nhorizon 10\nobjective {objective}\npolicy idle {{ wait }}"
    results = oomdp.run_experiment(oomdp.compile(text), task="plain", methods=["idle"], episodes=7, trials=2)
    own = results.methods["idle"]
    assert own.optimum == pytest.approx(optimum)
    assert own.measures["regret"].mean == pytest.approx(7 * regret)
    assert np.allclose(own.greedy_returns, optimum - regret) and not own.returns.any()


def test_generalize_teaches_by_the_objective_of_its_target():
    """Under the smaller task's own objective it would be best to do nothing."""
    text = """domain Lamps
        const n = 2
        class Lamp { lit, broken: bool = false }
        object lamps[n]: Lamp
        action wait {}
        action kick(l: Lamp) { reward -1; if bernoulli(0.9) { l.lit = true } else { l.broken = true } }
        action press(l: Lamp) { reward -5; if bernoulli(0.5) { l.lit = true } }
        goal forall l in Lamp: l.lit
        terminal exists l in Lamp: l.broken
        horizon 60
        task small {}
        task large { const n = 8; objective goal_chance }"""
    (teacher,) = teachers_for(oomdp.compile(text).task("large"), None, 0, lambda _: None)
    assert [action.name for action in teacher.policy.best_actions(teacher.policy.task.reset())] == ["press"] * 2
