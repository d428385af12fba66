"""Short or long texts that ask for far too much, each with the words of the limit that refuses it."""

HEAD = "class C { x: int = 0 }\nobject o: C\n"


def lines(count, make):
    return "\n".join(map(make, range(count))) + "\n"


def doubling(count, first, template):
    return first + "\n" + lines(count, lambda n: template.format(old=n, new=n + 1))


SLOW = "sum(i for i in 1..900000)"
REFUSED = {
    "file size": ("#" * 2_000_001, "larger than the limit"),
    "parentheses": (f"const N = {'(' * 20_000}1{')' * 20_000}", "levels deep"),
    "operators": (f"const N = {'1 + ' * 5_000}1", "levels deep"),
    "blocks": (f"action a {'{ if true ' * 2_000}{{}}{'}' * 2_000}", "levels deep"),
    "comparisons": (f"{HEAD}goal {'o.x < ' * 2_000}1", "levels deep"),
    "binders": ("goal forall " + ", ".join(f"v{n} in 0..0" for n in range(2_000)) + ": true", "levels deep"),
    "parameters": (f"action a({lines(2_000, lambda n: f'p{n}: int[0..0],')}) {{}} terminal stuck", "levels deep"),
    "calls in order": (doubling(2_000, "def f0() = 1", "def f{new}() = f{old}()"), "levels deep"),
    "calls in reverse": (doubling(2_000, "def f2000() = 1", "def f{old}() = f{new}()"), "levels deep"),
    "constants in reverse": (doubling(2_000, "const c2000 = 1", "const c{old} = c{new}"), "levels deep"),
    "classes in order": (doubling(2_000, "class C0 {}", "class C{new} extends C{old} {{}}"), "deep at most"),
    "classes in reverse": (doubling(2_000, "class C2000 {}", "class C{old} extends C{new} {{}}"), "in a chain"),
    "lists in lists": (doubling(2_000, "const c0 = 1", "const c{new} = [c{old}]"), "deep at most"),
    "shared lists": (
        doubling(
            14, "const c0 = 1 const r0 = 0.5", "const c{new} = [c{old}, c{old}, c{old}, c{old}] const r{new} = [r{old}]"
        )
        + "const both = [c14, r14]",
        "steps to evaluate",
    ),
    "doubling calls": (doubling(60, "def f0() = 1", "def f{new}() = f{old}() + f{old}()"), "written out"),
    "doubling effects": (doubling(60, "effect f0 {}", "effect f{new} {{ f{old}() f{old}() }}"), "written out"),
    "many large actions": (
        HEAD
        + doubling(9, "def f0() = o.x", "def f{new}() = f{old}() + f{old}()")
        + lines(300, lambda n: f"action a{n} {{ o.x = f9() }}"),
        "written out",
    ),
    "many empty actions": (lines(7_000, lambda n: f"action a{n} {{}}"), "written out"),
    "many draws among many locals": (
        f"action a {{ {lines(400, lambda n: f'let v{n} = choose(0..1)')} }}",
        "written out",
    ),
    "objects": ("class C {} object many[10 ** 15]: C", "objects at most"),
    "cells of an argument": ("action a(x[0..9999, 0..9999]: bool) {}", "cells"),
    "state values": ("class C { r[C]: bool = false } object many[10000]: C", "values in a state"),
    "an array without cells": ("class C { r[0..10 ** 17, 1..0]: bool = false } object o: C", "values in a state"),
    "a slow constant": ("const N = sum(i for i in 1..10 ** 12)", "steps to evaluate"),
    "a huge power": ("const N = 9 ** 9 ** 9", "overflow"),
    "many digits": (f"const N = {'9' * 50_000}", "too large"),
    "tasks": (lines(1_001, lambda n: f"task t{n} {{}}"), "tasks"),
    "errors": (lines(5_000, lambda n: f"const c{n} = missing"), "limit|checking stops"),
    "syntax errors": (lines(5_000, lambda n: f"const c{n} = = 1"), "expected an expression"),
    "many slow constants": (lines(500, lambda n: f"const c{n} = {SLOW}"), "checking all tasks"),
    "many slow tasks": (f"const c = {SLOW}\n" + lines(500, lambda n: f"task t{n} {{}}"), "checking all tasks"),
}

ENDLESS = {
    "loops": "for i in 0..10 ** 6 { for j in 0..10 ** 6 { o.x = (o.x + i + j) % 7 } }",
    "a condition": "while count(i for i in 0..90000 if i * o.x % 7 != 3) > 0 at most 90000 { o.x += 1 }",
    "filled arrays": "for i in 0..90000 { o.big = i }",
    "wide draws": "for i in 0..90000 { o.x = binomial(10 ** 8, 0.5) }",
}
"""Steps that would run for hours."""

DEEPEST = {
    "parentheses": f"{HEAD}action a {{ o.x = {'(' * 480}o.x + 1{')' * 480} }}",
    "operators": f"{HEAD}action a {{ o.x = {'o.x + ' * 480}1 }}",
    "branches": f"{HEAD}action a {{ {lines(240, lambda n: f'if o.x == {n} {{ o.x = 1 }} else')} {{}} }}",
    "calls": HEAD + doubling(240, "def f240() = o.x + 1", "def f{old}() = abs(f{new}())") + "action a { o.x = f0() }",
    "folds": f"{HEAD}action a {{ o.x = {'sum(' * 60}1{' for v in C)' * 60} }}",
}
"""Texts just within the limits. A step makes `o.x` 1."""
