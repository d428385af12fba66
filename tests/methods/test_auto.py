import numpy as np
import pytest
from helpers import domain, task_of

import oomdp_lang as oomdp
from oomdp_lang import limits


def loss(policy):
    return oomdp.solve(policy.task).value - oomdp.evaluate(policy).value


@pytest.mark.parametrize("name", ["taxi", "tireworld", "courier", "vault", "cliff_walking", "office", "maze"])
def test_alone_it_ends_at_the_solvers_optimum(name):
    assert loss(oomdp.learn(domain(name).task(), seed=0).policy) == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize(("name", "source"), [("puddles", "one"), ("trading", "two"), ("kitchen", "one")])
def test_the_policy_learned_from_a_source_is_optimal_without_it(name, source):
    target = domain(name).task("four" if name == "trading" else None)
    policy = oomdp.learn(domain(name).task(source), seed=0).policy
    assert loss(oomdp.learn(target, [policy], episodes=4000, seed=0).policy) == pytest.approx(0, abs=1e-4)


def test_a_value_is_the_mean_over_the_outcomes_seen():
    task = task_of("""class D { face: int[0..40] = 0, done: bool = false } object d: D terminal d.done discount 1
    action go { if d.face == 0 { d.face = choose(1..40) } else { reward d.face; d.done = true } }""")
    run = oomdp.learn(task, episodes=20_000, seed=0)
    assert run.policy.value(task.reset(0)) == pytest.approx(run.returns.mean(), rel=1e-6)


def test_a_door_that_stuck_at_the_first_try_is_tried_again():
    task = task_of("""class W { x: int[0..9] = 0 } object w: W goal w.x == 9 reward -1
    action walk { w.x += 1 } action push { if w.x == 0 and bernoulli(0.6) { w.x = 9 } }""")
    assert np.mean([loss(oomdp.learn(task, episodes=3000, seed=seed).policy) < 1e-6 for seed in range(30)]) >= 0.9


def test_a_source_that_wants_the_opposite_costs_little_and_loses_its_say():
    target = domain("puddles").task()
    backwards = "if goal then -50 else if exists p in Puddle: wet(agent, p) then 1 else -1"
    source = oomdp.solve(domain("puddles").task("two", reward=backwards)).policy
    misled, alone = ([oomdp.learn(target, given, seed=seed) for seed in range(10)] for given in ([source], []))
    best = oomdp.solve(target, target.horizon, discount=1).value
    assert np.sum([best - run.returns for run in misled]) < 1.3 * np.sum([best - run.returns for run in alone])
    assert np.mean([run.sources[0].steps[-10:].sum() / run.steps[-200:].sum() for run in misled]) < 0.2


def test_a_source_in_other_units_is_rescaled():
    target = domain("coins").task()
    sources = [[oomdp.solve(domain("coins").task("two", reward=reward)).policy] for reward in (-1, -3, -1000, -0.001)]
    best = oomdp.solve(target, target.horizon, discount=1).value
    regrets = [
        np.sum([best - oomdp.learn(target, given, seed=seed).returns for seed in range(5)]) for given in (*sources, [])
    ]
    assert max(regrets[:-1]) < 0.5 * regrets[-1]


@pytest.mark.parametrize(("name", "target", "source"), [("trading", "four", "two"), ("lander", None, "medium")])
def test_one_seed_gives_one_run_while_the_store_grows(name, target, source):
    policy = oomdp.learn(domain(name).task(source), episodes=100, seed=0).policy
    first, second, other = (oomdp.learn(domain(name).task(target), [policy], episodes=500, seed=s) for s in (1, 1, 2))
    assert first.returns.tolist() == second.returns.tolist() != other.returns.tolist()


@pytest.mark.parametrize(("name", "source", "episodes"), [("lander", "medium", 500), ("wheels", "one", 30)])
def test_on_features_a_source_brings_the_goal_sooner(name, source, episodes):
    policy = oomdp.learn(domain(name).task(source), episodes=3000, seed=0).policy
    helped, alone = (
        np.mean([oomdp.learn(domain(name).task(), given, episodes=episodes, seed=s).returns for s in range(4)])
        for given in ([policy], [])
    )
    assert helped > alone + 300


def test_parameters_fixed_by_hand_are_obeyed():
    task = domain("cliff_walking").task()
    free, random, frozen = (oomdp.learn(task, seed=0, **given) for given in ({}, {"epsilon": 1}, {"alpha": 0}))
    assert free.returns[100:300].mean() > -20 > -200 > random.returns[100:300].mean()
    assert not frozen.reached_goal[-100:].all()
    assert oomdp.learn(task, seed=0, q0=-7).parameters == {"q0": -7}


def test_rewards_too_large_to_fit_are_refused():
    with pytest.raises(oomdp.OomdpError, match="diverged"):
        oomdp.learn(domain("office").task(reward=-1e200), seed=0)


def test_the_replayed_steps_count_towards_the_limit(monkeypatch):
    monkeypatch.setattr(limits, "TABLE_BYTES", 2**23)
    with pytest.raises(oomdp.OomdpError, match="cannot grow past the limit"):
        oomdp.learn(domain("car_rental").task(), episodes=20_000, seed=0)


@pytest.mark.parametrize("seed", [210, 248])
def test_on_features_a_lucky_early_goal_does_not_end_the_search(seed):
    """Without starting again, these runs reach the goal a few times and then never."""
    source = oomdp.learn(domain("wheels").task("one"), episodes=5000, seed=seed).policy
    assert oomdp.learn(domain("wheels").task(), [source], episodes=5000, seed=seed).reached_goal[1000:].mean() > 0.99
