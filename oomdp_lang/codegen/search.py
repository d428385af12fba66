"""Finds the legal choices of an action's arguments without trying them all.

Arguments that are single objects, enum members, bools or narrow ints are bound in nested loops, and each conjunct of
`requires` is tested as soon as its arguments are bound. All others go to branch and prune.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from oomdp_lang import limits
from oomdp_lang.codegen.arrays import fill
from oomdp_lang.codegen.branch_and_prune import BranchAndPrune, Grids
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter, emit
from oomdp_lang.codegen.folds import _can_fault as can_fault
from oomdp_lang.codegen.lifetimes import as_between_steps
from oomdp_lang.codegen.unit import BIT, WORD
from oomdp_lang.model import ir, types

_UNTESTED = -1


def needs_bounds(action: ir.Action) -> bool:
    """Whether loops over its arguments would not do."""
    has_ints = any(isinstance(axis.type, types.Number) for axis in action.axes)
    return not action.is_plain or (has_ints and action.ground_count > limits.GROUND_ACTIONS)


@contextmanager
def legal_choices(action: ir.Action, code: Emitter, grids: Grids | None = None) -> Iterator[None]:
    """The block runs once for each legal choice, with the parameters bound. The action must have choices."""
    with BranchAndPrune(action, code, grids).choices(BIT(0)) if needs_bounds(action) else _loops(action, code):
        yield


@emit.register
def _applies(node: ir.Applies, code: Emitter) -> Value:
    with as_between_steps(code):
        return _has_legal_choice(node, code)


def _has_legal_choice(node: ir.Applies, code: Emitter) -> Value:
    found, end, fuel = code.cell(BIT(1)), code.append_basic_block(), code.load(code.fuel)
    code.store(WORD(limits.SEARCH_PASSES), code.fuel)

    def at_node(is_root: Value) -> None:
        with code.if_then(is_root), code.if_then(search.is_legal_if_blank()):
            code.branch(end)

    if needs_bounds(node.action):
        search = BranchAndPrune(node.action, code)
        search.generator = code.cell(0)  # A random order finds one soonest, and the task's own draws must not change.
    with search.choices(BIT(1), at_node) if needs_bounds(node.action) else _loops(node.action, code):
        code.jump(end)
    code.store(BIT(0), found)
    code.branch(end)
    code.position_at_end(end)
    code.store(fuel, code.fuel)
    return code.load(found)


@contextmanager
def _loops(action: ir.Action, code: Emitter) -> Iterator[None]:
    conjuncts = list(ir.conjuncts(action.requires))
    mentions = [_parameters_in(conjunct, action) for conjunct in conjuncts]
    order = list(dict.fromkeys([*(local for mentioned in mentions for local in mentioned), *action.parameters]))
    axes = dict(zip(action.parameters, action.axes, strict=True))
    tests: list[list[tuple[int, bool]]] = [[] for _ in range(len(order) + 1)]
    """By the number of arguments bound: the conjuncts to test, and whether a fault in each counts there."""
    in_turn = earliest = 0
    for number, (conjunct, mentioned) in enumerate(zip(conjuncts, mentions, strict=True)):
        level = max([earliest, *(order.index(local) + 1 for local in mentioned)])
        in_turn, may_fault = max(in_turn, level), can_fault(conjunct)
        if may_fault and level < in_turn:  # The conjuncts before it may be its guards.
            tests[level].append((number, False))
        tests[in_turn if may_fault else level].append((number, True))
        # Where all choices could be tried, none is ruled out before the faults that it would meet.
        earliest = in_turn if may_fault and action.ground_count <= limits.GROUND_ACTIONS else earliest
    memos = {
        number: code.buffer(WORD, len(axes[mentioned[0]].values))
        for number, (conjunct, mentioned) in enumerate(zip(conjuncts, mentions, strict=True))
        if len(mentioned) == 1
        and mentioned[0] is not order[0]
        and any(isinstance(n, ir.Fold) for n in ir.walk(conjunct))
    }
    for number, memo in memos.items():
        fill(memo, len(axes[mentions[number][0]].values), _UNTESTED, code)
    with ExitStack() as inside:
        for level, local in enumerate([None, *order]):
            if local:
                members = code.members(ir.interval(action.span, axes[local].type, axes[local].values))
                inside.enter_context(code.each(local, members, action.span))
            for number, counts_faults in tests[level]:
                if not counts_faults:
                    holds = _holds_or_faults(conjuncts[number], code)
                elif number in memos:
                    (only,) = mentions[number]
                    place = code.plus(code.to_word(code.locals[only]), -axes[only].values.start)
                    holds = _remembered(conjuncts[number], code.at(memos[number], place), code)
                else:
                    holds = code.value(conjuncts[number])
                inside.enter_context(code.if_then(holds))
        yield


def _parameters_in(conjunct: ir.Expr, action: ir.Action) -> Sequence[ir.Local]:
    mentioned = {node.local for node in ir.walk(conjunct) if isinstance(node, ir.Var)}
    return [local for local in action.parameters if local in mentioned]


def _holds_or_faults(conjunct: ir.Expr, code: Emitter) -> Value:
    result = code.cell(BIT(1))
    with code.catching():
        code.store(code.value(conjunct), result)
    return code.load(result)


def _remembered(conjunct: ir.Expr, memo: Value, code: Emitter) -> Value:
    """A costly conjunct on one inner argument is worked out once for each of its values."""
    with code.if_then(code.compare(code.load(memo), "==", _UNTESTED)):
        code.store(code.to_word(code.value(conjunct)), memo)
    return code.trunc(code.load(memo), BIT)
