"""A task as one Gymnasium environment, and as many."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from oomdp_lang.codegen.environments import SKIP
from oomdp_lang.errors import OomdpError, unknown
from oomdp_lang.gym.batch import NO_LIMIT, Batch
from oomdp_lang.runtime.compiled import seed_word
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task

RENDERING: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 8}
MAKE = "oomdp_lang.gym:make"
NO_WRAPPERS: dict[str, Any] = {"order_enforce": False, "disable_env_checker": True}
"""An environment truncates and checks its use by itself, so it needs none of the wrappers that slow a step."""
_INFO = {"action_mask": "masks", "action_replaced": "replaced", "is_success": "succeeded"}


def _options(given: dict[str, Any] | None, *known: str) -> list[Any]:
    """The values of the known options of `reset`, in their order."""
    for name in given or ():
        if name not in known:
            raise OomdpError(unknown("option of `reset`", str(name), known))
    return [(given or {}).get(name) for name in known]


class _OfTask:
    _batch: Batch
    _is_running = False
    render_mode: str | None = None

    @property
    def task(self) -> Task:
        return self._batch.task

    @property
    def action_names(self) -> list[str]:
        return list(map(str, self.task.ground_actions))

    @property
    def observation_names(self) -> list[str]:
        """What each number of the observation is."""
        return self._batch.observation_names

    def _set_render_mode(self, mode: str | None) -> None:
        if mode is not None and mode not in RENDERING["render_modes"]:
            raise OomdpError(unknown("render mode", str(mode), RENDERING["render_modes"]))
        self.render_mode = mode

    def _rendered(self, state: State) -> str | np.ndarray:
        from oomdp_lang.view import pictures

        return pictures.text(state, colour=True) + "\n" if self.render_mode == "ansi" else pictures.pixels(state)

    def _advance(self) -> None:
        self._is_running = False
        if result := self._batch.advance():
            raise self._batch.error(result)
        self._is_running = True


class Environment(_OfTask, gymnasium.Env[Any, Any]):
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
        self._batch = Batch(task, 1, observation, illegal, max_episode_steps, autoresets=False)
        self.observation_space = self._batch.observation_space()
        self.action_space = gymnasium.spaces.Discrete(task.action_count)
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
        if (limit := self._batch.max_episode_steps) == NO_LIMIT:
            self._spec = spec and replace(spec, kwargs={**spec.kwargs, "max_episode_steps": limit})
        else:
            self._spec = spec and replace(spec, max_episode_steps=limit)

    def _connect(self) -> None:
        """Memory views read one number several times as fast as NumPy does."""
        arrays = self._batch.arrays
        names = "actions", "rewards", "terminated", "truncated", "replaced", "succeeded"
        observed, mask = arrays["observations"][0], arrays["masks"][0]
        observe = observed.copy if self._batch.kind == "vector" else lambda: self._batch.shaped(observed)
        self._views: tuple[Any, ...] = (*(arrays[name].data for name in names), observe, mask.copy)

    @property
    def state(self) -> State:
        if not self._is_running:
            raise ResetNeeded("there is no state before `reset`")
        return self._batch.state(0)

    def action_masks(self) -> np.ndarray:
        return self._batch.arrays["masks"][0].astype(np.bool_)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`options={"state": state}` starts from that state."""
        (state,) = _options(options, "state")
        super().reset(seed=seed)
        arrays = self._batch.arrays
        if self._seeded_from is not self.np_random:
            arrays["generators"][0], self._seeded_from = seed_word(self.np_random), self.np_random
        self._batch.prepare_reset(0, {} if state is None else {0: state})
        self._advance()
        *_, observe, mask = self._views
        return observe(), {"action_mask": mask(), "action_replaced": False, "is_success": False}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        actions, rewards, terminated, truncated, replaced, succeeded, observe, mask = self._views
        if not self._is_running:
            raise ResetNeeded("call `reset` before `step`")
        try:
            actions[0] = action
        except (TypeError, ValueError):
            actions[0] = self.task.action_space.index(action)
        batch = self._batch
        if batch.raises:
            batch.refuse_illegal()
        if result := batch.advance():
            self._is_running = result > 0
            raise batch.error(result)
        info = {"action_mask": mask(), "action_replaced": replaced[0], "is_success": succeeded[0]}
        return observe(), rewards[0], terminated[0], truncated[0], info

    def render(self) -> Any:
        return self._rendered(self.state) if self.render_mode else None

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_views"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._connect()


class VectorEnvironment(_OfTask, VectorEnv[Any, Any, Any]):
    """With the same seed and actions, it gives what a `SyncVectorEnv` of single environments gives."""

    metadata: dict[str, Any] = {**RENDERING, "autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        task: Task,
        num_envs: int,
        observation: str = "vector",
        illegal: str = "replace",
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
    ) -> None:
        self.metadata = dict(self.metadata)
        self._set_render_mode(render_mode)
        self._batch = Batch(task, num_envs, observation, illegal, max_episode_steps, autoresets=True)
        self.num_envs = num_envs = int(num_envs)
        self.single_observation_space = self._batch.observation_space()
        self.single_action_space = gymnasium.spaces.Discrete(task.action_count)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._batch.arrays["generators"][:] = np.random.default_rng().integers(-(2**63), 2**63, num_envs)
        self._everyone = np.ones(num_envs, np.bool_)

    @property
    def states(self) -> list[State]:
        if not self._is_running:
            raise ResetNeeded("there are no states before `reset`")
        return [self._batch.state(environment) for environment in range(self.num_envs)]

    def action_masks(self) -> np.ndarray:
        return self._batch.arrays["masks"].astype(np.bool_)

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Among the options, `reset_mask` resets only some, and `state` is a start for all or a list of one each."""
        mask, state = _options(options, "reset_mask", "state")
        arrays, chosen = self._batch.arrays, np.asarray(self._everyone if mask is None else mask, np.bool_)
        states = state if isinstance(state, list | tuple) else [state] * self.num_envs
        seeds = range(int(seed), int(seed) + self.num_envs) if isinstance(seed, int | np.integer) else seed
        if chosen.shape != (self.num_envs,) or {len(states), len(states if seeds is None else seeds)} != {
            self.num_envs
        }:
            raise OomdpError(f"seeds, states and `reset_mask` need one entry for each of {self.num_envs} environments")
        if not (self._is_running or chosen.all()):
            raise ResetNeeded("the first `reset` must reset all environments")
        words = {
            n: seed_word(seeding.np_random(int(own) if isinstance(own, np.integer) else own)[0])
            for n, own in enumerate(() if seeds is None else seeds)
            if own is not None and chosen[n]
        }
        commands = arrays["commands"].copy()
        self._batch.prepare_reset(
            chosen, {n: start for n, start in enumerate(states) if start is not None and chosen[n]}
        )
        arrays["commands"][~chosen] = SKIP
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
        arrays["generators"][list(words)] = list(words.values())
        self._advance()
        arrays["commands"][~chosen] = commands[~chosen]
        return self._batch.shaped(arrays["observations"]), self._info(chosen)

    def step(self, actions: Any) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        batch, arrays, actions = self._batch, self._batch.arrays, np.asarray(actions)
        if not self._is_running:
            raise ResetNeeded("call `reset` before `step`")
        if actions.shape != (self.num_envs,) or actions.dtype.kind not in "iu":
            raise OomdpError(
                f"expected {self.num_envs} whole numbers, but got {actions.dtype} of shape {actions.shape}"
            )
        arrays["actions"][:] = actions
        if batch.raises:
            batch.refuse_illegal()
        if result := batch.advance():
            self._is_running = result > 0
            raise batch.error(result)
        ends = arrays["terminated"].copy(), arrays["truncated"].copy()
        return batch.shaped(arrays["observations"]), arrays["rewards"].copy(), *ends, self._info(self._everyone)

    def render(self) -> tuple[Any, ...] | None:
        return tuple(map(self._rendered, self.states)) if self.render_mode else None

    def _info(self, given: np.ndarray) -> dict[str, np.ndarray]:
        info = {}
        for key, name in _INFO.items():
            info[key], info["_" + key] = self._batch.arrays[name].copy(), given.copy()
        return info
