"""A folder of saved policies, from which a target picks its sources."""

from pathlib import Path

from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.diagnostics import OomdpError
from oomdp_lang.transfer.fit import Verdict, drop_redundant, goal_text, misfit
from oomdp_lang.values.policy import Policy
from oomdp_lang.values.storage import SUFFIX, load_policy


class Library:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder)

    def add(self, policy: Policy, name: str | None = None) -> Path:
        """Saves a policy under a name that no other has."""
        stem = file_stem(name or f"{policy.task.model.domain_name}-{policy.name}")
        path, number = self.folder / f"{stem}{SUFFIX}", 1
        while path.exists():
            number += 1
            path = self.folder / f"{stem}-{number}{SUFFIX}"
        policy.save(path)
        return path

    def select(self, target: Task) -> tuple[list[Policy], list[Verdict]]:
        """The policies to use as sources, and why each file was kept or dropped."""
        if not self.folder.is_dir():
            raise OomdpError(f"the library `{self.folder}` is not a folder")
        fitting, verdicts = [], []
        for path in sorted(self.folder.glob(f"*{SUFFIX}")):
            try:
                policy = load_policy(path)
                reason = _unrelated(policy.task, target)
            except OomdpError as error:
                reason = str(error).splitlines()[0]
            if reason:
                verdicts.append(Verdict(path.stem, False, reason))
            else:
                fitting.append(policy)
        judged = drop_redundant([(policy.name, policy.task.model) for policy in fitting], target.model)
        kept = [policy for policy, verdict in zip(fitting, judged, strict=True) if verdict.is_kept]
        return kept, sorted(verdicts + judged, key=lambda verdict: verdict.name)

    def sources(self, target: Task) -> list[Policy]:
        return self.select(target)[0]


def file_stem(name: str) -> str:
    return "".join(char if char.isalnum() or char in "-_=." else "_" for char in name).strip("._")[:100] or "unnamed"


def _unrelated(source: Task, target: Task) -> str | None:
    ours, theirs = source.model, target.model
    if ours.domain_name != theirs.domain_name:
        return f"it is of the domain {ours.domain_name}, not {theirs.domain_name}"
    if goal_text(ours) != goal_text(theirs):
        return f"its goal, {ours.goal.body.span.quoted}, is not the target's" if goal_text(ours) else "it has no goal"
    return misfit(ours, theirs)
