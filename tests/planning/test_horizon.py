import pytest
from helpers import CASES, command, domain, task_of

import oomdp_lang as oomdp

FAULTS = CASES / "faults"


@pytest.mark.parametrize("flags", [["--horizon", 10], []])
def test_the_search_stops_at_the_horizon(flags):
    solved = command("solve", FAULTS / "clock.oomdp", *flags, "--json").json
    assert solved["value"] == pytest.approx(0.466484375)
    assert (solved["horizon"], solved["counts"], bool(solved["note"])) == (10, "the first 10 steps", not flags)
    assert "but is 11" in command("solve", FAULTS / "clock.oomdp", "--horizon", 11).err


def test_a_horizon_makes_an_endless_task_finite():
    task = task_of("class S { n: int = 0 } object s: S action go { s.n += choose([1, 2]); reward s.n } discount 1")
    solution = oomdp.solve(task, 4)
    assert (solution.states, solution.value) == (9, pytest.approx(1.5 * (1 + 2 + 3 + 4)))
    with pytest.raises(oomdp.OomdpError, match="the search stopped 4 steps"):
        solution.value_of(task.state(s={"n": 3}))
    with pytest.raises(oomdp.OomdpError, match="the search stopped 4 steps"):
        oomdp.solve(solution.graph, 5)


def test_a_policy_that_goes_by_the_steps_left_is_saved_and_scored_as_such(tmp_path):
    path = tmp_path / "p.policy"
    assert command("solve", FAULTS / "invest.oomdp", "--horizon", 3, "--save", path, "--json").json["value"] == 4
    for flags in ([], ["--episodes", 5], ["--set", "horizon=50"]):
        scored = command("evaluate", path, *flags, "--json").json
        assert (scored["value"], scored["horizon"], scored.get("optimal_value", 4)) == (4, 3, 4)
    assert [command("evaluate", path, "--horizon", steps, "--json").json["value"] for steps in (1, 2)] == [1, 3]


def test_a_schedule_keeps_its_objects_when_they_are_renamed(tmp_path):
    task = domain("sysadmin").task()
    solution = oomdp.solve(task, 6)
    solution.policy.save(tmp_path / "p.policy")
    loaded = oomdp.load_policy(tmp_path / "p.policy")
    assert len(loaded.values.changes) > 1 and oomdp.evaluate(loaded).value == pytest.approx(solution.value)
    state = task.reset(0)
    for left in range(6, 0, -1):
        action = loaded(loaded.task.state(**state.to_dict()), steps_left=left)
        assert action.index in [best.index for best in solution.policy_at(left).best_actions(state)]
        state = task.step(state, task.actions(state)[-1], left)[0]


def test_the_stored_schedule_of_this_release_opens():
    assert oomdp.evaluate(oomdp.load_policy(CASES / "stored" / "schedule-2.policy")).value == 4


def test_where_only_the_files_horizon_gives_a_value_it_is_solved_for():
    solved = command("solve", FAULTS / "wage.oomdp", "--json").json
    assert (solved["value"], solved["horizon"]) == (5, 5) and "no finite value" in solved["note"]


def test_a_horizon_that_changes_the_value_is_shown_beside_it():
    solved = command("solve", "frozen_lake", "--set", "discount=1", "--json").json
    # Gymnasium's FrozenLake-v1: 14/17 without its limit of 100 steps.
    assert (solved["value"], solved["horizon_value"]) == pytest.approx((14 / 17, 0.7441902878))
    assert "within the file's 100 steps" in command("solve", "frozen_lake").out
    assert "horizon_value" not in command("solve", "taxi", "--json").json


def test_a_huge_horizon_settles_or_is_refused(monkeypatch):
    assert oomdp.solve(domain("taxi").task(), 10**15).expected_steps == pytest.approx(13.07)
    monkeypatch.setattr(oomdp.limits, "BACKUPS", 10**8)
    assert "passes the limit" in command("solve", FAULTS / "wage.oomdp", "--horizon", 10**15).err
    assert command("solve", "taxi", "--horizon", 10**20).status == 2


def test_an_adapted_policy_says_why_it_cannot_be_saved(tmp_path):
    policy = oomdp.adapted(oomdp.solve(domain("gambler").task()).policy, domain("gambler").task(heads=0.3))
    with pytest.raises(oomdp.OomdpError, match="save the original"):
        policy.save(tmp_path / "p.policy")
    assert not list(tmp_path.iterdir())
