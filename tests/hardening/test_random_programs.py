"""A short, seeded run of the comparison with the plain evaluator."""

from collections import Counter

import pytest
from hardening import reference
from hardening.comparison import compare, seeded
from hardening.programs import Program
from hypothesis import given, note, settings
from hypothesis import strategies as st


@settings(max_examples=15)
@given(st.randoms(use_true_random=False))
def test_compiled_code_agrees_with_the_plain_evaluator(chance):
    program = Program(chance)
    note(program.text)
    compare(program, True, Counter())


def compare_seeds(seeds):
    tally = Counter()
    for seed in seeds:
        compare(*seeded(seed), tally)
    return tally


def test_the_seeds_of_the_long_run_cover_faults_chance_and_listings():
    tally = compare_seeds(range(1, 26))
    assert min(tally[kind] for kind in ("faults", "random steps", "sure steps", "listings")) >= 5, tally
    events = ("a new in a pass", "a delete in a pass", "passes that add up", "equal writes")
    assert all(tally[f"sound with {event}"] for event in events), tally


def test_a_wrong_rule_would_show(monkeypatch):
    monkeypatch.setitem(reference.OPERATIONS, "%", lambda left, right: abs(left) // right % right)
    with pytest.raises(AssertionError):
        compare_seeds(range(100))
