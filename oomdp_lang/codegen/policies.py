"""Emits a `policy` block. Its work follows the bindings of its rules, not the number of ground actions."""

from contextlib import ExitStack
from math import prod

from oomdp_lang import limits
from oomdp_lang.codegen import expressions, folds  # noqa: F401 (they register their emitters)
from oomdp_lang.codegen.chance import Generator
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.numbering import Numbering, hash_of, number_of
from oomdp_lang.codegen.records import plain_number, write_record
from oomdp_lang.codegen.unit import BIT, WORD, Unit, llvm_type
from oomdp_lang.model import ir
from oomdp_lang.model.policies import DecisionList, Rule


def policy_unit(layout: Layout, policy: DecisionList, numbering: Numbering | None = None) -> Unit:
    """`choices(context, state, _, actions)` lists the ground actions that tie, each once, and gives their number.

    It gives 0 where no rule has a legal action. The state must not be terminal.
    """
    code = Emitter(Unit(), "choices", layout, Generator)
    return _emit_rules(policy, _Choices(code, numbering), code)


def decision_unit(layout: Layout, policy: DecisionList) -> Unit:
    """`decide(context, state, room, records)` is `choices` without numbers.

    The first record is one of the actions that tie, drawn evenly. As many of them as there is room for follow it.
    """
    code = Emitter(Unit(), "decide", layout, Generator)
    return _emit_rules(policy, _Records(code, policy), code)


def _emit_rules(policy: DecisionList, choices: "_Choices | _Records", code: Emitter) -> Unit:
    actions = {action.name: action for action in code.model.actions}
    for rule in policy.rules:
        if actions[rule.action].has_choices:
            _emit_rule(rule, actions[rule.action], choices, code)
            with code.if_then(code.compare(choices.count(), ">", 0)):
                code.ret(choices.count())
    code.ret(WORD(0))
    return code.unit


class _StampedSet:
    """A member's slot bears the current stamp, so clearing is quick."""

    def __init__(self, code: Emitter, slots: int) -> None:
        self._code, self._count = code, code.cell(0)
        self._stamp, self._stamps = (code.at(code.context, code.unit.reserve(words)) for words in (1, slots))
        self.clear()

    def count(self) -> Value:
        return self._code.load(self._count)

    def clear(self) -> None:
        self._code.increase(self._stamp)
        self._code.store(WORD(0), self._count)


class _Choices(_StampedSet):
    """A set of ground actions in the output."""

    def __init__(self, code: Emitter, numbering: Numbering | None) -> None:
        super().__init__(code, code.model.action_starts[-1] if numbering is None else len(numbering))
        self._numbering = numbering

    def add(self, rule: Rule, action: ir.Action) -> None:
        code = self._code
        number = plain_number(action, code) if self._numbering is None else number_of(self._numbering, action, code)
        with code.if_then(code.compare(number, ">=", 0)):
            self._add(number)

    def _add(self, action: Value) -> None:
        code = self._code
        with code.if_then(code.compare(code.get(self._stamps, action), "!=", code.load(self._stamp))):
            code.put(self._stamps, action, code.load(self._stamp))
            code.put(code.output, self.count(), action)
            code.increase(self._count)


class _Records(_StampedSet):
    """A set of actions, known by their hashes in a table with open addressing."""

    def __init__(self, code: Emitter, policy: DecisionList) -> None:
        self._most = min(max(map(_most_bindings, policy.rules), default=1), limits.GROUND_ACTIONS)
        self._size = 2 << self._most.bit_length()
        super().__init__(code, self._size)
        self._hashes = code.at(code.context, code.unit.reserve(self._size))

    def add(self, rule: Rule, action: ir.Action) -> None:
        code, stamp = self._code, self._code.load(self._stamp)
        sought = hash_of(action, {}, None, code) if rule.binders else WORD(0)
        probe = code.cell(sought)
        with code.forever() as leave_if:
            slot = code.and_(code.load(probe), WORD(self._size - 1))
            is_free = code.compare(code.get(self._stamps, slot), "!=", stamp)
            leave_if(code.or_(is_free, code.equal(code.get(self._hashes, slot), sought)))
            code.increase(probe)
        with code.if_then(is_free):
            message = f"more actions tie here than the limit of {limits.GROUND_ACTIONS:,}"
            code.require(code.compare(self.count(), "<", self._most), rule.span, message)
            code.put(self._stamps, slot, stamp)
            code.put(self._hashes, slot, sought)
            code.increase(self._count)
            with code.if_then(code.compare(code.chance.below(self.count(), rule.span), "==", 0)):
                write_record(action, code.output, code)
            with code.if_then(code.compare(self.count(), "<=", code.number)):
                write_record(action, code.at(code.output, code.mul(self.count(), WORD(code.model.record_words))), code)


def _most_bindings(rule: Rule) -> int:
    ranges = (ir.constant_range(domain) for _, domain in rule.binders)
    return prod(limits.GROUND_ACTIONS if known is None else max(0, known.stop - known.start) for known in ranges)


def _emit_rule(rule: Rule, action: ir.Action, choices: _Choices | _Records, code: Emitter) -> None:
    greatest = code.cell(llvm_type(rule.score.type)(0)) if rule.score else None
    with ExitStack() as inside:
        for local, domain in rule.binders:
            inside.enter_context(code.each(local, code.members(domain), rule.span))
        inside.enter_context(code.if_then(code.value(rule.condition) if rule.condition else BIT(1)))
        code.bind(action.parameters, rule.arguments)
        inside.enter_context(code.if_then(code.value(action.requires) if action.requires else BIT(1)))
        if rule.score:
            score, is_first = code.value(rule.score), code.compare(choices.count(), "==", 0)
            with code.if_then(code.or_(is_first, code.compare(score, ">", code.load(greatest)))):
                code.store(score, greatest)
                choices.clear()
            inside.enter_context(code.if_then(code.compare(score, "==", code.load(greatest))))
        choices.add(rule, action)
