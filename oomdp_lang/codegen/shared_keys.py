"""Emits the key of a state that shares its fixed data. The data is no part of it, but its symmetries still count.

    key(s) = the least, over the data's automorphisms g, of the plain key of g(s)

The plain key renames only the data's twins. One more bit marks a state whose data is not the task's own under any
names; its objects are not renamed at all. A projection does not know whether its data is the task's own under other
names, so the key asks for an isomorphism, and keeps the answers by the data's hash.
"""

from collections.abc import Sequence
from contextlib import ExitStack

import numpy as np

from oomdp_lang.codegen.code import Code, Value, word
from oomdp_lang.codegen.keys import KeyPlan
from oomdp_lang.codegen.unit import BIT, SIGNATURE, WORD, WORDS, Unit
from oomdp_lang.model import types

PLAIN_KEY = "plain_key"
_ANSWER_BITS = 8
_MULTIPLIER = 0x2545_F491_4F6C_DD1D


class SharedKey:
    """Adds `key` to the unit of the plain key. It leaves the order, ranks and first twins from `results` on.

    `match` is the address of `match(_, data, _, renaming)`, which writes the renaming for some data.
    """

    def __init__(
        self, unit: Unit, plain: KeyPlan, plan: KeyPlan, elements: np.ndarray, data_size: int, match: int
    ) -> None:
        self._code, self._plain, self._plan = Code(unit, "key"), plain, plan
        self._count, self._group_size = elements.shape[1], len(elements)
        self.results = unit.reserve(3 * self._count)
        self._last = unit.reserve(1)
        """The element by which the results were last written, or -1. A new context has those of the identity."""
        self._group = WORD(unit.hold(np.hstack([elements, np.argsort(elements)]))).inttoptr(WORDS)
        self._states = [self._scratch(plan.layout.size) for _ in range(2)]
        code = self._code
        code.put(code.output, plan.words - 1, 0)
        address = code.get(code.input, plan.layout.size - 1)
        with code.if_then(code.compare(address, "!=", 0), likely=False):
            data = code.inttoptr(address, WORDS)
            is_known = code.compare(code.get(data, data_size), "!=", 0)
            self._of_other_data(
                code.either(is_known, lambda: code.at(data, data_size), lambda: self._asked(data, match))
            )
        best = self._least(code.input)
        with code.if_else(code.compare(best, "==", code.get(code.context, self._last))) as (same, changed):
            with same:
                self._write_results(sorted(plain.moving), best, None)
            with changed:
                self._write_results(range(self._count), best, None)
                code.put(code.context, self._last, best)
        code.ret(WORD(0))

    def _scratch(self, words: int) -> Value:
        return self._code.at(self._code.context, self._code.unit.reserve(words))

    def _call(self, name: str, state: Value, key: Value, wants_twins: Value | int = 0) -> None:
        code = self._code
        code.call(code.module.get_global(name), [code.context, state, word(wants_twins), key])

    def _element(self, number: Value) -> Value:
        return self._code.at(self._group, self._code.mul(number, WORD(2 * self._count)))

    def _asked(self, data: Value, match: int) -> Value:
        """The renaming for some data. Most other data is told by a sum that no renaming changes."""
        code, layout, width = self._code, self._plan.layout, 2 + 2 * self._count
        hash_, may_match = code.cell(1), BIT(1)
        for attribute, (own, _) in layout.shared_places.items():
            total = code.cell(0)
            with code.count(own.size) as position:
                value = code.get(data, code.plus(position, layout.words(attribute).start - layout.size))
                code.increase(total, value)
                mixed = code.mul(code.add(code.load(hash_), value), WORD(_MULTIPLIER))
                code.store(code.xor(mixed, code.lshr(mixed, WORD(32))), hash_)
            if not isinstance(attribute.type, types.Ref):
                may_match = code.and_(may_match, code.compare(code.load(total), "==", int(own.sum())))
        slot, tag = code.lshr(code.load(hash_), WORD(64 - _ANSWER_BITS)), code.or_(code.load(hash_), WORD(1))
        answer = code.at(self._scratch(width << _ANSWER_BITS), code.mul(slot, WORD(width)))
        with code.if_then(code.and_(may_match, code.compare(code.get(answer, 0), "!=", tag))):
            code.put(answer, 0, tag)
            code.put(answer, 1, 0)
            code.call(
                code.inttoptr(WORD(match), SIGNATURE.as_pointer()), [code.context, data, WORD(0), code.at(answer, 1)]
            )
        return code.select(may_match, code.at(answer, 1), self._scratch(1))

    def _of_other_data(self, renaming: Value) -> None:
        code, plain = self._code, self._plain
        code.put(code.context, self._last, -1)
        with code.if_then(code.compare(code.get(renaming, 0), "!=", 0)):
            self._rename(code.input, code.at(renaming, 1), self._states[1])
            self._write_results(range(self._count), self._least(self._states[1]), code.at(renaming, 1))
            code.ret(WORD(0))
        with code.count(self._count) as id_:
            for start in (plain.order, plain.first_twin):
                code.put(code.context, code.plus(id_, start), id_)
        self._call("pack", code.input, code.output)
        last = code.at(code.output, self._plan.words - 1)
        code.store(code.or_(code.load(last), word(1 << plain.bits % 64)), last)
        self._write_results(range(self._count), WORD(0), None)
        code.ret(WORD(0))

    def _least(self, state: Value) -> Value:
        """Writes the key, and gives the element that led to it."""
        code, words, renamed = self._code, self._plain.words, self._states[0]
        if self._group_size == 1:
            self._call(PLAIN_KEY, state, code.output, code.number)
            return WORD(0)
        best, candidate = code.cell(0), self._scratch(words)
        with code.count(self._group_size) as number:
            self._rename(state, self._element(number), renamed)
            self._call(PLAIN_KEY, renamed, candidate)
            is_less = code.cell(BIT(0))
            with code.span(0, words - 1) as (position, leave_if):
                ours, theirs = code.get(candidate, position), code.get(code.output, position)
                code.store(code.compare(ours, "<", theirs), is_less)
                leave_if(code.compare(ours, "!=", theirs))
            with code.if_then(code.or_(code.load(is_less), code.compare(number, "==", 0))):
                code.copy(code.output, candidate, words)
                code.store(number, best)
        if self._plain.moving:
            self._rename(state, self._element(code.load(best)), renamed)
            self._call(PLAIN_KEY, renamed, code.output, code.number)
        return code.load(best)

    def _rename(self, state: Value, order: Value, renamed: Value) -> None:
        """Gives each object the values of the one that the order has for it. The reverse of the order follows it."""
        code, layout = self._code, self._plain.layout
        for attribute in layout.model.stored:
            start, factors = layout.formula(attribute)
            ranges = [layout.model.owners(attribute), *(axis.values for axis in attribute.axes)]
            with ExitStack() as loops:
                source = target = word(start)
                for ids, type_, factor in zip(ranges, attribute.coordinate_types, factors, strict=True):
                    index = code.plus(loops.enter_context(code.count(len(ids))), ids.start)
                    moved = code.get(order, index) if isinstance(type_, types.Ref) else index
                    source = code.add(source, code.mul(moved, word(factor)))
                    target = code.add(target, code.mul(index, word(factor)))
                for item, type_ in enumerate(types.scalars(attribute.type)):
                    value = code.get(state, code.plus(source, item))
                    if isinstance(type_, types.Ref):
                        image = code.get(order, code.plus(value, self._count))
                        value = code.select(code.compare(value, "==", types.NO_OBJECT), value, image)
                    code.put(renamed, code.plus(target, item), value)

    def _write_results(self, ranks: Sequence[int], element: Value, renaming: Value | None) -> None:
        if not ranks:
            return
        code, plain = self._code, self._plain
        table = WORD(code.unit.hold(np.array(ranks, np.int64))).inttoptr(WORDS)
        shows_twins = WORD(code.unit.hold(self._are_in_a_row())).inttoptr(WORDS)
        with code.count(len(ranks)) as position:
            rank = code.get(table, position)
            id_ = code.get(self._element(element), code.get(code.context, code.plus(rank, plain.order)))
            id_ = id_ if renaming is None else code.get(renaming, id_)
            twin = code.get(code.context, code.plus(rank, plain.first_twin))
            twin = code.select(code.trunc(code.get(shows_twins, rank), BIT), twin, rank)
            for part, (index, value) in enumerate([(rank, id_), (id_, rank), (rank, twin)]):
                code.put(code.context, code.plus(index, self.results + part * self._count), value)

    def _are_in_a_row(self) -> np.ndarray:
        """The users of a key take twins to follow each other among the objects of their class."""
        places = {id_: place for cell in self._plan.model.cells for place, id_ in enumerate(cell)}
        found = np.zeros(self._count, np.int64)
        for cell in self._plain.model.cells:
            found[list(cell)] = places[cell[-1]] - places[cell[0]] < len(cell)
        return found
