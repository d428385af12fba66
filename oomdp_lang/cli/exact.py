"""`oomdp solve`, `oomdp evaluate` and `oomdp export`."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from oomdp_lang import limits
from oomdp_lang.cli.console import (
    AsJson,
    File,
    MaxStates,
    Overrides,
    Overwrite,
    TaskName,
    load_task,
    pairs,
    show,
    show_fields,
    show_json,
    status,
)
from oomdp_lang.errors import OomdpError
from oomdp_lang.files import refuse_existing

if TYPE_CHECKING:
    from oomdp_lang.planning.solution import Evaluation

Horizon = Annotated[int | None, typer.Option(min=1, metavar="N", help="Count only the first N steps.")]


def solve(
    file: File,
    task: TaskName = None,
    overrides: Overrides = None,
    horizon: Horizon = None,
    max_states: MaxStates = limits.STATES,
    save: Annotated[Path | None, typer.Option(metavar="POLICY", help="Save the optimal policy.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find the reachable states and the optimal value."""
    chosen = load_task(file, task, overrides)
    if save and not overwrite:
        refuse_existing(save)
    from oomdp_lang.planning import solution

    with status() as progress:
        best = solution.solve(chosen, horizon, max_states=max_states, progress=progress)
        facts = _facts(best)
        if save:
            best.policy.save(save, overwrite)
    _show_facts(facts, as_json)


def evaluate(
    policy_file: Annotated[Path, typer.Argument(metavar="POLICY", help="A saved policy.")],
    file: Annotated[str | None, typer.Argument(metavar="[FILE]", help="Score it on this domain, not its own.")] = None,
    task: Annotated[str | None, typer.Option("--task", metavar="T", help="The task. [default: the policy's]")] = None,
    overrides: Overrides = None,
    horizon: Horizon = None,
    episodes: Annotated[int | None, typer.Option(min=1, metavar="N", help="Sample N episodes.")] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N")] = 0,
    max_states: MaxStates = limits.STATES,
    as_json: AsJson = False,
) -> None:
    """Score a saved policy: exactly, or by sampling where the task has features."""
    from oomdp_lang.api import load
    from oomdp_lang.experiment.scoring import sample_scores
    from oomdp_lang.planning import solution
    from oomdp_lang.runtime.domain import Domain
    from oomdp_lang.transfer.playing import adapted
    from oomdp_lang.values.storage import load_policy

    replaced = pairs(overrides, "--set")
    with status() as progress:
        policy = load_policy(policy_file)
        target = policy.task
        if file or task or replaced:
            domain = load(file) if file else Domain(target.model.program)
            kept = {} if task else target.model.overrides
            target = domain.task(task or (target.name if target.name in domain.tasks else None), **{**kept, **replaced})
        if episodes or target.model.features:
            facts = sample_scores(policy, target, episodes or 1000, horizon, seed)
        else:
            score = solution.evaluate(
                adapted(policy, target), target, horizon, max_states=max_states, progress=progress
            )
            facts = _facts(score) | {"optimal_value": solution.solve(score.graph, horizon, progress=progress).value}
    _show_facts(facts, as_json)


def _facts(result: "Evaluation") -> dict[str, Any]:
    names = "states", "value", "error_bound", "goal_chance", "expected_steps", "discount", "horizon"
    return {"task": result.graph.task.label, **{name: getattr(result, name) for name in names}}


def _show_facts(facts: dict[str, Any], as_json: bool) -> None:
    if as_json:
        show_json(facts)
        return
    forms = {"error_bound": ".1e", "states": ",", "episodes": ",", "horizon": ",", "task": ""}
    digits = ".5g" if "episodes" in facts else ".10g"
    show_fields({n.replace("_", " "): format(v, forms.get(n, digits)) for n, v in facts.items() if v is not None})


def export(
    file: File,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A .drn file for Storm, .graphml, or .npz for SciPy.")],
    task: TaskName = None,
    overrides: Overrides = None,
    max_states: MaxStates = limits.STATES,
    overwrite: Overwrite = False,
) -> None:
    """Write a task's reachable states and transitions for another tool."""
    chosen = load_task(file, task, overrides)
    from oomdp_lang.planning.export import WRITERS
    from oomdp_lang.planning.graph import explore

    if out.suffix not in WRITERS:
        raise OomdpError(f"`{out}` must end in one of {', '.join(WRITERS)}")
    if not overwrite:
        refuse_existing(out)
    with status() as progress:
        graph = explore(chosen, max_states, progress=progress)
        WRITERS[out.suffix](graph, out, overwrite)
    show(f"wrote {len(graph):,} states to {out}")


COMMANDS: tuple[Callable[..., None], ...] = (solve, evaluate, export)
