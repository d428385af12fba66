"""Orders an effect for statements that run in turn, so that an add beats a delete.

Deletes go before the adds that they may meet, and conditional and quantified effects are split for that if need be. A
probabilistic effect cannot be split, since it is drawn once. Where no order will do, the adds of a predicate are
deferred: they are marked in another attribute, and made at the end of the action.
"""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import replace

from oomdp_lang.importers.ppddl.domain import Symbol
from oomdp_lang.importers.ppddl.effects import Block, Each, Effect, Increase, Random, Write, blocks_of, each, writes
from oomdp_lang.importers.terms import Term

_MOST_COMPARED = 10_000
"""Past this many pairs of one predicate, an add and a delete are taken to meet."""


def ordered(block: Block) -> tuple[Block, set[Symbol]]:
    """An equivalent block, and the predicates whose adds must be deferred."""
    contested = _meeting(writes(block), writes(block))
    candidates = (block, _sorted(block, contested), _split(block, contested))
    return min(((candidate, _unsafe(candidate)) for candidate in candidates), key=lambda pair: len(pair[1]))


def _rank(effect: Effect, contested: Set[Symbol]) -> int:
    """-1 if it only deletes contested atoms, 1 if it only adds them, and else 0. Rewards stay in front."""
    if isinstance(effect, Increase):
        return -1
    values = {write.value for write in writes((effect,)) if write.symbol in contested}
    return (True in values) - (False in values)


def _within(effect: Effect, change: Callable[[Block], Block]) -> Effect:
    if isinstance(effect, Random):
        return replace(effect, branches=tuple(map(change, effect.branches)))
    return replace(effect, body=change(effect.body)) if isinstance(effect, Each) else effect


def _sorted(block: Block, contested: Set[Symbol]) -> Block:
    effects = [_within(effect, lambda inner: _sorted(inner, contested)) for effect in block]
    return tuple(sorted(effects, key=lambda effect: _rank(effect, contested)))


def _split(block: Block, contested: Set[Symbol]) -> Block:
    def part(effects: Block, rank: int) -> Block:
        found: list[Effect] = []
        for effect in effects:
            if isinstance(effect, Each):
                found += each(effect.binders, effect.condition, part(effect.body, rank))
            elif _rank(effect, contested) == rank:
                found.append(_within(effect, lambda inner: _split(inner, contested)))
        return tuple(found)

    return part(block, -1) + part(block, 0) + part(block, 1)


def _unsafe(block: Block) -> set[Symbol]:
    """The predicates of which an add may be undone by a later delete, or meet one in another pass of a loop."""
    found, added = set[Symbol](), dict[Symbol, list[Write]]()
    for effect in block:
        own = list(writes((effect,)))
        for symbol in {write.symbol for write in own if not write.value} - found:
            found |= _meeting(added.get(symbol, ()), own)
        found = found.union(*map(_unsafe, blocks_of(effect)))
        if isinstance(effect, Each) and effect.binders:
            found |= _meeting(own, own, effect.binders)
        for write in (write for write in own if write.value):
            added.setdefault(write.symbol, []).append(write)
    return found


def _meeting(first: Iterable[Write], second: Iterable[Write], loop: Sequence[Term] = ()) -> set[Symbol]:
    """The predicates of which an add among the first and a delete among the second may be of one atom.

    With the variables of a loop, only different passes count.
    """

    def may_meet(add: Write, delete: Write) -> bool:
        pairs = list(zip(add.arguments, delete.arguments, strict=True))
        if any(ours.op == theirs.op == "const" and ours != theirs for ours, theirs in pairs):
            return False
        return not loop or any((variable, variable) not in pairs for variable in loop)

    adds, deletes = _by_symbol(first, True), _by_symbol(second, False)
    return {
        symbol
        for symbol in adds.keys() & deletes.keys()
        if len(adds[symbol]) * len(deletes[symbol]) > _MOST_COMPARED
        or any(may_meet(add, delete) for add in adds[symbol] for delete in deletes[symbol])
    }


def _by_symbol(some: Iterable[Write], value: bool) -> dict[Symbol, list[Write]]:
    found: dict[Symbol, list[Write]] = {}
    for write in some:
        if write.value == value:
            found.setdefault(write.symbol, []).append(write)
    return found
