"""A task's ground actions: their numbering, the legal ones of a state, and sampling."""

import zlib
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from oomdp_lang.arguments import expect, shown
from oomdp_lang.errors import OomdpError, counted, unknown
from oomdp_lang.runtime.compiled import Seed, seed_sequence
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.values import from_python, to_python, to_text

if TYPE_CHECKING:
    from oomdp_lang.runtime.task import Task


@dataclass(frozen=True)
class Action:
    """A ground action: a name and its arguments. It prints as the language calls it."""

    name: str
    arguments: tuple[Any, ...]
    """Ints and bools, and the names of objects and enum members."""
    index: int = field(compare=False)
    """Its place among the task's ground actions."""

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Unlike that of a string, it orders a set of actions alike in every process."""
        return zlib.crc32(repr(self).encode())

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(to_text, self.arguments))})" if self.arguments else self.name


ActionLike = Action | str | int
"""An action, its text, or its number."""


class ActionSpace:
    """The ground actions, numbered in the order of declaration. The last argument varies fastest."""

    def __init__(self, task: "Task") -> None:
        self._task, self._model = task, task.model

    def __len__(self) -> int:
        return self._model.action_starts[-1]

    def __iter__(self) -> Iterator[Action]:
        return map(self.at, range(len(self)))

    def at(self, index: int) -> Action:
        """The action of that number."""
        model = self._model
        position = bisect_right(model.action_starts, index) - 1
        action, number, arguments = model.actions[position], index - model.action_starts[position], []
        for axis in reversed(action.axes):
            number, choice = divmod(number, len(axis.values))
            arguments.append(to_python(model.choices(axis)[choice], axis.type, model))
        return Action(action.name, tuple(reversed(arguments)), index)

    def named(self, name: str, *arguments: object) -> Action:
        """The action of that name and arguments; objects and enum members go by their names."""
        model, names = self._model, [action.name for action in self._model.actions]
        if expect(name, str, "the name of an action") not in names:
            raise OomdpError(unknown("action", name, names))
        action, number = model.actions[names.index(name)], 0
        if len(arguments) != len(action.axes):
            raise OomdpError(f"`{name}` takes {counted(len(action.axes), 'argument')}, not {len(arguments)}")
        for given, local, axis in zip(arguments, action.parameters, action.axes, strict=True):
            value = from_python(given, axis.type, model, f"`{local.name}` of `{name}`")
            number = number * len(axis.values) + model.choices(axis).index(value)
        return self.at(model.action_starts[names.index(name)] + number)

    def index(self, action: ActionLike) -> int:
        """The number of an action, which may be one of another task with the same name and arguments."""
        if isinstance(action, str):
            action = self._by_text.get(action.replace(" ", "")) or self.named(action)
        if isinstance(action, Action):
            is_ours = action.index < len(self) and self.at(action.index) == action
            action = action.index if is_ours else self.named(action.name, *action.arguments).index
        if not isinstance(action, int | np.integer) or not 0 <= action < len(self):
            raise OomdpError(f"expected an action, its name, or a number below {len(self)}, but got {shown(action)}")
        return int(action)

    def mask(self, state: State) -> np.ndarray:
        """Which actions are legal. In a terminal state none is."""
        task, mask = self._task, np.zeros(len(self), np.bool_)
        if not task.is_terminal(state):
            task.simulator.run("legal", state.words, 0, mask, lambda: task.notes(state))
        return mask

    def legal_indexes(self, state: State) -> np.ndarray:
        """The numbers of the legal actions, in ascending order."""
        return np.flatnonzero(self.mask(state))

    def legal(self, state: State) -> list[Action]:
        """The legal actions, in the order of their numbers."""
        return list(map(self.at, self.legal_indexes(state).tolist()))

    def legal_index(self, state: State, action: ActionLike) -> int:
        """The number of an action, which must be legal in the state."""
        mask, index = self.mask(state), self.index(action)
        if not mask[index]:
            reason = "its `requires` does not hold" if mask.any() else "the state is terminal"
            raise OomdpError(f"`{self.at(index)}` is not legal: {reason}\n  {self._task.notes(state)[0]}")
        return index

    def sample(self, state: State, seed: Seed = None) -> Action:
        """One of the legal actions, all equally likely."""
        legal = self.legal_indexes(state)
        if not len(legal):
            raise OomdpError(f"no action is legal: the state is terminal\n  {self._task.notes(state)[0]}")
        generator = seed if isinstance(seed, np.random.Generator) else np.random.default_rng(seed_sequence(seed))
        return self.at(int(generator.choice(legal)))

    @cached_property
    def _by_text(self) -> dict[str, Action]:
        return {str(action).replace(" ", ""): action for action in self}
