"""`policy` blocks: their syntax, their errors, and their machine code against plain Python."""

from itertools import product

import numpy as np
import pytest
from helpers import command, errors_of, task_of

import oomdp_lang as oomdp
from oomdp_lang.editor.analysis import Analysis, completions
from oomdp_lang.editor.formatter import formatted
from oomdp_lang.syntax.program import read_source
from oomdp_lang.syntax.source import Source

YARD = """
enum Tint { red, green, blue }
class Box { size: int[0..3] = choose(0..3), mass: real = choose([0.5, 1.5, 2.5]), tint: Tint = choose(Tint) }
class Crate extends Box {}
object first: Crate
object boxes[3]: Box
object crates[2]: Crate
action wait {}
action put(a: Box, b: Box) requires a.size < b.size {}
action paint(c: Crate, t: Tint, twice: bool) requires c.tint != t {}
action tune(k: int[-1..2]) requires k < first.size - 1 {}
"""
BOXES = ["first", "boxes[0]", "boxes[1]", "boxes[2]", "crates[0]", "crates[1]"]
CRATES = ["first", "crates[0]", "crates[1]"]
# Each gives the (action, score) pairs of its rule, from a function that reads an attribute.
RULES = {
    "put(a, b) for a in Box, b in Box if a.tint == b.tint best b.mass - a.mass": lambda of: [
        (f"put({a}, {b})", of(b, "mass") - of(a, "mass"))
        for a, b in product(BOXES, BOXES)
        if of(a, "tint") == of(b, "tint")
    ],
    "put(first, b) for b in boxes best -b.size": lambda of: [(f"put(first, {b})", -of(b, "size")) for b in BOXES[1:4]],
    "put(boxes[1], first)": lambda of: [("put(boxes[1], first)", 0)],
    "paint(c, b.tint, b.size > 1) for c in Crate, b in Box if c.size == 3 best b.size // 2": lambda of: [
        (f"paint({c}, {of(b, 'tint')}, {str(of(b, 'size') > 1).lower()})", of(b, "size") // 2)
        for c, b in product(CRATES, BOXES)
        if of(c, "size") == 3
    ],
    "tune(k - 1) for b in boxes, k in 0..b.size if b.tint == red best 2 ** 60 + k": lambda of: [
        (f"tune({k - 1})", k) for b in BOXES[1:4] for k in range(of(b, "size") + 1) if of(b, "tint") == "red"
    ],
    "tune(i - j) for (i, j) in [(1, 2), (2, 2), (3, 3)]": lambda of: [("tune(-1)", 0), ("tune(0)", 0)],
    "wait if first.mass > 2": lambda of: [("wait", 0)] * (of("first", "mass") > 2),
}


def choices(task, name, state):
    """The actions that the machine code lists."""
    listed, compiled = np.empty(task.action_count, np.int64), task.compiled_policy(task.model.policy(name))
    count = compiled.run("choices", state.words, 0, listed, lambda: task.notes(state))
    return sorted(str(task.action_space.at(index)) for index in listed[:count].tolist())


def in_python(rules, state):
    legal = set(map(str, state.task.actions(state)))
    for rule in rules:
        offers = [pair for pair in RULES[rule](lambda o, a: state.task.evaluate(f"{o}.{a}", state)) if pair[0] in legal]
        if offers:
            return sorted({action for action, score in offers if score == max(score for _, score in offers)})
    return []


def test_machine_code_agrees_with_python_on_random_states():
    generator = np.random.default_rng(0)
    lists = [[rule] for rule in RULES] + [list(generator.permutation(list(RULES))[:4]) for _ in range(5)]
    task = task_of(YARD + "".join(f"policy p{n} {{ {' '.join(rules)} }}\n" for n, rules in enumerate(lists)))
    sizes = set()
    for state in (task.reset(seed) for seed in range(40)):
        for number, rules in enumerate(lists):
            assert (found := choices(task, f"p{number}", state)) == in_python(rules, state), (rules, state)
            sizes.add(len(found))
    assert sizes >= {0, 1, 2, 3}


def test_policy_and_best_are_still_names():
    task = task_of("""
        const policy = 2
        enum E { other best }
        class policy_ { a: int = 1 best: int = policy policy: int = 3 }
        object o: policy_
        action best(policy: int[0..3]) { let best = o  best.a = 1 + policy  best.policy = best.best }
        action policy {}
        action discount {}
        policy best { discount if o.a > 1; best(best) for best in 0..policy best best  policy }
        task policy {}
    """)
    assert choices(task, "best", task.reset(0)) == ["best(2)"]
    assert task.evaluate("o.a + o.policy", task.step(task.reset(0), "best(3)")[0]) == 6


def test_naming_objects_leaves_the_symmetry_of_the_task():
    text = "class L { on: bool = false } object a: L object ls[3]: L action press(l: L) { l.on = true }\n"
    named = task_of(text + "policy p { press(a) if not a.on  press(ls[1]) }")
    assert named.model.cells == task_of(text).model.cells == ((0, 1, 2, 3),)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ("wiat", "there is no action `wiat`; did you mean `wait`?"),
        ("put(first)", "`put` takes 2 arguments, not 1"),
        ("tune(first)", "`k` of `tune` must be int[-1..2], but `first` is Crate"),
        ("tune(3)", "`k` of `tune` must be int[-1..2], but is 3"),
        ("wait if frist.size > 0", "did you mean `first`?"),
        ("wait if bernoulli(0.5)", "draws by chance, but a policy cannot"),
        ("put(first, choose(Box))", "draws by chance, but a policy cannot"),
        ("wait if old(first.size) > 0", "reads the state before a step, but a policy cannot"),
        ("wait for b in Box best b.size > 1", "`best` needs a number"),
        ("wait best 1 if true", "expected a rule or `}`, found `if`"),
        ("wait } policy p {", "`p` is declared twice"),
        ("wait } action best(k: int[0..1]) {} policy q { wait best(1)", "a score or the arguments of the action"),
    ],
)
def test_errors(rules, message):
    (found,) = errors_of(f"{YARD} policy p {{ {rules} }}")
    assert message in found


def test_a_fault_has_its_line_and_state():
    task = task_of(YARD + "policy p {\n  put(first, the(b for b in Box if b.size > 3))\n}")
    with pytest.raises(oomdp.Fault, match=r"(?s)<text>:14:14: .*`b` of `put` must be Box, but is none.*state: first"):
        choices(task, "p", task.reset(0))


def test_a_task_that_lacks_a_named_object_still_runs(tmp_path):
    (tmp_path / "base.oomdp").write_text(f"domain D {YARD} task bare {{}} task full {{ object extra: Box }}")
    (path := tmp_path / "more.oomdp").write_text('import "base.oomdp"\npolicy p { put(first, extra) }')
    bare, full = (oomdp.load(path).task(name) for name in ("bare", "full"))
    assert bare.step(bare.reset(0), "wait")[1] == 0
    assert {tuple(choices(full, "p", full.reset(seed))) for seed in range(20)} == {(), ("put(first, extra)",)}
    with pytest.raises(
        oomdp.CheckError, match=r"(?s)more.oomdp:2:23: .*no name `extra`.*cannot act in the task `bare`"
    ):
        oomdp.load(path).policy("p")(bare.reset(0))
    assert "policy p: not for this task, as there is no name `extra`" in command("info", path).out
    assert command("info", path, "--task", "full", "--json").json["policies"] == ["p"]


def test_the_formatter_and_the_editor_know_rules():
    tidy = "policy p {\n  put(a, b) for a in Box, b in Box\n    if a != b\n    best -a.size\n  wait\n}\n"
    rough = "policy p{\nput (a,b)for a in Box,b in Box\nif a!=b\nbest - a.size\n   wait\n}"
    assert formatted(Source.of("f", rough)) == tidy
    text = f"domain D {YARD}{tidy}"
    analysis = Analysis(Source.of("f", text), read_source)
    for place, uses in (("put(a, b) for", 2), ("a != b", 4)):
        assert len(analysis.renamed(analysis.mention_at(text.index(place)), "fresh")) == uses
    assert {"put", "paint"} <= completions(Source.of("f", text), text.rindex("wait") + 1, read_source).keys()
    assert "mass" in completions(Source.of("f", text), text.rindex("size"), read_source)
