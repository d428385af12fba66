"""A task: one OO-MDP, compiled when it is first used."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload
from weakref import WeakKeyDictionary, finalize

import numpy as np

from oomdp_lang.arguments import expect, shown
from oomdp_lang.check import check_formula, check_task
from oomdp_lang.codegen.drawing import search_unit
from oomdp_lang.codegen.functions import (
    formula_unit,
    record_simulator_unit,
    record_tape_unit,
    simulator_unit,
    tape_unit,
)
from oomdp_lang.codegen.layout import Layout, decode
from oomdp_lang.codegen.policies import policy_unit
from oomdp_lang.entry_points import entry_point
from oomdp_lang.errors import OomdpError, shortened
from oomdp_lang.model import ir, types
from oomdp_lang.model.evaluate import ConstantFault, declared_values
from oomdp_lang.model.policies import DecisionList
from oomdp_lang.model.signature import Signature
from oomdp_lang.model.task import TaskModel
from oomdp_lang.native import abi
from oomdp_lang.runtime.actions import Action, ActionLike, ActionSpace
from oomdp_lang.runtime.building import build_state, words_with
from oomdp_lang.runtime.compiled import Compiled, Seed, address, compiled_once, seed_word
from oomdp_lang.runtime.keys import Keys
from oomdp_lang.runtime.reading import Column
from oomdp_lang.runtime.shared_data import SharedKeys, SharedLayout, layout_of
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.values import to_python
from oomdp_lang.syntax.program import Program
from oomdp_lang.syntax.source import Source

if TYPE_CHECKING:
    import gymnasium

    from oomdp_lang.runtime.outcomes import Outcomes

AT_THE_START = "while making a start state"
_KEPT_FORMULAS = 256
_LONGEST_REPR = 150


class Task:
    """One OO-MDP: its states, actions, transitions and rewards. `Domain.task` makes one."""

    def __init__(self, model: TaskModel) -> None:
        self.model = expect(model, TaskModel, "a checked model (`domain.task()` makes a task)")
        self.action_space = ActionSpace(self)
        self.is_on_grid = False
        """Whether exact tools may take real arguments on the learners' grid."""
        self._formulas: dict[tuple[str, types.Type | None], tuple[Compiled, types.Type]] = {}
        self._policies = WeakKeyDictionary[DecisionList, Compiled]()
        texts = tuple(source.text for source in model.program.sources)
        self._identity = (texts, model.name, model.subgoal, *sorted(model.overrides.items()), model.told_apart)

    @property
    def name(self) -> str:
        """The name in the file."""
        return self.model.name

    @property
    def label(self) -> str:
        """The name, with whatever was replaced."""
        overrides = ", ".join(f"{name}={' '.join(text.split())}" for name, text in self.model.overrides.items())
        name = self.model.subgoal or self.name
        return f"{name}({overrides})" if overrides else name

    @property
    def signature(self) -> Signature:
        """The number of objects of each class, task classes left out."""
        return self.model.signature

    @property
    def discount(self) -> float:
        """The discount, from 0 to 1."""
        return self.model.discount

    @property
    def horizon(self) -> int:
        """The number of steps after which an episode is cut short."""
        return self.model.horizon

    @property
    def action_count(self) -> int:
        """The number of ground actions."""
        return len(self.action_space)

    @cached_property
    def ground_actions(self) -> tuple[Action, ...]:
        """Every action with every choice of arguments, legal or not."""
        return tuple(self.action_space)

    def reset(self, seed: Seed = None) -> State:
        """A sampled start state."""
        words = np.empty(self.layout.size, np.int64)
        self._cheapest.run("reset", 0, 0, words, lambda: [AT_THE_START], seed_word(seed))
        return State(self, words.tobytes())

    def state(self, objects: Mapping[str, object] | None = None, /, **more: object) -> State:
        """A state built by hand, as in `task.state(agent={"x": 3, "y": 0}, puddles=[{…}, {…}])`.

        A value may be left out where the object's line or its class gives it without chance. `init` does not run.
        """
        return build_state(self, objects, more, None)

    def action(self, name: str, *arguments: object) -> Action:
        """The ground action of that name and arguments; objects and enum members go by their names."""
        return self.action_space.named(name, *arguments)

    def actions(self, state: State) -> list[Action]:
        """The legal actions. A terminal state has none."""
        return self.action_space.legal(state)

    def action_mask(self, state: State) -> np.ndarray:
        """Which ground actions are legal. In a terminal state none is."""
        return self.action_space.mask(state)

    def is_goal(self, state: State) -> bool:
        """Whether `goal` holds."""
        return self._status(state) == abi.GOAL

    def is_terminal(self, state: State) -> bool:
        """Whether `goal` or `terminal` holds."""
        return self._status(state) != abi.RUNNING

    def step(self, state: State, action: ActionLike, seed: Seed = None) -> tuple[State, float]:
        """A sampled next state and reward."""
        space, words, simulator = self.action_space, np.empty(self.layout.size, np.int64), self._cheapest
        if self.model.has_plain_actions:
            index = space.legal_index(state, action)
            simulator.run("step", state.words, index, words, lambda: self.notes(state, index), seed_word(seed))
        else:
            record = space.legal_record(state, action)
            simulator.run(
                "apply", state.words, address(record), words, lambda: self.notes(state, record), seed_word(seed)
            )
        return State(self, words.tobytes()), float(simulator.context.view(np.float64)[abi.REWARD])

    def transitions(self, state: State, action: ActionLike) -> list[tuple[float, State, float]]:
        """Every outcome as (probability, next state, reward). Outcomes with equal states and rewards are one."""
        find = self.action_space.legal_index if self.model.has_plain_actions else self.action_space.legal_record
        return self._listed(self.outcomes(state, find(state, action)))

    def starts(self) -> list[tuple[float, State]]:
        """Every start state with its probability."""
        return [(probability, state) for probability, state, _ in self._listed(self.outcomes(None, 0))]

    def on_grid(self) -> "Task":
        """The same task, in which `solve` and `actions` take each real argument on the learners' grid."""
        task = Task(self.model)
        task.is_on_grid = True
        return task

    def expect_exact_choices(self) -> None:
        """Refuses, with the line, if exact work would have to take an argument on a grid that nobody asked for."""
        if not self.is_on_grid:
            advice = "it can be simulated and learned; for exact work, make the argument a bounded int"
            self.model.expect_finite_actions("the choices cannot be listed, as exact work needs", advice)

    def subgoal(self, option: str) -> "Task":
        """The task of reaching an option's goal. Its policy, as a source, is that option."""
        return Task(self.model.for_subgoal(expect(option, str, "the name of an option")))

    @overload
    def gym(self, num_envs: None = None, **settings: object) -> "gymnasium.Env[np.ndarray, int]": ...

    @overload
    def gym(self, num_envs: int, **settings: object) -> "gymnasium.vector.VectorEnv": ...

    def gym(self, num_envs: int | None = None, **settings: object) -> object:
        """A `gymnasium.Env`, or with a number of environments a `gymnasium.vector.VectorEnv`."""
        return entry_point("environment")(self, num_envs, **settings)

    def holds(self, formula: str, state: State) -> bool:
        """Whether a condition without chance holds in a state."""
        return self._evaluate(formula, state, types.BOOL)

    def evaluate(self, expression: str, state: State) -> Any:
        """The value of an expression without chance: a number, a bool, a name or a tuple."""
        return self._evaluate(expression, state, None)

    @compiled_once
    def layout(self) -> Layout:
        """Where the values lie in its states."""
        return layout_of(self.model, self._identity)

    @compiled_once
    def simulator(self) -> Compiled:
        """The compiled functions that sample, with actions as numbers."""
        return Compiled(
            simulator_unit(self.layout, self.action_space.numbering), self.model, prepare=self.prepare_context
        )

    @compiled_once
    def record_simulator(self) -> Compiled:
        """The compiled functions that sample, with actions as records. They need no numbering."""
        return Compiled(record_simulator_unit(self.layout), self.model)

    @compiled_once
    def action_search(self) -> Compiled:
        """The compiled functions that draw and list the records of legal actions."""
        return Compiled(search_unit(self.layout), self.model)

    @compiled_once
    def tape(self) -> Compiled:
        """The compiled functions by which outcomes are listed."""
        self.expect_exact_choices()
        return Compiled(tape_unit(self.layout, self.action_space.numbering), self.model, prepare=self.prepare_context)

    @compiled_once
    def factors(self) -> Compiled:
        """The compiled step that leaves independent draws open."""
        from oomdp_lang.codegen.factors import factor_unit  # Few tasks need it.

        return Compiled(factor_unit(self.layout, self.action_space.numbering), self.model, prepare=self.prepare_context)

    @compiled_once
    def record_tape(self) -> Compiled:
        """The same, with actions as records."""
        return Compiled(record_tape_unit(self.layout), self.model)

    @compiled_once
    def keys(self) -> Keys:
        """The compiled functions that give a state its key."""
        return SharedKeys(self.layout) if isinstance(self.layout, SharedLayout) else Keys(self.layout)

    def compiled_policy(self, policy: DecisionList) -> Compiled:
        """The compiled function of a `policy` block that was checked for this task."""
        if policy not in self._policies:
            # `setdefault`, so that a thread which loses a race does not free code that runs.
            unit = policy_unit(self.layout, policy, self.action_space.numbering)
            self._policies.setdefault(policy, Compiled(unit, self.model, prepare=self.prepare_context))
        return self._policies[policy]

    def telling_apart(self, policy: DecisionList) -> "Task":
        """This task, with states that are equal only if the objects that a policy names are alike in both."""
        return self if (model := self.model.telling_apart(policy)) is self.model else Task(model)

    def has_text_of(self, other: "Task") -> bool:
        """Whether both are tasks of one program."""
        return self._identity[0] == other._identity[0]

    @cached_property
    def columns(self) -> dict[ir.Attribute, Column]:
        """How Python reads each attribute of a state."""
        return {attribute: Column(self.layout, attribute) for attribute in self.model.attributes}

    @cached_property
    def declared_words(self) -> np.ndarray:
        """A state's words as far as the `object` lines settle them. Any data that states share is the task's own."""
        return self.declared_extended[: self.layout.size].copy()

    @cached_property
    def declared_extended(self) -> np.ndarray:
        """An extended state as far as the `object` lines settle it."""
        values = dict(self.model.fixed_values)
        for line in self.model.object_lines:
            with suppress(ConstantFault):
                values.update(declared_values(line))
        return words_with(values, self.layout)

    def outcomes(self, state: State | None, action: int | np.ndarray) -> "Outcomes":
        """Those of a legal action's number or record, faults included; without a state, those of the start."""
        from oomdp_lang.runtime.outcomes import Outcomes  # Sampling must start without kernels.

        if state is None:
            tape = self.tape if self.model.has_plain_actions else self.record_tape
            return Outcomes(tape, self.keys, "reset", np.zeros(0, np.int64), 0, lambda: [AT_THE_START])
        if isinstance(action, np.ndarray):
            words = state.array.copy()
            return Outcomes(
                self.record_tape, self.keys, "apply", words, address(action), lambda: self.notes(state, action)
            )
        return Outcomes(self.tape, self.keys, "step", state.array.copy(), action, lambda: self.notes(state, action))

    def state_of_key(self, key: np.ndarray) -> State:
        """One of the equal states that have this key."""
        return State(self, self.keys.unpack(key, self.declared_words).tobytes())

    def notes(self, state: State, action: int | np.ndarray | None = None) -> list[str]:
        """What a fault's message says of where the run was."""
        space, notes = self.action_space, [f"state: {state}"]
        if action is not None:
            notes.append(
                f"action: {space.from_record(action) if isinstance(action, np.ndarray) else space.at(action, state)}"
            )
        return list(map(shortened, notes))

    def own(self, state: State) -> State:
        """The state, which must be one of this task."""
        if self.model.told_apart and isinstance(state, State) and state.task._identity[:-1] == self._identity[:-1]:
            state = State(self, state.words)
        if not isinstance(state, State) or state.task != self or len(state.words) != 8 * self.layout.size:
            given = f"a state of {state.task}" if isinstance(state, State) else shown(state)
            raise OomdpError(f"expected a state of {self}, but got {given}")
        return state

    @property
    def _cheapest(self) -> Compiled:
        return self.simulator if self.model.has_plain_actions else self.record_simulator

    def prepare_context(self, context: np.ndarray) -> None:
        """Fills in a new context of code that takes the numbers of actions."""
        if self.action_space.goes_by_state:
            keyer = self.keys.new_keyer()
            context[abi.KEY_CONTEXT] = address(keyer.context)
            finalize(context, lambda held: None, keyer)  # The keyer must live as long as the context.

    def _status(self, state: State) -> int:
        return self._cheapest.run("status", self.own(state).words, 0, None, lambda: self.notes(state))

    def _listed(self, outcomes: "Outcomes") -> list[tuple[float, State, float]]:
        for fault in outcomes.faults().values():
            raise fault
        return [(chance, State(self, words.tobytes()), reward) for chance, words, reward in outcomes.distinct()]

    def _evaluate(self, text: str, state: State, wanted: types.Type | None) -> Any:
        expect(text, str, "the text of an expression")
        if (known := self._formulas.get((text, wanted))) is None:
            formula: ir.Expr = check_formula(self.model, text, wanted)
            if not all(map(types.is_scalar, types.scalars(formula.type))):
                raise OomdpError(f"`{text}` is a {formula.type}; evaluate its items one by one")
            if len(self._formulas) >= _KEPT_FORMULAS:
                self._formulas.clear()
            known = self._formulas[text, wanted] = (
                Compiled(formula_unit(self.layout, formula), self.model),
                formula.type,
            )
        compiled, type_ = known
        words = np.empty(len(types.scalars(type_)), np.int64)
        compiled.run("formula", self.own(state).words, 0, words, lambda: self.notes(state))
        return to_python(decode(words, type_), type_, self.model)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Task) and self._identity == other._identity)

    def __hash__(self) -> int:
        return hash(self._identity)

    def __reduce__(self) -> tuple[object, ...]:
        model = self.model
        parts = model.program.sources, self.name, dict(model.overrides), model.subgoal, model.told_apart
        return task_from_sources, parts, {"is_on_grid": self.is_on_grid}

    def __repr__(self) -> str:
        return f"Task({shortened(f'{self.model.domain_name}.{self.label}', _LONGEST_REPR)})"

    def _repr_html_(self) -> str:
        return entry_point("task_html")(self)


def task_from_sources(
    sources: tuple[Source, ...],
    name: str,
    overrides: Mapping[str, str],
    subgoal: str | None,
    told_apart: tuple[str | None, ...] = (),
) -> Task:
    """The task that a pickle or a stored file describes."""
    task = Task(replace(check_task(Program.of(sources), name, overrides), told_apart=told_apart))
    return task.subgoal(subgoal) if subgoal else task
