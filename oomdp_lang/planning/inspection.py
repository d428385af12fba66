"""What is wrong or odd in a task, as far as all its reachable states show."""

from dataclasses import replace

import numpy as np

from oomdp_lang.native import abi
from oomdp_lang.planning.graph import StateGraph
from oomdp_lang.runtime.numbering import action_table
from oomdp_lang.syntax.diagnostics import Diagnostic


def findings(graph: StateGraph) -> list[Diagnostic]:
    """Faults and a goal that cannot be reached are errors; an action that never applies is a warning."""
    model, found = graph.task.model, graph.faults()
    goal = model.settings.get("goal")
    if not found:
        if goal and not (graph.status == abi.GOAL).any():
            found.append(Diagnostic(goal.span, f"the goal holds in none of the {len(graph):,} reachable states"))
        for number in sorted(set(range(len(model.actions))) - _used_actions(graph)):
            action = model.actions[number]
            reason = "in no reachable state" if action.has_choices else "never: it has no objects to take"
            found.append(Diagnostic(action.span, f"the action `{action.name}` applies {reason}", severity="warning"))
    return [replace(diagnostic, notes=(*diagnostic.notes, f"in task {model.name}")) for diagnostic in found]


def _used_actions(graph: StateGraph) -> set[int]:
    """The places in the model of the actions that apply somewhere."""
    model, used = graph.task.model, set[int]()
    if (table := action_table(model)) is not None:
        return set(table.actions[np.unique(graph.actions)].tolist())
    for row in range(len(graph)):
        used.update(graph.task.action_space.legal_records(graph.state(row))[:, 0].tolist())
        if len(used) == len(model.actions):
            break
    return used
