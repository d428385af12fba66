"""Picks the importer by the suffix of the files, and finds the files that go with one that is given alone."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from oomdp_lang import limits
from oomdp_lang.arguments import as_path
from oomdp_lang.check import check_program
from oomdp_lang.errors import OomdpError
from oomdp_lang.files import write_text
from oomdp_lang.importers.ppddl import translation as ppddl
from oomdp_lang.importers.rddl import translation as rddl
from oomdp_lang.importers.writing import Imported
from oomdp_lang.syntax.program import load_program, read_bytes
from oomdp_lang.syntax.source import Source

PathLike = str | os.PathLike[str]


@dataclass(frozen=True)
class Language:
    """An importer, and the patterns by which files are paired without parsing them."""

    translate: Callable[[Sequence[Source], Sequence[Source]], Imported]
    """Of all files, and of those among them whose instances were not asked for."""
    comment: str
    defines: str
    """Matches where a file defines a domain. Its group is the name."""
    uses: str
    """Matches where an instance names its domain."""

    def names(self, pattern: str, *sources: Source) -> set[str]:
        """The names that one of the patterns finds outside comments."""
        texts = (re.sub(self.comment, "", source.text) for source in sources)
        return {name.lower() for text in texts for name in re.findall(pattern, text)}


_RDDL = Language(rddl.translate, r"//.*", r"\bdomain\s+([\w-]+)\s*\{", r"\bdomain\s*=\s*([\w-]+)")
_PPDDL = Language(ppddl.translate, r";.*", r"(?i)\bdefine\s*\(\s*domain\s+([\w.-]+)", r"(?i):domain\s+([\w.-]+)")
LANGUAGES = {".rddl": _RDDL, ".pddl": _PPDDL, ".ppddl": _PPDDL}
"""By suffix. `syntax.program.FOREIGN_SUFFIXES` has the same keys."""


def import_model(
    domain: PathLike, *instances: PathLike | Iterable[PathLike], out: PathLike | None = None, overwrite: bool = False
) -> str:
    """The .oomdp text of an RDDL or PPDDL domain, with one task an instance. With `out` it is also written there.

    Without instances it takes those in the domain's file, or else all in its folder.
    """
    files = [file for given in instances for file in (given if isinstance(given, list | tuple) else [given])]
    text = checked(translated([as_path(file) for file in (domain, *files)])).source.text
    if out is not None:
        write_text(as_path(out), text, overwrite)
    return text


def checked(model: Imported) -> Imported:
    """The model, if it is within the limits of the language."""
    check_program(load_program(model.source))
    return model


def imported_source(paths: Sequence[Path]) -> Source:
    """The text that `load` compiles for foreign files."""
    return translated(paths).source


def translated(paths: Sequence[Path]) -> Imported:
    """The model in some files of one language. The folder supplies the domain or the instances, if none is given."""
    language = _language(paths[0])
    for path in paths[1:]:
        if _language(path) is not language:
            raise OomdpError(f"`{paths[0]}` and `{path}` are in different languages")
    sources = _within_limit(map(read_foreign, paths))
    companions = _companions(sources, language)
    domains = [source for source in companions if language.names(language.defines, source)]
    return language.translate(_within_limit([*sources, *companions]), domains)


def _language(path: Path) -> Language:
    if path.suffix.lower() not in LANGUAGES:
        raise OomdpError(f"cannot tell the language of `{path}`: its name must end in {' or '.join(LANGUAGES)}")
    return LANGUAGES[path.suffix.lower()]


def read_foreign(path: Path) -> Source:
    """The text of a foreign file."""
    # Published models have bytes of other encodings in their comments. Anywhere else they are syntax errors.
    return Source.of(str(path), read_bytes(path).decode("utf-8", "replace"))


def _within_limit(sources: Iterable[Source]) -> list[Source]:
    found, size = [], 0
    for source in sources:
        found.append(source)
        if (size := size + len(source.text)) > limits.FILE_BYTES:
            limit = f"the limit of {limits.FILE_BYTES:,} bytes"
            raise OomdpError(f"with `{source.name}`, the files are larger than {limit}; import fewer instances at once")
    return found


def _companions(given: Sequence[Source], language: Language) -> list[Source]:
    """The instances beside a file that has only a domain, or the domain beside files that have only instances."""
    path = Path(given[0].name)
    defined, used = language.names(language.defines, *given), language.names(language.uses, *given)
    if bool(defined) == bool(used) or (defined and given[1:]):
        return []
    beside = (other for other in path.parent.iterdir() if LANGUAGES.get(other.suffix.lower()) is language)
    readable = (other for other in beside if other.is_file() and other.stat().st_size <= limits.FILE_BYTES)
    others = [(s, language.names(language.defines, s)) for s in map(read_foreign, sorted(readable, key=_natural_order))]
    domains = [other for other, names in others if names]
    # Some competitions give each problem a domain of its own, as `p01-domain.pddl` is that of `p01-problem.pddl`.
    by_stem = {_bare_stem(other): other for other in domains if _bare_stem(other)}
    if not defined and all(_bare_stem(source) in by_stem for source in given):
        return list(dict.fromkeys(by_stem[_bare_stem(source)] for source in given))
    elsewhere = by_stem.keys() - {_bare_stem(given[0])} if defined else ()
    others = [(other, names) for other, names in others if _bare_stem(other) not in elsewhere]
    # Published instances often misname their domain, so names matter only where a folder has several.
    if defined:
        instances = [(other, language.names(language.uses, other)) for other, names in others if not names]
        return [other for other, names in instances if names & defined or (names and len(domains) == 1)]
    matching = [other for other, names in others if names & used] or (domains if len(domains) == 1 else [])
    if len(matching) != 1:
        found = (
            f"{' and '.join(f'`{other.name}`' for other in matching)} both define"
            if matching
            else "no file beside it defines"
        )
        raise OomdpError(f"`{path}` is an instance of `{min(used)}`, which {found}; give the domain's file before it")
    return matching


def _bare_stem(source: Source) -> str:
    return re.sub(r"domain|problem|[\W_]", "", Path(source.name).stem.lower())


def _natural_order(path: Path) -> list[str]:
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)]
