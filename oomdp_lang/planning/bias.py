"""The bias of a chain: the expected total of reward less gain, as a Cesàro limit (Puterman, 8.2).

    h = r − g + P h, and in each recurrent class the stationary mean of h is 0

Relative values that miss this equation by δ are off by at most 2 δ T, where T bounds the mean time to some one state.
"""

import numpy as np

from oomdp_lang.native.intrinsics import random_unit
from oomdp_lang.native.kernel import scalar_kernel
from oomdp_lang.planning.bellman import choice_values
from oomdp_lang.planning.component_gains import Gains, by_label, component_gains, recurrent_classes
from oomdp_lang.planning.figures import PRECISION, Start, unit_of
from oomdp_lang.planning.optimum import optimise
from oomdp_lang.planning.sparse_mdp import ROUNDOFF, SparseMdp, choices_of, entries_of, target_of
from oomdp_lang.progress import Progress

_STEPS_A_STATE = 30
_NARROW = PRECISION / 100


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
    recurrent, least = chain.only(~is_transient), _NARROW * unit_of(chain)
    anchors = _frequent_states(recurrent, classes)
    with np.errstate(all="ignore"):
        values, errors = _by_relative_values(recurrent, classes, anchors, progress)
        if not (errors <= np.maximum(_NARROW * by_label(np.maximum, classes, np.abs(values) * anchors), least)).all():
            found, bounds = _by_renewals(recurrent, classes, anchors, gains, gain_errors, progress)
            values, errors = np.where(bounds < errors, found, values), np.fmin(bounds, errors)
    if not is_transient.any() or not np.isfinite(errors).all():
        return values, np.where(is_recurrent | chain.is_terminal(), errors, np.inf)
    part = _beyond_gain(chain.only(is_transient), gains, gain_errors)
    totals = optimise(_backed_up(part, values, errors), 1.0, start, progress)
    return values + totals.values, errors + totals.errors


def _beyond_gain(chain: SparseMdp, gains: np.ndarray, errors: np.ndarray) -> SparseMdp:
    owners = chain.owners()
    rewards = chain.rewards - gains[owners]
    doubts = errors[owners] + ROUNDOFF * np.abs(rewards) + (chain.reward_errors if len(chain.reward_errors) else 0.0)
    return chain._replace(rewards=rewards, reward_errors=doubts)


def _backed_up(chain: SparseMdp, values: np.ndarray, errors: np.ndarray) -> SparseMdp:
    """The chain whose rewards include the next state's value. It must list the errors of its own."""
    sizes, doubts = (choice_values(chain.paying(0.0), part, 1.0) for part in (np.abs(values), errors))
    rounding = (2 * chain.rounding + ROUNDOFF * (np.diff(chain.entry_starts) + 2)) * (np.abs(chain.rewards) + sizes)
    doubts = chain.reward_errors + rounding * (sizes > 0) + 2 * doubts
    return chain._replace(rewards=choice_values(chain, values, 1.0), reward_errors=doubts)


def _by_renewals(
    chain: SparseMdp,
    classes: np.ndarray,
    anchors: np.ndarray,
    gains: np.ndarray,
    gain_errors: np.ndarray,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """From totals until the next visit to an anchor. It takes longer, but a state seldom met spoils nothing."""
    owners, states = chain.owners(), np.flatnonzero(anchors & ~chain.is_terminal())
    is_away = ~anchors[owners]

    def totals(paid: SparseMdp) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """By state; and then for each state, over a whole round from its anchor. Each comes with its errors."""
        away = optimise(paid.only(is_away), 1.0, Start(states, np.ones(len(states)), 0.0), progress)
        rounds, found = _backed_up(paid.only(~is_away), away.values, away.errors), np.zeros((2, len(classes)))
        found[:, classes[states]] = rounds.rewards, rounds.reward_errors
        return away.values, away.errors, found[0, classes], found[1, classes]

    values, errors, _, _ = totals(_beyond_gain(chain, gains, gain_errors))
    if not np.isfinite(errors).all():
        return values, np.full(len(values), np.inf)
    _, _, total, total_error = totals(chain._replace(rewards=values[owners], reward_errors=errors[owners]))
    _, _, time, time_error = totals(chain._replace(rewards=np.ones(len(owners)), reward_errors=np.zeros(len(owners))))
    mean = total / np.maximum(time, 1.0)
    errors += (total_error + np.abs(mean) * time_error) / np.maximum(time - time_error, 1.0)
    return values - mean, errors + 2 * ROUNDOFF * (np.abs(values) + np.abs(mean))


def _by_relative_values(
    chain: SparseMdp, classes: np.ndarray, anchors: np.ndarray, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    own = component_gains(chain, classes, np.arange(len(chain.rewards)), progress, refines=False)
    mean = stationary_mean(chain, classes, own.relative, progress)
    missed = np.where(own.residuals > 0, 2 * own.residuals * _time_to(anchors, chain, classes, progress), 0.0)
    largest = by_label(np.maximum, classes, np.abs(own.relative))
    return own.relative - mean.values, np.nan_to_num(
        missed + mean.errors + 4 * ROUNDOFF * largest, nan=np.inf, posinf=np.inf
    )


def _frequent_states(chain: SparseMdp, classes: np.ndarray) -> np.ndarray:
    """Marks one in each class, its anchor: that which a long random walk visits most."""
    states, visits = np.arange(chain.state_count), np.zeros(chain.state_count)
    firsts, sizes = np.unique(classes, return_index=True, return_counts=True)[1:]
    _walk(chain, firsts, _STEPS_A_STATE * sizes, np.ones(1, np.int64), visits)
    tops = np.where(visits == by_label(np.maximum, classes, visits), states, -1)
    return states == by_label(np.maximum, classes, tops)


@scalar_kernel
def _walk(chain: SparseMdp, firsts: np.ndarray, lengths: np.ndarray, generator: np.ndarray, visits: np.ndarray) -> None:
    """It leaves out the steps that stay, and counts their mean number."""
    for walk in range(len(firsts)):
        state = int(firsts[walk])
        for _ in range(lengths[walk] * len(choices_of(chain, state))):
            here, leaving = state, 0.0
            for entry in entries_of(chain, chain.choice_starts[here]):
                leaving += chain.probabilities[entry] * (target_of(chain, entry) != here)
            left = random_unit(generator) * leaving
            for entry in entries_of(chain, chain.choice_starts[here]):
                if left >= 0 and target_of(chain, entry) != here:
                    state, left = target_of(chain, entry), left - chain.probabilities[entry]
            visits[here] += 1 / leaving


def _time_to(anchors: np.ndarray, chain: SparseMdp, classes: np.ndarray, progress: Progress) -> np.ndarray:
    """A bound for each class. If only its anchor pays, each other step raises the relative value by the gain."""
    visits = stationary_mean(chain, classes, 1.0 * anchors, progress)
    span = by_label(np.maximum, classes, visits.relative) - by_label(np.minimum, classes, visits.relative)
    least = visits.values - visits.errors - visits.residuals
    return np.where(least > 0, 2 * span / least, np.inf)
