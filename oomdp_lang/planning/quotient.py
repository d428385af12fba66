"""The end-component quotient (de Alfaro, 1997): states among which a policy can stay for free become one that may stop.

Without it, value iteration at discount 1 can settle on numbers that no policy earns.
"""

import numpy as np

from oomdp_lang.planning.sparse_mdp import NO_CHOICE, SparseMdp, carried_back
from oomdp_lang.planning.structure import attract, end_components


class Quotient:
    def __init__(self, original: SparseMdp, labels: np.ndarray, inner: np.ndarray, may_stay: bool = True) -> None:
        firsts = np.unique(labels, return_index=True)[1]
        self.labels = np.argsort(np.argsort(firsts)).astype(np.int32)[labels]  # Sweeps do best in the states' order.
        """The quotient's state for each of the original's."""
        self._original, self.is_inner = original, np.zeros(len(original.rewards), np.bool_)
        self.is_inner[inner] = True
        owners, outer = self.labels[original.owners()], np.flatnonzero(~self.is_inner)
        outer = outer[np.argsort(owners[outer], kind="stable")]
        merged = original.of_choices(outer, np.bincount(owners[outer], minlength=len(firsts)))
        stopping = np.unique(owners[inner]) if may_stay else np.zeros(0, np.int32)
        self.mdp, origins = merged._replace(targets=self.labels[merged.targets]).with_stops(stopping)
        self.origins = carried_back(origins, outer)
        """The original of each choice, or NO_CHOICE for a stop."""

    def policy(self, merged_policy: np.ndarray) -> np.ndarray:
        """Within a component it walks for free to the state that has the chosen way out, or else stays for ever."""
        owners, exits = self._original.owners(), carried_back(merged_policy, self.origins)
        policy, exits = np.full(len(self.labels), NO_CHOICE, np.int32), exits[exits != NO_CHOICE]
        policy[owners[exits]] = exits
        via = attract(self._original, policy != NO_CHOICE, self.is_inner).via
        staying = np.full_like(policy, NO_CHOICE)
        staying[owners[self.is_inner]] = np.flatnonzero(self.is_inner)
        return np.where(policy != NO_CHOICE, policy, np.where(via != NO_CHOICE, via, staying))


def quotient_of(mdp: SparseMdp, may_stay: bool = True) -> Quotient | None:
    """None where no policy can stay for free. Unless it may stay, a component has no stop."""
    is_free = mdp.rewards == 0
    if not is_free.any():
        return None
    labels, inner = end_components(mdp, is_free)
    return Quotient(mdp, labels, inner, may_stay) if len(inner) else None
