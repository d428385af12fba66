"""What the checker accepts and refuses."""

import pytest
from helpers import errors_of, task_of

import oomdp_lang as oomdp

WORLD = """
enum Color { red, green }
class C { x: int[0..3] = 0, on: bool = false, next: C? = none, pos: (int, int) = (0, 0) }
task class Mark extends C {}
object o: C
object cs[2]: C
def coin() = bernoulli(0.5)
effect poke(c: C) { c.x = 1 }
"""

VALID = [
    "const A = B + 1; const B = 2;; enum E { p q; r, }",
    "const at = 1 const most = 2 action a { while o.x < at at most most { o.x += 1 } }",
    "class D { goal: bool = true reward: int = 0 count, min: int = 1 view: int = 2 } object d: D(goal = false)",
    "action o {} action goal {} action poke {} task o {} task random {}",
    "action a(red: bool, cs: C) { let o = 1; let o = o + 1; let sum = o; cs.on = red }",
    "const option = 1 const view = option + 1 class D { x: int[0..view] = view }",
    'const T = [[(1, 2.5)], []] const K = "k" const H = green const P = pi const Q = count(Color)',
    "class D { least: int[-9223372036854775808..0] = -9223372036854775808 } object d: D",
    "const L = [] action a { for v in L { o.x = v + 1 } if len(L) > 0 { o.x = L[0] } reward sum(L) }",
    "const n = 0 action a { if n > 0 { reward 1 / n } }",
    "class D { first: D = ds[0] } object ds[0]: D",
    "action a { random { 0: { o.x = 4 } else: {} } }",
    "action a { for c in cs { poke(c); let d = c; d.on = true; for i in 0..1 { c.x = i } for e in C { reward 1 } } }",
    "action a { for c in [o, cs[0]] { o.x = c.x } }",
    "object m: Mark(next = o) action a { for c in C if c not in Mark { c.x = 1 } }",
    "object ps[(a, b) in [(1, 2)]]: C(pos = (b, a)) object qs[h in Color]: C(on = h == red)",
    "action a { o.next.next = o.next; poke(o.next) } reward if coin() then old(o.x) else 0.5",
    "action a {} init { while false at most -1 {} require true } discount 1 horizon 1",
    "class Ωμέγα { 位置: int = 0, किताब: bool = true } object größe: Ωμέγα goal größe.किताब",
]


@pytest.mark.parametrize("text", VALID)
def test_valid_program_checks_and_starts(text):
    assert task_of(WORLD + text).reset(0).o.x == 0


INVALID = {
    "const red = 1": "declared twice",
    **{f"enum {taken} {{ p }} goal p == p": "declared twice" for taken in ("Color", "C", "red", "coin")},
    "goal exists h in red: true": "expected a class",
    "object poke: C": "declared twice",
    "goal true goal false": "declared twice",
    "init {} init {}": "declared twice",
    "action a {} action a {}": "declared twice",
    "action a(p: bool, p: bool) {}": "declared twice",
    "class D extends C { x: int }": "declared twice",
    "object d: C(x = 1, x = 2)": "declared twice",
    "const sqrt = 1": "reserved",
    "class goal {}": "reserved",
    "const terminal = 1": "reserved",
    "def goal() = 1": "reserved",
    "enum E { none }": "reserved",
    "const A = A": "depends on itself",
    "class D extends D {}": "depends on itself",
    "effect e { e() }": "depends on itself",
    "action a requires not stuck {}": "depends on itself",
    "task t extends t {}": "extends itself",
    "task t { const missing = 1 }": "no top-level constant",
    "const N = count(C)": "uses objects",
    "const N = coin()": "draws by chance",
    "prop p() = coin()": "draws by chance",
    "goal coin()": "draws by chance",
    "terminal choose(Color) == red": "draws by chance",
    "action a requires coin() {}": "draws by chance",
    "goal old(o.on)": "before a step",
    "init { o.x = old(o.x) }": "before a step",
    "effect pay { reward 1 } init { pay() }": "adds a reward",
    "action a { require o.on }": "belongs in `init`",
    "object d: C(x = o.x)": "reads an attribute",
    "object m: Mark(on = coin())": "draws by chance",
    "object m: Mark init { m.x = 1 }": "task object are fixed",
    "object m: Mark action a { poke(m) }": "task object are fixed",
    "object m: Mark after { for c in C { c.x = 1 } }": "task object are fixed",
    **{f"action a {{ for c in cs {{ poke({wrong}) }} }}": "must be C" for wrong in ("(1, 2)", "7", "[o]", "none")},
    "goal C[0].on": "cannot be indexed",
    "goal red < green": "compares only by",
    "goal o.pos < (1, 1)": "compares only by",
    "goal o.on == 1": "cannot compare",
    "action a { o.x = 1.0 }": "must be int[0..3]",
    "action a { o.x = 4 }": "but is 4",
    "reward o.on + 1": "needs a number",
    "reward 1 + if o.on then 1 else 2": "needs parentheses",
    "reward count(c.on for c in C)": "counts its bound variable",
    "reward [1, 2, 3][red]": "has 2 members",
    "action a { o.pos[o.x] = 1 }": "constant index",
    "reward o.pos[2]": "outside the tuple",
    "reward 1 / 0": "division by zero",
    'const K = "ab"': "one character",
    "action a(n: (int, int)) {}": "int or real",
    "class D { v: int[3..1] }": "is empty",
    "class D { v: (int, bool) }": "only numbers",
    "class D { v: int } object d: D": "no value for `v`",
    "object ds[-1]: C": "cannot be negative",
    "action a { random { 0.5: {} 0.4: {} } }": "sum to 0.9",
    "action a { if true { let v = 1 } reward v }": "no name `v`",
    "discount 1.5": "must be real[0..1]",
}


@pytest.mark.parametrize("text", INVALID)
def test_invalid_program_gets_one_error(text):
    (message,) = errors_of(WORLD + text)
    assert INVALID[text] in message


def test_all_errors_are_reported_at_once():
    messages = errors_of(WORLD + "const N = = 1\ngoal o.onn\nreward N + true\naction a { o.x = coim() }")
    assert len(messages) == 3 and "did you mean `on`" in messages[1] and "did you mean `coin`" in messages[2]


def test_the_nearest_setting_wins_and_bounds_follow():
    domain = oomdp.compile(
        "domain D const n = 1 const top = 2 * n class C { x: int[0..top] = top } object o: C horizon 5\n"
        "task child extends parent { horizon 7 } task parent { const n = 2 horizon 6 discount 0.5 }\n"
        "task other { object o: C(x = 0) }"
    )
    tasks = [domain.task(), domain.task("parent", n=3, horizon=8), domain.task("other")]
    assert [(t.reset(0).o.x, t.horizon, t.discount) for t in tasks] == [(4, 7, 0.5), (6, 8, 0.5), (0, 5, 0.99)]


@pytest.mark.parametrize(
    ("rule", "cells"),
    [
        ("init { a.x = 1; g[0].x = 1 }", [4]),
        ("prop unused() = a.x > 0", [1, 3]),
        ("goal exists c in g: c.x > 0", [2, 2]),
        ("reward g[0].x", [1, 1, 2]),
        ("task first {} task second { goal a.x > 0 }", [4]),
    ],
)
def test_only_rules_give_objects_an_identity(rule, cells):
    task = task_of(f"class C {{ x: int = 0 }} object a: C object b: C object g[2]: C {rule}")
    assert sorted(map(len, task.model.cells)) == cells


def test_imports_are_relative_and_read_once(tmp_path):
    (tmp_path / "deep er").mkdir()
    (tmp_path / "base.oomdp").write_text('domain D import "deep er/more.oomdp" const n = 1 horizon n')
    (tmp_path / "deep er/more.oomdp").write_text('import "../base.oomdp" task big extends main { const n = 2 }')
    (tmp_path / "top.oomdp").write_text('import "base.oomdp" import "./base.oomdp" task own extends big {}')
    domain = oomdp.load(tmp_path / "top.oomdp")
    assert domain.tasks == ("own", "big") and domain.task().horizon == 2
