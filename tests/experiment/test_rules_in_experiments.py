"""A `policy` block as a fixed baseline and as a source."""

import pytest
from helpers import ROOT, command, errors_of

import oomdp_lang as oomdp

TRIAL = """
policy scratch { north }
experiment e { target medium; from by_hand, small; method rule = by_hand, scratch, opt; episodes 40; trials 2 }
"""


@pytest.fixture(scope="module")
def cabs():
    return oomdp.compile((ROOT / "domains/cabs.oomdp").read_text(encoding="utf-8") + TRIAL)


def test_a_block_names_policies_as_methods_and_sources(cabs):
    results = oomdp.run_experiment(cabs, "e", jobs=1, source_method="solve")
    rule, hidden, opt = results.methods.values()
    exact = oomdp.evaluate(cabs.policy("by_hand"), cabs.task("medium"), discount=1).value
    assert rule.returns.shape == (2, 40) and rule.returns.mean() == pytest.approx(exact, rel=0.1)
    assert (hidden.returns == -1000).all()
    assert [(source.name, source.is_kept) for source in opt.sources] == [("by_hand", True), ("small", True)]


def test_flags_name_them_and_the_manifest_runs_again(tmp_path):
    flags = "cabs", "--task", "small", "--steps", 2000, "--trials", 2, "--jobs", 1, "--from", "by_hand", "--json"
    out, saved = tmp_path / "out", tmp_path / "rule.policy"
    first = command("run", *flags, "--method", "auto", "--method", "by_hand", "--out", out, "--save", saved).json
    assert command("run", out / "manifest.json", "--jobs", 1, "--json").json["methods"] == first["methods"]
    score = command("evaluate", saved, "--json").json
    assert score["value"] == pytest.approx(score["optimal_value"])
    assert "did you mean `by_hand`?" in command("run", "cabs", "--task", "small", "--method", "by_hnad").err


@pytest.mark.parametrize("entry", ["method p { param alpha = 0.1 }", "from p { episodes 5 }"])
def test_a_policy_takes_no_settings(entry):
    text = f"action wait {{}} policy p {{ wait }} experiment e {{ {entry} }}"
    assert errors_of(text) == ["the policy `p` is fixed, so it takes no settings"]
