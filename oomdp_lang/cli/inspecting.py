"""`oomdp check` and `oomdp info`."""

from typing import Annotated

from oomdp_lang import limits
from oomdp_lang.check import check_program, check_task
from oomdp_lang.cli.console import (
    AsJson,
    File,
    MaxStates,
    Overrides,
    TaskName,
    load_task,
    pairs,
    show,
    show_json,
    status,
)
from oomdp_lang.cli.parameters import Argument, Option
from oomdp_lang.errors import OomdpError, counted
from oomdp_lang.model.task import TaskModel
from oomdp_lang.syntax.diagnostics import LocatedError
from oomdp_lang.syntax.program import listed_files, open_program

_LISTED_ACTIONS = 40


def check(
    files: Annotated[list[str], Argument(metavar="FILE...", help="Files, or names of bundled domains.")],
    explore: Annotated[bool, Option("--explore", help="Also search all reachable states for faults.")] = False,
    task: Annotated[str | None, Option("--task", metavar="T", help="Explore only this task.")] = None,
    overrides: Overrides = None,
    max_states: MaxStates = limits.STATES,
) -> None:
    """Report every error in the files."""
    replaced, is_sound = pairs(overrides, "--set"), True
    for file in files:
        try:
            program, label = open_program(file), " ".join(listed_files(file))
            models = check_program(program)[0]
            if task or replaced:
                models = {name: check_task(program, name, replaced) for name in ([task] if task else models)}
            if explore:
                is_sound &= all([_explore(label, model, max_states) for model in models.values()])  # noqa: C419
            else:
                show(f"{label}: ok, {counted(len(models), 'task')}")
        except OomdpError as error:
            show(error if isinstance(error, LocatedError) else f"error: {error}", is_result=False)
            is_sound = False
    raise SystemExit(0 if is_sound else 1)


def _explore(file: str, model: TaskModel, max_states: int) -> bool:
    from oomdp_lang.planning.graph import explore
    from oomdp_lang.planning.inspection import findings
    from oomdp_lang.runtime.task import Task

    horizon = model.horizon if model.objective == "finite" else None
    with status() as progress:
        graph = explore(Task(model), max_states, horizon=horizon, allows_faults=True, progress=progress)
        found = findings(graph)
    for diagnostic in found:
        show(diagnostic, is_result=False)
    errors = sum(diagnostic.severity == "error" for diagnostic in found)
    show(f"{file}, task {model.name}: {counted(errors, 'error') if errors else 'ok'}, {counted(len(graph), 'state')}")
    return not errors


def info(file: File, task: TaskName = None, overrides: Overrides = None, as_json: AsJson = False) -> None:
    """Show a task's signature, its ground actions, which objects keep their identity, and the policies."""
    from oomdp_lang.model.identity import capacities, identities
    from oomdp_lang.syntax.program import tasks_of

    chosen = load_task(file, task, overrides)
    model, space = chosen.model, chosen.action_space
    objects, tasks = identities(model), list(tasks_of(model.program))
    if as_json:
        show_json(
            {
                "domain": model.domain_name,
                "task": model.name,
                "tasks": tasks,
                "signature": dict(model.signature),
                "objective": model.objective,
                "discount": model.discount,
                "horizon": model.horizon,
                "actions": space.described(limits.GROUND_ACTIONS)[1],
                "policies": list(model.policies),
                "capacities": capacities(model),
                "objects": [identity._asdict() for identity in objects],
            }
        )
        return
    count, actions = space.described(_LISTED_ACTIONS)
    show(f"{model.domain_name}, task {chosen.label} (of {', '.join(tasks)})")
    objective = f", objective {model.objective}" if "objective" in model.settings else ""
    show(f"signature {model.signature}, discount {model.discount:g}, horizon {model.horizon:,}{objective}")
    show(f"{count}: {', '.join(actions)}")
    for identity in objects:
        names = identity.names if len(identity.names) <= 6 else [*identity.names[:2], "...", identity.names[-1]]
        show(f"  {', '.join(names)}: {identity.class_name}, {identity.reason}")
    for name, most in capacities(model).items():
        show(f"  {name}: its objects come and go, {most:,} at most")
    for name in model.policy_names:
        if name in model.misfits:
            show(f"policy {name}: not for this task, as {model.misfits[name][0].message}")
        else:
            show(f"policy {name}: {counted(len(model.policies[name].rules), 'rule')}")
