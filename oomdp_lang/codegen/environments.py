"""Emits the function that steps a batch of Gymnasium environments."""

from functools import cached_property

from oomdp_lang.codegen.action_inputs import OBSERVING, ActionInput
from oomdp_lang.codegen.chance import Generator
from oomdp_lang.codegen.code import Value
from oomdp_lang.codegen.emitter import Emitter
from oomdp_lang.codegen.functions import emit_reset
from oomdp_lang.codegen.lanes import FAILED, OwnTrigonometry, Speculation, fits_lanes
from oomdp_lang.codegen.layout import Layout
from oomdp_lang.codegen.observations import NUMBER_TYPES, Observation
from oomdp_lang.codegen.state_numbers import StateNumber
from oomdp_lang.codegen.unit import BIT, DOUBLE, WORD, WORDS, Unit
from oomdp_lang.native import abi
from oomdp_lang.value_classes import value_class

STEP, RESET, REFRESH, LOOK = range(4)
"""What an environment does next. A refresh starts from a state that was put there, and a look only observes."""
ALL, ONLY_CHECK, ONLY_RESETS = range(3)
"""What a call does. It checks all actions before it takes any."""
MALFORMED, ILLEGAL = 1, 2
"""Results with which nothing has changed."""
RESETTING = UNKNOWN_DATA = -1
MODE, FIRST, STOP, FAULTY_ENVIRONMENT, FAULTY_ACTION, ADDRESSES = range(abi.HEADER_WORDS, abi.HEADER_WORDS + 6)
"""Words of the context: the call's mode and range of environments; who faulted, and with which action (or RESETTING
or OBSERVING); and then the address of each buffer."""


@value_class
class BatchPlan:
    """All that the code of a batch depends on."""

    layout: Layout
    observation: Observation
    actions: ActionInput
    autoresets: bool
    raises: bool
    """Whether an illegal action is refused, and not replaced."""
    most_steps: int
    is_vector: bool

    @cached_property
    def fits_lanes(self) -> bool:
        """States that have numbers must keep the very bits with which they were listed."""
        return fits_lanes(self.layout.model) and not isinstance(self.observation, StateNumber)

    @property
    def has_lanes(self) -> bool:
        """Whether all environments first step speculatively, in the lanes of vector registers."""
        return self.is_vector and self.fits_lanes

    @cached_property
    def buffers(self) -> dict[str, tuple[str, int | None]]:
        """The NumPy type and the width of each array. One without a width has one value an environment."""
        return {
            "states": ("i8", self.layout.size),
            "observations": (self.observation.dtype, self.observation.size),
            "rewards": ("f8", None),
            **dict.fromkeys(("generators", "elapsed", "commands", "status", "shown_data"), ("i8", None)),
            **dict.fromkeys(("terminated", "truncated", "succeeded", "replaced", "clipped"), ("?", None)),
            **self.actions.buffers,
            **(
                {"ahead": ("i8", self.layout.size), "ahead_rewards": ("i8", None), "ahead_status": ("i8", None)}
                if self.has_lanes
                else {}
            ),
        }


def environments_unit(plan: BatchPlan) -> Unit:
    """`advance(context)` and `observe_fixed`."""
    unit = Unit()
    unit.reserve(ADDRESSES + len(plan.buffers) - unit.context_words)
    for name, emit in {"reset": emit_reset, "observe": plan.observation.emit, **plan.actions.functions}.items():
        kind = OwnTrigonometry if name == "step" and plan.fits_lanes else Emitter
        emit(kind(unit, name, plan.layout, Generator, is_private=True))
    if plan.has_lanes:
        plan.actions.functions["step"](Speculation(unit, "speculate", plan.layout))
    plan.observation.emit_fixed(Emitter(unit, "observe_fixed", plan.layout, Generator))
    _Batch(Emitter(unit, "advance", plan.layout, Generator), plan).emit()
    return unit


class _Batch:
    def __init__(self, code: Emitter, plan: BatchPlan) -> None:
        self.code, self.plan = code, plan
        self.buffers = {
            name: code.inttoptr(code.get(code.context, position), NUMBER_TYPES[kind].as_pointer())
            for position, (name, (kind, _)) in enumerate(plan.buffers.items(), ADDRESSES)
        }
        self.following = code.buffer(WORD, max(1, code.layout.size))

    def emit(self) -> None:
        code = self.code
        mode, first, stop = (code.get(code.context, position) for position in (MODE, FIRST, STOP))
        last, steps = code.plus(stop, -1), code.compare(mode, "!=", ONLY_RESETS)
        with code.if_then(steps), code.span(first, last) as (self.environment, _), code.if_then(self._is(STEP)):
            self._check()
        with code.if_then(code.compare(mode, "==", ONLY_CHECK)):
            code.ret(WORD(0))
        if self.plan.has_lanes:
            with code.if_then(steps), code.span(first, last) as (self.environment, _):
                self._speculate()
        with code.span(first, last) as (self.environment, _), code.if_then(code.or_(steps, self._is(RESET))):
            self._advance()
        code.ret(WORD(0))

    def row(self, name: str) -> Value:
        width = self.plan.buffers[name][1]
        return self.code.at(self.buffers[name], self.code.mul(self.environment, WORD(1 if width is None else width)))

    def get(self, name: str) -> Value:
        return self.code.zext(self.code.load(self.row(name)), WORD)

    def set(self, name: str, value: Value) -> None:
        pointer = self.row(name)
        self.code.store(self.code.trunc(self.code.zext(value, WORD), pointer.type.pointee), pointer)

    def call(self, name: str, action: Value, output: Value, number: int | None = None) -> Value:
        code = self.code
        state = WORDS(None) if name == "reset" else self.row("states")
        arguments = code.context, state, action if number is None else WORD(number), code.bitcast(output, WORDS)
        result = code.call(code.module.globals[name], arguments)
        self._return_if(code.compare(result, "<", 0), result, action)
        return result

    def _return_if(self, condition: Value, result: Value, action: Value) -> None:
        code = self.code
        with code.if_then(condition, likely=False):
            code.put(code.context, FAULTY_ENVIRONMENT, self.environment)
            code.put(code.context, FAULTY_ACTION, action)
            code.ret(result)

    def _is(self, command: int) -> Value:
        return self.code.compare(self.get("commands"), "==", command)

    def _is_running(self) -> Value:
        return self.code.compare(self.get("status"), "==", abi.RUNNING)

    def _check(self) -> None:
        code, actions = self.code, self.plan.actions
        self._return_if(actions.is_malformed(self), WORD(MALFORMED), WORD(OBSERVING))
        if self.plan.raises:
            with code.if_then(self._is_running()):
                action = actions.read(self)
                self._return_if(code.not_(actions.is_legal(action, self)), WORD(ILLEGAL), action)

    def _speculate(self) -> None:
        code, size = self.code, self.code.layout.size
        context, following = code.buffer(WORD, abi.REWARD + 1), code.buffer(WORD, size)
        arguments = context, self.row("states"), self.plan.actions.read(self, is_speculative=True), following
        self.set("ahead_status", code.call(code.module.globals["speculate"], arguments))
        self.set("ahead_rewards", code.get(context, abi.REWARD))
        code.copy(self.row("ahead"), following, size)

    def _advance(self) -> None:
        code = self.code
        with code.if_then(code.not_(self._is(LOOK)), likely=True):
            code.put(code.context, abi.RANDOM, self.get("generators"))
            code.store(DOUBLE(0.0), self.row("rewards"))
            for name in ("replaced", "clipped"):
                self.set(name, WORD(0))
            self._finish(code.either(self._is(STEP), self._step, self._start))
            self.set("generators", code.get(code.context, abi.RANDOM))
        if code.layout.shared:  # A state that was built by hand may have other data than the row shows.
            code.state = self.row("states")
            with code.if_then(code.compare(code.other_data(), "!=", self.get("shown_data")), likely=False):
                self.set("shown_data", WORD(UNKNOWN_DATA))
                self.call("observe_fixed", WORD(OBSERVING), self.row("observations"))
                self.set("shown_data", code.other_data())
        self.call("observe", WORD(OBSERVING), self.row("observations"))
        self.plan.actions.show_legal(code.not_(self._is_running()), self)

    def _start(self) -> Value:
        """A start that is terminal cannot say so at a reset, so its first step does."""
        self.set("elapsed", WORD(0))
        with self.code.if_then(self._is(RESET)):
            self.set("status", self.call("reset", WORD(RESETTING), self.row("states")))
        return self.get("status")

    def _step(self) -> Value:
        code = self.code
        self.set("elapsed", code.plus(self.get("elapsed"), 1))
        return code.either(self._is_running(), self._act, lambda: self.get("status"))

    def _act(self) -> Value:
        code, actions = self.code, self.plan.actions
        given = actions.read(self)
        is_legal = BIT(1) if self.plan.raises else actions.is_legal(given, self)
        self.set("replaced", code.not_(is_legal))

        def step() -> Value:
            status = self.call("step", code.either(is_legal, lambda: given, lambda: actions.draw(self)), self.following)
            return self._arrive(self.following, code.get(code.context, abi.REWARD), status)

        if not self.plan.has_lanes:
            return step()
        ahead = self.row("ahead"), self.get("ahead_rewards"), self.get("ahead_status")
        return code.either(
            code.and_(is_legal, code.compare(ahead[2], "!=", FAILED)), lambda: self._arrive(*ahead), step
        )

    def _arrive(self, state: Value, reward: Value, status: Value) -> Value:
        self.code.copy(self.row("states"), state, self.code.layout.size)
        self.code.store(self.code.bitcast(reward, DOUBLE), self.row("rewards"))
        return status

    def _finish(self, status: Value) -> None:
        code, model, elapsed = self.code, self.code.model, self.get("elapsed")
        has_stepped, is_terminal = code.compare(elapsed, ">", 0), code.compare(status, "!=", abi.RUNNING)
        terminated = code.and_(has_stepped, is_terminal)
        if model.objective == "finite":  # The return ends there, so no learner may look past it.
            terminated = code.or_(terminated, code.compare(elapsed, ">=", model.horizon))
        truncated = code.and_(code.not_(is_terminal), code.compare(elapsed, ">=", self.plan.most_steps))
        self.set("status", status)
        self.set("terminated", terminated)
        self.set("truncated", truncated)
        self.set("succeeded", code.and_(has_stepped, code.compare(status, "==", abi.GOAL)))
        self.set("commands", code.or_(terminated, truncated) if self.plan.autoresets else WORD(STEP))
