"""Which methods an experiment runs, and what it asks the registry about them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from oomdp_lang.check import Request
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.experiment.user_code import installed_names
from oomdp_lang.methods.parameters import OF_A_BASIS
from oomdp_lang.methods.registry import AUTO, METHODS, NAMES, OPT, RPI, RTPI, SCRATCH, Method
from oomdp_lang.methods.registry import SOLVE as SOLVE
from oomdp_lang.model.policies import AS_METHOD
from oomdp_lang.runtime.task import Task
from oomdp_lang.values.policy import TaskPolicy
from oomdp_lang.values.storage import BASIS_SUFFIX

BASIS = "basis"
"""The method of a source that gives its proto-value functions."""
USER = "user"
"""The method of a job that runs a user's function. It gets all parameters, and the sources that `opt` would."""
_ALONE = {method.alone: method for method in METHODS.values() if method.alone}


def chosen_methods(base: Request, asked: Request, sources: Sequence[Request], policies: Sequence[str]) -> list[Request]:
    """Unless the command line names the methods, `auto` comes with its baseline: a better learner is not transfer."""
    has_sources, are_bases = bool(sources), all(source.name.endswith(BASIS_SUFFIX) for source in sources)
    usual = (RPI, RTPI) if has_sources and are_bases else (SCRATCH, *[OPT] * has_sources, AUTO)
    if asked.methods:
        baselines = [Request(name, method=method.name) for name, method in _ALONE.items()]
        named = {method.name: method for method in (*baselines, *(base.methods or ()))}
        methods = [named.get(method.name, method) for method in asked.methods]
    else:
        methods = []
        for method in base.methods or (Request(entry.name, method=entry.name) for entry in usual):
            alone = has_sources and not policy_of(str(method.method)) and _entry(method.name).alone
            methods += [replace(method, name=alone), method] if alone else [method]
    by_name = {method.name: replace(method, method=method.method or method.name) for method in methods}
    for method in by_name.values():
        is_known = method.method in METHODS or policy_of(str(method.method)) in policies
        if not is_known and Request(method.name, method=USER) not in (asked.methods or ()):
            raise OomdpError(unknown("method", method.name, [*NAMES, *policies, *installed_names()]))
    return list(by_name.values())


def policy_of(method: str) -> str | None:
    """The `policy` block that a method or a source follows, if it is one."""
    return method.removeprefix(AS_METHOD) if method.startswith(AS_METHOD) else None


def _entry(method: str) -> Method:
    """A source that is saved, solved or a basis has no entry of its own, and nor has an unknown name."""
    if policy_of(method):
        return Method(method, "", sources="none")
    return METHODS.get(method) or Method(method, "", OF_A_BASIS if method == BASIS else ())


def needs_sources(method: str) -> bool:
    """Whether it cannot run without any."""
    return method not in (*_ALONE, USER) and _entry(method).sources == "required"


def takes_sources(name: str, method: str) -> bool:
    """Whether a method of that name in the results uses any."""
    return name not in _ALONE and _entry(method).sources != "none"


def takes_larger_sources(method: str) -> bool:
    """Whether its sources may have objects that the target lacks."""
    return _entry(method).takes_larger_sources


def is_on_basis(method: str) -> bool:
    """Whether it runs LSPI on random walks, and not an online learner."""
    return _entry(method).kind == "basis"


def planner_of(method: str) -> Callable[..., TaskPolicy] | None:
    """What makes its policy, if it plans and does not learn."""
    return _entry(method).build if _entry(method).kind == "planner" else None


def is_self_tuning(method: str) -> bool:
    """Such a method sets its own parameters, so an experiment's do not reach it."""
    return _entry(method).is_self_tuning


def method_of_source(task: Task, source: Request, settings: Request) -> str:
    """`auto` learns the best sources. But a `param` or `learner` that Q-learning takes asks for Q-learning."""
    plain = OPT if source.sources else SCRATCH
    is_tuned = any(plain.share_of(task.model, settings.learner, settings.parameters))
    wanted = settings.source_method or (SCRATCH if is_tuned else AUTO).name
    return plain.name if METHODS.get(wanted) is SCRATCH else wanted


def share_of(
    task: Task, method: str, learner: str | None, parameters: Mapping[str, float]
) -> tuple[str | None, dict[str, float]]:
    """Of a learner and parameters that several methods share, those that one method takes."""
    return (None, dict(parameters)) if method == USER else _entry(method).share_of(task.model, learner, parameters)
