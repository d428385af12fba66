"""The regression prior: a linear prediction of action values from the ensemble's regressors φ and ψ.

    Q₀(s, a) = V₀(s) + A₀(s, a),    V₀(s) = w · φ(s),    A₀(s, a) = u · ψ(s, a) − max over legal b of u · ψ(s, b)

The split into a value and an advantage is Baird's (1993). regression.py fits w and u.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.usage import OptionUse, count_use
from oomdp_lang.methods.auto.ensemble import ACTION_REGRESSORS, CONSTANT, Ensemble, favours, read_regressors
from oomdp_lang.native.kernel import helper
from oomdp_lang.values.weights import ILLEGAL

NOBODY = -1


class Prior(NamedTuple):
    """The weights w and u, and what is needed to credit a step to a source."""

    ensemble: Ensemble
    state_weights: np.ndarray
    action_weights: np.ndarray
    agreement: np.ndarray
    """By member, how well its losses correlate with the learned ones."""
    advantages: np.ndarray
    """By slot, A₀ in the state that was predicted last."""
    use: OptionUse


def new_prior(ensemble: Ensemble, use: OptionUse, most_weighted: int) -> Prior:
    """A prior of zero. Only so many of the first members have weights of their own."""
    members, (actions, _) = len(ensemble.members), ensemble.actions.shape
    own = min(members, most_weighted)
    weights = np.zeros(len(ensemble.state) - members + own), np.zeros(ACTION_REGRESSORS + own if members else 0)
    return Prior(ensemble, *weights, np.ones(members), np.zeros(actions), use)


@helper
def predict(prior: Prior, z_values: np.ndarray, values: np.ndarray) -> float:
    """Gives V₀ and sets A₀. The state's learned values only say which actions are legal."""
    ensemble, value, best = prior.ensemble, 0.0, ILLEGAL
    if not len(z_values):
        return prior.state_weights[CONSTANT]
    read_regressors(ensemble, z_values)
    for number in range(len(prior.state_weights)):
        value += prior.state_weights[number] * ensemble.state[number]
    for action in range(z_values.shape[1] - 1):
        advantage = 0.0
        for number in range(len(prior.action_weights)):
            advantage += prior.action_weights[number] * ensemble.actions[action, number]
        prior.advantages[action], best = advantage, best if values[action] == ILLEGAL else max(best, advantage)
    for action in range(z_values.shape[1] - 1):
        prior.advantages[action] -= best
    return value


@helper
def credited_source(prior: Prior, z_values: np.ndarray, action: int) -> int:
    """Of the members that favour an action, the one that has agreed best with experience."""
    found, most = NOBODY, 0.0
    for member in range(len(z_values)):
        if prior.agreement[member] > most and favours(z_values[member], action):
            found, most = member, prior.agreement[member]
    return found


@helper
def credit(prior: Prior, member: int, episode: int) -> None:
    """Counts a step as taken under a member's policy."""
    if member != NOBODY:
        count_use(prior.use, episode, prior.ensemble.members[np.uint64(member)])
