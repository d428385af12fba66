"""The Markov chain that a policy makes of a task's graph."""

from functools import lru_cache

import numpy as np

from oomdp_lang.errors import OomdpError
from oomdp_lang.native.intrinsics import call
from oomdp_lang.native.kernel import kernel
from oomdp_lang.planning.finite_horizon import Stages
from oomdp_lang.planning.graph import StateGraph
from oomdp_lang.planning.ragged import starts_of
from oomdp_lang.planning.sparse_mdp import CANCELLED, ROUNDOFF, SparseMdp
from oomdp_lang.runtime.compiled import Fault
from oomdp_lang.values.function_policy import chances_of
from oomdp_lang.values.greedy import to_greedy_shares
from oomdp_lang.values.policy import Policy, TaskPolicy


def stages_of(policy: Policy, graph: StateGraph, horizon: int | None, prunes: bool = True) -> Stages:
    """The policy's chain for each number of steps left."""
    if not isinstance(policy, TaskPolicy):
        chain = _chain(graph, _weights_of_function(policy, graph), True)
    elif policy.task != graph.task:
        raise OomdpError(f"the policy is for {policy.task}, not for {graph.task}")
    elif horizon and len(changes := policy.changes) > 1:
        chain_at = lru_cache(1)(lambda left: _chain(graph, _weights_of_policy(policy, graph, left), False))
        return Stages(changes[changes <= horizon].tolist(), chain_at)
    else:
        chain = _chain(graph, _weights_of_policy(policy, graph, 0), prunes)
    return Stages([1], lambda _: chain)


def _chain(graph: StateGraph, weights: np.ndarray, prunes: bool) -> SparseMdp:
    """One choice a state, which mixes those that have weights. Pruned, a state that it never reaches has none."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    mdp, count = graph.mdp, len(graph)
    mixing = csr_array((weights, np.arange(len(weights)), mdp.choice_starts), (count, len(weights)), copy=True)
    mixing.eliminate_zeros()
    steps = mixing @ csr_array((mdp.probabilities, mdp.targets, mdp.entry_starts), (len(weights), count))
    acts = np.diff(mixing.indptr) > 0
    if prunes:
        acts &= np.isfinite(dijkstra(steps, indices=np.flatnonzero(graph.start), unweighted=True, min_only=True))
    steps, mixing = steps[acts], mixing[acts]
    steps.data[steps.indptr[:-1][np.diff(steps.indptr) == 1]] = 1.0
    rewards, sizes, mixed = mixing @ mdp.rewards, mixing @ np.abs(mdp.rewards), np.diff(mixing.indptr)
    rounding = 2 * ROUNDOFF * (mixed + 1) * (mixed > 1)
    errors = rounding * sizes + (2 * (mixing @ mdp.reward_errors) if len(mdp.reward_errors) else 0.0)
    cancels = np.abs(rewards) < CANCELLED * sizes
    errors[cancels], rewards[cancels] = errors[cancels] + np.abs(rewards[cancels]), 0.0
    layout = starts_of(acts), steps.indptr.astype(np.int32), steps.indices.astype(np.int32)
    errors = errors if errors.any() else np.zeros(0)
    return SparseMdp(*layout, steps.data, rewards, errors, mdp.rounding + float(rounding.max(initial=0)))


def _weights_of_policy(policy: TaskPolicy, graph: StateGraph, steps_left: int) -> np.ndarray:
    task = graph.task
    q_function, weights = policy.q_function(), np.zeros(len(graph.actions))
    functions = task.keys.compiled.address("unpack"), q_function.function, q_function.context, steps_left
    buffers = task.declared_words.copy(), np.zeros(task.action_count + 1)
    _weigh_best(graph.keys, graph.mdp.choice_starts, graph.actions, functions, *buffers, weights)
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
    q_values: np.ndarray,
    weights: np.ndarray,
) -> None:
    unpack, q_function, q_context, steps_left = functions
    for row in range(len(keys)):
        if starts[row] == starts[row + 1]:
            continue
        call(unpack, 0, keys[row], 0, state)
        is_known = call(q_function, q_context, state, steps_left, q_values) == 0
        for choice in range(starts[row], starts[row + 1]):
            weights[choice] = q_values[actions[choice]] if is_known else 0.0
        to_greedy_shares(weights[starts[row] : starts[row + 1]])


def _weights_of_function(policy: Policy, graph: StateGraph) -> np.ndarray:
    """Asks the function only about the states that it reaches."""
    mdp = graph.mdp
    weights, pending = np.zeros(len(graph.actions)), np.flatnonzero(graph.start).tolist()
    seen = set(pending)
    for row in pending:
        first, end = mdp.choice_starts[row : row + 2]
        if first == end:
            continue
        state = graph.state(row)
        for action, chance in chances_of(policy(state), state).items():
            choice = first + np.searchsorted(graph.actions[first:end], action)
            weights[choice] = chance
            fresh = set(mdp.targets[mdp.entry_starts[choice] : mdp.entry_starts[choice + 1]].tolist()) - seen
            seen |= fresh
            pending += fresh
    return weights
