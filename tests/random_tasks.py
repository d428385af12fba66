"""Random small tasks of awkward kinds, with an exact score for a policy that does not rely on the solver."""

from typing import NamedTuple

import numpy as np

import oomdp_lang as oomdp

KINDS = ("plain", "wild rewards", "tiny chances", "discount near 1", "free cycles", "rare prizes", "all at once")
HORIZON = 100


class RandomTask(NamedTuple):
    task: oomdp.Task
    chances: np.ndarray
    """By state, action and next state. The last state is terminal."""
    rewards: np.ndarray


def random_task(kind, seed):
    generator = np.random.default_rng([KINDS.index(kind), seed])
    states, actions = int(generator.integers(3, 13)), int(generator.integers(2, 5))

    def has(name):
        return kind == name or (kind == "all at once" and generator.random() < 0.6)

    is_wild, has_tiny, is_patient, is_free, has_prizes = map(has, KINDS[1:6])
    discount = generator.choice([0.999, 0.9999, 1] if is_patient else [0.99, 1] if is_free else [0.5, 0.9, 0.99])
    chances, rewards = np.zeros((2, states, actions, states + 1))
    for pair in np.ndindex(states, actions):
        ends = generator.choice(states + 1, generator.integers(1, 4), replace=False)
        if pair[1] == 0:
            ends = np.union1d(ends[1:], [pair[0] + 1])  # So that every state leads on to the end.
        weights = generator.uniform(0.1, 1, len(ends))
        if has_tiny:
            weights[1:] *= 10 ** generator.uniform(-12, 0, len(ends) - 1)
        paid = generator.uniform(-1, 1, len(ends)) * (10 ** generator.uniform(-9, 12) if is_wild else 1)
        if discount == 1 or is_free:
            paid = np.where(ends == states, paid, -np.abs(paid) * (not is_free or generator.random() < 0.2))
        chances[pair][ends], rewards[pair][ends] = weights / weights.sum(), paid
        if has_prizes and generator.random() < 0.15:
            chance = 10 ** generator.uniform(-2.5, -0.7)
            chances[pair] *= 1 - chance
            chances[pair][states] += chance
            rewards[pair][states] = generator.uniform(2, 20) / chances[pair][states]
    return RandomTask(oomdp.compile(_text(chances, rewards, discount)).task(), chances, rewards)


def _text(chances, rewards, discount):
    states, actions, _ = chances.shape
    return f"""domain Random
    const P = {chances.tolist()}
    const R = {rewards.tolist()}
    class Walker {{ at: int[0..{states}] = 0 }}
    object w: Walker
    action go(a: int[0..{actions - 1}]) {{
      let to = choose(s for s in 0..{states} weighted P[w.at][a][s])
      reward R[w.at][a][to]
      w.at = to
    }}
    terminal w.at == {states}
    discount {discount}
    horizon {HORIZON}"""


def loss_of(policy, made):
    """From 0 for an optimal policy to 1: what it loses, over the sizes of both values. No huge penalty dilutes it."""
    task, shares = made.task, np.zeros(made.chances.shape[:2])
    for state, row in enumerate(shares):
        row[[action.index for action in policy.best_actions(task.state(w={"at": state}))]] = 1
    shares /= shares.sum(axis=1, keepdims=True)
    paid, moves = (made.chances * made.rewards).sum(axis=2), task.discount * made.chances[:, :, :-1]
    best = own = np.zeros(len(shares))
    for _ in range(1000):
        best, own = (paid + moves @ best).max(axis=1), (shares * (paid + moves @ own)).sum(axis=1)
    return (best[0] - own[0]) / (abs(best[0]) + abs(own[0]) or 1)
