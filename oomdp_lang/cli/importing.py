"""`oomdp import`, and foreign files as the FILE of other commands."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import click

from oomdp_lang.cli.console import Overwrite, show
from oomdp_lang.cli.parameters import Argument, Option
from oomdp_lang.errors import counted
from oomdp_lang.files import refuse_early, write_text
from oomdp_lang.syntax.program import is_foreign


def import_(
    domain: Annotated[Path, Argument(metavar="DOMAIN", help="A .rddl or .pddl file.")],
    instances: Annotated[
        list[Path] | None, Argument(metavar="[INSTANCE]...", help="[default: those in or beside DOMAIN]")
    ] = None,
    out: Annotated[Path | None, Option(metavar="FILE", help="The .oomdp file. [default: print it]")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Translate an RDDL or PPDDL model, one task an instance."""
    from oomdp_lang.importers.entry import checked, translated

    if out:
        if is_foreign(out):
            raise click.BadParameter("the result is .oomdp text, so its name should end in .oomdp", param_hint="--out")
        refuse_early(out, overwrite)
    model = checked(translated([domain, *(instances or ())]))
    if out is None:
        show(model.source.text.removesuffix("\n"))
        return
    write_text(out, model.source.text, overwrite)
    show(f"wrote {out}, with {counted(len(model.tasks), 'task')}: {', '.join(model.tasks)}")
    for note in model.notes:
        show(note)


import_.__name__ = "import"


def joining_foreign_files(arguments: Sequence[str]) -> list[str]:
    """A command line in which foreign files in a row are one argument, so that they can stand for one FILE."""
    joined: list[str] = []
    for argument in arguments:
        is_file = not argument.startswith("-") and is_foreign(argument)
        if is_file and joined and joined[0] != "import" and is_foreign(joined[-1]) and not joined[-1].startswith("-"):
            joined[-1] += os.pathsep + argument
        else:
            joined.append(argument)
    return joined
