"""The files in `cases/` state their own right answers."""

import pytest
from helpers import CASES, command, expectations


def cases(pattern):
    return pytest.mark.parametrize("path", sorted(CASES.glob(pattern)), ids=lambda path: path.stem)


def assert_reported(path, finished):
    expected = expectations(path)
    headline = next(line for line in finished.err.splitlines() if ": error: " in line)
    assert finished.status == 1
    assert headline.startswith(f"{path}:{expected.get('line', '')}")
    assert expected["word"] in headline.partition(": error: ")[2]
    assert "^" in finished.err


@cases("valid/*.oomdp")
def test_valid_case_has_its_states_and_value(path):
    solved, expected = command("solve", path, "--json").json, expectations(path)
    assert solved["states"] == int(expected["states"])
    assert solved["value"] == pytest.approx(float(expected["value"]), abs=1e-8)


@cases("invalid/static_*.oomdp")
def test_static_fault_is_the_only_error_of_check(path):
    finished = command("check", path)
    assert_reported(path, finished)
    assert finished.err.count(": error: ") == 1


@cases("invalid/run_*.oomdp")
@pytest.mark.parametrize("words", [["run"], ["solve"], ["check", "--explore"]], ids=" ".join)
def test_run_time_fault_stops_the_command(path, words):
    assert command("check", path).status == 0
    finished = command(*words, path)
    assert_reported(path, finished)
    assert "state" in finished.err
