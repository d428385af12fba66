"""The Markov chain that a policy makes of a task's graph."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from oomdp_lang.errors import OomdpError
from oomdp_lang.native.intrinsics import call
from oomdp_lang.native.kernel import kernel
from oomdp_lang.planning.graph import StateGraph
from oomdp_lang.planning.matrix import Matrix, starts_of
from oomdp_lang.values.policy import Policy


def chain_of(policy: Any, graph: StateGraph) -> Matrix:
    """One choice a state, which mixes those that the policy takes. States that it never reaches have none."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    matrix, count = graph.matrix, len(graph)
    weights = _weights_of_policy(policy, graph) if isinstance(policy, Policy) else _weights_of_function(policy, graph)
    mixing = csr_array((weights, np.arange(len(weights)), matrix.choice_starts), (count, len(weights)), copy=True)
    mixing.eliminate_zeros()
    steps = mixing @ csr_array((matrix.probabilities, matrix.targets, matrix.entry_starts), (len(weights), count))
    is_reached = np.isfinite(dijkstra(steps, indices=np.flatnonzero(graph.start), unweighted=True, min_only=True))
    acts = is_reached & ~matrix.is_terminal()
    steps, rewards = steps[acts], (mixing @ matrix.rewards)[acts]
    rewards[np.abs(rewards) < 1e-14 * (mixing @ np.abs(matrix.rewards))[acts]] = 0
    return Matrix(starts_of(acts), steps.indptr.astype(np.int32), steps.indices.astype(np.int32), steps.data, rewards)


def _weights_of_policy(policy: Policy, graph: StateGraph) -> np.ndarray:
    task = graph.task
    if policy.task != task:
        raise OomdpError(f"the policy is for {policy.task}, not for {task}")
    rater, weights = policy.values.rater(task), np.zeros(len(graph.actions))
    functions = task.keys.compiled.address("unpack"), rater.function, rater.context
    buffers = task.declared_words.copy(), np.zeros(task.action_count + 1)
    _weigh_best(graph.keys, graph.matrix.choice_starts, graph.actions, functions, *buffers, weights)
    return weights


@kernel
def _weigh_best(
    keys: np.ndarray,
    starts: np.ndarray,
    actions: np.ndarray,
    functions: tuple[int, int, int],
    state: np.ndarray,
    rating: np.ndarray,
    weights: np.ndarray,
) -> None:
    for row in range(len(keys)):
        if starts[row] == starts[row + 1]:
            continue
        call(functions[0], 0, keys[row], 0, state)
        is_known = call(functions[1], functions[2], state, 0, rating) == 0
        best, ties = -np.inf, 0
        for choice in range(starts[row], starts[row + 1]):
            weights[choice] = rating[actions[choice]] if is_known else 0.0
            ties = 1 if weights[choice] > best else ties + (weights[choice] == best)
            best = max(best, weights[choice])
        for choice in range(starts[row], starts[row + 1]):
            weights[choice] = (weights[choice] == best) / ties


def _weights_of_function(policy: Any, graph: StateGraph) -> np.ndarray:
    """Asks the function only about the states that it reaches."""
    matrix, task = graph.matrix, graph.task
    weights, pending = np.zeros(len(graph.actions)), np.flatnonzero(graph.start).tolist()
    seen = set(pending)
    for row in pending:
        first, end = matrix.choice_starts[row : row + 2]
        if first == end:
            continue
        state = graph.state(row)
        answer = policy(state)
        chances = answer if isinstance(answer, Mapping) else {answer: 1.0}
        if min(chances.values(), default=0) < 0 or not abs(sum(chances.values()) - 1) <= 1e-9:
            raise OomdpError(f"the policy's probabilities {dict(chances)} do not sum to 1\n  {task.notes(state)[0]}")
        for action in (action for action, chance in chances.items() if chance):
            choice = first + np.searchsorted(graph.actions[first:end], task.action_space.legal_index(state, action))
            weights[choice] += chances[action]
            fresh = set(matrix.targets[matrix.entry_starts[choice] : matrix.entry_starts[choice + 1]].tolist()) - seen
            seen |= fresh
            pending += fresh
    return weights
