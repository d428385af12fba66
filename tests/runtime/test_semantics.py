"""What compiled programs do, rule by rule, and every kind of fault that stops them."""

import itertools
import math
import statistics

import pytest
from helpers import CASES, task_of

import oomdp_lang as oomdp

WORLD = """
enum Color { red, green, blue }
const L = [4, 5, 6]
const G = grid \"\"\"
  ab
  cd
\"\"\"
class Thing { n: int[0..9] = 0, r: real = 0, link: Thing? = none, stock[Color]: int = 1, lit[1..2]: bool = false }
class Part extends Thing {}
class Ghost extends Thing {}
class Box { zero: int = 0, one: int = 1, big: int = 9223372036854775807, pos: (int[0..2], int[0..2]) = (1, 2) }
object o: Box
object only: Thing(n = 7)
object parts[i in 1..3]: Part(n = i, r = [1e16, 1, -1e16][i - 1])
object ghosts[0]: Ghost
def small(v: int[0..3]) = v
def size(t: Thing) = t.n
"""


@pytest.fixture(scope="module")
def value_of():
    task = task_of(WORLD + "action wait {}")
    return lambda text: task.evaluate(text, task.reset(0))


def stepped(statements, more=""):
    task = task_of(f"{WORLD}action go {{ {statements} }}\n{more}")
    return task.step(task.reset(0), "go", seed=0)


def rewards(statements):
    task = task_of(f"{WORLD}action go {{ {statements} }}")
    return {reward: chance for chance, _, reward in task.transitions(task.reset(0), "go")}


VALUES = {
    "(-7 * o.one // 2, -7 * o.one % 2, 7 * o.one % -2, 7 * o.one / 2)": (-4, 1, -1, 3.5),
    "(-7.5 * o.one // 2, -7.5 * o.one % 2)": (-4.0, 0.5),
    "(round(2.5 * o.one), round(3.5 * o.one), int(-2.9 * o.one), floor(-2.1 * o.one), ceil(2.1))": (2, 4, -2, -3, 3),
    "(-2 ** 2, 2 ** 3 ** 2, (o.one + 1.0) ** -1, o.zero ** 0)": (-4, 512, 0.5, 1),
    "(-o.big - 1 == -9223372036854775808, (-o.big - 1) % -o.one)": (True, 0),
    "0.1 * o.one + 0.2 + 0.3": 0.1 + 0.2 + 0.3,
    "(0 < o.one <= 1 != 2, not o.one == 2 and true, false implies false implies false)": (True, True, True),
    "(o.zero != 0 and 1 // o.zero > 0, o.zero == 0 or 1 // o.zero > 0, o.zero > 0 implies L[o.big] > 0)": (0, 1, 1),
    "(if true then 1 else 2 + 3, forall g in Ghost: false and false or false)": (1, True),
    "(0.5 in 0..o.one, 2 not in 0..o.one, 5 * o.one in L, only in Part, parts[0] in Thing)": (1, 1, 1, 0, 1),
    "o.pos + (1, 1) - (0.5, 0)": (1.5, 3),
    "(o.pos[0], o.pos[o.one], L[blue], len(L), only.stock[green])": (1, 2, 6, 3, 1),
    "(G[0, 0], G[o.one, 1], G.width, (2, 0) in G)": ("c", "b", 2, False),
    'cells(G, "bcd")[2]': (1, 1),
    'sum(sum(x + 10 * y + 100 for (x, y) in cells(G, c)) for c in ["b", "z", "d"])': 212,
    "sum(x * y for (x, y) in [(1, 2), (3, 4)])": 14,
    "(count(Thing), count(Part), count(Color), count(3..o.one), count(t for t in Thing if t.n > 2))": (4, 3, 3, 0, 2),
    "(sum(g.n for g in Ghost), product(g.n for g in ghosts), exists g in Ghost: true)": (0, 1, False),
    "(distinct(g.n for g in Ghost), distinct(b.one for b in Box), distinct(p.n % 2 for p in Part))": (1, 1, 0),
    "(min(b.one for b in Box), max(t.n for t in Thing), the(b for b in Box))": (1, 7, "o"),
    "(the(t for t in Thing if t.n == 2), the(g for g in Ghost))": ("parts[1]", None),
    "(sum(p.r for p in Part), sum(r for r in [-1e16, 1e16, o.one]))": (0.0, 1.0),
    "(goal, terminal, stuck)": (False, False, False),
}


@pytest.mark.parametrize("text", VALUES)
def test_value(text, value_of):
    assert value_of(text) == VALUES[text]


FAULTS = {
    "only.n += 3": "`only.n` must be int[0..9], but is 10",
    "o.pos += (0, 1)": "but is (1, 3)",
    "reward small(only.n)": "`v` of `small` must be int[0..3], but is 7",
    "reward size(only.link)": "but is none",
    "only.lit[o.zero] = true": "the index of `lit`",
    "reward L[-o.one]": "the index -1 is outside the list",
    "reward o.pos[only.n]": "the index 7 is outside",
    "reward ghosts[o.zero].n": "outside the group `ghosts`, which has 0 objects",
    'if G[o.pos] == "a" {}': "the place (1, 2) is outside the grid",
    "only.link.n = 1": "`only.link` is none",
    "reward choose(Ghost).n": "is none",
    "reward 1 / o.zero": "division by zero",
    "reward 1 // o.zero": "division by zero",
    "reward 1.5 % o.zero": "division by zero",
    "o.big += 1": "overflow",
    "o.big = o.big * 2": "overflow",
    "o.big = abs(-o.big - 1)": "overflow",
    "o.big = (-o.big - 1) // -o.one": "overflow",
    "o.big = 2 ** (63 * o.one)": "overflow",
    "o.big = floor(1e19 * o.one)": "overflow",
    "o.big = sum(o.big for p in Part)": "overflow",
    "reward 2 ** -o.one": "negative power -1",
    "reward sqrt(-o.one)": "not a finite number",
    "reward log(o.zero)": "not a finite number",
    "reward 1e308 * only.n": "not a finite number",
    "reward 1e308 * o.one; reward 1e308": "not a finite number",
    "if bernoulli(only.n) {}": "a probability must lie in 0..1",
    "random { o.one / 2: {} }": "sum to 0.5",
    "random { o.one: {} 0.5: {} else: {} }": "sum to 1.5",
    "reward binomial(-o.one, 0.5)": "cannot be negative",
    "reward normal(0, -o.one)": "cannot be negative",
    "reward uniform(o.one, 0)": "lower bound is above",
    "reward clamp(0, o.one, 0)": "lower bound is above",
    "reward choose(i for i in 0..1 weighted o.zero)": "every weight",
    "reward choose(i for i in 0..1 weighted i - 1)": "a weight cannot be negative",
    "reward choose(1..o.zero)": "`choose` has no values",
    "reward min(g.n for g in Ghost)": "`min` has no values",
    "reward max(v for v in L if v < o.zero)": "`max` has no values",
    "reward the(p for p in Part).n": "several matches",
    "while o.zero < 3 at most 2 { o.zero += 1 }": "more than its 2 passes",
    "if exists p in Part: 1 // (3 - p.n) >= 0 {}": "division by zero",
}


@pytest.mark.parametrize("statements", FAULTS)
def test_fault_names_its_cause_place_state_and_action(statements):
    with pytest.raises(oomdp.Fault) as caught:
        stepped(statements)
    (found,) = caught.value.diagnostics
    assert FAULTS[statements] in found.message
    assert found.span.line == WORLD.count("\n") + 2
    assert found.notes[0].startswith("state: o(zero=0") and found.notes[1] == "action: go"


@pytest.mark.parametrize(
    ("init", "words"),
    [
        ("if bernoulli(0) { o.x = 1 }", "`x` of `o` is never given a value"),
        ("o.x += 1", "read before it is given a value"),
        ("o.x = choose(0..1); require o.x > 1", "did not hold in"),
        ("o.x = 1; for c in C if c.x > 0 { c.x = 2 }", "task object are fixed"),
    ],
)
def test_fault_at_the_start(init, words):
    task = task_of(f"class C {{ x: int }} task class T extends C {{}} object o: C object t: T(x = 1) init {{ {init} }}")
    with pytest.raises(oomdp.Fault, match=words):
        task.reset(0)


def test_a_dead_end_is_a_fault_unless_it_is_meant():
    text = "class C {} object cs[0]: C action use(c: C) {}\n"
    with pytest.raises(oomdp.Fault, match="terminal stuck"):
        task_of(text).actions(task_of(text).reset(0))
    meant = task_of(text + "terminal stuck")
    assert meant.is_terminal(meant.reset(0)) and not meant.is_goal(meant.reset(0))


@pytest.mark.parametrize("asks", ["stuck", "terminal", "old(stuck)", "blocked()"])
def test_asking_whether_actions_apply_leaves_the_running_one_its_arguments(asks):
    task = task_of(
        "class C { n: int = 0 } object cs[3]: C prop blocked() = stuck terminal stuck\n"
        f"action go(c: C, by: int[1..2]) requires c.n < by {{ if not {asks} {{ c.n += by }} }}"
    )
    state, _ = task.step(task.reset(0), task.action("go", "cs[1]", 2))
    assert [c.n for c in state.cs] == [0, 2, 0]


def test_statements_see_earlier_writes_but_one_assignment_does_not():
    state, _ = stepped("o.zero, o.one = o.one, o.zero; only.n = o.zero + 1; only.link, parts[0].n = only, only.n")
    assert (state.o.zero, state.o.one, state.only.n, state.parts[0].n) == (1, 0, 2, 2)
    state, _ = stepped("only.link = parts[0]; only.link, only.link.n = parts[1], 9; only.stock = 4")
    assert [part.n for part in state.parts] == [9, 2, 3]
    assert state.only.stock == {"red": 4, "green": 4, "blue": 4}


def test_a_pass_over_objects_sees_the_old_state_and_its_own_writes():
    grow = "effect grow(p: Part) { p.n = sum(q.n for q in Part) }"
    state, _ = stepped("for p in Part { p.n += 1; grow(p) }", grow)
    assert [part.n for part in state.parts] == [7, 7, 7]
    state, _ = stepped("for i in 0..1 { grow(parts[i]) }", grow.replace("Part) }", "Part) % 9 }"))
    assert [part.n for part in state.parts] == [6, 2, 3]


def test_a_step_is_the_action_then_after_then_the_reward():
    more = "after { o.one = o.one * 3; reward 10 } reward 100 * o.one + 1000 * old(o.one)"
    assert stepped("o.one = 2; for p in Part { reward 1 }", more)[1] == 3 + 10 + 600 + 1000


def test_goal_wins_over_terminal_in_a_start_state():
    task = task_of("action wait {} goal true terminal true")
    assert task.is_goal(task.reset(0)) and task.actions(task.reset(0)) == []


DISTRIBUTIONS = {
    "reward binomial(2, 0.5)": {0: 0.25, 1: 0.5, 2: 0.25},
    "reward poisson(1, 2)": {0: 1 / math.e, 1: 1 / math.e, 2: 1 - 2 / math.e},
    "reward choose(v for v in L if v > 4 weighted v - 4)": {5: 1 / 3, 6: 2 / 3},
    "reward choose(0..1) + choose(0..1)": {0: 0.25, 1: 0.5, 2: 0.25},
    "let v = choose(0..1); reward v + v": {0: 0.5, 2: 0.5},
    "random { 0: { only.n = 10 } o.zero: { reward 1 / o.zero } 0.25: { reward 1 } else: {} }": {0: 0.75, 1: 0.25},
    "random { 0.5: { reward 1 } 0.5000000005: {} }": {0: 0.5, 1: 0.5},
    "let v = choose(0..1); for i in 1..2 { if bernoulli(0.5) { reward v } }": {0: 0.625, 1: 0.25, 2: 0.125},
}


@pytest.mark.parametrize("statements", DISTRIBUTIONS)
def test_distribution(statements):
    assert rewards(statements) == pytest.approx(DISTRIBUTIONS[statements])


def test_continuous_draws_have_their_moments_and_cannot_be_listed():
    task = task_of("class C { u: real = uniform(1, 3), g: real = normal(5, 2) } object cs[4000]: C")
    drawn = task.reset(0).cs
    for name, mean, deviation in (("u", 2, 3**-0.5), ("g", 5, 2)):
        values = [c[name] for c in drawn]
        assert (statistics.mean(values), statistics.stdev(values)) == pytest.approx((mean, deviation), rel=0.04)
    with pytest.raises(oomdp.Fault, match="continuous draw"):
        task_of("class C { u: real = uniform(1, 3) } object o: C").starts()


def test_require_conditions_the_whole_start_and_inits_add_up():
    task = task_of(
        "class C { x, y: int = choose(0..1) } object o: C init { require o.x + o.y > 0 }\n"
        "task base { init { o.x += 1 } } task last extends base { init { o.x = o.x * 10 } }",
        "last",
    )
    starts = {(state.o.x, state.o.y): chance for chance, state in task.starts()}
    assert starts == pytest.approx(dict.fromkeys([(10, 1), (20, 0), (20, 1)], 1 / 3))


@pytest.mark.parametrize("count", [0, 1, 2])
def test_groups_of_any_size_start_and_step(count):
    task = task_of(
        "const size = 1 class Node { next: Node = nodes[0], road[Node]: bool = false } object nodes[size]: Node\n"
        "action join(a: Node, b: Node) { a.road[b] = true } action wait { for n in Node { n.next = choose(Node) } }",
        size=count,
    )
    state = task.reset(0)
    assert len(task.actions(state)) == count**2 + 1
    assert sum(chance for chance, _, _ in task.transitions(state, "wait")) == pytest.approx(1)


@pytest.mark.parametrize("factors", [(2**62, 2, -1), (-(2**62), -2, -1), (2**62, 2**62, 0)])
def test_only_a_whole_product_over_objects_can_overflow(factors):
    task = oomdp.compile("domain D class A { k: int = 0 } object a[3]: A action wait {}").task()
    for order in itertools.permutations(factors):
        state = task.state({f"a[{i}]": {"k": k} for i, k in enumerate(order)})
        assert task.holds(f"product(o.k for o in A) == {math.prod(factors)}", state)


@pytest.mark.parametrize(
    ("assignment", "conflicts"),
    [
        ("p.n, q.n = 1, 2", True),
        ("p.n, q.n += 1, 1", False),
        ("p.row[0], q.row[p.n] = 1, 2", True),
        ("p.row[1], q.row[p.n] = 1, 2", False),
        ("p.row[1], q.row = 1, 2", True),
        ("p.pos, q.pos[1] = (1, 2), 1", True),
        ("p.pos[1], q.pos, q.pos[0] = 2, (1, 2), 1", False),
    ],
)
def test_one_assignment_cannot_give_a_place_two_values(assignment, conflicts):
    task = task_of(
        "class P { n: int = 0; row[0..1]: int = 0; pos: (int, int) = (0, 0) }\nobject ps[2]: P\n"
        f"action set(p: P, q: P) {{ {assignment} }}"
    )
    task.step(task.state(), "set(ps[0], ps[1])")
    if conflicts:
        with pytest.raises(oomdp.Fault, match="are one place here"):
            task.step(task.state(), "set(ps[1], ps[1])")
    else:
        assert task.step(task.state(), "set(ps[1], ps[1])")[0] != task.state()


def test_a_gift_to_oneself_makes_no_coin():
    with pytest.raises(oomdp.Fault, match=r"(?s)gift.oomdp:4:.*state: .*action: give\((people\[\d\]), \1\)"):
        oomdp.solve(oomdp.load(CASES / "faults" / "gift.oomdp").task())
