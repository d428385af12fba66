"""The policy of a transfer option: the source's best action that is legal in the target (equations 3.2 and 3.3)."""

from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import array_at, call, load, random_below
from oomdp_lang.native.kernel import Closure
from oomdp_lang.runtime.task import Task
from oomdp_lang.transfer.projection import Projection, new_projection, project
from oomdp_lang.values.options import NO_ESTIMATES
from oomdp_lang.values.policy import TaskPolicy
from oomdp_lang.values.renaming import NO_ACTION, ActionMap, action_map, renamed
from oomdp_lang.values.weights import CLOSED

FINISHED = NO_ACTION - 1
"""What an adviser that repairs says where the source's task is over."""


class Manner(NamedTuple):
    generator: np.ndarray
    v: float = 0.0
    """The adviser is silent where the source's update frequency is lower."""
    guesses: bool = False
    """It picks any action where the source knows nothing."""
    repairs: bool = False
    """It mends a mapped state that the source cannot be in, and takes one that it never saw for a near one."""
    estimates: np.ndarray = NO_ESTIMATES


class _Adviser(NamedTuple):
    manner: Manner
    projection: Projection
    status: int
    context: np.ndarray
    rate: int
    rater: int
    rating: np.ndarray
    actions: ActionMap
    chosen: np.ndarray
    mask: np.ndarray


def new_adviser(policy: TaskPolicy, target: Task, manner: Manner) -> Closure:
    source = policy.task
    rater = policy.rater(manner.repairs)
    adviser = _Adviser(
        manner,
        new_projection(source, target, manner.repairs),
        source.simulator.address("status"),
        source.simulator.new_context(),
        rater.function,
        rater.context,
        np.zeros(source.action_count + 1),
        action_map(source.model, target.model),
        np.zeros(len(source.model.population.names), np.int64),
        np.zeros(target.action_count, np.bool_),
    )
    return Closure(_advise, adviser, holds=(rater, source))


def _advise(context: Any, state: int, objects: int, legal: int) -> int:
    adviser = load(context)
    manner, projection, rating = adviser.manner, adviser.projection, adviser.rating
    chosen, mask = array_at(objects, adviser.chosen), array_at(legal, adviser.mask)
    if not project(projection, array_at(state, projection.target_state), chosen):
        return NO_ACTION
    if call(adviser.status, adviser.context, projection.state, 0, 0) != abi.RUNNING:
        return FINISHED if manner.repairs else NO_ACTION
    is_known = call(adviser.rate, adviser.rater, projection.state, 0, rating) == 0 and rating[-1] >= manner.v
    if not is_known and not manner.guesses:
        return NO_ACTION
    best, advice, ties = CLOSED, NO_ACTION, 0
    for action in range(len(rating) - 1):
        value = rating[action] if is_known else 0.0
        if value == CLOSED or (value < best and not len(manner.estimates)):
            continue
        image = renamed(adviser.actions, action, chosen)
        if image == NO_ACTION or not mask[image]:
            continue
        if len(manner.estimates):
            manner.estimates[image, 0] += value
            manner.estimates[image, 1] += 1
        if value >= best:
            best, ties = value, 1 if value > best else ties + 1
            advice = image if ties == 1 or random_below(manner.generator, ties) == 0 else advice
    return advice
