"""A step whose draws stay synchronised across states and actions, for common random numbers (Law, 2015, 11.2).

One stream would slip as soon as an action skips a draw. Here a draw's number is a hash of the step's seed, the passes
of the loops around it, and the most draws that can come before it. No two draws of one step agree on all of those.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from oomdp_lang.codegen.chance import Generator
from oomdp_lang.codegen.code import Value, word
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.unit import Unit
from oomdp_lang.native import abi, random
from oomdp_lang.syntax.source import Span

_GOLDEN = 0x9E3779B97F4A7C15


def synchronised_unit(layout: Layout, name: str, emit: Callable[[Emitter], None]) -> tuple[Unit, bool]:
    """The function that `emit` emits, and whether it draws. Its caller must give it a new seed for each step."""
    emit(code := _LoopAware(Unit(), name, layout, _Synchronised))
    return code.unit, code.has_draws


class _LoopAware(Emitter):
    positions: tuple[Value, ...] = ()
    """Of the counted loops around the code."""
    loop_count, has_draws = 0, False

    @contextmanager
    def forever(self) -> Iterator[Callable[[Value], None]]:
        self.loop_count += 1
        with super().forever() as leave_if:
            yield leave_if
        self.loop_count -= 1

    @contextmanager
    def span(self, low: Value | int, high: Value | int) -> Iterator[tuple[Value, Callable[[Value], None]]]:
        with super().span(low, high) as (position, leave_if):
            self.positions += (position,)
            yield position, leave_if
            self.positions = self.positions[:-1]


class _Synchronised(Generator):
    code: _LoopAware

    def __init__(self, code: Emitter) -> None:
        super().__init__(code)
        self._seed = code.get(code.context, abi.RANDOM)
        self._ranks: dict[object, int] = {}
        """By block, that of its last draw."""

    def below(self, count: Value, span: Span) -> Value:
        return random.random_below(self.code, self._generator(), count)

    def unit(self, span: Span) -> Value:
        return random.random_unit(self.code, self._generator())

    def _generator(self) -> Value:
        code, self.code.has_draws = self.code, True
        if code.loop_count > len(code.positions):  # The passes of such a loop have no number.
            return code.at(code.context, abi.RANDOM)
        rank = self._ranks[code.block] = 1 + max(self._ranks.get(block, 0) for block in self._blocks_before())
        key = random.mix(code, code.add(self._seed, word(rank * _GOLDEN)))
        for position in code.positions:
            key = random.mix(code, code.add(key, position))
        return code.cell(key)

    def _blocks_before(self) -> set[object]:
        """The present block, and all that can lead to it."""
        predecessors = defaultdict(list)
        for block in self.code.function.blocks:
            if end := block.terminator:
                cases = (target for _, target in getattr(end, "cases", ()))
                for target in (*end.operands, getattr(end, "default", None), *cases):
                    predecessors[id(target)].append(block)
        found, pending = set(), [self.code.block]
        while pending:
            if (block := pending.pop()) not in found:
                found.add(block)
                pending += predecessors[id(block)]
        return found
