import pickle

import numpy as np
import pytest
from helpers import command, domain, task_of

import oomdp_lang as oomdp
from oomdp_lang.generalization.advice import Advisor
from oomdp_lang.search.budget import Budget
from oomdp_lang.search.encoding import encoding_of
from oomdp_lang.search.goal_count import GoalCount
from oomdp_lang.search.halving import TreeSearch
from oomdp_lang.search.network import Perceptron
from oomdp_lang.search.pruning import useful_actions
from oomdp_lang.search.simulation import Model
from oomdp_lang.view.playing import Game

FORD = """
class Car { there, sunk: bool = false } object car: Car
action wait {}
action ford { reward -1; if bernoulli(0.9) { car.there = true } else { car.sunk = true } }
action bridge { reward -5; car.there = true }
goal car.there terminal car.sunk discount 1 horizon 1
"""


def searching(task, sources=(), simulations=400):
    """With no time to prepare, it can neither solve the task nor train."""
    return oomdp.planner(task, list(sources), simulations=simulations, preparation=0)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_search_alone_comes_near_the_optimum_at_any_scale(scale):
    text = f"""
    class Bot {{ x: int[0..6] = 2 }} object bot: Bot
    action go(d: int[-1..1]) {{ if bernoulli(0.8) {{ bot.x = clamp(bot.x + d, 0, 6) }} }}
    reward {scale} * (if bot.x == 6 then 5 else if bot.x == 0 then 1 else 0) objective finite discount 1 horizon 10
    """
    task = task_of(text)
    assert oomdp.evaluate(searching(task, simulations=5000)).value > 0.98 * oomdp.solve(task).value


@pytest.mark.parametrize(
    ("objective", "action"), [("finite", "wait"), ("goal_chance", "bridge"), ("goal_cost", "bridge")]
)
def test_it_follows_the_objective(objective, action):
    task = task_of(FORD, objective=objective)
    assert str(searching(task)(task.reset(0))) == action


def test_it_goes_by_the_steps_left():
    text = """
    class Farm { sown: bool = false } object farm: Farm
    action sow { farm.sown = true } action eat { reward if farm.sown then 3 else 1 } objective finite horizon 5
    """
    task = task_of(text)
    for planner in (searching(task), oomdp.planner(task, simulations=100)):
        assert [str(planner(task.reset(0), steps_left=left)) for left in (1, 3)] == ["eat", "sow"]
    assert planner.guidance == "the exact solution"


def test_it_trains_its_own_guide_and_a_seed_gives_one_result_on_any_workers():
    task = domain("ring").task("large", horizon=20)
    planner = oomdp.planner(task, simulations=100, preparation=1, seed=1)
    one, two = (
        oomdp.evaluate(p, episodes=16, jobs=n) for p, n in ((planner, 1), (pickle.loads(pickle.dumps(planner)), 2))
    )
    assert np.array_equal(one.returns, two.returns) and planner.guidance == "networks that it trained"
    chance = oomdp.evaluate(lambda state: task.action_space.sample(state, state.array.sum()), task, episodes=16)
    assert one.mean_return - one.return_margin > chance.mean_return + chance.return_margin


def test_it_improves_on_a_rule():
    task, rule = domain("cabs").task("large", n=5), domain("cabs").policy("by_hand")
    planner = searching(task, [rule], 12)
    planned, own = (
        [oomdp.evaluate(policy, task, episodes=1, seed=seed).mean_return for seed in range(4)]
        for policy in (planner.__call__, rule)
    )
    assert sum(planned) > sum(own)


def test_an_option_is_a_long_move(monkeypatch):
    monkeypatch.setattr("oomdp_lang.search.halving._DETOURS", 0)
    text = """
    const n = 1
    class Bot { x: int[0..40] = 20 } class Job { x: int[0..40], done: bool = false }
    object bot: Bot object jobs[n]: Job(x = choose(0..40))
    action go(d: int[-1..1]) { bot.x = clamp(bot.x + d, 0, 40) }
    action work(j: Job) requires j.x == bot.x and not j.done { j.done = true }
    goal forall j in Job: j.done reward -1 discount 1 horizon 200
    policy nearest { work(j) for j in Job; go(sign(j.x - bot.x)) for j in Job if not j.done best -abs(j.x - bot.x) }
    task large { const n = 3 } task small {}
    """
    task, advisor = task_of(text), Advisor(oomdp.solve(task_of(text, "small")).policy, 1.0)
    state, model = task.state(jobs=[{"x": 13}, {"x": 23}, {"x": 40}]), Model(task, 0)
    guide = oomdp.Domain(task.model.program).policy("nearest").for_task(task)
    chosen = [
        TreeSearch(model, guide, each, Budget(0, 8)).decide(state.array.copy(), 200, 0, 0) for each in (None, advisor)
    ]
    assert [(str(task.action_space.at(action)), values[action]) for action, values in chosen] == [
        ("go(1)", -43),
        ("go(-1)", -37),
    ]


def test_actions_that_never_do_anything_are_found():
    text = """
    class Bot { x: int[0..19] = 0 } object bot: Bot
    action wait {} action move(a: int[0..19], b: int[0..19]) { if bot.x == a and b == a + 1 { bot.x = b } }
    """
    model = Model(task := task_of(text), 0)
    kept, preconditions = useful_actions(model, encoding_of(model), 0, lambda _: 0.0)
    assert [str(task.action_space.at(n)) for n in kept] == ["wait", *(f"move({a}, {a + 1})" for a in range(19))]
    assert preconditions[1:].tolist() == list(range(19))


def test_the_network_learns_exclusive_or():
    inputs = np.array([[0, 0, 1], [0, 1, 1], [1, 0, 1], [1, 1, 1]], np.float32)
    network = Perceptron(3, 2, np.zeros((1, 0), np.float32), np.random.default_rng(0))
    wanted = np.array([[0], [1], [1], [0]], np.float32)
    for _ in range(300):
        network.descend(network.predict(inputs) - wanted, 3e-3)
    assert network.predict(inputs) == pytest.approx(wanted, abs=0.02)


def test_outputs_with_a_part_in_common_learn_together():
    parts, inputs = np.array([[1], [1], [0]], np.float32), np.eye(2, dtype=np.float32)[[1]]
    network, first = Perceptron(2, 1, parts, np.random.default_rng(0)), np.array([0])
    for _ in range(300):
        network.descend(network.predict(inputs, first) - 1, 3e-3)
    network.settle()
    assert network.predict(inputs)[0] == pytest.approx([1, 0.5, 0], abs=0.05)


def test_the_goal_count_leads_to_a_goal_that_chance_never_meets():
    task = task_of(
        """class Dial { at: int[0..5] = 0, wanted: int[0..5] }
        object dials[i in 0..11]: Dial(wanted = 1 + i % 5)
        action turn(d: Dial, to: int[0..5]) { if bernoulli(0.8) { d.at = to } }
        prop is_set(d: Dial) = d.at == d.wanted
        goal dials[0].at > 0 and (forall d in Dial: d.wanted > 1 implies is_set(d))
        reward -1 objective goal_cost horizon 60"""
    )
    assert GoalCount(task, task.reset(0).array[None].copy()).least == 1 + 9
    planners = [oomdp.planner(task, simulations=20, preparation=seconds) for seconds in (0, 0.3)]
    assert [oomdp.evaluate(planner, episodes=4).goal_chance for planner in planners] == [0, 1]


def test_costs_do_not_hide_a_far_reward():
    text = """
    class Cart { x: real = 0, paid: bool = false } object cart: Cart
    action drive(push: real[-1..1], dig: bool) {
      reward -0.02 * push * push - (if dig then 1 else 0)
      if dig and cart.x > 20 and not cart.paid { cart.paid = true; reward 3 }
      cart.x += push
    }
    discount 1 horizon 31
    """
    planner = oomdp.planner(task_of(text), simulations=50, preparation=2)
    assert 0.95 * (best := 3 - 1 - 30 * 0.02 * (20 / 30) ** 2) < oomdp.evaluate(planner, episodes=1).mean_return <= best


def test_it_swings_the_pendulum_up():
    task = domain("pendulum").task()
    planner = searching(task, simulations=300)
    for policy in (planner, lambda state: planner(state)):
        assert oomdp.evaluate(policy, task, episodes=3).returns.min() > -400


def test_joint_real_actions_stay_legal():
    text = """
    class Field { yield_: real } object fields[i in 1..12]: Field(yield_ = i)
    action water(q[Field]: real[0..1]) requires sum(q[f] for f in Field) <= 2 { reward sum(q[f] * f.yield_ for f in Field) }
    discount 1 horizon 2
    """
    assert 0.9 * 46 < oomdp.evaluate(searching(task_of(text), simulations=20_000), episodes=1).mean_return <= 46


def test_a_fault_that_a_simulation_meets_is_raised():
    task = task_of("class Cup { n: int[0..2] = 0 } object cup: Cup action pour { cup.n += 1 } action wait {} horizon 9")
    with pytest.raises(oomdp.Fault, match="must be int"):
        oomdp.evaluate(searching(task), episodes=1)


def test_the_commands(tmp_path):
    facts = command("plan", "ring", "--from", "by_hand", "--simulations", 20, "--episodes", 2, "--json").json
    assert facts["guidance"] == "the policy `by_hand`" and facts["mean_return"] > 600 and facts["return_margin"] > 0
    results = oomdp.run_experiment(oomdp.compile("domain Ford" + FORD), methods=["plan"], episodes=3, trials=2)
    assert np.array_equal(results.methods["plan"].returns, np.zeros((2, 3)))
    assert "name another last" in command("run", "taxi", "--method", "plan", "--save", tmp_path / "p.policy").err
    task = task_of(FORD)
    assert "Enter takes wait; its values: wait 0, ford -1, bridge -5" in Game(task, 0, False, searching(task)).look()


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"seconds": 1, "simulations": 1}, "not in both"),
        ({"seconds": float("nan")}, "must be a number"),
        ({"sources": "x"}, "no task"),
    ],
)
def test_bad_arguments_get_a_message(keywords, message):
    with pytest.raises(oomdp.OomdpError, match=message):
        oomdp.planner(task_of(FORD), **keywords)


def test_few_legal_actions_get_tree_search_where_each_state_numbers_its_own():
    task = task_of(
        """class Lamp { off: bool }
        object lamps[i in 0..23]: Lamp(off = i < 3)
        action press(w[Lamp]: bool) requires forall l in Lamp: w[l] implies l.off {
          for l in Lamp if w[l] { l.off = false }
        }
        goal forall l in Lamp: not l.off
        reward -1 discount 1 horizon 4"""
    )
    policy, state = oomdp.planner(task, simulations=100, preparation=0), task.reset(0)
    assert task.action_space.goes_by_state and len(policy.q(state)) == 8
    assert task.is_goal(task.step(state, policy(state))[0])
