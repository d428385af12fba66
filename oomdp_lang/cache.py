"""Where the parser's tables and compiled code are kept between runs. The cache can fail, but never mislead."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from oomdp_lang.errors import OomdpError
from oomdp_lang.files import replacing

_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_folder(name: str) -> Path | None:
    """A writable folder of that name in the user's cache, or None where there can be none."""
    folder = Path(os.environ.get("OOMDP_CACHE") or user_cache_path("oomdp-lang")) / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None


def recall(folder: Path | None, key: str) -> bytes | None:
    """What was kept under the key, unless it is missing or damaged."""
    with suppress(OSError):
        stored = _entry(folder, key).read_bytes() if folder else b""
        if stored[:_DIGEST_BYTES] == hashlib.sha256(data := stored[_DIGEST_BYTES:]).digest():
            return data
    return None


def keep(folder: Path | None, key: str, data: bytes) -> None:
    if folder:
        # The checksum shows an entry that a crash cut short, so there is no need to wait for the disk.
        with suppress(OomdpError), replacing(_entry(folder, key), syncs=False) as file:
            file.write(hashlib.sha256(data).digest() + data)


def _entry(folder: Path, key: str) -> Path:
    return folder / hashlib.sha256(key.encode()).hexdigest()[:32]
