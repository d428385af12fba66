"""What a planner does before its first decision: it solves a small task, and else finds or makes a guide."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from oomdp_lang.errors import OomdpError
from oomdp_lang.generalization.advice import Advisor
from oomdp_lang.generalization.formulas import cost_of
from oomdp_lang.generalization.generalize import generalized
from oomdp_lang.generalization.policy import GeneralizedPolicy
from oomdp_lang.generalization.teachers import Source, smaller_tasks
from oomdp_lang.learning.objectives import Proxy
from oomdp_lang.planning.solution import solve
from oomdp_lang.progress import Progress
from oomdp_lang.search.budget import Budget, clock
from oomdp_lang.search.encoding import encoding_of
from oomdp_lang.search.goal_count import NO_COUNTER, GoalCount
from oomdp_lang.search.guides import Guidance, Networks
from oomdp_lang.search.halving import TreeSearch, winner
from oomdp_lang.search.pruning import MANY_ACTIONS, useful_actions
from oomdp_lang.search.simulation import Model
from oomdp_lang.search.training import train
from oomdp_lang.task_mapping.goals import has_goal
from oomdp_lang.values.policy import GreedyPolicy, TaskPolicy

_MOST_STATES, _MOST_TRANSITIONS = 1_000_000, 20_000_000
_SOLVING, _SOLVING_MANY, _PRUNING, _GENERALIZING, _TRAINING = 0.6, 0.25, 0.6, 0.8, 0.95
"""The share of the time by which each must be done. With many actions, solving must leave time for pruning them."""
_EFFORT, _RACED_EPISODES, _EPISODES_A_SECOND = 0.2, 30, 100
_OPERATIONS, _COST_OF_NETWORKS = 6e8, 700
"""Simple operations in a second, and in a step of training besides the task's own."""
_MOST_WEIGHTS = 4_000_000
_GOAL_DISCOUNT = 0.98
"""Of a guide that learns from the goal count."""


class Prepared(NamedTuple):
    """With an optimal policy, the rest serves only in states that the start does not lead to."""

    optimal: TaskPolicy | None
    guidance: Guidance
    advisor: Advisor | None
    """The policy whose options are long moves."""


class _OutOfTime(Exception):
    pass


class Preparation:
    """Under a budget of simulations its seconds are only nominal: it counts work, so that a seed gives one result."""

    def __init__(self, model: Model, seconds: float, started: float | None, seed: int, progress: Progress) -> None:
        """It reads no clock unless it is told when it `started`."""
        self._model, self._task, self._seconds, self._started = model, model.task, seconds, started
        self._generator, self._progress = np.random.default_rng(seed), progress

    def run(self, sources: Sequence[Source]) -> Prepared:
        """Sources that act on the task itself guide as they are, and those of smaller tasks are generalized."""
        if not len(self._model.states):
            return Prepared(None, None, None)
        if optimal := self._solved():
            return Prepared(optimal, None, None)
        guides: list[Guidance] = [s for s in sources if isinstance(s, TaskPolicy) and s.task == self._task]
        if smaller := [source for source in sources if source not in guides]:
            guides.append(generalized(self._task, smaller, self._seed(), self._progress, _EFFORT))
        if not sources and self._seconds and (guide := self._generalized()):
            guides.append(guide)
        # Where there is a goal, networks seldom match a source, and without chance the search itself betters one.
        is_hopeless = sources and (has_goal(self._task.model) or self._model.is_deterministic)
        if self._seconds and not is_hopeless and self._gone() < _TRAINING and (networks := self._trained()):
            # Where they play as well as another guide, their values make the trials shorter and less noisy.
            guides.insert(0 if networks.scales.any() else len(guides), networks)
        best = self._best(guides) if guides else None
        advisors = [guide.advisor for guide in guides if isinstance(guide, GeneralizedPolicy) and guide.advisor]
        return Prepared(None, best, None if isinstance(best, Networks) else next(iter(advisors), None))

    def _seed(self) -> int:
        return int(self._generator.integers(2**62))

    def _gone(self) -> float:
        return 0.0 if self._started is None else (clock() - self._started) / (self._seconds or math.inf)

    def _until(self, share: float) -> Progress:
        def tell(text: str) -> None:
            self._progress(text)
            if self._gone() > share:
                raise _OutOfTime

        return tell

    def _solved(self) -> GreedyPolicy | None:
        model, scale = self._model, min(1.0, self._seconds / 10)
        most = int(scale * min(_MOST_STATES, _MOST_TRANSITIONS / (model.legal_count * model.outcome_count)))
        if most > max(model.outcome_count, model.least_states):
            share = _SOLVING_MANY if model.legal_count > MANY_ACTIONS else _SOLVING
            with suppress(OomdpError, _OutOfTime):
                return solve(self._task, max_states=most, progress=self._until(share)).policy
        return None

    def _generalized(self) -> GeneralizedPolicy | None:
        # Without a goal, networks do about as well, and leave time for many more trials.
        if self._seconds >= 10 and has_goal(self._task.model) and (tasks := smaller_tasks(self._task)[:2]):
            with suppress(OomdpError, _OutOfTime):
                return generalized(self._task, tasks, self._seed(), self._until(_GENERALIZING), _EFFORT)
        return None

    def _trained(self) -> Networks | None:
        if self._task.action_space.goes_by_state:  # An output of the network would be another action in each state.
            return None
        model, rules, count = self._model, self._task.model, self._goal_count()
        counter = count.counter if count else NO_COUNTER
        if count:
            model = model.paying(Proxy(_GOAL_DISCOUNT, weight=0.0, at_goal=float(counter.most), ends_at_horizon=True))
        encoding = encoding_of(model)
        if encoding.size * max(64, self._task.layout.size) > _MOST_WEIGHTS:
            return None
        cost = cost_of((rules.goal, rules.terminal, rules.reward, rules.after)) + self._task.layout.size
        cost += max(cost_of(action.body) for action in rules.actions) + self._task.action_count / 2
        steps = self._seconds * _OPERATIONS / (cost + _COST_OF_NETWORKS)
        candidates = useful_actions(model, encoding, self._seed(), self._meter("trying the actions", steps, _PRUNING))
        networks = Networks(model, encoding, candidates, self._generator)
        train(networks, model, self._generator, self._meter("training a guide", steps, _TRAINING), counter)
        if count:  # The values are not those of the task.
            networks.scales[:] = 0
        return networks

    def _goal_count(self) -> GoalCount | None:
        """Only where the objective is to reach a goal, and no random walk came within one conjunct of it."""
        if self._task.model.objective not in ("goal_chance", "goal_cost"):
            return None
        count = GoalCount(self._task, self._model.states)
        return count if count.least > 1 else None

    def _meter(self, doing: str, steps: float, end: float) -> Callable[[int], float]:
        """Told the steps taken, it gives the share that is gone: of so many steps, or of the time up to that end."""
        first = self._gone()

        def spent(taken: int) -> float:
            share = taken / steps if self._started is None else (self._gone() - first) / max(end - first, 1e-9)
            self._progress(f"{doing}: {min(share, 1):.0%}")
            return share if taken else 0.0

        return spent

    def _best(self, guides: Sequence[Guidance]) -> Guidance:
        """By their returns from the same starts and on the same random numbers. If that is unclear, the first."""
        if len(guides) == 1:
            return guides[0]
        searches, returns = [TreeSearch(self._model, guide, None, Budget(0, 1)) for guide in guides], []
        for episode in range(max(_RACED_EPISODES, int(_EPISODES_A_SECOND * self._seconds))):
            state, seed = self._task.reset(self._generator), self._seed()
            if not self._task.is_terminal(state):
                returns.append([search.guide_return(state.array.copy(), seed) for search in searches])
            if len(returns) >= 4 and (
                self._gone() > 1 or ((episode + 1) % _RACED_EPISODES == 0 and _is_clear(returns))
            ):
                break
        return guides[winner(np.array(returns), False) if returns else 0]


def _is_clear(returns: list[list[float]]) -> bool:
    """Whether each guide is three standard errors behind the leader, or no different from it."""
    table = np.array(returns)
    behind = table[:, [table.mean(axis=0).argmax()]] - table
    return bool((behind.mean(axis=0) >= 3 * behind.std(axis=0) / math.sqrt(len(table))).all())
