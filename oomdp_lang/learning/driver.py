"""The episode loop. The agent decides what to do and to learn, and the store keeps the values."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from oomdp_lang.errors import OomdpError
from oomdp_lang.learning.objectives import Proxy
from oomdp_lang.learning.successors import Successors, keep_state, new_successors
from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import as_real, call, rarely
from oomdp_lang.native.kernel import helper, scalar_kernel
from oomdp_lang.native.slices import budgets
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import AT_THE_START, Task
from oomdp_lang.values.weights import ILLEGAL, NO_HANDLE, Growing, Observer

_WHILE_OBSERVING = -2
_DIVERGED = 1
LARGEST_VALUE = 1e100
_FIRST_LOG = 1024
NEVER = 2**62

EPISODE = np.dtype([("return", "f8"), ("discounted", "f8"), ("steps", "i8"), ("reached_goal", "?")], align=True)
_CURSOR = np.dtype(
    [
        (name, "i8")
        for name in ("episode", "steps", "handle", "action", "side", "all_steps", "last_episode", "last_step", "goals")
    ]
    + [(name, "f8") for name in ("total", "discounted", "weight")]
)


class Step(NamedTuple):
    """A transition (s, a, r, s′), with its states as handles."""

    handle: int
    action: int
    reward: float
    next_handle: int
    """NO_HANDLE at a terminal state."""
    is_last: bool
    episode: int
    number: int
    """The steps before this one in the episode."""


Seen = TypeVar("Seen", bound=Observer, contravariant=True)


class Agent(Protocol[Seen]):
    """A named tuple that acts and learns through a store."""

    def begin(self, store: Seen, handle: int, episode: int, /) -> int:
        """The first action of an episode."""

    def advance(self, store: Seen, step: Step, /) -> int:
        """Learns from a step, and gives the next action."""


class Simulation(NamedTuple):
    """A task's compiled functions, a budget, and how far the episodes have come."""

    reset: int
    step: int
    context: np.ndarray
    states: np.ndarray
    horizon: int
    discount: float
    cursor: np.ndarray
    episodes: np.ndarray
    most_episodes: int
    most_steps: int
    """0 unless the budget is in steps. The episode in which they run out is cut short."""
    record: np.ndarray
    """The action to take next, or no words if actions are numbers."""
    successors: Successors
    proxy: Proxy = Proxy()
    """The rewards that the agent sees. The log has the task's own."""


def new_simulation(task: Task, episodes: int, seed: int, steps: int = 0, by_records: bool = False) -> Simulation:
    """The budget is the episodes, or else the steps if there are any. An action is a number, or a record's address."""
    simulator = task.record_simulator if by_records else task.simulator
    context, cursor = simulator.new_context(), np.zeros(1, _CURSOR)
    context[abi.RANDOM], cursor["handle"] = seed, NO_HANDLE
    return Simulation(
        simulator.address("reset"),
        simulator.address("apply" if by_records else "step"),
        context,
        np.zeros((2, task.layout.size), np.int64),
        task.horizon,
        task.discount,
        cursor,
        np.zeros(min(episodes, _FIRST_LOG) if steps else episodes, EPISODE),
        episodes,
        steps,
        record=np.zeros(task.model.record_words * by_records, np.int64),
        successors=new_successors(),
    )


def budget_used(simulation: Simulation) -> tuple[int, int]:
    """How much of the budget is spent, and the whole of it: in steps if they are limited, or else in episodes."""
    cursor = simulation.cursor[0]
    if simulation.most_steps:
        return int(cursor["all_steps"]), simulation.most_steps
    return int(cursor["episode"]), simulation.most_episodes


def drive(
    task: Task,
    simulation: Simulation,
    agent: Agent[Seen],
    store: Growing[Seen],
    progress: Callable[[int], None],
    checkpoints: Sequence[int] = (),
    at_checkpoint: Callable[[], None] = lambda: None,
    at_pause: Callable[[], int] = lambda: NEVER,
) -> np.ndarray:
    """Spends the budget, and gives the log of the episodes. Progress and checkpoints count in the budget's unit.

    `at_pause` lets a method work outside the kernel. It is called before the first step, and then again after as many
    steps as it last returned.
    """
    cursor, whole = simulation.cursor[0], budget_used(simulation)[1]
    stops = [whole, *sorted({stop for stop in checkpoints if 0 < stop < whole}, reverse=True)]
    pause = 0
    for budget in budgets():
        if cursor["all_steps"] == pause:
            pause += at_pause()
        if cursor["episode"] == len(simulation.episodes):
            room = min(2 * len(simulation.episodes), simulation.most_episodes)
            simulation = simulation._replace(episodes=np.resize(simulation.episodes, room))
        cursor["last_episode"], cursor["last_step"] = (
            (len(simulation.episodes), min(stops[-1], pause)) if simulation.most_steps else (stops[-1], pause)
        )
        result = _run(simulation, agent, store.native, budget)
        if result == abi.NEEDS_ROOM:
            store.grow()
        elif result == _DIVERGED:
            raise OomdpError(f"the values diverged in episode {cursor['episode']:,}; lower `alpha` or `trace_decay`")
        elif result < 0:
            raise _fault(task, simulation, result)
        progress(spent := budget_used(simulation)[0])
        if spent == whole or cursor["episode"] == simulation.most_episodes:
            break
        if spent == stops[-1]:
            stops.pop()
            at_checkpoint()
    return simulation.episodes[: cursor["episode"]]


def fault_at(
    task: Task, simulation: Simulation, result: int, state: np.ndarray | None, action: int | None
) -> Exception:
    """The fault that a kernel met in a state, perhaps at an action. Without a state it was resetting."""
    by_records = len(simulation.record) > 0
    taken = simulation.record if by_records and action is not None else action
    notes = [AT_THE_START] if state is None else task.notes(State(task, state.tobytes()), taken)
    return (task.record_simulator if by_records else task.simulator).fault(result, simulation.context, notes)


def _fault(task: Task, simulation: Simulation, result: int) -> Exception:
    cursor = simulation.cursor[0]
    state, action = simulation.states[cursor["side"]], int(cursor["action"])
    if action == _WHILE_OBSERVING:
        return fault_at(task, simulation, result, state, None)
    if 0 <= cursor["handle"] < len(simulation.successors.states):
        state = simulation.successors.states[cursor["handle"]]
    return fault_at(task, simulation, result, None if cursor["handle"] == NO_HANDLE else state, action)


@helper
def has_diverged(value: float) -> bool:
    """Whether a value is no number, or beyond any that a task could earn."""
    return value != ILLEGAL and not abs(value) < LARGEST_VALUE


@scalar_kernel
def _run(simulation: Simulation, agent: Agent[Seen], store: Seen, budget: int) -> int:
    """Takes at most so many steps and episodes. At a fault it leaves the cursor on the state and the ground action."""
    cursor, context, successors, result = simulation.cursor[0], simulation.context, simulation.successors, 0
    episode, steps, handle, action, side = cursor.episode, cursor.steps, cursor.handle, cursor.action, cursor.side
    total, discounted, weight, all_steps = cursor.total, cursor.discounted, cursor.weight, cursor.all_steps
    last_episode, last_step = min(cursor.last_episode, episode + budget), min(cursor.last_step, all_steps + budget)
    proxy, horizon = simulation.proxy, simulation.horizon
    while all_steps != last_step:
        if rarely(not store.has_room()):
            result = abi.NEEDS_ROOM
            break
        row, column, meets_horizon = np.uint64(handle), np.uint64(action), steps + 1 == horizon
        is_kept = row < np.uint64(len(successors.states))
        if rarely(not (is_kept and successors.steps[row, column].is_known) or meets_horizon):
            state, following = simulation.states[np.uint64(side)], simulation.states[np.uint64(1 - side)]
            state, random = successors.states[row] if is_kept else state, context[abi.RANDOM]
            if handle == NO_HANDLE:
                status = call(simulation.reset, context, 0, 0, following)
            else:
                status = call(simulation.step, context, state, store.ground(action), following)
            if status < 0:
                result, action = status, 0 if handle == NO_HANDLE else store.ground(action)
                break
            side, reward = 1 - side, as_real(context[abi.REWARD])
            has_ended = status != abi.RUNNING or (proxy.ends_at_horizon and meets_horizon and handle != NO_HANDLE)
            next_handle = NO_HANDLE if has_ended else store.observe(following)
            if next_handle < NO_HANDLE:
                result, action = next_handle + 1, _WHILE_OBSERVING
                break
            if next_handle < len(successors.states):
                keep_state(successors, next_handle, following)
                if is_kept and random == context[abi.RANDOM] and not meets_horizon:
                    known = successors.steps[row, column]
                    known.reward, known.handle, known.status, known.is_known = reward, next_handle, status, True
        else:
            known = successors.steps[row, column]
            reward, next_handle, status = known.reward, known.handle, known.status
        is_last, taken = next_handle == NO_HANDLE, action
        if rarely(handle == NO_HANDLE):
            steps, total, discounted, weight = 0, 0.0, 0.0, 1.0
            action = 0 if is_last else agent.begin(store, next_handle, episode)
        else:
            all_steps += 1
            is_last |= meets_horizon | (all_steps == simulation.most_steps)
            seen = proxy.weight * reward
            if rarely(status != abi.RUNNING):
                seen += proxy.at_goal if status == abi.GOAL else proxy.at_failure
            action = agent.advance(store, Step(handle, action, seen, next_handle, is_last, episode, steps))
            steps, total, discounted = steps + 1, total + reward, discounted + weight * reward
            # Arithmetic on numbers that are nearly too small for a double is very slow.
            weight = weight * simulation.discount if weight > 1e-200 else 0.0
        if rarely(is_last):
            if handle != NO_HANDLE and has_diverged(store.q_value(handle, taken)):
                result = _DIVERGED
                break
            record = simulation.episodes[episode]
            record["return"], record.discounted, record.steps = total, discounted, steps
            record.reached_goal = status == abi.GOAL
            cursor.goals += status == abi.GOAL
            episode, handle = episode + 1, NO_HANDLE
            if episode == last_episode:
                break
        else:
            handle = next_handle
    cursor.episode, cursor.steps, cursor.handle, cursor.action, cursor.side = episode, steps, handle, action, side
    cursor.total, cursor.discounted, cursor.weight, cursor.all_steps = total, discounted, weight, all_steps
    return result
