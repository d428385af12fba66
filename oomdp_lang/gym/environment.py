"""A task as one Gymnasium environment, and as many."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from oomdp_lang.codegen.environments import REFRESH, RESET, SKIP
from oomdp_lang.gym.batch import Batch
from oomdp_lang.native import abi
from oomdp_lang.runtime.compiled import seed_word
from oomdp_lang.runtime.state import State
from oomdp_lang.runtime.task import Task
from oomdp_lang.syntax.diagnostics import OomdpError, unknown

RENDERING: dict[str, Any] = {"render_modes": ["ansi", "rgb_array"], "render_fps": 8}
_INFO = {"action_mask": "masks", "action_replaced": "replaced", "is_success": "succeeded"}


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
    metadata: dict[str, Any] = RENDERING

    def __init__(
        self, task: Task, observation: str = "vector", illegal: str = "replace", render_mode: str | None = None
    ) -> None:
        self._set_render_mode(render_mode)
        self._batch = Batch(task, 1, observation, illegal, autoresets=False)
        self.observation_space = self._batch.observation_space()
        self.action_space = gymnasium.spaces.Discrete(task.action_count)
        self._seeded_from: np.random.Generator | None = None
        self._connect()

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
        super().reset(seed=seed)
        arrays = self._batch.arrays
        if self._seeded_from is not self.np_random:
            arrays["generators"][0], self._seeded_from = seed_word(self.np_random), self.np_random
        arrays["commands"][0] = RESET
        if (state := (options or {}).get("state")) is not None:
            arrays["status"][0] = abi.GOAL if self.task.is_goal(state) else self.task.is_terminal(state)
            arrays["states"][0], arrays["commands"][0] = state.array, REFRESH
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
            actions[0] = self.task.action_index(action)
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
    ) -> None:
        self._set_render_mode(render_mode)
        self._batch, self.num_envs = Batch(task, num_envs, observation, illegal, autoresets=True), num_envs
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
        """`options={"reset_mask": mask}` resets only some."""
        arrays, chosen = self._batch.arrays, np.asarray((options or {}).get("reset_mask", self._everyone), np.bool_)
        seeds = range(int(seed), int(seed) + self.num_envs) if isinstance(seed, int | np.integer) else seed
        if chosen.shape != (self.num_envs,) or (seeds is not None and len(seeds) != self.num_envs):
            raise OomdpError(f"seeds and `reset_mask` need one entry for each of the {self.num_envs} environments")
        if not (self._is_running or chosen.all()):
            raise ResetNeeded("the first `reset` must reset all environments")
        for environment, own_seed in enumerate(() if seeds is None else seeds):
            if own_seed is not None and chosen[environment]:
                arrays["generators"][environment] = seed_word(seeding.np_random(own_seed)[0])
        commands = arrays["commands"].copy()
        arrays["commands"][:] = np.where(chosen, RESET, SKIP)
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
