"""What people really type, and how their editors save it."""

import unicodedata

import pytest
from helpers import command

import oomdp_lang as oomdp
from oomdp_lang.syntax.program import Program
from oomdp_lang.syntax.source import Source

HEAD = "domain D\nclass C { x: int[0..3] = 0, on: bool = false }\nobject o: C\n"


def step(statements):
    return f"action a {{\n  {statements}\n}}\n"


HABITS = [
    (step("o.on = True"), "True", "did you mean `true`"),
    ("goal o == None", "None", "did you mean `none`"),
    ("goal o == null", "null", "did you mean `none`"),
    ("class E { v: float }", "float", "did you mean `real`"),
    (step("if o.on {} elif o.x > 1 {}"), "elif", "`else if`"),
    ("goal o.on && o.on", "&&", "`and`"),
    ("goal o.on || o.on", "||", "`or`"),
    ("goal !o.on", "!", "`not`"),
    ("goal o.on AND o.on", "AND", "lower case"),
    ("goal o.on => o.on", "=>", "`implies`"),
    ("goal o.x <> 1", "<>", "`!=`"),
    ("goal o.x === 1", "===", "`==`"),
    ("goal o is none", "is", "`==`"),
    ("reward o.x ^ 2", "^", "`**`"),
    (step("if o.x = 1 {}"), "=", "write `==`"),
    (step("o.x == 1"), "=", "write `=` to assign"),
    (step("o.x++"), "++", "`+= 1`"),
    (step("o.x *= 2"), "*=", "no `*=`"),
    (step("o.x := 2"), ":=", "write `=`"),
    (step("var v = 2"), "var", "`let`"),
    (step("int v = 2"), "v", "`let name = value`"),
    (step("v = 2"), "v", "`let v = …`"),
    (step("return 1"), "return", "no `return`"),
    (step("pass"), "pass", "empty block"),
    (step("for c in C { break }"), "break", "filter the loop"),
    (step("for i in range(3) {}"), "range", "`0..n - 1`"),
    (step("for (i = 0; i < 3; i++) {}"), "=", "for i in 0..n - 1"),
    (step("for x, y in [(1, 2)] {}"), ",", "in parentheses"),
    (step("while o.on { o.on = false }"), "{", "at most"),
    (step("if o.on:\n    o.x = 1"), ":", "braces"),
    (step("if o.on then o.x = 1"), "then", "`if c { … }`"),
    (step("o.x = o.on ? 1 : 0"), "?", "then a else b"),
    (step("o.x = 1 if o.on else 0"), "else", "then a else b"),
    ("// a comment", "//", "start with `#`"),
    (step("o.x = 1 // set it to one"), "//", "start with `#`"),
    (step("o.x = 1 // set"), "set", "start with `#`"),
    ("/* a comment */", "/*", "start with `#`"),
    ("class E(C) {}", "(", "extends"),
    ("def f(v: int):\n  return v", ":", "one expression"),
    ("def f(v: int) -> int = v", "->", "no result type"),
    ("discount = 0.9", "=", "takes no `=`"),
    ("const L = [v for v in 0..1 for w in 0..1]", "for", "share one `for`"),
    ("reward let v = 1 v", "v", "`let name = value: …`"),
    (step("let u = 1, v = 2"), "=", "`let a, b = 1, 2`"),
    (step("new C(1)"), "C", "by name"),
    (step("C(x = 1)"), "=", "`new Class(x = 1)`"),
    (step("if new C() == o {}"), "C", "`new` is a statement"),
    (step("remove o"), "o", "`delete`"),
    ("capacity C 3", "3", "`capacity Class = 10`"),
    ("goal x > 1", "x", "`o.x`"),
    ("(:action move :parameters (?c - C))", ":", "PDDL"),
    ("instance two {", "instance", "RDDL"),
    ("action a(?c - C) {}", "?", "no `?`"),
    ("cost 1", "cost", "`reward -1`"),
    (step("penalty 5"), "penalty", "`reward -1`"),
    ("task t { gamma = 0.9 }", "gamma", "`discount 0.9`"),
    ("reward -inf", "inf", "`1e9`"),
    ("discount 0,25", "0,25", "write `0.25`"),
    ("discount 90%\ngoal o.on", "90%", "write `0.9`"),
    (step("random { 2.5 %: {} else: {} }"), "2.5 %", "write `0.025`"),
    (step("o.on = bernoulli(0,25)"), "bernoulli(0,25)", "write `0.25`"),
    ("reward 1,000", "1,000", "write `1000`"),
    ("reward 1,500", "1,500", "write `1500` or `1.500`"),
    ("reward max(o.x, 12,000,000)", "12,000,000", "write `12000000`"),
    ("const L = [0,05]", "0,05", "write `0.05`"),
    ('const M = ["S..", ".#G"]', '["S..", ".#G"]', "a map is a grid"),
    ('const K = {"a": 1}', "{", "no dicts"),
    *((f"# Note.{end}reward 1", end, "hides what follows") for end in "\u2028\u2029\x85\v\f\x1e"),
    ("acton a {}", "acton", "did you mean `action`"),
    ("const K = “a”", "“", "straight double quotes"),
    ("const K = 'a'", "'", "straight double quotes"),
    ("reward −1", "−", "typeset dash"),
    ("goal o.x ≤ 1", "≤", "`<=`"),
    ("goal\u200b o.on", "\u200b", "ZERO WIDTH SPACE"),
    ("action a {}}", "}", "closes nothing"),
    ("reward (1 + (2)\ngoal o.on", "(", "never closed"),
    ('const G = grid """\n  ab\n', '"""', "never closed"),
    ('const G = grid """\n  abc\n  de\n  fgh\n"""', "de", "2 cells, but the others have 3"),
    ('const G = grid """\n  a\tb\n"""', "a\tb", "tab"),
    ('const G = grid """\n\xa0ab\n\xa0cd\n"""', "\xa0ab", "NO-BREAK SPACE"),
]


@pytest.mark.parametrize(("text", "marked", "advice"), HABITS, ids=[text for text, _, _ in HABITS])
def test_habit_gets_one_error_with_advice(text, marked, advice):
    with pytest.raises(oomdp.CheckError) as caught:
        oomdp.compile(HEAD + text)
    (found,) = caught.value.diagnostics
    assert advice in " ".join([found.message, *found.notes])
    assert found.span.text == marked


def test_what_only_looks_like_a_habit_is_left_alone():
    text = (
        "# 1,000 steps\u2028# and more\f\nconst cost = 1\nconst L = [10,05,100,000,0,1]\nreward cost + sum(L) + 25 % 7"
    )
    task = oomdp.compile(HEAD + text + "\naction a {}").task()
    assert task.step(task.reset(), "a")[1] == 1 + 116 + 4


def test_stored_text_keeps_the_meaning_that_it_had():
    program = Program.of([Source.of("stored", HEAD + "const L = [1,000]\n# Note.\u2028discount 0.5")])
    task = oomdp.Domain(program).task()
    assert (task.discount, task.evaluate("len(L)", task.reset())) == (0.99, 2)


@pytest.mark.parametrize("rows", [["S.", "#G"], [["S", "."], ["#", "G"]], "\n  S.\n  #G\n"])
def test_python_gives_a_grid_as_its_rows(rows):
    task = oomdp.compile(HEAD + 'const M = grid """\nG\n"""').task(M=rows)
    assert task.evaluate("(M[0, 1], M[1, 0], M.width)", task.reset()) == ("S", "G", 2)


def test_no_message_runs_to_thousands_of_characters():
    for overrides in ({"K": dict.fromkeys(range(9000))}, {"K": "y" * 9000}, {"K": (1,) * 3000}, {"y" * 9000: 1}):
        with pytest.raises(oomdp.OomdpError) as caught:
            oomdp.compile(HEAD + "const K = 1\nreward K").task(**overrides)
        assert len(str(caught.value)) < 1000


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("action a {\n  o.x = 1\n\naction b {}", 4),
        ("action a {\n  if o.on {\n    o.x = 1\n  o.x = 2\n}\naction b {}", 5),
        ("class E {\n  v: int\n\naction b {}", 4),
        ("task t {\n  horizon 5\n", 4),
    ],
)
def test_a_brace_left_open_is_shown_where_it_opened(text, line):
    with pytest.raises(oomdp.CheckError) as caught:
        oomdp.compile(HEAD + text)
    assert [(d.message, d.span.line) for d in caught.value.diagnostics] == [("this `{` is never closed", line)]


PLAIN = """domain Café
const G = grid \"\"\"
  é.
  .é
\"\"\"
class Élève { größe: int[0..2] = 0 }  # A comment.
object élève: Élève
action grow { élève.größe += 1 }
goal élève.größe == len(cells(G, "é"))
reward -1
discount 1
"""
SAVED = {
    "crlf": PLAIN.replace("\n", "\r\n"),
    "cr": PLAIN.replace("\n", "\r"),
    "mark": "\ufeff" + PLAIN,
    "tabs": PLAIN.replace("  ", "\t"),
    "no final newline": PLAIN.rstrip(),
    "trailing spaces": PLAIN.replace("\n", "  \n"),
    "accents apart": unicodedata.normalize("NFD", PLAIN),
    "no-break spaces": PLAIN.replace(" = ", "\xa0=\xa0"),
}


@pytest.mark.parametrize("variant", SAVED)
def test_saved_variants_give_the_same_result(variant, tmp_path):
    path = tmp_path / "my dömain (1).oomdp"
    path.write_bytes(SAVED[variant].encode())
    solved = command("solve", path, "--json").json
    assert (solved["states"], solved["value"]) == (3, -2)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "mac-roman"])
@pytest.mark.parametrize("verb", ["check", "fmt"])
def test_other_encodings_are_told_to_save_as_utf_8(encoding, verb, tmp_path):
    path = tmp_path / "other.oomdp"
    path.write_bytes((HEAD if encoding.startswith("utf") else PLAIN).encode(encoding))
    finished = command(verb, path)
    assert finished.status == 1 and finished.err.startswith(f"{path}:1:") and "save the file as UTF-8" in finished.err


@pytest.mark.parametrize("name", ["missing.oomdp", "a\0b/c", "x" * 5000 + "/y", "."], ids=lambda name: repr(name[:9]))
def test_what_is_no_file_is_said_to_be_none(name):
    with pytest.raises(oomdp.OomdpError, match="neither a file nor"):
        oomdp.load(name)
