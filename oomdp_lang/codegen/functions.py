"""Emits the functions of a task: `reset`, `step`, `status`, `legal`, and formulas."""

from collections.abc import Iterator

from oomdp_lang import limits
from oomdp_lang.codegen import expressions, folds  # noqa: F401 (they register their emitters)
from oomdp_lang.codegen.arrays import fill
from oomdp_lang.codegen.chance import Generator, Tape
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.features import emit_features
from oomdp_lang.codegen.layout import UNSET, Layout
from oomdp_lang.codegen.lifetimes import emit_declared, emit_sweep
from oomdp_lang.codegen.numbering import Numbering, emit_conversions, emit_numbered_legal, record_of
from oomdp_lang.codegen.records import (
    bind_arguments,
    dead_end_if,
    each_action,
    fits_types,
    meets_requires,
    plain_number,
)
from oomdp_lang.codegen.search import legal_choices
from oomdp_lang.codegen.start_symmetry import StartTape
from oomdp_lang.codegen.statements import emit_block
from oomdp_lang.codegen.unit import BYTE, DOUBLE, WORD, WORDS, Unit
from oomdp_lang.model import ir, types
from oomdp_lang.native import abi
from oomdp_lang.syntax.source import Span

_TRIED_IN_TURN = 16
"""With more choices than this, an action of several arguments is searched."""


def simulator_unit(layout: Layout, numbering: Numbering | None = None) -> Unit:
    """`reset`, `step`, `legal`, `features` and `status`, which sample. Actions that are not plain need a numbering."""
    unit = Unit()
    emit_reset(Emitter(unit, "reset", layout, Generator))
    emit_step(Emitter(unit, "step", layout, Generator), numbering)
    emit_legal(Emitter(unit, "legal", layout, Generator), numbering)
    emit_features(Emitter(unit, "features", layout, Generator))
    _emit_status(Emitter(unit, "status", layout, Generator))
    if numbering is not None:
        emit_conversions(unit, layout, numbering)
    return unit


def record_simulator_unit(layout: Layout) -> Unit:
    """`reset`, `apply`, `allows` and `status`, which take actions as records."""
    unit = Unit()
    for name, emit in {"reset": emit_reset, "apply": emit_apply, "allows": emit_allows, "status": _emit_status}.items():
        emit(Emitter(unit, name, layout, Generator))
    return unit


def tape_unit(layout: Layout, numbering: Numbering | None = None) -> Unit:
    """`reset` and `step` again, taking their choices from a tape. With `legal`, it is all that the solver needs."""
    unit = Unit()
    emit_reset(Emitter(unit, "reset", layout, StartTape))
    emit_step(Emitter(unit, "step", layout, Tape), numbering)
    emit_legal(Emitter(unit, "legal", layout, Generator), numbering)
    return unit


def record_tape_unit(layout: Layout) -> Unit:
    """`reset` and `apply` again, taking their choices from a tape."""
    unit = Unit()
    emit_reset(Emitter(unit, "reset", layout, StartTape))
    emit_apply(Emitter(unit, "apply", layout, Tape))
    return unit


def formula_unit(layout: Layout, formula: ir.Expr) -> Unit:
    """`formula(context, state, _, words)` writes the words of a scalar or tuple."""
    code = Emitter(Unit(), "formula", layout, Generator)
    for position, part in enumerate(code.parts(code.value(formula))):
        code.put(code.output, position, code.to_word(part))
    code.ret(WORD(0))
    return code.unit


def _emit_status(code: Emitter) -> None:
    code.ret(status_of(code))


def status_of(code: Emitter) -> Value:
    """`status(context, state, _, _)` says whether the episode goes on."""
    model = code.model
    at_goal = code.known[model.goal, id(code.state)] = code.value(model.goal.body)
    return code.either(at_goal, lambda: WORD(abi.GOAL), lambda: code.zext(code.value(model.terminal.body), WORD))


def emit_reset(code: Emitter) -> None:
    """`reset(context, _, _, state)` writes a start state and gives its status."""
    model, layout = code.model, code.layout
    code.state, code.is_starting = code.output, True
    tries, attempt = code.cell(0), code.append_basic_block()
    rejections: list[tuple[object, Span]] = []

    def reject(span: Span) -> None:
        """How many tries are affordable is known only at the end, so the block is finished there."""
        rejections.append((code.block, span))
        code.unreachable()

    code.reject = reject
    code.branch(attempt)
    code.position_at_end(attempt)
    with code.count(layout.size) as offset:
        code.put(code.state, offset, UNSET)
    if layout.shared:
        code.put(code.state, layout.size - 1, 0)
    emit_declared(code)
    emit_block(layout.start, code)
    emit_sweep(code)
    for attribute in (attribute for attribute in layout.held if attribute in model.unset and attribute.width):
        words, message = layout.words(attribute), f"`{attribute.name}` of `{ir.VALUE}` is never given a value"
        with code.count(len(words)) as offset:
            owner = code.plus(code.sdiv(offset, WORD(attribute.width)), model.owners(attribute).start)
            is_unset = code.compare(code.get(code.state, code.plus(offset, words.start)), "==", UNSET)
            code.fault_if(is_unset, attribute.span, message, owner, types.Ref(attribute.owner))
    code.is_starting = False
    code.put(code.context, abi.REWARD, 0)
    code.ret(status_of(code))

    most_tries = max(100, min(limits.START_TRIES, limits.LOOP_PASSES // (code.uncounted_passes + layout.size)))
    for block, span in rejections:
        code.position_at_end(block)
        code.remove(code.block.terminator)
        if isinstance(code.chance, Tape):
            code.put(code.context, abi.DRAW_SITE, code.unit.site(span, "no start state meets this `require`"))
            code.ret(WORD(abi.REJECTED))
            continue
        code.increase(tries)
        is_spent = code.compare(code.load(code.fuel), "<", limits.LOOP_PASSES // 2)
        gives_up = code.or_(is_spent, code.compare(code.load(tries), ">=", most_tries))
        code.fault_if(gives_up, span, f"this `require` did not hold in {ir.VALUE} tries", code.load(tries))
        code.branch(attempt)


def emit_step(code: Emitter, numbering: Numbering | None = None) -> None:
    """`step(context, state, action, next state)` gives the next state's status. The action must be legal."""
    _emit_transition(numbered_action(code, numbering), code)


def numbered_action(code: Emitter, numbering: Numbering | None) -> Iterator[ir.Action]:
    """`each_action` for the function's number."""
    return _by_number(code) if numbering is None else each_action(record_of(numbering, code.number, code), code)


def emit_apply(code: Emitter) -> None:
    """`apply(context, state, address of a record, next state)` is `step` for a record."""
    _emit_transition(each_action(code.inttoptr(code.number, WORDS), code), code)


def emit_allows(code: Emitter) -> None:
    """`allows(context, state, address of a record, _)` gives 1 if the words are a legal action, and else 0."""
    record = code.inttoptr(code.number, WORDS)
    for action in each_action(record, code):
        with code.if_then(fits_types(action, record, code)):
            code.ret(code.zext(meets_requires(action, code), WORD))
    code.ret(WORD(0))


def _by_number(code: Emitter) -> Iterator[ir.Action]:
    """`each_action` for the number of a plain action."""
    model = code.model
    others, after = code.append_basic_block(), code.append_basic_block()
    switch = code.switch(code.number, others)
    for action, start in zip(model.actions, model.action_starts, strict=False):
        if not action.ground_count:
            continue
        body = code.append_basic_block()
        if action.ground_count == 1:
            switch.add_case(WORD(start), body)
        else:
            code.position_at_end(others)
            others = code.append_basic_block()
            code.cbranch(code.compare(code.number, "<", start + action.ground_count), body, others)
        code.position_at_end(body)
        bind_arguments(action.parameters, action.axes, code.plus(code.number, -start), code)
        yield action
        code.branch(after)
    code.position_at_end(others)
    code.branch(after)
    code.position_at_end(after)


def emit_effects(actions: Iterator[ir.Action], code: Emitter) -> None:
    """Makes the next state: the action runs, and then `after`."""
    code.copy(code.output, code.input, code.layout.size)
    code.state = code.output
    for action in actions:
        emit_block(action.body, code)
    emit_block(code.model.after, code)


def emit_reward(code: Emitter) -> None:
    """Pays the `reward` setting."""
    emit_block((ir.Reward(code.model.reward.span, code.model.reward),), code)


def _emit_transition(actions: Iterator[ir.Action], code: Emitter) -> None:
    emit_effects(actions, code)
    status = status_of(code)
    if code.model.subgoal:
        code.store(DOUBLE(0.0), code.reward)
    emit_reward(code)
    emit_sweep(code)
    code.put(code.context, abi.REWARD, code.to_word(code.load(code.reward)))
    code.ret(status)


def emit_legal(code: Emitter, numbering: Numbering | None = None) -> None:
    """`legal(context, state, _, mask)` writes a byte for each ground action, and gives how many are legal.

    The state must not be terminal.
    """
    if numbering is not None:
        return emit_numbered_legal(code, numbering)
    model, mask, count = code.model, code.bitcast(code.output, BYTE.as_pointer()), code.cell(0)
    for action, start in zip(model.actions, model.action_starts, strict=False):
        if not action.ground_count:
            continue
        if action.requires and len(action.axes) > 1 and action.ground_count > _TRIED_IN_TURN:
            fill(code.at(mask, start), action.ground_count, BYTE(0), code)
            with legal_choices(action, code):
                code.put(mask, plain_number(action, code), BYTE(1))
                code.increase(count)
            continue
        with code.count(action.ground_count) as number, code.metered(action.ground_count, action.span):
            bind_arguments(action.parameters, action.axes, number, code)
            is_legal = meets_requires(action, code)
            code.put(mask, code.plus(number, start), code.zext(is_legal, BYTE))
            code.increase(count, code.zext(is_legal, WORD))
    dead_end_if(code.compare(code.load(count), "==", 0), code)
    code.ret(code.load(count))
