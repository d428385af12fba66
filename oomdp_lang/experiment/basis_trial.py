"""One run of a method on a basis: it learns from random walks, and its policy then plays the episodes."""

from collections.abc import Sequence

import numpy as np

from oomdp_lang.experiment.jobs import Job
from oomdp_lang.experiment.trial import SERIES, Outcome, Score
from oomdp_lang.learning.rollouts import play
from oomdp_lang.methods.registry import METHODS
from oomdp_lang.runtime.compiled import seed_sequence, seed_word
from oomdp_lang.runtime.task import Task
from oomdp_lang.spectral.basis import WALK_LENGTH, Basis, basis
from oomdp_lang.spectral.control import WALKS, BasisRun
from oomdp_lang.spectral.maps import flattened
from oomdp_lang.task_mapping.goals import has_goal
from oomdp_lang.values.storage import policy_bytes

_SHOWN_FUNCTIONS = 6


def source_basis(job: Job, task: Task, seed: np.random.SeedSequence) -> Basis:
    """The functions of a source task."""
    given = {"basis_size": 0, "walks": WALKS, "walk_length": WALK_LENGTH, **job.parameters}
    size, walks, length = map(int, given.values())
    return basis(task, size or None, walks=walks, walk_length=length, seed=seed)


def outcome(job: Job, task: Task, sources: Sequence[Basis], seed: np.random.SeedSequence, keeps: bool) -> Outcome:
    """It keeps the policy and the pictures only if asked."""
    method = METHODS[job.method]
    run: BasisRun = method.build(task, sources, method.extension, seed_sequence(seed, 0), **job.parameters)
    log = play(run.policy, job.episodes, None, seed_word(seed_sequence(seed, 1)) % 2**64)
    series = {name: log[column].copy() for name, column in zip(SERIES, log.dtype.names or (), strict=True)}
    axes, images = flattened(run.basis.space, np.column_stack([run.values, run.basis.functions[:, :_SHOWN_FUNCTIONS]]))
    fit = {
        "functions": len(run.basis),
        "states": len(run.basis.space),
        "iterations": run.iterations,
        "has_converged": run.has_converged,
        "missed_goal": has_goal(task.model) and not run.saw_goal,
        "extensions": list(run.extensions),
        "axes": axes,
    }
    policy = policy_bytes(run.policy) if keeps else b""
    scores = (Score(float(log["return"].mean()), float(log["reached_goal"].mean())),)
    images = images if keeps else np.zeros(0)
    return Outcome(series, "lspi", run.parameters, (), job.episodes, policy, scores, fit, images)
