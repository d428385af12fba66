"""A full disk, no cache, a damaged cache, two first runs at once, and many compiles in one process."""

import os
import subprocess
import sys

import pytest
from helpers import command, domain

import oomdp_lang as oomdp

resource = pytest.importorskip("resource")

USES_BOTH_CACHES = """
import sys
import oomdp_lang as oomdp
from oomdp_lang.native.kernel import kernel

@kernel
def double(number):
    return number + number

results = {text: double(float(text) if "." in text else int(text)) for text in sys.argv[1:]}
print(oomdp.compile("domain D horizon 7").task().horizon, results["2"], results["0.25"], "numba" in sys.modules)
"""
COMPILES, LOADS = ("7 4 0.5 True\n", ""), ("7 4 0.5 False\n", "")
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}


def fill_the_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))


@pytest.fixture
def start(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(USES_BOTH_CACHES)

    def started(numbers=("2", "0.25"), cache=tmp_path / "cache", **more):
        environment = {**os.environ, "OOMDP_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": "1"}
        return subprocess.Popen([sys.executable, script, *numbers], env=environment, **PIPES, **more)

    return started


def entries(folder):
    return [path for path in folder.glob("cache/**/*") if path.is_file()]


def test_two_first_runs_share_a_cache_that_heals_when_damaged(start, tmp_path):
    for process in [start(), start(("0.25", "2"))]:
        assert process.communicate() in (COMPILES, LOADS)
    assert len(entries(tmp_path)) == 4  # The parser, the hash of the sources, and two kernels.
    for number, path in enumerate(entries(tmp_path)):
        data = path.read_bytes()
        half = len(data) // 2
        path.write_bytes(data[:half] + (bytes(64) + data[half + 64 :]) * (number > 0))
    assert start().communicate() == COMPILES
    assert start().communicate() == LOADS


def test_runs_go_on_where_no_cache_can_be_written(start, tmp_path):
    assert start(cache=tmp_path / "script.py" / "cache").communicate() == COMPILES
    assert start(preexec_fn=fill_the_disk).communicate() == COMPILES
    assert entries(tmp_path) == []


def test_a_full_disk_leaves_the_old_file_whole(tmp_path):
    path, text = tmp_path / "a.oomdp", "domain   D\n" + "# A comment.\n" * 50
    path.write_text(text)
    words = [sys.executable, "-B", "-m", "oomdp_lang", "fmt", path]
    finished = subprocess.run(words, preexec_fn=fill_the_disk, **PIPES)
    assert finished.returncode == 1 and finished.stderr.startswith(f"error: cannot write `{path}`")
    assert list(tmp_path.iterdir()) == [path] and path.read_text() == text


def test_a_task_that_outlives_numba_at_exit_goes_quietly():
    script = "import os, numba.core.base, oomdp_lang; os.task = oomdp_lang.compile('domain D').task(); os.task.reset(0)"
    assert subprocess.run([sys.executable, "-c", script], check=True, **PIPES).stderr == ""


MANY_COMPILES = """
import gc, resource, sys
import oomdp_lang as oomdp

def peak_after(count):
    for number in range(count):
        oomdp.compile(f"domain D action a {{ reward {number} }}").task().reset(0)
        if number % 10 == 0:
            gc.collect()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

first = peak_after(30)
print((peak_after(int(sys.argv[1])) - first) / int(sys.argv[1]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the unit of `ru_maxrss` differs")
def test_compiles_give_their_memory_back():
    kilobytes_each = subprocess.run([sys.executable, "-c", MANY_COMPILES, "200"], check=True, **PIPES).stdout
    assert float(kilobytes_each) < 20


def test_overwriting_a_link_writes_through_it(tmp_path):
    real, link, pipe = tmp_path / "real.policy", tmp_path / "link.policy", tmp_path / "pipe.policy"
    real.write_text("old")
    link.symlink_to(real.name)
    assert command("solve", "gambler", "--save", link).status == 1 and real.read_text() == "old"
    assert command("solve", "gambler", "--save", link, "--overwrite").status == 0
    assert link.is_symlink() and oomdp.load_policy(real).task.name == domain("gambler").task().name
    os.mkfifo(pipe)
    assert "not an ordinary file" in command("solve", "gambler", "--save", pipe, "--overwrite").err and pipe.is_fifo()
