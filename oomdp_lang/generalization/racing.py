"""Chooses among policies by successive halving (Karnin, Koren and Somekh, 2013), on common random numbers."""

from collections.abc import Sequence

import numpy as np

from oomdp_lang.generalization.advice import Advisor
from oomdp_lang.generalization.policy import GeneralizedPolicy, Term
from oomdp_lang.learning.objectives import episode_scores
from oomdp_lang.learning.rollouts import play
from oomdp_lang.progress import Progress
from oomdp_lang.runtime.task import Task

_LEAST_COST = 150_000
"""Of an episode, which is set up in Python."""
_MOST_EPISODES = 512
_HANDICAP = 0.1
"""The share of its return that a policy without a shield gives up, for risks that a race is too short to show."""

_HASTE = 0.1
"""Under `goal_chance`, what a success gives up by taking the whole horizon. Of equal chances the quickest then wins."""


class _Runner:
    def __init__(self, policy: GeneralizedPolicy) -> None:
        self.policy, self.q_function, self.cost = policy, policy.q_function(), policy.cost
        self.returns: list[float] = []
        self.spent, self.failures = 0.0, 0


class Race:
    """Work is counted in simple operations and not in seconds, so that a seed gives one result."""

    def __init__(
        self,
        task: Task,
        advisor: Advisor | None,
        generator: np.random.Generator,
        progress: Progress,
        wants_safety: bool,
    ) -> None:
        self._wants_safety = wants_safety
        self.task, self._advisor, self._generator, self._progress = task, advisor, generator, progress
        self.steps = 0
        """Taken in all its races so far."""

    def on(self, task: Task) -> "Race":
        """A race like this one on another task."""
        return Race(task, self._advisor, self._generator, self._progress, self._wants_safety)

    def ranked(self, sums: Sequence[tuple[Term, ...]], budget: float, kept: int = 1) -> list[tuple[Term, ...]]:
        """The best few by mean return, the best first. Of equals, the earlier wins."""
        seeds, shortest = self._generator.integers(2**62, size=_MOST_EPISODES).tolist(), dict[int, int]()
        runners, spent = list[_Runner](), 0.0
        for terms in sums:
            if spent < budget / 2 or not runners:
                runners.append(_Runner(GeneralizedPolicy(self.task, terms, self._advisor)))
                spent += self._run(runners[-1], seeds, shortest)
        while len(runners) > kept:
            rounds = np.ceil(np.log2(len(runners) / kept))
            each = sum(runner.spent / len(runner.returns) for runner in runners)
            more = min(
                int((budget - spent) / rounds / each),
                _MOST_EPISODES // 8 * int(8 / rounds),
                _MOST_EPISODES - len(runners[0].returns),
            )
            for _ in range(more):
                spent += sum(self._run(runner, seeds, shortest) for runner in runners)
                self._progress(f"trying {len(runners)} policies on `{self.task.label}`")
                if self._is_decided(runners, kept):
                    break
            runners.sort(key=self._rank)
            del runners[max(kept, (len(runners) + 1) // 2) :]
        return [runner.policy.terms for runner in sorted(runners, key=self._rank)]

    def _rank(self, runner: _Runner) -> tuple[int, float]:
        mean = float(np.mean(runner.returns))
        if not self._wants_safety:
            return 0, -mean
        return runner.failures, _HANDICAP * abs(mean) * (not any(term.is_veto for term in runner.policy.terms)) - mean

    @staticmethod
    def _is_decided(runners: list[_Runner], kept: int) -> bool:
        """Whether half of them are clearly behind the leader, or no different from it."""
        returns = np.array([runner.returns for runner in runners])
        if returns.shape[1] < 6:
            return False
        behind = returns[returns.mean(axis=1).argmax()] - returns
        is_out = behind.mean(axis=1) > 3 * behind.std(axis=1, ddof=1) / np.sqrt(returns.shape[1])
        is_out |= ~behind.any(axis=1) & (returns.shape[1] >= 24)
        return bool(is_out.sum() > min(len(runners) // 2, len(runners) - kept) - (returns.shape[1] < 24))

    def _run(self, runner: _Runner, seeds: list[int], shortest: dict[int, int]) -> float:
        """One more episode. It is given up when another policy reached the goal from there in far fewer steps."""
        number, horizon = len(runner.returns), runner.policy.task.horizon
        limit = min(horizon, 2 * shortest.get(number, horizon) + 10)
        (episode,) = play(runner.policy, 1, limit, seeds[number], q_function=runner.q_function)
        total, steps = float(episode_scores(self.task, episode)), int(episode["steps"])
        if self.task.model.objective == "goal_chance":
            total *= 1 - _HASTE * steps / horizon
        if episode["reached_goal"]:
            shortest[number] = min(steps, shortest.get(number, steps))
        elif steps == limit:
            total = min(total, total * horizon / limit)
        runner.returns.append(total)
        runner.failures += not episode["reached_goal"] and (steps < limit or limit == horizon)
        self.steps, cost = self.steps + steps, _LEAST_COST + steps * runner.cost
        runner.spent += cost
        return cost
