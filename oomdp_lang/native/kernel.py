"""How kernels are compiled: once per install, without reference counts, free of the interpreter lock."""

import hashlib
import logging
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from pathlib import Path
from threading import RLock
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event, serialize
from numba.extending import overload_method, register_jitable

from oomdp_lang.cache import cache_folder, keep, recall
from oomdp_lang.native.engine import SIGNATURE
from oomdp_lang.native.intrinsics import store_into

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"_nrt": False, "error_model": "numpy"}
_INLINED = {**_OPTIONS, "forceinline": True, "no_cfunc_wrapper": True}
_PINNED_WORDS = 2048
_LOCK = RLock()
_METHOD_NAMES: set[str] = set()


def helper(function: F) -> F:
    """A function that is inlined into the kernels that call it."""
    return cast(F, register_jitable(**_INLINED)(function))


def method(function: F) -> F:
    """A helper that is a method of a named tuple, so that kernels can be generic over several kinds of tuple."""
    name = function.__name__
    if name not in _METHOD_NAMES:
        _METHOD_NAMES.add(name)
        # Numba reads the parameters off the chooser, so all methods of one name take the same ones.
        choose = wraps(function)(lambda self, *_: getattr(self.instance_class, name, None))
        overload_method(numba.types.BaseNamedTuple, name, jit_options=_INLINED, strict=False)(choose)
    return function


def kernel(function: F) -> F:
    """A function that Python calls."""

    @cache
    def dispatcher() -> Any:
        with _cache_in_place() as cached:
            return numba.njit(nogil=True, cache=cached, no_cfunc_wrapper=True, **_OPTIONS)(function)

    return cast(F, wraps(function)(lambda *arguments: dispatcher()(*arguments)))


class Closure:
    """A function over a named tuple, in the calling convention of compiled tasks: the tuple is its context.

    Kernels call it by address, so they compile once whatever kind of tuple is behind it. In the function the tuple
    is `load(context)`.
    """

    def __init__(
        self, function: Callable[[Any, int, int, int], int], data: tuple[Any, ...], holds: object = None
    ) -> None:
        """It keeps alive the tuple, and what it holds: whatever the tuple knows only by address."""
        self.data, self._holds = data, holds
        self._pinned = np.zeros(_PINNED_WORDS, np.int64)
        _pin(self._pinned, data)
        self.context: int = self._pinned.ctypes.data
        self._compiled = _callback(function, numba.typeof(data))
        self.function: int = self._compiled.address

    def __call__(self, input_: int, number: int, output: int) -> int:
        return SIGNATURE(self.function)(self.context, input_, number, output)


@kernel
def _pin(words: np.ndarray, data: Any) -> None:
    store_into(words, data)


@cache
def _callback(function: Callable[..., int], data_type: Any) -> Any:
    word = numba.types.int64
    with _cache_in_place() as cached:
        return numba.cfunc(word(numba.types.CPointer(data_type), word, word, word), cache=cached, **_OPTIONS)(function)


class _Announcer(event.Listener):
    has_spoken = False

    def on_start(self, compiling: Any) -> None:
        if not self.has_spoken and compiling.data["dispatcher"].py_func.__module__.startswith("oomdp_lang."):
            self.has_spoken = True
            logging.getLogger("oomdp_lang").info("Compiling the learners, once: later runs load them from the cache.")

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _Announcer())


class _CacheFiles:
    """Stands in for Numba's index of numbered files, which runs damaged code and mixes up two writers' signatures."""

    def __init__(self, cache_path: str, filename_base: str, source_stamp: object) -> None:
        self._folder, self._name = Path(cache_path), filename_base

    def load(self, key: object) -> Any:
        stored = recall(self._folder, f"{self._name} {key}")
        stored_key, data = pickle.loads(stored) if stored else (None, None)
        return data if stored_key == key else None

    def save(self, key: object, data: object) -> None:
        keep(self._folder, f"{self._name} {key}", serialize.dumps((key, data)))


@contextmanager
def _cache_in_place() -> Iterator[bool]:
    folder = cache_folder(f"kernels-{_source_hash()}")
    with _LOCK:
        usual = numba.config.CACHE_DIR, caching.IndexDataCacheFile
        numba.config.CACHE_DIR, caching.IndexDataCacheFile = str(folder or ""), _CacheFiles
        try:
            yield folder is not None
        finally:
            numba.config.CACHE_DIR, caching.IndexDataCacheFile = usual


@cache
def _source_hash() -> str:
    """Numba notices only changes to a kernel's own file, so the cache is named after all that kernels use."""
    digest = hashlib.sha256(numba.__version__.encode())
    for path in sorted(Path(__file__).parents[1].glob("*/*.py")):
        text = path.read_bytes()
        if path.parent.name == "native" or b"native.kernel import" in text:
            digest.update(text)
    return digest.hexdigest()[:16]
