"""Sampled steps follow `transitions`."""

from collections import Counter

import numpy as np
import pytest
from helpers import CASES, domain, task_of
from scipy import stats

import oomdp_lang as oomdp

DRAWS = 600
DISCRETE = ["blocks", "courier", "frozen_lake", "puddles", "sysadmin", "taxi", "vault", "car_rental", "blackjack"]
PATHS = [CASES / "valid" / f"{name}.oomdp" for name in ("bounded_while", "draws_are_not_pure", "require_renormalises")]


def assert_follows(samples, expected):
    counts = Counter(samples)
    assert set(counts) <= set(expected)
    assert sum(expected.values()) == pytest.approx(1)
    # Outcomes that are too rare for the test count as one.
    bins = [[outcome] for outcome, chance in expected.items() if chance * len(samples) >= 5]
    bins += [[outcome for outcome, chance in expected.items() if chance * len(samples) < 5]] * (
        len(bins) < len(expected)
    )
    table = np.array([(sum(counts[o] for o in part), sum(expected[o] for o in part) * len(samples)) for part in bins])
    assert len(bins) == 1 or stats.chisquare(*table.T).pvalue > 1e-4


@pytest.mark.parametrize("name", [*DISCRETE, *PATHS], ids=lambda name: getattr(name, "stem", name))
def test_samples_follow_the_listed_outcomes(name):
    task, generator = domain(name).task(), np.random.default_rng(1)
    assert_follows([task.reset(generator) for _ in range(DRAWS)], {state: chance for chance, state in task.starts()})
    state = task.reset(generator)
    for _ in range(4):
        action = generator.choice(task.actions(state))
        samples = [task.step(state, action, generator) for _ in range(DRAWS)]
        assert_follows(samples, {(s, reward): chance for chance, s, reward in task.transitions(state, action)})
        state = task.reset(generator) if task.is_terminal(samples[0][0]) else samples[0][0]


def drawing(expression):
    task = task_of(f"action go {{ reward {expression} }}")
    return task, task.reset(0)


@pytest.mark.parametrize(
    ("expression", "truth", "cap"),
    [
        ("binomial(7, 0.3)", stats.binom(7, 0.3), 7),
        ("binomial(5000, 0.9)", stats.binom(5000, 0.9), 5000),
        ("binomial(3, 1)", stats.binom(3, 1), 3),
        ("poisson(3, 5)", stats.poisson(3), 5),
        ("poisson(2000, 2010)", stats.poisson(2000), 2010),
        ("poisson(2000, 3)", stats.poisson(2000), 3),
        ("poisson(0, 4)", stats.poisson(0), 4),
    ],
)
def test_distributions_equal_scipys(expression, truth, cap):
    task, state = drawing(expression)
    listed = {reward: chance for chance, _, reward in task.transitions(state, "go")}
    expected = {k: truth.pmf(k) if k < cap else truth.sf(cap - 1) for k in listed}
    assert listed == pytest.approx(expected, rel=1e-8, abs=1e-280)
    assert_follows([task.step(state, "go", seed)[1] for seed in range(DRAWS)], expected)


@pytest.mark.parametrize(
    ("expression", "truth"), [("uniform(-1, 3)", stats.uniform(-1, 4)), ("normal(2, 3)", stats.norm(2, 3))]
)
def test_continuous_draws_sample_but_cannot_be_listed(expression, truth):
    task, state = drawing(expression)
    assert stats.kstest([task.step(state, "go", seed)[1] for seed in range(DRAWS)], truth.cdf).pvalue > 1e-3
    with pytest.raises(oomdp.Fault, match=":2:.*continuous draw"):
        oomdp.solve(task)


def test_equal_partial_states_merge():
    task = task_of(
        "class C { n: int = 0 } object c: C action go { for i in 1..200 { if bernoulli(0.5) { c.n += 1 } } }"
    )
    listed = {state.c.n: chance for chance, state, _ in task.transitions(task.reset(0), "go")}
    assert listed == pytest.approx({k: stats.binom.pmf(k, 200, 0.5) for k in range(201)})


def test_too_many_ways_are_refused_at_the_draw():
    task, state = drawing("choose(1..1000000000)")
    with pytest.raises(oomdp.Fault, match=":2:.*more than the limit"):
        task.transitions(state, "go")
