"""Trials of trial-based heuristic tree search (Keller and Helmert, 2013), below an action of the root.

A trial picks actions by PUCT (Rosin, 2011) with the guide's ranks as priors, adds one node, and then follows the guide.
A node passes up the trial's return only if it took its most visited action, and else that action's mean. So exploring
below an action does not lower its value. The k-th trial of every action of the root has the same random numbers.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import call, mix
from oomdp_lang.native.kernel import Closure, helper, kernel
from oomdp_lang.search.budget import Pace, is_late
from oomdp_lang.search.guides import Guide, favourite, score, sort_best, value_of
from oomdp_lang.search.options import ENDED
from oomdp_lang.search.simulation import Model, Simulator, advance, copy, hash_of, mark_legal, paid
from oomdp_lang.search.symmetry import Symmetry, by_names, by_ranks, code_of, merge_twins, new_symmetry

_ACTIONS, _NODES, _DEEPEST = 8, 2**16, 256
_EXPLORATION = 1.0
_NODE = np.dtype(
    [("code", "i8"), ("visits", "i4"), ("width", "i2"), ("ties", "i2"), ("squares", "f8")]
    + [("actions", "i4", _ACTIONS), ("counts", "i4", _ACTIONS), ("means", "f8", _ACTIONS)]
)
_EDGE = np.dtype([("node", "i8"), ("slot", "i8"), ("best", "i8"), ("reward", "f8")])

_STEP = np.dtype([("action", "i8"), ("reward", "f8")])


class Tree(NamedTuple):
    """Nodes lie in a hash table of a fixed size, and a new one replaces whatever was in its place.

    States that differ by the names of objects share a node.
    """

    nodes: np.ndarray
    path: np.ndarray
    states: np.ndarray
    symmetry: Symmetry
    rollout: int
    """The depth at which the guide's value, or else 0, stands in for the rest."""
    patience: int
    """The visits of a node that follow the guide, before it tries other actions."""
    option: tuple[int, int]
    """The entry point and the context of the options' policy."""
    pace: Pace
    trails: np.ndarray
    """Without chance, the steps of the present trial, and of the best one that ended its episode."""
    best: np.ndarray
    """That one's return and its length."""


class Root(NamedTuple):
    """The state to decide in. The number of the search is in each node's code, so that older nodes do not count."""

    state: np.ndarray
    steps_left: int
    search: int
    scenarios: int
    """The seed of the first."""


def new_tree(model: Model, rollout: int, patience: int, option: Closure | None, pace: Pace) -> Tree:
    """An empty one."""
    arrays = np.zeros(_NODES, _NODE), np.zeros(_DEEPEST, _EDGE), np.zeros((3, model.task.layout.size), np.int64)
    kept = np.zeros((2, model.depth * model.is_deterministic), _STEP), np.array([-np.inf, 0])
    entry = (option.function, option.context) if option else (0, 0)
    return Tree(*arrays, new_symmetry(model), rollout, patience, entry, pace, *kept)


@kernel
def rank_actions(tree: Tree, guide: Guide, simulator: Simulator, root: Root, wanted: int) -> int:
    """The guide lists the best so many legal actions, but one of each set of twins. Gives their number."""
    code_of(tree.symmetry, root.state)
    return _rank(tree, guide, simulator, root.state, root.steps_left, hash_of(root.state) + mix(root.scenarios), wanted)


@helper
def _rank(tree: Tree, guide: Guide, simulator: Simulator, state: np.ndarray, left: int, seed: int, wanted: int) -> int:
    count = merge_twins(tree.symmetry, guide.listed, guide.scores, score(guide, simulator, state, left))
    sort_best(guide, count, seed, wanted)
    return min(count, wanted)


@kernel
def start_options(tree: Tree, simulator: Simulator, state: np.ndarray, moves: np.ndarray) -> None:
    """Fills in the first action of each object's option."""
    for move in moves:
        move[0] = option_action(tree, simulator, state, state, move[1])


@helper
def option_action(tree: Tree, simulator: Simulator, first: np.ndarray, state: np.ndarray, focus: int) -> int:
    """The next action of an object's option that began in that first state, or ENDED."""
    action = call(tree.option[0], tree.option[1], state, focus, first)
    return action if action != ENDED and mark_legal(simulator, state) > 0 and simulator.mask[action] else ENDED


@kernel
def run_trials(
    tree: Tree, guide: Guide, simulator: Simulator, root: Root, moves: np.ndarray, first: int, returns: np.ndarray
) -> int:
    """Fills a row of returns for each scenario from the first on, until the time is up. Gives the number of trials."""
    for row in range(len(returns)):
        for column in range(len(moves)):
            total = _trial(tree, guide, simulator, root, mix(root.scenarios + first + row), moves[column])
            if np.isnan(total):
                return row * len(moves) + column
            returns[row, column] = total
    return returns.size


@helper
def _trial(tree: Tree, guide: Guide, simulator: Simulator, root: Root, scenario: int, move: np.ndarray) -> float:
    """NaN if it was cut short."""
    payoff, path, state, steps_left, search = simulator.payoff, tree.path, tree.states[0], root.steps_left, root.search
    action, focus = move[0], move[1]
    depth, length, tail, factor, is_inside = 0, 1, 0.0, 1.0, focus == ENDED
    copy(state, root.state)
    while True:
        if is_late(tree.pace):
            return np.nan
        following = tree.states[1 - depth % 2]
        status = advance(simulator, state, action, mix(scenario + depth), following)
        reward, state = paid(payoff, simulator.context, status, steps_left - depth), following
        if depth < tree.trails.shape[1]:
            tree.trails[0, depth].action, tree.trails[0, depth].reward = action, reward
        if depth < length:
            path[depth].reward = reward
        else:
            tail, factor = tail + factor * reward, factor * payoff.discount
        depth += 1
        if status != abi.RUNNING or depth == steps_left:
            if status >= 0 and depth <= tree.trails.shape[1]:
                keep_if_best(tree, depth, payoff.discount)
            break
        if focus != ENDED and depth < _DEEPEST:
            action = option_action(tree, simulator, root.state, state, focus)
            if action != ENDED:
                continue
            focus = ENDED
        code, left, number = hash_of(state), steps_left - depth, 0
        is_inside = is_inside and depth < _DEEPEST
        if is_inside:
            key = code_of(tree.symmetry, state) + depth
            number = mix(key) & (_NODES - 1)
            node = tree.nodes[number]
            if node.code != key + mix(search):
                node.code, node.visits, node.width, is_inside = key + mix(search), 0, 0, False
        if not is_inside and depth >= tree.rollout:
            tail += factor * value_of(guide.estimator, state, left)
            break
        # Ties go by the state, so that trials which meet go on alike.
        if is_inside:
            node = tree.nodes[number]
            if not node.width:
                _expand(tree, guide, node, _rank(tree, guide, simulator, state, left, code + scenario, _ACTIONS))
            edge, length = path[depth], depth + 1
            edge.node, edge.best = number, _best_slot(node)
            edge.slot = _next_slot(node, edge.best) if node.visits >= tree.patience else 0
            action = by_names(tree.symmetry, node.actions[edge.slot])
        else:
            action = favourite(guide, simulator, state, code, left, scenario)
        if simulator.fault[0]:
            return np.nan
    for depth in range(length - 1, 0, -1):
        tail = _back_up(tree.nodes[path[depth].node], path[depth], path[depth].reward + payoff.discount * tail)
    return np.nan if simulator.fault[0] else path[0].reward + payoff.discount * tail


@helper
def keep_if_best(tree: Tree, length: int, discount: float) -> bool:
    """Whether the present trial, which has ended its episode, is the best so far. Of equals the shorter is."""
    total = 0.0
    for depth in range(length - 1, -1, -1):
        total = tree.trails[0, depth].reward + discount * total
    is_best = total > tree.best[0] or (total == tree.best[0] and length <= tree.best[1])
    if is_best:
        tree.best[0], tree.best[1] = total, length
        for depth in range(length):
            tree.trails[1, depth] = tree.trails[0, depth]
    return is_best


@helper
def _expand(tree: Tree, guide: Guide, node: np.record, count: int) -> None:
    node.width, node.ties, node.squares = count, 0, 0.0
    for slot in range(count):
        node.actions[slot], node.counts[slot], node.means[slot] = by_ranks(tree.symmetry, guide.listed[slot]), 0, 0.0
        node.ties += guide.scores[slot] == guide.scores[0]


@helper
def _deviation(node: np.record) -> float:
    """Of the returns of one action, pooled over the actions."""
    freedom = node.visits
    for slot in range(node.width):
        freedom -= node.counts[slot] > 0
    return np.sqrt(node.squares / max(1, freedom))


@helper
def _best_slot(node: np.record) -> int:
    """The most visited, since the highest mean is often luck. Of equals, the guide's favourite."""
    best = 0
    for slot in range(1, node.width):
        best = slot if node.counts[slot] > node.counts[best] else best
    return best


@helper
def _next_slot(node: np.record, best: int) -> int:
    """Returns are scaled by their spread at the node, so that one constant serves all rewards."""
    spread, chosen, highest = _deviation(node) + 1e-9 * abs(node.means[best]) + 1e-300, 0, -np.inf
    for slot in range(node.width):
        spread = max(spread, abs(node.means[slot] - node.means[best]) * (node.counts[slot] > 0))
    for slot in range(node.width):
        gain = (node.means[slot] - node.means[best]) / spread if node.counts[slot] else 0.0
        prior = 1.0 if slot < node.ties else 1 / (1 + slot)
        score = gain + _EXPLORATION * prior * np.sqrt(node.visits) / (1 + node.counts[slot])
        if score > highest:
            chosen, highest = slot, score
    return chosen


@helper
def _back_up(node: np.record, edge: np.record, total: float) -> float:
    """Later returns count for more, since the tree below has improved. Gives what the node passes up."""
    slot = edge.slot
    node.visits, node.counts[slot] = node.visits + 1, node.counts[slot] + 1
    error, count = total - node.means[slot], node.counts[slot]
    node.means[slot] += 2 * error / (count + 1)
    node.squares += error * error * (count - 1) / count
    return total if slot == edge.best else node.means[edge.best]
