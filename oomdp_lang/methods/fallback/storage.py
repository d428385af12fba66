"""A policy with its sources in a file. Its own values and each source are whole policy files inside it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oomdp_lang.errors import OomdpError
from oomdp_lang.methods.fallback.acting import AdvisedValues, policy_with
from oomdp_lang.methods.fallback.advice import BEST, MEAN, PRIOR, Advice
from oomdp_lang.model import types
from oomdp_lang.task_mapping.adapting import bound
from oomdp_lang.task_mapping.dominance import incompatibility
from oomdp_lang.values.policy import GreedyPolicy, TaskPolicy
from oomdp_lang.values.rule_policy import RulePolicy
from oomdp_lang.values.storage import policy_bytes, policy_of_bytes

_NUMBERS = ("v", "initial", "least_frequency")


def pack(learned: GreedyPolicy, acting: AdvisedValues) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its part of the header, and its arrays."""
    advice = acting.advice
    arrays = {"learned": np.frombuffer(policy_bytes(learned), np.uint8)}
    for number, (source, maps) in enumerate(zip(advice.sources, advice.object_maps, strict=True)):
        arrays |= {f"source.{number}": np.frombuffer(_source_bytes(source), np.uint8), f"mappings.{number}": maps}
    arrays |= {f"prior.{name}": array for name, array in advice.prior.items()}
    header = {"rule": advice.rule, "sources": [source.name for source in advice.sources]}
    return header | {name: getattr(advice, name) for name in _NUMBERS}, arrays


def _source_bytes(source: TaskPolicy) -> bytes:
    try:
        # Rules from another file are stored with that file, and fitted to the task again when they are loaded.
        return policy_bytes(RulePolicy(source.block, source.home) if isinstance(source, RulePolicy) else source)
    except OomdpError as error:
        raise OomdpError(
            f"this policy asks its source `{source.name}` in new states, and {error}\n"
            "  `policy.learned.save(…)` saves what it learned, without its sources"
        ) from None


def unpack(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray], name: str) -> TaskPolicy:
    """It raises some error if they are not whole."""
    learned = policy_of_bytes(arrays["learned"].tobytes(), name)
    if not isinstance(learned, GreedyPolicy) or header["rule"] not in (BEST, MEAN, PRIOR):
        raise ValueError("it has no values, or no rule for its sources")
    task, sources, object_maps = learned.task, [], []
    for number, label in enumerate(header["sources"]):
        source = bound(policy_of_bytes(arrays[f"source.{number}"].tobytes(), name), task).learned
        maps = np.ascontiguousarray(arrays[f"mappings.{number}"].astype(np.int64, casting="safe"))
        ours, theirs = (len(each.model.population.names) for each in (source.task, task))
        is_within = len(maps) and maps.shape[1:] == (ours,) and ((maps >= types.NO_OBJECT) & (maps < theirs)).all()
        if not is_within or incompatibility(source.task.model, task.model, loosely=header["rule"] == PRIOR):
            raise ValueError("its sources do not fit its task")
        source.name = str(label)
        sources.append(source)
        object_maps.append(maps)
    prior = {key.removeprefix("prior."): arrays[key] for key in arrays if key.startswith("prior.")}
    v, initial, least_frequency = (float(header[key]) for key in _NUMBERS)
    advice = Advice(header["rule"], sources, object_maps, v, initial, least_frequency, prior)
    policy = policy_with(advice, task, learned.values, learned.experience)
    policy.q_function()
    return policy
