"""What to say of a task that is too large to list."""

import math

import numpy as np

from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.diagnostics import Diagnostic, LocatedError

ADVICE = (
    "without listing the states, `oomdp plan` can act, `oomdp-run` can learn, and `oomdp generalize` can carry a "
    "policy over from small tasks; or solve a smaller task, with `--task` or `--set`"
)
_SAMPLED_STATES = 5000


class TooManyStates(LocatedError):
    pass


def roughly(count: float) -> str:
    return f"{float(f'{count:.1g}'):,.0f}" if count < 1e9 else f"10^{math.log10(count):.0f}"


def too_many_found(task: Task, keys: np.ndarray, max_states: int) -> TooManyStates:
    """After a search has found these."""
    message = None
    if len(keys) <= max_states:
        message = f"after {len(keys):,} states, the transitions of `{task.name}` pass the limit on a table's memory"
    keys = keys[: max_states + 1]
    sample = np.array([task.state_of_key(key).array for key in keys[:: -(-len(keys) // _SAMPLED_STATES) or 1]])
    return too_many_states(task, max_states, len(keys), sample.reshape(len(sample), task.layout.size), message)


def too_many_states(
    task: Task, max_states: int, least: float, sample: np.ndarray, message: str | None = None
) -> TooManyStates:
    """From about how many there are at least, and the words of some."""
    attributes = (a for a in task.model.attributes if a.width and a not in task.layout.shared)
    counts = {a: len(np.unique(sample[:, task.layout.words(a)], axis=0)) for a in attributes}
    most = [a for a in sorted(counts, key=lambda a: -counts[a])[:3] if counts[a] > 1]
    varying = ", ".join(f"{a.owner.name}.{a.name} ({counts[a]:,} values)" for a in most)
    notes = [f"the attributes that vary most, in a sample of {len(sample):,} states: {varying}"] if most else []
    combined = _combinations(task, sample)
    if combined > 3 * least:
        notes.append(
            f"it has about {roughly(least)} states or more; the values seen combine in {roughly(combined)} ways"
        )
    elif least > 2 * max_states:
        notes.append(f"it has about {roughly(least)} states or more")
    message = message or f"`{task.name}` has more than {max_states:,} states; narrow it, or raise `--max-states`"
    return TooManyStates([Diagnostic(most[0].span if most else task.model.origin, message, (*notes, ADVICE))])


def _combinations(task: Task, sample: np.ndarray) -> float:
    """The product over the words of how many values each takes, less the renamings; at most 1e300."""
    values = 1 + (np.diff(np.sort(sample, axis=0), axis=0) != 0).sum(axis=0)
    logarithm, layout = float(np.log(values).sum()), task.layout
    for cell in () if layout.shared else task.keys.plan.sorted_cells:
        words = [word for a in task.model.attributes_of(cell[0]) for _, word in layout.cells(cell[0], a)]
        kinds = float(np.log(values[words]).sum())
        if kinds < 30:  # A multiset of so many kinds of object.
            multisets = math.lgamma(math.exp(kinds) + len(cell)) - math.lgamma(math.exp(kinds))
            logarithm += multisets - len(cell) * kinds
        logarithm -= math.lgamma(len(cell) + 1)
    for cell in () if layout.shared else task.keys.plan.linked_cells:
        logarithm -= math.lgamma(len(cell) + 1)
    return math.exp(min(logarithm, 690))
