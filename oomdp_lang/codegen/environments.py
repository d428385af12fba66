"""Emits the function that steps a batch of Gymnasium environments."""

from oomdp_lang.codegen.chance import Generator
from oomdp_lang.codegen.code import Code, Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.functions import emit_legal, emit_reset, emit_step
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.observations import FLOAT, Observation
from oomdp_lang.codegen.unit import BYTE, WORD, WORDS, Unit
from oomdp_lang.native import abi, random

BUFFERS = {
    "states": "i8",
    "generators": "i8",
    "elapsed": "i8",
    "commands": "i8",
    "actions": "i8",
    "status": "i8",
    "observations": "",
    "masks": "i1",
    "rewards": "f8",
    "terminated": "?",
    "truncated": "?",
    "succeeded": "?",
    "replaced": "?",
}
"""The arrays of a batch, each with one row an environment, and their NumPy types. An observation has its own."""

STEP, RESET, REFRESH, SKIP = range(4)
"""What an environment does next. A refresh only observes a state that was put there."""
BAD_ACTION = 1
FAULTY_ENVIRONMENT, FAULTY_ACTION = abi.TAPE, abi.TAPE_LENGTH
"""Where the context says who faulted, and with which action: RESETTING, OBSERVING or a ground action."""
RESETTING, OBSERVING = -1, -2


def environments_unit(layout: Layout, observation: Observation, autoresets: bool, horizon: int) -> Unit:
    """`advance(context, the addresses of the buffers, the number of environments, _)`."""
    unit = Unit()
    for name, emit in (
        ("reset", emit_reset),
        ("step", emit_step),
        ("legal", emit_legal),
        ("observe", observation.emit),
    ):
        emit(Emitter(unit, name, layout, Generator, is_private=True))
    _Batch(Emitter(unit, "advance", layout, Generator), observation, autoresets, horizon).emit()
    return unit


class _Batch:
    def __init__(self, code: Emitter, observation: Observation, autoresets: bool, horizon: int) -> None:
        self.code, self.autoresets, self.horizon = code, autoresets, horizon
        self.action_count = code.model.action_starts[-1]
        self.has_guards = any(action.requires for action in code.model.actions) or not self.action_count
        self.widths = {"states": code.layout.size, "observations": observation.size, "masks": self.action_count}
        self.buffers = {
            name: code.inttoptr(
                code.get(code.input, position),
                {"8": WORD, "4": FLOAT}.get((kind or observation.dtype)[-1], BYTE).as_pointer(),
            )
            for position, (name, kind) in enumerate(BUFFERS.items())
        }
        self.following = code.buffer(WORD, max(1, code.layout.size))

    def emit(self) -> None:
        code = self.code
        with code.count(code.number) as self.environment:
            steps = code.compare(self.get("commands"), "==", STEP)
            with code.if_then(
                code.and_(steps, code.icmp_unsigned(">=", self.get("actions"), WORD(self.action_count))), False
            ):
                code.ret(WORD(BAD_ACTION))
        with code.count(code.number) as self.environment, code.if_then(code.compare(self.get("commands"), "!=", SKIP)):
            code.put(code.context, abi.RANDOM, self.get("generators"))
            for name in ("rewards", "replaced"):
                self.set(name, WORD(0))
            self._finish(code.either(code.compare(self.get("commands"), "==", STEP), self._step, self._start))
            self.set("generators", code.get(code.context, abi.RANDOM))
        code.ret(WORD(0))

    def row(self, name: str) -> Value:
        return self.code.at(self.buffers[name], self.code.mul(self.environment, WORD(self.widths.get(name, 1))))

    def get(self, name: str) -> Value:
        return self.code.zext(self.code.load(self.row(name)), WORD)

    def set(self, name: str, value: Value) -> None:
        pointer = self.row(name)
        self.code.store(self.code.trunc(self.code.zext(value, WORD), pointer.type.pointee), pointer)

    def _call(self, name: str, state: Value, action: Value, output: Value) -> Value:
        code: Code = self.code
        result = code.call(code.module.globals[name], [code.context, state, action, code.bitcast(output, WORDS)])
        with code.if_then(code.compare(result, "<", 0), likely=False):
            code.put(code.context, FAULTY_ENVIRONMENT, self.environment)
            code.put(code.context, FAULTY_ACTION, action)
            code.ret(result)
        return result

    def _start(self) -> Value:
        """A start that is terminal cannot say so at a reset, so its first step does."""
        code = self.code
        self.set("elapsed", WORD(0))
        with code.if_then(code.compare(self.get("commands"), "==", RESET)):
            status = self._call("reset", code.inttoptr(WORD(0), WORDS), WORD(RESETTING), self.row("states"))
            self.set("status", status)
        return self.get("status")

    def _step(self) -> Value:
        code = self.code
        self.set("elapsed", code.plus(self.get("elapsed"), 1))
        return code.either(code.compare(self.get("status"), "==", abi.RUNNING), self._act, lambda: self.get("status"))

    def _act(self) -> Value:
        code, action = self.code, self.code.cell(self.get("actions"))
        if self.has_guards:
            mask = self.row("masks")
            with code.if_then(code.compare(code.get(mask, code.load(action)), "==", BYTE(0))):
                self.set("replaced", WORD(1))
                seen = code.cell(0)
                with (
                    code.count(self.action_count) as other,
                    code.if_then(code.compare(code.get(mask, other), "!=", BYTE(0))),
                ):
                    code.increase(seen)
                    pick = random.random_below(code, code.at(code.context, abi.RANDOM), code.load(seen))
                    code.store(code.select(code.compare(pick, "==", 0), other, code.load(action)), action)
        status = self._call("step", self.row("states"), code.load(action), self.following)
        code.copy(self.row("states"), self.following, code.layout.size)
        self.set("rewards", code.get(code.context, abi.REWARD))
        return status

    def _finish(self, status: Value) -> None:
        code, has_stepped = self.code, self.code.compare(self.get("elapsed"), ">", 0)
        is_terminal = code.compare(status, "!=", abi.RUNNING)
        terminated = code.and_(has_stepped, is_terminal)
        truncated = code.and_(code.not_(is_terminal), code.compare(self.get("elapsed"), ">=", self.horizon))
        self.set("status", status)
        self.set("terminated", terminated)
        self.set("truncated", truncated)
        self.set("succeeded", code.and_(has_stepped, code.compare(status, "==", abi.GOAL)))
        self.set("commands", code.or_(terminated, truncated) if self.autoresets else WORD(STEP))
        self._call("observe", self.row("states"), WORD(OBSERVING), self.row("observations"))
        if self.has_guards:
            with code.if_else(is_terminal) as (at_end, going_on):
                with at_end, code.count(self.action_count) as action:
                    code.put(self.row("masks"), action, BYTE(1))
                with going_on:
                    self._call("legal", self.row("states"), WORD(OBSERVING), self.row("masks"))
