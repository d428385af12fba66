import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import SyncVectorEnv
from helpers import CASES, bundled_tasks, domain, task_of

import oomdp_lang as oomdp
import oomdp_lang.gym


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize(("name", "task"), bundled_tasks())
def test_every_bundled_task_passes_check_env(name, task):
    env = domain(name).task(task).gym()
    check_env(env, skip_render_check=True)
    assert len(env.observation_names) == env.observation_space.shape[0]


@pytest.mark.filterwarnings("ignore:.*WARN")
@pytest.mark.parametrize("observation", ["vector", "objects", "propositions"])
def test_gymnasium_makes_bundled_domains(observation):
    env = gymnasium.make("oomdp/puddles-v0", task="two", observation=observation)
    check_env(env, skip_render_check=True)
    envs = gymnasium.make_vec("oomdp/puddles-v0", 3, observation=observation, overrides={"puddle_count": 1})
    assert envs.reset(seed=0)[0] in envs.observation_space
    assert envs.unwrapped.task.signature["Puddle"] == 1


@pytest.mark.parametrize("observation", ["vector", "propositions"])
@pytest.mark.parametrize("name", ["taxi", "blocks", "puddles"])
def test_each_number_of_an_observation_is_what_its_name_says(name, observation):
    task = domain(name).task()
    env = task.gym(observation=observation)
    env.reset(seed=0)
    for action in (1, 2, 3):
        observed, *_, info = env.step(action)
    assert observed.tolist() == list(task.evaluate(f"({', '.join(env.observation_names)})", env.state))
    assert info["action_mask"].tolist() == task.action_mask(env.state).tolist() == env.action_masks().tolist()


@pytest.mark.parametrize("name", ["blocks", "sysadmin", "cart_pole", "frozen_lake"])
def test_the_vector_environment_equals_a_sync_vector_env(name):
    task = domain(name).task(horizon=12)
    native, synced = task.gym(num_envs=5), SyncVectorEnv([task.gym] * 5)
    assert native.metadata["autoreset_mode"] == synced.metadata["autoreset_mode"]
    assert data_equivalence(native.reset(seed=3), synced.reset(seed=3), exact=True)
    native.action_space.seed(0)
    ends = 0
    for number in range(80):
        actions = native.action_space.sample()
        ours = native.step(actions)
        assert data_equivalence(ours, synced.step(actions), exact=True)
        ends += (ours[2] | ours[3]).sum()
        if number == 40:
            some = [env.reset(options={"reset_mask": np.arange(5) < 2})[0] for env in (native, synced)]
            assert data_equivalence(*some, exact=True)
    assert ends > 20


def test_a_masked_action_is_replaced_by_a_legal_one_or_raises():
    task = task_of("action no requires false {} action one { reward 1 } action two { reward 2 }")
    envs = task.gym(num_envs=2000)
    envs.reset(seed=0)
    _, rewards, *_, info = envs.step(np.zeros(2000, int))
    assert info["action_replaced"].all() and set(rewards) == {1, 2} and rewards.mean() == pytest.approx(1.5, abs=0.05)
    strict = task.gym(illegal="raise")
    strict.reset()
    assert not strict.step(1)[4]["action_replaced"]
    with pytest.raises(oomdp.OomdpError, match="`no` is not legal"):
        strict.step(0)


@pytest.mark.parametrize("action", [-1, 6, 2**70, 0.5, None, "fly"])
def test_what_is_no_action_is_refused_and_changes_nothing(action):
    env = domain("taxi").task().gym()
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset(seed=0)
    before = env.state
    with pytest.raises(oomdp.OomdpError):
        env.step(action)
    assert env.state == before


def test_a_start_that_is_terminal_ends_at_the_first_step_for_nothing():
    env = task_of("action go { reward 5 } goal true").gym()
    env.reset()
    assert env.step(0)[1:4] == (0, True, False)


def test_a_fault_names_the_state_and_the_action():
    env = oomdp.load(CASES / "invalid" / "run_division_by_zero.oomdp").task().gym()
    env.reset(options={"state": env.task.state(robot={"pos": 2})})
    with pytest.raises(oomdp.Fault, match=r"(?s)division by zero.*robot\(pos=2\).*action: go"):
        env.step(0)


@pytest.mark.parametrize("num_envs", [None, 3])
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_alike_and_by_itself(num_envs, duplicate):
    env = domain("sysadmin").task().gym(num_envs)
    env.reset(seed=1)
    action = np.zeros(3, int) if num_envs else 0
    env.step(action)
    twin = duplicate(env)
    assert data_equivalence(*([each.step(action) for _ in range(60)] for each in (twin, env)), exact=True)
