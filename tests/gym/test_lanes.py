"""Steps that are vectorised across environments must give what the ordinary ones give."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import data_equivalence
from gymnasium.vector import SyncVectorEnv
from helpers import domain, task_of

import oomdp_lang as oomdp
from oomdp_lang.codegen.lanes import fits_lanes


def reals(envs):
    return np.array([state.array for state in envs.states]).view(np.float64)


def test_cart_poles_keep_step_with_gymnasiums():
    task = domain("cart_pole").task()
    ours, theirs = task.gym(37, autoreset_mode="Disabled"), gymnasium.make_vec("CartPole-v1", 37)
    assert fits_lanes(task.model)
    ours.reset(seed=0), theirs.reset(seed=0)
    theirs.state, is_running = reals(ours).T.copy(), np.ones(37, bool)
    for actions in np.random.default_rng(0).integers(0, 2, (60, 37)):
        terminated, expected = ours.step(actions)[2], theirs.step(actions)[2]
        assert reals(ours)[is_running] == pytest.approx(theirs.state.T[is_running], abs=1e-12, rel=0)
        assert terminated[is_running].tolist() == expected[is_running].tolist()
        is_running &= ~terminated
    assert is_running.sum() < 5


def test_sine_and_cosine_are_right_to_the_last_places():
    task = task_of("class C { x, s, c: real = 0 } object o: C action go { o.s, o.c = sin(o.x), cos(o.x) }")
    generator = np.random.default_rng(0)
    angles = generator.normal(size=3000) * 10 ** generator.uniform(-3, 7, 3000)
    angles = np.concatenate([angles, np.pi / 2 * generator.integers(-(10**5), 10**5, 500), [0, np.pi, 1e-300, 1e30]])
    envs, zeros = task.gym(len(angles)), np.zeros(len(angles), int)
    envs.reset(options={"state": [oomdp.State(task, np.array([x, 0, 0]).tobytes()) for x in angles]})
    envs.step(zeros)
    np.testing.assert_array_max_ulp(reals(envs)[:, 1:], np.column_stack([np.sin(angles), np.cos(angles)]), 2)


def test_lanes_equal_single_environments_to_the_bit():
    task = task_of("""class C { p: (real, real) = (uniform(-1, 1), 0), lit: bool = false } object c: C
        action turn(by: int[-1..1]) requires c.p[0] * by < 1 { c.p += (by * cos(c.p[1]), 1e5 * sin(c.p[0])) }
        action flip { c.lit = not c.lit; if c.lit { reward sqrt(abs(old(c.p[1]))) } }
        goal c.p[0] > 1.5 reward -1 horizon 20""")
    native, synced = task.gym(19), SyncVectorEnv([task.gym] * 19)
    assert fits_lanes(task.model) and data_equivalence(native.reset(seed=1), synced.reset(seed=1), exact=True)
    for actions in np.random.default_rng(0).integers(0, 4, (60, 19)):
        assert data_equivalence(native.step(actions), synced.step(actions), exact=True)
        assert [state.words for state in native.states] == [env.state.words for env in synced.envs]


def test_a_fault_in_one_lane_is_told_as_any_other():
    task = task_of("class C { x: real[0..9] = 1 } object c: C action down { c.x -= 0.75 } action up { c.x += 1 }")
    envs = task.gym(32)
    envs.reset()
    envs.step(np.arange(32) // 21 ^ 1)
    with pytest.raises(oomdp.Fault, match=r"(?s)but is -0.5.*c\(x=0.25\).*action: down"):
        envs.step([1] * 25 + [0] * 7)
