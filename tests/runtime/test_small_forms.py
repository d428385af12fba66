"""`let` in expressions, built lists, enums by place, `char`, `steps`, the further draws, and large tables."""

import json
import random

import numpy as np
import pytest
from helpers import errors_of, task_of
from scipy import stats

import oomdp_lang as oomdp
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.parser import parse_formula
from oomdp_lang.syntax.source import Source

BOX = "class Box { n: int = 2, r: real = 0.7 }\nobject o: Box\nenum Hue { red, green, blue }\n"
WAITS = BOX + "action wait {}\n"


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("let v = o.n + 1: v * v", 9),
        ("let v = 1: let v = v + o.n: v", 3),
        ("1 + let a, b = o.n, 5: let (c, d) = (b, a): c - d", 4),
        ("sum([i * j for i in 1..3, j in i..3 if i != j])", 11),
        ("len([[b for b in 0..a] for a in 0..4][o.n + 1])", 4),
        ("[x + y for (x, y) in [(1, 2), (3, 4)]][o.n - 1]", 7),
        ("sum([o.n * k for k in 0..3 if k != 1])", 10),
        ("[[o.n + i + j for j in 0..i] for i in 0..2][2][1]", 5),
        ("len([k for k in 1..0])", 0),
        ("[index(h) * 10 for h in Hue][Hue[o.n]]", 20),
        ("Hue[(index(blue) + o.n) % 3]", "green"),
    ],
)
def test_value(expression, value):
    task = task_of(WAITS)
    assert task.evaluate(expression, task.state()) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("const L = [b for b in Box if true]", "objects have no order"),
        ("reward sum([k for k in 0..o.n])", "must be constant"),
        ("const L = [1 // k for k in 0..2]", "division by zero"),
        ("const H = Hue[3]", "outside the enum"),
        ("reward index(1)", "member of an enum"),
        ("reward let a, b = 1, 2, 3: a", "expected 2 values"),
        ("reward categorical([0.5, 0.4])", "sum to 0.9"),
        ("reward categorical([1.5, -0.5])", "lie in 0..1"),
        ("reward categorical(0.5)", "list of probabilities"),
        ("reward geometric(0)", "above 0"),
        ("reward beta(0, 1)", "above 0"),
        ("reward gamma(-1)", "negative"),
        ("const gamma = 1\nreward gamma(1, 1)", "not a function"),
        ("goal exponential(1) > 1", "draws by chance"),
        ("const K = steps", "only if a rule reads it"),
        ("reward steps\nafter { episode.steps = 0 }", "counts by itself"),
        ("objective averag", "did you mean `average`"),
    ],
)
def test_error(text, message):
    (found,) = errors_of(WAITS + text)
    assert message in found


def test_a_let_draws_once():
    task = task_of(BOX + "action a { o.n = let v = choose(0..2): v - v }")
    assert [state.o.n for _, state, _ in task.transitions(task.state(), "a")] == [0]


def test_continuous_draws_follow_their_distributions():
    laws = {
        "exponential(o.r)": stats.expon(scale=0.7),
        "gamma(2.5, 3)": stats.gamma(2.5, scale=3),
        "gamma(o.r / 7)": stats.gamma(0.1),
        "beta(2, 5)": stats.beta(2, 5),
        "beta(0.2, o.r)": stats.beta(0.2, 0.7),
        "weibull(o.r)": stats.weibull_min(0.7),
    }
    others = ["beta(1e-300, 3e-300)", "geometric(o.r / 70)", "gamma(0) + weibull(0) + exponential(0)"]
    draws = [*laws, *others]
    body = " ".join(f"x.v[{n}] = {draw}" for n, draw in enumerate(draws))
    task = task_of(BOX + f"class X {{ v[0..8]: real = 0 }}\nobject x: X\naction a {{ {body} }}")
    start, seeds = task.state(), np.random.default_rng(0)
    samples = np.array([list(task.step(start, "a", seeds)[0].x.v.values()) for _ in range(3000)]).T
    for law, sample in zip(laws.values(), samples, strict=False):
        assert stats.kstest(sample, law.cdf).pvalue > 1e-4
    assert set(samples[-3]) == {0, 1} and samples[-3].mean() == pytest.approx(0.25, abs=0.04)
    assert samples[-2].min() == 1 and samples[-2].mean() == pytest.approx(100, rel=0.08)
    assert not samples[-1].any()
    with pytest.raises(oomdp.Fault, match=r":7:\d+: .*continuous draw"):
        task.transitions(start, "a")


def test_discrete_draws_are_listed_exactly():
    task = task_of(
        BOX + "action g { o.n = min(geometric(o.r), 3) }\naction c { o.n = categorical([o.r, 1 - o.r - 0.3, 0.3]) }"
    )
    listed = {a: {s.o.n: p for p, s, _ in task.transitions(task.state(), a)} for a in "gc"}
    assert listed == {"g": pytest.approx({1: 0.7, 2: 0.21, 3: 0.09}), "c": pytest.approx({0: 0.7, 2: 0.3})}
    with pytest.raises(oomdp.Fault, match="lie in 0..1"):
        task.step(task.state(o={"r": 0.9}), "c")


def test_char():
    task = task_of(
        'const G = grid """\nab\n"""\nclass C { seen: char = "a" }\nobject c: C\n'
        'prop is_b(k: char) = k == "b"\naction look(x: int[0..1]) { c.seen = G[x, 0] }\ngoal is_b(c.seen)\nreward -1'
    )
    assert task.step(task.state(c={"seen": "é"}), "look(1)")[0].to_dict() == {"c": {"seen": "b"}}
    assert oomdp.solve(task).value == pytest.approx(-1)


def test_steps_counts_after_after_and_stops_at_the_horizon():
    task = task_of(WAITS + "after { o.n = steps }\nreward 10 * steps + old(steps)\nhorizon 2")
    state, seen = task.reset(), []
    for _ in range(3):
        state, reward = task.step(state, "wait")
        seen.append((state.o.n, reward))
    assert seen == [(0, 10), (1, 21), (2, 22)]
    assert task.state(state.to_dict()) == state != state.replace(episode={"steps": 1})


def test_steps_is_in_the_state_only_if_a_rule_reads_it():
    assert len(task_of(WAITS + "reward let steps = 3: steps").state().objects) == 1
    assert task_of(WAITS, reward="steps").state().episode.steps == 0


def test_a_policy_that_depends_on_steps_is_stored_whole(tmp_path):
    task = task_of(WAITS + "action cash { reward if steps == 3 then 1 else -1 }\nterminal steps == 5\ndiscount 1")
    solution = oomdp.solve(task)
    solution.policy.save(tmp_path / "p.policy")
    policy = oomdp.load_policy(tmp_path / "p.policy")
    assert solution.value == pytest.approx(1)
    assert [policy(task.state(episode={"steps": n})).name for n in (2, 3, 4)] == ["wait", "cash", "wait"]


@pytest.mark.parametrize("kind", ["ints", "mixed", "bools", "ragged"])
def test_a_large_table_means_what_its_items_do(kind):
    chance = random.Random(kind)
    pool = {"ints": [0, -3, 2**63 - 1], "bools": [True, False]}.get(kind, [1, -0.5, 1e-7, 2e30])
    rows = [[chance.choice(pool) for _ in range(n % 40 if kind == "ragged" else 20)] for n in range(30)]
    text = json.dumps(rows)
    assert isinstance(parse_formula(Source.of("t", text)), tree.Table)
    task = task_of(WAITS + f"const T = {text}\nconst U = {text.replace(', ', ', # slow' + chr(10))}")
    fast, slow = (task.model.constants[name] for name in "TU")
    assert (repr(fast.value), fast.type) == (repr(slow.value), slow.type)
    assert [task.evaluate("T[o.n][o.n // 2]", task.state(o={"n": n})) for n in range(1, 30)] == [
        rows[n][n // 2] for n in range(1, 30)
    ]


def test_a_large_list_of_tuples():
    task = task_of(WAITS + "const T = [(k % 3 == 0, k / 2, Hue[k % 3], k > 100) for k in 0..299]")
    assert task.evaluate("T[o.n]", task.state(o={"n": 201})) == (True, 100.5, "red", True)


def test_a_table_from_numpy_is_solved_as_numpy_solves_it():
    generator = np.random.default_rng(0)
    chances, rewards = generator.dirichlet(np.ones(20), (20, 3)), generator.normal(size=(20, 3))
    text = "const P = [[[1.0]]]\nconst R = [[0.0]]\nclass C { s: int[0..19] = 0 }\nobject c: C\ndiscount 0.5\n"
    text += "action go(a: int[0..2]) { reward R[c.s][a]; c.s = categorical(P[c.s][a]) }"
    values = np.zeros(20)
    for _ in range(60):
        values = (rewards + 0.5 * chances @ values).max(axis=1)
    assert oomdp.solve(task_of(text, P=chances, R=rewards)).value == pytest.approx(values[0])


def test_door_key_pays_what_minigrid_does():
    task = oomdp.load("door_key").task()
    state = task.state(
        agent={"col": 1, "row": 1, "heading": "south"}, key={"col": 1, "row": 2}, door={"col": 2, "row": 1}
    )
    plan = ["pickup", "left", "forward", "toggle", "forward", "forward", "right", "forward", "forward"]
    for action in plan:
        state, reward = task.step(state, action)
    assert task.is_goal(state) and reward == pytest.approx(1 - 0.9 * len(plan) / 250)


def test_a_policy_may_read_steps():
    text = "domain D action a { reward 1 } action b {} horizon 5 objective finite discount 1"
    domain = oomdp.compile(text + " policy p { a if steps < 2; b }")
    assert oomdp.evaluate(domain.policy("p"), domain.task()).value == 2
