"""A run's sources, each with the object maps under which it is used."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from oomdp_lang import limits
from oomdp_lang.errors import OomdpError, counted
from oomdp_lang.learning.run import SourceUse
from oomdp_lang.model import types
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.dominance import Verdict, drop_redundant, incompatibility
from oomdp_lang.task_mapping.enumeration import MappingEnumeration
from oomdp_lang.task_mapping.mappings import Mapping
from oomdp_lang.values.policy import GreedyPolicy, TaskPolicy

_NAMED_MAPPINGS = 200


@dataclass(frozen=True)
class Source:
    """A policy that was offered as a source, and what became of it."""

    policy: TaskPolicy
    verdict: Verdict
    enumeration: MappingEnumeration
    object_maps: np.ndarray
    """One row for each mapping; none if the source is dropped."""


def every_mapping(enumeration: MappingEnumeration, name: str) -> list[tuple[int, ...]]:
    """All of a source's mappings, unless they are too many."""
    roles = enumeration.for_any_naming()
    if (count := enumeration.count(roles)) > limits.TRANSFER_OPTIONS:
        raise OomdpError(
            f"`{name}` has {count:,} mappings; the limit is {limits.TRANSFER_OPTIONS:,}, but `auto` picks a few"
        )
    return list(enumeration.each(roles))


def first_mapping(enumeration: MappingEnumeration, name: str) -> list[tuple[int, ...]]:
    """One of a source's mappings."""
    return list(islice(enumeration.each(), 1))


def map_sources(
    policies: Sequence[TaskPolicy],
    target: Task,
    given: Sequence[Mapping],
    select: Callable[[MappingEnumeration, str], list[tuple[int, ...]]] = every_mapping,
    loosely: bool = False,
) -> list[Source]:
    """Each source with the mappings that are given for it, or else with those that `select` picks."""
    for policy in policies:
        if reason := incompatibility(policy.task.model, target.model, loosely):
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
        enumeration = MappingEnumeration(policy.task.model, target.model)
        own = [mapping.object_map for mapping in given if mapping.source == policy.task]
        rows = list(dict.fromkeys(map(enumeration.canonical, own)))
        rows = (rows or select(enumeration, policy.name)) if verdict.is_kept else []
        object_maps = np.array(rows, np.int64).reshape(len(rows), len(policy.task.model.population.names))
        sources.append(Source(policy, verdict, enumeration, object_maps))
    return sources


def source_uses(sources: Sequence[Source], target: Task, steps: np.ndarray) -> tuple[SourceUse, ...]:
    """The record of each source, from the steps of each option by period."""
    uses, start = [], 0
    for source in sources:
        own, verdict = steps[:, start : start + len(source.object_maps)], source.verdict
        start += len(source.object_maps)
        reason = (
            f"{verdict.reason}, {counted(len(source.object_maps), 'mapping')}" if verdict.is_kept else verdict.reason
        )
        labels = _labels(source.object_maps, target)
        if len(labels) > _NAMED_MAPPINGS:
            labels, own = ("any mapping",), own.sum(axis=1, keepdims=True)
        uses.append(SourceUse(verdict.name, verdict.is_kept, reason, labels, own))
    return tuple(uses)


def _labels(object_maps: np.ndarray, target: Task) -> tuple[str, ...]:
    """Names each mapping by the objects in which it differs from the others."""
    names, varying = target.model.population.names, object_maps[:, (object_maps != object_maps[:1]).any(axis=0)]
    return tuple(
        ", ".join(names[i] for i in row if i != types.NO_OBJECT) or "the only mapping" for row in varying.tolist()
    )
