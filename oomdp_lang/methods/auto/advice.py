"""The prior as part of a policy: in a state that it never saw, `auto` takes the action of the highest A₀."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.usage import new_option_use
from oomdp_lang.methods.auto.ensemble import SCALE, new_ensemble, new_z_values, read_sources
from oomdp_lang.methods.auto.prior import Prior, new_prior, predict
from oomdp_lang.methods.auto.settings import AutoSettings
from oomdp_lang.methods.fallback.advice import StateView, look_at
from oomdp_lang.native.intrinsics import array_at, load
from oomdp_lang.native.kernel import Closure, Context
from oomdp_lang.values.options import Options
from oomdp_lang.values.policy import UNKNOWN
from oomdp_lang.values.weights import ILLEGAL

_SETTINGS = ("vote_margin", "full_loss", "unrated_loss")
"""Those on which the regressors depend."""


def arrays_of(prior: Prior) -> dict[str, np.ndarray]:
    """A copy of all that A₀ needs beside the sources."""
    ensemble = prior.ensemble
    return {
        "members": ensemble.members.copy(),
        "scales": np.array(ensemble.scales.tolist()),
        "weights": prior.action_weights.copy(),
        "settings": np.array([ensemble.settings[0][name] for name in _SETTINGS]),
    }


def q_function(arrays: Mapping[str, np.ndarray], options: Options, view: StateView, holds: object) -> Closure:
    """As `Advice.q_function` describes it. The arrays may come from a file."""
    members, weights, actions = arrays["members"].astype(np.int64, casting="safe"), arrays["weights"], len(view.mask)
    scales = np.array(list(map(tuple, arrays["scales"].tolist())), SCALE)
    if scales.shape != members.shape or not ((members >= 0) & (members < len(options.objects))).all():
        raise ValueError("its prior does not fit its sources")
    settings = AutoSettings(**dict(zip(_SETTINGS, arrays["settings"].tolist(), strict=True)))
    ensemble = new_ensemble(options, members, scales, actions, settings.as_record())
    prior = new_prior(ensemble, new_option_use(1, 0), len(members))
    prior.action_weights[: len(weights)] = weights
    return Closure(
        _write_q, _QFunction(prior, view, new_z_values(1, len(members), actions)[0], np.zeros(actions)), holds
    )


class _QFunction(NamedTuple):
    prior: Prior
    seen: StateView
    z_values: np.ndarray
    columns: np.ndarray
    """Minus infinity for those that no legal action has."""


def _write_q(context: Context, words: int, _: int, output: int) -> int:
    parts = load(context)
    view, columns = parts.seen, parts.columns
    state, ratings = array_at(words, view.state), array_at(output, view.ratings)
    if not look_at(view, state):
        return UNKNOWN
    for action in range(len(ratings)):
        columns[action] = ILLEGAL
    for action in range(len(ratings)):
        if view.mask[action]:
            columns[view.choice_of(action)] = 0.0
    read_sources(parts.prior.ensemble, view, 0, state, view.keyer.order, parts.z_values)
    predict(parts.prior, parts.z_values, columns)
    for action in range(len(ratings)):
        ratings[action] = parts.prior.advantages[view.choice_of(action)] if view.mask[action] else ILLEGAL
    return 0
