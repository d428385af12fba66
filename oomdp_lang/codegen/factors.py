"""Emits a step that leaves independent draws open, as the factors of a dynamic Bayesian network.

A statement that draws, and writes only to a few fixed places, is run for each way in which its draws can fall. The
words that it can write go into a table with their probabilities, and the places get a tag. If the rest of the step
reads no tag, nothing else depends on those draws. If it does, or if it faults, the step gives NEEDS_ROOM, and is listed
path by path.

A factor in the table: its number of rows, its width, the offset of each place, and rows of a probability and the words.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from oomdp_lang.codegen.chance import Generator, Tape
from oomdp_lang.codegen.code import Value, word
from oomdp_lang.codegen.emitter import Emitter, emit
from oomdp_lang.codegen.functions import emit_effects, emit_reward, numbered_action, status_of
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.numbering import Numbering
from oomdp_lang.codegen.unit import BIT, DOUBLE, SIGNATURE, WORD, WORDS, Unit
from oomdp_lang.model import ir, types
from oomdp_lang.model.task import TaskModel
from oomdp_lang.native import abi
from oomdp_lang.syntax.source import Span

TAG = 0x7FF8_0FAC << 32
"""Plus the factor's position in the table. As a real it is not a number."""
USED, ROUNDINGS, AVERAGED, RESOLVE, RESOLVE_CONTEXT, TABLE = range(abi.HEADER_WORDS, abi.HEADER_WORDS + 6)
"""In the context: the end of the table, the most roundings in a probability, the size of the terms of mean rewards, the
addresses of the closure that gets the finished state and of its context, and the table itself."""
TABLE_END = TABLE + 2**16

_MOST_WORDS, _MOST_DRAWS, _MOST_PATHS = 16, 64, 4096


class _Word(NamedTuple):
    place: ir.Place
    item: int


def has_factors(model: TaskModel) -> bool:
    """Whether some statement of a step can be one."""
    nodes = ir.walk((model.actions, model.after))
    statements = (_grouped(node).body[0] if _draws_into_locals(node) else node for node in nodes)
    return not model.population.transient and any(_words_of(node) is not None for node in statements)


def factor_unit(layout: Layout, numbering: Numbering | None) -> Unit:
    """`step`, which ends in a call of the closure, and `arrive`.

    `arrive(context, state, _, _)` gives a next state's status, and the reward that depends on that state alone.
    """
    unit, reward = Unit(), layout.model.reward
    unit.reserve(TABLE_END - abi.HEADER_WORDS)
    is_on_arrival = not ir.draws(reward) and not any(isinstance(node, ir.Old) for node in ir.walk(reward))
    code = _Emitter(unit, "step", layout, _Factors)
    for slot, first in (USED, TABLE), (ROUNDINGS, 0), (AVERAGED, 0):
        code.put(code.context, slot, first)
    emit_effects(numbered_action(code, numbering), code)
    if layout.model.subgoal:
        code.store(DOUBLE(0.0), code.reward)
        code.put(code.context, AVERAGED, 0)
    if not is_on_arrival:
        emit_reward(code)
    code.put(code.context, abi.REWARD, code.to_word(code.load(code.reward)))
    resolve = code.inttoptr(code.get(code.context, RESOLVE), SIGNATURE.as_pointer())
    context = code.inttoptr(code.get(code.context, RESOLVE_CONTEXT), WORDS)
    code.ret(code.call(resolve, [context, code.context, WORD(0), code.output]))

    arrival = Emitter(unit, "arrive", layout, Generator)
    status = status_of(arrival)
    if is_on_arrival:
        emit_reward(arrival)
    arrival.put(arrival.context, abi.REWARD, arrival.to_word(arrival.load(arrival.reward)))
    arrival.ret(status)
    return unit


def _draws_into_locals(node: ir.Node) -> bool:
    return isinstance(node, ir.For) and any(isinstance(part, ir.Let) and ir.draws(part) for part in node.body)


def _grouped(loop: ir.Node) -> ir.For:
    """The loop with its body as one statement."""
    assert isinstance(loop, ir.For)
    return replace(loop, body=(_Group(loop.span, ir.Const(loop.span, types.BOOL, True), loop.body),))


class _Group(ir.If):
    pass


def _words_of(node: ir.Node) -> list[_Word] | None:
    """What a statement may write, if it can be a factor."""
    is_drawn = (
        ir.draws(node.condition)
        if isinstance(node, ir.If)
        else isinstance(node, ir.Assign | ir.Reward) and ir.draws(node)
    )
    if not (is_drawn or isinstance(node, ir.Random | _Group)):
        return None
    nodes = list(_statements(node))
    if not all(isinstance(part, ir.If | ir.Random | ir.Let | ir.Assign | ir.Reward) for part in nodes):
        return None
    inner = {part.local for part in nodes if isinstance(part, ir.Let)}
    places = [place for part in nodes if isinstance(part, ir.Assign) for place in part.places]
    words: dict[tuple[ir.Attribute, int], _Word] = {}
    for place in places:
        coordinates = _coordinates(place)
        is_fixed = not ir.draws(place) if places == [place] and len(nodes) == 1 else None not in coordinates
        if not is_fixed or inner.intersection(coordinates) or len(place.indexes) < len(place.attribute.axes):
            return None
        for item in range(len(types.scalars(place.type))):
            if (
                _coordinates(words.setdefault((place.attribute, item + (place.item or 0)), _Word(place, item)).place)
                != coordinates
            ):
                return None
    return list(words.values()) if len(words) <= _MOST_WORDS else None


def _statements(node: ir.Node) -> Iterator[ir.Node]:
    return (part for part in ir.walk(node) if isinstance(part, ir.Statement))


def _coordinates(place: ir.Place) -> list[object]:
    """For the object and each index: its constant, its variable, or None."""
    return [
        part.value if isinstance(part, ir.Const) else ir.variable_of(part) for part in (place.owner, *place.indexes)
    ]


class _Emitter(Emitter):
    _read: ir.Place | None = None

    def fault_if(
        self, condition: Value, span: Span, message: str, value: Value | None = None, type_: types.Type = types.INT
    ) -> None:
        self.give_up_if(condition)

    def give_up_if(self, condition: Value) -> None:
        with self.if_then(condition, likely=False):
            self.ret(word(abi.NEEDS_ROOM))

    def give_up_at_tag(self, offset: Value) -> None:
        self.give_up_if(self.compare(self.lshr(self.get(self.state, offset), WORD(32)), "==", TAG >> 32))

    def read(self, place: ir.Place, is_changed: bool = False) -> Value:
        self._read = place
        return super().read(place, is_changed)

    def locate(self, place: ir.Place) -> tuple[Value, Value]:
        is_read, self._read = place is self._read, None
        owner, offset = super().locate(place)
        if is_read and self.state is self.output and place.attribute in self._written:
            for item in range(len(types.scalars(place.type))):
                self.give_up_at_tag(self.plus(offset, item))
        return owner, offset

    @property
    def _written(self) -> set[ir.Attribute]:
        def attributes() -> set[ir.Attribute]:
            nodes = ir.walk((self.model.actions, self.model.after))
            return {place.attribute for node in nodes if isinstance(node, ir.Assign) for place in node.places}

        return self.unit.once(self.model, "written", attributes)


class _Path(NamedTuple):
    """The variables of one run of a factor's statement. The paths are taken in the order of their choices."""

    choices: Value
    given: Value
    """So many of the choices are set; each further draw takes its first option."""
    depth: Value
    probability: Value
    roundings: Value
    last_open: Value
    """The last draw that has a further option, or -1."""
    next_option: Value


class _Factors(Tape):
    """Draws outside factors take their choices from the tape, and their paths do not merge."""

    code: _Emitter
    _path: _Path | None = None

    def checkpoint(self) -> None:
        """Emits nothing."""

    def run(self, statement: ir.Statement) -> None:
        """Emits a statement, as a factor if it can be one."""
        words = None if self._path else _words_of(statement)
        adds = (node for node in _statements(statement) if isinstance(node, ir.Assign) and node.operator != "=")
        # What the passes of a loop add to one place is not theirs alone.
        if words is not None and not any(self.code.logs.get(p.attribute) for node in adds for p in node.places):
            self._factor(statement, words)
        else:
            emit(_grouped(statement) if _draws_into_locals(statement) else statement, self.code)

    def _factor(self, statement: ir.Statement, words: Sequence[_Word]) -> None:
        code, width, context = self.code, len(words), self.code.context
        offsets = [code.plus(code.locate(each.place)[1], each.item) for each in words]
        before, start = [code.get(code.state, offset) for offset in offsets], code.get(context, USED)
        rows, count = code.at(context, code.plus(start, 2 + width)), code.cell(0)
        earned, paths, rewards = code.load(code.reward), code.cell(0), _MeanReward(code)
        self._path = path = _Path(
            code.buffer(WORD, _MOST_DRAWS),
            code.cell(0),
            code.cell(0),
            code.cell(DOUBLE(1.0)),
            *map(code.cell, (0, 0, 0)),
        )
        with code.forever() as leave_if:
            for cell, first in (path.depth, 0), (path.roundings, 0), (path.last_open, -1):
                code.store(WORD(first), cell)
            code.store(DOUBLE(1.0), path.probability)
            code.store(DOUBLE(0.0), code.reward)
            emit(statement, code)
            code.increase(paths)
            end = code.add(start, code.plus(code.mul(code.plus(code.load(count), 1), WORD(width + 1)), 2 + width))
            code.give_up_if(
                code.or_(code.compare(end, ">", TABLE_END), code.compare(code.load(paths), ">", _MOST_PATHS))
            )
            self._add_row(
                rows, count, code.load(path.probability), [code.get(code.state, offset) for offset in offsets]
            )
            rewards.add(code.load(path.probability))
            roundings = code.add(code.load(path.roundings), code.load(paths))
            code.put(context, ROUNDINGS, code.extreme("max", code.get(context, ROUNDINGS), roundings))
            for offset, value in zip(offsets, before, strict=True):
                code.put(code.state, offset, value)
            leave_if(code.compare(code.load(path.last_open), "<", 0))
            code.put(path.choices, code.load(path.last_open), code.load(path.next_option))
            code.store(code.plus(code.load(path.last_open), 1), path.given)
        self._path = None
        rewards.pay(earned)
        for column, (each, offset, value) in enumerate(zip(words, offsets, before, strict=True), 1):
            first, varies = code.get(rows, column), code.cell(BIT(0))
            with code.count(code.load(count)) as row:
                differs = code.compare(code.get(rows, code.plus(code.mul(row, WORD(width + 1)), column)), "!=", first)
                code.store(code.or_(code.load(varies), differs), varies)
            with code.if_then(code.load(varies)):  # A row that leaves the place alone must not hold an earlier tag.
                code.give_up_if(code.compare(code.lshr(value, WORD(32)), "==", TAG >> 32))
            code.write(each.place.attribute, offset, code.select(code.load(varies), code.plus(start, TAG), first))
            code.put(context, code.plus(start, 1 + column), offset)
        with code.if_then(code.compare(code.load(count), ">", 1)):
            code.put(context, start, code.load(count))
            code.put(context, code.plus(start, 1), width)
            code.put(context, USED, code.add(start, code.plus(code.mul(code.load(count), WORD(width + 1)), 2 + width)))

    def _add_row(self, rows: Value, count: Value, probability: Value, values: Sequence[Value]) -> None:
        """A new row, or more probability for an equal one."""
        code, found = self.code, self.code.cell(self.code.load(count))

        def row_at(number: Value) -> Value:
            return code.at(rows, code.mul(number, WORD(len(values) + 1)))

        for column, value in enumerate([WORD(0), *values]):
            code.put(row_at(code.load(count)), column, value)
        with code.count(code.load(count)) as number:
            same = BIT(1)
            for column, value in enumerate(values, 1):
                same = code.and_(same, code.compare(code.get(row_at(number), column), "==", value))
            code.store(code.select(same, number, code.load(found)), found)
        code.increase(code.bitcast(row_at(code.load(found)), DOUBLE.as_pointer()), probability)
        code.store(code.extreme("max", code.load(count), code.plus(code.load(found), 1)), count)

    def choice(self, describe: Callable[[], tuple[int, Value, Value]], span: Span) -> Value:
        if not (path := self._path):
            return super().choice(describe, span)
        code, (offset, count, first) = self.code, describe()
        depth, total = code.load(path.depth), code.cell(DOUBLE(0.0))
        code.give_up_if(code.or_(code.compare(depth, "==", _MOST_DRAWS), code.compare(count, ">", _MOST_PATHS)))
        least = code.either(
            code.compare(depth, "<", code.load(path.given)), lambda: code.get(path.choices, depth), lambda: WORD(0)
        )
        chosen, following, share = code.cell(-1), code.cell(-1), code.cell(DOUBLE(0.0))
        with code.count(count) as option:
            weight = code.bitcast(code.get(code.context, code.plus(option, offset)), DOUBLE) if offset else DOUBLE(1.0)
            code.increase(total, weight)
            with code.if_then(code.and_(code.compare(weight, ">", DOUBLE(0.0)), code.compare(option, ">=", least))):
                is_first = code.compare(code.load(chosen), "<", 0)
                is_second = code.and_(code.not_(is_first), code.compare(code.load(following), "<", 0))
                for cell, holds, value in (
                    (chosen, is_first, option),
                    (share, is_first, weight),
                    (following, is_second, option),
                ):
                    code.store(code.select(holds, value, code.load(cell)), cell)
        code.give_up_if(code.compare(code.load(chosen), "<", 0))
        with code.if_then(code.compare(code.load(following), ">=", 0)):
            code.store(depth, path.last_open)
            code.store(code.load(following), path.next_option)
        code.put(path.choices, depth, code.load(chosen))
        code.increase(path.depth)
        code.increase(path.roundings, code.plus(count, 2))
        code.store(
            code.fmul(code.load(path.probability), code.fdiv(code.load(share), code.load(total))), path.probability
        )
        return code.add(first, code.load(chosen))


class _MeanReward:
    """That of a factor's paths. Where all earn the same, it is exact."""

    def __init__(self, code: Emitter) -> None:
        self._code = code
        self._mean, self._size, self._least, self._most = (
            code.cell(DOUBLE(n)) for n in (0.0, 0.0, float("inf"), float("-inf"))
        )

    def add(self, probability: Value) -> None:
        code, reward = self._code, self._code.load(self._code.reward)
        code.increase(self._mean, code.fmul(probability, reward))
        code.increase(self._size, code.fmul(probability, code.intrinsic("fabs", reward)))
        for kind, cell in ("min", self._least), ("max", self._most):
            code.store(code.extreme(kind, code.load(cell), reward), cell)

    def pay(self, earlier: Value) -> None:
        code = self._code
        is_exact = code.compare(code.load(self._least), "==", code.load(self._most))
        code.store(
            code.fadd(earlier, code.select(is_exact, code.load(self._least), code.load(self._mean))), code.reward
        )
        terms = code.select(is_exact, DOUBLE(0.0), code.fadd(code.load(self._size), code.intrinsic("fabs", earlier)))
        code.increase(code.bitcast(code.at(code.context, AVERAGED), DOUBLE.as_pointer()), terms)
