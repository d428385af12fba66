"""What a small task's policy says about a large task's state, through one mapping around each object.

A mapping holds its object, the objects that the rules name, and then those that these refer to or are referred to by.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.model import types
from oomdp_lang.native.intrinsics import call
from oomdp_lang.native.kernel import helper
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.enumeration import MappingEnumeration
from oomdp_lang.task_mapping.projection import Projection, exists_in, new_projection, project, word_at
from oomdp_lang.values.policy import GreedyPolicy
from oomdp_lang.values.renaming import ActionMap, action_map, renamed

_LINK = np.dtype([(name, "i8") for name in ("offset", "factor", "first", "end")])
_COST_OF_A_WORD = 15


class Advisor(NamedTuple):
    """A small task's policy. In place of update frequencies, its table has the steps until an object changes."""

    policy: GreedyPolicy
    gap: float
    """What a slightly worse action loses."""


class Advice(NamedTuple):
    """The results are by object. A value is NaN where the object has no mapping, or the policy is silent."""

    q_function: int
    q_context: int
    gap: float
    projection: Projection
    actions: ActionMap
    role_of: np.ndarray
    """By object of the target, the role that it may take if there is a choice; else -1."""
    members: np.ndarray
    """By role, the source's objects, and then -1."""
    fixed: np.ndarray
    links: np.ndarray
    chosen: np.ndarray
    filled: np.ndarray
    queue: np.ndarray
    q_values: np.ndarray
    values: np.ndarray
    steps: np.ndarray
    images: np.ndarray
    merits: np.ndarray
    """By object and action of the source: 1 for a best one, and 1 / (1 + its loss in gaps) for another."""


def new_advice(advisor: Advisor | None, target: Task) -> tuple[Advice, object, float]:
    """With what must be kept alive, and its cost for a state. Without an advisor, no object has a mapping."""
    source, count = advisor.policy.task if advisor else target, len(target.model.population.names)
    q_function = advisor.policy.q_function() if advisor else None
    role_of, fixed, roles = np.full(count, -1), np.zeros(0, np.int64), []
    if advisor:
        choices = MappingEnumeration(source.model, target.model)
        fixed = np.array(next(choices.each()), np.int64)
        roles = [role for role in choices.roles if role.members and len(role.members) < len(role.pool)]
        roles = roles or choices.roles[-1:]
    members = np.full((len(roles), 1 + max((len(role.members) for role in roles), default=0)), -1)
    for number, role in enumerate(roles):
        members[number, : len(role.members)], fixed[list(role.members)] = role.members, types.NO_OBJECT
        role_of[[id_ for id_ in role.pool if role_of[id_] < 0]] = number
    role_of[fixed[fixed >= 0]] = -1
    links = [
        (offset, factor, owners.start, owners.stop)
        for attribute in target.model.attributes
        if isinstance(attribute.type, types.Ref) and not attribute.axes
        for (offset, (factor,)), owners in [(target.layout.formula(attribute), target.model.owners(attribute))]
    ]
    shape = (count, source.action_count) if advisor else (0, 0)
    mapping = new_projection(source, target, True), action_map(source.model, target.model)
    scratch = fixed.copy(), np.zeros(len(roles), np.int64), np.zeros(count, np.int64), np.zeros(shape[1] + 1)
    results = np.zeros(shape[0]), np.zeros(shape[0]), np.zeros(shape, np.int64), np.zeros(shape)
    entry = (q_function.function, q_function.context, advisor.gap) if q_function and advisor else (0, 0, 1.0)
    cost = (role_of >= 0).sum() * (
        _COST_OF_A_WORD * source.layout.size + 2 * sum(shape) + count * len(links) * len(fixed)
    )
    advice = Advice(*entry, *mapping, role_of, members, fixed, np.array(links, _LINK), *scratch, *results)
    return advice, (q_function, source), float(cost)


@helper
def consult(advice: Advice, state: np.ndarray) -> None:
    """Fills the results."""
    for focus in range(len(advice.values)):
        consult_about(advice, state, focus)


@helper
def consult_about(advice: Advice, state: np.ndarray, focus: int) -> None:
    """Fills the results of one object."""
    advice.values[focus] = np.nan
    if advice.role_of[focus] < 0 or not exists_in(advice.projection, state, focus):
        return
    _choose_around(advice, state, focus)
    project(advice.projection, state, advice.chosen)
    if call(advice.q_function, advice.q_context, advice.projection.state, 0, advice.q_values):
        return
    best = -np.inf
    for action in range(len(advice.q_values) - 1):
        best = max(best, advice.q_values[action])
    if best > -np.inf:
        advice.values[focus], advice.steps[focus] = best, advice.q_values[-1]
        for action in range(len(advice.q_values) - 1):
            loss = (best - advice.q_values[action]) / advice.gap
            advice.images[focus, action] = renamed(advice.actions, action, advice.chosen) if loss < np.inf else -1
            advice.merits[focus, action] = 1 / (1 + loss) if loss > 1e-6 else 1.0


@helper
def _choose_around(advice: Advice, state: np.ndarray, focus: int) -> None:
    for role in range(len(advice.filled)):
        advice.filled[role] = 0
    for member in range(len(advice.fixed)):
        advice.chosen[member] = advice.fixed[member]
    count = _admit(advice, state, focus, 0)
    for id_ in advice.fixed:
        if id_ >= 0 and count < len(advice.queue):
            advice.queue[count], count = id_, count + 1
    for is_backwards in (False, True):
        position = 0
        while position < count:
            id_, position = advice.queue[position], position + 1
            for link in advice.links:
                if is_backwards:
                    for owner in range(link.first, link.end):
                        if word_at(advice.projection, state, link.offset + link.factor * owner) == id_:
                            count = _admit(advice, state, owner, count)
                elif link.first <= id_ < link.end:
                    count = _admit(
                        advice, state, word_at(advice.projection, state, link.offset + link.factor * id_), count
                    )
    for shift in range(1, len(advice.role_of)):
        count = _admit(advice, state, (focus + shift) % len(advice.role_of), count)


@helper
def _admit(advice: Advice, state: np.ndarray, id_: int, count: int) -> int:
    """Gives an object a place, if its role has one left and it has none. Returns the length of the queue."""
    role = advice.role_of[id_] if exists_in(advice.projection, state, id_) else -1
    if role < 0 or advice.members[role, advice.filled[role]] < 0 or count == len(advice.queue):
        return count
    for earlier in advice.queue[:count]:
        if earlier == id_:
            return count
    advice.chosen[advice.members[role, advice.filled[role]]], advice.queue[count] = id_, id_
    advice.filled[role] += 1
    return count + 1
