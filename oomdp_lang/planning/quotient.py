"""The end-component quotient (de Alfaro, 1997): states among which a policy can stay for free become one that may stop.

Without it, value iteration at discount 1 can settle on numbers that no policy earns.
"""

from collections.abc import Callable

import numpy as np

from oomdp_lang.native.coded import items_of
from oomdp_lang.planning.ragged import gathered, picked_starts, places_of, starts_of
from oomdp_lang.planning.sparse_mdp import NO_CHOICE, SparseMdp, carried_back, renumber
from oomdp_lang.planning.structure import attract, end_components


class Quotient:
    def __init__(
        self,
        original: SparseMdp,
        labels: np.ndarray,
        inner: np.ndarray,
        may_stay: bool = True,
        is_kept: np.ndarray | None = None,
    ) -> None:
        """Given marks, it has only the choices of the marked states."""
        states, firsts = np.arange(len(labels), dtype=np.int32), np.empty(labels.max(initial=0) + 1, np.int32)
        firsts[labels[::-1]] = states[::-1]
        ranks = starts_of(firsts[labels] == states)
        self.labels = ranks[firsts[labels]]  # Sweeps do best in the states' order.
        """The quotient's state for each of the original's."""
        self._original, self.is_inner = original, np.zeros(len(original.rewards), np.bool_)
        self.is_inner[inner] = True
        is_outer = ~self.is_inner if is_kept is None else ~self.is_inner & original.by_choice(is_kept)
        starts = starts_of(is_outer)[original.choice_starts]
        members = np.argsort(self.labels, kind="stable").astype(np.int32)
        outer = gathered(places_of(is_outer), starts, members, picked_starts(starts, members))
        counts = np.bincount(self.labels, np.diff(starts), ranks[-1] + (not may_stay)).astype(np.int32)
        self.mdp, self.origins = original.of_choices(outer, counts), outer
        """The origins are the original of each choice, or NO_CHOICE for a stop."""
        renumber(self.mdp, self.labels)
        if may_stay:
            self.mdp, origins = self.mdp.with_stops(np.unique(self.labels[original.owners_of(inner)]))
            self.origins = carried_back(origins, outer)

    def merged(self, values: Callable[[], np.ndarray]) -> np.ndarray:
        """For each of its states, the value of one that it stands for."""
        merged = np.zeros(self.mdp.state_count)
        merged[self.labels] = values()
        return merged

    def policy(self, merged_policy: np.ndarray) -> np.ndarray:
        """Within a component it walks for free to the state that has the chosen way out, or else stays for ever."""
        owners_of, exits = self._original.owners_of, carried_back(merged_policy, self.origins)
        policy, exits = np.full(len(self.labels), NO_CHOICE, np.int32), exits[exits != NO_CHOICE]
        policy[owners_of(exits)] = exits
        via = attract(self._original, policy != NO_CHOICE, self.is_inner).via
        staying, inner = np.full_like(policy, NO_CHOICE), places_of(self.is_inner)
        staying[owners_of(inner)] = inner
        return np.where(policy != NO_CHOICE, policy, np.where(via != NO_CHOICE, via, staying))


def quotient_of(mdp: SparseMdp, may_stay: bool = True) -> Quotient | None:
    """None where no policy can stay for free. Unless it may stay, a component has no stop."""
    if items_of(mdp.rewards).all():
        return None
    labels, inner = end_components(mdp, mdp.rewards == 0)
    return Quotient(mdp, labels, inner, may_stay) if len(inner) else None
