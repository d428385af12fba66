"""Writes effects as statements."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from oomdp_lang.importers import terms
from oomdp_lang.importers.layout import WIDTH, Group, laid_out
from oomdp_lang.importers.ppddl.derived import Definition
from oomdp_lang.importers.ppddl.domain import Domain, Symbol
from oomdp_lang.importers.ppddl.effects import Block, Each, Effect, Increase, Random, Write, writes
from oomdp_lang.importers.ppddl.formulas import predicates_in
from oomdp_lang.importers.ppddl.ordering import ordered
from oomdp_lang.importers.ppddl.storage import Storage
from oomdp_lang.importers.printing import binders, literal, printed, text
from oomdp_lang.importers.terms import BOOL, FALSE, TRUE, Term

_SHORT = WIDTH - 24
"""A block of one statement stays on its line up to this width, which leaves room for the indent."""


@dataclass(frozen=True)
class Statements:
    """What the statements of a file depend on."""

    domain: Domain
    storage: Storage
    definitions: Mapping[Symbol, Definition]
    weights: Mapping[Symbol, Term]
    """The reward for each unit that is added to a function."""
    deferred: Set[Symbol] = frozenset()
    written: set[Symbol] = field(default_factory=set)
    """What earlier statements of the block may have changed."""

    def lines(self, block: Block) -> list[str]:
        """The body of an action, or the draws of a start."""
        block, deferred = ordered(block)
        lines = replace(self, deferred=deferred, written=set())._block(block)
        for symbol in (symbol for symbol in self.domain.predicates.values() if symbol in deferred):
            variables = self.domain.variables(symbol)
            mark, place = (self.storage.cell(self.storage.flag(symbol, role), variables) for role in ("adding", ""))
            head = f"for {binders(variables)} if" if variables else "if"
            lines += braced(f"{head} {text(mark)}", [f"{text(place)} = true", f"{text(mark)} = false"])
        return lines

    def _block(self, block: Block) -> list[str]:
        return [line for effect in block for line in self._statement(effect)]

    def _statement(self, effect: Effect) -> list[str]:
        match effect:
            case Write(symbol, arguments, value):
                self.written.add(symbol)
                attribute = self.storage.flag(symbol, "adding" if value and symbol in self.deferred else "")
                return [f"{text(self.storage.cell(attribute, arguments))} = {literal(value)}"]
            case Increase(symbol, amount):
                weight, amount = self.weights[symbol], self.storage.lowered(amount)
                paid = terms.neg(amount) if weight.is_constant(-1) else terms.arithmetic("*", weight, amount)
                return [] if paid.is_constant(0) else [f"reward {text(paid)}"]
            case Each():
                return self._each(effect)
        return self._random(effect)

    def _each(self, effect: Each) -> list[str]:
        if effect.binders:
            self.written.update(write.symbol for write in writes(effect.body))
        condition = terms.and_(*map(self._before, terms.operands("and", effect.condition)))
        body = self._block(effect.body)
        if condition == FALSE or not body:
            return []
        loop = [f"for {binders(effect.binders)}"] if effect.binders else []
        if condition == TRUE:
            return braced(loop[0], body) if loop else body
        return braced(laid_out(Group(" ".join([*loop, "if "]), printed(condition, 1)), 4).strip(), body)

    def _before(self, condition: Term) -> Term:
        """The condition as it was before the action."""
        named = set(predicates_in(condition))
        reads = named.union(*(self.definitions[symbol].reads for symbol in named if symbol.rules))
        lowered = self.storage.lowered(condition)
        if reads.isdisjoint(self.written) or lowered.op == "const":
            return lowered
        return terms.not_(Term("old", BOOL, lowered.args)) if lowered.op == "not" else Term("old", BOOL, (lowered,))

    def _random(self, effect: Random) -> list[str]:
        bodies = [self._block(branch) for branch in effect.branches]
        if not any(bodies):
            return []
        if len(bodies) == 1:
            return braced(f"if bernoulli({text(effect.chances[0])})", bodies[0])
        branches = [braced(f"{text(chance)}:", body) for chance, body in zip(effect.chances, bodies, strict=True)]
        rest = [] if effect.is_complete else ["else: {}"]
        return braced("random", [*(line for branch in branches for line in branch), *rest])


def braced(head: str, body: Sequence[str]) -> list[str]:
    """The lines of a block after its head."""
    if not body:
        return [f"{head} {{}}"]
    line = f"{head} {{ {body[0]} }}"
    if len(body) == 1 and len(line) <= _SHORT and "{" not in body[0] and "\n" not in line:
        return [line]
    return [f"{head} {{", *(f"  {own}" for own in body), "}"]
