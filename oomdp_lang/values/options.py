"""The options that a store values beside the primitive actions. Each is a policy and an object map."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from oomdp_lang.model import types
from oomdp_lang.native.index import MISSING, Index, find, index_of
from oomdp_lang.native.intrinsics import call, mix
from oomdp_lang.native.kernel import Closure, helper, kernel
from oomdp_lang.values.renaming import Twins, settle

NO_OPTION = -1
NO_ESTIMATES = np.zeros((0, 2))


class Options(NamedTuple):
    """Each array has a row for each option."""

    objects: np.ndarray
    """For each option, the objects that stand for its source's. Every renaming of a row is a row too."""
    roles: np.ndarray
    """Objects of one role may be listed in any order."""
    policies: np.ndarray
    """The function and context of each policy, `act(context, state, objects, mask) -> action`."""
    termination: np.ndarray
    """β where the option can go on: the probability that it ends after a step."""
    identities: Index
    object_map: np.ndarray
    """Room for the objects of the option that is being asked."""
    identity: np.ndarray
    estimates: np.ndarray
    """By ground action, the sum of the values that sources gave it, and their number. Empty unless values transfer."""


class OptionFamily(NamedTuple):
    """The options of one policy."""

    policy: Closure
    objects: np.ndarray
    roles: np.ndarray
    termination: float


def gather_options(families: Sequence[OptionFamily], estimates: np.ndarray = NO_ESTIMATES) -> Options:
    """The options of all the families, one family after another."""
    count, width = sum(len(f.objects) for f in families), max((len(f.roles) for f in families), default=0) + 1
    objects, roles = np.full((count, width), types.NO_OBJECT), np.zeros((count, width), np.int64)
    policies, termination, start = np.zeros((count, 2), np.int64), np.zeros(count), 0
    for number, family in enumerate(families):
        rows, used = slice(start, start + len(family.objects)), len(family.roles)
        objects[rows, :used], roles[rows] = family.objects, number << 20
        roles[rows, :used] += family.roles + 1
        policies[rows], termination[rows] = (family.policy.function, family.policy.context), family.termination
        start = rows.stop
    identities = np.zeros((count, 1), np.int64)
    _identify_all(objects, roles, identities)
    return Options(
        objects,
        roles,
        policies,
        termination,
        index_of(identities),
        np.zeros(width, np.int64),
        np.zeros(1, np.int64),
        estimates,
    )


@helper
def _identity(objects: np.ndarray, roles: np.ndarray) -> int:
    total = 0
    for position in range(len(objects)):
        total += mix((roles[position] << 20) + objects[position] + 2)
    return total


@kernel
def _identify_all(objects: np.ndarray, roles: np.ndarray, identities: np.ndarray) -> None:
    for option in range(len(objects)):
        identities[option, 0] = _identity(objects[option], roles[option])


@helper
def map_objects(options: Options, objects: np.ndarray, images: np.ndarray) -> None:
    """Sets `options.object_map` to the images of these objects."""
    for position in range(len(objects)):
        options.object_map[position] = types.NO_OBJECT if objects[position] < 0 else images[objects[position]]


@helper
def option_of_map(options: Options, sibling: int) -> int:
    """The option on the objects in `options.object_map` that has the same policy as its sibling."""
    options.identity[0] = _identity(options.object_map, options.roles[sibling])
    return find(options.identities, options.identity)


@helper
def action_under_map(options: Options, option: int, state: np.ndarray, mask: np.ndarray) -> int:
    """The legal action that the option's policy takes under `options.object_map`, or NO_ACTION."""
    return call(options.policies[option, 0], options.policies[option, 1], state, options.object_map, mask)


@helper
def take_estimate(estimates: np.ndarray, action: int, otherwise: float) -> float:
    """The mean value that sources gave an action since it was last taken."""
    if not len(estimates):
        return otherwise
    total, count = estimates[action, 0], estimates[action, 1]
    estimates[action, 0] = estimates[action, 1] = 0.0
    return total / count if count else otherwise


@helper
def option_column(options: Options, option: int, objects: np.ndarray, twins: Twins) -> int:
    """The option on the ranks of these objects, where there is one. Options that differ only by twins have one."""
    settle(twins, objects)
    map_objects(options, objects, twins.settled)
    renamed = option_of_map(options, option)
    return option if renamed == MISSING else renamed
