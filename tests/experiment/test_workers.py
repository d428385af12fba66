"""One seed gives one result, however the trials are spread and whatever dies on the way."""

import contextlib
import functools
import os
import signal
import subprocess
import sys
import threading
import time

import distributed
import pytest
from helpers import command

RUN = [
    "run",
    "switches",
    "--method",
    "scratch",
    "--method",
    "opt",
    "--source-episodes",
    "80000",
    "--trials",
    "20",
    "--json",
]


@pytest.fixture(scope="module")
def unbroken():
    return command(*RUN, "--jobs", 1).json


@contextlib.contextmanager
def started(*words):
    arguments = [sys.executable, "-m", "oomdp_lang", *map(str, words)]
    # A shell's background job ignores Ctrl-C, and its children would too.
    hears_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, preexec_fn=hears_ctrl_c
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_a_trial(out):
    deadline = time.monotonic() + 200
    while not any(out.glob("trials/*.npz")) and time.monotonic() < deadline:
        time.sleep(0.002)


def test_two_jobs(unbroken):
    assert command(*RUN, "--jobs", 2).json == unbroken


def test_a_method_does_not_depend_on_the_others(unbroken):
    alone = command(*RUN[:2], *RUN[4:]).json["methods"]
    assert alone["opt"]["returns"] == unbroken["methods"]["opt"]["returns"]


def test_a_run_resumes_after_sigkill(unbroken, tmp_path):
    with started(*RUN, "--jobs", 1, "--out", tmp_path) as process:
        wait_for_a_trial(tmp_path)
        process.send_signal(signal.SIGKILL)
    kept = {path: path.stat().st_mtime_ns for path in tmp_path.glob("trials/*.npz")}
    assert 0 < len(kept) < 20
    assert command(*RUN, "--out", tmp_path).json == unbroken
    assert {path: path.stat().st_mtime_ns for path in kept} == kept


def test_two_dask_workers_of_which_one_is_killed(unbroken, tmp_path):
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
        "local_directory": tmp_path / "dask",
    }
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster:
        victim, done_by_then = cluster.workers[0].pid, []

        def kill_midway():
            wait_for_a_trial(tmp_path / "out")
            os.kill(victim, signal.SIGKILL)
            done_by_then.append(len(list(tmp_path.glob("out/trials/*.npz"))))

        killer = threading.Thread(target=kill_midway)
        killer.start()
        result = command(*RUN, "--scheduler", cluster.scheduler_address, "--out", tmp_path / "out").json
        killer.join()
    assert 0 < done_by_then[0] < 20
    assert result == unbroken


def test_ctrl_c_ends_a_long_run_without_a_traceback():
    with started("run", "maze", "--episodes", 10_000_000, "--method", "scratch") as process:
        assert process.stderr.readline().startswith("learning")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
        assert process.stderr.read().endswith("interrupted\n")
