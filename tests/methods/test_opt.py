"""Interruption and unrestricted TOPs. With ε = 1 all choices are uniform, so each share follows by hand."""

import pytest
from helpers import task_of

import oomdp_lang as oomdp

UNIFORM = {"epsilon": 1, "epsilon_decay": 1, "alpha": 1, "q0": 0}
FORK = """const prize = 1 class W { x: int[0..2] = 0 } object w: W goal w.x == 2
action ahead { w.x += 1 } action aside requires w.x == 1 { w.x = 2; reward prize }"""
# The TOP always goes ahead. Half of the episodes start it at x = 0, and a free choice at x = 1 is one of three.
NEVER_INTERRUPTED, ALWAYS_INTERRUPTED = pytest.approx(1 / 6, abs=0.03), pytest.approx(1 / 3, abs=0.03)


def goes_aside(method="opt", prize=1, learner="q", **parameters):
    source = oomdp.solve(task_of(FORK, prize=-1)).policy
    run = oomdp.learn(task_of(FORK, prize=prize), [source], method, 8000, 0, learner=learner, **UNIFORM, **parameters)
    return run.returns != 0


@pytest.mark.parametrize("learner", ["q", "sarsa"])
def test_a_top_is_interrupted_once_the_states_update_frequency_passes_iota(learner):
    # An episode adds 1 or 2 to the frequency of x = 1, so it passes 5,000 between episodes 2,500 and 5,000.
    aside = goes_aside(learner=learner, tau=0, iota=5000)
    assert aside[:2500].mean() == NEVER_INTERRUPTED
    assert aside[5000:].mean() == ALWAYS_INTERRUPTED


def test_a_top_that_ties_with_the_best_choice_is_not_interrupted():
    assert goes_aside(prize=-1, tau=0, iota=0).mean() == NEVER_INTERRUPTED


def test_a_top_ends_with_probability_tau():
    assert goes_aside(tau=0.5, iota=1e9).mean() == pytest.approx(1 / 4, abs=0.03)


def test_an_unrestricted_top_is_never_interrupted():
    assert goes_aside("opt_unrestricted").mean() == NEVER_INTERRUPTED


@pytest.mark.parametrize(("method", "more", "steps"), [("opt", {"tau": 0}, 1.25), ("opt_unrestricted", {}, 1.75)])
def test_only_an_unrestricted_top_starts_where_its_source_has_never_been(method, more, steps):
    """Both run from x = 0 or 1 to the source's goal at 2, for 2/2 + 1/4 steps. One starts again at 3, for 1/2."""
    line = "const end = 2 class W { x: int[0..4] = 0 } object w: W action go { w.x += 1 } goal w.x == end"
    run = oomdp.learn(task_of(line, end=4), [oomdp.solve(task_of(line)).policy], method, 8000, 0, **UNIFORM, **more)
    assert run.sources[0].steps.sum() / 8000 == pytest.approx(steps, abs=0.05)
