import pytest
from helpers import command, domain

import oomdp_lang as oomdp

QUICK = ("--trials", 2, "--jobs", 1, "--json")


def test_table_1_succeeds_in_as_few_steps_as_the_best_policy():
    methods = command("run", "two_rooms", "--experiment", "table_1", *QUICK).json["methods"]
    for mark in "ABC":
        best = oomdp.solve(domain("two_rooms").task(f"goal_{mark.lower()}")).expected_steps
        for own in (methods[f'{name} (mark="{mark}")'] for name in ("pure", "transfer")):
            assert own["success"]["mean"] == 1
            assert own["mean_steps"]["mean"] == pytest.approx(best, rel=0.05)


def test_the_report_has_the_pictures_and_the_manifest_runs_again(tmp_path):
    sweep = "--sweep", "basis_size=25,50"
    first = command("run", "one_room", *sweep, "--episodes", 50, "--out", tmp_path, *QUICK).json
    assert first["methods"]["rtpi (basis_size=25)"]["success"]["mean"] >= 0.95
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == {"basis_size", "functions", "values"}
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("<img") == 3
    assert command("run", tmp_path / "manifest.json", "--json").json == first
    assert command("run", tmp_path / "manifest.json", "--out", tmp_path, "--json").json == first


def test_each_method_takes_its_own_kind_from_a_library(tmp_path):
    rooms, library = domain("one_room"), oomdp.Library(tmp_path)
    saved = library.add(oomdp.basis(rooms.task("ten"), 25), "functions")
    library.add(oomdp.solve(rooms.task("ten")).policy, "behaviour")
    settings = {"task": "twelve", "trials": 1, "episodes": 20}
    results = oomdp.run_experiment(rooms, methods=["opt", "rtpi"], library=tmp_path, **settings)
    assert [[source.name for source in arm.job.sources] for arm in results.plan.arms] == [["behaviour"], ["functions"]]
    assert results._repr_html_().count("<table") == 3  # the sources, and each kind of method
    assert list(oomdp.run_experiment(rooms, sources=[saved], **settings).methods) == ["rpi", "rtpi"]
    assert "is a basis, but" in command("run", "one_room", "--from", saved, "--method", "opt").err


def test_walks_that_miss_the_goal_are_pointed_out():
    finished = command("run", "hanoi", "--method", "rpi", "--param", "walks=2", "--episodes", 1, *QUICK)
    assert "raise `walks` or `walk_length`" in finished.err
