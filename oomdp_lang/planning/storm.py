"""Writes a task's graph in Storm's explicit format, with a first line whose query gives the task's value."""

from pathlib import Path

import numpy as np

from oomdp_lang.errors import OomdpError
from oomdp_lang.files import writing
from oomdp_lang.native import abi
from oomdp_lang.planning.bellman import choice_values
from oomdp_lang.planning.component_gains import component_gains
from oomdp_lang.planning.export import choices_of
from oomdp_lang.planning.graph import StateGraph
from oomdp_lang.planning.objectives import criterion_of
from oomdp_lang.planning.solution import solve
from oomdp_lang.planning.sparse_mdp import SparseMdp
from oomdp_lang.planning.structure import end_components
from oomdp_lang.progress import show_progress

_PLAIN_NAME = str.maketrans("[]", "<>", " ")
_LABELS = {abi.RUNNING: "", abi.TERMINAL: "end", abi.GOAL: "end goal"}


def write_drn(graph: StateGraph, path: Path, overwrite: bool) -> None:
    """Three states follow the task's own: the initial one, which draws a start, an end, and one that Storm needs.

    Each step leads to the end with probability 1 - discount. Storm counts a policy that never ends as infinitely
    costly, so for the total at discount 1 a state in which a policy can stay for free has the action `forever`, which
    ends for nothing.
    """
    mdp, count, stays = graph.mdp, len(graph), np.zeros(len(graph), np.bool_)
    objective, _, discount = criterion_of(graph.task, None, None, None)
    if discount == 1 and objective == "discounted":
        stays[mdp.owners()[end_components(mdp, mdp.rewards == 0)[1]]] = True
    headline, potential, lift = _query(graph)
    costs = potential[mdp.owners()] - choice_values(mdp, potential, discount)
    if potential.any():
        costs = np.maximum(costs, 0.0)  # Only rounding makes one negative.
    costs, starts, resting = (2 * (costs + lift), graph.start / 2, 2 * lift) if lift else (costs, graph.start, 0.0)
    choice_count = len(graph.actions) + mdp.is_terminal().sum() + stays.sum() + 3
    header = [f"// {headline}", "@type: MDP", "@parameters", "", "@reward_models", "reward cost"]
    header += ["@nr_states", str(count + 3), "@nr_choices", str(choice_count), "@model", ""]

    def choice(action: str, reward: float, cost: float, pairs: list[tuple[int, float]]) -> str:
        entries = "".join(f"\t\t{target} : {chance!r}\n" for target, chance in pairs if chance)
        return f"\taction {action.translate(_PLAIN_NAME)} [{reward!r}, {float(cost)!r}]\n{entries}"

    def state(number: int, labels: str, choices: list[str]) -> bytes:
        body = "".join(choices) or choice("stay", 0.0, resting, [(number, 1.0)])
        return f"{f'state {number} [0, 0] {labels}'.rstrip()}\n{body}".encode()

    with writing(path, overwrite) as file:
        file.write("\n".join(header).encode())
        for row, status in enumerate(graph.status.tolist()):
            choices = [
                choice(action, reward, cost, [*((to, discount * p) for to, p in pairs), (count + 1, 1 - discount)])
                for (action, reward, pairs), cost in zip(
                    choices_of(graph, row), costs[mdp.choice_starts[row] :], strict=False
                )
            ]
            if stays[row]:
                choices.append(choice("forever", 0.0, max(potential[row], 0.0), [(count + 1, 1.0)]))
            file.write(state(row, _LABELS[status], choices))
        entries = [*enumerate(starts.tolist()), (count + 1, 0.5 if lift else 0.0)]
        start = choice("start", 0.0, -(graph.start @ potential), entries)
        file.write(state(count, "init", [start]))
        file.write(state(count + 1, "end", [choice("stay", 0.0, 0.0 - resting, [(count + 1, 1.0)])]))
        # Storm rejects a reward model that is all 0, and a label that no state has. Nothing leads here.
        file.write(state(count + 2, "end goal", [choice("stay", 1.0, 1.0, [(count + 1, 1.0)])]))


def _average_query(mdp: SparseMdp) -> tuple[str, float]:
    """With what to add to each cost: Storm's iteration may never end on a component whose gain is not positive.

    Where no sign suits all components, half of the start goes to the end, which takes that much off again.
    """
    labels, inner = end_components(mdp, np.ones(len(mdp.rewards), np.bool_))
    gains, is_iterated = component_gains(mdp, labels, inner, show_progress, False), np.bincount(labels)[labels] > 1
    if (mdp.rewards >= 0).all() or (gains.values > 0)[is_iterated].all():
        return 'The value is R{"reward"}max=? [LRA]', 0.0
    is_costly = (mdp.rewards <= 0).all() or (gains.values < 0)[is_iterated].all()
    return 'The value is minus R{"cost"}min=? [LRA]', 0.0 if is_costly else float(np.max(mdp.rewards))


def _query(graph: StateGraph) -> tuple[str, np.ndarray, float]:
    """The first line, the potential that turns rewards into costs, and what is added to each cost.

    Storm's default solver goes wrong where rewards have both signs. Shaping by a potential changes no policy's total
    (Ng, Harada and Russell, 1999), and shaping by the optimal values leaves no cost negative after the start.
    """
    rewards, flat, objective = graph.mdp.rewards, np.zeros(len(graph)), graph.task.model.objective
    queries = {
        "finite": f'R{{"reward"}}max=? [C<={graph.task.horizon + 1}]',  # The first step draws the start.
        "goal_chance": 'Pmax=? [F "goal"]',
    }
    if objective == "average":
        headline, lift = _average_query(graph.mdp)
        return headline, flat, lift
    if objective in queries:
        return f"The value is {queries[objective]}", flat, 0.0
    least_cost = f'The value is minus R{{"cost"}}min=? [F "{"goal" if objective == "goal_cost" else "end"}"]'
    if (rewards <= 0).all():
        return least_cost, flat, 0.0
    if (rewards >= 0).all() and objective == "discounted":
        return 'The value is R{"reward"}max=? [C]', flat, 0.0
    try:
        solution = solve(graph)
    except OomdpError:
        solution = None
    if not solution or solution.horizon:
        return "No query gives a value: over whole episodes there is none that is finite and certified", flat, 0.0
    # A state that loses without bound never ends, so Storm shuns it whatever its potential.
    return least_cost, np.where(np.isfinite(solution.V), solution.V, 0.0), 0.0
