"""Runs trials on this machine's cores, or on a cluster."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from oomdp_lang.experiment.jobs import Plan
from oomdp_lang.experiment.threads import in_threads, worker_count
from oomdp_lang.experiment.trial import Trial, run_trial
from oomdp_lang.experiment.trial_files import trial_of_bytes

if TYPE_CHECKING:
    from oomdp_lang.experiment.remote import Message


def local_trials(
    plan: Plan, numbers: Sequence[int], keeps_policies: bool, jobs: int | None, progress: Callable[[float], None]
) -> Generator[tuple[int, Trial], None, None]:
    """With one worker, a user's method runs in the caller's thread, where a debugger and Ctrl-C reach it."""
    workers = worker_count(jobs, len(numbers))

    def trial(number: int, tell: Callable[[float], None]) -> Trial:
        return run_trial(plan, number, keeps_policies and number == 0, tell)

    if not plan.functions:
        return in_threads(trial, numbers, workers, progress)
    if workers == 1:
        return ((number, trial(number, progress)) for number in numbers)
    from oomdp_lang.experiment.processes import process_trials

    return process_trials(plan, numbers, keeps_policies, workers, progress)


def cluster_trials(
    plan: Plan,
    numbers: Sequence[int],
    keeps_policies: bool,
    scheduler: str,
    advance: Callable[[float], None],
    tell: Callable[[str], None],
) -> Generator[tuple[int, Trial], None, None]:
    """The scheduler runs the unfinished trial of a lost worker again, to the same result."""
    from oomdp_lang.experiment.cluster import on_cluster
    from oomdp_lang.experiment.remote import sent

    work, given = f"{__name__}:trial_on_cluster", (sent(plan), keeps_policies)
    advice = "; with `--out`, the same command resumes after the finished trials"
    with closing(on_cluster(work, given, numbers, scheduler, lambda: advance(0), tell, advice)) as results:
        for number, data in results:
            advance(plan.jobs_in_trial)
            yield number, trial_of_bytes(data, f"trial {number}", plan)


def trial_on_cluster(message: "Message", keeps_policies: bool, number: int) -> bytes | str:
    """A user's method gets a process of its own."""
    from oomdp_lang.experiment.processes import in_child_process
    from oomdp_lang.experiment.remote import on_worker

    return (in_child_process if message[2] else on_worker)(message, number, keeps_policies and number == 0)
