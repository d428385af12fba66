"""Hands a task's graph to SciPy, NetworkX and Storm."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.files import writing
from oomdp_lang.native import abi
from oomdp_lang.planning.graph import StateGraph
from oomdp_lang.planning.iteration import choice_values

_PLAIN_NAME = str.maketrans("[]", "<>", " ")


class SparseModel(NamedTuple):
    """A terminal state keeps to itself for nothing under every action."""

    P: list[Any]
    """For each ground action, a sparse array by state and next state. Its row is empty where it is not legal."""
    R: np.ndarray
    """The mean reward by state and ground action; minus infinity where that is not legal."""
    start: np.ndarray
    discount: float
    states: list[str]
    actions: list[str]


def to_scipy(graph: StateGraph) -> SparseModel:
    from scipy.sparse import csr_array, diags_array

    matrix, count, task = graph.matrix, len(graph), graph.task
    owners, is_terminal = matrix.owners(), matrix.is_terminal()
    steps = csr_array((matrix.probabilities, matrix.targets, matrix.entry_starts), (len(owners), count))
    transitions = []
    for action in range(task.action_count):
        choices = np.flatnonzero(graph.actions == action)
        picking = csr_array((np.ones(len(choices)), (owners[choices], choices)), (count, len(owners)))
        transitions.append(csr_array(picking @ steps + diags_array(is_terminal.astype(np.float64))))
    rewards = np.repeat(np.where(is_terminal, 0.0, -np.inf)[:, None], task.action_count, axis=1)
    rewards[owners, graph.actions] = matrix.rewards
    labels = [str(graph.state(row)) for row in range(count)]
    return SparseModel(transitions, rewards, graph.start, task.discount, labels, list(map(str, task.ground_actions)))


def _choices(graph: StateGraph, row: int) -> Iterator[tuple[str, float, list[tuple[int, float]]]]:
    matrix = graph.matrix
    for choice in range(matrix.choice_starts[row], matrix.choice_starts[row + 1]):
        entries = slice(matrix.entry_starts[choice], matrix.entry_starts[choice + 1])
        pairs = sorted(zip(matrix.targets[entries].tolist(), matrix.probabilities[entries].tolist(), strict=True))
        yield str(graph.task.ground_actions[graph.actions[choice]]), float(matrix.rewards[choice]), pairs


def to_networkx(graph: StateGraph) -> Any:
    """A MultiDiGraph over the states' numbers. An edge's key is its action, and its reward that action's mean."""
    from networkx import MultiDiGraph

    result = MultiDiGraph(discount=graph.task.discount)
    for row, status in enumerate(graph.status.tolist()):
        flags = {"terminal": status != abi.RUNNING, "goal": status == abi.GOAL}
        result.add_node(row, label=str(graph.state(row)), start=float(graph.start[row]), **flags)
    for row in range(len(graph)):
        for action, reward, pairs in _choices(graph, row):
            for target, probability in pairs:
                result.add_edge(row, target, action, action=action, probability=probability, reward=reward)
    return result


def write_drn(graph: StateGraph, path: Path, overwrite: bool) -> None:
    """Storm's explicit format. The first line is a comment with the query that gives the value.

    Two states follow the task's own: the initial one, which draws a start, and an end that each step leads to
    with probability 1 - discount.
    """
    count, discount, is_terminal = len(graph), graph.task.discount, graph.matrix.is_terminal()
    level = _level(graph)
    query = 'R{"reward"}max=?' if level is None else 'minus R{"cost"}min=?'
    header = [f'// The value is {query} [F "end"]', "@type: MDP", "@parameters", "", "@reward_models", "reward cost"]
    header += ["@nr_states", str(count + 2), "@nr_choices", str(len(graph.actions) + is_terminal.sum() + 2), "@model"]

    def choice(action: str, reward: float, pairs: list[tuple[int, float]], is_start: bool = False) -> str:
        going_on = sum(chance for target, chance in pairs if target < count and not is_terminal[target])
        cost = (level or 0.0) * ((not is_start) - going_on) - reward
        cost = cost if is_start or level is None else max(cost, 0.0)
        entries = "".join(f"\t\t{target} : {chance!r}\n" for target, chance in pairs if chance)
        return f"\taction {action.translate(_PLAIN_NAME)} [{reward!r}, {cost!r}]\n{entries}"

    def state(number: int, labels: str, choices: list[str]) -> bytes:
        body = "".join(choices) or f"\taction stay [0, 0]\n\t\t{number} : 1\n"
        return f"{f'state {number} [0, 0] {labels}'.rstrip()}\n{body}".encode()

    with writing(path, overwrite) as file:
        file.write("\n".join([*header, ""]).encode())
        for row, status in enumerate(graph.status.tolist()):
            choices = [
                choice(action, reward, [*((to, discount * chance) for to, chance in pairs), (count + 1, 1 - discount)])
                for action, reward, pairs in _choices(graph, row)
            ]
            file.write(state(row, {abi.RUNNING: "", abi.TERMINAL: "end", abi.GOAL: "end goal"}[status], choices))
        file.write(state(count, "init", [choice("start", 0.0, list(enumerate(graph.start.tolist())), is_start=True)]))
        file.write(state(count + 1, "end", []))


def _level(graph: StateGraph) -> float | None:
    """Storm's default solver goes wrong where rewards have both signs, so they become costs of one sign.

    The start pays out this level, and each step pays back its chance of ending the episode, which changes no total.
    None where no reward is negative, or where a reward on a step that cannot end the episode rules this out.
    """
    matrix = graph.matrix
    no_rewards = matrix._replace(rewards=np.zeros(len(matrix.rewards)))
    ending = 1 - choice_values(no_rewards, 1.0 - matrix.is_terminal(), graph.task.discount)
    pays = matrix.rewards > 0
    if matrix.rewards.min(initial=0) >= 0 or (ending[pays] < 1e-9).any():
        return None
    return float((matrix.rewards[pays] / ending[pays]).max(initial=0))


def write_graphml(graph: StateGraph, path: Path, overwrite: bool) -> None:
    import networkx

    with writing(path, overwrite) as file:
        networkx.write_graphml(to_networkx(graph), file)


def write_npz(graph: StateGraph, path: Path, overwrite: bool) -> None:
    """`scipy.sparse.load_npz` gives all of P, one action's rows after another's; `numpy.load` gives the rest."""
    from scipy.sparse import csr_array, vstack

    model = to_scipy(graph)
    whole = vstack(model.P or [csr_array((0, len(graph)))], "csr")
    arrays = {name: getattr(whole, name) for name in ("data", "indices", "indptr", "shape", "format")}
    with writing(path, overwrite) as file:
        np.savez_compressed(file, _is_array=True, **arrays, **{k: v for k, v in model._asdict().items() if k != "P"})


WRITERS = {".drn": write_drn, ".graphml": write_graphml, ".npz": write_npz}
