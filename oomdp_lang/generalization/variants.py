"""Random changes to a generalized policy, for a learner to try."""

import numpy as np

from oomdp_lang.generalization.policy import GeneralizedPolicy

_SPREAD, _LEFT_OUT, _REVERSED = 0.7, 0.1, 0.1


def variant_of(policy: GeneralizedPolicy, generator: np.random.Generator) -> GeneralizedPolicy | None:
    """With each weight but the shield's scaled, and perhaps one term left out or reversed. None if there is none."""
    vetoes, weighed = ([term for term in policy.terms if term.is_veto == kind] for kind in (True, False))
    if not weighed:
        return None
    factors = generator.lognormal(0.0, _SPREAD, len(weighed))
    factors[generator.integers(len(factors))] *= generator.choice(
        [0, -1, 1], p=[_LEFT_OUT, _REVERSED, 1 - _LEFT_OUT - _REVERSED]
    )
    # Only the ratios of the weights matter, so their size is kept from drifting.
    factors /= np.abs(factors).mean() or 1.0
    terms = [
        term._replace(weight=float(f"{term.weight * factor:.3g}"))
        for term, factor in zip(weighed, factors, strict=True)
        if factor
    ]
    variant = GeneralizedPolicy(policy.task, [*vetoes, *terms], policy.advisor)
    variant.name = policy.name
    return variant
