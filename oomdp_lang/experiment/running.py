"""Runs an experiment from its plan to its results."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any

from oomdp_lang.entry_points import entry_point
from oomdp_lang.errors import OomdpError, counted
from oomdp_lang.experiment.asking import count_of, path_of, request_of, text_of
from oomdp_lang.experiment.folder import Folder
from oomdp_lang.experiment.jobs import Plan
from oomdp_lang.experiment.measures import Reference
from oomdp_lang.experiment.plan import make_plan
from oomdp_lang.experiment.results import Results
from oomdp_lang.experiment.trial import task_of
from oomdp_lang.experiment.user_code import Function
from oomdp_lang.experiment.workers import cluster_trials, local_trials
from oomdp_lang.learning.objectives import scoring_of
from oomdp_lang.methods.optima import best_score
from oomdp_lang.planning.graph import TooManyStates, explore
from oomdp_lang.progress import show_progress
from oomdp_lang.runtime.domain import Domain
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.diagnostics import LocatedError
from oomdp_lang.task_mapping.goals import has_goal

MOST_JOBS = 1024
_SOLVED_STATES = 1_500_000
_SOLVING_SECONDS = 20


def run_experiment(
    domain: Domain,
    name: str = "",
    *,
    task: str | None = None,
    sources: Sequence[str | Path] | None = None,
    methods: Sequence[str | Function | Mapping[str, str | Function]] | None = None,
    overrides: Mapping[str, Any] | None = None,
    parameters: Mapping[str, float | str] | None = None,
    sweeps: Mapping[str, Sequence[Any]] | None = None,
    library: str | Path | None = None,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **settings: Any,
) -> Results:
    """What `oomdp-run` does.

    The other settings are `episodes` or `steps`, `source_episodes`, `source_method`, `checkpoints`, `trials`, `seed`,
    `learner` and `threshold`. A method is a name, `"module:function"`, or a function of a `MethodTrial`.
    """
    lists = {"sources": sources, "methods": methods, "overrides": overrides, "parameters": parameters, "sweeps": sweeps}
    asked, functions = request_of(domain, name, task=task, **lists, **settings)
    return run_plan(
        make_plan(domain, asked, None if library is None else path_of("library", library)).with_functions(functions),
        path_of("out", out) if out not in (None, "") else None,
        None if jobs is None else count_of("jobs", jobs, 1, MOST_JOBS),
        None if scheduler is None else text_of("scheduler", scheduler),
    )


def run_plan(
    plan: Plan,
    out: Path | None,
    jobs: int | None,
    scheduler: str | None,
    keeps_policies: bool = False,
    progress: Callable[[str], None] = show_progress,
) -> Results:
    """Runs the trials that the folder lacks, and writes what follows from them."""
    first = task_of(plan, plan.arms[0].job)
    folder = Folder(out, plan) if out else None
    trials = folder.finished() if folder else {}
    done, total, lock = float(len(trials) * plan.jobs_in_trial), plan.trials * plan.jobs_in_trial, Lock()

    def advance(jobs_done: float) -> None:
        nonlocal done
        with lock:
            done += jobs_done
            progress(f"learning: {done / total:.0%}, {len(trials)} of {counted(plan.trials, 'trial')} done")

    numbers = [number for number in range(plan.trials) if number not in trials]
    keeps_policies = keeps_policies or bool(folder)
    if scheduler and numbers:
        running = cluster_trials(plan, numbers, keeps_policies, scheduler, advance, progress)
    else:
        advance(0)
        running = local_trials(plan, numbers, keeps_policies, jobs, advance)
    with closing(running):
        for number, trial in running:
            trials[number] = trial
            if folder:
                folder.keep(number, trial)
    title = f"{first.model.domain_name}, task {first.name if plan.arms[0].swept else first.label}"
    plan = replace(plan, functions={})  # So that results can be pickled.
    results = Results(plan, title, [trials[n] for n in range(plan.trials)], _references(plan, progress))
    if out:
        progress("writing the report")
        entry_point("write_outputs")(results, out)
    return results


def _references(plan: Plan, progress: Callable[[str], None]) -> dict[str, Reference]:
    """By the key of each arm's job and source policy."""
    jobs = [*(arm.job for arm in plan.arms), *plan.source_policies]
    online = dict.fromkeys(task_of(plan, job) for job in jobs if not job.is_on_basis)
    optima = {task: _optimum(task, progress) for task in online}
    found = {}
    for job in jobs:
        optimum, goal = optima.get(task_of(plan, job), ""), has_goal(task_of(plan, job).model)
        best, why_unsolved = (None, optimum) if isinstance(optimum, str) else (optimum, "")
        found[job.key] = Reference(best, why_unsolved, goal, scoring_of(task_of(plan, job)))
    return found


def _optimum(task: Task, progress: Callable[[str], None]) -> float | str:
    """The best expected score of an episode, or why it is not known."""
    deadline = 0.0

    def tell(text: str) -> None:
        nonlocal deadline
        deadline = deadline or time.monotonic() + _SOLVING_SECONDS
        if time.monotonic() > deadline:
            raise OomdpError(f"solving it takes more than {_SOLVING_SECONDS} seconds")
        progress(f"solving, for the regret: {text}")

    if task.model.features:
        return "it is learned on features"
    horizon = task.horizon if task.model.objective == "finite" else None
    try:
        return best_score(explore(task, _SOLVED_STATES, horizon=horizon, progress=tell), tell)
    except TooManyStates:
        return "it has too many states"
    except LocatedError as error:
        return f"{error.diagnostics[0].message} (at {error.diagnostics[0].span})"
    except OomdpError as error:
        return str(error).splitlines()[0]
