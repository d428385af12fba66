"""What users of Gymnasium expect: its limit on steps, its wrappers, options of `reset`, and faithful observations."""

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import SyncVectorEnv
from helpers import domain, task_of

import oomdp_lang as oomdp
from oomdp_lang.gym import threads

TAXI = "oomdp/taxi-v0"


def length(env):
    """Of an episode of the first action, which never delivers the passenger. None stands for over 600."""
    env.reset(seed=0)
    return next((step for step in range(1, 601) if np.all(env.step(0 * env.action_space.sample())[3])), None)


@pytest.mark.parametrize(("asked", "steps"), [(None, 200), (7, 7), (500, 500), (-1, None)])
def test_max_episode_steps_replaces_the_horizon(asked, steps):
    task = domain("taxi").task()
    for env in (gymnasium.make(TAXI, max_episode_steps=asked), task.gym(max_episode_steps=asked)):
        assert env.spec.max_episode_steps == length(env) == steps
        assert length(gymnasium.make(env.spec)) == length(gymnasium.make_vec(env.spec, 2)) == steps
        assert length(gymnasium.make(env.spec, max_episode_steps=300)) == 300
    for mode in (None, "sync"):
        assert length(gymnasium.make_vec(TAXI, 2, mode, max_episode_steps=asked)) == steps
    assert length(task.gym(2, max_episode_steps=asked)) == steps


def test_time_aware_observation_knows_the_horizon_of_the_task():
    made = gymnasium.make("oomdp/frozen_lake-v0", overrides={"horizon": 50})
    for env, horizon in ((made, 50), (domain("taxi").task().gym(observation="objects"), 200)):
        timed = wrappers.TimeAwareObservation(env, flatten=False, normalize_time=True)
        timed.reset(seed=0)
        assert timed.step(0)[0]["time"] == pytest.approx(1 / horizon)


@pytest.mark.parametrize("name", ["RecordEpisodeStatistics", "NormalizeObservation", "FlattenObservation"])
def test_wrappers_give_the_same_on_the_native_vector_as_on_a_sync_one(name):
    wrap, task = getattr(wrappers.vector, name), domain("taxi").task(horizon=5)
    ours, theirs = wrap(task.gym(3)), wrap(SyncVectorEnv([task.gym] * 3))
    assert data_equivalence(ours.reset(seed=1), theirs.reset(seed=1))
    for actions in np.random.default_rng(0).integers(0, 6, (20, 3)):
        assert data_equivalence(ours.step(actions)[:4], theirs.step(actions)[:4])
    assert "autoreset_mode" not in task.gym().metadata


def test_a_vector_starts_from_given_states():
    task = task_of("class C { n: int[0..9] = 0 } object c: C action up { c.n += 1 } goal c.n == 9")
    envs, (three, nine) = task.gym(3), (task.state(c={"n": n}) for n in (3, 9))
    options = {"state": three}
    assert data_equivalence(envs.reset(options=options), SyncVectorEnv([task.gym] * 3).reset(options=options))
    assert envs.reset(options={"state": [nine, None, three]})[0].ravel().tolist() == [9, 0, 3]
    assert envs.reset(options={"state": three, "reset_mask": [False, True, False]})[0].ravel().tolist() == [9, 3, 3]
    for wrong in ({"state": [three]}, {"state": [three, three, 3]}, {"states": three}):
        with pytest.raises(oomdp.OomdpError):
            envs.reset(options=wrong)
    observed, _, terminated, *_ = envs.step([0, 0, 0])
    assert (observed.ravel().tolist(), terminated.tolist()) == ([9, 4, 4], [True, False, False])


@pytest.mark.parametrize("settings", [{"max_episode_steps": 0}, {"max_episode_steps": 2.5}, {"horizon": 5}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(oomdp.OomdpError, match=next(iter(settings))):
        gymnasium.make_vec(TAXI, 2, **settings)


@pytest.mark.parametrize(
    ("kind", "start", "dtype"),
    [("int[0..16777216]", 2**24 - 1, "f4"), ("int[-99999999..0]", -(2**24) - 1, "f8"), ("int", 2**53 - 1, "f8")],
)
@pytest.mark.parametrize("num_envs", [None, 2])
def test_every_int_is_observed_exactly(kind, start, dtype, num_envs):
    task = task_of(
        f"class C {{ n: ({kind}, real) = ({start}, 0.5), on: bool = true }} object c: C action up {{ c.n += (1, 0) }}"
    )
    for observation, numbers in (("vector", lambda seen: seen), ("objects", lambda seen: seen["c"])):
        env = task.gym(num_envs, observation=observation)
        seen = env.reset()[0], env.step(0 * env.action_space.sample())[0]
        assert [numbers(each).ravel()[:3].tolist() for each in seen] == [[start, 0.5, 1], [start + 1, 0.5, 1]]
        assert numbers(seen[1]).dtype == dtype and seen[1] in env.observation_space


def test_an_int_that_no_float_holds_is_a_fault():
    env = task_of(f"class C {{ n: int = {2**53} }} object c: C action up {{ c.n += 1 }}").gym()
    env.reset()
    with pytest.raises(oomdp.Fault, match=f"`n` is {2**53 + 1}"):
        env.step(0)


@pytest.mark.parametrize(("limit", "ends"), [(None, (3, True, True)), (2, (2, False, True)), (9, (3, True, False))])
def test_a_finite_horizon_also_terminates(limit, ends):
    env = task_of("action wait {} objective finite horizon 3").gym(max_episode_steps=limit)
    env.reset()
    assert next((n, *step[2:4]) for n in range(1, 10) if any((step := env.step(0))[2:4])) == ends


def test_results_do_not_depend_on_the_number_of_threads(monkeypatch):
    task, runs = domain("sysadmin").task(horizon=4), []
    monkeypatch.setattr(threads, "SECONDS_A_SHARE", 1e-12)
    monkeypatch.setattr(threads, "_STEPS_ALONE", 0)
    for cores in (1, 2, 5):
        monkeypatch.setattr(threads, "core_count", lambda cores=cores: cores)
        envs = task.gym(11)
        envs.reset(seed=0)
        runs.append([envs.step(actions) for actions in np.random.default_rng(0).integers(0, 6, (20, 11))])
        with pytest.raises(oomdp.OomdpError, match="not 6"):
            envs.step([0] * 10 + [6])
        runs[-1].append(envs.step([0] * 11))
    assert data_equivalence(runs[0], runs[1], exact=True) and data_equivalence(runs[0], runs[2], exact=True)
