"""A short, seeded run of the comparison between the search for legal actions and brute force."""

import random
from collections import Counter

import pytest
from hardening.joint_actions import JointProgram, compare

from oomdp_lang.codegen import narrowing


def compare_seeds(seeds):
    tally = Counter()
    for seed in seeds:
        compare(JointProgram(random.Random(seed)), seed % 6 == 0, tally)
    return tally


def test_the_search_lists_exactly_what_brute_force_finds():
    tally = compare_seeds(range(8))
    assert tally["states"] >= 20 and tally["dead ends"] and tally["legal actions"] >= 200, tally


def test_pruning_too_much_would_show(monkeypatch):
    monkeypatch.setattr(narrowing, "ROUNDING", -0.3)
    with pytest.raises(AssertionError):
        compare_seeds(range(1, 30))
