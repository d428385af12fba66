import numpy as np
import pytest
from helpers import domain, errors_of, task_of
from scipy.optimize import linear_sum_assignment

import oomdp_lang as oomdp
from oomdp_lang.methods.registry import METHODS, ONLINE
from oomdp_lang.values.linear import store
from oomdp_lang.values.linear.matching import match, new_matcher

BALLS = """const n = 3 class Ball { x, y: real[0..4] = uniform(0, 4) } object balls[n]: Ball class Wind { up: bool = bernoulli(0.5) } object wind: Wind
action push(b: Ball) { b.x = clamp(b.x - uniform(0, 1), 0, 4); reward -b.y } goal forall b in Ball: b.x < 1 horizon 30
features { %s { wind.up, for b in Ball { b.x: 1.5, b.y: 2 } } }"""


def learned(text, episodes=200, **settings):
    return oomdp.learn(task_of(text), method="scratch", learner="sarsa", episodes=episodes, seed=0, **settings).policy


@pytest.mark.parametrize("kind", ["tiles(4)", "smooth_tiles(4)", "memory(4)"])
def test_permuting_objects_changes_no_value(kind):
    policy, generator, compared = learned(BALLS % kind), np.random.default_rng(0), 0
    for seed in range(40):
        state, order = policy.task.reset(seed), generator.permutation(3)
        values = list(policy.q(state).values())
        permuted = list(policy.q(state.replace(balls=[state.balls[i] for i in order])).values())
        assert permuted == pytest.approx([values[i] for i in order] if values else [], rel=1e-12)
        compared += len(set(values)) == 3
    assert compared > 10


def test_the_matchings_cost_equals_scipys():
    generator = np.random.default_rng(0)
    for size in [*range(1, 9)] * 5:
        matcher = new_matcher(size)
        matcher.costs[:] = (
            generator.integers(0, 4, (size, size)) if generator.random() < 0.5 else generator.random((size, size))
        )
        match(matcher, size)
        assert sorted(matcher.partner[:size]) == list(range(size))
        assert matcher.costs[matcher.partner[:size], range(size)].sum() == pytest.approx(
            matcher.costs[linear_sum_assignment(matcher.costs)].sum()
        )


def similarities(vector, exemplars):
    """By brute force: the wind, then three balls."""
    for exemplar in exemplars:
        costs = np.linalg.norm(vector[1:].reshape(3, 1, 2) - exemplar[1:].reshape(1, 3, 2), axis=2)
        yield max(0, 1 - max(abs(vector[0] - exemplar[0]), costs[linear_sum_assignment(costs)].max()))


@pytest.mark.parametrize("limit", [10_000, 80])
def test_indexed_retrieval_equals_brute_force(limit):
    policy = learned(BALLS % f"memory(5, {limit})", 60)
    (memory,), frequencies = policy.values.subsets, policy.values.frequencies
    assert min(limit, 100) <= len(memory["rows"]) <= limit
    compared = 0
    for seed in range(25):
        state = policy.task.reset(seed)
        vector = np.array([state.wind.up, *(part for ball in state.balls for part in (ball.x / 1.5, ball.y / 2))])
        strengths = np.array(list(similarities(vector, memory["exemplars"])))
        assert policy.frequency(state) == pytest.approx(
            strengths @ frequencies[memory["rows"]] / (strengths.sum() or 1)
        )
        compared += strengths.any()
    assert compared > 10


def test_exemplars_keep_their_distance():
    exemplars = learned(BALLS % "memory(5)", 8).values.subsets[0]["exemplars"]
    assert max(max(similarities(one, exemplars[:n]), default=0) for n, one in enumerate(exemplars)) <= 1 - 1 / 4


SPOT = "class S { x: real = 0, done: bool = false } object s: S action go { s.done = true; reward 1 } goal s.done features { %s { s.x: 1 } }"


def test_an_update_spreads_over_one_width_and_never_to_a_far_tile():
    policy = learned(SPOT % "tiles(8)", 1, alpha=1, q0=0)
    places = [0, 0.25, 0.5, 0.75, 1, 2**16, -(2**29)]
    assert [policy.value(policy.task.state(s={"x": x})) for x in places] == [1, 0.75, 0.5, 0.25, None, None, None]
    assert policy.frequency(policy.task.state(s={"x": 0.5})) == 0.5


def test_smooth_tiles_have_no_jumps():
    policy = learned(SPOT % "smooth_tiles(8)", 1, alpha=1, q0=0)
    values = [policy.value(policy.task.state(s={"x": x})) for x in np.linspace(0, 0.8, 201)]
    assert values[0] == pytest.approx(1) and np.abs(np.diff(values)).max() < 0.02


@pytest.mark.parametrize(("name", "good"), [("mountain_car", -150), ("cart_pole", 300)])
@pytest.mark.parametrize("method", ["scratch", "auto"])
def test_the_classics_are_learned_with_default_settings(name, good, method):
    assert oomdp.learn(domain(name).task(), method=method, seed=0).returns[-100:].mean() > good


def aimless_return():
    return oomdp.learn(
        task_of(BALLS % "tiles(4)"), method="scratch", learner="sarsa", seed=0, epsilon=1, epsilon_decay=1
    ).returns.mean()


@pytest.mark.parametrize("method", ONLINE)
@pytest.mark.parametrize("kind", ["tiles(4)", "memory(4)"])
def test_every_method_works_on_every_store(method, kind):
    source = oomdp.learn(task_of(BALLS % kind, n=2), episodes=200, seed=0).policy
    target = task_of(BALLS % kind)
    run = oomdp.learn(target, [source], method, 1000, 0, **METHODS[method].share_of(target.model, None, {"v": 1})[1])
    assert run.returns[-200:].mean() > aimless_return() + 3
    assert method in ("scratch", "value") or run.sources[0].steps.sum() > 10


def test_a_real_without_bounds_gets_an_example_and_never_a_table():
    task = task_of("class S { x: real = 0 } object s: S action go { s.x += uniform(0, 1) }")
    with pytest.raises(
        oomdp.CheckError, match=r"(?s)`x` has no bounds.*features \{ tiles\(8\) \{ for s in S \{ s.x: WIDTH"
    ):
        oomdp.learn(task)
    few = task_of("class S { x: real = 0 } object s: S action go { s.x += 0.5 } goal s.x == 1 features { table }")
    assert oomdp.learn(few, episodes=2).policy.values.kind == "table"


def test_diverging_values_stop_the_run():
    task = domain("mountain_car").task()
    with pytest.raises(oomdp.OomdpError, match="diverged"):
        oomdp.learn(task, method="scratch", alpha=1, trace_decay=1, q0=0, learner="sarsa_lambda", seed=0, episodes=100)


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ("tiles { s.x }", "needs a width"),
        ("tiles { s.x: 0 }", "above 0"),
        ("tile { s.x: 1 }", "did you mean `tiles`"),
        ("tiles { s }", "a feature is a number"),
        ("tiles { uniform(0, 1): 1 }", "draws by chance"),
        ("tiles(0) { s.x: 1 }", "int[1.."),
    ],
)
def test_mistakes_in_features(features, message):
    assert message in errors_of(f"class S {{ x: real = 0 }} object s: S features {{ {features} }}")[0]


def test_keeping_the_columns_of_an_order_changes_no_run(monkeypatch):
    task, runs = domain("reservoir").task(), []
    for slots in (0, 2, 1024):
        monkeypatch.setattr(store, "_MOST_ORDERS", slots)
        run = oomdp.learn(task, method="scratch", steps=60, seed=0)
        runs.append((run.returns, run.policy.values.q))
    np.testing.assert_equal(runs[1:], [runs[0]] * 2)
