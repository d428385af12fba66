"""Plans with real or very many joint actions: model-predictive control, by a (1 + 1) evolution strategy.

A plan is a sequence of actions. It is scored on a few fixed scenarios (Ng and Jordan's PEGASUS, 2000), and a mutation
that scores no worse replaces it. Its first action is taken, and the rest starts the next step's search.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.codegen.common_numbers import synchronised_unit
from oomdp_lang.codegen.functions import emit_apply
from oomdp_lang.learning.objectives import Proxy
from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import call, mix, random_below, random_unit
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.compiled import Compiled
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.search.budget import Budget, Pace, Timer, is_late
from oomdp_lang.search.mutation import Arguments, arguments_of, mutate, shrink
from oomdp_lang.search.simulation import copy, depth_of, paid, payoff_of
from oomdp_lang.values.policy import TaskPolicy

_SCENARIOS, _LONGEST = 8, 300
_MOST_WORDS = 8_000_000
_WALKED_STEPS, _STARTS, _REDRAWN = 200, 8, 0.1


class _Code(NamedTuple):
    apply: int
    context: np.ndarray
    allows: int
    allows_context: np.ndarray
    draw: int
    draw_context: np.ndarray
    act: int
    """The guide's entry point, or 0."""
    act_context: int
    cost_weight: float


class _Population(NamedTuple):
    """The plan and its mutation, each with what it leads to, by scenario and step."""

    plans: np.ndarray
    states: np.ndarray
    totals: np.ndarray
    """The discounted returns before each step."""
    ends: np.ndarray
    """The steps that each scenario lasts."""
    record: np.ndarray


class Controls:
    """A task's code for actions as records, and what a random walk shows of it."""

    def __init__(self, task: Task, seed: int) -> None:
        self.task, self.payoff = task, payoff_of(task)
        self.code = Compiled(synchronised_unit(task.layout, "apply", emit_apply)[0], task.model)
        generator, drawn, is_uncertain = np.random.default_rng(seed), [], False
        state = task.reset(generator)
        for step in range(_WALKED_STEPS):
            if task.is_terminal(state) or step % task.horizon == 0:
                state = task.reset(generator)
            if not task.is_terminal(state):
                drawn.append(task.action_space.record(action := task.action_space.sample(state, generator)))
                (state, reward), (other, again) = (task.step(state, action, generator) for _ in range(2))
                is_uncertain |= (state.words, reward) != (other.words, again)
        self.arguments = arguments_of(task, np.array(drawn, np.int64).reshape(-1, task.model.record_words))
        first, *others = (task.reset(generator).words for _ in range(_STARTS))
        self.start = first if all(other == first for other in others) else None
        """The words of the start state, if it is always the same."""
        self.scenarios = _SCENARIOS if is_uncertain else 1
        room = _MOST_WORDS // (self.scenarios * task.layout.size + task.model.record_words)
        self.depth = max(1, min(depth_of(self.payoff.discount, task.horizon), room, _LONGEST))


class Outlook(NamedTuple):
    """The length of a plan, and where the first one comes from."""

    depth: int
    guide: TaskPolicy | None
    opening: np.ndarray | None
    """A plan that was made beforehand for the start."""
    cost_weight: float = 1.0
    """What negative rewards are multiplied by."""


class SequenceSearch:
    """The search of one thread."""

    def __init__(self, controls: Controls, outlook: Outlook, budget: Budget) -> None:
        task, (depth, guide, opening, cost_weight), count = controls.task, outlook, controls.scenarios
        self._controls, self._budget, self._timer = controls, budget, Timer(budget.seconds)
        self._actor = guide.actor() if guide else None
        self._code = _Code(
            controls.code.address("apply"),
            controls.code.new_context(),
            task.record_simulator.address("allows"),
            task.record_simulator.new_context(),
            task.action_search.address("draw_action"),
            task.action_search.new_context(),
            self._actor.function if self._actor else 0,
            self._actor.context if self._actor else 0,
            cost_weight,
        )
        self._population = _Population(
            np.zeros((2, depth, task.model.record_words), np.int64),
            np.zeros((2, count, depth + 1, task.layout.size), np.int64),
            np.zeros((2, count, depth + 1)),
            np.zeros((2, count), np.int64),
            np.zeros(task.model.record_words, np.int64),
        )
        self._opening, self._steps_left, self._words = opening, 0, b""

    @property
    def plan(self) -> np.ndarray:
        """The best so far."""
        return self._population.plans[0]

    def decide(
        self, state: State, steps_left: int, seed: int, started: float, attempt: int = 0
    ) -> tuple[Action, float]:
        """A legal action, and the plan's value. The time counts from when it `started`."""
        controls, plan = self._controls, self.plan
        # A caller that does not count the steps has them all left each time.
        is_new = state.words in (self._words, controls.start)
        if steps_left == self._steps_left - 1 or (steps_left == self._steps_left and not is_new):
            plan[:-1] = plan[1:].copy()
        elif self._opening is not None:
            plan[:] = self._opening
        else:
            plan[:, 0] = -1
        self._steps_left, self._words = steps_left, state.words
        self._timer.deadline = self._budget.deadline(started, 1.0)
        mutations = self._budget.simulations // controls.scenarios if self._budget.simulations else 2**62
        parts = self._code, controls.payoff, controls.arguments, self._population, self._timer.pace
        value = _evolve(*parts, state.array.copy(), steps_left, seed, np.array([seed + attempt]), mutations)
        record, space = self._population.record, controls.task.action_space
        # Where it found none, the task's own search does, or says why there is none.
        return space.from_record(record) if record[0] >= 0 else space.sample(state, seed), value


@kernel
def _evolve(
    code: _Code,
    payoff: Proxy,
    arguments: Arguments,
    population: _Population,
    pace: Pace,
    root: np.ndarray,
    steps_left: int,
    seed: int,
    generator: np.ndarray,
    mutations: int,
) -> float:
    """Leaves the first action in the record; its first word is negative if no action is legal."""
    depth = min(steps_left, population.plans.shape[1])
    plan, mutant, drawn = population.plans[0, :depth], population.plans[1, :depth], population.record
    for scenario in range(population.states.shape[1]):
        copy(population.states[0, scenario, 0], root)
        population.ends[0, scenario] = 1
    best, first, again = -np.inf, 0, 0
    for number in range(-2, mutations):
        for step in range(depth):
            copy(mutant[step], plan[step])
        if number == -1:
            if not code.act:
                continue
            for step in range(depth):
                mutant[step, 0] = -1
        elif number >= 0:
            # A mutation that gained is tried once more, as in a line search.
            generator[0] = again or generator[0]
            again, last = generator[0], 1
            for end in population.ends[0]:
                last = max(last, end)
            first, drawn[0] = int(last * random_unit(generator) ** 2), -1
            if random_unit(generator) < _REDRAWN:
                where = population.states[0, 0, min(first, population.ends[0, 0] - 1)]
                _draw(code, where, random_below(generator, 2**62), drawn)
            mutate(arguments, mutant, first, drawn, generator)
        score = _score(code, payoff, arguments, population, pace, first, steps_left, seed)
        if np.isnan(score):
            break
        again *= score > best
        if score >= best and score > -np.inf:
            best = score
            _adopt(population, first, depth)
    copy(drawn, plan[0])
    _repair(code, arguments, root, steps_left, seed, drawn)
    return best


@helper
def _draw(code: _Code, state: np.ndarray, seed: int, record: np.ndarray) -> None:
    code.draw_context[abi.RANDOM] = seed
    if call(code.draw, code.draw_context, state, 0, record) < 0:
        record[0] = -1


@helper
def _repair(code: _Code, arguments: Arguments, state: np.ndarray, left: int, seed: int, record: np.ndarray) -> None:
    """Shrinks an illegal action until it is legal. In the place of none, it takes the guide's or else a random one."""
    is_missing = record[0] < 0
    if is_missing and code.act:
        record[0] = seed
        is_missing = call(code.act, code.act_context, state, left, record) != 0
    if is_missing:
        _draw(code, state, seed, record)
        if record[0] >= 0:
            shrink(arguments, record, 0.0)
    for share in (0.9, 0.7, 0.5, 0.2, 0.0, 0.0):
        if record[0] < 0 or call(code.allows, code.allows_context, state, record, 0) > 0:
            return
        shrink(arguments, record, share)
    _draw(code, state, seed, record)


@helper
def _score(
    code: _Code,
    payoff: Proxy,
    arguments: Arguments,
    population: _Population,
    pace: Pace,
    first: int,
    steps_left: int,
    seed: int,
) -> float:
    """The mutation's mean return: minus infinity if it meets a fault, and NaN if the time is up."""
    mutant, record, whole = population.plans[1], population.record, 0.0
    for scenario in range(population.states.shape[1]):
        states, totals, end = (
            population.states[1, scenario],
            population.totals[1, scenario],
            population.ends[0, scenario],
        )
        if first < end:
            copy(states[first], population.states[0, scenario, first])
            totals[first], factor, end = population.totals[0, scenario, first], payoff.discount**first, first
            while end < min(steps_left, len(mutant)):
                if is_late(pace):
                    return np.nan
                copy(record, mutant[end])
                _repair(code, arguments, states[end], steps_left - end, seed + end, record)
                if mutant[end, 0] < 0 or not end:
                    copy(mutant[end], record)
                code.context[abi.RANDOM] = mix(mix(seed + scenario) + end)
                status = call(code.apply, code.context, states[end], record, states[end + 1]) if record[0] >= 0 else -1
                if status < 0:
                    return -np.inf
                reward = paid(payoff, code.context, status, steps_left - end)
                totals[end + 1] = totals[end] + factor * reward * (code.cost_weight if reward < 0 else 1.0)
                end, factor = end + 1, factor * payoff.discount
                if status != abi.RUNNING:
                    break
        else:
            totals[end] = population.totals[0, scenario, end]
        population.ends[1, scenario], whole = end, whole + totals[end]
    for step in range(1, len(mutant)):
        if mutant[step, 0] < 0:
            copy(mutant[step], mutant[step - 1])
    return whole / population.states.shape[1]


@helper
def _adopt(population: _Population, first: int, depth: int) -> None:
    for step in range(len(population.plans[0])):
        copy(population.plans[0, step], population.plans[1, min(step, depth - 1)])
    for scenario in range(population.states.shape[1]):
        end = population.ends[0, scenario] = population.ends[1, scenario]
        for step in range(first + 1, end + 1):
            copy(population.states[0, scenario, step], population.states[1, scenario, step])
            population.totals[0, scenario, step] = population.totals[1, scenario, step]
