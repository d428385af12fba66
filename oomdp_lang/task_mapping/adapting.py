"""Fits a policy to another task with the same objects and fitting classes."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.arguments import A_POLICY, A_TASK, expect, shown
from oomdp_lang.errors import OomdpError
from oomdp_lang.native.intrinsics import array_at, load
from oomdp_lang.native.kernel import Closure, Context
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.dominance import incompatibility
from oomdp_lang.task_mapping.enumeration import MappingEnumeration
from oomdp_lang.task_mapping.projection import MappedSource, new_mapped_source, project_at, read_source_q
from oomdp_lang.values.function_policy import FunctionPolicy
from oomdp_lang.values.policy import UNKNOWN, GreedyPolicy, Policy, TaskPolicy, TransferPolicy, Values
from oomdp_lang.values.renaming import NO_ACTION, renamed
from oomdp_lang.values.weights import ILLEGAL


def adapted(policy: Policy, task: Task) -> TaskPolicy:
    """The policy for the states and actions of another task."""
    own = bound(policy, task)
    if own.task == task:
        return own
    reason = incompatibility(own.task.model, task.model)
    if reason or own.task.signature != task.signature:
        reason = reason or f"its signature is {own.task.signature}, not {task.signature}; use it as a source"
        raise OomdpError(f"the policy `{own.name}` does not fit `{task.name}`: {reason}")
    assert isinstance(own, GreedyPolicy)  # The other kinds fit any task, or have refused.
    if isinstance(own, TransferPolicy):
        return TransferPolicy(GreedyPolicy(task, _Adapted(own.learned), own.experience), _Adapted(own))
    return GreedyPolicy(task, _Adapted(own), own.experience)


def bound(policy: Policy, task: Task, seed: int | np.random.SeedSequence | None = None) -> TaskPolicy:
    """The policy with a native entry point: for this task if it needs no mapping for that, and else for its own."""
    expect(task, Task, A_TASK)
    if isinstance(policy, TaskPolicy):
        return policy.for_task(task) or policy
    if not callable(policy):
        raise OomdpError(f"expected {A_POLICY}, or a function of a state, but got {shown(policy)}")
    return FunctionPolicy(policy, task, seed)


class _Adapted(Values):
    kind = "adapted"

    def __init__(self, policy: GreedyPolicy) -> None:
        self._policy, self.frequencies = policy, policy.values.frequencies
        self.horizon, self.changes = policy.horizon, policy.changes

    def q_rows(self, rows: np.ndarray | slice) -> np.ndarray:
        return self._policy.values.q_rows(rows)

    def q_function(self, task: Task, looks_nearby: bool = False) -> Closure:
        source, q_function = self._policy.task, self._policy.q_function()
        mapped = new_mapped_source(source, q_function, task)
        mapped.object_map[:] = next(MappingEnumeration(source.model, task.model).each())
        return Closure(_write_q, _Adapter(mapped, np.zeros(task.action_count + 1)), (q_function, source))

    def raise_failure(self) -> None:
        self._policy.raise_failure()


class _Adapter(NamedTuple):
    source: MappedSource
    q_values: np.ndarray


def _write_q(context: Context, state: int, steps_left: int, output: int) -> int:
    adapter = load(context)
    source, given, q_values = adapter.source, adapter.source.q_values, array_at(output, adapter.q_values)
    if not project_at(source, state, source.object_map) or not read_source_q(source, steps_left):
        return UNKNOWN
    result = UNKNOWN
    for action in range(len(q_values)):
        q_values[action] = ILLEGAL
    for action in range(len(given) - 1):
        image = renamed(source.actions, action, source.object_map)
        if image != NO_ACTION and given[action] != ILLEGAL:
            q_values[image], result = given[action], 0
    q_values[-1] = given[-1]
    return result
