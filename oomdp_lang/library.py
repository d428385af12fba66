"""A folder of saved policies and bases, from which a target picks its sources."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from oomdp_lang.arguments import A_TASK, as_path, expect
from oomdp_lang.errors import OomdpError
from oomdp_lang.runtime.task import Task
from oomdp_lang.task_mapping.dominance import Verdict, drop_redundant, incompatibility
from oomdp_lang.task_mapping.goals import has_goal, have_same_goal
from oomdp_lang.values.policy import TaskPolicy
from oomdp_lang.values.storage import BASIS_SUFFIX, SUFFIX, load_policy

if TYPE_CHECKING:
    from oomdp_lang.spectral.basis import Basis


class Library:
    """A folder of saved policies and bases."""

    def __init__(self, folder: str | Path) -> None:
        self.folder = as_path(folder)

    def add(self, learned: "TaskPolicy | Basis", name: str | None = None) -> Path:
        """Saves a policy or a basis under a name that no other has."""
        from oomdp_lang.spectral.basis import Basis

        expect(learned, TaskPolicy | Basis, "a policy or a basis")
        expect(name, str | None, "a name for the file")
        stem = file_stem(name or f"{learned.task.model.domain_name}-{learned.name}")
        suffix = SUFFIX if isinstance(learned, TaskPolicy) else BASIS_SUFFIX
        path, number = self.folder / f"{stem}{suffix}", 1
        while os.path.lexists(path):
            number += 1
            path = self.folder / f"{stem}-{number}{suffix}"
        learned.save(path)
        return path

    def select(self, target: Task) -> tuple[list[TaskPolicy], list[Verdict]]:
        """The policies to use as sources, and why each file was kept or dropped."""
        expect(target, Task, A_TASK)
        fitting, verdicts = self._fitting(SUFFIX, load_policy, lambda task: _unrelated(task, target))
        judged = drop_redundant([(policy.name, policy.task.model) for policy in fitting], target.model)
        kept = [policy for policy, verdict in zip(fitting, judged, strict=True) if verdict.is_kept]
        return kept, sorted(verdicts + judged, key=lambda verdict: verdict.name)

    def sources(self, target: Task) -> list[TaskPolicy]:
        """The policies that `select` keeps."""
        return self.select(target)[0]

    def select_bases(self, target: Task) -> "tuple[list[Basis], list[Verdict]]":
        """The bases that fit, whatever their goals and actions, and why each other file was dropped."""
        from oomdp_lang.spectral.basis import load_basis
        from oomdp_lang.task_mapping.dominance import state_incompatibility  # Only bases need SciPy's solvers.

        expect(target, Task, A_TASK)
        return self._fitting(
            BASIS_SUFFIX,
            load_basis,
            lambda task: _foreign(task, target) or state_incompatibility(task.model, target.model),
        )

    def bases(self, target: Task) -> "list[Basis]":
        """The bases that `select_bases` keeps."""
        return self.select_bases(target)[0]

    def _fitting(
        self, suffix: str, load: Callable[[Path], Any], objection: Callable[[Task], str | None]
    ) -> tuple[list[Any], list[Verdict]]:
        if not os.path.isdir(self.folder):  # noqa: PTH112 (it never raises)
            raise OomdpError(f"the library `{self.folder}` is not a folder")
        fitting, verdicts = [], []
        for path in sorted(self.folder.glob(f"*{suffix}")):
            try:
                learned = load(path)
                reason = objection(learned.task)
            except OomdpError as error:
                reason = str(error).splitlines()[0]
            if reason:
                verdicts.append(Verdict(path.stem, False, reason))
            else:
                fitting.append(learned)
        return fitting, verdicts


def file_stem(name: str) -> str:
    """A name that is safe for a file."""
    return "".join(char if char.isalnum() or char in "-_=." else "_" for char in name).strip("._")[:100] or "unnamed"


def _foreign(source: Task, target: Task) -> str | None:
    ours, theirs = source.model.domain_name, target.model.domain_name
    return None if ours == theirs else f"it is of the domain {ours}, not {theirs}"


def _unrelated(source: Task, target: Task) -> str | None:
    ours, theirs = source.model, target.model
    if reason := _foreign(source, target):
        return reason
    if have_same_goal(ours, theirs):
        return incompatibility(ours, theirs)
    if not has_goal(ours):
        return "it has no goal"
    text = ours.goal.body.span.quoted
    cause = ": a constant or prop in it differs" * (text == theirs.goal.body.span.quoted)
    return f"its goal, {text}, is not the target's{cause}"
