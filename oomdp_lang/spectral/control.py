"""Representation policy iteration, on a task's own basis or on those of sources (Ferguson's figure 2)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from oomdp_lang.arguments import A_TASK, expect, shown
from oomdp_lang.errors import OomdpError, counted, unknown
from oomdp_lang.learning.objectives import unpursued
from oomdp_lang.learning.parameters import Parameters
from oomdp_lang.methods.registry import EXTENSIONS, checked_parameters
from oomdp_lang.native import abi
from oomdp_lang.runtime.compiled import Seed
from oomdp_lang.runtime.task import Task
from oomdp_lang.spectral.basis import WALK_LENGTH, Basis, basis_of, usual_size
from oomdp_lang.spectral.extension import extend
from oomdp_lang.spectral.least_squares import iterate
from oomdp_lang.spectral.samples import Samples, collect
from oomdp_lang.values.policy import Experience, GreedyPolicy, TaskPolicy
from oomdp_lang.values.tabular.rows import whole_table
from oomdp_lang.values.tabular.values import TableValues

WALKS = 200
_DEFAULTS = {"walks": WALKS, "walk_length": WALK_LENGTH, "iterations": 50, "tolerance": 1e-4, "damping": 0.7}


@dataclass(frozen=True, repr=False)
class BasisRun:
    """What `lspi` gives: the greedy policy, the basis that it used, and how the iterations ended."""

    policy: TaskPolicy
    basis: Basis
    """Over the states that the target's samples hold."""
    values: np.ndarray
    """The learned value of each of those states."""
    iterations: int
    has_converged: bool
    saw_goal: bool
    """Whether any sample reached the goal."""
    extensions: tuple[str, ...]
    """How each source's basis was carried over."""
    parameters: Parameters

    def __repr__(self) -> str:
        ending = "converged in" if self.has_converged else "stopped after"
        return f"BasisRun({self.basis}, {ending} {counted(self.iterations, 'iteration')})"


def lspi(
    task: Task,
    sources: Sequence[Basis] = (),
    extension: str = EXTENSIONS[0],
    seed: Seed = None,
    **parameters: float | None,
) -> BasisRun:
    """Samples a task by random walks, and runs LSPI on the sources' functions side by side, or else on its own."""
    if expect(task, Task, A_TASK).model.objective != "discounted":
        raise unpursued(task, "LSPI does not pursue")
    sources = list(sources) if np.iterable(sources) else [sources]
    if expect(extension, str, "the name of an extension") not in EXTENSIONS:
        raise OomdpError(unknown("extension", extension, EXTENSIONS))
    for source in sources:
        if not isinstance(source, Basis):
            raise OomdpError(f"a source is a basis, such as `basis(task)`, but got {shown(source)}")
    given = checked_parameters(parameters)
    used, size = _DEFAULTS | {name: given[name] for name in _DEFAULTS if name in given}, int(given.get("basis_size", 0))
    samples = collect(task, int(used["walks"]), int(used["walk_length"]), seed)
    if sources:
        each = [extend(source.space, source.functions[:, : size or None], samples, extension) for source in sources]
        own = Basis(samples, np.hstack([functions for functions, _ in each]), np.zeros(0), task.label)
    else:
        each, own = [], basis_of(samples, size or usual_size(samples))
    fit = iterate(samples, own.functions, int(used["iterations"]), used["tolerance"], used["damping"])
    values = np.where(samples.status == abi.RUNNING, fit.q.max(axis=1, initial=-np.inf), 0.0)
    ending = fit.iterations, fit.has_converged, bool((samples.status == abi.GOAL).any())
    return BasisRun(_policy(samples, fit.q), own, values, *ending, tuple(name for _, name in each), used)


def _policy(samples: Samples, q: np.ndarray) -> TaskPolicy:
    task = samples.task
    table = TableValues(samples.keys.copy(), whole_table(q), np.full(len(q), np.inf), shares_twins=False)
    return GreedyPolicy(task, table, Experience(min(task.horizon, len(samples) ** 0.5)))
