"""The table of transitions that Gymnasium's toy-text environments call `P`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

import numpy as np

from oomdp_lang.model import types
from oomdp_lang.native import abi
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.state import State

if TYPE_CHECKING:
    from oomdp_lang.planning.graph import StateGraph

Outcomes = list[tuple[float, int, float, bool]]


def action_in(state: State, number: int) -> Action:
    """The action that does in a state what that number does in the equal state which the table describes."""
    task = state.task
    record, order = task.action_space.record(number), task.keys.find(state.words).order
    for field in task.model.actions[record[0]].fields:
        cells = record[field.offset : field.offset + field.size].reshape([len(axis.values) for axis in field.axes])
        if isinstance(field.type, types.Ref):
            cells[...] = np.where(cells == types.NO_OBJECT, cells, order[cells])
        for position, axis in enumerate(field.axes):
            if isinstance(axis.type, types.Ref):
                cells[...] = cells.take(np.argsort(order[axis.values.start : axis.values.stop]), position)
    return task.action_space.from_record(record)


class Transitions(Mapping[int, dict[int, Outcomes]]):
    """`P[state][action]` lists (probability, next state, reward, terminated). A state's row is made on first use."""

    def __init__(self, graph: "StateGraph", replaces_illegal: bool) -> None:
        self._graph, self._replaces_illegal = graph, replaces_illegal
        self._ends = graph.frontier | (graph.status != abi.RUNNING)
        """A state on the frontier is reached only by the last step of a finite horizon."""
        self._rows: dict[int, dict[int, Outcomes]] = {}

    def __len__(self) -> int:
        return len(self._graph)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))

    def __getitem__(self, number: int) -> dict[int, Outcomes]:
        if number not in self._rows:
            if not isinstance(number, int | np.integer) or not 0 <= number < len(self):
                raise KeyError(number)
            self._rows[number] = self._row(int(number))
        return self._rows[number]

    def _row(self, number: int) -> dict[int, Outcomes]:
        graph, task = self._graph, self._graph.task
        state, actions = graph.state(number), range(task.action_count)
        if self._ends[number]:
            return {action: [(1.0, number, 0.0, True)] for action in actions}
        legal = {
            action: [
                (chance, (target := int(graph.number(following))), reward, bool(self._ends[target]))
                for chance, following, reward in task.transitions(state, action)
            ]
            for action in np.flatnonzero(task.action_mask(state)).tolist()
        }
        if not self._replaces_illegal:
            return legal
        chances: dict[tuple[int, float, bool], float] = defaultdict(float)
        for outcome in (outcome for outcomes in legal.values() for outcome in outcomes):
            chances[outcome[1:]] += outcome[0] / len(legal)
        at_random = [(chance, *result) for result, chance in chances.items()]
        return {action: legal.get(action, at_random) for action in actions}
