"""Results that 0.1.0 and 0.2.0 wrote, in version 1 of each format."""

import json
import shutil

import pytest
from helpers import CASES, command

from oomdp_lang.report import outputs
from oomdp_lang.report.figures import figures

STORED = CASES / "stored"
REDEFINED = ("threshold", "time_to_threshold", "trials_short_of_threshold", "p_value")


def test_a_folder_opens_whole_and_keeps_its_files(tmp_path):
    folder = shutil.copytree(STORED / "sweep-1", tmp_path / "results")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    old, new = json.loads(before[folder / "summary.json"]), command("run", folder, "--out", folder, "--json").json
    assert {path: path.read_bytes() for path in before} == before
    assert (old.pop("version"), new["version"]) == (1, 2)
    for label, own in old.pop("methods").items():
        assert own.keys() <= new["methods"][label].keys()
        for key in own.keys() - REDEFINED:
            is_measure = isinstance(own[key], dict | float)
            assert new["methods"][label][key] == (pytest.approx(own[key]) if is_measure else own[key])
    assert old.items() <= new.items()
    assert new["methods"]["opt (alpha=0.5)"]["swept"] == {"alpha": "0.5"}
    assert (folder / "policies" / "opt__alpha=0.5.policy").exists()


def test_a_manifest_runs_again_as_it_was_planned():
    old = json.loads((STORED / "sweep-1" / "summary.json").read_text("utf-8"))["methods"]
    new = command("run", STORED / "sweep-1", "--json").json
    for label in ("scratch (alpha=0.1)", "opt (alpha=0.5)"):
        assert new["methods"][label]["total"] == old[label]["total"]
    assert {(source["method"], *source["used_by"]) for source in new["sources"]} == {
        ("scratch", "opt"),
        ("auto", "auto"),
    }


def test_trials_without_scores_give_a_table_without_them(tmp_path, monkeypatch):
    folder = shutil.copytree(STORED / "results-1", tmp_path / "results")
    monkeypatch.setattr(outputs, "figures", lambda results: figures(results, ["returns"]))
    finished = command("run", folder, "--out", folder, "--json")
    assert [len(own["returns"][0]) for own in finished.json["methods"].values()] == [5, 5]
    assert finished.json["methods"]["opt"]["sources"][0]["name"] == "two"
    assert "total reward" in finished.err and "greedy" not in finished.err
