"""Methods differ in nothing but themselves, and the table claims no more than the trials show."""

from itertools import combinations

import numpy as np
import pytest
from helpers import CASES, command, domain
from scipy import stats

import oomdp_lang as oomdp
from oomdp_lang.experiment import running, trial
from oomdp_lang.statistics import least_p_value, permutation_test

FAULTS = CASES / "faults"
CORRIDOR = """domain Corridor
const length = 6
const cost = 1
class Walker { x: int[0..length] = 0 }
object w: Walker
action go(step: int[-1..1]) { w.x = clamp(w.x + step, 0, length) }
goal w.x == length
reward -cost
horizon 50
task long {}
task middle { const length = 4 }
task short { const length = 2 }
"""


def run(text="", **settings):
    return oomdp.run_experiment(oomdp.compile(CORRIDOR + text), **{"episodes": 30, "trials": 1, "jobs": 1, **settings})


@pytest.fixture
def handed(monkeypatch):
    """The task, method and source policies of each call of `learn`."""
    calls = []

    def learn(task, sources, method, *arguments, **keywords):
        calls.append((task.name, method, sources))
        return oomdp.learn(task, sources, method, *arguments, **keywords)

    monkeypatch.setattr(trial, "learn", learn)
    return calls


@pytest.mark.parametrize("source_method", [None, "scratch", "auto", "solve"])
def test_every_method_and_point_gets_the_very_same_policy(source_method, handed):
    text = """experiment e {
      from middle { episodes 20; from short }
      method opt, prql, auto, slow = opt { from middle; learner sarsa; param alpha = 0.01 }
      sweep q0 in [0, -5], length in [6, 7]
    }"""
    results = run(text, source_method=source_method)
    given = [sources for task, _, sources in handed if task == "long" and sources]
    assert len(given) == 16 and len({id(policy) for (policy,) in given}) == 1
    learned = {None: ["auto", "auto"], "auto": ["auto", "auto"], "scratch": ["scratch", "opt"], "solve": []}
    assert [method for task, method, _ in handed if task != "long"] == learned[source_method]
    assert results.sources[-1].used_by == ("opt", "prql", "auto", "slow")


def test_a_sweep_that_changes_the_sources_task_gives_each_point_its_own():
    results = run(sources=["short"], methods=["opt", "auto"], sweeps={"cost": [1, 3]}, source_method="solve")
    assert [source.measures["greedy_return"].mean for source in results.sources] == [-2, -6]


def test_param_and_learner_reach_the_sources_of_all_methods():
    results = run("experiment e { from short; learner sarsa; param alpha = 0.5, tau = 0.2; method opt, auto }")
    (source,) = results.to_json()["sources"]
    assert (source["method"], source["learner"], source["parameters"]) == ("scratch", "sarsa", {"alpha": 0.5})
    assert run(sources=["short"], parameters={"tau": 0.2}).sources[0].job.method == "auto"


def test_the_output_says_how_sources_were_got_and_how_good_they_are():
    words = ["run", "puddles", "--episodes", 5, "--trials", 2, "--source-method", "solve", "--method", "opt"]
    finished = command(*words, "--json")
    (source,) = finished.json["sources"]
    assert source["optimum"] == pytest.approx(oomdp.solve(domain("puddles").task("two"), 1000, discount=1).value)
    assert source["greedy_return"]["mean"] == pytest.approx(source["optimum"], abs=0.6)
    assert source["goal_share"]["mean"] == 1
    assert "solved exactly" in finished.err


@pytest.mark.parametrize("name", ["puddles", "switches", "office", "maze", "trading", "lander", "wheels", "fuel"])
def test_the_thesis_keeps_its_own_learner_for_sources(name):
    tuned = [request for request in domain(name).experiments.values() if request.parameters]
    assert tuned and {request.source_method for request in tuned} == {"scratch"}


def test_the_greedy_score_is_that_of_the_final_policy(tmp_path):
    words = ["--method", "scratch", "--episodes", 600, "--trials", 1, "--save", tmp_path / "p.policy", "--json"]
    own = command("run", "frozen_lake", *words).json["methods"]["scratch"]
    policy = oomdp.load_policy(tmp_path / "p.policy")
    chance = oomdp.evaluate(policy, horizon=policy.task.horizon, discount=1).goal_chance
    assert own["greedy_return"] == own["goal_share"]
    assert stats.binomtest(round(100 * own["goal_share"]["mean"]), 100, chance).pvalue > 0.001


def test_a_greedy_policy_that_circles_is_cut_off():
    results = run(methods=["scratch"], episodes=1, parameters={"q0": -1e9, "epsilon": 1}, overrides={"horizon": 10**18})
    assert results.methods["scratch"].greedy_returns.min() >= -trial.TEST_HORIZON


def test_a_method_that_never_finds_the_goal_does_not_reach_the_threshold():
    words = ["--from", "short", "--method", "scratch", "--episodes", 200, "--trials", 3, "--json"]
    finished = command("run", FAULTS / "lock.oomdp", *words)
    own = finished.json["methods"]["scratch"]
    assert (own["threshold"], own["trials_short_of_threshold"]) == (pytest.approx(0.9), 3)
    assert own["time_to_threshold"]["mean"] is None and "not reached" in finished.err


@pytest.mark.parametrize("is_solved", [True, False])
def test_ruinous_first_episodes_do_not_lower_the_threshold(is_solved, monkeypatch):
    if not is_solved:
        monkeypatch.setattr(running, "_optimum", lambda *_: "it has too many states")
    text = "experiment e { method scratch, stuck = scratch { param q0 = -1000000, epsilon = 0, alpha = 1 } }"
    pit = oomdp.compile((FAULTS / "pit.oomdp").read_text("utf-8") + text)
    scratch, stuck = oomdp.run_experiment(pit, episodes=200, trials=3, jobs=1).methods.values()
    assert scratch.early.mean() < -1e4 and -12 < scratch.threshold < -10
    assert scratch.trials_short_of_threshold == 0
    assert np.array_equal(np.isinf(stuck.times_to_threshold), stuck.late < -12) and stuck.trials_short_of_threshold


def test_there_is_no_threshold_where_nothing_shows_what_success_earns(monkeypatch):
    monkeypatch.setattr(running, "_optimum", lambda *_: "it has too many states")
    results = oomdp.run_experiment(oomdp.load(FAULTS / "lock.oomdp"), methods=["scratch"], episodes=50, trials=2)
    assert results.methods["scratch"].threshold is None and "not reached" in str(results)


def test_a_lucky_spell_does_not_reach_the_threshold():
    own = run(methods=["scratch"], episodes=10, threshold=0).methods["scratch"]
    own.curve = np.array([[-1, 1, -1, -1, -1, -1, 1, -1, 1, 1]], float)
    assert own.times_to_threshold.tolist() == [7]


def test_two_trials_of_twins_are_no_evidence():
    printed = command("run", FAULTS / "twins.oomdp", "--episodes", 100, "--trials", 2, "--seed", 15, "--json").json
    assert printed["methods"]["two"]["p_value"] == pytest.approx(least_p_value(2)) == 1 / 3


@pytest.mark.parametrize("size", [2, 5, 14])
def test_p_values_agree_with_scipy(size):
    first, second = np.random.default_rng(size).normal([[0], [1]], [[1], [3]], (2, size))
    theirs = stats.permutation_test((first, second), lambda a, b, axis: a.mean(axis) - b.mean(axis), random_state=0)
    assert permutation_test(first, second) == pytest.approx(theirs.pvalue, abs=1e-12 if size < 10 else 0.03)


@pytest.mark.parametrize("pooled", [[0, 0, 1, 1], [0] * 5 + [1] * 3, [0, 0, 0, 1, 1, 2, 1e9, 0.1, 0.1, 0.3], [0.1] * 8])
def test_twins_are_told_apart_no_more_often_than_p_says(pooled):
    """Between twins all splits of the trials are equally likely, so this is the exact rate of false positives."""
    pooled = np.array(pooled, float)
    splits = map(list, combinations(range(len(pooled)), len(pooled) // 2))
    p_values = np.array([permutation_test(pooled[split], np.delete(pooled, split)) for split in splits])
    assert all((p_values <= level).mean() <= level + 1e-12 for level in p_values)


def test_rounding_is_no_evidence():
    assert permutation_test(np.full(8, 0.1 + 0.2), np.full(8, 0.3)) == 1
