"""Loops and folds with several binders, and passes that write anywhere."""

import math
from itertools import permutations

import pytest
from helpers import errors_of, task_of

import oomdp_lang as oomdp
from oomdp_lang.codegen.functions import simulator_unit

WORLD = """
class C { n: int[0..3] = 1, d: int = 0, r: real = 0, next: C?  = none, rel[C]: bool = false, w[C]: int[0..2] = 1 }
class Board { n: int[0..5] = 2, big: int = 0, r: real = 0, pos: (int[0..9], real) = (1, 0.5) }
object cs[i in 0..2]: C(d = i - 1, next = cs[(i + 1) % 3])
object board: Board
effect add(b: Board, k: int) { b.n += k }
"""

SOUND = {
    "for c in C { board.n += 1 }": ("board.n", 5),
    "for c in C { add(board, 9 * c.d) }": ("board.n", 2),
    "for c in C { board.n = 4 }": ("board.n", 4),
    "for c in C { board.n = board.n + 1 }": ("board.n", 3),
    "for c in C { board.n += 1; c.d = board.n }": ("sum(c.d for c in C)", 9),
    "for c in C { board.n = 0; board.n += 1 }": ("board.n", 1),
    "for c in C { c.n += 3; c.next.n -= 3 }": ("product(c.n for c in C)", 1),
    "for c in C { c.next.d = c.d }": ("cs[0].d", 1),
    "for c in C { board.big += 9_000_000_000_000_000_000 * (if c.d < 1 then 1 else -1) }": ("board.big", 9 * 10**18),
    "for c in C { board.pos += (c.d + 1, 0.25) }": ("board.pos", (4, 1.25)),
    "for c in C { board.r, board.r += 0.5, 0.5 }": ("board.r", 1.5),
    "for a in C, b in C { board.n += 7 * a.d * b.d }": ("board.n", 2),
    "for a in C, b in C { b.n += 9 * a.d }": ("cs[0].n", 1),
    "for a in C, b in C { a.w[b] += 5; a.w[b] -= 4 }": ("cs[0].w[cs[1]]", 2),
    "cs[0].rel[cs[1]] = true; for a in C, b in C { a.rel[b] = b.rel[a] }": (
        "(cs[0].rel[cs[1]], cs[1].rel[cs[0]])",
        (False, True),
    ),
    "for i in 1..2, c in C { c.d = c.d * 10 + i }": ("cs[2].d", 112),
    "for c in C, i in 0..c.d { board.n += 1 }": ("board.n", 5),
}

FAULTY = {
    "for c in C { board.big = c.d }": "conflict over `big` of `board`",
    "for c in C { if c.d == 0 { board.n = 2 } else { board.n += 0 } }": "conflict over `n`",
    "for a in C, b in C { a.rel[b] = true; b.rel[a] = false }": "conflict over `rel`",
    "for c in C { board.n += 2 }": "must be int[0..5], but is 8",
    "for c in C { board.n += 9 * c.d; c.d = board.n }": "when it is read",
    "for c in C { c.n += 3; c.n -= 3 }": "but is 4",
    "for c in C { board.big += 4_000_000_000_000_000_000 }": "overflow",
    "for c in C { board.r += 1e308 }": "not a finite",
}


@pytest.fixture(scope="module")
def world():
    return task_of(WORLD + "".join(f"action a{n} {{ {body} }}\n" for n, body in enumerate([*SOUND, *FAULTY])))


@pytest.mark.parametrize(("action", "body"), [*enumerate(SOUND)])
def test_passes_combine(world, action, body):
    formula, expected = SOUND[body]
    assert world.evaluate(formula, world.step(world.reset(), action)[0]) == expected


@pytest.mark.parametrize(("action", "body"), [*enumerate(FAULTY, len(SOUND))])
def test_passes_that_conflict_fault(world, action, body):
    with pytest.raises(oomdp.Fault) as caught:
        world.step(world.reset(), action)
    assert FAULTY[body] in str(caught.value)


def test_reals_add_up_alike_in_every_order():
    task = task_of("class C { r: real = 0 } object cs[4]: C object sink: C action a { for c in cs { sink.r += c.r } }")
    states = [task.state(cs=[{"r": r} for r in order]) for order in permutations([1e16, 1.0, -1e16, 0.3])]
    assert len({task.step(state, "a")[0].sink.r for state in states}) == 1


@pytest.mark.parametrize(("attribute", "change"), [("n", 1), ("r", 0.5)])
def test_outcomes_merge_on_what_passes_have_added(attribute, change):
    task = task_of(f"""class C {{}} class Board {{ n: int = 0, r: real = 0 }} object cs[40]: C object board: Board
        action a {{ for c in C {{ if bernoulli(0.5) {{ board.{attribute} += {change} }} }} }}""")
    found = {state.board[attribute]: chance for chance, state, _ in task.transitions(task.reset(), "a")}
    assert found == pytest.approx({k * change: math.comb(40, k) / 2**40 for k in range(41)})


def test_passes_that_cannot_meet_keep_no_log():
    def scratch(body):
        text = f"class C {{ rel[C]: bool = false }} object cs[50]: C action a {{ for a in C, b in C {{ {body} }} }}"
        return simulator_unit(task_of(text).layout).context_words

    assert scratch("a.rel[b] = not a.rel[b] and old(b.rel[a])") == scratch("") < scratch("a.rel[a] = true")


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("count((a, b) for a in C, b in C if a.d < b.d)", 3),
        ("sum(a.d * i for a in C, i in 0..a.d + 1)", 3),
        ("sum(0.5 * (a.d - b.d) for a in C, b in C if a.d > b.d)", 2.0),
        ("max(a.d - b.d for a in C, b in C if a.d < b.d)", -1),
        ("the((a.d, i) for a in C, i in [a.d, 7] if i == 1)", (1, 1)),
        ("the(b for a in C, b in C if a.d + b.d > 2)", None),
        ("distinct(a.d + b.d for a in C, b in C if a.d < b.d)", True),
    ],
)
def test_folds_take_several_binders(world, formula, expected):
    assert world.evaluate(formula, world.reset()) == expected


def test_choose_is_uniform_over_all_bindings():
    task = task_of("""const least = min(i - j for i in 0..2, j in 0..i)
        class C { n: int = least } object c: C action a { c.n = choose(i for i in 0..2, j in 1..i) }""")
    found = {state.c.n: chance for chance, state, _ in task.transitions(task.reset(), "a")}
    assert found == pytest.approx({1: 1 / 3, 2: 2 / 3})


def test_binders_of_one_loop_have_different_names():
    assert errors_of("class C {} action a { for c in C, c in C {} }") == ["`c` is declared twice"]


def test_paths_at_different_draws_of_different_passes_do_not_merge():
    task = task_of("""
        class O { hit: bool = false }
        object target: O; object others[2]: O
        action f { for o in O { if bernoulli(0.75) { if bernoulli(0.5) {} if bernoulli(0.25) { target.hit = true } } } }
    """)
    chance = sum(chance for chance, state, _ in task.transitions(task.reset(), "f") if state.target.hit)
    assert chance == pytest.approx(1 - (1 - 0.75 * 0.25) ** 3)
