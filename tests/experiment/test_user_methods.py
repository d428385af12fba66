"""A user's own method is counted as ours are, whatever it does, and gives one result wherever it runs."""

import copy
import json
import os
import pickle
import random
import sys
from functools import cache, cached_property, partial

import distributed
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from helpers import command, domain

import oomdp_lang as oomdp

TEXT = """domain Corridor
const length = 4
const first = 0
class Walker { x: int[0..length] }
object w: Walker(x = choose(0..first))
action right { w.x += 1 }
action stay {}
action left requires w.x > 0 { w.x -= 1 }
goal w.x == length
reward -1
discount 0.5
horizon 30
"""
MODULE = """import oomdp_lang as oomdp
ACTION = "right"
def helper(state):
    return ACTION
def walk(trial):
    print("hello")
    return helper
"""
corridor = cache(lambda: oomdp.compile(TEXT))


def run(method, **settings):
    settings = {"trials": 1, "jobs": 1} | ({} if "steps" in settings else {"episodes": 5}) | settings
    return oomdp.run_experiment(corridor(), methods=[{"mine": method}], **settings)


def outcome(method, **settings):
    return run(method, **settings).methods["mine"]


def episode(env, act=lambda: "right", **keywords):
    env.reset(**keywords)
    while not any(env.step(act())[2:4]):
        pass


def for_ever(trial):
    while True:
        episode(trial.env)


def right(state):
    return "right"


@pytest.fixture
def module(tmp_path, monkeypatch):
    """A working folder with a domain and a method."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "corridor.oomdp").write_text(TEXT)
    (tmp_path / "walking.py").write_text(MODULE)
    yield tmp_path / "walking.py"
    sys.modules.pop("walking", None)


def test_the_record_is_what_the_method_saw():
    seen = []

    def tally(trial):
        for _ in range(trial.episodes):
            trial.env.reset()
            rewards, is_over = [], False
            while not is_over:
                _, reward, terminated, truncated, _ = trial.env.unwrapped.step(trial.env.action_space.sample())
                rewards, is_over = [*rewards, reward], terminated or truncated
            seen.append([sum(rewards), sum(r * 0.5**t for t, r in enumerate(rewards)), len(rewards), terminated])
        with pytest.raises(oomdp.BudgetSpent):
            trial.env.reset()
        with pytest.raises(oomdp.BudgetSpent):
            trial.env.step(0)
        return right

    own = outcome(tally, episodes=40)
    series = [own.series(name)[0] for name in ("returns", "discounted_returns", "steps", "reached_goal")]
    assert np.array(series).T.tolist() == seen and 0 < series[3].sum() < 40
    assert own.greedy_returns.tolist() == [[-4]] and not own.steps_played_for_it


def test_a_budget_in_steps_cuts_the_last_episode():
    own = outcome(for_ever, steps=10)
    assert own.steps.tolist() == [[4, 4, 2]] and own.series("reached_goal").tolist() == [[True, True, False]]
    assert "greedy_return" not in own.measures


def test_a_terminal_start_takes_no_step():
    own = outcome(for_ever, episodes=60, overrides={"first": 4})
    assert set(own.steps[0]) == {0, 1, 2, 3, 4} and (own.returns == -own.steps).all()
    assert outcome(lambda trial: right, steps=50, overrides={"first": 4}).steps.sum() == 50


def test_after_an_early_return_the_policy_plays_on():
    def brief(trial):
        trial.env.reset()
        trial.env.step("stay")
        return right

    results = run(brief)
    assert results.methods["mine"].returns.tolist() == [[-5, -4, -4, -4, -4]]
    assert "its final policy played the rest: 95% of its steps" in str(results)


def test_resets_cannot_dodge_costs_or_pick_starts():
    def quitter(trial):
        while True:
            trial.env.reset()
            trial.env.step("right")

    def picky(trial):
        while True:
            assert len({trial.env.reset(seed=seed)[0][0] for seed in range(9)}) == 1
            episode(trial.env, seed=0)

    results = run(quitter)
    own = results.methods["mine"]
    assert own.returns.max() <= -4 and own.steps_played_for_it == {"random": own.steps.sum() - 5}
    assert "random actions finished them" in str(results)
    first, second = outcome(picky, episodes=30, trials=2, overrides={"first": 3}).returns
    assert set(first) == {-1, -2, -3, -4} and (first != second).any()


def test_other_observations_share_the_budget():
    def both(trial):
        objects = trial.gym(observation="objects", illegal="raise")
        episode(trial.env)
        with pytest.raises(ResetNeeded):
            trial.env.step("right")
        assert objects.reset()[0]["w"] == 0 and objects.action_masks().tolist() == [True, True, False]
        assert objects.observe(trial.task.state(w={"x": 2}))["w"] == 2 and objects.state.w.x == 0
        with pytest.raises(oomdp.OomdpError, match="one episode at a time"):
            trial.env.step("right")
        with pytest.raises(oomdp.OomdpError, match="not legal"):
            objects.step("left")
        while True:
            episode(objects)

    assert outcome(both).returns.tolist() == [[-4] * 5]


@pytest.mark.parametrize(("budget", "scores"), [({"episodes": 4}, [-30, -4, -4]), ({"steps": 16}, [-30, -4, -4])])
def test_checkpoints_score_the_policy_of_their_time(budget, scores, tmp_path):
    def late(trial):
        for answer in (None, "stay", "right", "right"):
            episode(trial.env)
            trial.policy = answer and (lambda state, answer=answer: answer)

    methods = ["scratch", late, for_ever]
    results = oomdp.run_experiment(corridor(), methods=methods, **budget, checkpoints=4, trials=1)
    assert results.methods["late"].greedy_returns.tolist() == [scores]
    assert "<img" in pickle.loads(pickle.dumps(results))._repr_html_() and json.dumps(
        results.to_json(), allow_nan=False
    )


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (lambda trial: None, "ended after 0 of 5 episodes"),
        (lambda trial: 3, "must return a function of a state"),
        (lambda trial: 1 / 0, r"`mine` in trial 0 failed:\nTraceback.*\n.*test_user_methods.py.*\n.*1 / 0"),
        (lambda trial: sys.exit(), "SystemExit"),
        (lambda trial: lambda state: "left", "(?s)the policy of .*`left` is not legal"),
        (lambda trial: copy.deepcopy(trial.env), "cannot be copied"),
        (lambda trial: trial.env.reset(options={"state": trial.task.reset()}), "takes no options"),
        ("no_such_module:walk", "No module named 'no_such_module'"),
        ("os:sep", "a function of a trial"),
    ],
)
def test_mistakes_are_told(method, message):
    with pytest.raises(oomdp.OomdpError, match=message):
        run(method)


def test_a_fault_of_the_domain_cannot_be_swallowed():
    def careless(trial):
        with pytest.raises(oomdp.Fault):
            episode(trial.env)
        return right

    with pytest.raises(oomdp.Fault):
        run(careless, overrides={"goal": "false"})


def test_a_policy_that_is_no_function_is_stored(tmp_path, monkeypatch):
    monkeypatch.setattr("oomdp_lang.report.outputs.figures", lambda results: [])
    methods = {"planner": lambda trial: oomdp.solve(trial.task).policy, "plain": lambda trial: right}
    oomdp.run_experiment(corridor(), methods=methods, episodes=1, trials=1, out=tmp_path)
    (stored,) = (tmp_path / "policies").iterdir()
    assert stored.stem == "planner" and oomdp.evaluate(oomdp.load_policy(stored)).value == pytest.approx(-1.875)


def test_names_cannot_clash():
    def opt(trial):
        return right

    for methods in ([opt], [lambda trial: right, lambda trial: right]):
        with pytest.raises(oomdp.OomdpError, match="has the name of"):
            oomdp.run_experiment(corridor(), methods=methods)


def test_parameters_and_sweeps():
    def dawdle(trial):
        assert trial.parameters.get("way") == "stay"
        while True:
            steps = iter([trial.parameters["way"]] * trial.parameters["waits"] + ["right"] * 4)
            episode(trial.env, partial(next, steps))

    settings = {"parameters": {"way": "stay", "alpha": 1}, "sweeps": {"waits": [0, 2]}, "episodes": 2, "trials": 1}
    results = oomdp.run_experiment(corridor(), methods=["scratch", dawdle], **settings)
    assert [results.methods[f"dawdle (waits={n})"].returns.tolist() for n in (0, 2)] == [[[-4, -4]], [[-6, -6]]]
    assert results.methods["scratch (waits=2)"].parameters["alpha"] == (1, 1)
    with pytest.raises(oomdp.OomdpError, match="`wiats` had no effect"):
        run(for_ever, sweeps={"wiats": [1]})
    assert run(lambda trial: (lambda waits: right)(**trial.parameters), parameters={"waits": 1})


def test_the_sources_are_those_of_opt(monkeypatch):
    from oomdp_lang.experiment import trial as module

    given, learn = [], module.learn
    monkeypatch.setattr(module, "learn", lambda *a, **k: given.append(list(a[1])) or learn(*a, **k))

    def spy(trial):
        given.append(list(trial.sources))
        return lambda state: "north"

    oomdp.run_experiment(domain("puddles"), methods=["opt", spy], episodes=2, trials=1, overrides={"horizon": 9})
    assert given[-1] == given[-2] and [source.task.name for source in given[-1]] == ["two"]


@cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


class Restless:
    """It draws on all that a run seeds, and keeps a count that must not reach the next run."""

    def __init__(self, folder):
        self.folder, self.runs = folder, 0

    @cached_property
    def mark(self):
        return self.folder / str(os.getpid())

    def __call__(self, trial):
        self.runs += 1
        self.mark.touch()
        env, own = trial.env, np.random.default_rng(trial.seed)
        ways = [
            env.action_space.sample,
            lambda: np.random.randint(3),
            lambda: own.integers(3),
            lambda: trial.task.action_space.sample(env.state),
            lambda: next(iter(set(trial.task.ground_actions))),
            lambda: fibonacci(self.runs + 1),
        ]
        trial.policy = lambda state: random.choice(["right", "stay"])
        while True:
            episode(env, lambda: random.choice(ways)())


def test_one_result_here_in_processes_and_on_dask(tmp_path):
    method, before = Restless(tmp_path), random.getstate()
    here = run(method, trials=4).to_json()
    assert random.getstate() == before and len(set(map(str, here["methods"]["mine"]["returns"]))) == 4
    assert run(method, trials=4, checkpoints=5).methods["mine"].returns.tolist() == here["methods"]["mine"]["returns"]
    assert run(method, trials=4, jobs=2).to_json() == here and len(list(tmp_path.iterdir())) == 3
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **settings) as cluster:
        assert run(method, trials=4, scheduler=cluster.scheduler_address).to_json() == here
        with pytest.raises(oomdp.OomdpError, match="test_user_methods.py.*\n.*1 / 0"):
            run(lambda trial: 1 / 0, scheduler=cluster.scheduler_address)


def test_a_folder_resumes_only_with_the_same_code_and_never_imports_it(module, monkeypatch):
    monkeypatch.setattr("oomdp_lang.report.outputs.figures", lambda results: [])
    own = ["--method", "walking:walk", "--jobs", 1, "--json"]
    words = ["run", "corridor.oomdp", "--episodes", 3, "--trials", 2, "--out", "out", *own]
    first = command(*words).json
    del sys.modules["walking"]
    assert command("run", "out", "--json").json == first
    (module.parent / "out" / "trials" / "1.npz").unlink()
    assert "--method walk=MODULE:FUNCTION" in command("run", "out", "--out", "out").err and "walking" not in sys.modules
    resumed = command(*words)
    assert resumed.json == first == command("run", "out", *own).json and resumed.err.count("hello") == 1
    for old, new in (('"right"', '"stay"'), ("return ACTION", "return ACTION.lower()")):
        del sys.modules["walking"]
        module.write_text(MODULE.replace(old, new))
        assert "from before its code" in command(*words).err


def test_an_entry_point_is_loaded_only_by_a_caller(module):
    folder = module.parent / "walking-1.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text("Name: walking\nVersion: 1\n")
    (folder / "entry_points.txt").write_text("[oomdp_lang.methods]\nstroll = walking:walk\nscratch = walking:walk\n")
    sys.path.append(str(module.parent))
    with pytest.raises(oomdp.CheckError, match="no method `stroll`"):
        oomdp.compile(TEXT + "experiment e { method stroll }")
    words = ["run", "corridor.oomdp", "--episodes", 1, "--trials", 1, "--json", "--method"]
    assert "did you mean `stroll`" in command(*words, "strol").err
    assert command(*words, "scratch").json and "walking" not in sys.modules
    assert command(*words, "stroll").json["methods"]["stroll"]["returns"] == [[-4]]
