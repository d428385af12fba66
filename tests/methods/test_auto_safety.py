"""`auto` on awkward rewards, and with sources that are poor or misleading."""

import numpy as np
import pytest
from helpers import CASES, domain, task_of
from random_tasks import KINDS, loss_of, random_task

import oomdp_lang as oomdp

DEEP_PUDDLES = "if goal then 1 else if exists p in Puddle: wet(agent, p) then -100000 else -1"


def case(name):
    return oomdp.load(CASES / "faults" / f"{name}.oomdp")


def regrets(task, runs):
    best = oomdp.solve(task, task.horizon, discount=1).value
    return np.array([(best - run.returns).sum() for run in runs])


def test_a_huge_penalty_does_not_hide_the_cost_of_a_step():
    task = case("pit").task()
    for seed in range(3):
        assert oomdp.evaluate(oomdp.learn(task, seed=seed).policy).value == pytest.approx(-(1 - 0.99**10) / 0.01)
    task = domain("puddles").task(reward=DEEP_PUDDLES)
    assert oomdp.evaluate(oomdp.learn(task, seed=0).policy).value == pytest.approx(oomdp.solve(task).value)


@pytest.mark.parametrize("discount", [1, 0.9999])
def test_optimism_does_not_live_on_in_free_cycles(discount):
    task = domain("frozen_lake").task(discount=discount, grip=1)
    run = oomdp.learn(task, seed=0)
    assert run.returns[-100:].mean() == 1
    assert run.policy.value(task.reset(0)) == pytest.approx(discount**5)
    assert oomdp.evaluate(run.policy).expected_steps == pytest.approx(6)


def test_at_discount_one_a_dear_exit_beats_paying_for_ever():
    task = task_of("""class W { x: int[0..2] = 0 } object w: W terminal w.x == 2 discount 1 horizon 50
    action pace { w.x = 1 - w.x; reward -1 } action leave { w.x = 2; reward -5000 }""")
    assert oomdp.learn(task, seed=0).policy.value(task.reset(0)) == pytest.approx(-5000)


def test_a_rare_prize_is_not_given_up():
    task = case("lottery").task()
    assert sum(oomdp.learn(task, seed=seed).policy(task.reset(0)).name == "ticket" for seed in range(20)) >= 18


def test_among_many_noisy_actions_it_ends_no_worse_than_q_learning():
    task = domain("gambler").task()
    graph = oomdp.explore(task)
    auto, scratch = (
        np.mean([oomdp.evaluate(oomdp.learn(task, method=method, seed=s).policy, graph).value for s in range(12)])
        for method in ("auto", "scratch")
    )
    assert auto >= scratch


def test_among_many_noisy_actions_its_regret_is_no_more_than_q_learnings():
    results = oomdp.run_experiment(domain("gambler"), methods=["scratch", "auto"], jobs=1)
    auto, scratch = (results.methods[method].measures["regret"][0] for method in ("auto", "scratch"))
    assert auto <= scratch


@pytest.mark.parametrize("kind", KINDS)
def test_on_random_tasks_it_ends_no_worse_than_q_learning(kind):
    made = [random_task(kind, seed) for seed in range(100, 108)]
    auto, scratch = (
        np.mean([loss_of(oomdp.learn(each.task, method=method, seed=0).policy, each) for each in made])
        for method in ("auto", "scratch")
    )
    assert auto <= scratch + 0.03


@pytest.mark.parametrize(("name", "source"), [("switches", "two"), ("puddles", "two"), ("coins", "two")])
@pytest.mark.parametrize("episodes", [100, 1000])
def test_a_q_learned_source_does_no_harm(name, source, episodes):
    target, small = domain(name).task(), domain(name).task(source)
    sources = [oomdp.learn(small, method="scratch", episodes=episodes, seed=seed).policy for seed in range(4)]
    alone = regrets(target, [oomdp.learn(target, seed=seed) for seed in range(4)]).mean()
    helped = regrets(target, [oomdp.learn(target, policy, seed=seed) for seed, policy in enumerate(sources)])
    assert helped.mean() < 1.15 * alone and helped.max() < 3 * alone


def test_where_states_hardly_repeat_a_source_beats_chance():
    ring = case("ring")
    source, on_a_table = oomdp.solve(ring.task("small")).policy, oomdp.AutoSettings(most_pairs=1e15)
    for seed in range(3):
        returns = oomdp.learn(ring.task("large"), source, episodes=200, seed=seed, settings=on_a_table).returns
        assert min(returns[:50].mean(), returns[-50:].mean()) > 480  # What random actions earn.


def test_a_rule_is_switched_off_by_a_setting():
    task, without = case("lottery").task(), oomdp.AutoSettings(retry_bonus=0, visits_per_try=1e9)
    policies = [oomdp.learn(task, seed=seed, settings=without).policy for seed in range(10)]
    assert sum(policy(task.reset(0)).name == "ticket" for policy in policies) <= 5
    with pytest.raises(oomdp.OomdpError, match="`gap_quantile` must be a number from 0 to 1"):
        oomdp.AutoSettings(gap_quantile=2)
    with pytest.raises(oomdp.OomdpError, match="settings"):
        oomdp.learn(task, method="scratch", settings=without)


@pytest.mark.parametrize("ending", ["goal w.x == 25 reward -1", "terminal w.x == 25 reward if w.x == 25 then 1 else 0"])
def test_a_way_on_that_fails_by_chance_is_tried_again(ending):
    task = task_of(
        f"""class W {{ x: int[0..25] = 0 }} object w: W {ending}
        action on {{ if bernoulli(0.7) {{ w.x += 1 }} }} action back {{ w.x = max(0, w.x - 1) }}"""
    )
    assert all(oomdp.learn(task, episodes=30, seed=seed).steps[-5:].max() < 100 for seed in range(10))
