"""Follows a policy without learning: in its own task, or in one with the same objects and fitting classes."""

from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.arguments import A_POLICY, A_TASK, expect
from oomdp_lang.errors import OomdpError
from oomdp_lang.learning.driver import drive, new_simulation
from oomdp_lang.learning.td import Rule, epsilon_greedy, new_rule
from oomdp_lang.native.intrinsics import array_at, call, load
from oomdp_lang.native.kernel import Closure, method
from oomdp_lang.runtime.compiled import seed_sequence, seed_word
from oomdp_lang.runtime.task import Task
from oomdp_lang.transfer.choices import Choices
from oomdp_lang.transfer.fit import misfit
from oomdp_lang.transfer.projection import Projection, new_projection, project
from oomdp_lang.values.policy import UNKNOWN, Policy, Values
from oomdp_lang.values.renaming import NO_ACTION, ActionMap, action_map, renamed
from oomdp_lang.values.table import Table
from oomdp_lang.values.weights import CLOSED, Weights, new_weights


def adapted(policy: Policy, task: Task) -> Policy:
    """The policy for the states and actions of another task."""
    if expect(policy, Policy, A_POLICY).task == expect(task, Task, A_TASK):
        return policy
    reason = misfit(policy.task.model, task.model)
    if reason or policy.task.signature != task.signature:
        reason = reason or f"its signature is {policy.task.signature}, not {task.signature}; use it as a source"
        raise OomdpError(f"the policy `{policy.name}` does not fit `{task.name}`: {reason}")
    return Policy(task, _Adapted(policy), policy.experience)


class _Adapted(Values):
    kind = "adapted"

    def __init__(self, policy: Policy) -> None:
        self._policy, self.q, self.frequencies = policy, policy.values.q, policy.values.frequencies
        self.horizon, self.changes = policy.horizon, policy.values.changes

    def rater(self, task: Task, looks_nearby: bool = False) -> Closure:
        source = self._policy.task
        rater, chosen = self._policy.values.rater(source), next(Choices(source.model, task.model).each())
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


class _Window(NamedTuple):
    """A store with one row: the policy's values in the latest state."""

    weights: Weights
    mask: np.ndarray
    rate: int
    rater: int
    legal: int
    context: np.ndarray
    steps_left: np.ndarray

    @method
    def has_room(self) -> bool:
        return True

    @method
    def ground(self, action: int) -> int:
        return action

    @method
    def observe(self, state: np.ndarray) -> int:
        values = self.weights.values[0]
        is_known = call(self.rate, self.rater, state, self.steps_left[0], values) == 0
        result = call(self.legal, self.context, state, 0, self.mask)
        for action in range(len(self.mask)):
            values[action] = max(values[action] if is_known else 0.0, -1e99) if self.mask[action] else CLOSED
        return 0 if result >= 0 else result - 1


for _name in ("feature_count", "feature", "column", "offset", "gain", "worth"):
    setattr(_Window, _name, getattr(Table, _name))


class _Greedy(NamedTuple):
    rule: Rule
    horizon: int

    @method
    def begin(self, store: Any, spot: int, episode: int) -> int:
        store.steps_left[0] -= 1
        return epsilon_greedy(self.rule, store, spot)

    @method
    def advance(self, store: Any, step: Any) -> int:
        if step.is_last:
            store.steps_left[0] = self.horizon
            return 0
        return self.begin(store, step.next_spot, step.episode)


class _WindowStore(NamedTuple):
    native: _Window


def play(policy: Policy, task: Task, episodes: int, horizon: int | None, seed: int) -> np.ndarray:
    """The log of so many episodes."""
    simulation = new_simulation(task, episodes, seed_word(seed_sequence(seed, 0)))._replace(
        horizon=horizon or policy.horizon or task.horizon
    )
    rater, generator = adapted(policy, task).values.rater(task), np.array([seed_word(seed_sequence(seed, 1))])
    window = _Window(
        new_weights(1, task.action_count + 1),
        np.zeros(task.action_count, np.bool_),
        rater.function,
        rater.context,
        task.simulator.address("legal"),
        simulation.context,
        np.array([simulation.horizon]),
    )
    rule = new_rule({"alpha": 0.0, "epsilon": 0.0, "epsilon_decay": 1.0}, task.discount, task.action_count, generator)
    drive(task, simulation, _Greedy(rule, simulation.horizon), _WindowStore(window), lambda _: None)
    return simulation.episodes
