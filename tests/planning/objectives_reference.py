"""Random small tasks under each objective, against linear programs, exact fractions and Storm.

In `tests/`, `python -m planning.objectives_reference 300` is the long run. With `large` after the number, it tries the
methods for large graphs.
"""

import math
import random
import sys
import tempfile
from collections import Counter
from fractions import Fraction
from importlib.util import find_spec
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from planning.fractions_reference import Model, assert_certified, random_model, solved, totals, treat_as_large
from scipy.optimize import linprog

import oomdp_lang as oomdp
from oomdp_lang.planning.solution import NoFiniteValue, NotCertified

OBJECTIVES = ("finite", "average", "goal_chance", "goal_cost")
HORIZON = 6


def tame_model(seed):
    """Few outcomes and small whole rewards make ties, periods, several classes and cycles that cancel common."""
    rng = random.Random(seed)
    count, actions, ending = rng.randint(2, 9), rng.randint(1, 3), rng.choice([0, 0.1, 0.3, 0.3])
    rewards = rng.choice([[-1], [-3, -1, 0, 0], [-2, -1, -1, 0, 1], [-3, 0, 1, 2, 5]])
    shaping = [rng.randint(-3, 3) for _ in range(count + 2)] if rng.random() < 0.3 else [0] * (count + 2)

    def choice(state):
        chances, lowest = rng.choice([[], [], [0.5], [0.25], [0.125, 0.5]]), rng.choice([0, state])
        targets = [
            count + (rng.random() < 0.3) if rng.random() < ending else rng.randrange(lowest, count)
            for _ in range(len(chances) + 1)
        ]
        paid = [float(rng.choice(rewards) + shaping[to] - shaping[state]) for to in targets]
        return list(zip([*chances, None], targets, paid, strict=True))

    outcomes = [[choice(state) for _ in range(actions)] for state in range(count)]
    return Model(outcomes, rng.choice([0.9, 1.0]), sorted(rng.sample(range(count), rng.choice([1, 1, 2]))))


def task_for(model, objective):
    return oomdp.compile(f"{model.text()}\nobjective {objective} horizon {HORIZON}").task()


def by_linear_program(model, objective, policy=None):
    """Of the model, or of a policy's chain. It is infinite where the program has no bound or no solution."""
    count = len(model.outcomes)
    pairs = [(s, a) for s in range(count) for a in ([policy[s]] if policy else range(len(model.outcomes[0])))]
    own, steps, paid = np.zeros((len(pairs), count)), np.zeros((len(pairs), count + 2)), np.zeros(len(pairs))
    for row, (state, action) in enumerate(pairs):
        own[row, state] = 1
        for p, target, reward in model.exact(state, action):
            steps[row, target] += p
            paid[row] += p * reward
    start, moves = np.bincount(model.starts, minlength=count) / len(model.starts), steps[:, :count] - own
    if objective == "goal_chance":
        return linprog(start, moves, -steps[:, count], bounds=(0, 1)).fun
    if objective == "average":  # Puterman, 9.3.
        rows = np.block([[moves, 0 * moves], [-own, moves]])
        return linprog([*start, *0 * start], rows, [*0 * paid, *-paid], bounds=(None, None)).fun
    if objective == "finite":
        rows = np.kron(np.eye(HORIZON, k=1), model.discount * steps[:, :count]) - np.kron(np.eye(HORIZON), own)
        first = np.append(start, np.zeros(count * (HORIZON - 1)))
        return linprog(first, rows, np.tile(-paid, HORIZON), bounds=(None, None)).fun

    # How often each pair is taken, with all the flow going to the goal. A cycle counts only if such a flow meets it.
    flow = {"A_eq": np.vstack([-moves.T, steps[:, count]]), "b_eq": [*start, 1]}
    if linprog(0 * paid, **flow).status == 2:
        return -math.inf
    is_open, is_met = np.zeros(len(pairs), bool), start > 0
    for _ in range(count):
        for row in np.flatnonzero((own @ is_met > 0) & ~is_open):
            is_open[row] = linprog(0 * paid, -np.eye(len(pairs))[[row]], [-1e-4], **flow).status == 0 and all(
                linprog(0 * paid, A_eq=flow["A_eq"], b_eq=[*np.eye(count)[to], 1]).status == 0
                for to in np.flatnonzero(steps[row, :count])
            )
        is_met |= is_open @ steps[:, :count] > 0
    best = linprog(-paid, **flow, bounds=[(0, None if may else 0) for may in is_open])
    return -best.fun if best.status == 0 else math.inf


def gain_and_bias(model, policy):
    """By state, from a discount so near 1 that the Laurent series has no other terms to speak of."""
    ending, pay = Fraction(1, 10**200), lambda _, reward: reward
    near, nearer = (totals(model, policy, 1 / (1 + k * ending), pay) for k in (2, 1))
    near, nearer = ([value / (1 + k * ending) for value in values] for k, values in ((2, near), (1, nearer)))
    pairs = [solved([[1 / (2 * ending), 1, a], [1 / ending, 1, b]]) for a, b in zip(near, nearer, strict=True)]
    return [[Fraction(round(pair[part] * 10**150), 10**150) for pair in pairs] for part in (0, 1)]


def in_fractions(model, objective, policy):
    if objective == "average":
        return model.from_start(gain_and_bias(model, policy)[0])
    chance = model.from_start(totals(model, policy, 1, lambda to, _: to == len(model.outcomes)))
    if objective == "goal_chance":
        return chance
    return model.from_start(totals(model, policy, 1, lambda _, reward: reward)) if chance == 1 else -math.inf


def policy_of(solution, model):
    task = solution.graph.task
    return [solution.policy(task.state(s={"n": number}), 0).index for number in range(len(model.outcomes))]


def assert_bias(result, model, policy):
    assert_certified("bias", result.bias, result.bias_bound, model.from_start(gain_and_bias(model, policy)[1]))


def by_storm(graph):
    import stormpy

    with tempfile.TemporaryDirectory() as folder:
        graph.write_drn(path := Path(folder) / "m.drn")
        query = path.read_text().partition("\n")[0].removeprefix("// The value is ")
        model = stormpy.build_model_from_drn(str(path))
    found = stormpy.model_checking(model, stormpy.parse_properties(query.removeprefix("minus "))[0])
    return found.get_value(model.initial_states[0]) * (-1 if "minus" in query else 1)


def check_tame(seed, objective, graph):
    model = tame_model(seed)
    best = by_linear_program(model, objective)
    if best == math.inf:
        with pytest.raises(NoFiniteValue, match="without bound"):
            oomdp.solve(graph, objective=objective)
        return "no value"
    solution, near = oomdp.solve(graph, objective=objective), pytest.approx(best, abs=1e-7)
    assert solution.value == near, f"{solution.value} for {best}"
    assert oomdp.evaluate(solution.policy, graph, objective=objective).value == near
    policy = policy_of(solution, model)
    if objective != "finite":
        assert by_linear_program(model, objective, policy) == near
    if objective == "average":
        assert_bias(solution, model, policy)
    if objective == "goal_chance" or best == -math.inf:
        assert solution.goal_chance == pytest.approx(by_linear_program(model, "goal_chance"), abs=1e-7)
        assert solution.goal_chance == pytest.approx(by_linear_program(model, "goal_chance", policy), abs=1e-7)
    fixed = [random.Random(seed + state).randrange(len(own)) for state, own in enumerate(model.outcomes)]
    score = oomdp.evaluate(lambda state: fixed[state.s.n], graph, objective=objective)
    assert score.value == pytest.approx(by_linear_program(model, objective, fixed), abs=1e-7)
    return "right"


def check_wild(seed, objective, graph):
    """For the objectives over whole episodes. A figure outside its bound fails, and so does a policy that falls short."""
    model = random_model(seed)
    policies = list(product(range(len(model.outcomes[0])), repeat=len(model.outcomes)))
    try:
        solution = oomdp.solve(graph, objective=objective)
    except NoFiniteValue:
        assert objective == "goal_cost" and any(max(gain_and_bias(model, policy)[0]) > 0 for policy in policies)
        return "no value"
    except NotCertified:
        return "refused"
    best, policy = max(in_fractions(model, objective, policy) for policy in policies), policy_of(solution, model)
    assert_certified("optimum", solution.value, solution.error_bound, best)
    assert_certified("policy", solution.value, solution.error_bound, in_fractions(model, objective, policy))
    try:
        if objective == "average":
            assert_bias(solution, model, policy)
    except NotCertified:
        return "right, without the bias"
    return "right"


def check_storm(seed, objective):
    model = tame_model(seed)
    if not math.isfinite(best := by_linear_program(model, objective)):
        return "no value"
    found = by_storm(oomdp.explore(task_for(model, objective)))
    assert found == pytest.approx(best, rel=1e-4, abs=1e-4), f"{found} for {best}"
    return "right"


def checks_of(seed):
    """Each objective's export needs a task of its own, so Storm gets only every fourth seed."""
    tame, wild = (oomdp.explore(task_for(model(seed), "discounted")) for model in (tame_model, random_model))
    yield from ((check_tame, objective, tame) for objective in OBJECTIVES)
    yield from ((check_wild, objective, wild) for objective in OBJECTIVES[1:])
    yield from ((check_storm, objective) for objective in OBJECTIVES if seed % 4 == 0 and find_spec("stormpy"))


if __name__ == "__main__":
    if sys.argv[-1] == "large" and sys.argv.pop():
        treat_as_large(setattr)
    tally = Counter()
    for number in range(*map(int, sys.argv[1:])):
        for check, name, *graph in checks_of(number):
            try:
                ending = check(number, name, *graph)
            except (AssertionError, oomdp.OomdpError, pytest.fail.Exception) as error:
                ending = f"wrong: {error}"
            tally[check.__name__, name, ending.partition(":")[0]] += 1
            if ending not in ("right", "no value"):
                print(number, check.__name__, name, ending[:200], flush=True)
    print(*(f"{kind} {name}: {count} {ending}" for (kind, name, ending), count in sorted(tally.items())), sep="\n")
