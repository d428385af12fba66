"""`auto` on tasks that no table can hold."""

import numpy as np
import pytest
from helpers import command, domain, task_of

import oomdp_lang as oomdp
from oomdp_lang.generalization.features import Feature
from oomdp_lang.generalization.policy import GeneralizedPolicy, Term
from oomdp_lang.methods.auto.size import size_of
from oomdp_lang.values.storage import find_policy

ROAD = """class W { x: int[0..20] = 0, noise: int[0..1000000000] = 0 } object w: W
action walk { w.x += 1; w.noise = choose(0..9999) * 10000 + choose(0..9999) }
action leap { w.x = min(w.x + 2, 20); w.noise = choose(0..9999) * 10000 + choose(0..9999) }
action rest { w.noise = choose(0..9999) * 10000 + choose(0..9999) }
goal w.x == 20 reward -1 horizon 500
policy walker { walk } policy leaper { leap } policy idler { rest }"""


@pytest.fixture(scope="module")
def road():
    return task_of(ROAD)


def size(task):
    return size_of(task, oomdp.AutoSettings(), np.random.SeedSequence(0))


def test_the_size_goes_by_the_states_that_occur(road):
    assert size(domain("ring").task("medium", n=5)) == (True, 0)
    assert size(task_of(ROAD.replace("choose(0..9999)", "choose(0..1)"))).fits_a_table
    assert not size(road).fits_a_table


def test_a_better_source_takes_over_and_a_stuck_one_is_cut_short(road):
    shown, rules = [], [find_policy(name, road) for name in ("walker", "idler", "leaper")]
    run = oomdp.learn(road, rules, episodes=50, seed=0, checkpoints=[5, 40], at_checkpoint=shown.append)
    assert [policy.name for policy in (*shown, run.policy)] == ["walker", "leaper", "leaper"]
    assert run.returns[:4].tolist() == [-20, -(2 * 20 + 10) - 20, -20, -10]
    assert len(run.returns) == 50 and (run.returns[-10:] == -10).all()
    assert sum(use.steps.sum() for use in run.sources) == run.steps.sum()
    assert run.extra_steps > 0


def test_it_improves_the_weights_of_a_generalized_policy(road):
    weights = {"walk": 1.5, "leap": 1.0, "rest": 0.5}
    terms = [Term(weight, ((Feature("action", label=name), False),)) for name, weight in weights.items()]
    run = oomdp.learn(road, [GeneralizedPolicy(road, terms, None)], episodes=1000, seed=0)
    assert (run.returns[0], run.returns[-40:].mean()) == (-20, -10)
    assert oomdp.evaluate(run.policy, episodes=5).mean_return == -10


def test_variants_of_the_best_policy_cost_little(road):
    weights = {"leap": 1.0, "rest": 0.9}
    terms = [Term(weight, ((Feature("action", label=name), False),)) for name, weight in weights.items()]
    run = oomdp.learn(road, [GeneralizedPolicy(road, terms, None)], episodes=1000, seed=0)
    assert run.returns.min() == -40 and run.returns.mean() > -10.2


def test_a_budget_in_steps_is_kept(road):
    rules = [find_policy(name, road) for name in ("walker", "leaper")]
    assert oomdp.learn(road, rules, steps=333, seed=0).steps.sum() == 333


def test_a_parameter_asks_for_the_table(road):
    run = oomdp.learn(road, [find_policy("walker", road)], episodes=3, seed=0, epsilon=0.1)
    assert (run.learner, run.extra_steps) == ("q", 0)


def test_an_experiment_generalizes_and_reports_the_steps_that_took(tmp_path):
    flags = ["--set", "n=24", "--from", "small", "--source-method", "solve", "--method", "auto", "--episodes", "20"]
    arguments = ["run", "towers", *flags, "--trials", "1", "--jobs", "1", "--save", str(tmp_path / "a.policy")]
    result = command(*arguments)
    assert "to estimate the target's size and to generalize" in result.out
    policy = oomdp.load_policy(tmp_path / "a.policy")
    assert oomdp.evaluate(policy, domain("towers").task("large"), episodes=10).goal_chance == 1
