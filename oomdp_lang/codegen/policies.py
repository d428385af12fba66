"""Emits a `policy` block. Its work follows the bindings of its rules, not the number of ground actions."""

from contextlib import ExitStack

from oomdp_lang.codegen import expressions, folds  # noqa: F401 (they register their emitters)
from oomdp_lang.codegen.chance import Generator
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.records import plain_number
from oomdp_lang.codegen.unit import BIT, WORD, Unit, llvm_type
from oomdp_lang.model import ir
from oomdp_lang.model.policies import DecisionList, Rule


def policy_unit(layout: Layout, policy: DecisionList) -> Unit:
    """`choices(context, state, _, actions)` lists the ground actions that tie, each once, and gives their number.

    It gives 0 where no rule has a legal action. The state must not be terminal.
    """
    code = Emitter(Unit(), "choices", layout, Generator)
    model, choices = layout.model, _Choices(code)
    actions = {action.name: (action, start) for action, start in zip(model.actions, model.action_starts, strict=False)}
    for rule in policy.rules:
        action, start = actions[rule.action]
        if action.ground_count:
            _emit_rule(rule, action, start, choices, code)
            with code.if_then(code.compare(choices.count(), ">", 0)):
                code.ret(choices.count())
    code.ret(WORD(0))
    return code.unit


class _Choices:
    """A set of ground actions in the output. An action is in it if it bears the current stamp, so clearing is quick."""

    def __init__(self, code: Emitter) -> None:
        self._code, self._count = code, code.cell(0)
        self._stamp = code.at(code.context, code.unit.reserve(1))
        self._stamps = code.at(code.context, code.unit.reserve(code.model.action_starts[-1]))
        self.clear()

    def count(self) -> Value:
        return self._code.load(self._count)

    def clear(self) -> None:
        self._code.increase(self._stamp)
        self._code.store(WORD(0), self._count)

    def add(self, action: Value) -> None:
        code = self._code
        with code.if_then(code.compare(code.get(self._stamps, action), "!=", code.load(self._stamp))):
            code.put(self._stamps, action, code.load(self._stamp))
            code.put(code.output, self.count(), action)
            code.increase(self._count)


def _emit_rule(rule: Rule, action: ir.Action, start: int, choices: _Choices, code: Emitter) -> None:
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
        choices.add(plain_number(action, code))
