"""Actions as records: word 0 is the action's place in `model.actions`, and its arguments follow, cell by cell."""

from collections.abc import Iterator, Sequence
from functools import reduce

from oomdp_lang.codegen.code import Value, word
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.layout import word_range
from oomdp_lang.codegen.unit import BIT, DOUBLE, WORD
from oomdp_lang.model import ir, types

DEAD_END = (
    "the episode is stuck: this state is not terminal, but no action applies. "
    "If dead ends are meant, write `terminal stuck` and price them in `reward`"
)


def each_action(record: Value, code: Emitter) -> Iterator[ir.Action]:
    """Branches on the record's action. What is emitted between two items runs for that one, with its arguments."""
    end = code.append_basic_block()
    switch = code.switch(code.get(record, 0), end)
    for position, action in enumerate(code.model.actions):
        if action.has_choices:
            code.position_at_end(code.append_basic_block())
            switch.add_case(WORD(position), code.block)
            read_record(action, record, code)
            yield action
            code.branch(end)
    code.position_at_end(end)


def read_record(action: ir.Action, record: Value, code: Emitter) -> None:
    """Gives the action's parameters the arguments in a record."""
    for field in action.fields:
        place = code.at(record, field.offset)
        code.locals[field.local] = place if field.axes else code.from_word(code.load(place), field.type)


def write_record(action: ir.Action, record: Value, code: Emitter) -> None:
    """Writes the action, with the values that its parameters hold. The words that it does not need are 0."""
    code.put(record, 0, code.model.actions.index(action))
    for field in action.fields:
        if field.axes:
            code.copy(code.at(record, field.offset), code.locals[field.local], field.size)
        else:
            code.put(record, field.offset, code.to_word(code.locals[field.local]))
    with code.span(action.record_words, code.model.record_words - 1) as (position, _):
        code.put(record, position, 0)


def meets_requires(action: ir.Action, code: Emitter) -> Value:
    """Whether the action is legal with the values that its parameters hold."""
    return code.value(action.requires) if action.requires else BIT(1)


def fits_types(action: ir.Action, record: Value, code: Emitter) -> Value:
    """Whether each word of the action's record is a value of its type."""
    fits = code.cell(BIT(1))
    for field in action.fields:
        with code.count(field.size) as cell:
            stored = code.get(record, code.plus(cell, field.offset))
            code.store(code.and_(code.load(fits), _is_within(stored, field, code)), fits)
    return code.load(fits)


def _is_within(stored: Value, field: ir.Field, code: Emitter) -> Value:
    type_ = field.type
    if isinstance(type_, types.Number) and type_.is_real:
        low, high = type_.bounds or (-types.REAL_MAX, types.REAL_MAX)
        return code.between(code.from_word(stored, type_), DOUBLE(float(low)), DOUBLE(float(high)))
    if isinstance(type_, types.Ref) and field.values is not None:
        is_object = code.between(stored, field.values.start, field.values.stop - 1)
        return reduce(code.or_, [code.compare(stored, "==", types.NO_OBJECT)] * type_.optional, is_object)
    return code.between(stored, *word_range(type_, code.model))


def bind_arguments(parameters: Sequence[ir.Local], axes: Sequence[ir.Axis], number: Value, code: Emitter) -> None:
    """Gives the parameters the arguments of that number. The last one varies fastest."""
    for position, (local, axis) in reversed(list(enumerate(zip(parameters, axes, strict=True)))):
        size = WORD(len(axis.values))
        choice = code.urem(number, size) if position else number
        number = code.udiv(number, size)
        code.locals[local] = code.from_word(_chosen(code.model.choices(axis), choice, code), axis.type)


def _chosen(values: Sequence[int], position: Value, code: Emitter) -> Value:
    if all(value == values[0] + offset for offset, value in enumerate(values)):
        return code.plus(position, values[0])
    return code.get(code.unit.table(WORD, list(values)), position)


def plain_number(action: ir.Action, code: Emitter) -> Value:
    """The number of a plain action, with the values that its parameters hold."""
    model, number = code.model, WORD(0)
    for local, axis in zip(action.parameters, action.axes, strict=True):
        position = _position(model.choices(axis), axis.values.start, code.to_word(code.locals[local]), code)
        number = code.add(code.mul(number, word(len(axis.values))), position)
    return code.plus(number, model.action_starts[model.actions.index(action)])


def _position(choices: Sequence[int], least: int, value: Value, code: Emitter) -> Value:
    """Where a value stands among the choices, which are the numbers from the least on in some order."""
    offset = code.plus(value, -least)
    if isinstance(choices, range) or list(choices) == sorted(choices):
        return offset
    return code.get(code.unit.table(WORD, sorted(range(len(choices)), key=choices.__getitem__)), offset)


def dead_end_if(condition: Value, code: Emitter, is_on_grid: bool = False) -> None:
    """Faults where no action is legal."""
    guards = (action.requires.span for action in code.model.actions if action.requires)
    on_grid = "no action is legal with its real arguments on the learners' grid; let `requires` allow a bound or 0"
    code.fault_if(condition, next(guards, code.model.origin), on_grid if is_on_grid else DEAD_END)
