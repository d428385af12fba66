"""Exact solutions of what learners pursue, and of what their episodes are compared by."""

from copy import copy

import numpy as np

from oomdp_lang.learning.objectives import proxy_of, scoring_of
from oomdp_lang.native import abi
from oomdp_lang.planning.graph import StateGraph, explore
from oomdp_lang.planning.objectives import weighted
from oomdp_lang.planning.solution import Solution, solve
from oomdp_lang.planning.sparse_mdp import SparseMdp
from oomdp_lang.progress import Progress
from oomdp_lang.runtime.task import Task


def graded_solution(graph: StateGraph, progress: Progress) -> Solution:
    """One to imitate: that of the learners' proxy, whose values rank the actions where all may have one chance."""
    task = graph.task
    if task.model.objective in ("discounted", "average") or (proxy := proxy_of(task)).ends_at_horizon:
        return solve(graph, progress=progress)
    endings = proxy.at_goal * (graph.status == abi.GOAL) + proxy.at_failure * (graph.status == abi.TERMINAL)
    return solve(
        _paying(graph, proxy.weight, endings), discount=proxy.discount, objective="discounted", progress=progress
    )


def best_score(source: StateGraph | Task, progress: Progress) -> float:
    """The best mean that episodes within the horizon can have under the task's `Scoring`."""
    task = source.task if isinstance(source, StateGraph) else source
    scoring = scoring_of(task)
    if scoring.objective == "discounted":
        return solve(source, task.horizon, discount=1, progress=progress).value
    if scoring.objective != "goal_cost":
        return solve(source, task.horizon, progress=progress).value
    graph = source if isinstance(source, StateGraph) else explore(task, horizon=task.horizon, progress=progress)
    bonuses = scoring.penalty * (graph.status == abi.GOAL)
    best = solve(_paying(graph, 1.0, bonuses), task.horizon, discount=1, objective="finite", progress=progress)
    return best.value - float(graph.start @ (scoring.penalty - bonuses))


def with_rewards_of(mdp: SparseMdp, graph: StateGraph) -> StateGraph:
    """A copy of the graph with this MDP, which differs from its own only in the rewards."""
    other = copy(graph)
    other.mdp = other.factored = mdp
    return other


def _paying(graph: StateGraph, weight: float, endings: np.ndarray) -> StateGraph:
    return with_rewards_of(weighted(graph.mdp, weight, endings), graph)
