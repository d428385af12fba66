"""Turns source policies into transfer options: one for each source and mapping."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import fmean

import numpy as np

from oomdp_lang import limits
from oomdp_lang.errors import OomdpError, counted
from oomdp_lang.learning.parameters import Parameters, with_defaults
from oomdp_lang.learning.run import SourceUse
from oomdp_lang.model import types
from oomdp_lang.runtime.task import Task
from oomdp_lang.transfer.adviser import Manner, new_adviser
from oomdp_lang.transfer.choices import Choices
from oomdp_lang.transfer.fit import Verdict, drop_redundant, misfit
from oomdp_lang.transfer.mappings import Mapping
from oomdp_lang.values.options import OptionFamily
from oomdp_lang.values.policy import GreedyPolicy, TaskPolicy

_FOLLOWED_SHARE = 0.25
"""The share of a source's episode that an option follows on average (section 3.2.3)."""
_NAMED_MAPPINGS = 200


@dataclass(frozen=True)
class Source:
    policy: TaskPolicy
    verdict: Verdict
    choices: Choices | None
    chosen: np.ndarray
    """One row for each mapping; none if the source is dropped."""


def every_mapping(choices: Choices, name: str) -> list[tuple[int, ...]]:
    """All of a source's mappings, unless they are too many."""
    roles = choices.for_any_naming()
    if (count := choices.count(roles)) > limits.TRANSFER_OPTIONS:
        raise OomdpError(
            f"`{name}` has {count:,} mappings; the limit is {limits.TRANSFER_OPTIONS:,}, but `auto` picks a few"
        )
    return list(choices.each(roles))


def first_mapping(choices: Choices, name: str) -> list[tuple[int, ...]]:
    """One of a source's mappings."""
    return list(islice(choices.each(), 1))


def map_sources(
    policies: Sequence[TaskPolicy],
    target: Task,
    given: Sequence[Mapping],
    select: Callable[[Choices, str], list[tuple[int, ...]]] = every_mapping,
    loosely: bool = False,
) -> list[Source]:
    """Each source with the mappings that are given for it, or else with those that `select` picks."""
    for policy in policies:
        if reason := misfit(policy.task.model, target.model, loosely):
            raise OomdpError(f"`{policy.name}` cannot be a source for `{target.name}`: {reason}")
    for mapping in given:
        if mapping.target != target or all(mapping.source != policy.task for policy in policies):
            raise OomdpError(f"the mapping ({mapping}) does not lead from {target} to the task of any source")
    # A rule or a function sees all of the target's objects, but that does not make it better than a learned source.
    learned = [policy for policy in policies if isinstance(policy, GreedyPolicy)]
    verdicts = iter(drop_redundant([(policy.name, policy.task.model) for policy in learned], target.model))
    sources = []
    for policy in policies:
        verdict = next(verdicts) if policy in learned else Verdict(policy.name, True, "it acts on the target itself")
        choices = Choices(policy.task.model, target.model)
        rows = list(dict.fromkeys(choices.tidy(mapping.chosen) for mapping in given if mapping.source == policy.task))
        rows = (rows or select(choices, policy.name)) if verdict.is_kept else []
        chosen = np.array(rows, np.int64).reshape(len(rows), len(policy.task.model.population.names))
        sources.append(Source(policy, verdict, choices, chosen))
    return sources


def top_parameters(given: Parameters, sources: Sequence[Source]) -> Parameters:
    """v, ι and τ, estimated from the sources' last episodes as section 3.2.3 proposes."""
    runs = [source.policy.experience for source in sources if source.verdict.is_kept]
    v = max(1.0, min(run.frequency_mean - 2 * run.frequency_deviation for run in runs))
    tau = min(1.0, 1 / (_FOLLOWED_SHARE * max(1.0, fmean(run.episode_length for run in runs))))
    return with_defaults(given, {"v": v, "iota": 2.5 * max(given.get("v", v), 10), "tau": tau})


def option_families(sources: Sequence[Source], target: Task, manner: Manner, tau: float) -> list[OptionFamily]:
    return [
        OptionFamily(
            new_adviser(source.policy, target, manner),
            source.chosen,
            np.array(source.choices.role_numbers(), np.int64),
            0.0 if source.policy.task.model.subgoal else tau,
        )
        for source in sources
        if source.choices and len(source.chosen)
    ]


def source_uses(sources: Sequence[Source], target: Task, steps: np.ndarray) -> tuple[SourceUse, ...]:
    uses, start = [], 0
    for source in sources:
        own, verdict = steps[:, start : start + len(source.chosen)], source.verdict
        start += len(source.chosen)
        reason = f"{verdict.reason}, {counted(len(source.chosen), 'mapping')}" if verdict.is_kept else verdict.reason
        labels = _labels(source.chosen, target)
        if len(labels) > _NAMED_MAPPINGS:
            labels, own = ("any mapping",), own.sum(axis=1, keepdims=True)
        uses.append(SourceUse(verdict.name, verdict.is_kept, reason, labels, own))
    return tuple(uses)


def _labels(chosen: np.ndarray, target: Task) -> tuple[str, ...]:
    """Names each mapping by the objects in which it differs from the others."""
    names, varying = target.model.population.names, chosen[:, (chosen != chosen[:1]).any(axis=0)]
    return tuple(
        ", ".join(names[i] for i in row if i != types.NO_OBJECT) or "the only mapping" for row in varying.tolist()
    )
