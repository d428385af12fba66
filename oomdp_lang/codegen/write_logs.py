"""Snapshot isolation for the passes of a loop over objects, by an undo log and a redo log of each attribute.

A pass writes in place, and the undo log keeps the old words. When the pass ends, its writes move to the redo log and
the old words come back. When the loop ends, the redo log is written. Two passes may meet at a word in two ways:

    both assign one value       the word gets that value
    both only add               the word gets before + Σ changes; reals are added from the least to the greatest
"""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

from llvmlite import ir as ll

from oomdp_lang import limits
from oomdp_lang.codegen.births import Births
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.tables import SparseSet, Table
from oomdp_lang.codegen.unit import BIT, DOUBLE, WORD
from oomdp_lang.model import faults, ir, types
from oomdp_lang.model.passes import Dependence

_WIDE = ll.IntType(128)
_TERM = ll.LiteralStructType([WORD, DOUBLE])
_OFFSET, _ASSIGNS, _VALUE, _EXTRA = range(4)
"""The columns. In the undo log, the value is the old one and the extra is the change of a real. In the redo log, the
extra is the high word of an int's total, or for a real whether several passes added to it."""


class _Coordinate(NamedTuple):
    """The object of an attribute's places, or an index that is one. Its id times the factor goes into the offset."""

    position: int
    type: types.Ref
    factor: int


class WriteLog:
    """The writes of one loop to one attribute."""

    def __init__(
        self, attribute: ir.Attribute, dependence: Dependence, births: Births, passes: int, code: Emitter
    ) -> None:
        self._code, self._births, self.attribute = code, births, attribute
        self._place = (dependence.additions or dependence.writes or dependence.fills)[0].node
        self._adds, self._words = bool(dependence.additions), code.layout.words(attribute)
        self.defers_bounds = self._adds and not dependence.is_own
        """Only the total must lie within the attribute's type."""
        self._undo, self._redo = SparseSet(code, self._words, 4), SparseSet(code, self._words, 4)
        has_terms = self._adds and any(map(types.is_real, types.scalars(attribute.type)))
        self._terms = Table(code, min(passes * len(self._words), limits.STATE_VALUES), 2) if has_terms else None
        kinds = zip(attribute.coordinate_types, code.layout.formula(attribute)[1], strict=True)
        self._transient = [
            _Coordinate(position, type_, factor)
            for position, (type_, factor) in enumerate(kinds)
            if isinstance(type_, types.Ref) and code.references.vary(type_.cls)
        ]
        count, is_filled = len(self._transient), any(births.reach(each.type) for each in self._transient)
        self._of_births = Table(code, len(self._words) << count, 2 + count) if is_filled else None
        """The places of new objects: the offset less their objects' share, the value, and a reference to each."""

    def live(self) -> list[tuple[Value, types.Type]]:
        """What the rest of the step depends on."""
        return [
            pair for table in (self._undo, self._redo, self._terms, self._of_births) if table for pair in table.digest()
        ]

    def note(self, offset: Value, assigns: Value, change: Value) -> None:
        """Logs a write that is about to happen."""
        code, flag = self._code, self._code.zext(assigns, WORD)

        def update(row: Value) -> None:
            code.put(row, _ASSIGNS, code.or_(code.get(row, _ASSIGNS), flag))
            code.put(row, _EXTRA, code.to_word(code.fadd(code.bitcast(code.get(row, _EXTRA), DOUBLE), change)))

        self._undo.enter([offset, flag, code.get(code.state, offset), code.to_word(change)], update)

    def end_pass(self) -> None:
        """Moves the pass's writes to the redo log, and undoes them."""
        code = self._code
        with self._undo.each() as (offset, assigns, old, change):
            self._keep(offset, assigns, old, change)
            code.put(code.state, offset, old)
        self._undo.clear()

    def _keep(self, offset: Value, assigns: Value, old: Value, change: Value) -> None:
        """What a pass wrote to an object that it then deleted is dropped."""
        code, references, ids = self._code, self._code.references, self._ids(offset)
        generations = [
            references.generation_at(id_, each.type.cls) for id_, each in zip(ids, self._transient, strict=True)
        ]
        with code.if_then(reduce(code.and_, (code.compare(g, ">=", 0) for g in generations), BIT(1))):
            new = self._births.provisional(code.get(code.state, offset), self.attribute.type)
            if self._of_births is None:
                self._merge(offset, assigns, old, new, change)
                return
            with code.if_else(reduce(code.or_, map(self._births.includes, generations))) as (of_birth, other):
                with of_birth:
                    rest, objects = offset, []
                    for id_, generation, each in zip(ids, generations, self._transient, strict=True):
                        rest = code.sub(rest, code.mul(id_, WORD(each.factor)))
                        objects.append(self._births.moved(references.of(id_, generation), each.type))
                    self._of_births.append([rest, new, *objects])
                with other:
                    self._merge(offset, assigns, old, new, change)

    def _merge(self, offset: Value, assigns: Value, old: Value, new: Value, change: Value) -> None:
        code = self._code
        is_added = code.compare(assigns, "==", 0) if self._adds else BIT(0)

        def update(row: Value) -> None:
            agrees = code.or_(is_added, code.compare(code.get(row, _VALUE), "==", new))
            message = f"two passes of a loop conflict over `{self.attribute.name}` of `{ir.VALUE}`"
            advice = "objects have no order, so passes must all assign one value, or all use `+=` and `-=`"
            is_sound = code.and_(agrees, code.compare(code.get(row, _ASSIGNS), "==", assigns))
            owner = self._owner(offset), types.Ref(self.attribute.owner)
            code.require(is_sound, self._place.span, f"{message}: {advice}", *owner)
            with code.if_then(is_added):
                self._for_item(offset, lambda type_: self._add(row, old, new, type_))

        extra = code.select(self._is_real(offset), WORD(0), code.ashr(new, WORD(63)))
        self._redo.enter([offset, assigns, new, extra], update)
        if self._terms:
            with code.if_then(code.and_(is_added, self._is_real(offset))):
                message = f"this loop adds more than the limit of {self._terms.capacity:,} reals"
                code.require(code.compare(self._terms.count(), "<", self._terms.capacity), self._place.span, message)
                self._terms.append([offset, change])

    def _add(self, row: Value, old: Value, new: Value, type_: types.Type) -> None:
        code = self._code
        if types.is_real(type_):
            code.put(row, _VALUE, 0)
            code.put(row, _EXTRA, 1)
            return
        high, low = (code.zext(code.get(row, column), _WIDE) for column in (_EXTRA, _VALUE))
        change = code.sub(code.sext(new, _WIDE), code.sext(old, _WIDE))
        total = code.add(code.or_(code.shl(high, _WIDE(64)), low), change)
        code.put(row, _VALUE, code.trunc(total, WORD))
        code.put(row, _EXTRA, code.trunc(code.lshr(total, _WIDE(64)), WORD))

    def commit(self) -> None:
        """Writes what all passes did. An enclosing loop's log takes it as the work of its own pass."""
        code, changes = self._code, self._summed_terms()
        with self._redo.each() as (offset, assigns, value, extra), code.if_then(self._outlives_loop(offset)):
            value = self._births.moved(value, self.attribute.type)
            is_assigned = code.compare(assigns, "!=", 0)
            change = code.either(
                code.and_(code.not_(is_assigned), self._is_real(offset)) if changes else BIT(0),
                lambda: code.bitcast(code.get(changes.find(offset), 1), DOUBLE) if changes else DOUBLE(0.0),
                lambda: DOUBLE(0.0),
            )

            def finish(type_: types.Type) -> None:
                total = self._total(offset, value, extra, change, type_) if self._adds else value
                code.write(self.attribute, offset, total, is_assigned, change)

            self._for_item(offset, finish)
        if self._of_births:
            self._commit_births(self._of_births)

    def _outlives_loop(self, offset: Value) -> Value:
        """Whether no pass deleted an index of the place. It is a fault if one deleted its object."""
        code, outlives = self._code, BIT(1)
        for id_, each in zip(self._ids(offset), self._transient, strict=True):
            generation = code.references.generation_at(id_, each.type.cls)
            stays = code.and_(code.compare(generation, ">=", 0), code.not_(self._births.includes(generation)))
            if each.position == 0:
                message = f"one deletes `{ir.VALUE}`, and one writes its `{self.attribute.name}`; do these in two loops"
                code.require(stays, self._place.span, f"two passes of a loop conflict: {message}", id_, each.type)
            outlives = code.and_(outlives, stays)
        return outlives

    def _commit_births(self, table: Table) -> None:
        code, references = self._code, self._code.references
        with table.each() as (offset, value, *objects):
            exists = BIT(1)
            for provisional, each in zip(objects, self._transient, strict=True):
                reference = self._births.moved(provisional, each.type)
                offset = code.add(offset, code.mul(references.id(reference, each.type.cls), WORD(each.factor)))
                exists = code.and_(exists, references.exists(reference, each.type.cls))
            with code.if_then(exists):
                if self._adds:
                    self._for_item(offset, lambda type_: self._check_total(value, type_))
                code.write(self.attribute, offset, self._births.moved(value, self.attribute.type))

    def _summed_terms(self) -> SparseSet | None:
        """The change of each real that was added to."""
        code, terms = self._code, self._terms
        if terms is None:
            return None

        def less(first: Value, second: Value) -> Value:
            return code.compare(code.extract_value(first, 1), "<", code.extract_value(second, 1))

        code.burn(code.mul(terms.count(), WORD(4)), self._place.span)
        code.sort(lambda n: code.bitcast(terms.row(n), _TERM.as_pointer()), terms.count(), less, terms.capacity)
        sums = SparseSet(code, self._words, 2)
        with terms.each() as (offset, term):

            def update(row: Value) -> None:
                code.put(row, 1, code.to_word(code.fadd(*(code.bitcast(n, DOUBLE) for n in (code.get(row, 1), term)))))

            sums.enter([offset, term], update)
        return sums

    def _total(self, offset: Value, value: Value, extra: Value, change: Value, type_: types.Type) -> Value:
        code, place = self._code, self._place
        if types.is_real(type_):
            added = code.to_word(code.fadd(code.bitcast(code.get(code.state, offset), DOUBLE), change))
            value = code.select(code.compare(extra, "==", 0), value, added)
            code.finite(code.bitcast(value, DOUBLE), place.span, faults.not_finite(place))
        else:
            code.require(code.compare(extra, "==", code.ashr(value, WORD(63))), place.span, faults.overflow(place))
        self._check_total(value, type_)
        return value

    def _check_total(self, value: Value, type_: types.Type) -> None:
        code = self._code
        if not code.defers_bounds(self.attribute):
            code.require_bounds(code.from_word(value, type_), type_, self._place, "once the passes are added up")

    def _ids(self, offset: Value) -> list[Value]:
        """The coordinates of a word that are transient objects."""
        code, found = self._code, []
        for each in self._transient:
            ids = code.model.population.extents[each.type.cls.name]
            steps = code.udiv(code.plus(offset, -self._words.start), WORD(each.factor))
            found.append(code.plus(code.urem(steps, WORD(len(ids))), ids.start))
        return found

    def _owner(self, offset: Value) -> Value:
        code = self._code
        position = code.udiv(code.plus(offset, -self._words.start), WORD(self.attribute.width))
        return code.plus(position, code.model.owners(self.attribute).start)

    def _item(self, offset: Value) -> Value:
        """Which item of a tuple a word holds."""
        count = len(types.scalars(self.attribute.type))
        return self._code.urem(self._code.plus(offset, -self._words.start), WORD(count))

    def _is_real(self, offset: Value) -> Value:
        flags = [types.is_real(type_) for type_ in types.scalars(self.attribute.type)]
        if len(set(flags)) == 1:
            return BIT(flags[0])
        return self._code.compare(
            self._code.get(self._code.unit.table(WORD, list(map(int, flags))), self._item(offset)), "!=", 0
        )

    def _for_item(self, offset: Value, emit_for: Callable[[types.Type], None]) -> None:
        """Emits code for the type of the word."""
        for position, type_ in enumerate(types.scalars(self.attribute.type)):
            with self._code.if_then(self._code.compare(self._item(offset), "==", position)):
                emit_for(type_)


class PresenceLog(WriteLog):
    """The writes to the words that say which objects exist. Only deletes are redone; `Births` has the rest."""

    def __init__(self, attribute: ir.Attribute, dependence: Dependence, births: Births, code: Emitter) -> None:
        super().__init__(attribute, dependence, births, 0, code)
        self._transient, self._of_births = [], None

    def note_births(self) -> None:
        """Notes the objects that a pass made and did not delete."""
        with self._undo.each() as (offset, *_):
            self._births.note(self._owner(offset), self.attribute.owner)

    def _keep(self, offset: Value, assigns: Value, old: Value, change: Value) -> None:
        code = self._code
        with code.if_then(code.and_(code.compare(old, "!=", 0), code.compare(old, "!=", code.get(code.state, offset)))):
            self._merge(offset, assigns, old, WORD(0), change)
