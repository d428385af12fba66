"""Makes one policy for every size from a domain's small tasks."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from oomdp_lang.arguments import A_TASK, expect, expect_function
from oomdp_lang.generalization.examples import collect
from oomdp_lang.generalization.policy import GeneralizedPolicy
from oomdp_lang.generalization.racing import Race
from oomdp_lang.generalization.search import chosen, fits
from oomdp_lang.generalization.summary import Summary
from oomdp_lang.generalization.teachers import Source, advisor_of, teachers_for
from oomdp_lang.progress import Progress, show_progress
from oomdp_lang.runtime.compiled import seed_sequence
from oomdp_lang.runtime.task import Task

_EXAMPLE_ACTIONS = 12_000


def generalize(
    task: Task,
    sources: Sequence[Source] | Source | None = None,
    *,
    seed: int | None = 0,
    progress: Progress = show_progress,
) -> GeneralizedPolicy:
    """A policy for every task of the domain that has this one's goal, whatever its number of objects.

    It learns from the file's smaller tasks, or from `sources`: tasks, their names, or policies for them. Episodes of
    this task choose among its candidates. The policy's `summary` says how well it does.
    """
    expect(task, Task, A_TASK)
    expect_function(progress, "progress")
    listed: Any = sources if sources is None or isinstance(sources, list | tuple) else [sources]
    return generalized(task, listed, seed, progress)


def generalized(
    task: Task, sources: Sequence[Source] | None, seed: int | None, progress: Progress, effort: float = 1.0
) -> GeneralizedPolicy:
    """As `generalize`, with that share of the usual budget for races."""
    generator = np.random.default_rng(seed_sequence(seed))
    teachers = teachers_for(task, sources, int(generator.integers(2**62)), progress)
    # Advice is perfect in its own task, so the examples come from the largest and the advice from the smallest.
    examples = collect(teachers[-1], _EXAMPLE_ACTIONS, generator)
    advisor = advisor_of(teachers[0], collect(teachers[0], _EXAMPLE_ACTIONS // 10, generator).gap, task)
    origins = [(teacher.policy.task, teacher.origin) for teacher in teachers]
    del teachers
    found = fits(examples, advisor, task, generator, progress)
    race = Race(task, advisor, generator, progress, examples.has_unsafe)
    policy = GeneralizedPolicy(task, chosen(found, advisor, examples.task, race, generator, effort), advisor)
    policy.summary = Summary(policy, origins, race.steps, int(generator.integers(2**62)), progress)
    return policy
