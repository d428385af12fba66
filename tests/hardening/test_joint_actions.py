"""A short, seeded run of the comparison between the search for legal actions and brute force."""

import random
from collections import Counter

import pytest
from hardening.joint_actions import JointProgram, compare

from oomdp_lang.codegen import narrowing
from oomdp_lang.codegen.unit import BIT


def compare_seeds(seeds):
    tally = Counter()
    for seed in seeds:
        compare(JointProgram(random.Random(seed)), seed % 6 == 0, tally)
    return tally


def test_the_search_lists_exactly_what_brute_force_finds():
    tally = compare_seeds(range(6))
    assert tally["states"] >= 15 and tally["dead ends"] and tally["legal actions"] >= 100, tally


def test_pruning_too_much_would_show(monkeypatch):
    monkeypatch.setattr(narrowing.Narrowing, "_expect", lambda self, _: self._code.store(BIT(0), self._is_possible))
    with pytest.raises(AssertionError):
        compare_seeds(range(1, 30))
