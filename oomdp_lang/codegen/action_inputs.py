"""How an environment takes an agent's action: as the number of a ground action."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Protocol

from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.functions import emit_legal, emit_step
from oomdp_lang.codegen.numbering import Numbering
from oomdp_lang.codegen.unit import BIT, BYTE, WORD
from oomdp_lang.model.task import TaskModel
from oomdp_lang.native import abi, random

OBSERVING = -2
"""In place of an action, where a fault is none of a step's."""


class Rows(Protocol):
    """The rows that one environment has in the buffers of its batch."""

    code: Emitter

    def row(self, name: str) -> Value:
        """The address of a row."""

    def get(self, name: str) -> Value:
        """The one value in a row, as a word."""

    def set(self, name: str, value: Value) -> None:
        """Writes the one value in a row."""

    def call(self, name: str, action: Value, output: Value, number: int | None = None) -> Value:
        """Calls a function on the state with the action, or else the number. It returns from the batch at a fault."""


class ActionInput(ABC):
    """Emits what depends on the form of the actions."""

    buffers: Mapping[str, tuple[str, int | None]]
    """The NumPy type and the width of each. A buffer without a width has one value an environment."""
    functions: Mapping[str, Callable[[Emitter], None]]
    """Those that it calls, and `step`."""

    @abstractmethod
    def is_malformed(self, rows: Rows) -> Value:
        """Whether what was given is no action at all."""

    @abstractmethod
    def read(self, rows: Rows, is_speculative: bool = False) -> Value:
        """The action that was given, as `step` takes it. Lanes read it where nothing was checked, too."""

    @abstractmethod
    def is_legal(self, action: Value, rows: Rows) -> Value:
        """Whether it is, in a state that is not terminal."""

    @abstractmethod
    def draw(self, rows: Rows) -> Value:
        """A random legal action."""

    @abstractmethod
    def show_legal(self, is_terminal: Value, rows: Rows) -> None:
        """Tells the agent what is legal in the new state."""


class Numbers(ActionInput):
    """Ground actions, with a mask of the legal ones."""

    def __init__(self, model: TaskModel, numbering: Numbering | None) -> None:
        self.count = model.action_starts[-1] if numbering is None else len(numbering)
        self.has_guards = numbering is not None or any(action.requires for action in model.actions)
        self.buffers = {"actions": ("i8", None), "masks": ("i1", self.count)}
        self.functions = {
            "step": partial(emit_step, numbering=numbering),
            "legal": partial(emit_legal, numbering=numbering),
        }

    def is_malformed(self, rows: Rows) -> Value:
        return rows.code.icmp_unsigned(">=", rows.get("actions"), WORD(self.count))

    def read(self, rows: Rows, is_speculative: bool = False) -> Value:
        return rows.code.select(self.is_malformed(rows), WORD(0), rows.get("actions"))

    def is_legal(self, action: Value, rows: Rows) -> Value:
        return rows.code.compare(rows.code.get(rows.row("masks"), action), "!=", BYTE(0)) if self.has_guards else BIT(1)

    def draw(self, rows: Rows) -> Value:
        """By reservoir sampling."""
        code = rows.code
        action, seen = code.cell(0), code.cell(0)
        with code.count(self.count) as other, code.if_then(self.is_legal(other, rows)):
            code.increase(seen)
            pick = random.random_below(code, code.at(code.context, abi.RANDOM), code.load(seen))
            code.store(code.select(code.compare(pick, "==", 0), other, code.load(action)), action)
        return code.load(action)

    def show_legal(self, is_terminal: Value, rows: Rows) -> None:
        code = rows.code
        if self.has_guards:
            with code.if_else(is_terminal) as (at_end, going_on):
                with at_end, code.count(self.count) as action:
                    code.put(rows.row("masks"), action, BYTE(1))
                with going_on:
                    rows.call("legal", WORD(OBSERVING), rows.row("masks"))
