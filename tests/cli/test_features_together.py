"""Commands where two features meet: objectives, kinds of argument, imported models and default sources."""

import io
import pickle
import sys

import numpy as np
import pytest
from helpers import command, task_of
from scipy.stats import binomtest

import oomdp_lang as oomdp
from oomdp_lang.generalization.concepts import combined, primitive
from oomdp_lang.generalization.formulas import Formula
from oomdp_lang.statistics import Estimate, estimate_of_share
from oomdp_lang.values.rule_policy import RulePolicy
from oomdp_lang.view.episodes import episode

BETS = """
const n = 2
class Pot { k: int[0..2] = 0 }
object pots[n]: Pot
action bet(p: Pot, u: real[0..1]) requires p.k < 2 { if bernoulli(u) { p.k += 1 }; reward -u * u }
goal forall p in Pot: p.k == 2
reward -0.2
horizon 10
policy bold { bet(p, 1) for p in Pot }
"""
SIZES = "task big {} task small { const n = 1 }"
LAMPS = """
const n = 20
class Lamp { on: bool = false }
class Player { hands: int = 1 }
object me: Player
object lamps[n]: Lamp
action press(which[Lamp]: bool) requires count(l for l in Lamp if which[l]) <= me.hands {
  for l in Lamp if which[l] { l.on = true }
}
goal exists l in Lamp: l.on
"""
HOPS = """(define (domain hops) (:predicates (on ?s) (near ?s ?t))
  (:action hop :parameters (?s ?t) :precondition (and (on ?s) (near ?s ?t)) :effect (and (not (on ?s)) (on ?t))))"""
BROOK = "(define (problem brook) (:domain hops) (:objects a b) (:init (on a) (near a b)) (:goal (on b)))"
RIVER = "(define (problem river) (:domain hops) (:objects a b c) (:init (on a) (near a b) (near b c)) (:goal (on c)))"


@pytest.fixture
def written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text, name="test.oomdp"):
        (tmp_path / name).write_text(f"domain Test\n{text}" if name.endswith(".oomdp") else text)
        return name

    return write


def test_check_explores_a_finite_task_only_within_its_horizon(written):
    file = written("class C { n: int[0..3] = 0 } object c: C action up { c.n += 1 } objective finite horizon 3")
    assert "ok, 4 states" in command("check", file, "--explore").out
    assert "must be int[0..3]" in command("check", file, "--explore", "--set", "horizon=4").err


def test_an_animated_policy_is_told_the_steps_left():
    told = []

    class Listening(RulePolicy):
        def __call__(self, state, seed=None, *, steps_left=None):
            told.append(steps_left)
            return super().__call__(state, seed, steps_left=steps_left)

    task = task_of(BETS)
    list(episode(Listening("bold", task), task.reset(0), np.random.default_rng(0)))
    assert told == [10, 9, 8, 7]


def test_animate_learns_where_a_real_argument_rules_out_solving(written):
    finished = command("animate", written(BETS), "bets.gif", "--steps", 2)
    assert "learning for" in finished.err and "wrote bets.gif" in finished.out


def test_play_takes_the_start_of_a_name_with_a_real_argument(written, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("1\nb pots[0] 1.0\n"))
    finished = command("play", written(BETS))
    assert "too many to number" in finished.err and "step 1: bet(pots[0], 1.0)" in finished.out


def test_a_task_on_the_grid_stays_so_when_pickled():
    assert len((task := pickle.loads(pickle.dumps(task_of(BETS).on_grid()))).actions(task.reset(0))) == 22


def test_a_planner_runs_beside_learners_that_take_default_sources(written):
    words = "--method plan --method opt --param simulations=5 --param preparation=0 --episodes 2 --trials 1"
    out = command("run", written(BETS + SIZES), *words.split()).out
    assert "plan: plans" in out and "source small" in out
    assert "not solved: `u` of `bet` is real" in out


def test_default_sources_that_cannot_be_mapped_are_dropped(written):
    finished = command("run", written(LAMPS + SIZES), "--episodes", 2, "--trials", 1)
    assert finished.status == 0 and "source small: dropped, a mapping needs one number" in finished.out


def test_a_users_method_runs_under_the_average_objective():
    def mine(trial):
        return lambda state: next(f"bet({pot}, 1)" for pot in state.pots if pot.k < 2)

    domain = oomdp.compile(f"domain Test {BETS} {SIZES} objective average")
    results = oomdp.run_experiment(domain, methods=[mine], episodes=2, trials=1, jobs=1)
    assert results.methods["mine"].curve == pytest.approx(np.full((1, 2), -4.8 / 10))


@pytest.mark.parametrize(("objective", "applying"), [("discounted", 4), ("goal_chance", 3), ("average", 0)])
def test_compare_offers_only_the_methods_that_pursue_the_objective(objective, applying):
    source, target = (task_of(BETS, n=n, objective=objective) for n in (1, 2))
    assert sum(kind.applies for kind in oomdp.compare(source, target).kinds.values()) == applying


def test_basis_refuses_before_its_work_and_names_the_line(written):
    file = written("class C {\n x: real[0..1] = 0 } object c: C action a { c.x = c.x / 2 }")
    assert command("basis", file).err.startswith("test.oomdp:3:2: error: proto-value functions need a discrete task")
    assert "must end in .basis" in command("basis", file, "--save", "a.txt").err
    assert "more than 5 states" in command("basis", "frozen_lake", "--max-states", 5).err


def test_the_advice_on_tiles_names_an_attribute_that_changes():
    task = task_of("class C { size: real = 9, level: real = 0 } object c: C action a { c.level += 1 }")
    with pytest.raises(oomdp.CheckError, match=r"c\.level: WIDTH"):
        oomdp.learn(task)


def test_a_problem_takes_the_domain_beside_it_without_the_problems_of_that_file(written):
    written(HOPS + BROOK, "hops.pddl")
    assert oomdp.load(written(RIVER, "river.pddl")).tasks == ("river",)
    assert command("check", "hops.pddl", "river.pddl").out == "hops.pddl river.pddl: ok, 2 tasks\n"


def test_generalize_aims_at_the_largest_problem_where_the_first_is_the_smallest(written):
    assert "steps of `river`" in command("generalize", written(HOPS + BROOK + RIVER, "hops.pddl")).out


def test_a_generalized_policy_prints_the_parentheses_that_it_needs():
    model = task_of(BETS).model
    either, full = (
        primitive(Formula((("p", "Pot"),), text, True), model) for text in ("p.k == 0 or p.k == 1", "p.k > 0")
    )
    assert combined("and", either, full).about("x") == "(x.k == 0 or x.k == 1) and x.k > 0"


@pytest.mark.parametrize(("successes", "count"), [(3, 3), (0, 10), (700, 1000)])
def test_the_margin_of_a_sampled_chance_covers_wilsons_interval(successes, count):
    mean, margin = estimate_of_share(np.arange(count) < successes)
    ends = binomtest(successes, count).proportion_ci(method="wilson")
    assert margin == pytest.approx(max(abs(end - mean) for end in ends))


def test_a_few_successes_do_not_make_a_chance_look_certain():
    task = task_of(BETS, objective="goal_chance")
    assert oomdp.evaluate(RulePolicy("bold", task), episodes=3).value_margin > 0.5


def test_a_small_loss_does_not_print_as_minus_zero():
    assert str(Estimate(-0.01, 26.0)) == "0 ± 26"


def test_a_capacity_is_set_and_swept_like_any_setting(written):
    file = written("""
        class Egg {}
        capacity Egg = 3
        action lay { new Egg() }
        goal count(Egg) >= 2
        task big {}
        task small { capacity Egg = 2 }
        experiment room { from small; method opt; sweep capacity.Egg in [3, 4]; episodes 2; trials 1 }""")
    summary = command("run", file, "--json").json
    assert list(summary["methods"]) == ["opt (capacity.Egg=3)", "opt (capacity.Egg=4)"]
    assert [source["name"] for source in summary["sources"]] == ["small"]
