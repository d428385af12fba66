"""Multiplies chance nodes out, for the work that needs each choice's targets to be states."""

import numpy as np

from oomdp_lang import limits
from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.native.slices import budgets
from oomdp_lang.planning.sparse_mdp import ROUNDOFF, SparseMdp, entries_of, target_of

_ENTRY_BYTES = 12


def multiplied_out(mdp: SparseMdp) -> SparseMdp | None:
    """None if that would pass the limit on a table's memory."""
    choices, rows = len(mdp.rewards), mdp.state_count + mdp.node_count
    sizes, depths = np.ones(rows + choices, np.int64), np.zeros(rows + choices, np.int64)
    _measure(mdp, sizes, depths)
    if (most := int(sizes[rows:].sum())) * _ENTRY_BYTES > limits.TABLE_BYTES:
        return None
    depth = int(depths.max())
    product = mdp._replace(
        entry_starts=np.zeros(choices + 1, np.int32), targets=np.empty(most, np.int32), probabilities=np.empty(most)
    )
    scratch = np.zeros(rows), np.full(rows, -1, np.int32), np.empty(rows, np.int32), np.empty((depth + 1, 2), np.int64)
    done, merged = 0, 0
    for budget in budgets():
        end = min(choices, done + budget)
        merged, done = max(merged, _multiply(mdp, done, end, *scratch, product, product.probabilities)), end
        if done == choices:
            break
    size = product.entry_starts[-1]
    rounding = (depth + 1) * (mdp.rounding + ROUNDOFF) + merged * ROUNDOFF
    return product._replace(
        targets=product.targets[:size], probabilities=product.probabilities[:size], rounding=rounding
    )


@scalar_kernel
def _measure(mdp: SparseMdp, sizes: np.ndarray, depths: np.ndarray) -> None:
    """For each state, node and then choice: a bound on the states that it leads to, and the longest way to one."""
    states, choices = len(mdp.choice_starts) - 1, len(mdp.rewards)
    for row in range(states, len(sizes)):
        size = 0
        for entry in entries_of(mdp, (row - states + choices) % (len(mdp.entry_starts) - 1)):
            size += sizes[target_of(mdp, entry)]
            depths[row] = max(depths[row], depths[target_of(mdp, entry)] + 1)
        sizes[row] = min(size, states)


@scalar_kernel
def _multiply(
    mdp: SparseMdp,
    first: int,
    end: int,
    chances: np.ndarray,
    latest: np.ndarray,
    order: np.ndarray,
    stack: np.ndarray,
    product: SparseMdp,
    probabilities: np.ndarray,
) -> int:
    """Passes each choice's probability down through its nodes, parents first. Gives the most terms that it added."""
    states, choices, most = len(mdp.choice_starts) - 1, len(mdp.rewards), 0
    for choice in range(first, end):
        size, count, depth, terms = int(product.entry_starts[choice]), 0, 0, 0
        stack[0, 0], stack[0, 1] = choice, mdp.entry_starts[choice]
        while depth >= 0:
            source, entry = stack[depth, 0], stack[depth, 1]
            if entry == mdp.entry_starts[source + 1]:
                order[count], count, depth = source, count + 1, depth - 1
                continue
            target, stack[depth, 1] = target_of(mdp, entry), entry + 1
            if latest[target] == choice:
                terms += 1
                continue
            latest[target], chances[target] = choice, 0.0
            if target < states:
                product.targets[size], size = target, size + 1
            else:
                depth += 1
                stack[depth, 0], stack[depth, 1] = (
                    target - states + choices,
                    mdp.entry_starts[target - states + choices],
                )
        for position in range(count - 1, -1, -1):
            source = int(order[position])
            share = 1.0 if source == choice else chances[source - choices + states]
            for entry in entries_of(mdp, source):
                chances[target_of(mdp, entry)] += share * mdp.probabilities[entry]
        for entry in range(product.entry_starts[choice], size):
            probabilities[entry] = chances[product.targets[entry]] if size - product.entry_starts[choice] > 1 else 1.0
        product.entry_starts[choice + 1], most = size, max(most, terms)
    return most
