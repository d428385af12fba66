"""`oomdp fmt` and `oomdp lsp`."""

from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Annotated

from oomdp_lang.cli.console import show
from oomdp_lang.cli.parameters import Argument, Option
from oomdp_lang.errors import OomdpError
from oomdp_lang.files import write_text
from oomdp_lang.syntax.diagnostics import LocatedError
from oomdp_lang.syntax.program import SUFFIX, read_source


def fmt(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Files, or folders to search for them.")],
    check: Annotated[bool, Option("--check", help="Change nothing; fail if a file would change.")] = False,
) -> None:
    """Format files in place."""
    is_sound = True
    found = [_domain_files(given) if given.is_dir() else [given] for given in paths]
    for path in chain(*found):
        try:
            if _reformat(path, check):
                show(f"{path}: {'would be ' * check}reformatted")
                is_sound &= not check
        except OomdpError as error:
            show(error if isinstance(error, LocatedError) else f"error: {error}", is_result=False)
            is_sound = False
    raise SystemExit(0 if is_sound else 1)


def _domain_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() == SUFFIX and path.is_file())


def _reformat(path: Path, only_asks: bool) -> bool:
    """Whether the file differs from its formatted text. Its line ends, permissions and links to it are kept."""
    from oomdp_lang.editor.formatter import formatted

    source = read_source(path)
    text = formatted(source)
    if text != source.text and not only_asks:
        write_text(path.resolve(), text.replace("\n", "\r\n") if b"\r\n" in path.read_bytes() else text, overwrite=True)
    return text != source.text


def lsp(stdio: Annotated[bool, Option("--stdio", hidden=True)] = True) -> None:
    """Run the language server on standard input and output."""
    if not find_spec("pygls"):
        raise OomdpError("the language server needs the extra `editor`: pip install 'oomdp-lang[editor]'")
    from oomdp_lang.editor.server import server

    server.start_io()
