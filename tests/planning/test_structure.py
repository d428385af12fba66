"""End components and almost-sure reachability, against their definitions in Baier and Katoen (algorithms 45 and 47)."""

import networkx as nx
import numpy as np
import pytest
from helpers import task_of

import oomdp_lang as oomdp
from oomdp_lang.planning import pruning, structure
from oomdp_lang.planning.ragged import starts_of
from oomdp_lang.planning.sparse_mdp import SparseMdp


def random_choices(seed):
    """Pairs of a state and its targets. Short steps make chains of small cycles."""
    generator, count = np.random.default_rng(seed), 60
    return count, [
        (state, set(np.clip(state + generator.integers(-2, 3, generator.integers(1, 3)), 0, count - 1).tolist()))
        for state in range(count)
        for _ in range(generator.choice(4, p=[0.03, 0.2, 0.4, 0.37]))
    ]


def mdp_of(count, choices):
    owners, sizes = np.array([(state, len(targets)) for state, targets in choices]).T
    targets = np.array([target for _, targets in choices for target in targets], np.int32)
    by_state = starts_of(np.bincount(owners, minlength=count))
    return SparseMdp(by_state, starts_of(sizes), targets, np.repeat(1 / sizes, sizes), np.zeros(len(choices)))


def largest_fixed_point(count, choices, keeps):
    kept = list(range(len(choices)))
    while True:
        graph = nx.empty_graph(count, nx.DiGraph)
        graph.add_edges_from((choices[choice][0], target) for choice in kept for target in choices[choice][1])
        holds = keeps(graph)
        if kept == (kept := [choice for choice in kept if holds(*choices[choice])]):
            return kept


@pytest.mark.parametrize("is_large", [False, True])
@pytest.mark.parametrize("cheap_rounds", [0, pruning._CHEAP_ROUNDS])
def test_the_choices_that_are_left_are_those_of_the_definitions(cheap_rounds, is_large, monkeypatch):
    monkeypatch.setattr(SparseMdp, "is_large", is_large)
    monkeypatch.setattr(pruning, "_CHEAP_ROUNDS", cheap_rounds)

    def within_components(graph):
        labels = nx.condensation(graph).graph["mapping"]
        return lambda state, targets: all(labels[target] == labels[state] for target in targets)

    def within_reach(graph):
        reaching = nx.ancestors(graph, goal) | {goal}
        return lambda state, targets: targets | {state} <= reaching

    for seed in range(60):
        count, choices = random_choices(seed)
        goal, choices = seed, [choice for choice in choices if choice[0] != seed]
        mdp = mdp_of(count, choices)
        inner = structure.end_components(mdp, np.ones(len(choices), np.bool_))[1]
        assert inner.tolist() == largest_fixed_point(count, choices, within_components)
        allowed = structure.surely_reaching(mdp, np.arange(count) == goal)[1]
        assert np.flatnonzero(allowed).tolist() == largest_fixed_point(count, choices, within_reach)


@pytest.mark.parametrize("is_large", [False, True])
def test_a_policy_has_a_cycle_where_networkx_finds_one(is_large, monkeypatch):
    monkeypatch.setattr(SparseMdp, "is_large", is_large)
    answers = []
    for seed in range(60):
        count, choices = random_choices(seed)
        # Few steps go back, so that both answers occur.
        choices = [(state, targets) for state, targets in choices if min(targets) >= state or state % 9 == 0]
        mdp = mdp_of(count, choices)
        policy = mdp.first_choices()
        steps = [(choices[c][0], target) for c in policy[policy >= 0] for target in choices[c][1] - {choices[c][0]}]
        answers.append(structure.has_cycle(mdp, policy))
        assert answers[-1] != nx.is_directed_acyclic_graph(nx.DiGraph(steps))
    assert set(answers) == {False, True}


def test_a_long_chain_of_small_cycles_takes_few_rounds(monkeypatch):
    rounds = []
    monkeypatch.setattr(structure, "confine", lambda *given: rounds.append(given[-1]) or pruning.confine(*given))
    text = """
    class P { x: int[0..400] = 100, side: int[0..2] = 0 } object p: P goal p.x == 400 terminal p.x == 0
    action turn { p.side = (p.side + 1) % 3 }
    action bet requires p.side == 2 { p.x += if bernoulli(0.5) then 1 else -1 }
    objective goal_chance"""
    assert oomdp.solve(task_of(text)).value == pytest.approx(100 / 400, 1e-6)  # The gambler's ruin.
    assert max(rounds) < 10
