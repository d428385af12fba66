"""Gymnasium environments. Importing this registers each bundled domain, as in `oomdp/taxi-v0`."""

from typing import Any

import gymnasium

from oomdp_lang.api import load
from oomdp_lang.gym.environment import RENDERING, Environment, VectorEnvironment
from oomdp_lang.model.program import bundled_domains
from oomdp_lang.runtime.task import Task


def make(task: Task, num_envs: int | None = None, **settings: Any) -> Environment | VectorEnvironment:
    return Environment(task, **settings) if num_envs is None else VectorEnvironment(task, num_envs, **settings)


def make_by_name(domain: str, task: str | None = None, overrides: dict[str, Any] | None = None, **settings: Any) -> Any:
    return make(load(domain).task(task, **(overrides or {})), **settings)


# `gymnasium.make` reads the modes here, to offer `human` and `rgb_array_list` through its own wrappers.
make_by_name.metadata = RENDERING  # type: ignore[attr-defined]

for _name in bundled_domains():
    # The environment truncates and checks its use by itself, so it needs none of the wrappers that slow a step.
    gymnasium.register(
        f"oomdp/{_name}-v0",
        f"{__name__}:make_by_name",
        vector_entry_point=f"{__name__}:make_by_name",
        order_enforce=False,
        disable_env_checker=True,
        kwargs={"domain": _name},
    )
