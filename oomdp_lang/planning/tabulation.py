"""Turns the solver's decisions into the tables that policies hold."""

import numpy as np

from oomdp_lang.planning.figures import Decision
from oomdp_lang.planning.graph import StateGraph
from oomdp_lang.planning.ragged import starts_of
from oomdp_lang.values.policy import tie_width
from oomdp_lang.values.tabular.rows import table_of_cells
from oomdp_lang.values.tabular.schedule import Schedule, ScheduledValues
from oomdp_lang.values.tabular.values import TableValues


def table_values(graph: StateGraph, decision: Decision) -> TableValues:
    """It has no row for a state at which the search stopped.

    An action that ties may circle for ever, so only the chosen one gets the highest value, and its ties the next lower.
    """
    owners, is_kept = graph.factored.owners(), ~graph.frontier
    chosen = decision.policy[owners]
    best = decision.q[chosen]
    capped = np.where(decision.is_tied, np.nextafter(best, -np.inf), np.minimum(decision.q, best - 2 * tie_width(best)))
    capped[chosen] = best
    counts = np.bincount(owners, minlength=len(graph))[is_kept]
    q = table_of_cells(counts, graph.actions, capped, graph.task.action_count)
    return TableValues(graph.keys[is_kept], q, np.full(len(counts), np.inf), shares_twins=False)


def scheduled_values(graph: StateGraph, first: Decision, switches: np.ndarray, horizon: int) -> ScheduledValues:
    """From the decision of the first step, and rows of a state, the steps left and its choice from there on."""
    states, steps_left, choices = switches[np.argsort(switches[:, 0], kind="stable")].T
    counts = np.bincount(states, minlength=len(graph))[~graph.frontier]
    schedule = Schedule(starts_of(counts).astype(np.int64), steps_left.copy(), graph.actions[choices].astype(np.int64))
    return ScheduledValues(table_values(graph, first), schedule, horizon)
