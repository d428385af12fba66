"""Counts the steps that each option takes, by period of a run."""

from typing import NamedTuple

import numpy as np

from oomdp_lang.native.kernel import helper

PERIODS = 50


class OptionUse(NamedTuple):
    """The counts."""

    steps: np.ndarray
    """By period and option."""
    period: int
    """Its length in episodes."""


def new_option_use(episodes: int, options: int) -> OptionUse:
    """No steps yet, in at most PERIODS periods."""
    period = -(-episodes // PERIODS)
    return OptionUse(np.zeros((-(-episodes // period), options), np.int64), period)


@helper
def count_use(use: OptionUse, episode: int, option: int) -> None:
    """Counts one step of an option."""
    use.steps[np.uint32(episode) // np.uint32(use.period), option] += 1
