"""Loading domains."""

from pathlib import Path

from oomdp_lang.runtime.domain import Domain
from oomdp_lang.syntax.program import load_program, locate, read_source
from oomdp_lang.syntax.source import Source


def load(name: str | Path) -> Domain:
    """The domain in a file, or else the bundled domain of that name."""
    path = locate(name)
    return Domain(load_program(read_source(path), path))


def compile(text: str, name: str = "<text>") -> Domain:
    """The domain in a string. Messages give the name as its file, and imports start from the working folder."""
    return Domain(load_program(Source.of(name, text)))
