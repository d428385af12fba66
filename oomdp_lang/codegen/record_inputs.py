"""How an environment takes an action with real or array arguments: as a row of doubles, which it makes a record."""

from collections.abc import Iterator
from math import inf

import numpy as np

from oomdp_lang.codegen.action_inputs import OBSERVING, ActionInput, Rows
from oomdp_lang.codegen.code import Value, word
from oomdp_lang.codegen.drawing import emit_draw_action
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.functions import emit_allows, emit_apply
from oomdp_lang.codegen.observations import EXACT_IN_DOUBLE, LARGEST_FLOAT, cell_exists, each_cell
from oomdp_lang.codegen.unit import BIT, DOUBLE, WORD, WORDS
from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.value_classes import value_class

_EFFORT = 0
"""A draw in place of an illegal action never lists the legal ones, as a step must stay quick."""


@value_class
class Argument:
    """A parameter of an action, and where its numbers start in the row."""

    action: ir.Action
    field: ir.Field
    start: int

    @property
    def first_id(self) -> int:
        """An object is given by its place in its class, which is its id less this. `none` is -1."""
        return self.field.values[0] if isinstance(self.field.type, types.Ref) and self.field.values else 0

    @property
    def bounds(self) -> tuple[float, float]:
        """Those of one number. They are infinite where a float32 cannot hold a real one, or a double a whole one."""
        type_, values = self.field.type, self.field.values
        if isinstance(type_, types.Number):
            most = LARGEST_FLOAT if type_.is_real else EXACT_IN_DOUBLE
            low, high = type_.bounds or (-inf, inf)
            return low if abs(low) <= most else -inf, high if abs(high) <= most else inf
        assert values is not None
        return -(isinstance(type_, types.Ref) and type_.optional), len(values) - 1


class Records(ActionInput):
    """The row has the choice among the actions, if there is one to make, and then the arguments of each in turn."""

    def __init__(self, model: TaskModel) -> None:
        self.model = model
        self.choices = [action for action in model.actions if action.has_choices]
        fields = [(action, field) for action in self.choices for field in action.fields if field.size]
        self.has_choice = len(self.choices) > 1 or not fields
        self.arguments, self.width = list[Argument](), int(self.has_choice)
        for action, field in fields:
            self.arguments.append(Argument(action, field, self.width))
            self.width += field.size
        self.buffers = {"actions": ("f8", self.width)}
        self.functions = {"step": emit_apply, "allows": emit_allows, "draw": emit_draw_action}

    def is_malformed(self, rows: Rows) -> Value:
        code, given = rows.code, rows.row("actions")
        found = code.cell(BIT(0))

        def look_at(position: Value | int) -> None:
            number = code.get(given, position)
            code.store(code.or_(code.load(found), code.fcmp_unordered("uno", number, number)), found)

        look_at(0)
        for action in self._each_choice(self._choice(rows, code.cell(BIT(0))), code):
            for argument in (argument for argument in self.arguments if argument.action is action):
                with code.count(argument.field.size) as cell:
                    look_at(code.plus(cell, argument.start))
        return code.load(found)

    def read(self, rows: Rows, is_speculative: bool = False) -> Value:
        code, given = rows.code, rows.row("actions")
        record = code.buffer(WORD, self.model.record_words) if is_speculative else self._record(code)
        code.state, is_clipped = rows.row("states"), code.cell(BIT(0))
        for action in self._each_choice(self._choice(rows, is_clipped), code):
            code.put(record, 0, self.model.actions.index(action))
            for argument in (argument for argument in self.arguments if argument.action is action):
                with each_cell(argument.field.axes, code) as (indexes, cell):
                    number = code.get(given, code.plus(cell, argument.start))
                    exists, field = cell_exists(argument.field.axes, indexes, code), argument.field
                    value = code.select(exists, _word(argument, number, is_clipped, code), word(field.blank))
                    code.put(record, code.plus(cell, field.offset), value)
        if not is_speculative:
            rows.set("clipped", code.load(is_clipped))
        return code.ptrtoint(record, WORD)

    def is_legal(self, action: Value, rows: Rows) -> Value:
        if not any(choice.requires for choice in self.choices):
            return BIT(1)
        return rows.code.compare(rows.call("allows", action, WORDS(None)), "!=", 0)

    def draw(self, rows: Rows) -> Value:
        rows.call("draw", WORD(OBSERVING), self._record(rows.code), _EFFORT)
        return rows.code.ptrtoint(self._record(rows.code), WORD)

    def show_legal(self, is_terminal: Value, rows: Rows) -> None:
        """There is no mask."""

    def _record(self, code: Emitter) -> Value:
        """It lies in the context, where the message of a fault finds it."""
        return code.at(code.context, code.unit.once(self, "record", lambda: code.unit.reserve(self.model.record_words)))

    def _choice(self, rows: Rows, is_clipped: Value) -> Value:
        code = rows.code
        if not self.has_choice:
            return WORD(0)
        return _whole(code.load(rows.row("actions")), 0, len(self.choices) - 1, is_clipped, code)

    def _each_choice(self, choice: Value, code: Emitter) -> Iterator[ir.Action]:
        """Emits a branch for each action."""
        for position, action in enumerate(self.choices):
            with code.if_then(code.compare(choice, "==", position)):
                yield action


def _word(argument: Argument, number: Value, is_clipped: Value, code: Emitter) -> Value:
    """The nearest value that the argument can take."""
    type_ = argument.field.type
    if not isinstance(type_, types.Number):
        place = _whole(number, *argument.bounds, is_clipped, code)
        return code.select(code.compare(place, "<", 0), place, code.plus(place, argument.first_id))
    if not type_.is_real:
        return _whole(number, *argument.bounds, is_clipped, code)
    low, high = type_.bounds or (-types.REAL_MAX, types.REAL_MAX)
    # The space has the bounds as float32, and what lies within it is not flagged.
    shown = [float(np.float32(end) if abs(end) <= LARGEST_FLOAT else end) for end in (low, high)]
    is_within = code.between(number, DOUBLE(min(float(low), shown[0])), DOUBLE(max(float(high), shown[1])))
    _flag(code.not_(is_within), is_clipped, code)
    return code.to_word(_clamped(number, low, high, code))


def _whole(number: Value, low: float, high: float, is_clipped: Value, code: Emitter) -> Value:
    low, high = (min(max(end, -EXACT_IN_DOUBLE), EXACT_IN_DOUBLE) for end in (low, high))
    nearest = code.intrinsic("rint", _clamped(number, low, high, code))
    _flag(code.compare(nearest, "!=", number), is_clipped, code)
    return code.fptosi(nearest, WORD)


def _clamped(number: Value, low: float, high: float, code: Emitter) -> Value:
    """What is not a number gives the lower bound."""
    return code.extreme("min", DOUBLE(float(high)), code.extreme("max", DOUBLE(float(low)), number))


def _flag(condition: Value, flag: Value, code: Emitter) -> None:
    code.store(code.or_(code.load(flag), condition), flag)
