"""`oomdp generalize`."""

from pathlib import Path
from typing import Annotated

import typer

from oomdp_lang.cli.console import AsJson, File, Overrides, Overwrite, TaskName, load_task, show, show_json, status
from oomdp_lang.files import refuse_early


def generalize(
    file: File,
    task: TaskName = None,
    sources: Annotated[
        list[str] | None,
        typer.Option("--from", metavar="SOURCE", help="A task or a policy to learn from. [default: the smaller tasks]"),
    ] = None,
    overrides: Overrides = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N")] = 0,
    save: Annotated[Path | None, typer.Option(metavar="POLICY", help="Save the policy.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Make one policy for every number of objects, from small tasks."""
    target = load_task(file, task, overrides)
    if save:
        refuse_early(save, overwrite)
    from oomdp_lang.generalization.generalize import generalize
    from oomdp_lang.values.storage import find_sources

    with status() as progress:
        given = find_sources(sources, target) if sources else None
        policy = generalize(target, given, seed=seed, progress=progress)
        if save:
            policy.save(save, overwrite)
        assert policy.summary
        facts = policy.summary.to_json()
    show_json(facts) if as_json else show(policy.summary)
