"""Cross-domain transfer: a policy or a basis becomes one of the target, so that any method can take it as a source."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from oomdp_lang import limits
from oomdp_lang.arguments import expect, expect_function, whole
from oomdp_lang.errors import OomdpError
from oomdp_lang.native import abi
from oomdp_lang.native.index import MISSING
from oomdp_lang.planning.graph import explore
from oomdp_lang.progress import Progress, show_progress
from oomdp_lang.runtime.compiled import address
from oomdp_lang.runtime.rows import call_on_rows
from oomdp_lang.runtime.task import Task
from oomdp_lang.spectral.basis import Basis
from oomdp_lang.spectral.extension import filled
from oomdp_lang.spectral.samples import Samples, samples_of
from oomdp_lang.task_mapping.translation import Translation
from oomdp_lang.values.policy import GreedyPolicy, TaskPolicy
from oomdp_lang.values.renaming import NO_ACTION
from oomdp_lang.values.tabular.rows import whole_table
from oomdp_lang.values.tabular.values import TableValues

Learned = TypeVar("Learned", TaskPolicy, Basis)


def translate(
    learned: Learned,
    target: Task,
    mapping: str | Path | Mapping[str, Any],
    *,
    max_states: int = limits.STATES,
    progress: Progress = show_progress,
) -> Learned:
    """Reads each reachable state of the target through a mapping: a TOML file, or a dict of the same form."""
    expect(learned, TaskPolicy | Basis, "a policy or a basis")
    whole(max_states, "max_states", 1)
    expect_function(progress, "progress")
    translation = Translation(learned.task, target, mapping)
    samples = samples_of(explore(target, max_states, progress=progress))
    states, applies = translation.states(samples.states)
    if isinstance(learned, TaskPolicy):
        return _policy(learned, translation, samples, states, applies & (samples.status == abi.RUNNING))
    rows = learned.space.find(states)
    _check_any(rows != MISSING, learned.name)
    functions = filled(learned.functions[rows] * (rows != MISSING)[:, None], rows != MISSING, samples)
    return Basis(samples, functions, np.zeros(0), learned.name)


def _policy(
    policy: TaskPolicy, translation: Translation, samples: Samples, states: np.ndarray, applies: np.ndarray
) -> TaskPolicy:
    """It has no value for a state that the source does not know, or in which the source's episode is over."""
    source, images, rows = policy.task, translation.actions(), np.flatnonzero(applies)
    q_function, context = policy.learned.q_function(), source.simulator.new_context()
    q_rows = np.zeros((len(rows), source.action_count + 1))
    is_known = call_on_rows(source.simulator.address("status"), address(context), states[rows], q_rows) == abi.RUNNING
    is_known &= call_on_rows(q_function.function, q_function.context, states[rows], q_rows) == 0
    policy.raise_failure()
    rows, q_rows = rows[is_known], q_rows[is_known]
    q = np.full((len(rows), samples.task.action_count), -np.inf)
    for action in np.flatnonzero(images != NO_ACTION):
        q[:, images[action]] = np.maximum(q[:, images[action]], q_rows[:, action])
    q[~samples.legal[rows]] = -np.inf
    advises = q.max(axis=1) > -np.inf
    _check_any(advises, policy.name)
    table = TableValues(samples.keys[rows[advises]], whole_table(q[advises]), q_rows[advises, -1], shares_twins=False)
    return GreedyPolicy(samples.task, table, policy.experience)


def _check_any(is_covered: np.ndarray, name: str) -> None:
    if not is_covered.any():
        raise OomdpError(f"under this mapping, no state of the target is one that `{name}` knows")
