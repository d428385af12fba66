"""The search and the solver give the same on one core and on several."""

import numpy as np
import pytest
from helpers import ROOT, task_of
from planning.fractions_reference import treat_as_large

import oomdp_lang as oomdp
from oomdp_lang.native.coded import Coded
from oomdp_lang.planning import blocks, expansion
from oomdp_lang.planning.parallel_search import ParallelSearch

MODELS = ROOT / "benchmarks" / "models"
FIELD = """class P { x, y: int[0..59] = 0 } object p: P discount 0.9
action walk(dx: int[-1..1], dy: int[-1..1]) {
  p.x, p.y = clamp(p.x + dx, 0, 59), clamp(p.y + dy + (if bernoulli(0.2) then 1 else 0), 0, 59)
}
"""


@pytest.fixture
def on_one_and_three_cores(monkeypatch):
    def both(work):
        rounds, round_, found = [], ParallelSearch.round, []
        monkeypatch.setattr(ParallelSearch, "round", lambda *given: rounds.append(1) or round_(*given))
        monkeypatch.setattr(expansion, "_SECONDS_BEFORE_THREADS", 0)
        monkeypatch.setattr(expansion, "_SHARE_UNOPTIMISED", 0)
        monkeypatch.setattr(blocks, "_ENTRIES", 20)
        for cores in (1, 3):
            monkeypatch.setattr("os.sched_getaffinity", lambda _, cores=cores: range(cores), raising=False)
            found.append(work())
            assert bool(rounds) == (cores > 1)
        return found

    return both


@pytest.mark.parametrize(("name", "overrides"), [("queues", {"room": 9}), ("reef", {"size": 14, "planks": 5})])
def test_large_graphs_get_the_figures_of_small_ones(name, overrides, on_one_and_three_cores, monkeypatch):
    task = oomdp.load(MODELS / f"{name}.oomdp").task(**overrides)
    small = oomdp.solve(task)
    treat_as_large(monkeypatch.setattr)
    (one, steps), (three, same_steps) = on_one_and_three_cores(lambda: (s := oomdp.solve(task), s.expected_steps))
    assert isinstance(one.graph.mdp.probabilities, Coded)
    assert abs(one.value - small.value) <= one.error_bound + small.error_bound
    assert np.sort(one.V) == pytest.approx(np.sort(small.V), 1e-6)
    assert one.policy(task.reset(0)) in small.policy.best_actions(task.reset(0))
    assert np.array_equal(one.graph.keys, three.graph.keys)
    assert np.array_equal(one.V, three.V)
    assert steps == same_steps


@pytest.mark.parametrize(
    ("rule", "horizon"),
    [
        ("action rest {}", 40),
        ("action leap requires (p.x * p.y) % 97 == 96 { p.x = binomial(59, 0.5); p.y = binomial(9, 0.5) }", None),
        ("action slip requires p.x > 40 { p.y += 5 } action pay { reward 1 / (p.x + p.y - 70) }", None),
    ],
    ids=["horizon", "steps larger than a block", "faults"],
)
def test_the_search_lists_the_same(rule, horizon, on_one_and_three_cores):
    def listed():
        search = expansion.Expansion(task_of(FIELD + rule), horizon)
        search.run(10**6, False, lambda _: None)
        faults, (keys, mdp, *rest) = search.fault_rows, search.results()
        return faults, keys, *mdp, *rest

    one, three = on_one_and_three_cores(listed)
    assert len(one[0]) == 2 * ("slip" in rule)
    for ours, theirs in zip(one, three, strict=True):
        assert np.array_equal(ours, theirs)
