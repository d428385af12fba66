"""What each objective asks of the solver."""

from numbers import Real
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from oomdp_lang.arguments import A_TASK, expect, shown
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.model.objectives import DISCOUNTING
from oomdp_lang.planning.bellman import choice_values
from oomdp_lang.planning.figures import Start
from oomdp_lang.planning.finite_horizon import Stages
from oomdp_lang.planning.graph import checked_horizon
from oomdp_lang.planning.sparse_mdp import ROUNDOFF, SparseMdp
from oomdp_lang.progress import Progress
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.reserved import OBJECTIVES
from oomdp_lang.values.policy import Policy, TaskPolicy

if TYPE_CHECKING:
    from oomdp_lang.planning.infinite_horizon import InfiniteHorizon


class Criterion(NamedTuple):
    """What a value counts."""

    objective: str
    horizon: int | None
    discount: float


def criterion_of(task: Task, horizon: int | None, discount: float | None, objective: str | None) -> Criterion:
    """The task's own, but for what is given."""
    model = expect(task, Task, A_TASK).model
    objective = model.objective if objective is None else expect(objective, str, "the name of an objective")
    if objective not in OBJECTIVES:
        raise OomdpError(unknown("objective", objective, OBJECTIVES))
    if discount is not None and (
        isinstance(discount, bool) or not isinstance(discount, Real) or not 0 <= discount <= 1
    ):
        raise OomdpError(f"a discount is a number from 0 to 1, not {shown(discount)}")
    horizon = (model.horizon if objective == "finite" else None) if horizon is None else checked_horizon(horizon)
    if objective in DISCOUNTING:
        return Criterion(objective, horizon, model.discount if discount is None else float(discount))
    if discount not in (None, 1):
        raise OomdpError(f"the objective `{objective}` has no discount; the objective `discounted` has one")
    if horizon and objective == "goal_cost":
        raise OomdpError("the objective `goal_cost` counts whole episodes; for a horizon, take the objective `finite`")
    return Criterion(objective, horizon, 1.0)


def horizon_of(policy: Policy, task: Task) -> int | None:
    """The horizon that a policy is scored over if none is given: that which it was solved for.

    Where that was just its own task's, a task with the objective `finite` decides for itself. `goal_cost` has none.
    """
    if not isinstance(policy, TaskPolicy) or task.model.objective == "goal_cost":
        return None
    is_its_tasks = policy.task.model.objective == "finite" and policy.horizon == policy.task.horizon
    return task.horizon if is_its_tasks and task.model.objective == "finite" else policy.horizon


def within_horizon(objective: str, stages: Stages, horizon: int, at_goal: np.ndarray) -> Stages:
    """The stages with rewards whose total over the horizon is the objective's value."""
    weight, bonus = {"average": (1 / horizon, 0.0), "goal_chance": (0.0, 1.0)}.get(objective, (1.0, 0.0))
    return stages._replace(mdp_at=lambda left: weighted(stages.mdp_at(left), weight, bonus * at_goal))


def over_whole_episodes(
    objective: str, mdp: SparseMdp, discount: float, at_goal: np.ndarray, start: Start, progress: Progress
) -> "InfiniteHorizon":
    from oomdp_lang.planning import average, goal_chance, goal_cost, infinite_horizon  # A horizon needs none of them.

    solvers = {"average": average.Average, "goal_chance": goal_chance.GoalChance, "goal_cost": goal_cost.GoalCost}
    if objective in solvers:
        return solvers[objective](mdp, at_goal, start, progress)
    return infinite_horizon.InfiniteHorizon(mdp, discount, at_goal, start, progress)


def weighted(mdp: SparseMdp, weight: float, endings: np.ndarray) -> SparseMdp:
    """The MDP whose rewards count with a weight, and whose steps add their next state's ending, all of one sign."""
    if weight == 1 and not endings.any():
        return mdp
    own, arrivals = weight * np.asarray(mdp.rewards), choice_values(mdp.paying(0.0), endings, 1.0)
    errors = 2 * ROUNDOFF * np.abs(own) + (2 * mdp.rounding + ROUNDOFF * (np.diff(mdp.entry_starts) + 2)) * np.abs(
        arrivals
    )
    errors += 2 * weight * mdp.reward_errors if len(mdp.reward_errors) else 0.0
    return mdp._replace(rewards=own + arrivals, reward_errors=errors)
