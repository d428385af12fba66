"""Loading domains."""

from pathlib import Path

from oomdp_lang.arguments import as_path, expect
from oomdp_lang.errors import OomdpError
from oomdp_lang.runtime.domain import Domain
from oomdp_lang.syntax.program import load_program, open_program
from oomdp_lang.syntax.source import Source


def load(name: str | Path, *instances: str | Path) -> Domain:
    """The domain in a file, or else the bundled domain of that name. RDDL and PPDDL are read as by `import_model`."""
    if isinstance(name, str) and "\n" in name:
        raise OomdpError("`load` takes a path or the name of a bundled domain; give a domain's text to `compile`")
    return Domain(open_program(name if isinstance(name, str) else as_path(name), *map(as_path, instances)))


def compile(text: str, name: str = "<text>") -> Domain:
    """The domain in a string. Messages give the name as its file, and imports start from the working folder."""
    expect(text, str, "the text of a domain (`load` takes a path)")
    return Domain(load_program(Source.of(str(expect(name, str | Path, "a name for the text")), text)))
