"""`oomdp fmt` changes white space only."""

import random
import re

import pytest
from hardening.comparison import seeded
from helpers import CASES, ROOT, command

import oomdp_lang as oomdp
from oomdp_lang.codegen.functions import record_simulator_unit, simulator_unit
from oomdp_lang.editor.formatter import formatted
from oomdp_lang.syntax.source import Source

FILES = [*sorted(ROOT.glob("domains/*.oomdp")), *sorted(CASES.glob("valid/*")), *sorted(CASES.glob("invalid/run_*"))]
KEPT = re.compile(r'("""[\s\S]*?"""|"[^"\n]*"|#[^\n]*)')


def fmt(text):
    return formatted(Source.of("<text>", text))


def roughened(text, chance):
    """The same program with other white space."""

    def rough(code):
        code = re.sub(r" +", lambda _: chance.choice([" ", " ", "\t ", "\n\n\n"]), code)
        return re.sub(r"[(\[{,:]", lambda sign: sign[0] + chance.choice(["", " ", "\n", " # note\n"]), code)

    return "".join(part if n % 2 else rough(part) for n, part in enumerate(KEPT.split(text)))


def meaning(text):
    """The code of the first task, and what else each task's model holds."""
    domain = oomdp.compile(text)
    models = [domain.task(name).model for name in domain.tasks]
    facts = [
        (m.name, m.population.names, m.named, m.discount, m.horizon, [a.ground_count for a in m.actions])
        for m in models
    ]
    unit = simulator_unit if models[0].has_plain_actions else record_simulator_unit
    made = unit(domain.task().layout)
    code = str(made.module) + repr([array.tolist() for array in made.data])
    for number, array in enumerate(made.data):
        code = code.replace(str(array.ctypes.data), f"data{number}")
    return code, facts, list(domain.experiments)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_keeps_the_model_and_the_comments_and_is_idempotent(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    text = path.read_text(encoding="utf-8")
    rough = roughened(text, random.Random(path.name))
    tidy = fmt(rough)
    assert meaning(tidy) == meaning(text)
    assert fmt(tidy) == tidy
    assert "".join(tidy.split()) == "".join(rough.split())
    assert fmt(text).split() == text.split()


def test_random_programs_keep_their_words():
    for seed in range(0, 1200, 20):
        text = seeded(seed)[0].text
        tidy = fmt(roughened(text, random.Random(seed)))
        assert fmt(tidy) == tidy and "".join(tidy.replace("# note", "").split()) == "".join(text.split())


UGLY = """

domain   D   # name



const G=grid   \"\"\"
        #.
        .#\t
    \"\"\"
class C{x:int[ 0 .. 3 ]=0 ;next : C ?=none, r:real[1. .. 2.]}
prop f (c:C)=
c.x>- 1 and
# why
not(c . x in[1,2])
action a{
\tif f (o){o.x+=1}
else{ }
   # last
}
reward if goal then 1
else -2**2"""
TIDY = """domain D  # name

const G = grid \"\"\"
  #.
  .#
\"\"\"
class C { x: int[0..3] = 0; next: C? = none, r: real[1. ..2.] }
prop f(c: C) =
  c.x > -1 and
  # why
  not (c.x in [1, 2])
action a {
  if f(o) { o.x += 1 }
  else {}
  # last
}
reward if goal then 1
       else -2 ** 2
"""


def test_the_style():
    assert fmt(UGLY) == TIDY
    assert fmt("") == "" and fmt("# alone") == "# alone\n"


def test_the_command_checks_then_rewrites_in_place(tmp_path):
    path, link = tmp_path / "my file.oomdp", tmp_path / "link"
    path.write_bytes(UGLY.replace("\n", "\r\n").encode())
    path.chmod(0o640)
    link.symlink_to(path)
    assert command("fmt", "--check", tmp_path)[:2] == (1, f"{path}: would be reformatted\n")
    assert path.read_text() == UGLY
    assert command("fmt", link).status == 0
    assert path.read_bytes() == TIDY.replace("\n", "\r\n").encode() and path.stat().st_mode & 0o777 == 0o640
    assert command("fmt", "--check", path) == (0, "", "")


def test_a_file_with_a_syntax_error_is_left_alone(tmp_path):
    path = tmp_path / "broken.oomdp"
    path.write_text("domain   D action a {")
    finished = command("fmt", path, tmp_path / "missing.oomdp")
    assert finished.status == 1 and "never closed" in finished.err and "cannot read" in finished.err
    assert path.read_text() == "domain   D action a {"


def test_a_folder_is_searched_for_files_in_any_case(tmp_path):
    (tmp_path / "x.oomdp").mkdir()
    (path := tmp_path / "x.oomdp" / "Y.OOMDP").write_text("domain   D")
    assert command("fmt", tmp_path).status == 0
    assert path.read_text() == "domain D\n"


def test_the_newer_forms():
    tidy = """capacity P = 2
objective finite
const L = [k * j for k in 0..2, j in 0..k if j > 0]
action a(q[P, 0..1]: bool) {
  let p = new P(x = let k = 1: -k)
  for a in P,
    b in P if a != b { delete a; new P }
}
"""
    rough = re.sub(r"[(\[,:]", r" \g<0> ", tidy).replace(" = ", "=").replace("\n  ", "\n")
    assert fmt(rough) == fmt(tidy) == tidy
