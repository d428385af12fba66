"""All constants of `auto`. None has the unit of a reward. docs/auto.md has the equations in which they stand."""

import math
from dataclasses import astuple, dataclass, fields
from numbers import Real

import numpy as np

from oomdp_lang.errors import OomdpError

_SIGNED = ("first_optimism", "most_optimism", "linear_optimism")
_SHARES = ("gap_quantile", "low_quantile", "shortlist_share", "planning_discount", "novelty_memory", "trace_decay")
_COUNTS = (
    "first_period",
    "least_refits",
    "sampled_states",
    "most_mappings",
    "kept_sources",
    "few_actions",
    "visits_per_try",
    "most_pairs",
    "most_trials",
)


@dataclass(frozen=True)
class AutoSettings:
    """Pass one to `learn` as `settings`, to change a rule of `auto` or to switch it off."""

    # When the prior is refitted.
    first_period: float = 8
    period_growth: float = 0.2
    least_refits: float = 15
    steps_per_state: float = 10
    few_states: float = 5000

    # The regressors.
    gap_quantile: float = 0.35
    low_quantile: float = 0.02
    vote_margin: float = 0.03
    full_loss: float = 3
    unrated_loss: float = 0.5
    least_frequency: float = 10
    most_mappings: float = 16
    kept_sources: float = 16
    shortlist_share: float = 0.75
    shortlist_episodes: float = 8

    # The regression.
    sampled_states: float = 1500
    outlier_limit: float = 5
    state_ridge: float = 0.3
    action_ridge: float = 0.7
    first_trust: float = 0.4
    unexplained_samples: float = 3

    # Sweeping, on a table. Work counts the actions and outcomes that backups read.
    planning_discount: float = 0.999
    tolerance: float = 0.1
    backups_per_step: float = 3
    most_work_per_step: float = 2000
    work_reserve: float = 1e6
    most_debt: float = 64
    refit_sweeps: float = 3
    refit_work: float = 1e5
    final_effort: float = 30
    switch_margin: float = 1e-6

    # Optimistic values, on a table.
    first_optimism: float = -1.2
    optimism_growth: float = 0.7
    most_optimism: float = 3
    novelty_memory: float = 0.6
    source_trust: float = 2.5
    episodes_per_state: float = 3
    episodes_per_pair: float = 3
    fading_share: float = 0.6
    most_tries: float = 32

    # Exploration bonuses, on a table.
    untried_bonus: float = 0.3
    frontier_bonus: float = 0.5
    error_bonus: float = 0.7
    retry_bonus: float = 2.5
    pooled_tries: float = 3
    visits_per_try: float = 30
    surprise_weight: float = 10
    few_actions: float = 4
    shrinkage: float = 2

    # Q(λ), on features.
    first_alpha: float = 0.7
    least_alpha: float = 0.3
    last_alpha: float = 0.15
    alpha_tries: float = 8
    trace_decay: float = 0.86
    epsilon: float = 0.008
    quota: float = 0.8
    aversion: float = 4
    linear_optimism: float = -0.7
    tie_break: float = 0.1
    patience: float = 40
    least_novelty: float = 0.008
    least_endings: float = 20
    fresh_tries: float = 1.2
    least_tries: float = 0.5

    # Policy search, where no table holds the task.
    most_pairs: float = 1e7
    search_share: float = 0.8
    search_cost: float = 0.01
    most_trials: float = 48
    clear_gain: float = 1.5

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            low, high = -math.inf if name in _SIGNED else int(name in _COUNTS), 1 if name in _SHARES else 1e15
            if not (isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high):
                raise OomdpError(f"the setting `{name}` must be a number from {low:g} to {high:g}, not {value!r:.80}")

    def as_record(self) -> np.ndarray:
        """The form in which kernels read the settings."""
        return np.array([astuple(self)], [(field.name, "f8") for field in fields(self)])
