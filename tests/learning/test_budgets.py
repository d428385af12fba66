"""A budget in steps, and looks at the greedy policy on the way."""

import numpy as np
import pytest
from helpers import domain, task_of

import oomdp_lang as oomdp

CORRIDOR = """class W { x: int[0..4] = 0 } object w: W
action go(d: int[-1..1]) { w.x = clamp(w.x + d, 0, 4) }
goal w.x == 4
reward -1"""


@pytest.mark.parametrize("method", ["scratch", "auto"])
@pytest.mark.parametrize("steps", [1, 20_003])
def test_a_budget_in_steps_is_spent_exactly(method, steps):
    told = []
    run = oomdp.learn(task_of(CORRIDOR), method=method, steps=steps, seed=0, progress=told.append)
    assert run.steps.sum() == -run.returns.sum() == told[-1] == steps
    assert run.reached_goal[:-1].all()


def test_steps_only_change_where_q_learning_stops():
    task = task_of(CORRIDOR)
    whole = oomdp.learn(task, method="scratch", episodes=3000, seed=0)
    same = oomdp.learn(task, method="scratch", steps=whole.steps.sum(), seed=0)
    assert np.array_equal(same.returns, whole.returns)


def test_steps_end_where_every_start_is_terminal():
    assert not oomdp.learn(task_of(CORRIDOR, goal="true"), method="scratch", steps=5, seed=0).steps.any()


@pytest.mark.parametrize("budget", [{"steps": 0}, {"steps": 1.5}, {"steps": 5, "episodes": 5}])
def test_a_bad_budget_is_refused(budget):
    with pytest.raises(oomdp.OomdpError, match="steps"):
        oomdp.learn(task_of(CORRIDOR), **budget)


@pytest.mark.parametrize("method", ["scratch", "auto"])
@pytest.mark.parametrize(
    ("name", "unit", "size"), [("taxi", "episodes", 40), ("mountain_car", "steps", 4000), ("fuel", "steps", 4000)]
)
def test_checkpoints_leave_the_run_as_it_was(name, unit, size, method):
    task, seen = domain(name).task(), []
    plain = oomdp.learn(task, method=method, seed=0, **{unit: size})
    looks = {"checkpoints": [size // 4, size // 2], "at_checkpoint": lambda policy: seen.append(policy.values.q)}
    watched = oomdp.learn(task, method=method, seed=0, **{unit: size}, **looks)
    assert np.array_equal(watched.returns, plain.returns)
    assert np.array_equal(watched.policy.values.q, plain.policy.values.q)
    assert len(seen) == 2 and not np.array_equal(*seen)


def test_a_checkpoint_has_the_policy_of_a_run_that_long():
    task, seen = domain("taxi").task(), []
    oomdp.learn(task, method="scratch", episodes=30, seed=0, checkpoints=[10], at_checkpoint=seen.append)
    assert np.array_equal(seen[0].values.q, oomdp.learn(task, method="scratch", episodes=10, seed=0).policy.values.q)
