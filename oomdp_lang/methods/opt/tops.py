"""Transfer options (TOPs): MacGlashan, 2013, sections 3.2.2 and 4.1.

A mapping φ leads from the target's states to a source's, and from the source's actions to the target's. With the
source's Q-function and its episodic update frequency EUF, they make an option:

    policy        π(s) = φ(argmax_a Q(φ(s), a))                                 (3.2)
    initiation    I = {s : EUF(φ(s)) ≥ v}                                       (3.3)
    termination   β(s) = 1 if φ(s) is terminal or s is outside I, and else τ    (3.4)

PRQL, SSO, value transfer and `auto` ask their sources through the same policy.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oomdp_lang.native import abi
from oomdp_lang.native.intrinsics import array_at, call, load, random_unit
from oomdp_lang.native.kernel import Closure, Context, helper
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.projection import MappedSource, new_mapped_source, project_at, read_source_q
from oomdp_lang.task_mapping.sources import Source
from oomdp_lang.values.greedy import keep_best
from oomdp_lang.values.options import NO_ESTIMATES, NO_OPTION, OptionFamily
from oomdp_lang.values.policy import TaskPolicy
from oomdp_lang.values.renaming import NO_ACTION, renamed
from oomdp_lang.values.weights import ILLEGAL, Store, value_of

FINISHED = NO_ACTION - 1
"""What a policy that repairs gives in place of NO_ACTION where the source's task is over."""


class OptionSettings(NamedTuple):
    """What all the option policies of a run share."""

    generator: np.ndarray
    v: float = 0.0
    """The least update frequency of a source's state in the initiation set."""
    guesses: bool = False
    """The option also starts where the source knows nothing, and takes any action there."""
    repairs: bool = False
    """It mends a mapped state that the source cannot be in, and takes one that it never saw for a near one."""
    estimates: np.ndarray = NO_ESTIMATES
    """Where it adds up the source's Q-values, for the methods that transfer values."""
    keeps_best: bool = False
    """The estimates hold the highest value in place of the sum."""


class _Top(NamedTuple):
    settings: OptionSettings
    source: MappedSource
    status: int
    context: np.ndarray
    mask: np.ndarray


def parameterized_tops(
    sources: Sequence[Source], target: Task, settings: OptionSettings, tau: float
) -> list[OptionFamily]:
    """A PTOP for each source: its parameters are the target's objects that stand for the source's (section 4.1).

    A subgoal's option runs until the subgoal holds, so its τ is 0.
    """
    return [
        OptionFamily(
            _option_policy(source.policy, target, settings),
            source.object_maps,
            np.array(source.enumeration.role_numbers(), np.int64),
            0.0 if source.policy.task.model.subgoal else tau,
        )
        for source in sources
        if len(source.object_maps)
    ]


def _option_policy(policy: TaskPolicy, target: Task, settings: OptionSettings) -> Closure:
    source, q_function = policy.task, policy.q_function(settings.repairs)
    top = _Top(
        settings,
        new_mapped_source(source, q_function, target, settings.repairs),
        source.simulator.address("status"),
        source.simulator.new_context(),
        np.zeros(target.action_count, np.bool_),
    )
    return Closure(_act, top, holds=(q_function, source))


def _act(context: Context, state: int, objects: int, legal: int) -> int:
    """π(s) under one mapping, or NO_ACTION where the option can neither start nor go on."""
    top = load(context)
    object_map = array_at(objects, top.source.object_map)
    if not project_at(top.source, state, object_map):
        return NO_ACTION
    if call(top.status, top.context, top.source.projection.state, 0, 0) != abi.RUNNING:
        return FINISHED if top.settings.repairs else NO_ACTION
    is_known = _in_initiation_set(top)
    if not is_known and not top.settings.guesses:
        return NO_ACTION
    return _policy(top, object_map, array_at(legal, top.mask), is_known)


@helper
def _policy(top: _Top, object_map: np.ndarray, mask: np.ndarray, is_known: bool) -> int:
    """Equation 3.2, over the source's actions whose images are legal in the target."""
    q_values, estimates = top.source.q_values, top.settings.estimates
    best, greedy, ties = ILLEGAL, NO_ACTION, 0
    for action in range(len(q_values) - 1):
        value = q_values[action] if is_known else 0.0
        if value == ILLEGAL or (value < best and not len(estimates)):
            continue
        image = renamed(top.source.actions, action, object_map)
        if image == NO_ACTION or not mask[image]:
            continue
        if top.settings.keeps_best and estimates[image, 1]:
            estimates[image, 0] = max(estimates[image, 0], value)
        elif len(estimates):
            estimates[image, 0] += value
            estimates[image, 1] += 1
        best, greedy, ties = keep_best(best, greedy, ties, value, image, top.settings.generator)
    return greedy


@helper
def _in_initiation_set(top: _Top) -> bool:
    """Equation 3.3. It reads the source's Q-values, and the update frequency that follows them."""
    return read_source_q(top.source, 0) and top.source.q_values[-1] >= top.settings.v


@helper
def unless_terminated(store: Store, handle: int, option: int, generator: np.ndarray) -> int:
    """Equation 3.4: NO_OPTION with probability β, and else the running option as the new state numbers it.

    A store asks `_act` when it observes a state, so both cases in which β is 1 show as an illegal choice.
    """
    if random_unit(generator) < store.options.termination[option]:
        return NO_OPTION
    carried = store.carried(option, handle)
    is_over = carried == NO_OPTION or value_of(store, handle, len(store.mask) + carried) == ILLEGAL
    return NO_OPTION if is_over else carried
