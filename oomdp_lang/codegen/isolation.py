"""Keeps the passes of a loop over objects apart, each attribute in the cheapest way that its dependences allow.

passes write different places, and read none of each other's     nothing to do
each writes to its own object, and may read others               a copy of the attribute
anything else                                                    a write log
"""

from collections.abc import Iterator
from contextlib import contextmanager

from oomdp_lang.codegen.births import Births
from oomdp_lang.codegen.code import Value, word
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.unit import WORD
from oomdp_lang.codegen.write_logs import PresenceLog, WriteLog
from oomdp_lang.model import ir, types
from oomdp_lang.model.passes import Dependence, dependences

WORDS_A_PASS = 16
"""The copying or filling of so many words counts as one pass of a loop."""


class _Copy:
    """Each pass works in place, then trades its object's words for the old ones in a copy."""

    def __init__(self, attribute: ir.Attribute, loop: ir.For, code: Emitter) -> None:
        self._attribute, self._code, words = attribute, code, code.layout.words(attribute)
        self._copy, self._original, self._size = (
            code.buffer(WORD, len(words)),
            code.at(code.state, words.start),
            len(words),
        )
        code.charge(self._size // WORDS_A_PASS, loop.span)
        code.copy(self._copy, self._original, self._size)

    def live(self) -> list[tuple[Value, types.Type]]:
        return [(self._code.struct([self._copy, word(self._size)]), types.List(types.INT, 0, 0))]

    def end_pass(self, id_: Value) -> None:
        code, attribute = self._code, self._attribute
        first = code.mul(code.plus(id_, -code.model.owners(attribute).start), WORD(attribute.width))
        with code.count(attribute.width) as cell:
            offset = code.add(first, cell)
            old, new = code.get(self._copy, offset), code.get(self._original, offset)
            code.put(self._original, offset, old)
            code.put(self._copy, offset, new)

    def commit(self) -> None:
        self._code.copy(self._original, self._copy, self._size)


class Isolation:
    """What one loop needs. A loop that runs in order needs nothing."""

    def __init__(self, loop: ir.For, passes: int, code: Emitter) -> None:
        population = code.model.population
        found = dependences(loop, population) if ir.is_over_objects(loop.domain) else {}
        of_presence = {
            attribute: found.pop(attribute) for attribute in population.presence.values() if attribute in found
        }
        nodes = (fill.node for dependence in of_presence.values() for fill in dependence.fills)
        self._code = code
        self._births = births = Births(list({n.cls: n for n in nodes if isinstance(n, ir.New)}.values()), code)
        self._presence: list[_Copy | PresenceLog] = [
            _Copy(attribute, loop, code)
            if each.is_own and not each.fills
            else PresenceLog(attribute, each, births, code)
            for attribute, each in of_presence.items()
        ]
        self._values: list[_Copy | WriteLog] = []
        for attribute, dependence in found.items():
            if not code.layout.words(attribute):
                continue
            presence = of_presence.get(population.presence.get(attribute.owner.root.name, attribute))
            if births.reach(attribute.type) or _needs_log(attribute, dependence, presence):
                self._values.append(WriteLog(attribute, dependence, births, passes, code))
            elif dependence.is_read_across_passes:
                self._values.append(_Copy(attribute, loop, code))

    @contextmanager
    def one_pass(self, id_: Value) -> Iterator[None]:
        """The pass for an object. Its writes are out of sight once it ends."""
        code, parts = self._code, [*self._values, *self._presence]
        logs = [part for part in parts if isinstance(part, WriteLog)]
        for log in logs:
            code.logs.setdefault(log.attribute, []).append(log)
        with code.keeping(lambda: [*self._births.live(), *(pair for part in parts for pair in part.live())]):
            yield
        for log in logs:
            code.logs[log.attribute].pop()
            if isinstance(log, PresenceLog):
                log.note_births()
        for part in parts:  # Values go first: they must still see which objects exist for this pass.
            if isinstance(part, _Copy):
                part.end_pass(id_)
            else:
                part.end_pass()

    def commit(self) -> None:
        """Makes the work of all passes seen. Deletes go first, so that new objects can take their room."""
        for part in self._presence:
            part.commit()
        self._births.commit()
        for values in self._values:
            values.commit()


def _needs_log(attribute: ir.Attribute, dependence: Dependence, presence: Dependence | None) -> bool:
    if dependence.fills or (presence and presence.writes and not (presence.is_own and dependence.is_own)):
        return True
    if dependence.is_own:
        return False
    has_bounds = any(isinstance(type_, types.Number) and type_.bounds for type_ in types.scalars(attribute.type))
    has_total_to_check = has_bounds and bool(dependence.additions) and not dependence.is_written_once
    return not dependence.coordinates or dependence.is_read_across_passes or has_total_to_check
