"""Checks a learned policy against its run. After a short run, values can circle where the learner found a way out."""

import sys
from dataclasses import replace

import numpy as np

from oomdp_lang.learning.objectives import episode_scores
from oomdp_lang.learning.rollouts import play
from oomdp_lang.methods.fallback.acting import AdvisedValues, policy_with
from oomdp_lang.runtime.compiled import Fault
from oomdp_lang.values.policy import GreedyPolicy, TransferPolicy

_FEWEST_EPISODES, _MOST_EPISODES = 3, 30
_SHORTFALL = 0.05
_FREQUENCIES = (100.0, 400.0, sys.float_info.max)


def validated(policy: GreedyPolicy, late_returns: np.ndarray, seed: int) -> tuple[GreedyPolicy, int]:
    """If it earns less than the run's last episodes, the best of those that ask their sources in more states.

    With it come the steps that the check took.
    """
    if not isinstance(policy, TransferPolicy) or not isinstance(policy.acting, AdvisedValues):
        return policy, 0
    advice, shown = policy.acting.advice, float(late_returns.mean())
    episodes, steps = int(np.clip(len(late_returns), _FEWEST_EPISODES, _MOST_EPISODES)), 0
    earned = dict[GreedyPolicy, float]()
    for frequency in (advice.least_frequency, *(each for each in _FREQUENCIES if each > advice.least_frequency)):
        candidate = policy_with(
            replace(advice, least_frequency=frequency), policy.task, policy.values, policy.experience
        )
        try:
            log = play(candidate, episodes, None, seed)
        except Fault:  # The run itself met no fault, and must not be lost to this check.
            break
        scores = episode_scores(policy.task, log)
        earned[candidate], steps = float(scores.mean()), steps + int(log["steps"].sum())
        noise = np.sqrt(late_returns.var() / len(late_returns) + scores.var() / episodes)
        if earned[candidate] >= shown - _SHORTFALL * abs(shown) - min(noise, abs(shown) / 2):
            break
    return max(earned, key=earned.__getitem__, default=policy), steps
