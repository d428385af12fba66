"""The minimum-distance matching of two sets of points (MacGlashan's equation 5.7), by the Hungarian method."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.kernel import helper


class Matcher(NamedTuple):
    """The costs, the result, and working room."""

    costs: np.ndarray
    partner: np.ndarray
    """The row of each column. The one after the last column holds the row that is being placed."""
    previous: np.ndarray
    is_reached: np.ndarray
    slack: np.ndarray
    row_prices: np.ndarray
    column_prices: np.ndarray


def new_matcher(size: int) -> Matcher:
    """Room to match sets of at most that size."""
    return Matcher(np.zeros((size, size)), *np.zeros((3, size + 1), np.int64), *np.zeros((3, size + 1)))


@helper
def match(matcher: Matcher, size: int) -> None:
    """Places one row after another, each along its cheapest augmenting path."""
    partner, slack, is_reached = matcher.partner, matcher.slack, matcher.is_reached
    for column in range(size + 1):
        partner[column], matcher.row_prices[column], matcher.column_prices[column] = -1, 0.0, 0.0
    for row in range(size):
        for column in range(size + 1):
            slack[column], is_reached[column] = np.inf, False
        column, partner[size] = size, row
        while partner[column] >= 0:
            is_reached[column], placed, nearest = True, partner[column], -1
            for other in range(size):
                if not is_reached[other]:
                    cost = matcher.costs[placed, other] - matcher.row_prices[placed] - matcher.column_prices[other]
                    if cost < slack[other]:
                        slack[other], matcher.previous[other] = cost, column
                    nearest = other if nearest < 0 or slack[other] < slack[nearest] else nearest
            step = slack[nearest]
            for other in range(size + 1):
                if is_reached[other]:
                    matcher.row_prices[partner[other]] += step
                    matcher.column_prices[other] -= step
                else:
                    slack[other] -= step
            column = nearest
        while column != size:
            partner[column] = partner[matcher.previous[column]]
            column = matcher.previous[column]
