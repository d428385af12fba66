"""A task's ground actions: their records and numbers, the legal ones of a state, and sampling."""

from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from oomdp_lang.arguments import shown
from oomdp_lang.codegen.numbering import Numbering, NumbersByState
from oomdp_lang.errors import OomdpError, counted
from oomdp_lang.limits import GROUND_ACTIONS
from oomdp_lang.model import ir, types
from oomdp_lang.model.faults import too_many_passes
from oomdp_lang.runtime.action_values import Action, arguments_of, parse_action, record_of, why_illegal
from oomdp_lang.runtime.compiled import Fault, Seed, address, compiled_once, seed_sequence, seed_word
from oomdp_lang.runtime.numbering import (
    action_table,
    grids_of,
    listing_order,
    no_table,
    numbers_by_state,
    room_for_records,
    too_many_actions,
)
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.values import to_python
from oomdp_lang.syntax.diagnostics import CheckError

if TYPE_CHECKING:
    from oomdp_lang.runtime.task import Task

__all__ = ["Action", "ActionLike", "ActionSpace"]

ActionLike = Action | str | int
"""An action, its text, or its number."""
_KEPT_ACTIONS = 2**16
_FIRST_ROOM_WORDS = 2**16
_DESCRIBED_WORDS = 64
_EFFORT_WORDS = 20_000


class ActionSpace:
    """The ground actions. Plain ones are numbered in the order of declaration, with the last argument fastest.

    Those of other tasks are numbered only if a number is asked for, with real arguments on a grid.
    """

    def __init__(self, task: "Task") -> None:
        self._task, self._model = task, task.model
        self._numbered = lru_cache(_KEPT_ACTIONS)(self._at)

    @property
    def fields(self) -> dict[str, tuple[ir.Field, ...]]:
        """For each action, in the order of word 0 of a record, where its arguments lie in the record."""
        return {action.name: action.fields for action in self._model.actions}

    @compiled_once
    def numbering(self) -> Numbering | None:
        """None if the actions are plain. It is an error if they cannot be numbered."""
        if self._model.has_plain_actions:
            return None
        table = action_table(self._model)
        return numbers_by_state(self._task) if table is None else table

    @property
    def goes_by_state(self) -> bool:
        """Whether each state numbers its own legal actions, as too many are possible for one numbering."""
        return isinstance(self.numbering, NumbersByState)

    @property
    def grid(self) -> dict[str, list[float]]:
        """The values that learners try for each real argument, by `action.parameter`."""
        grids, actions = grids_of(self._model), self._model.actions
        return {f"{a.name}.{f.local.name}": list(grids[f]) for a in actions for f in a.fields if f in grids}

    @property
    def grid_notes(self) -> list[str]:
        """The same in words."""
        texts = {name: ", ".join(f"{point:g}" for point in points) for name, points in self.grid.items()}
        return [f"Learners take `{name}` on the grid {points}." for name, points in texts.items()]

    @property
    def effort(self) -> int:
        """The nodes of search that an even draw of an action is worth."""
        return _EFFORT_WORDS // self._model.record_words

    def __len__(self) -> int:
        return self._model.action_starts[-1] if self.numbering is None else len(self.numbering)

    def __iter__(self) -> Iterator[Action]:
        return map(self.at, range(len(self)))

    def at(self, index: int, state: State | None = None) -> Action:
        """The action of that number. Where numbers go by state, it needs the state."""
        return self._at(index, state) if state is not None and self.goes_by_state else self._numbered(index)

    def named(self, name: str, *arguments: object) -> Action:
        """The action of that name and arguments; objects and enum members go by their names."""
        return self.from_record(record_of(name, arguments, self._model))

    def action(self, action: ActionLike, state: State | None = None) -> Action:
        """This task's action for a text, a number, or an action of any task with the same name and arguments."""
        if isinstance(action, str):
            name, arguments = parse_action(action)
            return self.named(name, *arguments)
        if isinstance(action, Action):
            return self.named(action.name, *action.arguments)
        return self.at(self.index(action), state)

    def record(self, action: ActionLike, state: State | None = None) -> np.ndarray:
        """The action as words: its place among the task's actions, and then its arguments."""
        if isinstance(action, str):
            return record_of(*parse_action(action), self._model)
        action = action if isinstance(action, Action) else self.action(action, state)
        return record_of(action.name, action.arguments, self._model)

    def from_record(self, record: np.ndarray, state: State | None = None) -> Action:
        """The action in a record. Where numbers go by state, it needs the state to have one."""
        model, action = self._model, self._model.actions[record[0]]
        if not model.has_plain_actions:
            return Action(action.name, arguments_of(record, model), self._task if state is None else state)
        number = 0
        for axis, value in zip(action.axes, record[1:].tolist(), strict=False):
            number = number * len(axis.values) + model.choices(axis).index(value)
        return self.at(model.action_starts[record[0]] + number)

    def index(self, action: ActionLike, state: State | None = None) -> int:
        """The number of an action, which may be one of another task. A real goes to the nearest point of its grid."""
        if isinstance(action, str | Action) and self.numbering is not None:
            if (number := self.nearest_index(self.record(action), state)) < 0:
                raise OomdpError(
                    f"`{action}` has no number, since it is {'not' if self.goes_by_state else 'never'} legal"
                )
            return number
        if isinstance(action, Action) and isinstance(known := action._index, int):
            action = known if known < len(self) and self.at(known) == action else action
        if isinstance(action, str | Action):
            action = self._of_text(action) if isinstance(action, str) else self.action(action).index
        if not isinstance(action, int | np.integer) or not 0 <= action < len(self):
            raise OomdpError(f"expected an action, its name, or a number below {len(self)}, but got {shown(action)}")
        return int(action)

    def nearest_index(self, record: np.ndarray, state: State | None) -> int:
        """The number of a record of a task that is not plain, with its reals moved to the grid; -1 if it has none."""
        return self._convert("number_of", state, address(record), None) - 1

    def described(self, most: int) -> tuple[str, list[str]]:
        """How many ground actions there are, in words, and the first of them; or else the heads of the actions."""
        model = self._model
        is_small = model.record_words <= _DESCRIBED_WORDS and all(action.is_finite for action in model.actions)
        with suppress(CheckError):
            if model.has_plain_actions or (is_small and action_table(model) is not None):
                texts = [str(self.at(index)) for index in range(min(len(self), most))]
                return counted(len(self), "ground action"), texts + ["..."] * (len(self) > most)
        return counted(len(model.actions), "action"), self.heads

    @property
    def heads(self) -> list[str]:
        """Each action with the types of its parameters."""
        return [
            f"{name}({', '.join(map(_declared, fields))})" if fields else name for name, fields in self.fields.items()
        ]

    def mask(self, state: State) -> np.ndarray:
        """Which numbers are legal. In a terminal state none is."""
        task, mask = self._task, np.zeros(len(self), np.bool_)
        if not task.is_terminal(state):
            task.simulator.run("legal", state.words, 0, mask, lambda: task.notes(state))
        return mask

    def legal_indexes(self, state: State) -> np.ndarray:
        """The numbers of the legal actions, in ascending order."""
        return self.mask(state).nonzero()[0]

    def legal(self, state: State) -> list[Action]:
        """The legal actions, in the order of their numbers."""
        if self._model.has_plain_actions:
            return list(map(self._numbered, self.legal_indexes(state).tolist()))
        if self._task.is_on_grid:
            return [self.at(index, state) for index in self.legal_indexes(state).tolist()]
        return [self.from_record(record, state) for record in self.legal_records(state)]

    def legal_records(self, state: State, most: int | None = None) -> np.ndarray:
        """Those of the legal actions, in order. It is an error if they are more than the most, or than the limit."""
        task, model = self._task, self._model
        model.expect_finite_actions("the legal actions cannot be listed", "`task.action_space.sample` draws one")
        most, count = min(room_for_records(model), most or GROUND_ACTIONS), 0
        for room in () if task.is_terminal(state) else (min(most, _FIRST_ROOM_WORDS // model.record_words), most):
            records = np.empty((room, model.record_words), np.int64)
            try:
                count = task.action_search.run("list_actions", state.words, room, records, lambda: task.notes(state))
            except Fault as fault:
                if fault.diagnostics[0].message != too_many_passes():
                    raise
                raise too_many_actions(model, task.notes(state)) from None
            if count <= room:
                return records[listing_order(records[:count], model)]
        if count:
            raise too_many_actions(model, task.notes(state))
        return np.empty((0, model.record_words), np.int64)

    def legal_index(self, state: State, action: ActionLike) -> int:
        """The number of an action, which must be legal in the state."""
        if self.numbering is not None and isinstance(action, str | Action):
            self.legal_record(state, action)
        mask, index = self.mask(state), self.index(action, state)
        if not mask[index]:
            raise self._illegal(self.at(index, state), state)
        return index

    def legal_record(self, state: State, action: ActionLike) -> np.ndarray:
        """The record of an action, which must be legal in the state."""
        task = self._task
        is_over, record = task.is_terminal(state), self.record(action, state)
        if is_over or not task.record_simulator.run(
            "allows", state.words, address(record), None, lambda: task.notes(state)
        ):
            raise self._illegal(self.from_record(record), state)
        return record

    def sample(self, state: State, seed: Seed = None) -> Action:
        """One of the legal actions, all equally likely. For very many choices of an array or a real, roughly so."""
        task = self._task
        if task.is_terminal(state):
            raise OomdpError(f"no action is legal: the state is terminal\n  {task.notes(state)[0]}")
        if self._model.has_plain_actions:
            generator = seed if isinstance(seed, np.random.Generator) else np.random.default_rng(seed_sequence(seed))
            return self.at(int(generator.choice(self.legal_indexes(state))))
        record = np.empty(self._model.record_words, np.int64)
        task.action_search.run(
            "draw_action", state.words, self.effort, record, lambda: task.notes(state), seed_word(seed)
        )
        return self.from_record(record, state)

    def expect_one_numbering(self, purpose: str) -> None:
        """Refuses, with the line, if numbers go by state."""
        if self.goes_by_state:
            raise no_table(self._model, purpose)

    def _illegal(self, action: Action, state: State) -> OomdpError:
        reason = "the state is terminal" if self._task.is_terminal(state) else why_illegal(action, state)
        return OomdpError(f"`{action}` is not legal: {reason}\n  {self._task.notes(state)[0]}")

    def _of_text(self, text: str) -> int:
        if (known := self._by_text.get(text)) is None:
            known = self.action(text).index
            if len(self._by_text) < _KEPT_ACTIONS:
                self._by_text[text] = known
        return known

    @compiled_once
    def _by_text(self) -> dict[str, int]:
        return {}

    def _convert(self, name: str, state: State | None, number: int, output: np.ndarray | None) -> int:
        task = self._task
        if state is None:
            self.expect_one_numbering("a number without a state")
            return task.simulator.run(name, 0, number, output, list)
        return task.simulator.run(name, task.own(state).words, number, output, lambda: task.notes(state))

    def _at(self, index: int, state: State | None = None) -> Action:
        model, index = self._model, int(index)
        if self.numbering is not None:
            record = np.empty(model.record_words, np.int64)
            if not 0 <= index < len(self) or not self._convert("record_of", state, index, record):
                raise OomdpError(f"no action has the number {index}{' in this state' * self.goes_by_state}")
            return Action(model.actions[record[0]].name, arguments_of(record, model), index)
        position = bisect_right(model.action_starts, index) - 1
        action, number, arguments = model.actions[position], index - model.action_starts[position], []
        for axis in reversed(action.axes):
            number, choice = divmod(number, len(axis.values))
            arguments.append(to_python(model.choices(axis)[choice], axis.type, model))
        return Action(action.name, tuple(reversed(arguments)), index)


def _declared(field: ir.Field) -> str:
    indexes = ", ".join(str(axis.type).removeprefix("int[").removesuffix("]") for axis in field.axes)
    type_ = field.local.type.declared_item if isinstance(field.local.type, types.Array) else field.type
    return f"{field.local.name}{f'[{indexes}]' * bool(indexes)}: {type_}"
