"""The commands that show a domain."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
