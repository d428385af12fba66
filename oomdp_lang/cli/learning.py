"""`oomdp-run`."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oomdp_lang import limits
from oomdp_lang.cli.console import AsJson, Overrides, Overwrite, TaskName, pairs, show, show_json, status
from oomdp_lang.errors import OomdpError
from oomdp_lang.methods.registry import LEARNERS, NAMES, PARAMETERS

if TYPE_CHECKING:
    from oomdp_lang.experiment.jobs import Plan
    from oomdp_lang.experiment.results import Results

_LISTED_MAPPINGS = 6


def _count(help_: str, most: int | None = None) -> Any:
    return typer.Option(min=1, max=most, metavar="N", help=help_)


def _many(flag: str, metavar: str, help_: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help_)


def run(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A .oomdp file, a bundled domain, or a manifest.json.")],
    experiment: Annotated[str, typer.Option(metavar="E", help="The experiment. [default: the file's first]")] = "",
    task: TaskName = None,
    sources: Annotated[
        list[str] | None, _many("--from", "SOURCE", "A task, a chain A:B, an option, a policy or a basis.")
    ] = None,
    library: Annotated[Path | None, typer.Option(metavar="DIR", help="Pick the sources from this folder.")] = None,
    methods: Annotated[list[str] | None, _many("--method", "M", f"One of {', '.join(NAMES)}.")] = None,
    learner: Annotated[str | None, typer.Option(metavar="L", help=f"One of {', '.join(LEARNERS)}.")] = None,
    episodes: Annotated[int | None, _count("Episodes of the target. [default: 1000]", limits.EPISODES)] = None,
    steps: Annotated[int | None, _count("Steps of the target, in place of episodes.", limits.STEPS)] = None,
    source_episodes: Annotated[
        int | None, _count("Episodes of each source. [default: the same]", limits.EPISODES)
    ] = None,
    source_method: Annotated[
        str | None,
        typer.Option(metavar="M", help="How sources are got: scratch, auto or solve. [default: auto, unless tuned]"),
    ] = None,
    checkpoints: Annotated[
        int | None, _count("Score the greedy policy so many times in a run. [default: 1]", limits.CHECKPOINTS)
    ] = None,
    trials: Annotated[int | None, _count("Independent trials. [default: 10]", limits.TRIALS)] = None,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="[default: 0]")] = None,
    overrides: Overrides = None,
    parameters: Annotated[list[str] | None, _many("--param", "NAME=VALUE", f"Set {', '.join(PARAMETERS)}.")] = None,
    sweeps: Annotated[
        list[str] | None, _many("--sweep", "NAME=A,B", "Run at each value of a parameter or constant.")
    ] = None,
    jobs: Annotated[int | None, _count("Trials at a time. [default: all cores]", 1024)] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run trials on this Dask cluster.")] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Keep data, figures and a report; resume there.")
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="POLICY", help="Save the last method's first policy.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Learn a task with and without transfer, and compare the methods."""
    changes = {
        "name": experiment,
        "task": task,
        "sources": sources or None,
        "methods": methods or None,
        "learner": learner,
        "episodes": episodes,
        "steps": steps,
        "source_episodes": source_episodes,
        "source_method": source_method,
        "checkpoints": checkpoints,
        "trials": trials,
        "seed": seed,
        "overrides": pairs(overrides, "--set"),
        "parameters": _numbers(parameters),
        "sweeps": {name: _split(values) for name, values in pairs(sweeps, "--sweep").items()},
    }
    with status(at_once=True) as progress:
        plan = _plan(file, changes, library)
        from oomdp_lang.experiment.running import run_plan
        from oomdp_lang.files import writing

        if save:
            _check_save(save, overwrite, out)
        results = run_plan(plan, out, jobs, scheduler, keeps_policies=bool(save), progress=progress)
    show(_summary(results) + f"\n\nreport: {out and out / 'report.html'}" * bool(out), is_result=not as_json)
    if as_json:
        show_json(results.to_json())
    if save:
        with writing(save, overwrite) as policy_file:
            policy_file.write(list(results.methods.values())[-1].outcomes[0].policy)


def _check_save(save: Path, overwrite: bool, out: Path | None) -> None:
    from oomdp_lang.experiment.folder import OWN_NAMES
    from oomdp_lang.files import refuse_unwritable

    refuse_unwritable(save)
    if os.path.lexists(save) and not overwrite:
        raise OomdpError(f"`{save}` exists already; give `--save` another name, or add `--overwrite`")
    if out:
        place, folder = Path(os.path.realpath(save)), Path(os.path.realpath(out))
        if folder.is_relative_to(place) or any(place.is_relative_to(folder / name) for name in OWN_NAMES):
            raise OomdpError(f"`--out` writes to `{save}` itself; give `--save` another name")


def _numbers(texts: list[str] | None) -> dict[str, float]:
    try:
        return {name: float(value) for name, value in pairs(texts, "--param").items()}
    except ValueError as error:
        raise typer.BadParameter(str(error), param_hint="--param") from None


def _split(values: str) -> tuple[str, ...]:
    from oomdp_lang.syntax import tree
    from oomdp_lang.syntax.parser import parse_formula
    from oomdp_lang.syntax.source import Source

    listed = parse_formula(Source.of("<sweep>", f"[{values}]"))
    if not isinstance(listed, tree.ListOf) or not listed.items:
        raise typer.BadParameter("expected values with commas between them", param_hint="--sweep")
    return tuple(item.span.text for item in listed.items)


def _plan(file: str, changes: dict[str, Any], library: Path | None) -> "Plan":
    from oomdp_lang.api import load

    is_manifest = file.endswith(".json") or (Path(file) / "manifest.json").is_file() and _is_not_bundled(file)
    domain = None if is_manifest else load(file)
    from oomdp_lang.experiment.asking import request_of
    from oomdp_lang.experiment.folder import read_plan, versions
    from oomdp_lang.experiment.plan import make_plan

    if domain:
        return make_plan(domain, request_of(domain, **changes), library)
    if library or any(value or value == 0 for value in changes.values()):
        raise OomdpError("a manifest runs as it is; only --jobs, --scheduler, --out, --save and --json go with it")
    plan, earlier = read_plan(Path(file))
    if differing := [f"{name} {earlier.get(name)}" for name, now in versions().items() if earlier.get(name) != now]:
        show(f"note: this ran with {', '.join(differing)}, so the results may differ by chance", is_result=False)
    return plan


def _is_not_bundled(name: str) -> bool:
    from oomdp_lang.syntax.program import bundled_domains

    return name not in bundled_domains()


def _summary(results: "Results") -> str:
    from oomdp_lang.report.tables import aligned, notes, source_table

    plan = results.plan
    lines = [f"{results.title}: {plan.size}", *(f"source {verdict}" for verdict in plan.verdicts)]
    for label, own in results.methods.items():
        # The labels tell the rest of a sweep, and the report has it in full.
        if own.arm.point != plan.arms[0].point:
            continue
        lines.append(f"{label}: {own.describe_parameters()}")
        for use in own.sources:
            lines.append(f"  source {use.name}: {use.reason}, {own.share_of_steps(use.steps):.0%} of the steps")
            if 1 < len(use.mappings) <= _LISTED_MAPPINGS:
                shares = (own.share_of_steps(steps) for steps in use.steps.T)
                lines += [f"    {name}: {share:.0%}" for name, share in zip(use.mappings, shares, strict=True)]
    sources = [aligned(source_table(results)), ""] if results.sources else []
    return "\n".join([*lines, "", *sources, str(results), "", *notes(results)])


COMMANDS: tuple[Callable[..., None], ...] = (run,)
