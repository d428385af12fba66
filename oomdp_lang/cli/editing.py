"""The commands for editors."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
