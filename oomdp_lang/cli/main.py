"""The entry points. Commands import what they need when they run, so that `check` and `--help` start quickly."""

import gc
import os
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

import click

from oomdp_lang.cli import importing
from oomdp_lang.cli.console import ON_INTERRUPT, show
from oomdp_lang.cli.jobs import JOBS, GroupedByJob
from oomdp_lang.cli.parameters import Command
from oomdp_lang.errors import OomdpError
from oomdp_lang.syntax.diagnostics import LocatedError
from oomdp_lang.version import __version__

INPUT_AT_FAULT, INTERRUPTED = 1, 130
_STACK_BYTES = 64 * 2**20


@click.group(cls=GroupedByJob, commands=[Command(command) for commands in JOBS.values() for command in commands])
@click.version_option(__version__, message="oomdp-lang %(version)s", help="Print the version.")
def _tool() -> None:
    """Write, import, solve and learn object-oriented MDPs.

    To start, try `oomdp new mine` or `oomdp run puddles`. Each command has its own --help.
    """


def execute(arguments: Sequence[str], only_run: bool = False) -> int:
    """Runs a command line, and gives its exit status."""
    command, name = (_tool.commands["run"], "oomdp-run") if only_run else (_tool, "oomdp")
    try:
        command(importing.joining_foreign_files(arguments), name, help_option_names=["-h", "--help"])
    except SystemExit as leaving:
        return int(leaving.code or 0)
    except OomdpError as error:
        show(error if isinstance(error, LocatedError) else f"error: {error}", is_result=False)
    except MemoryError:
        show(
            "error: this machine ran out of memory; try a smaller task, or fewer states, episodes or jobs",
            is_result=False,
        )
    except OSError as error:
        show(f"error: {error}", is_result=False)
    return INPUT_AT_FAULT


def main(only_run: bool = False) -> NoReturn:
    """The work runs in a second thread, so that this one hears Ctrl-C even while LLVM is busy."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    statuses = [INPUT_AT_FAULT]
    threading.stack_size(_STACK_BYTES)
    worker = threading.Thread(target=lambda: statuses.append(execute(sys.argv[1:], only_run)), daemon=True)
    try:
        worker.start()
        while worker.is_alive():
            worker.join(0.1)
    except KeyboardInterrupt:
        for action in tuple(ON_INTERRUPT):
            action()
        os.write(sys.stderr.fileno(), b"\ninterrupted\n")
        os._exit(INTERRUPTED)
    gc.freeze()  # Or Python would search all that the libraries have made for garbage, several times, before it ends.
    sys.exit(statuses[-1])


def main_run() -> NoReturn:
    """The entry point of `oomdp-run`."""
    main(only_run=True)
