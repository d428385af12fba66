"""Emits the functions that draw and list legal actions as records, with no numbering."""

import math
from functools import partial

from oomdp_lang import limits
from oomdp_lang.codegen.branch_and_prune import BranchAndPrune, Grids
from oomdp_lang.codegen.chance import Generator
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.intervals import ONE, ZERO
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.records import bind_arguments, dead_end_if, meets_requires, read_record, write_record
from oomdp_lang.codegen.search import legal_choices, needs_bounds
from oomdp_lang.codegen.unit import BIT, DOUBLE, WORD, Unit
from oomdp_lang.model import ir

_BLIND_TRIES = 4
_MOST_WEIGHT = DOUBLE(1e250)


def search_unit(layout: Layout) -> Unit:
    """`draw_action` and `list_actions`."""
    unit = Unit()
    emit_draw_action(Emitter(unit, "draw_action", layout, Generator))
    emit_list_actions(Emitter(unit, "list_actions", layout, Generator))
    return unit


def listing_unit(layout: Layout, grids: Grids) -> Unit:
    """`list_actions` alone, with real arguments on grids."""
    code = Emitter(Unit(), "list_actions", layout, Generator)
    emit_list_actions(code, grids)
    return code.unit


def emit_list_actions(code: Emitter, grids: Grids | None = None) -> None:
    """`list_actions(context, state, room, records)` writes the legal actions, in no order, and gives their number.

    That is `room + 1` if they do not fit. The state must not be terminal. Real arguments need grids.
    """
    count = code.cell(0)
    for action in (action for action in code.model.actions if action.has_choices):
        if grids is not None or action.is_finite:
            with legal_choices(action, code, grids):
                append_record(action, count, code)
    dead_end_if(code.compare(code.load(count), "==", 0), code)
    code.ret(code.load(count))


def append_record(action: ir.Action, count: Value, code: Emitter) -> None:
    """Adds the action to the records in the output, or returns `room + 1` if it is full."""
    with code.if_then(code.compare(code.load(count), "==", code.number)):
        code.ret(code.plus(code.number, 1))
    write_record(action, code.at(code.output, code.mul(code.load(count), WORD(code.model.record_words))), code)
    code.increase(count)


def emit_draw_action(code: Emitter) -> None:
    """`draw_action(context, state, effort, record)` writes a random legal action. The state must not be terminal.

    All are equally likely, unless an action has arrays, reals or very wide ints. Then that still holds if `effort`
    nodes of search list them, and otherwise it holds roughly.
    """
    actions = [action for action in code.model.actions if action.has_choices]
    code.store(WORD(limits.SEARCH_PASSES), code.fuel)
    if actions and all(action.is_plain for action in actions):
        _try_blindly(actions, code)
    total = code.cell(ZERO)
    for action in actions:
        if needs_bounds(action):
            _search(action, total, code)
        else:
            with legal_choices(action, code):
                _offer(action, ONE, total, code)
    dead_end_if(code.compare(code.load(total), "==", ZERO), code)
    code.ret(WORD(0))


def _offer(action: ir.Action, weight: Value, total: Value, code: Emitter) -> None:
    """Reservoir sampling: the action replaces the one in the output with its share of the weight so far."""
    code.increase(total, weight)
    with code.if_then(code.compare(code.fmul(code.chance.unit(action.span), code.load(total)), "<=", weight)):
        write_record(action, code.output, code)


def _try_blindly(actions: list[ir.Action], code: Emitter) -> None:
    """Where many choices are legal, rejection finds one sooner than a search."""
    count = sum(action.ground_count for action in actions)
    if count >= 2**62:
        return
    with code.count(_BLIND_TRIES + min(math.isqrt(count) // 4, 1000)):
        number, start = code.chance.below(WORD(count), actions[0].span), 0
        for action in actions:
            with code.if_then(code.between(number, start, start + action.ground_count - 1)):
                bind_arguments(action.parameters, action.axes, code.plus(number, -start), code)
                with code.if_then(meets_requires(action, code)):
                    write_record(action, code.output, code)
                    code.ret(WORD(0))
            start += action.ground_count


def _search(action: ir.Action, total: Value, code: Emitter) -> None:
    """Lists the choices if the effort allows, and else draws one that stands for all, with a guess at their number."""
    kept, total_before = code.buffer(WORD, code.model.record_words), code.load(total)
    code.copy(kept, code.output, code.model.record_words)
    is_random, nodes = code.cell(code.compare(code.number, "<=", 0) if action.is_finite else BIT(1)), code.cell(0)
    again, end = code.append_basic_block(), code.append_basic_block()
    code.branch(again)
    code.position_at_end(again)
    search, free_count = BranchAndPrune(action, code), code.cell(0)
    free = code.buffer(WORD, action.record_words)

    def at_node(is_root: Value) -> None:
        code.increase(nodes)
        with code.if_then(code.and_(code.not_(code.load(is_random)), code.compare(code.load(nodes), ">", code.number))):
            code.store(BIT(1), is_random)
            code.store(total_before, total)
            code.copy(code.output, kept, code.model.record_words)
            code.branch(again)
        with code.if_then(code.and_(is_root, code.load(is_random))):
            code.copy(free, search.undecided, action.record_words)
            code.store(code.load(search.undecided_count), free_count)
            _try_in_box(search, action, partial(_offer, action, total=total, code=code), end, code)

    with search.choices(code.load(is_random), at_node):
        weight = code.cell(ONE)
        with code.if_then(code.load(is_random)):
            code.store(_thin(search, action, free, code.load(free_count), code), weight)
        read_record(action, search.record, code)
        _offer(action, code.load(weight), total, code)
        with code.if_then(code.load(is_random)):
            code.branch(end)
    code.branch(end)
    code.position_at_end(end)


def _value_count(search: BranchAndPrune, position: Value, code: Emitter) -> Value:
    """The values that a word may have. A real counts as few, so that other actions keep a chance beside it."""
    if search.is_binary:
        return DOUBLE(2.0)
    low, high = search.without_gap(position, search.root_bounds(position))
    count = code.fadd(code.fsub(high, low), ONE)
    is_endless = code.or_(search.is_real(position), code.compare(count, "==", DOUBLE(math.inf)))
    return code.select(is_endless, DOUBLE(2.0), count)


def _try_in_box(search: BranchAndPrune, action: ir.Action, offer: "partial[None]", end: object, code: Emitter) -> None:
    """Rejection within the bounds that `requires` leaves. The record is as before if no try is legal."""
    partial_record, volume = code.buffer(WORD, action.record_words), code.cell(ONE)
    code.copy(partial_record, search.record, action.record_words)
    with code.count(_BLIND_TRIES):
        code.store(ONE, volume)
        with code.count(code.load(search.undecided_count)) as number:
            position = code.get(search.undecided, number)
            value = search.random_value(position, search.root_bounds(position))
            code.put(search.record, position, search.stored(value, search.is_real(position)))
            grown = code.fmul(code.load(volume), _value_count(search, position, code))
            code.store(code.extreme("min", grown, _MOST_WEIGHT), volume)
        with code.if_then(search.is_legal()):
            offer(code.load(volume))
            code.branch(end)
    code.copy(search.record, partial_record, action.record_words)


def _thin(search: BranchAndPrune, action: ir.Action, free: Value, free_count: Value, code: Emitter) -> Value:
    """A search tends to set as many cells as it may, say k of n. This keeps j of them, with odds of C(n, j).

    So under "at most k" all choices are equally likely. It gives the sum of the odds.
    """
    whole, used = code.buffer(WORD, action.record_words), code.cell(0)
    code.copy(whole, search.record, action.record_words)
    cells, values = code.cell(ZERO), code.cell(ZERO)
    with code.count(free_count) as number:
        position = code.get(free, number)
        blank, (low, high) = search.by_field(position, lambda field: WORD(field.blank)), search.root_bounds(position)
        is_cell = search.by_field(position, lambda field: BIT(bool(field.axes)))
        may_be_blank = code.between(search.by_field(position, lambda field: DOUBLE(float(field.default))), low, high)
        with code.if_then(code.and_(is_cell, may_be_blank)):
            code.increase(cells, ONE)
            code.increase(values, code.fsub(_value_count(search, position, code), ONE))
            code.put(free, code.load(used), position)
            code.increase(used, code.zext(code.compare(code.get(whole, position), "!=", blank), WORD))
    odds, total, keeps = code.cell(ONE), code.cell(ONE), code.cell(0)
    with code.span(1, code.load(used)) as (size, _):
        j = code.sitofp(size, DOUBLE)
        ratio = code.fdiv(
            code.fmul(code.fadd(code.fsub(code.load(cells), j), ONE), code.load(values)), code.fmul(j, code.load(cells))
        )
        code.store(code.fmul(code.load(odds), ratio), odds)
        code.increase(total, code.load(odds))
        is_taken = code.compare(code.fmul(code.chance.unit(action.span), code.load(total)), "<", code.load(odds))
        code.store(code.select(is_taken, size, code.load(keeps)), keeps)
        shrink = code.extreme("min", code.fdiv(_MOST_WEIGHT, code.load(total)), ONE)
        for cell in (odds, total):
            code.store(code.fmul(code.load(cell), shrink), cell)
    with code.span(code.plus(code.load(keeps), 1), code.load(used)) as (dropped, _):
        left = code.sub(code.load(used), code.sub(dropped, code.plus(code.load(keeps), 1)))
        picked = code.chance.below(left, action.span)
        position = code.get(free, picked)
        code.put(free, picked, code.get(free, code.plus(left, -1)))
        code.put(search.record, position, search.by_field(position, lambda field: WORD(field.blank)))
    with code.if_then(code.compare(code.load(keeps), "<", code.load(used))), code.if_then(code.not_(search.is_legal())):
        code.copy(search.record, whole, action.record_words)
    return code.load(total)
