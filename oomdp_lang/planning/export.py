"""Hands a task's graph to SciPy and NetworkX."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.files import writing
from oomdp_lang.native import abi
from oomdp_lang.planning.graph import StateGraph
from oomdp_lang.planning.objectives import criterion_of


class SparseModel(NamedTuple):
    """A terminal state keeps to itself for nothing under every action."""

    P: list[Any]
    """For each ground action, a sparse array by state and next state. Where it is not legal, a state stays."""
    R: np.ndarray
    """The mean reward by state and ground action; minus infinity where that is not legal."""
    start: np.ndarray
    discount: float
    states: list[str]
    actions: list[str]
    objective: str
    horizon: int
    goal: np.ndarray
    """Marks the states in which the goal holds."""


def to_scipy(graph: StateGraph) -> SparseModel:
    from scipy.sparse import csr_array, diags_array

    mdp, count, task = graph.mdp, len(graph), graph.task
    task.action_space.expect_one_numbering("a matrix for each action")
    owners, is_terminal = mdp.owners(), mdp.is_terminal()
    steps = csr_array((mdp.probabilities, mdp.targets, mdp.entry_starts), (len(owners), count))
    steps = diags_array(1 / steps.sum(axis=1)) @ steps  # Other solvers allow sums very little rounding.
    transitions = []
    for action in range(task.action_count):
        choices = np.flatnonzero(graph.actions == action)
        picking = csr_array((np.ones(len(choices)), (owners[choices], choices)), (count, len(owners)))
        transitions.append(csr_array(picking @ steps + diags_array(1 - picking.sum(axis=1))))
    rewards = np.repeat(np.where(is_terminal, 0.0, -np.inf)[:, None], task.action_count, axis=1)
    rewards[owners, graph.actions] = mdp.rewards
    labels = [str(graph.state(row)) for row in range(count)]
    names, criterion = list(map(str, task.ground_actions)), criterion_of(task, None, None, None)
    settings = criterion.objective, task.horizon, graph.status == abi.GOAL
    return SparseModel(transitions, rewards, graph.start, criterion.discount, labels, names, *settings)


def choices_of(graph: StateGraph, row: int) -> Iterator[tuple[str, float, list[tuple[int, float]]]]:
    mdp, space = graph.mdp, graph.task.action_space
    state = graph.state(row) if space.goes_by_state else None
    for choice in range(mdp.choice_starts[row], mdp.choice_starts[row + 1]):
        entries = slice(mdp.entry_starts[choice], mdp.entry_starts[choice + 1])
        pairs = sorted(zip(mdp.targets[entries].tolist(), mdp.probabilities[entries].tolist(), strict=True))
        yield str(space.at(int(graph.actions[choice]), state)), float(mdp.rewards[choice]), pairs


def to_networkx(graph: StateGraph) -> Any:
    """A MultiDiGraph over the states' numbers. An edge's key is its action, and its reward that action's mean."""
    from networkx import MultiDiGraph

    objective, _, discount = criterion_of(graph.task, None, None, None)
    result = MultiDiGraph(objective=objective, discount=discount, horizon=graph.task.horizon)
    for row, status in enumerate(graph.status.tolist()):
        flags = {"terminal": status != abi.RUNNING, "goal": status == abi.GOAL}
        result.add_node(row, label=str(graph.state(row)), start=float(graph.start[row]), **flags)
    for row in range(len(graph)):
        for action, reward, pairs in choices_of(graph, row):
            for target, probability in pairs:
                result.add_edge(row, target, action, action=action, probability=probability, reward=reward)
    return result


def write_graphml(graph: StateGraph, path: Path, overwrite: bool) -> None:
    import networkx

    network = to_networkx(graph)
    # An edge's id must be unique in the file, where its key is so only between its two ends.
    for number, (_, _, attributes) in enumerate(network.edges(data=True)):
        attributes["id"] = f"e{number}"
    with writing(path, overwrite) as file:
        networkx.write_graphml(network, file, edge_id_from_attribute="id")


def write_npz(graph: StateGraph, path: Path, overwrite: bool) -> None:
    """`scipy.sparse.load_npz` gives all of P, one action's rows after another's; `numpy.load` gives the rest."""
    from scipy.sparse import csr_array, vstack

    model = to_scipy(graph)
    whole = vstack(model.P or [csr_array((0, len(graph)))], "csr")
    arrays = {name: getattr(whole, name) for name in ("data", "indices", "indptr", "shape", "format")}
    with writing(path, overwrite) as file:
        np.savez_compressed(file, _is_array=True, **arrays, **{k: v for k, v in model._asdict().items() if k != "P"})
