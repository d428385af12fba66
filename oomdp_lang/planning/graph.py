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
from oomdp_lang.planning.blocks import START
from oomdp_lang.planning.expansion import Expansion
from oomdp_lang.planning.products import multiplied_out
from oomdp_lang.planning.ragged import gathered, moved_entry_starts, picked_starts
from oomdp_lang.planning.refusals import ADVICE, TooManyStates
from oomdp_lang.planning.sparse_mdp import SparseMdp, renumber
from oomdp_lang.planning.structure import distances_to, settling_order
from oomdp_lang.progress import Progress, show_progress
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.compiled import Fault
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.diagnostics import Diagnostic

_LONGEST_ROUTE = 2000


class StateGraph:
    """States are numbered by their distance to the end of an episode, the order in which values settle.

    A graph with faults or chance nodes keeps the order of its breadth-first search from the start.
    """

    def __init__(self, task: Task, expansion: Expansion, horizon: int | None) -> None:
        self.task, self._fault_rows, self.start_rounding = task, expansion.fault_rows, expansion.start_rounding
        self.keys, self.factored, self._actions, self.status, self.start = expansion.results()
        """`factored` is the MDP with chance nodes, if the steps have many independent draws."""
        if not self._fault_rows and not self.factored.node_count:
            self._renumber()
        self.horizon = horizon if self.frontier.any() else None
        """The steps after which the search stopped, or None if it found all states."""

    @cached_property
    def mdp(self) -> SparseMdp:
        """The transitions, each choice with all its next states."""
        if (mdp := multiplied_out(self.factored) if self.factored.node_count else self.factored) is None:
            message = f"the transitions of `{self.task.name}`, listed one by one, pass the limit on a table's memory"
            note = "`solve` with a horizon does not list them"
            raise TooManyStates([Diagnostic(self.task.model.origin, message, (note, ADVICE))])
        return mdp

    @cached_property
    def actions(self) -> np.ndarray:
        """The ground action of each choice."""
        return self._actions.astype(np.int32, copy=False)

    @property
    def frontier(self) -> np.ndarray:
        """Marks the states at which a horizon stopped the search. They have no choices."""
        return self.factored.is_terminal() & (self.status == abi.RUNNING)

    @cached_property
    def reach(self) -> np.ndarray:
        """For each state, how many steps from it the search has covered."""
        if not self.horizon:
            return np.full(len(self), np.inf)
        return distances_to(self.factored, self.frontier)

    def _renumber(self) -> None:
        order = settling_order(self.factored, self.status == abi.GOAL)
        numbers = np.empty_like(order)
        numbers[order] = np.arange(len(order), dtype=np.int32)
        self.keys, self.status, starts = self.keys.take(order, 0), self.status[order], np.flatnonzero(self.start)
        chances, self.start = self.start[starts], np.zeros(len(order))  # Zeros that are not written take no memory.
        self.start[numbers[starts]] = chances
        # One array at a time is held twice.
        choices, entry_starts = self.factored.choice_starts, self.factored.entry_starts
        by_entry = (entries := entry_starts[choices]), order, picked_starts(entries, order)
        by_choice = choices, order, picked_starts(choices, order)
        self.factored = self.factored._replace(choice_starts=by_choice[-1])
        for name in ("targets", "probabilities", "rewards", "reward_errors"):
            if len(getattr(self.factored, name)):
                places = by_choice if name.startswith("reward") else by_entry
                self.factored = self.factored._replace(**{name: gathered(getattr(self.factored, name), *places)})
        self._actions = gathered(self._actions, *by_choice)
        self.factored = self.factored._replace(entry_starts=moved_entry_starts(entry_starts, *by_choice, by_entry[-1]))
        renumber(self.factored, numbers)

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
    task.expect_exact_choices()
    expansion = Expansion(task, horizon)
    expansion.run(max_states, not allows_faults, lambda count: progress(f"{count:,} states"))
    graph = StateGraph(task, expansion, horizon)
    if not allows_faults and (faults := graph.faults()):
        raise Fault(faults[:1])
    return graph


def checked_horizon(horizon: object) -> int:
    return whole(horizon, "horizon", 1, 10**18)
