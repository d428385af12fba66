import numpy as np
import pytest
from helpers import CASES, command, domain

import oomdp_lang as oomdp
from oomdp_lang.runtime.rows import words_of
from oomdp_lang.values.storage import checked_states

PUDDLES = domain("puddles").program.sources[0].text


def visited(task, count=40):
    state, generator = task.reset(0), np.random.default_rng(0)
    for _ in range(count):
        yield state
        state = task.step(state, generator.choice(task.actions(state)), generator)[0]
        state = task.reset(generator) if task.is_terminal(state) else state


@pytest.mark.parametrize("name", ["blocks", "courier", "trading", "mountain_car", "fuel"])
def test_a_saved_policy_has_the_same_values(name, tmp_path):
    policy = oomdp.learn(domain(name).task(), method="scratch", learner="sarsa", episodes=100, seed=0).policy
    policy.save(tmp_path / "p.policy")
    loaded = oomdp.load_policy(tmp_path / "p.policy")
    ours, theirs = ([(each.q(s), each.frequency(s)) for s in visited(policy.task)] for each in (policy, loaded))
    assert any(q for q, _ in ours)
    for (q, frequency), (loaded_q, loaded_frequency) in zip(ours, theirs, strict=True):
        assert (loaded_q, loaded_frequency) == (pytest.approx(q), pytest.approx(frequency))
    with pytest.raises(oomdp.OomdpError, match="exists already"):
        policy.save(tmp_path / "p.policy")


@pytest.mark.parametrize(("name", "value"), [("table", -20 / 9), ("tiles", None), ("memory", None)])
def test_files_of_format_version_1_open(name, value):
    policy = oomdp.load_policy(CASES / "stored" / f"{name}-1.policy")
    if value:
        assert oomdp.evaluate(policy).value == pytest.approx(value)
    else:
        assert [str(policy(policy.task.state(w={"x": x}))) for x in (0.3, 0.7)] == ["go(-1)", "go(1)"]


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: b"\x80\x04pickle"]
)
def test_a_truncated_or_foreign_file_gets_a_clear_error(damage, tmp_path):
    path = tmp_path / "p.policy"
    path.write_bytes(damage((CASES / "stored" / "table-1.policy").read_bytes()))
    for finished in (command("evaluate", path), command("run", "blocks", "--from", path)):
        assert finished.status == 1
        assert f"`{path}` is not a whole oomdp-lang policy" in finished.err


def test_a_library_says_why_each_policy_is_kept_or_dropped(tmp_path):
    library, puddles = oomdp.Library(tmp_path), domain("puddles")
    tasks = {
        "two": puddles.task("two"),
        "one": puddles.task("one"),
        "four": puddles.task(puddle_count=4),
        "north": puddles.task("two", goal="agent.y == 9"),
        "taxi": domain("taxi").task(),
        "old": oomdp.compile(PUDDLES.replace("action west", "action left")).task("two"),
    }
    for name, task in tasks.items():
        library.add(oomdp.learn(task, episodes=20, seed=0).policy, name)
    (tmp_path / "broken.policy").write_text("?")
    kept, verdicts = library.select(puddles.task())
    reasons = {verdict.name: verdict.reason for verdict in verdicts}
    assert [policy.name for policy in kept] == ["two"]
    expected = {
        "one": "two dominates it",
        "four": "does not dominate",
        "north": "its goal",
        "taxi": "of the domain Taxi",
        "old": "no action `left`",
        "broken": "not a whole",
    }
    assert all(part in reasons[name] for name, part in expected.items())
    assert library.add(kept[0], "two").name == "two-2.policy"
    printed = command("run", "puddles", "--library", tmp_path, "--episodes", 20, "--trials", 1).out
    assert "source old: dropped" in printed and "source two:" in printed


def test_evaluate_scores_a_policy_on_a_domain_that_changed_but_still_fits(tmp_path):
    policy, changed = tmp_path / "best.policy", tmp_path / "changed.oomdp"
    optimum = command("solve", "puddles", "--save", policy, "--json").json["value"]
    assert command("evaluate", policy, "--json").json["value"] == pytest.approx(optimum)
    sampled = command("evaluate", policy, "--episodes", 4000, "--json").json
    assert abs(sampled["value"] - optimum) < 2 * sampled["value_margin"]

    changed.write_text(PUDDLES.replace("if goal then 1", "if goal then 11"), encoding="utf-8")
    scores = command("evaluate", policy, changed, "--json").json
    assert scores["value"] == pytest.approx(scores["optimal_value"]) and scores["value"] > optimum + 8
    changed.write_text(PUDDLES.replace("action west {", "action west(fast: bool) {"), encoding="utf-8")
    assert "`west` takes nothing there, but [bool] in the target" in command("evaluate", policy, changed).err


@pytest.mark.parametrize("attribute, value", [("n", 4), ("n", -1), ("x", np.inf), ("x", np.nan)])
def test_a_stored_state_outside_its_types_is_refused(attribute, value):
    task = oomdp.compile("domain D class C { n: int[0..3] = 0, x: real = 0 } object c: C action a {}").task()
    states, word = task.reset(seed=0).array[None].copy(), words_of(task).names.index(f"c.{attribute}")
    assert (checked_states(task, states, 1) == states).all()
    states.view(np.float64 if attribute == "x" else np.int64)[0, word] = value
    with pytest.raises(ValueError, match="its states"):
        checked_states(task, states, 1)
