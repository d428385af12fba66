"""The rules on tasks small enough to check by hand, and the learners against the solver."""

import numpy as np
import pytest
from helpers import domain, task_of

import oomdp_lang as oomdp

CHAIN = "class W { x: int[0..3] = 0 } object w: W action go { w.x += 1 } goal w.x == 3 reward w.x discount 0.5"


def chain_values(run):
    task = run.policy.task
    return [run.policy.value(task.state(w={"x": x})) for x in range(3)]


def test_q_learning_by_hand():
    run = oomdp.learn(task_of(CHAIN), method="scratch", episodes=2, alpha=0.5, q0=0)
    assert chain_values(run) == [1.0, 1.875, 2.25]
    assert (run.returns.tolist(), run.discounted_returns.tolist(), run.steps.tolist()) == ([6, 6], [2.75, 2.75], [3, 3])
    assert run.policy.frequency(run.policy.task.reset(0)) == 2


def test_sarsa_lambda_by_hand():
    run = oomdp.learn(
        task_of(CHAIN), method="scratch", learner="sarsa_lambda", episodes=1, alpha=0.5, q0=0, trace_decay=0.5
    )
    assert chain_values(run) == [0.5 * (1 + 2 / 4 + 3 / 16), 0.5 * (2 + 3 / 4), 0.5 * 3]


def test_an_episode_cut_short_bootstraps_and_one_that_ends_does_not():
    run = oomdp.learn(task_of(CHAIN + " horizon 1"), method="scratch", episodes=1, alpha=1, q0=10)
    assert chain_values(run)[0] == 1 + 0.5 * 10
    assert not run.reached_goal.any()
    assert chain_values(oomdp.learn(task_of(CHAIN), method="scratch", episodes=1, alpha=1, q0=10))[2] == 3


def test_epsilon_decays_with_the_states_update_frequency():
    task = task_of(
        "class S { done: bool = false } object s: S action good { s.done = true } action bad { s.done = true; reward -1 } goal s.done"
    )
    settings = {"method": "scratch", "episodes": 40_000, "seed": 0, "epsilon": 0.5}
    assert -oomdp.learn(task, epsilon_decay=1, **settings).returns.mean() == pytest.approx(0.25, rel=0.05)
    expected = np.maximum(0.01, 0.5 * 0.9997 ** np.arange(40_000)).mean() / 2
    assert -oomdp.learn(task, epsilon_decay=0.9997, **settings).returns.mean() == pytest.approx(expected, rel=0.08)


def test_on_the_cliff_sarsa_walks_safely_and_q_learning_optimally():
    task, settings = (
        domain("cliff_walking").task(),
        {"method": "scratch", "episodes": 5000, "seed": 0, "epsilon_decay": 1, "q0": 0},
    )
    q, sarsa = (oomdp.learn(task, learner=learner, **settings) for learner in ("q", "sarsa"))
    assert oomdp.evaluate(q.policy).expected_steps == 13 < oomdp.evaluate(sarsa.policy).expected_steps
    assert sarsa.returns[-1000:].mean() > q.returns[-1000:].mean() + 10


@pytest.mark.parametrize(
    ("name", "slack"),
    [
        ("taxi", 0.05),
        ("rainy_taxi", 0.3),
        ("blocks", 0.01),
        ("courier", 0.01),
        ("vault", 0),
        ("hanoi", 0),
        ("frozen_lake", 0.1),
        ("sysadmin", 2.5),
    ],
)
def test_the_default_learner_nears_the_optimum(name, slack):
    task = domain(name).task()
    learned = oomdp.learn(task, episodes=20_000, seed=0).policy
    assert oomdp.evaluate(learned).value >= oomdp.solve(task).value - slack - 1e-9


def test_objects_that_cannot_be_told_apart_share_a_value():
    task = task_of(
        "class L { on: bool = false } object ls[4]: L action light(l: L) { l.on = true } goal forall l in L: l.on reward -1"
    )
    q = oomdp.learn(task, method="scratch", episodes=3, seed=0).policy.q(task.state({"ls[2]": {"on": True}}))
    lit, dark = q.pop(task.action("light", "ls[2]")), set(q.values())
    assert len(dark) == 1 and lit not in dark


def test_one_seed_gives_one_run_while_the_table_grows():
    task = domain("trading").task("four")
    first, second, other = (oomdp.learn(task, method="scratch", episodes=500, seed=seed) for seed in (1, 1, 2))
    assert len(first.policy.values.q) > 7000
    assert first.returns.tolist() == second.returns.tolist() != other.returns.tolist()


@pytest.mark.parametrize("method", ["scratch", "auto"])
def test_episodes_that_start_at_the_end_have_no_steps(method):
    run = oomdp.learn(task_of("action go { reward 1 } goal true"), method=method, episodes=3)
    assert (run.steps.tolist(), run.reached_goal.all()) == ([0, 0, 0], True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"alhpa": 0.1}, "did you mean `alpha`"),
        ({"tau": -1}, "from 0 to 1"),
        ({"episodes": 0}, "from 1 to"),
        ({"episodes": 1.5}, "whole number"),
        ({"seed": -1}, "a seed is"),
        ({"method": "opt"}, "needs a source"),
        ({"sources": ["two"]}, "a source is a policy"),
    ],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises(oomdp.OomdpError, match=message):
        oomdp.learn(domain("puddles").task(), **arguments)
