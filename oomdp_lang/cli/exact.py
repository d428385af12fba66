"""`oomdp solve`, `oomdp evaluate` and `oomdp export`."""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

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
from oomdp_lang.cli.parameters import Argument, Option
from oomdp_lang.errors import OomdpError, counted
from oomdp_lang.files import refuse_early
from oomdp_lang.model.objectives import DISCOUNTING
from oomdp_lang.syntax.diagnostics import LocatedError

if TYPE_CHECKING:
    from oomdp_lang.experiment.scoring import Sample
    from oomdp_lang.planning.solution import Evaluation

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_LAST_DIGIT = 1e-9
"""The share of a figure that its ten printed digits may not show."""

Horizon = Annotated[int | None, Option(min=1, metavar="N", help="Count and search only the first N steps.")]


def _give_back_freed_arrays() -> None:
    """glibc would keep those of up to 32 MiB in its heaps, which adds a sixth to the peak of a large solve."""
    import ctypes

    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 2**22)
        mallopt(_M_TRIM_THRESHOLD, 2**23)


def solve(
    file: File,
    task: TaskName = None,
    overrides: Overrides = None,
    horizon: Horizon = None,
    max_states: MaxStates = limits.STATES,
    save: Annotated[Path | None, Option(metavar="POLICY", help="Save the optimal policy.")] = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find the reachable states and the optimal value under the task's objective."""
    chosen = load_task(file, task, overrides)
    if save:
        refuse_early(save, overwrite)
    from oomdp_lang.planning import solution

    _give_back_freed_arrays()
    with status() as progress:
        best = solution.solve(chosen, horizon, max_states=max_states, progress=progress)
        facts = _facts(best, lambda steps: solution.solve(best.graph, steps, progress=progress))
        if save:
            best.policy.save(save, overwrite)
    show_facts(facts, as_json)


def evaluate(
    policy_file: Annotated[str, Argument(metavar="POLICY", help="A saved policy, or the name of one in FILE.")],
    file: Annotated[str | None, Argument(metavar="[FILE]", help="Score it on this domain, not its own.")] = None,
    task: Annotated[str | None, Option("--task", metavar="T", help="The task. [default: the policy's]")] = None,
    overrides: Overrides = None,
    horizon: Horizon = None,
    episodes: Annotated[int | None, Option(min=1, metavar="N", help="Sample N episodes.")] = None,
    seed: Annotated[int, Option(min=0, metavar="N")] = 0,
    max_states: MaxStates = limits.STATES,
    as_json: AsJson = False,
) -> None:
    """Score a policy: exactly, or by sampling if it is generalized or the task has features or real arguments."""
    from oomdp_lang.api import load
    from oomdp_lang.experiment.scoring import evaluate as score_of
    from oomdp_lang.planning import solution
    from oomdp_lang.planning.objectives import horizon_of
    from oomdp_lang.runtime.domain import Domain
    from oomdp_lang.task_mapping.adapting import adapted
    from oomdp_lang.values.storage import PLAN, find_policy

    replaced = pairs(overrides, "--set")
    with status() as progress:
        domain = load(file) if file else None
        own = None if domain is None else domain.task(task, **replaced) if policy_file == PLAN else domain.task()
        is_named = domain is not None and policy_file in domain.policies
        policy = domain.policy(policy_file) if domain and is_named else find_policy(policy_file, own)
        target = policy.task
        if file or task or replaced:
            domain = domain or Domain(target.model.program)
            kept = {} if task else target.model.overrides
            target = domain.task(task or (target.name if target.name in domain.tasks else None), **{**kept, **replaced})
        horizon = horizon or horizon_of(policy, target)
        has_reals = not all(action.is_finite for action in target.model.actions)
        if episodes or target.model.features or has_reals or policy.kind in ("generalized", "planner"):
            sample = score_of(
                policy,
                target,
                horizon,
                episodes=episodes or (10 if policy.kind == "planner" else 1000 if target.model.features else 100),
                seed=seed,
                progress=progress,
            )
            facts = facts_of_sample(sample)
        else:
            policy = adapted(policy, target)
            try:
                score = solution.evaluate(policy, target, horizon, max_states=max_states, progress=progress)
            except LocatedError as error:
                *others, last = error.diagnostics
                advice = "an exact score lists every state; `--episodes N` samples instead"
                raise type(error)([*others, replace(last, notes=(*last.notes, advice))]) from None
            facts = _facts(score, lambda steps: solution.evaluate(policy, score.graph, steps, progress=progress))

            def optimum() -> float:
                best = solution.solve(score.graph, score.horizon, progress=progress)
                if best.horizon != score.horizon:
                    raise OomdpError("over whole episodes it is not finite; give `--horizon`")
                return best.value

            _add(facts, "optimal_value", optimum)
    show_facts(facts, as_json)


def _facts(result: "Evaluation", within: "Callable[[int], Evaluation]") -> dict[str, Any]:
    """Beside figures of whole episodes comes the value within the file's horizon, if that differs."""
    task = result.graph.task
    facts: dict[str, Any] = {"task": task.label, "objective": result.objective, "states": result.states}
    facts |= {"value": result.value, "error_bound": result.error_bound}
    has_bias = result.objective == "average" and not result.horizon
    for name in (*["bias"] * has_bias, "goal_chance", "expected_steps"):
        if _add(facts, name, partial(getattr, result, name)):
            facts[f"{name}_bound"] = getattr(result, f"{name}_bound")
    facts |= {"discount": result.discount, "horizon": result.horizon, "counts": result.counts, "note": result.note}
    if (
        result.horizon is None
        and "horizon" in task.model.settings
        and result.objective in ("discounted", "goal_chance")
    ):
        limited = cache(partial(within, task.horizon))
        if _add(facts, "horizon_value", lambda: limited().value):
            unseen = limited().error_bound + result.error_bound + _LAST_DIGIT * abs(result.value)
            if abs(limited().value - result.value) > unseen:
                facts |= {"horizon_value_bound": limited().error_bound, "file_horizon": task.horizon}
            else:
                del facts["horizon_value"]
    return facts


def _add(facts: dict[str, Any], name: str, figure: Callable[[], float]) -> bool:
    """A figure that cannot be had is refused alone, and costs the user none of the others."""
    try:
        facts[name] = figure()
    except OomdpError as error:
        reason = error.diagnostics[0].message if isinstance(error, LocatedError) else str(error)
        facts.setdefault("refused", {})[name] = reason
    return name in facts


def facts_of_sample(sample: "Sample") -> dict[str, Any]:
    """Its figures, for `show_facts`."""
    facts = vars(sample) | {"task": sample.task.label, "counts": sample.counts}
    del facts["returns"]
    return facts


def show_facts(facts: dict[str, Any], as_json: bool) -> None:
    """Prints a score, with no more digits than it bears out."""
    if as_json:
        show_json(facts)
        return
    fields: dict[str, object] = {}
    for name, value in facts.items():
        if (name, value) == ("objective", "discounted") or name == "discount" and facts["objective"] not in DISCOUNTING:
            continue
        if name == "error_bound":
            fields["error bound"] = f"{1.05 * value:.1e}"  # Rounding must not lower a bound.
        elif name == "refused":
            fields |= {figure.replace("_", " "): f"not given: {reason}" for figure, reason in value.items()}
        elif value is not None and not name.endswith("_bound") and name != "file_horizon":
            fields[name.replace("_", " ")] = _written(name, facts)
    if "file_horizon" in facts:
        fields["horizon value"] = (
            f"{fields['horizon value']}, within the file's {counted(facts['file_horizon'], 'step')}"
        )
    show_fields(fields)


def _written(name: str, facts: dict[str, Any]) -> str:
    """A certified figure shows no more digits than its bound bears out."""
    value, bound = facts[name], facts.get("error_bound" if name == "value" else f"{name}_bound")
    if not isinstance(value, float):
        return f"{value:,}" if isinstance(value, int) else str(value)
    if name == "discount":
        return f"{value:.16g}"
    digits = math.ceil(math.log10(abs(value) / bound)) if bound and 0 < abs(value) < 1e10 * bound else 10
    return f"{value:.{5 if 'episodes' in facts else max(7, digits)}g}"


def export(
    file: File,
    out: Annotated[Path, Argument(metavar="OUT", help="A .drn file for Storm, .graphml, or .npz for SciPy.")],
    task: TaskName = None,
    overrides: Overrides = None,
    max_states: MaxStates = limits.STATES,
    overwrite: Overwrite = False,
) -> None:
    """Write a task's reachable states and transitions for another tool."""
    chosen = load_task(file, task, overrides)
    from oomdp_lang.planning.export import write_graphml, write_npz
    from oomdp_lang.planning.graph import explore
    from oomdp_lang.planning.storm import write_drn

    writers = {".drn": write_drn, ".graphml": write_graphml, ".npz": write_npz}
    if out.suffix not in writers:
        raise OomdpError(f"`{out}` must end in one of {', '.join(writers)}")
    refuse_early(out, overwrite)
    with status() as progress:
        graph = explore(
            chosen,
            max_states,
            horizon=chosen.horizon if chosen.model.objective == "finite" else None,
            progress=progress,
        )
        writers[out.suffix](graph, out, overwrite)
    show(f"wrote {len(graph):,} states to {out}")
