"""`oomdp generalize`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from oomdp_lang.cli.console import AsJson, File, Overrides, Overwrite, load_task, show, show_json, status
from oomdp_lang.cli.parameters import Option
from oomdp_lang.files import refuse_early

if TYPE_CHECKING:
    from oomdp_lang.runtime.task import Task


def generalize(
    file: File,
    task: Annotated[
        str | None,
        Option("--task", metavar="T", help="The target. [default: the first, or the largest if none is smaller]"),
    ] = None,
    sources: Annotated[
        list[str] | None,
        Option("--from", metavar="SOURCE", help="A task or a policy to learn from. [default: the smaller tasks]"),
    ] = None,
    overrides: Overrides = None,
    seed: Annotated[int, Option(min=0, metavar="N")] = 0,
    save: Annotated[Path | None, Option(metavar="POLICY", help="Save the policy.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Make one policy for every number of objects, from small tasks."""
    target = load_task(file, task, overrides)
    target = target if task else _default_target(target, sources)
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


def _default_target(first: "Task", sources: list[str] | None) -> "Task":
    """The first task, unless it can only be a source: imported instances come with the smallest first."""
    from oomdp_lang.generalization.teachers import smaller_tasks, task_beside
    from oomdp_lang.syntax.program import tasks_of

    is_target = first.name not in sources or first.model.overrides if sources else smaller_tasks(first)
    if is_target:
        return first
    tasks = (task_beside(first, name) for name in tasks_of(first.model.program))
    larger = (task for task in tasks if task.signature.strictly_dominates(first.signature))
    return max(larger, key=lambda task: sum(task.signature.values()), default=first)
