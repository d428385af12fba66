"""Scores a policy by sampled episodes, for tasks that cannot be solved."""

from typing import Any

from oomdp_lang.errors import counted
from oomdp_lang.experiment.statistics import estimate
from oomdp_lang.runtime.task import Task
from oomdp_lang.transfer.playing import play
from oomdp_lang.values.policy import Policy


def sample_scores(policy: Policy, task: Task, episodes: int, horizon: int | None, seed: int) -> dict[str, Any]:
    horizon = horizon or policy.horizon or task.horizon
    log = play(policy, task, episodes, horizon, seed)
    value, total = estimate(log["discounted"]), estimate(log["return"])
    return {
        "task": task.label,
        "episodes": episodes,
        "value": value.mean,
        "value_margin": value.margin,
        "mean_return": total.mean,
        "return_margin": total.margin,
        "goal_chance": float(log["reached_goal"].mean()),
        "expected_steps": float(log["steps"].mean()),
        "discount": task.discount,
        "horizon": horizon,
        "counts": f"the first {counted(horizon, 'step')} of {counted(episodes, 'sampled episode')}",
    }
