from functools import cache

import numpy as np
import pytest
from helpers import command, domain, task_of

import oomdp_lang as oomdp

# Regret in thousands with its 95% margin, from an independent tabular implementation on the same layouts.
REFERENCE = {
    ("puddles", "from_two"): {
        "scratch": (19.4, 0.2),
        "opt": (5.4, 0.4),
        "opt_one": (13.3, 0.6),
        "prql": (15.0, 0.8),
        "sso": (18.7, 0.2),
    },
    ("puddles", "from_one"): {"opt": (7.0, 0.5), "opt_one": (13.5, 0.6), "prql": (17.6, 1.1), "sso": (18.7, 0.2)},
    ("switches", "from_one"): {"scratch": (85.4, 1.0), "opt": (32.3, 1.9), "prql": (135.1, 4.3), "sso": (83.5, 1.2)},
    ("office", "c_from_a_b"): {"scratch": (66.3, 0.3), "opt": (11.1, 1.2), "prql": (88.5, 1.1), "sso": (66.3, 0.5)},
    ("office", "g_from_a"): {"scratch": (135.7, 1.2), "opt": (137.6, 1.0)},
}


@cache
def regrets(name, experiment, trials=50, **settings):
    results = oomdp.run_experiment(domain(name), experiment, trials=trials, jobs=1, **settings)
    return {label: np.array(own.measures["regret"]) / 1000 for label, own in results.methods.items()}


@pytest.mark.parametrize("row", REFERENCE, ids="-".join)
def test_the_thesis_methods_agree_with_the_reference(row):
    for method, (mean, margin) in REFERENCE[row].items():
        ours, our_margin = regrets(*row, methods=tuple(REFERENCE[row]))[method]
        assert abs(ours - mean) <= 1.5 * (margin + our_margin), method


def test_auto_beats_opt_and_its_own_baseline_and_shrugs_off_a_misleading_source():
    rows = [regrets(*row, trials=20, source_method="auto", methods=("opt", "auto", "auto_alone")) for row in REFERENCE]
    over_opt, over_alone = (
        np.array([row["auto"][0] / row[other][0] for row in rows]) for other in ("opt", "auto_alone")
    )
    assert over_opt.max() < 0.25
    assert over_alone.max() < 1.15 and np.exp(np.log(over_alone).mean()) < 0.5


LINE = """const top = 3 class W { x: int[0..9] = 0 } object w: W
action go { w.x += 1 } action wait { reward -100 } goal w.x == top reward w.x discount 0.5"""


def test_an_option_runs_until_its_source_ends_and_updates_every_step_with_the_whole_return():
    source, target = oomdp.solve(task_of(LINE, reward=0, discount=1, top=2)).policy, task_of(LINE, horizon=2)
    # In the second episode the option's values, 1 + 2/2 and 2, are what the actions bootstrap from.
    for seed in range(20):
        run = oomdp.learn(target, [source], "opt", 2, seed, alpha=1, q0=0, epsilon=0, tau=0, iota=1e9)
        if run.sources[0].steps.sum() == 4:
            break
    assert run.sources[0].steps.sum() == 4
    assert [run.policy.q(target.state(w={"x": x}))[target.action("go")] for x in (0, 1)] == [2, 2]
    assert run.policy.frequency(target.reset(0)) == 4


def test_a_state_below_v_cannot_start_an_option():
    source = oomdp.learn(task_of(LINE), method="scratch", episodes=10, seed=0).policy
    used = [oomdp.learn(task_of(LINE), [source], "opt", 50, 0, v=v).sources[0].steps.sum() for v in (10, 21)]
    assert used[0] > 0 == used[1]


def test_an_option_takes_the_sources_best_action_that_is_legal():
    text = """const open = true class S { done: bool = false } object s: S goal s.done
    action best requires open { s.done = true; reward 3 } action good { s.done = true; reward 2 } action bad { s.done = true }"""
    source = oomdp.solve(task_of(text)).policy
    run = oomdp.learn(task_of(text, open=False), [source], "prql", 300, 0, temperature_step=0, q0=-1, alpha=0)
    assert run.sources[0].steps.sum() > 100
    assert (run.returns == 2).sum() >= run.sources[0].steps.sum() + 40


def test_a_running_option_keeps_its_objects_while_their_order_changes():
    text = """const n = 1 class C { v: int[0..4] = 0 } object cs[n]: C
    action fill(c: C) { c.v = min(c.v + 1, 4) } action spill(c: C) { c.v = 0 } goal exists c in C: c.v == 4 reward -1"""
    source, target = oomdp.solve(task_of(text)).policy, task_of(text, n=3)
    runs = [oomdp.learn(target, [source], "opt", 1, seed, tau=0, iota=1e9, epsilon=0) for seed in range(30)]
    at_once = [run for run in runs if run.sources[0].steps.sum() == run.steps[0]]
    assert len(at_once) > 5 and {run.steps[0] for run in at_once} == {4}


def test_defaults_follow_the_scale_of_the_rewards():
    def run(method, first_method, scale):
        reward = f"{scale} * (if goal then 1 else if exists p in Puddle: wet(agent, p) then -5 else -1)"
        source = oomdp.learn(domain("puddles").task("two", reward=reward, slip=0.2), method=first_method, seed=0).policy
        return oomdp.learn(domain("puddles").task(reward=reward, slip=0.2), [source], method, 300, 0)

    for methods, tolerance in ((("opt", "scratch"), 0.1), (("auto", "auto"), 0)):
        small, large = run(*methods, 1 / 128), run(*methods, 128)
        assert large.parameters["q0"] == pytest.approx(small.parameters["q0"] * 128**2, rel=1e-3)
        assert large.steps.sum() == pytest.approx(small.steps.sum(), rel=tolerance)


def test_value_transfer_starts_from_the_mean_of_the_mapped_values():
    source, target = domain("puddles").task("two"), domain("puddles").task()
    solved = oomdp.solve(source).policy
    run = oomdp.learn(target, [solved], "value", 300, 0, alpha=0)
    state = target.reset(0)
    expected = np.mean(
        [list(solved.q(mapping.state(state)).values()) for mapping in oomdp.mappings(source, target)], axis=0
    )
    assert list(run.policy.q(state).values()) == pytest.approx(expected)


def test_given_mappings_are_the_only_ones():
    source, target = domain("puddles").task("two"), domain("puddles").task()
    run = oomdp.learn(target, [oomdp.solve(source).policy], "opt", 20, 0, mappings=[oomdp.mappings(source, target)[2]])
    assert len(run.sources[0].mappings) == 1 and run.sources[0].steps.sum() > 0


def test_a_subgoal_option_is_learned_and_used(tmp_path):
    path = tmp_path / "taxi with an option.oomdp"
    path.write_text(domain("taxi").program.sources[0].text + "option fetch { goal rider.riding }", encoding="utf-8")
    subtask = oomdp.load(path).task().subgoal("fetch")
    assert oomdp.solve(subtask).goal_chance == 1 and 0.9 < oomdp.solve(subtask).value < 1
    methods = command(
        "run", path, "--method", "scratch", "--method", "opt", "--episodes", 300, "--source-episodes", 3000, "--json"
    ).json["methods"]
    assert methods["opt"]["sources"][0]["name"] == "fetch"
    assert methods["opt"]["jumpstart"]["mean"] > 0


def early_return(target, sources, episodes=30):
    return np.mean([oomdp.learn(target, sources, episodes=episodes, seed=seed).returns.mean() for seed in range(5)])


def test_auto_uses_a_source_with_more_objects():
    puddles = domain("puddles")
    assert early_return(puddles.task("one"), [oomdp.solve(puddles.task()).policy]) > 0.5 * early_return(
        puddles.task("one"), []
    )


def test_auto_lets_a_sibling_class_stand_in():
    text = """const cats = 1 class Pet { x: int[0..20] } class Cat extends Pet {} class Dog extends Pet {} class Vet { x: int[0..20] = 10 }
    object vet: Vet object cs[cats]: Cat(x = choose(0..20)) object ds[1 - cats]: Dog(x = choose(0..20))
    action go(d: int[-1..1]) { vet.x = clamp(vet.x + d, 0, 20) } goal exists p in Pet: p.x == vet.x reward -1"""
    source, target = oomdp.solve(task_of(text)).policy, task_of(text, cats=0)
    assert early_return(target, [source]) > 0.5 * early_return(target, [])
    with pytest.raises(oomdp.OomdpError, match="does not dominate"):
        oomdp.learn(target, [source], "opt")


def test_auto_takes_an_unseen_state_for_a_near_one():
    """A city that is dropped leaves its cargo behind, which the source never saw."""
    source, target = oomdp.solve(domain("trading").task("two")).policy, domain("trading").task("four")
    assert oomdp.learn(target, [source], episodes=20, seed=0).sources[0].steps.sum() > 0.5 * 20 * 20
    assert early_return(target, [source], 20) > 2 * max(0, early_return(target, [], 20))


def test_auto_keeps_the_useful_few_of_a_large_library():
    office = domain("office")
    useful, useless = (oomdp.solve(office.task(name)).policy for name in "HD")
    run = oomdp.learn(office.task("B"), [useless] * 39 + [useful], episodes=2000, seed=0)
    late = np.array([use.steps[-10:].sum() for use in run.sources])
    assert late.argmax() == 39 and late[-1] > 0.5 * run.steps[-400:].sum()


def test_a_curriculums_policy_stands_alone():
    trading, policies = domain("trading"), []
    for name in ("two", "four"):
        policies = [oomdp.learn(trading.task(name), policies, episodes=4000, seed=0).policy]
    assert oomdp.evaluate(policies[0]).value > 0.97 * oomdp.solve(trading.task("four")).value
