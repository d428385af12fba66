"""What is wrong or odd in a task, as far as all its reachable states show."""

from dataclasses import replace

import numpy as np

from oomdp_lang.native import abi
from oomdp_lang.planning.graph import StateGraph
from oomdp_lang.syntax.diagnostics import Diagnostic


def findings(graph: StateGraph) -> list[Diagnostic]:
    """Faults and a goal that cannot be reached are errors; an action that never applies is a warning."""
    model, found = graph.task.model, graph.faults()
    goal = model.settings.get("goal")
    if not found:
        if goal and not (graph.status == abi.GOAL).any():
            found.append(Diagnostic(goal.span, f"the goal holds in none of the {len(graph):,} reachable states"))
        used = np.searchsorted(model.action_starts, np.unique(graph.actions), "right") - 1
        for number in sorted(set(range(len(model.actions))) - set(used.tolist())):
            action = model.actions[number]
            reason = "in no reachable state" if action.ground_count else "never: it has no objects to take"
            found.append(Diagnostic(action.span, f"the action `{action.name}` applies {reason}", severity="warning"))
    return [replace(diagnostic, notes=(*diagnostic.notes, f"in task {model.name}")) for diagnostic in found]
