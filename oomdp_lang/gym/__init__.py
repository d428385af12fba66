"""Gymnasium environments. Importing this registers each bundled domain, as in `oomdp/taxi-v0`."""

import sys
from types import FrameType
from typing import Any

import gymnasium

from oomdp_lang.api import load
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.gym.environment import NO_WRAPPERS, RENDERING, Environment
from oomdp_lang.gym.vector import VectorEnvironment
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.program import bundled_domains

_SETTINGS = ("observation", "illegal", "render_mode", "max_episode_steps", "autoreset_mode", "copy")


def make(task: Task, num_envs: int | None = None, **settings: Any) -> Environment | VectorEnvironment:
    """One environment of a task, or a vector of them."""
    for name in settings:
        if name not in _SETTINGS:
            raise OomdpError(unknown("setting of an environment", name, _SETTINGS))
    if num_envs is None and "autoreset_mode" in settings:
        raise OomdpError("only a vector environment resets by itself, so `autoreset_mode` needs `num_envs`")
    if num_envs is None and "copy" in settings:
        raise OomdpError("a single environment always copies its observations, so `copy` needs `num_envs`")
    settings |= _limit_asked(sys._getframe(1))
    return Environment(task, **settings) if num_envs is None else VectorEnvironment(task, num_envs, **settings)


def make_by_name(domain: str, task: str | None = None, overrides: dict[str, Any] | None = None, **settings: Any) -> Any:
    """The entry point of the registered domains."""
    return make(load(domain).task(task, **(overrides or {})), **settings | _limit_asked(sys._getframe(1)))


def _limit_asked(caller: FrameType) -> dict[str, int]:
    """The `max_episode_steps` of `gymnasium.make`, which keeps it from the entry point and wraps the result.

    A wrapper cannot lengthen episodes, and the registration cannot hold the horizon, which depends on the task.
    """
    if caller.f_code is not gymnasium.make.__code__:
        return {}
    given, spec = caller.f_locals["max_episode_steps"], caller.f_locals["env_spec"]
    limit = spec.max_episode_steps if given is None else given
    return {} if limit is None else {"max_episode_steps": limit}


# `gymnasium.make` reads the modes here, to offer `human` and `rgb_array_list` through its own wrappers.
make.metadata = make_by_name.metadata = RENDERING  # type: ignore[attr-defined]

for _name in bundled_domains():
    _entry = f"{__name__}:make_by_name"
    gymnasium.register(f"oomdp/{_name}-v0", _entry, vector_entry_point=_entry, kwargs={"domain": _name}, **NO_WRAPPERS)
