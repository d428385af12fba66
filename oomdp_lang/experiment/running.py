"""Runs an experiment from its plan to its results."""

import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from threading import Lock
from typing import Any

from oomdp_lang.check import Request
from oomdp_lang.errors import OomdpError, counted
from oomdp_lang.experiment.folder import Folder
from oomdp_lang.experiment.plan import Plan, make_plan
from oomdp_lang.experiment.results import Results
from oomdp_lang.experiment.trial import episodes_in_trial, task_of
from oomdp_lang.experiment.workers import cluster_trials, local_trials
from oomdp_lang.planning.graph import TooManyStates, explore
from oomdp_lang.planning.solution import solve
from oomdp_lang.runtime.domain import Domain
from oomdp_lang.runtime.task import Task
from oomdp_lang.runtime.values import to_text

_SOLVED_STATES = 1_500_000
_SOLVING_SECONDS = 20


def run_experiment(
    domain: Domain,
    name: str = "",
    *,
    task: str | None = None,
    sources: Sequence[str | Path] | None = None,
    methods: Sequence[str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    parameters: Mapping[str, float] | None = None,
    sweeps: Mapping[str, Sequence[Any]] | None = None,
    library: str | Path | None = None,
    out: str | Path | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    **settings: Any,
) -> Results:
    """What `oomdp-run` does. The other settings are `episodes`, `source_episodes`, `trials`, `seed` and `learner`."""
    asked = Request(
        name,
        task,
        sources=None if sources is None else tuple(source_request(str(s), domain) for s in sources),
        methods=tuple(map(Request, methods)) if methods else None,
        parameters=parameters or {},
        overrides={key: to_text(value) for key, value in (overrides or {}).items()},
        sweeps={key: tuple(map(to_text, values)) for key, values in (sweeps or {}).items()},
        **settings,
    )
    plan = make_plan(domain, asked, Path(library) if library else None)
    return run_plan(plan, Path(out) if out else None, jobs, scheduler)


def source_request(text: str, domain: Domain) -> Request:
    """`one:two` is the task `two`, learned with `one` as its source."""
    earlier, _, last = text.rpartition(":")
    return (
        Request(last, sources=(source_request(earlier, domain),)) if earlier and last in domain.tasks else Request(text)
    )


def run_plan(
    plan: Plan,
    out: Path | None,
    jobs: int | None,
    scheduler: str | None,
    keeps_policies: bool = False,
    progress: Callable[[str], None] = lambda _: None,
) -> Results:
    tasks = {arm.point: task_of(plan, arm.job) for arm in plan.arms}
    folder = Folder(out, plan) if out else None
    trials = folder.finished() if folder else {}
    done, total, lock = len(trials) * episodes_in_trial(plan), plan.trials * episodes_in_trial(plan), Lock()

    def advance(episodes: int) -> None:
        nonlocal done
        with lock:
            done += episodes
            progress(f"learning: {done / total:.0%}, {len(trials)} of {counted(plan.trials, 'trial')} done")

    numbers = [number for number in range(plan.trials) if number not in trials]
    keeps_policies = keeps_policies or bool(folder)
    advance(0)
    running = (
        cluster_trials(plan, numbers, keeps_policies, scheduler, advance)
        if scheduler and numbers
        else local_trials(plan, numbers, keeps_policies, jobs, advance)
    )
    for number, trial in running:
        trials[number] = trial
        if folder:
            folder.keep(number, trial)
    online = {arm.point: tasks[arm.point] for arm in plan.arms if not arm.job.is_on_basis}
    solved = {task: _optimum(task, progress) for task in set(online.values())}
    first = next(iter(tasks.values()))
    title = f"{first.model.domain_name}, task {first.name if plan.arms[0].point else first.label}"
    results = Results(plan, title, [trials[n] for n in range(plan.trials)], {p: solved[t] for p, t in online.items()})
    if out:
        from oomdp_lang.experiment.outputs import write_outputs  # Only results on disk need Matplotlib.

        progress("writing the report")
        write_outputs(results, out)
    return results


def _optimum(task: Task, progress: Callable[[str], None]) -> float | str:
    """The best expected undiscounted return of an episode, or why it is not known."""
    deadline = 0.0

    def tell(text: str) -> None:
        nonlocal deadline
        deadline = deadline or time.monotonic() + _SOLVING_SECONDS
        if time.monotonic() > deadline:
            raise OomdpError(f"solving it takes more than {_SOLVING_SECONDS} seconds")
        progress(f"solving, for the regret: {text}")

    if task.model.features:
        return "it is learned on features"
    try:
        return solve(explore(task, _SOLVED_STATES, progress=tell), task.horizon, discount=1, progress=tell).value
    except TooManyStates:
        return "it has too many states"
    except OomdpError as error:
        return str(error).splitlines()[0]
