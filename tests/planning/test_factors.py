"""Steps with many independent draws, and starts that merge under renaming."""

from collections import Counter
from math import comb

import numpy as np
import pytest
from helpers import ROOT, domain, task_of

import oomdp_lang as oomdp
from oomdp_lang.planning import expansion

RING = """
const n = 8
class C { prev: C, up: bool = true, heat: int[0..1] = 0 }
object cs[i in 0..n - 1]: C(prev = cs[(i + 1) % n])
action wait {}
discount 0.9
"""
LAMPS = "class L { on: bool = false, worn: bool = false } object lamps[8]: L action wait {} discount 0.9\n"
FAILS = "after { for c in C { c.up = bernoulli(if c.prev.up then 0.9 else 0.4) } }\n"
UP = "reward count(c for c in C if c.up)\n"
FACTORED = {
    "a reward on arrival, and a goal": RING + FAILS + UP + "goal forall c in C: not c.up",
    "a reward of the old state": RING + FAILS + "reward count(c for c in C if old(c.up))",
    "a draw that is overwritten": RING + FAILS.replace("} }", "} for c in C if old(not c.up) { c.up = true } }") + UP,
    "rewards inside factors": RING
    + "after { for c in C { if bernoulli(0.3) { c.up = not c.prev.up; reward -1 } else { reward 0.5 } } }",
    "a local that sets two attributes": LAMPS
    + "after { for l in L { let hit = bernoulli(0.2); l.on = hit; l.worn = hit and l.worn == false } }"
    + "reward count(l for l in L if l.worn)",
    "a common cause": LAMPS
    + "after { let storm = bernoulli(0.1); for l in L { random { 0.5: { l.on = storm } 0.2: { l.on = true } else: {} } } }"
    + "action fix(l: L) { l.on = true; reward -0.4 } reward count(l for l in L if l.on)",
    "one action that reads its draws": LAMPS
    + "action a { for l in L { l.on = bernoulli(0.6) } } reward count(l for l in L if l.on)"
    + "action b requires forall l in L: l.on { for l in L { l.on = bernoulli(0.9) } reward count(l for l in L if l.on) }",
}
DEPENDENT = {
    "a later statement reads the draws": RING + FAILS.replace("} }", "} reward count(c for c in C if c.up) }"),
    "each draw reads the one before": "class W { b[0..7]: bool = false } object w: W discount 0.9 reward if w.b[7] then 1 else 0 "
    "action go { for i in 0..7 { w.b[i] = bernoulli(if i > 0 and w.b[i - 1] then 0.9 else 0.2) } }",
    "passes add to one place": LAMPS
    + "class T { n: int[0..8] = 0 } object t: T reward t.n "
    + "after { t.n = 0; for l in L { l.on = bernoulli(0.5); if bernoulli(1) { t.n += 1 } } t.n -= count(l for l in L if l.on) }",
}


def assert_lists_the_same(graph):
    """`transitions` follows each path to its end."""
    mdp, task = graph.mdp, graph.task
    for choice in range(0, len(mdp.rewards), 1 + len(mdp.rewards) // 12):
        state, entries = graph.state(int(mdp.owners()[choice])), slice(*mdp.entry_starts[choice : choice + 2])
        chances, reward = Counter(), 0.0
        for chance, following, paid in task.transitions(state, int(graph.actions[choice])):
            chances[graph.number(following)] += chance
            reward += chance * paid
        assert dict(zip(mdp.targets[entries], mdp.probabilities[entries], strict=True)) == pytest.approx(chances, 1e-12)
        assert mdp.rewards[choice] == pytest.approx(reward, 1e-12, 1e-13)


@pytest.mark.parametrize("name", [*FACTORED, *DEPENDENT])
def test_factors_give_what_paths_do(name, monkeypatch):
    task = task_of((FACTORED | DEPENDENT)[name])
    graph = oomdp.explore(task)
    assert bool(graph.factored.node_count) == (name in FACTORED)
    assert_lists_the_same(graph)
    ours = [oomdp.solve(task, 2), oomdp.solve(graph, 9), oomdp.solve(graph)]
    monkeypatch.setattr(expansion, "has_factors", lambda _: False)
    plain = oomdp.explore(task)
    for factored, listed in zip(ours, [oomdp.solve(task, 2), oomdp.solve(plain, 9), oomdp.solve(plain)], strict=True):
        assert abs(factored.value - listed.value) <= factored.error_bound + listed.error_bound
        assert factored.states == listed.states
        assert np.isnan(factored.V).sum() == np.isnan(listed.V).sum()
        assert factored.expected_steps == pytest.approx(listed.expected_steps, 1e-6)


def test_sysadmin_has_its_published_value():
    solution = oomdp.solve(oomdp.load(ROOT / "benchmarks" / "models" / "dense.oomdp").task(), 40)
    assert solution.value == pytest.approx(342.680464, abs=1e-6)
    assert len(solution.graph.factored.targets) < 1_000_000


def test_a_fault_inside_a_factor_is_reported():
    with pytest.raises(oomdp.OomdpError, match=r"`c.heat` must be int\[0..1\], but is 2"):
        oomdp.solve(task_of(RING + "after { for c in C { c.heat += choose(0..1) } }"), 5)


def test_forty_interchangeable_objects_draw_in_one_step():
    text = "class L { on: bool = false } object lamps[40]: L action go { for l in L { l.on = l.on or bernoulli(0.1) } }"
    solution = oomdp.solve(task_of(text + " reward count(l for l in L if l.on) discount 1"), 3)
    assert (solution.states, solution.value) == (41, pytest.approx(sum(40 * (1 - 0.9**k) for k in (1, 2, 3))))


@pytest.mark.parametrize(
    "start",
    ["object ls[40]: L(on = bernoulli(0.25))", "object ls[40]: L init { for l in L { l.on = bernoulli(0.25) } }"],
)
def test_a_start_merges_the_objects_that_are_done(start):
    starts = task_of("class L { on: bool } action wait {} " + start).starts()
    chances = {sum(lamp.on for lamp in state.ls): chance for chance, state in starts}
    assert chances == pytest.approx({k: comb(40, k) * 0.25**k * 0.75 ** (40 - k) for k in range(41)})


@pytest.mark.parametrize(
    "start",
    [
        "init { for i in 1..2 { let l = choose(m for m in L if not m.on); l.on = true } require choose(0..1) == 0 or ls[0].on }",
        "init { for l in L { l.on = bernoulli(0.3) } require bernoulli(0.5) or ls[0].on }",
        "object more[2]: L init { for l in L { l.on = bernoulli(0.3) } require forall m in more: m.on }",
        "object two[2]: L(on = bernoulli(0.4)) goal two[0].on and two[1].on "
        "init { for l in ls { l.on = bernoulli(0.3) } }",
        "init { let a = choose(L); for l in L { l.on = bernoulli(0.3) } require bernoulli(0.1) or a.on }",
    ],
)
def test_a_start_keeps_apart_what_it_will_still_name(start, monkeypatch):
    def starts():
        task = task_of("class L { on: bool = false } object ls[4]: L action wait {} " + start)
        return {state.key: chance for chance, state in task.starts()}

    merged = starts()
    monkeypatch.setattr("oomdp_lang.codegen.start_symmetry.StartTape.checkpoint", lambda _: None)
    assert merged == pytest.approx(starts())


def test_towers_start_in_every_way(monkeypatch):
    assert oomdp.solve(domain("towers").task(n=8, aim=2)).states < 1000
    merged = {state.key: chance for chance, state in oomdp.load("towers").task(n=5, aim=2).starts()}
    monkeypatch.setattr("oomdp_lang.codegen.start_symmetry.StartTape.checkpoint", lambda _: None)
    assert merged == pytest.approx({s.key: chance for chance, s in oomdp.load("towers").task(n=5, aim=2).starts()})
