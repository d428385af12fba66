"""Gymnasium's own tables and simulators are the outside truth for the domains that copy them."""

from collections import Counter

import gymnasium
import numpy as np
import pytest
from helpers import domain

DEPOTS = ["red", "green", "yellow", "blue"]


def taxi_state(task, env, number):
    row, column, place, destination = env.decode(number)
    rider = {
        "riding": place == 4,
        "waits_at": DEPOTS[destination if place == 4 else place],
        "bound_for": DEPOTS[destination],
    }
    return task.state(cab={"x": column, "y": 4 - row}, rider=rider)


def lake_state(task, env, number):
    row, column = divmod(number, env.ncol)
    return task.state(skater={"x": column, "y": env.nrow - 1 - row})


def cliff_state(task, env, number):
    return task.state(walker={"pos": (number % 12, 3 - number // 12)})


@pytest.mark.parametrize(
    ("name", "task_name", "env_id", "settings", "convert", "live_states"),
    [
        ("taxi", None, "Taxi-v4", {}, taxi_state, 400),
        ("rainy_taxi", None, "Taxi-v4", {"is_rainy": True}, taxi_state, 400),
        ("frozen_lake", "small", "FrozenLake-v1", {}, lake_state, 11),
        ("frozen_lake", "large", "FrozenLake8x8-v1", {}, lake_state, 53),
        ("cliff_walking", "dry", "CliffWalking-v1", {}, cliff_state, 37),
        ("cliff_walking", "wet", "CliffWalking-v1", {"is_slippery": True}, cliff_state, 37),
    ],
)
def test_transitions_equal_the_table(name, task_name, env_id, settings, convert, live_states):
    task, env = domain(name).task(task_name), gymnasium.make(env_id, **settings).unwrapped
    numbers = np.flatnonzero(env.initial_state_distrib).tolist()
    starts = {convert(task, env, number): env.initial_state_distrib[number] for number in numbers}
    assert {state: chance for chance, state in task.starts()} == pytest.approx(starts)
    for number in numbers:
        state = convert(task, env, number)
        for action, outcomes in env.P[number].items():
            expected = Counter()
            for chance, following, reward, ends in outcomes:
                expected[convert(task, env, int(following)), reward, ends] += chance
                numbers += [] if ends or following in numbers else [int(following)]
            ours = {(s, reward, task.is_terminal(s)): chance for chance, s, reward in task.transitions(state, action)}
            assert ours == pytest.approx(dict(expected))
    assert len(numbers) == live_states


@pytest.mark.parametrize(("name", "env_id"), [("cart_pole", "CartPole-v1"), ("mountain_car", "MountainCar-v0")])
def test_continuous_domains_run_in_lockstep(name, env_id):
    ours, theirs, generator, ended = domain(name).task().gym(), gymnasium.make(env_id), np.random.default_rng(0), 0
    for seed in range(10):
        observation, _ = ours.reset(seed=seed)
        theirs.reset(seed=seed)
        theirs.unwrapped.state, is_over = np.array(list(ours.state.objects[0].values())), False
        while not is_over:
            pumps = (ours.action_space.n - 1) * (observation[1] > 0)
            action = int(pumps if seed % 2 else generator.integers(ours.action_space.n))
            (observation, *result, _), (expected, *expected_result, _) = ours.step(action), theirs.step(action)
            assert observation == pytest.approx(expected, abs=1e-6)
            assert result == expected_result
            is_over, ended = any(result[1:]), ended + result[1]
    assert ended >= 5
