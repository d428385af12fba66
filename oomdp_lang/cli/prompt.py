"""The prompt of `oomdp play`."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from oomdp_lang.cli.console import ON_INTERRUPT, show
from oomdp_lang.errors import OomdpError
from oomdp_lang.syntax.diagnostics import LocatedError
from oomdp_lang.view.playing import Game


def converse(game: Game) -> None:
    """Answers lines until `quit` or the end of input. Lines from a pipe are echoed, so the output reads the same."""
    if sys.stdin is None:
        raise OomdpError("standard input is closed, so there is nothing to play with")
    is_typed = sys.stdin.isatty() and sys.stdout.isatty()
    if hasattr(sys.stdin, "reconfigure"):
        sys.stdin.reconfigure(errors="replace")
    print(game.look())
    while not game.is_over:
        try:
            if is_typed:
                with _line_editing(game.completions):
                    line = input("> ")
            else:
                show(f"> {(line := input())}")
        except EOFError:
            print(end="\n" * is_typed)
            return
        try:
            print(end=(answer := game.answer(line)) + "\n" * bool(answer), flush=True)
        except OomdpError as error:
            show(error if isinstance(error, LocatedError) else f"error: {error}", is_result=False)


@contextmanager
def _line_editing(completions: Callable[[str], list[str]]) -> Iterator[None]:
    """History and Tab. Ctrl-C leaves, with the terminal as it was before the line editor made it raw."""
    if sys.platform == "win32":
        yield
        return
    import readline
    import termios

    def complete(typed: str, number: int) -> str | None:
        with suppress(OomdpError, IndexError):
            return completions(typed)[number]
        return None

    readline.set_completer(complete)
    readline.set_completer_delims(" :=")
    is_libedit = "libedit" in (readline.__doc__ or "")
    readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")
    usual = termios.tcgetattr(sys.stdin)

    def leave() -> None:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, usual)
        os.write(sys.stdout.fileno(), b"\n")
        os._exit(0)

    ON_INTERRUPT.append(leave)
    try:
        yield
    finally:
        ON_INTERRUPT.remove(leave)
