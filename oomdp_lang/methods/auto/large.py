"""`auto` on a task that no table can hold: it starts from a policy for every size, and tries variants of that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from oomdp_lang.entry_points import entry_point
from oomdp_lang.learning.run import Run, SourceUse
from oomdp_lang.learning.usage import new_option_use
from oomdp_lang.methods.auto.paired_trials import PairedTrials
from oomdp_lang.methods.auto.settings import AutoSettings
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.dominance import incompatibility
from oomdp_lang.task_mapping.goals import have_same_goal
from oomdp_lang.values.policy import GreedyPolicy, TaskPolicy

_GENERALIZED = "generalized"


def can_start_from(source: TaskPolicy, task: Task) -> bool:
    """Whether it acts on the task as it is, or is the policy of a smaller task with the same goal."""
    own = source.task
    return not isinstance(source, GreedyPolicy) or (
        task.signature.strictly_dominates(own.signature)
        and have_same_goal(own.model, task.model)
        and not incompatibility(own.model, task.model)
    )


@dataclass(frozen=True)
class Budget:
    """The most episodes, the most steps or 0, and whom to tell how far the run has come."""

    episodes: int
    steps: int
    progress: Callable[[int], None]
    checkpoints: Sequence[int]
    at_checkpoint: Callable[[TaskPolicy], None]


def search_policies(
    task: Task, sources: Sequence[TaskPolicy], budget: Budget, settings: AutoSettings, seed: np.random.SeedSequence
) -> Run:
    """The sources that act on the task itself go first, in their order. At least one source must be of use."""
    generator, extra_steps = np.random.default_rng(seed), 0
    origins: dict[TaskPolicy, Sequence[TaskPolicy]] = {s: [s] for s in sources if not isinstance(s, GreedyPolicy)}
    smaller = [source for source in sources if source not in origins and can_start_from(source, task)]
    if smaller and all(policy.kind != _GENERALIZED for policy in origins):
        made = entry_point("generalize")(
            task, smaller, seed=int(generator.integers(2**62)), progress=lambda _: budget.progress(0)
        )
        origins[made], extra_steps = smaller, made.summary.steps
    start, *rivals = origins
    trials = PairedTrials(start, budget.episodes, budget.steps, settings, generator)
    weighted = next((policy for policy in origins if policy.kind == _GENERALIZED), None)

    def next_variant() -> TaskPolicy | None:
        parent = trials.incumbent if trials.incumbent.kind == _GENERALIZED else weighted
        variant = parent and entry_point("variant_of")(parent, generator)
        if parent and variant:
            origins[variant] = origins[parent]
        return variant

    stops = sorted({stop for stop in budget.checkpoints if 0 < stop < trials.budget}, reverse=True)
    for _ in trials.run(rivals, next_variant):
        budget.progress(trials.spent)
        while stops and stops[-1] <= trials.spent:
            stops.pop()
            budget.at_checkpoint(trials.incumbent)
    log = np.concatenate(trials.log)
    period = new_option_use(budget.episodes, 0).period
    uses = []
    for source in sources:
        steps = log["steps"] * [source in origins[player] for player in trials.players]
        by_period = np.add.reduceat(steps, np.arange(0, len(log), period))[:, None]
        uses.append(_use_of(source, task, any(source in own for own in origins.values()), by_period))
    returns, discounted, lengths, reached_goal = (log[name].copy() for name in log.dtype.names or ())
    series = returns, discounted, lengths, reached_goal
    return Run(trials.incumbent, *series, "auto", "policy_search", {}, tuple(uses), period, extra_steps)


def _use_of(source: TaskPolicy, task: Task, is_used: bool, steps: np.ndarray) -> SourceUse:
    if is_used:
        how = "generalized" if isinstance(source, GreedyPolicy) else "followed as it is"
        return SourceUse(source.name, True, f"{how}, since no table holds the target", ("any mapping",), steps)
    reason = "a generalized policy is given" if can_start_from(source, task) else "it is no smaller task with this goal"
    return SourceUse(source.name, False, f"no table holds the target, and {reason}", (), steps[:, :0])
