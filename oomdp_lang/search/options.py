"""Long moves: a smaller task's policy under the mapping around one object (a TOP; MacGlashan, 2013, 7.1.4).

The option ends when that object changes, or when the policy has nothing to say.
"""

from typing import NamedTuple

import numpy as np

from oomdp_lang.generalization.advice import Advice, Advisor, consult_about, new_advice
from oomdp_lang.native.intrinsics import array_at, load
from oomdp_lang.native.kernel import Closure, Context
from oomdp_lang.runtime.task import Task

ENDED = -1


def option_policy(advisor: Advisor, task: Task) -> tuple[Closure, np.ndarray]:
    """`act(context, state, object, first state)` gives an action or ENDED. With it come the objects that have one."""
    advice, held, _ = new_advice(advisor, task)
    owners = np.full(task.layout.size, -1)
    for attribute in task.model.attributes:
        words = task.layout.words(attribute)
        if words.stop <= len(owners):
            owners[words.start : words.stop] = np.repeat(task.model.owners(attribute), attribute.width)
    return Closure(_act, _Options(advice, owners), held), np.flatnonzero(advice.role_of >= 0)


class _Options(NamedTuple):
    advice: Advice
    owners: np.ndarray
    """Of each word of a state."""


def _act(context: Context, words: int, focus: int, first_words: int) -> int:
    advice, owners = load(context)
    state, first = array_at(words, owners), array_at(first_words, owners)
    for position in range(len(owners)):
        if owners[position] == focus and state[position] != first[position]:
            return ENDED
    consult_about(advice, state, focus)
    for action in range(0 if np.isnan(advice.values[focus]) else advice.images.shape[1]):
        if advice.merits[focus, action] == 1 and advice.images[focus, action] >= 0:
            return advice.images[focus, action]
    return ENDED
