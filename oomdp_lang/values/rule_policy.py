"""A `policy` block as a policy. It acts in any task that its rules fit."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.check import check_policy
from oomdp_lang.codegen.policies import decision_unit
from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import array_at, call, load
from oomdp_lang.native.kernel import Closure, Context, helper
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.compiled import Compiled, compiled_once, seed_word
from oomdp_lang.runtime.numbering import listing_order
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.policy import UNKNOWN, TaskPolicy

_KEPT_TASKS = 16


class RulePolicy(TaskPolicy):
    """The first rule with a legal action decides. Where there is none, all legal actions tie."""

    kind = "rules"

    def __init__(self, block: str, task: Task, home: Task | None = None) -> None:
        """`home` is a task of the file that has the block, if `task` is of another."""
        super().__init__(task)
        self.block, self.name = block, block
        self.home = task if home is None or home.has_text_of(task) else home
        self._rules = (
            task.model.policy(block) if self.home is task else check_policy(task.model, block, self.home.model)
        )
        self._for_task: Callable[[Task], RulePolicy] = lru_cache(_KEPT_TASKS)(self._made_for)

    def for_task(self, task: Task) -> "RulePolicy":
        """The same rules for a task of any size. It is an error if they name what the task lacks."""
        return self if task == self.task else self._for_task(task)

    def for_exact_work(self) -> "RulePolicy":
        """The objects that the rules name keep their identity."""
        return self.for_task(self.task.telling_apart(self._rules))

    def chooser(self) -> Compiled | None:
        """Its work follows the bindings of the rules. On a grid, what it lists might not be legal."""
        return self._compiled if all(action.is_finite for action in self.task.model.actions) else None

    def actor(self) -> Closure | None:
        """For a task whose actions are not plain."""
        if self.task.model.has_plain_actions:
            return None
        decider = self._decider
        return Closure(
            _act,
            _Actor(decider.address("decide"), decider.new_context(), np.zeros(1, np.int64), self._failure()),
            decider,
        )

    def __call__(
        self, state: State, seed: int | np.random.Generator | None = None, *, steps_left: int | None = None
    ) -> Action:
        """The action to take. Ties break at random."""
        own = self.for_task(state.task) if isinstance(state, State) else self
        if own.task.model.has_plain_actions or own.task.is_terminal(state):
            return super().__call__(state, seed, steps_left=steps_left)
        count, records = own._decide(state, 0, seed_word(seed))
        space = own.task.action_space
        return space.from_record(records[0], state) if count else space.sample(state, seed)

    def best_actions(self, state: State) -> list[Action]:
        """The legal actions that tie."""
        own = self.for_task(state.task) if isinstance(state, State) else self
        task = own.task
        if task.model.has_plain_actions:
            return super().best_actions(state)
        if task.is_terminal(state):
            return []
        if not (count := own._decide(state, 0, 0)[0]):
            return task.actions(state)
        tied = own._decide(state, count, 0)[1][1:]
        return [task.action_space.from_record(record, state) for record in tied[listing_order(tied, task.model)]]

    def q_function(self, looks_nearby: bool = False) -> Closure:
        """The actions that tie score 0, and the others -1."""
        task, compiled = self.task, self._compiled
        buffers = np.zeros(task.action_count, np.int64), np.zeros(task.action_count + 1)
        q_function = _QFunction(compiled.address("choices"), compiled.new_context(), *buffers, self._failure())
        return Closure(_write_q, q_function, compiled)

    def raise_failure(self) -> None:
        """Runs the rules again in the state in which they met a fault, which raises it."""
        failure = getattr(self._own, "failure", None)
        if failure and failure.has_happened[0]:
            failure.has_happened[0] = False
            state = State(self.task, self.task.layout.lasting(failure.state.tobytes()))
            if not self.task.model.has_plain_actions:
                self._decide(state, 0, 0)
            self._choices(state)

    def _failure(self) -> "_Failure":
        if not hasattr(self._own, "failure"):
            self._own.failure = _Failure(np.zeros(1, np.bool_), np.zeros(self.task.layout.size, np.int64))
        return self._own.failure

    @compiled_once
    def _decider(self) -> Compiled:
        return Compiled(decision_unit(self.task.layout, self._rules), self.task.model)

    def _decide(self, state: State, room: int, seed: int) -> tuple[int, np.ndarray]:
        records = np.empty((1 + room, self.task.model.record_words), np.int64)
        return self._decider.run("decide", state.words, room, records, lambda: self._notes(state), seed), records

    @compiled_once
    def _compiled(self) -> Compiled:
        return self.task.compiled_policy(self._rules)

    def _made_for(self, task: Task) -> "RulePolicy":
        policy = RulePolicy(self.block, task, self.home)
        policy.name = self.name
        return policy

    def _best(self, state: State, steps_left: int, allows_rounding: bool) -> np.ndarray:
        own = self.for_task(state.task) if isinstance(state, State) else self
        if own.task.is_terminal(state):
            return np.zeros(0, np.int64)
        if len(choices := own._choices(state)):
            return choices
        return own.task.action_space.legal_indexes(state)

    def _choices(self, state: State) -> np.ndarray:
        listed = np.empty(self.task.action_count, np.int64)
        count = self._compiled.run("choices", state.words, 0, listed, lambda: self._notes(state))
        return np.sort(listed[:count])

    def _notes(self, state: State) -> list[str]:
        return [*self.task.notes(state), f"policy: {self.block}"]

    def __reduce__(self) -> tuple[Any, ...]:
        return RulePolicy, (self.block, self.task, self.home), {"name": self.name}

    def __repr__(self) -> str:
        return f"Policy({self.task}, the rules of {self.block})"


class _Failure(NamedTuple):
    has_happened: np.ndarray
    state: np.ndarray


class _QFunction(NamedTuple):
    choices: int
    context: np.ndarray
    listed: np.ndarray
    q_values: np.ndarray
    failure: _Failure


class _Actor(NamedTuple):
    decide: int
    context: np.ndarray
    word: np.ndarray
    failure: _Failure


@helper
def _note(failure: _Failure, state: int) -> None:
    if not failure.has_happened[0]:
        failure.has_happened[0], words = True, array_at(state, failure.state)
        for position in range(len(words)):
            failure.state[position] = words[position]


def _act(context: Context, state: int, steps_left: int, record: int) -> int:
    actor = load(context)
    actor.context[abi.RANDOM] = array_at(record, actor.word)[0]
    count = call(actor.decide, actor.context, state, 0, record)
    if count < 0:
        _note(actor.failure, state)
    return 0 if count > 0 else UNKNOWN


def _write_q(context: Context, state: int, steps_left: int, output: int) -> int:
    q_function = load(context)
    count, failure = call(q_function.choices, q_function.context, state, 0, q_function.listed), q_function.failure
    if count < 0:
        _note(failure, state)
    if count <= 0:
        return UNKNOWN
    q_values = array_at(output, q_function.q_values)
    for action in range(len(q_values) - 1):
        q_values[action] = -1.0
    for position in range(count):
        q_values[q_function.listed[position]] = 0.0
    q_values[-1] = np.inf
    return 0
