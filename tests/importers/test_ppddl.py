"""Importing PPDDL and PDDL as a user does: the values, the text, the choice of objective, and what is refused."""

import random
import re

import pytest
from helpers import CASES, command
from importers.ppddl_reference import Model, compare

import oomdp_lang as oomdp
from oomdp_lang import limits
from oomdp_lang.editor.formatter import formatted
from oomdp_lang.syntax.source import Source

FERRY = (CASES / "ppddl" / "ferry.pddl").read_text()
DOMAIN, TWO = FERRY.split("\n\n(define (problem")
TWO = f"(define (problem{TWO}"
THREE = TWO.replace("two", "three").replace("a b -", "a b c -").replace("(parked a south)", "(parked c north)")
METRIC, STORM = "(:metric minimize (total-cost))", ("(:init", "(:init (stormy north)")
SINKING = "(probabilistic 1/4 (not (afloat)))"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in (("domain", DOMAIN), ("p2", TWO), ("p10", THREE)):
        (tmp_path / f"{name}.pddl").write_text(text)
    return tmp_path


def edited(folder, *changes):
    """The path of one file with the domain and a problem, in which each old text has become the new one."""
    text = FERRY
    for old, new in zip(changes[::2], changes[1::2], strict=True):
        assert old in text
        text = text.replace(old, new, 1)
    (folder / "own").mkdir(exist_ok=True)
    (folder / "own" / "model.ppddl").write_text(text)
    return "own/model.ppddl"


def rules_of(*files):
    return oomdp.import_model(*files).partition("\ntask ")[0].rpartition("# from")[0]


def test_the_command_writes_one_task_a_problem_and_names_the_objective():
    finished = command("import", "domain.pddl", "--out", "ferry.oomdp")
    assert "2 tasks: two, three" in finished.out and "`goal_cost`" in finished.out
    for files in (["ferry.oomdp"], ["p2.pddl"]):
        assert command("solve", *files, "--json").json["value"] == pytest.approx(-(1 + 5 + 3 + 1 + 5))


def test_the_text_is_lifted_and_keeps_names_and_comments():
    rules = rules_of("domain.pddl")
    for part in (
        "# for ferries that leave it\n  stormy: bool",
        "parked[port]: bool",
        "prop loaded() = exists c in car: c.aboard",
        "# One car at a time.\n# from domain.pddl:14\naction board(c: car, p: port)",
        "forall c in car, p in port: c.goal_parked[p] implies c.parked[p]",
    ):
        assert part in rules
    assert "north" not in rules and rules == rules_of("p10.pddl")


@pytest.mark.parametrize(
    "changes, objective, value",
    [
        ((*STORM, METRIC, ""), "goal_chance", 0.75**2),
        ((*STORM, METRIC, "(:metric maximize (goal-achieved))"), "goal_chance", 0.75**2),
        (STORM, "goal_cost", -float("inf")),
        ((SINKING, "(not (afloat))", METRIC, ""), "goal_cost", -5),
        ((METRIC, "(:metric minimize (+ (* 2 total-time) (/ (total-cost) (miles north south))))"), "goal_cost", -13),
        ((*STORM, METRIC, "(:goal-reward 16)", "increase (total-cost) 1", "decrease reward 1"), "discounted", 7.25),
    ],
)
def test_the_objective_follows_the_metric(folder, changes, objective, value):
    task = oomdp.load(edited(folder, *changes)).task()
    assert task.model.objective == objective and oomdp.solve(task).value == pytest.approx(value)


def test_problems_keep_their_own_metrics_and_goals(folder):
    other = TWO.replace("two", "any").replace("(total-cost)", "(* 0.5 (total-cost))")
    (folder / "p3.pddl").write_text(other.replace("(parked a south) (parked b south)", "(or (aboard a) (aboard b))"))
    domain = oomdp.load("p3.pddl", "p2.pddl")
    assert [oomdp.solve(domain.task(name)).value for name in domain.tasks] == pytest.approx([-0.5, -15])


def test_what_the_value_leaves_out_is_said(folder):
    path = edited(folder, "(:init", "(:init (= (total-cost) 7)", "(aboard ?c) (not", "(increase (reward) 1) (not")
    text = oomdp.import_model(path)
    assert "leaves out the 7" in text and "`reward` is no part of the metric" in text


@pytest.mark.parametrize("seed", range(4))
def test_random_models_agree_with_an_interpreter(folder, seed):
    text, compared = compare(seed, folder, steps=3)
    assert compared and formatted(Source("imported", text)) == text


def test_an_add_beats_a_delete_that_is_drawn_after_it(folder):
    swaps = "(probabilistic 0.5 (and (ferry-at ?to) (not (ferry-at ?from))))"
    back = "(probabilistic 0.5 (and (ferry-at ?from) (not (ferry-at ?to))))"
    task = oomdp.load(edited(folder, "(ferry-at ?to)\n", swaps, " (not (ferry-at ?from))\n", back)).task()
    outcomes = task.transitions(task.reset(), "sail(north, south)")
    chances = {(state.north.ferry_at, state.south.ferry_at): chance for chance, state, _ in outcomes}
    assert chances == pytest.approx({(True, True): 0.25, (False, True): 0.25, (True, False): 0.5})


def test_files_as_people_save_them_import_the_same(folder):
    clean = oomdp.import_model("domain.pddl")
    for name, text in (("domain", DOMAIN), ("p2", TWO)):
        text = re.sub(r"\((:?(define|and|not|forall|action|init|domain|metric)\b)", lambda m: m[0].upper(), text)
        text = text.replace("(afloat) (", "(AFloat) (").replace("(parked a north)", "(PARKED A North)")
        spaced = text.replace("  ", "\t").replace("\n", "\r\n")
        (folder / f"{name}.pddl").write_bytes(f"{spaced}\r\n; café".encode("utf-8-sig") + b"\xe9")
    assert oomdp.import_model("domain.pddl") == clean


def test_an_untyped_file_whose_names_are_reserved_here(folder):
    (folder / "own.pddl").write_text("""
        (define (domain goal) (:predicates (in ?if ?world) (reward))
          (:action task :parameters (?for ?2) :precondition (not (in ?for ?2)) :effect (and (in ?for ?2) reward)))
        (define (problem 1) (:domain goal) (:objects 1 none world a-b a_b) (:init) (:goal (and (in 1 none) (in a-b a_b))))
    """)
    task = oomdp.load("own.pddl").task()
    assert len(task.actions(task.reset())) == 25 and oomdp.solve(task, horizon=2, objective="goal_chance").value == 1


def test_a_problem_finds_the_domain_that_has_its_name(folder):
    (folder / "pairs").mkdir()
    for name, problem, cost in (("p1", TWO, 1), ("p2", THREE, 2)):
        (folder / "pairs" / f"{name}-problem.pddl").write_text(problem)
        (folder / "pairs" / f"domain_{name}.pddl").write_text(DOMAIN.replace("cost) 1", f"cost) {cost}"))
    assert "reward -2" in oomdp.import_model("pairs/p2-problem.pddl")
    assert oomdp.load("pairs/domain_p1.pddl").tasks == ("two",)
    assert oomdp.load("domain.pddl", "pairs/domain_p1.pddl", "p10.pddl").tasks == ("three",)
    with pytest.raises(oomdp.CheckError, match="already a different domain"):
        oomdp.load("pairs/p1-problem.pddl", "pairs/p2-problem.pddl")


def test_rules_may_name_objects_that_are_no_constants(folder):
    assert "\nobject south: port\n" in oomdp.import_model(edited(folder, "(stormy ?from)", "(stormy south)"))
    path = edited(folder, "(:predicates", "(:constants dock - port) (:predicates", "(ferry-at ?to)", "(ferry-at dok)")
    assert "`dok`, on line 23 of the domain, is declared nowhere" in command("import", path, "--out", "a.oomdp").out


def test_a_map_may_have_more_cells_than_a_state():
    text = "domain Map class Town { road[Town]: bool = false } object towns[1500]: Town action f(t: Town) { %s }"
    assert oomdp.compile(text % "").tasks
    with pytest.raises(oomdp.CheckError, match=f"the limit is {limits.STATE_VALUES:,}"):
        oomdp.compile(text % "t.road[t] = true")


@pytest.mark.parametrize(
    "old, new, line, message",
    [
        ("(:action sail", "(:durative-action sail", 19, "`:durative-action`: durative actions are not supported"),
        ("(aboard ?c)))", "(loaded)))", 11, "`loaded` depends on itself: recursive axioms"),
        ("(increase (total-cost) 1)", "(assign (total-cost) 1)", 17, "`assign`: numeric fluents"),
        ("(increase (total-cost) 1)", "(increase (miles ?p ?p) 1)", 17, "`miles` changes and has parameters"),
        ("(not (loaded))", "(< (total-cost) 9)", 16, "changes on line 17 and is read here"),
        ("- number", "- port", 10, "object fluents are not supported"),
        (SINKING, "(oneof (afloat) (not (afloat)))", 26, "`oneof`: effects and starts without probabilities"),
        ("(parked a south)", "(preference p (parked a south))", 33, "preferences are not supported"),
        (METRIC, "(:constraints (always (afloat)))", 34, "trajectory constraints are not supported"),
        ("(:init", "(:init (at 10 (afloat))", 31, "timed initial literals"),
        ("minimize (total-cost)", "minimize (* (total-cost) (total-time))", 34, "not linear"),
        ("minimize (total-cost)", "minimize (miles north north)", 34, "no value"),
        ("1/4", "0.5 (afloat) 0.6", 26, "sum to 1.1"),
        ("1/4", "-0.1", 26, "cannot be negative"),
        ("1/4", "1/0", 26, "divides by zero"),
        ("1/4", "1e-400", 26, "too small"),
        ("1/4", "1e99999999999", 26, "too long"),
        ("1/4", "(miles ?to ?to)", 26, "expected a probability"),
        ("(ferry-at ?to)", "(ferry_at ?to)", 23, "did you mean `ferry-at`?"),
        ("(ferry-at ?to)", "(ferry-at to)", 23, "no object or constant `to`"),
        ("(ferry-at ?to)", "(ferry-at ?p)", 23, "no variable `?p`"),
        ("(ferry-at ?to)", "(ferry-at)", 23, "takes 1 argument, not 0"),
        ("(ferry-at ?to)", "(loaded)", 23, "`loaded` is derived"),
        ("(ferry-at ?to)", "(or (afloat))", 23, "expected a predicate"),
        ("(parked a north)", "(parked north a)", 31, "has the type `car`, but `north` has the type `port`"),
        ("(:init", "(:init (not (afloat))", 31, "also says that this holds"),
        ("(:init", "(:init (= (miles north south) 4)", 32, "another value"),
        ("north south - port", "north south a - port", 30, "already has the type `car`"),
        ("a b - car", "a b - cars", 30, "no type `cars`; did you mean `car`?"),
        ("(:types car port)", "(:types car - port port - car)", 4, "its own ancestor"),
        (":effect (and (ab", ":effects (and (ab", 17, "did you mean `:effect`?"),
        (METRIC, METRIC * 2, 34, "already given"),
        (METRIC + ")", METRIC, 34, "the file ends"),
        ("(afloat))\n", "(afloat]\n", 9, "the character `]`"),
        pytest.param(SINKING, "(and " * 20_000 + ")" * 20_000, 26, "limit of 500", id="deep"),
        pytest.param("cost) 1)", f"cost) (+ {'1.5 ' * 600}))", 17, "limit of 500", id="long"),
    ],
)
def test_a_refusal_has_its_line_and_cause(folder, old, new, line, message):
    with pytest.raises(oomdp.CheckError) as caught:
        oomdp.import_model(edited(folder, old, new))
    (error,) = caught.value.diagnostics
    assert (error.span.source.name, error.span.line) == ("own/model.ppddl", line) and message in error.message


def test_files_past_the_limit_are_refused(folder):
    (folder / "p2.pddl").write_text(TWO + " " * (limits.FILE_BYTES - len(TWO)))
    assert "larger than the limit" in command("import", "domain.pddl", "p2.pddl").err


def damaged(seed):
    """A model in which a word or an innermost list is dropped, or replaced by another."""
    generator = random.Random(seed)
    text = FERRY if seed % 2 else Model(seed, action_count=1).text()
    pattern = generator.choice([r"[^\s()]+|.", r"\([^()]*\)|[^\s()]+|."])
    parts = re.findall(pattern, text, re.DOTALL)
    places = [place for place, part in enumerate(parts) if part.strip()]
    others = ["", "()", "\0", *(parts[place] for place in generator.sample(places, 9))]
    parts[generator.choice(places)] = generator.choice(others)
    return "".join(parts)


def test_damaged_files_end_only_in_clear_errors(folder):
    outcomes = set()
    for seed in range(200):
        (folder / "damaged.pddl").write_text(damaged(seed))
        try:
            oomdp.import_model("damaged.pddl")
            outcomes.add("imported")
        except oomdp.OomdpError as error:
            assert "(imported)" not in str(error)
            outcomes.add("refused")
    assert outcomes == {"imported", "refused"}
