"""Writes files whole or not at all, and never over another unasked."""

import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from oomdp_lang.arguments import flag
from oomdp_lang.errors import OomdpError


def refuse_existing(path: Path) -> None:
    """Fails if anything has that path, even a link that leads nowhere."""
    if os.path.lexists(path):
        raise OomdpError(f"`{path}` exists already; pick another name, or ask to overwrite it")


def refuse_unwritable(path: Path) -> None:
    """Fails now if writing a file there would fail after long work. It leaves nothing behind."""
    try:
        place = Path(os.path.realpath(path))
        with suppress(FileNotFoundError):
            place.lstat()
        if place.is_dir():
            raise OomdpError(f"cannot write `{path}`: it is a folder")
        tempfile.TemporaryFile(dir=next(folder for folder in place.parents if folder.exists())).close()
    except OSError as error:
        raise OomdpError(f"cannot write `{path}`: {error.strerror}") from None


def refuse_early(path: Path, overwrite: bool) -> None:
    """For a command to call before its work, if it will write there afterwards."""
    if not overwrite:
        refuse_existing(path)
    refuse_unwritable(path)


@contextmanager
def writing(path: Path, overwrite: bool = False) -> Iterator[BinaryIO]:
    """A file that a user named. It appears when the block ends, and where the name is a link, at the link's end."""
    if not flag(overwrite, "overwrite"):
        refuse_existing(path)
    target = Path(os.path.realpath(path))
    if os.path.lexists(target) and not os.path.isfile(target):  # noqa: PTH113 (it never raises)
        raise OomdpError(f"cannot write `{path}`: it is not an ordinary file")
    with replacing(target, path) as file:
        yield file
        if not overwrite:
            refuse_existing(path)


@contextmanager
def replacing(path: Path, name: Path | None = None, syncs: bool = True) -> Iterator[BinaryIO]:
    """A file of our own. It takes the place of whatever has its path, a link too. Messages call it by the name."""
    draft = path.parent / f".{uuid.uuid4().hex}.draft"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            with suppress(OSError):
                shutil.copymode(path, draft)
            yield file
            if syncs:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OomdpError(f"cannot write `{name or path}`: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: Path, text: str, overwrite: bool = False) -> None:
    """Writes a text as UTF-8, whole or not at all."""
    with writing(path, overwrite) as file:
        file.write(text.encode())
