"""Other users of Numba in the process notice nothing, and the kernel cache follows what kernels depend on."""

import gc
import os
import subprocess
import sys
import time
from collections import namedtuple
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core import event
from numba.experimental import jitclass

import oomdp_lang as oomdp
from oomdp_lang.native.compiler.registration import register_waiting
from oomdp_lang.native.kernel import helper, kernel, method
from oomdp_lang.native.kernel_cache import kernel_sources, source_hash


class Line(NamedTuple):
    slope: float

    @method
    def gain(self, x):
        return self.slope * x


class Flat(NamedTuple):
    gain: float

    @method
    def offset(self):
        return self.gain


def test_methods_belong_to_their_own_tuples():
    assert kernel(lambda line, flat: line.gain(flat.gain) + flat.offset())(Line(2.0), Flat(3.0)) == 9
    settings = namedtuple("Settings", "gain offset")(2.0, 1.0)
    assert numba.njit(lambda s: s.gain * 3 + s.offset)(settings) == 7

    class Theirs(NamedTuple):
        slope: float

        def gain(self, x):
            return x

    with pytest.raises(numba.TypingError, match="Unknown attribute 'gain'"):
        numba.njit(lambda theirs: theirs.gain(1.0))(Theirs(1.0))


@helper
def _share(values, place, scale=2.0):
    if place >= len(values):
        raise IndexError("past the end")
    return scale * values[place] if place >= 0 else None


def test_helpers_take_defaults_and_keywords_and_may_raise_or_give_none():
    def both(values, place):
        found = _share(values, scale=3.0, place=place)
        return -1.0 if found is None else found + _share(values, 0)

    values = np.array([1.0, 10.0])
    register_waiting()
    for compiled in (kernel(both), numba.njit(both)):
        assert (compiled(values, 1), compiled(values, -1)) == (32, -1)
        with pytest.raises(IndexError, match="past the end"):
            compiled(values, 2)
    assert gc.isenabled()


def test_nothing_listens_to_the_hosts_compiles():
    oomdp.learn(oomdp.load("taxi").task(), episodes=1, seed=0)

    @jitclass([("n", numba.int64)])
    class Buffer:
        def __init__(self):
            self.n = 1

    assert Buffer().n == 1
    assert not any(event._registered.values())


DOUBLES = """
import oomdp_lang as oomdp
from oomdp_lang.native.kernel import kernel
try:
    print(kernel(lambda number: number + number)(2))
except oomdp.OomdpError as error:
    print(error)
"""


def test_without_the_jit_kernels_load_or_say_how_to_get_them(tmp_path):
    def output(disabled):
        environment = {**os.environ, "OOMDP_CACHE": str(tmp_path), "NUMBA_DISABLE_JIT": disabled}
        return subprocess.check_output([sys.executable, "-c", DOUBLES], env=environment, text=True)

    assert "NUMBA_DISABLE_JIT is set" in output("1")
    assert output("0") == output("1") == "4\n"


def test_the_hash_follows_imports_into_nested_folders(tmp_path):
    files = {
        "native/kernel.py": "",
        "a/b/c.py": "from oomdp_lang.native import (\n    kernel,\n)\nimport oomdp_lang.d\ndef f():\n    import oomdp_lang.e",
        "d/__init__.py": "from oomdp_lang.limits import MOST",
        "limits.py": "MOST = 1",
        "e.py": "from oomdp_lang.a.b import c",
    }
    for name, text in files.items():
        (path := tmp_path / "oomdp_lang" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    reached = [name.removeprefix("oomdp_lang.") for name in kernel_sources(tmp_path / "oomdp_lang")]
    assert reached == ["a.b.c", "d", "limits", "native.kernel"]


def test_the_kept_hash_follows_an_edit_that_keeps_the_size_and_the_date(tmp_path, monkeypatch):
    monkeypatch.setenv("OOMDP_CACHE", str(tmp_path / "cache"))
    package = tmp_path / "oomdp_lang"
    (native := package / "native").mkdir(parents=True)
    (native / "kernel.py").touch()
    (path := package / "a.py").write_text("import oomdp_lang.native.kernel\nMOST = 1")
    first, before = source_hash(package), path.stat()
    (package / "b.py").touch()
    assert source_hash(package) == first
    time.sleep(0.02)  # The file system's clock must tick.
    path.write_text(path.read_text().replace("1", "2"))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert source_hash(package) != first


def test_the_hash_covers_limits_and_types_but_no_command():
    names = kernel_sources(Path(oomdp.__file__).parent)
    assert {"oomdp_lang.limits", "oomdp_lang.model.types", "oomdp_lang.native.random"} <= names.keys()
    assert not {name.split(".")[1] for name in names if "." in name} & {"cli", "experiment", "editor", "view", "gym"}
