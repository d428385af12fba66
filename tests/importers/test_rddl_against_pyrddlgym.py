"""A quick sample of the comparison in `benchmarks/`, and proof that it finds errors."""

import sys
from functools import cache

import pytest
from helpers import CASES, ROOT
from importers.random_rddl import random_domain

import oomdp_lang as oomdp

sys.path.append(str(ROOT / "benchmarks"))
import rddl_comparison as comparison  # noqa: E402
from rddl_corpus import ARCHIVE  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:::(pyRDDLGym|pygame|pkg_resources|ply)")

FILES = {
    "corners": (CASES / "rddl" / "corners.rddl",),
    "draws": (CASES / "rddl" / "draws.rddl",),
    "lamps": (CASES / "rddl" / "lamps.rddl", CASES / "rddl" / "lamps_two.rddl"),
    **{
        name: (ARCHIVE / name / "domain.rddl", ARCHIVE / name / f"instance{number}.rddl")
        for name, number in (("competitions/IPPC2014/Tamarisk/MDP", 1), ("competitions/IPPC2023/Reservoir", 1))
    },
}


@cache
def recorded(name):
    ours = comparison.Ours(FILES[name])
    steps = 40 if name == "corners" else 8
    return ours, comparison.record(ours, FILES[name], steps, repeated=2, samples=250 if name == "draws" else 150)


@pytest.mark.parametrize("name", FILES)
def test_a_run_agrees(name):
    assert comparison.differences(*recorded(name)) == []


@pytest.mark.parametrize(
    "name, right, wrong, found",
    [
        ("corners", "old(world.a_b_)", "world.a_b_", "a_b[0] at step 0"),
        ("draws", "scale * weibull(shape)", "scale * weibull(shape + 1.5)", "weibull"),
        ("lamps", "requires not l.is_on", "", "which actions are legal"),
        ("lamps", "COST = 0.25", "COST = 0.250001", "reward"),
    ],
)
def test_a_planted_error_is_found(name, right, wrong, found):
    planted = comparison.Ours(FILES[name], lambda text: text.replace(right, wrong))
    assert found in comparison.differences(planted, recorded(name)[1])[0]


@pytest.mark.parametrize("seed", [0, 1])
def test_a_random_domain_agrees(seed, tmp_path):
    (path := tmp_path / "random.rddl").write_text(random_domain(seed))
    ours = comparison.Ours([path])
    assert comparison.differences(ours, comparison.record(ours, [path], steps=10)) == []


def test_game_of_life_has_its_known_value():
    instance = ARCHIVE / "competitions" / "IPPC2011" / "GameOfLife" / "MDP" / "instance1.rddl"
    assert oomdp.solve(oomdp.load(instance).task()).value == pytest.approx(209.434904, abs=1e-6)
