"""What several test files need."""

import contextlib
import io
import json
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pytest

import oomdp_lang as oomdp
from oomdp_lang.cli.main import execute
from oomdp_lang.syntax.program import bundled_domains

ROOT = Path(__file__).parents[1]
CASES = ROOT / "tests" / "cases"
BUNDLED = list(bundled_domains())

domain = cache(oomdp.load)


def bundled_tasks():
    return [(name, task) for name in BUNDLED for task in domain(name).tasks]


def task_of(text, name=None, **overrides):
    return oomdp.compile("domain Test\n" + text).task(name, **overrides)


def errors_of(text):
    """The messages of a text that must not check."""
    with pytest.raises(oomdp.CheckError) as caught:
        oomdp.compile("domain Test\n" + text)
    return [diagnostic.message for diagnostic in caught.value.diagnostics]


def expectations(path):
    """The `name=value` pairs in a case's first line."""
    return dict(pair.split("=") for pair in path.read_text(encoding="utf-8").splitlines()[0].split()[2:])


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


def command(*arguments):
    """Runs `oomdp` in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = execute([str(argument) for argument in arguments])
    return Finished(status, out.getvalue(), err.getvalue())
