"""Memoised steps change nothing but the speed."""

import numpy as np
import pytest
from helpers import domain

import oomdp_lang as oomdp
from oomdp_lang.learning import successors

CORRIDOR = """domain Corridor class Walker { x: int[0..9] = choose(0..2) } object w: Walker horizon 12
action walk { w.x += 1 } action back { w.x = max(0, w.x - 1) }
action jump { if w.x < 5 { w.x += choose(0..3) } } reward w.x - 9 goal w.x == 9"""


@pytest.mark.parametrize("method", ["scratch", "auto"])
@pytest.mark.parametrize("text", [CORRIDOR, CORRIDOR.replace("reward", "objective finite reward steps +"), None])
def test_a_run_is_the_same_with_all_some_or_no_steps_kept(method, text, monkeypatch):
    task, runs = (oomdp.compile(text) if text else domain("taxi")).task(), []
    for room in (2**21, 400, 0):
        monkeypatch.setattr(successors, "_MOST_BYTES", room)
        assert bool(len(successors.successors_in_table(task).states)) == bool(room)
        run = oomdp.learn(task, method=method, episodes=60, seed=3)
        runs.append((run.returns, run.steps, run.reached_goal, run.policy.values.q))
    np.testing.assert_equal(runs[0], runs[2])
    np.testing.assert_equal(runs[1], runs[2])


def test_a_fault_names_the_state_that_kept_steps_led_to():
    task = oomdp.compile(
        """domain Ledge class Walker { x: int[0..5] = 0 } object w: Walker reward -1
        action back { w.x = 0 } action walk { w.x += 1 }"""
    ).task()
    with pytest.raises(oomdp.OomdpError, match=r"(?s)x ?= ?5.*walk"):
        oomdp.learn(task, method="scratch", episodes=1000, seed=0, epsilon=1, epsilon_decay=1)
