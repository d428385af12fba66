"""Actions with real and array arguments."""

import copy

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import SyncVectorEnv
from helpers import domain, task_of

import oomdp_lang as oomdp
from oomdp_lang.codegen.lanes import fits_lanes

LAMPS = """
enum Hue { red, green, blue }
class Lamp { on: bool = false, heat: real = 0, hue: Hue = red }
object lamps[3]: Lamp
horizon 5
"""
PRESS = """action press(which[Lamp]: bool) requires count(l for l in Lamp if which[l]) <= 1
    { for l in Lamp if which[l] { l.on = bernoulli(0.5); reward 1 } }"""
WARM = "action warm(l: Lamp, by: real[0..0.1]) requires not l.on { l.heat += by }"
PAINT = "action paint(hue[Lamp]: Hue, cost: int[2..4]) { for l in Lamp { l.hue = hue[l] } reward -cost }"
SPACES = {
    "action go(a: real[-1..2], b[Hue]: real) { reward a + b[blue] }": spaces.Box(
        np.float32([-1, *[-np.inf] * 3]), np.float32([2, *[np.inf] * 3])
    ),
    "action order(n: int) { reward n }": spaces.Box(1 - 2**31, 2**31 - 1, (1,), np.int64),
    PRESS: spaces.MultiBinary(3),
    PAINT: spaces.MultiDiscrete([3, 3, 3, 3], start=[0, 0, 0, 2]),
    "action wait {} " + PRESS: spaces.MultiDiscrete([2, 2, 2, 2]),
    f"{WARM} {PRESS} action link(to[Lamp, Hue]: bool) {{}}": spaces.Dict(
        {
            "action": spaces.Discrete(3),
            "warm.l": spaces.Discrete(3),
            "warm.by": spaces.Box(0, 0.1),
            "press.which": spaces.MultiBinary(3),
            "link.to": spaces.MultiBinary([3, 3]),
        }
    ),
}


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("actions", SPACES, ids=range(len(SPACES)))
def test_each_space_passes_check_env_and_a_vector_equals_a_sync_one(actions):
    task = task_of(LAMPS + actions)
    assert task.gym().action_space == SPACES[actions]
    check_env(task.gym(), skip_render_check=True)
    native, synced = task.gym(4), SyncVectorEnv([task.gym] * 4)
    assert data_equivalence(native.reset(seed=3), synced.reset(seed=3), exact=True)
    native.action_space.seed(0)
    for _ in range(30):
        action = native.action_space.sample()
        ours, native = native.step(action), copy.deepcopy(native)
        assert data_equivalence(ours, synced.step(action), exact=True) and not ours[4]["action_clipped"].any()


def test_values_out_of_bounds_are_clipped_and_flagged():
    env = task_of(LAMPS + WARM + PAINT).gym()
    env.reset()
    for lamp, by, is_clipped in [(0, np.float32(0.1), False), (7, 0.1, True), (0.9, np.inf, True), (1, -1, True)]:
        assert env.step({"action": 0, "warm.l": lamp, "warm.by": by})[4]["action_clipped"] == is_clipped
    assert [lamp.heat for lamp in env.state.lamps] == [0.1] * 3
    _, reward, *_, info = env.step({"action": 1, "paint.hue": [2, 0, 1], "paint.cost": 3, "warm.by": 5})
    assert (reward, info["action_clipped"]) == (-3, False)
    assert [lamp.hue for lamp in env.state.lamps] == ["blue", "red", "green"]


def test_an_action_that_breaks_requires_is_replaced_or_raises():
    task = task_of(LAMPS + PRESS)
    envs = task.gym(2000)
    envs.reset(seed=0)
    _, rewards, *_, info = envs.step(np.ones((2000, 3), np.int8))
    assert info["action_replaced"].all() and set(rewards) == {0, 1} and rewards.mean() == pytest.approx(0.75, abs=0.04)
    strict = task.gym(illegal="raise")
    strict.reset()
    assert strict.step(task.action("press", {"lamps[1]": True}))[1] == 1
    with pytest.raises(oomdp.OomdpError, match=r"press.*lamps\[2\].* is not legal"):
        strict.step([1, 0, 1])


@pytest.mark.parametrize(
    "action",
    [0, {}, {"action": 0, "warm.l": 0}, {"action": 1, "press.wich": [0] * 3}, {"action": 1, "press.which": [1]}],
)
def test_what_is_no_action_is_refused_and_changes_nothing(action):
    env = task_of(LAMPS + WARM + PRESS).gym()
    env.reset()
    with pytest.raises(oomdp.OomdpError):
        env.step(action)
    assert [env.step({"action": 1})[3] for _ in range(5)] == [False] * 4 + [True]


@pytest.mark.parametrize("num_envs", [None, 20])
def test_a_fault_names_the_arguments(num_envs):
    task = task_of("class C { x: real[0..1] = 0 } object c: C action add(d: real[0..2]) { c.x += d }")
    env = task.gym(num_envs)
    env.reset()
    for wrong in (np.nan, "much", None):
        with pytest.raises(oomdp.OomdpError):
            env.step(np.full(env.action_space.shape, wrong))
    with pytest.raises(oomdp.Fault, match=r"action: add\(1.5\)"):
        env.step(np.full(env.action_space.shape, 1.5))
    assert fits_lanes(task.model)


def test_the_pendulum_keeps_step_with_gymnasiums():
    ours, theirs = domain("pendulum").task().gym(), gymnasium.make("Pendulum-v1")
    assert (ours.action_space, ours.observation_space) == (theirs.action_space, theirs.observation_space)
    for seed in range(5):
        ours.reset(seed=seed), theirs.reset(seed=seed)
        rod = ours.state.rod
        theirs.unwrapped.state = np.array([np.arctan2(rod.left, rod.up), rod.spin])
        for torque in np.random.default_rng(seed).uniform(-1.99, 1.99, (200, 1)):
            (seen, reward, *ends, _), (expected, their_reward, *their_ends, _) = ours.step(torque), theirs.step(torque)
            assert seen == pytest.approx(expected, abs=1e-6) and ends == their_ends
            assert (reward, ours.state.rod.spin) == pytest.approx((their_reward, theirs.unwrapped.state[1]), abs=1e-9)


def test_a_users_method_plays_real_actions():
    def push(trial):
        trial.env.reset()
        trial.env.step([1.0])
        trial.env.reset()  # Random actions finish the episode.
        while not trial.env.step(trial.env.action_space.sample())[3]:
            pass
        return lambda state: trial.task.action("push", 0.5)

    task = "action push(by: real[0..1]) { reward by } horizon 4 discount 1"
    results = oomdp.run_experiment(oomdp.compile("domain Push " + task), methods=[push], episodes=3, trials=1)
    cut_short, sampled, by_policy = results.methods["push"].returns[0]
    assert 1 < cut_short < 4 and 0 < sampled < 4 and by_policy == 2


def test_an_array_has_numbers_where_states_have():
    env = task_of(LAMPS + PRESS).gym(observation="index")
    state, _ = env.reset()
    assert env.action_space == spaces.Discrete(4) and env.action_names[0] == "press({})"
    assert sorted(len(outcomes) for outcomes in env.P[state].values()) == [1, 2, 2, 2]
    assert [env.step(action)[1] for action in range(4)] == [0, 1, 1, 1]


def test_cells_for_objects_that_do_not_exist_are_ignored():
    task = task_of("""class Fly {} object flies[2]: Fly capacity Fly = 3 terminal count(Fly) == 0
        action swat(hit[Fly]: bool) { for f in Fly if hit[f] { delete f; reward 1 } }""")
    env = task.gym(illegal="raise")
    env.reset()
    assert [env.step(hit)[1:3] for hit in ([1, 0, 1], [1, 1, 1])] == [(1, False), (1, True)]
