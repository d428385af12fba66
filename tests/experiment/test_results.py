import html.parser
import json

import numpy as np
import pandas as pd
import pytest
from helpers import command, domain
from scipy import stats

import oomdp_lang as oomdp
from oomdp_lang.statistics import estimate, holm, moving_mean

SMALL = ["--episodes", 60, "--trials", 3]


@pytest.fixture(scope="module")
def kept(tmp_path_factory):
    out = tmp_path_factory.mktemp("results") / "a folder"
    return out, command("run", "puddles", *SMALL, "--out", out, "--json").json


def test_statistics_agree_with_scipy():
    first = np.random.default_rng(0).normal(size=9)
    low, high = stats.ttest_1samp(first, 0).confidence_interval()
    assert estimate(first) == pytest.approx(((low + high) / 2, (high - low) / 2))
    assert holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])
    assert moving_mean(first, 3) == pytest.approx(pd.Series(first).rolling(3, min_periods=1).mean().to_numpy())


def test_measures_follow_from_the_episodes(kept):
    out, printed = kept
    table, opt = pd.read_csv(out / "episodes.csv"), printed["methods"]["opt"]
    returns = {name: part["return"].to_numpy().reshape(3, 60) for name, part in table.groupby("method")}
    assert returns["opt"].tolist() == opt["returns"]
    assert opt["regret"]["mean"] == pytest.approx(60 * -10.7 - returns["opt"].sum(axis=1).mean())
    assert opt["final"]["mean"] == pytest.approx(returns["opt"][:, -6:].mean())
    assert opt["jumpstart"]["mean"] == pytest.approx((returns["opt"] - returns["scratch"])[:, :3].mean())
    assert json.loads((out / "summary.json").read_text())["methods"]["opt"]["total"] == opt["total"]


def test_the_folder_has_figures_policies_and_a_page_that_needs_no_other_file(kept):
    out, _ = kept
    assert (out / "figures" / "returns.png").read_bytes().startswith(b"\x89PNG")
    assert (out / "figures" / "sources.pdf").read_bytes().startswith(b"%PDF")
    assert oomdp.load_policy(out / "policies" / "opt.policy").task == domain("puddles").task()
    page = (out / "report.html").read_text(encoding="utf-8")
    assert page.count('src="') == page.count('src="data:') == len(list(out.glob("figures/*.png")))
    assert "auto, 60 episodes" in page


def test_the_manifest_reruns_it(kept):
    out, printed = kept
    assert command("run", out / "manifest.json", "--json").json == printed


def test_other_results_are_never_overwritten(kept, tmp_path):
    out, _ = kept
    before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
    assert "differ in seed" in command("run", "puddles", *SMALL, "--seed", 5, "--out", out).err
    assert {path: path.read_bytes() for path in before} == before
    (tmp_path / "notes.txt").write_text("mine")
    assert "holds other files" in command("run", "puddles", *SMALL, "--out", tmp_path).err
    assert "exists already" in command("run", "puddles", *SMALL, "--save", tmp_path / "notes.txt").err


def test_a_saved_source_goes_into_the_folder_and_names_stay_text(tmp_path):
    name = "=1+1 <b>$x^$&"
    oomdp.learn(domain("puddles").task("two"), episodes=50, seed=0).policy.save(tmp_path / f"{name}.policy")
    words = ["--from", tmp_path / f"{name}.policy", "--method", "opt", "--set", "goal=agent.y>8 # <script>"]
    first = command("run", "puddles", *SMALL, *words, "--out", tmp_path / "out", "--json").json
    (tmp_path / f"{name}.policy").unlink()
    assert command("run", tmp_path / "out", "--json").json == first

    tags, texts, parser = [], [], html.parser.HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.append(tag), texts.append
    parser.feed((tmp_path / "out" / "report.html").read_text(encoding="utf-8"))
    assert name in texts
    assert not {"b", "script"} & set(tags)


def test_one_trial_of_one_episode_has_no_intervals(tmp_path):
    printed = command("run", "taxi", "--episodes", 1, "--trials", 1, "--out", tmp_path, "--json").json
    assert printed["methods"]["scratch"]["total"]["margin"] is None


def test_the_summary_names_sources_parameters_and_intervals():
    finished = command("run", "puddles", *SMALL)
    assert "learning:" in finished.err
    for part in ("source one: dropped, two dominates it", "3 mappings", "q0=-90", "iota=", "±"):
        assert part in finished.out
