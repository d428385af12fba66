"""The container of everything that users store: a NumPy archive with a JSON header, a version, and no pickle."""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from oomdp_lang import limits
from oomdp_lang.errors import OomdpError


def pack(kind: str, version: int, header: Mapping[str, object], arrays: Mapping[str, np.ndarray]) -> bytes:
    """The bytes of a stored file. Equal contents give equal bytes."""
    text = json.dumps({"format": f"oomdp-{kind}", "version": version, **header})
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, array in {"header": np.frombuffer(text.encode(), np.uint8), **arrays}.items():
            content = io.BytesIO()
            np.save(content, array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), content.getvalue(), zipfile.ZIP_DEFLATED, 1)
    return buffer.getvalue()


def read_bytes(path: Path) -> bytes:
    """The bytes of a file within the limit on size."""
    try:
        if path.stat().st_size > limits.TABLE_BYTES or not path.is_file():
            raise OomdpError(f"`{path}` is not a file of at most {limits.TABLE_BYTES / 2**30:.0f} GiB")
        return path.read_bytes()
    except OSError as error:
        raise OomdpError(f"cannot read `{path}`: {error.strerror}") from None


def check_format(header: object, kind: str, version: int, name: str) -> None:
    """Fails unless the header is of that kind, and of that version or an earlier one."""
    if not isinstance(header, dict) or header.get("format") != f"oomdp-{kind}":
        raise OomdpError(f"`{name}` is not an oomdp-lang {kind}")
    if header.get("version") not in range(1, version + 1):
        raise OomdpError(f"`{name}` has format version {header.get('version')}, which needs a later oomdp-lang")


@contextmanager
def reading(kind: str, name: str) -> Iterator[None]:
    """Whatever goes wrong while a stored file is taken apart is that file's fault."""
    try:
        yield
    except OomdpError:
        raise
    except Exception as error:
        raise OomdpError(
            f"`{name}` is not a whole oomdp-lang {kind}: it is cut short, damaged or foreign ({error})"
        ) from None


@contextmanager
def unpack(
    data: bytes, kind: str, version: int, name: str
) -> Iterator[tuple[dict[str, Any], Mapping[str, np.ndarray]]]:
    """The header, and the arrays, which are read as they are asked for."""
    with reading(kind, name), np.lib.npyio.NpzFile(io.BytesIO(data), allow_pickle=False) as arrays:
        assert arrays.zip is not None
        if sum(entry.file_size for entry in arrays.zip.infolist()) > limits.TABLE_BYTES:
            raise OomdpError(f"`{name}` unpacks to more than the limit of {limits.TABLE_BYTES / 2**30:.0f} GiB")
        header = json.loads(arrays["header"].tobytes()) if "header" in arrays else None
        check_format(header, kind, version, name)
        yield header, arrays  # type: ignore[misc]
