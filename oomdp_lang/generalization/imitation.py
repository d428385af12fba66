"""Fits terms to a teacher by forward selection, as in multivariate adaptive regression splines (Friedman, 1991).

The policy is π(a | s) ∝ exp(score), and the loss is the mean over states of −log Σ π(a | s) exp(−k loss(a)). So any
best action will do. A new term is a feature times an action's name, an earlier term, or nothing.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

Factors = tuple[tuple[int, bool], ...]

_LEAST_LOG_MERIT, _GRAVEST = -30.0, 400.0
_RIDGE = 2e-5
_TRIED, _LONGEST_TERM, _MOST_PARENTS = 6, 4, 24


class Style(NamedTuple):
    """Fits differ in these, so that the target has a choice."""

    thrift: float = 0.75
    """A term's gain counts for this to the power of its size."""
    strictness: float = 6.0
    """k, for losses in gaps."""
    caution: float = 0.0
    """A state counts for its worst loss to this power."""
    share: float = 1.0
    """Of the features, which it may use."""
    is_shielded: bool = True


def product_of(table: np.ndarray, term: Factors) -> np.ndarray:
    """A term's value for each action."""
    values = np.ones(table.shape[1])
    for number, is_negated in term:
        values *= 1 - table[number] if is_negated else table[number]
    return values


class Imitation:
    """The table is by feature and action, the counts are of each state's actions, and scores start at the offsets."""

    def __init__(
        self,
        table: np.ndarray,
        counts: np.ndarray,
        losses: np.ndarray,
        sizes: np.ndarray,
        names: list[int],
        style: Style,
        offsets: np.ndarray | float,
    ) -> None:
        self._table, self._sizes, self._names, self._offsets = table, sizes, names, offsets
        self._starts, self._owners = np.cumsum(counts) - counts, np.repeat(np.arange(len(counts)), counts)
        self._log_merits = np.maximum(-style.strictness * losses, _LEAST_LOG_MERIT)
        stakes = np.clip(np.maximum.reduceat(losses, self._starts), 1, _GRAVEST) ** style.caution
        self._stakes, self._thrift = stakes / stakes.mean(), style.thrift

    def models(self, is_allowed: np.ndarray, most: int) -> Iterator[tuple[list[Factors], np.ndarray]]:
        """Ever longer sums."""
        terms, weights = list[Factors](), np.zeros(0)
        design = np.zeros((0, len(self._owners)))
        loss = first_loss = self._loss(np.zeros(len(self._owners)))[0]
        while len(terms) < most and loss > 2e-3 * first_loss:
            fits = []
            for term in self._promising(terms, weights @ design, is_allowed):
                longer = np.vstack([design, product_of(self._table, term)])
                new_loss, new_weights = self._fit(longer, np.append(weights, 0.0))
                fits.append(((loss - new_loss) * self._thrift ** self._size(term), new_loss, term, longer, new_weights))
            if not fits or (best := max(fits, key=lambda fit: fit[0]))[1] > loss - 1e-3 * first_loss:
                return
            _, loss, term, design, weights = best
            terms = [*terms, term]
            yield terms, weights

    def _size(self, term: Factors) -> float:
        return float(sum(self._sizes[number] for number, _ in term))

    def _softmax(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        highest = np.maximum.reduceat(scores, self._starts)
        powers = np.exp(scores - highest[self._owners])
        totals = np.add.reduceat(powers, self._starts)
        return powers / totals[self._owners], highest + np.log(totals)

    def _loss(self, scores: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """With the policy, and by action how its score should move."""
        scores = scores + self._offsets
        (chances, whole), (wanted, good) = self._softmax(scores), self._softmax(scores + self._log_merits)
        return (
            float(self._stakes @ (whole - good)) / len(whole),
            chances,
            (wanted - chances) * self._stakes[self._owners],
        )

    def _fit(self, design: np.ndarray, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """Fisher scoring, with steps halved until they gain."""
        stakes = self._stakes[self._owners]
        count, ridge = len(self._starts), _RIDGE * np.eye(len(weights))
        loss, chances, pulls = self._loss(weights @ design)
        loss += weights @ ridge @ weights
        for _ in range(8):
            weighted = design * chances
            means = np.add.reduceat(weighted, self._starts, axis=1)
            information = ((weighted * stakes) @ design.T - (means * self._stakes) @ means.T) / count + 2 * ridge
            step = np.linalg.solve(information, design @ pulls / count - 2 * ridge @ weights)
            step *= min(1.0, 8 / max(np.abs(step).max(), 1e-12))
            for _ in range(5):
                new_loss, chances, pulls = self._loss((weights + step) @ design)
                new_loss += (weights + step) @ ridge @ (weights + step)
                if new_loss < loss:
                    break
                step /= 2
            if new_loss >= loss:
                break
            weights, loss, gain = weights + step, new_loss, loss - new_loss
            if gain < 2e-3 * loss:
                break
        return loss, weights

    def _promising(self, terms: list[Factors], scores: np.ndarray, is_allowed: np.ndarray) -> list[Factors]:
        """The terms whose score test is highest: roughly at first, for all, and then exactly for the leaders."""
        (_, chances, pulls), stakes = self._loss(scores), self._stakes[self._owners]
        short = [
            term[:length] for term in reversed(terms) for length in (len(term), len(term) - 1) if length < _LONGEST_TERM
        ]
        parents = list(dict.fromkeys([(), *(((name, False),) for name in self._names), *short]))[:_MOST_PARENTS]
        products = np.array([product_of(self._table, parent) for parent in parents], np.float32)
        parts = np.vstack([products * pulls, products * (stakes * chances * (1 - chances) + 1e-4)]).astype(np.float32)
        sums = parts @ self._table.T
        gradients, spreads = np.split(np.stack([sums, parts.sum(axis=1, keepdims=True) - sums]), 2, axis=1)
        sizes = np.add.outer([self._size(parent) for parent in parents], self._sizes)
        rough = (gradients**2 / (np.maximum(spreads, 0) + 1) * self._thrift**sizes * is_allowed).ravel()
        found: dict[Factors, float] = {}
        for index in np.argsort(-rough, kind="stable")[: 12 * _TRIED]:
            is_negated, parent, number = map(int, np.unravel_index(index, gradients.shape))
            term = (*parents[parent], (number, bool(is_negated)))
            if rough[index] > 0 and term not in terms and number not in dict(parents[parent]):
                values = products[parent] * (1 - self._table[number] if is_negated else self._table[number])
                means = np.add.reduceat(values * chances, self._starts)
                spread = (values * values) @ (stakes * chances) - (means * means) @ self._stakes
                found[term] = (values @ pulls) ** 2 / (spread + 1) * self._thrift ** self._size(term)
        return sorted(found, key=lambda term: -found[term])[:_TRIED]
