from collections import Counter

import numpy as np
import pytest
from helpers import task_of
from scipy.stats import chisquare

from oomdp_lang.codegen.common_numbers import synchronised_unit
from oomdp_lang.codegen.functions import emit_step
from oomdp_lang.runtime.compiled import Compiled
from oomdp_lang.runtime.state import State

COINS = """
class Coin { heads: int[0..9] = 0 } object coins[3]: Coin
effect toss(c: Coin) { if bernoulli(0.5) { c.heads += 1 } }
action loops { for i in 0..1 { for c in Coin { toss(c) } } }
action in_turn(c: Coin) { toss(c); toss(c); if c.heads == 1 { toss(c) } else { c.heads += choose(0..2) } }
action until(c: Coin) { while c.heads < 4 and bernoulli(0.6) at most 5 { c.heads += 1 } }
action fold(c: Coin) { c.heads = count(d for d in Coin if bernoulli(0.3)) + binomial(2, 0.5) }
action spare(spared: Coin) { for c in Coin if c != spared { toss(c) } }
after { random { 0.5: { for c in Coin { toss(c) } } else: {} } }
"""


@pytest.fixture(scope="module")
def step():
    task = task_of(COINS)
    code = Compiled(synchronised_unit(task.layout, "step", emit_step)[0], task.model)

    def following(action, seed):
        words = np.empty(task.layout.size, np.int64)
        code.run("step", start.words, number(action), words, list, seed)
        return State(task, words.tobytes())

    start, number = task.reset(0), task.action_space.index
    return task, following


@pytest.mark.parametrize("action", ["loops", "in_turn(coins[0])", "until(coins[0])", "fold(coins[0])"])
def test_the_draws_of_a_step_are_independent(step, action):
    task, following = step
    exact, seen = task.transitions(task.reset(0), action), Counter(following(action, seed) for seed in range(3000))
    assert chisquare([seen[state] for _, state, _ in exact], [3000 * chance for chance, _, _ in exact]).pvalue > 1e-3


def test_a_skipped_draw_moves_no_other(step):
    task, following = step
    for seed in range(50):
        first, second = (following(f"spare(coins[{spared}])", seed) for spared in (0, 1))
        assert task.evaluate("coins[2].heads", first) == task.evaluate("coins[2].heads", second)
