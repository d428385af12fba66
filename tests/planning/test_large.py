"""What the solver does only for large graphs, tried on small ones; and tasks that are too large."""

import gc
import weakref

import numpy as np
import pytest
from helpers import ROOT, domain, task_of
from planning.fractions_reference import check, treat_as_large
from scipy.sparse import eye_array
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import spsolve

import oomdp_lang as oomdp
from oomdp_lang import limits
from oomdp_lang.planning import expansion
from oomdp_lang.planning.correction import Correction
from oomdp_lang.planning.incomplete_lu import IncompleteLu
from oomdp_lang.planning.iteration import estimate_from_the_end, sweeps_a_factorisation
from oomdp_lang.planning.krylov import Bicgstab
from oomdp_lang.planning.policy_system import Equations, PolicySystem
from oomdp_lang.planning.predecessors import components, predecessors_of
from oomdp_lang.planning.sizing import Sampler
from oomdp_lang.planning.sparse_mdp import SparseMdp
from oomdp_lang.planning.structure import links
from oomdp_lang.planning.topological import settle

MODELS = ROOT / "benchmarks" / "models"
SWITCHES = (
    "const n = 30 class W { b[1..n]: bool = false } object w: W action flip(i: int[1..n]) { w.b[i] = not w.b[i] }"
)


def test_bounds_hold_against_exact_fractions(monkeypatch):
    treat_as_large(monkeypatch.setattr)
    for seed in range(12):
        check(seed)


@pytest.mark.parametrize("bounds", [[0, 60], [0, 25, 29, 60], [0, 40, 44, 60]])
def test_factors_that_drop_nothing_solve_the_system_also_in_two_halves(bounds):
    generator, count = np.random.default_rng(0), bounds[-1]
    targets = np.clip(np.arange(count)[:, None] + [-3, -1, 2, 3], 0, count - 1).astype(np.int32).ravel()
    chances, rewards = generator.dirichlet(np.ones(4), count).ravel(), 1 + generator.random(count)
    starts = np.arange(count + 1, dtype=np.int32)
    mdp, values = SparseMdp(starts, 4 * starts, targets, chances, rewards), np.full(count, 5.0)
    system = PolicySystem(Equations(mdp, starts[:-1], values, 0.9, 0.0), bounds, np.float64, False)
    system.fill(1.0)
    factors = IncompleteLu(system, 0.0, count, 0.0)
    factors.factorise()
    solver = Bicgstab(system, factors)
    solver.solve(0, 1.0)  # With no step, only the factors have worked.
    solver.x[:] = solver.c
    system.add_solution()
    assert values == pytest.approx(spsolve((eye_array(count) - 0.9 * links(mdp, chances)).tocsc(), rewards), 1e-12)


def test_a_grid_is_priced_by_its_separator_and_not_by_its_band():
    text = "class P { x, y: int[0..149] = 0 } object p: P discount 0.9 action go(dx: int[-1..1], dy: int[-1..1]) "
    mdp = oomdp.explore(task_of(text + "{ p.x, p.y = clamp(p.x + dx, 0, 149), clamp(p.y + dy, 0, 149) }")).mdp
    assert 150**3 < sweeps_a_factorisation(mdp) * len(mdp.targets) < 150**4


def test_a_random_walk_settles_by_incomplete_factors_at_the_values_of_a_direct_solve():
    moves = "".join(f"0.25: {{ p.{v} = clamp(p.{v} + {d}, 0, 199) }} " for v in "xy" for d in (1, -1))
    text = "class P { x, y: int[0..199] = 0 } object p: P goal p.x == 199 and p.y == 199 discount 1 reward -1 "
    mdp = oomdp.explore(task_of(text + f"action stroll {{ random {{ {moves} }} }}")).mdp
    values = np.zeros(mdp.state_count)
    assert settle(mdp, values, 1.0, print)
    exact = spsolve((eye_array(len(values)) - links(mdp, mdp.probabilities[:])).tocsc(), -1.0 * ~mdp.is_terminal())
    assert values == pytest.approx(exact, 1e-8)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_long_queue_gets_the_gain_and_the_bias_of_the_formulas(is_large, monkeypatch):
    if is_large:
        treat_as_large(monkeypatch.setattr)
    text = "class Q { n: int[0..2000] = 0 } object q: Q objective average "
    serve = "action serve { reward -q.n; q.n = clamp(q.n + (if bernoulli(0.4) then 1 else -1), 0, 2000) }"
    solution = oomdp.solve(task_of(text + serve))
    # The length is geometric with ratio 2/3, so its mean is 2. Relative values are −n (n + 1) / 0.4, with the mean −30.
    assert (solution.value, solution.bias) == pytest.approx((-2, 30), 1e-6)


def test_values_that_change_their_sign_settle_in_few_corrections(monkeypatch):
    text = """class S { a, b: int[0..40] = 0 } object s: S discount 0.99999
    action order(i: int[0..2], j: int[0..2]) {
      s.a, s.b = min(40, s.a + 8 * i), min(40, s.b + 6 * j)
      let d, e = min(s.a, binomial(4, 0.6)), min(s.b, binomial(3, 0.5))
      s.a, s.b = s.a - d, s.b - e
      reward 5 * d + 6 * e - (if i + j > 0 then 20 else 0) - 8 * i - 6 * j - 0.3 * (s.a + s.b)
    }"""
    solution, apply, calls = oomdp.solve(task_of(text)), Correction.apply, []
    monkeypatch.setattr(Correction, "apply", lambda *arguments: calls.append(1) or apply(*arguments))
    values = estimate_from_the_end(solution.graph.mdp, 0.99999)
    assert settle(solution.graph.mdp, values, 0.99999, print)
    assert values == pytest.approx(solution.V, 1e-6)
    assert len(calls) <= 25


def test_a_long_chain_gets_the_chance_of_the_gamblers_ruin():
    text = "class P { n: int[0..40000] = 3 } object p: P goal p.n == 40000 terminal p.n == 0 objective goal_chance "
    solution = oomdp.solve(task_of(text + "action bet { p.n += if bernoulli(0.6) then 1 else -1 } action wait {}"))
    assert solution.value == pytest.approx(1 - (0.4 / 0.6) ** 3, 1e-9)


@pytest.mark.parametrize("count", [2**8, 2**8 + 1])
def test_codes_of_either_width_keep_their_doubles(count, monkeypatch):
    treat_as_large(monkeypatch.setattr)
    text = f"class S {{ n: int[0..{count}] = 0 }} object s: S goal s.n == {count} discount 1 "
    solution = oomdp.solve(task_of(text + "action go { reward -s.n; s.n += 1 }"))
    assert solution.graph.mdp.rewards.codes.itemsize == 1 + (count > 2**8)
    assert solution.value == -sum(range(count))


def test_kernels_let_go_of_a_graph():
    graph = oomdp.explore(domain("taxi").task())
    oomdp.solve(graph)
    probabilities = weakref.ref(graph.mdp.probabilities)
    del graph
    gc.collect()
    assert probabilities() is None


def test_codes_give_way_to_plain_doubles(monkeypatch):
    treat_as_large(monkeypatch.setattr)
    text = "class S { n: int[0..70000] = 0 } object s: S goal s.n == 70000 discount 1 "
    solution = oomdp.solve(task_of(text + "action go { reward -s.n; if bernoulli(1 / (2 + s.n)) { s.n += 1 } }"))
    assert solution.value == pytest.approx(-sum(n * (2 + n) for n in range(70_000)), 1e-9)


@pytest.mark.parametrize("name", ["taxi", "gambler", "blackjack"])
def test_components_are_scipys_in_a_topological_order(name):
    mdp = oomdp.explore(domain(name).task()).mdp
    labels, steps = components(predecessors_of(mdp)), links(mdp).tocoo()
    count, theirs = connected_components(steps, connection="strong")
    assert len(set(zip(labels, theirs, strict=True))) == count == labels.max() + 1
    assert (labels[steps.row] >= labels[steps.col]).all()


def test_samples_show_a_hopeless_task_and_spare_one_that_just_fits(monkeypatch):
    monkeypatch.setattr(expansion, "_SECONDS_BEFORE_SAMPLES", 0)
    monkeypatch.setattr(expansion, "_SECONDS_OF_SAMPLES", 1000)
    counts = []
    with pytest.raises(oomdp.OomdpError, match=r"(?s)more than 100,000 states.*10\^9 ways.*oomdp plan"):
        oomdp.solve(task_of(SWITCHES), max_states=100_000, progress=counts.append)
    assert counts[-1] == "1 states"
    assert Sampler(task_of(SWITCHES, n=12), lambda: None).too_many_states(2**12, None, 1000) is None


def test_a_step_with_hopelessly_many_outcomes_is_refused_at_once():
    with pytest.raises(oomdp.OomdpError, match=r"(?s)about 10\^15 outcomes.*oomdp generalize"):
        oomdp.solve(oomdp.load(MODELS / "dense.oomdp").task(n=50), 40)


@pytest.mark.parametrize(
    "rule",
    [
        "action go { for i in 1..60 { w.b[i] = w.b[max(1, i - 1)] != bernoulli(0.5) } }",
        "init { for i in 1..60 { w.b[i] = bernoulli(0.5) } } action go {}",
    ],
)
def test_paths_that_cannot_fit_are_refused_from_a_sample(rule, monkeypatch):
    monkeypatch.setattr(limits, "PATHS", 1_000_000)
    with pytest.raises(oomdp.OomdpError, match=r"(?s)limit of 1,000,000 ways.*outcomes or more"):
        oomdp.solve(task_of("class W { b[1..60]: bool = false } object w: W " + rule))
