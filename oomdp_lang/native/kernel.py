"""How kernels are compiled: once per install, without reference counts, free of the interpreter lock."""

import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

from oomdp_lang.cache import cache_folder

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_LOCK = RLock()
_LOG = logging.getLogger("oomdp_lang")


def helper(function: F) -> F:
    """A function that is inlined into the kernels that call it."""
    return cast(F, register_jitable(forceinline=True, no_cfunc_wrapper=True, **_OPTIONS)(function))


def kernel(function: F) -> F:
    """A function that Python calls, always with arguments of the same types."""
    dispatcher = None

    def run(*arguments: Any) -> Any:
        nonlocal dispatcher
        if dispatcher is None:
            with _compiling() as cached:
                compiled = numba.njit(nogil=True, cache=cached, no_cfunc_wrapper=True, **_OPTIONS)(function)
                compiled.compile(tuple(map(numba.typeof, arguments)))
                compiled.disable_compile()
                dispatcher = compiled
        return dispatcher(*arguments)

    return cast(F, run)


@cache
def callback(function: Callable[[int, int, int, int], int]) -> Any:
    """The function with the calling convention of compiled tasks, which can call its `address`."""
    with _compiling() as cached:
        return numba.cfunc("int64(int64, int64, int64, int64)", cache=cached, **_OPTIONS)(function)


class _Announcer(event.Listener):
    has_spoken = False

    def on_start(self, _: Any) -> None:
        if not self.has_spoken:
            _Announcer.has_spoken = True
            _LOG.info("Compiling the learners and solvers. This happens once; later runs load them from the cache.")

    def on_end(self, _: Any) -> None:
        pass


@contextmanager
def _compiling() -> Iterator[bool]:
    folder = cache_folder(f"kernels-{_source_hash()}")
    with _LOCK, event.install_listener("numba:run_pass", _Announcer()):
        usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(folder or "")
        try:
            yield folder is not None
        finally:
            numba.config.CACHE_DIR = usual


@cache
def _source_hash() -> str:
    """Numba notices only changes to a kernel's own file, so the cache is named after all that kernels use."""
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parents[1].glob("*/*.py")):
        text = path.read_bytes()
        if path.parent.name == "native" or b"native.kernel import" in text:
            digest.update(text)
    return digest.hexdigest()[:16]
