"""A task as a planner sees it: steps on common random numbers, with the rewards that its objective implies."""

import math
from collections import Counter
from copy import copy as shallow_copy
from functools import partial
from typing import NamedTuple

import numpy as np

from oomdp_lang.codegen.common_numbers import synchronised_unit
from oomdp_lang.codegen.functions import emit_step
from oomdp_lang.learning.objectives import Proxy, failure_penalty
from oomdp_lang.learning.walks import Walker
from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import as_real, call, mix
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.runtime.compiled import Compiled, Fault
from oomdp_lang.runtime.rows import keys_of
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import AT_THE_START, Task
from oomdp_lang.statistics import richness
from oomdp_lang.values.renaming import action_map

_HASTE = 0.999
"""The discount under `goal_chance`, so that of equal chances a quick one wins."""
_FAILURE = 100
"""Under `goal_cost`, a miss costs as much as so many of the dearest successes."""
_NEGLIGIBLE, _DEEPEST = 0.003, 10_000
_WALKED_STATES, _WALKED_WORDS, _LONGEST_WALK = 2000, 4_000_000, 100
_DRAWS, _DRAWN_STEPS, _FEW_OUTCOMES = 64, 16, 50
_RESET, _LEGAL = -2, -1


def payoff_of(task: Task) -> Proxy:
    """The rewards whose expected total is the task's objective, for a planner, which knows the steps left."""
    match task.model.objective:
        case "goal_chance":
            return Proxy(_HASTE ** min(1.0, 100 / task.horizon), 0.0, 1.0, ends_at_horizon=True)
        case "goal_cost":
            return Proxy(at_failure=-_FAILURE * failure_penalty(task), ends_at_horizon=True)
    return Proxy(1.0 if task.model.objective == "average" else task.discount, ends_at_horizon=True)


def depth_of(discount: float, horizon: int) -> int:
    """The most steps that are worth looking ahead: beyond them the discount leaves next to nothing."""
    steps = math.inf if discount == 1 else math.log(_NEGLIGIBLE) / math.log(max(discount, _NEGLIGIBLE))
    return int(min(horizon, steps + 1, _DEEPEST))


@helper
def pay(payoff: Proxy, reward: float, status: int, is_last: bool) -> float:
    """For a step with this reward, which led to a state of this status, perhaps at the horizon."""
    bonus = payoff.at_goal if status == abi.GOAL else payoff.at_failure * (status != abi.RUNNING or is_last)
    return payoff.weight * reward + bonus


@helper
def paid(payoff: Proxy, context: np.ndarray, status: int, steps_left: int) -> float:
    """What the step that was just taken pays. The steps left include it."""
    return pay(payoff, as_real(context[abi.REWARD]), status, steps_left == 1)


class Simulator(NamedTuple):
    """One thread's way to step a task by the numbers of its actions."""

    step: int
    context: np.ndarray
    reset: int
    legal: int
    plain_context: np.ndarray
    payoff: Proxy
    mask: np.ndarray
    fault: np.ndarray
    """The first negative result, and the action that met it."""
    faulty: np.ndarray
    """The state in which it did."""


class Model:
    """A task's code, and what random walks show of it."""

    def __init__(self, task: Task, seed: int) -> None:
        self.task, self.payoff = task, payoff_of(task)
        self.depth = depth_of(self.payoff.discount, task.horizon)
        unit, has_draws = synchronised_unit(
            task.layout, "step", partial(emit_step, numbering=task.action_space.numbering)
        )
        self._code = Compiled(unit, task.model, prepare=task.prepare_context)
        self.action_map, simulator = action_map(task.model, task.model), self.simulator()
        self.states, figures = _walked(task, seed)
        """None is terminal."""
        found = len(figures)
        self.legal_count = float(figures[:, 0].mean()) if found else 1.0
        """The mean number of legal actions."""
        self.is_deterministic = not has_draws
        self.least_states = _richness(keys_of(task, self.states)) if found else 0.0
        """An estimate, which tends to be far too low."""
        self.outcome_count = 1.0
        """An estimate of their mean number for an action."""
        if found and not self.is_deterministic:
            following = np.zeros((_DRAWS, task.layout.size), np.int64)
            counts = []
            for row in range(0, found, 1 + found // _DRAWN_STEPS):
                _draw_outcomes(simulator, self.states[row], figures[row, 1], following)
                self.raise_fault(simulator)
                counts.append(_richness(following))
            self.outcome_count = float(np.mean(counts))
        self.has_few_outcomes = self.outcome_count <= _FEW_OUTCOMES
        """Whether to try to list them."""

    def paying(self, payoff: Proxy) -> "Model":
        """The same task, with other rewards."""
        other = shallow_copy(self)
        other.payoff, other.depth = payoff, depth_of(payoff.discount, self.task.horizon)
        return other

    def simulator(self) -> Simulator:
        """Scratch space of its own, for one thread."""
        task, plain = self.task, self.task.simulator
        own = self._code.address("step"), self._code.new_context()
        scratch = np.zeros(task.action_count, np.bool_), np.zeros(2, np.int64), np.zeros(task.layout.size, np.int64)
        return Simulator(
            *own, plain.address("reset"), plain.address("legal"), plain.new_context(), self.payoff, *scratch
        )

    def successor(self, state: np.ndarray, action: int) -> bytes:
        """The words of the next state, in a task without chance."""
        following = np.empty_like(state)
        self._code.run("step", state.tobytes(), action, following, list)
        return following.tobytes()

    def raise_fault(self, simulator: Simulator) -> None:
        """Raises the fault that a simulation met, if one did."""
        result, action = simulator.fault.tolist()
        if result:
            simulator.fault[0] = 0
            raise self._fault(simulator, result, action)

    def _fault(self, simulator: Simulator, result: int, action: int) -> Fault:
        task, state = self.task, State(self.task, self.task.layout.lasting(simulator.faulty.tobytes()))
        if action >= 0:
            return self._code.fault(result, simulator.context, task.notes(state, action))
        notes = [AT_THE_START] if action == _RESET else task.notes(state)
        return task.simulator.fault(result, simulator.plain_context, notes)


def _walked(task: Task, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The states and the figures of some random walks."""
    count = max(2, min(_WALKED_STATES, _WALKED_WORDS // (task.layout.size + task.action_count)))
    walker, walks, found = Walker(task, seed, seed + 2**62), list[tuple[np.ndarray, np.ndarray]](), 0
    while found < count and len(walks) < 2 * count:
        walks.append(walker.walk(min(task.horizon, _LONGEST_WALK, count - found)))
        found += len(walks[-1][0])
    return np.concatenate([states for states, _ in walks]), np.concatenate([figures for _, figures in walks])


def _richness(rows: np.ndarray) -> float:
    counts = Counter(row.tobytes() for row in rows)
    return richness(np.array(list(counts.values())))


@kernel
def _draw_outcomes(simulator: Simulator, state: np.ndarray, action: int, following: np.ndarray) -> None:
    for draw in range(len(following)):
        advance(simulator, state, action, draw, following[draw])


@helper
def copy(target: np.ndarray, source: np.ndarray) -> None:
    """Kernels cannot assign to a slice, since that may allocate."""
    for position in range(len(target)):
        target[position] = source[position]


@helper
def hash_of(state: np.ndarray) -> int:
    """Equal states have equal words, though renamed ones do not."""
    code = 0
    for word in state:
        code = (code ^ word ^ (code >> 29)) * 0x2545F4914F6CDD1D + 1
    return mix(code)


@helper
def _checked(simulator: Simulator, result: int, state: np.ndarray, action: int) -> int:
    if result < 0 and not simulator.fault[0]:
        simulator.fault[0], simulator.fault[1] = result, action
        copy(simulator.faulty, state)
    return result


@helper
def start(simulator: Simulator, seed: int, state: np.ndarray) -> int:
    """Writes a start state, and gives its status."""
    simulator.plain_context[abi.RANDOM] = seed
    return _checked(simulator, call(simulator.reset, simulator.plain_context, 0, 0, state), state, _RESET)


@helper
def advance(simulator: Simulator, state: np.ndarray, action: int, seed: int, following: np.ndarray) -> int:
    """Writes the next state, and gives its status."""
    simulator.context[abi.RANDOM] = seed
    return _checked(simulator, call(simulator.step, simulator.context, state, action, following), state, action)


@helper
def mark_legal(simulator: Simulator, state: np.ndarray) -> int:
    """Fills the mask, and gives the number of legal actions."""
    result = call(simulator.legal, simulator.plain_context, state, 0, simulator.mask)
    return _checked(simulator, result, state, _LEGAL)


@helper
def list_legal(simulator: Simulator, state: np.ndarray, listed: np.ndarray) -> int:
    """Lists the legal actions, and gives their number."""
    count, found, action = mark_legal(simulator, state), 0, 0
    while found < count:
        listed[found] = action
        found, action = found + simulator.mask[action], action + 1
    return count
