"""Importing RDDL as a user does: the commands, the text that they write, and what they refuse."""

import pickle
import random
import re
import shutil

import pytest
from helpers import CASES, command

import oomdp_lang as oomdp
from oomdp_lang import limits
from oomdp_lang.editor.formatter import formatted
from oomdp_lang.syntax.source import Source

FOLDER = CASES / "rddl"
DOMAIN, TWO = (FOLDER / "lamps.rddl").read_text(), (FOLDER / "lamps_two.rddl").read_text()
THREE = TWO.replace("two", "three").replace("{a, b}", "{a, b, c}")
# Press a. If it lights, press b, and else a again: -0.25 + (1 - 0.25 + 1.9) / 2 + (-0.25 + 0.5) / 2.
VALUE = 1.2


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in (("domain", DOMAIN), ("instance2", TWO), ("instance10", THREE)):
        (tmp_path / f"{name}.rddl").write_text(text)
    return tmp_path


def edited(folder, *changes):
    """The path of one file with the domain and an instance, in which each old text has become the new one."""
    text = DOMAIN + TWO
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text
        text = text.replace(old, new, 1)
    (folder / "own").mkdir(exist_ok=True)
    (folder / "own" / "model.rddl").write_text(text)
    return "own/model.rddl"


def test_the_command_writes_one_task_an_instance(folder):
    finished = command("import", "domain.rddl", "instance10.rddl", "instance2.rddl", "--out", "lamps.oomdp")
    assert "2 tasks: three, two" in finished.out and "`finite`" in finished.out
    assert (folder / "lamps.oomdp").read_text() == oomdp.import_model(
        "domain.rddl", ["instance10.rddl", "instance2.rddl"]
    )
    assert command("solve", "lamps.oomdp", "--task", "two", "--json").json["value"] == pytest.approx(VALUE)
    assert command("evaluate", "noop", "lamps.oomdp", "--json").json["value"] == 0
    assert "exists already" in command("import", "domain.rddl", "--out", "lamps.oomdp").err
    assert command("import", "domain.rddl", "--out", "instance2.rddl", "--overwrite").status != 0


@pytest.mark.parametrize("files", [["domain.rddl"], ["instance2.rddl"], ["domain.rddl", "instance2.rddl"]])
def test_commands_take_the_files_directly(files):
    assert command("solve", *files, "--json").json["value"] == pytest.approx(VALUE)
    assert "ok" in command("check", *files).out


def test_a_folder_supplies_what_is_not_given(folder):
    assert oomdp.load("domain.rddl").tasks == ("two", "three")
    assert pickle.loads(pickle.dumps(oomdp.load("instance10.rddl", "instance2.rddl"))).tasks == ("three", "two")
    shutil.copy("domain.rddl", "copy.rddl")
    with pytest.raises(oomdp.OomdpError, match="`copy.rddl` and `domain.rddl` both define"):
        oomdp.load("instance2.rddl")


def test_a_file_of_our_own_adds_a_policy_to_a_foreign_one():
    domain = oomdp.compile('import "instance2.rddl"\npolicy first { press(a); press(b) }')
    # It is the best policy, except that it wastes a press on the last step unless both lamps are on.
    assert oomdp.evaluate(domain.policy("first"), domain.task()).value == pytest.approx(VALUE - 0.25 * (1 - 0.5 * 0.9))


def test_the_text_is_lifted_and_keeps_names_and_comments():
    rules, _, tasks = oomdp.import_model("domain.rddl").partition("\ntask ")
    for part in (
        "class lamp {",
        "FEEDS[lamp]: bool",
        "action press(l: lamp)",
        "requires not l.is_on",
        "# of one press",
    ):
        assert part in rules
    assert "object" not in re.sub("#.*|objective", "", rules) and "a.FEEDS[b] = true" in tasks


@pytest.mark.parametrize("name", ["corners", "draws", "lamps"])
def test_the_text_is_formatted(name):
    text = oomdp.import_model(FOLDER / f"{name}.rddl")
    assert formatted(Source("imported", text)) == text


def test_concurrency_becomes_an_array_whose_limit_each_task_sets(folder):
    (folder / "instance10.rddl").write_text(THREE.replace("actions = 1", "actions = 2"))
    domain = oomdp.load("domain.rddl")
    assert [len(task.actions(task.reset())) for task in map(domain.task, domain.tasks)] == [1 + 2, 1 + 3 + 3]


def test_files_as_people_save_them_import_the_same(folder):
    clean = oomdp.import_model("domain.rddl")
    for name, text in (("domain", DOMAIN), ("instance2", TWO)):
        (folder / f"{name}.rddl").write_bytes(
            text.replace("  ", "\t").replace("\n", "\r\n").encode("utf-8-sig") + b"//\xe9"
        )
    assert oomdp.import_model("domain.rddl") == clean


def test_a_real_non_fluent_does_not_keep_the_learners_from_a_table(folder):
    task = oomdp.load(edited(folder, "COST :", "COST(lamp) :", "COST * ", "COST(?l) * ")).task()
    assert oomdp.evaluate(oomdp.learn(task, episodes=50, seed=0).policy, task).value > 0.5


def test_a_fault_names_the_line_of_the_rddl_file(folder):
    task = oomdp.load(edited(folder, "0.5 + 0.4", "1.5 + 0.4")).task()
    with pytest.raises(oomdp.Fault, match=r"(?s)must lie in 0\.\.1.*imported from model.rddl:11"):
        task.step(task.reset(), "press(a)")


def test_an_instance_that_breaks_a_condition_on_its_data_cannot_start(folder):
    path = edited(folder, "  action-pre", "state-invariants { COST > 0;\nCOST > 1; };\n  action-pre")
    with pytest.raises(oomdp.Fault, match="imported from model.rddl:17"):
        oomdp.load(path).task().reset()


@pytest.mark.parametrize(
    "old, new, line, message",
    [
        ("{ action-fluent, bool, default = false }", "{ observ-fluent, bool }", 8, "observation fluents are not"),
        ("COST * ", "cholesky[row=?l, col=?l][COST] * ", 15, "`cholesky` is not supported"),
        ("COST * ", "det_{?a : lamp, ?b : lamp} ", 15, "`det` is not supported"),
        ("COST * ", "Dirichlet[?l](FEEDS(_, ?l)) * ", 15, "`Dirichlet` is not supported"),
        ("COST * ", "$mine[?l](COST) * ", 15, "`$mine` is not supported"),
        ("lamp : object;", "lamp : object; bulb : lamp;", 3, "type hierarchies"),
        ("horizon = 3;", "horizon = terminate-when (true)", 27, "`terminate-when` is not supported"),
        ("instance two", "policy p { cpfs {}; }\ninstance two", 23, "`policy` blocks are not supported"),
        ("else is-on(?l)", "else is-on'(?l)", 11, "depends on itself"),
        ("else is-on(?l)", "else is_on(?l)", 13, "did you mean `is-on`?"),
        ("else is-on(?l)", "else is-on(?k)", 13, "no variable `?k`"),
        ("else is-on(?l)", "else COST", 11, "expected bool"),
        ("else is-on(?l);", "else is-on(?l)", 14, "expected `;`"),
        ("FEEDS(?k, ?l)", "FEEDS(?k)", 12, "takes 2 arguments, not 1"),
        ("=> ~is-on(?l)", "=> Bernoulli(0.5)", 16, "a precondition cannot depend on the distribution"),
        ("FEEDS(a, b);", "FEEDS(a, c);", 21, "`c` is not an object of type lamp"),
        ("FEEDS(a, b);", "FEEDS(a, b); ~FEEDS(a, b);", 21, "another value"),
        ("FEEDS(a, b);", "is-on(a);", 21, "only a non-fluent"),
        ("FEEDS(a, b);", "COST = 1e999;", 21, "too large"),
        ("{a, b}", "{a, b, a}", 20, "already given"),
        ("real, default = 0.25", "real", 23, "`COST` has no default"),
        ("  discount = 1.0;\n", "", 23, "no `discount`"),
        pytest.param("COST * ", "COST + " * 600, 15, "limit of 500", id="long"),
        pytest.param("COST * press(?l)", "(" * 20_000 + "COST" + ")" * 20_000, 15, "limit of 500", id="deep"),
    ],
)
def test_a_refusal_has_its_line_and_cause(folder, old, new, line, message):
    with pytest.raises(oomdp.CheckError) as caught:
        oomdp.import_model(edited(folder, old, new))
    (error,) = caught.value.diagnostics
    assert (error.span.source.name, error.span.line) == ("own/model.rddl", line) and message in error.message


def test_files_past_the_limit_are_refused(folder):
    (folder / "instance2.rddl").write_text(TWO + " " * (limits.FILE_BYTES - len(TWO)))
    assert "larger than the limit" in command("import", "domain.rddl", "instance2.rddl").err


def test_damaged_files_end_only_in_clear_errors(folder):
    generator, outcomes = random.Random(0), set()
    words = re.findall(r"[\w?@'.-]+|\s+|.", DOMAIN + TWO)
    others = re.findall(r"[\w?@'.-]+|\S", (FOLDER / "corners.rddl").read_text())
    for _ in range(200):
        damaged, place = list(words), generator.choice([n for n, word in enumerate(words) if word.strip()])
        alike = [word for word in (*words, *others) if word[0].isalpha() == words[place][0].isalpha()]
        damaged[place] = generator.choice(["", "\0", *generator.sample(alike, 6)])
        (folder / "damaged.rddl").write_text("".join(damaged))
        try:
            oomdp.import_model("damaged.rddl")
            outcomes.add("imported")
        except oomdp.OomdpError as error:
            assert "(imported)" not in str(error)
            outcomes.add("refused")
    assert outcomes == {"imported", "refused"}
