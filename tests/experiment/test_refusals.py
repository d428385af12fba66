"""What cannot work is refused before anything is learned."""

import numpy as np
import pytest
from helpers import command, domain

import oomdp_lang as oomdp
from oomdp_lang.experiment import running


@pytest.fixture
def no_learning(monkeypatch):
    monkeypatch.setattr(running, "local_trials", lambda *_: pytest.fail("it began to learn"))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"episodes": 0}, "`episodes` takes a whole number from 1"),
        ({"episodes": 2.5}, "whole number"),
        ({"trials": True}, "whole number"),
        ({"source_episodes": "9"}, "whole number"),
        ({"episodes": 5, "steps": 5}, "not in both"),
        ({"seed": -1}, "from 0 up"),
        ({"jobs": 0}, "`jobs` takes"),
        ({"threshold": float("nan")}, "finite"),
        ({"epsiodes": 5}, "did you mean `episodes`"),
        ({"sweeps": {"alpha": []}}, "one value or more"),
        ({"sweeps": {"alpha": 0.1}}, "one value or more"),
        ({"sweeps": ["alpha"]}, "a dict"),
        ({"overrides": {1: 2}}, "a dict"),
        ({"parameters": {"alpha": "x"}}, "from 0 to 1"),
        ({"methods": [3]}, "takes a name"),
        ({"sources": [3]}, "a name or a path"),
        ({"task": 3}, "takes a name"),
        ({"name": 3}, "takes a name"),
        ({"out": 3}, "a name or a path"),
        ({"library": 3}, "a name or a path"),
        ({"scheduler": 3}, "`scheduler` takes"),
        ({"learner": ["q"]}, "takes a name"),
        ({"source_method": "sovle"}, "did you mean `solve`"),
        ({"methods": ["scratch"], "parameters": {"tau": 0.5}}, "`tau` would have no effect"),
        ({"sweeps": {"psi_decay": [0.5, 0.9]}}, "`psi_decay` would have no effect"),
        ({"methods": ["auto_alone"], "learner": "sarsa"}, "learner `sarsa` would have no effect"),
        ({"methods": ["rpi"], "steps": 100}, "no budget in `steps`"),
    ],
)
def test_bad_keywords(keywords, message, no_learning):
    with pytest.raises(oomdp.OomdpError, match=message):
        oomdp.run_experiment(domain("puddles"), **keywords)


def test_a_domain_is_needed():
    with pytest.raises(oomdp.OomdpError, match="`domain` takes a domain"):
        oomdp.run_experiment("puddles")


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ("method scratch; param tau = 0.5", "`tau` would have no effect"),
        ("method slow = scratch { param tau = 0.5 }", "block of `slow` sets `tau`"),
        ("method prql { learner sarsa }", "sets the learner `sarsa`"),
        ("from two { source_method solve; param alpha = 0.5 }", "block of `two` sets `alpha`"),
    ],
)
def test_a_files_setting_that_nothing_takes(entries, message, no_learning):
    text = domain("puddles").program.sources[0].text + f"experiment mine {{ {entries} }}"
    with pytest.raises(oomdp.OomdpError, match=message):
        oomdp.run_experiment(oomdp.compile(text), "mine")


def test_numpy_values_and_single_names_serve():
    settings = {"episodes": np.int64(2), "trials": 1, "sweeps": {"alpha": np.array([0.5])}}
    results = oomdp.run_experiment(domain("puddles"), "from_two", methods="scratch", **settings)
    assert list(results.methods) == ["scratch (alpha=0.5)"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--save", "taken"], "add `--overwrite`"),
        (["--save", "taken/p.policy"], "cannot write"),
        (["--save", ".", "--overwrite"], "is a folder"),
        (["--save", "x" * 300], "cannot write"),
        (["--save", "out", "--out", "out"], "`--out` writes to"),
        (["--save", "out/policies/opt.policy", "--out", "out"], "`--out` writes to"),
        (["--out", "taken"], "cannot write"),
        (["--out", "taken/out"], "cannot write"),
        (["--out", "x" * 300], "cannot write"),
        (["--out", "."], "give `--out` a new or empty folder"),
    ],
)
def test_bad_paths(words, message, tmp_path, monkeypatch, no_learning):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").write_text("mine")
    finished = command("run", "puddles", *words)
    assert finished.status == 1 and message in finished.err
    assert [path.name for path in tmp_path.iterdir()] == ["taken"]


def test_overwrite_replaces_a_saved_policy(tmp_path):
    (path := tmp_path / "p.policy").write_text("old")
    command("run", "puddles", "--method", "scratch", "--episodes", 1, "--trials", 1, "--save", path, "--overwrite")
    assert oomdp.load_policy(path).task == domain("puddles").task()
