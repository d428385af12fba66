"""Fits a policy to another task with the same objects and fitting classes."""

from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.arguments import A_POLICY, A_TASK, expect, shown
from oomdp_lang.errors import OomdpError
from oomdp_lang.native.intrinsics import array_at, call, load
from oomdp_lang.native.kernel import Closure
from oomdp_lang.runtime.task import Task
from oomdp_lang.transfer.choices import Choices
from oomdp_lang.transfer.fit import misfit
from oomdp_lang.transfer.projection import Projection, new_projection, project
from oomdp_lang.values.function_policy import FunctionPolicy
from oomdp_lang.values.policy import UNKNOWN, GreedyPolicy, Policy, TaskPolicy, Values
from oomdp_lang.values.renaming import NO_ACTION, ActionMap, action_map, renamed
from oomdp_lang.values.weights import CLOSED


def adapted(policy: Policy, task: Task) -> TaskPolicy:
    """The policy for the states and actions of another task."""
    own = bound(policy, task)
    if own.task == task:
        return own
    reason = misfit(own.task.model, task.model)
    if reason or own.task.signature != task.signature:
        reason = reason or f"its signature is {own.task.signature}, not {task.signature}; use it as a source"
        raise OomdpError(f"the policy `{own.name}` does not fit `{task.name}`: {reason}")
    assert isinstance(own, GreedyPolicy)  # The other kinds fit any task, or have refused.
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
        self._policy, self.q, self.frequencies = policy, policy.values.q, policy.values.frequencies
        self.horizon, self.changes = policy.horizon, policy.changes

    def rater(self, task: Task, looks_nearby: bool = False) -> Closure:
        source = self._policy.task
        rater, chosen = self._policy.rater(), next(Choices(source.model, task.model).each())
        mapping = new_projection(source, task), np.array(chosen, np.int64), action_map(source.model, task.model)
        ratings = np.zeros(source.action_count + 1), np.zeros(task.action_count + 1)
        return Closure(_rate, _Adapter(rater.function, rater.context, *mapping, *ratings), (rater, source))


class _Adapter(NamedTuple):
    rate: int
    rater: int
    projection: Projection
    chosen: np.ndarray
    actions: ActionMap
    source_rating: np.ndarray
    rating: np.ndarray


def _rate(context: Any, state: int, steps_left: int, output: int) -> int:
    adapter = load(context)
    projection, given, rating = adapter.projection, adapter.source_rating, array_at(output, adapter.rating)
    if not project(projection, array_at(state, projection.target_state), adapter.chosen):
        return UNKNOWN
    if call(adapter.rate, adapter.rater, projection.state, steps_left, given):
        return UNKNOWN
    result = UNKNOWN
    for action in range(len(rating)):
        rating[action] = CLOSED
    for action in range(len(given) - 1):
        image = renamed(adapter.actions, action, adapter.chosen)
        if image != NO_ACTION and given[action] != CLOSED:
            rating[image], result = given[action], 0
    rating[-1] = given[-1]
    return result
