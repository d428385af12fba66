"""Settles what an experiment will run. A plan holds all that its trials need, and nothing of this machine."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from oomdp_lang import archive, limits
from oomdp_lang.check import Request
from oomdp_lang.errors import OomdpError, counted, unknown
from oomdp_lang.learning.parameters import checked_parameters
from oomdp_lang.model.vocabulary import ALL_METHODS, BASIS_METHODS, LEARNERS, PARAMETERS, WITHOUT_SOURCES
from oomdp_lang.runtime.domain import Domain
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.reserved import SETTINGS
from oomdp_lang.transfer.fit import Verdict, drop_redundant, goal_text, misfit
from oomdp_lang.transfer.library import BASIS_SUFFIX, Library
from oomdp_lang.values.storage import SUFFIX, policy_of_bytes

DEFAULTS = Request(episodes=1000, trials=10, seed=0)
ALONE = "auto_alone"
BASIS = "basis"
"""The method of a source that gives its proto-value functions."""


@dataclass(frozen=True)
class Job:
    """One run of a learner, or else a saved policy or basis, known by the hash of its file."""

    name: str
    task: str = ""
    overrides: Mapping[str, str] = field(default_factory=dict)
    subgoal: str | None = None
    method: str = ""
    learner: str | None = None
    episodes: int = 0
    parameters: Mapping[str, float] = field(default_factory=dict)
    sources: "tuple[Job, ...]" = ()
    mappings: tuple[Mapping[str, str], ...] = ()
    saved: str | None = None

    @staticmethod
    def of(data: Mapping[str, Any]) -> "Job":
        return Job(**{**data, "sources": tuple(map(Job.of, data["sources"])), "mappings": tuple(data["mappings"])})

    @property
    def is_on_basis(self) -> bool:
        return self.method in BASIS_METHODS

    def build_task(self, domain: Domain) -> Task:
        task = domain.task(self.task, **self.overrides)
        return task.subgoal(self.subgoal) if self.subgoal else task


@dataclass(frozen=True)
class Arm:
    """A method at one point of the sweeps. It is compared with the first arm at that point."""

    point: str
    job: Job

    @property
    def label(self) -> str:
        return f"{self.job.name} ({self.point})" if self.point else self.job.name


@dataclass(frozen=True)
class Plan:
    name: str
    files: tuple[tuple[str, str], ...]
    arms: tuple[Arm, ...]
    trials: int
    seed: int
    threshold: float | None
    verdicts: tuple[Verdict, ...]
    saved: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @property
    def size(self) -> str:
        return f"{counted(self.trials, 'trial')} of {counted(self.arms[0].job.episodes, 'episode')}, seed {self.seed}"

    def to_json(self) -> dict[str, Any]:
        return {name: value for name, value in asdict(self).items() if name != "saved"}

    @staticmethod
    def of(data: Mapping[str, Any], saved: Mapping[str, bytes]) -> "Plan":
        arms = tuple(Arm(arm["point"], Job.of(arm["job"])) for arm in data["arms"])
        files, verdicts = tuple(map(tuple, data["files"])), tuple(Verdict(**verdict) for verdict in data["verdicts"])
        return Plan(**{**data, "files": files, "arms": arms, "verdicts": verdicts, "saved": saved})


def make_plan(domain: Domain, asked: Request, library: Path | None = None) -> Plan:
    """The plan of the named or else the default experiment, with whatever else is asked put over it."""
    base = _base_experiment(domain, asked)
    request = asked.over(base.over(DEFAULTS))
    if not 1 <= (request.trials or 0) <= limits.TRIALS:
        raise OomdpError(f"trials must be from 1 to {limits.TRIALS:,}, not {request.trials}")
    planner = _Planner(domain, request, asked)
    sources = planner.library_sources(library) if library else request.sources
    if sources is None:
        needs_none = asked.methods and all(method.name in (*WITHOUT_SOURCES, ALONE) for method in asked.methods)
        sources = () if needs_none and not base.name else planner.smaller_tasks()
    methods = _methods(base, asked, sources)
    if prod(map(len, request.sweeps.values())) * len(methods) > limits.ARMS:
        raise OomdpError(f"the sweeps and methods come to more than the limit of {limits.ARMS:,} combinations")
    arms = tuple(
        planner.arm(method, sources, dict(zip(request.sweeps, values, strict=True)))
        for values in product(*request.sweeps.values())
        for method in {method.name: method for method in methods}.values()
    )
    files = tuple((source.name, source.text) for source in domain.program.sources)
    verdicts = tuple(dict.fromkeys(planner.verdicts))
    return Plan(
        base.name, files, arms, request.trials or 1, request.seed or 0, request.threshold, verdicts, planner.saved
    )


def _methods(base: Request, asked: Request, sources: Sequence[Request]) -> list[Request]:
    """Unless the command line names the methods, `auto` comes with its baseline: a better learner is not transfer."""
    alone = Request(ALONE, method="auto", sources=())
    has_sources, are_bases = bool(sources), all(source.name.endswith(BASIS_SUFFIX) for source in sources)
    kinds = ("rpi", "rtpi") if has_sources and are_bases else ("scratch", *["opt"] * has_sources, "auto")
    usual = [Request(name, method=name) for name in kinds]
    if asked.methods:
        named = {method.name: method for method in (alone, *(base.methods or ()))}
        return [named.get(method.name, method) for method in asked.methods]
    methods = list(base.methods or usual)
    if has_sources and "auto" in (names := [method.name for method in methods]):
        methods.insert(names.index("auto"), replace(methods[names.index("auto")], name=ALONE, sources=()))
    return methods


def _base_experiment(domain: Domain, asked: Request) -> Request:
    if asked.name and asked.name not in domain.experiments:
        raise OomdpError(unknown("experiment", asked.name, domain.experiments))
    fitting = (e for e in domain.experiments.values() if asked.target in (None, e.target or domain.tasks[0]))
    return domain.experiments[asked.name] if asked.name else next(fitting, Request())


class _Planner:
    def __init__(self, domain: Domain, request: Request, asked: Request) -> None:
        self._domain, self._request, self._asked = domain, request, asked
        self._target = domain.task(request.target, **request.overrides)
        self._tasks: dict[str, Task] = {}
        self.verdicts: list[Verdict] = []
        self.saved: dict[str, bytes] = {}

    def library_sources(self, folder: Path) -> tuple[Request, ...]:
        policies, verdicts = Library(folder).select(self._target)
        bases, dropped = Library(folder).select_bases(self._target)
        self.verdicts += [verdict for verdict in verdicts + dropped if not verdict.is_kept]
        names = [policy.name + SUFFIX for policy in policies] + [basis.name + BASIS_SUFFIX for basis in bases]
        return (*(self._asked.sources or ()), *(Request(str(folder / name)) for name in names))

    def smaller_tasks(self) -> tuple[Request, ...]:
        """The file's tasks that have the target's goal and fewer objects, and its options."""
        target = self._target.model
        others = [self._task(self._source_job(Request(name), self._request, "scratch")) for name in self._domain.tasks]
        smaller = [
            task.name
            for task in others
            if target.signature.strictly_dominates(task.signature)
            and goal_text(task.model) == goal_text(target)
            and not misfit(task.model, target)
        ]
        return tuple(map(Request, [*smaller, *target.options]))

    def arm(self, method: Request, sources: Sequence[Request], point: Mapping[str, str]) -> Arm:
        kind, declared = method.method or method.name, self._target.model.declared_names
        if kind not in ALL_METHODS:
            raise OomdpError(unknown("method", kind, (*ALL_METHODS, ALONE)))
        overrides = {name: text for name, text in point.items() if name in declared or name in SETTINGS}
        swept = {name: _number(name, text) for name, text in point.items() if name not in overrides}
        # `auto` sets its own parameters, so it takes only those that are meant for it.
        shared = replace(self._request, parameters={}, learner=None) if kind == "auto" else self._request
        own = Request(parameters={**method.parameters, **self._asked.parameters, **swept}, overrides=overrides)
        setting = replace(own, learner=self._asked.learner or method.learner).over(shared)
        if setting.learner not in (None, *LEARNERS):
            raise OomdpError(unknown("learner", str(setting.learner), LEARNERS))
        job = Job(
            method.name,
            self._target.name,
            setting.overrides,
            None,
            kind,
            setting.learner,
            setting.episodes or 0,
            checked_parameters(setting.parameters),
            mappings=method.mappings,
        )
        if kind not in ("scratch", "rpi") and method.name != ALONE:
            wanted = sources if method.sources is None or self._asked.sources else method.sources
            job = self._with_sources(job, wanted, setting)
        if not job.sources and kind not in WITHOUT_SOURCES:
            raise OomdpError(f"the method `{kind}` needs a source, and `{job.task}` has none; name one with `--from`")
        return Arm(", ".join(f"{name}={' '.join(text.split())}" for name, text in point.items()), job)

    def _with_sources(self, job: Job, wanted: Sequence[Request], setting: Request) -> Job:
        jobs = list({repr(source): self._source_job(source, setting, job.method) for source in wanted}.values())
        # Saved policies and saved bases may stand side by side, each for the methods that can use them.
        usable = [source for source in jobs if (source.method == BASIS) == job.is_on_basis]
        if jobs and not usable and job.method != "auto":
            given, needed = ("policy", "basis") if job.is_on_basis else ("basis", "policy")
            raise OomdpError(f"`{jobs[0].name}` is a {given}, but the method `{job.method}` takes a task or a {needed}")
        if job.is_on_basis:
            return self._with_bases(job, usable)
        jobs = usable
        for source in jobs:
            if reason := misfit(self._task(source).model, self._task(job).model, loosely=job.method == "auto"):
                raise OomdpError(f"`{source.name}` cannot be a source for `{job.task}`: {reason}")
        verdicts = drop_redundant([(source.name, self._task(source).model) for source in jobs], self._task(job).model)
        self.verdicts += [verdict for verdict in verdicts if not verdict.is_kept]
        return replace(job, sources=tuple(source for source, v in zip(jobs, verdicts, strict=True) if v.is_kept))

    def _with_bases(self, job: Job, sources: list[Job]) -> Job:
        from oomdp_lang.spectral.alignment import state_misfit

        for source in sources:
            if reason := state_misfit(self._task(source).model, self._task(job).model):
                raise OomdpError(f"the basis of `{source.name}` does not fit `{job.task}`: {reason}")
        return replace(job, sources=tuple(sources))

    def _source_job(self, source: Request, setting: Request, method: str) -> Job:
        is_option = source.name in self._target.model.options
        if source.name not in self._domain.tasks and not is_option:
            return self._saved_job(source.name)
        task = self._target.name if is_option else source.name
        # What a source task sets for itself is what makes it that task, so the target's overrides leave it alone.
        own = () if is_option else self._domain.task(task).model.own_settings
        overrides = {name: text for name, text in setting.overrides.items() if name not in own} | dict(source.overrides)
        parameters = {name: v for name, v in setting.parameters.items() if not (is_option and name == "q0")}
        if method in BASIS_METHODS:
            parameters = checked_parameters({**parameters, **source.parameters})
            parameters = {name: v for name, v in parameters.items() if name in ("basis_size", "walks", "walk_length")}
            job = Job(source.name, task, overrides, method=BASIS, parameters=parameters)
            return replace(job, name=self._task(job).label)
        episodes = self._asked.source_episodes or source.episodes or setting.source_episodes or setting.episodes or 0
        kind = "auto" if method == "auto" else "opt" if source.sources else "scratch"
        job = Job(
            source.name,
            task,
            overrides,
            source.name if is_option else None,
            kind,
            setting.learner,
            episodes,
            checked_parameters({**parameters, **source.parameters}),
        )
        return self._with_sources(replace(job, name=self._task(job).label), source.sources or (), setting)

    def _saved_job(self, name: str) -> Job:
        if not Path(name).exists():
            known = [*self._domain.tasks, *self._target.model.options]
            raise OomdpError(unknown("task, option or policy file", name, known))
        data = archive.read_bytes(Path(name))
        suffix, method = (BASIS_SUFFIX, BASIS) if name.endswith(BASIS_SUFFIX) else (SUFFIX, "")
        job = Job(Path(name).name.removesuffix(suffix), method=method, saved=hashlib.sha256(data).hexdigest())
        if job.saved not in self.saved:
            self.saved[str(job.saved)], self._tasks[str(job.saved)] = data, read_saved(data, name, method).task
        return job

    def _task(self, job: Job) -> Task:
        key = job.saved or repr((job.task, job.overrides, job.subgoal))
        if key not in self._tasks:
            self._tasks[key] = job.build_task(self._domain)
        return self._tasks[key]


def read_saved(data: bytes, name: str, method: str) -> Any:
    if method != BASIS:
        return policy_of_bytes(data, name)
    from oomdp_lang.spectral.basis import basis_of_bytes  # Only bases need SciPy's solvers.

    return basis_of_bytes(data, name)


def _number(name: str, text: str) -> float:
    if name not in PARAMETERS:
        raise OomdpError(unknown("parameter or constant", name, PARAMETERS))
    try:
        return float(text)
    except ValueError:
        raise OomdpError(f"`{name}` must be a number, not `{text}`") from None
