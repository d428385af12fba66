"""A generalized policy in a policy file: its terms as text, and the policy that it takes advice from."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from oomdp_lang.generalization.advice import Advisor
from oomdp_lang.generalization.features import feature_of_json
from oomdp_lang.generalization.policy import GeneralizedPolicy, Term
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.dominance import incompatibility
from oomdp_lang.values.policy import GreedyPolicy
from oomdp_lang.values.storage import policy_bytes, policy_of_bytes


def pack(policy: GeneralizedPolicy) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Its part of the header, and its arrays."""
    terms = [
        [term.weight, [[feature.to_json(), is_negated] for feature, is_negated in term.factors]]
        for term in policy.terms
    ]
    if not policy.advisor:
        return {"terms": terms}, {}
    return {"terms": terms, "gap": policy.advisor.gap}, {
        "advisor": np.frombuffer(policy_bytes(policy.advisor.policy), np.uint8)
    }


def unpack(task: Task, header: Mapping[str, Any], arrays: Mapping[str, np.ndarray], name: str) -> GeneralizedPolicy:
    """It raises some error if they are not whole."""
    terms = [
        Term(
            float(weight),
            tuple((feature_of_json(feature, task.model), bool(is_negated)) for feature, is_negated in factors),
        )
        for weight, factors in header["terms"]
    ]
    advisor = None
    if "advisor" in arrays:
        policy, gap = policy_of_bytes(arrays["advisor"].tobytes(), name), float(header["gap"])
        if not isinstance(policy, GreedyPolicy) or incompatibility(policy.task.model, task.model) or not gap > 0:
            raise ValueError("its advisor does not fit its task")
        advisor = Advisor(policy, gap)
    if not all(math.isfinite(term.weight) for term in terms):
        raise ValueError("its weights are not numbers")
    loaded = GeneralizedPolicy(task, terms, advisor)
    loaded.q_function()
    return loaded
