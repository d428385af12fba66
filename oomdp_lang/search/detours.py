"""Local search on the best trial so far, in a task without chance.

A trial follows the best one to a random step and makes one or more detours there: an option, or an action that it
repeats. Then it follows the guide, or the best way to the end that is known. So it can rejoin an old trial.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import mix, random_below
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.search.budget import is_late
from oomdp_lang.search.guides import Guide, favourite
from oomdp_lang.search.options import ENDED
from oomdp_lang.search.simulation import Simulator, advance, copy, hash_of, list_legal, mark_legal, paid
from oomdp_lang.search.tree import Root, Tree, keep_if_best, option_action

_WAYS, _MOST_REPEATS, _TRIED_OBJECTS = 2**17, 6, 4
_WAY = np.dtype([("code", "i8"), ("action", "i8"), ("value", "f8")])


class Ways(NamedTuple):
    """A hash table: by state, the first action and the return of the best known way to a terminal state."""

    table: np.ndarray
    codes: np.ndarray
    """Of the states of the present trial."""
    objects: np.ndarray
    """Those that have an option."""


def new_ways(tree: Tree, objects: np.ndarray) -> Ways:
    """An empty one."""
    return Ways(np.zeros(_WAYS, _WAY), np.zeros(tree.trails.shape[1], np.int64), objects)


@kernel
def try_detours(
    tree: Tree, guide: Guide, simulator: Simulator, root: Root, ways: Ways, generator: np.ndarray, trials: int
) -> None:
    """Until the trials or the time are up. Only the ways that were found under the root's number count."""
    for _ in range(trials):
        if not _trial(tree, guide, simulator, root, ways, generator):
            break


@helper
def _trial(tree: Tree, guide: Guide, simulator: Simulator, root: Root, ways: Ways, generator: np.ndarray) -> bool:
    state, before, steps, salt = tree.states[0], tree.states[2], tree.trails[0], mix(root.search)
    turn, ties = random_below(generator, int(tree.best[1])), random_below(generator, 2**62)
    action, focus, repeats, last = ENDED, ENDED, 0, 0
    copy(state, root.state)
    for depth in range(min(root.steps_left, len(steps))):
        code, left, is_on_detour = hash_of(state), root.steps_left - depth, focus != ENDED or repeats > 0
        ways.codes[depth], way = code + salt, ways.table[(code + salt) & (_WAYS - 1)]
        if focus != ENDED:
            action = option_action(tree, simulator, before, state, focus)
        elif repeats > 1 and mark_legal(simulator, state) > 0 and simulator.mask[action]:
            repeats -= 1
        else:
            action = tree.trails[1, depth].action if depth < turn else ENDED
            repeats = 0
        if action == ENDED:
            focus = ENDED
            if depth == turn or (is_on_detour and random_below(generator, 3) == 0):
                copy(before, state)
                for _ in range(_TRIED_OBJECTS * (len(ways.objects) > 0 and random_below(generator, 4) > 0)):
                    if action == ENDED:
                        focus = ways.objects[random_below(generator, len(ways.objects))]
                        action = option_action(tree, simulator, before, state, focus)
                if action == ENDED:
                    count = list_legal(simulator, state, guide.listed)
                    action = guide.listed[random_below(generator, max(1, count))]
                    focus, repeats = ENDED, 1 + random_below(generator, 1 + random_below(generator, _MOST_REPEATS))
            elif way.code == code + salt:
                action = way.action
            else:
                action = favourite(guide, simulator, state, code, left, ties)
        if simulator.fault[0] or is_late(tree.pace):
            return False
        if focus != ENDED or repeats:
            last = depth
        following = tree.states[1 - depth % 2]
        status = advance(simulator, state, action, depth, following)
        steps[depth].action, steps[depth].reward = action, paid(simulator.payoff, simulator.context, status, left)
        state = following
        if status != abi.RUNNING or left == 1:
            is_best = status >= 0 and keep_if_best(tree, depth + 1, simulator.payoff.discount)
            if status > abi.RUNNING:
                _remember(ways, steps[: depth + 1], 0 if is_best else last + 1, simulator.payoff.discount)
            return status >= 0
    return True


@helper
def _remember(ways: Ways, steps: np.ndarray, first: int, discount: float) -> None:
    """Before that first step a detour may have done worse than the guide, so only known ways are bettered there."""
    total = 0.0
    for depth in range(len(steps) - 1, -1, -1):
        total, code = steps[depth].reward + discount * total, ways.codes[depth]
        way = ways.table[code & (_WAYS - 1)]
        if total > way.value if way.code == code else depth >= first:
            way.code, way.action, way.value = code, steps[depth].action, total
