"""The Markov chain that a policy makes of a task's graph."""

from functools import lru_cache

import numpy as np

from oomdp_lang.errors import OomdpError
from oomdp_lang.native.intrinsics import call
from oomdp_lang.native.kernel import kernel
from oomdp_lang.planning.finite_horizon import Stages
from oomdp_lang.planning.graph import StateGraph
from oomdp_lang.planning.matrix import CANCELLED, ROUNDOFF, Matrix, starts_of
from oomdp_lang.runtime.compiled import Fault
from oomdp_lang.values.function_policy import chances_of
from oomdp_lang.values.policy import Policy, TaskPolicy


def stages_of(policy: Policy, graph: StateGraph, horizon: int | None) -> Stages:
    """The policy's chain for each number of steps left."""
    if not isinstance(policy, TaskPolicy):
        chain = _chain(graph, _weights_of_function(policy, graph), True)
    elif policy.task != graph.task:
        raise OomdpError(f"the policy is for {policy.task}, not for {graph.task}")
    elif horizon and len(changes := policy.changes) > 1:
        chain_at = lru_cache(1)(lambda left: _chain(graph, _weights_of_policy(policy, graph, left), False))
        return Stages(changes[changes <= horizon].tolist(), chain_at)
    else:
        chain = _chain(graph, _weights_of_policy(policy, graph, 0), True)
    return Stages([1], lambda _: chain)


def _chain(graph: StateGraph, weights: np.ndarray, prunes: bool) -> Matrix:
    """One choice a state, which mixes those that have weights. Pruned, a state that it never reaches has none."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    matrix, count = graph.matrix, len(graph)
    mixing = csr_array((weights, np.arange(len(weights)), matrix.choice_starts), (count, len(weights)), copy=True)
    mixing.eliminate_zeros()
    steps = mixing @ csr_array((matrix.probabilities, matrix.targets, matrix.entry_starts), (len(weights), count))
    acts = np.diff(mixing.indptr) > 0
    if prunes:
        acts &= np.isfinite(dijkstra(steps, indices=np.flatnonzero(graph.start), unweighted=True, min_only=True))
    steps, mixing = steps[acts], mixing[acts]
    steps.data[steps.indptr[:-1][np.diff(steps.indptr) == 1]] = 1.0
    rewards, sizes, mixed = mixing @ matrix.rewards, mixing @ np.abs(matrix.rewards), np.diff(mixing.indptr)
    rounding = 2 * ROUNDOFF * (mixed + 1) * (mixed > 1)
    errors = rounding * sizes + (2 * (mixing @ matrix.reward_errors) if len(matrix.reward_errors) else 0.0)
    cancels = np.abs(rewards) < CANCELLED * sizes
    errors[cancels], rewards[cancels] = errors[cancels] + np.abs(rewards[cancels]), 0.0
    layout = starts_of(acts), steps.indptr.astype(np.int32), steps.indices.astype(np.int32)
    errors = errors if errors.any() else np.zeros(0)
    return Matrix(*layout, steps.data, rewards, errors, matrix.rounding + float(rounding.max(initial=0)))


def _weights_of_policy(policy: TaskPolicy, graph: StateGraph, steps_left: int) -> np.ndarray:
    task = graph.task
    rater, weights = policy.rater(), np.zeros(len(graph.actions))
    functions = task.keys.compiled.address("unpack"), rater.function, rater.context, steps_left
    buffers = task.declared_words.copy(), np.zeros(task.action_count + 1)
    _weigh_best(graph.keys, graph.matrix.choice_starts, graph.actions, functions, *buffers, weights)
    try:
        policy.raise_failure()
    except Fault:  # It counts only in a state that the policy reaches.
        return _weights_of_function(lambda s: dict.fromkeys(best := policy.best_actions(s), 1 / len(best)), graph)
    return weights


@kernel
def _weigh_best(
    keys: np.ndarray,
    starts: np.ndarray,
    actions: np.ndarray,
    functions: tuple[int, int, int, int],
    state: np.ndarray,
    rating: np.ndarray,
    weights: np.ndarray,
) -> None:
    unpack, rate, rater, steps_left = functions
    for row in range(len(keys)):
        if starts[row] == starts[row + 1]:
            continue
        call(unpack, 0, keys[row], 0, state)
        is_known = call(rate, rater, state, steps_left, rating) == 0
        best, ties = -np.inf, 0
        for choice in range(starts[row], starts[row + 1]):
            weights[choice] = rating[actions[choice]] if is_known else 0.0
            ties = 1 if weights[choice] > best else ties + (weights[choice] == best)
            best = max(best, weights[choice])
        for choice in range(starts[row], starts[row + 1]):
            weights[choice] = (weights[choice] == best) / ties


def _weights_of_function(policy: Policy, graph: StateGraph) -> np.ndarray:
    """Asks the function only about the states that it reaches."""
    matrix = graph.matrix
    weights, pending = np.zeros(len(graph.actions)), np.flatnonzero(graph.start).tolist()
    seen = set(pending)
    for row in pending:
        first, end = matrix.choice_starts[row : row + 2]
        if first == end:
            continue
        state = graph.state(row)
        for action, chance in chances_of(policy(state), state).items():
            choice = first + np.searchsorted(graph.actions[first:end], action)
            weights[choice] = chance
            fresh = set(matrix.targets[matrix.entry_starts[choice] : matrix.entry_starts[choice + 1]].tolist()) - seen
            seen |= fresh
            pending += fresh
    return weights
