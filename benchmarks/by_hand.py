"""What a researcher would write without oomdp-lang."""

import gymnasium
import numba
import numpy as np

import oomdp_lang as oomdp


def tables_of(task):
    """The next states, rewards, ends and starts of a task without chance in its steps."""
    graph = oomdp.explore(task)
    model = graph.to_scipy()
    following = np.column_stack([step.argmax(axis=1) for step in model.P])
    return following, model.R, graph.mdp.is_terminal(), np.flatnonzero(model.start)


@numba.njit(inline="always")
def _draw(word):
    word = word * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return word, np.int64(word >> np.uint64(11)) * 2.0**-53


@numba.njit(error_model="numpy")
def q_learning(following, rewards, ends, starts, steps):
    q, state, word = np.zeros(rewards.shape), starts[0], np.uint64(1)
    for _ in range(steps):
        word, point = _draw(word)
        action = 0
        for other in range(1, q.shape[1]):
            action = other if q[state, other] > q[state, action] else action
        if point < 0.1:
            action = int(point * 10 * q.shape[1])
        after = following[state, action]
        best = q[after, 0]
        for other in range(1, q.shape[1]):
            best = max(best, q[after, other])
        q[state, action] += 0.1 * (rewards[state, action] + 0.99 * best - q[state, action])
        state = after
        if ends[state]:
            word, point = _draw(word)
            state = starts[int(point * len(starts))]
    return q


def tile_coded_sarsa(steps):
    """Eight tilings of Gymnasium's mountain car, in NumPy."""
    env, generator, tilings = gymnasium.make("MountainCar-v0"), np.random.default_rng(0), np.arange(8)
    low, high = env.observation_space.low, env.observation_space.high
    offsets, weights = np.outer(tilings, [1, 3]) % 8 / 8, np.zeros((8 * 81, 3))

    def choose(observation):
        rows = 81 * tilings + ((observation - low) / (high - low) * 8 + offsets).astype(int) @ (9, 1)
        values = weights[rows].sum(axis=0)
        action = generator.integers(3) if generator.random() < 0.1 else values.argmax()
        return rows, action, values[action]

    rows, action, value = choose(env.reset(seed=0)[0])
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = env.step(action)
        following = choose(observation)
        weights[rows, action] += 0.1 / 8 * (reward + 0.99 * following[2] * (not terminated) - value)
        rows, action, value = choose(env.reset()[0]) if terminated or truncated else following
