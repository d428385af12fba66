"""Where the parser's tables and the compiled kernels are kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder(name: str) -> Path | None:
    """A writable folder of that name in the user's cache, or None where there can be none."""
    folder = Path(os.environ.get("OOMDP_CACHE") or user_cache_path("oomdp-lang")) / name
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return folder if os.access(folder, os.W_OK) else None
