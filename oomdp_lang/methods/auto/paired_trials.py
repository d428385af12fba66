"""Policy search by paired comparisons (Strens and Moore 2002), on the episodes of the run itself.

The incumbent and a challenger play from the same seeds. The challenger takes over when its mean gain passes
`clear_gain` times the half-width of its 95% interval, and is dropped as soon as it is behind. As in conservative
exploration (Wu et al. 2016), no variant is tried while challengers have lost over `search_cost` of the returns so far.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from oomdp_lang.learning.objectives import episode_scores
from oomdp_lang.learning.rollouts import play
from oomdp_lang.methods.auto.settings import AutoSettings
from oomdp_lang.native.intrinsics import call, load
from oomdp_lang.native.kernel import Closure, Context
from oomdp_lang.statistics import estimate
from oomdp_lang.values.policy import TaskPolicy

_PAIRS_TO_DROP, _PAIRS_TO_ACCEPT = 3, 8


class PairedTrials:
    """Spends a budget of episodes or steps, and keeps the best policy so far."""

    def __init__(
        self, start: TaskPolicy, episodes: int, steps: int, settings: AutoSettings, generator: np.random.Generator
    ) -> None:
        self.incumbent, self._q_function = start, start.q_function()
        self._episodes, self._steps, self._settings, self._generator = episodes, steps, settings, generator
        self.budget, self.spent = steps or episodes, 0
        self._lost, self._earned = 0.0, 0.0
        """What challengers fell short by, and the sum of the sizes of all returns."""
        self.log: list[np.ndarray] = []
        self.players: list[TaskPolicy] = []
        """By episode."""

    def run(self, rivals: Sequence[TaskPolicy], next_variant: Callable[[], TaskPolicy | None]) -> Iterator[None]:
        """The rivals challenge first, whatever that costs. It pauses after each episode."""
        for rival in rivals:
            yield from self._try(rival)
        while not self._is_over:
            can_afford = self._lost <= self._settings.search_cost * self._earned
            if self._is_searching and can_afford and (variant := next_variant()):
                yield from self._try(variant)
            else:
                self._play(self.incumbent, self.incumbent, self._q_function, self._seed())
                yield

    @property
    def _is_over(self) -> bool:
        return self.spent == self.budget or len(self.log) == self._episodes

    @property
    def _is_searching(self) -> bool:
        return not self._is_over and self.spent < self._settings.search_share * self.budget

    def _score(self, episode: np.void) -> float:
        return float(episode_scores(self.incumbent.task, episode))

    def _seed(self) -> int:
        return int(self._generator.integers(2**62))

    def _try(self, challenger: TaskPolicy) -> Iterator[None]:
        guarded, gains = _Guarded(challenger, self.incumbent), list[float]()
        q_function = guarded.q_function()
        while self._is_searching and len(gains) < self._settings.most_trials:
            seed = self._seed()
            first = self._play(self.incumbent, self.incumbent, self._q_function, seed)
            yield
            if self._is_over:
                return
            allowed = 2 * int(first["steps"]) + 10 if first["reached_goal"] else guarded.task.horizon
            guarded.handover[0] = guarded.task.horizon - allowed
            second = self._play(challenger, guarded, q_function, seed)
            yield
            gains.append(self._score(second) - self._score(first))
            self._lost -= gains[-1]
            if self._is_over or second["steps"] > allowed or _is_behind(gains):
                return
            gain, margin = estimate(np.array(gains))
            if len(gains) >= _PAIRS_TO_ACCEPT and gain > self._settings.clear_gain * (margin or 0.0):
                self.incumbent, self._q_function = challenger, challenger.q_function()
                return

    def _play(self, player: TaskPolicy, policy: TaskPolicy, q_function: Closure, seed: int) -> np.void:
        left = self._steps and self._steps - self.spent
        self.log.append(play(policy, 1, None, seed, steps=left, q_function=q_function))
        self.players.append(player)
        self.spent += int(self.log[-1]["steps"][0]) if self._steps else 1
        self._earned += abs(self._score(self.log[-1][0]))
        return self.log[-1][0]


def _is_behind(gains: Sequence[float]) -> bool:
    return len(gains) >= _PAIRS_TO_DROP and sum(gains) <= 0


class _Guarded(TaskPolicy):
    """A challenger that hands the episode back to the incumbent, once only so many steps are left."""

    kind = "guarded"

    def __init__(self, challenger: TaskPolicy, incumbent: TaskPolicy) -> None:
        super().__init__(challenger.task)
        self._both, self.handover = (challenger, incumbent), np.zeros(1, np.int64)
        self.marks_illegal = challenger.marks_illegal and incumbent.marks_illegal

    def q_function(self, looks_nearby: bool = False) -> Closure:
        both = [policy.q_function() for policy in self._both]
        addresses = np.array([(each.function, each.context) for each in both])
        return Closure(_write_q, _Pair(addresses, self.handover), both)

    def raise_failure(self) -> None:
        for policy in self._both:
            policy.raise_failure()


class _Pair(NamedTuple):
    addresses: np.ndarray
    handover: np.ndarray


def _write_q(context: Context, state: int, steps_left: int, output: int) -> int:
    pair = load(context)
    player = pair.addresses[int(steps_left <= pair.handover[0])]
    return call(player[0], player[1], state, steps_left, output)
