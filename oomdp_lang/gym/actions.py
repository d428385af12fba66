"""A task's actions as a Gymnasium space."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from oomdp_lang.codegen.action_inputs import ActionInput, Numbers
from oomdp_lang.errors import OomdpError
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.task import Task


class Actions(ABC):
    """The form in which the environments of a task take its actions."""

    input: ActionInput
    info: Mapping[str, str]
    """The buffer behind each key of `info`."""

    @abstractmethod
    def space(self) -> spaces.Space[Any]:
        """A new space of one action."""

    @abstractmethod
    def names(self) -> Any:
        """What each action, or each number of an action, is."""

    @abstractmethod
    def writer(self, buffer: np.ndarray) -> Callable[[Any], None]:
        """A function that puts an action for each environment into the buffer `actions`."""

    @abstractmethod
    def malformed(self, row: Any) -> OomdpError:
        """The error for a row of that buffer which is no action."""

    @abstractmethod
    def taken(self, context: np.ndarray, number: int) -> Action:
        """The action that an environment tried to take, from the number that `step` got."""


class Discrete(Actions):
    """The numbers of the ground actions, with a mask."""

    info = {"action_mask": "masks", "action_replaced": "replaced", "is_success": "succeeded"}  # noqa: RUF012

    def __init__(self, task: Task) -> None:
        task.action_space.expect_one_numbering("a `Discrete` action space")
        self.task, self.input = task, Numbers(task.model, task.action_space.numbering)

    def space(self) -> spaces.Space[Any]:
        return spaces.Discrete(self.task.action_count)

    def names(self) -> Any:
        return list(map(str, self.task.ground_actions))

    def writer(self, buffer: np.ndarray) -> Callable[[Any], None]:
        def write(actions: Any) -> None:
            given = np.asarray(actions)
            if given.shape != buffer.shape or given.dtype.kind not in "iu":
                raise OomdpError(f"expected {len(buffer)} whole numbers, but got {given.dtype} of shape {given.shape}")
            buffer[:] = given

        return write

    def malformed(self, row: Any) -> OomdpError:
        return OomdpError(f"an action is a number from 0 to {self.task.action_count - 1}, not {row}")

    def taken(self, context: np.ndarray, number: int) -> Action:
        return self.task.action_space.at(number)
