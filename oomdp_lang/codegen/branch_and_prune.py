"""Branch and prune (Van Hentenryck, McAllester and Kapur, 1997) over the arguments of one action.

Each node narrows a box of bounds by `requires`, picks an open word of the record and a pivot v, and branches on
{v}, the values below v, and those above. A box with one point left is tested by the ordinary code of `requires`.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from llvmlite import ir as ll

from oomdp_lang.codegen.arrays import fill
from oomdp_lang.codegen.code import Value, word
from oomdp_lang.codegen.conditions import reads_state
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.intervals import ONE, ZERO, Bounds, Intervals, type_bounds
from oomdp_lang.codegen.layout import UNSET
from oomdp_lang.codegen.narrowing import TRUE, Narrowing, next_value
from oomdp_lang.codegen.records import meets_requires, read_record
from oomdp_lang.codegen.unit import BIT, DOUBLE, WORD
from oomdp_lang.model import ir, types
from oomdp_lang.native import abi, random

Grids = Mapping[ir.Field, Sequence[float]]
"""For real arguments, the only values to try, in ascending order."""
_SPLIT_WORDS = 4
"""A level has its bounds, its pivot, and whether the values above that come first."""
_SPLITS = 128
"""Room for the branches that narrow down a wide word without settling it."""
_FEW_VALUES = 8.0
_TINY = DOUBLE(1e-9)
"""A real with this share of its range left takes 0 if it can, since the rest may be only the slack for rounding."""
_FIRST_FAILURES = 32
_BATCHED_WORDS = 64


class BranchAndPrune:
    """The search for the legal arguments of one action. `record` holds the choice in the making."""

    def __init__(self, action: ir.Action, code: Emitter, grids: Grids | None = None, knows_state: bool = True) -> None:
        """Without `knows_state` it finds every choice that some state might allow."""
        self._action, self._code, self._grids, self._size = action, code, grids or {}, action.record_words
        code.function.attributes.add("optsize")  # Unrolled, the many loops would take ten times as long to compile.
        self._box, self._root = code.buffer(WORD, 3 * self._size), code.buffer(WORD, 3 * self._size)
        self.record = self._box
        self.is_binary = all(field.type == types.BOOL for field in action.fields)
        """Then every undecided word has the bounds 0 and 1."""
        self.generator = code.at(code.context, abi.RANDOM)
        lows, highs = (code.bitcast(code.at(self._box, n * self._size), DOUBLE.as_pointer()) for n in (1, 2))
        self._intervals = Intervals(code, action, lows, highs, knows_state)
        self.undecided, self.undecided_count = code.buffer(WORD, self._size), code.cell(0)
        wide = sum(
            field.size for field in action.fields if field.values is None or len(field.values) + _is_optional(field) > 2
        )
        self._most_depth = self._size + _SPLITS * min(wide, _SPLITS) + 8 * wide
        self._positions, self._branches = (code.buffer(WORD, self._most_depth) for _ in range(2))
        self._splits = code.buffer(DOUBLE, _SPLIT_WORDS * self._most_depth)
        self._depth, self._is_possible = code.cell(0), code.cell(BIT(1))

    @contextmanager
    def choices(self, is_random: Value, at_node: Callable[[Value], None] = lambda _: None) -> Iterator[None]:
        """The block runs for each legal choice, with the parameters bound. `at_node` is told whether it is the root.

        A random search starts again when it meets many dead ends, so it may find a choice twice. With many words it
        decides several at once, and takes them back if that fails.
        """
        code, action = self._code, self._action
        is_root, batch, decided = code.cell(BIT(1)), code.cell(1), code.cell(1)
        failures, patience, prefers_ends = code.cell(0), code.cell(_FIRST_FAILURES), code.cell(BIT(0))
        self._start()
        with code.forever() as leave_if, code.metered(None, action.span):
            code.burn(word(self._size), action.span)
            self._propagate()
            with code.if_then(code.load(self._is_possible)):
                with code.if_then(code.load(is_root)):
                    code.copy(self._root, self._box, 3 * self._size)
                at_node(code.load(is_root))
                with code.if_then(code.compare(code.load(self.undecided_count), "==", 0)):
                    code.store(BIT(0), self._is_possible)
                    with code.if_then(self.is_legal()):
                        yield
            code.store(BIT(0), is_root)
            with code.if_else(code.load(self._is_possible)) as (deeper, back):
                with deeper:
                    code.store(code.extreme("min", code.load(batch), code.load(self.undecided_count)), decided)
                    with code.count(code.load(decided)) as number:
                        self._branch(number, is_random, code.load(prefers_ends))
                    if self._size > _BATCHED_WORDS:
                        code.store(code.select(is_random, code.mul(code.load(decided), WORD(2)), WORD(1)), batch)
                with back:
                    with code.if_else(code.compare(code.load(decided), ">", 1)) as (takes_back, goes_on):
                        with takes_back:
                            code.increase(self._depth, code.neg(code.load(decided)))
                        with goes_on:
                            self._backtrack()
                            leave_if(code.compare(code.load(self._depth), "==", 0))
                            code.increase(failures, code.zext(is_random, WORD))
                    code.store(code.extreme("max", code.lshr(code.load(decided), WORD(2)), 1), batch)
                    code.store(WORD(1), decided)
                    with code.if_then(code.compare(code.load(failures), ">", code.load(patience))):
                        code.increase(patience, code.load(patience))
                        code.store(code.not_(code.load(prefers_ends)), prefers_ends)
                        code.store(WORD(0), self._depth)
                    self._restore()

    def is_legal(self) -> Value:
        """Whether the record, which must be whole, meets `requires`. It binds the parameters."""
        read_record(self._action, self.record, self._code)
        return meets_requires(self._action, self._code) if self._intervals.knows_state else self._may_be_legal()

    def is_legal_if_blank(self) -> Value:
        """Whether it is legal to give each undecided word the value nearest to 0. The record stays as it is."""
        code = self._code
        with code.count(code.load(self.undecided_count)) as number:
            position = code.get(self.undecided, number)
            low, high = self._intervals.at(position)
            blank = self.by_field(position, lambda field: DOUBLE(float(field.default)))
            value = code.extreme("min", code.extreme("max", blank, low), high)
            code.put(self.record, position, self.stored(value, self.is_real(position)))
        is_legal = self.is_legal()
        with code.count(code.load(self.undecided_count)) as number:
            code.put(self.record, code.get(self.undecided, number), UNSET)
        return is_legal

    def root_bounds(self, position: Value) -> Bounds:
        """Those that `requires` leaves a word before anything is chosen."""
        code = self._code
        ends = (code.get(self._root, code.plus(position, n * self._size)) for n in (1, 2))
        return Bounds(*(code.bitcast(end, DOUBLE) for end in ends))

    def by_field(self, position: Value, value: Callable[[ir.Field], Value]) -> Value:
        """The constant for the field that has this word."""
        code, (first, *others) = self._code, self._action.fields or (None,)
        result = value(first or ir.Field(self._action.span, ir.Local("", types.BOOL), range(2), 0))
        for field in others:
            result = code.select(code.compare(position, ">=", field.offset), value(field), result)
        return result

    def is_real(self, position: Value) -> Value:
        """Whether the word is a real."""
        return self.by_field(position, lambda field: BIT(types.is_real(field.type)))

    def stored(self, value: Value, is_real: Value) -> Value:
        """A bound as a word of the record."""
        code = self._code
        return code.select(is_real, code.to_word(value), code.fptosi(code.select(is_real, ZERO, value), WORD))

    def without_gap(self, position: Value, bounds: Bounds) -> Bounds:
        """The bounds with `none` moved up next to the first object that the word may be."""
        first = self.by_field(
            position, lambda f: DOUBLE(f.values.start - 1.0 if f.values and _is_optional(f) else -math.inf)
        )
        return Bounds(self._code.extreme("max", bounds.low, first), bounds.high)

    def random_value(self, position: Value, bounds: Bounds) -> Value:
        """One of the values within the bounds, all equally likely. Where they are endless, one near their start."""
        code, is_real, unit = self._code, self.is_real(position), random.random_unit(self._code, self.generator)
        if self.is_binary:
            return code.uitofp(code.compare(unit, ">=", DOUBLE(0.5)), DOUBLE)
        dense = self.without_gap(position, bounds)
        low, high = self._finite(dense)
        real = code.fadd(code.fmul(low, code.fsub(ONE, unit)), code.fmul(high, unit))
        whole = code.fadd(low, code.intrinsic("floor", code.fmul(unit, code.fadd(code.fsub(high, low), ONE))))
        value = code.extreme("min", code.extreme("max", code.select(is_real, real, whole), low), high)
        is_none = code.and_(code.compare(value, "==", dense.low), code.compare(dense.low, ">", bounds.low))
        return code.select(is_none, bounds.low, value)

    def _may_be_legal(self) -> Value:
        """The conjuncts that read no state are tested exactly, so `legal` need not test them again."""
        code, intervals, may_hold = self._code, self._intervals, self._code.cell(BIT(1))
        for conjunct in ir.conjuncts(self._action.requires):
            with code.if_then(code.load(may_hold)):
                is_exact = not reads_state(conjunct)
                code.store(
                    code.value(conjunct) if is_exact else intervals.meet(intervals.bounds(conjunct), TRUE), may_hold
                )
        return code.load(may_hold)

    def _finite(self, bounds: Bounds) -> Bounds:
        code = self._code
        has_low, has_high = (code.compare(code.intrinsic("fabs", end), "<", DOUBLE(math.inf)) for end in bounds)
        anchor = code.select(has_low, bounds.low, code.select(has_high, bounds.high, ZERO))
        reach, most = code.extreme("max", code.intrinsic("fabs", anchor), ONE), DOUBLE(types.REAL_MAX)
        low = code.select(has_low, bounds.low, code.extreme("max", code.fsub(anchor, reach), code.fneg(most)))
        return Bounds(low, code.select(has_high, bounds.high, code.extreme("min", code.fadd(anchor, reach), most)))

    def _start(self) -> None:
        code, intervals = self._code, self._intervals
        code.put(self.record, 0, 0)
        for field in self._action.fields:
            ends = map(DOUBLE, type_bounds(field.type, code.model))
            for cells, value in zip((intervals.lows, intervals.highs, self.record), (*ends, UNSET), strict=True):
                fill(code.at(cells, field.offset), field.size, value, code)

    def _propagate(self) -> None:
        code, intervals = self._code, self._intervals
        code.store(BIT(1), self._is_possible)
        read_record(self._action, self.record, code)
        for conjunct in ir.conjuncts(self._action.requires):
            with code.if_then(code.load(self._is_possible)):
                Narrowing(intervals, self._is_possible).narrow(conjunct, TRUE)
        code.store(WORD(0), self.undecided_count)
        for field in sorted(self._action.fields, key=lambda field: bool(field.axes)):
            with code.if_then(code.load(self._is_possible)), code.count(field.size) as cell:
                position = code.plus(cell, field.offset)
                bounds = self._snapped(field, intervals.at(position))
                code.store(
                    code.and_(code.load(self._is_possible), code.compare(bounds.low, "<=", bounds.high)),
                    self._is_possible,
                )
                self._set(position, bounds, BIT(types.is_real(field.type)))
                code.put(self.undecided, code.load(self.undecided_count), position)
                code.increase(self.undecided_count, code.zext(code.compare(bounds.low, "<", bounds.high), WORD))

    def _snapped(self, field: ir.Field, bounds: Bounds) -> Bounds:
        """The bounds moved in to values that the field can have."""
        code, (low, high) = self._code, bounds
        if _is_optional(field):
            first, none = (
                DOUBLE(float(field.values.start if field.values else math.inf)),
                DOUBLE(float(types.NO_OBJECT)),
            )
            low = code.select(code.compare(low, ">", none), code.extreme("max", low, first), low)
            return Bounds(low, code.select(code.compare(high, "<", first), code.extreme("min", high, none), high))
        if field in self._grids:
            points, low, high = list(map(DOUBLE, self._grids[field])), DOUBLE(math.inf), DOUBLE(-math.inf)
            for rising, falling in zip(points, points[::-1], strict=True):
                low = code.select(code.compare(falling, ">=", bounds.low), falling, low)
                high = code.select(code.compare(rising, "<=", bounds.high), rising, high)
        return Bounds(low, high)

    def _set(self, position: Value, bounds: Bounds, is_real: Value) -> None:
        code = self._code
        code.put(self._intervals.lows, position, bounds.low)
        code.put(self._intervals.highs, position, bounds.high)
        is_point = code.compare(bounds.low, "==", bounds.high)
        code.put(self.record, position, code.select(is_point, self.stored(bounds.low, is_real), word(UNSET)))

    def _branch(self, number: Value, is_random: Value, prefers_ends: Value) -> None:
        """Decides one more of the undecided words, of which `number` have been decided at this node."""
        code, span, depth = self._code, self._action.span, self._code.load(self._depth)
        message = f"the search for legal arguments of `{self._action.name}` does not end; give them closer bounds"
        code.require(code.compare(depth, "<", self._most_depth), span, message)
        may_be_random = not isinstance(is_random, ll.Constant) or is_random.constant
        picked = number
        if may_be_random:
            others = code.sub(code.load(self.undecided_count), number)
            picked = code.add(
                number, code.select(is_random, random.random_below(code, self.generator, others), WORD(0))
            )
        position = code.get(self.undecided, picked)
        code.put(self.undecided, picked, code.get(self.undecided, number))
        bounds, is_real = self._intervals.at(position), self.is_real(position)
        low, high = self._finite(bounds)
        middle = code.fadd(code.fmul(low, DOUBLE(0.5)), code.fmul(high, DOUBLE(0.5)))
        middle = code.extreme("max", code.select(is_real, middle, code.intrinsic("floor", middle)), low)
        has_few = code.select(
            is_real, BIT(bool(self._grids)), code.compare(code.fsub(high, low), "<", DOUBLE(_FEW_VALUES))
        )
        pivot, goes_up = code.select(has_few, low, middle), BIT(0)
        if may_be_random:
            goes_up = code.and_(is_random, code.trunc(random.random_word(code, self.generator), BIT))
            end = code.select(goes_up, high, low)
            first = self._finite(self.root_bounds(position))
            is_used_up = code.compare(code.fsub(high, low), "<", code.fmul(code.fsub(first.high, first.low), _TINY))
            is_zero = code.and_(code.and_(is_real, is_used_up), code.between(ZERO, low, high))
            drawn = code.select(is_zero, ZERO, self.random_value(position, bounds))
            pivot = code.select(is_random, code.select(prefers_ends, end, drawn), pivot)
        code.put(self._positions, depth, position)
        code.put(self._branches, depth, 0)
        for slot, value in enumerate((*bounds, pivot, code.uitofp(goes_up, DOUBLE))):
            code.put(self._splits, code.plus(code.mul(depth, WORD(_SPLIT_WORDS)), slot), value)
        code.increase(self._depth)
        self._set(position, Bounds(pivot, pivot), is_real)

    def _taken(self, level: Value) -> tuple[Value, Bounds]:
        """The word that a level decides, and the bounds of its present branch."""
        code = self._code
        position, branch = code.get(self._positions, level), code.get(self._branches, level)
        split = code.at(self._splits, code.mul(level, WORD(_SPLIT_WORDS)))
        low, high, pivot, goes_up = (code.get(split, slot) for slot in range(_SPLIT_WORDS))
        below, above = (next_value(pivot, direction, self.is_real(position), code) for direction in (-1, 1))
        is_first = code.compare(branch, "==", 0)
        is_below = code.xor(code.compare(branch, "==", 1), code.compare(goes_up, "==", ONE))
        low = code.select(is_first, pivot, code.select(is_below, low, above))
        return position, Bounds(low, code.select(is_first, pivot, code.select(is_below, below, high)))

    def _backtrack(self) -> None:
        """Moves to the next branch that is not empty. The depth is 0 if there is none."""
        code = self._code
        with code.forever() as leave_if:
            level = code.plus(code.load(self._depth), -1)
            leave_if(code.compare(level, "<", 0))
            code.increase(code.at(self._branches, level))
            _, bounds = self._taken(level)
            is_spent = code.compare(code.get(self._branches, level), ">", 2)
            leave_if(code.and_(code.not_(is_spent), code.compare(bounds.low, "<=", bounds.high)))
            code.increase(self._depth, code.sext(is_spent, WORD))

    def _restore(self) -> None:
        """Builds the box anew from the root and the branches taken, which needs no trail."""
        code = self._code
        code.copy(self._box, self._root, 3 * self._size)
        with code.count(code.load(self._depth)) as level:
            position, bounds = self._taken(level)
            self._set(position, bounds, self.is_real(position))


def _is_optional(field: ir.Field) -> bool:
    return isinstance(field.type, types.Ref) and field.type.optional
