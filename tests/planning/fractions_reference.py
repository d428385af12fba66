"""Random small tasks with wild scales, and their figures in exact fractions, by trying every policy.

`python tests/planning/fractions_reference.py 5000` is the long run. With `large` after it, the solver takes the
tasks for large ones.
"""

import math
import random
import sys
from collections import Counter
from contextlib import suppress
from fractions import Fraction
from itertools import product
from typing import NamedTuple

import oomdp_lang as oomdp
from oomdp_lang.native import threads
from oomdp_lang.planning import expansion, sparse_mdp, topological
from oomdp_lang.planning.solution import NotCertified

DISCOUNTS = (0.0, 0.5, 0.9, 0.999, 1 - 1e-6, 1 - 1e-12, 1.0, 1.0, 1.0, 1.0)


class Model(NamedTuple):
    """The goal and the other terminal state follow the states that act."""

    outcomes: list
    """By state and action, a list of (probability, next state, reward). The last takes the rest of the probability."""
    discount: float
    starts: list

    def text(self):
        count, rules = len(self.outcomes), []
        for action in range(len(self.outcomes[0])):
            cases = []
            for state, own in enumerate(self.outcomes):
                *rare, last = (f"{{ s.n = {target}; reward {reward!r} }}" for _, target, reward in own[action])
                branches = "".join(f"{p!r}: {body} " for (p, _, _), body in zip(own[action], rare, strict=False))
                cases.append(f"if s.n == {state} " + (f"{{ random {{ {branches}else: {last} }} }}" if rare else last))
            rules.append(f"action a{action} {{\n  " + "\n  else ".join(cases) + "\n}")
        head = f"domain Random\nclass S {{ n: int[0..{count + 1}] }}\nobject s: S(n = choose({self.starts}))"
        return "\n".join([head, *rules, f"goal s.n == {count} terminal s.n == {count + 1} discount {self.discount!r}"])

    def exact(self, state, action):
        *rare, (_, target, reward) = self.outcomes[state][action]
        listed = [(Fraction(p), to, Fraction(paid)) for p, to, paid in rare]
        return [*listed, (1 - sum((p for p, _, _ in listed), Fraction(0)), target, Fraction(reward))]

    def from_start(self, values):
        return sum(values[state] for state in self.starts) / len(self.starts)


def random_model(seed):
    """A few sizes serve all of a task's rewards, so that ties and cancellation are common."""
    rng = random.Random(seed)
    count, actions = rng.choice([(2, 3), (3, 2), (3, 3), (4, 2), (5, 2)])
    sizes = [rng.choice([1.0, rng.uniform(1, 3)]) * 10.0 ** rng.randint(-9, 12) for _ in range(rng.randint(1, 4))]
    signs, free = rng.choice([[-1], [-1, -1, -1, 1], [-1, 1]]), rng.choice([0, 0.3, 0.8])

    def reward(target):
        return 0.0 if rng.random() < free else rng.choice(sizes) * rng.choice(signs if target < count else [-1, 1])

    def choice():
        chances = [
            rng.choice([0.25, 0.3, rng.random() / 3, 10.0 ** -rng.randint(1, 12)]) for _ in range(rng.randrange(3))
        ]
        targets = [*(rng.randrange(count + 2) for _ in chances), rng.randrange(count + 2 * (rng.random() < 0.4))]
        paid = [reward(target) for target in targets] if rng.random() < 0.5 else [reward(min(targets))] * len(targets)
        return list(zip([*chances, None], targets, paid, strict=True))

    starts = sorted(rng.sample(range(count), rng.choice([1, 1, 2])))
    return Model([[choice() for _ in range(actions)] for _ in range(count)], rng.choice(DISCOUNTS), starts)


def solved(rows):
    """Gauss-Jordan elimination on rows that end in their right side."""
    for pivot in range(len(rows)):
        swap = next(row for row in range(pivot, len(rows)) if rows[row][pivot])
        rows[pivot], rows[swap] = rows[swap], rows[pivot]
        rows[pivot] = [number / rows[pivot][pivot] for number in rows[pivot]]
        for row in range(len(rows)):
            if row != pivot and (factor := rows[row][pivot]):
                rows[row] = [a - factor * b for a, b in zip(rows[row], rows[pivot], strict=True)]
    return [row[-1] for row in rows]


def totals(model, policy, discount, pay):
    """By state, the expected total of `pay(next state, reward)`. It is NaN where that never settles."""
    count = len(model.outcomes)
    steps, paid = [[Fraction(0)] * count for _ in range(count)], [Fraction(0)] * count
    ahead = [{state} for state in range(count + 2)]
    for state, action in enumerate(policy):
        for p, target, reward in model.exact(state, action):
            paid[state] += p * pay(target, reward)
            ahead[state].add(target)
            if target < count:
                steps[state][target] += p
    for middle, state in product(range(count), repeat=2):
        ahead[state] |= ahead[middle] if middle in ahead[state] else set()
    recurrent = [s for s in range(count) if discount == 1 and all(s in ahead[other] for other in ahead[s])]
    endless = {}
    for state in (state for state in recurrent if any(paid[other] for other in ahead[state])):
        members = sorted(ahead[state])
        balance = [[steps[a][b] - (a == b) for a in members] + [Fraction(0)] for b in members[1:]]
        shares = solved([*balance, [Fraction(1)] * (len(members) + 1)])
        gain = sum(share * paid[member] for share, member in zip(shares, members, strict=True))
        endless[state] = math.inf if gain > 0 else -math.inf if gain else math.nan
    rows = [
        [Fraction(a == b) - discount * steps[a][b] * (a not in recurrent) for b in range(count)]
        + [paid[a] * (a not in recurrent)]
        for a in range(count)
    ]
    fates = [[endless[other] for other in ahead[state] if other in endless] for state in range(count)]
    return [sum(fate) if fate else value for fate, value in zip(fates, solved(rows), strict=True)]


class Figures(NamedTuple):
    value: object
    goal_chance: object
    expected_steps: object


def _measures(model):
    goal = len(model.outcomes)
    return (Fraction(model.discount), lambda _, reward: reward), (1, lambda to, _: to == goal), (1, lambda *_: 1)


def whole_episodes(model, policy):
    return Figures(*(model.from_start(totals(model, policy, *measure)) for measure in _measures(model)))


def within(model, horizon, choices):
    """Backward induction on the value and then the goal chance, over `choices(state, steps left)`."""
    count, measures = len(model.outcomes), _measures(model)
    table = [(Fraction(0),) * 3] * (count + 2)
    for left in range(1, horizon + 1):
        backups = [
            [
                tuple(
                    sum(p * (pay(to, reward) + discount * table[to][n]) for p, to, reward in model.exact(state, action))
                    for n, (discount, pay) in enumerate(measures)
                )
                for action in choices(state, left)
            ]
            for state in range(count)
        ]
        table = [*map(max, backups), *table[count:]]
    return Figures(*(model.from_start(column) for column in zip(*table, strict=True)))


def assert_certified(name, ours, bound, exact):
    if math.isinf(exact):
        assert ours == exact, f"{name}: {ours} for {exact}"
        return
    error = abs(Fraction(ours) - exact)
    assert error <= bound, f"{name}: {ours} ± {bound} for {float(exact)}"
    assert bound <= 1e-6 * abs(ours) or ours == 0, f"{name}: {ours} ± {bound}"


def assert_figures(result, exact):
    assert_certified("value", result.value, result.error_bound, exact.value)
    assert_certified("goal chance", result.goal_chance, result.goal_chance_bound, exact.goal_chance)
    assert_certified("steps", result.expected_steps, result.expected_steps_bound, exact.expected_steps)


def check(seed):
    """Gives how each of the task's solves and evaluations ended. A figure outside its bound fails."""
    model = random_model(seed)
    task, count = oomdp.compile(model.text()).task(), len(model.outcomes)
    graph, actions = oomdp.explore(task), range(len(model.outcomes[0]))
    states = [task.state(s={"n": number}) for number in range(count)]
    tables = {policy: totals(model, policy, *_measures(model)[0]) for policy in product(actions, repeat=count)}
    values = {policy: model.from_start(table) for policy, table in tables.items()}
    sizes = [abs(reward) for own in model.outcomes for choice in own for _, _, reward in choice if reward]
    reached = {graph.state(row).s.n for row in range(len(graph))} & set(range(count))
    best = math.nan if any(value != value for value in values.values()) else max(values.values())
    fixed, horizon = random.Random(seed).choice(list(values)), 1 + seed % 7

    def solve():
        solution = oomdp.solve(graph)
        assert math.isfinite(best), f"{solution.value} for {best}"
        assert_certified("optimum", solution.value, solution.error_bound, best)
        assert_figures(solution, whole_episodes(model, [solution.policy(state, 0).index for state in states]))
        optima = {state: max(table[state] for table in tables.values()) for state in reached}
        optimal = [policy for policy, table in tables.items() if all(table[s] == optima[s] for s in reached)]
        likeliest = max(whole_episodes(model, policy).goal_chance for policy in optimal)
        for state in (state for state in reached if math.isfinite(optima[state])):
            with suppress(NotCertified):  # Such a refusal costs no figure of the start.
                ours = solution.value_of(states[state])
                assert_certified("a state", ours, 1e-6 * abs(ours or max(sizes, default=0) * 1e-6), optima[state])
        assert solution.goal_chance >= likeliest * (1 - 1e-6), (
            f"goal chance {solution.goal_chance} for {float(likeliest)}"
        )

    def evaluate():
        assert_figures(oomdp.evaluate(lambda state: fixed[state.s.n], graph), whole_episodes(model, fixed))

    def solve_within():
        solution, exact = oomdp.solve(task, horizon), within(model, horizon, lambda *_: actions)
        assert_certified("optimum", solution.value, solution.error_bound, exact.value)
        own = within(model, horizon, lambda state, left: [solution.policy(states[state], 0, steps_left=left).index])
        assert_figures(solution, own)
        assert_figures(oomdp.evaluate(solution.policy), own)
        assert solution.goal_chance >= exact.goal_chance * (1 - 1e-6)

    endings = []
    for attempt, has_value in (
        (solve, math.isfinite(best)),
        (evaluate, values[fixed] < math.inf),
        (solve_within, True),
    ):
        try:
            attempt()
            endings.append((attempt.__name__, "right"))
        except oomdp.OomdpError:
            endings.append((attempt.__name__, "refused" if has_value else "no value"))
    return endings


def treat_as_large(assign):
    """Gives every graph the storage and the methods of a large one, in segments and parts of a few states."""
    for module, name, value in (
        (sparse_mdp, "LARGE", 1),
        (sparse_mdp, "MANY_STATES", 0),
        (expansion, "LARGE", 1),
        (threads, "PART", 256),
        (topological, "_LEAST_STATES", 2),
        (topological, "_LEAST_FOR_PARTS", 1500),
        (topological, "_LEAST_FOR_HALVES", 0),
        (topological, "_WIDTHS_FOR_HALVES", 2),
    ):
        assign(module, name, value)


if __name__ == "__main__":
    if sys.argv[-1] == "large" and sys.argv.pop():
        treat_as_large(setattr)
    tally = Counter()
    for number in range(*map(int, sys.argv[1:])):
        try:
            found = check(number)
        except AssertionError as error:
            found = [("wrong", str(error))]
        tally.update(found)
        if any(ending not in ("right", "no value") for _, ending in found):
            print(number, found, flush=True)
    print(*(f"{name}: {count} {ending}" for (name, ending), count in sorted(tally.items())), sep="\n")
