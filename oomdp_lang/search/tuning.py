"""What a search over sequences does beforehand: it plans from the start, and tries how far to look ahead.

A far goal needs long plans. In an unstable or noisy task they only waste the budget.
"""

import math
from collections.abc import Sequence

import numpy as np

from oomdp_lang.errors import OomdpError
from oomdp_lang.learning.objectives import episode_scores
from oomdp_lang.progress import Progress
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.search.budget import SIMULATIONS_A_SECOND, Budget, clock
from oomdp_lang.search.sequences import Controls, Outlook, SequenceSearch
from oomdp_lang.values.function_policy import FunctionPolicy
from oomdp_lang.values.policy import TaskPolicy

_DEPTHS, _USUAL_DEPTH = (4, 12, 36), 36
_RESTARTS, _EPISODES, _CLEAR_GAIN = 6, 3, 0.02
_OPENING, _TRIALS = 0.45, 0.35
"""Shares of the time."""
_COST_WEIGHTS = 0.0, 1e-3, 1.0
"""Costs make it best to do nothing, until a far reward has been found and the way to it made cheap."""
_LEAST_SECONDS = 5e-4
"""Of a decision in a trial episode."""


def tuned(
    controls: Controls,
    sources: Sequence[Task | TaskPolicy],
    budget: Budget,
    seconds: float,
    seed: int,
    progress: Progress,
) -> Outlook:
    """Under a budget of simulations the seconds are only nominal."""

    def budget_of(time: float) -> Budget:
        return Budget(time, 0) if budget.seconds else Budget(0.0, math.ceil(time * SIMULATIONS_A_SECOND))

    task, guide = controls.task, _guide_among(sources, controls.task)
    longest = Outlook(controls.depth, guide, None)
    if seconds:
        opening = _opening(controls, longest, budget_of(_OPENING * seconds / _RESTARTS / 2), seed, progress)
        longest = longest._replace(opening=opening)
    outlooks = [*(Outlook(depth, guide, None) for depth in _DEPTHS if 1.5 * depth < controls.depth), longest]
    each = seconds * (_TRIALS + _OPENING * (longest.opening is None)) / len(outlooks) / task.horizon
    episodes = min(_EPISODES, int(each / _LEAST_SECONDS))
    if len(outlooks) == 1 or not episodes:
        return longest if longest.opening is not None else longest._replace(depth=min(controls.depth, _USUAL_DEPTH))
    small = budget_of(min(each / episodes, budget.nominal_seconds))
    returns = np.zeros((episodes, len(outlooks)))
    for episode in range(episodes):
        progress(f"trying how far to look ahead: episode {episode + 1} of {episodes}")
        returns[episode] = [_episode(SequenceSearch(controls, each, small), task, seed + episode) for each in outlooks]
    totals = returns.sum(axis=0)
    if longest.opening is not None:  # It earns as much in every episode, where a shorter plan may have been lucky.
        totals[:-1][(returns[:, :-1] - returns[:, -1:] <= _CLEAR_GAIN * np.abs(returns[:, -1:])).any(axis=0)] = -np.inf
    # Of equals the longest wins, since it may yet see what no trial did.
    return outlooks[len(outlooks) - 1 - int(totals[::-1].argmax())]


def _guide_among(sources: Sequence[Task | TaskPolicy], task: Task) -> TaskPolicy | None:
    policies = [source for source in sources if isinstance(source, TaskPolicy) and source.task == task]
    if len(policies) < len(sources):
        raise OomdpError(f"with real or very many joint actions, a source must be a policy for `{task.label}` itself")
    return next((policy if policy.actor() else FunctionPolicy(policy, task, 0) for policy in policies), None)


def _opening(controls: Controls, outlook: Outlook, budget: Budget, seed: int, progress: Progress) -> np.ndarray | None:
    """The best plan of several searches from the start. None if starts differ."""
    task, found = controls.task, list[tuple[float, np.ndarray]]()
    if controls.start is None or task.is_terminal(state := State(task, controls.start)):
        return None
    for number in range(_RESTARTS):
        progress(f"planning from the start: search {number + 1} of {_RESTARTS}")
        plan = None
        for cost_weight in _COST_WEIGHTS if number % 2 else (1.0,):
            search = SequenceSearch(controls, outlook._replace(opening=plan, cost_weight=cost_weight), budget)
            value, plan = search.decide(state, task.horizon, seed, clock(), number)[1], search.plan
        found.append((value, search.plan))
    return max(found, key=lambda each: each[0])[1]


def _episode(search: SequenceSearch, task: Task, seed: int) -> float:
    generator, rewards = np.random.default_rng(seed), list[float]()
    state = task.reset(generator)
    while len(rewards) < task.horizon and not task.is_terminal(state):
        action, _ = search.decide(state, task.horizon - len(rewards), int(generator.integers(2**62)), clock())
        state, reward = task.step(state, action, generator)
        rewards.append(reward)
    discounted = np.dot(rewards, task.discount ** np.arange(len(rewards)))
    return float(
        episode_scores(task, {"return": sum(rewards), "discounted": discounted, "reached_goal": task.is_goal(state)})
    )
