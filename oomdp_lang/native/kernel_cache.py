"""Keeps compiled kernels between runs, under a hash of all the source that they can depend on.

Numba's own cache notices changes only to a kernel's own file, runs damaged code, and mixes up two writers.
"""

import hashlib
import logging
import os
import pickle
import re
import sys
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import serialize
from numba.core.caching import Cache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

from oomdp_lang.cache import cache_folder, keep, recall
from oomdp_lang.errors import OomdpError

# Kernels see only a module's globals, so indented imports do not count. `ast` would add 0.3 s to every start.
_IMPORT = re.compile(rb"\n(?:from (oomdp_lang[\w.]*) import (\([^)]*\)|.*)|import (oomdp_lang[\w.]*))")
_KERNEL_MODULE = "oomdp_lang.native.kernel"


def kernel_sources(package: Path) -> dict[str, bytes]:
    """The text of each module that declares kernels, and of all that these import, by the module's name."""
    texts = {}
    for folder, folders, files in os.walk(package):
        folders[:] = [name for name in folders if name != "__pycache__"]
        prefix = os.path.relpath(folder, package.parent).replace(os.sep, ".")
        for file in files:
            # Editors leave locks such as `.#td.py`, which cannot be read.
            if file.endswith(".py") and file[:-3].isidentifier():
                texts[f"{prefix}.{file[:-3]}".removesuffix(".__init__")] = Path(folder, file).read_bytes()
    imports = cache(lambda name: _imports(texts[name]) & texts.keys())
    reached = [name for name, text in texts.items() if b"kernel" in text and _KERNEL_MODULE in imports(name)]
    for name in reached:
        reached.extend(imports(name).difference(reached))
    return {name: texts[name] for name in sorted(reached)}


def _imports(text: bytes) -> set[str]:
    found = set()
    for origin, members, module in _IMPORT.findall(b"\n" + text):
        found |= {origin or module, *(origin + b"." + member for member in re.findall(rb"\w+", members))}
    return {name.decode() for name in found}


def _source_hash() -> str:
    digest = hashlib.sha256(f"{sys.version} {numba.__version__} {llvmlite.__version__} {np.__version__}".encode())
    for name, text in kernel_sources(Path(__file__).parents[1]).items():
        digest.update(name.encode() + hashlib.sha256(text).digest())
    return digest.hexdigest()[:16]


# Taken on import: by the first call an upgrade may have replaced the files of the code that is running.
_FOLDER_NAME = f"kernels-{_source_hash()}"


class KernelCache(Cache):
    """The cache of one function, as a Numba dispatcher or callback uses it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._py_func, self._folder = function, cache_folder(_FOLDER_NAME)
        self._name = f"{function.__module__}.{function.__qualname__}:{function.__code__.co_firstlineno}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        """The code for a signature, or None, upon which Numba compiles it."""
        stored = recall(self._folder, self._key(signature, context.codegen()))
        # Enough to link. Refreshing the context would import all that Numba can compile, SciPy included.
        if not stored or b"NRT_" in stored:
            rtsys.initialize(context)
        # Two classes of tuple may have one name, and so one key.
        stored_signature, code = pickle.loads(stored) if stored else (None, ())
        if stored_signature == signature:
            return CompileResult._rebuild(context, *code)
        if numba.config.DISABLE_JIT:
            raise OomdpError(
                "NUMBA_DISABLE_JIT is set, but learning and solving need compiled code: "
                "run this once without it, and later runs load that code from the cache"
            )
        _announce()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        """Keeps compiled code, unless it holds addresses of this process."""
        if not result.library.has_dynamic_globals:
            keep(self._folder, self._key(signature, result.codegen), serialize.dumps((signature, result._reduce())))

    def _key(self, signature: Any, codegen: Any) -> str:
        settings = numba.config.OPT, numba.config.BOUNDSCHECK, numba.config.DEBUGINFO_DEFAULT
        return f"{self._name} {self._index_key(signature, codegen)} {settings}"


@cache
def _announce() -> None:
    logging.getLogger("oomdp_lang").info("Compiling the learners, once: later runs load them from the cache.")
