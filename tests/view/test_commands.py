import io
import os
import select
import signal
import subprocess
import sys
from ctypes.util import find_library

import pytest
from helpers import BUNDLED, CASES, ROOT, command
from PIL import Image

import oomdp_lang as oomdp


@pytest.fixture
def play(monkeypatch):
    def typed(file, *lines):
        monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(lines)))
        finished = command("play", file, "--seed", 0)
        assert finished.status == 0
        return finished

    return typed


def test_a_step_shows_the_reward_the_changes_the_props_and_the_actions(play):
    out = play("hanoi", "move discs[0] right").out.partition("> move discs[0] right\n")[2]
    assert out.startswith("step 1: move(discs[0], right), reward -1, return -1\nchanged: discs[0].peg left -> right\n")
    assert "smaller_on(discs[1], right)" in out and "3 move(discs[1], middle)" in out


def test_actions_go_by_number_prefix_or_repetition_and_can_be_undone(play):
    out = play("puddles", "1", "", "no", "undo", "agent.y", "agent", "SPOTS[1]", "quit", "north").out
    assert "undid north: step 2" in out and "> agent.y\n2\n" in out and "y=2)\n" in out and "\n(3, 5)\n" in out
    assert out.endswith("> quit\n")


def test_an_episode_ends_and_another_begins(play):
    finished = play("cliff_walking", "walk up", *["walk(right)"] * 11, "walk down", "1", "reset", "1")
    assert "return -13\n" in finished.out and finished.err == "error: the goal is reached: undo, reset or quit\n"
    assert finished.out.count("step 1:") == 2


def test_an_action_may_have_a_commands_name(play, tmp_path):
    path = tmp_path / "a.oomdp"
    path.write_text("domain A class C { n: int = 0 } object c: C action reset { c.n += 1 }")
    out = play(path, "reset", ":reset", "= 7").out
    assert "c.n 0 -> 1" in out and "a new episode" in out and out.endswith("\n7\n")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("stakc", "did you mean `stack`?"),
        ("stack b", "fits 3 actions"),
        ("stack(a, b)", "is not legal"),
        ("stack a b c", "takes 2 arguments"),
        ("99", "numbered from 1 to 13"),
        ("0", "numbered from 1 to 13"),
        ("undo", "no step to undo"),
        (":what", "no command `what`"),
        ("a.on.on", "is none"),
        ("1 +", "<formula>:1:"),
        ("bernoulli(0.5)", "a formula cannot"),
        ("\x1b[2J", "error:"),
        ("=", "error:"),
    ],
)
def test_bad_input_is_explained_and_the_game_goes_on(play, line, message):
    finished = play("blocks", line, "1")
    assert message in finished.err and "step 1:" in finished.out and "\x1b" not in finished.out + finished.err


def test_a_dead_end_can_be_undone(play):
    out = play(CASES / "invalid" / "run_dead_end.oomdp", *["1"] * 5, "undo").out
    assert "the episode is stuck" in out and "undid" in out


@pytest.mark.skipif(sys.platform != "linux", reason="drives a line editor on a pseudo-terminal")
@pytest.mark.parametrize("library", ["readline", "edit"])
def test_a_terminal_completes_names_and_is_left_as_it_was_by_ctrl_c(library):
    import fcntl
    import pty
    import termios

    def control_the_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background job inherits it as ignored.
        os.setsid()
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    environment = {**os.environ, "LD_PRELOAD": find_library(library) or pytest.skip(f"no lib{library} here")}
    ours, theirs = pty.openpty()
    before, heard = termios.tcgetattr(theirs), b""
    arguments = [sys.executable, "-m", "oomdp_lang", "play", "taxi"]
    with subprocess.Popen(
        arguments,
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        cwd=ROOT,
        env=environment,
        preexec_fn=control_the_terminal,
    ) as process:
        for prompts, keys in enumerate([b"drop\t\n", b"\x03"], 1):
            while heard.count(b"> ") < prompts:
                assert select.select([ours], [], [], 60)[0], heard
                heard += os.read(ours, 4096)
            os.write(ours, keys)
        assert process.wait(30) == 0
    assert b"step 1: dropoff" in heard and termios.tcgetattr(theirs) == before
    os.close(ours), os.close(theirs)


def test_new_writes_a_domain_that_works_and_never_replaces_a_file(tmp_path):
    name = tmp_path / "2 gold-coins"
    assert command("new", name).status == 0
    created = oomdp.load(f"{name}.oomdp")
    assert created.name == "Domain2GoldCoins" and oomdp.solve(created.task()).goal_chance == pytest.approx(1)
    assert "exists already" in command("new", name).err
    assert command("new", name, "--from", "taxi", "--overwrite").status == 0
    assert oomdp.load(f"{name}.oomdp").name == "Taxi"
    assert "did you mean `taxi`" in command("new", tmp_path / "b", "--from", "taxy").err


def test_list_describes_every_bundled_domain():
    rows = dict(line.split(None, 1) for line in command("list").out.splitlines())
    assert list(rows) == BUNDLED and rows["cliff_walking"] == "Walk along a cliff."
    assert command("list", "--json").json["puddles"]["tasks"][:3] == ["three", "two", "one"]


def test_draw_animate_and_map_write_their_files(tmp_path):
    assert "| . H . H |" in command("draw", "frozen_lake").out
    policy = tmp_path / "lake.policy"
    command("solve", "frozen_lake", "--save", policy)
    for name, out, *more in (
        ("draw", "a.png"),
        ("animate", "a.gif", "--policy", policy, "--steps", 3),
        ("map", "b.png", "--episodes", 20, "--show", "value"),
    ):
        assert command(name, "frozen_lake", tmp_path / out, *more).status == 0
        assert Image.open(tmp_path / out).format.lower() == out[-3:]
        assert "exists already" in command(name, "frozen_lake", tmp_path / out, *more).err
        assert "must end in" in command(name, "frozen_lake", tmp_path / "a.txt", *more).err
