"""A way out of cycles, for policies that act without having tried the state."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.intrinsics import mix
from oomdp_lang.native.kernel import helper

_REMEMBERED, _MOST_RETURNS, _MOST_STAYS = 2**12, 6, 40


class Revisits(NamedTuple):
    """The states of the present episode."""

    visits: np.ndarray
    """Rows of a state's hash, the episode of its latest visit, and its returns in that episode."""
    latest: np.ndarray
    """The episode, and of the latest call the steps left, the state's hash, and for how long that has stayed."""


def new_revisits(has_goal: bool) -> Revisits:
    """Without a goal, to come back to a state is no sign of failure, so nothing is remembered."""
    return Revisits(np.zeros((_REMEMBERED * has_goal, 3), np.int64), np.zeros(4, np.int64))


@helper
def strays(revisits: Revisits, state: np.ndarray, steps_left: int) -> bool:
    """Whether to take any legal action. The more often an episode returns to a state, the likelier that is."""
    if not steps_left or not len(revisits.visits):
        return False
    latest, code = revisits.latest, 0
    for word in state:
        code = mix(code + word)
    if steps_left != latest[1] - 1:
        latest[0], latest[2] = latest[0] + 1, 0
    visit, stays = revisits.visits[code & (_REMEMBERED - 1)], code == latest[2]
    if visit[0] != code or visit[1] != latest[0]:
        visit[0], visit[1], visit[2] = code, latest[0], 0
    latest[1], latest[2], latest[3] = steps_left, code, (latest[3] + 1) * stays
    visit[2] += not stays or latest[3] > _MOST_STAYS
    return (mix(code + steps_left) & 2**20 - 1) % visit[2] >= _MOST_RETURNS
