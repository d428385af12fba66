"""A task as one Gymnasium environment."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded

from oomdp_lang.codegen.environments import RESET
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.gym.batch import NO_LIMIT, Batch, Settings
from oomdp_lang.gym.observers import Fluents, Index, Vector
from oomdp_lang.gym.tabular import Transitions, action_in
from oomdp_lang.runtime.actions import Action
from oomdp_lang.runtime.compiled import seed_word
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task

RENDERING: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 8}
MAKE = "oomdp_lang.gym:make"
NO_WRAPPERS: dict[str, Any] = {"order_enforce": False, "disable_env_checker": True}
"""An environment truncates and checks its use by itself, so it needs none of the wrappers that slow a step."""


def reset_options(given: dict[str, Any] | None, *known: str) -> list[Any]:
    """The values of the known options of `reset`, in their order."""
    for name in given or ():
        if name not in known:
            raise OomdpError(unknown("option of `reset`", str(name), known))
    return [(given or {}).get(name) for name in known]


class OfTask:
    """What single and vector environments share."""

    _batch: Batch
    _is_running = False
    render_mode: str | None = None

    @property
    def task(self) -> Task:
        """The task that it plays."""
        return self._batch.task

    @property
    def action_names(self) -> Any:
        """What each `Discrete` action is, or else each number of an action."""
        return self._batch.actions.names()

    @property
    def observation_names(self) -> Any:
        """What each number of the observation is. For "entities" and "graph", a dict with each array's columns."""
        return self._batch.observer.names()

    @cached_property
    def P(self) -> Transitions:
        """With the observation "index": `P[state][action]` lists (probability, next state, reward, terminated)."""
        return Transitions(self._index.graph, self._batch.settings.illegal == "replace")

    @property
    def initial_state_distrib(self) -> np.ndarray:
        """With the observation "index": the chance of starting in each state."""
        return self._index.graph.start.copy()

    def action_in(self, state: State, number: int) -> Action:
        """With the observation "index": the action that a number stands for in any state, whatever its names."""
        return action_in(self._index.task.own(state), number)

    @property
    def _index(self) -> Index:
        if not isinstance(observer := self._batch.observer, Index):
            raise AttributeError('only an environment with `observation="index"` numbers its states')
        return observer

    def _masks(self) -> np.ndarray:
        if "masks" not in self._batch.arrays:
            raise OomdpError("only a `Discrete` action space has a mask")
        return self._batch.arrays["masks"].astype(np.bool_)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_links", "P")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()

    def _connect(self) -> None:
        """Sets `_links`: what `step` needs of the batch, and cannot be copied with it."""
        raise NotImplementedError

    def _set_render_mode(self, mode: str | None) -> None:
        if mode is not None and mode not in RENDERING["render_modes"]:
            raise OomdpError(unknown("render mode", str(mode), RENDERING["render_modes"]))
        self.render_mode = mode

    def _rendered(self, state: State) -> str | np.ndarray:
        from oomdp_lang.view import pictures

        return pictures.text(state, colour=True) + "\n" if self.render_mode == "ansi" else pictures.pixels(state)

    def _restart(self) -> None:
        batch, self._is_running = self._batch, False
        if result := batch.caller.advance():
            raise batch.error(result, batch.caller)
        self._is_running = True


class Environment(OfTask, gymnasium.Env[Any, Any]):
    """One environment of a task."""

    metadata: dict[str, Any] = RENDERING

    def __init__(
        self,
        task: Task,
        observation: str = "vector",
        illegal: str = "replace",
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        self.metadata = dict(self.metadata)  # `SyncVectorEnv` writes into it.
        self._set_render_mode(render_mode)
        self._batch = Batch(task, 1, Settings(observation, illegal, max_episode_steps), autoresets=False)
        self.observation_space = self._batch.observer.space()
        self.action_space = self._batch.actions.space()
        self._seeded_from: np.random.Generator | None = None
        self._connect()
        settings = {"task": task, "observation": observation, "illegal": illegal, "render_mode": render_mode}
        self.spec = EnvSpec("oomdp/task", MAKE, vector_entry_point=MAKE, kwargs=settings, **NO_WRAPPERS)

    @property
    def spec(self) -> EnvSpec | None:
        """How to make it again. Wrappers such as `TimeAwareObservation` read the limit on steps here."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        # `gymnasium.make` sets one without a limit, as it expects only its own wrapper to truncate.
        if (limit := self._batch.settings.max_episode_steps) == NO_LIMIT:
            self._spec = spec and replace(spec, kwargs={**spec.kwargs, "max_episode_steps": limit})
        else:
            self._spec = spec and replace(spec, max_episode_steps=limit)

    def _connect(self) -> None:
        """Memory views read one number several times as fast as NumPy does."""
        arrays, observer = self._batch.arrays, self._batch.observer
        names = "rewards", "terminated", "truncated", "replaced", "succeeded"
        observed = arrays["observations"][0]
        observe = observed.copy if type(observer) in (Vector, Fluents) else lambda: observer.shaped(observed)
        if "masks" in arrays:
            own: tuple[Any, ...] = arrays["actions"].data, arrays["masks"][0].copy, None, None
        else:
            own = None, None, self._batch.actions.writer(arrays["actions"][0]), arrays["clipped"].data
        views = (arrays[name].data for name in names)
        self._links: tuple[Any, ...] = (observe, *own, *views, self._batch.caller.advance)

    @property
    def state(self) -> State:
        if not self._is_running:
            raise ResetNeeded("there is no state before `reset`")
        return self._batch.state(0)

    @property
    def s(self) -> int:
        """With the observation "index": the state's number. Setting it starts an episode there."""
        return int(self._index.graph.number(self.state))

    @s.setter
    def s(self, number: int) -> None:
        self.reset(options={"state": self._index.graph.state(number)})

    def action_masks(self) -> np.ndarray:
        """Which `Discrete` actions are legal."""
        return self._masks()[0]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`options={"state": state}` starts from that state."""
        (state,) = reset_options(options, "state") if options else (None,)
        if seed is not None:
            super().reset(seed=seed)
        arrays = self._batch.arrays
        if self._seeded_from is not self.np_random:
            arrays["generators"][0], self._seeded_from = seed_word(self.np_random), self.np_random
        if state is None:
            arrays["commands"][0] = RESET
        else:
            self._batch.prepare_reset(0, {0: state})
        self._restart()
        observe, _, mask = self._links[:3]
        if mask:
            return observe(), {"action_mask": mask(), "action_replaced": False, "is_success": False}
        return observe(), {"action_replaced": False, "action_clipped": False, "is_success": False}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        observe, number, mask, write, clipped, rewards, terminated, truncated, replaced, succeeded, advance = (
            self._links
        )
        if not self._is_running:
            raise ResetNeeded("call `reset` before `step`")
        if write:
            write(action)
        else:
            try:
                number[0] = action
            except (TypeError, ValueError):
                number[0] = self.task.action_space.index(action)
        if result := advance():
            self._is_running = result > 0
            raise self._batch.error(result, self._batch.caller)
        if write:
            info = {"action_replaced": replaced[0], "action_clipped": clipped[0], "is_success": succeeded[0]}
        else:
            info = {"action_mask": mask(), "action_replaced": replaced[0], "is_success": succeeded[0]}
        return observe(), rewards[0], terminated[0], truncated[0], info

    def render(self) -> Any:
        return self._rendered(self.state) if self.render_mode else None
