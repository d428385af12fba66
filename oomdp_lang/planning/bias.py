"""The bias of a chain: the expected total of reward less gain, as a Cesàro limit (Puterman, 8.2).

    h = r − g + P h, and in each recurrent class the stationary mean of h is 0

Relative values that miss this equation by δ are off by at most 2 δ T, where T bounds the mean time to some one state.
"""

import numpy as np

from oomdp_lang.planning.bellman import choice_values
from oomdp_lang.planning.component_gains import Gains, by_label, component_gains, recurrent_classes
from oomdp_lang.planning.figures import Start
from oomdp_lang.planning.iteration import Progress
from oomdp_lang.planning.optimum import optimise
from oomdp_lang.planning.sparse_mdp import ROUNDOFF, SparseMdp
from oomdp_lang.planning.structure import links

_SPREADING_STEPS = 100


def stationary_mean(chain: SparseMdp, classes: np.ndarray, values: np.ndarray, progress: Progress) -> Gains:
    """Of some values by state, in a chain that has only recurrent classes."""
    paid = chain._replace(rewards=values[chain.owners()], reward_errors=np.zeros(0))
    return component_gains(paid, classes, np.arange(len(chain.rewards)), progress, refines=False)


def bias_of(
    chain: SparseMdp, gains: np.ndarray, gain_errors: np.ndarray, start: Start, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """By state, with its errors."""
    classes, is_recurrent = recurrent_classes(chain, chain.first_choices())
    is_transient = ~is_recurrent[chain.owners()]
    with np.errstate(all="ignore"):
        values, errors = _recurrent(chain.only(~is_transient), classes, progress)
    if not is_transient.any() or not np.isfinite(errors).all():
        return values, np.where(is_recurrent | chain.is_terminal(), errors, np.inf)
    part = chain.only(is_transient)
    owners, unpaid = part.owners(), part.paying(0.0)
    sizes = np.abs(part.rewards) + np.abs(gains[owners]) + choice_values(unpaid, np.abs(values), 1.0)
    rounding = (2 * part.rounding + ROUNDOFF * (np.diff(part.entry_starts) + 2)) * sizes
    doubts = rounding + gain_errors[owners] + 2 * choice_values(unpaid, errors, 1.0)
    doubts += part.reward_errors if len(part.reward_errors) else 0.0
    part = part._replace(rewards=choice_values(part, values, 1.0) - gains[owners], reward_errors=doubts)
    totals = optimise(part, 1.0, start, progress)
    return values + totals.values, errors + totals.errors


def _recurrent(chain: SparseMdp, classes: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
    own = component_gains(chain, classes, np.arange(len(chain.rewards)), progress, refines=False)
    mean = stationary_mean(chain, classes, own.relative, progress)
    missed = np.where(own.residuals > 0, 2 * own.residuals * _time_to_one_state(chain, classes, progress), 0.0)
    largest = by_label(np.maximum, classes, np.abs(own.relative))
    return own.relative - mean.values, np.nan_to_num(
        missed + mean.errors + 4 * ROUNDOFF * largest, nan=np.inf, posinf=np.inf
    )


def _time_to_one_state(chain: SparseMdp, classes: np.ndarray, progress: Progress) -> np.ndarray:
    """For each class. If a frequent state pays 1, every other step raises the relative value by at least the gain."""
    shares, steps = np.ones(chain.state_count), links(chain, np.asarray(chain.probabilities)).T
    for _ in range(_SPREADING_STEPS):
        shares = (shares + steps @ shares) / 2
    states = np.arange(chain.state_count)
    tops = np.where(shares == by_label(np.maximum, classes, shares), states, -1)
    visits = stationary_mean(chain, classes, 1.0 * (states == by_label(np.maximum, classes, tops)), progress)
    span = by_label(np.maximum, classes, visits.relative) - by_label(np.minimum, classes, visits.relative)
    least = visits.values - visits.errors - visits.residuals
    return np.where(least > 0, 2 * span / least, np.inf)
