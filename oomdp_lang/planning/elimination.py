"""A chain's values by the elimination of Grassmann, Taksar and Heyman (1985), in decimals.

Removing state k sends what led to it on to its successors: p(i, j) += p(i, k) p(k, j) / e(k). The chance e(k) of
leaving k is a sum of its other probabilities, never 1 − p(k, k). So slow mixing costs no digits.
"""

import heapq
from collections.abc import Callable, Sequence
from decimal import Decimal
from typing import Any

from oomdp_lang.planning.sparse_mdp import NO_CHOICE


class NeverEnds(Exception):
    """The chain can stay for ever among some states, and this is one."""

    def __init__(self, state: int) -> None:
        self.state = state


class Elimination:
    """The factors of a policy's chain. The MDP holds lists of decimals, and `spend` hears of the work."""

    def __init__(self, mdp: Any, policy: Sequence[int], discount: Decimal, spend: Callable[[int], None]) -> None:
        self._spend, self._size = spend, 0
        self._pivots: list[tuple[int, Decimal, dict[int, Decimal], list[tuple[int, Decimal]]]] = []
        rows: dict[int, dict[int, Decimal]] = {state: {} for state, choice in enumerate(policy) if choice != NO_CHOICE}
        sources: dict[int, set[int]] = {state: set() for state in rows}
        ending = dict.fromkeys(rows, 1 - discount)
        for state, row in rows.items():
            for entry in range(mdp.entry_starts[policy[state]], mdp.entry_starts[policy[state] + 1]):
                target, chance = mdp.targets[entry], discount * mdp.probabilities[entry]
                if target not in rows:
                    ending[state] += chance
                elif target != state:
                    row[target] = row.get(target, 0) + chance
                    sources[target].add(state)

        # Markowitz's order: first the state whose removal costs least.
        queue = sorted((len(row) * len(sources[state]), state) for state, row in rows.items())
        while queue:
            cost, state = heapq.heappop(queue)
            if state not in rows or cost != len(rows[state]) * len(sources[state]):
                continue
            row, earlier = rows.pop(state), sources.pop(state)
            escape = sum(row.values(), ending[state])
            if not escape:
                raise NeverEnds(state)
            shares = [(source, rows[source].pop(state) / escape) for source in sorted(earlier)]
            for source, share in shares:
                other = rows[source]
                ending[source] += share * ending[state]
                for target, chance in row.items():
                    other[target] = other[target] + share * chance if target in other else share * chance
                other.pop(source, None)
            for target in row:
                sources[target] |= earlier
                sources[target] -= {state, target}
            for neighbour in {*row, *earlier}:
                heapq.heappush(queue, (len(rows[neighbour]) * len(sources[neighbour]), neighbour))
            self._pivots.append((state, escape, row, shares))
            self._size += len(row) + len(shares) + 2
            spend(cost + 4 * (len(row) + len(shares) + 2))

    def values(self, rewards: Sequence[Decimal]) -> list[Decimal]:
        """The expected totals of these rewards, one for each state."""
        self._spend(self._size)
        totals = list(rewards)
        for state, _, _, shares in self._pivots:
            for source, share in shares:
                totals[source] += share * totals[state]
        for state, escape, row, _ in reversed(self._pivots):
            totals[state] = sum((chance * totals[target] for target, chance in row.items()), totals[state]) / escape
        return totals
