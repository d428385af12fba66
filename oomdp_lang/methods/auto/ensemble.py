"""The source ensemble: every mapped source values a state's actions, and those values give the prior's regressors.

A mapped source m is a source policy with one object mapping (MacGlashan 2013, chapter 3). Its values are standardised,

    z_m(s, a) = (Q_m(map(s), a) − the source's median state value) / the source's action gap,

so no regressor has the unit of a source's rewards. With d = z_m(s, a) − max z_m(s, ·), an action's loss is d / (1 − d).
That lies between −1 and 0, so an entry that still holds its initial value counts only as "worse".
"""

from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.methods.opt.tops import FINISHED
from oomdp_lang.native.kernel import helper, kernel
from oomdp_lang.values.options import Options, action_under_map, map_objects, take_estimate
from oomdp_lang.values.weights import ILLEGAL

CONSTANT, MEAN_VALUE, BEST_VALUE, WORST_VALUE, FINISHED_SHARE, SILENT_SHARE, STATE_REGRESSORS = range(7)
MEAN_LOSS, FULL_LOSS, VOTES, LOSS_AT_BEST, LOSS_AT_WORST, LEAST_LOSS, UNVALUED, ACTION_REGRESSORS = range(8)
"""After the regressors of the whole ensemble, each mapped source has one of its own."""
_LARGEST_Z = 1e30
"""It must fit a 32-bit float."""

SCALE = np.dtype([(name, "f8") for name in ("median", "gap", "low", "high")])
"""Of a source's state values. The lowest and the highest are standardised."""


class Ensemble(NamedTuple):
    """The mapped sources, and the regressors of the state that was read last."""

    options: Options
    members: np.ndarray
    """The options that are still asked."""
    scales: np.ndarray
    """By member."""
    state: np.ndarray
    actions: np.ndarray
    extremes: np.ndarray
    """By action, its highest and its lowest z."""
    settings: np.ndarray


def new_ensemble(
    options: Options, members: np.ndarray, scales: np.ndarray, actions: int, settings: np.ndarray
) -> Ensemble:
    """The ensemble of these options."""
    size = len(members)
    regressors = np.ones(STATE_REGRESSORS + size if size else 1), np.zeros((actions, ACTION_REGRESSORS + size))
    return Ensemble(options, members, scales, *regressors, np.zeros((actions, 2)), settings)


def new_z_values(rows: int, members: int, actions: int) -> np.ndarray:
    """By state and member: z of each action, and then whether the member's own task is finished there."""
    return np.empty((rows, members, actions + 1), np.float32)


@helper
def read_sources(
    ensemble: Ensemble, store: Any, handle: int, state: np.ndarray, order: np.ndarray, z_values: np.ndarray
) -> None:
    """Sets the z-values in the store's latest state, by slot. The state numbers the objects in this order."""
    options, slots = ensemble.options, z_values.shape[1] - 1
    for member in range(len(ensemble.members)):
        option, scale = ensemble.members[member], ensemble.scales[member]
        map_objects(options, options.objects[option], order)
        z_values[member, slots] = action_under_map(options, option, state, store.mask) == FINISHED
        for slot in range(slots):
            z_values[member, slot] = ILLEGAL
        for action in range(len(store.mask)):
            value = take_estimate(options.estimates, action, ILLEGAL)
            if value != ILLEGAL:
                place = np.uint64(store.slot_count(handle, store.choice_of(action)))
                z = min(max((value - scale.median) / scale.gap, -_LARGEST_Z), _LARGEST_Z)
                z_values[member, place] = max(z_values[member, place], z)


@helper
def favours(z_values: np.ndarray, action: int) -> bool:
    """Whether one member's z-values put this action first."""
    for other in range(len(z_values) - 1):
        if z_values[other] > z_values[action]:
            return False
    return z_values[action] != ILLEGAL


@helper
def _squashed(loss: float) -> float:
    return loss / (1 - loss)


@helper
def read_regressors(ensemble: Ensemble, z_values: np.ndarray) -> None:
    """Sets the ensemble's regressors from one state's z-values."""
    sums, extremes, members, actions = ensemble.actions, ensemble.extremes, len(z_values), z_values.shape[1] - 1
    settings = ensemble.settings[0]
    speakers, finished, total, highest, lowest = 0, 0, 0.0, ILLEGAL, np.inf
    for action in range(actions):
        sums[action, MEAN_LOSS] = sums[action, FULL_LOSS] = sums[action, VOTES] = sums[action, UNVALUED] = 0.0
        sums[action, LEAST_LOSS], extremes[action, 0], extremes[action, 1] = -1.0, ILLEGAL, np.inf
    for member in range(members):
        best, worst, scale = ILLEGAL, np.inf, ensemble.scales[member]
        span = max(1.0, scale.high - scale.low)
        for action in range(actions):
            z = z_values[member, action]
            best, worst = max(best, z), worst if z == ILLEGAL else min(worst, z)
        value = scale.high / span if z_values[member, actions] else 0.0
        if best != ILLEGAL:
            value = min(max(best, scale.low), scale.high) / span
            speakers, highest, lowest = speakers + 1, max(highest, value), min(lowest, value)
        ensemble.state[STATE_REGRESSORS + member], total = value, total + value
        finished += z_values[member, actions] != 0
        for action in range(actions):
            z, loss = z_values[member, action], -settings.unrated_loss / 2
            if z != ILLEGAL:
                loss = _squashed(z - best)
                sums[action, MEAN_LOSS] += loss
                sums[action, FULL_LOSS] += max((z - best) / span, -1.0) * settings.full_loss
                sums[action, VOTES] += best - z <= settings.vote_margin * min(best - worst, 1.0)
                sums[action, UNVALUED] += 1
                sums[action, LEAST_LOSS] = max(sums[action, LEAST_LOSS], loss)
                extremes[action, 0] = max(extremes[action, 0], z)
                extremes[action, 1] = min(extremes[action, 1], z)
            sums[action, ACTION_REGRESSORS + member] = loss
    state = ensemble.state
    state[MEAN_VALUE] = total / members
    state[BEST_VALUE], state[WORST_VALUE] = (highest, lowest) if speakers else (total / members, total / members)
    state[FINISHED_SHARE], state[SILENT_SHARE] = finished / members, (members - speakers - finished) / members
    _compare_actions(ensemble, actions, speakers)


@helper
def _compare_actions(ensemble: Ensemble, actions: int, speakers: int) -> None:
    """Turns the sums over the members into the regressors of the whole ensemble."""
    sums, extremes, at_best, at_worst = ensemble.actions, ensemble.extremes, ILLEGAL, ILLEGAL
    unrated_loss = ensemble.settings[0].unrated_loss
    for action in range(actions):
        if sums[action, UNVALUED]:
            at_best, at_worst = max(at_best, extremes[action, 0]), max(at_worst, extremes[action, 1])
    for action in range(actions):
        own, voters = sums[action], sums[action, UNVALUED]
        own[UNVALUED] = not voters
        if voters:
            own[MEAN_LOSS], own[VOTES] = own[MEAN_LOSS] / voters, own[VOTES] / speakers
            own[FULL_LOSS] /= voters
            own[LOSS_AT_BEST] = _squashed(extremes[action, 0] - at_best)
            own[LOSS_AT_WORST] = _squashed(extremes[action, 1] - at_worst)
        else:
            own[MEAN_LOSS] = own[LOSS_AT_BEST] = own[LOSS_AT_WORST] = own[LEAST_LOSS] = -unrated_loss


def regressors_of(ensemble: Ensemble, z_values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The state regressors and the action regressors of many states."""
    found = np.ones((len(z_values), len(ensemble.state))), np.zeros((len(z_values), *ensemble.actions.shape))
    _read_all(ensemble, z_values, *found)
    return found


@kernel
def _read_all(ensemble: Ensemble, z_values: np.ndarray, of_states: np.ndarray, of_actions: np.ndarray) -> None:
    for row in range(len(z_values)):
        read_regressors(ensemble, z_values[row])
        for number in range(of_states.shape[1]):
            of_states[row, number] = ensemble.state[number]
        for action in range(of_actions.shape[1]):
            for number in range(of_actions.shape[2]):
                of_actions[row, action, number] = ensemble.actions[action, number]
