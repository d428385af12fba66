"""What commands share: options, progress on standard error, and results on standard output."""

import json
import logging
import math
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from threading import Lock
from typing import TYPE_CHECKING, Annotated

import click

from oomdp_lang.cli.parameters import Argument, Option
from oomdp_lang.errors import printable

if TYPE_CHECKING:
    from oomdp_lang.runtime.task import Task

File = Annotated[str, Argument(metavar="FILE", help="A .oomdp file, or the name of a bundled domain.")]
TaskName = Annotated[str | None, Option("--task", metavar="T", help="The task. [default: the file's first]")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="Replace a constant or a setting.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]
MaxStates = Annotated[int, Option(min=1, metavar="N", help="Refuse a task with more reachable states.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")]

ON_INTERRUPT: list[Callable[[], None]] = []
"""What the main thread calls at Ctrl-C. The process then ends without unwinding the command's thread."""


def pairs(texts: list[str] | None, option: str) -> dict[str, str]:
    """The names and values of a repeated option `NAME=VALUE`."""
    found = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not (equals and name.strip() and value.strip()):
            raise click.BadParameter(f"expected NAME=VALUE, but got `{printable(text)}`", param_hint=option)
        found[name.strip()] = value
    return found


def load_task(file: str, task: str | None, overrides: list[str] | None) -> "Task":
    """The task that FILE, `--task` and `--set` describe."""
    from oomdp_lang.api import load

    replaced = pairs(overrides, "--set")
    return load(file).task(task, **replaced)


def show(text: object = "", is_result: bool = True) -> None:
    """Prints a result, or else a message on standard error, without control characters."""
    print("\n".join(map(printable, str(text).split("\n"))), file=sys.stdout if is_result else sys.stderr, flush=True)


def show_json(data: Mapping[str, object]) -> None:
    """JSON has no infinity, so null stands for it."""
    finite = {
        key: None if isinstance(value, float) and not math.isfinite(value) else value for key, value in data.items()
    }
    print(json.dumps(finite))


def show_fields(fields: dict[str, object]) -> None:
    """Prints names and values in two columns."""
    width = max(map(len, fields))
    for name, value in fields.items():
        show(f"{name:<{width}}  {value}")


class Status(logging.Handler):
    """One line that a terminal rewrites in place. Elsewhere a line is added every few seconds."""

    def __init__(self, at_once: bool) -> None:
        super().__init__()
        self._is_terminal = sys.stderr.isatty()
        self._last, self._guard = -math.inf if at_once else time.monotonic(), Lock()

    def __call__(self, text: str) -> None:
        with self._guard:
            if time.monotonic() - self._last < (0.1 if self._is_terminal else 5):
                return
            self._last = time.monotonic()
            line = f"\r{text[: shutil.get_terminal_size().columns - 1]}\x1b[K" if self._is_terminal else f"{text}\n"
            print(line, end="", file=sys.stderr, flush=True)

    def clear(self) -> None:
        """Wipes the line, on a terminal."""
        if self._is_terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def emit(self, record: logging.LogRecord) -> None:
        """Prints a log message on a line of its own."""
        self.clear()
        show(record.getMessage(), is_result=False)


@contextmanager
def status(at_once: bool = False) -> Iterator[Status]:
    """A line of progress, which also shows the package's log while the block runs."""
    line, log = Status(at_once), logging.getLogger("oomdp_lang")
    log.setLevel(logging.INFO)
    log.addHandler(line)
    try:
        yield line
    finally:
        log.removeHandler(line)
        line.clear()
