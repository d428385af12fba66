"""Puts a task, a store, a method and its sources together, and runs them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from oomdp_lang import limits
from oomdp_lang.errors import OomdpError
from oomdp_lang.learning.driver import drive, new_simulation
from oomdp_lang.learning.objectives import episode_scores, proxy_of
from oomdp_lang.learning.run import Run
from oomdp_lang.learning.successors import successors_in_table
from oomdp_lang.methods.auto.large import Budget, can_start_from, search_policies
from oomdp_lang.methods.auto.settings import AutoSettings
from oomdp_lang.methods.auto.size import Size, size_of
from oomdp_lang.methods.fallback.acting import policy_with
from oomdp_lang.methods.fallback.validation import validated
from oomdp_lang.methods.registry import AUTO, checked_parameters, online_method
from oomdp_lang.methods.setup import Learner, Setup
from oomdp_lang.progress import show_progress
from oomdp_lang.runtime.compiled import seed_sequence, seed_word
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.diagnostics import CheckError, Diagnostic
from oomdp_lang.task_mapping.adapting import bound
from oomdp_lang.task_mapping.mappings import Mapping
from oomdp_lang.task_mapping.sources import source_uses
from oomdp_lang.values.policy import Experience, Policy, TaskPolicy


@contextmanager
def _memory_explained() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise OomdpError("this machine ran out of memory; learn for fewer episodes, or with fewer objects") from None


@_memory_explained()
def learn(
    task: Task,
    sources: Sequence[Policy] = (),
    method: str = AUTO.name,
    episodes: int | None = None,
    seed: int | np.random.SeedSequence | None = None,
    *,
    steps: int | None = None,
    learner: str | None = None,
    mappings: Sequence[Mapping] = (),
    progress: Callable[[int], None] = lambda spent: show_progress(f"learning: {spent:,} of the budget spent"),
    checkpoints: Sequence[int] = (),
    at_checkpoint: Callable[[TaskPolicy], None] = lambda policy: None,
    settings: AutoSettings | None = None,
    **parameters: float | None,
) -> Run:
    """Learns a task, reusing the policies of source tasks.

    The budget is so many `episodes` (1,000 by default), or else so many `steps`. In that unit, `progress` is told what
    is spent, and at each of the `checkpoints` before the end `at_checkpoint` gets the greedy policy so far.
    `settings` are those of `auto`.
    """
    _check_task(task)
    proxy, streams = proxy_of(task), seed_sequence(seed)
    listed = _listed(sources, Policy, "a source is a policy, such as `learn(task).policy`, or a function of a state")
    policies = [bound(source, task, seed_sequence(streams, 2, number)).learned for number, source in enumerate(listed)]
    mappings = _listed(mappings, Mapping, "a mapping comes from `mapping` or `mappings`")
    checkpoints = _listed(checkpoints, int | np.integer, "a checkpoint is a whole number")
    for name, function in (("progress", progress), ("at_checkpoint", at_checkpoint)):
        if not callable(function):
            raise OomdpError(f"`{name}` must be a function, not {function!r:.80}")
    entry = online_method(method)
    learner = str(entry.learner_on(task.model, learner))
    if not policies and entry.sources == "required":
        raise OomdpError(f"the method `{method}` needs a source")
    episodes, steps = _budget(episodes, steps)
    given = checked_parameters(parameters)
    entry.check_taken(task.model, learner, given)
    if settings is not None and (entry is not AUTO or not isinstance(settings, AutoSettings)):
        raise OomdpError("`settings` must be an `AutoSettings`, and only the method `auto` takes them")

    # Features, parameters and mappings all ask for a learner of values.
    may_search = entry is AUTO and not (task.model.features or given or mappings)
    size = Size(True, 0)
    if may_search and any(can_start_from(source, task) for source in policies):
        size = size_of(task, settings or AutoSettings(), seed_sequence(streams, 3))
    if not size.fits_a_table:
        budget = Budget(episodes, steps, progress, checkpoints, at_checkpoint)
        run = search_policies(task, policies, budget, settings or AutoSettings(), seed_sequence(streams, 4))
        return replace(run, extra_steps=run.extra_steps + size.steps)

    simulation = new_simulation(task, episodes, seed_word(seed_sequence(streams, 0)), steps)._replace(proxy=proxy)
    generator = np.array([seed_word(seed_sequence(streams, 1))])
    built: Learner = entry.build(Setup(task, policies, mappings, learner, given, settings, simulation, generator))

    def show_policy() -> None:
        at_checkpoint(policy_with(built.advice(), task, built.planned(built.values()), Experience(task.horizon)))

    def between_slices(spent: int) -> None:
        for source in policies:
            source.raise_failure()
        progress(spent)

    if not task.model.features:
        simulation = simulation._replace(successors=successors_in_table(task))
    log = drive(task, simulation, built.agent, built.store, between_slices, checkpoints, show_policy, built.at_pause)
    store, used = built.finish()
    mapped, use = built.options.sources, built.options.use

    late = len(log) - max(1, len(log) // 10)
    frequencies = store.frequencies_after(late)
    spread = (float(frequencies.mean()), float(frequencies.std())) if len(frequencies) else ()
    experience = Experience(float(log["steps"][late:].mean()), *spread)
    policy = policy_with(built.advice(), task, built.planned(store.frozen()), experience)
    policy, checked = validated(policy, episode_scores(task, log[late:]), seed_word(seed_sequence(streams, 5)) % 2**62)
    returns, discounted, lengths, reached_goal = (log[name] for name in log.dtype.names or ())
    uses = source_uses(mapped, task, use.steps[: -(-len(log) // use.period)])
    used = {name: value for name, value in used.items() if name in entry.parameters_on(task.model, learner)}
    series = returns, discounted, lengths, reached_goal
    return Run(policy, *series, method, learner, used, uses, use.period, size.steps, checked)


def _check_task(task: object) -> None:
    if not isinstance(task, Task):
        raise OomdpError(f"expected a task, such as `domain.task()`, but got {task!r:.80}")
    if isinstance(task.model.features, Diagnostic):
        raise CheckError([task.model.features])


def _listed(given: Any, kind: Any, rule: str) -> list[Any]:
    """One thing of a kind may stand for a list of them, and None for an empty one."""
    is_several = isinstance(given, Iterable) and not isinstance(given, str)
    items = list(given) if is_several else [] if given is None else [given]
    for item in items:
        if not isinstance(item, kind):
            raise OomdpError(f"{rule}, but got {item!r:.80}")
    return items


def _budget(episodes: int | None, steps: int | None) -> tuple[int, int]:
    """The most episodes, and the most steps or 0."""
    if episodes is not None and steps is not None:
        raise OomdpError("give a budget in `episodes` or in `steps`, not in both")
    for name, count, most in (("episodes", episodes, limits.EPISODES), ("steps", steps, limits.STEPS)):
        is_whole = isinstance(count, int | np.integer) and not isinstance(count, bool)
        if count is not None and not (is_whole and 1 <= count <= most):
            raise OomdpError(f"{name} must be a whole number from 1 to {most:,}, not {count!r}")
    # An episode that starts in a terminal state takes no step, so steps alone might never run out.
    return (min(100 * int(steps), limits.EPISODES), int(steps)) if steps else (int(episodes or 1000), 0)
