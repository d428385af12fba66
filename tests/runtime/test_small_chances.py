"""Rounding opens no branch, and real small chances keep their digits."""

import math
import random
from fractions import Fraction

import pytest
from helpers import CASES, task_of

import oomdp_lang as oomdp
from oomdp_lang.codegen.functions import simulator_unit, tape_unit

WORLD = """
const a = 0.7
const rest = 1 - a - 0.3
const table = [(1, [a, 0.3, 1 - a - 0.3][2])]
const shares = [0.7, 0.2, 0.1]
def left(p: real, q: real) = 1 - p - q
class C { n: int = 0; one: int = 1; p: real = 0.7 }
class Part { share: real }
object c: C
object parts[s in shares]: Part(share = s)
effect flip(p: real) { c.n = if bernoulli(p) then 1 else 0 }
"""
DRAWS = [
    "random { P: { c.n = 1 } else: {} }",
    "random { 1 - P: {} else: { c.n = 1 } }",
    "random { 1 - P: {} P: { c.n = 1 } }",
    "c.n = choose(j for j in 0..1 weighted [1 - P, P][j])",
    "flip(P)",
    "c.n = if bernoulli(1 - P) then 0 else 1",
    "c.n = binomial(1, P)",
    "c.n = 1 - binomial(1, 1 - P)",
]


def chances_of(expression, draws=DRAWS):
    """The chance of the rare branch under each way to draw it."""
    bodies = (f"let held = 1 - c.p - 0.3; {draw.replace('P', f'({expression})')}" for draw in draws)
    task = task_of(WORLD + "".join(f"action a{number} {{ {body} }}\n" for number, body in enumerate(bodies)))
    state = task.state()
    for action in task.ground_actions:
        yield [chance for chance, after, _ in task.transitions(state, action) if after.c.n == 1]


@pytest.mark.parametrize(
    "residue", ["1 - 0.7 - 0.3", "1 - 0.9 - 0.1", "rest", "left(0.9999999, 0.0000001 * c.one)", "1 - (c.p + 0.2 + 0.1)"]
)
def test_residue_opens_no_branch_in_any_draw(residue):
    assert list(chances_of(residue)) == [[]] * len(DRAWS)


def test_residue_is_followed_through_every_kind_of_expression():
    residues = [
        *("held", "-held", "held / 2 * 5", "held ** 2", "sqrt(abs(held))", "max(0, held)", "clamp(held, 0, 1)"),
        *("table[c.one - 1][1]", "[[held, 1]][0][c.n]", "((1, held) + (c.one, 0))[1]", "old(1 - c.p - 0.3)"),
        *("if c.one > 0 then (if c.n > 0 then 1 else held) else 0.5", "1 - sum(shares)", "1 - 3 * (c.one / 3)"),
        *("1 - sum(x.share for x in Part)", "max(p for p in [held, rest])", "the(p for (k, p) in table if k == 1)"),
        *("0.343 - product(c.p for i in 1..3)", "1 - 49 * (1 / 49)", "1 - 3 * 0.3333333333333333"),
        *("left(1 / 3, 2 / 3)", "1 - sum(c.one / 7 for i in 1..7)", "rest * c.p", "if c.one > 0 then rest else 0.5"),
    ]
    draws = [f"c.n = choose(j for j in 0..1 weighted [1, {residue}][j])" for residue in residues]
    assert dict(zip(residues, chances_of("", [d.replace("Part", "parts") for d in draws]), strict=True)) == {
        residue: [] for residue in residues
    }


@pytest.mark.parametrize(
    ("text", "chance"),
    [("1e-12", 1e-12), ("1e-20 * c.one", 1e-20), ("1e-150 * 1e-150", 1e-300), ("left(0.999999999999, 0)", 1e-12)],
)
def test_small_chances_keep_their_digits(text, chance):
    assert list(chances_of(text)) == [[pytest.approx(chance, rel=1e-15, abs=0)]] * len(DRAWS)


def test_a_long_chain_leaves_no_residue_and_adds_little_code():
    def task_with(last):
        return task_of(WORLD + "action a { let v = c.p\n" + "let v = v - 0.007\n" * 100 + last + " }")

    drawing, plain = task_with("flip(v)"), task_with("flip(0.5)")
    assert [(chance, after.c.n) for chance, after, _ in drawing.transitions(drawing.state(), "a")] == [(1, 0)]
    for unit, growth in (simulator_unit, 1.01), (tape_unit, 1.4):
        with_chain, without = (str(unit(task.layout).module).count("\n") for task in (drawing, plain))
        assert with_chain < growth * without


def test_random_sums_and_products_agree_with_fractions():
    chance, texts, expected = random.Random(0), [], []
    for _ in range(30):
        parts = [f"{chance.randint(1, 330)}e-3" for _ in range(3)]
        gap = chance.choice(["0", "1e-12", "3e-9"])
        exact = 1 - Fraction(parts[0]) * Fraction(parts[1]) - Fraction(parts[2]) - Fraction(gap)
        factor = chance.choice(["", " * c.one"])
        texts.append(f"flip(1 - {parts[0]}{factor} * {parts[1]} - {parts[2]} - {float(exact)!r})")
        expected.append([pytest.approx(float(gap), rel=1e-15, abs=0)] if float(gap) else [])
    assert list(chances_of("", texts)) == expected


def test_the_simulator_drops_residue_too_and_arithmetic_keeps_it():
    task = task_of(
        WORLD + "action many { c.n = binomial(10 ** 18, 1 - c.p - 0.3) + poisson(0.3 + c.p - 1, 9) }\n"
        "action pick { c.n = choose(j for j in 0..1 weighted [1e-30, left(0.9, 0.1), rest][j * (1 + c.n)]) }\n"
        "action wrong { c.n = choose(j for j in 0..1 weighted [1, c.p - 0.700000000001][j]) }"
    )
    assert task.step(task.state(), "many", seed=0)[0].c.n == 0
    assert [task.step(task.state(c={"n": n}), "pick", seed=0)[0].c.n for n in (0, 1)] == [0, 0]
    assert task.evaluate("(rest, left(c.p, 0.3))", task.state()) == (1 - 0.7 - 0.3,) * 2
    with pytest.raises(oomdp.Fault, match="a weight cannot be negative"):
        task.step(task.state(), "wrong")


@pytest.mark.parametrize("by_weight", [False, True])
@pytest.mark.parametrize(("a", "b"), [(0.7, 0.3), (0.9, 0.1)])
def test_a_parcel_is_never_lost(by_weight, a, b):
    task = oomdp.load(CASES / "faults" / "leftover.oomdp").task(by_weight=by_weight, a=a, b=b)
    assert [(p, after.parcel.at) for p, after, _ in task.transitions(task.reset(), "send")] == [(a, 1), (b, 2)]


def test_tails_are_right_to_the_last_digits():
    task = task_of(WORLD + "action b { c.n = binomial(20, 1 - 1e-12) }\naction p { c.n = poisson(0.001, 40) }")
    listed = [{after.c.n: chance for chance, after, _ in task.transitions(task.state(), name)} for name in "bp"]
    q, rate = Fraction(1, 10**12), Fraction(1, 1000)
    terms = [rate**k / math.factorial(k) for k in range(60)]
    exact = [
        [math.comb(20, k) * (1 - q) ** k * q ** (20 - k) for k in range(21)],
        [term / sum(terms) for term in (*terms[:40], sum(terms[40:]))],
    ]
    for found, wanted in zip(listed, exact, strict=True):
        assert found == pytest.approx(dict(enumerate(map(float, wanted))), rel=4e-15, abs=0)


def test_a_rare_large_reward_leaves_the_mean_of_merged_paths_exact():
    task = task_of(
        "class C { n: int = 0 }\nobject c: C\ngoal c.n > 0\n"
        "action go { random { 1e-12: { reward 1e12 } else: { reward 1e-3 } } c.n = choose(1..2) }"
    )
    assert oomdp.solve(task).value == pytest.approx(1.001, rel=1e-12)
