"""Fits the prior by ridge regression (Hoerl and Kennard 1970) on winsorised targets.

    w = argmin Σ_s (V(s) − w · φ(s))² + state_ridge · |w|²
    u = argmin Σ_s,a (Q(s, a) − u · ψ(s, a) − c_s)² + action_ridge · |u − u₀|²

The sums are over tried actions, and each state has an intercept c_s of its own. Each move from the prior mean is then
shrunk by 1 − 1 / F, with F its ratio of signal to noise (James and Stein 1961). The residual deviations σ_V and σ_A say
how much there is to explore: a good source leaves little, and a useless one as much as no source.
"""

import math
from typing import NamedTuple

import numpy as np

from oomdp_lang.errors import OomdpError
from oomdp_lang.learning.driver import LARGEST_VALUE
from oomdp_lang.methods.auto import ensemble as regressor
from oomdp_lang.methods.auto.ensemble import new_ensemble, regressors_of
from oomdp_lang.methods.auto.prior import Prior, new_prior
from oomdp_lang.methods.auto.settings import AutoSettings
from oomdp_lang.values.policy import GreedyPolicy, TaskPolicy
from oomdp_lang.values.weights import ILLEGAL

_MOST_NUMBERS = 2**23
_BLOCK_ROWS = 512
"""BLAS would share a larger product among threads, which then spin for longer than a refit takes."""
_ROUNDING = 1e-6
"""Values that differ by less than this share are equal."""


class Fit(NamedTuple):
    """σ_V, σ_A, and R²: the share of the state values' variance that the sources explain."""

    state_deviation: float = 0.0
    action_deviation: float = 0.0
    explained: float = 0.0


def typical_size(numbers: np.ndarray) -> float:
    """The median size of those that are not 0. It takes no notice of a few huge ones."""
    sizes = np.abs(numbers[numbers != 0])
    return _lower_median(sizes) if len(sizes) else 0.0


def _lower_median(numbers: np.ndarray) -> float:
    """A refit needs several, and `np.quantile` is slow to start."""
    middle = (len(numbers) - 1) // 2
    return float(np.partition(numbers, middle)[middle])


def scale_of(source: TaskPolicy, settings: AutoSettings) -> tuple[float, float, float, float]:
    """A source's median state value and action gap, and its lowest and highest value in those terms."""
    if not isinstance(source, GreedyPolicy):
        return 0.0, 1.0, 0.0, 0.0
    rows = np.flatnonzero(source.values.frequencies)
    q = source.values.q_rows(rows[:: 1 + len(rows) // int(settings.sampled_states)])
    q = q[(q > ILLEGAL).any(axis=1)]
    if not len(q):
        return 0.0, 1.0, 0.0, 0.0
    values = q.max(axis=1, keepdims=True)
    gaps = (values - q)[(q > ILLEGAL) & (values - q > _ROUNDING * np.abs(values))]
    low, median, high = np.quantile(values, [settings.low_quantile, 0.5, 1]).tolist()
    gap = float(np.quantile(gaps, settings.gap_quantile)) if len(gaps) else max(high - low, abs(median)) or 1.0
    return median, gap, (low - median) / gap, (high - median) / gap


def trust_order(prior: Prior, unit: float, settings: AutoSettings) -> None:
    """Sets u to u₀: the sources' order of the actions, with a loss of about one unit for those they dislike."""
    if len(prior.agreement):
        prior.action_weights[:] = 0.0
        prior.action_weights[regressor.MEAN_LOSS] = settings.first_trust * unit


def thinned(prior: Prior, rows: np.ndarray) -> np.ndarray:
    """As many of these states as a fit has memory for."""
    return rows[:: 1 + len(rows) * prior.ensemble.actions.size // _MOST_NUMBERS]


def fit(prior: Prior, z_values: np.ndarray, q: np.ndarray, reward_size: float, settings: AutoSettings) -> Fit:
    """Sets the weights from a sample of states. Each has a tried action; the others are worth minus infinity."""
    values, is_compared = q.max(axis=1), (q > ILLEGAL).sum(axis=1) >= 2
    if not np.abs(values).max() < LARGEST_VALUE:
        raise OomdpError("the values diverged; lower `alpha`, or scale the rewards down")
    is_tried = q[is_compared] > ILLEGAL
    losses = _winsorised(np.where(is_tried, q[is_compared] - values[is_compared, None], 0.0), 0.0, settings)
    unit = typical_size(losses) or reward_size
    losses = _within_states(losses[:, :, None], is_tried)[:, 0]
    values = _winsorised(values, _lower_median(values), settings)
    prior.state_weights[regressor.CONSTANT] = mean = values.mean()
    values = values - mean
    value_errors, loss_errors, comparisons = values, losses, len(losses) - len(is_tried)
    if len(prior.agreement):
        of_states, of_actions = regressors_of(prior.ensemble, z_values)
        of_states = of_states[:, 1 : len(prior.state_weights)]
        centre = of_states.mean(axis=0)
        prior.state_weights[1:] = 0.0
        value_errors = _ridge(
            of_states - centre, values, prior.state_weights[1:], settings.state_ridge, len(values) - 1
        )
        prior.state_weights[regressor.CONSTANT] -= centre @ prior.state_weights[1:]
        of_actions = _within_states(of_actions[is_compared], is_tried)
        if losses.any():
            own = of_actions[:, regressor.ACTION_REGRESSORS :]
            sizes = np.linalg.norm(own, axis=0) + _ROUNDING
            prior.agreement[:] = _inner(losses, own) / np.sqrt(_inner(losses, losses)) / sizes
        trust_order(prior, unit, settings)
        of_actions = of_actions[:, : len(prior.action_weights)]
        loss_errors = _ridge(of_actions, losses, prior.action_weights, settings.action_ridge, comparisons)
    explained = 1 - (value_errors @ value_errors) / (values @ values) if values @ values else 0.0
    state_deviation = _deviation(value_errors, values, len(values), settings)
    return Fit(state_deviation, _deviation(loss_errors, losses, comparisons, settings), max(0.0, explained))


def _winsorised(numbers: np.ndarray, centre: float, settings: AutoSettings) -> np.ndarray:
    limit = settings.outlier_limit * typical_size(numbers - centre)
    return np.clip(numbers, centre - limit, centre + limit)


def _within_states(numbers: np.ndarray, is_tried: np.ndarray) -> np.ndarray:
    """For each tried action, how its numbers differ from their mean over its state's tried actions."""
    shares = is_tried / is_tried.sum(axis=1, keepdims=True)
    return (numbers - shares[:, None, :] @ numbers)[is_tried]


def _ridge(regressors: np.ndarray, targets: np.ndarray, weights: np.ndarray, ridge: float, freedom: int) -> np.ndarray:
    """Moves the weights from their prior mean towards the fit, and gives the residuals."""
    products, errors = _inner(regressors, regressors), targets - _predicted(regressors, weights)
    inverse = np.linalg.inv(products + max(ridge, _ROUNDING) * np.eye(len(weights)))
    change = inverse @ _inner(errors, regressors)
    fitted, used = _predicted(regressors, change), np.trace(inverse @ products)
    noise, signal = np.sum((errors - fitted) ** 2) / max(1.0, freedom - used), _inner(fitted, fitted)
    if signal > used * noise:
        weights += change * (1 - used * noise / signal)
    return targets - _predicted(regressors, weights)


def _blocks(samples: np.ndarray) -> list[np.ndarray]:
    return [samples[start : start + _BLOCK_ROWS] for start in range(0, max(1, len(samples)), _BLOCK_ROWS)]


def _inner(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """firstᵀ second, with a row for each sample."""
    return np.sum([ours.T @ theirs for ours, theirs in zip(_blocks(first), _blocks(second), strict=True)], axis=0)


def _predicted(regressors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.concatenate([block @ weights for block in _blocks(regressors)])


def _deviation(errors: np.ndarray, targets: np.ndarray, freedom: int, settings: AutoSettings) -> float:
    """A fit to few samples looks better than it is, so some more count as not explained at all."""
    if not freedom:
        return 0.0
    unexplained = settings.unexplained_samples / (freedom + settings.unexplained_samples)
    return math.sqrt(((1 - unexplained) * _inner(errors, errors) + unexplained * _inner(targets, targets)) / freedom)


def needs_shortlist(prior: Prior, episodes: int, settings: AutoSettings) -> bool:
    """Whether the ensemble is too large, and its members have had some episodes to show their worth."""
    return len(prior.agreement) > settings.kept_sources and episodes > settings.shortlist_episodes


def shortlisted(prior: Prior, settings: AutoSettings) -> tuple[Prior, np.ndarray]:
    """The unfitted prior of the members of a large ensemble that agreed best, and their old places."""
    whole, kept = prior.ensemble, int(settings.kept_sources)
    places = np.argsort(-prior.agreement, kind="stable")[
        : max(kept, int(len(whole.members) * settings.shortlist_share))
    ]
    smaller = new_ensemble(
        whole.options, whole.members[places], whole.scales[places], len(whole.actions), whole.settings
    )
    return new_prior(smaller, prior.use, kept), places
