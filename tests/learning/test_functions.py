"""Any function of a state serves as a policy and as a source."""

import pytest
from helpers import domain, task_of

import oomdp_lang as oomdp

LOCK = "class S { n: int[0..12] = 0 } object s: S action go(k: int[0..3]) { s.n = if k == s.n % 4 then s.n + 1 else 0 } goal s.n == 12 reward if goal then 1 else 0 horizon 30"


def key(state):
    return f"go({state.s.n % 4})"


def test_a_sampled_score_agrees_with_the_exact_one_and_repeats():
    task = domain("frozen_lake").task()

    def mixed(state):
        return dict(zip(task.ground_actions, (0.1, 0.5, 0.3, 0.1), strict=True))

    for policy in (mixed, oomdp.solve(task).policy):
        exact, sample = oomdp.evaluate(policy, task, task.horizon), oomdp.evaluate(policy, task, episodes=1500, seed=1)
        assert abs(sample.value - exact.value) < 2 * sample.value_margin
        assert abs(sample.goal_chance - exact.goal_chance) < 2 * sample.return_margin
        assert sample.counts == "the first 100 steps of 1,500 sampled episodes" and isinstance(policy, oomdp.Policy)
    again = [oomdp.evaluate(mixed, task, episodes=200, seed=2).expected_steps for _ in range(2)]
    assert again[0] == again[1]


@pytest.mark.parametrize("method", ["auto", "opt", "prql"])
def test_a_function_leads_a_learner_to_a_goal_that_chance_never_finds(method):
    task = task_of(LOCK)
    run = oomdp.learn(task, [key], method, 60, seed=0)
    assert run.reached_goal.any() and run.sources[0].name == "key"
    assert not oomdp.learn(task, method="scratch", episodes=60, seed=0).reached_goal.any()


def test_what_a_function_does_wrong_reaches_the_caller():
    task = task_of(LOCK)
    for use in (lambda f: oomdp.evaluate(f, task, episodes=3), lambda f: oomdp.learn(task, [f], episodes=3)):
        with pytest.raises(ZeroDivisionError):
            use(lambda state: 1 // 0)
        with pytest.raises(oomdp.OomdpError, match="no action `fly`"):
            use(lambda state: "fly")
    with pytest.raises(oomdp.OomdpError, match="needs action values"):
        oomdp.learn(task, [key], "value")
