"""The commands, grouped by job as `oomdp --help` lists them."""

from collections.abc import Callable

import click

from oomdp_lang.cli import comparing, editing, exact, generalizing, importing, inspecting, learning, planning, viewing

JOBS: dict[str, tuple[Callable[..., None], ...]] = {
    "Get a domain": (viewing.list_domains, viewing.new, importing.import_),
    "Check and edit it": (inspecting.check, inspecting.info, editing.fmt, editing.lsp),
    "Look at it": (viewing.play, viewing.draw, viewing.animate, viewing.map_policy),
    "Solve and plan": (exact.solve, planning.plan, exact.evaluate, exact.export),
    "Learn and transfer": (
        learning.run,
        generalizing.generalize,
        comparing.compare,
        comparing.basis,
        comparing.translate,
    ),
}


class GroupedByJob(click.Group):
    """Its help has a section for each job."""

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """Lists each command with the first line of its docstring."""
        width = max(map(len, self.commands))
        for job, commands in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(c.__name__.ljust(width), str(c.__doc__).partition("\n")[0]) for c in commands])
