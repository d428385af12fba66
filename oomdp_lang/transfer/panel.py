"""The sources and mappings that `auto` asks about a state, and the cues that their ratings give."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.transfer.adviser import FINISHED
from oomdp_lang.values.options import Options, advice_for_chosen, choose_images, take_estimate
from oomdp_lang.values.policy import Policy
from oomdp_lang.values.weights import CLOSED

CONSTANT, MEAN_VALUE, BEST_VALUE, WORST_VALUE, FINISHED_SHARE, SILENT_SHARE, STATE_CUES = range(7)
MEAN_LOSS, FULL_LOSS, VOTES, LOSS_AT_BEST, LOSS_AT_WORST, LEAST_LOSS, UNRATED, ACTION_CUES = range(8)
"""After the cues of the whole panel, each member has one of its own."""
FULL_RANGE = 3.0
"""A full loss is not squashed. It is minus this much where it spans the sources' values."""

_SAMPLED_ROWS = 2000
_NO_OPINION = -0.25
_UNRATED_LOSS = -0.5
_TIE = 0.03


class Scale(NamedTuple):
    """Of the sources' values."""

    low: float
    usual: float
    high: float
    gap: float
    """What a slightly worse action loses."""


class Panel(NamedTuple):
    options: Options
    members: np.ndarray
    """The options that are still asked."""
    scale: Scale
    state_cues: np.ndarray
    action_cues: np.ndarray
    extremes: np.ndarray
    """By action, its highest and its lowest rating."""


def new_panel(options: Options, members: np.ndarray, scale: Scale, actions: int) -> Panel:
    size = len(members)
    state_cues, action_cues = np.ones(STATE_CUES + size if size else 1), np.zeros((actions, ACTION_CUES + size))
    return Panel(options, members, scale, state_cues, action_cues, np.zeros((actions, 2)))


def scale_of(sources: Sequence[Policy]) -> Scale:
    values, gaps = [np.zeros(0)], [np.zeros(0)]
    for source in sources:
        rows = np.flatnonzero(source.values.frequencies)
        q = source.values.q[rows[:: 1 + len(rows) // _SAMPLED_ROWS]]
        q = q[(q > CLOSED).any(axis=1)]
        values.append(q.max(axis=1, initial=CLOSED))
        gaps.append((values[-1][:, None] - q)[q > CLOSED])
    value, gap = np.concatenate(values), np.concatenate(gaps)
    if not len(value):
        return Scale(0.0, 0.0, 0.0, 1.0)
    gap = gap[gap > 1e-9 * np.abs(value).mean()]
    low, usual, high = np.quantile(value, [0.02, 0.5, 1]).tolist()
    return Scale(low, usual, high, float(np.quantile(gap, 0.35)) if len(gap) else high - low or 1.0)


def new_ratings(rows: int, members: int, actions: int) -> np.ndarray:
    """By state and member: its value of each action, and then whether its own task is finished there."""
    return np.empty((rows, members, actions + 1), np.float32)


@helper
def ask(panel: Panel, store: Any, state: np.ndarray, order: np.ndarray, ratings: np.ndarray) -> None:
    """Rates the choices at the store's latest spot, which numbers the objects in this order."""
    options, actions = panel.options, len(store.mask)
    for member in range(len(panel.members)):
        choose_images(options, options.objects[panel.members[member]], order)
        ratings[member, actions] = advice_for_chosen(options, panel.members[member], state, store.mask) == FINISHED
        for action in range(actions):
            ratings[member, action] = CLOSED
        for action in range(actions):
            rating = take_estimate(options.estimates, action, CLOSED)
            if rating != CLOSED:
                choice = np.uint64(store.choice_of(action))
                ratings[member, choice] = max(ratings[member, choice], (rating - panel.scale.usual) / panel.scale.gap)


@helper
def _squashed(loss: float) -> float:
    """A source knows little about its worst actions, so they must not outweigh the rest."""
    return loss / (1 - loss)


@helper
def favours(ratings: np.ndarray, action: int) -> bool:
    """Whether one member's ratings put this action first."""
    for other in range(len(ratings) - 1):
        if ratings[other] > ratings[action]:
            return False
    return ratings[action] != CLOSED


@helper
def read_cues(panel: Panel, ratings: np.ndarray) -> None:
    """Sets the panel's cues from one state's ratings. Values are in gaps, from the sources' usual one."""
    scale, cues, members, actions = panel.scale, panel.action_cues, len(ratings), len(panel.action_cues)
    low, high = (scale.low - scale.usual) / scale.gap, (scale.high - scale.usual) / scale.gap
    speakers, finished, total, highest, lowest = 0, 0, 0.0, CLOSED, np.inf
    for action in range(actions):
        cues[action, MEAN_LOSS] = cues[action, FULL_LOSS] = cues[action, VOTES] = cues[action, UNRATED] = 0.0
        cues[action, LEAST_LOSS], panel.extremes[action, 0], panel.extremes[action, 1] = -1.0, CLOSED, np.inf
    for member in range(members):
        best, worst = CLOSED, np.inf
        for action in range(actions):
            rating = ratings[member, action]
            best, worst = max(best, rating), worst if rating == CLOSED else min(worst, rating)
        value = high if ratings[member, actions] else 0.0
        if best != CLOSED:
            value = min(max(best, low), high)
            speakers, highest, lowest = speakers + 1, max(highest, value), min(lowest, value)
        panel.state_cues[STATE_CUES + member], total = value, total + value
        finished += ratings[member, actions] != 0
        for action in range(actions):
            rating, loss = ratings[member, action], _NO_OPINION
            if rating != CLOSED:
                loss = _squashed(rating - best)
                cues[action, MEAN_LOSS] += loss
                cues[action, FULL_LOSS] += max((rating - best) / max(1.0, high - low), -1.0) * FULL_RANGE
                cues[action, VOTES] += best - rating <= _TIE * min(best - worst, 1.0)
                cues[action, UNRATED] += 1
                cues[action, LEAST_LOSS] = max(cues[action, LEAST_LOSS], loss)
                panel.extremes[action, 0] = max(panel.extremes[action, 0], rating)
                panel.extremes[action, 1] = min(panel.extremes[action, 1], rating)
            cues[action, ACTION_CUES + member] = loss
    state = panel.state_cues
    state[MEAN_VALUE] = total / members
    state[BEST_VALUE], state[WORST_VALUE] = (highest, lowest) if speakers else (total / members, total / members)
    state[FINISHED_SHARE], state[SILENT_SHARE] = finished / members, (members - speakers - finished) / members
    _compare_actions(panel, speakers)


@helper
def _compare_actions(panel: Panel, speakers: int) -> None:
    """Turns the sums over the members into the cues of the whole panel."""
    cues, extremes, at_best, at_worst = panel.action_cues, panel.extremes, CLOSED, CLOSED
    for action in range(len(cues)):
        if cues[action, UNRATED]:
            at_best, at_worst = max(at_best, extremes[action, 0]), max(at_worst, extremes[action, 1])
    for action in range(len(cues)):
        own, raters = cues[action], cues[action, UNRATED]
        own[UNRATED] = not raters
        if raters:
            own[MEAN_LOSS], own[VOTES] = own[MEAN_LOSS] / raters, own[VOTES] / speakers
            own[FULL_LOSS] /= raters
            own[LOSS_AT_BEST] = _squashed(extremes[action, 0] - at_best)
            own[LOSS_AT_WORST] = _squashed(extremes[action, 1] - at_worst)
        else:
            own[MEAN_LOSS] = own[LOSS_AT_BEST] = own[LOSS_AT_WORST] = own[LEAST_LOSS] = _UNRATED_LOSS


def cues_of(panel: Panel, ratings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The state cues and the action cues of many states."""
    found = np.ones((len(ratings), len(panel.state_cues))), np.zeros((len(ratings), *panel.action_cues.shape))
    _read_all(panel, ratings, *found)
    return found


@kernel
def _read_all(panel: Panel, ratings: np.ndarray, state_cues: np.ndarray, action_cues: np.ndarray) -> None:
    for row in range(len(ratings)):
        read_cues(panel, ratings[row])
        for cue in range(state_cues.shape[1]):
            state_cues[row, cue] = panel.state_cues[cue]
        for action in range(action_cues.shape[1]):
            for cue in range(action_cues.shape[2]):
                action_cues[row, action, cue] = panel.action_cues[action, cue]
