"""Checks what a caller asks of an experiment, from Python or from the command line."""

import math
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from oomdp_lang.check import BOTH_BUDGETS, COUNTS, WORDS, Request
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.experiment.methods import USER
from oomdp_lang.experiment.naming import named_methods
from oomdp_lang.experiment.user_code import Function
from oomdp_lang.methods.registry import checked_parameters, vocabulary
from oomdp_lang.model.policies import AS_METHOD
from oomdp_lang.runtime.domain import Domain
from oomdp_lang.runtime.values import to_text

_KEYWORDS = ("task", "sources", "methods", "overrides", "parameters", "sweeps", *COUNTS, *WORDS, "seed", "threshold")


def request_of(domain: Domain, name: str, **given: Any) -> tuple[Request, dict[str, Function]]:
    """What `run_experiment`'s keywords ask for, and the user's methods. None leaves a setting to the file."""
    if not isinstance(domain, Domain):
        raise _wrong("domain", 'a domain, such as `load("puddles")`', domain)
    for keyword in given:
        if keyword not in _KEYWORDS:
            raise OomdpError(unknown("keyword", keyword, (*_KEYWORDS, "library", "out", "jobs", "scheduler")))
    given = {keyword: value for keyword, value in given.items() if value is not None}
    if "episodes" in given and "steps" in given:
        raise OomdpError(BOTH_BUDGETS)
    threshold = given.get("threshold")
    if threshold is not None and not (isinstance(threshold, Real) and math.isfinite(threshold)):
        raise _wrong("threshold", "a finite number", threshold)
    for keyword, known in vocabulary().words.items():
        if keyword in given and text_of(keyword, given[keyword]) not in known:
            raise OomdpError(unknown(keyword.replace("_", " "), given[keyword], known))
    sources = [source_request(str(path_of("sources", text)), domain) for text in _listed("sources", given)]
    counts: dict[str, Any] = {key: count_of(key, given[key], 1, most) for key, most in COUNTS.items() if key in given}
    labels = [method.name for experiment in domain.experiments.values() for method in experiment.methods or ()]
    methods, parameters = named_methods(given.get("methods"), [*labels, *domain.policies]), _named("parameters", given)
    functions = {label: function for label, function in methods.items() if function is not None}
    kinds = {name: AS_METHOD + name for name in domain.policies} | dict.fromkeys(functions, USER)
    request = Request(
        text_of("name", name or ""),
        text_of("task", given["task"]) if "task" in given else None,
        learner=given.get("learner"),
        source_method=given.get("source_method"),
        seed=count_of("seed", given["seed"], 0, None) if "seed" in given else None,
        threshold=None if threshold is None else float(threshold),
        sources=tuple(sources) if "sources" in given else None,
        methods=tuple(Request(label, method=kinds.get(label)) for label in methods) or None,
        parameters=_plain(parameters) if functions else checked_parameters(parameters),
        overrides={key: to_text(value) for key, value in _named("overrides", given).items()},
        sweeps={key: _swept(key, values) for key, values in _named("sweeps", given).items()},
        **counts,
    )
    return request, functions


def source_request(text: str, domain: Domain) -> Request:
    """`one:two` is the task `two`, learned with `one` as its source."""
    earlier, _, last = text.rpartition(":")
    return (
        Request(last, sources=(source_request(earlier, domain),)) if earlier and last in domain.tasks else Request(text)
    )


def count_of(keyword: str, value: Any, least: int, most: int | None) -> int:
    """The value, if it is a whole number in that range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= (most or math.inf):
        raise _wrong(keyword, f"a whole number from {least} {f'to {most:,}' if most else 'up'}", value)
    return int(value)


def text_of(keyword: str, value: Any) -> str:
    """The value, if it is a string."""
    if not isinstance(value, str):
        raise _wrong(keyword, "a name", value)
    return value


def path_of(keyword: str, value: Any) -> Path:
    """The value, if it can name a file."""
    if not isinstance(value, str | PathLike) or "\0" in str(fspath(value)):
        raise _wrong(keyword, "a name or a path", value)
    return Path(value)


def _listed(keyword: str, given: Mapping[str, Any]) -> list[Any]:
    value = given.get(keyword, ())
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def _named(keyword: str, given: Mapping[str, Any]) -> Mapping[str, Any]:
    value = given.get(keyword, {})
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        raise _wrong(keyword, "a dict by name", value)
    return value


def _plain(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """For a user's method: any names, with values that a manifest can hold."""
    values = {name: value.item() if isinstance(value, np.generic) else value for name, value in parameters.items()}
    for name, value in values.items():
        if not (isinstance(value, int | str | None) or isinstance(value, float) and not math.isnan(value)):
            raise _wrong(name, "a number, a bool or a text (`functools.partial` binds anything else)", value)
    return {name: value for name, value in values.items() if value is not None}


def _swept(name: str, values: Any) -> tuple[str, ...]:
    texts = tuple(map(to_text, values)) if isinstance(values, Iterable) and not isinstance(values, str) else ()
    if not texts:
        raise OomdpError(f"the sweep of `{name}` needs a list of one value or more, not {values!r:.80}")
    return texts


def _wrong(keyword: str, wanted: str, value: Any) -> OomdpError:
    return OomdpError(f"`{keyword}` takes {wanted}, not {value!r:.80}")
