"""`oomdp compare`."""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
