"""How mapped sources rate the actions of a state of the target."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from oomdp_lang.methods.opt.tops import OptionSettings, parameterized_tops
from oomdp_lang.native.intrinsics import array_at, call, load
from oomdp_lang.native.kernel import Closure, Context, helper, method
from oomdp_lang.runtime.keys import Keyer
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.dominance import Verdict
from oomdp_lang.task_mapping.enumeration import MappingEnumeration
from oomdp_lang.task_mapping.sources import Source
from oomdp_lang.values.options import Options, action_under_map, gather_options, map_objects, take_estimate
from oomdp_lang.values.policy import UNKNOWN, TaskPolicy
from oomdp_lang.values.renaming import ActionMap, Twins
from oomdp_lang.values.tabular.values import column_of, new_renaming
from oomdp_lang.values.weights import ILLEGAL

BEST, MEAN, PRIOR = "best", "mean", "prior"


@dataclass(frozen=True)
class Advice:
    """Sources with their mappings, and a rule that makes one rating of their values.

    BEST   the highest value under any mapping, of the first source that has any (generalised policy improvement)
    MEAN   the mean over all sources and mappings
    PRIOR  the advantage that `auto` predicts
    """

    rule: str
    sources: Sequence[TaskPolicy]
    object_maps: Sequence[np.ndarray]
    v: float = 0.0
    """The update frequency that a source's state needs."""
    initial: float = 0.0
    """The first value of every action."""
    least_frequency: float = 0.0
    """A state with a lower update frequency takes advice, unless an action there is worth more than at first."""
    prior: Mapping[str, np.ndarray] = field(default_factory=dict)

    def q_function(self, task: Task) -> Closure:
        """`rate(context, state, _, ratings)` rates each ground action, and gives UNKNOWN if no source has a say."""
        estimates = np.zeros((task.action_count, 2))
        settings = OptionSettings(
            np.zeros(1, np.int64), self.v, repairs=self.rule == PRIOR, estimates=estimates, keeps_best=self.rule == BEST
        )
        sources = [
            Source(policy, Verdict(policy.name, True, ""), MappingEnumeration(policy.task.model, task.model), maps)
            for policy, maps in zip(self.sources, self.object_maps, strict=True)
        ]
        families = parameterized_tops(sources, task, settings, 0.0)
        options, view = gather_options(families, estimates), _new_view(task)
        if self.rule == PRIOR:
            return resolve_name("oomdp_lang.methods.auto.advice:q_function")(
                self.prior, options, view, (families, task)
            )
        ends = np.cumsum([len(maps) for maps in self.object_maps])
        ends, unrated = (ends, ILLEGAL) if self.rule == BEST else (ends[-1:], float(self.initial))
        return Closure(_write_q, _QFunction(options, view, ends, unrated), (families, task))


class StateView(NamedTuple):
    """A state as the learner's store saw it: its legal actions, and the order of its objects that mappings go by."""

    mask: np.ndarray
    keyer: Keyer
    twins: Twins
    actions: ActionMap
    renames: bool
    sorts: bool
    legal: int
    context: np.ndarray
    state: np.ndarray
    ratings: np.ndarray
    """Only their type is used, as is that of `state`."""

    @method
    def slot_count(self, handle: int, count: int) -> int:
        """Every choice has a slot."""
        return count

    @method
    def choice_of(self, action: int) -> int:
        """The column of a ground action."""
        return column_of(self, action)


def _new_view(task: Task) -> StateView:
    (keyer, twins, actions, renames), sorts = new_renaming(task), not task.model.features
    return StateView(
        np.zeros(task.action_count, np.bool_),
        keyer,
        twins,
        actions,
        renames and sorts,
        sorts,
        task.simulator.address("legal"),
        task.simulator.new_context(),
        np.zeros(task.layout.size, np.int64),
        np.zeros(task.action_count),
    )


@helper
def look_at(view: StateView, state: Any) -> bool:
    """False at a fault in the task's rules, which whoever asks for the legal actions will raise."""
    if view.sorts:
        call(view.keyer.function, view.keyer.context, state, view.renames, view.keyer.key)
    return call(view.legal, view.context, state, 0, view.mask) >= 0


class _QFunction(NamedTuple):
    options: Options
    seen: StateView
    ends: np.ndarray
    """Of the groups of options. The first group that rates an action decides."""
    unrated: float


def _write_q(context: Context, words: int, _: int, output: int) -> int:
    q_function = load(context)
    options, view, first = q_function.options, q_function.seen, 0
    state, ratings = array_at(words, view.state), array_at(output, view.ratings)
    if not look_at(view, state):
        return UNKNOWN
    for end in q_function.ends:
        has_say = False
        for option in range(first, end):
            map_objects(options, options.objects[option], view.keyer.order)
            has_say |= action_under_map(options, option, state, view.mask) >= 0
        for action in range(len(ratings)):
            ratings[action] = (
                take_estimate(options.estimates, action, q_function.unrated) if view.mask[action] else ILLEGAL
            )
        if has_say:
            return 0
        first = end
    return UNKNOWN
