"""Transitions of a task, between states up to renaming: from random walks, or all of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array

from oomdp_lang import limits
from oomdp_lang.arguments import A_TASK, expect
from oomdp_lang.errors import OomdpError
from oomdp_lang.learning.driver import Simulation, fault_at, new_simulation
from oomdp_lang.model import ir, types
from oomdp_lang.native import abi
from oomdp_lang.native.index import MISSING, Index, enter, index_of, new_index
from oomdp_lang.native.intrinsics import as_real, call, random_below
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.planning.graph import StateGraph, explore
from oomdp_lang.runtime.compiled import Seed, seed_word
from oomdp_lang.runtime.keys import Keyer
from oomdp_lang.runtime.rows import keys_of, rows_in, words_of
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.diagnostics import Diagnostic, LocatedError
from oomdp_lang.values.tabular.values import states_of_keys

_STEP = np.dtype([("state", "i4"), ("action", "i4"), ("next", "i4"), ("reward", "f8")], align=True)
_CURSOR = np.dtype([(name, "i8") for name in ("steps", "row", "action")])
_NONE = -1


@dataclass(frozen=True, eq=False, repr=False)
class Space:
    """Some states of a task, and their graph: an edge joins two if an action leads from either to the other."""

    task: Task
    keys: np.ndarray
    adjacency: csr_array

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def states(self) -> np.ndarray:
        """The canonical state of each row."""
        return states_of_keys(self.task, self.keys)

    def find(self, states: np.ndarray) -> np.ndarray:
        """The row of each of these states, or MISSING."""
        rows, is_sound = np.full(len(states), MISSING), words_of(self.task).admit(states)
        rows[is_sound] = rows_in(self._index, keys_of(self.task, states[is_sound]))
        return rows

    @cached_property
    def _index(self) -> Index:
        return index_of(self.keys, bits=self.task.keys.plan.bits)


class Taken(NamedTuple):
    """The choices, each an action that was taken in a state, in the order of the actions."""

    owners: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    successors: csr_array
    """The share of each state among each choice's outcomes, as a sparse matrix."""


@dataclass(frozen=True, eq=False, repr=False)
class Samples(Space):
    """A space with what each action did there."""

    status: np.ndarray
    legal: np.ndarray
    """By state and ground action."""
    taken: Taken


def adjacency_of(starts: np.ndarray, ends: np.ndarray, count: int) -> csr_array:
    """The symmetric 0-1 matrix of these edges, without loops."""
    moves = starts != ends
    edges = csr_array((np.ones(np.count_nonzero(moves)), (starts[moves], ends[moves])), (count, count))
    return ((edges + edges.T) > 0).astype(np.float64)


def _samples(task: Task, keys: np.ndarray, status: np.ndarray, legal: np.ndarray, taken: Taken) -> Samples:
    steps = taken.successors.tocoo()
    return Samples(task, keys, adjacency_of(taken.owners[steps.row], steps.col, len(keys)), status, legal, taken)


def why_not_discrete(task: Task) -> str | None:
    """In words, if it is not."""
    real = _real_attribute(task)
    return f"`{real.owner.name}.{real.name}` is real" if real else None


def _real_attribute(task: Task) -> ir.Attribute | None:
    """Real values count as discrete where the task asks for a table."""
    reals = (a for a in task.model.attributes if any(map(types.is_real, types.scalars(a.type))))
    return next(reals, None) if task.model.features else None


def collect(task: Task, walks: int, length: int, seed: Seed = None, max_states: int = limits.STATES) -> Samples:
    """No walks stands for the exact graph."""
    expect(task, Task, A_TASK)
    if real := _real_attribute(task):
        message = f"proto-value functions need a discrete task, but {why_not_discrete(task)}"
        raise LocatedError([Diagnostic(real.span, message, ("if it takes few values, write `features { table }`",))])
    return walk(task, walks, length, seed) if walks else samples_of(explore(task, max_states))


def samples_of(graph: StateGraph) -> Samples:
    """Every transition of an exact graph."""
    mdp, owners, order = graph.mdp, graph.mdp.owners(), np.argsort(graph.actions, kind="stable")
    _check_room(len(graph) * graph.task.action_count, "the legal actions of all states")
    legal = np.zeros((len(graph), graph.task.action_count), np.bool_)
    legal[owners, graph.actions] = True
    successors = csr_array((mdp.probabilities, mdp.targets, mdp.entry_starts), (len(owners), len(graph)))
    taken = Taken(owners[order], graph.actions[order], mdp.rewards[order], successors[order])
    return _samples(graph.task, graph.keys, graph.status, legal, taken)


class _Walker(NamedTuple):
    simulation: Simulation
    legal: int
    unpack: int
    generator: np.ndarray
    keyer: Keyer
    state: np.ndarray
    following: np.ndarray
    states: Index
    status: np.ndarray
    masks: np.ndarray
    steps: np.ndarray
    cursor: np.ndarray


def walk(task: Task, walks: int, length: int, seed: Seed = None) -> Samples:
    """Walks from the start states by random legal actions. A terminal state ends a walk; the horizon does not."""
    simulator, plan, room = task.simulator, task.keys.plan, walks * (length + 1)
    _check_room(room * (8 * plan.words + task.action_count + 2 * _STEP.itemsize), f"{room:,} steps of random walks")
    random = np.random.default_rng(seed_word(seed) % 2**64)
    simulation = new_simulation(task, 0, seed_word(random))
    walker = _Walker(
        simulation,
        simulator.address("legal"),
        task.keys.compiled.address("unpack"),
        np.array([seed_word(random)]),
        task.keys.new_keyer(),
        task.declared_words.copy(),
        task.declared_words.copy(),
        new_index(plan.words, room, plan.bits),
        np.zeros(room, np.int8),
        np.zeros((room, task.action_count), np.bool_),
        np.zeros(room, _STEP),
        np.zeros(1, _CURSOR),
    )
    cursor = walker.cursor[0]
    if (result := _walk(walker, walks, length)) < 0:
        state, action = None if cursor["row"] == _NONE else walker.state, int(cursor["action"])
        raise fault_at(task, simulation, result, state, None if action == _NONE else action)
    count, steps = int(walker.states.size[0]), walker.steps[: cursor["steps"]]
    pairs, choices, counts = np.unique(
        steps["action"].astype(np.int64) * count + steps["state"], return_inverse=True, return_counts=True
    )
    successors = coo_array((1 / counts[choices], (choices, steps["next"])), (len(pairs), count)).tocsr()
    rewards = np.bincount(choices, steps["reward"], len(pairs)) / counts
    taken = Taken(pairs % count, pairs // count, rewards, successors)
    keys, status, masks = (array[:count].copy() for array in (walker.states.keys, walker.status, walker.masks))
    return _samples(task, keys, status, masks, taken)


def _check_room(size: int, what: str) -> None:
    if size > limits.TABLE_BYTES:
        raise OomdpError(f"{what} would pass the limit on a table's memory, {limits.TABLE_BYTES / 2**30:.0f} GiB")


@kernel
def _walk(walker: _Walker, walks: int, length: int) -> int:
    """At a fault it leaves the cursor on the state's row and the action."""
    cursor, context = walker.cursor[0], walker.simulation.context
    for _ in range(walks):
        cursor.row, cursor.action = _NONE, _NONE
        result = _arrive(walker, call(walker.simulation.reset, context, 0, 0, walker.following))
        for _ in range(length):
            if result != abi.RUNNING:
                break
            step = walker.steps[cursor.steps]
            cursor.action = _random_action(walker.masks[cursor.row], walker.generator)
            status = call(walker.simulation.step, context, walker.state, cursor.action, walker.following)
            step.state, step.action, step.reward = cursor.row, cursor.action, as_real(context[abi.REWARD])
            result = _arrive(walker, status)
            step.next, cursor.steps = cursor.row, cursor.steps + 1
        if result < 0:
            return result
    return 0


@helper
def _arrive(walker: _Walker, status: int) -> int:
    """The walk goes on from the canonical form of the state, so that an action's number means one thing in a row."""
    if status < 0:
        return status
    cursor, keyer, known = walker.cursor[0], walker.keyer, walker.states.size[0]
    call(keyer.function, keyer.context, walker.following, 0, keyer.key)
    call(walker.unpack, 0, keyer.key, 0, walker.state)
    cursor.row, cursor.action = enter(walker.states, keyer.key), _NONE
    walker.status[cursor.row] = status
    if cursor.row == known and status == abi.RUNNING:
        return min(
            call(walker.legal, walker.simulation.context, walker.state, 0, walker.masks[cursor.row]), abi.RUNNING
        )
    return status


@helper
def _random_action(mask: np.ndarray, generator: np.ndarray) -> int:
    while True:
        action = random_below(generator, len(mask))
        if mask[action]:
            return action
