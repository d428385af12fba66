import pickle

import numpy as np
import pytest
from helpers import command, domain, task_of

import oomdp_lang as oomdp
from oomdp_lang.generalization.advice import Advisor
from oomdp_lang.generalization.concepts import FAR, Compilation, combined, primitive
from oomdp_lang.generalization.features import Feature
from oomdp_lang.generalization.formulas import Formula, primitives
from oomdp_lang.generalization.policy import GeneralizedPolicy, Term
from oomdp_lang.generalization.pool import values_of
from oomdp_lang.methods.optima import best_score

ERRANDS = """
const n = 1
class Bot { x: int[0..8] = 4 } class Job { x: int[0..8], done: bool = false }
object bot: Bot object jobs[n]: Job(x = choose(0..8))
action left { bot.x = max(0, bot.x - 1) } action right { bot.x = min(8, bot.x + 1) }
action work(j: Job) requires j.x == bot.x and not j.done { j.done = true }
goal forall j in Job: j.done reward -1 horizon 100
task large { const n = 12 } task medium { const n = 2 } task small {}
"""


def test_concepts_agree_with_plain_python():
    task = domain("towers").task(n=9)
    on = primitive(Formula((("x", "Block"), ("y", "Block")), "x.on == y", True), task.model)
    clear = primitive(Formula((("x", "Block"),), "clear(x)", True), task.model)
    faulty = primitive(Formula((("x", "Block"),), "x.on.on == none", True), task.model)
    steps = combined("steps", on)
    below = combined("some", steps)
    to_top = combined("inverse", combined("least", combined("inverse", clear), steps))
    concepts = [steps, combined("sum", below, combined("not", clear)), to_top, faulty]
    compilation, states = Compilation(concepts, task), [task.reset(seed) for seed in range(10)]
    names = list(task.model.population.names)
    for state, values in zip(states, values_of(compilation, np.array([state.array for state in states])), strict=True):
        under = {name: task.evaluate(f"{name}.on", state) for name in names}
        towers = [[name] for name in names]
        for tower in towers:
            while under[tower[-1]]:
                tower.append(under[tower[-1]])
        expected = [
            [tower.index(name) if name in tower else FAR for tower in towers for name in names],
            [len(tower) - 1 for tower in towers],
            [max(tower.index(name) for tower in towers if name in tower) for name in names],
            [len(tower) == 2 for tower in towers],
        ]
        assert [values[compilation.cells(concept)].tolist() for concept in concepts] == [
            pytest.approx(list(map(float, each))) for each in expected
        ]


def test_primitives_come_from_the_rules_and_not_from_a_policy():
    texts = [formula.text for formula in primitives([domain("cabs").task("medium")])]
    assert "depots[p.src] == taxi.pos" in texts and "x.stage == riding" in texts
    assert not any("distance" in text or "errand" in text for text in texts)


def test_what_four_and_six_blocks_teach_holds_on_many(tmp_path):
    path, flags = tmp_path / "p.policy", ["--set", "aim=1", "--set", "n=12"]
    made = command("generalize", "towers", *flags, "--save", path, "--json").json
    assert made["goal_chance"] == 1 and made["target_steps"] > 0 and made["relies_on"]
    for row in made["sources"]:
        assert row["chance"] < row["mean_return"] == pytest.approx(row["optimum"], abs=2 * row["return_margin"])
    larger = domain("towers").task(aim=1, n=60)
    ours, rule = (
        oomdp.evaluate(p, larger, episodes=20) for p in (oomdp.load_policy(path), domain("towers").policy("by_hand"))
    )
    assert ours.goal_chance == 1 and ours.mean_return > rule.mean_return - 2 * rule.return_margin
    assert command("evaluate", path, "--set", "n=20", "--json").json["goal_chance"] == 1
    assert "its goal is another" in command("evaluate", path, "--set", "aim=0").err


def test_a_seed_gives_one_policy_and_it_is_stored_with_its_advisor(tmp_path):
    task = task_of(ERRANDS)
    policy = oomdp.generalize(task, seed=3)
    assert policy.terms == oomdp.generalize(task, seed=3).terms
    assert "optimum" in repr(policy.summary) and policy.summary.rows[-1].mean_return.mean > -26
    advice = Feature("advice", concept=primitive(Formula((("x", "Job"),), "x != none", True), task.model), label="best")
    advised = GeneralizedPolicy(
        task, [Term(1.0, ((advice, False),))], Advisor(oomdp.solve(task_of(ERRANDS, "small")).policy, 1.0)
    )
    advised.save(tmp_path / "p.policy")
    runs = [
        oomdp.evaluate(p, episodes=50)
        for p in (advised, oomdp.load_policy(tmp_path / "p.policy"), pickle.loads(pickle.dumps(advised)))
    ]
    assert runs[0].goal_chance == 1 and all(np.array_equal(run.returns, runs[0].returns) for run in runs)
    other = task_of(ERRANDS, n=30).reset(0)
    assert policy(other, 0) in other.task.actions(other)


def test_a_policy_that_circles_strays_until_it_is_out():
    task = task_of(ERRANDS, "small", horizon=20_000)
    left, work = (
        Term(weight, ((Feature("action", label=name), False),)) for weight, name in ((1.0, "left"), (2.0, "work"))
    )
    stubborn = GeneralizedPolicy(task, [left, work], None)
    assert oomdp.evaluate(stubborn).goal_chance == pytest.approx(5 / 9)
    assert oomdp.evaluate(stubborn, episodes=30).goal_chance == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--task", "small"], "no smaller task"), (["--from", "nowhere"], "no policy or policy file `nowhere`")],
)
def test_a_missing_source_gets_a_message(arguments, message):
    assert message in command("generalize", "towers", *arguments).err


def test_a_risk_too_rare_to_see_is_ruled_out():
    text = """
    const n = 1
    class Job { done: bool = false } class Bot { broken: bool = false } object jobs[n]: Job object bot: Bot
    action rush(j: Job) requires not j.done { j.done = true; bot.broken = bernoulli(1e-7); reward -10 }
    action work(j: Job) requires not j.done { j.done = true; reward -price }
    goal not bot.broken and forall j in Job: j.done terminal bot.broken discount 1
    const price = 10.5 task large { const n = 8 } task small { const n = 3 }
    """
    policy = oomdp.generalize(task_of(text))
    assert "never  rush" in str(policy) and oomdp.evaluate(policy).value == pytest.approx(-84)
    assert oomdp.evaluate(oomdp.generalize(task_of(text, price=20))).value == pytest.approx(-80)


def test_the_optimum_beside_it_is_that_of_the_objective():
    small = task_of(ERRANDS, "small", objective="goal_cost")
    assert best_score(small, lambda _: None) == pytest.approx(-1 - 20 / 9)
