"""Keeps compiled kernels between runs, under a hash of all the source that they can depend on.

Numba's own cache needs Numba imported, notices changes only to a kernel's own file, and runs damaged code.
"""

import hashlib
import marshal
import os
import re
import sys
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from oomdp_lang.cache import cache_folder, keep, recall
from oomdp_lang.native.arguments import Code, Description
from oomdp_lang.native.engine import Engine
from oomdp_lang.native.machine_code import host

ENTRY = "oomdp_entry"
"""The name of the one function in an object file that others may call."""
_SETTINGS = "OPT", "BOUNDSCHECK", "DEBUGINFO", "CPU_NAME", "CPU_FEATURES"
_LOCK = Lock()
# Kernels see only a module's globals, so indented imports do not count. `ast` would add 0.3 s to every start.
_IMPORT = re.compile(rb"\n(?:from (oomdp_lang[\w.]*) import (\([^)]*\)|.*)|import (oomdp_lang[\w.]*))")
_KERNEL_MODULE = "oomdp_lang.native.kernel"
_COMPILER_MODULE = "oomdp_lang.native.compiler.compiling"


def kernel_sources(package: Path) -> dict[str, bytes]:
    """The text of each module that declares or compiles kernels, and of all that these import, by the module's name."""
    texts = {name: Path(file).read_bytes() for name, file in _modules(package, package.name)}
    imports = cache(lambda name: _imports(texts[name]) & texts.keys())
    reached = [name for name, text in texts.items() if b"kernel" in text and _KERNEL_MODULE in imports(name)]
    reached += texts.keys() & {_COMPILER_MODULE}
    for name in reached:
        reached.extend(imports(name).difference(reached))
    return {name: texts[name] for name in sorted(reached)}


def _modules(folder: os.PathLike[str], name: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    for entry in list(os.scandir(folder)):
        # Editors leave locks such as `.#td.py`, which cannot be read.
        if entry.name.endswith(".py") and entry.name[:-3].isidentifier():
            yield f"{name}.{entry.name[:-3]}".removesuffix(".__init__"), entry
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _modules(entry, f"{name}.{entry.name}")


def _imports(text: bytes) -> set[str]:
    found = set()
    for origin, members, module in _IMPORT.findall(b"\n" + text):
        found |= {origin or module, *(origin + b"." + member for member in re.findall(rb"\w+", members))}
    return {name.decode() for name in found}


def source_hash(package: Path) -> str:
    """Reading all sources would slow each start, so their hash is kept for as long as no file's status changes."""
    statuses = ((name, file.stat()) for name, file in _modules(package, package.name))
    changes = [(name, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for name, status in statuses]
    folder, stamp = cache_folder("sources"), hashlib.sha256(str(changes).encode()).digest()
    kept = recall(folder, str(package)) or b""
    if not kept.startswith(stamp):
        digests = (name.encode() + hashlib.sha256(text).digest() for name, text in kernel_sources(package).items())
        keep(folder, str(package), kept := stamp + hashlib.sha256(b"".join(digests)).digest())
    return kept.removeprefix(stamp).hex()


def _folder_name() -> str:
    numba = find_spec("numba")
    numba_version = Path(numba.origin).with_name("_version.py").read_text() if numba and numba.origin else ""
    causes = f"{sys.version} {numba_version} {np.__version__} {source_hash(Path(__file__).parents[1])}"
    return f"kernels-{hashlib.sha256(causes.encode()).hexdigest()[:16]}"


# Taken on import: by the first call an upgrade may have replaced the files of the code that is running.
_FOLDER_NAME = _folder_name()


def loaded(function: Callable[..., Any], kind: str, description: Description) -> tuple[int, Code]:
    """The address of a function's machine code for such arguments, which stays valid, and what is known of it."""
    with _LOCK:
        return _linked(function, kind, description)[:2]


@cache
def _linked(function: Callable[..., Any], kind: str, description: Description) -> tuple[int, Code, Engine]:
    own, settings = function.__code__, [os.environ.get(f"NUMBA_{name}") for name in _SETTINGS]
    name = function.__module__, own.co_qualname, own.co_firstlineno, own.co_code, own.co_names
    folder, key = cache_folder(_FOLDER_NAME), f"{name} {kind} {_spelled(description)} {host()} {settings}"
    if stored := recall(folder, key):
        code = Code(*marshal.loads(stored))
    else:
        from oomdp_lang.native.compiler.compiling import compiled

        code = compiled(function, kind, description)
        keep(folder, key, marshal.dumps(tuple(code)))
    if code.needs_numba:
        from oomdp_lang.native.compiler.compiling import offer_symbols

        offer_symbols()
    engine = Engine(code.object_file)
    return engine.address(ENTRY), code, engine


def _spelled(description: Description) -> object:
    """With the fields of its named tuples, as two may have one name."""
    if isinstance(description, tuple):
        return list(map(_spelled, description))
    return description, getattr(description, "_fields", ())
