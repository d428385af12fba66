"""`oomdp-run`."""

import os
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import click

from oomdp_lang import limits
from oomdp_lang.cli.console import AsJson, Overrides, Overwrite, TaskName, pairs, show, show_json, status
from oomdp_lang.cli.parameters import Argument, Option
from oomdp_lang.errors import OomdpError
from oomdp_lang.methods.registry import LEARNERS, NAMES, PARAMETERS

if TYPE_CHECKING:
    from oomdp_lang.experiment.jobs import Plan
    from oomdp_lang.experiment.results import Results

_LISTED_MAPPINGS = 6


def _count(help_: str, most: int | None = None) -> Any:
    return Option(min=1, max=most, metavar="N", help=help_)


def _many(flag: str, metavar: str, help_: str) -> Any:
    return Option(flag, metavar=metavar, help=help_)


def run(
    file: Annotated[str, Argument(metavar="FILE", help="A .oomdp file, a bundled domain, or a manifest.json.")],
    experiment: Annotated[str, Option(metavar="E", help="The experiment. [default: the file's first]")] = "",
    task: TaskName = None,
    sources: Annotated[
        list[str] | None, _many("--from", "SOURCE", "A task, a chain A:B, an option, a policy or a basis.")
    ] = None,
    library: Annotated[Path | None, Option(metavar="DIR", help="Pick the sources from this folder.")] = None,
    methods: Annotated[
        list[str] | None, _many("--method", "M", f"One of {', '.join(NAMES)}, a policy of FILE, or MODULE:FUNCTION.")
    ] = None,
    learner: Annotated[str | None, Option(metavar="L", help=f"One of {', '.join(LEARNERS)}.")] = None,
    episodes: Annotated[int | None, _count("Episodes of the target. [default: 1000]", limits.EPISODES)] = None,
    steps: Annotated[int | None, _count("Steps of the target, in place of episodes.", limits.STEPS)] = None,
    source_episodes: Annotated[
        int | None, _count("Episodes of each source. [default: the same]", limits.EPISODES)
    ] = None,
    source_method: Annotated[
        str | None,
        Option(metavar="M", help="How sources are got: scratch, auto or solve. [default: auto, unless tuned]"),
    ] = None,
    checkpoints: Annotated[
        int | None, _count("Score the greedy policy so many times in a run. [default: 1]", limits.CHECKPOINTS)
    ] = None,
    trials: Annotated[int | None, _count("Independent trials. [default: 10]", limits.TRIALS)] = None,
    seed: Annotated[int | None, Option(min=0, metavar="N", help="[default: 0]")] = None,
    overrides: Overrides = None,
    parameters: Annotated[list[str] | None, _many("--param", "NAME=VALUE", f"Set {', '.join(PARAMETERS)}.")] = None,
    sweeps: Annotated[
        list[str] | None, _many("--sweep", "NAME=A,B", "Run at each value of a parameter or constant.")
    ] = None,
    jobs: Annotated[int | None, _count("Trials at a time. [default: all cores]", 1024)] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run trials on this Dask cluster.")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="Keep data, figures and a report; resume there.")] = None,
    save: Annotated[Path | None, Option(metavar="POLICY", help="Save the last method's first policy.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Learn a task with and without transfer, and compare the methods."""
    from oomdp_lang.experiment.naming import parameter_of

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
        "parameters": {name: parameter_of(text) for name, text in pairs(parameters, "--param").items()},
        "sweeps": {name: _split(values) for name, values in pairs(sweeps, "--sweep").items()},
    }
    # What a user's method prints must not get into the JSON.
    with status(at_once=True) as progress, redirect_stdout(sys.stderr if as_json else sys.stdout):
        plan, out = _plan(file, changes, library, out)
        from oomdp_lang.experiment.running import run_plan
        from oomdp_lang.files import writing

        if plan.functions:
            # Ctrl-C ends us without unwinding. The helper process that then frees loky's locks would warn of them.
            sys.warnoptions.append("ignore:resource_tracker")
        if save:
            _check_save(save, overwrite, out, plan)
        results = run_plan(plan, out, jobs, scheduler, keeps_policies=bool(save), progress=progress)
    show(_summary(results) + f"\n\nreport: {out and out / 'report.html'}" * bool(out), is_result=not as_json)
    if as_json:
        show_json(results.to_json())
    if save:
        with writing(save, overwrite) as policy_file:
            policy_file.write(list(results.methods.values())[-1].outcomes[0].policy)


def _check_save(save: Path, overwrite: bool, out: Path | None, plan: "Plan") -> None:
    from oomdp_lang.experiment.folder import OWN_NAMES
    from oomdp_lang.experiment.methods import planner_of
    from oomdp_lang.files import refuse_unwritable

    if (last := plan.arms[-1].job.name) in plan.user_methods:
        raise OomdpError(f"`--save` stores the last method's policy, and that of `{last}` is code; name another last")
    if planner_of(plan.arms[-1].job.method):
        raise OomdpError(
            f"`--save` stores the last method's policy, and `{last}` searches at each step; name another last"
        )
    refuse_unwritable(save)
    if os.path.lexists(save) and not overwrite:
        raise OomdpError(f"`{save}` exists already; give `--save` another name, or add `--overwrite`")
    if out:
        place, folder = Path(os.path.realpath(save)), Path(os.path.realpath(out))
        if folder.is_relative_to(place) or any(place.is_relative_to(folder / name) for name in OWN_NAMES):
            raise OomdpError(f"`--out` writes to `{save}` itself; give `--save` another name")


def _split(values: str) -> tuple[str, ...]:
    from oomdp_lang.syntax import tree
    from oomdp_lang.syntax.parser import parse_formula
    from oomdp_lang.syntax.source import Source

    listed = parse_formula(Source.of("<sweep>", f"[{values}]"), reads_tables=False)
    if not isinstance(listed, tree.ListOf) or not listed.items:
        raise click.BadParameter("expected values with commas between them", param_hint="--sweep")
    return tuple(item.span.text for item in listed.items)


def _plan(file: str, changes: dict[str, Any], library: Path | None, out: Path | None) -> tuple["Plan", Path | None]:
    """The plan, and the folder of its results."""
    from oomdp_lang.api import load

    is_manifest = file.endswith(".json") or (Path(file) / "manifest.json").is_file() and _is_not_bundled(file)
    domain = None if is_manifest else load(file)
    from oomdp_lang.experiment.asking import request_of
    from oomdp_lang.experiment.folder import read_plan, versions
    from oomdp_lang.experiment.plan import make_plan

    if domain:
        asked, functions = request_of(domain, **changes)
        return make_plan(domain, asked, library).with_functions(functions), out
    plan, earlier = read_plan(Path(file))
    methods = changes.pop("methods") if plan.user_methods else None
    if library or any(value or value == 0 for value in changes.values()):
        raise OomdpError("a manifest runs as it is; only --jobs, --scheduler, --out, --save and --json go with it")
    if plan.user_methods:
        plan, out = _with_user_methods(plan, methods, Path(file), out)
    if differing := [f"{name} {earlier.get(name)}" for name, now in versions().items() if earlier.get(name) != now]:
        show(f"note: this ran with {', '.join(differing)}, so the results may differ by chance", is_result=False)
    return plan, out


def _with_user_methods(
    plan: "Plan", methods: list[str] | None, manifest: Path, out: Path | None
) -> tuple["Plan", Path | None]:
    """A manifest never makes us import code. Without it, only the stored results can be shown."""
    from oomdp_lang.experiment.folder import is_finished
    from oomdp_lang.experiment.naming import named_methods

    named, folder = named_methods(methods, ()), manifest if manifest.is_dir() else manifest.parent
    functions = {name: function for name, function in named.items() if function}
    advice = "name its code again: " + " ".join(f"--method {name}=MODULE:FUNCTION" for name in plan.user_methods)
    if not named and is_finished(out or folder, plan):
        show(f"note: these are the stored results; to run the manifest, {advice}", is_result=False)
        return plan, out or folder
    if not named.keys() == functions.keys() == plan.user_methods.keys():
        raise OomdpError(f"this manifest has methods of your own, and takes no others; {advice}")
    again = plan.with_functions(functions)
    for name in (name for name, code in again.user_methods.items() if code != plan.user_methods[name]):
        show(f"note: the code of `{name}` has changed since this manifest was written", is_result=False)
    return again, out


def _is_not_bundled(name: str) -> bool:
    from oomdp_lang.syntax.program import bundled_domains

    return name not in bundled_domains()


def _summary(results: "Results") -> str:
    from oomdp_lang.report.tables import notes, source_table
    from oomdp_lang.tables import aligned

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
