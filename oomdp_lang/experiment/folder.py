"""The folder of an experiment's results. Its manifest says what runs there, and each trial is kept when it ends."""

import hashlib
import json
import os
import platform
import re
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

from oomdp_lang import archive, limits
from oomdp_lang.errors import OomdpError
from oomdp_lang.experiment.jobs import Job, Plan
from oomdp_lang.experiment.methods import BASIS, SOLVE, policy_of
from oomdp_lang.experiment.trial import Trial
from oomdp_lang.experiment.trial_files import trial_bytes, trial_of_bytes
from oomdp_lang.files import refuse_unwritable, replacing, write_text
from oomdp_lang.values.storage import SUFFIX
from oomdp_lang.version import __version__

MANIFEST = "manifest.json"
VERSION = 2
OWN_NAMES = (
    MANIFEST,
    "summary.json",
    "report.html",
    "episodes.csv",
    "greedy.csv",
    "sources",
    "trials",
    "policies",
    "figures",
)


def versions() -> dict[str, str]:
    """What a seed's result may depend on."""
    libraries = {name: version(name) for name in ("llvmlite", "numba", "numpy")}
    return {"oomdp-lang": __version__, "python": platform.python_version(), **libraries, "machine": platform.machine()}


def read_plan(path: Path) -> tuple[Plan, dict[str, str]]:
    """The plan in a manifest or its folder, and the versions that ran it."""
    path = path / MANIFEST if path.is_dir() else path
    with archive.reading("manifest", str(path)):
        manifest = json.loads(archive.read_bytes(path))
        archive.check_format(manifest, "manifest", VERSION, str(path))
        saved = {}
        for digest in manifest["saved_policies"]:
            saved[digest] = archive.read_bytes(path.parent / "sources" / f"{int(digest, 16):064x}{SUFFIX}")
            if hashlib.sha256(saved[digest]).hexdigest() != digest:
                raise ValueError(f"the source policy {digest} has changed")
        plan = Plan.of(_from_version_1(manifest["plan"]) if manifest["version"] == 1 else manifest["plan"], saved)
        _check_plan(plan)
        return plan, dict(manifest["versions"])


def _from_version_1(plan: dict[str, Any]) -> dict[str, Any]:
    """It had an arm's swept values as one text. The fields that it lacked have defaults."""
    arms = []
    for arm in plan["arms"]:
        _, *parts = re.split(r"(?:^|, )(\w+)=(?!=)", arm["point"])
        arms.append({"swept": dict(zip(parts[::2], parts[1::2], strict=True)), "job": arm["job"]})
    return {**plan, "arms": arms}


def _check_plan(plan: Plan) -> None:
    def is_sound(job: Job) -> bool:
        texts = [
            job.name,
            job.task,
            job.method,
            job.subgoal or "",
            job.learner or "",
            job.code,
            *job.overrides.values(),
        ]
        texts += [text for pairs in job.mappings for text in pairs.values()]
        has_numbers = isinstance(job.episodes, int) and isinstance(job.steps, int) and isinstance(job.parameters, dict)
        needs_none = job.saved or job.method in (BASIS, SOLVE) or policy_of(str(job.method))
        has_budget = needs_none or min(job.episodes, job.steps) == 0 < job.budget
        is_found = job.saved is None or job.saved in plan.saved
        has_texts = all(isinstance(text, str) for text in texts)
        return bool(has_numbers and has_budget and is_found and has_texts and all(map(is_sound, job.sources)))

    texts = [
        plan.name,
        *(part for name, text in plan.files for part in (name, text)),
        *(text for arm in plan.arms for text in arm.swept.values()),
    ]
    numbers = plan.trials in range(1, limits.TRIALS + 1) and isinstance(plan.trials, int) and isinstance(plan.seed, int)
    numbers &= isinstance(plan.checkpoints, int) and 1 <= plan.checkpoints <= limits.CHECKPOINTS
    if not (plan.files and plan.arms and numbers and isinstance(plan.threshold, int | float | None)):
        raise ValueError("its settings are not those of an experiment")
    if not all(isinstance(text, str) for text in texts) or not all(
        is_sound(a.job) and a.job.budget and not a.job.saved for a in plan.arms
    ):
        raise ValueError("its methods are not those of an experiment")


def is_finished(path: Path, plan: Plan) -> bool:
    """Whether a results folder has all trials."""
    return all(_trial_path(path, number).exists() for number in range(plan.trials))


def _trial_path(path: Path, number: int) -> Path:
    return path / "trials" / f"{number}.npz"


class Folder:
    """A results folder that holds the manifest of this plan."""

    def __init__(self, path: Path, plan: Plan) -> None:
        """Starts the folder, or finds that it holds an earlier part of this very experiment."""
        self.path, self._plan = path, plan
        if os.path.isfile(path / MANIFEST):  # noqa: PTH113 (it never raises)
            self._check_is_same()
            if not self._is_finished:
                refuse_unwritable(_trial_path(path, 0))
            return
        refuse_unwritable(path / MANIFEST)
        own = ("sources", ".draft")
        if path.exists() and any(not entry.name.endswith(own) for entry in path.iterdir()):
            raise OomdpError(f"`{path}` holds other files; give `--out` a new or empty folder")
        for digest, data in plan.saved.items():
            with replacing(path / "sources" / f"{digest}{SUFFIX}") as file:
                file.write(data)
        manifest = {
            "format": "oomdp-manifest",
            "version": VERSION,
            "versions": versions(),
            "saved_policies": list(plan.saved),
        }
        write_text(path / MANIFEST, json.dumps({**manifest, "plan": _portable(plan)}, indent=1, ensure_ascii=False))

    def finished(self) -> dict[int, Trial]:
        """The stored trials, by number."""
        paths = {number: _trial_path(self.path, number) for number in range(self._plan.trials)}
        return {n: trial_of_bytes(archive.read_bytes(p), str(p), self._plan) for n, p in paths.items() if p.exists()}

    def keep(self, number: int, trial: Trial) -> None:
        """Stores a trial."""
        with replacing(_trial_path(self.path, number)) as file:
            file.write(trial_bytes(trial))

    @property
    def _is_finished(self) -> bool:
        return is_finished(self.path, self._plan)

    def _check_is_same(self) -> None:
        earlier, earlier_versions = read_plan(self.path)
        theirs, ours = _portable(earlier), _portable(self._plan)
        codes = earlier.user_methods
        for name in (name for name, code in self._plan.user_methods.items() if codes.get(name, code) != code):
            raise OomdpError(
                f"`{self.path}` holds results of `{name}` from before its code, or a value that it reads, changed; "
                "give `--out` another folder"
            )
        words = {"files": "the domain's text", "arms": "methods or settings", "verdicts": "sources"}
        if differing := [words.get(key, key) for key in ours if ours[key] != theirs[key]]:
            raise OomdpError(
                f"`{self.path}` holds results that differ in {' and '.join(differing)}; give `--out` another folder"
            )
        if not self._is_finished and earlier_versions.get("oomdp-lang") != __version__:
            raise OomdpError(f"`{self.path}` was begun by another version of oomdp-lang; rerun it into another folder")


def _portable(plan: Plan) -> dict[str, Any]:
    files = tuple((Path(name).name, text) for name, text in plan.files)
    return json.loads(json.dumps(replace(plan, files=files).to_json()))
