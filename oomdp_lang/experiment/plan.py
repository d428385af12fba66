"""Settles what an experiment will run."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from oomdp_lang import archive, limits
from oomdp_lang.check import Request, capacity_name
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.experiment import methods
from oomdp_lang.experiment.jobs import Arm, Job, Plan, read_saved
from oomdp_lang.experiment.methods import BASIS, SOLVE, USER
from oomdp_lang.experiment.naming import parameter_of
from oomdp_lang.library import Library
from oomdp_lang.methods.registry import PARAMETERS, checked_parameters
from oomdp_lang.model.policies import AS_METHOD
from oomdp_lang.runtime.domain import Domain
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.diagnostics import LocatedError
from oomdp_lang.syntax.reserved import SETTINGS
from oomdp_lang.task_mapping.dominance import Verdict, drop_redundant, incompatibility
from oomdp_lang.task_mapping.goals import have_same_goal
from oomdp_lang.values.storage import BASIS_SUFFIX, SUFFIX

DEFAULTS = Request(episodes=1000, trials=10, seed=0)


def make_plan(domain: Domain, asked: Request, library: Path | None = None) -> Plan:
    """The plan of the named or else the default experiment, with whatever else is asked put over it."""
    base = _base_experiment(domain, asked)
    request = asked.over(base.over(DEFAULTS))
    planner = _Planner(domain, request, asked)
    sources = planner.library_sources(library) if library else request.sources
    if sources is None:
        needs_none = asked.methods and not any(
            m.method == USER or methods.needs_sources(m.method or m.name) for m in asked.methods
        )
        sources = () if needs_none and not base.name else planner.default_sources()
    chosen = methods.chosen_methods(base, asked, sources, domain.policies)
    if prod(map(len, request.sweeps.values())) * len(chosen) > limits.ARMS:
        raise OomdpError(f"the sweeps and methods come to more than the limit of {limits.ARMS:,} combinations")
    points = [dict(zip(request.sweeps, values, strict=True)) for values in product(*request.sweeps.values())]
    arms = {arm.label: arm for arm in (planner.arm(method, sources, point) for point in points for method in chosen)}
    # An experiment that flags have narrowed may well set what no remaining method takes.
    is_narrowed = asked.methods or asked.learner or asked.source_method or asked.sources is not None or library
    for level in (asked,) if is_narrowed else (asked, base):
        _refuse_unused(level, list(arms.values()))
    return Plan(
        base.name,
        tuple((source.name, source.text) for source in domain.program.sources),
        tuple(arms.values()),
        request.trials or 1,
        request.seed or 0,
        request.threshold,
        tuple(dict.fromkeys(planner.verdicts)),
        planner.saved,
        request.checkpoints or 1,
    )


def _base_experiment(domain: Domain, asked: Request) -> Request:
    if asked.name and asked.name not in domain.experiments:
        raise OomdpError(unknown("experiment", asked.name, domain.experiments))
    fitting = (e for e in domain.experiments.values() if asked.target in (None, e.target or domain.tasks[0]))
    return domain.experiments[asked.name] if asked.name else next(fitting, Request())


def _refuse_unused(level: Request, arms: Sequence[Arm]) -> None:
    own = [arm.job for arm in arms]
    jobs = [*own, *(source for job in own for source in job.all_sources())]
    unused = [name for name in level.parameters if all(name not in job.parameters for job in jobs)]
    swept = [name for name in level.sweeps if name in arms[0].swept]
    unused += [name for name in swept if all(name not in {**job.parameters, **job.overrides} for job in own)]
    unused += ["learner"] * bool(level.learner and not any(job.learner for job in jobs))
    if unused := [name for name in unused if name not in level.inherited]:
        what = f"the learner `{level.learner}`" if unused[0] == "learner" else f"`{unused[0]}`"
        names = ", ".join(dict.fromkeys(job.name for job in own))
        raise OomdpError(f"{what} would have no effect on any method here ({names}); drop it, or add one that takes it")


class _Planner:
    def __init__(self, domain: Domain, request: Request, asked: Request) -> None:
        self._domain, self._request, self._asked = domain, request, asked
        self._target = domain.task(request.target, **request.overrides)
        self._has_user_methods = any(method.method == USER for method in asked.methods or ())
        self._has_default_sources = False
        self._tasks: dict[str, Task] = {}
        self.verdicts: list[Verdict] = []
        self.saved: dict[str, bytes] = {}

    def library_sources(self, folder: Path) -> tuple[Request, ...]:
        policies, verdicts = Library(folder).select(self._target)
        bases, dropped = Library(folder).select_bases(self._target)
        self.verdicts += [verdict for verdict in verdicts + dropped if not verdict.is_kept]
        names = [policy.name + SUFFIX for policy in policies] + [basis.name + BASIS_SUFFIX for basis in bases]
        return (*(self._asked.sources or ()), *(Request(str(folder / name)) for name in names))

    def default_sources(self) -> tuple[Request, ...]:
        """The file's tasks that have the target's goal and fewer objects, and its options, if they can serve."""
        target = self._target.model
        others = [self._task(self._source_task(Request(name), self._request.overrides)) for name in self._domain.tasks]
        smaller = [
            task.name
            for task in others
            if target.signature.strictly_dominates(task.signature)
            and not incompatibility(task.model, target)
            and have_same_goal(task.model, target)
        ]
        names, self._has_default_sources = [*smaller, *target.options], True
        if names and (reason := self._why_no_sources()):
            self.verdicts += [Verdict(name, False, reason) for name in names]
            return ()
        return tuple(map(Request, names))

    def _why_no_sources(self) -> str | None:
        if self._target.model.objective == "average" and self._request.source_method != SOLVE:
            return "no learner pursues the objective `average`; `--source-method solve` solves it"
        try:
            self._target.action_space.expect_one_numbering("a mapping")
        except LocatedError as error:
            return error.diagnostics[0].message
        return None

    def arm(self, method: Request, sources: Sequence[Request], point: Mapping[str, str]) -> Arm:
        kind, request, asked = str(method.method), self._request, self._asked
        model = self._target.model
        settable = (*model.declared_names, *SETTINGS, *map(capacity_name, model.classes))
        changed = {name: text for name, text in point.items() if name in settable}
        swept: dict[str, Any] = {name: self._swept(name, text) for name, text in point.items() if name not in changed}
        job = Job(method.name, self._target.name, {**request.overrides, **changed}, method=kind)
        shared = Request() if methods.is_self_tuning(kind) else request
        settings = Request(parameters=swept).over(asked.over(method.over(shared)))
        job = self._with_settings(replace(job, mappings=method.mappings), settings, method)
        job = replace(job, episodes=request.episodes or 0, steps=request.steps or 0)
        if name := methods.policy_of(kind):
            self._task(job).model.policy(name)  # It must fit the target.
        if job.steps and job.is_on_basis:
            raise OomdpError(f"`{kind}` learns from random walks, so it takes no budget in `steps`; set `walks`")
        # With real or array arguments, a planner may be unable to follow a smaller task, and makes its own guide.
        is_unguided = (
            self._has_default_sources and methods.planner_of(kind) and not self._target.model.has_plain_actions
        )
        if methods.takes_sources(method.name, kind) and not (is_unguided and method.sources is None):
            if method.sources is not None and not asked.sources:
                # A bare name is the experiment's source of that name, so that methods share its policy.
                named = {source.name: source for source in sources}
                sources = [named.get(own.name, own) if own == Request(own.name) else own for own in method.sources]
            job = self._with_sources(job, sources, job.overrides)
        if not job.sources and methods.needs_sources(kind):
            advice = self._why_no_sources() or "name one with `--from`"
            raise OomdpError(f"the method `{kind}` needs a source, and `{job.task}` has none; {advice}")
        return Arm({name: " ".join(text.split()) for name, text in point.items()}, job)

    def _swept(self, name: str, text: str) -> float | str:
        if self._has_user_methods:
            return parameter_of(text)
        return checked_parameters({name: _number(name, text)})[name]

    def _with_settings(self, job: Job, settings: Request, block: Request) -> Job:
        """Hands a job the learner and parameters that its method takes. Its own block must name no others."""
        learner, parameters = methods.share_of(self._task(job), job.method, settings.learner, settings.parameters)
        parameters = parameters if job.method == USER else checked_parameters(parameters)
        unused = [f"`{name}`" for name in block.parameters if name not in parameters]
        unused += [f"the learner `{block.learner}`"] * bool(block.learner and not learner)
        if unused and not (self._asked.learner or self._asked.source_method):
            raise OomdpError(f"the block of `{block.name}` sets {unused[0]}, for which `{job.method}` has no use")
        return replace(job, learner=learner, parameters=parameters)

    def _with_sources(self, job: Job, wanted: Sequence[Request], overrides: Mapping[str, str]) -> Job:
        jobs = [self._source_job(source, overrides, job) for source in {repr(s): s for s in wanted}.values()]
        # Saved policies and saved bases may stand side by side, each for the methods that can use them.
        usable = [source for source in jobs if (source.method == BASIS) == job.is_on_basis]
        if jobs and not usable and methods.needs_sources(job.method):
            given, needed = ("policy", "basis") if job.is_on_basis else ("basis", "policy")
            raise OomdpError(f"`{jobs[0].name}` is a {given}, but the method `{job.method}` takes a task or a {needed}")
        if job.is_on_basis:
            return self._with_bases(job, usable)
        target, models = self._task(job).model, [(source.name, self._task(source).model) for source in usable]
        for name, model in models:
            if reason := incompatibility(model, target, loosely=methods.takes_larger_sources(job.method)):
                raise OomdpError(f"`{name}` cannot be a source for `{job.task}`: {reason}")
        # Rules act on the target itself, but that does not make them better than a learned source.
        learned = [source for source in usable if not methods.policy_of(source.method)]
        verdicts = drop_redundant([(source.name, self._task(source).model) for source in learned], target)
        self.verdicts += [verdict for verdict in verdicts if not verdict.is_kept]
        dropped = [source for source, verdict in zip(learned, verdicts, strict=True) if not verdict.is_kept]
        return replace(job, sources=tuple(source for source in usable if source not in dropped))

    def _with_bases(self, job: Job, sources: list[Job]) -> Job:
        from oomdp_lang.task_mapping.dominance import state_incompatibility

        for source in sources:
            if reason := state_incompatibility(self._task(source).model, self._task(job).model):
                raise OomdpError(f"the basis of `{source.name}` does not fit `{job.task}`: {reason}")
        return replace(job, sources=tuple(sources))

    def _source_task(self, source: Request, overrides: Mapping[str, str]) -> Job:
        is_option = source.name in self._target.model.options
        task = self._target.name if is_option else source.name
        # What a source task sets for itself is what makes it that task, so the target's overrides leave it alone.
        own = () if is_option else self._domain.task(task).model.own_settings
        overrides = {name: text for name, text in overrides.items() if name not in own} | dict(source.overrides)
        job = Job(source.name, task, overrides, source.name if is_option else None)
        return replace(job, name=self._task(job).label)

    def _source_job(self, source: Request, overrides: Mapping[str, str], user: Job) -> Job:
        """A policy owes nothing to the method that uses it, nor to a swept parameter, so all get the same one."""
        if source.name in self._domain.policies:
            self._task(user).model.policy(source.name)  # It must fit the task that it advises.
            return Job(source.name, user.task, user.overrides, user.subgoal, AS_METHOD + source.name)
        if source.name not in (*self._domain.tasks, *self._target.model.options):
            return self._saved_job(source.name)
        job, request, asked = self._source_task(source, overrides), self._request, self._asked
        if user.is_on_basis:
            settings = Request(parameters={**user.parameters, **source.parameters})
            return self._with_settings(replace(job, method=BASIS), settings, Request())
        # A subgoal's rewards are not the task's, so neither is its first value.
        shared = {name: value for name, value in request.parameters.items() if not (job.subgoal and name == "q0")}
        flags = Request(source_method=asked.source_method, episodes=asked.source_episodes)
        levels = Request(episodes=request.source_episodes).over(replace(request, parameters=shared))
        settings = flags.over(source.over(levels))
        job = replace(job, method=methods.method_of_source(self._task(job), source, settings))
        job = self._with_settings(job, source if methods.is_self_tuning(job.method) else settings, source)
        if job.method == SOLVE:
            return job
        job = replace(job, episodes=settings.episodes or 0, steps=settings.steps or 0)
        return self._with_sources(job, source.sources or (), overrides)

    def _saved_job(self, name: str) -> Job:
        if not Path(name).exists():
            known = [*self._domain.tasks, *self._target.model.options, *self._domain.policies]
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


def _number(name: str, text: str) -> float:
    if name not in PARAMETERS:
        raise OomdpError(unknown("parameter or constant", name, PARAMETERS))
    try:
        return float(text)
    except ValueError:
        raise OomdpError(f"`{name}` must be a number, not `{text}`") from None
