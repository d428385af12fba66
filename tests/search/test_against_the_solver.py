"""Each part of the tree search alone, with the exact solver as the truth."""

import numpy as np
import pytest
from helpers import task_of

import oomdp_lang as oomdp
from oomdp_lang.search import halving
from oomdp_lang.search.budget import Budget
from oomdp_lang.search.halving import TreeSearch
from oomdp_lang.search.remainder import Remainder
from oomdp_lang.search.simulation import Model

POTS = """
class Pot { heat: int[0..2] = 0 } object pots[4]: Pot
action warm(p: Pot) requires p.heat < 2 { reward -1; if bernoulli(0.8) { p.heat += 1 } }
action serve(p: Pot) requires p.heat > 0 { reward if p.heat == 2 then 9 else 2; p.heat = 0 }
objective finite discount 0.9 horizon 5
"""
LEDGE = """
class Bot { x: int[0..4] = 0, fallen: bool = false } object bot: Bot
action creep { reward -1; if bernoulli(0.5) { bot.x += 1 } }
action leap { reward -1; if bernoulli(0.8) { bot.x = min(4, bot.x + 2) } else { bot.fallen = true } }
goal bot.x == 4 terminal bot.fallen objective finite discount 1 horizon 6
reward if bot.x == 4 then 20 else 0
"""
ERRANDS = """
const places = [21, 18, 25, 9, 40, 31]
class Bot { x: int[0..40] = 20 } class Job { x: int[0..40], done: bool = false }
object bot: Bot object jobs[i in 0..5]: Job(x = places[i])
action go(d: int[-1..1]) { bot.x = clamp(bot.x + d, 0, 40) }
action work(j: Job) requires j.x == bot.x and not j.done { j.done = true }
goal forall j in Job: j.done reward -1 discount 1 horizon 200
policy nearest { work(j) for j in Job; go(sign(j.x - bot.x)) for j in Job if not j.done best -abs(j.x - bot.x) }
"""


def without_remainders(task, simulations, guide=None):
    model = Model(task, 0)
    model.has_few_outcomes = False
    search = TreeSearch(model, guide, None, Budget(0, simulations))
    return lambda state, left: search.decide(state.array.copy(), left, left, 0)


@pytest.mark.parametrize("text", [POTS, LEDGE])
def test_a_remainder_has_the_optimal_values(text):
    model = Model(task := task_of(text), 0)
    remainder, best = Remainder(model, model.simulator(), Budget(0, 10_000)), oomdp.solve(task)
    action, values = remainder.decide(task.reset(0).array.copy(), task.horizon, 0)
    assert values[action] == pytest.approx(best.value)
    planner = oomdp.planner(task, simulations=10_000, preparation=0)
    assert planner.guidance == "none" and oomdp.evaluate(planner).value == pytest.approx(best.value)


def test_a_remainder_gives_up_beyond_its_share_of_the_budget():
    model = Model(task := task_of(POTS), 0)
    remainder, state = Remainder(model, model.simulator(), Budget(0, 4)), task.reset(0).array.copy()
    assert remainder.decide(state, 5, 0) is None
    assert list(remainder.decide(state, 1, 0)[1].values()) == pytest.approx([-1] * 4)


def test_actions_with_the_same_outcomes_count_once():
    text = "class Bot { x: int[0..3] = 0 } object bot: Bot action go(d: int[-3..2]) { bot.x = clamp(bot.x + d, 0, 3) }"
    model = Model(task := task_of(text), 0)
    kept = Remainder(model, model.simulator(), Budget(0, 1)).distinct(task.reset(0).array.copy(), np.arange(6), 6)
    assert [str(task.action_space.at(number)) for number in kept] == ["go(-3)", "go(1)", "go(2)"]


def test_a_tree_of_keys_finds_the_optimal_value_under_any_names():
    task = task_of(POTS)
    best = oomdp.solve(task_of(POTS.replace("pots[4]: Pot", "pots[i in 0..3]: Pot(heat = i % 2)"))).value
    decide = without_remainders(task, 20_000)
    for heats in ((0, 1, 0, 1), (1, 0, 0, 1), (1, 1, 0, 0)):
        state = task.state(pots=[{"heat": heat} for heat in heats])
        action, values = decide(state, task.horizon)
        assert len(task.actions(state)) == 6 and len(values) == 3
        assert values[action] == pytest.approx(best, rel=0.02)


def test_detours_reorder_errands_as_the_optimum_does(monkeypatch):
    task = task_of(ERRANDS)
    rule = oomdp.Domain(task.model.program).policy("nearest").for_task(task)

    def earned():
        decide, state, steps = without_remainders(task, 2000, rule), task.reset(0), 0
        while not task.is_terminal(state):
            state, steps = task.step(state, decide(state, task.horizon - steps)[0])[0], steps + 1
        return -steps

    best = oomdp.solve(task).value
    assert earned() == pytest.approx(best)
    monkeypatch.setattr(halving, "_DETOURS", 0)
    assert earned() < best - 1
