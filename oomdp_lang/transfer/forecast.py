"""Forecasts what an untried action is worth, by regressing the values learned so far on the panel's cues.

One regression gives a state's value, and one how its actions differ. What they leave unexplained says how much there
is to explore. So a good source ends exploration early, and a misleading one loses its weight.
"""

import math
from typing import NamedTuple

import numpy as np

from oomdp_lang.errors import OomdpError
from oomdp_lang.learning.driver import LARGEST_VALUE
from oomdp_lang.learning.usage import OptionUse, count_use
from oomdp_lang.native.kernel import helper
from oomdp_lang.transfer import panel as cue
from oomdp_lang.transfer.panel import Panel, cues_of, favours, new_panel, read_cues
from oomdp_lang.values.weights import CLOSED

KEPT_MEMBERS = 16
NOBODY = -1
_STATE_RIDGE, _ACTION_RIDGE = 3.0, 0.7
_MOST_CUES = 2**23
_OTHER_UNIT = 4.0
_FULL_SHARE = 0.5
_WORST_LOSS = 3.0
"""In mean losses. A cliff counts as no worse."""


class Forecast(NamedTuple):
    panel: Panel
    state_weights: np.ndarray
    action_weights: np.ndarray
    agreement: np.ndarray
    """By member, how well its losses correlate with the learned ones."""
    advantages: np.ndarray
    """Those of the state that was forecast last. The best open action has 0."""
    use: OptionUse
    source_rewards: np.ndarray
    unit: np.ndarray
    """One number: what a unit of the sources' rewards is worth in the target."""


class Spread(NamedTuple):
    """The deviations of the learned values from the forecast."""

    of_states: float = 0.0
    of_actions: float = 0.0


def new_forecast(panel: Panel, use: OptionUse, source_rewards: np.ndarray, unit: float = 1.0) -> Forecast:
    agreement, advantages = np.ones(len(panel.members)), np.zeros(len(panel.action_cues))
    return Forecast(panel, *_first_weights(panel, unit), agreement, advantages, use, source_rewards, np.array([unit]))


def _first_weights(panel: Panel, unit: float) -> tuple[np.ndarray, np.ndarray]:
    """They take the sources at their word. Only the first members have weights of their own."""
    own, scale = min(len(panel.members), KEPT_MEMBERS), panel.scale
    if not own:
        return np.zeros(1), np.zeros(0)
    state_weights, action_weights = np.zeros(cue.STATE_CUES + own), np.zeros(cue.ACTION_CUES + own)
    state_weights[[cue.CONSTANT, cue.MEAN_VALUE]] = scale.usual, scale.gap
    action_weights[[cue.MEAN_LOSS, cue.LOSS_AT_BEST]] = scale.gap
    action_weights[cue.FULL_LOSS] = _FULL_SHARE * (scale.high - scale.low) / cue.FULL_RANGE
    return unit * state_weights, unit * action_weights


def convert(forecast: Forecast, rewards: np.ndarray) -> bool:
    """Where the target's rewards are all far larger or smaller than the sources', it starts again in their unit.

    A fit would not mend that, since the values that it fits grew out of the forecast. Says whether it did.
    """
    ours, theirs = np.abs(rewards[rewards != 0]), np.abs(forecast.source_rewards[forecast.source_rewards != 0])
    if not len(ours) or not len(theirs):
        return False
    is_apart = max(ours.min() / theirs.max(), theirs.min() / ours.max()) > _OTHER_UNIT
    unit = float(np.median(ours) / np.median(theirs)) if is_apart else 1.0
    if 1 / _OTHER_UNIT <= unit / forecast.unit[0] <= _OTHER_UNIT:
        return False
    forecast.unit[0] = unit
    forecast.state_weights[:], forecast.action_weights[:] = _first_weights(forecast.panel, unit)
    return True


@helper
def foresee(forecast: Forecast, ratings: np.ndarray, values: np.ndarray) -> float:
    """Gives a state's value, and sets its advantages. Its learned values only say which actions are open."""
    panel, value, best = forecast.panel, 0.0, CLOSED
    if not len(ratings):
        return forecast.state_weights[cue.CONSTANT]
    read_cues(panel, ratings)
    for number in range(len(forecast.state_weights)):
        value += forecast.state_weights[number] * panel.state_cues[number]
    for action in range(len(forecast.advantages)):
        advantage = 0.0
        for number in range(len(forecast.action_weights)):
            advantage += forecast.action_weights[number] * panel.action_cues[action, number]
        forecast.advantages[action], best = advantage, best if values[action] == CLOSED else max(best, advantage)
    for action in range(len(forecast.advantages)):
        forecast.advantages[action] -= best
    return value


@helper
def backer(forecast: Forecast, ratings: np.ndarray, action: int) -> int:
    """Of the members that favour an action, the one that has agreed best with experience."""
    found, most = NOBODY, 0.0
    for member in range(len(ratings)):
        if forecast.agreement[member] > most and favours(ratings[member], action):
            found, most = member, forecast.agreement[member]
    return found


@helper
def credit(forecast: Forecast, member: int, episode: int) -> None:
    if member != NOBODY:
        count_use(forecast.use, episode, forecast.panel.members[np.uint64(member)])


def fit(forecast: Forecast, ratings: np.ndarray, q: np.ndarray) -> Spread:
    """Sets the weights from a sample of states. Each has a tried action, and the others are closed."""
    stride = 1 + len(q) * forecast.panel.action_cues.size // _MOST_CUES
    ratings, q = ratings[::stride].copy(), q[::stride]
    values, is_compared = q.max(axis=1), (q > CLOSED).sum(axis=1) >= 2
    if not np.abs(values).max() < LARGEST_VALUE:
        raise OomdpError("the values diverged; lower `alpha`, or scale the rewards down")
    is_tried = q[is_compared] > CLOSED
    losses = np.where(is_tried, q[is_compared] - values[is_compared, None], 0.0)
    losses = np.maximum(losses, _WORST_LOSS * losses.sum() / max(1, is_tried.sum()))
    losses, mean = _within_states(losses[:, :, None], is_tried)[:, 0], values.mean()
    values -= mean
    forecast.state_weights[cue.CONSTANT] = mean
    if len(forecast.agreement):
        first_state, first_action = _first_weights(forecast.panel, forecast.unit[0])
        state_cues, action_cues = cues_of(forecast.panel, ratings)
        centre = state_cues[:, 1 : len(first_state)].mean(axis=0)
        state_cues = state_cues[:, 1 : len(first_state)] - centre
        forecast.state_weights[1:], values = _ridge(state_cues, values, first_state[1:], _STATE_RIDGE)
        forecast.state_weights[cue.CONSTANT] -= centre @ forecast.state_weights[1:]
        action_cues = _within_states(action_cues[is_compared], is_tried)
        if losses.any():
            own = action_cues[:, cue.ACTION_CUES :]
            forecast.agreement[:] = losses @ own / np.linalg.norm(losses) / (np.linalg.norm(own, axis=0) + 1e-9)
        forecast.action_weights[:], losses = _ridge(
            action_cues[:, : len(first_action)], losses, first_action, _ACTION_RIDGE
        )
    return Spread(
        math.sqrt(values @ values / len(values)), math.sqrt(losses @ losses / max(1, len(losses) - len(is_tried)))
    )


def _within_states(numbers: np.ndarray, is_tried: np.ndarray) -> np.ndarray:
    """For each tried action, how its numbers differ from their mean over its state's tried actions."""
    shares = is_tried / is_tried.sum(axis=1, keepdims=True)
    return (numbers - shares[:, None, :] @ numbers)[is_tried]


def _ridge(cues: np.ndarray, targets: np.ndarray, first: np.ndarray, ridge: float) -> tuple[np.ndarray, np.ndarray]:
    """The weights, drawn towards the first ones, and the residuals."""
    weights = first + np.linalg.solve(cues.T @ cues + ridge * np.eye(len(first)), (targets - cues @ first) @ cues)
    return weights, targets - cues @ weights


def shortlisted(forecast: Forecast) -> tuple[Forecast, np.ndarray]:
    """The forecast of the members of a large panel that agreed best, not yet fitted, and their old places."""
    panel = forecast.panel
    places = np.argsort(-forecast.agreement, kind="stable")[: max(KEPT_MEMBERS, len(panel.members) * 3 // 4)]
    smaller = new_panel(panel.options, panel.members[places], panel.scale, len(panel.action_cues))
    return new_forecast(smaller, forecast.use, forecast.source_rewards, forecast.unit[0]), places
