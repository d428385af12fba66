"""All that experiments know of methods by name."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from oomdp_lang.check import Request
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.methods import arguments
from oomdp_lang.model.vocabulary import ALL_METHODS, BASIS_METHODS, METHODS, WITHOUT_SOURCES
from oomdp_lang.runtime.task import Task
from oomdp_lang.transfer.library import BASIS_SUFFIX

ALONE = "auto_alone"
BASIS, SOLVE = "basis", "solve"
"""The methods of a source that gives its proto-value functions, and of one that is solved exactly."""
NAMES = (*METHODS, ALONE, *BASIS_METHODS)

_OF_A_BASIS = ("basis_size", "walks", "walk_length")
_OF_LSPI = (*_OF_A_BASIS, "iterations", "tolerance", "damping")


def chosen_methods(base: Request, asked: Request, sources: Sequence[Request]) -> list[Request]:
    """Unless the command line names the methods, `auto` comes with its baseline: a better learner is not transfer."""
    has_sources, are_bases = bool(sources), all(source.name.endswith(BASIS_SUFFIX) for source in sources)
    usual = ("rpi", "rtpi") if has_sources and are_bases else ("scratch", *["opt"] * has_sources, "auto")
    if asked.methods:
        named = {method.name: method for method in (Request(ALONE, method="auto"), *(base.methods or ()))}
        methods = [named.get(method.name, method) for method in asked.methods]
    else:
        methods = list(base.methods or (Request(name, method=name) for name in usual))
        if has_sources and "auto" in (names := [method.name for method in methods]):
            methods.insert(names.index("auto"), replace(methods[names.index("auto")], name=ALONE))
    by_name = {method.name: replace(method, method=method.method or method.name) for method in methods}
    for method in by_name.values():
        if method.method not in ALL_METHODS:
            raise OomdpError(unknown("method", method.name, NAMES))
    return list(by_name.values())


def needs_sources(method: str) -> bool:
    """Whether it cannot run without any."""
    return method not in (*WITHOUT_SOURCES, ALONE)


def takes_sources(name: str, method: str) -> bool:
    """Whether a method of that name in the results uses any."""
    return method not in ("scratch", "rpi") and name != ALONE


def is_on_basis(method: str) -> bool:
    """Whether it runs LSPI on random walks, and not an online learner."""
    return method in BASIS_METHODS


def is_self_tuning(method: str) -> bool:
    """Such a method sets its own parameters, so an experiment's do not reach it. It also takes larger sources."""
    return method == "auto"


def method_of_source(task: Task, source: Request, settings: Request) -> str:
    """`auto` learns the best sources. But a `param` or `learner` that Q-learning takes asks for Q-learning."""
    plain = "opt" if source.sources else "scratch"
    is_tuned = any(share_of(task, plain, settings.learner, settings.parameters))
    wanted = settings.source_method or ("scratch" if is_tuned else "auto")
    return plain if wanted == "scratch" else wanted


def share_of(
    task: Task, method: str, learner: str | None, parameters: Mapping[str, float]
) -> tuple[str | None, dict[str, float]]:
    """Of a learner and parameters that several methods share, those that one method takes."""
    if method in METHODS:
        return arguments.share_of(task, method, learner, parameters)
    taken = _OF_LSPI if is_on_basis(method) else _OF_A_BASIS if method == BASIS else ()
    return None, {name: value for name, value in parameters.items() if name in taken}
