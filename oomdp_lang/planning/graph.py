"""The reachable states of a task, up to renaming, with their transitions."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from oomdp_lang import limits
from oomdp_lang.arguments import A_TASK, as_path, expect, expect_function, flag, whole
from oomdp_lang.errors import OomdpError
from oomdp_lang.native import abi
from oomdp_lang.native.index import MISSING, Index, index_of, row_of
from oomdp_lang.planning.expansion import START, Expansion
from oomdp_lang.planning.iteration import Progress
from oomdp_lang.planning.sparse_mdp import renumber, reorder
from oomdp_lang.planning.structure import attract, links
from oomdp_lang.progress import show_progress
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.compiled import Fault
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.diagnostics import Diagnostic, LocatedError

_SAMPLED_STATES = 5000
_LONGEST_ROUTE = 2000


class TooManyStates(LocatedError):
    pass


class StateGraph:
    """States are numbered by their distance to the end of an episode, the order in which values settle.

    A graph with faults keeps the order of its breadth-first search from the start.
    """

    def __init__(self, task: Task, expansion: Expansion, horizon: int | None) -> None:
        self.task, self._fault_rows, self.start_rounding = task, expansion.fault_rows, expansion.start_rounding
        self.keys, self.mdp, self.actions, self.status, self.start = expansion.results()
        if not self._fault_rows:
            self._renumber()
        self.horizon = horizon if self.frontier.any() else None
        """The steps after which the search stopped, or None if it found all states."""

    @property
    def frontier(self) -> np.ndarray:
        """Marks the states at which a horizon stopped the search. They have no choices."""
        return self.mdp.is_terminal() & (self.status == abi.RUNNING)

    @cached_property
    def reach(self) -> np.ndarray:
        """For each state, how many steps from it the search has covered."""
        if not self.horizon:
            return np.full(len(self), np.inf)
        from scipy.sparse.csgraph import dijkstra

        return dijkstra(links(self.mdp).T, indices=np.flatnonzero(self.frontier), unweighted=True, min_only=True)

    def _renumber(self) -> None:
        ending = attract(self.mdp, self.mdp.is_terminal())
        order = np.concatenate([ending.order, np.flatnonzero(~ending.reached())[::-1]], dtype=np.int32)
        numbers = np.empty_like(order)
        numbers[order] = np.arange(len(order))
        self.keys, self.status, self.start = self.keys[order], self.status[order], self.start[order]
        mdp = self.mdp
        # One large block goes back to the system, where several smaller ones would stay with the allocator.
        scratch = np.empty(max(len(mdp.targets), 2 * len(self.actions)), np.int32)
        for array in (mdp.targets, mdp.probabilities):
            reorder(array, mdp.entry_starts[mdp.choice_starts], order, scratch)
        sizes = scratch[len(scratch) - len(self.actions) :]
        np.subtract(mdp.entry_starts[1:], mdp.entry_starts[:-1], out=sizes)
        for array in filter(len, (mdp.rewards, mdp.reward_errors, self.actions, sizes)):
            reorder(array, mdp.choice_starts, order, scratch)
        renumber(mdp.targets, numbers)
        np.cumsum(sizes, out=mdp.entry_starts[1:])
        np.cumsum(np.diff(mdp.choice_starts)[order], out=mdp.choice_starts[1:])

    def __len__(self) -> int:
        return len(self.keys)

    def state(self, number: int) -> State:
        """The state of that number, in one of its namings."""
        return self.task.state_of_key(self.keys[whole(number, "number", -len(self), len(self) - 1)])

    def number(self, state: State) -> int:
        """The number of a state."""
        row = row_of(self._index, np.frombuffer(self.task.own(state).key, np.int64).copy())
        if row == MISSING:
            within = f" within {self.horizon:,} steps" if self.horizon else ""
            raise OomdpError(f"this state cannot be reached from the start{within}\n  {self.task.notes(state)[0]}")
        return row

    def faults(self) -> list[Diagnostic]:
        """One for each place in the text that can fault, with a shortest way to it."""
        found: dict[object, Diagnostic] = {}
        for row in self._fault_rows:
            if row == START:
                faults, notes = list(self.task.outcomes(None, 0).faults().values()), list[str]()
            else:
                state, notes = self._route(row)
                faults = self._faults_at(state)
            for diagnostic in (fault.diagnostics[0] for fault in faults):
                found.setdefault(diagnostic.span, replace(diagnostic, notes=(*diagnostic.notes, *notes)))
        return list(found.values())

    def to_scipy(self) -> Any:
        """Sparse transition arrays `P`, rewards `R`, `start`, `discount`, and the labels `states` and `actions`."""
        from oomdp_lang.planning.export import to_scipy

        return to_scipy(self)

    def to_networkx(self) -> Any:
        """A `MultiDiGraph` whose edges have `action`, `probability` and `reward`."""
        from oomdp_lang.planning.export import to_networkx

        return to_networkx(self)

    def write_drn(self, path: str | Path, overwrite: bool = False) -> None:
        """Writes the model for Storm. The first line has the query that gives the value."""
        from oomdp_lang.planning.storm import write_drn

        write_drn(self, as_path(path), flag(overwrite, "overwrite"))

    @cached_property
    def _index(self) -> Index:
        return index_of(self.keys, bits=self.task.keys.plan.bits)

    @cached_property
    def _first_entries(self) -> np.ndarray:
        """For each state, the entry by which the search found it."""
        first = np.zeros(len(self), np.int64)
        targets, entries = np.unique(self.mdp.targets, return_index=True)
        first[targets] = entries
        return first

    def _faults_at(self, state: State) -> list[Fault]:
        try:
            actions = self.task.actions(state)
        except Fault as fault:
            return [fault]
        return [fault for action in actions for fault in self.task.outcomes(state, action.index).faults().values()]

    def _route(self, row: int) -> tuple[State, list[str]]:
        """A state of that row, and the notes that say how a run gets there. The objects keep their names on the way."""
        rows = [row]
        while not self.start[rows[-1]]:
            choice = np.searchsorted(self.mdp.entry_starts, self._first_entries[rows[-1]], "right") - 1
            rows.append(int(np.searchsorted(self.mdp.choice_starts, choice, "right")) - 1)
            if len(rows) > _LONGEST_ROUTE:
                return self.state(row), [f"the shortest way there takes more than {_LONGEST_ROUTE:,} actions"]
        _, start = self._step_to(None, rows.pop())
        state, actions = start, []
        for following in reversed(rows):
            action, state = self._step_to(state, following)
            actions.append(str(action))
        if not actions:
            return state, ["this is a start state"]
        return state, [f"start {self.task.notes(start)[0]}", f"shortest way there: {', '.join(actions)}"]

    def _step_to(self, state: State | None, row: int) -> tuple[Action | None, State]:
        wanted = self.state(row)
        return next(
            (action, following)
            for action in (self.task.actions(state) if state else [None])
            for _, words, _ in self.task.outcomes(state, action.index if action else 0).distinct()
            if (following := State(self.task, words.tobytes())) == wanted
        )

    def __repr__(self) -> str:
        return f"StateGraph({self.task}, {len(self):,} states)"


def explore(
    task: Task,
    max_states: int = limits.STATES,
    *,
    horizon: int | None = None,
    allows_faults: bool = False,
    progress: Progress = show_progress,
) -> StateGraph:
    """The graph of a task's reachable states, or of those within so many steps of the start.

    It raises the nearest fault, unless faults are allowed: then the graph lists them.
    """
    expect(task, Task, A_TASK)
    expect_function(progress, "progress")
    max_states, horizon = whole(max_states, "max_states", 1), None if horizon is None else checked_horizon(horizon)
    expansion = Expansion(task, horizon)
    if not expansion.run(max_states, not allows_faults, lambda count: progress(f"{count:,} states")):
        raise _too_many(task, expansion.keys, max_states)
    graph = StateGraph(task, expansion, horizon)
    if not allows_faults and (faults := graph.faults()):
        raise Fault(faults[:1])
    return graph


def checked_horizon(horizon: object) -> int:
    return whole(horizon, "horizon", 1, 10**18)


def _too_many(task: Task, keys: np.ndarray, max_states: int) -> TooManyStates:
    sample = np.array([task.state_of_key(key).array for key in keys[:: -(-len(keys) // _SAMPLED_STATES)]])
    held = (a for a in task.model.attributes if a.width and a not in task.layout.shared)
    counts = {a: len(np.unique(sample[:, task.layout.words(a)], axis=0)) for a in held}
    most = [a for a in sorted(counts, key=lambda a: -counts[a])[:3] if counts[a] > 1]
    varying = ", ".join(f"{a.owner.name}.{a.name} ({counts[a]:,} values)" for a in most)
    if len(keys) > max_states:
        message = f"`{task.name}` has more than {max_states:,} states; narrow it, or raise `--max-states`"
    else:
        message = f"after {len(keys):,} states, the transitions of `{task.name}` pass the limit on a table's memory"
    notes = (f"the attributes that vary most, in a sample of {len(sample):,} states: {varying}",) if most else ()
    return TooManyStates([Diagnostic(most[0].span if most else task.model.origin, message, notes)])
