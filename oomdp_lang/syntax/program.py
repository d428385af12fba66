"""A file and its imports, read and parsed into one list of declarations."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from itertools import islice
from pathlib import Path

from oomdp_lang import limits
from oomdp_lang.arguments import as_path
from oomdp_lang.entry_points import entry_point
from oomdp_lang.errors import OomdpError, suggestion
from oomdp_lang.syntax import tree
from oomdp_lang.syntax.ambiguities import ambiguities
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic
from oomdp_lang.syntax.parser import ParsedFile, parse_file
from oomdp_lang.syntax.source import Source, Span

SUFFIX = ".oomdp"
FOREIGN_SUFFIXES = (".rddl", ".pddl", ".ppddl")
DEFAULT_TASK = "main"
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")
"""A byte that did not decode, or one of the zeros that UTF-16 is full of."""


@dataclass(frozen=True)
class Program:
    """A parsed file with all that it imports."""

    files: tuple[ParsedFile, ...]
    """The loaded file first."""

    @staticmethod
    def of(sources: Sequence[Source]) -> "Program":
        """The program of texts whose imports are among them."""
        return Program(tuple(map(parse_file, sources)))

    @property
    def sources(self) -> tuple[Source, ...]:
        """The texts, the loaded one first."""
        return tuple(file.source for file in self.files)

    @property
    def declarations(self) -> list[tree.Declaration]:
        """The top-level declarations of all files."""
        return [node for file in self.files for node in file.declarations if isinstance(node, tree.Declaration)]

    @property
    def domain_line(self) -> tree.DomainLine | None:
        """The first `domain` line, if any file has one."""
        return next((node for node in self.declarations if isinstance(node, tree.DomainLine)), None)

    def header_errors(self) -> list[Diagnostic]:
        """What is wrong with how the files open, and with their `domain` lines."""
        errors = []
        for file in self.files:
            first = file.declarations[0] if file.declarations else None
            if not file.errors and not isinstance(first, tree.DomainLine | tree.Import):
                span = first.span if first else Span(file.source, 0, 0)
                errors.append(Diagnostic(span, 'a file starts with `domain Name` or `import "other.oomdp"`'))
        lines = [node for node in self.declarations if isinstance(node, tree.DomainLine)]
        errors += [Diagnostic(line.span, f"the domain is already named at {lines[0].span}") for line in lines[1:]]
        if not lines and not errors and not any(file.errors for file in self.files):
            errors.append(Diagnostic(Span(self.files[0].source, 0, 0), "no file here has a `domain` line"))
        return errors


def bundled_domains() -> dict[str, Path]:
    """The files that come with the package, by name."""
    folder = Path(str(files("oomdp_lang.domains")))
    return {path.stem: path for path in sorted(folder.glob(f"*{SUFFIX}"))}


def locate(name: str | Path) -> Path:
    """The file of that path, or else the bundled domain of that name."""
    path, bundled = Path(name), bundled_domains()
    if not _is_file(path) and str(name) in bundled:
        return bundled[str(name)]
    if not _is_file(path):
        beside = path.parent.glob(f"*{SUFFIX}") if os.path.isdir(path.parent) else ()  # noqa: PTH112 (it never raises)
        near = suggestion(str(name), [*bundled, *map(str, beside)])
        listing = f" ({', '.join(bundled)})"
        raise OomdpError(f"`{name}` is neither a file nor a bundled domain{near or listing}")
    return path


def is_foreign(name: str | Path) -> bool:
    """Whether a path is that of a model in a language that can be imported."""
    return str(name).lower().endswith(FOREIGN_SUFFIXES)


def listed_files(name: str | Path) -> list[str]:
    """The files that a name stands for. It may list foreign ones, as PATH lists folders."""
    is_list = is_foreign(name) and not _is_file(Path(name))
    return re.split(rf"(?i)(?<=ddl){os.pathsep}", str(name)) if is_list else [str(name)]


def open_program(name: str | Path, *instances: Path) -> Program:
    """The program of a file or a bundled domain, or that of foreign files."""
    if is_foreign(name):
        return load_program(entry_point("imported_source")([*map(as_path, listed_files(name)), *instances]))
    if instances:
        raise OomdpError(f"only a {' or '.join(FOREIGN_SUFFIXES)} file takes further files, and `{name}` is not one")
    path = locate(name)
    return load_program(read_source(path), path)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except (OSError, ValueError):
        return False


def read_bytes(path: Path) -> bytes:
    """The contents of a file within the limit on size."""
    try:
        with path.open("rb") as file:
            data = file.read(limits.FILE_BYTES + 1)
    except OSError as error:
        raise OomdpError(f"cannot read `{path}`: {error.strerror}") from None
    if len(data) > limits.FILE_BYTES:
        raise OomdpError(f"`{path}` is larger than the limit of {limits.FILE_BYTES:,} bytes")
    return data


def read_source(path: Path) -> Source:
    """The text of a UTF-8 file within the limit on size."""
    source = Source.of(str(path), read_bytes(path).decode("utf-8", "surrogateescape"))
    if stray := _NOT_TEXT.search(source.text):
        raise CheckError([Diagnostic(Span(source, *stray.span()), "this is not UTF-8; save the file as UTF-8")])
    return source


def load_program(source: Source, path: Path | None = None, read: Callable[[Path], Source] = read_source) -> Program:
    """The program of a text and all that it imports. Without a path, imports are relative to the working folder."""
    room = limits.FILE_BYTES - len(source.text)
    if room < 0:
        raise OomdpError(f"`{source.name}` is larger than the limit of {limits.FILE_BYTES:,} bytes")
    parsed = [(parse_file(source), path.parent if path else Path())]
    seen = {path.resolve()} if path else set()
    for file, folder in parsed:
        for node in file.declarations:
            if not isinstance(node, tree.Import):
                continue
            imported = folder / node.path.value
            if not _is_file(imported):
                near = f"; did you mean `{node.path.value}{SUFFIX}`?" * _is_file(Path(f"{imported}{SUFFIX}"))
                raise CheckError([Diagnostic(node.path.span, f"there is no file `{imported}` to import{near}")])
            if imported.resolve() in seen:
                continue
            if len(parsed) > limits.IMPORTED_FILES:
                raise CheckError([Diagnostic(node.span, f"more than {limits.IMPORTED_FILES} files are imported")])
            seen.add(imported.resolve())
            source = entry_point("imported_source")([imported]) if is_foreign(imported) else read(imported)
            if (room := room - len(source.text)) < 0:
                message = f"with its imports, this is larger than the limit of {limits.FILE_BYTES:,} bytes"
                raise CheckError([Diagnostic(node.span, message)])
            parsed.append((parse_file(source), imported.parent))
    return Program(tuple(_unambiguous(file) for file, _ in parsed))


def _unambiguous(file: ParsedFile) -> ParsedFile:
    reported = {error.span.start for error in file.errors}
    found = (error for error in ambiguities(file.source) if error.span.start not in reported)
    return replace(file, errors=(*file.errors, *islice(found, limits.ERRORS)))


def tasks_of(program: Program) -> dict[str, tree.Task | None]:
    """The tasks by name, the default one first."""
    tasks: dict[str, tree.Task | None] = {}
    for node in program.declarations:
        if isinstance(node, tree.Task):
            tasks.setdefault(node.name.text, node)
    return tasks or {DEFAULT_TASK: None}
