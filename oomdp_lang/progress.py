"""Progress in a Jupyter notebook. Elsewhere a call from Python stays silent."""

import sys
import time
from collections.abc import Callable
from threading import Lock
from typing import Any

Progress = Callable[[str], None]
QUIET_SECONDS, _INTERVAL = 1.0, 0.2


class _Line:
    """One line under the running cell. It appears once work has gone on for a while, and goes when the cell ends."""

    def __init__(self) -> None:
        self._lock, self._due = Lock(), 0.0
        self._shell: Any = None
        self._handle: Any = None

    def __call__(self, text: str) -> None:
        ipython: Any = sys.modules.get("IPython")
        shell = ipython and ipython.get_ipython()
        if not hasattr(shell, "kernel"):
            return
        with self._lock:
            if not self._shell:
                self._shell, self._due = shell, time.monotonic() + QUIET_SECONDS
                shell.events.register("post_run_cell", self._clear)
            if time.monotonic() < self._due:
                return
            self._due = time.monotonic() + _INTERVAL
            if self._handle:
                self._handle.update({"text/plain": text}, raw=True)
            else:
                self._handle = ipython.display.display({"text/plain": text}, raw=True, display_id=True)

    def _clear(self, _: object) -> None:
        with self._lock:
            self._shell.events.unregister("post_run_cell", self._clear)
            if self._handle:
                self._handle.update({"text/plain": ""}, raw=True)
            self._shell = self._handle = None


show_progress = _Line()
"""Takes a line of text. It is the default `progress` of long work."""
