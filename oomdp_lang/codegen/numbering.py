"""Numbers for actions whose arguments cannot be numbered by the product of their ranges, and the code that uses them.

A record is known by a hash: the sum of a hash of each entry, which is a scalar argument or a cell that is not blank.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import numpy as np

from oomdp_lang.codegen.arrays import fill
from oomdp_lang.codegen.branch_and_prune import BranchAndPrune, Grids
from oomdp_lang.codegen.chance import Generator
from oomdp_lang.codegen.code import Value, word
from oomdp_lang.codegen.conditions import reads_state
from oomdp_lang.codegen.drawing import append_record
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.records import dead_end_if, each_action, read_record, write_record
from oomdp_lang.codegen.search import legal_choices
from oomdp_lang.codegen.unit import BIT, BYTE, DOUBLE, SIGNATURE, WORD, WORDS, Unit
from oomdp_lang.model import ir, types
from oomdp_lang.native import abi, random
from oomdp_lang.value_classes import value_class

POSITION_FACTOR, ACTION_FACTOR = 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D
"""hash = ACTION_FACTOR × action + Σ mix(POSITION_FACTOR × position + word)"""
NO_NUMBER = -1
_SCANNED_WORDS = 100_000


@value_class
class ActionTable:
    """Every action that some state might allow, one a row. A row's entries are padded with the position 0."""

    grids: Grids
    actions: np.ndarray
    positions: np.ndarray
    words: np.ndarray
    hashes: np.ndarray
    """In ascending order."""
    rows: np.ndarray
    """The row of each hash."""

    def __len__(self) -> int:
        return len(self.actions)


@value_class
class NumbersByState:
    """Each state numbers its own legal actions, by their hashes once its objects are in canonical order.

    So a number means the same in equal states, and nothing in different ones.
    """

    grids: Grids
    room: int
    key_function: int
    rank_offset: int
    """Where the key function leaves the ranks in its context, whose address is at `abi.KEY_CONTEXT`."""
    key_words: int

    def __len__(self) -> int:
        return self.room


Numbering = ActionTable | NumbersByState


def possible_actions_unit(layout: Layout, grids: Grids) -> Unit:
    """`list_actions`, but without a state: an action is listed unless the attributes' types rule it out."""
    code = Emitter(Unit(), "list_actions", layout, Generator)
    count = code.cell(0)
    for action in (action for action in code.model.actions if action.has_choices):
        with BranchAndPrune(action, code, grids, knows_state=False).choices(BIT(0)):
            append_record(action, count, code)
    code.ret(code.load(count))
    return code.unit


def record_of(numbering: Numbering, number: Value, code: Emitter) -> Value:
    """The address of the record that has a number in the input state."""
    if isinstance(numbering, NumbersByState):
        listing = _Listing.of(numbering, code)
        return listing.record(code.extract_value(code.get(listing.entries(code), number), 1), code)
    record, width = code.buffer(WORD, code.model.record_words), numbering.positions.shape[1]
    action = code.get(_held(numbering.actions, code), number)
    fill(record, code.model.record_words, 0, code)
    for position, declared in enumerate(code.model.actions):
        for field in (field for field in declared.fields if field.blank):
            with code.if_then(code.compare(action, "==", position)):
                fill(code.at(record, field.offset), field.size, field.blank, code)
    with code.count(width) as column:
        entry = code.add(code.mul(number, WORD(width)), column)
        code.put(record, *(code.get(_held(cells, code), entry) for cells in (numbering.positions, numbering.words)))
    code.put(record, 0, action)
    return record


def number_of(numbering: Numbering, action: ir.Action, code: Emitter) -> Value:
    """The number in the input state of the action with its parameters' values, or NO_NUMBER.

    A real goes to the nearest point of its grid.
    """
    if isinstance(numbering, ActionTable):
        hashes, sought = _held(numbering.hashes, code), hash_of(action, numbering.grids, None, code)
        place = _bisect(lambda position: code.get(hashes, position), word(len(numbering)), sought, code)
        return code.either(
            code.compare(place, ">=", 0), lambda: code.get(_held(numbering.rows, code), place), lambda: place
        )
    listing = _Listing.of(numbering, code)
    entries, sought = listing.entries(code), hash_of(action, numbering.grids, listing.ranks(code), code)
    return _bisect(
        lambda position: code.extract_value(code.get(entries, position), 0), listing.count(code), sought, code
    )


def emit_numbered_legal(code: Emitter, numbering: Numbering) -> None:
    """`legal`, for actions that are not plain."""
    mask, count = code.bitcast(code.output, BYTE.as_pointer()), code.cell(0)
    fill(mask, len(numbering), BYTE(0), code)
    if isinstance(numbering, NumbersByState):
        code.store(_Listing.of(numbering, code).count(code), count)
        fill(mask, code.load(count), BYTE(1), code)
    else:
        for action in (action for action in code.model.actions if action.has_choices):
            _mark_legal(numbering, action, mask, count, code)
    dead_end_if(code.compare(code.load(count), "==", 0), code, bool(numbering.grids))
    code.ret(code.load(count))


def _mark_legal(table: ActionTable, action: ir.Action, mask: Value, count: Value, code: Emitter) -> None:
    """The rows meet all that reads no state. The rest is tested row by row, unless a search costs less."""
    first, end = np.searchsorted(table.actions, code.model.actions.index(action) + np.arange(2)).tolist()
    open_conjuncts = list(filter(reads_state, ir.conjuncts(action.requires)))
    if not open_conjuncts:
        fill(code.at(mask, first), end - first, BYTE(1), code)
        code.increase(count, end - first)
        return
    with ExitStack() as inside:
        if (end - first) * code.model.record_words <= _SCANNED_WORDS:
            number, _ = inside.enter_context(code.span(first, end - 1))
            inside.enter_context(code.metered(end - first, action.span))
            read_record(action, record_of(table, number, code), code)
            for conjunct in open_conjuncts:
                inside.enter_context(code.if_then(code.value(conjunct)))
        else:
            inside.enter_context(legal_choices(action, code, table.grids))
            number = number_of(table, action, code)
            code.require(code.compare(number, ">=", 0), action.span, "a legal action has no number")
        code.put(mask, number, BYTE(1))
        code.increase(count)


def emit_conversions(unit: Unit, layout: Layout, numbering: Numbering) -> None:
    """`record_of(context, state, number, record)`, and `number_of(context, state, record, _)`.

    The first gives 0 for a number that the state does not use, and the second gives one more than the number.
    """
    code = Emitter(unit, "record_of", layout, Generator)
    if isinstance(numbering, NumbersByState):
        with code.if_then(code.compare(code.number, ">=", _Listing.of(numbering, code).count(code))):
            code.ret(WORD(0))
    code.copy(code.output, record_of(numbering, code.number, code), layout.model.record_words)
    code.ret(WORD(1))
    code = Emitter(unit, "number_of", layout, Generator)
    for action in each_action(code.inttoptr(code.number, WORDS), code):
        with code.if_then(BIT(1)):
            code.ret(code.plus(number_of(numbering, action, code), 1))
    code.ret(WORD(0))


def _held(array: np.ndarray, code: Emitter) -> Value:
    return code.inttoptr(WORD(code.unit.once(array, "held", lambda: code.unit.hold(array))), WORDS)


def _bisect(item: Callable[[Value], Value], count: Value, sought: Value, code: Emitter) -> Value:
    low, high = code.cell(0), code.cell(count)
    with code.forever() as leave_if:
        leave_if(code.compare(code.load(low), ">=", code.load(high)))
        middle = code.lshr(code.add(code.load(low), code.load(high)), WORD(1))
        is_before = code.compare(item(middle), "<", sought)
        code.store(code.select(is_before, code.plus(middle, 1), code.load(low)), low)
        code.store(code.select(is_before, code.load(high), middle), high)
    place = code.load(low)
    is_there = code.either(code.compare(place, "<", count), lambda: code.equal(item(place), sought), lambda: BIT(0))
    return code.select(is_there, place, WORD(NO_NUMBER))


def hash_of(action: ir.Action, grids: Grids, ranks: Value | None, code: Emitter) -> Value:
    """That of the action with its parameters' values. With ranks, each object is replaced by its rank."""

    def renamed(value: Value, type_: types.Type) -> Value:
        if ranks is None or not isinstance(type_, types.Ref):
            return value
        return code.either(code.compare(value, ">=", 0), lambda: code.get(ranks, value), lambda: value)

    total = code.cell(ACTION_FACTOR * code.model.actions.index(action))
    for field in action.fields:
        with _entries(field, grids, code) as (cell, stored):
            position, stride = word(field.offset), 1
            for axis in reversed(field.axes):
                index = code.urem(code.udiv(cell, WORD(stride)), WORD(len(axis.values)))
                index = code.plus(renamed(code.plus(index, axis.values.start), axis.type), -axis.values.start)
                position, stride = code.add(position, code.mul(index, WORD(stride))), stride * len(axis.values)
            plain = code.add(code.mul(position, WORD(POSITION_FACTOR)), renamed(stored, field.type))
            code.increase(total, random.mix(code, plain))
    return code.load(total)


@contextmanager
def _entries(field: ir.Field, grids: Grids, code: Emitter) -> Iterator[tuple[Value, Value]]:
    with code.count(field.size) as cell:
        value = code.locals[field.local]
        stored = code.get(value, cell) if field.axes else code.to_word(value)
        if field in grids:
            real, nearest = code.bitcast(stored, DOUBLE), DOUBLE(grids[field][0])
            for below, above in zip(grids[field], grids[field][1:], strict=False):
                nearest = code.select(code.compare(real, ">", DOUBLE(below / 2 + above / 2)), DOUBLE(above), nearest)
            stored = code.to_word(nearest)
        with code.if_then(code.compare(stored, "!=", field.blank) if field.axes else BIT(1)):
            yield cell, stored


class _Listing:
    """The legal actions of the last state that was asked about, kept in the context in the order of their hashes."""

    def __init__(self, numbering: NumbersByState, unit: Unit, layout: Layout) -> None:
        self._numbering, self._width = numbering, layout.model.record_words
        self._count, self._state = unit.reserve(1), unit.reserve(layout.size)
        """One more than the count, so that a new context holds no list."""
        self._entries, self._records = unit.reserve(2 * numbering.room), unit.reserve(self._width * numbering.room)
        code = Emitter(unit, "list_by_hash", layout, Generator, is_private=True)
        self._function = code.function
        self._emit(code)

    @staticmethod
    def of(numbering: NumbersByState, code: Emitter) -> "_Listing":
        """Emits the call that brings the list up to date."""
        listing = code.unit.once(numbering, "listing", lambda: _Listing(numbering, code.unit, code.layout))
        result = code.call(listing._function, [code.context, code.input, WORD(0), WORDS(None)])
        with code.if_then(code.compare(result, "<", 0), likely=False):
            code.ret(result)
        return listing

    def count(self, code: Emitter) -> Value:
        return code.plus(code.get(code.context, self._count), -1)

    def entries(self, code: Emitter) -> Value:
        """Pairs of a hash and the place of its record."""
        return code.bitcast(code.at(code.context, self._entries), code.struct([WORD(0)] * 2).type.as_pointer())

    def record(self, place: Value, code: Emitter) -> Value:
        return code.at(code.context, code.plus(code.mul(place, WORD(self._width)), self._records))

    def ranks(self, code: Emitter) -> Value:
        return code.at(code.inttoptr(code.get(code.context, abi.KEY_CONTEXT), WORDS), self._numbering.rank_offset)

    def _emit(self, code: Emitter) -> None:
        numbering, known, count = self._numbering, code.at(code.context, self._state), code.cell(0)
        is_same = code.cell(code.compare(self.count(code), ">=", 0))
        with code.count(code.layout.size) as offset:
            code.store(
                code.and_(code.load(is_same), code.equal(code.get(known, offset), code.get(code.input, offset))),
                is_same,
            )
        with code.if_then(code.load(is_same)):
            code.ret(WORD(0))
        code.put(code.context, self._count, 0)
        key, key_context = code.buffer(WORD, numbering.key_words + 1), code.get(code.context, abi.KEY_CONTEXT)
        key_function = code.inttoptr(WORD(numbering.key_function), SIGNATURE.as_pointer())
        code.call(key_function, [code.inttoptr(key_context, WORDS), code.input, WORD(0), key])
        entries, message = (
            self.entries(code),
            f"a state has more than the {numbering.room:,} legal actions that were foreseen for this task",
        )
        for action in (action for action in code.model.actions if action.has_choices):
            with legal_choices(action, code, numbering.grids):
                code.require(code.compare(code.load(count), "<", numbering.room), action.span, message)
                write_record(action, self.record(code.load(count), code), code)
                code.put(
                    entries,
                    code.load(count),
                    code.struct([hash_of(action, {}, self.ranks(code), code), code.load(count)]),
                )
                code.increase(count)

        def less(first: Value, second: Value) -> Value:
            return code.compare(code.extract_value(first, 0), "<", code.extract_value(second, 0))

        code.sort(lambda position: code.at(entries, position), code.load(count), less, numbering.room)
        code.copy(known, code.input, code.layout.size)
        code.put(code.context, self._count, code.plus(code.load(count), 1))
        code.ret(WORD(0))
