"""All constants of `auto`. None has the unit of a reward."""

from dataclasses import astuple, dataclass, fields

import numpy as np


@dataclass(frozen=True)
class AutoSettings:
    """Pass one to `learn` as `settings` to change or switch off a rule. docs/auto.md has the equations."""

    first_period: float = 8
    period_growth: float = 0.2
    least_refits: float = 15
    sampled_states: float = 1500
    kept_sources: float = 16
    outlier_limit: float = 5.0
    state_ridge: float = 0.3
    action_ridge: float = 0.7
    prior_trust: float = 0.5
    prior_samples: float = 3
    gap_quantile: float = 0.35

    planning_discount: float = 0.999
    tolerance: float = 0.05
    backups_per_step: float = 4
    work_reserve: float = 1e6
    refit_sweeps: float = 3
    final_sweeps: float = 60
    switch_margin: float = 1e-3

    first_optimism: float = -0.8
    optimism_growth: float = 0.5
    last_optimism: float = -0.7
    most_optimism: float = 3.0
    episodes_per_untried: float = 10
    first_bonus: float = 0.14
    untried_bonus: float = 0.55
    error_bonus: float = 0.8
    rare_bonus: float = 2.5
    unseen_outcome: float = 0.3
    pooled_tries: float = 3
    prior_variance: float = 0.6
    visits_per_try: float = 15
    surprise_tries: float = 6
    try_power: float = 3
    fading_share: float = 0.6
    caution: float = 0.0
    stein: float = 1
    shrink: float = 1.6
    rare_surprise: float = 10
    few_actions: float = 4
    lookahead: float = 1
    widening: float = 1

    first_alpha: float = 0.7
    least_alpha: float = 0.3
    last_alpha: float = 0.15
    alpha_tries: float = 8
    trace_decay: float = 0.86
    detour_tries: float = 0.6
    epsilon: float = 0.008
    quota: float = 0.8
    aversion: float = 4.0
    linear_optimism: float = -0.7
    least_novelty: float = 0.008
    least_endings: float = 20
    tie_break: float = 0.05
    fresh_tries: float = 1.2
    least_tries: float = 0.5
    least_frequency: float = 10

    def as_record(self) -> np.ndarray:
        """The form in which kernels read the settings."""
        return np.array([astuple(self)], [(field.name, "f8") for field in fields(self)])
