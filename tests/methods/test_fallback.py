"""A transfer method's policy keeps its sources, and asks them where it has learned too little."""

import io
import json
import pickle

import numpy as np
import pytest
from helpers import domain, task_of

import oomdp_lang as oomdp
from oomdp_lang import archive
from oomdp_lang.values.storage import find_policy, policy_bytes, policy_of_bytes


def returns(policy, task=None):
    return oomdp.evaluate(policy, task, episodes=30, seed=7).returns


@pytest.fixture(scope="module")
def towers():
    return domain("towers").task("large", n=14)


@pytest.fixture(scope="module")
def run(towers):
    return oomdp.learn(towers, [find_policy("by_hand", towers)], "opt", 20, 0)


@pytest.mark.parametrize("method", ["auto", "opt", "prql", "sso"])
def test_final_policies_and_checkpoints_earn_what_a_rule_does(towers, method):
    rule, shown = find_policy("by_hand", towers), []
    run = oomdp.learn(towers, [rule], method, 20, 0, checkpoints=[10], at_checkpoint=shown.append)
    assert returns(run.policy.learned).mean() < 3 * returns(rule).mean() < 0
    for policy in (run.policy, *shown):
        assert returns(policy).mean() > 1.3 * returns(rule).mean()


@pytest.mark.parametrize("method, name, n", [("auto", "cabs", 3), ("opt", "cabs", 3), ("value", "towers", 11)])
def test_a_saved_policy_keeps_its_sources_and_mappings(method, name, n, tmp_path):
    source, task = oomdp.solve(domain(name).task("small")).policy, domain(name).task("large", n=n)
    on_a_table = oomdp.AutoSettings(most_pairs=1e15) if method == "auto" else None
    policy = oomdp.learn(task, [source], method, 5, 0, settings=on_a_table).policy
    policy.save(tmp_path / "a.policy")
    assert returns(policy).mean() > returns(policy.learned).mean() / 2
    for copy in (oomdp.load_policy(tmp_path / "a.policy"), pickle.loads(pickle.dumps(policy))):
        assert (returns(copy) == returns(policy)).all()


def test_its_values_are_only_the_learned_ones(towers, run):
    states = [towers.reset(seed) for seed in range(40)]
    state = next(state for state in states if not run.policy.learned.q(state))
    assert (run.policy.q(state), run.policy.value(state), run.policy.frequency(state)) == ({}, None, 0)
    assert run.policy.best_actions(state) == find_policy("by_hand", towers).best_actions(state)
    assert all(run.policy.q(state) == run.policy.learned.q(state) for state in states)


def test_as_a_source_it_gives_its_values(towers, run):
    runs = [oomdp.learn(towers, [source], "value", 5, 0) for source in (run.policy, run.policy.learned)]
    assert (runs[0].returns == runs[1].returns).all()


def test_it_keeps_its_sources_in_a_task_of_the_same_signature(run):
    other = domain("towers").task("large", n=14, horizon=99)
    assert (returns(run.policy, other) == returns(run.policy)).all()


def test_rules_of_another_file_and_subgoals_are_saved_as_sources():
    text = """class W { x: int[0..9] = choose(0..8) } object w: W goal w.x == 9 reward -1 horizon 50
    action left { w.x = max(w.x - 1, 0) } action right { w.x += 1 } option half { goal w.x >= 5 }"""
    task, other = task_of(text), task_of(text + " policy onward { right }")
    sources = [find_policy("onward", other), oomdp.solve(task.subgoal("half")).policy]
    policy = oomdp.learn(task, sources, "opt", 1, 0).policy
    assert (returns(policy_of_bytes(policy_bytes(policy), "a.policy")) == returns(policy)).all()
    assert returns(policy).min() >= -9


def test_a_function_acts_but_cannot_be_saved(towers, tmp_path):
    def unstack(state):
        return next(action for action in towers.actions(state) if action.name == "unstack")

    policy = oomdp.learn(towers, [unstack], "opt", 2, 0).policy
    assert returns(policy).min() >= -14
    with pytest.raises(oomdp.OomdpError, match=r"source `unstack`.*function cannot be saved"):
        policy.save(tmp_path / "a.policy")
    assert not list(tmp_path.iterdir())
    policy.learned.save(tmp_path / "a.policy")


def test_mappings_to_objects_that_are_not_there_are_refused(run):
    arrays = dict(np.load(io.BytesIO(policy_bytes(run.policy))))
    header = json.loads(arrays.pop("header").tobytes())
    assert (header["kind"], header["version"]) == ("transfer", 2)
    arrays["mappings.0"] += 1
    with pytest.raises(oomdp.OomdpError, match="sources do not fit"):
        policy_of_bytes(archive.pack("policy", 2, header, arrays), "a.policy")


def test_values_that_circle_after_a_short_run_give_way_to_the_sources():
    source = oomdp.learn(domain("coins").task("two"), episodes=2000, seed=0).policy
    for seed in range(3):
        run = oomdp.learn(domain("coins").task("four"), [source], "opt", 100, seed)
        assert (
            run.validation_steps
            and oomdp.evaluate(run.policy, episodes=50).mean_return > 1.2 * run.returns[-10:].mean()
        )
